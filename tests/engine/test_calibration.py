import numpy as np
import pytest
from echocast import Reservoir, load
from numpy.testing import assert_allclose, assert_array_equal
from support import dense, network, reference_states, waves

TOPOLOGIES = [None, "erdos_renyi", "orthogonal", ("householder_orthogonal", {"reflectors": 2})]


def reference_gains(reservoir, segments, update, epochs, warmup):
    W, n, leak = dense(reservoir.W), reservoir.N_units, reservoir.leak_rate
    a, b, g = np.ones(n), np.zeros(n), np.ones(n)
    for _ in range(epochs):
        states = np.zeros((len(segments), n))
        for step in range(max(map(len, segments))):
            active = [at for at, rows in enumerate(segments) if step < len(rows)]
            h, u = states[active], np.array([segments[at][step] for at in active])
            recurrent = g * (h @ W.T)
            x = u @ reservoir.Win.T + reservoir.bias + recurrent
            y = np.tanh(a * x + b)
            states[active] = (1 - leak) * h + leak * y
            if step >= warmup:
                a, b, g = update(a, b, g, h, recurrent, x, y)
                a, g = a.clip(1e-3, 100), g.clip(1e-3, 100)
    return [a, b, g]


@pytest.fixture
def segments(rng):
    return [rng.normal(size=(rows, 2)) for rows in (40, 25, 33)]


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_intrinsic_plasticity_follows_its_rule(topology, segments, kernels):
    def update(a, b, g, h, recurrent, x, y):
        change = 1e-3 / 0.09 * (0.1 - y * (0.18 + 1 - y**2 + 0.1 * y))
        return a + (1e-3 / a + x * change).mean(0), b + change.mean(0), g

    plain = Reservoir(131, 2, topology=topology, leak_rate=0.7, seed=0)
    options = {"target_mean": 0.1, "target_std": 0.3, "epochs": 2, "warmup": 5}
    adapted = plain.calibrated(segments, "intrinsic_plasticity", **options)
    a, b, _ = expected = reference_gains(plain, segments, update, 2, 5)
    assert_allclose(adapted.gains, expected, atol=1e-11)
    assert plain.gains is None
    applied = a[:, None] * dense(plain.W), a[:, None] * plain.Win, a * plain.bias + b
    assert_allclose(dense(adapted.W), applied[0], atol=1e-11)
    assert_allclose(
        adapted.run(segments[0]), reference_states(*applied, 0.7, segments[0]), atol=1e-10
    )
    assert adapted.recurrence == plain.recurrence


@pytest.mark.parametrize("mode", ["local", "global"])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_flow_control_follows_its_rule(topology, mode, segments, kernels):
    def update(a, b, g, h, recurrent, x, y):
        excess = (0.25 * h**2 - recurrent**2).mean(0 if mode == "local" else None)
        return a, b, g * (1 + 0.1 * excess)

    plain = Reservoir(131, 2, topology=topology, seed=0)
    adapted = plain.calibrated(
        segments, "flow_control", target_radius=0.5, mode=mode, learning_rate=0.1
    )
    assert_allclose(adapted.gains, reference_gains(plain, segments, update, 1, 0), atol=1e-11)


def test_the_targets_are_approached(rng):
    inputs = rng.normal(size=(20_000, 4))
    plain = Reservoir(200, 4, topology="erdos_renyi", spectral_radius=2, seed=0)
    states = plain.calibrated(
        inputs, "intrinsic_plasticity", target_std=0.2, learning_rate=1e-4
    ).run(inputs)
    assert np.median(states.std(axis=0)) == pytest.approx(0.2, abs=0.03)
    W = dense(plain.calibrated(inputs, "flow_control").W)
    assert np.abs(np.linalg.eigvals(W)).max() == pytest.approx(0.9, abs=0.2)


@pytest.mark.parametrize("calibration", ["intrinsic_plasticity", ("flow_control", {"epochs": 2})])
def test_a_calibrated_network_forecasts_and_loads(calibration, tmp_path):
    esn = network(calibration=calibration, tikh=1e-8, lags=[1, 2]).train(waves())
    assert not np.allclose(esn.gains, [[1], [0], [1]])
    assert_array_equal(dense(esn.W), dense(network(lags=[1, 2]).train(waves()).W))
    assert_allclose(esn.forecast(20), waves(20, phase=600), atol=0.01)
    esn.save(tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").forecast(20), esn.forecast(20))
    assert load(tmp_path / "model.npz").calibration == esn.calibration


@pytest.mark.parametrize(
    ("keywords", "method", "options", "message"),
    [
        ({}, "plasticity", {}, "Did you mean 'intrinsic_plasticity'"),
        ({}, "flow_control", {"target_std": 0.1}, "no keyword 'target_std'"),
        ({}, "flow_control", {"warmup": 9}, "warmup must be at most 8"),
        ({}, "intrinsic_plasticity", {"target_std": 1}, "target_std² must be below"),
        ({}, "intrinsic_plasticity", {"learning_rate": 1e308}, "not finite"),
        ({"leak_rate": 0.5}, "flow_control", {}, "needs leak_rate=1"),
        ({"spectral_radius": 0}, "flow_control", {}, "W, which is 0"),
    ],
)
def test_bad_calibrations(keywords, method, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Reservoir(9, **keywords).calibrated(np.arange(9), method, **options)


def test_flow_control_cannot_follow_plasticity():
    adapted = Reservoir(9).calibrated(np.arange(9), "intrinsic_plasticity")
    with pytest.raises(ValueError, match="cannot follow"):
        adapted.calibrated(np.arange(9), "flow_control")
