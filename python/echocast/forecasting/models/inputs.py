"""What the networks know ahead: the calendar and the covariates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from echocast._base.checks import Array
from echocast._base.rules import Count
from echocast._engine.series import carried_forward
from echocast.forecasting.seasonality import Season

# Beyond this many, covariates are not repeated at the lags.
_MOST_LAGGED = 24
# In scales, of which the fitted range spans at most 4. No effect is extrapolated further.
_FURTHEST = 12


@dataclass(frozen=True, eq=False)
class Inputs:
    """Of a stretch of positions."""

    clocks: Array  # (seasons, positions)
    covariates: Array  # (positions, columns): standardised, now and at the seasonal lags
    calendar: Array  # (positions, columns)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Standardises the covariates that varied in the fit, and remembers their latest rows."""

    used: Array
    scaling: Array
    lags: tuple[Count, ...]
    recent: Array  # the last max(lags) rows

    @classmethod
    def fitted(cls, covariates: Array, seasons: list[Season]) -> Self:
        """Before its first row, the history is taken to have been like its first cycle."""
        used = np.flatnonzero(~np.isnan(covariates).all(axis=0))
        used = used[np.nanmax(covariates[:, used], 0) > np.nanmin(covariates[:, used], 0)]
        table = filled(covariates[:, used])
        size = np.abs(table).max(axis=0)
        # A rare flag, scaled by its deviation alone, would swamp the reservoir.
        scale = size * np.maximum((table / size).std(axis=0), np.ptp(table / size, axis=0) / 4)
        scaling = np.array([table.mean(axis=0), scale])
        lags = [season.lag for season in seasons[:2] if season.lag <= len(table) // 3]
        lags = [1, *lags] if 0 < len(used) <= _MOST_LAGGED else [1]
        return cls(used, scaling, tuple(lags), (table[: max(lags)] - scaling[0]) / scaling[1])

    def encode(
        self, covariates: Array, clocks: Array, seasons: list[Season], is_final: bool = True
    ) -> tuple[Inputs, Self]:
        """The inputs at the next positions, and the encoder that has moved past them.

        If more rows may follow (not `is_final`), a gap is not bridged toward the row after it, so
        that it does not matter where the rows are cut.
        """
        rows, memory = len(covariates), len(self.recent)
        new = (covariates[:, self.used] - self.scaling[0]) / self.scaling[1]
        table = np.vstack([self.recent, new.clip(-_FURTHEST, _FURTHEST)])
        table = filled(table) if is_final else carried_forward(table)
        lagged = np.hstack([table[memory - lag :][:rows] for lag in (0, *self.lags)])
        moved = type(self)(self.used, self.scaling, self.lags, table[-memory:].copy())
        return Inputs(clocks, lagged, _calendar(clocks, seasons)), moved


def filled(table: Array) -> Array:
    """With the gaps in each column bridged by straight lines."""
    gappy = np.flatnonzero(np.isnan(table).any(axis=0))
    table, rows = table.copy() if gappy.size else table, np.arange(len(table))
    for column in gappy:
        known = ~np.isnan(table[:, column])
        if known.any():
            table[:, column] = np.interp(rows, rows[known], table[known, column])
    return table


def _calendar(clocks: Array, seasons: list[Season]) -> Array:
    """A few harmonics of each season; all of them if it is as short as a year of months."""
    waves = []
    for clock, season in zip(clocks, seasons, strict=True):
        harmonics = season.lag // 2 if season.lag <= 12 else 3
        for harmonic in range(1, harmonics + 1):
            angle = 2 * np.pi * harmonic * (clock % 1)
            waves.append(np.cos(angle))
            if 2 * harmonic < season.lag:  # at half the lag the sine is always 0
                waves.append(np.sin(angle))
    return np.reshape(waves, (len(waves), clocks.shape[1])).T * 2**0.5
