"""One target of one series, made ready for the kernels to fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._engine.compiled import cached
from echocast.forecasting.models import outliers
from echocast.forecasting.models import seasons as season_search
from echocast.forecasting.models.recipes import Outline
from echocast.forecasting.seasonality import Calendar, Season, Seasons

# Only so many of the latest rows are fitted. Older ones add time, but next to no accuracy.
MOST_ROWS = 40_000
_LONGEST_USUAL_HORIZON = 336

# Values, the mask of wild ones, covariates, clocks and days.
KernelRows = tuple[Array | None, Array | None, Array, Array, Array | None]


class Choices(NamedTuple):
    """The caller's. None is left to the data."""

    seed: int
    season: tuple[float, ...] | None
    horizon: int | None
    past: int  # the last so many covariates are not known ahead


class Rows(NamedTuple):
    """Of one target, from the position `start` on."""

    calendar: Calendar
    start: int
    covariates: Array
    values: Array | None = None  # NaN is a gap
    wild: Array | None = None  # the values to leave out

    def for_kernel(self, seasons: Seasons) -> KernelRows:
        covariates = self.covariates
        clocks, days, holidays = self.calendar.stretch(
            seasons, self.start, self.start + len(covariates)
        )
        if holidays is not None:
            covariates = np.column_stack([holidays, covariates])
        return self.values, self.wild, covariates, clocks, days


@dataclass(frozen=True, eq=False)
class Task:
    values: Array  # from position 0 on, with NaN in a gap
    covariates: Array
    calendar: Calendar
    choices: Choices

    @cached
    def known(self) -> Array:
        return np.flatnonzero(self.values == self.values)

    @cached
    def span(self) -> slice:
        """The rows to fit. The fit waits for a first sale, and for a covariate that began late."""
        known, stop = self.known, int(self.known[-1]) + 1
        if stop > MOST_ROWS:
            known = known[known >= stop - MOST_ROWS]
        if self.values[known[0]] == 0:
            known = known[_leading_zeros(self.values[known]) :]
        if self.covariates.shape[1]:
            begun = np.isnan(self.covariates[:stop]).argmin(axis=0).max()
            if begun > known[0] + (stop - known[0]) / 5 and (known >= begun).sum() >= 30:
                known = known[known >= begun]
        return slice(int(known[0]), stop)

    @cached
    def seasons(self) -> Seasons:
        values, asked = self.values[self.span], self.choices.season
        usual, rows = self.calendar.seasons(len(values)), len(values)
        if asked is not None:
            named = {season.lag: season for season in usual}
            return tuple(named.get(round(n), Season(n)) for n in asked if n >= 2 and n + 1 < rows)
        # The shortest season is of use after one cycle, as the seasonal naive forecast.
        seen = [s for at, s in enumerate(usual) if (1.5 if at else 1) * s.period + 1 < rows]
        return tuple(season_search.detect(values, seen))

    @cached
    def wild(self) -> Array:
        return outliers.find(self.values[self.span], self.covariates[self.span], self.seasons)

    def turn(self, season: Season, phases: int) -> int:
        """Which of so many phases its first fitted row has on the pool's clock."""
        return round(self.calendar.phase(season, self.span.start) * phases)

    def outline(self, seasons: Seasons, borrowed: tuple[int, ...] = ()) -> Outline:
        rows, past = self.span.stop - self.span.start, self.choices.past
        usual = max(2 * seasons[0].lag if seasons else 0, min(rows // 10, 28), 6)
        wanted = max(min(usual, _LONGEST_USUAL_HORIZON), self.choices.horizon or 0)
        ahead = self.covariates.shape[1] - past + self.calendar.counts_holidays
        lags = tuple(season.lag for season in seasons)
        return Outline(
            rows,
            lags,
            borrowed,
            min(wanted, max(rows // 2, 1)),
            ahead,
            past,
            self.calendar.is_slow(rows),
        )

    def for_kernel(self, seasons: Seasons, horizon: int) -> KernelRows:
        """The tests run past the last row, on covariates that no error is ever counted for."""
        span = self.span
        covariates = np.empty((span.stop - span.start + horizon, self.covariates.shape[1]))
        if covariates.size:
            covariates[:-horizon], covariates[-horizon:] = self.covariates[span], np.nan
        return Rows(self.calendar, span.start, covariates, self.values[span], self.wild).for_kernel(
            seasons
        )


def _leading_zeros(values: Array) -> int:
    """How many there are, if chance would not give them and the series has had no run like them."""
    sold = np.flatnonzero(values)
    if not len(sold):
        return 0
    # The chance that rows drawn at random for its sales would all have come so late.
    chance = np.prod(1 - sold[0] / (len(values) - np.arange(len(sold))))
    longest = np.diff(sold, append=len(values)).max() - 1
    return int(sold[0]) if chance < 1e-3 and sold[0] > max(2 * longest, 2) else 0
