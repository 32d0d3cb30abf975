"""The vocabulary of echostatenetwork. benchmarks/migration.py compares with the package itself."""

import json
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from echocast import DivergenceError, EchoStateNetwork, load, validation
from echocast._dialect.keywords import ABSENT
from fields.reference import KINDS, rows_for, trained, untrained
from numpy.testing import assert_allclose, assert_array_equal
from storage.test_foreign import foreign_arrays
from support import dense

DATA = np.sin(np.arange(400)[:, None] / 5 + [0, 1, 2]) * [1, 2, 4] + [0, 3, -4]
FIXED = {"N_units": 40, "N_wash": 20, "rho": 0.5, "sigma_in": 0.4, "tikh": 1e-4}
SEARCH = {"N_units": 20, "N_wash": 10, "N_func_evals": 3, "t_val": 25}


def fitted(data=DATA, **keywords):
    return EchoStateNetwork(**FIXED | keywords).train(data)


def slow_step(esn, u, r):
    inputs = (u - esn.shift[:, None]) / esn.norm[:, None]
    drive = esn.sigma_in * esn.Win @ np.vstack([inputs, np.full(u.shape[1], esn.bias_in)])
    r = np.tanh(drive + esn.rho * dense(esn.W) @ r)
    features = [r, inputs] if esn.readout_input else [r]
    return esn.Wout.T @ np.vstack([*features, np.full(u.shape[1], esn.bias_out)]), r


def point(esn, members=2):
    rng = np.random.default_rng(0)
    u = esn.shift[:, None] + esn.norm[:, None] * rng.uniform(-0.3, 0.3, (esn.N_dim_in, members))
    return u, rng.uniform(-0.5, 0.5, (esn.N_r, members))


@pytest.mark.parametrize(
    ("method", "norm"),
    [
        ("range", np.ptp(DATA, axis=0)),
        ("std", DATA.std(axis=0)),
        ("max", (DATA - DATA.mean(axis=0)).max(axis=0)),
        ("mean", np.abs(DATA - DATA.mean(axis=0)).mean(axis=0)),
        (None, np.ones(3)),
    ],
)
def test_norm_method(method, norm):
    esn = fitted(norm_method=method, bias_out=np.array([0.5]), bias_in=np.array([0.1]))
    assert esn.norm_method == method
    assert_allclose(esn.norm, norm)
    assert_allclose(esn.shift, DATA.mean(axis=0) if method else 0)
    u, r = point(esn)
    assert_allclose(esn.normalize_input(u), (u - esn.shift[:, None]) / norm[:, None])
    for found, wanted in zip(esn.step(u, r), slow_step(esn, u, r), strict=True):
        assert_allclose(found, wanted, atol=1e-9)
    assert np.abs(esn.predict(DATA)[100:-1] - DATA[101:]).max() < 0.1


def test_noise_is_a_share_of_the_deviation_whatever_the_norm():
    linear = {"N_units": 1, "sigma_in": 1e-9, "tikh": 1e-9, "noise": 0.3}
    by_range, by_deviation = (fitted(norm_method=each, **linear) for each in ("range", "std"))
    assert_allclose(by_range.predict(DATA)[20:], by_deviation.predict(DATA)[20:], atol=1e-4)


def test_shared_patches_have_one_norm():
    rows = rows_for("ring")
    assert_allclose(untrained(norm_method="range").train(rows).norm, np.ptp(rows))


def test_bounds_of_sigma_in_that_suit_only_a_range_imply_that_norm():
    def norm_method(bounds, **keywords):
        esn = EchoStateNetwork(**SEARCH, sigma_in_range=bounds, **keywords)
        return esn.train(DATA).norm_method

    assert norm_method((-0.3, 0.7), y=DATA.T) == "range"
    assert norm_method((-0.3, 0.7), y=DATA.T, norm_method="std") == "std"
    assert norm_method((-2, 0.7), y=DATA.T) == norm_method((-0.3, 0.7)) == "std"


def test_Win_type():
    stack, given = np.stack([DATA, 1.1 * DATA]), {"input_parameters": [[1, 2]]}
    sparse, with_bias, full = (
        fitted(stack, Win_type=kind, **given).Win != 0
        for kind in ("sparse", "sparse_dense_bias", "dense")
    )
    assert (sparse[:, [0, 1, 2, 4]].sum(axis=1) == 1).all()
    assert sparse.any(axis=0).all()
    assert (with_bias[:, :3].sum(axis=1) == 1).all()
    assert sparse[:, 3].all()
    assert with_bias[:, 3:].all()
    assert full.all()
    assert not fitted(stack, param_in_reservoir=False, **given).Win[:, 3].any()
    unscaled = fitted(stack, optimize_parameter_normalization=False, **given)
    assert (unscaled.shift[-1], unscaled.norm[-1]) == (0, 1)


def test_connect():
    esn = fitted(connect=5, N_units=101)
    assert np.count_nonzero(dense(esn.W)) == 5 * 101
    assert np.abs(np.linalg.eigvals(dense(esn.W))).max() == pytest.approx(1)
    assert (esn.connect, esn.sparsity, fitted().connect) == (5, 0.95, 1)
    with pytest.raises(ValueError, match="connect=3 and topology"):
        fitted(connect=3, topology="simple_cycle")


def test_bias_out_scales_the_last_row_alone():
    usual, other = fitted(), fitted(bias_out=4)
    assert_array_equal(other.forecast(9), usual.forecast(9))
    assert_allclose(other.Wout[-1] * 4, usual.Wout[-1])
    other.Wout = other.Wout
    assert_allclose(other.forecast(9), usual.forecast(9))


def test_keywords_of_train():
    esn = EchoStateNetwork(**FIXED, noise=0.1)
    assert_array_equal(esn.train(train_data=DATA, add_noise=False).Wout, fitted().Wout)
    assert_array_equal(esn.train(DATA, add_noise=True).Wout, fitted(noise=0.1).Wout)
    esn.train(DATA, seed=3, N_wash=30, save_ESN_training=False)
    assert_array_equal(esn.Wout, fitted(noise=0.1, seed=3, N_wash=30).Wout)
    with pytest.raises(ValueError, match="too short"):
        esn.train(DATA, N_wash=1000)
    assert esn.copy(seed=0).train(DATA).N_wash == 30


def test_times_in_steps():
    esn = EchoStateNetwork(DATA.T, dt=0.1, upsample=2, t_train=20, t_val=5, t_test=3)
    assert (esn.N_train, esn.N_val, esn.N_test) == (100, 25, 15)
    assert (esn.dt_ESN, esn.dt_physical) == (0.2, 0.1)
    other = EchoStateNetwork(dt_ESN=0.2, upsample=2, N_train=100, N_val=25, N_test=15)
    assert_allclose([other.dt, other.t_train, other.t_val, other.t_test], [0.1, 20, 5, 3])
    assert (fitted().N_train, fitted().N_val) == (320, 80)
    with pytest.raises(AttributeError, match="t_test is unset"):
        fitted().N_test  # noqa: B018
    with pytest.raises(AttributeError, match="t_train is unset"):
        EchoStateNetwork().N_train  # noqa: B018


@pytest.mark.parametrize("kind", KINDS)
def test_the_readout_of_a_state_is_the_prediction_of_its_step(kind):
    esn = trained(kind)
    u, r = point(esn)
    prediction, after = esn.step(u, r)
    assert_allclose(esn.reservoir_to_physical(after, u), prediction, atol=1e-12)
    assert_array_equal(esn.Jacobian(u, r), esn.jacobian(u, r))


def test_the_readout_needs_u_only_if_it_sees_it():
    esn = fitted(readout_input=False)
    prediction, after = esn.step(*point(esn))
    assert_array_equal(esn.reservoir_to_physical(after), prediction)
    with pytest.raises(ValueError, match="readout_input=False"):
        fitted().reservoir_to_physical(after)


def test_full_state():
    esn = fitted(observed_idx=[2, 0])
    assert_array_equal(esn.outputs_to_inputs(full_state=DATA[:4].T), DATA[:4, [2, 0]].T)


def test_observed_idx_indexes_rows():
    esn = fitted(observed_idx=[2, 0])
    assert_array_equal(DATA.T[esn.observed_idx], DATA.T[[2, 0]])
    assert esn.observed_idx == (2, 0)
    assert fitted().observed_idx == [0, 1, 2]
    assert_array_equal(esn.outputs_to_inputs(full_state=DATA[5]), DATA[5, [2, 0]])


def test_parameters_may_come_as_a_table_for_each_segment():
    segments, tables = [DATA, DATA[:300]], [np.full((400, 1), 1.0), np.full((300, 1), 2.0)]
    wanted = fitted(segments, input_parameters=[[1, 2]]).Wout
    assert_array_equal(fitted(segments, input_parameters=tables).Wout, wanted)


def test_a_subclass_has_defaults_and_attributes_of_its_own():
    class Mine(EchoStateNetwork):
        N_units, upsample, Win_type = 37, 2, "sparse"

    esn = Mine(rho=0.5, sigma_in=0.4, tikh=1e-4, upsample=1).train(DATA)
    esn.label = "mine"
    assert (esn.Win.shape[0], esn.upsample, esn.Win_type) == (37, 1, "sparse")
    assert esn.copy().label == "mine"
    with pytest.raises(AttributeError, match="trained network"):
        esn.N_units = 5


def test_a_washout_by_hand_may_predict_anything():
    esn = fitted(y=DATA.T, rho=0.9, sigma_in=1e-8, bias_in=0.1, tikh=1e-25, readout_input=False)
    r, sizes = np.full((40, 1), 1e3), []
    for row in DATA[:300]:
        prediction, r = esn.step(row[:, None], r)
        sizes.append(np.abs(prediction).max())
    assert max(sizes) > 1e6 * esn.norm.max()
    assert_allclose(prediction[:, 0], DATA[300], atol=1e-2)
    with pytest.raises(DivergenceError):
        esn.step(np.full((3, 1), 1e9), 1e9 * np.ones((40, 1)))


def test_errors_and_metrics():
    truth, forecast, esn = np.array([[1.0, 3], [1, 3]]), np.array([[2.0, 3], [1, 0]]), fitted()
    assert esn.compute_nRMSE(truth, forecast, norm=[1, 3]) == 0.5
    assert esn.compute_nMAE(truth, forecast) == 1
    assert validation.log_nMAE(esn, truth, forecast, 10) == pytest.approx(-1)
    assert validation.nMSE(esn, truth, forecast) == 0.5
    assert validation.log_nMAE(esn, truth, np.nan * truth) == 10
    assert validation.nMSE(esn, truth, np.inf * truth) == 1e6


def test_a_metric_of_four_arguments_scores_each_fold():
    seen = []

    def metric(case, Y_true, Y_pred, norm):
        seen.append((case.N_units, Y_true, Y_pred.shape, norm))
        return np.abs(Y_pred - Y_true).mean()

    def of_all(forecast, truth):
        return np.abs(forecast - truth).mean()

    esn = EchoStateNetwork(**SEARCH, validation_metric=metric).train(DATA)
    same = EchoStateNetwork(**SEARCH, validation_metric=of_all).train(DATA)
    assert_allclose(esn.bo_results["func_vals"], same.bo_results["func_vals"])
    assert esn.validation_metric is metric
    units, truth, shape, norm = seen[-1]
    assert (units, shape) == (20, (25, 3))
    assert np.isin(truth, DATA).all()
    assert_allclose(norm, np.ptp(DATA, axis=0))


def test_it_all_travels_to_other_processes():
    theirs = {"validation_metric": validation.log_nMAE, "Win_type": "sparse", "norm_method": "max"}
    esn = pickle.loads(pickle.dumps(EchoStateNetwork(**SEARCH, **theirs)))
    with ProcessPoolExecutor(1) as pool:
        assert_array_equal(esn.copy().train(DATA, executor=pool).Wout, esn.train(DATA).Wout)


@pytest.mark.parametrize(
    ("name", "ours"),
    [("RVC_Noise", "recycle"), ("SSV", "single_shot"), ("WFV", "walk_forward"), ("KFV", "k_fold")],
)
def test_strategies(name, ours):
    wanted = EchoStateNetwork(**SEARCH).train(DATA, validation_strategy=ours).bo_results["fun"]
    for strategy in getattr(validation, name), getattr(EchoStateNetwork, f"_{name}"):
        esn = EchoStateNetwork(**SEARCH, val_fold_step=5).train(DATA, validation_strategy=strategy)
        assert esn.bo_results["fun"] == wanted


def test_its_keywords_are_assigned_copied_and_saved(tmp_path):
    esn = EchoStateNetwork(**FIXED, connect=4, bias_out=2, device="cpu").copy(norm_method=None)
    esn.Win_type = "sparse"
    esn.train(DATA).save(tmp_path / "esn.npz")
    again = load(tmp_path / "esn.npz")
    assert (again.connect, again.norm_method, again.Win_type) == (4, None, "sparse")
    assert_array_equal(again.Wout, esn.Wout)
    assert_array_equal(again.train(DATA).Wout, esn.Wout)
    with pytest.raises(AttributeError, match=r"copy\(connect=3\)"):
        esn.connect = 3

    arrays = dict(np.load(tmp_path / "esn.npz"))
    header = json.loads(str(arrays["header"]))
    header["settings"]["others"] = [["bias_out", "two"]]
    np.savez(tmp_path / "bad.npz", **arrays | {"header": json.dumps(header)})
    with pytest.raises(ValueError, match="bias_out"):
        load(tmp_path / "bad.npz")


@pytest.mark.parametrize("name", ABSENT)
def test_an_absent_name_says_what_to_use(name):
    remedy = ABSENT[name].split()[-1].rstrip(".")
    with pytest.raises(AttributeError) as reading:
        getattr(EchoStateNetwork(), name)
    with pytest.raises(TypeError) as giving:
        EchoStateNetwork(**{name: 7})
    for error in reading.value, giving.value:
        assert name in str(error)
        assert remedy in str(error)


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: EchoStateNetwork(readout_input="params"), "readout_input=True"),
        (lambda: EchoStateNetwork(input_parameters=[np.eye(9, 1)]), "exog="),
        (lambda: fitted().train(DATA, False), "add_noise=False"),
        (lambda: EchoStateNetwork(W=np.eye(3)), "topology="),
        (lambda: EchoStateNetwork(device="cuda"), "only on the CPU"),
        (lambda: EchoStateNetwork(conect=3), "Did you mean 'connect'"),
        (lambda: fitted().train(DATA, validation_strategy=lambda a, b, c, d, e, f: 0), "pairs of"),
        (lambda: fitted().Jacobian(*point(fitted()), open_loop_J=False), "with_state=True"),
        (lambda: fitted(lags=[1, 2]).to_arrays(), r"lags=\[1, 2\].*save\(\)"),
        (lambda: trained("ring").to_arrays(), "patches with readout_input=True"),
        (lambda: validation.unstable, r"health\(\)"),
    ],
)
def test_what_differs_is_refused_with_our_way(call, remedy):
    with pytest.raises((TypeError, ValueError, AttributeError), match=remedy):
        call()


@pytest.mark.parametrize("keywords", [{"noise_type": "pink"}, {"param_norm_range": (1, 2)}])
def test_a_keyword_without_effect_is_said(keywords):
    with pytest.warns(UserWarning, match=f"{next(iter(keywords))}.* is ignored"):
        fitted(**keywords)


PATCHES = {"patch_size": 1, "halo": 1, "readout_input": False}


@pytest.mark.parametrize(
    "keywords",
    [
        {"leak_rate": 0.5, "upsample": 2, "dt": 0.1, "bias_out": 3, "norm_method": None},
        {"observed_idx": [2, 0], "input_parameters": [[0.5]], "readout_input": False},
        {"calibration": "intrinsic_plasticity", "topology": "orthogonal", "rho": None},
        PATCHES,
        PATCHES | {"shared": False, "periodic": False},
    ],
)
def test_arrays_go_there_and_back(keywords):
    esn = fitted(**keywords)
    again = EchoStateNetwork.from_arrays(esn.to_arrays())
    twice = EchoStateNetwork.from_arrays(again.to_arrays())
    for other in again, twice:
        assert_allclose(other.forecast(5, DATA), esn.forecast(5, DATA), atol=1e-7)
        assert (other.dt_ESN, other.norm_method) == (esn.dt_ESN, esn.norm_method)


def test_an_untrained_network_goes_there_and_back():
    esn = EchoStateNetwork(DATA.T, N_units=20, Win_type="sparse", observed_idx=[1])
    again = EchoStateNetwork.from_arrays(esn.to_arrays())
    assert not again.trained
    assert (again.N_units, again.Win_type, again.N_dim_in, again.rho) == (20, "sparse", 1, None)


def test_a_readout_that_sees_only_the_parameters_comes_over():
    arrays = foreign_arrays()[0] | {"observed_idx": np.array([1]), "input_parameters": [[0.3]]}
    weights, plain = np.array([2.0, -1.0]), EchoStateNetwork.from_arrays(arrays)
    arrays |= {"readout_input": "params", "Wout": np.insert(arrays["Wout"], 30, weights, axis=0)}
    u, r = point(plain)
    wanted = plain.step(u, r)[0] + weights[:, None] * plain.normalize_input(u)[1]
    assert_allclose(EchoStateNetwork.from_arrays(arrays).step(u, r)[0], wanted)


def test_the_places_of_patches():
    esn = trained("line")
    assert esn.patch_sites[[0, -1]].tolist() == [[-1, 0, 1, 2, 3], [8, 9, 10, 11, -1]]
    assert_array_equal(esn.state_positions, np.r_[:12, np.repeat([1, 4, 7, 10], esn.N_units)])
