"""Fits the readouts of a network to samples from all the series of a pool."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast._fit.ridge import GramRidge
from echocast.forecasting.models.networks import Weights
from echocast.forecasting.models.recipes import Recipe

_FEWEST_SAMPLES = 300  # before the first fold
_USUAL_INPUT = 4  # in scales


def fitted(
    weights: Weights, recipe: Recipe, samples: Sequence[Array], threads: int
) -> Weights | None:
    """A sample is [features, steps, how many of them come before each fold and before the end].

    Series move together, so a readout is tested on later rows, and not on other series.
    """
    units, stops = len(weights.bias), 1 + extension.kernels.ensemble.folds
    features, samples = units + weights.Win.shape[1] + 1, [each for each in samples if each.size]
    if sum(np.count_nonzero(each[:, -stops] > 0) for each in samples) < _FEWEST_SAMPLES:
        return None
    table = np.concatenate(samples)
    table, counts = table[:, :-stops], table[:, -stops:].T.astype(int)
    # A sample counts less the wilder it is, so that a dense fit aims nearer to the median.
    paths = table[:, features:]
    if recipe.differences and not recipe.smoothers:
        paths = paths.cumsum(axis=1)
    sizes = np.abs(paths).cumsum(axis=1)[np.arange(len(table)), counts[-1] - 1] / counts[-1]
    typical = np.quantile(sizes, 0.995 if recipe.for_sparse else 0.7) + 1e-9
    largest = np.abs(table[:, units:features]).max(axis=1)
    table *= (np.sqrt(typical / sizes.clip(typical)) * _USUAL_INPUT / largest.clip(_USUAL_INPUT))[
        :, None
    ]
    readouts = (_readout(table, each, features, recipe.for_sparse, threads) for each in counts)
    return replace(weights, readouts=tuple(readouts))


def _readout(table: Array, counts: Array, features: int, is_sparse: bool, threads: int) -> Array:
    """Each group of steps is fitted to the samples that reach its last one."""
    steps = table.shape[1] - features
    ridge, readout = GramRidge(len(table), features, steps, threads), np.zeros((steps, features))
    reach = int(np.sort(counts)[-_FEWEST_SAMPLES // 2])
    edges = sorted(
        {0, steps + 1, *np.geomspace(1, reach, 7).round().astype(int).tolist()}, reverse=True
    )
    for above, last, first in zip(edges, edges[1:], edges[2:], strict=False):
        if len(rows := table[(last <= counts) & (counts < above)]):
            ridge.add(rows)
        found = ridge.solve(300 if is_sparse else 100).weights.T[first:last]
        # Sparse demand is too noisy to tell neighbouring steps apart.
        readout[first:last] = found.mean(axis=0) if is_sparse else found
    # Steps that too few samples reach are like the last that enough do.
    readout[reach:] = readout[reach // 2 : reach].mean(axis=0)
    return readout
