"""The compiled step and loops against the reference, on every instruction set."""

import numpy as np
import pytest
from echocast import Reservoir
from echocast.weights import get_recurrent_initializer, householder_orthogonal_matrix
from hypothesis import given
from hypothesis import strategies as st
from kernel_cases import DTYPES, TOLERANCE
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import dense, network, reference_run, reference_states, waves

REFLECTIONS = get_recurrent_initializer("householder_orthogonal", rescale=True, reflectors=3)

pytestmark = pytest.mark.usefixtures("kernels")


def random_matrix(n, links, rng):
    return rng.normal(0, 0.5 / links**0.5, (n, n)) * (rng.random((n, n)) < links / n)


def check_reservoir(W, dtype="float64", members=1, inputs=3, **keywords):
    reservoir = Reservoir(
        W.shape[0], inputs, topology=W, spectral_radius=None, dtype=dtype, seed=0, **keywords
    )
    batch = np.random.default_rng(1).normal(size=(members, 6, inputs))
    for rows, states in zip(batch, reservoir.run(batch), strict=True):
        expected = reference_states(W, reservoir.Win, reservoir.bias, reservoir.leak_rate, rows)
        assert states.dtype == dtype
        assert_allclose(states, expected, rtol=0, atol=TOLERANCE[dtype])
    return reservoir.recurrence


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 2, 3, 7, 19, 21, 41, 81, 127, 129, 517])
@pytest.mark.parametrize(("stored_sparse", "name"), [(True, "sparse"), (False, "dense")])
def test_recurrences_at_awkward_sizes(n, stored_sparse, name, dtype, rng):
    W = random_matrix(n, 4, rng)
    for members, leak_rate in (1, 1.0), (35, 0.3):
        assert check_reservoir(W, dtype, members, sparse=stored_sparse, leak_rate=leak_rate) == name


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [127, 129, 1001])
def test_a_permutation_runs_as_a_shift(n, dtype, rng):
    W = np.eye(n)[rng.permutation(n)] * rng.uniform(-1, 1, n)
    assert check_reservoir(W, dtype) == check_reservoir(W, dtype, members=35) == "shift"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "reflectors"), [(5, 1), (41, 3), (127, 17), (517, 64)])
def test_a_few_reflections_run_as_factors(n, reflectors, dtype):
    W = householder_orthogonal_matrix(n, 0.8, reflectors, seed=0)
    assert check_reservoir(W, dtype) == check_reservoir(W, dtype, members=35) == "low rank"


def test_more_units_than_16_bit_indices_reach(rng):
    n = 2**16 + 5
    W = sparse.random_array((n, n), density=3 / n, rng=rng, format="csr") * 0.3
    assert check_reservoir(W) == "sparse"


def test_one_full_row_among_empty_ones(rng):
    W = np.zeros((203, 203))
    W[77] = rng.normal(0, 0.1, 203)
    assert check_reservoir(W, sparse=True) == "sparse"


@given(
    n=st.integers(1, 200),
    offsets=st.lists(st.integers(-199, 199), max_size=4),
    strays=st.integers(0, 5),
    members=st.integers(1, 20),
    inputs=st.integers(1, 9),
    dtype=st.sampled_from(DTYPES),
)
def test_any_mix_of_diagonals_and_stray_entries(n, offsets, strays, members, inputs, dtype):
    rng = np.random.default_rng(n)
    W = sum((np.eye(n, k=offset) for offset in offsets), np.zeros((n, n)))
    W[tuple(rng.integers(n, size=(2, strays)))] = 1
    check_reservoir(W * rng.uniform(-0.4, 0.4, (n, n)), dtype, members, inputs)


@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-15), ("float32", 6e-7)])
def test_tanh_is_accurate_and_bounded(dtype, error):
    x = np.concatenate([np.linspace(0, 25, 200_001), np.geomspace(1e-20, 1e20, 2001)])
    x = np.concatenate([x, -x]).astype(dtype)
    identity = {"topology": [[0]], "feedback_initializer": [[1]], "bias_scaling": 0}
    values = Reservoir(1, spectral_radius=None, dtype=dtype, **identity).run(x)[:, 0]
    assert_allclose(values, np.tanh(x.astype(np.longdouble)), rtol=error, atol=0)
    assert np.abs(values).max() <= 1


@given(
    n=st.integers(1, 140),
    columns=st.sampled_from([1, 2, 3, 5, 17, 33]),
    lags=st.lists(st.integers(1, 9), min_size=1, max_size=3, unique=True),
    covariates=st.integers(0, 2),
    leak_rate=st.sampled_from([1.0, 0.4]),
    readout_input=st.booleans(),
    stored_sparse=st.sampled_from([None, True, False]),
    dtype=st.sampled_from(DTYPES),
)
def test_open_and_closed_loop(
    n, columns, lags, covariates, leak_rate, readout_input, stored_sparse, dtype
):
    rng, steps = np.random.default_rng(n), 12
    data = rng.normal(5, 2, (80, columns))
    exog = rng.normal(-3, 9, (80 + steps, covariates)) if covariates else None
    past, future = (exog[:80], exog[80:]) if covariates else (None, None)
    esn = network(N_units=n, N_wash=5, lags=lags, leak_rate=leak_rate, tikh=50, dtype=dtype)
    esn = esn.copy(readout_input=readout_input, sparse=stored_sparse).train(data, past)
    expected = reference_run(esn, data, steps, exog)[1]
    tolerance = {"rtol": 0, "atol": 20 * TOLERANCE[dtype]}
    settled = slice(esn.rows_to_settle - 1, 79)
    assert esn.rows_to_settle < 20
    assert_allclose(esn.predict(data, past)[settled], expected[settled], **tolerance)
    assert_allclose(esn.forecast(steps, exog=future), expected[79:], **tolerance)
    assert_allclose(esn.forecast(steps, data, future, past), expected[79:], **tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "topology", [None, REFLECTIONS, ("erdos_renyi", {"p": 0.03}), ("erdos_renyi", {"p": 0.5})]
)
def test_a_member_is_bit_identical_alone_and_in_any_batch(topology, dtype, lorenz):
    esn = network(N_units=203, topology=topology, dtype=dtype, lags=[1, 3], readout_input=False)
    esn.train(lorenz[:2000])
    histories = lorenz[:1850].reshape(37, 50, 3)
    alone = np.array([esn.forecast(200, history) for history in histories])
    for members in (2, 3, 9, 37):
        assert_array_equal(esn.forecast(200, histories[:members]), alone[:members])


@pytest.mark.parametrize("topology", [None, REFLECTIONS, ("erdos_renyi", {"p": 0.002})])
@pytest.mark.parametrize("tikh", [1e-2, 1e-12])
def test_threads_change_no_bit(topology, tikh, lorenz):
    results = []
    for n_threads in (1, 2, 5):
        esn = network(N_units=1301, topology=topology, tikh=tikh, lags=[1, 2], n_threads=n_threads)
        esn = esn.copy(readout_input=False).train(lorenz[:1500])
        results.append([esn.Wout, esn.forecast(4000), esn.predict(lorenz[:3000])])
    for other in results[1:]:
        for ours, theirs in zip(results[0], other, strict=True):
            assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("members", [1, 5, 37, 3000])
def test_step(members, dtype, rng):
    esn = network(N_units=131, leak_rate=0.7, dtype=dtype, tikh=1).train(waves())
    u, r = rng.normal(10, 1, (2, members)), rng.uniform(-1, 1, (131, members)).astype(dtype)
    before = r.copy()
    prediction, state = esn.step(u, r)
    scaled, ones = (u - esn.shift[:, None]) / esn.norm[:, None], np.ones((1, members))
    drive = esn.sigma_in * esn.Win @ np.vstack([scaled, esn.bias_in * ones])
    expected = 0.3 * r + 0.7 * np.tanh(drive + esn.rho * dense(esn.W) @ r)
    assert_allclose(state, expected, atol=max(TOLERANCE[dtype], 1e-12))
    assert_allclose(prediction, esn.Wout.T @ np.vstack([expected, scaled, ones]), TOLERANCE[dtype])
    assert_array_equal(r, before)
