"""What a ridge regression predicts for each row if that row is left out, without refitting.

With A = X Xᵀ + tikh, the error at row i is (A⁻¹ Y)[i] / A⁻¹[i, i].
"""

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array

# Rounding could outweigh a smaller penalty.
_SMALLEST_TIKH = 1e-8
_BAND = 64


class LeftOut:
    """For a few hundred rows, each with a norm of about 1."""

    def __init__(self, X: Array, Y: Array, threads: int) -> None:
        rows, size = len(X), len(X) + Y.shape[1]
        transposed, self._gram = np.zeros((X.shape[1], size)), np.zeros((size, size))
        transposed[:, :rows] = X.T
        extension.kernels.add_to_gram(self._gram[None], transposed, threads)
        self._gram[:rows, rows:] = Y
        self._Y = Y

    def predictions(self, tikh: float) -> Array:
        """On one thread, as the system is too small to share."""
        rows, factor = len(self._Y), self._gram.copy()
        factor[np.diag_indices(rows)] += max(tikh, _SMALLEST_TIKH)
        extension.kernels.factor_gram(factor, rows, 1)
        extension.kernels.back_substitute(factor, rows, 1)
        return self._Y - factor[:rows, rows:] / _inverse_diagonal(factor[:rows, :rows])[:, None]


def _inverse_diagonal(root: Array) -> Array:
    """Of RᵀR: the squares of each row of R⁻¹, whose leading columns need only a corner of R.

    Not LAPACK, whose threads take a hundred times as long on a busy machine.
    """
    diagonal = np.zeros(len(root))
    for first in range(0, len(root), _BAND):
        end = min(first + _BAND, len(root))
        system = np.empty((2 * end - first, 2 * end - first))
        system[:end, :end], system[:end, end:] = root[:end, :end], np.eye(end, end - first, -first)
        extension.kernels.back_substitute(system, end, 1)
        diagonal[:end] += np.einsum("ij,ij->i", system[:end, end:], system[:end, end:])
    return diagonal
