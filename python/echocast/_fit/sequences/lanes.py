"""Runs sequences of unequal length side by side, from rest, a window of steps at a time.

Nothing is fed back: to the network, a sequence is covariates.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._base.errors import DivergenceError
from echocast._engine import divergence
from echocast._engine.model import Model
from echocast._engine.network import Network
from echocast._engine.parts import InputMap
from echocast._engine.series import Series

# A window's features take about this many values, which stay in the cache.
_WINDOW_VALUES = 2**18
# It has enough rows to repay an update of a ridge, and enough sequences for lanes and threads.
_FEWEST_ROWS, _GROUP = 512, 64


class Window(NamedTuple):
    """The steps from `start` to `stop` of the sequences that reach them, longest first."""

    members: Array
    lengths: Array
    start: int
    stop: int
    states: Array  # (member, unit), which a run moves on in place

    @property
    def steps(self) -> Array:
        return np.arange(self.start, self.stop)

    @property
    def is_real(self) -> Array:
        """(step, member): False past the end of a sequence."""
        return self.steps[:, None] < self.lengths

    def rows_of(self, series: Series, padding: Array) -> Array:
        """(member, step, column), with the row `padding` past the end of a sequence."""
        steps = slice(self.start, self.stop)
        if isinstance(series.segments, np.ndarray):
            return series.segments[self.members, steps]
        rows = np.empty((len(self.members), self.stop - self.start, series.columns))
        rows[self.lengths < self.stop] = padding
        for padded, member in zip(rows, self.members.tolist(), strict=True):
            real = series.segments[member][steps]
            padded[: len(real)] = real
        return rows


def input_map_of(scaling: Array, extent: Array, input_scaling: Array) -> InputMap:
    """For targets of that scaling and extent."""
    return InputMap((), tuple(range(extent.shape[1])), np.hstack([scaling, input_scaling]), extent)


def groups(inputs: Series) -> Iterator[tuple[Array, Array]]:
    """The numbers and lengths of sequences that are about equally long, longest first."""
    lengths = np.array(inputs.lengths)
    order = np.argsort(-lengths, kind="stable")
    for first in range(0, len(order), _GROUP):
        members = order[first : first + _GROUP]
        yield members, lengths[members]


def windows(network: Network, members: Array, lengths: Array) -> Iterator[Window]:
    """Those of one group, in order. Each must be run before the next is taken."""
    states, start = network.at_rest(len(members)), 0
    rows = max(_WINDOW_VALUES // (network.reservoir.units + network.input_map.inputs), _FEWEST_ROWS)
    while running := int(np.count_nonzero(lengths > start)):
        stop = min(start + rows // running, int(lengths[0]))
        yield Window(members[:running], lengths[:running], start, stop, states[:running])
        start = stop


def drive(network: Network, window: Window, inputs: Series, kept: Array, threads: int) -> None:
    """Fills the leading columns of (step, member, column) with the features but the constant."""
    steps, given = len(kept), _given(network, window, inputs)
    states, read = network.split(kept.swapaxes(0, 1))
    network.kernel.drive(window.states, None, steps, given, states, read, threads)


def predictions(model: Model, inputs: Series, threads: int) -> Array | list[Array]:
    """The (time, column) outputs for each sequence, in one array if the inputs are."""
    network, columns = model.network, model.input_map.columns
    results: Array | list[Array]
    if isinstance(inputs.segments, np.ndarray):
        results = np.empty((*inputs.segments.shape[:2], columns))
    else:
        results = [np.empty((length, columns)) for length in inputs.lengths]
    for group in groups(inputs):
        for window in windows(network, *group):
            members, start, steps = window.members.tolist(), window.start, len(window.steps)
            rows, given = np.empty((len(members), steps, columns)), _given(network, window, inputs)
            marks = network.kernel.open_loop(
                model.readout.kernel, window.states, steps, given, rows, threads
            )
            for at, step in divergence.marked(marks[0]).items():
                if start + step < window.lengths[at]:
                    raise DivergenceError({members[at]: start + step})
            for padded, member in zip(rows, members, strict=True):
                real = results[member][start : window.stop]
                real[:] = padded[: len(real)]
    return results


def _given(network: Network, window: Window, inputs: Series) -> tuple[None, int, Array]:
    """Padded with the mean, which cannot overflow when it is standardised."""
    return None, 0, window.rows_of(inputs, network.input_map.input_scaling[0])
