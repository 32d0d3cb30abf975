"""Exponential smoothing with a drift, as a predictor of a series' differences."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg.blas import dtbsv

from echocast._base.checks import Array
from echocast._base.rules import Fraction

# Each smoother's weight on the latest value, and the share of the trend that it goes on with.
_VARIANTS = ((1.0, 0.0), (1.0, 1.0), (0.5, 0.5), (0.5, 1.0), (0.2, 0.5), (0.2, 1.0), (0.05, 0.0))
# A quick one and a slow one are always kept, to take over should the series change its level.
RESERVES = (0, 4)


@dataclass(frozen=True)
class Smoother:
    """It predicts the drift, less the part of its last error that the level has not taken up."""

    weight: Fraction
    drift: float
    error: float

    def errors(self, steps: Array) -> Array:
        """Its last error, and then that of each step: e = step - drift + (1 - weight) e."""
        bands = np.full((2, len(steps) + 1), self.weight - 1, order="F")
        return dtbsv(1, bands, np.append(self.error, steps - self.drift), lower=1, diag=1)

    def forecast_from(self, errors: Array, count: int) -> Array:
        """A row of `count` steps for each last error."""
        steps = np.full((len(errors), count), self.drift)
        steps[:, :1] -= (1 - self.weight) * errors[:, None]
        return steps

    def forecast(self, count: int, exog: Array | None) -> Array:
        return self.forecast_from(np.array([self.error]), count)[0]

    def after(self, steps: Array, exog: Array | None) -> tuple[Self, Array]:
        """Having seen the steps, and its error at each."""
        errors = self.errors(steps)[1:]
        return replace(self, error=float(errors[-1])), errors

    def bridge(self, count: int, exog: Array | None) -> Array:
        return self.forecast(count, exog)


def smoothers_for(values: Array, mean_step: float, lag: int) -> list[Smoother]:
    """Before the first of the values, whose differences at `lag` have that mean."""
    rows, smoothers = len(values), []
    time = np.arange(rows) - (rows - 1) / 2
    slope = lag * (time @ values) / (time @ time) if rows > 4 else 0.0
    for weight, share in _VARIANTS:
        if weight * rows < 2:
            weight = 1.0  # it would only remember the first value
        drift = float(mean_step if share == 1 and rows > 4 else share * slope)
        smoothers.append(Smoother(weight, drift, (mean_step - drift) / weight))
    return smoothers
