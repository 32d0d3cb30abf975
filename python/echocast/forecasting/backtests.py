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
from echocast.forecasting.tables.columns import Columns, Label
from echocast.forecasting.tables.tracks import Track

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What `Forecaster.backtest` found.

    Attributes:
        forecasts: Every forecast, as from `predict`, with its `origin` (the last time seen) and
            `step`, and for each target `_actual` and `_naive`, the seasonal naive forecast.
        by_horizon: For each target and step: `mae`, `naive_mae` and each level's `coverage_`, in %.
        summary: The same for each target, over all steps.
    """

    forecasts: pd.DataFrame
    by_horizon: pd.DataFrame
    summary: pd.DataFrame
    columns: Columns
    levels: tuple[float, ...]

    def plot(self, series: object = None, target: Label | None = None) -> "Figure":
        """A figure of one series' forecasts, and of the error and the coverage by horizon."""
        return figures.of_backtest(
            self.forecasts, self.by_horizon, self.columns, self.levels, series, target
        )

    def __repr__(self) -> str:
        return (
            f"Backtest of {len(self.forecasts):,} forecasts\n{self.summary.to_string(index=False)}"
        )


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
    columns: Columns,
    options: Options,
    schedule: Schedule,
    executor: jobs.Runner | None,
) -> Backtest:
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
    for at, target in enumerate(columns.targets):
        names = [
            *results.bound_names(target, schedule.levels),
            f"{target}_actual",
            f"{target}_naive",
        ]
        values += results.named_columns(names, done[at * len(runs) :][: len(runs)])
    forecasts = results.table_of(columns, [track.key for track, _ in runs], times, values)
    scores = pd.concat(
        [_scores(forecasts, target, step, schedule.levels) for target in columns.targets]
    )
    by_horizon = scores.groupby(["target", "step"], sort=False, as_index=False).mean()
    summary = scores.drop(columns="step").groupby("target", sort=False, as_index=False).mean()
    return Backtest(forecasts, by_horizon, summary, columns, schedule.levels)


def _forecast_from(
    values: Array,
    track: Track,
    options: Options,
    schedule: Schedule,
    origins: Array,
    spread_over: Map = map,
) -> Array:
    """The columns of the result. It fits at the first origin, and updates to the others."""
    fitted = series_model.fitted_rows(track, origins[0], 0)
    first = Ensemble.fitted(*fitted, track.timeline, options.choices, spread_over)
    model, blocks = SeriesModel(track.between(0, origins[0]), [first], is_fit=False), []
    for origin in origins:
        model = model.following(track.between(model.track.start, origin))
        ensemble, ahead = model.ensembles[0], slice(origin, origin + schedule.horizon)
        cycle = min(ensemble.seasons[0].lag, origin) if ensemble.seasons else 1
        naive = np.resize(_last_cycle(values[:origin], cycle), schedule.horizon)
        forecast = ensemble.forecast(track.covariates[ahead], schedule.levels)
        blocks.append([*forecast, values[ahead], naive])
    return np.concatenate(blocks, axis=1)


def _last_cycle(values: Array, cycle: int) -> Array:
    """The latest known value at each phase."""
    cycles = np.pad(values, (-len(values) % cycle, 0), constant_values=np.nan).reshape(-1, cycle)
    latest = cycles[-1 - np.isnan(cycles[::-1]).argmin(axis=0), np.arange(cycle)]
    return filled(latest[:, None])[:, 0]


def _scores(
    forecasts: pd.DataFrame, target: Label, step: str, levels: tuple[float, ...]
) -> pd.DataFrame:
    actual = forecasts[f"{target}_actual"]
    scores = {"target": target, "step": forecasts[step], "mae": (forecasts[target] - actual).abs()}
    scores["naive_mae"] = (forecasts[f"{target}_naive"] - actual).abs()
    for level in levels:
        low, high = (forecasts[name] for name in results.bound_names(target, [level])[1:])
        scores[f"coverage_{level:g}"] = (100.0 * actual.between(low, high)).where(actual.notna())
    return pd.DataFrame(scores)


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
