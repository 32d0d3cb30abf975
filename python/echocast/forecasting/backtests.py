"""Forecasts from past origins, each by a model that has seen nothing after it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting import figures, jobs, results, series_model
from echocast.forecasting.models.ensemble import Ensemble, Map
from echocast.forecasting.models.inputs import filled
from echocast.forecasting.options import Options
from echocast.forecasting.series_model import SeriesModel
from echocast.forecasting.tables import ids
from echocast.forecasting.tables.columns import Columns, Label, as_table
from echocast.forecasting.tables.reading import Reading
from echocast.forecasting.tables.tracks import Track

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_ROWS = 3
_DECILES = np.arange(1, 10) / 10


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


@dataclass(frozen=True)
class Schedule:
    horizon: int
    windows: int
    step: int
    refit: bool
    levels: tuple[float, ...]

    def origins(self, track: Track) -> Array:
        """The rows seen at each origin. The last window ends with the last value."""
        last = int(np.flatnonzero(~np.isnan(track.values).all(axis=1))[-1]) + 1 - self.horizon
        first = int((~np.isnan(track.values)).cumsum(axis=0).min(axis=1).searchsorted(_FEWEST_ROWS))
        count = min(self.windows, max((last - first - 1) // self.step + 1, 0))
        return last - self.step * np.arange(count)[::-1]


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
    # With refit, each origin is a job of its own.
    runs = [
        (track, part)
        for track, origins in planned
        if len(origins)
        for part in np.split(origins, len(origins) if schedule.refit else 1)
    ]
    targets = range(len(columns.targets))
    work = [
        (track.values[:, at], track.of_target(at), options, schedule, origins)
        for at in targets
        for track, origins in runs
    ]
    done = jobs.run_all(_forecast_from, work, executor, options.threads)

    steps = np.arange(schedule.horizon)
    seen = [track.timeline.at(origins.repeat(len(steps)) - 1) for track, origins in runs]
    times = [track.timeline.at((origins[:, None] + steps).ravel()) for track, origins in runs]
    origin, step = columns.spare("origin"), columns.spare("step")
    values: results.Named = [(origin, results.joined(seen))]
    values.append((step, np.resize(steps + 1, len(values[0][1]))))
    keys = [track.key for track, _ in runs]
    errors = []
    for at, target in enumerate(columns.targets):
        *shown, scale, loss = np.concatenate(done[at * len(runs) :][: len(runs)], axis=1)
        names = [
            *results.bound_names(target, schedule.levels),
            f"{target}_actual",
            f"{target}_naive",
        ]
        values += zip(names, shown, strict=True)
        own = _errors(shown, schedule.levels).assign(scale=scale, loss=loss)
        errors.append(own.assign(target=target, step=values[1][1]))
    forecasts = results.table_of(columns, keys, times, values)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    series = np.repeat([numbers[key] for key in keys], [len(each) for each in times])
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


def _forecast_from(
    values: Array,
    track: Track,
    options: Options,
    schedule: Schedule,
    origins: Array,
    spread_over: Map = map,
) -> Array:
    """The columns of the result, then MASE's scale and the quantile loss of each row.

    It fits at the first origin, and updates to the others.
    """
    fitted = series_model.fitted_rows(track, origins[0], 0)
    first = Ensemble.fitted(*fitted, track.timeline, options.choices, spread_over)
    model, blocks = SeriesModel(track.between(0, origins[0]), [first], is_fit=False), []
    for origin in origins:
        model = model.following(track.between(model.track.start, origin))
        ensemble, ahead = model.ensembles[0], slice(origin, origin + schedule.horizon)
        cycle = min(ensemble.seasons[0].lag, origin) if ensemble.seasons else 1
        naive = np.resize(_last_cycle(values[:origin], cycle), schedule.horizon)
        forecast = ensemble.forecast(track.covariates[ahead], schedule.levels, _DECILES)
        misses = values[ahead] - np.array(forecast[-len(_DECILES) :])
        loss = 2 * np.maximum(_DECILES[:, None] * misses, (_DECILES[:, None] - 1) * misses).mean(
            axis=0
        )
        changes = pd.Series(values[:origin]).diff(cycle).abs()
        scale = np.full(schedule.horizon, changes.mean() or np.nan)
        blocks.append([*forecast[: -len(_DECILES)], values[ahead], naive, scale, loss])
    return np.concatenate(blocks, axis=1)


def _last_cycle(values: Array, cycle: int) -> Array:
    """The latest known value at each phase."""
    cycles = np.pad(values, (-len(values) % cycle, 0), constant_values=np.nan).reshape(-1, cycle)
    latest = cycles[-1 - np.isnan(cycles[::-1]).argmin(axis=0), np.arange(cycle)]
    return filled(latest[:, None])[:, 0]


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
        f"{schedule.horizon + schedule.step * (schedule.windows - 1) + _FEWEST_ROWS - 1:,} rows"
    )
    if len(short) == len(planned):
        longest = max(len(track.values) for track in short)
        raise ValueError(f"{need}, and there are {longest:,}. Ask for fewer or shorter windows.")
    if short:
        checks.warn(f"{need}. These series get fewer: {ids.list_of([t.key for t in short])}.")
