"""What the builders of sparse matrices share. Time and memory follow the number of edges."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse

from echocast import checks
from echocast.checks import Array
from echocast.weights.matrices import Matrix


def require_room(entries: float) -> None:
    checks.fits_in_memory(
        f"A matrix of {entries:,.0f} entries", 80 * entries, "Use fewer units or fewer links."
    )


def from_edges(
    n: int, sources: Array, targets: Array, weights: ArrayLike, *, both_ways: bool = False
) -> Matrix:
    """W[target, source] = weight. Repeated edges add up."""
    values = np.broadcast_to(np.asarray(weights, float), sources.shape)
    if both_ways:
        back = sources != targets
        sources, targets = np.append(sources, targets[back]), np.append(targets, sources[back])
        values = np.append(values, values[back])
    return sparse.csr_array((values, (targets, sources)), (n, n))


def random_signs(rng: Generator, shape: int | np.integer | tuple[int, ...]) -> Array:
    return 2.0 * rng.integers(2, size=shape, dtype=np.int8) - 1


def random_places(n: int, count: int, rng: Generator) -> tuple[Array, Array]:
    """The columns and rows of `count` distinct places in an n by n matrix."""
    require_room(count)
    rows, columns = np.divmod(np.sort(rng.choice(n * n, count, replace=False, shuffle=False)), n)
    return columns, rows
