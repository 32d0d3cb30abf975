"""Parameters that change during a closed loop."""

import numpy as np
import pytest
from echocast import EchoStateNetwork
from numpy.testing import assert_allclose, assert_array_equal
from support import network, waves

RATES = [3.6, 3.7, 3.8, 3.9]


def logistic(rate, rows=400):
    values = np.full(rows, 0.3)
    for t in range(1, rows):
        values[t] = rate * values[t - 1] * (1 - values[t - 1])
    return values


def test_a_held_covariate_is_a_parameter_by_another_name():
    data, held = [logistic(rate) for rate in RATES], [np.full(400, rate) for rate in RATES]
    by_exog = EchoStateNetwork(N_units=50).train(data, exog=held)
    by_name = EchoStateNetwork(N_units=50, input_parameters=[RATES]).train(data)
    ramp = np.linspace(3.9, 2.9, 3000)
    run = by_exog.stream(data[3], held[3]).advance(3000, exog=ramp)
    assert_allclose(run[-1], 1 - 1 / 2.9, atol=0.01)  # the map's fixed point there
    assert_array_equal(by_name.stream(data[3], input_parameters=3.9).advance(3000, exog=ramp), run)
    assert network().train(data, exog=held).norm[-1] == pytest.approx(by_exog.norm[-1] / 10)


@pytest.mark.parametrize("covariates", [0, 2])
def test_a_ramp_equals_assigning_the_parameter_at_each_step(covariates):
    exog = np.random.default_rng(0).normal(size=(len(waves()), covariates))
    known = exog if covariates else None
    esn = network(input_parameters=[[1, 2]]).train([waves(), 1.1 * waves()], known)
    ramped, ramp = esn.stream()[0], np.linspace(1, 2, 20)
    stepped, rows = ramped.copy(), []
    for at, value in enumerate(ramp):
        stepped.input_parameters = value
        rows.append(stepped.advance(1, exog=exog[at : at + 1] if covariates else None)[0])
    both = np.column_stack([exog[:20], ramp])
    assert_array_equal(ramped.forecast(20, both.tolist()), rows)
    assert ramped.input_parameters == 1
    assert_array_equal(np.concatenate(list(ramped.chunks(20, rows=7, exog=both))), rows)
    assert ramped.input_parameters == 2
    with pytest.raises(ValueError, match="exog has shape"):
        ramped.forecast(20, np.ones((20, covariates + 2)))
