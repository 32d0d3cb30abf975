"""Forecaster with all defaults on public data sets, beside statsforecast."""

import importlib.util
import io
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from echocast import Forecaster


def _peer() -> Any:
    if importlib.util.find_spec("statsforecast") is None:
        print("statsforecast is not installed, so there is no peer.")
        return None
    import statsforecast
    import statsforecast.models

    return statsforecast


def m4_hourly(folder: Path) -> None:
    table = pd.read_csv(folder / "m4_hourly.csv")
    is_test = table.groupby("id").cumcount(ascending=False) < 48
    past, test = table[~is_test], table[is_test].set_index(["id", "hour"])["value"]
    scale = past.groupby("id")["value"].agg(lambda values: values.diff(24).abs().mean())

    def mase(forecast: pd.Series) -> float:
        return ((forecast - test).abs().groupby("id").mean() / scale).mean()

    began = time.perf_counter()
    ours = Forecaster().fit(past).predict(48).set_index(["id", "hour"])
    took = time.perf_counter() - began
    print(f"\nM4 Hourly: MASE {mase(ours['value']):.3f} (target 0.735) in {took:.1f} s")
    for level, slack in (80, 5), (95, 3):
        covered = test.between(ours[f"value_lo_{level}"], ours[f"value_hi_{level}"]).mean()
        print(f"{level}% intervals cover {covered:.1%} (target within {slack} points)")
    if peer := _peer():
        names = {"id_col": "id", "time_col": "hour", "target_col": "value"}
        for jobs in 1, os.cpu_count():
            began = time.perf_counter()
            model = peer.StatsForecast([peer.models.MSTL([24, 168])], freq=1, n_jobs=jobs)
            theirs = model.forecast(df=past, h=48, **names).set_index(["id", "hour"])["MSTL"]
            took = time.perf_counter() - began
            print(f"MSTL with n_jobs={jobs}: MASE {mase(theirs):.3f} in {took:.1f} s")


def electricity(folder: Path) -> None:
    table = pd.read_csv(folder / "vic_electricity.csv")
    print("\nElectricity, day ahead from 28 origins 13 days apart")
    for exog, target in ([], 250), (["Temperature", "Holiday"], 180):
        began = time.perf_counter()
        result = Forecaster().backtest(table, 48, 28, 13 * 48, target="Demand", exog=exog)
        scores = result.summary.drop(columns="target").iloc[0].round(1).to_dict()
        print(f"exog={exog}: {scores} (target {target}), {time.perf_counter() - began:.0f} s")


def short_series(folder: Path) -> None:
    """Through the command line, with no flag but the horizon."""
    print("\nMAE over the last two years")
    for name, season in ("co2.csv", 52), ("airline-passengers.csv", 12):
        lines, horizon = (folder / name).read_text().strip().splitlines(), 2 * season
        values = pd.read_csv(folder / name).iloc[:, 1].interpolate().to_numpy(float)
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, name)).write_text("\n".join(lines[:-horizon]))
            command = [
                sys.executable,
                "-m",
                "echocast",
                "forecast",
                path,
                "--horizon",
                str(horizon),
            ]
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        forecasts = {"echocast": pd.read_csv(io.StringIO(printed)).iloc[:, 1]}
        if peer := _peer():
            for kind in peer.models.AutoETS, peer.models.MSTL:
                model = kind(season_length=season)
                forecasts[kind.__name__] = model.forecast(values[:-horizon], horizon)["mean"]
        errors = {who: np.abs(f - values[-horizon:]).mean() for who, f in forecasts.items()}
        print(f"{name}: {', '.join(f'{who} {error:.4g}' for who, error in errors.items())}")


def scaling() -> None:
    def cost(rows: int, series: int) -> tuple[float, float]:
        hours, rng = np.arange(rows * series), np.random.default_rng(0)
        times = pd.Timestamp("2000-01-01") + pd.to_timedelta(hours % rows, "h")
        values = 10 + np.sin(hours * np.pi / 12) + rng.normal(0, 0.3, len(hours))
        table = pd.DataFrame({"id": hours // rows, "time": times, "value": values})
        took = []
        for _ in range(2):
            began = time.perf_counter()
            Forecaster().fit(table, series="id").predict(48)
            took.append(time.perf_counter() - began)
        tracemalloc.start()
        Forecaster().fit(table, series="id").predict(48)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return min(took), peak / 1e6

    print("\nTen times the work (target: at most 12 times the seconds and the MB traced)")
    rows = [(count, 1) for count in (100, 1000, 10_000, 100_000, 1_000_000)]
    for sizes in rows, [(1000, count) for count in (1, 10, 100)]:
        costs = np.array([cost(*size) for size in sizes])
        for size, now, before in zip(sizes, costs, [costs[0], *costs[:-1]], strict=True):
            print(
                f"{size[0]:,} rows, {size[1]} series: {now.round(2)}, x {(now / before).round(1)}"
            )
