"""What a forecast means: alignment, shapes, units, state and divergence."""

import pickle

import numpy as np
import pytest
from echocast import DivergenceError
from numpy.testing import assert_allclose, assert_array_equal
from support import network, reference_run, svd_ridge, waves

RAMP = np.arange(704) % 7


def test_ramp_continues_from_every_path():
    esn = network(tikh=1e-8).train(RAMP)
    expected = [4, 5, 6, 0, 1]
    assert RAMP[-1] == 3
    assert_allclose(esn.forecast(5), expected, atol=1e-4)
    assert_allclose(esn.forecast(5, RAMP[:102]), expected, atol=1e-4)
    assert_allclose(esn.forecast(5, [RAMP[:102], RAMP[:200]]), [expected] * 2, atol=1e-4)
    batch = np.stack([RAMP[:102], RAMP[1:103]])[..., None]
    assert_allclose(esn.forecast(4, batch)[..., 0], [expected[:4], expected[1:]], atol=1e-4)
    assert_allclose(esn.predict(RAMP)[60:-1], RAMP[61:], atol=1e-4)


def test_a_shorter_forecast_is_a_prefix_and_changes_nothing():
    series = 100 + np.sin(np.arange(850) / 5)
    esn = network(tikh=1e-9).train(series[:800])
    longest = esn.forecast(50)
    assert_allclose(longest, series[800:], atol=1e-3)
    for steps in (0, 1, 2, 50):
        assert_array_equal(esn.forecast(steps), longest[:steps], strict=True)


def test_a_covariate_acts_at_its_own_step(rng):
    x, y = rng.normal(size=2000), np.zeros(2000)
    x[-40:] = 0
    for t in range(1, 2000):
        y[t] = 0.5 * y[t - 1] + 2 * x[t]
    esn = network(tikh=1e-9).train(y, exog=x)
    spike, expected = np.eye(8)[5], [0, 0, 0, 0, 0, 2, 1, 0.5]
    assert_allclose(esn.forecast(8, exog=spike), expected, atol=1e-4)
    assert_allclose(esn.forecast(8, y[-99:], spike, x[-99:]), expected, atol=1e-4)
    assert_allclose(esn.predict(y, x)[60:], y[61:], atol=1e-4)
    assert_allclose(esn.predict(y, np.append(x, 1))[-1], 2, atol=1e-4)
    with pytest.raises(ValueError, match="exog has 7 rows but n_steps is 8"):
        esn.forecast(8, exog=spike[:7])


def test_covariates_for_a_batch_are_shared_or_separate(rng):
    data, exog = np.stack([waves(), waves(phase=3)]), rng.normal(size=(2, 610, 3))
    esn = network(tikh=1).train(data, exog[:, :600])
    separate, shared = esn.forecast(10, exog=exog[:, 600:]), esn.forecast(10, exog=exog[0, 600:])
    assert_array_equal(separate[1], esn.forecast(10, data[1], exog[1, 600:], exog[1, :600]))
    assert_array_equal(shared[1], esn.forecast(10, data[1], exog[0, 600:], exog[1, :600]))


def test_stepping_by_hand_equals_the_loops(rng):
    data, exog = waves(), rng.normal(size=(620, 1))
    esn = network(lags=[3, 1], leak_rate=0.6).train(data, exog[:600])
    rows, state = [data[0]] * 2 + list(data[:100]), np.zeros((60, 1))
    for target in range(1, 110):
        u = esn.outputs_to_inputs(np.array(rows[: target + 2])[..., None], exog[target])
        prediction, state = esn.step(u, state)
        if target >= 100:
            rows.append(prediction[:, 0])
    assert_allclose(rows[102:], esn.forecast(10, data[:100], exog[100:], exog[:100]), rtol=1e-11)


def test_a_plain_prediction_is_the_next_input():
    esn = network().train(waves())
    u, r = esn.step([10, 10], np.zeros(60))
    assert (u.shape, r.shape) == ((2, 1), (60, 1))
    assert_array_equal(esn.outputs_to_inputs(u), u)


def test_no_leak_between_series():
    b = waves(300)
    esn, a = network(lags=[1, 2, 5], readout_input=False).train(b), 1000 * waves(300, phase=9)
    alone = esn.forecast(30, b)
    assert_array_equal(esn.forecast(30, [a, b])[1], alone)
    assert_array_equal(esn.forecast(30, np.stack([b, a]))[0], alone)


def test_unequal_segments_have_their_own_washout():
    segments = [waves(300), waves(1000, phase=17), waves(20, phase=3)]
    with pytest.warns(UserWarning, match=r"segment 2 \(20 rows\)") as warned:
        esn = network(lags=[1, 2]).train(segments)
    assert warned[0].filename == __file__
    X = np.vstack([reference_run(esn, rows, 0)[0][51:] for rows in segments[:2]])
    Y, mean = np.vstack([rows[52:] for rows in segments[:2]]), esn.shift[:2]
    assert_allclose(X @ esn.Wout, X @ svd_ridge(X, Y - mean, 1e-4) + mean, atol=1e-8)
    assert_array_equal(esn.forecast(9), [esn.forecast(9, rows) for rows in segments])
    for predicted, rows in zip(esn.predict(segments), segments, strict=True):
        assert_array_equal(predicted, esn.predict(rows))


def test_a_batch_trains_like_a_list():
    batch = np.stack([waves(phase=phase) for phase in range(5)])
    assert_array_equal(network().train(batch).forecast(9), network().train(list(batch)).forecast(9))


def test_training_again_starts_afresh():
    a, b = waves(columns=3), 5 * waves(400, 1)
    assert_array_equal(network().train(a).train(b).forecast(20), network().train(b).forecast(20))


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1e4), (0, 1e-170), (0, 1e170)])
def test_units_do_not_matter(shift, scale):
    rescaled = network().train(shift + scale * waves()).forecast(50)
    assert_allclose((rescaled - shift) / scale, network().train(waves()).forecast(50), rtol=1e-7)


@pytest.mark.parametrize("tikh", [0, 1e-20, 1e-4])
@pytest.mark.parametrize("constant", [0.0, 0.1, -7e9])
def test_a_constant_column_stays_constant(constant, tikh):
    data = np.c_[waves(columns=1), np.full(600, constant)]
    esn = network(tikh=tikh, noise=0.01).train(data)
    assert_array_equal(esn.forecast(100)[:, 1], constant)
    assert_array_equal(network(tikh=tikh).train(data[:, 1]).forecast(9), constant)


def test_noise_is_on_inputs_only_and_scales_with_each_column():
    data = waves(4000) * [1, 1000]
    clean, noisy = network().train(data), network(noise=0.1).train(data)
    errors = [np.std(m.predict(data)[99:-1] - data[100:], 0) / data.std(0) for m in (clean, noisy)]
    assert (10 * errors[0] < errors[1]).all()
    assert (errors[1] < 0.05).all()
    assert_array_equal(noisy.forecast(9), noisy.forecast(9, data))


def test_upsample_steps_back_from_the_last_row():
    data = waves(1201 + 30)
    esn = network(upsample=3, tikh=1e-9).train(data[:1202])
    assert_allclose(esn.forecast(9), data[1204::3][:9], atol=1e-3)
    assert_array_equal(esn.forecast(9), esn.forecast(9, data[:1202]))
    assert_allclose(esn.predict(data)[99:-1], data[::3][100:], atol=1e-2)


@pytest.mark.parametrize("lengths", [{"t_train": 30, "t_val": 10}, {"t_test": 20}])
def test_test_rows_are_not_fitted_but_forecasts_follow_them(lengths):
    esn, shorter = network(dt=0.1, **lengths).train(waves()), network().train(waves()[:400])
    assert_array_equal(esn.Wout, shorter.Wout)
    assert_array_equal(esn.forecast(9), shorter.forecast(9, waves()))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_divergence_names_the_member_and_step(dtype):
    esn = network(dtype=dtype).train(np.tile([-1.0, 1.0], 100))
    tripling = np.zeros_like(esn.Wout)
    tripling[-2] = 3
    esn.Wout = tripling
    histories = np.zeros((9, 1, 1))
    histories[[2, 6], 0, 0] = 1, 100
    with pytest.raises(DivergenceError, match="member 6 at step 8") as raised:
        esn.forecast(1000, histories)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.member, error.step, error.steps) == (6, 8, {2: 12, 6: 8})
    assert_array_equal(error.partial[2, :12, 0], 3.0 ** np.arange(1, 13))
    assert np.isnan(error.partial[2, 12:]).all()
    assert_array_equal(error.partial[3], 0)


def test_open_loop_overflow_is_reported():
    esn = network().train(waves() * 1e-150)
    with pytest.raises(DivergenceError, match="member 0 at step 0"):
        esn.predict(waves() * 1e190)
    with pytest.raises(DivergenceError):
        esn.step(np.full((2, 1), 1e190), np.zeros((60, 1)))


def test_future_covariates_come_at_the_rate_of_the_data(rng):
    x = rng.normal(size=2008)
    esn = network(upsample=2, tikh=1e-8).train(2 * x[:2000], exog=x[:2000])
    assert_allclose(esn.forecast(4, exog=x[2000:]), 2 * x[2001::2], atol=1e-3)


def test_a_step_that_diverges_is_reported():
    with pytest.raises(DivergenceError, match="member 1"):
        network().train(waves()).step(np.array([[10, 1e20]] * 2), np.zeros((60, 2)))
