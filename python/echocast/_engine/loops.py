"""Runs a trained model: open loop on observed rows, closed loop on its own predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.errors import DivergenceError
from echocast._engine.model import DIVERGENCE_LIMIT, Model, Position, Weights
from echocast._engine.series import Series, equally_long, with_parameters
from echocast._engine.state import StreamState, Unsettled, marked, unsettled_if_any


def last_rows(series: Series, count: int) -> Array:
    """(members, count, columns). As in the kernel, rows before the first repeat the first."""
    back = np.arange(-count, 0)
    if isinstance(series.segments, np.ndarray):
        return series.segments[:, np.maximum(back, -series.segments.shape[1])]
    return np.stack([rows[np.maximum(back, -len(rows))] for rows in series.segments])


def synchronise(
    kernel: Any,
    weights: Weights,
    history: Series,
    exog: Series | None,
    threads: int,
    parameters: Array | None = None,
) -> Position:
    """Drive the reservoir from rest through the history."""
    states = np.zeros((len(history), weights.units), weights.dtype)
    for members in equally_long(history):
        rows, reached = history.stack(members), states[members]
        steps = rows.shape[1] - 1
        covariates = _covariates_from_row_1(exog, parameters, members, steps)
        kernel.run(reached, steps, rows, 1, covariates, threads=threads)
        states[members] = reached
    return Position(states, last_rows(history, max(weights.lags)), history.shape)


def run_closed(
    kernel: Any,
    states: Array,
    window: Array,
    steps: int,
    every: int = 1,
    since_kept: int = 0,
    **keywords: Any,
) -> tuple[Array, Array]:
    """Moves `states` and `window` on. Gives the rows, NaN after a divergence, and the marks."""
    members, _, columns = window.shape
    rows = np.empty((members, (since_kept + steps) // every, columns), states.dtype)
    marks = kernel.run(
        states,
        steps,
        window=window,
        predictions=rows,
        every=every,
        since_kept=since_kept,
        limit=DIVERGENCE_LIMIT,
        **keywords,
    )
    for member, step in marked(marks[0]).items():
        rows[member, (since_kept + step) // every :] = np.nan
    return rows, marks


def advance(
    model: Model, state: StreamState, steps: int, exog: Array | None, threads: int, every: int = 1
) -> Array:
    """Moves `state` on in place, and gives the last of every so many rows."""
    since_kept = int(state.counts[1]) % every
    rows, marks = run_closed(
        model.kernel,
        state.reservoir,
        state.window,
        steps,
        every,
        since_kept,
        exog=with_parameters(exog, state.parameters, steps),
        noise=state.noise * model.weights.disturbable if state.noise else None,
        noise_keys=state.noise_keys,
        noise_step=state.steps,
        threads=threads,
    )
    for member in state.diverged:
        rows[member] = np.nan
    state.record(steps, (since_kept + steps) % every, marks)
    return rows


def after_observing(
    model: Model,
    state: StreamState,
    rows: Array,
    exog: Array | None,
    threads: int,
    predictions: Array | None = None,
) -> StreamState:
    """The state after these rows, in which the model's prediction stands in for NaN."""
    state, steps, too_early = state.copy(), rows.shape[1], None
    if state.unsettled:
        too_early, held, unsettled = _while_unsettled(model.weights, state.unsettled, rows)
        rows, state = np.where(too_early, held[:, 1:], rows), replace(state, unsettled=unsettled)
    marks = model.kernel.run(
        state.reservoir,
        steps,
        rows,
        exog=with_parameters(exog, state.parameters, steps),
        predictions=predictions,
        window=state.window,
        bridges=predictions is not None or bool(np.isnan(rows.sum())),
        limit=DIVERGENCE_LIMIT,
        threads=threads,
    )
    if predictions is not None and too_early is not None:
        np.copyto(predictions, held[:, :-1], where=too_early)
    state.record(steps, 0, marks)
    return state


def _while_unsettled(
    weights: Weights, unsettled: Unsettled, rows: Array
) -> tuple[Array, Array, Unsettled | None]:
    """Which rows come too early to be predicted, the last known values, and what is left after.

    The values begin with those from before the rows. A row that is all missing settles nothing.
    """
    counts = ~np.isnan(rows[..., weights.is_observed]).all(axis=2)
    too_early = counts.cumsum(axis=1) - counts < unsettled.rows_needed[:, None]
    known = np.concatenate([unsettled.latest[:, None], rows], axis=1)
    last_known = np.where(np.isnan(known), 0, np.arange(known.shape[1])[:, None])
    held = np.take_along_axis(known, np.maximum.accumulate(last_known, axis=1), axis=1)
    still_needed = np.maximum(unsettled.rows_needed - counts.sum(axis=1), 0)
    return too_early[..., None], held, unsettled_if_any(still_needed, held[:, -1])


def forecast(
    model: Model, state: StreamState, steps: int, exog: Array | None, threads: int
) -> Array:
    """It uses up `state`."""
    require_room(model, state.members, steps)
    first_step = state.steps
    result = state.shape.restore(advance(model, state, steps, exog, threads))
    raise_if_diverged(state, first_step, result)
    return result


def require_room(model: Model, members: int, rows: int) -> None:
    checks.fits_in_memory(
        f"A forecast of {members * rows:,} rows",
        members * rows * model.weights.columns * (4 if model.weights.dtype == "float32" else 8),
        "Use stream.advance() with every= to keep fewer rows, or with out= to write to a memmap.",
    )


def raise_if_diverged(state: StreamState, first_step: int, partial: Array | None = None) -> None:
    if diverged := state.diverged:
        steps = {member: max(step - first_step, 0) for member, step in diverged.items()}
        error = DivergenceError(steps, partial)
        if min(diverged.values()) < first_step:
            error.add_note(
                "It did so in an earlier call: see stream.diverged. Go on with stream[mask] of "
                "the other members, or with a new stream."
            )
        raise error


def open_loop(
    model: Model, series: Series, exog: Series | None, parameters: Array, threads: int
) -> Any:
    """Row t predicts row t + 1 of the series, for as long as its covariates are known.

    Until the reservoir has settled, that prediction is row t itself.
    """
    weights = model.weights

    def run_together(members: list[int]) -> Array:
        rows = series.stack(members)
        steps = len(exog.segments[members[0]]) - 1 if exog else rows.shape[1]
        covariates = _covariates_from_row_1(exog, parameters, members, steps)
        predictions = np.empty((len(members), steps, weights.columns), weights.dtype)
        states = np.zeros((len(members), weights.units), weights.dtype)
        marks = model.kernel.run(states, steps, rows, 1, covariates, predictions, threads=threads)
        raise_if_marked(marks, members)
        too_early = min(model.rows_to_settle - 1, steps)
        predictions[:, :too_early] = rows[:, :too_early]
        return predictions

    return series.collect(equally_long(series, exog), run_together)


def from_inputs(model: Model, state: Array, inputs: Array, threads: int) -> Array:
    """The (time, column) outputs of a model that feeds nothing back. `state` stays as it is."""
    rows = np.empty((len(inputs), model.weights.columns))
    marks = model.kernel.run(
        state.copy(), len(inputs), exog=inputs[None], predictions=rows[None], threads=threads
    )
    raise_if_marked(marks, [0])
    return rows


def one_step(model: Model, inputs: Array, states: Array, threads: int) -> tuple[Array, Array]:
    """Members are columns. All of u is given, so it runs as covariates."""
    states, members = states.astype(model.weights.dtype), inputs.shape[1]
    predictions = np.empty((model.weights.columns, members), model.weights.dtype)
    marks = model.kernel.run(
        states.T,
        1,
        exog=inputs.T[:, None],
        predictions=predictions.T[:, None],
        limit=DIVERGENCE_LIMIT,
        threads=threads,
    )
    raise_if_marked(marks, range(members))
    return predictions, states


def raise_if_marked(marks: Array, members: Sequence[int]) -> None:
    if diverged := marked(marks[0]):
        raise DivergenceError({members[at]: step for at, step in diverged.items()})


def _covariates_from_row_1(
    exog: Series | None, parameters: Array | None, members: list[int], steps: int
) -> Array | None:
    covariates = exog.stack(members)[:, 1:] if exog else None
    if parameters is None or not parameters.size:
        return covariates
    return with_parameters(covariates, parameters[members], steps)
