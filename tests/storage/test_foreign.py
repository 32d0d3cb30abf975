"""Taking over from echostatenetwork. benchmarks/ compares with the package itself."""

import pickle

import numpy as np
import pytest
from echocast import EchoStateNetwork, load
from fields.reference import field, rms, sites_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import waves


def foreign_arrays(readout_input=False, dense_Win=False):
    rng = np.random.default_rng(0)
    W, Win = sparse.random_array((30, 30), density=0.1, rng=rng).tocsr(), rng.normal(size=(30, 3))
    arrays = {"N_dim": 2, "N_units": 30, "N_wash": 5, "upsample": 1, "seed": 0, "dt_ESN": 0.1}
    arrays |= {"rho": 0.4, "sigma_in": 0.7, "tikh": 1e-9, "leak_rate": 0.6, "noise": 1e-10}
    arrays |= {"Win_type": "sparse", "norm_method": "range", "noise_type": "gauss"}
    arrays |= {"readout_input": str(readout_input), "observed_idx": np.arange(2)}
    arrays |= {"bias_in": np.array([0.1]), "bias_out": np.array([3.0])}
    arrays |= {"norm": np.array([2.0, 4.0]), "shift": np.array([1.0, -1.0])}
    arrays["Wout"] = rng.normal(0, 0.3, (31 + 2 * readout_input, 2))
    for key, matrix in [("W", W)] + [("Win", sparse.csr_array(Win))] * (not dense_Win):
        arrays |= {f"{key}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}
    return arrays | ({"Win": Win} if dense_Win else {}), W, Win


@pytest.mark.parametrize("readout_input", [False, True])
@pytest.mark.parametrize("dense_Win", [False, True])
def test_forecasts_follow_its_equations(readout_input, dense_Win, tmp_path):
    arrays, W, Win = foreign_arrays(readout_input, dense_Win)
    rows, state = list(waves(20)), np.zeros(30)
    for step in range(119):
        u = (rows[step] - arrays["shift"]) / arrays["norm"]
        state = 0.4 * state + 0.6 * np.tanh(0.7 * Win @ np.append(u, 0.1) + 0.4 * W @ state)
        if step >= 19:
            rows.append(np.r_[state, u[: 2 * readout_input], 3] @ arrays["Wout"])
    np.savez(tmp_path / "theirs.npz", **arrays)
    with np.load(tmp_path / "theirs.npz") as file:
        esn = EchoStateNetwork.from_arrays(file)
    assert_allclose(esn.forecast(100, waves(20)), rows[20:], atol=1e-10)
    esn.save(tmp_path / "ours.npz")
    assert_array_equal(load(tmp_path / "ours.npz").predict(waves()), esn.predict(waves()))
    with pytest.raises(ValueError, match="Pass history="):
        esn.forecast(1)


def test_partial_observation_and_parameters_carry_over():
    arrays, W, Win = foreign_arrays(readout_input=True)
    arrays |= {"observed_idx": np.array([1]), "input_parameters": np.array([[0.3]])}
    esn, rows, state = EchoStateNetwork.from_arrays(arrays), list(waves(20)), np.zeros(30)
    for step in range(39):
        u = ([rows[step][1], 0.3] - arrays["shift"]) / arrays["norm"]
        state = 0.4 * state + 0.6 * np.tanh(0.7 * Win @ np.append(u, 0.1) + 0.4 * W @ state)
        if step >= 19:
            rows.append(np.r_[state, u, 3] @ arrays["Wout"])
    assert_allclose(esn.forecast(20, waves(20)), rows[20:], atol=1e-10)
    with pytest.raises(ValueError, match="rows for its reservoir to settle"):
        esn.forecast(20, waves(1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"patch_size": 1}, "'halo' is missing"),
        ({"observed_idx": np.array([2])}, "observed_idx must be at most 1"),
        ({"something_new": 1}, "something_new"),
        ({"Wout": np.ones((5, 2))}, r"Wout has shape \(5, 2\)"),
        ({"Wout": None}, "'Wout' is missing.*trained"),
        ({"W_indices": np.full(90, 30)}, "not a valid sparse matrix"),
    ],
)
def test_what_cannot_be_represented_is_refused(changes, message):
    arrays = {key: v for key, v in (foreign_arrays()[0] | changes).items() if v is not None}
    with pytest.raises(ValueError, match=message):
        EchoStateNetwork.from_arrays(arrays)


def one_patch(rng, outputs):
    """The arrays of a reservoir of 10 units that reads a window of 4 sites."""
    arrays = {"N_units": 10, "N_wash": 5, "upsample": 1, "seed": 0, "dt_ESN": 0.1}
    arrays |= {key: rng.uniform(0.3, 0.7) for key in ("rho", "sigma_in", "leak_rate")}
    arrays |= {"tikh": 1e-9, "noise": 1e-10, "readout_input": "False"}
    arrays |= {"bias_in": rng.uniform(0.1, 1, 1), "bias_out": rng.uniform(1, 3, 1)}
    arrays |= {"N_dim": 4, "observed_idx": np.arange(4), "Wout": rng.normal(0, 0.3, (11, outputs))}
    arrays |= {"norm": rng.uniform(2, 5, 4), "shift": rng.normal(size=4)}
    for key, shape in ("W", (10, 10)), ("Win", (10, 5)):
        matrix = sparse.random_array(shape, density=0.3, rng=rng).tocsr()
        arrays |= {f"{key}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}
    return arrays


def parallel_arrays(shared=True, periodic=True):
    """Six sites in three patches: the arrays of the model, and those of each patch."""
    rng = np.random.default_rng(0)
    layout = {"patch_size": 2, "halo": 1, "periodic": periodic, "shared": shared}
    layout |= {"N_dim": 6, "observed_idx": np.arange(6)}
    if shared:
        patch = one_patch(rng, 2) | {"norm": np.full(4, 3.0), "shift": np.full(4, 1.5)}
        return patch | layout | {"norm": np.full(6, 3.0), "shift": np.full(6, 1.5)}, [patch] * 3
    patches = [one_patch(rng, 4) for _ in range(3)]
    if not periodic:  # beyond an edge there is nothing to scale
        for patch, at in (patches[0], 0), (patches[-1], -1):
            patch["shift"][at], patch["norm"][at] = 0, 1
    arrays = {key: value for key, value in patches[0].items() if not key.startswith("W")}
    arrays |= layout | {"norm": np.ones(6), "shift": np.zeros(6)}
    for at, patch in enumerate(patches):
        arrays |= {f"patch{at}_{key}": value for key, value in patch.items()}
    return arrays, patches


def parallel_forecast(patches, periodic, history, steps):
    def matrix(patch, key, columns):
        parts = tuple(patch[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
        return sparse.csr_array(parts, shape=(10, columns)).toarray()

    windows, rows = sites_of(history.shape[1:], 2, 1, periodic), list(history)
    weights = [(matrix(patch, "W", 10), matrix(patch, "Win", 5)) for patch in patches]
    states = np.zeros((len(patches), 10))
    for step in range(len(history) + steps - 1):
        row = []
        for patch, window, (W, Win), state in zip(patches, windows, weights, states, strict=True):
            scaling = zip(window, patch["shift"], patch["norm"], strict=True)
            u = [
                0 if at is None else (rows[step][at] - shift) / norm for at, shift, norm in scaling
            ]
            drive = patch["sigma_in"] * Win @ np.r_[u, patch["bias_in"]] + patch["rho"] * W @ state
            state += patch["leak_rate"] * (np.tanh(drive) - state)
            outputs = np.r_[state, patch["bias_out"]] @ patch["Wout"]
            row.extend(outputs if len(outputs) == 2 else outputs[1:3])
        if step >= len(history) - 1:
            rows.append(row)
    return np.array(rows[len(history) :])


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("periodic", [True, False])
def test_a_parallel_model_follows_its_equations(shared, periodic, tmp_path):
    (arrays, patches), history = parallel_arrays(shared, periodic), field(60, 6) - 10
    np.savez(tmp_path / "theirs.npz", **arrays)
    with np.load(tmp_path / "theirs.npz") as file:
        esn = EchoStateNetwork.from_arrays(file)
    assert (esn.N_patches, esn.N_r, esn.shared, esn.periodic) == (3, 30, shared, periodic)
    forecast = esn.forecast(20, history)
    assert_allclose(forecast, parallel_forecast(patches, periodic, history, 20), atol=1e-10)
    esn.save(tmp_path / "ours.npz")
    for other in load(tmp_path / "ours.npz"), pickle.loads(pickle.dumps(esn)):
        assert_array_equal(other.forecast(20, history), forecast)
    assert_array_equal(esn.forecast(20, [history[::-1], history])[1], forecast)
    stream = pickle.loads(pickle.dumps(esn.stream(history)))
    assert_array_equal(stream.advance(20), forecast)
    assert (
        rms(esn.stream(history).assimilate(forecast[:10], 0.1).forecast(10) - forecast[10:]) < 0.1
    )


@pytest.mark.parametrize("shared", [True, False])
def test_the_jacobian_of_a_parallel_model(shared, rng):
    esn = EchoStateNetwork.from_arrays(parallel_arrays(shared)[0])
    at = rng.uniform(-1, 1, (36, 1))
    sides = [at + sign * 1e-5 * np.eye(36) for sign in (1, -1)]
    above, below = (np.vstack(esn.step(side[:6], side[6:])) for side in sides)
    assert_allclose(esn.jacobian(at[:6], at[6:], True), (above - below) / 2e-5, atol=1e-8)


def test_a_shared_parallel_model_runs_on_a_longer_ring():
    (arrays, patches), history = parallel_arrays(), field(60, 10) - 10
    expected = parallel_forecast(patches[:1] * 5, True, history, 5)
    assert_allclose(EchoStateNetwork.from_arrays(arrays).forecast(5, history), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("shared", "changes", "message"),
    [
        (True, {"patch_size": 4}, "Cannot take over"),
        (True, {"patch_size": 0}, "patch_size"),
        (True, {"halo": 0}, "Win"),
        (True, {"norm": np.arange(1.0, 7)}, "scaling"),
        (True, {"shared": False}, "missing"),
        (True, {"observed_idx": np.arange(5)}, "Cannot take over"),
        (False, {"shared": True}, "patch0"),
        (False, {"patch1_Wout": None}, "Wout' is missing"),
        (False, {"patch3_Wout": np.ones((11, 4))}, "patch3_Wout"),
        (False, {"patch1_something_new": 1}, "something_new"),
        (False, {"patch2_norm": np.zeros(4)}, "norm must be positive"),
        (False, {"patch2_observed_idx": np.arange(4)[::-1]}, "Cannot take over"),
        (False, {"patch1_readout_input": "True", "patch1_Wout": np.ones((15, 4))}, "Cannot take"),
        (False, {"halo": 2}, "shape"),
        (False, {"N_dim": 8}, "missing"),
    ],
)
def test_a_damaged_parallel_model_is_refused(shared, changes, message):
    arrays = {key: v for key, v in (parallel_arrays(shared)[0] | changes).items() if v is not None}
    with pytest.raises(ValueError, match=message):
        EchoStateNetwork.from_arrays(arrays)
