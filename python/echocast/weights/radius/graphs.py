"""What the links of a block tell about its spectral radius. A failed method gives NaN."""

import math
from typing import Final

import numpy as np
import scipy
from scipy import sparse

from echocast.weights.radius.krylov import Block

_ORDER: Final = "MMD_AT_PLUS_A"  # SuperLU's column ordering for nearly symmetric patterns


def factoring_cost(a: Block) -> float:
    """About the multiplications in one sparse LU, from the widths of a breadth-first search."""
    depth = sparse.csgraph.shortest_path(sparse.csr_array(a != 0), directed=False, indices=0)
    return float((np.unique_counts(depth).counts ** 3.0).sum())


def cyclic_classes(a: Block) -> tuple[int, np.ndarray]:
    """The period (the gcd of the cycle lengths), and each unit's place in it."""
    pattern = sparse.csr_array(a != 0)
    depth = sparse.csgraph.shortest_path(pattern, indices=0).astype(int)
    row, col = pattern.nonzero()
    period = int(np.gcd.reduce(depth[row] + 1 - depth[col]))
    return period, depth % period


def _signs_are_removable(a: sparse.csr_array) -> bool:
    """Whether A is diagonally similar to |A| times a number of modulus 1, so has its radius."""
    links, n = a.tocoo(), a.shape[0]
    # Turning the spectrum by pi / period is the same as negating the links of one class.
    turned = cyclic_classes(a)[1][links.row] == 0
    for negative in (links.data < 0, (links.data < 0) ^ turned):
        # Negative links cross between two copies of the graph, which only a negative cycle joins.
        crossing = np.where(negative, n, 0)
        rows = np.append(links.row, links.row + n)
        columns = np.append(links.col + crossing, links.col + n - crossing)
        copies = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(2 * n, 2 * n))
        if sparse.csgraph.connected_components(copies, directed=False)[0] == 2:
            return True
    return False


def perron(matrix: Block) -> float:
    """The radius of a matrix that is non-negative but for removable signs, by bisection.

    The solution of (shift - A) x = 1 is positive if the shift exceeds the radius; otherwise its
    negative part grows faster than the shift. Either way x only serves as the trial vector of a
    Collatz-Wielandt bound, so a poor solve costs time and not accuracy.
    """
    a = sparse.csr_array(matrix)
    if not (a.data.all() and _signs_are_removable(a)):
        return math.nan
    b = abs(a).tocoo()
    logs, ones, identity = np.log(b.data), np.ones(a.shape[0]), sparse.eye_array(a.shape[0])
    low, high, stride = (b @ ones).min(), (b @ ones).max(), 0.5
    for _ in range(100):
        if high - low < 1e-8 * low:
            return float(low + high) / 2
        gap = high - low
        shifted = ((high - stride * gap) * identity - b).tocsc()
        try:  # without pivoting, even the tiny entries of x are accurate
            lu = sparse.linalg.splu(shifted, _ORDER, diag_pivot_thresh=0, relax=1, panel_size=1)
            x = lu.solve(ones)
        except RuntimeError:  # exactly singular
            x = ones * np.nan
        if np.isfinite(x).all() and (x > 0).all():
            # Absorb x as a similarity: the Perron vector of a long chain would overflow.
            logs += np.log(x[b.col]) - np.log(x[b.row])
            b.data = np.exp(logs)
            low, high = max(low, (b @ ones).min()), min(high, (b @ ones).max())
        elif np.isfinite(x).all() and (x < 0).any():
            y = np.maximum(x / x.min(), 0)
            y[y < 1e-280] = 0  # denormal numbers would round the ratios
            low = max(low, ((b @ y)[y > 0] / y[y > 0]).min())
        stride = min(0.5, 2 * stride) if high - low < gap * (1 - stride / 2) else stride / 4
    return math.nan


def looped_cycle(a: sparse.csr_array) -> float:
    """The radius of a cycle of weights w with self loops d, from prod(z - d) = prod(w).

    The roots crowd on a curve whose farthest points are its two ends on the real axis.
    """
    from scipy.optimize import brentq

    links = a.tocoo()
    weights = links.data[links.row != links.col]
    target, sign = np.log(abs(weights)).sum(), np.sign(weights).prod()
    low = 1e-9  # just above the real axis, on which the phase jumps and the logarithm has poles

    def last_root(d: np.ndarray, sign: float) -> float:
        def excess(x: float, y: float = low) -> float:
            return float(np.log(np.hypot(x - d, y)).sum() - target)

        def across(y: float) -> float:  # the x at which the product at x + iy has phase pi
            return brentq(lambda x: np.arctan2(y, x - d).sum() - np.pi, -3, 2 + y * len(d))

        if sign < 0 and excess(across(low)) < 0:
            y = brentq(lambda y: excess(across(y), y), low, 2)
            return math.hypot(across(y), y)
        if excess(d.max()) >= 0:
            return abs(float(d.max()))
        return abs(brentq(excess, d.max(), 3 if sign > 0 else across(low)))

    radius = max(last_root(s * a.diagonal(), sign * s ** len(weights)) for s in (1, -1))
    return radius if radius > 1e-2 else math.nan  # the tolerances above are absolute


def heaviest_cycle(a: sparse.csr_array) -> int:
    """The length of the cycle on which the heaviest long walks end up."""
    magnitude, weight = abs(a), np.ones(a.shape[0])
    for _ in range(len(weight)):
        weight = magnitude @ (weight / weight.max())
    successor = np.ravel(sparse.csr_array(magnitude * weight).argmax(axis=1))
    visited: dict[int, int] = {}
    unit = int(weight.argmax())
    while unit not in visited:
        visited[unit] = len(visited)
        unit = int(successor[unit])
    return len(visited) - visited[unit]


def balance(a: Block) -> tuple[Block, float]:
    """The diagonal similarity of A with the least Frobenius norm, as a matrix and its scale.

    It undoes non-normality that builds up along a chain, which LAPACK's local balancing cannot
    see. Newton's method runs on the logarithms, as the similarity itself would overflow.
    """
    links = sparse.coo_array(a, copy=True)
    links.eliminate_zeros()
    off_diagonal = links.row != links.col
    identity = sparse.eye_array(a.shape[0], format="csr")
    incidence = identity[links.row[off_diagonal]] - identity[links.col[off_diagonal]]
    logs = np.log(abs(links.data[off_diagonal]))
    for _ in range(50):
        weight = np.exp(2 * (logs - logs.max())) + 1e-30
        hessian = incidence.T @ sparse.diags_array(2 * weight) @ incidence
        hessian += sparse.diags_array(1e-13 * hessian.diagonal())  # a Laplacian is singular
        step = incidence @ sparse.linalg.spsolve(hessian.tocsc(), incidence.T @ weight, _ORDER)
        if (longest := abs(step).max()) > 0.1:
            lengths = 2.0 ** np.arange(-10, 8)
            step *= min(lengths, key=lambda t: scipy.special.logsumexp(2 * (logs - t * step)))
        logs -= step
        if longest < 1e-14:
            break
    links.data[off_diagonal] = np.copysign(np.exp(logs), links.data[off_diagonal])
    scale = float(abs(links.data).max())
    return (links.tocsr() if isinstance(a, sparse.csr_array) else links.toarray()) / scale, scale
