"""Runs a trained model: open loop on observed rows, closed loop on its own predictions."""

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.errors import DivergenceError
from echocast._engine.divergence import raise_if_marked
from echocast._engine.filters import Errors, Filters, Kept, only_read
from echocast._engine.model import Model, Position
from echocast._engine.network import Network, Noise
from echocast._engine.parts import InputMap
from echocast._engine.series import Series, carried_forward, equally_long, with_parameters
from echocast._engine.state import StreamState, Unsettled, unsettled_if_any

_USUAL_INPUT = 100  # in standard deviations


def last_rows(series: Series, count: int) -> Array:
    """(members, count, columns). As in the kernel, rows before the first repeat the first."""
    back = np.arange(-count, 0)
    if isinstance(series.segments, np.ndarray):
        return series.segments[:, np.maximum(back, -series.segments.shape[1])]
    return np.stack([rows[np.maximum(back, -len(rows))] for rows in series.segments])


def synchronise(
    network: Network,
    history: Series,
    exog: Series | None,
    threads: int,
    parameters: Array | None = None,
) -> Position:
    """Drive the reservoir from rest through the history."""
    states = network.at_rest(len(history))
    for members in equally_long(history):
        rows, reached = history.stack(members), states[members]
        steps = rows.shape[1] - 1
        covariates = _covariates_from_row_1(exog, parameters, members, steps)
        skipped = 0 if network.remembers else max(steps - 1, 0)
        covariates = None if covariates is None else covariates[:, skipped:]
        network.drive(reached, rows, 1 + skipped, steps + 1, covariates, threads)
        states[members] = reached
    return Position(states, last_rows(history, max(network.input_map.lags)), history.shape)


def after_history(
    model: Model,
    history: Series,
    exog: Series | None,
    threads: int,
    parameters: Array | None = None,
) -> Position:
    """Where the history ends: as it was given or, if the model denoises, as it is filtered."""
    if not model.denoises:
        return synchronise(model.network, history, exog, threads, parameters)
    groups, parts = equally_long(history), []
    for members in groups:
        rows = history.stack(members)
        covariates = _covariates_from_row_1(exog, parameters, members, rows.shape[1] - 1)
        parts.append(_filtered(model, rows[:, 0], rows[:, 1:], covariates, threads, Kept()))
    filters = Filters.joined(parts).select(np.concatenate(groups).argsort())
    states, window = filters.means("float64")
    rows, states = model.input_map.restored(window), states.astype(model.reservoir.dtype)
    return Position(states, rows, history.shape, filters=filters)


def _filtered(
    model: Model, first: Array, rest: Array, exog: Array | None, threads: int, kept: Kept
) -> Filters:
    assert model.errors
    filters = Filters.at_rest(model.network, first, model.errors, model.warming or 0)
    rows = only_read(model.input_map, rest)
    return filters.after(model.readout, rows, exog, model.errors, threads, kept)


def inputs_ahead(model: Model, state: StreamState, exog: Array | None, steps: int) -> Array | None:
    """The covariates and parameters of a closed loop. `exog` may bring both."""
    if exog is not None and exog.shape[2] > model.input_map.exog_columns:
        return exog
    return with_parameters(exog, state.parameters, steps)


def advance(
    model: Model, state: StreamState, steps: int, exog: Array | None, threads: int, every: int = 1
) -> Array:
    """Moves `state` on in place, and gives the last of every so many rows."""
    since_kept = int(state.counts[1]) % every
    noise = None
    if state.noise:
        noise = Noise(state.noise * model.input_map.disturbable, state.noise_keys, state.steps)
    exog = inputs_ahead(model, state, exog, steps)
    rows, marks = model.network.closed_loop(
        model.readout, state.reservoir, state.window, steps, exog, threads, every, since_kept, noise
    )
    for member in state.diverged:
        rows[member] = np.nan
    state.record(steps, (since_kept + steps) % every, marks)
    if steps and exog is not None:
        state.parameters[:] = exog[:, -1, model.input_map.exog_columns :]
    return rows


def after_coasting(
    model: Model, state: StreamState, steps: int, exog: Array | None, threads: int
) -> StreamState:
    """A copy whose filters have taken the closed-loop steps that it is about to take."""
    if not state.filters:
        return state.copy()
    exog = inputs_ahead(model, state, exog, steps)
    filters = state.filters.after_coasting(model.readout, steps, exog, threads)
    return state.copy(filters=filters) if filters else state.without_filters().copy()


def after_observing(
    model: Model,
    state: StreamState,
    rows: Array,
    exog: Array | None,
    threads: int,
    kept: Kept,
    errors: Errors | None = None,
) -> StreamState:
    """The state after these rows. With their `errors` they are filtered.

    Without, they are exact, and the model's prediction stands in for NaN.
    """
    steps, before, too_early, unsettled = rows.shape[1], state.unsettled, None, None
    if before:
        too_early, held, unsettled = _while_unsettled(model.input_map, before, rows)
    exog = with_parameters(exog, state.parameters, steps)
    if errors:
        warming = before.rows_needed if before else 0
        filters = state.filters or Filters.around(
            model.network, state.reservoir, state.window, errors, warming
        )
        filters = filters.after(model.readout, rows, exog, errors, threads, kept)
        state, marks = state.copy(unsettled=unsettled, filters=filters, was_lost=None), None
        state.reservoir[:], state.window[:] = filters.means("float64")
    else:
        state = state.copy(unsettled=unsettled, filters=None, was_lost=None)
        if too_early is not None:
            rows = np.where(too_early, held[:, 1:], rows)
        start, results = (state.reservoir, state.window), (kept.predictions, kept.features)
        marks = model.network.observe(model.readout, *start, rows, exog, threads, *results)
    if kept.predictions is not None and too_early is not None:
        np.copyto(kept.predictions, held[:, :-1], where=too_early)
    state.record(steps, 0, marks)
    return state


def _while_unsettled(
    input_map: InputMap, unsettled: Unsettled, rows: Array
) -> tuple[Array, Array, Unsettled | None]:
    """Which rows come too early to be predicted, the last known values, and what is left after.

    The values begin with those from before the rows. A row that is all missing settles nothing.
    """
    has_values = ~np.isnan(rows[..., input_map.is_observed]).all(axis=2)
    seen_before = has_values.cumsum(axis=1) - has_values
    too_early = seen_before < unsettled.rows_needed[:, None]
    held = carried_forward(np.concatenate([unsettled.latest[:, None], rows], axis=1))
    still_needed = np.maximum(unsettled.rows_needed - has_values.sum(axis=1), 0)
    return too_early[..., None], held, unsettled_if_any(still_needed, held[:, -1])


def forecast(
    model: Model, state: StreamState, steps: int, exog: Array | None, threads: int
) -> Array:
    """In the caller's shape. Moves `state` on in place, and raises if a member diverges."""
    require_room(model, state.members, steps)
    first_step = state.steps
    result = state.shape.restore(advance(model, state, steps, exog, threads))
    raise_if_diverged(state, first_step, result)
    return result


def require_room(model: Model, members: int, rows: int) -> None:
    checks.fits_in_memory(
        f"A forecast of {members * rows:,} rows",
        members * rows * model.input_map.columns * np.dtype(model.reservoir.dtype).itemsize,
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
) -> Array | list[Array]:
    """Row t predicts row t + 1 of the series, for as long as its covariates are known.

    Until the reservoir has settled, that prediction is row t itself.
    """

    def run_together(members: list[int]) -> Array:
        rows = series.stack(members)
        steps = len(exog.segments[members[0]]) - 1 if exog else rows.shape[1]
        covariates = _covariates_from_row_1(exog, parameters, members, steps)
        if model.denoises:
            later = np.concatenate([rows[:, 1:], np.full_like(rows[:, :1], np.nan)], axis=1)
            kept = Kept(predictions := np.empty((len(rows), steps, rows.shape[2])))
            _filtered(model, rows[:, 0], later[:, :steps], covariates, threads, kept)
            predictions = predictions.astype(model.reservoir.dtype, copy=False)
        else:
            predictions, marks = model.network.open_loop(
                model.readout, rows, steps, covariates, threads
            )
            raise_if_marked(marks, members)
        too_early = min(model.rows_to_settle - 1, steps)
        predictions[:, :too_early] = rows[:, :too_early]
        return predictions

    return series.collect(equally_long(series, exog), run_together)


def from_inputs(model: Model, state: Array, inputs: Array, threads: int) -> Array:
    """The (time, column) outputs of a model that feeds nothing back. `state` stays as it is."""
    rows = np.empty((len(inputs), model.input_map.columns))
    marks = model.network.kernel.open_loop(
        model.readout.kernel,
        state.copy(),
        len(inputs),
        (None, 0, inputs[None]),
        rows[None],
        threads,
    )
    raise_if_marked(marks, [0])
    return rows


def hold_input(model: Model, row: Array, steps: int, threads: int) -> Array:
    """The state of a model that feeds nothing back, after that many steps on one row of inputs."""
    state, inputs = model.network.at_rest(1), np.broadcast_to(row, (1, steps, len(row)))
    model.network.kernel.drive(state, None, steps, (None, 0, inputs), None, None, threads)
    return state


def one_step(
    model: Model, inputs: Array, states: Array, threads: int, may_wash: bool = False
) -> tuple[Array, Array]:
    """The predictions and the next states. Members are columns.

    With `may_wash`, a huge prediction from usual inputs is put down to a state that is settling.
    """
    states, members = states.astype(model.reservoir.dtype), inputs.shape[1]
    predictions = np.empty((model.input_map.columns, members), model.reservoir.dtype)
    marks = model.network.kernel.step(
        model.readout.kernel, states.T, inputs.T[:, None], predictions.T[:, None], threads
    )
    if may_wash and model.rows_to_settle > 1:
        shift, scale = model.input_map.input_scaling[..., None]
        is_usual = (np.abs(inputs - shift) < _USUAL_INPUT * scale).all(axis=0)
        marks[0, is_usual & np.isfinite(predictions).all(axis=0)] = -1
    raise_if_marked(marks, range(members))
    return predictions, states


def _covariates_from_row_1(
    exog: Series | None, parameters: Array | None, members: list[int], steps: int
) -> Array | None:
    covariates = exog.stack(members)[:, 1:] if exog else None
    if parameters is None or not parameters.size:
        return covariates
    return with_parameters(covariates, parameters[members], steps)
