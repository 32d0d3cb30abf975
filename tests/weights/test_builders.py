"""Each builder's defining property."""

import itertools
import pickle

import numpy as np
import pytest
from echocast import EchoStateNetwork, Reservoir, weights
from echocast.weights.registry import RECURRENT
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from support import dense, spectral_radius

NAMES = list(weights.catalogue()["recurrent"])


def build(name, n, seed=0, **parameters):
    return dense(getattr(weights, f"{name}_matrix")(n, seed=seed, **parameters))


def feed(name, *shape, **parameters):
    return getattr(weights, f"{name}_feedback")(*shape, seed=0, **parameters)


def shift(n, places=1):
    return np.roll(np.eye(n), places, axis=0)


def lattice(n, k):
    return sum(shift(n, d) + shift(n, -d) for d in range(1, k // 2 + 1)) > 0


def test_the_catalogue_is_whole():
    listed = weights.catalogue()
    assert (len(listed["recurrent"]), len(listed["feedback"])) == (32, 19)
    assert {name for name in NAMES if listed["recurrent"][name]["prescaled"]} == {
        *("orthogonal", "signed_permutation", "householder_orthogonal", "singular_spectrum"),
        *("eigen_spectrum", "fast_spectral_initialization", "simple_cycle_jumps", "multi_cycle"),
        *("ring_chord", "spectral_cascade"),
    }
    assert listed["recurrent"]["band"]["parameters"] == {"weight": 0.1, "bandwidth": 1}


@pytest.mark.parametrize("name", NAMES)
def test_every_builder_is_seeded_typed_and_picklable(name):
    function = getattr(weights, f"{name}_matrix")
    assert_array_equal(build(name, 36, 5), build(name, 36, 5))
    single = function(36, seed=5, dtype="float32")
    assert isinstance(single, np.ndarray | sparse.csr_array)
    assert single.dtype == np.float32
    assert_array_equal(dense(single), build(name, 36, 5).astype(np.float32))
    assert name in repr(pickle.loads(pickle.dumps(EchoStateNetwork(topology=name, dt=2))).topology)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_tiny_sizes_build_or_state_the_rule(name, n):
    try:
        outcome = np.isfinite(build(name, n)).all()
    except ValueError as error:
        outcome = " must " in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("name", "n", "parameters"),
    [
        *((name, 36, {}) for name in NAMES if RECURRENT.find(name).radius),
        ("delay_line_backward", 11, {"weight": -0.3, "shift": 3, "backward_shift": 3}),
        ("self_loop_cycle", 7, {"cycle_weight": -0.4}),
        ("ring_chord", 20, {"L": [2, 10], "alpha": 0.5}),
        ("regular", 10, {"k": 5, "random_weights": False}),
        ("complete", 9, {"random_weights": False}),
        ("spectral_cascade", 21, {"self_loops": True, "spectral_radius": 0.7}),
        ("block_diagonal", 11, {"weight": -2, "block_size": 4}),
        ("eigen_spectrum", 3, {"eigenvalues": [0.1, 3 + 4j, 3 - 4j]}),
        ("simple_cycle_jumps", 3, {}),
    ],
)
def test_closed_forms_are_right(name, n, parameters):
    builder = RECURRENT.find(name)
    claimed = builder.radius(n=n, **builder.defaults | parameters)
    measured = spectral_radius(build(name, n, **parameters))
    assert claimed is None or claimed == pytest.approx(measured, abs=1e-9)


@pytest.mark.parametrize("name", ["orthogonal", "signed_permutation", "householder_orthogonal"])
@pytest.mark.parametrize("n", [1, 2, 65, 300])
def test_orthogonal_families(name, n, kernels):
    W = build(name, n, gain=-0.7)
    assert_allclose(W.T @ W, 0.49 * np.eye(n), atol=1e-13)


@pytest.mark.parametrize("name", ["orthogonal", "signed_permutation"])
def test_orthogonal_families_are_uniform(name):
    draws = np.array([build(name, 3, seed) for seed in range(1500)])
    assert_allclose(draws.mean(0), 0, atol=0.06)
    assert_allclose((draws**2).mean(0), 1 / 3, atol=0.05)
    assert abs(np.linalg.det(draws).mean()) < 0.1


def test_compiled_builders_draw_the_same_everywhere(kernels):
    # The C++ standard fixes the outputs of mt19937_64 for a seed, and these follow from them.
    assert [a.tolist() for a in kernels.signed_permutation(5, 5489)] == [
        [1, 4, 2, 0, 3],
        [1.0, -1.0, 1.0, 1.0, 1.0],
    ]
    assert kernels.regular_graph(4, 2, True, False, True, 5489)[1].tolist() == [
        -1,
        1,
        -1,
        -1,
        1,
        1,
        1,
        1,
    ]
    assert_allclose(
        kernels.reflection_factors(3, 1, 5489)[1][:, 0],
        [0.7513837553464312, -0.6536656944504091, 0.09024196418606391],
        rtol=1e-14,
    )


@pytest.mark.parametrize("reflectors", [0, 1, 3, 20, 21, 70])
def test_householder_rank(reflectors):
    W = build("householder_orthogonal", 80, gain=2, reflectors=reflectors)
    assert np.linalg.matrix_rank(W - 2 * np.eye(80), 1e-9) == reflectors
    assert_allclose(W.T @ W, 4 * np.eye(80), atol=1e-12)


def test_householder_is_the_product_of_its_reflections(kernels):
    product = np.eye(90)
    for v in kernels.reflection_factors(90, 70, 1)[1].T:
        product -= 2 * np.outer(v, v @ product)
    assert_allclose(kernels.reflection_product(90, 70, 1, 2), product, atol=1e-13)


def test_chosen_spectra():
    singular = np.linalg.svdvals(build("singular_spectrum", 4, singular_values=[3, 0, 1, 2]))
    assert_allclose(singular, [3, 2, 1, 0], atol=1e-13)
    values = np.array([0.5 - 0.2j, -0.3, 0.1j, 0.5 + 0.2j, -0.1j])
    W = build("eigen_spectrum", 5, eigenvalues=values)
    assert_allclose(np.poly(W), np.poly(values), atol=1e-13)
    assert_allclose(W @ W.T, W.T @ W, atol=1e-13)


def test_dense_random_families():
    W = build("fast_spectral_initialization", 400, spectral_radius=0.5)
    assert W.var() == pytest.approx(0.25 / 400, rel=0.02)
    assert spectral_radius(W) == pytest.approx(0.5, rel=0.1)
    W = build("antisymmetric", 300, scaling=3)
    assert_array_equal(W.T, -W)
    assert W.var() == pytest.approx(18, rel=0.03)


def test_bands():
    gap = np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    assert_array_equal(build("delay_line", 9, weight=2, shift=3), 2 * np.eye(9, k=-3))
    both = build("delay_line_backward", 9, weight=2, backward_weight=3, backward_shift=4)
    assert_array_equal(both, 2 * np.eye(9, k=-1) + 3 * np.eye(9, k=4))
    assert_allclose(build("toeplitz", 40, decay=-0.5), 0.1 * (-0.5) ** gap)
    assert_allclose(build("toeplitz", 40, decay=0.5, bandwidth=2), 0.1 * 0.5**gap * (gap <= 2))
    assert_array_equal(build("band", 40, bandwidth=3), 0.1 * (gap <= 3))
    blocks = np.pad(np.kron(np.eye(2), np.ones((3, 3))), (0, 2))
    assert_array_equal(build("block_diagonal", 8, block_size=3), blocks)
    assert weights.zeros_matrix(5).nnz == 0


def test_cycles():
    assert_array_equal(build("simple_cycle", 7, weight=2), 2 * shift(7))
    assert_array_equal(build("self_loop_cycle", 7, cycle_weight=2), 2 * shift(7) + 0.1 * np.eye(7))
    jumps = np.zeros((10, 10))
    jumps[[0, 3, 6], [3, 6, 9]] = 1
    assert_array_equal(build("cycle_jumps", 10, jump_weight=1), 0.1 * shift(10) + jumps + jumps.T)
    assert build("cycle_jumps", 10, jump_weight=1, jump_size=5)[0, 5] == 1
    assert_array_equal(build("simple_cycle_jumps", 7), 1.5 * shift(7) + 0.5 * shift(7, -1))
    assert_array_equal(build("multi_cycle", 12, weight=2), np.kron(np.eye(3), 2 * shift(4)))
    chords = shift(9) + 0.5 * shift(9, -2) + 0.25 * shift(9, -4)
    assert_array_equal(build("ring_chord", 9, L=[2, 4], alpha=0.5), chords)


@pytest.mark.parametrize(("name", "p"), [("dendrocycle", 0.5), ("chord_dendrocycle", 0.1)])
def test_dendrocycles(name, p):
    W = build(name, 200, c=0.2, d=0.25, core_weight=0.8)
    assert_array_equal(W[:40], np.pad(0.8 * shift(40), [(0, 0), (0, 160)]))
    assert_array_equal(W[40:90].sum(axis=1), 1)
    assert np.count_nonzero(W[40:90, :40]) == 7
    assert not W[90:, :90].any()
    assert not W[:90, 90:].any()
    assert W[90:].sum() / (110 * 109 / 2) == pytest.approx(p, rel=0.15)
    assert not np.linalg.matrix_power(W[40:, 40:], 160).any()
    assert_array_equal(build(name, 20, L=3)[:10, :10], shift(10) + 0.5 * shift(10, -3))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize(("n", "k"), [(2, 1), (9, 0), (9, 4), (9, 8), (10, 1), (10, 3), (30, 29)])
def test_regular(n, k, directed, self_loops, kernels):
    W = build("regular", n, k=k, directed=directed, self_loops=self_loops)
    neighbours = lattice(n, k) | (shift(n, n // 2) * (k % 2) > 0)
    assert_array_equal(np.abs(W), neighbours + np.eye(n) * self_loops)
    assert_array_equal(neighbours.sum(axis=0), k)
    if not directed or k > 2:
        assert np.array_equal(W, W.T) != directed


def test_alternating_signs():
    signs = (-1) ** np.add.outer(np.arange(6), np.arange(6))
    np.fill_diagonal(signs, (-1) ** np.arange(6))
    assert_array_equal(build("complete", 6, self_loops=True, random_weights=False), signs)
    assert_array_equal(build("regular", 6, k=5, self_loops=True, random_weights=False), signs)


def test_complete():
    W = build("complete", 20)
    assert_array_equal(W, W.T)
    assert_array_equal(np.abs(W), 1 - np.eye(20))


def test_spectral_cascade():
    W, edges = build("spectral_cascade", 15, spectral_radius=2), [0, 1, 3, 6, 10, 15]
    radii = [spectral_radius(W[a:b, a:b]) for a, b in itertools.pairwise(edges)]
    assert_allclose(radii, [0, 2, 1.2, 0.8, 0.4])
    assert weights.spectral_cascade_matrix(15, 0).nnz == 0


@pytest.mark.parametrize("p", [0.01, 0.3])
@pytest.mark.parametrize("directed", [False, True])
def test_erdos_renyi(p, directed):
    W = build("erdos_renyi", 400, p=p, directed=directed, self_loops=False)
    assert np.count_nonzero(W) == pytest.approx(p * 400 * 399, abs=6 * (p * 400**2) ** 0.5)
    assert set(W.flat) == {-1, 0, 1}
    assert not W.diagonal().any()
    assert np.array_equal(W, W.T) != directed


@pytest.mark.parametrize("density", [0, 0.013, 0.5, 1])
def test_random(density):
    W = build("random", 101, density=density)
    assert np.count_nonzero(W) == round(density * 101**2)
    assert np.abs(W).max() <= 1


@pytest.mark.parametrize("seed", range(20))
def test_connected_families(seed):
    for W in [
        build("connected_erdos_renyi", 50, seed, p=0.08, directed=False),
        build("connected_watts_strogatz", 50, seed, k=2, p=0.9, directed=False),
    ]:
        assert connected_components(W)[0] == 1


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("n", "p"), [(200, 0), (200, 0.3), (200, 1), (7, 1), (8, 1)])
def test_watts_strogatz(n, p, directed):
    W = build("watts_strogatz", n, p=p, directed=directed)
    assert np.abs(W).sum() == np.count_nonzero(W) == 6 * n
    assert not W.diagonal().any()
    assert np.array_equal(W, W.T) != directed
    more = build("newman_watts_strogatz", n, p=p, directed=directed)
    assert more[lattice(n, 6)].all()
    if n == 200:
        assert np.abs(W[lattice(n, 6)]).mean() == pytest.approx(1 - p, abs=0.06)
        assert np.count_nonzero(more) / (6 * n) == pytest.approx(1 + p, abs=0.06)


@pytest.mark.parametrize("m", [1, 4])
@pytest.mark.parametrize("directed", [False, True])
def test_barabasi_albert(m, directed):
    W = build("barabasi_albert", 500, m=m, directed=directed)
    assert_array_equal(np.abs(W), np.abs(W.T))
    assert np.abs(W).sum() == m * (m - 1) + 2 * m * (500 - m)
    assert np.array_equal(W, W.T) != directed
    assert np.abs(W).sum(axis=0).max() > 12 * m


@pytest.mark.parametrize("directed", [False, True])
def test_kleinberg(directed):
    ring, identity = shift(12) + shift(12, -1), np.eye(12)
    torus = np.kron(ring, identity) + np.kron(identity, ring) > 0
    distance = sparse.csgraph.shortest_path(torus)
    W = build("kleinberg_small_world", 144, k=3, directed=directed, weighted=True)
    far = (W != 0) & ~torus
    assert_array_equal(np.abs(W[torus]), 1)
    assert_array_equal(W[far], distance[far] ** 2)
    assert distance[far].mean() < distance.mean() - 1
    assert np.array_equal(W, W.T) != directed
    every = build("kleinberg_small_world", 16, k=15, q=9, directed=directed)
    assert_array_equal(np.abs(every), 1 - np.eye(16))


def test_random_feedback():
    uniform = feed("uniform", 3000, 3, low=1, high=2, input_scaling=2)
    assert_allclose([uniform.min(), uniform.max()], [2, 4], atol=0.01)
    normal = feed("normal", 3000, 3, loc=1, scale=0.2)
    assert_allclose([normal.mean(), normal.std()], [1, 0.2], atol=0.01)
    signs = feed("bernoulli", 3000, 3, p=0.8, input_scaling=3)
    assert set(signs.flat) == {-3, 3}
    assert (signs > 0).mean() == pytest.approx(0.8, abs=0.02)
    for name in ("uniform", "normal", "bernoulli"):
        assert_array_equal(np.count_nonzero(feed(name, 50, 3, connectivity=0.2), axis=0), 10)
        assert_array_equal(np.count_nonzero(feed(name, 50, 3, connectivity=1e-9), axis=0), 1)


def test_structured_feedback():
    blocks = np.repeat(np.eye(3), [3, 3, 2], axis=0)
    assert_array_equal(np.abs(feed("pseudo_diagonal", 8, 3, binarize=True)), blocks)
    assert_array_equal(feed("pseudo_diagonal", 3, 8) != 0, blocks.T)
    weighted = feed("weighted_init", 8, 3)
    assert_array_equal(weighted != 0, np.pad(np.repeat(np.eye(3), 2, axis=0), [(0, 2), (0, 0)]))
    assert np.abs(weighted).max() <= 0.1
    assert set(feed("minimal_init", 30, 2).flat) == {-0.1, 0.1}
    assert set(feed("minimal_init", 30, 2, sign_rule="none").flat) == {0.1}
    regular = feed("minimal_init", 3, 2, weight=1, sign_rule="regular")
    assert_array_equal(regular, [[1, -1], [-1, 1], [1, -1]])
    assert not Reservoir(5, 2, feedback_initializer="zeros").Win.any()


@pytest.mark.parametrize(
    ("name", "n", "parameters", "message"),
    [
        ("regular", 9, {"k": 3}, "n·k must be even"),
        ("regular", 4, {"k": 4}, "k must be below the number of units, 4, got 4"),
        ("watts_strogatz", 20, {"k": 3}, "k must be even"),
        ("watts_strogatz", 20, {"p": 1.5}, "p must be at least 0 and at most 1"),
        ("eigen_spectrum", 2, {"eigenvalues": [1j, 2]}, "closed under conjugation"),
        ("eigen_spectrum", 2, {"eigenvalues": [1, np.nan]}, "NaN"),
        ("singular_spectrum", 3, {"singular_values": [1, 2]}, r"\(2,\), but \(3,\)"),
        ("singular_spectrum", 1, {"singular_values": [-1]}, "at least 0"),
        ("connected_erdos_renyi", 99, {"p": 0.01}, r"ln\(n\)/n"),
        ("connected_watts_strogatz", 9, {"k": 0}, "None of 100 graphs"),
        ("kleinberg_small_world", 10, {}, "square.*9 and 16"),
        ("spectral_cascade", 11, {}, "triangular.*10 and 15"),
        ("multi_cycle", 10, {}, "k must divide n"),
        ("ring_chord", 10, {"L": [1, 6]}, "L must be from 1 to 5"),
        ("dendrocycle", 10, {"c": 0.9}, r"c \+ d must be at most 1"),
        ("chord_dendrocycle", 10, {"c": 0}, "c must be above 0"),
        ("toeplitz", 999, {"decay": 9}, "overflows"),
        ("orthogonal", 10**6, {}, "GB"),
        ("band", 9, {"bandwith": 1}, "Did you mean 'bandwidth'"),
    ],
)
def test_impossible_parameters(name, n, parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(name, n, **parameters)
