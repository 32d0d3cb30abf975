"""A row of features for each whole sequence, whatever its length.

The summary is the last value, the mean and the standard deviation of each of a network's features.
"""

from collections.abc import Iterator

import numpy as np

from echocast._base.checks import Array
from echocast._engine.network import Network
from echocast._engine.series import Series
from echocast._fit.sequences import lanes


def size_of(network: Network) -> int:
    return 3 * (network.features - 1)


def in_groups(network: Network, inputs: Series, threads: int) -> Iterator[tuple[Array, Array]]:
    """The numbers of some of the sequences, and their summaries. Inputs that overflow give NaN."""
    for members, lengths in lanes.groups(inputs):
        with np.errstate(over="ignore", invalid="ignore"):
            summaries = _of_group(network, inputs, members, lengths, threads)
        yield members, summaries


def of_all(network: Network, inputs: Series, threads: int) -> Array:
    table = np.empty((len(inputs), size_of(network)))
    for members, summaries in in_groups(network, inputs, threads):
        table[members] = summaries
    return table


def _of_group(
    network: Network, inputs: Series, members: Array, lengths: Array, threads: int
) -> Array:
    # The constant's column is there so that a step is never one number: see _accumulate.
    last, sums, squares = np.zeros((3, len(members), network.features))
    for window in lanes.windows(network, members, lengths):
        running = len(window.members)
        kept = np.empty((len(window.steps), running, network.features))
        lanes.drive(network, window, inputs, kept, threads)
        kept[..., -1] = 0
        kept[~window.is_real] = 0
        ending = np.flatnonzero(window.lengths <= window.stop)
        last[ending] = kept[lengths[ending] - 1 - window.start, ending]
        _accumulate(sums[:running], kept)
        _accumulate(squares[:running], np.square(kept, out=kept))
    means = sums / lengths[:, None]
    deviations = np.sqrt(np.maximum(squares / lengths[:, None] - means**2, 0))
    return np.hstack([last[:, :-1], means[:, :-1], deviations[:, :-1]])


def _accumulate(total: Array, steps: Array) -> None:
    """Adds in order of time, so that where the windows are cut does not change the rounding.

    NumPy keeps that order along the first axis, unless there is no other.
    """
    first = steps[0].copy()
    steps[0] += total
    steps.sum(axis=0, out=total)
    steps[0] = first
