"""`Stream.assimilate`: a Kalman filter for noisy, partial and occasional measurements."""

import pickle

import numpy as np
import pandas as pd
import pytest
from echocast import load
from hypothesis import given, settings
from hypothesis import strategies as st
from noisy import (
    KINDS,
    SPOILERS,
    SameNumbers,
    arrays_of,
    assert_refused,
    case_of,
    driven,
    rms,
    small,
    with_noise,
)
from numpy.testing import assert_allclose, assert_array_equal
from support import network, waves

NOISE = 0.8


@pytest.fixture(scope="module")
def esn(lorenz):
    return network(N_units=100, rho=0.1, tikh=1e-8, n_threads=1).train(lorenz[:4000])


@pytest.fixture(scope="module")
def fragile(lorenz):
    return network(N_units=100, rho=0.9, tikh=1e-6, observed_idx=[0]).train(lorenz[:4000])


@pytest.fixture(scope="module")
def truth(lorenz):
    return lorenz[4000:5000]


def measured(truth, columns=(0, 1, 2), every=5):
    rows, used = np.full(truth.shape, np.nan), (slice(every - 1, None, every), list(columns))
    rows[used] = with_noise(truth, NOISE)[used]
    return rows


def error_of(take_in, rows, truth):
    """Of the forecast for the next row, after each 20 rows."""
    ends = range(20, len(rows), 20)
    return rms([take_in(rows[end - 20 : end]).forecast(1)[0] - truth[end] for end in ends])


def filter_error(stream, rows, truth, noise=NOISE):
    return error_of(lambda part: stream.assimilate(part, noise), rows, truth)


class TestAssimilating(SameNumbers):
    method, options = "assimilate", (("noise", 0.1),)


def test_it_comes_closer_than_the_measurements(esn, truth):
    rows = measured(truth, every=1)
    error = filter_error(esn.stream(), rows, truth)
    assert error < 0.4 * NOISE
    assert error < 0.4 * error_of(esn.stream().observe, rows, truth)


@pytest.mark.parametrize("column", [0, 1])
def test_one_column_now_and_then_keeps_all_on_track(esn, truth, column):
    assert filter_error(esn.stream(), measured(truth, [column]), truth) < NOISE


def test_it_finds_the_truth_from_a_wrong_start(esn, lorenz, truth):
    rows = measured(truth, every=1)
    stream = esn.stream(lorenz[:700]).assimilate(rows[:300], NOISE)
    assert filter_error(stream, rows[300:], truth[300:]) < NOISE


def test_a_column_that_is_not_read_counts_too(fragile, truth):
    assert filter_error(fragile.stream(), measured(truth, [1]), truth) < 3 * NOISE


def test_a_fragile_readout_is_replaced_for_the_stream_alone(fragile, truth):
    Wout, stream = fragile.Wout.copy(), fragile.stream()
    assert filter_error(stream, measured(truth, [0]), truth) < 3 * NOISE
    assert np.abs(stream.network().Wout).max() < np.abs(Wout).max()
    assert_array_equal(fragile.Wout, Wout)
    assert_array_equal(fragile.stream().network().Wout, Wout)


def test_a_readout_too_fragile_to_run_alone_is_warned_of(lorenz, truth):
    esn = network(N_units=100, tikh=1e-9, observed_idx=[0]).train(lorenz[:4000])
    with pytest.warns(RuntimeWarning, match="blows up in closed loop.*larger tikh"):
        esn.stream().assimilate(measured(truth, [0]), NOISE)


def test_a_sturdier_readout_is_the_same_by_any_route(fragile, truth, tmp_path):
    rows = measured(truth[:200], [0])
    expected = fragile.stream().assimilate(rows, NOISE).forecast(9)
    half = pickle.loads(pickle.dumps(fragile)).stream().assimilate(rows[:93], NOISE)
    half.save(tmp_path / "stream.npz")
    for stream in load(tmp_path / "stream.npz"), fragile.stream(state=half.state), half:
        assert_array_equal(stream.assimilate(rows[93:], NOISE).forecast(9), expected)
    batch = fragile.stream().ensemble(2, 0).assimilate(np.stack([rows + 1, rows]), NOISE)
    assert_array_equal(batch.forecast(9)[1], expected)


def test_a_sound_readout_is_kept(esn, truth):
    assert_array_equal(esn.stream().assimilate(truth[:9], NOISE).network().Wout, esn.Wout)


def test_a_column_with_huge_noise_is_ignored(esn, truth):
    rows = measured(truth)
    rows[:, 2] += 30
    assert filter_error(esn.stream(), rows, truth, [NOISE, NOISE, 1e6]) < NOISE
    assert filter_error(esn.stream(), rows, truth) > 3 * NOISE


def test_exact_measurements(esn, truth):
    assert filter_error(esn.stream(), truth, truth, noise=0) < 0.01


@pytest.mark.parametrize("denoise", [False, True])
def test_the_default_noise_is_that_of_the_network(denoise):
    case = case_of("plain", denoise)
    rows, noise = case.rows[160:220], case.esn.measurement_noise
    expected = case.stream().assimilate(rows, noise).forecast(5)
    assert_allclose(case.stream().assimilate(rows).forecast(5), expected, rtol=1e-9)


def test_a_denoising_network_observes_as_it_assimilates():
    case = case_of("plain", True)
    rows = case.rows[160:220]
    assert_array_equal(
        case.stream().assimilate(rows).forecast(5), case.stream().observe(rows).forecast(5)
    )


def test_noise_is_one_number_or_one_for_each_column():
    rows = case_of("plain", False).rows
    esn = small().train(pd.DataFrame(rows[:160], columns=["a", "b"]))

    def after(noise):
        return esn.stream().assimilate(rows[160:200], noise).forecast(3)

    assert_array_equal(after([0.1, 0.1]), after(0.1))
    assert_array_equal(after(pd.Series({"b": 0.5, "a": 0.1})), after([0.1, 0.5]))
    assert (after([0.5, 0.1]) != after([0.1, 0.5])).all()


def test_noise_is_in_the_units_of_the_data():
    case, shift, scale = case_of("plain", False), np.array([1e6, 0]), np.array([1e4, 1e-5])
    rows = shift + scale * case.rows
    stream = small().train(rows[:160]).stream().assimilate(rows[160:220], 0.1 * scale)
    expected = case.esn.stream().assimilate(case.rows[160:220], 0.1).forecast(9)
    assert_allclose((stream.forecast(9) - shift) / scale, expected, atol=1e-6)


def test_covariates_act_at_their_own_step():
    y, x = driven(400)
    stream = small().train(y[:300], x[:300]).stream()
    rows = with_noise(y, seed=1)[300:350]
    rows[-3:] = np.nan
    forecast = stream.assimilate(rows, 0.1, x[300:350]).forecast(5, x[350:])
    assert_allclose(forecast, y[350:355], atol=0.1, strict=True)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(steps=st.integers(1, 30), denoise=st.booleans())
def test_advancing_is_like_rows_without_measurements(kind, steps, denoise):
    case = case_of(kind, denoise)
    stride = case.esn.upsample
    gap, end = 200 + steps * stride, 200 + (steps + 1) * stride
    stream = case.stream().assimilate(case.rows[160:200], 0.1, case.exog(160, 200))
    other, rows = stream.copy(), case.rows[200:end].copy()
    rows[:-stride] = np.nan
    stream.advance(steps, exog=case.exog(200, gap))
    stream = pickle.loads(pickle.dumps(stream))
    stream.assimilate(rows[-stride:], 0.1, case.exog(gap, end))
    other.assimilate(rows, 0.1, case.exog(200, end))
    assert stream.steps == other.steps
    assert_array_equal(case.ahead(stream), case.ahead(other))


def test_it_starts_again_after_a_long_run():
    stream = case_of("lags and leak", True).esn.stream()
    stream.advance(1000)
    truth = waves(110, phase=1160)
    assert_allclose(
        stream.assimilate(with_noise(truth[:100]), 0.1).forecast(10), truth[100:], atol=0.3
    )


def test_an_ensemble_spreads_as_far_as_the_filter_errs(esn, truth):
    stream, rows, errors, spreads = esn.stream(), measured(truth), [], []
    for end in range(20, 1000, 20):
        draws = stream.assimilate(rows[end - 20 : end], NOISE).ensemble(50, 0).forecast(1)[:, 0]
        errors.append(draws.mean(axis=0) - truth[end])
        spreads.append(draws.std(axis=0))
    assert 0.5 < rms(spreads) / rms(errors) < 2


def test_an_ensemble_is_centred_seeded_and_wider_after_a_gap():
    case = case_of("plain", False)
    stream = case.stream().assimilate(case.rows[160:220], 0.02)
    draws = stream.ensemble(400, 0).forecast(1)[:, 0]
    assert_allclose(draws.mean(axis=0), stream.forecast(1)[0], atol=0.3 * draws.std(axis=0).max())
    assert_array_equal(stream.ensemble(400, 0).forecast(1)[:, 0], draws)
    assert (stream.ensemble(400, 0, seed=1).forecast(1)[:, 0] != draws).all()
    stream.assimilate(np.full((10, 2), np.nan), 0.02)
    assert rms(stream.ensemble(400, 0).forecast(1).std(axis=0)) > 1.5 * rms(draws.std(axis=0))


def test_exact_rows_end_the_uncertainty():
    case = case_of("plain", False)
    stream = case.stream().assimilate(case.rows[160:200], 0.1).observe(case.rows[200:210])
    assert_array_equal(stream.ensemble(2, 0).forecast(3), [stream.forecast(3)] * 2)


@pytest.mark.parametrize("noise", [-1, np.nan, np.inf, [0.1, -0.1], [0.1, np.nan], [0.1] * 3])
@pytest.mark.parametrize("rows_before", [0, 20])
def test_bad_noise_leaves_the_stream_as_it_was(noise, rows_before):
    case = case_of("plain", False)
    stream = case.stream().assimilate(case.rows[160 : 160 + rows_before], 0.1)
    before = pickle.dumps(stream.state)
    with pytest.raises(ValueError, match="noise"):
        stream.assimilate(case.rows[180:200], noise)
    assert pickle.dumps(stream.state) == before


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_damaged_file(spoil, tmp_path):
    stream = case_of("plain", False).stream().assimilate([10, 10], 0.1)
    saved = arrays_of(stream, tmp_path / "stream.npz")
    keys = [key for key in saved if key.startswith("stream_filter")]
    assert_refused(tmp_path / "stream.npz", saved, keys, spoil)
