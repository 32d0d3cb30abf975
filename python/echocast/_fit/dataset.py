"""Training data, with the input map that was measured on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from echocast._base.checks import Array
from echocast._engine.delay_map import DelayMap
from echocast._engine.fields.layout import Layout
from echocast._engine.filters import Errors
from echocast._engine.parts import InputMap
from echocast._engine.series import Names, Series


class Smoothed(NamedTuple):
    """A model is fitted to this series, and filters the measured one with these errors."""

    series: Series
    errors: Errors
    smoother: DelayMap


@dataclass(frozen=True)
class Dataset:
    """In each segment, the rows from `first_target` up to its entry in `fit_ends` are fitted."""

    series: Series
    exog: Series | None  # with the parameters as its last columns
    input_map: InputMap
    first_target: int
    fit_ends: list[int]
    names: Names = Names()  # noqa: RUF009 (it is a tuple)
    smoothed: Smoothed | None = None
    measured_scaling: Array | None = None  # the `moments`, if the input map scales by others
    # From the units, the input map and a seed to a factor for each entry of Win.
    input_pattern: Callable[[int, InputMap, int | None], Array] | None = None

    @property
    def moments(self) -> Array:
        """A row with the mean of each column, and a row with its standard deviation."""
        return (
            self.input_map.output_scaling
            if self.measured_scaling is None
            else self.measured_scaling
        )

    @property
    def to_fit(self) -> Self:
        return replace(self, series=self.smoothed.series, smoothed=None) if self.smoothed else self

    def with_layout(self, layout: Layout) -> Self:
        """Patches that share their weights share one scaling too: that of all sites together."""
        input_map = replace(self.input_map, layout=layout)
        if layout.shared:
            varying, scaling = input_map.varying, input_map.scaling.copy()
            counted = varying if varying.any() else np.arange(1)  # constant columns are held
            means, deviations = input_map.output_scaling[:, counted]
            # Divided by the largest, the squares neither overflow nor vanish.
            spreads = np.array([means - means.mean(), deviations])
            size = np.abs(spreads).max()
            deviation = size * np.sqrt(np.square(spreads / size).sum() / len(means))
            scaling[:, : input_map.columns] = [[means.mean()], [deviation]]
            lows, highs = input_map.extent[:, counted]
            extent = np.where(varying, [[lows.min()], [highs.max()]], input_map.extent)
            input_map = replace(input_map, scaling=scaling, extent=extent)
        return replace(self, input_map=input_map)

    @property
    def fitted_rows(self) -> int:
        return sum(max(end - self.first_target, 0) for end in self.fit_ends)


def measure(series: Series, ends: list[int]) -> tuple[Array, Array]:
    """The scaling of the rows before each end, and their extent."""
    parts = [rows[:end].T for rows, end in zip(series.segments, ends, strict=True)]
    # Column by column in memory: NumPy reduces along the other axis ten times slower.
    table = np.concatenate(parts, axis=1, out=np.empty((series.columns, sum(ends))))
    low, high = table.min(axis=1), table.max(axis=1)
    size = np.maximum(np.abs(low), np.abs(high))
    # A spread of a few units in the last place is rounding, not signal.
    varying = high - low > 4 * np.spacing(size)
    span = np.where(varying, high - low, np.where(size > 0, size, 1))
    # On [0, 1] the squares neither overflow nor vanish.
    table -= low[:, None]
    table /= span[:, None]
    mean = table.mean(axis=1)
    table -= mean[:, None]
    deviation = np.sqrt(np.square(table, out=table).mean(axis=1))
    scaling = np.array(
        [low + np.where(varying, span * mean, 0), span * np.where(varying, deviation, 1)]
    )
    return scaling, np.array([low, np.where(varying, high, low)])
