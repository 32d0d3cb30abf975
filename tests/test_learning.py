"""`Stream.learn`: recursive least squares on a stream's own readout."""

import pickle

import numpy as np
import pytest
from echocast import DivergenceError, load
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
from support import reference_run, svd_ridge, waves


@pytest.fixture(scope="module")
def case():
    return case_of("plain", False)


def faster(rows):
    """Another regime: the same range at twice the pace."""
    return with_noise(waves(2 * rows)[::2], 0.01)


def error_on(stream, rows, exog=None):
    return rms(stream.track(rows, exog) - rows)


def ridge_fit(esn, rows, exog=None, parameters=()):
    """The readout for all rows after the washout, about the mean of the training rows."""
    features = reference_run(esn, rows, exog=exog, parameters=parameters)[0]
    targets = np.arange(esn.N_wash + max(esn.lags), len(rows))
    mean = rows[:160].mean(axis=0)
    Wout = svd_ridge(features[targets - 1], rows[targets] - mean, esn.tikh)
    Wout[-1] += mean
    return Wout


class TestLearning(SameNumbers):
    method, options = "learn", (("forgetting", 0.99),)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "upsampled"])
@settings(max_examples=3)
@given(end=st.integers(161, 400))
def test_it_equals_the_ridge_fit_to_all_rows(kind, end):
    case = case_of(kind, False)
    stream = case.esn.stream().learn(case.rows[160:end], exog=case.exog(160, end))
    parameters = [0.5] if kind == "driven" else []
    expected = ridge_fit(case.esn, case.rows[:end], case.covariates, parameters)
    assert_allclose(stream.network().Wout, expected, atol=1e-4 if kind == "float32" else 1e-8)


def test_a_row_with_nan_is_not_learned(case):
    stream = case.esn.stream().learn(case.rows[160:200])
    Wout = stream.network().Wout
    stream.learn([[50, np.nan], [np.nan, np.nan], [np.nan, -50]], 0.5)
    assert stream.steps == 43
    assert_array_equal(stream.network().Wout, Wout)


def test_learning_goes_on_after_a_gap(case):
    rows = faster(500)
    rows[10:60] = rows[399] = np.nan
    streams = case.esn.stream().learn(rows[:400], 0.98), case.esn.stream().observe(rows[:400])
    learned, fixed = (error_on(stream, rows[400:]) for stream in streams)
    assert learned < 0.5 * fixed


def test_it_moves_the_stream_as_observe_does(case):
    learned = case.stream().learn(case.rows[160:250])
    esn = case.esn.copy()
    esn.Wout = learned.network().Wout
    assert_array_equal(learned.forecast(9), esn.forecast(9, case.rows[100:250]))


def test_an_unsettled_stream_learns_nothing_yet(case):
    stream = case.stream(160, 161)
    end = 160 + case.esn.rows_to_settle
    assert_allclose(stream.learn(case.rows[161:end]).network().Wout, case.esn.Wout, atol=1e-12)
    assert np.abs(stream.learn(case.rows[end]).network().Wout - case.esn.Wout).max() > 1e-6


@pytest.mark.parametrize(("denoise", "share"), [(False, 0.5), (True, 0.75)])
def test_forgetting_adapts_to_another_regime(denoise, share):
    esn, rows = case_of("plain", denoise).esn, faster(700)
    streams = esn.stream().learn(rows[:600], 0.98), esn.stream().observe(rows[:600])
    learned, fixed = (error_on(stream, rows[600:]) for stream in streams)
    assert learned < share * fixed


def test_it_adapts_sooner_with_forgetting_than_without():
    y, x = driven(700)
    esn = small().train(y[:300], x[:300])
    streams = [esn.stream().learn(y[300:600], forgetting, -x[300:600]) for forgetting in (0.98, 1)]
    quick, slow = (error_on(stream, y[600:], -x[600:]) for stream in streams)
    assert quick < 0.5 * slow


def test_a_new_effect_of_a_covariate_is_learned_at_its_own_step():
    y, x = driven(900)
    stream = small().train(y[:300], x[:300]).stream().learn(y[300:], 0.98, -x[300:])
    stream.observe(np.zeros(30), np.zeros(30))
    assert_allclose(stream.forecast(8, np.eye(8)[5]), [0, 0, 0, 0, 0, -2, -1, -0.5], atol=0.1)


@pytest.mark.parametrize("forgetting", [1, 0.99, 0.5])
@pytest.mark.parametrize("kind", ["plain", "float32"])
def test_a_long_constant_stretch_does_no_harm(kind, forgetting):
    case = case_of(kind, False)
    stream = case.esn.stream().learn(np.full((20_000, 2), 10.5), forgetting)
    assert_allclose(stream.forecast(1), 10.5, atol=0.01)
    assert np.abs(stream.network().Wout - case.esn.Wout).max() < 10
    errors = []
    for row in case.rows[:100]:
        errors.append(stream.forecast(1)[0] - row)
        stream.learn(row, forgetting)
    assert np.abs(errors).max() < 3
    assert rms(errors[50:]) < 0.3


@pytest.mark.parametrize("units", [39, 40, 41])
def test_an_ill_conditioned_start(units):
    """No penalty, a pure sine in two equal columns, and about as many rows as units."""
    rows = waves(400, 1).repeat(2, axis=1)
    stream = small(N_units=units, tikh=0).train(rows[:61]).stream().learn(rows[61:390])
    assert_allclose(stream.forecast(10), rows[390:], atol=1e-3)


def test_units_do_not_matter(case):
    shift, scale = np.array([1e6, 0]), np.array([1e4, 1e-5])
    rows = shift + scale * case.rows
    stream = small().train(rows[:160]).stream().learn(rows[160:], 0.98)
    expected = case.esn.stream().learn(case.rows[160:], 0.98).forecast(9)
    assert_allclose((stream.forecast(9) - shift) / scale, expected, atol=1e-6)


def test_forgetting_for_each_row(case):
    parts = case.stream().learn(case.rows[160:210], 0.9).learn(case.rows[210:260])
    whole = case.stream().learn(case.rows[160:260], [0.9] * 50 + [1] * 50)
    assert_array_equal(whole.forecast(5), parts.forecast(5))


def test_a_loaded_network_starts_from_its_trained_readout(case, tmp_path):
    case.esn.save(tmp_path / "model.npz")
    for esn in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(case.esn)):
        assert_allclose(esn.stream().learn(case.rows[:0]).network().Wout, case.esn.Wout, atol=1e-12)
        assert_allclose(
            esn.stream().learn(case.rows[160]).forecast(1), case.rows[161:162], atol=0.4
        )


def test_a_loaded_network_adapts(case, tmp_path):
    case.esn.save(tmp_path / "model.npz")
    rows, loaded = faster(700), [load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(case.esn))]
    errors = [error_on(esn.stream().learn(rows[:600], 0.98), rows[600:]) for esn in loaded]
    assert errors[0] == errors[1] < 0.5 * error_on(case.esn.stream(rows[:600]), rows[600:])


def test_a_network_is_saved_without_a_matrix_of_its_features(case, tmp_path):
    esn = small(N_units=300).train(case.rows)
    for each in esn, esn.stream().learn(case.rows[:50]).network():
        each.save(tmp_path / "model.npz")
        assert (tmp_path / "model.npz").stat().st_size < 2 * 300**2
        assert len(pickle.dumps(each)) < 2 * 300**2


def test_an_assigned_readout_is_the_start(case):
    esn = case.esn.copy()
    esn.Wout = case.esn.Wout * 0.999
    assert_allclose(esn.stream().learn(np.empty((0, 2))).network().Wout, esn.Wout, atol=1e-12)


@pytest.mark.parametrize("denoise", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_network_goes_on_from_where_the_stream_stands(kind, denoise, tmp_path):
    case = case_of(kind, denoise)
    stream = case.stream().learn(case.rows[160:260], 0.99, case.exog(160, 260))
    expected, esn = case.ahead(stream), stream.network()
    stream.learn(case.rows[260:300], 0.9, case.exog(260, 300))
    esn.save(tmp_path / "model.npz")
    assert esn.denoise is denoise
    assert_allclose(case.ahead(esn), expected, rtol=1e-5 if kind == "float32" else 1e-12)
    assert_array_equal(case.ahead(load(tmp_path / "model.npz")), case.ahead(esn), strict=True)


def test_the_network_keeps_the_parameters_of_the_stream():
    case = case_of("driven", False)
    stream = case.esn.stream(input_parameters=[0.7])
    stream.learn(case.rows[160:260], 0.99, case.exog(160, 260))
    assert_allclose(case.ahead(stream.network()), case.ahead(stream), rtol=1e-12)


def test_the_network_learns_on_where_the_stream_left_off(case):
    esn = case.esn.stream().learn(case.rows[160:250]).network()
    Wout = esn.stream().learn(case.rows[250:]).network().Wout
    assert_allclose(Wout, ridge_fit(case.esn, case.rows), atol=1e-8)


def test_each_member_has_a_network_of_its_own(case):
    rows = np.stack([case.rows[160:260], faster(100)])
    batch = case.esn.stream().ensemble(2, 0).learn(rows)
    with pytest.raises(ValueError, match=r"stream\[0\]\.network\(\)"):
        batch.network()
    for member, own in enumerate(rows):
        assert_array_equal(
            batch[member].network().Wout, case.esn.stream().learn(own).network().Wout
        )


def test_every_call_uses_the_learned_readout(case):
    stream = case.stream().learn(faster(200), 0.98)
    expected = stream.forecast(6)
    assert_array_equal(np.vstack(list(stream.copy().chunks(6, rows=4))), expected)
    assert_array_equal(stream.ensemble(2, 0).forecast(6), [expected] * 2)
    assert_array_equal(stream.copy().track([10, 10])[0], expected[0])
    assert_allclose(stream.assimilate([np.nan] * 2, 0.01).forecast(1)[0], expected[1], atol=0.05)


def test_a_readout_that_learned_to_blow_up_is_reported(case):
    growing = 10 + 1.05 ** np.arange(200.0)[:, None].repeat(2, axis=1)
    batch = case.esn.stream().ensemble(2, 0).learn(np.stack([case.rows[160:360], growing]))
    with pytest.raises(DivergenceError) as caught:
        batch.forecast(1000)
    assert caught.value.member == 1


def test_all_columns_are_needed():
    case = case_of("partly read", False)
    with pytest.raises(ValueError, match="learning needs all 2"):
        case.stream().learn(case.rows[160:200, 1:])


@pytest.mark.parametrize("forgetting", [0, -0.5, 1.001, np.nan, np.inf, [0.9] * 3, [0.9, 0]])
def test_bad_forgetting_leaves_the_stream_as_it_was(case, forgetting):
    stream = case.stream().learn(case.rows[160:200])
    before = pickle.dumps(stream.state)
    with pytest.raises(ValueError, match="forgetting must be above 0 and at most 1"):
        stream.learn(case.rows[200:202], forgetting)
    assert pickle.dumps(stream.state) == before


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_damaged_file(case, spoil, tmp_path):
    saved = arrays_of(case.stream().learn(case.rows[160:200]), tmp_path / "stream.npz")
    keys = [key for key in saved if key.startswith("stream_readout")]
    assert_refused(tmp_path / "stream.npz", saved, keys, spoil)


@pytest.mark.parametrize("name", ["of_member", "pivots", "floors", "sums", "counts"])
def test_a_file_with_impossible_values(case, name, tmp_path):
    saved = arrays_of(case.stream().learn(case.rows[160:200]), tmp_path / "stream.npz")
    keys = [f"stream_readout_{name}"]
    assert_refused(tmp_path / "stream.npz", saved, keys, lambda array: -1 - array)
