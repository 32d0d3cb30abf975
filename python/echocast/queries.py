"""Checks what a trained network is asked against what it was trained on."""

from typing import Any

import numpy as np

from echocast import checks
from echocast.checks import Array
from echocast.loops import synchronise
from echocast.model import Model, Position
from echocast.series import Series, by_name, read_exog, read_series, require_aligned
from echocast.settings import Settings


def columns_of_sample(y: Any) -> int | None:
    """A flat sample may be one row or one column, so it leaves N_dim to the data."""
    shape = checks.real_array("y", y).shape
    if len(shape) not in (1, 2) or (len(shape) == 2 and shape[0] > max(50 * shape[1], 1000)):
        raise ValueError(
            f"The first argument, y, must be a sample of shape (N_dim, any), got shape {shape}. "
            "Leave it out: give the size as N_units=..., and the data to train()."
        )
    return shape[0] if len(shape) == 2 else None


def start_of_forecast(model: Model, settings: Settings, history: Any, exog: Any) -> Position:
    if history is None:
        if exog is not None:
            raise ValueError("history_exog was given without history. Give both, or neither.")
        if model.end is None:
            raise ValueError("This model came without its training data. Pass history=.")
        return model.end
    series = read_series(
        "history", by_name(history, model.names.series), model.weights.columns, settings.dtype
    )
    covariates = _covariates(model, "history_exog", exog, len(series))
    if covariates:
        require_aligned("history_exog", covariates, series)
        covariates = covariates.every(settings.upsample, keep_last=True)
    needed = (max(settings.lags) - 1) * settings.upsample + 1
    if min(series.lengths) < needed:
        raise ValueError(
            f"history has {min(series.lengths)} rows, but a lag of {max(settings.lags)} needs "
            f"{needed}. Give at least that many, and N_wash={settings.N_wash} more to settle on."
        )
    series = series.every(settings.upsample, keep_last=True)
    return synchronise(model.kernel, model.weights, series, covariates, settings.threads)


def future_exog(model: Model, exog: Any, members: int, steps: int, stride: int) -> Array | None:
    """Covariates come at the rate of the data, of which a step spans `stride` rows."""
    future = _covariates(model, "exog", exog, members)
    if future is None:
        return None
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
    model: Model, settings: Settings, data: Any, exog: Any
) -> tuple[Series, Series | None]:
    series = read_series(
        "data", by_name(data, model.names.series), model.weights.columns, settings.dtype
    )
    covariates = _covariates(model, "exog", exog, len(series))
    if covariates:
        require_aligned("exog", covariates, series, spare_rows=settings.upsample)
        covariates = covariates.every(settings.upsample, keep_last=False)
    return series.every(settings.upsample, keep_last=False), covariates


def step_columns(model: Model, u: Any, r: Any) -> tuple[Array, Array]:
    weights = model.weights
    inputs = _columns("u", u, weights.inputs)
    return inputs, _columns("r", r, weights.units, inputs.shape[1], weights.dtype)


def next_inputs(model: Model, outputs: Any, exog: Any) -> Array:
    weights, rows = model.weights, checks.real_array("outputs", outputs)
    if rows.ndim < 3 and weights.lags == (1,):
        lagged = _as_columns("outputs", rows, weights.columns)
    elif rows.ndim == 3 and len(rows) >= max(weights.lags) and rows.shape[1] == weights.columns:
        lagged = np.concatenate([rows[-lag] for lag in weights.lags])
    else:
        raise ValueError(
            f"outputs has shape {rows.shape}, but lags={list(weights.lags)} needs the latest rows "
            f"as ({max(weights.lags)} or more, {weights.columns}, members), oldest first."
        )
    if not _expects_exog(model, "exog", exog):
        return lagged
    return np.vstack([lagged, _columns("exog", exog, weights.exog_columns, lagged.shape[1])])


def _as_columns(name: str, array: Array, rows: int, members: int | None = None) -> Array:
    columns = array.reshape(-1, 1) if array.ndim < 2 else array
    columns = columns[0] if columns.ndim == 3 and len(columns) == 1 else columns
    if columns.shape != (rows, members or columns.shape[1] or 1):
        raise ValueError(
            f"{name} has shape {array.shape}, but ({rows}, {members or 'members'}) is needed. "
            "Give one column for each member."
        )
    return columns


def _columns(
    name: str, value: Any, rows: int, members: int | None = None, dtype: str = "float64"
) -> Array:
    columns = _as_columns(name, checks.real_array(name, value), rows, members)
    return checks.finite(name, columns, float(np.finfo(dtype).max))


def _covariates(model: Model, name: str, exog: Any, members: int) -> Series | None:
    if not _expects_exog(model, name, exog):
        return None
    return read_exog(name, by_name(exog, model.names.exog), model.weights.exog_columns, members)


def _expects_exog(model: Model, name: str, exog: Any) -> bool:
    columns = model.weights.exog_columns
    if columns and exog is None:
        raise ValueError(f"This network was trained with {columns} covariate(s). Pass {name}=.")
    if not columns and exog is not None:
        raise ValueError(
            f"{name} was given, but this network was trained without covariates. "
            "Leave it out, or use train(data, exog=...)."
        )
    return columns > 0
