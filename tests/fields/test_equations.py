"""Fields and feature maps against the reference and finite differences."""

import numpy as np
import pytest
from echocast import EchoStateNetwork
from echocast.dynamics import lorenz63
from fields.reference import (
    FIELDS,
    KINDS,
    NVAR,
    Reference,
    field,
    rms,
    rows_for,
    trained,
    untrained,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import svd_ridge

every_kind = pytest.mark.parametrize("kind", KINDS)


def point(esn, rng, members=1):
    u = esn.shift[:, None] + esn.norm[:, None] * rng.normal(size=(esn.N_dim_in, members))
    return u, rng.uniform(-0.8, 0.8, (esn.N_r, members))


def differences(esn, u, r):
    """Of [prediction; next r] by [u; r], for one member."""
    at, size = np.vstack([u, r]), len(u)
    sides = [at + sign * 1e-5 * np.eye(len(at)) for sign in (1, -1)]
    above, below = (np.vstack(esn.step(side[:size], side[size:])) for side in sides)
    return (above - below) / 2e-5


@pytest.mark.parametrize(
    ("kind", "patches", "Win", "Wout"),
    [
        ("ring", 6, (15, 7), (22, 2)),
        ("own", 6, (15, 7), (22, 12)),
        ("own line", 3, (15, 17), (32, 12)),
        ("torus", 6, (15, 13), (28, 2)),
        ("bounded ring", 6, (15, 7), (16, 2)),
        ("nvar ring", 6, (0, 7), (28, 2)),
        ("squared", 1, (15, 6), (21, 5)),
        ("quadratic", 1, (15, 6), (36, 5)),
        ("nvar", 1, (0, 11), (66, 5)),
    ],
)
def test_shapes_and_keywords(kind, patches, Win, Wout):
    esn = trained(kind)
    assert (esn.N_patches, esn.N_r) == (patches, patches * esn.N_units)
    assert (esn.Win.shape, esn.Wout.shape, esn.W.shape) == (Win, Wout, (Win[0], Win[0]))
    assert esn.shift.shape == esn.norm.shape == (esn.N_dim_in,)
    for name, value in KINDS[kind].items():
        assert_array_equal(getattr(esn, name), value)


@every_kind
def test_open_and_closed_loops(kind, kernels):
    esn, history = untrained(kind).train(rows_for(kind)), rows_for(kind, 40, seed=1)
    expected, first = Reference(esn).run(history, 10)[1], esn.rows_to_settle - 1
    assert_allclose(esn.predict(history)[first:], expected[first:40], atol=1e-10)
    assert_allclose(esn.forecast(10, history), expected[39:], atol=1e-9)


@settings(max_examples=40)
@given(
    axes=st.lists(
        st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(0, 2), st.booleans()),
        min_size=1,
        max_size=2,
    ),
    shared=st.booleans(),
    units=st.sampled_from([1, 2, 7, 33]),
    features=st.sampled_from(["linear", "squared"]),
    members=st.sampled_from([1, 3]),
    with_input=st.booleans(),
)
def test_a_step_in_any_layout(axes, shared, units, features, members, with_input):
    count, patch, halo, periodic = map(np.array, zip(*axes, strict=True))
    grid, rng = count * patch, np.random.default_rng(0)
    halo = np.minimum(halo, (grid - patch) // (1 + periodic))
    layout = {"patch_size": patch, "halo": halo, "periodic": periodic}
    layout = {name: each.squeeze().tolist() for name, each in layout.items()}
    layout["grid_shape"] = grid.tolist() if len(grid) > 1 else None
    esn = untrained(
        **layout, shared=shared, N_units=units, readout_features=features, readout_input=with_input
    )
    esn.train(rng.normal(size=(80, grid.prod())))
    u, r = point(esn, rng, members)
    predictions, states = esn.step(u, r)
    for at in range(members):
        prediction, state, _ = Reference(esn).step(u[:, at], r[:, at])
        assert_allclose(predictions[:, at], prediction, atol=1e-11)
        assert_allclose(states[:, at], state, atol=1e-13)


@every_kind
def test_the_readout_is_the_ridge_solution_over_all_segments(kind):
    segments = [rows_for(kind, 70), rows_for(kind, 50, seed=1) + 0.5]
    esn = untrained(kind, tikh=0.3).train(segments)
    reference, first = Reference(esn), esn.N_wash + max(esn.lags)
    X = np.concatenate([reference.run(rows, 0)[0][first - 1 :] for rows in segments])
    Y = np.concatenate([rows[first:] for rows in segments]) - esn.shift[: esn.N_dim]
    Y = Y[:, reference.patches]
    if esn.shared:
        expected = svd_ridge(np.concatenate(X), np.concatenate(Y), 0.3)
    else:
        expected = np.empty(esn.Wout.shape)
        for at, patch in enumerate(reference.patches):
            expected[:, patch] = svd_ridge(X[:, at], Y[:, at], 0.3)
    expected[-1] += esn.shift[: expected.shape[1]]
    assert_allclose(esn.Wout, expected, atol=1e-8)


def test_shared_patches_share_their_scaling():
    rows = field() * np.linspace(1, 2, 12)
    shared, own = untrained("ring").train(rows), untrained("own").train(rows)
    assert_allclose(shared.shift, rows.mean())
    assert_allclose(shared.norm, rows.std())
    assert_allclose(own.shift, rows.mean(axis=0))
    assert_allclose(own.norm, rows.std(axis=0))


@every_kind
def test_step_by_step_is_the_forecast(kind):
    esn, history = trained(kind), rows_for(kind, 40, seed=1)
    longest, r = max(esn.lags), np.zeros((esn.N_r, 1))
    rows = [history[0]] * (longest - 1) + list(history)
    for end in range(longest, longest + 49):
        latest = np.array(rows[end - longest : end])[..., None]
        prediction, r = esn.step(esn.outputs_to_inputs(latest if longest > 1 else latest[0]), r)
        if end == len(rows):
            rows.append(prediction[:, 0])
    assert_allclose(rows[-10:], esn.forecast(10, history), atol=1e-10)


@every_kind
def test_covariates_and_parameters_reach_every_patch(kind, rng):
    rows, exog = [rows_for(kind, 150, seed) for seed in (0, 1)], rng.normal(size=(2, 150, 2))
    esn = untrained(kind, input_parameters=[[1.0, 3.0]]).train(rows, exog)
    history, known = rows_for(kind, 40, seed=2), exog[0, :46]
    forecasts = esn.forecast(6, history, known[40:], known[:40], [[1.5, 2.5]])
    for forecast, value in zip(forecasts, [1.5, 2.5], strict=True):
        assert_allclose(forecast, Reference(esn).forecast(6, history, known, [value]), atol=1e-9)
    u, r = point(esn, rng)
    assert_allclose(esn.jacobian(u, r, with_state=True), differences(esn, u, r), atol=1e-7)


@every_kind
def test_the_jacobian_is_the_finite_difference(kind, rng):
    esn = trained(kind)
    u, r = point(esn, rng, 3)
    whole = np.dstack([differences(esn, u[:, [at]], r[:, [at]]) for at in range(3)])
    assert_allclose(esn.jacobian(u, r, with_state=True), whole, atol=1e-7)
    assert_allclose(esn.jacobian(u, r), whole[: esn.N_dim, : esn.N_dim_in], atol=1e-7)
    assert_allclose(esn.jacobian(u[:, :1], r[:, :1]), esn.jacobian(u, r)[..., 0], atol=1e-13)


@pytest.mark.parametrize("kind", FIELDS)
def test_a_site_depends_on_its_window_and_nothing_else(kind, rng):
    esn = trained(kind)
    reference, reads = Reference(esn), np.zeros((12, 12), bool)
    for window, patch in zip(reference.windows, reference.patches, strict=True):
        reads[np.ix_(patch, [at for at in window if at is not None])] = True
    assert_array_equal(esn.jacobian(*point(esn, rng)) != 0, np.tile(reads, len(esn.lags)))


@every_kind
def test_lyapunov_exponents_follow_the_jacobians(kind):
    esn = untrained(kind, lags=[1], dt=0.5, **{"leak_rate": 0.5} if "nvar" not in kind else {})
    esn.train(rows_for(kind))
    stream, columns = esn.stream(), esn.N_dim
    u, r = rows_for(kind)[-1][:, None], stream.state.reservoir.T
    tangents, logs = np.random.default_rng(0).normal(size=(columns + esn.N_r, 3)), []
    for _ in range(600):
        tangents, growth = np.linalg.qr(esn.jacobian(u, r, with_state=True) @ tangents)
        logs.append(np.log(np.abs(np.diag(growth))))
        u, r = esn.step(u, r)
    expected = np.sort(np.mean(logs[60:], axis=0))[::-1] / 0.5
    assert_allclose(esn.lyapunov_exponents(3, 600), expected, atol=0.02)


def test_the_spectrum_of_a_linear_ring_is_that_of_its_matrix():
    esn = untrained("nvar ring", patch_size=1, halo=1, lags=[1, 2], dt=0.1).train(field(sites=5))
    Wout = np.zeros(esn.Wout.shape)
    Wout[:6, 0] = esn.norm[0] * np.array([0.2, 0.5, 0.1, 0.05, -0.2, 0])
    Wout[-1] = esn.shift[0]
    esn.Wout = Wout
    same = np.eye(5)
    left, right = np.roll(same, -1, 1), np.roll(same, 1, 1)
    top = [0.2 * left + 0.5 * same + 0.1 * right, 0.05 * left - 0.2 * same]
    rates = np.log(np.abs(np.linalg.eigvals(np.block([top, [same, 0 * same]])))) / 0.1
    assert_allclose(esn.lyapunov_exponents(10, 3000), np.sort(rates)[::-1], atol=0.02)


@every_kind
def test_an_assigned_readout_is_used(kind, rng):
    esn, history = trained(kind).copy(), rows_for(kind, 60, seed=1)
    esn.Wout = Wout = esn.Wout * rng.uniform(0.99, 1.01, esn.Wout.shape)
    assert_array_equal(esn.Wout, Wout)
    assert_allclose(esn.forecast(5, history), Reference(esn).forecast(5, history), atol=1e-9)
    with pytest.raises(ValueError, match=rf"Wout.*\({len(Wout)}, {Wout.shape[1]}\)"):
        esn.Wout = np.tile(Wout, 2)


@every_kind
def test_float32_is_close_to_float64(kind, rng):
    esn, history = trained(kind, dtype="float32"), rows_for(kind, 40, seed=1)
    forecast = esn.forecast(10, history)
    assert (forecast.dtype, esn.Wout.dtype) == (np.float32, np.float64)
    assert_allclose(forecast, Reference(esn).forecast(10, history), atol=1e-3)
    assert_allclose(forecast, trained(kind).forecast(10, history), atol=1e-2)
    u, r = point(esn, rng)
    assert_allclose(esn.jacobian(u, r), trained(kind).jacobian(u, r), atol=1e-2)


@every_kind
def test_upsample_steps_over_rows(kind):
    rows = rows_for(kind, 401)
    esn, thinned = untrained(kind, upsample=2).train(rows), untrained(kind).train(rows[::2])
    assert_allclose(esn.forecast(10), thinned.forecast(10), atol=1e-9)
    assert_allclose(esn.forecast(10, rows[:101]), thinned.forecast(10, rows[:101:2]), atol=1e-9)


@pytest.mark.parametrize("kind", ["ring", "own", "torus", "squared"])
@pytest.mark.parametrize("method", ["intrinsic_plasticity", "flow_control"])
def test_calibration_changes_the_reservoir_and_still_forecasts(kind, method, rng):
    esn = untrained(kind, calibration=(method, {"epochs": 1})).train(rows_for(kind))
    assert esn.gains.shape[-1] == esn.N_units
    assert not np.allclose(esn.Wout, trained(kind).Wout)
    assert rms(esn.forecast(10) - rows_for(kind, 310)[300:]) < 0.2
    u, r = point(esn, rng)
    assert_allclose(esn.jacobian(u, r, with_state=True), differences(esn, u, r), atol=1e-7)


@pytest.mark.parametrize(
    "keywords",
    [
        {"topology": ("erdos_renyi", {"p": 0.3}), "sparse": True},
        {"topology": ("erdos_renyi", {"p": 0.3}), "sparse": False},
        {"topology": "simple_cycle"},
        {"topology": np.outer(np.ones(15), np.linspace(-1, 2, 15))},
        {"feedback_initializer": np.random.default_rng(0).normal(size=(15, 6))},
        {"rho": 0},
        {"halo": 0},
        {"patch_size": 12, "halo": 0},
        {"halo": 5},
        {"halo": 10, "periodic": False},
    ],
)
def test_other_weights_and_extreme_windows(keywords):
    esn, history = untrained(**keywords).train(field()), field(60, seed=1)
    assert_allclose(esn.forecast(5, history), Reference(esn).forecast(5, history), atol=1e-9)
    if "feedback_initializer" in keywords:
        assert_array_equal(esn.Win[:, :-1], keywords["feedback_initializer"])


def test_an_nvar_recovers_the_henon_map():
    x = [0.1, 0.1]
    for _ in range(420):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    esn = EchoStateNetwork(**NVAR, lags=[1, 2], tikh=0).train(x[:400])
    assert_allclose(esn.forecast(15), x[400:415], atol=1e-8)
    exponents = esn.lyapunov_exponents(2, 20_000)
    assert exponents[0] == pytest.approx(0.419, abs=0.01)
    assert exponents.sum() == pytest.approx(np.log(0.3))


def test_a_local_nvar_recovers_a_lattice_of_logistic_maps(rng):
    rows = [rng.uniform(0.1, 0.9, 24)]
    for _ in range(130):
        mapped = 3.9 * rows[-1] * (1 - rows[-1])
        rows.append(0.85 * mapped + 0.1 * np.roll(mapped, 1) + 0.05 * np.roll(mapped, -1))
    esn = EchoStateNetwork(**NVAR, patch_size=1, halo=1, tikh=0).train(np.array(rows[:120]))
    assert_allclose(esn.forecast(11), rows[120:], atol=1e-9)


@pytest.mark.parametrize("keywords", [{"readout_features": "quadratic", "N_units": 30}, NVAR])
def test_feature_maps_with_one_observed_column(keywords):
    rows = lorenz63(700, 0.02)
    fixed = {"rho": 0.5, "sigma_in": 0.3} if keywords["N_units"] else {}
    esn = EchoStateNetwork(**keywords | fixed, tikh=1e-6, observed_idx=[0], lags=[1, 2, 3])
    errors = esn.train(rows[:600]).predict(rows)[600:-1] - rows[601:]
    assert esn.Wout.shape == (esn.N_units + 3 + 6 + 1, 3)
    assert rms(errors[:, :2]) < 0.1 * rows.std()
