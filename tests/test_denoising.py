"""Networks that are fitted to a series without its noise, their filters, and `smooth`."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from echocast import EchoStateNetwork, NotTrainedError, load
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
    with_gaps,
    with_noise,
)
from numpy.testing import assert_allclose, assert_array_equal
from support import network, waves

NOISE = np.array([0.8, 0.5, 1.2])
SEARCH = {"N_units": 40, "N_func_evals": 6, "n_threads": 1}


@pytest.fixture(scope="module")
def measured(lorenz):
    return with_noise(lorenz[:4000], NOISE)


@pytest.fixture(scope="module")
def esn(measured):
    return network(denoise=True, n_threads=1).train(measured[:1500])


@pytest.fixture(scope="module")
def plain(measured):
    return network(n_threads=1).train(measured[:1500])


@pytest.fixture(params=KINDS)
def case(request):
    return case_of(request.param, True)


class TestObserving(SameNumbers):
    method, denoises = "observe", (True,)


def test_the_default_search_denoises_noisy_rows_only(lorenz, measured):
    esn = EchoStateNetwork(**SEARCH)
    assert esn.denoise is None
    assert esn.train(measured[:1000]).denoise is True
    assert esn.train(lorenz[:1000]).denoise is False


@pytest.mark.parametrize(
    "keywords",
    [
        {"denoise": False},
        {"rho": 0.5, "sigma_in": 0.4, "tikh": 1e-4},
        {"hyperparameters_to_optimize": ["rho", "sigma_in", "tikh"]},
    ],
)
def test_it_stays_off(measured, keywords):
    search = {"N_units": 40} if "rho" in keywords else SEARCH
    assert EchoStateNetwork(**search, **keywords).train(measured[:1000]).denoise is False


def test_it_can_be_asked_for_with_a_named_search(measured):
    esn = EchoStateNetwork(**SEARCH, hyperparameters_to_optimize=["tikh"], denoise=True)
    assert esn.train(measured[:300]).denoise is True


def test_it_cannot_be_switched_after_training(esn):
    with pytest.raises(AttributeError, match=r"copy\(denoise=False\)"):
        esn.denoise = False
    assert not esn.copy(denoise=False).trained


def test_too_few_rows_to_learn_from():
    with pytest.raises(ValueError, match=r"at least 30 rows.*denoise=False"):
        small(denoise=True, N_wash=2).train(waves(20))


def test_the_noise_of_each_column_is_found(esn, plain):
    assert_allclose(esn.measurement_noise, NOISE, rtol=0.1)
    assert_allclose(plain.measurement_noise, NOISE, rtol=0.2)
    assert not esn.measurement_noise.flags.writeable
    assert_allclose(case_of("constant column", True).esn.measurement_noise, [0, 0.1], rtol=0.25)


def test_an_untrained_network_knows_no_noise():
    with pytest.raises(NotTrainedError):
        small().smooth(waves())
    with pytest.raises(NotTrainedError):
        _ = small().measurement_noise


def test_it_predicts_and_forecasts_the_truth_better(esn, plain, lorenz, measured):
    def errors(model):
        ends = range(2000, 3900, 50)
        forecasts = model.forecast(20, [measured[end - 200 : end] for end in ends])
        ahead = rms(forecasts - [lorenz[end : end + 20] for end in ends])
        return np.array([rms(model.predict(measured[2000:])[100:-1] - lorenz[2101:4000]), ahead])

    assert (errors(esn) < 0.7 * errors(plain)).all()


def test_units_do_not_matter():
    case, shift, scale = case_of("plain", True), np.array([1e6, 0]), np.array([1e4, 1e-5])
    rows = shift + scale * case.rows
    esn = case.esn.copy().train(rows[:160])
    assert_allclose(esn.measurement_noise / scale, case.esn.measurement_noise, rtol=1e-5)
    assert_allclose((esn.forecast(20) - shift) / scale, case.esn.forecast(20), atol=1e-5)
    assert_allclose((esn.smooth(rows) - shift) / scale, case.esn.smooth(case.rows), atol=1e-5)


def test_training_again_on_other_threads_gives_the_same(esn, measured):
    other = esn.copy(n_threads=3).train(measured[2000:2100]).train(measured[:1500])
    assert_array_equal(other.Wout, esn.Wout)
    assert_array_equal(other.forecast(20), esn.forecast(20))
    assert_array_equal(other.smooth(measured), esn.smooth(measured))


def test_covariates_act_at_their_own_step():
    y, x = driven(400)
    esn = small(denoise=True).train(with_noise(y, 0.3, seed=1)[:300], x[:300])
    forecast = esn.forecast(8, np.zeros(60), np.eye(8)[5], np.zeros(60))
    assert_allclose(forecast, [0, 0, 0, 0, 0, 2, 1, 0.5], atol=0.25)
    holed = y[300:].copy()
    holed[40:50] = np.nan
    assert_allclose(esn.smooth(holed, exog=x[300:])[40:50], y[340:350], atol=0.5)


def test_the_default_history_is_the_training_data(case):
    forecast = case.esn.forecast(8, exog=case.exog(0, 16))
    assert_array_equal(forecast, case.ahead(case.esn.stream()))
    given = case.ahead(case.esn.stream(case.rows[:160], case.exog(0, 160)))
    assert_array_equal(forecast, given)


@settings(max_examples=5)
@given(cut=st.integers(4, 50))
def test_a_history_is_like_observing_its_parts(case, cut):
    stream = case.stream(200, 200 + 2 * cut)
    stream.observe(case.rows[200 + 2 * cut : 300], case.exog(200 + 2 * cut, 300))
    whole = case.esn.forecast(8, case.rows[200:300], case.exog(0, 16), case.exog(200, 300))
    assert_array_equal(case.ahead(stream), whole, strict=True)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "upsampled"])
def test_track_gives_what_predict_does(kind):
    case = case_of(kind, True)
    predicted = case.esn.predict(case.rows[200:300], case.exog(200, 301))
    tracked = case.stream(200, 260).track(case.rows[260:300], case.exog(260, 300))
    assert_array_equal(tracked, predicted[59:-1], strict=True)


@settings(max_examples=10)
@given(cut=st.integers(1, 199))
def test_later_rows_change_no_prediction(esn, measured, cut):
    rows = measured[:200].copy()
    rows[cut:] += 3
    changed, expected = esn.predict(rows), esn.predict(measured[:200])
    assert_array_equal(changed[:cut], expected[:cut])
    assert (changed[cut] != expected[cut]).all()


def test_series_of_unequal_lengths_are_filtered_apart(esn, measured):
    segments = [measured[:300], 1000 * measured[300:400], measured[500:650], measured[700:1000]]
    for at, rows in enumerate(esn.predict(segments)):
        assert_array_equal(rows, esn.predict(segments[at]))


def test_a_history_must_be_whole(esn, measured):
    rows = measured[:200].copy()
    rows[150, 2] = np.nan
    with pytest.raises(ValueError, match="row 150, column 2"):
        esn.forecast(5, rows)


def test_columns_that_are_not_read_may_hold_anything():
    case = case_of("partly read", True)
    junk = case.rows * [-50, 1]
    expected = case.stream().observe(case.rows[160:200]).forecast(5)
    assert_array_equal(case.esn.stream(junk[100:160]).observe(junk[160:200]).forecast(5), expected)


def test_smoothing_removes_most_of_the_noise(esn, plain, lorenz, measured):
    """A network that learned no dynamics for it learns them from the rows."""
    for model in esn, plain:
        errors = model.smooth(measured[2000:]) - lorenz[2000:4000]
        assert (errors.std(axis=0) < 0.5 * NOISE).all()


def test_smoothing_fills_gaps(esn, lorenz, measured):
    rows = with_gaps(measured[2000:3000], 0.2)
    rows[[0, -1]] = rows[300:320] = rows[600:650, 1] = np.nan
    given = rows.copy()
    errors = (esn.smooth(rows) - lorenz[2000:3000]) / NOISE
    assert rms(errors[np.isnan(rows)]) < 0.7
    assert np.abs(errors).max() < 4
    assert_array_equal(rows, given)


def test_smoothing_every_kind(case):
    smoothed = case.esn.smooth(with_gaps(case.rows), exog=case.covariates)
    assert smoothed.shape == case.rows.shape
    truth = np.where(np.ptp(case.rows, axis=0), waves(400), 7)
    assert rms(smoothed - truth) < rms(case.rows - truth)


@settings(max_examples=15)
@given(rows=st.integers(1, 40), share=st.sampled_from([0, 0.5, 1]), stride=st.booleans())
def test_smoothing_takes_any_length_and_any_gaps(rows, share, stride):
    case = case_of("upsampled" if stride else "plain", True)
    smoothed = case.esn.smooth(with_gaps(case.rows[:rows], share))
    assert smoothed.shape == (rows, 2)
    assert np.abs(smoothed - 10).max() < 10


def test_segments_are_smoothed_apart(esn, measured):
    segments = [measured[:300], measured[1000:1020], measured[2000:2300]]
    alone = [esn.smooth(rows) for rows in segments]
    for smoothed, expected in zip(esn.smooth(segments), alone, strict=True):
        assert_array_equal(smoothed, expected, strict=True)
    assert_array_equal(esn.smooth(np.stack(segments[::2])), np.stack(alone[::2]), strict=True)


def test_segments_with_parameters_of_their_own():
    time = np.arange(200)[:, None]
    truth = [np.sin(time[:rows] * pace + [0, 1.5]) for rows, pace in [(200, 0.2), (150, 0.4)]]
    segments = [with_noise(rows, seed=len(rows)) for rows in truth]
    esn = small(denoise=True, input_parameters=[[0.2, 0.4]]).train(segments)
    both = esn.smooth(segments)
    assert rms(np.vstack(both) - np.vstack(truth)) < 0.05
    assert_array_equal(esn.smooth(segments[1], input_parameters=[0.4]), both[1])
    assert rms(esn.smooth(segments[1], input_parameters=[0.2]) - truth[1]) > 0.1
    assert esn.forecast(3).shape == (2, 3, 2)


def test_one_column_in_any_shape():
    truth = waves(300, 1)[:, 0]
    rows = with_noise(truth)
    esn = small(denoise=True).train(rows)
    smoothed = esn.smooth(rows)
    assert rms(smoothed - truth) < 0.06
    assert_array_equal(esn.smooth(rows[:, None]), smoothed[:, None], strict=True)
    for same in pd.Series(rows), rows.tolist(), rows.astype(">f8"):
        assert_array_equal(esn.smooth(same), smoothed, strict=True)
    assert_array_equal(esn.smooth([rows, rows[:50]])[0], smoothed, strict=True)


def test_smoothing_matches_columns_by_name():
    case = case_of("plain", True)
    table = pd.DataFrame(case.rows, columns=["a", "b"])
    esn = case.esn.copy().train(table[:160])
    assert_array_equal(esn.smooth(table[["b", "a"]]), case.esn.smooth(case.rows))


def test_smoothing_refuses_bad_rows(esn, measured):
    rows = measured[:100].copy()
    rows[7, 1] = np.inf
    with pytest.raises(ValueError, match="row 7, column 1"):
        esn.smooth(rows)
    with pytest.raises(ValueError, match=r"\.T"):
        esn.smooth(measured.T)
    with pytest.raises(ValueError, match="Pass exog="):
        case_of("driven", True).esn.smooth(waves())


def test_smoothing_needs_only_a_few_copies_of_the_data():
    esn, rows = case_of("plain", True).esn, with_noise(waves(20_000))
    tracemalloc.start()
    try:
        esn.smooth(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * rows.nbytes


def test_the_network_comes_back_whole(case, tmp_path):
    esn, rows, exog = case.esn, case.rows[200:300], case.exog(200, 300)
    esn.save(tmp_path / "model.npz")
    for other in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(esn)), copy.deepcopy(esn):
        assert other.denoise is True
        assert_array_equal(other.measurement_noise, esn.measurement_noise)
        assert_array_equal(other.smooth(rows, exog), esn.smooth(rows, exog))
        assert_array_equal(other.predict(rows, exog), esn.predict(rows, exog))
        tracked = [each.stream().track(rows, exog) for each in (other, esn)]
        assert_array_equal(*tracked, strict=True)


@pytest.mark.parametrize("denoise", [None, True, False])
def test_an_untrained_network_keeps_the_setting(denoise, tmp_path):
    small(denoise=denoise).save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").denoise is denoise


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_damaged_file(spoil, tmp_path):
    saved = arrays_of(case_of("plain", True).esn, tmp_path / "model.npz")
    keys = [key for key in saved if key.startswith(("errors", "smoother", "end_filter"))]
    assert_refused(tmp_path / "model.npz", saved, keys, spoil)


def test_a_file_with_negative_noise(tmp_path):
    saved = arrays_of(case_of("plain", True).esn, tmp_path / "model.npz")
    keys = ["errors", "smoother_variances", "end_filter_errors"]
    assert_refused(tmp_path / "model.npz", saved, keys, np.negative)


@pytest.fixture(scope="module")
def fragile():
    """Its own readout multiplies a jump by thousands."""
    sine = with_noise(np.sin(np.arange(1500) / 5), 0.2)
    keywords = {"N_units": 60, "rho": 0.3, "sigma_in": 0.1, "tikh": 1e-12}
    return network(**keywords, denoise=True).train(sine[:1200]), sine[1200:]


@pytest.mark.parametrize("since", [1, 4, 20, 150])
def test_a_jump_in_the_level_gives_a_tame_forecast_by_any_route(fragile, since, tmp_path):
    esn, rows = fragile
    jumped = rows + 3 * (np.arange(len(rows)) >= len(rows) - since)
    expected = esn.forecast(300, jumped)
    assert np.abs(expected).max() < 8
    stream = esn.stream(jumped[:100])
    for row in jumped[100:]:
        stream.observe(row)
    assert_array_equal(stream.forecast(300), expected)
    assert_array_equal(stream.advance(250), expected[:250])  # by when the filter has ended
    stream.save(tmp_path / "stream.npz")
    for other in stream, load(tmp_path / "stream.npz"), esn.stream(state=copy.copy(stream.state)):
        assert_array_equal(other.forecast(50), expected[250:])
    both = esn.forecast(300, np.stack([rows, jumped])[..., None])[..., 0]
    assert_array_equal(both, [esn.forecast(300, rows), expected])


def test_its_own_readout_returns_once_the_rows_are_as_usual(fragile):
    esn, rows = fragile
    stream = esn.stream(rows[:50] + 3).observe(rows[50:])
    assert rms(stream.forecast(60) - np.sin(np.arange(1500, 1560) / 5)) < 0.1


@pytest.mark.parametrize("gap", [np.s_[:200], np.s_[300:1100], np.s_[-300:]])
def test_a_long_gap_is_filled_with_values_of_the_usual_size(esn, measured, lorenz, gap):
    rows = measured[2000:3500].copy()
    rows[gap] = np.nan
    smoothed, is_known = esn.smooth(rows), ~np.isnan(rows)
    assert np.abs(smoothed).max() < 1.2 * np.abs(measured).max()
    assert rms((smoothed - lorenz[2000:3500])[is_known]) < 0.3 * NOISE.mean()


def test_rows_that_the_dynamics_do_not_fit_stay_near_their_measurements(esn, measured, lorenz):
    assert rms(esn.smooth(2 * measured[2000:]) - 2 * lorenz[2000:4000]) < 3 * NOISE.mean()
    spiked = measured[2000:].copy()
    spiked[500, 0] = 300
    errors = np.delete(esn.smooth(spiked) - lorenz[2000:4000], np.s_[490:510], axis=0)
    assert rms(errors) < 0.3 * NOISE.mean()


def test_the_default_search_leaves_short_segments_as_they_are(measured):
    esn = EchoStateNetwork(**SEARCH, N_wash=5).train(measured[:1000].reshape(40, 25, 3))
    assert esn.denoise is False
