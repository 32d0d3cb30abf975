"""Decides whether a network is fitted to its series as measured, or as smoothed."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.delay_map import DelayMap, Segment
from echocast._engine.filters import LEAST_NOISE, Errors
from echocast._engine.model import Model
from echocast._engine.parts import InputMap
from echocast._fit import smoothing
from echocast._fit.dataset import Dataset, Smoothed
from echocast._fit.options import TrainingOptions
from echocast._fit.tuning import search
from echocast._fit.tuning.space import is_default_search
from echocast._fit.tuning.splits import Strategy

# Unasked, it is tried from this noise up, in standard deviations, and within these sizes.
_LEAST_NOISE, _MOST_COLUMNS, _FEWEST_ROWS = 1e-3, 16, 200
_LEAST_GAIN = 0.01  # in the search's score, or as a share of a caller's own
# A filter needs this share of the noise as the model's error, as its members are few.
_LEAST_ERROR = 0.003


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
        return search.train(options, smoothed, strategy, n_seeds, executor)
    plain = search.train(options, data, strategy, n_seeds, executor)
    if not _is_worth_trying(options, data, plain):
        return plain
    smoother = _smoother_of(options, data)
    noise, error = smoother.variances
    # Where the map errs more than the sensor does, the measurements are the best estimate.
    if (noise > error)[data.input_map.varying].any():
        if options.leak_rate is None and plain.network.hyper.leak_rate == 1:
            options = replace(options, leak_rate=1.0)  # the noise was the only reason for a leak
        denoised = search.train(options, _smoothed(data, smoother), strategy, n_seeds, executor)
        bar = _score(plain)
        if _score(denoised) < bar - _LEAST_GAIN * (abs(bar) if options.validation_metric else 1):
            return denoised
    assert plain.errors
    total = np.square(plain.errors).sum(axis=0)
    errors = Errors(np.minimum(noise, total) ** 0.5, np.maximum(total - noise, 0) ** 0.5)
    return replace(plain, errors=errors, smoother=smoother)


def _is_worth_trying(options: TrainingOptions, data: Dataset, plain: Model) -> bool:
    if not (options.denoise is None and is_default_search(options) and plain.errors):
        return False
    is_wide, is_short = data.series.columns > _MOST_COLUMNS, data.fitted_rows < _FEWEST_ROWS
    return plain.errors.measurement.max() > _LEAST_NOISE and not (is_wide or is_short)


def _score(model: Model) -> float:
    assert model.search
    return min(model.search.seed_scores.values())


def _smoother_of(options: TrainingOptions, data: Dataset) -> DelayMap:
    segments = [
        _fitted_part(data, at) for at, end in enumerate(data.fit_ends) if end > data.first_target
    ]
    return smoothing.fit_map(segments, options.seed, options.threads)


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
            segments[at][:end] = data.input_map.restored(smoother.smoothed(_fitted_part(data, at)))
    noise, error = np.sqrt(smoother.variances) * data.input_map.varying
    errors = Errors(np.maximum(noise, LEAST_NOISE), np.maximum(error, _LEAST_ERROR * noise))
    return replace(
        data, smoothed=Smoothed(replace(data.series, segments=segments), errors, smoother)
    )
