"""Fits the series of a table: the pools first, and then each series with its pool."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from echocast._engine.series import filled
from echocast.forecasting import jobs
from echocast.forecasting.calendars.calendar import Calendar
from echocast.forecasting.models import fitting, pooling
from echocast.forecasting.models.ensemble import Ensemble
from echocast.forecasting.models.fitting import Pool
from echocast.forecasting.models.networks import Library
from echocast.forecasting.models.tasks import Choices, Task
from echocast.forecasting.options import Options
from echocast.forecasting.series_model import SeriesModel
from echocast.forecasting.tables.columns import Columns
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.times.timeline import Timeline
from echocast.forecasting.tables.tracks import Track

Pools = dict[tuple[int, Timeline], Pool]  # by the target's number and the frequency


class Work(NamedTuple):
    """A track from position 0, of which the first rows are to be fitted."""

    track: Track
    rows: int
    pooled_rows: int  # those that the pools learn from, or have learned from


class Trainer:
    """Its `pools` and `library` grow as it works."""

    def __init__(self, options: Options, columns: Columns, executor: jobs.Runner | None) -> None:
        self.pools: Pools = {}
        self.library: Library = {}
        self._options, self._targets = options, len(columns.targets)
        self._holidays = options.calendar_holidays
        self._choices = Choices(options.seed, options.season, options.horizon, columns.past_width)
        self._workers = jobs.Workers.of(executor, options.threads)
        # A task that the pools have learned from need not be prepared again.
        self._seen: dict[tuple[Key, int, int], Task] = {}

    def learn_pools(self, work: Sequence[Work]) -> None:
        if not self._options.pool:
            return
        groups = collections.defaultdict(list)
        for track, _, rows in work:
            for target in range(self._targets):
                if rows and not np.isnan(np.fmax.reduce(track.values[:rows, target])):
                    task = self._seen[track.key, target, rows] = self._task(track, rows, target)
                    groups[target, Calendar(track.timeline, None).frequency].append(task)
        for key, tasks in groups.items():
            if len(tasks) > 1:
                pool = self.pools[key] = pooling.learn(
                    tasks, self._workers.on_threads, self._workers.threads
                )
                self.library |= {each.id: each for each in pool.weights if each}

    def fit(self, work: Sequence[Work]) -> list[SeriesModel]:
        """Their checkpoints are as fitted."""
        groups, alone = collections.defaultdict(list), Pool()
        for at, (track, rows, _) in enumerate(work):
            frequency = Calendar(track.timeline, None).frequency
            for target in range(self._targets):
                task = self._seen.get((track.key, target, rows)) or self._task(track, rows, target)
                groups[self.pools.get((target, frequency), alone)].append((at, target, task))
        ensembles: dict[tuple[int, int], Ensemble] = {}
        for pool, members in groups.items():
            places, targets, tasks = zip(*members, strict=True)
            parts = self._workers.run(fitting.ensembles, tasks, pool)
            for _, library in parts:
                self.library = library | self.library
            done = (ensemble for part, _ in parts for ensemble in part)
            ensembles |= zip(zip(places, targets, strict=True), done, strict=True)
        return [
            SeriesModel(
                track, [ensembles[at, target] for target in range(self._targets)], rows, pooled
            )
            for at, (track, rows, pooled) in enumerate(work)
        ]

    def _task(self, track: Track, rows: int, target: int) -> Task:
        covariates = track.covariates[:rows]
        # A zero with no row gets the covariates around it, or it would not count.
        if covariates.shape[1] and (assumed := track.assumed[:rows, target]).any():
            covariates = covariates.copy()
            for column in covariates.T:
                column[assumed] = filled(column)[assumed]
        calendar = Calendar(track.timeline, self._holidays)
        return Task(track.values[:rows, target], covariates, calendar, self._choices)
