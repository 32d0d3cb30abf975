"""Prediction intervals from the errors of out-of-sample forecasts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import stdtrit

from echocast._base.checks import Array
from echocast._base.rules import NonNegative, Positive, Probability

_SHARES = np.linspace(0, 1, 101)
_POWERS = (0.0, 0.5, 1.0)
_DEVIATION_PER_MEAN = (np.pi / 2) ** 0.5  # of a Gaussian's magnitude


@dataclass(frozen=True, eq=False)
class Spread:
    """An error is its step's usual size, times the forecast to a power, times a random factor."""

    sizes: Array  # by step
    growth: Probability  # past the last step, sizes grow with this power of the step
    power: Probability
    least: Positive  # smaller forecasts count as this size
    quantiles: Array  # of the factor's magnitude
    samples: NonNegative  # how many independent errors all that rests on

    @classmethod
    def of(cls, forecasts: Array, truth: Array, values: Array, samples: float) -> Self:
        """`forecasts` and `truth` are (origins, steps), with NaN where the truth is unknown."""
        errors, least = np.abs(truth - forecasts), float(np.abs(values).mean() / 5) or 1.0
        known = ~np.isnan(errors)
        steps = np.flatnonzero(known.sum(axis=0) >= 3).max(initial=-1) + 1
        if not steps:
            change = np.abs(np.diff(values)).mean() if len(values) > 1 else np.abs(values[0]) / 2
            return cls(np.array([change]), 0.5, 0.0, least, np.ones(len(_SHARES)), 0.0)
        errors, known = np.nan_to_num(errors[:, :steps]), known[:, :steps]
        levels = np.maximum(np.nan_to_num(forecasts[:, :steps]), least)

        def misfit(power: float) -> float:
            scaled = (errors / levels**power)[known]
            return np.log(scaled.mean() + 1e-300) + power * np.log(levels[known]).mean()

        power = min(_POWERS, key=misfit) if values.min() >= 0 else 0.0
        errors /= levels**power
        sizes = _rising(errors.sum(axis=0), known.sum(axis=0))
        if not sizes[-1]:
            return cls(sizes, 0.5, 0.0, least, np.ones(len(_SHARES)), samples)
        sizes = np.maximum(sizes, 1e-3 * sizes[-1])
        half = (steps - 1) // 2
        growth = np.log(sizes[-1] / sizes[half]) / np.log(steps / (half + 1)) if half else 0.5
        quantiles = np.quantile((errors / sizes)[known], _SHARES)
        return cls(sizes, float(np.clip(growth, 0.1, 1)), power, least, quantiles, samples)

    def half_width(self, forecast: Array, level: float, excess: float) -> Array:
        """`excess` is added to the usual size of the errors."""
        steps, tested = np.arange(1, len(forecast) + 1), len(self.sizes)
        sizes = (
            self.sizes[np.minimum(steps, tested) - 1] * np.maximum(steps / tested, 1) ** self.growth
        )
        # Few errors understate the tails, so a t distribution has a say, the more the fewer.
        share = level / 100
        assumed = _DEVIATION_PER_MEAN * stdtrit(4 + self.samples, (1 + share) / 2)
        trust = 1 - 1 / (1 + 2 * self.samples * (1 - share))
        factor = trust * np.interp(share, _SHARES, self.quantiles) + (1 - trust) * assumed
        doubt = 1 + 0.5 / (1 + self.samples)  # the weights were chosen on these same errors
        return factor * doubt * (sizes * np.maximum(forecast, self.least) ** self.power + excess)


def _rising(sums: Array, counts: Array) -> Array:
    """The mean error at each step, made never to fall."""
    tested = np.flatnonzero(counts)
    means = isotonic_regression(sums[tested] / counts[tested], weights=counts[tested]).x
    return np.interp(np.arange(len(sums)), tested, means)
