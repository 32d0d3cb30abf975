"""Checks what a trained network is asked against what it was trained on."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine.loops import after_history
from echocast._engine.model import Model
from echocast._engine.parts import InputMap
from echocast._engine.series import LARGEST_VALUE, Series
from echocast._engine.state import StreamState
from echocast._esn.arrays import by_name, read_exog, read_series, require_aligned
from echocast._esn.settings import Settings, parameter_table
from echocast._fit import settling


def columns_of_sample(y: ArrayLike) -> int | None:
    """A flat sample may be one row or one column, so it leaves N_dim to the data."""
    shape = checks.real_array("y", y).shape
    if len(shape) not in (1, 2) or (len(shape) == 2 and shape[0] > max(50 * shape[1], 1000)):
        raise ValueError(
            f"The first argument, y, must be a sample of shape (N_dim, any), got shape {shape}. "
            "Leave it out: give the size as N_units=..., and the data to train()."
        )
    return shape[0] if len(shape) == 2 else None


def start(
    model: Model, settings: Settings, history: object, exog: object, input_parameters: object
) -> StreamState:
    """The state at the end of the history, or else of the training data."""
    given = settings.input_parameters if input_parameters is None else input_parameters
    if history is None:
        if exog is not None:
            raise ValueError("history_exog was given without history. Give both, or neither.")
        if model.end is None:
            raise ValueError("This model came without its training data. Pass history=.")
        members = len(model.end.states)
        parameters = parameters_for(model, given, members, may_branch=True)
        state = StreamState.at(model, model.end, parameters)
        if len(parameters) == members:
            return state
        return replace(state.repeated(len(parameters)), parameters=parameters)
    series = _series(model, "history", history)
    parameters = parameters_for(model, given, len(series), may_branch=input_parameters is not None)
    if len(parameters) > len(series):
        series = series.repeated(len(parameters))
    covariates = covariates_of(model, "history_exog", exog, len(series))
    if covariates:
        require_aligned("history_exog", covariates, series)
        covariates = covariates.every(settings.upsample, keep_last=True)
    needed = _rows_of_data(settings, max(settings.lags))
    if min(series.lengths) < needed:
        raise ValueError(
            f"history has {min(series.lengths)} rows, but a lag of {max(settings.lags)} needs "
            f"{needed}. Give at least {rows_to_settle(model, settings)}."
        )
    require_room_for_members(model, len(series))
    series = series.every(settings.upsample, keep_last=True)
    position = after_history(model, series, covariates, settings.threads, parameters)
    if (rows_needed := settling.rows_needed(model, series.lengths)) is not None:
        position = replace(position, rows_needed=rows_needed)
    return StreamState.at(model, position, parameters)


def rows_to_settle(model: Model, settings: Settings) -> int:
    """The shortest history that gives a forecast."""
    return _rows_of_data(settings, model.shortest_history)


def _rows_of_data(settings: Settings, rows_read: int) -> int:
    return (rows_read - 1) * settings.upsample + 1


def require_settled(model: Model, settings: Settings, state: StreamState) -> None:
    if state.unsettled:
        member = int(state.unsettled.rows_needed.argmax())
        more = int(state.unsettled.rows_needed[member]) * settings.upsample
        which = f"The history of series {member}" if state.shape.batched else "The history"
        raise ValueError(
            f"{which} is too short: this network needs {rows_to_settle(model, settings)} rows for "
            f"its reservoir to settle, and is {more} short of them. Give a longer history, or let "
            "a stream observe that many more rows first."
        )


def require_room_for_members(model: Model, members: int) -> None:
    input_map = model.input_map
    values = model.network.state_size + max(input_map.lags) * input_map.columns + 4
    checks.fits_in_memory(
        f"The state of {members:,} members", 32 * members * values, "Run fewer at a time."
    )


def parameters_for(model: Model, value: object, members: int, may_branch: bool = False) -> Array:
    """(members, N_param). One member may branch into one for each column of parameters."""
    name, count = "input_parameters", model.input_map.parameters
    if not count:
        if value is not None:
            raise ValueError(f"{name} was given, but this network was trained without any.")
        return np.empty((members, 0))
    if value is None:
        raise ValueError(f"This network was trained with {count} parameter(s). Pass {name}=.")
    table = np.array(parameter_table(name, value))
    if (given := checks.any_array(name, value)).ndim == 1 and count > 1:
        table = table.T
    if may_branch and members == 1:
        members = table.shape[1]
        require_room_for_members(model, members)
    if table.shape not in [(count, 1), (count, members)]:
        each = (
            f"({count}, {members}), with a column for each, or for all as " if members > 1 else ""
        )
        raise ValueError(
            f"{name} has shape {given.shape}, for {members} series. Pass {name}= as "
            f"{each}({count}, 1)."
        )
    return np.broadcast_to(table, (count, members)).T.copy()


def _series(model: Model, name: str, value: object) -> Series:
    """With a partial `observed_idx`, the other columns may be left out or hold anything."""
    input_map = model.input_map
    value, read = by_name(value, model.names.series, input_map.observed), len(input_map.observed)
    if read == input_map.columns:
        return read_series(name, value, input_map.columns, model.reservoir.dtype)
    first = value[0] if isinstance(value, list | tuple) and value else value
    shape = checks.any_array(name, first).shape
    is_full = len(shape) > (1 if first is value else 0) and shape[-1] == input_map.columns
    series = read_series(name, value, input_map.columns if is_full else read, None)
    series = series.mapped(partial(all_columns, input_map))
    for at, rows in enumerate(series.segments):
        label = f"{name}[{at}]" if series.shape.batched else name
        checks.finite(label, rows, LARGEST_VALUE[model.reservoir.dtype])
    return replace(series, shape=replace(series.shape, flat=False))


def all_columns(input_map: InputMap, rows: Array) -> Array:
    """The observed columns in their places. The rest, which nothing reads, get their means."""
    means = input_map.output_scaling[0]
    if rows.shape[-1] == input_map.columns:
        return np.where(input_map.is_observed, rows, means)
    full = np.tile(means, (*rows.shape[:-1], 1))
    full[..., list(input_map.observed)] = rows
    return full


def closed_loop(
    model: Model, settings: Settings, state: StreamState, exog: object, steps: int
) -> tuple[StreamState, Array | None]:
    """The start and the covariates of a forecast. One member branches into a batch of plans."""
    require_settled(model, settings, state)
    future = plans_of(model, exog, state.members)
    if future is None:
        return state, None
    if future.shape.batched and state.members == 1:
        require_room_for_members(model, len(future))
        state = state.without_filters().repeated(len(future))
    return state, _future_rows(future, steps, settings.upsample)


def plans_of(model: Model, exog: Any, members: int) -> Series | None:
    """The covariates of a closed loop. With a column more for each parameter, those change too."""
    input_map = model.input_map
    if input_map.parameters and exog is not None:
        both = input_map.exog_columns + input_map.parameters
        # A list may hold plans of unequal lengths, and then its first tells their width.
        is_list = isinstance(exog, list | tuple) and len(exog) > 0
        shape = checks.any_array("exog", exog[:1] if is_list else exog).shape
        if not input_map.exog_columns or (len(shape) > 1 and shape[-1] == both):
            return read_exog("exog", exog, both, members, may_branch=True)
    return covariates_of(model, "exog", exog, members, may_branch=True)


def _future_rows(future: Series, steps: int, stride: int) -> Array:
    """Covariates come at the rate of the data, of which a step spans `stride` rows."""
    if min(future.lengths) < steps * stride:
        raise ValueError(
            f"exog has {min(future.lengths)} rows but n_steps is {steps}. Give covariates for "
            f"the {steps * stride} rows after the history."
        )
    used = slice(stride - 1, steps * stride, stride)
    if isinstance(future.segments, np.ndarray):
        return future.segments[:, used]
    return np.stack([rows[used] for rows in future.segments])


def observed(
    model: Model, settings: Settings, data: object, exog: object, input_parameters: object
) -> tuple[Series, Series | None, Array]:
    series = _series(model, "data", data)
    given = settings.input_parameters if input_parameters is None else input_parameters
    parameters = parameters_for(model, given, len(series))
    covariates = covariates_of(model, "exog", exog, len(series))
    if covariates:
        require_aligned("exog", covariates, series, spare_rows=settings.upsample)
        covariates = covariates.every(settings.upsample, keep_last=False)
    return series.every(settings.upsample, keep_last=False), covariates, parameters


def step_columns(model: Model, u: ArrayLike, r: ArrayLike) -> tuple[Array, Array]:
    input_map = model.input_map
    inputs = columns_of("u", u, input_map.inputs)
    return inputs, columns_of(
        "r", r, model.network.state_size, inputs.shape[1], model.reservoir.dtype
    )


def next_inputs(model: Model, rows: Array, exog: object, input_parameters: object) -> Array:
    input_map = model.input_map
    read = slice(None) if input_map.reads_all else list(input_map.observed)
    if rows.ndim < 3 and input_map.lags == (1,):
        parts = [_as_columns("outputs", rows, input_map.columns)[read]]
    elif rows.ndim == 3 and len(rows) >= max(input_map.lags) and rows.shape[1] == input_map.columns:
        parts = [rows[-lag, read] for lag in input_map.lags]
    else:
        raise ValueError(
            f"outputs has shape {rows.shape}, but lags={list(input_map.lags)} needs the latest "
            f"rows as ({max(input_map.lags)} or more, {input_map.columns}, members), oldest first."
        )
    members = parts[0].shape[1]
    if expects_exog(model, "exog", exog):
        parts.append(columns_of("exog", exog, input_map.exog_columns, members))
    if input_map.parameters or input_parameters is not None:
        parts.append(parameters_for(model, input_parameters, members).T)
    return np.concatenate(parts)


def _as_columns(name: str, array: Array, rows: int, members: int | None = None) -> Array:
    columns = array.reshape(-1, 1) if array.ndim < 2 else array
    columns = columns[0] if columns.ndim == 3 and len(columns) == 1 else columns
    if columns.shape != (rows, members or columns.shape[1] or 1):
        raise ValueError(
            f"{name} has shape {array.shape}, but ({rows}, {members or 'members'}) is needed. "
            "Give one column for each member."
        )
    return columns


def columns_of(
    name: str, value: object, rows: int, members: int | None = None, dtype: str = "float64"
) -> Array:
    columns = _as_columns(name, checks.real_array(name, value), rows, members)
    return checks.finite(name, columns, float(np.finfo(dtype).max))


def covariates_of(
    model: Model, name: str, exog: object, members: int, may_branch: bool = False
) -> Series | None:
    if not expects_exog(model, name, exog):
        return None
    columns = model.input_map.exog_columns
    return read_exog(name, by_name(exog, model.names.exog), columns, members, may_branch)


def expects_exog(model: Model, name: str, exog: object) -> bool:
    columns = model.input_map.exog_columns
    if columns and exog is None:
        raise ValueError(f"This network was trained with {columns} covariate(s). Pass {name}=.")
    if not columns and exog is not None:
        raise ValueError(
            f"{name} was given, but this network was trained without covariates. "
            "Leave it out, or use train(data, exog=...)."
        )
    return columns > 0
