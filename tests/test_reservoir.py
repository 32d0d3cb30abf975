import copy
import pickle
import warnings

import numpy as np
import pytest
from echocast import Reservoir
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import dense, spectral_radius


def test_default_is_a_signed_permutation_of_radius_09():
    W = Reservoir(128, seed=7).W
    assert isinstance(W, sparse.csr_array)
    assert_allclose(dense(W.T @ W), 0.81 * np.eye(128))
    assert W.nnz == 128
    assert 40 < (W.data > 0).sum() < 88


@pytest.mark.parametrize("as_given", [np.array, sparse.coo_matrix, np.ndarray.tolist])
def test_own_matrices_are_scaled_and_left_alone(as_given, rng):
    original = rng.normal(size=(40, 40))
    given = as_given(original)
    W = Reservoir(40, topology=given, spectral_radius=0.7).W
    assert isinstance(W, np.ndarray)
    assert_allclose(W, original * 0.7 / spectral_radius(original))
    assert_array_equal(dense(given), original)


@pytest.mark.parametrize("n", [1, 2, 5, 10])
def test_tiny_sparse_reservoirs_get_the_radius_or_a_warning(n):
    for seed in range(200):
        with warnings.catch_warnings(record=True, action="always") as warned:
            W = Reservoir(n, topology=("erdos_renyi", {"p": 0.02}), seed=seed).W
        assert spectral_radius(W) == pytest.approx(0 if warned else 0.9, abs=1e-6)
        assert all("spectral radius 0" in str(warning.message) for warning in warned)


def test_a_delay_line_is_kept_and_radius_zero_is_zero():
    with pytest.warns(RuntimeWarning, match="cannot be scaled to 0.9"):
        assert_array_equal(dense(Reservoir(9, topology=np.eye(9, k=-1)).W), np.eye(9, k=-1))
    assert not dense(Reservoir(9, spectral_radius=0).W).any()


def test_a_run_can_be_cut_anywhere(rng):
    reservoir, inputs = Reservoir(70, 3, leak_rate=0.4), rng.normal(size=(100, 3))
    whole = reservoir.run(inputs)
    assert_array_equal(reservoir.run(inputs[60:], reservoir.run(inputs[:60])[-1]), whole[60:])
    state = None
    for row, expected in zip(inputs, whole, strict=True):
        state = reservoir.run(row[None], state)[0]
        assert_array_equal(state, expected)
    assert_array_equal(reservoir.run([inputs, inputs[:9]])[1], whole[:9])


def test_each_matrix_has_its_own_random_stream():
    plain, other = Reservoir(50, 2, seed=3), Reservoir(50, 2, seed=3, topology="erdos_renyi")
    assert_array_equal(plain.Win, other.Win)
    assert_array_equal(dense(plain.W), dense(Reservoir(50, 7, seed=3).W))
    assert not np.array_equal(Reservoir(50).Win, Reservoir(50).Win)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))])
def test_copies_run_alike(duplicate):
    reservoir = Reservoir(30)
    states = reservoir.run(np.arange(9))
    assert_array_equal(duplicate(reservoir).run(np.arange(9)), states)


def out_of_range_csr():
    matrix = sparse.eye_array(5, format="csr")
    matrix.indices[0] = 99
    return matrix


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Reservoir(5).run([1, 2], np.zeros(6)), r"\(6,\), but \(5,\)"),
        (lambda: Reservoir(5, 3).run(np.ones((3, 9))), r"inputs\.T"),
        (lambda: Reservoir(5, topology=np.eye(4)), r"\(5, 5\), got shape \(4, 4\)"),
        (lambda: Reservoir(5, topology=np.full((5, 5), np.nan)), "NaN"),
        (lambda: Reservoir(5, topology=out_of_range_csr()), "not a valid sparse matrix"),
        (lambda: Reservoir(5, spectral_radius=-1), "spectral_radius must be at least 0"),
        (lambda: Reservoir(5, topology=("erdos_renyi", {"p": 2})), "p must be .* at most 1, got 2"),
        (lambda: Reservoir(10**7), "at most 2,000,000"),
        (lambda: Reservoir(10**6, topology="erdos_renyi"), "GB"),
        (lambda: Reservoir(10**6, sparse=False), "GB"),
        (lambda: Reservoir(10**6).run(np.zeros(10**6)), "GB.*in pieces"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_attributes_cannot_be_assigned():
    with pytest.raises(AttributeError, match="new Reservoir"):
        Reservoir(5).spectral_radius = 0.5
