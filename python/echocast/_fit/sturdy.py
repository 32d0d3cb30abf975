"""Finds a readout that a filter can use.

A readout fitted to clean rows can be exact on the attractor and wild just beside it, which is
where a Kalman update leads. So a filter is first rehearsed on the model's own run.
"""

from collections.abc import Iterator

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.filters import LEAST_NOISE, Errors, Filters, Kept
from echocast._engine.model import Model
from echocast._fit.pipeline import ridge_for
from echocast._fit.rehearsal import Rehearsal, rehearse, table_of

_TIKHS = (1e-12, 1e-10, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
# A rehearsal is a hard case: every fifth step, it measures a third of the columns.
_STEPS, _EVERY, _SHARE = 750, 5, 3
# That of a field starts from a noisy row, and measures every other site at every other step. Its
# readouts are fitted with these shares of the noise, which teach them to damp roughness.
_FIELD_STEPS, _NOISE_SHARES, _FIELD_TIKH = 60, (0.01, 0.03, 0.1, 0.3), 1e-6
# Members are few, so even an exact model needs this share of the noise as its error.
_LEAST_ERROR = 0.015


def with_noise(model: Model, measurement: Array) -> Errors:
    """The errors to filter with, for measurements with that standardised noise."""
    floor = _LEAST_ERROR * min(np.sort(measurement)[(len(measurement) - 1) // 2], 1)
    if model.errors:
        process = np.maximum(model.errors.process, 0 if model.denoises else floor)
    else:
        process = np.full(len(measurement), floor)
    return Errors(np.maximum(measurement, LEAST_NOISE), process * model.input_map.varying)


def sturdier(model: Model, errors: Errors) -> Array | None:
    """A Wout with a larger penalty, if the filter loses its way with the model's own."""
    if not model.input_map.disturbable.any():
        return None
    key = errors.measurement.tobytes()
    known = vars(model).get("_sturdier")
    if not known or known[0] != key:
        known = vars(model)["_sturdier"] = key, _searched(model.in_float64, errors)
    return known[1]


def _searched(model: Model, errors: Errors) -> Array | None:
    network, input_map, run = model.network, model.input_map, rehearse(model)
    if run.blows_up:
        checks.warn(
            "This network blows up in closed loop, so it may also do so between measurements. "
            "Train it with a larger tikh or with noise, or leave those to the search.",
            RuntimeWarning,
        )
    if not run.is_own:
        return None
    steps = _FIELD_STEPS if input_map.layout else _STEPS
    truth, exog = run.rows[:, :steps], None if run.exog is None else run.exog[:, :steps]
    scale, read = input_map.output_scaling[1], np.flatnonzero(input_map.disturbable)
    errors = errors._replace(measurement=np.minimum(1.5 * errors.measurement, 0.5))
    rng, measured = Purpose.NOISE.generator(0), np.full(truth.shape, np.nan)
    states, window = run.start
    if input_map.layout:
        used = 0, slice(1, None, 2), read[::2]
        window = rng.normal(window, errors.measurement)
    else:
        used = 0, slice(_EVERY - 1, None, _EVERY), read[: -(-len(read) // _SHARE)]
    measured[used] = rng.normal(truth, errors.measurement * scale)[used]
    start = Filters.around(network, states, window, errors, 0)

    def error_of(Wout: Array) -> float:
        estimates = np.empty(truth.shape)
        start.after(network.readout(Wout), measured, exog, errors, 1, Kept(estimates=estimates))
        return float(np.square((estimates - truth) / scale)[used[:2]].mean() ** 0.5)

    own = error_of(model.readout.Wout)
    if own < errors.total_variance[input_map.varying].mean() ** 0.5:
        return None
    others = [input_map.restored_weights(each) for each in _refitted(model, run, errors)]
    scores = np.array([error_of(Wout) for Wout in others])
    # Of those that do nearly best, the one with the largest penalty is the least likely to fail.
    best = np.flatnonzero(scores <= 1.15 * scores.min())[-1]
    return others[best] if scores[best] < 0.7 * own else None


def _refitted(model: Model, run: Rehearsal, errors: Errors) -> Iterator[Array]:
    """Weights fitted to the run, from the most exact to the most tolerant."""
    shares, tikhs = (_NOISE_SHARES, [_FIELD_TIKH]) if model.input_map.layout else ([0], _TIKHS)
    for share in shares:
        table = table_of(model, run, share * errors.measurement)
        ridge = ridge_for(model.network, len(table) // model.input_map.patches, min(tikhs), 1)
        ridge.add(table)
        yield from (ridge.solve(tikh).weights for tikh in tikhs)
