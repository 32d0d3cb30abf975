"""Orthogonal matrices times a gain: they shrink every direction of the state alike."""

import numpy as np
from numpy.random import Generator
from scipy import sparse

from echocast import extension
from echocast.rules import Real
from echocast.weights.matrices import Matrix
from echocast.weights.registry import RECURRENT

_orthogonal = RECURRENT.built_in(prescaled=True, radius=lambda gain, **_: abs(gain))


@_orthogonal
def signed_permutation_matrix(n: int, rng: Generator, gain: Real = 1.0) -> Matrix:
    """One entry of ±gain in each row and column."""
    columns, signs = extension.kernels.signed_permutation(n, rng.bit_generator.random_raw())
    return sparse.csr_array((gain * signs, columns, np.arange(n + 1, dtype=np.int32)), (n, n))
