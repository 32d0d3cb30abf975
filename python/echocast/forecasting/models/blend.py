"""How much each member of an ensemble counts: by its errors in the fit, and by those since."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array

# A member with less than this share of the best one's weight is left out, unless it is a reserve.
_LEAST_WEIGHT, _RESERVE_WEIGHT = 0.08, 1e-4
# Errors since the fit count once they are this many times the usual, and then steeply.
_TOLERATED, _STEEPNESS = 1.25, 12


@dataclass(frozen=True, eq=False)
class Blend:
    prior: Array
    usual: Array  # each member's mean one-step error in the fit
    recent: Array  # and its running mean since
    memory: Annotated[float, partial(checks.number, low=1)]  # of that mean, in steps

    @property
    def weights(self) -> Array:
        """After a change of level, say, they pass to the members that have followed it."""
        scores = np.log(self.prior) - _STEEPNESS * np.log(
            np.maximum(self.recent / self.usual, _TOLERATED)
        )
        weights = np.exp(scores - scores.max()) + 1e-12
        return weights / weights.sum()

    @property
    def excess(self) -> float:
        """How far the recent one-step errors lie above what the intervals allow for."""
        return max(float(self.weights @ self.recent - _TOLERATED * self.prior @ self.usual), 0.0)

    def after(self, errors: Array) -> Self:
        """Having seen (members, rows) more one-step errors."""
        kept = 1 - 1 / self.memory
        shares = (1 - kept) * kept ** np.arange(errors.shape[1])[::-1]
        return replace(self, recent=self.recent * kept ** errors.shape[1] + errors @ shares)

    def keeping(self, members: list[bool]) -> Self:
        prior = self.prior[members] / self.prior[members].sum()
        return replace(self, prior=prior, usual=self.usual[members], recent=self.recent[members])


def prior_weights(errors: Array, samples: float, reserves: list[int]) -> Array:
    """The more horizons fit into the tested rows (`samples`), the less a lead is owed to luck."""
    errors = np.nan_to_num(errors, nan=np.inf) + 1e-12
    weights = (errors.min() / errors) ** np.clip(1.5 * samples - 2, 1, 12)
    weights[weights < _LEAST_WEIGHT] = 0
    weights[reserves] = np.maximum(weights[reserves], _RESERVE_WEIGHT)
    return weights / weights.sum()


def combined(forecasts: Array, weights: Array) -> Array:
    """The weighted mean of the middle half of the members' forecasts, which one cannot spoil."""
    order = forecasts.argsort(axis=0)
    ranked = np.take_along_axis(forecasts, order, axis=0)
    shares = np.where(np.isnan(ranked), 0, weights[order])
    below = shares.cumsum(axis=0) / shares.sum(axis=0)
    middle = np.diff(below.clip(0.25, 0.75), axis=0, prepend=0.25)
    return 2 * (middle * np.nan_to_num(ranked)).sum(axis=0)
