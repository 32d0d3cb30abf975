"""Runs the shared patches of a trained field on a field of another size."""

import math
import re
from dataclasses import replace

import numpy as np

from echocast._base import checks, rules
from echocast._engine.filters import Errors
from echocast._engine.model import Model
from echocast._engine.series import Names
from echocast._engine.state import StreamState
from echocast._esn.arrays import column_names, refuse_grids
from echocast._esn.settings import Settings
from echocast._fit.fields import keywords
from echocast._fit.options import checked_grid


def resized(settings: Settings, model: Model, sites: object) -> tuple[Settings, Model]:
    """The model has no end, as the training data are of the old size."""
    input_map, layout = model.input_map, model.input_map.layout
    if not (layout and layout.shared):
        raise ValueError(
            f"sites={checks.show(sites)} needs patches that share their weights, and this network "
            f"is tied to its {input_map.columns} columns. Train with patch_size and shared=True."
        )
    grid = checked_grid("sites", sites) if rules.is_list(sites) else (rules.count("sites", sites),)
    if len(grid) != len(layout.axes):
        raise ValueError(
            f"sites must be of the form {layout.grid if len(layout.axes) > 1 else layout.grid[0]}, "
            f"as in training, got {checks.show(sites)}."
        )
    if grid == layout.grid:
        return settings, model
    if input_map.is_held.any() and input_map.varying.any():
        raise ValueError(
            f"A field of {checks.show(sites)} sites has no place for the constant columns "
            f"{checks.show(np.flatnonzero(input_map.is_held).tolist())} of the training data, "
            "which the patches hold fixed. Train on a field of that size, or on one without them."
        )
    columns = math.prod(grid)
    rules.input_count("The number of sites times lags", columns * len(input_map.lags))
    axes = tuple(axis._replace(sites=size) for axis, size in zip(layout.axes, grid, strict=True))
    first = np.zeros(columns, int)  # every site has the values of the first
    others = np.arange(input_map.columns, input_map.scaling.shape[1])
    input_map = replace(
        input_map,
        observed=tuple(range(columns)),
        scaling=input_map.scaling[:, np.append(first, others)],
        extent=input_map.extent[:, first],
        layout=keywords.checked(replace(layout, axes=axes)),
    )
    network, errors = replace(model.network, input_map=input_map), model.errors
    model = replace(
        model,
        network=network,
        readout=network.readout(model.readout.Wout),
        end=None,
        names=Names(exog=model.names.exog),
        errors=errors and Errors(*(np.full(columns, each.mean()) for each in errors)),
    )
    changes = {"N_dim": settings.N_dim and columns, "grid_shape": settings.grid_shape and grid}
    return settings.changed(**changes, observed_idx=None), model


def for_rows(settings: Settings, model: Model, value: object) -> tuple[Settings, Model]:
    """Resized if it is a shared line or ring, and the rows or state are those of a longer one."""
    layout = model.input_map.layout
    if layout and len(layout.axes) == 2:
        refuse_grids("history or data", value, layout.grid)
    if not (layout and layout.shared and len(layout.axes) == 1):
        return settings, model
    table = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(value, StreamState):
        table = value.window
    elif hasattr(table, "iloc") and model.names.series and not _has_more_sites(model, table):
        return settings, model  # it is read by name
    shape = getattr(table, "shape", None)
    if isinstance(table, list | tuple) and not isinstance(value, StreamState):
        shape = checks.any_array("history or data", table).shape
    if not isinstance(shape, tuple) or len(shape) < (2 if table is value else 1):
        return settings, model
    if shape[-1] == layout.grid[0]:
        return settings, model
    # With as many rows as there were columns, it is more likely to be transposed.
    is_transposed = shape[-2:-1] == layout.grid and not isinstance(value, StreamState)
    if is_transposed or shape[-1] < layout.grid[0]:
        if len(shape) < 2 or isinstance(value, StreamState):
            return settings, model
        hint = "If time is not its first axis, transpose it with .T. " if is_transposed else ""
        raise ValueError(
            f"history or data has shape {shape}, not (time, {layout.grid[0]}). {hint}For a field "
            f"of {shape[-1]} sites, use esn.resized({shape[-1]})."
        )
    known = vars(model).get("_resized")
    if not known or known[0] is not settings or known[2].input_map.columns != shape[-1]:
        known = vars(model)["_resized"] = settings, *resized(settings, model, shape[-1])
    return known[1:]


def _has_more_sites(model: Model, table: object) -> bool:
    """Whether a table has further columns, and all its names differ from ours only in digits."""
    ours, theirs = model.names.series, column_names(table)
    stems = [{re.sub(r"[\d.-]+", "", name) for name in names} for names in (ours, theirs)]
    return len(theirs) > len(ours) and stems[0] == stems[1]
