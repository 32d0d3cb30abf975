"""Measures the columns of many sequences without a copy of them all."""

from collections.abc import Iterator

import numpy as np

from echocast._base.checks import Array
from echocast._engine.series import Series, Shape
from echocast._fit.dataset import measure

_CHUNK_VALUES = 2**18
_ROUNDING, _MUTED = 1e-13, 1e300  # a share of a column's size; the scale that it then gets


def chunks(series: Series) -> Iterator[Array]:
    """All the rows in order, in tables of a bounded size."""
    size, rows = max(_CHUNK_VALUES // series.columns, 1), 0
    parts = []
    for segment in series.segments:
        for first in range(0, len(segment), size):
            parts.append(segment[first : first + size])
            rows += len(parts[-1])
            if rows >= size:
                yield np.concatenate(parts)
                parts, rows = [], 0
    if parts:
        yield np.concatenate(parts)


def measure_all(series: Series) -> tuple[Array, Array]:
    """The scaling of all the rows, and their extent."""
    counts, found = [], []
    for chunk in chunks(series):
        counts.append(len(chunk))
        found.append(np.vstack(_measure(chunk)))
    means, deviations, lows, highs = np.swapaxes(found, 0, 1)
    # This scaling serves the columns that are constant.
    scaling, extent = _measure(np.vstack([lows, highs]))
    varying, span = extent[1] > extent[0], scaling[1]
    mean = np.average(means, axis=0, weights=counts)
    # As shares of the span, the squares neither overflow nor vanish.
    squares = (np.where(highs > lows, deviations, 0) / span) ** 2 + ((means - mean) / span) ** 2
    deviation = span * np.sqrt(np.average(squares, axis=0, weights=counts))
    return np.where(varying, [mean, deviation], scaling), extent


def input_scaling(series: Series) -> Array:
    """Columns that vary only by rounding are muted, as a fit cannot learn what they would mean."""
    scaling, extent = measure_all(series)
    size = np.abs(extent).max(axis=0)
    scaling[1, extent[1] - extent[0] <= _ROUNDING * size] = _MUTED
    return scaling


def _measure(rows: Array) -> tuple[Array, Array]:
    return measure(Series([rows], Shape(batched=False, flat=False)), [len(rows)])
