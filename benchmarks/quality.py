"""Forecast quality, memory, and agreement with a model taken over."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from echocast import EchoStateNetwork
from echocast.dynamics import LORENZ63_EXPONENT, lorenz63, valid_time

_MEMORY_SCRIPT = """
import resource, numpy as np, echocast
data = np.random.default_rng(0).standard_normal((1_000_000, 3))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
echocast.EchoStateNetwork(N_units=500, rho=0.5, sigma_in=0.3, tikh={tikh}).train(data)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


def clean_lorenz_valid_time(**keywords: object) -> list[float]:
    """For each of 5 seeds: 50,000 rows, 500 units, and the mean over 50 later starts."""
    rows = lorenz63(80_000)
    starts = 50_200 + 500 * np.arange(50)[:, None]
    history, truth = rows[starts + np.arange(-200, 0)], rows[starts + np.arange(4500)]
    means = []
    for seed in range(5):
        esn = EchoStateNetwork(N_units=500, dt=0.01, seed=seed, **keywords).train(rows[:50_000])
        forecast = esn.forecast(truth.shape[1], history)
        means.append(valid_time(forecast, truth, 0.01 * LORENZ63_EXPONENT, 0.3, rows.std(0)).mean())
    return means


def lorenz() -> None:
    means = clean_lorenz_valid_time(rho=0.05, sigma_in=0.3, tikh=1e-22)
    print(
        f"\nClean Lorenz 63, tikh=1e-22: {np.mean(means):.1f} Lyapunov times (target 22); "
        f"by seed {np.round(means, 1)}"
    )


def memory() -> None:
    for tikh in (1.0, 1e-22):
        # The shell in between keeps the new process from inheriting this one's peak.
        command = ["sh", "-c", '"$@"; exit $?', "-", sys.executable, "-c"]
        growth = int(subprocess.check_output([*command, _MEMORY_SCRIPT.format(tikh=tikh)]))
        megabytes = growth * (1 if sys.platform == "darwin" else 1024) / 1e6
        print(f"\n1,000,000 rows, 500 units, tikh={tikh:g}: {megabytes:.0f} MB (target under 200)")


def electricity(folder: Path) -> None:
    """Each week of the last year, from a network searched and trained on the years before."""
    import pandas as pd

    table = pd.read_csv(folder / "vic_electricity.csv")
    demand, temperature = table["Demand"].to_numpy(), table["Temperature"].to_numpy()
    day, week = 48, 336
    starts = len(demand) - week * np.arange(52, 0, -1)[:, None]
    past, future = starts + np.arange(-4 * week, 0), starts + np.arange(week)
    lags = [day, week, 2 * week]
    esn = EchoStateNetwork(N_units=300, lags=lags)
    esn.train(demand[: starts.min()], exog=temperature[: starts.min()])
    forecast = esn.forecast(
        week, demand[past, None], temperature[future, None], temperature[past, None]
    )
    ours, last_week = (
        np.abs(guess - demand[future]).mean() for guess in (forecast[..., 0], demand[future - week])
    )
    print(
        f"\nVictoria's demand a week ahead: MAE {ours:.0f} MW; last week's values {last_week:.0f}"
    )
