"""Default settings on slow, noisy and short series."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from echocast import EchoStateNetwork
from echocast.dynamics import valid_time
from echocast.sklearn import ESNRegressor
from search import ours


def _rmse(forecast: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.square(forecast - truth).mean()))


def _report(task: str, errors: list[float], target: float) -> None:
    print(
        f"\n{task}: median RMSE {np.median(errors):.3g} (target under {target}); "
        f"by seed {np.round(errors, 2)}"
    )


def sine() -> None:
    print("\n### A sine with noise 0.2, one period ahead, 5 seeds (target: each under 0.1)\n")
    print("| period | rows | median RMSE | worst |\n|---|---|---|---|")
    for period, rows in [(200, 2000), (200, 4000), (200, 6000), (50, 2000), (500, 4000)]:
        clean, errors = np.sin(2 * np.pi * np.arange(rows + period) / period), []
        for seed in range(5):
            noisy = clean[:rows] + 0.2 * np.random.default_rng(seed).normal(size=rows)
            forecast = EchoStateNetwork(seed=seed).train(noisy).forecast(period)
            errors.append(_rmse(forecast, clean[rows:]))
        print(f"| {period} | {rows:,} | {np.median(errors):.3f} | {max(errors):.3f} |", flush=True)


def sunspots(folder: Path) -> None:
    """Fitted to 2,200 months, and 60 ahead from every 15th later one."""
    series = pd.read_csv(folder / "sunspots.csv")["Sunspots"].to_numpy()
    origins = np.arange(2200, len(series) - 59, 15)
    histories, truth = [series[:end] for end in origins], series[origins[:, None] + np.arange(60)]
    networks = [EchoStateNetwork(seed=seed).train(series[:2200]) for seed in range(5)]
    _report("Sunspots", [_rmse(esn.forecast(60, histories), truth) for esn in networks], 42)


def tanks(folder: Path) -> None:
    """A free run over the test record, after its first 50 rows."""
    table = pd.read_csv(folder / "cascaded_tanks.csv")
    u, y, test_u, test_y = (table[name].to_numpy() for name in ("uEst", "yEst", "uVal", "yVal"))
    closed, regressed, truth = [], [], test_y[50:]
    for seed in range(7):
        esn = EchoStateNetwork(seed=seed).train(y, exog=u)
        closed.append(_rmse(esn.forecast(len(truth), test_y[:50], test_u[50:], test_u[:50]), truth))
        regressor = ESNRegressor(seed=seed).fit(u[:, None], y)
        regressed.append(_rmse(regressor.predict(test_u[:, None])[50:], truth))
    _report("Cascaded tanks, EchoStateNetwork", closed, 0.5)
    _report("Cascaded tanks, ESNRegressor", regressed, 0.7)


def _valid_steps(clean: np.ndarray, rows: int, noise: float) -> float:
    """Trained on the rows that end at 2,048: the median over 3 seeds of the mean of 8 starts."""
    spread, starts = clean.std(axis=0), np.arange(2048, 3057, 144)[:, None]
    seen = clean + noise * spread * np.random.default_rng(0).normal(size=clean.shape)
    known, histories = seen[2048 - rows : 2048], seen[starts + np.arange(-300, 0)]
    with warnings.catch_warnings(action="ignore"):  # a few systems defeat the network
        forecasts = [ours(known, seed=seed)(800, histories) for seed in range(3)]
    truth = clean[starts + np.arange(800)]
    steps = [valid_time(forecast, truth, 1, 0.3, spread).mean() for forecast in forecasts]
    return float(np.median(steps))


def chaotic_systems(folder: Path) -> None:
    with np.load(folder / "chaotic_systems.npz") as file:
        systems = [file[name].astype(float) for name in file]
    cases = {
        "one column, 512 rows": (1, 512, 0, 55),
        "all columns, 512 rows": (None, 512, 0, 218),
        "2,048 rows": (None, 2048, 0, 252),
        "2,048 rows with 5% noise": (None, 2048, 0.05, 72),
    }
    print(f"\n### {len(systems)} chaotic systems\n")
    print("| case | median valid steps | target |\n|---|---|---|")
    for case, (columns, rows, noise, target) in cases.items():
        steps = [_valid_steps(system[:, :columns], rows, noise) for system in systems]
        print(f"| {case} | {np.median(steps):.0f} | {target} |", flush=True)
