"""Decides whether a network is fitted to its series as measured, or as smoothed."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.delay_map import DelayMap, Segment
from echocast._engine.filters import LEAST_NOISE, Errors
from echocast._engine.loops import after_history
from echocast._engine.model import Model
from echocast._engine.parts import InputMap
from echocast._fit import fallback, smoothing
from echocast._fit.dataset import Dataset, Smoothed
from echocast._fit.options import TrainingOptions
from echocast._fit.tuning import search
from echocast._fit.tuning.space import is_default_search
from echocast._fit.tuning.splits import Strategy

# Unasked, it is tried from this noise up, in standard deviations, and within these sizes.
_LEAST_NOISE, _FEWEST_ROWS, _SHORTEST_SEGMENT = 1e-3, 200, 50
_MOST_COLUMNS, _MOST_COVARIATES, _MOST_LAGGED = 16, 64, 200  # the last is columns × longest lag
# The gain asked for, in the search's score or as a share of a caller's own, is the first plus the
# second over √rows: the smoother has seen the rows of the folds, which flatters it on short data.
_LEAST_GAIN, _CHANCE = 0.01, 1.5
# A filter needs this share of the noise as the model's error, as its members are few.
_LEAST_ERROR = 0.003
# If denoising was asked for, that error may be doubled so often, and gains this much each time.
_MOST_DOUBLINGS, _MORE_ERROR = 8, 1e-3


def train(
    options: TrainingOptions,
    data: Dataset,
    strategy: Strategy,
    n_seeds: int,
    executor: Executor | None,
) -> Model:
    """The model of `search.train`, on whichever of the two series validates better."""
    if options.denoise:
        smoothed = _smoothed(data, _smoother_of(options, data))
        model = search.train(options, smoothed, strategy, n_seeds, executor)
        model = _seldom_lost(model, smoothed, options.threads)
        return replace(model, fallback=fallback.fitted(options, model, smoothed))
    plain = search.train(options, data, strategy, n_seeds, executor)
    if not _is_worth_trying(options, data, plain):
        return plain
    smoother = _smoother_of(options, data)
    noise, error = smoother.variances
    # Where the map errs more than the sensor does, the measurements are the best estimate.
    if (noise > error)[data.input_map.varying].any():
        if options.leak_rate is None and plain.network.hyper.leak_rate == 1:
            options = replace(options, leak_rate=1.0)  # the noise was the only reason for a leak
        smoothed = _smoothed(data, smoother)
        denoised = search.train(options, smoothed, strategy, n_seeds, executor)
        if _is_better(options, denoised, plain, smoothed):
            return replace(denoised, fallback=fallback.fitted(options, denoised, smoothed))
    assert plain.errors
    # A map that errs much takes some of the noise for its own error.
    total = plain.errors.total_variance
    noise = np.where(noise > 10 * error, np.minimum(noise, total), plain.errors.measurement**2)
    errors = Errors(noise**0.5, np.maximum(total - noise, 0) ** 0.5)
    return replace(plain, errors=errors, smoother=smoother)


def _is_worth_trying(options: TrainingOptions, data: Dataset, plain: Model) -> bool:
    if not (options.denoise is None and is_default_search(options) and plain.errors):
        return False
    if options.noise:  # the caller has chosen another remedy
        return False
    input_map, columns = data.input_map, data.series.columns
    return bool(
        plain.errors.measurement.max() > _LEAST_NOISE
        and data.fitted_rows >= _FEWEST_ROWS
        and max(data.fit_ends) >= _SHORTEST_SEGMENT
        and columns <= _MOST_COLUMNS
        and input_map.exog_columns + input_map.parameters <= _MOST_COVARIATES
        and columns * max(input_map.lags) <= _MOST_LAGGED
    )


def _is_better(options: TrainingOptions, denoised: Model, plain: Model, data: Dataset) -> bool:
    bar, gain = _score(plain), _LEAST_GAIN + _CHANCE / data.fitted_rows**0.5
    if not _score(denoised) < bar - gain * (abs(bar) if options.validation_metric else 1):
        return False
    assert denoised.errors
    return not fallback.is_often_needed(denoised, denoised.errors, data, options.threads)


def _seldom_lost(model: Model, data: Dataset, threads: int) -> Model:
    """With as large an error for the model as its filter needs to follow the training data."""
    assert model.errors
    assert model.end
    errors = model.errors
    for _ in range(_MOST_DOUBLINGS):
        if not fallback.is_often_needed(model, errors, data, threads):
            break
        errors = errors._replace(process=2 * errors.process + _MORE_ERROR * data.input_map.varying)
    if errors is model.errors:
        return model
    needed, model = model.end.rows_needed, replace(model, errors=errors)
    end = after_history(model, data.series, data.exog, threads)
    return replace(model, end=replace(end, rows_needed=needed))


def _score(model: Model) -> float:
    assert model.search
    return model.search.score


def _smoother_of(options: TrainingOptions, data: Dataset) -> DelayMap:
    segments = [
        _fitted_part(data, at) for at, end in enumerate(data.fit_ends) if end > data.first_target
    ]
    return smoothing.fit_map(
        segments, data.input_map.standardised_extent, options.seed, options.threads
    )


def _fitted_part(data: Dataset, at: int) -> Segment:
    end = data.fit_ends[at]
    exog = data.exog.segments[at][:end] if data.exog else None
    return segment_of(data.input_map, data.series.segments[at][:end], exog)


def segment_of(input_map: InputMap, rows: Array, exog: Array | None) -> Segment:
    """From the data's units. The measurements are the first estimate."""
    shift, scale = input_map.scaling[:, input_map.columns :]
    measured = input_map.standardised(rows)
    return Segment(measured, measured[:, :0] if exog is None else (exog - shift) / scale, measured)


def _smoothed(data: Dataset, smoother: DelayMap) -> Dataset:
    segments = [np.array(rows) for rows in data.series.segments]
    for at, end in enumerate(data.fit_ends):
        if end > data.first_target:
            segments[at][:end] = data.input_map.restored(
                smoother.smoothed(_fitted_part(data, at), data.input_map.standardised_extent)
            )
    noise, error = np.sqrt(smoother.variances) * data.input_map.varying
    errors = Errors(np.maximum(noise, LEAST_NOISE), np.maximum(error, _LEAST_ERROR * noise))
    return replace(
        data, smoothed=Smoothed(replace(data.series, segments=segments), errors, smoother)
    )
