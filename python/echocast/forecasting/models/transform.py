"""Turns a series into what one network predicts, and its forecasts back."""

import functools
from dataclasses import dataclass

import numpy as np

from echocast._base.checks import Array
from echocast.forecasting.models.seasons import profile_at


@dataclass(frozen=True, eq=False)
class Transform:
    """Logarithm, then seasonal profiles, give the adjusted series; then come differences."""

    log_shift: float | None  # added before the logarithm; None for no logarithm
    floor: float  # what a later 0 counts as, where the logarithm has no shift
    profiles: dict[int, Array]  # by the index of the season
    differences: tuple[int, ...]

    @functools.cached_property
    def _terms(self) -> list[tuple[int, float]]:
        """(lag, factor): the differenced value is the adjusted one plus these earlier ones."""
        factors = {0: 1.0}
        for lag in self.differences:
            for earlier, factor in list(factors.items()):
                factors[earlier + lag] = factors.get(earlier + lag, 0) - factor
        return [(lag, factor) for lag, factor in factors.items() if lag]

    @property
    def memory(self) -> int:
        return sum(self.differences)

    def seasonal(self, clocks: Array) -> Array:
        shapes = self.profiles.items()
        return sum(
            (profile_at(shape, clocks[at]) for at, shape in shapes), np.zeros(clocks.shape[1])
        )

    def log_scale(self, values: Array) -> Array:
        if self.log_shift is None:
            return values
        return np.log(np.where(values == 0, self.floor, values) + self.log_shift)

    def from_log_scale(self, values: Array) -> Array:
        if self.log_shift is None:
            return values
        return np.exp(np.minimum(values, 700)) - self.log_shift

    def differenced(self, adjusted: Array) -> Array:
        """Shorter by `memory`."""
        result = adjusted[self.memory :].copy()
        for lag, factor in self._terms:
            result += factor * adjusted[self.memory - lag : -lag]
        return result

    def summed(self, before: Array, differenced: Array) -> Array:
        """The adjusted values that follow the `memory` values `before`, along the last axis."""
        if not self.differences:
            return differenced
        first, *others = self.differences
        inner = Transform(None, 0, {}, tuple(others))
        steps = inner.summed(before[..., first:] - before[..., :-first], differenced)
        count, lead = steps.shape[-1], steps.shape[:-1]
        table = np.zeros((*lead, first * (1 + -(-count // first))))
        table[..., :first], table[..., first : first + count] = before[..., -first:], steps
        return (
            table.reshape(*lead, -1, first).cumsum(-2).reshape(*lead, -1)[..., first:][..., :count]
        )
