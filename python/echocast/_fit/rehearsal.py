"""A model's own run, which stands in for the training data that a file does not hold."""

from typing import NamedTuple

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.model import Model
from echocast._engine.network import Noise
from echocast._fit import settling

_ROWS, _WASHOUT, _TRIES = 2000, 300, 8
_SAMPLES_PER_FEATURE = 10
# A run blows up if it goes from the first to the second, in standard deviations, in a few steps.
_TAME, _WILD, _FEW_STEPS = 5, 100, 10


class Rehearsal(NamedTuple):
    """Float64 arrays with a member axis of length 1. They start after a washout."""

    rows: Array
    exog: Array | None
    start: tuple[Array, Array]  # the reservoir and the window before the first row
    is_own: bool  # false if the rows are waves
    blows_up: bool  # at once, rather than by drifting away as a trend does


def rehearse(model: Model) -> Rehearsal:
    """In closed loop, with the model's usual errors. Waves serve as covariates.

    If a few tries all leave the data's range, waves serve as the series too.
    """
    model = model.in_float64
    network, lag, steps = model.network, max(model.input_map.lags), _WASHOUT + _ROWS
    waves, covariates = settling.waves(model.input_map)
    rows = waves.stack([0])[:, :steps]
    exog = covariates.stack([0])[:, :steps] if covariates else None
    states, window = network.at_rest(1), network.window(rows[:, :1].repeat(lag, axis=1))
    is_own = blows_up = False
    if model.end:
        states, window = model.end.states[:1].astype(float), network.window(model.end.rows[:1])
        own, is_own = _own_run(model, states, window, steps, exog)
        sizes = np.abs(model.input_map.standardised(own[0])).max(axis=1)
        blows_up = ((sizes[:-_FEW_STEPS] < _TAME) & ~(sizes[_FEW_STEPS:] < _WILD)).any()
        if is_own:
            rows = own

    early, late = (None, None) if exog is None else (exog[:, :_WASHOUT], exog[:, _WASHOUT:])
    network.observe(model.readout, states, window, rows[:, :_WASHOUT], early, 1)
    return Rehearsal(rows[:, _WASHOUT:], late, (states, window), is_own, bool(blows_up))


def table_of(model: Model, run: Rehearsal, noise: Array | float = 0.0) -> Array:
    """Rows [features, standardised target] of the run, read with that standardised noise.

    Of a field, it takes as few rows as give enough samples.
    """
    model = model.in_float64
    network, input_map, (states, window) = model.network, model.input_map, map(np.copy, run.start)
    length, starts = _ROWS, [0]
    if input_map.layout:
        rows = max(_ROWS, _SAMPLES_PER_FEATURE * network.features) // input_map.samples_per_row
        length, starts = 1, list(range(0, _ROWS, max(_ROWS // max(rows, 1), 1)))
    deviation, rng = noise * input_map.output_scaling[1], Purpose.NOISE.generator(1)
    read, done = run.rows + deviation * rng.standard_normal(run.rows.shape), 0
    width = network.features + input_map.columns // input_map.patches
    size = 8.0 * len(starts) * length * input_map.patches * width
    checks.fits_in_memory("A rehearsal of this network", size, "Use a smaller N_units.")
    table = np.ones((len(starts), length * input_map.patches, width))
    for start, kept in zip(starts, table[:, None], strict=True):
        for part, features in (
            (slice(done, start), None),
            (slice(start, done := start + length), kept),
        ):
            exog = None if run.exog is None else run.exog[:, part]
            network.observe(model.readout, states, window, read[:, part], exog, 1, None, features)
        kept[..., network.features :] = input_map.by_patch(
            input_map.standardised(run.rows[:, part])
        )
    return table.reshape(-1, width)


def _own_run(
    model: Model, states: Array, window: Array, steps: int, exog: Array | None
) -> tuple[Array, bool]:
    """The first try that stays in the usual range, or else the last; and which it is."""
    errors = model.errors.process if model.errors else 0
    deviations = np.maximum(errors, 1e-13) * model.input_map.disturbable
    for key in range(_TRIES):
        noise = Noise(deviations, np.array([key], np.int64), 0)
        rows, marks = model.network.closed_loop(
            model.readout, states.copy(), window.copy(), steps, exog, 1, noise=noise
        )
        if marks.max() < 0:
            return rows, True
    return rows, False
