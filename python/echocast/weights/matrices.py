"""The ways a weight matrix is held, and how anything matrix-like becomes one of them."""

import copy
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from echocast._base import checks
from echocast._base.checks import Array
from echocast.weights.low_rank import LowRank

PublicMatrix: TypeAlias = Array | sparse.csr_array
Matrix: TypeAlias = PublicMatrix | LowRank


def is_graph(value: object) -> bool:
    networkx = sys.modules.get("networkx")  # a graph cannot exist before that import
    return networkx is not None and isinstance(value, networkx.Graph)


def as_matrix(name: str, value: Any, shape: tuple[int, int] | None = None) -> Matrix:
    """A checked float64 copy of an array, a SciPy sparse matrix or a networkx graph."""
    if isinstance(value, LowRank) and value.shape == (shape or value.shape):
        return value
    if isinstance(value, LowRank):
        value = value.toarray()
    elif is_graph(value):
        value = _adjacency(name, value)
    if not sparse.issparse(value):
        value = checks.real_array(name, value)
    if len(value.shape) != 2 or value.shape != (shape or value.shape):
        raise ValueError(
            f"{name} must be a matrix of shape {shape or '(rows, columns)'}, "
            f"got shape {value.shape}. Make it match the number of units and inputs."
        )
    if isinstance(value, np.ndarray):
        return checks.finite(name, value).copy()
    return _checked_csr(name, value)


def dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def in_public_form(matrix: Matrix) -> PublicMatrix:
    return dense(matrix) if isinstance(matrix, LowRank) else matrix


def entries(matrix: Matrix) -> Array:
    """The numbers that are stored."""
    if isinstance(matrix, LowRank):
        return np.column_stack([matrix.diagonal, matrix.left, matrix.right])
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def scaled(matrix: Matrix, gain: float | Array) -> Matrix:
    """Times a number, or times a gain for each row."""
    gains = np.broadcast_to(gain, matrix.shape[0])
    if isinstance(matrix, np.ndarray | LowRank):
        return matrix * gains[:, None]
    if isinstance(gain, float | int) and gain:
        result = copy.copy(matrix)  # sharing the indices saves SciPy's checks of them
        result.data = matrix.data * gain
        return result
    result = matrix.copy()
    result.data *= np.repeat(gains, np.diff(matrix.indptr))
    result.eliminate_zeros()
    return result


def read_only(matrix: Matrix, dtype: str) -> Any:
    """A view of the same kind that raises if written to, so that no edit is silently lost."""
    matrix = in_public_form(matrix)
    values = entries(matrix).astype(dtype, copy=False).view()
    values.flags.writeable = False
    if isinstance(matrix, np.ndarray):
        return values
    return sparse.csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def csr_from_parts(name: str, parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Matrix:
    """A matrix from untrusted (data, indices, indptr) arrays."""
    values, indices, row_starts = parts
    try:
        if indices.dtype.kind not in "iu" or row_starts.dtype.kind not in "iu":
            raise ValueError("its indices are not integers")
        if row_starts.size and row_starts.flat[-1] != values.size:
            raise ValueError("its last row does not end at its last entry")
        index_arrays = indices.astype(np.int64), row_starts.astype(np.int64)
        matrix = sparse.csr_array((checks.real_array(name, values), *index_arrays), shape)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}.") from None
    return as_matrix(name, matrix)


def _checked_csr(name: str, value: Any) -> sparse.csr_array:
    if value.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {value.dtype}.")
    checks.fits_in_memory(
        f"{name}, of shape {value.shape},", 64 * max(value.shape), "Give a smaller matrix."
    )
    value = value.copy()
    try:
        # SciPy's compiled routines trust the indices, and its constructors do not check them all.
        if hasattr(value, "check_format"):
            value.check_format(full_check=True)
            if (np.diff(value.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}.") from None
    matrix = sparse.csr_array(value, dtype=np.float64)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} holds NaN or infinity. Make every weight finite.")
    return matrix


def _adjacency(name: str, graph: Iterable[Any]) -> object:
    """The edge u -> v is W[v, u], with nodes in sorted order."""
    try:
        nodes = sorted(graph)
    except TypeError:
        nodes = list(graph)
    if not nodes:
        return np.zeros((0, 0))
    try:
        return sys.modules["networkx"].to_scipy_sparse_array(graph, nodes, dtype=float).T
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} is a graph with an edge whose weight is not a real number ({error}). "
            "Give each edge a number as its weight, or none."
        ) from None
