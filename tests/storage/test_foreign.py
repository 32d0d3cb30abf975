"""Taking over from echostatenetwork. benchmarks/ compares with the package itself."""

import numpy as np
import pytest
from echocast import EchoStateNetwork, load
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
        ({"patch_size": 1}, "parallel layout"),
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
