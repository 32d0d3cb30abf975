"""Forecasts from past origins, each by a model that has seen nothing after it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting import figures, jobs, results, windows
from echocast.forecasting.options import Options
from echocast.forecasting.tables import ids
from echocast.forecasting.tables.columns import Columns, Label, as_table
from echocast.forecasting.tables.reading import Reading
from echocast.forecasting.tables.tracks import Track
from echocast.forecasting.windows import FEWEST_ROWS, Schedule

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What `Forecaster.backtest` found.

    Attributes:
        forecasts: Every forecast, as from `predict`, with its `origin` (the last time seen) and
            `step`, and for each target `_actual` and `_naive`, the seasonal naive forecast.
        by_horizon: For each target and step: `mae`, `naive_mae` and each level's `coverage_`, in %.
        summary: The same for each target, over all steps, and `mase`, `bias` and `quantile_loss`.
        by_series: Those for each series and target.
    """

    forecasts: pd.DataFrame
    by_horizon: pd.DataFrame
    summary: pd.DataFrame
    columns: Columns
    levels: tuple[float, ...]
    by_series: pd.DataFrame | None = None  # one pickled by release 0.2.0 has none

    def plot(self, series: object = None, target: Label | None = None) -> "Figure":
        """A figure of one series' forecasts, and of the error and the coverage by horizon."""
        tables = as_table("forecasts", self.forecasts), as_table("by_horizon", self.by_horizon)
        return figures.of_backtest(*tables, self.columns, self.levels, series, target)

    def __repr__(self) -> str:
        summary = as_table("summary", self.summary).to_string(index=False)
        return f"Backtest of {len(self.forecasts):,} forecasts\n{summary}"


def run(
    tracks: list[Track],
    reading: Reading,
    options: Options,
    schedule: Schedule,
    executor: jobs.Runner | None,
) -> Backtest:
    columns = reading.columns
    planned = [(track, schedule.origins(track)) for track in tracks]
    _report_short(planned, schedule)
    results.require_room(schedule.horizon, sum(len(each) for _, each in planned), 10)
    runs = [(track, origins) for track, origins in planned if len(origins)]
    done = windows.forecasts(runs, columns, options, schedule, executor)

    keys = [track.key for track, origins in runs for _ in origins]
    lines = [track.timeline for track, origins in runs for _ in origins]
    starts = np.concatenate([origins for _, origins in runs])
    times = results.times_of(lines, starts, schedule.horizon)
    seen = results.times_of(lines, starts - 1, 1).times.repeat(schedule.horizon)
    steps = np.tile(np.arange(schedule.horizon) + 1, len(keys))
    values: results.Named = [(columns.spare("origin"), seen), (columns.spare("step"), steps)]
    errors = []
    for at, target in enumerate(columns.targets):
        *shown, scale, loss = done[at].reshape(len(done[at]), -1)
        names = [
            *results.bound_names(target, schedule.levels),
            f"{target}_actual",
            f"{target}_naive",
        ]
        values += zip(names, shown, strict=True)
        own = _errors(shown, schedule.levels).assign(scale=scale, loss=loss)
        errors.append(own.assign(target=target, step=steps))
    forecasts = results.table_of(columns, keys, times, values)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    series = np.repeat([numbers[key] for key in keys], schedule.horizon)
    rows = pd.concat([each.assign(series=series) for each in errors], ignore_index=True)

    shown = ["mae", "naive_mae", *(f"coverage_{level:g}" for level in schedule.levels)]
    by_horizon = rows.groupby(["target", "step"], sort=False, as_index=False)[shown].mean()
    by_series = _scores(rows, ["series", "target"], shown).sort_values(
        "series", kind="stable", ignore_index=True
    )
    summary = _scores(rows, ["target"], shown)
    summary["mase"] = by_series.groupby("target", sort=False)["mase"].mean().to_numpy()
    in_order = list(numbers)
    owners = [in_order[number] for number in by_series.pop("series")]
    by_series = results.beside_ids(columns, owners, by_series)
    *tables, by_series = map(reading.kind.result, (forecasts, by_horizon, summary, by_series))
    return Backtest(tables[0], tables[1], tables[2], columns, schedule.levels, by_series)


def _errors(columns: list[Array], levels: tuple[float, ...]) -> pd.DataFrame:
    """Of each row, and NaN where the actual value is missing."""
    forecast, *bounds, actual, naive = columns
    errors = {"mae": np.abs(forecast - actual), "naive_mae": np.abs(naive - actual)}
    for level, low, high in zip(levels, bounds[::2], bounds[1::2], strict=True):
        is_covered = (low <= actual) & (actual <= high)
        errors[f"coverage_{level:g}"] = np.where(is_covered, 100.0, 0.0)
    table = pd.DataFrame(errors).assign(bias=forecast - actual, size=np.abs(actual))
    return table.mask(table["size"].isna(), axis=0)


def _scores(rows: pd.DataFrame, groups: list[str], shown: list[str]) -> pd.DataFrame:
    means = (
        rows.assign(mase=rows["mae"] / rows["scale"])
        .groupby(groups, sort=False)
        .mean(numeric_only=True)
    )
    means["quantile_loss"] = means["loss"] / means["size"].where(means["size"] > 0)
    return means[[*shown, "mase", "bias", "quantile_loss"]].reset_index()


def _report_short(planned: list[tuple[Track, Array]], schedule: Schedule) -> None:
    short = [track for track, origins in planned if len(origins) < schedule.windows]
    need = (
        f"windows={schedule.windows} of horizon={schedule.horizon} need more than "
        f"{schedule.horizon + schedule.step * (schedule.windows - 1) + FEWEST_ROWS - 1:,} rows"
    )
    if len(short) == len(planned):
        longest = max(len(track.values) for track in short)
        raise ValueError(f"{need}, and there are {longest:,}. Ask for fewer or shorter windows.")
    if short:
        checks.warn(f"{need}. These series get fewer: {ids.list_of([t.key for t in short])}.")
