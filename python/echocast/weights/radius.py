"""The spectral radius of a matrix: right to 1e-6, or an error.

Each method checks its own answer and gives NaN if rounding may have spoilt it; a slower method
then takes over. SciPy's solvers are imported on use, to keep `import echocast` light.
"""

import decimal
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import norm
from scipy import sparse

_Matrix: TypeAlias = Any  # an ndarray or a csr_array

_SMALL = 64  # blocks up to this size are solved in batches, and exactly if need be
_DENSE = 3000  # no larger block is ever given to a dense eigensolver
_WORK = 1e10  # multiplications allowed to one run of Arnoldi on a high power


def spectral_radius(matrix: np.ndarray | sparse.csr_array) -> float:
    """Return the largest eigenvalue modulus of a square, finite, float64 matrix.

    The result is right to 1e-6 relative. Raises ValueError if that cannot be established.
    """
    size = matrix.shape[0]
    with np.errstate(all="ignore"):  # overflow ends as inf or NaN, which no check accepts
        if isinstance(matrix, np.ndarray) and size > _SMALL and matrix.all():
            radius = _large(matrix)
        else:
            radius = _by_component(sparse.csr_array(matrix, copy=True))
    if not math.isfinite(radius):
        raise ValueError(
            f"the spectral radius of this {size} x {size} matrix could not be measured to 1e-6: "
            "its largest eigenvalues are too crowded or too sensitive to rounding. Scale it "
            "yourself and keep it so, with spectral_radius=None on a Reservoir or with "
            "get_recurrent_initializer(matrix, rescale=False)."
        )
    return float(radius)


def _by_component(a: sparse.csr_array) -> float:
    """The spectrum is the union of the spectra of the strongly connected components."""
    from scipy.sparse.csgraph import connected_components

    a.sum_duplicates()
    a.eliminate_zeros()
    count, label = connected_components(a, connection="strong")
    links = a.tocoo()
    inside = label[links.row] == label[links.col]
    row, col, value = links.row[inside], links.col[inside], links.data[inside]
    owner, size = label[row], np.bincount(label)

    # One link per unit is a cycle: the geometric mean, relative to the peak so that a constant
    # weight comes back unrounded.
    cycle = np.bincount(owner, minlength=count) == size
    peak, bound = np.zeros((2, count))
    np.maximum.at(peak, owner, abs(value))
    mean = np.bincount(owner, np.log(abs(value)) - np.log(peak[owner]), count) / size
    best = float((peak * np.exp(mean))[cycle].max(initial=0.0))

    np.maximum.at(bound, label, np.bincount(row, abs(value), len(label)))  # row sums bound it
    bound[cycle] = 0.0
    rank = label.argsort(kind="stable").argsort()
    place = rank - (size.cumsum() - size)[label]  # of each unit within its component
    for n in np.unique(size[bound > best]).tolist():
        chosen = (size == n) & (bound > best)
        keep, total = chosen[owner], int(chosen.sum())
        rows = (chosen.cumsum() - 1)[owner[keep]] * n + place[row[keep]]
        stack = sparse.csr_array((value[keep], (rows, place[col[keep]])), shape=(total * n, n))
        if n <= _SMALL:
            best = _small(stack.toarray().reshape(total, n, n), best)
        else:
            best = np.max([best, *(_large(stack[i * n : (i + 1) * n]) for i in range(total))])
        if math.isnan(best):
            break
    return best


def _small(blocks: np.ndarray, best: float) -> float:
    """The largest of `best` and the radii of a stack of small blocks."""
    n = blocks.shape[-1]
    radii, sound = _eigensolve(blocks)
    best = radii[sound].max(initial=best)
    # Elsner's bound on how far rounding can move even a defective eigenvalue.
    ceiling = radii + 2 * n * abs(blocks).max(axis=(1, 2)) * 1e-14 ** (1 / n)
    doubtful = np.flatnonzero(~sound)
    seen = set()
    for i in doubtful[np.argsort(-ceiling[doubtful])]:
        if ceiling[i] <= best:
            break
        if (key := blocks[i].tobytes()) not in seen:
            seen.add(key)
            best = max(best, _exact(blocks[i]))
    return best


def _large(a: _Matrix) -> float:
    """The radius of one strongly connected block, by the cheapest method that is sure of it."""
    n = a.shape[0]
    if isinstance(a, sparse.csr_array) and a.nnz > n * n / 4:
        a = a.toarray()
    scale = abs(a).max()
    return next((scale * r for r in _attempts(a / scale) if not math.isnan(r)), math.nan)


def _attempts(a: _Matrix) -> Iterator[float]:
    """Yield the answer of one method after another, for a block whose largest entry is 1."""
    from scipy.sparse.csgraph import shortest_path

    n = a.shape[0]
    yield _normal(a)
    if isinstance(a, sparse.csr_array) and a.nnz - np.count_nonzero(a.diagonal()) == n:
        yield _looped_cycle(a)
    yield _arnoldi(a, 32)

    pattern = sparse.csr_array(a != 0)
    widths = np.bincount(shortest_path(pattern, directed=False, indices=0).astype(int))
    scale = 1.0
    if (widths**3.0).sum() < 1e9:  # about the cost of one factorisation in _balance
        a, scale = _balance(a)
        yield scale * _normal(a)
    # A graph of period p has p eigenvalues of each modulus, which its p-th power merges.
    depth = shortest_path(pattern, indices=0).astype(int)
    row, col = pattern.nonzero()
    period = int(np.gcd.reduce(depth[row] + 1 - depth[col]))
    if isinstance(a, sparse.csr_array):
        for power in (2**8, 2**11, 2**14, 2**17):
            yield scale * _arnoldi(a, power, period)
        if 6 * n * a.nnz < _WORK:  # one cycle that outweighs the rest acts as a period too
            yield scale * _arnoldi(a, 1, _heaviest_cycle(a))
    if n <= _DENSE:
        radius, sound = _eigensolve(a.toarray() if isinstance(a, sparse.csr_array) else a)
        yield scale * float(radius) if sound else math.nan


def _noise(*shape: int) -> np.ndarray:
    # Not a small seed: a matrix drawn from the same stream would be correlated with the probe.
    return np.random.default_rng(0x9E3779B97F4A7C15).standard_normal(shape)


def _agree(x: np.ndarray, y: np.ndarray) -> bool:
    return bool(abs(x - y).max() < 1e-13 * abs(x).max())


def _eigensolve(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """LAPACK's radii, and whether each survives a nudge far larger than LAPACK's rounding."""
    nudge = 1e-13 * abs(a).max(axis=(-2, -1), keepdims=True) * _noise(*a.shape[-2:])
    radii, nudged = (abs(np.linalg.eigvals(b)).max(axis=-1) for b in (a, a + nudge))
    return radii, abs(radii - nudged) < 1e-8 * radii


def _exact(a: np.ndarray) -> float:
    """The radius from the characteristic polynomial, found in integers and so free of rounding."""
    n = len(a)
    ratios = [x.as_integer_ratio() for x in a.ravel().tolist()]
    unit = max(q for _, q in ratios)
    whole = np.array([p * (unit // q) for p, q in ratios], dtype=object).reshape(n, n)
    terms, product = [1], whole
    for k in range(1, n + 1):  # Faddeev-LeVerrier
        terms.append(-product.trace() // k)
        product = whole @ product + terms[-1] * whole
    # Graeffe: each pass squares the roots. max |c_k|^(1/k) is within a factor n of the largest,
    # and the 2^30-th root removes that factor. An n-fold root needs n times the digits.
    wide = decimal.Context(20 * n, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
    with decimal.localcontext(wide) as context:
        c = np.array([decimal.Decimal(term) for term in terms])
        for _ in range(30):
            c = np.convolve(c, c * (-1) ** np.arange(n + 1))[::2]
        context.prec = 20
        log = max(abs(c[k]).ln() / k for k in range(1, n + 1))
        return float((log / 2**30).exp() / unit)


def _normal(a: _Matrix) -> float:
    """The radius of a normal matrix (symmetric, orthogonal, circulant...), which is its 2-norm.

    Plain Lanczos on A'A: restarts, as in ARPACK, stall on the clustered edge of a lattice.
    """
    from scipy.linalg import eigh_tridiagonal

    n, transpose = a.shape[0], a.T
    v = _noise(n) / norm(_noise(n))
    if not _agree(transpose @ (a @ v), a @ (transpose @ v)):
        return math.nan
    ceiling = abs(a).sum(axis=0).max() * abs(a).sum(axis=1).max()
    previous, alpha, beta = v, [], [0.0]
    # 8,000 steps reach 1e-6 whatever the gaps (Kuczynski and Wozniakowski's bound).
    for step in range(8000 if isinstance(a, sparse.csr_array) else n // 8):
        w = transpose @ (a @ v) - beta[-1] * previous
        alpha.append(v @ w)
        w -= alpha[-1] * v
        beta.append(float(norm(w)))
        if step % (16 if step < 256 else 128) == 15 or beta[-1] < 1e-11:
            (top,), vector = eigh_tridiagonal(
                alpha, beta[1:-1], select="i", select_range=(step, step)
            )
            if beta[-1] * abs(vector[-1, 0]) < 1e-11 * top or top > ceiling * (1 - 4e-7):
                return math.sqrt(top)
        previous, v = v, w / beta[-1]
    return math.sqrt(
        top if isinstance(a, sparse.csr_array) else np.linalg.eigvalsh(transpose @ a)[-1]
    )


def _looped_cycle(a: sparse.csr_array) -> float:
    """The radius of a cycle of weights w with self loops d, from prod(z - d) = prod(w).

    The roots crowd on a curve whose farthest points are its two ends on the real axis.
    """
    from scipy.optimize import brentq

    links = a.tocoo()
    weights = links.data[links.row != links.col]
    target, sign = np.log(abs(weights)).sum(), np.sign(weights).prod()
    low = 1e-9  # stands for the real axis, on which the phase jumps and the logarithm has poles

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


def _heaviest_cycle(a: sparse.csr_array) -> int:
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


def _arnoldi(a: _Matrix, power: int, period: int = 1) -> float:
    """Arnoldi on about the given power of A, which spreads the leading moduli apart.

    There are no restarts: they are what makes ARPACK lose the leader on a crowded edge.
    """
    n, start = a.shape[0], _noise(a.shape[0])
    done, log_scale = 1, 0.0  # a is A^done / exp(done * log_scale)
    while done < power and (  # square while that is cheaper than multiplying twice
        np.diff(a.indptr)[a.indices].sum() < 2 * a.nnz
        if isinstance(a, sparse.csr_array)
        else done < 4
    ):
        square = a @ a
        if not _agree(square @ start, a @ (a @ start)):  # cancellation left mostly rounding
            break
        peak = abs(square).max()
        a, done, log_scale = square / peak, 2 * done, log_scale + math.log(peak) / (2 * done)
    repeats = period * math.ceil(power / done / period) if isinstance(a, sparse.csr_array) else 2
    steps = min(n, 120, int(_WORK / (repeats * a.size)) if repeats > 32 else n)
    if steps < 6:
        return math.nan

    v, logs = start, []
    for _ in range(max(repeats, 8)):  # a rough radius, to keep the power in range
        v = a @ (v / norm(v))
        logs.append(np.log(norm(v)))
    rough = np.exp(np.mean(logs))
    a = a / rough

    basis, h = np.empty((steps + 1, n)), np.zeros((steps + 1, steps))
    basis[0] = start / norm(start)
    for k in range(1, steps + 1):
        v = basis[k - 1]
        for _ in range(repeats):
            v = a @ v
        for _ in range(2):
            overlap = basis[:k] @ v
            v -= overlap @ basis[:k]
            h[:k, k - 1] += overlap
        h[k, k - 1] = rest = norm(v)
        if not 0 < (size := norm(h)) < np.inf:
            break
        exhausted = rest < 1e-14 * size
        if exhausted or k % 6 == 0 or k == steps:
            values, vectors = np.linalg.eig(h[:k, :k])
            lead = abs(values).argmax()
            top = abs(values[lead])
            error = (rest * abs(vectors[-1, lead]) + 1e-15 * size) / top + 1e-15 / rough
            # The leader's condition number within the basis exposes a spurious eigenvalue; its
            # share of the random start estimates the one in the whole space.
            if error < 1e-8 and np.linalg.det(vectors) != 0:
                left = np.linalg.inv(vectors)[lead]
                if error * (norm(left) + abs(left[0]) * norm(start)) < 1e-7:
                    return float((top ** (1 / repeats) * rough) ** (1 / done) * np.exp(log_scale))
            if exhausted:
                break
        basis[k] = v / rest
    return math.nan


def _balance(a: _Matrix) -> tuple[_Matrix, float]:
    """The diagonal similarity of A with the least Frobenius norm, as a matrix and its scale.

    It undoes non-normality that builds up along a chain, which LAPACK's local balancing cannot
    see. Newton's method runs on the logarithms, as the similarity itself would overflow.
    """
    from scipy.sparse.linalg import spsolve
    from scipy.special import logsumexp

    links = sparse.coo_array(a)
    links.eliminate_zeros()
    moves = links.row != links.col
    identity = sparse.eye_array(a.shape[0], format="csr")
    incidence = identity[links.row[moves]] - identity[links.col[moves]]
    logs = np.log(abs(links.data[moves]))
    for _ in range(50):
        weight = np.exp(2 * (logs - logs.max())) + 1e-30
        hessian = incidence.T @ sparse.diags_array(2 * weight) @ incidence
        hessian += sparse.diags_array(1e-13 * hessian.diagonal())  # a Laplacian is singular
        step = incidence @ spsolve(hessian.tocsc(), incidence.T @ weight, "MMD_AT_PLUS_A")
        if (longest := abs(step).max()) > 0.1:
            step *= min(2.0 ** np.arange(-10, 8), key=lambda t: logsumexp(2 * (logs - t * step)))
        logs -= step
        if longest < 1e-14:
            break
    links.data = links.data.copy()
    links.data[moves] = np.copysign(np.exp(logs), links.data[moves])
    scale = float(abs(links.data).max())
    return (links.tocsr() if isinstance(a, sparse.csr_array) else links.toarray()) / scale, scale
