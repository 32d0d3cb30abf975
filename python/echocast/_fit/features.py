"""The rows that a readout is fitted to, produced block by block."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.calibration import Calibration
from echocast._engine.model import Hyperparameters, Weights
from echocast._fit.dataset import Dataset


class Features:
    """The reservoir, set up with given hyperparameters and driven by the training data."""

    def __init__(
        self,
        weights: Weights,
        hyper: Hyperparameters,
        data: Dataset,
        calibration: Calibration | None,
        seed: int | None,
    ) -> None:
        self._weights, self._data, self._noise, self._seed = weights, data, hyper.noise, seed
        self.kernel: Any = weights.compile(hyper)
        self.states = np.zeros((len(data.series), weights.units), weights.dtype)
        self.gains = None
        if calibration:
            self.gains = calibration.learn(weights.dynamics(hyper), self._inputs())
            self.kernel = weights.compile(hyper, self.gains)

    def blocks(self, block_limit: int, threads: int) -> Iterator[Array]:
        """Float64 rows [r, u, 1, target] in order. Each block overwrites the one before.

        Afterwards `states` holds each segment's state at the end of its fitted rows.
        """
        weights, data = self._weights, self._data
        block_rows = min(block_limit, data.fitted_rows)
        units, ones, (shift, scale) = weights.units, weights.features - 1, weights.output_scaling
        block, filled = np.empty((block_rows, ones + 1 + weights.columns), weights.dtype), 0
        self.states[:] = 0
        for member, (rows, end) in enumerate(zip(self._as_read(), data.fit_ends, strict=True)):
            start = min(data.first_target, end)
            self._drive(member, rows, 1, max(start, 1), threads=threads)
            while start < end:
                stop = min(end, start + block_rows - filled)
                kept = block[None, filled : filled + stop - start]
                inputs = kept[..., units:ones] if weights.readout_input else None
                self._drive(
                    member,
                    rows,
                    start,
                    stop,
                    states=kept[..., :units],
                    inputs=inputs,
                    threads=threads,
                )
                kept[..., ones] = 1
                kept[..., ones + 1 :] = (data.series.segments[member][start:stop] - shift) / scale
                filled, start = (filled + stop - start) % block_rows, stop
                if not filled:
                    yield np.asarray(block, np.float64)
        if filled:
            yield np.asarray(block[:filled], np.float64)

    def _drive(self, member: int, rows: Array, start: int, stop: int, **keywords: Any) -> None:
        """Take the steps that predict rows[start:stop]."""
        exog = self._data.exog.segments[member][None, start:stop] if self._data.exog else None
        state = self.states[member : member + 1]
        self.kernel.run(state, stop - start, rows[None], start, exog, **keywords)

    def _as_read(self) -> Iterator[Array]:
        """Each segment as the reservoir reads it."""
        data = self._data
        if not self._noise:
            return iter(data.series.segments)
        rng = Purpose.NOISE.generator(self._seed)
        deviation = self._noise * data.scaling[1, : data.series.columns] * data.varying
        return (rows + deviation * rng.standard_normal(rows.shape) for rows in data.series.segments)

    def _inputs(self) -> Iterator[Array]:
        """u at each step of each fitted segment, without noise."""
        for member, end in enumerate(self._data.fit_ends):
            if end > self._data.first_target:
                inputs = np.empty((1, end - 1, self._weights.inputs), self._weights.dtype)
                self._drive(member, self._data.series.segments[member], 1, end, inputs=inputs)
                yield inputs[0]
