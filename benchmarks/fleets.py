"""Thousands of monthly series: time beside statsforecast, memory, and size on disk."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from business import installed
from echocast import Forecaster, load
from timing import seconds

ROWS, HORIZON = 130, 12


def monthly(count: int, rows: int = ROWS) -> pd.DataFrame:
    """Series of varied size, trend, season and noise."""
    rng, months = np.random.default_rng(0), np.arange(rows)

    def each(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (count, 1))

    logs = each(3, 9) + each(-0.003, 0.008) * months
    strength = each(-0.1, 0.3).clip(0)  # a quarter have no season
    for harmonic in 1, 2, 3:
        logs += strength / harmonic * np.sin(harmonic * months * np.pi / 6 + each(0, 2 * np.pi))
    logs += each(0, 0.03) * rng.normal(size=logs.shape).cumsum(axis=1)
    logs += each(0.01, 0.15) * rng.normal(size=logs.shape)
    times = pd.date_range("2010-01-01", periods=rows, freq="MS")
    ids = np.arange(count).repeat(rows)
    return pd.DataFrame({"unique_id": ids, "ds": np.tile(times, count), "y": np.exp(logs).ravel()})


def fleet(count: int = 2000) -> None:
    table = monthly(count)

    def best(run: Callable[[pd.DataFrame], object]) -> float:
        run(table[: 4 * ROWS])  # warms up
        return min(seconds(lambda: run(table)) for _ in range(3))

    print(f"\n{count:,} monthly series of {ROWS} rows: fit, and predict {HORIZON} with intervals")
    ours = best(lambda rows: Forecaster().fit(rows).predict(HORIZON, level=[80, 95]))
    print(f"echocast: {ours:.2f} s")
    if installed("statsforecast"):
        from statsforecast import StatsForecast
        from statsforecast.models import AutoTheta

        theirs = []
        for jobs in 1, os.cpu_count():
            peer = StatsForecast([AutoTheta(season_length=12)], freq="MS", n_jobs=jobs)
            theirs.append(best(lambda rows, p=peer: p.forecast(HORIZON, rows, level=[80, 95])))
            print(f"AutoTheta with n_jobs={jobs}: {theirs[-1]:.2f} s")
        print(f"Ratio {min(theirs) / ours:.2f} (target 2.5)")
    with tempfile.TemporaryDirectory() as scratch:
        Forecaster().fit(table).save(path := Path(scratch, "fleet.npz"))
        print(f"{path.stat().st_size / count:,.0f} bytes a series on disk (target 10,000)")


def _peak() -> str:
    """Not getrusage on Linux, where a child starts with the peak of its parent."""
    if sys.platform != "linux":
        return "not measured"
    kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return f"{int(kilobytes) * 1024 / 1e9:.2f} GB"


def _fit(count: int, folder: Path) -> str:
    table = monthly(count, ROWS + 1)
    is_new = table["ds"] == table["ds"].max()
    table[is_new].to_pickle(folder / "new.pkl")
    table, model = table[~is_new], Forecaster()
    took = seconds(lambda: model.fit(table))
    model.save(folder / "fleet.npz")
    return f"fit {took:.1f} s; peak memory with the table and the save {_peak()} (target 4)"


def _nightly_job(folder: Path) -> str:
    rows, path = pd.read_pickle(folder / "new.pkl"), folder / "fleet.npz"
    began = time.perf_counter()
    model = load(path)
    took = {
        "load": time.perf_counter() - began,
        "update": seconds(lambda: model.update(rows)),
        "predict": seconds(lambda: model.predict(HORIZON)),
        "save": seconds(lambda: model.save(path)),
    }
    parts = ", ".join(f"{name} {value:.1f} s" for name, value in took.items())
    return f"{parts}: {sum(took.values()):.1f} s (target 30); peak memory {_peak()}"


def night(count: int = 100_000) -> None:
    print(f"\n{count:,} monthly series: the fit, then a night's job, each in a new process")
    with tempfile.TemporaryDirectory() as scratch:
        for job in (_fit, count), (_nightly_job,):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(*job, Path(scratch)).result(), flush=True)
