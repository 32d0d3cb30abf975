"""A caller's training data: checked, thinned and split into washout, fit and test rows."""

import math

import numpy as np

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._engine.parts import InputMap
from echocast._engine.series import Names, Series, with_parameters
from echocast._esn.arrays import (
    by_name,
    column_names,
    read_exog,
    read_series,
    refuse_grids,
    require_aligned,
    transpose_hint,
)
from echocast._esn.settings import Settings
from echocast._fit.dataset import Dataset, measure
from echocast._fit.tuning.sizes import sized
from echocast._fit.tuning.space import is_default_search

# Parameters enter this many times more weakly than the series. Only a few of their values are
# seen, and a reservoir that is nearly linear in them interpolates between those far better.
_PARAMETER_DAMPING = 10


def read_dataset(settings: Settings, data: object, exog: object, name: str = "data") -> Dataset:
    refuse_grids(name, data, settings.grid_shape)
    names = Names(column_names(data), column_names(exog))
    try:
        series = read_series(name, by_name(data, names.series), settings.N_dim, settings.dtype)
    except ValueError as error:
        if settings.N_dim is not None:
            error.add_note(
                f"N_dim={settings.N_dim} was given, or is the first axis of the sample y."
            )
        raise
    _refuse_transposed(series, settings)
    covariates = None
    if exog is not None:
        covariates = read_exog("exog", by_name(exog, names.exog), None, len(series))
        require_aligned("exog", covariates, series)
        covariates = covariates.every(settings.upsample, keep_last=True)
    series = series.every(settings.upsample, keep_last=True)
    inputs = settings.inputs(series.columns, covariates.columns if covariates else 0)
    rules.input_count("The number of inputs (columns times lags, plus exog)", inputs)

    fit_ends = _fit_ends(settings, series.lengths)
    settings = sized(settings, fit_ends)
    first_target = settings.N_wash + max(settings.lags)
    _report_short_segments(settings, fit_ends, first_target)
    used = [end if end > first_target else 0 for end in fit_ends]
    scaling, extent = measure(series, used)
    _report_coarse_results(settings, scaling[:, extent[1] > extent[0]])
    if parameters := len(settings.input_parameters or ()):
        covariates = _with_parameters(covariates, np.array(settings.input_parameters).T, series)
    if covariates:
        known = measure(covariates, used)[0]
        is_parameter = _is_held(covariates, used) & is_default_search(settings)
        is_parameter[len(is_parameter) - parameters :] = True
        known[1, is_parameter] *= _PARAMETER_DAMPING
        scaling = np.hstack([scaling, known])
    observed = settings.observed(series.columns)
    input_map = InputMap(settings.lags, observed, scaling, extent, parameters)
    return Dataset(series, covariates, input_map, first_target, fit_ends, names)


def _is_held(exog: Series, ends: list[int]) -> Array:
    """Which covariates differ between the segments, but never change within one."""
    parts = [rows[:end] for rows, end in zip(exog.segments, ends, strict=True) if end]
    is_held = np.ptp([rows[0] for rows in parts], axis=0) > 0
    for rows in parts:
        if is_held.any():
            is_held &= (rows == rows[0]).all(axis=0)
    return is_held


def _with_parameters(exog: Series | None, parameters: Array, series: Series) -> Series:
    if len(parameters) != len(series):
        raise ValueError(
            f"input_parameters has shape {parameters.T.shape}, but data holds {len(series)} "
            f"series. Give (N_param, {len(series)}), with a column for each."
        )
    joined = [
        with_parameters(exog.stack([at]) if exog else None, parameters[[at]], rows)
        for at, rows in enumerate(series.lengths)
    ]
    return Series([table[0] for table in joined if table is not None], series.shape)


def _refuse_transposed(series: Series, settings: Settings) -> None:
    rows, columns = max(series.lengths), series.columns
    too_short = columns > rows and rows <= settings.N_wash + 1
    is_stated = settings.N_dim is not None or math.prod(settings.grid_shape or [0]) == columns
    if not is_stated and (too_short or columns > 10 * rows):
        raise ValueError(
            f"data has {rows} rows and {columns} columns. {transpose_hint('data', series.shape)} "
            f"If it really has that many columns, say so with N_dim={columns}."
        )


def _fit_ends(settings: Settings, lengths: list[int]) -> list[int]:
    step = settings.step_time
    if settings.t_train is None:
        return [max(length - settings.steps_in(settings.t_test or 0), 0) for length in lengths]
    duration = settings.t_train + (settings.t_val or 0)
    if settings.steps_in(duration) > max(lengths):
        raise ValueError(
            f"t_train + t_val is {duration:g}, but data lasts only {max(lengths) * step:g} "
            f"({max(lengths)} steps of {step:g}). Shorten them, or check dt."
        )
    return [min(length, settings.steps_in(duration)) for length in lengths]


def _report_short_segments(settings: Settings, fit_ends: list[int], first_target: int) -> None:
    need = (
        f"N_wash={settings.N_wash} and a longest lag of {max(settings.lags)} need more than "
        f"{first_target}"
    )
    if max(fit_ends) <= first_target:
        raise ValueError(
            f"data is too short: it has {max(fit_ends)} rows to fit, and {need}. "
            "Give more rows, or lower N_wash."
        )
    short = [f"segment {at} ({end} rows)" for at, end in enumerate(fit_ends) if end <= first_target]
    if short:
        named = checks.some_of(short, 5)
        checks.warn(f"Too short, and left out of the fit: {named}. {need} rows.")


def _report_coarse_results(settings: Settings, scaling: Array) -> None:
    mean, deviation = scaling
    if (
        settings.dtype == "float32"
        and (np.spacing(np.abs(mean).astype("f4")) > deviation / 1000).any()
    ):
        checks.warn(
            f"dtype='float32' cannot show a spread of {deviation} around {mean} to three digits. "
            "Centre and scale the data, or use float64."
        )
