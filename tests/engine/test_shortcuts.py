"""The kernels' short ways give the same results and errors as the long way."""

import itertools

import numpy as np
import pytest
from echocast import EchoStateNetwork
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
        assert short._current.shortcut
        long._current = long._current._replace(shortcut=None)
        results = [outcome(getattr(stream, name), argument) for stream in (short, long)]
        assert_equal(*results, err_msg=f"{name}({argument!r})")
        assert_array_equal(short.advance(4, every=2), long.advance(4, every=2), strict=True)


def test_network_calls(esn, monkeypatch):
    def outcomes():
        forecasts = [outcome(esn.forecast, *pair) for pair in itertools.product(STEPS, ROWS)]
        return [outcome(esn.predict, rows) for rows in ROWS] + forecasts

    short = outcomes()
    monkeypatch.setattr(EchoStateNetwork, "_by_shortcut", lambda *arguments: None)
    assert_equal(short, outcomes())
