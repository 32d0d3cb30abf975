"""Reads time series in the shapes that callers give."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from echocast._base import checks
from echocast._engine.series import LARGEST_VALUE, Series, Shape


def column_names(value: object) -> tuple[str, ...]:
    table = value[0] if isinstance(value, list | tuple) and value else value
    names = tuple(getattr(table, "columns", ()))
    are_labels = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if are_labels else ()


def by_name(value: Any, names: tuple[str, ...], needed: tuple[int, ...] = ()) -> Any:
    """A table or row that has the names, or the needed ones, is read by name, not by position."""
    if not names or isinstance(value, np.ndarray):
        return value
    if isinstance(value, list | tuple):
        return [by_name(item, names, needed) for item in value]
    if not hasattr(value, "iloc"):
        return value
    if value.ndim == 1 and value.name in names and len(names) > 1:
        value = value.to_frame()
    labels = getattr(value, "columns", value.index)
    for wanted in list(names), [names[at] for at in needed or range(len(names))]:
        if all(name in labels for name in wanted):
            return value[wanted]
    if any(name in labels for name in names):
        raise ValueError(
            f"The network reads the columns {checks.show(wanted)}, but got "
            f"{checks.show(list(labels))}. Rename them, or pass an array to read by position."
        )
    return value


def read_series(
    name: str, value: object, columns: int | None, dtype: str | None = "float64"
) -> Series:
    """Accept (T,), (T, D), (L, T, D) or a list of segments, with D = `columns` if that is known.

    The values must suit `dtype`. With None, checking them is left to the caller.
    """
    read = partial(_read_array, columns=columns, dtype=dtype)
    if isinstance(value, list | tuple) and _holds_segments(value, columns):
        parts = [read(f"{name}[{at}]", part, most_axes=2) for at, part in enumerate(value)]
        for at, part in enumerate(parts):
            if part.columns != parts[0].columns:
                raise ValueError(
                    f"{name}[{at}] has {part.columns} columns but {name}[0] has "
                    f"{parts[0].columns}. Give every segment the same columns."
                )
        flat = all(part.shape.flat for part in parts)
        return Series([part.segments[0] for part in parts], Shape(batched=True, flat=flat))
    return read(name, value, most_axes=3)


def refuse_grids(name: str, value: object, grid: tuple[int, ...] | None) -> None:
    """Pictures of (H, W) would be read as a batch of series."""
    shape = getattr(value, "shape", None)
    if (
        grid
        and min(grid) > 1
        and isinstance(shape, tuple)
        and len(shape) > 2
        and shape[-2:] == grid
    ):
        raise ValueError(
            f"{name} has shape {shape}, but with grid_shape={grid} each time is one row of "
            f"{grid[0] * grid[1]} columns. Flatten the last two axes, as by "
            f".reshape{(*shape[:-2], -1)}."
        )


def read_exog(
    name: str, value: object, columns: int | None, members: int, may_branch: bool = False
) -> Series:
    """Covariates for `members` series; one table serves them all. One series may have many."""
    exog = read_series(name, value, columns)
    if not exog.shape.batched:
        return exog.repeated(members) if members > 1 else exog
    if len(exog) != members and not (may_branch and members == 1):
        raise ValueError(
            f"{name} holds {len(exog)} series but there are {members}. "
            "Give one table for each series, or one (time, column) table for all, as from "
            "np.column_stack."
        )
    return exog


def require_aligned(name: str, exog: Series, series: Series, spare_rows: int = 0) -> None:
    for at, (rows, wanted) in enumerate(zip(exog.lengths, series.lengths, strict=True)):
        if not wanted <= rows <= wanted + spare_rows:
            which = f"series {at}" if series.shape.batched else "the series"
            raise ValueError(
                f"{name} has {rows} rows but {which} has {wanted}. "
                "Give one row of covariates for each row of the series, time first."
            )


def _holds_segments(items: Sequence[Any], columns: int | None) -> bool:
    """Tell a list of segments from a list of numbers or of rows."""
    try:
        first = np.shape(items[0])
        if len(first) != 1:
            return len(first) > 1
        lengths = {len(item) for item in items}
    except (IndexError, TypeError, ValueError):
        return False
    if columns is not None:
        return columns == 1 and lengths != {1}
    if len(lengths) > 1:
        return len(items) < max(lengths) or not isinstance(items[0], list | tuple)
    return len(items) < first[0] and not isinstance(items[0], list | tuple)


def _read_array(
    name: str, value: object, columns: int | None, dtype: str | None, most_axes: int
) -> Series:
    array = checks.real_array(name, value)
    if not 1 <= array.ndim <= most_axes or array.size == 0:
        shapes = ", ".join(["(time,)", "(time, column)", "(series, time, column)"][:most_axes])
        raise ValueError(f"{name} has shape {array.shape}. Give a non-empty array: {shapes}.")
    shape = Shape(batched=array.ndim == 3, flat=array.ndim == 1)
    segments = array if shape.batched else array.reshape(1, len(array), -1)
    if columns is not None and segments.shape[2] != columns:
        transposed = array.ndim > 1 and segments.shape[1] == columns
        remedy = transpose_hint(name, shape) if transposed else "Give the same columns throughout."
        if array.shape == (columns,):
            remedy = f"If it is one row, pass {name}[None]."
        raise ValueError(f"{name} has shape {array.shape}, not (time, {columns}). {remedy}")
    if dtype:
        checks.finite(name, array, LARGEST_VALUE[dtype])
    return Series(segments, shape)


def transpose_hint(name: str, shape: Shape) -> str:
    if shape.batched:
        return "Time comes before columns: transpose each series with .T."
    return f"Time comes first: pass {name}.T."
