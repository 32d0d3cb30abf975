"""Streams of fields and of networks with feature maps."""

import numpy as np
import pytest
from fields.reference import (
    FIELDS,
    KINDS,
    MAPS,
    SHARED,
    Reference,
    field,
    rms,
    rows_for,
    trained,
    untrained,
)
from numpy.testing import assert_allclose, assert_array_equal

every_kind = pytest.mark.parametrize("kind", KINDS)
kinds_that_learn = pytest.mark.parametrize("kind", [*SHARED, *MAPS])


@every_kind
def test_track_gives_the_open_loop(kind):
    esn, rows = trained(kind), rows_for(kind, 60, seed=1)
    stream = esn.stream(rows[:40])
    assert_array_equal(stream.track(rows[40:]), esn.predict(rows)[39:-1])
    assert_array_equal(stream.forecast(5), esn.forecast(5, rows))


@every_kind
def test_the_prediction_stands_in_for_nan(kind, rng):
    esn, rows = trained(kind), rows_for(kind, 60, seed=1)
    gaps = np.where(rng.random(rows.shape) < 0.3, np.nan, rows)[40:]
    gaps[5:9] = gaps[-1] = np.nan
    filled = rows[:40]
    for row in gaps:
        filled = np.vstack([filled, np.where(np.isnan(row), esn.forecast(1, filled)[0], row)])
    stream = esn.stream(rows[:40]).observe(gaps)
    assert_allclose(stream.forecast(5), esn.forecast(5, filled), atol=1e-9)


@every_kind
def test_advance_and_chunks_give_the_forecast(kind):
    esn = trained(kind)
    expected, out = esn.forecast(60), np.empty((20, esn.N_dim))
    assert esn.stream().advance(60, every=3, out=out) is out
    assert_array_equal(out, expected[2::3])
    assert_array_equal(np.concatenate(list(esn.stream().chunks(60, 7, 2))), expected[1::2])


@every_kind
def test_an_ensemble_spreads_and_its_members_stand_alone(kind):
    esn = trained(kind)
    assert_array_equal(esn.stream().ensemble(3, 0).advance(9), [esn.forecast(9)] * 3)
    ensemble = esn.stream().ensemble(5, 0.01, noise=0.01)
    rows = ensemble.forecast(12)
    assert (rows.std(axis=0) > 0).all()
    assert rms(rows - esn.forecast(12)) < 0.3
    assert_array_equal(ensemble[3].forecast(12), rows[3])
    assert_array_equal(np.hstack([ensemble.advance(5), ensemble.advance(7)]), rows)


def test_each_site_has_noise_of_its_own():
    esn = trained()
    noise = esn.stream().ensemble(2000, 0, noise=0.1).advance(1)[:, 0] - esn.forecast(1)
    assert_allclose(np.cov((noise / (0.1 * esn.norm)).T), np.eye(12), atol=0.12)


@every_kind
def test_health_tells_a_sound_run_from_a_flat_one(kind):
    esn = trained(kind).copy()
    assert str(esn.stream().health(50)) == "healthy"
    flat = np.zeros(esn.Wout.shape)
    flat[-1] = 10
    esn.Wout = flat
    assert esn.stream().health(50).collapsed


@kinds_that_learn
def test_learning_is_the_ridge_solution_over_old_and_new_rows(kind):
    rows = rows_for(kind, 130)
    rows[80:] += 0.3
    esn = untrained(kind).train(rows[:80])
    before, reference, first = esn.Wout.copy(), Reference(esn), esn.N_wash + max(esn.lags)
    X = np.concatenate(reference.run(rows, 0)[0][first - 1 :])
    Y = np.concatenate(rows[first:, reference.patches])
    shift = esn.shift[: Y.shape[1]]
    expected = X @ np.linalg.solve(X.T @ X + esn.tikh * np.eye(X.shape[1]), X.T @ (Y - shift))
    stream = esn.stream().learn(rows[80:])
    assert_allclose(X @ stream.network().Wout, expected + shift, atol=1e-6)
    assert_allclose(stream.network().forecast(5), stream.forecast(5), atol=1e-10)
    assert_array_equal(esn.Wout, before)


@kinds_that_learn
@pytest.mark.parametrize("forgetting", [1, 0.97])
def test_cuts_of_learning_change_no_bit(kind, forgetting):
    esn, rows = trained(kind), rows_for(kind, 400)[300:]
    rows[20, 1] = np.nan
    whole, cut = esn.stream().learn(rows, forgetting), esn.stream()
    for part in np.split(rows, [1, 2, 21, 70]):
        cut.learn(part[0] if len(part) == 1 else part, forgetting)
    assert_array_equal(cut.forecast(5), whole.forecast(5))


def test_forgetting_follows_a_field_that_turns_round():
    esn, backwards = trained(), field(330, seed=1)[::-1]
    errors = [
        rms(esn.stream().learn(backwards[:320], forgetting).forecast(10) - backwards[320:])
        for forgetting in (1, 0.95)
    ]
    assert errors[1] < min(0.1, errors[0] / 3)


def test_members_learn_apart():
    esn, rows = trained(), np.stack([field(60, seed=1), field(60, seed=2)[::-1]])
    batch = esn.stream().ensemble(2, 0).learn(rows)
    assert_array_equal(batch.forecast(5), [esn.stream().learn(each).forecast(5) for each in rows])


def test_a_longer_ring_learns():
    esn, rows = trained(), np.tile(field(130, seed=1), 2)
    stream = esn.stream(rows[:40]).learn(rows[40:120])
    assert not np.array_equal(stream.network().Wout, esn.Wout)
    assert rms(stream.forecast(10) - rows[120:]) < 0.1


def test_own_patches_refuse_to_learn_and_stay_put():
    stream = trained("own").stream()
    for rows in field(5), field(1)[0]:
        with pytest.raises(ValueError, match=r"learn.*shared=True"):
            stream.learn(rows)
    assert stream.steps == 0
    assert_array_equal(stream.network().forecast(5), trained("own").forecast(5))


@every_kind
def test_assimilating_beats_taking_noisy_rows_as_exact(kind, rng):
    esn, truth = trained(kind), rows_for(kind, 360, noise=0)[300:]
    noisy, errors = truth + rng.normal(0, 0.4, truth.shape), []
    filtered, plain = esn.stream(), esn.stream()
    for row, following in zip(noisy, truth[1:], strict=False):
        pair = filtered.assimilate(row, 0.4), plain.observe(row)
        errors.append([stream.forecast(1)[0] - following for stream in pair])
    assert rms(np.array(errors)[20:, 0]) < 0.7 * rms(np.array(errors)[20:, 1])


@every_kind
def test_cuts_of_assimilation_change_no_bit(kind, rng):
    esn, rows = trained(kind), rows_for(kind, 312, noise=0.1)[300:]
    rows[rng.random(rows.shape) < 0.3] = np.nan
    whole, cut = esn.stream().assimilate(rows, 0.1), esn.stream()
    for part in rows[0], rows[1], rows[2:7], rows[7:]:
        cut.assimilate(part, 0.1)
    assert_array_equal(cut.forecast(5), whole.forecast(5))
    members = whole.ensemble(8, 0).forecast(1)
    assert (members.std(axis=0) > 0).all()
    assert rms(members - whole.forecast(1)) < 0.5


@pytest.mark.parametrize("kind", FIELDS)
def test_sites_that_are_never_measured_are_inferred(kind):
    esn, truth = trained(kind), field(365, noise=0)[300:]
    measured = truth[:60].copy()
    measured[:, 1::2] = np.nan
    stream = esn.stream().assimilate(measured, 0.05)
    assert rms(stream.forecast(5) - truth[60:]) < 0.2


def test_a_measurement_changes_only_nearby_sites():
    esn, rows = trained(), np.tile(field(45), 8)
    changed, forecasts = rows.copy(), []
    changed[-1, 48] += 0.5
    for each in rows, changed:
        forecasts.append(esn.stream(each[:40]).assimilate(each[40:], 0.2).forecast(1)[0])
    change = np.abs(forecasts[0] - forecasts[1])
    assert change[46:51].max() > 0.01
    assert max(change[:24].max(), change[72:].max()) < 1e-5


@pytest.mark.parametrize("kind", ["ring", "own", "nvar ring", "quadratic"])
def test_a_batch_assimilates_as_its_members_do(kind):
    esn = trained(kind, dtype="float32")
    rows = np.stack([rows_for(kind, 50, seed, noise=0.1) for seed in (1, 2)])
    batch = esn.stream(rows[:, :40]).assimilate(rows[:, 40:], 0.1)
    alone = [esn.stream(each[:40]).assimilate(each[40:], 0.1).forecast(3) for each in rows]
    assert_array_equal(batch.forecast(3), alone)


@pytest.mark.parametrize("kind", MAPS)
def test_feature_maps_denoise(kind):
    clean, noisy = rows_for(kind, 410, noise=0), rows_for(kind, 400, noise=0.3)
    esn = untrained(kind, denoise=True).train(noisy)
    assert esn.denoise
    assert_allclose(esn.measurement_noise, 0.3, rtol=0.3)
    assert rms(esn.smooth(noisy) - clean[:400]) < 0.2
    assert rms(esn.forecast(10) - clean[400:]) < 0.3
    assert rms(esn.predict(noisy)[100:] - clean[101:401]) < 0.25


@pytest.mark.parametrize("kind", ["ring", "own"])
def test_smooth_takes_the_noise_off_a_field(kind):
    noisy = field(150, 6, noise=0.3)
    smoothed = untrained(kind).train(noisy).smooth(noisy)
    assert rms(smoothed - field(150, 6, noise=0)) < 0.25
