"""The model of one series, with the rows that let it take late and corrected ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from echocast._base.checks import Array
from echocast._engine.compiled import cached
from echocast.forecasting import jobs
from echocast.forecasting.models import outliers
from echocast.forecasting.models.ensemble import MOST_ROWS, Ensemble
from echocast.forecasting.models.inputs import filled
from echocast.forecasting.options import Options
from echocast.forecasting.tables.times.timeline import YEAR
from echocast.forecasting.tables.tracks import Track

_FEWEST_REPLAYED = 60


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """Forecasts come from replaying the latest rows from a checkpoint.

    So they depend on what the rows are, and not on when they came. The checkpoint is the fit
    itself until that lies too far back for its rows to change.
    """

    track: Track
    checkpoints: list[Ensemble]  # one for each target, all at the same position
    is_fit: bool  # the checkpoints are as they were fitted

    @cached
    def ensembles(self) -> list[Ensemble]:
        """At the end of the track."""
        return self._replayed(self.track.end)

    @cached
    def wild(self) -> Array:
        """(rows since the checkpoint, targets): the values that are left out as typing errors."""
        track, first = self.track, self.checkpoints[0].end - self.track.start
        covariates = track.covariates[: len(track.past)]
        return np.column_stack(
            [
                outliers.among_new(values, first, covariates, each.seasons, each.outliers)
                for values, each in zip(track.past.T, self.checkpoints, strict=True)
            ]
        )

    @property
    def gaps(self) -> int:
        """Of all the targets."""
        recent = self.track.past[self.checkpoints[0].end - self.track.start :]
        return sum(each.gaps for each in self.checkpoints) + int(np.isnan(recent).sum())

    @property
    def outliers(self) -> int:
        return sum(each.outliers for each in self.checkpoints) + int(self.wild.sum())

    @property
    def is_young(self) -> bool:
        """Whether it was fitted to so few values that it is fitted again as it grows."""
        return self.is_fit and self.checkpoints[0].end < _FEWEST_REPLAYED

    @property
    def oldest_open(self) -> int:
        """The first position whose row may still change."""
        oldest = self.track.end - self.open_rows
        return oldest if self.is_fit else max(oldest, self.checkpoints[0].end)

    def rows_to_refit(self, track: Track, first_change: int) -> int | None:
        """How many rows of a changed track must be fitted again, if any.

        That is the fit's rows if one of them has changed. A short series is also fitted again
        each time that it has doubled.
        """
        if not self.is_fit:
            return None
        fitted = rows = self.checkpoints[0].end - track.start
        while rows < _FEWEST_REPLAYED and 2 * rows <= track.end - track.start:
            rows *= 2
        return rows if rows > fitted or first_change < self.checkpoints[0].end else None

    def following(self, track: Track) -> Self:
        """With a track that has changed only after the checkpoint."""
        model = replace(self, track=track)
        position = track.end - self.open_rows
        if position <= self.checkpoints[0].end:
            return model
        kept = track.between(max(track.start, position - MOST_ROWS), track.stop)
        return type(self)(kept, model._replayed(position), is_fit=False)

    @property
    def open_rows(self) -> int:
        """Two of the longest season. The year counts only where there is no other."""
        lags = [
            season.lag
            for each in self.checkpoints
            for at, season in enumerate(each.seasons)
            if at == 0 or season.microseconds != YEAR
        ]
        return max(_FEWEST_REPLAYED, 2 * max(lags, default=0))

    def _replayed(self, position: int) -> list[Ensemble]:
        track, count = self.track, position - self.checkpoints[0].end
        if not count:
            return self.checkpoints
        rows = slice(position - count - track.start, position - track.start)
        return [
            each.after(track.values[rows, at], track.covariates[rows], self.wild[:count, at])
            for at, each in enumerate(self.checkpoints)
        ]


def fit_all(
    work: list[tuple[Track, int]], options: Options, executor: jobs.Runner | None
) -> list[SeriesModel]:
    """A model for each track, from its first so many rows."""
    calls = [
        (*fitted_rows(track, rows, target), track.timeline, options.choices)
        for track, rows in work
        for target in range(track.values.shape[1])
    ]
    done = iter(jobs.run_all(Ensemble.fitted, calls, executor, options.threads))
    return [
        SeriesModel(track, [next(done) for _ in track.values.T], is_fit=True).following(track)
        for track, _ in work
    ]


def fitted_rows(track: Track, rows: int, target: int) -> tuple[Array, Array]:
    """The values and covariates. A zero with no row gets those around it, or it would not count."""
    covariates, assumed = track.covariates[:rows], track.assumed[:rows, target]
    if assumed.any():
        covariates = np.where(assumed[:, None], filled(covariates), covariates)
    return track.values[:rows, target], covariates
