"""What the builders of sparse matrices share. Time and memory follow the number of edges."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse

from echocast._base import checks
from echocast._base.checks import Array
from echocast.weights.matrices import Matrix, PublicMatrix


def require_room(entries: float, *, stored_sparse: bool = False) -> None:
    """Building takes a few working copies of the entries, and of their indices if sparse."""
    n_bytes = entries * (80 if stored_sparse else 32)
    checks.fits_in_memory(
        f"A matrix of {entries:,.0f} entries", n_bytes, "Use fewer units or fewer links."
    )


def require_below_n(n: int, **parameters: int) -> None:
    for name, value in parameters.items():
        if value >= n:
            raise ValueError(f"{name} must be below the number of units, {n}, got {value}.")


def from_equal_rows(n: int, columns: Array, values: Array) -> Matrix:
    """From the entries of a matrix that has as many in each row, row after row."""
    return sparse.csr_array((values, columns, np.arange(n + 1) * (len(values) // n)), (n, n))


def from_edges(
    n: int, sources: Array, targets: Array, weights: ArrayLike, *, both_ways: bool = False
) -> sparse.csr_array:
    """W[target, source] = weight. Repeated edges add up."""
    values = np.broadcast_to(np.asarray(weights, float), sources.shape)
    if both_ways:
        back = sources != targets
        sources, targets = np.append(sources, targets[back]), np.append(targets, sources[back])
        values = np.append(values, values[back])
    return sparse.csr_array((values, (targets, sources)), (n, n))


def random_signs(rng: Generator, shape: int | np.integer | tuple[int, ...]) -> Array:
    return 2 * rng.integers(2, size=shape, dtype=np.int8) - 1


def alternating(indices: Array) -> Array:
    """(-1)^index."""
    return 1.0 - 2 * (indices & 1)


def random_places(n: int, count: int, rng: Generator) -> tuple[Array, Array]:
    """The columns and rows of `count` distinct places in an n by n matrix."""
    require_room(count, stored_sparse=True)
    if count > n * n / 20:  # a mask is faster than sorting, and no larger than the result
        taken = rng.integers(256, size=n * n, dtype=np.uint8) < round(256 * count / n**2)
        surplus = np.count_nonzero(taken) - count
        candidates = np.flatnonzero(taken if surplus > 0 else ~taken)
        taken[rng.choice(candidates, abs(surplus), replace=False)] = surplus < 0
        places = np.flatnonzero(taken)
    else:
        places = np.sort(rng.choice(n * n, count, replace=False, shuffle=False))
    rows = places // max(n, 1)
    return places - rows * n, rows


def signed_graph(n: int, sources: Array, targets: Array, rng: Generator, directed: bool) -> Matrix:
    """Distinct edges with weights ±1; an undirected one has the same weight both ways."""
    return from_edges(n, sources, targets, random_signs(rng, len(sources)), both_ways=not directed)


def first_connected(draw: Callable[[], PublicMatrix], tries: int, setting: str) -> Matrix:

    for _ in range(tries):
        W = draw()
        if sparse.csgraph.connected_components(W, connection="weak")[0] == 1:
            return W
    raise ValueError(f"None of {tries} graphs with {setting} was connected. Raise that, or tries.")
