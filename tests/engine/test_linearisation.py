"""Jacobians against finite differences, and Lyapunov exponents against products of Jacobians."""

import numpy as np
import pytest
from echocast import DivergenceError, EchoStateNetwork
from echocast.dynamics import kaplan_yorke_dimension
from numpy.testing import assert_allclose, assert_array_equal
from support import network, waves

RECURRENCES = {
    "shift": {},
    "sparse": {"topology": ("erdos_renyi", {"p": 0.1}), "sparse": True},
    "dense": {"sparse": False},
    "low rank": {"topology": ("householder_orthogonal", {"reflectors": 2}), "rho": None},
}


def trained(recurrence, **keywords):
    esn = network(N_units=47, tikh=0.1, hyperparameters_to_optimize=[])
    esn = esn.copy(**RECURRENCES[recurrence], **keywords).train(waves())
    assert esn.recurrence == recurrence
    return esn


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("recurrence", RECURRENCES)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"leak_rate": 0.3, "lags": [1, 3], "calibration": "intrinsic_plasticity"},
        {"readout_input": False, "observed_idx": [1], "input_parameters": 2},
    ],
)
def test_jacobians_match_finite_differences(recurrence, keywords, rng):
    esn = trained(recurrence, **keywords)
    inputs = esn.N_dim_in
    points = np.vstack([rng.normal(10, 1, (inputs, 3)), rng.uniform(-1, 1, (47, 3))])
    full = esn.jacobian(*np.split(points, [inputs]), with_state=True)
    for member, point in enumerate(points.T):
        moved = [point[:, None] + h * np.eye(len(point)) for h in (1e-6, -1e-6)]
        ahead, behind = (np.vstack(esn.step(*np.split(x, [inputs]))) for x in moved)
        assert_allclose(full[..., member], (ahead - behind) / 2e-6, atol=1e-7)
    alone = esn.jacobian(*np.split(points[:, 0], [inputs]))
    assert_allclose(alone, full[:2, :inputs, 0], atol=1e-12)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("recurrence", RECURRENCES)
def test_exponents_match_a_product_of_jacobians(recurrence):
    esn, steps = trained(recurrence, leak_rate=0.6, lags=[1, 2], dt=0.5), 40
    rows, r = list(waves()[-2:, :, None]), esn.stream().state.reservoir.T
    # The variables are [latest row; the one before; r]. All exponents sum to the mean log |det|.
    volume = []
    for _ in range(steps):
        u = esn.outputs_to_inputs(rows[-2:])
        step = esn.jacobian(u, r, with_state=True)
        volume.append(np.linalg.slogdet(np.vstack([step[:2], np.eye(2, 51), step[2:]]))[1])
        row, r = esn.step(u, r)
        rows.append(row)
    exponents = esn.lyapunov_exponents(51, steps)
    assert (np.diff(exponents) <= 0).all()
    assert_allclose(exponents.sum() * 0.5, np.mean(volume[steps // 10 :]), rtol=1e-8)


def test_the_spectrum_of_lorenz_63(lorenz):
    exponents = EchoStateNetwork(dt=0.01).train(lorenz).lyapunov_exponents(3, 300_000)
    assert_allclose(exponents[[0, 2]], [0.906, -14.57], rtol=0.03)
    assert abs(exponents[1]) < 0.02
    assert kaplan_yorke_dimension(exponents) == pytest.approx(2.062, abs=0.005)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_driven_linear_map_has_its_known_exponent(dtype, rng):
    exog = rng.normal(size=(700, 1))
    esn = network(rho=0.01, dtype=dtype, upsample=2, dt=0.1).train([waves(200, 1)] * 2, exog[:200])
    Wout = np.zeros(esn.Wout.shape)
    Wout[-3:-1, 0] = 0.5 * esn.norm[0], 1
    esn.Wout = Wout
    exponents = esn.lyapunov_exponents(1, 300, exog=exog)
    assert_allclose(exponents, np.full((2, 1), np.log(0.5) / 0.2), rtol=1e-3)
    assert_array_equal(esn.copy(n_threads=1).lyapunov_exponents(1, 300, exog=exog), exponents)
    esn.Wout = 6 * Wout
    with pytest.raises(DivergenceError):
        esn.lyapunov_exponents(1, 300, exog=exog)


def test_kaplan_yorke_dimension():
    assert kaplan_yorke_dimension([-4, 1, 0]) == 2.25
    assert kaplan_yorke_dimension([[-1, -2], [1, -np.inf]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="larger k"):
        kaplan_yorke_dimension([1, -0.5])
    with pytest.raises(ValueError, match="62 variables, k must be at most 62"):
        network().train(waves()).lyapunov_exponents(63)
