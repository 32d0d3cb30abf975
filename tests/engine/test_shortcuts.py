"""The kernels' short ways give the same results and errors as the long way."""

import itertools

import numpy as np
import pytest
from echocast._esn.shortcuts import Shortcuts
from numpy.testing import assert_array_equal, assert_equal
from support import network, waves

NETWORKS = {
    "flat": ({}, waves(columns=1)[:, 0]),
    "one column": ({}, waves(columns=1)),
    "lags": ({"lags": [1, 3], "dtype": "float32"}, waves(columns=3)),
    "reads one": ({"observed_idx": [1], "lags": [2, 1]}, waves(columns=3)),
    "reads two": ({"observed_idx": [2, 0]}, waves(columns=3)),
    "parameters": ({"input_parameters": [[1]]}, waves(columns=1)),
}
SHAPES = [shape for axes in range(4) for shape in itertools.product([0, 1, 3], repeat=axes)]
SHAPES += [(20,), (20, 1), (20, 3), (1, 20), (1, 20, 1), (1, 20, 3), (3000, 3), (1, 3000, 1)]
ROWS = [10.0, 10, np.float64(10), np.nan, np.inf, None, np.full(3, np.nan), np.full(1, 1e300)]
ROWS += [np.random.default_rng(0).uniform(9, 11, shape) for shape in SHAPES]
STEPS = [0, 1, 3, 3.0, np.int64(3), 3000, -1, True, None, 2**70]


@pytest.fixture(params=NETWORKS)
def esn(request):
    keywords, data = NETWORKS[request.param]
    return network(**keywords).train(data)


def outcome(call, *arguments):
    """The result, with its shape and type, or the error."""
    try:
        result = call(*arguments)
    except (TypeError, ValueError) as error:
        return {"error": repr(error)}
    if isinstance(result, np.ndarray):
        return {"rows": result, "shape": result.shape, "dtype": result.dtype}
    return {"steps": result.steps}


@pytest.mark.parametrize("members", [None, 1, 3])
def test_stream_calls(esn, members):
    start = esn.stream().ensemble(members) if members else esn.stream()
    calls = [("observe", rows) for rows in ROWS]
    calls += itertools.product(["forecast", "advance"], STEPS)
    for name, argument in calls:
        short, long = start.copy(), start.copy()
        assert short._current.shortcuts != Shortcuts()
        long._current = long._current._replace(shortcuts=Shortcuts())
        results = [outcome(getattr(stream, name), argument) for stream in (short, long)]
        assert_equal(*results, err_msg=f"{name}({argument!r})")
        assert_array_equal(short.advance(4, every=2), long.advance(4, every=2), strict=True)


@pytest.mark.parametrize("members", [None, 1, 3])
@pytest.mark.parametrize("denoise", [False, True])
@pytest.mark.parametrize("kind", NETWORKS)
def test_estimating_calls(kind, denoise, members):
    keywords, data = NETWORKS[kind]
    data = data + np.random.default_rng(0).normal(0, 0.05, data.shape)
    esn = network(**keywords, denoise=denoise, readout_input=kind != "reads two").train(data)
    stream = esn.stream().ensemble(members) if members else esn.stream()
    rows = data[:70].reshape(70, 1, -1)
    rows = np.repeat(rows[:, None], members, axis=1) if members else rows
    taken = 0
    for name, setting in ("assimilate", 0.1), ("assimilate", None), ("learn", 0.99):
        start = getattr(stream.copy(), name)(rows[0], setting)
        odd = [(each, setting) for each in ROWS if np.size(each) < 100]
        odd += [(rows[1], each) for each in (-1.0, 0.0, 2.0, np.nan, 1, np.full(3, 0.1))]
        for calls in [[each] for each in odd] + [[(row, setting) for row in rows[1:]]]:
            short, long = start.copy(), start.copy()
            for arguments in calls:
                before = short._current
                long._current = long._current._replace(shortcuts=Shortcuts())
                results = [outcome(getattr(each, name), *arguments) for each in (short, long)]
                assert_equal(*results, err_msg=f"{name}{arguments!r}")
                taken += short._current is before and "error" not in results[0]
            assert_equal(short.state.__getstate__(), long.state.__getstate__())
            assert_equal(outcome(short.forecast, 3), outcome(long.forecast, 3))
    assert taken > 69 or esn.dtype == "float32"


def test_a_snapshot_does_not_move_with_its_stream():
    data = waves(columns=2) + np.random.default_rng(0).normal(0, 0.05, (1, 2))
    esn = network(denoise=True).train(data)
    expected, stream = esn.forecast(3), esn.stream().learn(data[:5], 0.99)
    state, before = stream.state, stream.forecast(3)
    for row in data[5:50]:
        stream.learn(row, 0.99).observe(row)
        esn.stream().observe(row)
    assert_array_equal(esn.stream(state=state).forecast(3), before)
    assert_array_equal(esn.stream().forecast(3), expected)


def test_network_calls(esn, monkeypatch):
    def outcomes():
        forecasts = [outcome(esn.forecast, *pair) for pair in itertools.product(STEPS, ROWS)]
        return [outcome(esn.predict, rows) for rows in ROWS] + forecasts

    short = outcomes()
    monkeypatch.setattr("echocast.network.by_shortcut", lambda *arguments: None)
    assert_equal(short, outcomes())
