"""Graphs whose edges are drawn independently."""

import numpy as np
from numpy.random import Generator

from echocast.rules import Flag, Probability
from echocast.weights.edges import from_edges, random_places, random_signs
from echocast.weights.matrices import Matrix
from echocast.weights.registry import RECURRENT


@RECURRENT.built_in()
def erdos_renyi_matrix(
    n: int, rng: Generator, p: Probability = 0.1, directed: Flag = True, self_loops: Flag = True
) -> Matrix:
    """Each edge is present with probability p, and weighs ±1."""
    sources, targets = random_places(n, rng.binomial(n * n, p), rng)
    kept = (sources != targets) | self_loops
    if not directed:
        kept &= sources <= targets
    signs = random_signs(rng, np.count_nonzero(kept))
    return from_edges(n, sources[kept], targets[kept], signs, both_ways=not directed)
