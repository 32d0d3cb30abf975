"""Short ways through small calls. Those of a stream work in place on its state's arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast._engine.compiled import kernels_for
from echocast._engine.filters import LEAST_NOISE
from echocast._engine.model import Model
from echocast._engine.state import StreamState
from echocast._esn.queries import all_columns
from echocast._esn.settings import Settings
from echocast._fit import online


def _decline(*_: object) -> None:
    return None


class Shortcuts(NamedTuple):
    """Each gives None or False, having changed nothing, if the call needs the long way."""

    forecast: Callable[[Any], Array | None] = _decline
    advance: Callable[[Any], Array | None] = _decline
    observe: Callable[[Any], bool | None] = _decline
    assimilate: Callable[[Any, Any], bool | None] = _decline
    learn: Callable[[Any, Any], bool | None] = _decline


def shortcuts_for(model: Model, state: StreamState) -> Shortcuts:
    """Those that the state allows, if nothing else about it needs attention."""
    input_map, filters, own = model.input_map, state.filters, state.readouts
    if state.noise or state.unsettled or state.diverged or input_map.exog_columns:
        return Shortcuts()
    if own and len(own.Wout) > 1:
        return Shortcuts()
    axes = state.shape.batched, state.shape.flat, input_map.reads_one_of_several
    arrays = state.reservoir, state.window, state.counts, state.parameters[:, None]
    kernels, readout = kernels_for(model.reservoir.dtype), state.running(model).readout
    kernel = kernels.StreamShortcuts(readout.shortcuts, *arrays, axes)
    is_exact = not (filters or model.denoises)
    result = Shortcuts(kernel.forecast)
    if model.reservoir.dtype == "float64" and (filters or own) and not input_map.layout:
        kernel = estimator = extension.kernels.EstimatingShortcuts(kernel)
        result = Shortcuts(kernel.forecast, assimilate=estimator.assimilate, learn=estimator.learn)
        is_filtering = bool(filters and not filters.coasted)
        if filters and is_filtering:
            default = model.errors and np.maximum(model.errors.measurement, LEAST_NOISE)
            is_default = default is not None and np.array_equal(filters.errors.measurement, default)
            estimator.use_filters(filters.moving, np.array(filters.errors), is_default)
            if model.denoises and input_map.reads_all:
                result = result._replace(observe=lambda rows: estimator.assimilate(rows, None))
        may_learn = state.members == 1 and (is_filtering if model.denoises else is_exact)
        if own and own.learning and may_learn and not own.learning.counts[0, 1]:
            *parts, counts = (each[0] for each in own.learning)
            trained = model.readout.kernel if model.denoises else None
            kept = own.Wout[0], own.extents[0], counts
            estimator.use_learner(parts, online.penalty_of(model), online.ROUND, kept, trained)
    if model.fallback is not None:  # a shortcut's measurement can leave the filter lost
        result = result._replace(
            forecast=lambda n: kernel.forecast(n) if state.lost is None else None
        )
    return result._replace(advance=kernel.advance, observe=kernel.observe) if is_exact else result


def by_shortcut(
    model: Model, settings: Settings, series: object, steps: int | None
) -> Array | None:
    """A forecast of that many steps or else the predictions, if the series is small and plain."""
    if settings.upsample > 1 or model.denoises or not isinstance(series, np.ndarray):
        return None
    input_map, shortcuts = model.input_map, model.readout.shortcuts
    if steps is not None:
        rows = shortcuts.forecast(series, steps)
        return None if rows is None or len(series) < model.shortest_history else rows
    if (rows := shortcuts.predict(series)) is None:
        return None
    early = model.rows_to_settle - 1
    rows[:early] = series[:early] if input_map.reads_all else all_columns(input_map, series[:early])
    return rows
