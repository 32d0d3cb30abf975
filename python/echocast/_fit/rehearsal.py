"""A model's own run, which stands in for the training data that a file does not hold."""

from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._engine.model import Model
from echocast._engine.network import Noise
from echocast._fit import settling

_ROWS, _WASHOUT = 2000, 300


class Rehearsal(NamedTuple):
    """Float64 arrays with a member axis of length 1. They start after a washout."""

    rows: Array
    exog: Array | None
    features: Array  # that predict each row, the constant included
    start: tuple[Array, Array]  # the reservoir and the window before the first row


def rehearse(model: Model) -> Rehearsal:
    """In closed loop, with the model's usual errors. Waves serve as covariates.

    If the run leaves the data's range, waves serve as the series too.
    """
    model = model.in_float64
    network, lag, steps = model.network, max(model.input_map.lags), _WASHOUT + _ROWS
    waves, covariates = settling.waves(model.input_map)
    rows = waves.stack([0])[:, :steps]
    exog = covariates.stack([0])[:, :steps] if covariates else None
    states, window = network.at_rest(1), network.window(rows[:, :1].repeat(lag, axis=1))
    if model.end:
        states, window = model.end.states[:1].astype(float), network.window(model.end.rows[:1])
        noise = model.errors and Noise(model.errors.process, np.zeros(1, np.int64), 0)
        own, marks = network.closed_loop(
            model.readout, states.copy(), window.copy(), steps, exog, 1, noise=noise
        )
        if marks.max() < 0:
            rows = own

    early, late = (None, None) if exog is None else (exog[:, :_WASHOUT], exog[:, _WASHOUT:])
    network.observe(model.readout, states, window, rows[:, :_WASHOUT], early, 1)
    start, rows = (states.copy(), window.copy()), rows[:, _WASHOUT:]
    features = np.ones((1, _ROWS, network.features))
    network.observe(model.readout, states, window, rows, late, 1, features=features)
    return Rehearsal(rows, late, features, start)
