"""What must not change a forecast, and shared patches on a field of another size."""

import numpy as np
import pandas as pd
import pytest
from fields.reference import (
    KINDS,
    RINGS,
    SHARED,
    Reference,
    field,
    rows_for,
    trained,
    untrained,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

kinds, rings, seeds = st.sampled_from(list(KINDS)), st.sampled_from(RINGS), st.integers(1, 99)


@given(kind=rings, patches=st.integers(-12, 12), seed=seeds)
def test_a_shifted_ring_has_the_shifted_forecast(kind, patches, seed):
    esn, history = trained(kind), field(40, seed=seed)
    shift = patches * esn.patch_size
    expected = np.roll(esn.forecast(20, history), shift, 1)
    assert_array_equal(esn.forecast(20, np.roll(history, shift, 1)), expected)


@settings(max_examples=12)
@given(down=st.integers(0, 2), across=st.sampled_from([0, 2]), seed=seeds)
def test_a_shifted_torus_has_the_shifted_forecast(down, across, seed):
    esn, history = trained("torus"), field(40, seed=seed)
    order = np.roll(np.arange(12).reshape(3, 4), (down, across), (0, 1)).ravel()
    assert_array_equal(esn.forecast(20, history[:, order]), esn.forecast(20, history)[:, order])


@pytest.mark.parametrize("kind", RINGS)
def test_training_on_a_shifted_ring_gives_the_same_readout(kind):
    assert_allclose(
        untrained(kind).train(np.roll(field(), 4, 1)).Wout, trained(kind).Wout, atol=1e-6
    )


@given(kind=rings, copies=st.integers(2, 9), seed=seeds)
def test_a_tiled_history_gives_the_tiled_forecast(kind, copies, seed):
    esn, history = trained(kind), field(40, seed=seed)
    tiled, expected = np.tile(history, copies), np.tile(esn.forecast(20, history), copies)
    assert_allclose(esn.forecast(20, tiled), expected, atol=1e-10)
    assert_array_equal(esn.resized(12 * copies).forecast(20, tiled), esn.forecast(20, tiled))
    assert_array_equal(esn.stream(tiled).advance(20), esn.forecast(20, tiled))
    assert_allclose(esn.predict(tiled), np.tile(esn.predict(history), copies), atol=1e-10)


@pytest.mark.parametrize("kind", RINGS)
def test_a_tiled_state_steps_alike_on_a_doubled_ring(kind, rng):
    esn, doubled = trained(kind), trained(kind).resized(24)
    rows, r = rng.normal(10, 1, (max(esn.lags), 12, 2)), rng.uniform(-1, 1, (esn.N_r, 2))
    results = doubled.step(doubled.outputs_to_inputs(np.tile(rows, (2, 1))), np.tile(r, (2, 1)))
    for result, expected in zip(results, esn.step(esn.outputs_to_inputs(rows), r), strict=True):
        assert_allclose(result, np.tile(expected, (2, 1)), atol=1e-12)


def test_a_tiled_torus_gives_the_tiled_forecast():
    def tiled(rows):
        return np.tile(rows.reshape(-1, 3, 4), (2, 3)).reshape(len(rows), -1)

    esn, history = trained("torus"), field(40, seed=1)
    larger = esn.resized((6, 12))
    assert (larger.grid_shape, larger.N_dim, larger.N_patches) == ((6, 12), 72, 36)
    assert_allclose(larger.forecast(9, tiled(history)), tiled(esn.forecast(9, history)), atol=1e-10)


@pytest.mark.parametrize("kind", SHARED)
@pytest.mark.parametrize("sites", [6, 18])
def test_a_resized_network_follows_the_equations(kind, sites):
    esn, before = trained(kind), trained(kind).forecast(5)
    other = esn.resized((sites // 2 + 1, 4) if kind == "torus" else sites)
    history = field(40, other.N_dim)
    assert_array_equal(other.Wout, esn.Wout)
    assert_allclose(other.forecast(4, history), Reference(other).forecast(4, history), atol=1e-9)
    assert other.measurement_noise.shape == (other.N_dim,)
    assert f"{other.N_patches} patch" in other.training_summary()
    with pytest.raises(ValueError, match="history"):
        other.forecast(1)
    assert_array_equal(esn.forecast(5), before)


def test_a_resized_network_trains_again_at_its_size():
    longer = field(sites=18)
    assert_array_equal(trained().resized(18).train(longer).Wout, untrained().train(longer).Wout)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        pd.DataFrame,
        np.asfortranarray,
        lambda rows: rows[None],
        lambda rows: [rows],
        lambda rows: [rows.tolist()],
        lambda rows: (pd.DataFrame(rows),),
        list,
    ],
)
def test_a_longer_ring_in_any_form(form):
    esn, history = trained(), field(40, 18)
    assert_array_equal(np.squeeze(esn.forecast(5, form(history))), esn.forecast(5, history))


def test_rings_of_several_sizes_take_turns():
    esn = trained().copy()
    for sites in 18, 24, 12, 18:
        history = field(40, sites)
        assert_array_equal(esn.forecast(5, history), esn.resized(sites).forecast(5, history))
    esn.Wout = 0.99 * esn.Wout
    assert_array_equal(esn.forecast(5, history), esn.resized(18).forecast(5, history))
    assert (esn.N_dim, esn.forecast(1).shape) == (12, (1, 12))


def test_a_longer_ring_with_covariates_and_parameters(rng):
    exog, history = rng.normal(size=(300, 1)), field(40, seed=1)
    esn = untrained(input_parameters=[[2.0]], lags=[1, 2]).train(field(), exog)
    expected = np.tile(esn.forecast(5, history, exog[40:45], exog[:40]), 2)
    assert_allclose(esn.forecast(5, np.tile(history, 2), exog[40:45], exog[:40]), expected)


def test_a_longer_ring_resumes_from_its_state_and_has_exponents():
    esn, history = trained(), np.tile(field(40), 2)
    stream = esn.stream(history)
    assert_array_equal(esn.stream(state=stream.state).advance(9), stream.advance(9))
    assert stream.network().N_dim == 24
    count = esn.N_r + 13
    exponents = esn.lyapunov_exponents(count, 20, history)
    assert_array_equal(exponents, esn.resized(24).lyapunov_exponents(count, 20, history))


def test_a_change_spreads_no_faster_than_the_halo():
    esn, history = trained(), np.tile(field(40), 4)
    changed = history.copy()
    changed[-1, 24] += 0.1
    differs = esn.forecast(5, changed) != esn.forecast(5, history)
    for step, row in enumerate(differs, 1):
        assert_array_equal(np.flatnonzero(row), np.arange(24 - 2 * step, 26 + 2 * step))


@given(kind=kinds, cuts=st.lists(st.integers(0, 40), max_size=4), seed=seeds)
def test_cuts_of_a_run_change_no_bit(kind, cuts, seed):
    esn, rows = trained(kind), rows_for(kind, 70, seed)
    stream, cuts = esn.stream(rows[:30]), sorted(cuts)
    for part in filter(len, np.split(rows[30:], cuts)):
        stream.observe(part)
    parts = [stream.advance(steps) for steps in np.diff([0, *cuts, 40]).tolist()]
    assert_array_equal(np.concatenate(parts), esn.forecast(40, rows))


@given(kind=kinds, members=st.integers(1, 19), dtype=st.sampled_from(["float64", "float32"]))
def test_a_batch_has_the_bits_of_its_members(kind, members, dtype):
    esn = trained(kind, dtype=dtype)
    histories = [rows_for(kind, 30 + seed % 3, seed) for seed in range(members)]
    assert_array_equal(esn.forecast(9, histories), [esn.forecast(9, each) for each in histories])


@pytest.mark.parametrize("kind", ["ring", "own", "nvar ring"])
def test_threads_change_no_bit(kind, rng):
    rows, results = np.tile(field(150, noise=0), 8) + rng.normal(0, 0.02, (150, 96)), []
    for threads in 1, 2, 3:
        esn = untrained(kind, N_units=0 if "nvar" in kind else 70, n_threads=threads).train(rows)
        batch = esn.forecast(20, np.stack([rows[:60], rows[60:120], rows[90:]]))
        filtered = esn.stream(rows[:60]).assimilate(rows[60:62], 0.05).forecast(2)
        results.append([esn.Wout, esn.forecast(50), esn.predict(rows), batch, filtered])
    for first, *others in zip(*results, strict=True):
        assert_array_equal(others, [first, first])


@settings(max_examples=40)
@given(kind=kinds, power=st.integers(-6, 6), offset=st.sampled_from([0, -100, 100]))
def test_a_change_of_units_changes_only_the_units(kind, power, offset):
    scale = 10.0**power
    if kind not in SHARED:
        scale = scale * np.geomspace(1, 1000, trained(kind).N_dim)
    esn = untrained(kind).train((rows_for(kind) + offset) * scale)
    assert_allclose(esn.forecast(10) / scale - offset, trained(kind).forecast(10), atol=1e-7)
