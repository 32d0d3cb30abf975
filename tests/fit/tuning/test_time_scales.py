import pickle

import numpy as np
import pytest
from echocast import EchoStateNetwork, load
from echocast._esn.datasets import read_dataset
from echocast._esn.settings import Settings
from echocast._fit.tuning import leak
from echocast._fit.tuning.time_scales import time_scales
from echocast._fit.tuning.validation import Validation
from echocast.sklearn import ESNRegressor
from numpy.testing import assert_array_equal
from scipy.signal import lfilter
from support import waves


def sine(rows, period, noise=0.0):
    errors = noise * np.random.default_rng(0).normal(size=rows)
    return np.sin(2 * np.pi * np.arange(rows) / period) + errors


@pytest.fixture(scope="module")
def slow():
    return EchoStateNetwork(n_threads=1).train(sine(2000, 200, 0.2))


def test_a_slow_noisy_cycle_takes_a_leak(slow):
    assert slow.leak_rate < 0.3
    assert "took a leak" in slow.training_summary()
    assert np.sqrt(np.mean((slow.forecast(200) - sine(200, 200)) ** 2)) < 0.1
    assert slow.rows_to_settle <= slow.N_wash == 50
    results = slow.bo_results
    assert results["hp_names"] == ["rho", "sigma_in"]
    assert results["leak_rate_iters"][results["func_vals"].argmin()] == slow.leak_rate
    assert results["fun"] == slow.seed_scores[0]


def test_the_leak_is_the_same_on_more_threads_and_in_a_file(slow, tmp_path):
    assert_array_equal(EchoStateNetwork(n_threads=3).train(sine(2000, 200, 0.2)).Wout, slow.Wout)
    slow.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert loaded.training_summary() == slow.training_summary()
    np.testing.assert_equal(loaded.bo_results, slow.bo_results)


def test_a_clean_series_needs_no_leak(slow):
    esn = slow.copy().train(waves())
    assert (esn.leak_rate, len(esn.bo_results["func_vals"])) == (1, 24)


@pytest.mark.parametrize(
    "keywords",
    [
        {"rho": 0.9},
        {"noise": 0},
        {"leak_rate": 1},
        {"rho_range": Settings.rho_range},
        {"hyperparameters_to_optimize": ["rho", "sigma_in", "tikh"]},
        {"N_func_evals": 24},
    ],
    ids=lambda keywords: next(iter(keywords)),
)
def test_naming_any_part_of_the_search_keeps_the_leak_out(keywords):
    assert leak.is_open(Settings().changed(N_units=50, lags=[1, 2], seed=3))
    assert not leak.is_open(Settings().changed(**keywords).changed(seed=3))


def test_folds_see_a_cycle_that_noise_hides():
    def fold_steps(**keywords):
        settings = Settings().changed(**keywords)
        data = read_dataset(settings, sine(3000, 500, 1.5), None)
        assert time_scales(data) == (1, [500])
        return Validation(settings, data, "recycle").tests[0].folds.steps

    assert fold_steps() == fold_steps(hyperparameters_to_optimize=["leak_rate"]) == 500
    assert fold_steps(hyperparameters_to_optimize=["rho"]) == 100


def test_sizes_follow_short_data_and_are_chosen_afresh(tmp_path):
    esn = EchoStateNetwork(rho=0.5, sigma_in=0.3).train(sine(100, 12))
    esn.Wout = esn.Wout
    esn.save(tmp_path / "model.npz")
    for each in (esn.copy(), load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(esn))):
        assert (each.N_units, each.N_wash) == (90, 22)
        assert_array_equal(each.forecast(5), esn.forecast(5))
        assert each.step([[0.0]], np.zeros((each.N_units, 1)))[1].shape == (90, 1)
        each.train(sine(600, 12))
        assert (each.N_units, each.N_wash) == (100, 50)


@pytest.mark.parametrize(
    ("keywords", "sizes"),
    [
        ({"N_units": 100}, (100, 22)),
        ({"N_wash": 50}, (90, 50)),
        ({"recurrent_initializer": np.roll(np.eye(100), 1, axis=0)}, (100, 22)),
        ({"tikh": 1e-4}, (100, 50)),
        ({"hyperparameters_to_optimize": ["tikh"]}, (100, 50)),
    ],
)
def test_given_sizes_and_fixed_scripts_keep_theirs(keywords, sizes, tmp_path):
    EchoStateNetwork(rho=0.5, sigma_in=0.3, **keywords).save(tmp_path / "model.npz")
    esn = load(tmp_path / "model.npz").train(sine(100, 12))
    assert (esn.N_units, esn.N_wash) == sizes


@pytest.mark.parametrize("kept", [0, 1], ids=["white noise", "random walk"])
def test_no_skill_is_reported(kept, rng):
    with pytest.warns(UserWarning, match="No skill") as warned:
        esn = EchoStateNetwork(N_units=30).train(lfilter([1], [1, -kept], rng.normal(size=1000)))
    assert [warning.filename for warning in warned] == [__file__]
    assert "no skill" in pickle.loads(pickle.dumps(esn)).training_summary()
    assert esn.leak_rate == 1


def test_skill_for_only_a_few_steps_counts(rng):
    esn = EchoStateNetwork(N_units=30).train(lfilter([1], [1, -0.6], rng.normal(size=1500)))
    assert "no skill" not in esn.training_summary()


@pytest.mark.parametrize("units", [100, 301])
def test_the_regressor_takes_a_leak_for_a_slow_system(units, rng):
    X = rng.normal(size=(2500, 1))
    y = lfilter([1], [1, -0.99], X[:, 0])
    model = ESNRegressor(units).fit(X[:2000], y[:2000])
    assert (model.leak_rate, model.leak_rate_ < 0.2) == (None, True)
    assert model.score(X[2000:], y[2000:]) > 0.95
    assert ESNRegressor(rho=0.9).fit(X, y).leak_rate_ == 1


def test_the_regressor_keeps_a_fast_reservoir_for_a_fast_system(rng):
    X = rng.normal(size=(1000, 1))
    y = np.roll(X[:, 0], 8) + 0.1 * rng.normal(size=1000)
    chosen, fixed = (ESNRegressor(leak_rate=rate).fit(X, y) for rate in (None, 1))
    assert_array_equal(chosen.predict(X), fixed.predict(X))
