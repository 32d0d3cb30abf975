"""The windows of a backtest, each forecast by models that have seen nothing after its origin."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from echocast._base.checks import Array
from echocast._engine.series import filled
from echocast.forecasting import jobs
from echocast.forecasting.models.tasks import Rows
from echocast.forecasting.options import Options
from echocast.forecasting.series_model import Engine, SeriesModel
from echocast.forecasting.tables.columns import Columns
from echocast.forecasting.tables.tracks import Track
from echocast.forecasting.training import Trainer, Work

FEWEST_ROWS = 3
_DECILES = np.arange(1, 10) / 10
# Where series end at many different times, those with near origins share the earliest one's pool.
_POOLS_A_WINDOW = 4

# A track, the origins that one fit serves, and the number of the first among all the windows.
_Run = tuple[Track, Array, int]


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
        first = int((~np.isnan(track.values)).cumsum(axis=0).min(axis=1).searchsorted(FEWEST_ROWS))
        count = min(self.windows, max((last - first - 1) // self.step + 1, 0))
        return last - self.step * np.arange(count)[::-1]


def forecasts(
    planned: list[tuple[Track, Array]],
    columns: Columns,
    options: Options,
    schedule: Schedule,
    executor: jobs.Runner | None,
) -> Array:
    """(targets, columns, windows of all series, steps).

    The columns are the forecast, its bounds, the actual and the naive values, MASE's scale and the
    quantile loss.
    """
    runs, count = [], 0
    for track, origins in planned:
        for part in np.split(origins, len(origins) if schedule.refit else 1):
            runs.append((track, part, count))
            count += len(part)
    result = np.empty((len(columns.targets), 5 + 2 * len(schedule.levels), count, schedule.horizon))
    is_pooled = options.pool and len(planned) > 1
    most = _POOLS_A_WINDOW * (schedule.windows if schedule.refit else 1)
    for cutoff, group in _by_time(runs, most).items() if is_pooled else [(0, runs)]:
        trainer = Trainer(options, columns, executor)
        if is_pooled:
            trainer.learn_pools(
                [Work(track, 0, _rows_before(track, cutoff)) for track, _ in planned]
            )
        models = trainer.fit([Work(track, int(origins[0]), 0) for track, origins, _ in group])
        engine = Engine(trainer.library, options.calendar_holidays, options.threads)
        for window in range(max(len(origins) for _, origins, _ in group)):
            active = [at for at, run in enumerate(group) if window < len(run[1])]
            for at in active:
                track, origins, _ = group[at]
                models[at] = models[at].on(track.between(0, int(origins[window])))
            moved = engine.settled([models[at] for at in active], keep_open=False)
            tracks, places = (
                [group[at][0] for at in active],
                [group[at][2] + window for at in active],
            )
            for target, table in enumerate(result):
                table[:, places] = _scored(engine, moved, tracks, target, columns, schedule)
            for at, model in zip(active, moved, strict=True):
                models[at] = model
    return result


def _by_time(runs: list[_Run], most: int) -> dict[int, list[_Run]]:
    """By a time that none of the group's fits ends before."""
    times = np.array([track.timeline.instants(origins[:1])[0] for track, origins, _ in runs])
    if len(cutoffs := np.unique(times)) > most:
        cutoffs = np.unique(np.sort(times)[np.arange(most) * len(times) // most])
    groups = collections.defaultdict(list)
    for cutoff, run in zip(
        cutoffs[cutoffs.searchsorted(times, "right") - 1].tolist(), runs, strict=True
    ):
        groups[cutoff].append(run)
    return groups


def _rows_before(track: Track, time: int) -> int:
    return int(track.timeline.instants(np.arange(track.end)).searchsorted(time))


def _scored(
    engine: Engine,
    models: Sequence[SeriesModel],
    tracks: Sequence[Track],
    target: int,
    columns: Columns,
    schedule: Schedule,
) -> Array:
    """(columns, series, steps), from the end of each model's rows."""
    rows, seen = [], []
    for model, track in zip(models, tracks, strict=True):
        origin, seasons = model.track.end, model.checkpoints[target].seasons
        ahead = track.between(origin, origin + schedule.horizon)
        ahead.covariates[:, columns.width - columns.past_width :] = np.nan
        rows.append(Rows(engine.calendar(track), origin, ahead.covariates))
        past, cycle = track.values[:origin, target], min(seasons[0].lag, origin) if seasons else 1
        changes = np.abs(past[cycle:] - past[:-cycle])
        total = np.nansum(changes)
        scale = total / np.count_nonzero(changes == changes) if total else np.nan
        naive = np.resize(_last_cycle(past, cycle), schedule.horizon)
        seen.append([ahead.values[:, target], naive, np.full(schedule.horizon, scale)])
    shown = 1 + 2 * len(schedule.levels)
    predicted = np.empty((shown + len(_DECILES), len(models), schedule.horizon))
    batch = engine.batch([model.checkpoints[target] for model in models], rows)
    batch.forecast(predicted.transpose(1, 0, 2), schedule.levels, _DECILES.tolist())
    known, shares = np.array(seen).transpose(1, 0, 2), _DECILES[:, None, None]
    misses = known[0] - predicted[shown:]
    loss = 2 * np.maximum(shares * misses, (shares - 1) * misses).mean(axis=0, keepdims=True)
    return np.concatenate([predicted[:shown], known, loss])


def _last_cycle(values: Array, cycle: int) -> Array:
    """The latest known value at each phase."""
    if not np.isnan(values[-cycle:]).any():
        return values[-cycle:]
    cycles = np.pad(values, (-len(values) % cycle, 0), constant_values=np.nan).reshape(-1, cycle)
    latest = cycles[-1 - np.isnan(cycles[::-1]).argmin(axis=0), np.arange(cycle)]
    return filled(latest)
