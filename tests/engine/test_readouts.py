"""A readout for each member, against the reference and against each member alone."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from echocast._engine import linearisation
from echocast._engine.network import Noise
from numpy.testing import assert_allclose, assert_array_equal
from support import network, reference_run, waves

pytestmark = pytest.mark.usefixtures("kernels")


def with_variants(members, columns=3, **keywords):
    """A trained network, and a stack of Wout near its own."""
    esn = network(tikh=5, **keywords).train(waves(columns=columns))
    return esn, esn.Wout * np.random.default_rng(0).normal(1, 0.01, (members, *esn.Wout.shape))


def every_job(network, Wout, histories, threads=1, steps=8):
    """The results of each job that takes a readout, each with the members along its first axis."""
    readout, (members, rows, _) = network.readout(Wout), histories.shape
    predictions, _ = network.open_loop(readout, histories, rows, None, threads)

    states = network.at_rest(members)
    window = network.window(histories[:, -max(network.input_map.lags) :])
    network.drive(states, histories, 1, rows, None, threads)
    forecast, marks = network.closed_loop(readout, states, window, steps, None, threads)

    gaps, tracked = histories.copy(), np.empty_like(predictions)
    gaps[:, 2:5] = np.nan
    network.observe(readout, states, window, gaps, None, threads, tracked)

    noise = Noise(np.full(histories.shape[2], 1e-3), np.zeros(members, np.int64), 0)
    noisy, _ = network.closed_loop(readout, states, window, steps, None, threads, 3, 1, noise)

    inputs = np.full((members, 1, network.input_map.inputs), 10.0)
    stepped = np.empty_like(forecast[:, :1])
    network.kernel.step(readout.kernel, states, inputs, stepped, threads)
    return predictions, forecast, marks.T, tracked, noisy, stepped, states


def assert_as_alone(network, stack, histories, results, steps=8):
    for member, Wout in enumerate(stack):
        alone = every_job(network, Wout, histories[member : member + 1], steps=steps)
        for ours, theirs in zip(results, alone, strict=True):
            assert_array_equal(ours[member], theirs[0], strict=True)


def histories_of(members, columns=3):
    return np.stack([waves(12, columns, phase) for phase in range(members)])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 4e-4)])
@pytest.mark.parametrize("readout_input", [True, False])
@pytest.mark.parametrize(
    ("units", "columns", "members"),
    [(1, 1, 2), (7, 2, 9), (41, 5, 15), (127, 3, 37), (129, 33, 17), (517, 7, 16)],
)
def test_own_readouts_at_awkward_sizes(units, columns, members, readout_input, dtype, tolerance):
    keywords = {"N_units": units, "lags": [1, 3], "readout_input": readout_input, "dtype": dtype}
    esn, stack = with_variants(members, columns, **keywords)
    histories = histories_of(members, columns)
    results = every_job(esn._model.network, stack, histories)
    assert_as_alone(esn._model.network, stack, histories, results)
    for member in 0, members // 2, members - 1:
        esn.Wout = stack[member]
        expected = reference_run(esn, histories[member], 8)[1]
        assert_allclose(results[0][member], expected[:12], rtol=tolerance, atol=tolerance)
        assert_allclose(results[1][member], expected[11:], rtol=tolerance, atol=tolerance)


def test_members_that_ignore_the_inputs_or_diverge_change_no_other():
    esn, stack = with_variants(19, 33, lags=[1, 2])
    stack[::2, esn.N_units : -1] = 0
    stack[5] *= 1e9
    histories = histories_of(19, 33)
    results = every_job(esn._model.network, stack, histories)
    assert np.flatnonzero(results[2][:, 0] >= 0).tolist() == [5]
    others = np.arange(19) != 5
    kept = [result[others] for result in results]
    assert_as_alone(esn._model.network, stack[others], histories[others], kept)


def test_threads_change_no_bit_of_own_readouts():
    esn, stack = with_variants(11, N_units=1301)
    histories = histories_of(11)
    results = every_job(esn._model.network, stack, histories, threads=5, steps=300)
    assert_as_alone(esn._model.network, stack, histories, results, steps=300)


def test_tangents_follow_each_members_readout():
    esn, stack = with_variants(3)
    state = esn.stream().ensemble(3).state

    def exponents(Wout, state):
        model = replace(esn._model, readout=esn._model.network.readout(Wout))
        return linearisation.lyapunov_exponents(model, state, 2, 50, None, 1)

    alone = [exponents(stack[member], state.select([member]))[0] for member in range(3)]
    assert_array_equal(exponents(stack, state), alone)


def test_a_readout_that_has_run_can_be_pickled():
    esn, rows = network().train(waves()), waves(30)
    expected = esn._model.readout.shortcuts.predict(rows)
    copy = pickle.loads(pickle.dumps(esn._model.readout))
    assert_array_equal(copy.shortcuts.predict(rows), expected)
