"""The small model by which a series is smoothed. See cpp/estimation/delay_map.hpp."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast._engine.divergence import Bounds

# A series is worked on in pieces, so that memory stays flat. Each sees a margin of its neighbours.
_PIECE_ROWS, _MARGIN = 1500, 250
# A smoothing starts by trusting the map less, as it is linearised about noisy rows.
_DOUBTS = (1000, 100, 10, 3, 1, 1)
_LEEWAY = 0.3  # see cpp/estimation/smoother.hpp


class Segment(NamedTuple):
    """Standardised (time, column) arrays."""

    measured: Array  # NaN where it was not
    covariates: Array
    estimate: Array

    def pieces(self) -> Iterator[tuple[Array, Array, Array, int, int]]:
        """Each with margins, and where its own rows begin and end in it."""
        rows = len(self.measured)
        edges = np.linspace(0, rows, -(-rows // _PIECE_ROWS) + 1).astype(int).tolist()
        for first, end in itertools.pairwise(edges):
            start = max(first - _MARGIN, 0)
            measured, covariates, estimate = (each[start : end + _MARGIN] for each in self)
            yield measured, covariates, estimate, first - start, end - start


@dataclass(frozen=True, eq=False)
class DelayMap:
    lags: tuple[int, ...]
    projection: Array  # (inputs + 1, units)
    weights: Array  # (columns, units + inputs + 1)
    variances: Array  # (2, columns): of the measurements, and of the map's steps

    @property
    def parts(self) -> tuple[tuple[int, ...], Array, Array]:
        return self.lags, self.projection, self.weights

    def improved(
        self, segment: Segment, scores: Array, doubt: float = 1, leeway: float = 0
    ) -> Segment:
        """With a better estimate. Adds to `scores`, (2, 2, columns), as the kernel describes."""
        noise, error = self.variances
        variances = np.array([noise, np.minimum(doubt * error, np.maximum(noise, error))])
        estimate, done = np.empty(segment.measured.shape), 0
        for piece in segment.pieces():
            rows = extension.kernels.smooth(self.parts, piece, variances, scores, leeway)
            estimate[done : (done := done + len(rows))] = rows
        return segment._replace(estimate=estimate)

    def smoothed(self, segment: Segment, extent: Array) -> Array:
        """Where the map does not fit, it keeps to the measurements.

        No value lies far beyond both those and `extent`, the standardised range of the map's fit.
        """
        low = np.fmin(extent[0], np.fmin.reduce(segment.measured))
        high = np.fmax(extent[1], np.fmax.reduce(segment.measured))
        low, high = Bounds.around(np.array([low, high]), 0.1)

        def annealed(segment: Segment, doubts: tuple[int, ...]) -> Segment:
            for doubt in doubts:
                segment = self.improved(
                    segment, np.zeros((2, *self.variances.shape)), doubt, _LEEWAY
                )
                segment.estimate.clip(low, high, out=segment.estimate)
            return segment

        segment, is_missing = annealed(segment, _DOUBTS), np.isnan(segment.measured)
        if is_missing.any():  # forecasts from the rows as now smoothed are a better start in gaps
            segment.estimate[is_missing] = np.nan
            segment = annealed(segment, (1, *_DOUBTS))
        return segment.estimate
