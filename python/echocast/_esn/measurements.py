"""Checks the rows that a stream takes in, and how it is told to weigh them."""

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine.filters import only_read
from echocast._engine.model import Model
from echocast._engine.parts import InputMap
from echocast._engine.series import LARGEST_VALUE
from echocast._engine.state import StreamState
from echocast._esn.arrays import by_name
from echocast._esn.queries import all_columns, expects_exog
from echocast._esn.settings import Settings


def read(
    model: Model,
    settings: Settings,
    state: StreamState,
    rows: ArrayLike,
    exog: object,
    uses_all: bool = False,
) -> tuple[Array, Array | None]:
    """The rows and covariates of `Stream.observe`, each as (members, steps, columns).

    With `uses_all` the columns that the network does not read count too, or are NaN if not given.
    """
    input_map, stride = model.input_map, settings.upsample
    widths = input_map.columns, len(input_map.observed)
    named = by_name(rows, model.names.series, input_map.observed)
    table = _new_rows("rows", named, widths, state)
    if widths[1] < widths[0]:
        if named is rows or not hasattr(named, "iloc"):  # labels say what each value is
            _refuse_row_or_column(input_map, table, np.shape(named), state)
        if not (uses_all and table.shape[2] == input_map.columns):
            table = all_columns(input_map, table)
            table = only_read(input_map, table) if uses_all or model.denoises else table
    checks.finite(
        "rows", state.shape.restore(table), LARGEST_VALUE[model.reservoir.dtype], allow_nan=True
    )
    if (steps := table.shape[1]) % stride:
        raise ValueError(
            f"rows has {steps} rows, but with upsample={stride} one step takes {stride}. "
            f"Give a multiple of {stride}."
        )
    used = slice(stride - 1, None, stride)
    if not expects_exog(model, "exog", exog):
        return table[:, used], None
    known = checks.finite("exog", checks.real_array("exog", by_name(exog, model.names.exog)))
    wanted = state.members, steps, input_map.exog_columns
    # Axes of length 1 may be left out, and one table may serve all members.
    if _without_ones(known.shape) not in [_without_ones(wanted), _without_ones(wanted[1:])]:
        needed = wanted if state.shape.batched else wanted[1:]
        raise ValueError(
            f"exog has shape {known.shape}, but {needed} is needed. "
            "Give one row of covariates for each row observed."
        )
    if known.size < np.prod(wanted):
        return table[:, used], np.broadcast_to(known.reshape(wanted[1:]), wanted)[:, used]
    return table[:, used], known.reshape(wanted)[:, used]


def noise_of(model: Model, noise: ArrayLike | None) -> Array:
    """The standardised deviation of each column's measurements."""
    input_map = model.input_map
    if noise is None:
        if model.errors is None:
            raise ValueError(
                "noise is needed, as this model came without an estimate of it. Pass noise=, the "
                "standard deviation of the measurements in the data's units."
            )
        return model.errors.measurement
    given = checks.real_array("noise", by_name(noise, model.names.series))
    if given.shape not in [(), (1,), (input_map.columns,)] or not (given >= 0).all():
        raise ValueError(
            f"noise must be a standard deviation of 0 or more, or one for each of the "
            f"{input_map.columns} column(s), got {checks.show(noise)}. Give it in the data's units."
        )
    scale = input_map.output_scaling[1]
    return np.minimum(checks.finite("noise", given), 1e9 * scale) / scale


def require_targets(model: Model, rows: Array) -> None:
    """A network that reads only some columns still has to learn them all."""
    input_map = model.input_map
    if not input_map.reads_all and rows.size and np.isnan(rows[..., ~input_map.is_observed]).all():
        raise ValueError(
            f"rows holds only the columns {list(input_map.observed)}, but learning needs all "
            f"{input_map.columns}. Give them all, or use observe()."
        )


def forgetting_of(forgetting: ArrayLike, steps: int, stride: int) -> Array:
    """A factor for each step, from one for all rows or one for each."""
    given = checks.real_array("forgetting", forgetting)
    if given.shape not in [(), (steps * stride,)] or not ((given > 0) & (given <= 1)).all():
        raise ValueError(
            f"forgetting must be above 0 and at most 1, as one number or one for each of the "
            f"{steps * stride} row(s), got {checks.show(forgetting)}. With 0.999 the last "
            "thousand rows or so count, and with 1 all do."
        )
    return (
        given.reshape(steps, stride).prod(axis=1) if given.ndim else np.full(steps, given**stride)
    )


def _refuse_row_or_column(
    input_map: InputMap, table: Array, given: tuple[int, ...], state: StreamState
) -> None:
    """If one column is read, D values in a flat array are a row or D rows of that column."""
    is_flat = len(given) == (2 if state.shape.batched else 1) and given[-1] == input_map.columns
    if is_flat and input_map.reads_one_of_several:
        if np.isnan(table[..., ~input_map.is_observed]).all():
            return  # a row with nothing in the other columns
        as_row = "rows[:, None]" if state.shape.batched else "rows[None]"
        raise ValueError(
            f"rows has shape {given}, which with observed_idx={list(input_map.observed)} could be "
            f"one row of all {given[-1]} columns, or {given[-1]} successive values of "
            f"the observed one. Pass {as_row} for a row, or rows[..., None] for successive values."
        )


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _new_rows(name: str, value: object, widths: tuple[int, int], state: StreamState) -> Array:
    array, batched = checks.real_array(name, value), state.shape.batched
    table = array if batched else array[None]
    if table.ndim == 1:
        table = table[:, None, None]
    elif table.ndim == 2:  # one row, unless the series has only one column
        table = table[..., None] if widths[0] == 1 else table[:, None]
    if table.ndim != 3 or len(table) != state.members or table.shape[2] not in widths:
        lead, (full, read) = f"{state.members}, " if batched else "", widths
        row = (state.members, full) if batched else (full,)
        partly = f" or, with the observed columns only, ({lead}time, {read})" if read < full else ""
        raise ValueError(
            f"{name} has shape {array.shape}. This stream takes one row as {row}, or several as "
            f"({lead}time, {full}){partly}."
        )
    return table
