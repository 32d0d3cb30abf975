"""The model of one series, with the rows that let it take late and corrected ones."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast.forecasting.calendars.calendar import Calendar
from echocast.forecasting.calendars.holidays import Holidays
from echocast.forecasting.models import outliers
from echocast.forecasting.models.ensemble import Batch, Ensemble
from echocast.forecasting.models.networks import Library
from echocast.forecasting.models.tasks import MOST_ROWS, Rows
from echocast.forecasting.seasonality import Seasons
from echocast.forecasting.tables.times.timeline import YEAR
from echocast.forecasting.tables.tracks import Track

_FEWEST_REPLAYED = 60


@dataclass(eq=False, slots=True)
class SeriesModel:
    """Forecasts come from replaying the latest rows from a checkpoint. It never changes.

    So they depend on what the rows are, and not on when they came. The checkpoint is the fit
    itself until that lies too far back for its rows to change.
    """

    track: Track
    checkpoints: list[Ensemble]  # one for each target, all at the same position
    fitted_end: int  # the position after the rows of its fit, or 0 if that is not known
    pooled_end: int  # and after those that its pools have learned from

    def on(self, track: Track) -> "SeriesModel":
        """With a track that has changed only after the checkpoint."""
        return SeriesModel(track, self.checkpoints, self.fitted_end, self.pooled_end)

    def wild(self, target: int) -> Array | None:
        """Of the rows since the checkpoint, those that are left out as typing errors, if any."""
        track, ensemble = self.track, self.checkpoints[target]
        first, values = ensemble.end - track.start, track.past[:, target]
        new, (low, high) = values[first:].tolist(), ensemble.calm
        if not any(value < low or value > high for value in new):
            return None
        covariates = track.covariates[: len(values)]
        return outliers.among_new(values, first, covariates, ensemble.seasons, ensemble.outliers)

    def wild_rows(self, target: int) -> Array | None:
        """The same for all its rows."""
        track, ensemble = self.track, self.checkpoints[target]
        if not (count := self.outliers):
            return None
        covariates = track.covariates[: len(track.past)]
        return outliers.find(track.past[:, target], covariates, ensemble.seasons, count)

    @property
    def gaps(self) -> int:
        """Of all the targets."""
        recent = self.track.past[self.checkpoints[0].end - self.track.start :]
        return sum(each.gaps for each in self.checkpoints) + int(np.count_nonzero(recent != recent))

    @property
    def outliers(self) -> int:
        masks = map(self.wild, range(len(self.checkpoints)))
        new = sum(int(mask.sum()) for mask in masks if mask is not None)
        return new + sum(each.outliers for each in self.checkpoints)

    @property
    def is_fit(self) -> bool:
        """Whether the checkpoints are as they were fitted."""
        return self.checkpoints[0].end == self.fitted_end

    @property
    def is_young(self) -> bool:
        """Whether it was fitted to so few values that it is fitted again as it grows."""
        return self.is_fit and self.fitted_end < _FEWEST_REPLAYED

    @property
    def open_rows(self) -> int:
        return max(_open_rows(each.seasons) for each in self.checkpoints)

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
        fitted = rows = self.fitted_end - track.start
        while rows < _FEWEST_REPLAYED and 2 * rows <= track.end - track.start:
            rows *= 2
        return rows if rows > fitted or first_change < self.fitted_end else None


@functools.lru_cache(maxsize=1024)
def _open_rows(seasons: Seasons) -> int:
    """Two of the longest season. The year counts only where there is no other."""
    lags = [each.lag for at, each in enumerate(seasons) if at == 0 or each.microseconds != YEAR]
    return max(_FEWEST_REPLAYED, 2 * max(lags, default=0))


class Engine(NamedTuple):
    """Runs the models of many series at once."""

    library: Library
    holidays: Holidays | None
    threads: int

    def batch(self, ensembles: Sequence[Ensemble], rows: Sequence[Rows]) -> Batch:
        return Batch(ensembles, rows, self.library, self.threads)

    def calendar(self, track: Track) -> Calendar:
        return Calendar(track.timeline, self.holidays)

    def replayed(
        self, models: Sequence[SeriesModel], target: int, positions: Sequence[int] | None = None
    ) -> list[Ensemble]:
        """That target's ensemble of each model at a position: by default its track's end."""
        ensembles, behind, stretches = [model.checkpoints[target] for model in models], [], []
        for at, (model, ensemble) in enumerate(zip(models, ensembles, strict=True)):
            track = model.track
            count = (track.end if positions is None else positions[at]) - ensemble.end
            if count > 0:
                rows, wild = (
                    slice(ensemble.end - track.start, ensemble.end - track.start + count),
                    model.wild(target),
                )
                known = (
                    track.covariates[rows],
                    track.values[rows, target],
                    None if wild is None else wild[:count],
                )
                stretches.append(Rows(self.calendar(track), ensemble.end, *known))
                behind.append(at)
        moved = self.batch([ensembles[at] for at in behind], stretches).observed()
        for at, ensemble in zip(behind, moved, strict=True):
            ensembles[at] = ensemble
        return ensembles

    def settled(self, models: Sequence[SeriesModel], keep_open: bool = True) -> list[SeriesModel]:
        """With each checkpoint moved on to the first row that may still change."""
        result = list(models)
        positions = [model.track.end - (model.open_rows if keep_open else 0) for model in models]
        behind = [at for at, model in enumerate(models) if positions[at] > model.checkpoints[0].end]
        if not behind:
            return result
        moving, to = [models[at] for at in behind], [positions[at] for at in behind]
        moved = [self.replayed(moving, target, to) for target in range(len(moving[0].checkpoints))]
        for at, model, position, *checkpoints in zip(behind, moving, to, *moved, strict=True):
            track = model.track
            if track.start < position - MOST_ROWS:
                track = track.between(position - MOST_ROWS, track.stop)
            result[at] = replace(model, track=track, checkpoints=checkpoints)
        return result
