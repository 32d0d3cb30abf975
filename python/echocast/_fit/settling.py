"""How many rows a reservoir needs to forget that it started from rest.

A readout is fitted to settled states, and can multiply what is left of the start by thousands.
No other start is safe for every model, so each model's need is measured.
"""

from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.model import Model
from echocast._engine.parts import InputMap
from echocast._engine.series import Series, Shape
from echocast._fit.dataset import Dataset

_STARTS = 4
# With more units one start must do, or measuring would need more memory than fitting.
_LARGE = 20_000
_WIDE = 64  # so many columns are as good as several starts
_FIRST_SPAN, _LAST_SPAN = 40, 2560  # rows that are watched after each start
# Errors that the start causes, in the data's own steps. A closed loop can amplify them, so within
# the washout they must be negligible. N_wash rows are enough unless they leave a gross error.
_NEGLIGIBLE, _TOLERABLE, _GROSS = 0.05, 1.0, 5.0
# A step counts as no smaller and no larger than this, in standard deviations.
_STEP_BOUNDS = 0.005, 0.5


def measured(model: Model, washout: int, threads: int, data: Dataset | None = None) -> Model:
    """The model with its `rows_to_settle`. Without data, waves of their size drive it."""
    errors = _errors_until_forgotten(model, washout, threads, data)
    washed = max(model.input_map.lags) - 1 + washout
    if _rows_until_below(errors, _GROSS) <= washed:
        rows = min(_rows_until_below(errors, _NEGLIGIBLE), washed)
    else:
        rows = _rows_until_below(errors, _TOLERABLE)
    model = replace(model, rows_to_settle=rows, washout=washout)
    return _with_filter(model) if model.denoises else model


def _with_filter(model: Model) -> Model:
    """A filter takes rows as they are while its reservoir settles, and then needs some more."""
    alone, washout = model.rows_to_settle, model.washout
    warming = max(min(alone, washout // 2), alone - washout // 2)
    together = max(alone, min(2 * alone + 10, washout), warming + 1)
    return replace(model, rows_to_settle=together, warming=warming)


def rows_needed(model: Model, lengths: list[int]) -> Array | None:
    """How many more rows each history needs, or None if all have enough."""
    if min(lengths) >= model.rows_to_settle:
        return None
    return np.maximum(model.rows_to_settle - np.array(lengths, np.int64), 0)


def _rows_until_below(errors: Array, limit: float) -> int:
    above = np.flatnonzero(errors > limit)
    return int(above[-1]) + 2 if above.size else 1  # step n predicts from n + 1 rows


def _errors_until_forgotten(
    model: Model, washout: int, threads: int, data: Dataset | None
) -> Array:
    """The error that the start causes at each step, in the data's own steps."""
    input_map, lag = model.input_map, max(model.input_map.lags)
    if data:
        ends = {at: end for at, end in enumerate(data.fit_ends) if end > data.first_target}
        series, exog = data.series, data.exog
    else:
        ends = {0: _LAST_SPAN}
        series, exog = waves(input_map)
    starts = 1 if model.network.state_size > _LARGE or input_map.columns > _WIDE else _STARTS
    last_span = min(max(ends.values()), _LAST_SPAN)
    span = int(min(max(_FIRST_SPAN, 2 / model.network.hyper.leak_rate), _LAST_SPAN))
    while True:
        steps = lag - 1 + span
        lead = max(steps, min(washout, last_span))
        rows = _stretches(series, ends, starts, lead + steps + 1)
        covariates = _stretches(exog, ends, starts, lead + steps + 1) if exog else None
        usual_step = _usual_step(input_map, rows)
        errors = _errors_of_start(model, rows, covariates, lead, threads)
        left = errors[-span // 4 :].max(axis=0)
        limit = _TOLERABLE if 3 * span // 4 >= washout else _NEGLIGIBLE
        if not (left > limit * usual_step).any():
            break
        if span >= last_span:
            # It never quite forgets, so more rows would not help, unless the errors are wild.
            errors[errors <= np.minimum(2 * left, 1)] = 0
            break
        span *= 2
    with np.errstate(over="ignore"):  # an assigned Wout can be of any size
        return (errors / usual_step).max(axis=1)


def _errors_of_start(
    model: Model, rows: Array, exog: Array | None, lead: int, threads: int
) -> Array:
    """(steps, columns) of the worst error that starting `lead` rows late causes, standardised."""

    def predict_from(first: int) -> Array:
        steps, covariates = (
            rows.shape[1] - first - 1,
            None if exog is None else exog[:, first + 1 :],
        )
        return model.network.open_loop(model.readout, rows[:, first:], steps, covariates, threads)[
            0
        ]

    early, late = predict_from(0)[:, lead:], predict_from(lead)
    # An assigned readout may overflow. The calls that use it report that.
    with np.errstate(over="ignore", invalid="ignore"):
        # A readout fitted to short segments can be right before its reservoir has forgotten.
        errors = np.minimum(np.abs(late - early), np.abs(late - rows[:, lead + 1 :]))
        return errors.max(axis=0) / model.input_map.output_scaling[1]


def _usual_step(input_map: InputMap, rows: Array) -> Array:
    """Each column's RMS change from row to row, standardised."""
    changes = (rows[:, 1:] - rows[:, :-1]) / input_map.output_scaling[1]
    mean_square = np.einsum("mtc,mtc->c", changes, changes) / changes[..., 0].size
    return np.sqrt(mean_square).clip(*_STEP_BOUNDS)


def _stretches(series: Series, ends: dict[int, int], starts: int, length: int) -> Array:
    """(starts, length, columns), spread over the segments. One that runs out turns back."""
    segments, stretches = list(ends), []
    for start in range(starts):
        segment = segments[start * len(segments) // starts]
        end, rows = ends[segment], series.segments[segment]
        first = start * max(end - length, end // 2) // max(starts - 1, 1)
        if first + length <= end:
            stretches.append(rows[first : first + length])
        else:
            there_and_back = np.arange(first, first + length) % (2 * end - 2)
            stretches.append(rows[np.minimum(there_and_back, 2 * end - 2 - there_and_back)])
    return np.array(stretches)


def waves(input_map: InputMap) -> tuple[Series, Series | None]:
    """A series and covariates with the means and deviations of the training data."""
    shift, scale = input_map.scaling
    amplitude = scale.copy()
    amplitude[: input_map.columns] *= input_map.varying
    amplitude[len(scale) - input_map.parameters :] = 0
    phases = np.arange(_LAST_SPAN)[None, :, None] * (1 + 0.3 * np.sin(np.arange(len(scale))))
    # A leaky reservoir averages the fast wave away, but must still catch up with the slow one.
    rows = shift + amplitude * (np.sin(0.11 * phases) + np.cos(0.013 * phases))
    shape, exog = Shape(batched=False, flat=False), rows[..., input_map.columns :]
    return Series(rows[..., : input_map.columns], shape), Series(exog, shape) if exog.size else None
