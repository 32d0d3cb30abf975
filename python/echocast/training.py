"""Fits a readout with given hyperparameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from echocast.checks import Array
from echocast.compiled import stored_for_speed
from echocast.dataset import Dataset
from echocast.loops import last_rows, synchronise
from echocast.model import Hyperparameters, Model, Position, Report, Weights
from echocast.readout import ridge_for
from echocast.reservoir import draw_bias
from echocast.seeds import Stream
from echocast.settings import Settings

# The hyperparameters whose defaults depend on nothing.
PLAIN_DEFAULTS = {"leak_rate": 1.0, "noise": 0.0}


def draw_weights(settings: Settings, data: Dataset, seed: int | None) -> Weights:
    n, columns, recurrent = settings.N_units, data.series.columns, settings.recurrent_initializer
    inputs = (len(settings.lags) - 1) * columns + data.scaling.shape[1]
    Win = settings.feedback_initializer.build(n, inputs, Stream.FEEDBACK.seed(seed), settings.dtype)
    radius = 1.0 if recurrent.rescales else None
    W = recurrent.build(n, radius, Stream.RECURRENT.seed(seed), settings.dtype)
    return Weights(
        stored_for_speed(W, settings.sparse),
        np.column_stack([Win, draw_bias(n, seed)]),
        settings.lags,
        columns,
        data.scaling,
        settings.readout_input,
        settings.dtype,
        settings.sparse,
    )


def hyperparameters(settings: Settings, inputs: int) -> Hyperparameters:
    """The caller's values, and defaults for the rest."""
    # Keeps the drive of each unit the same size, however many inputs there are.
    values = {"rho": 0.5, "sigma_in": 0.5 / inputs**0.5, "tikh": 1e-2, **PLAIN_DEFAULTS}
    for name in [*values, "bias_in"]:
        if (given := getattr(settings, name)) is not None:
            values[name] = given
    values.setdefault("bias_in", 1 / values["sigma_in"])
    if not settings.recurrent_initializer.rescales:
        values["rho"] = 1.0
    return Hyperparameters(**values)


def fit(
    settings: Settings, weights: Weights, hyper: Hyperparameters, data: Dataset, seed: int | None
) -> Model:
    threads, gains = settings.threads, None
    if settings.calibration:
        gains = settings.calibration.learn(
            weights.dynamics(hyper), _fitted_inputs(weights, hyper, data)
        )
    ridge = ridge_for(data.fitted_rows, weights.features, weights.columns, hyper.tikh, threads)
    kernel = weights.compile(hyper, gains)
    states = np.zeros((len(data.series), weights.units), weights.dtype)
    block = np.empty((ridge.block_rows, ridge.width), weights.dtype)
    noisy = _with_noise(data, hyper.noise, seed)
    for rows in _fill(block, kernel, weights, data, noisy, states, threads):
        ridge.add(np.asarray(block[:rows], np.float64))
    Wout = weights.in_data_units(ridge.solve(hyper.tikh))

    # Forecasts go on from the last row of the clean data.
    if hyper.noise or data.fit_ends != data.series.lengths:
        end = synchronise(kernel, weights, data.series, data.exog, threads)
    else:
        end = Position(states, last_rows(data.series, max(weights.lags)), data.series.shape)
    report = Report(data.fitted_rows, len(data.series), ridge.solver)
    model = Model(weights, hyper, Wout, end, report, gains, data.names)
    model.adopt(weights.add_readout(kernel, Wout))
    return model


def _fitted_inputs(weights: Weights, hyper: Hyperparameters, data: Dataset) -> Iterator[Array]:
    """u at each step of each segment, as the kernel puts it together."""
    kernel = weights.compile(hyper)
    for member, end in enumerate(data.fit_ends):
        if end > data.first_target:
            inputs = np.empty((1, end - 1, weights.inputs), weights.dtype)
            exog = data.exog.stack([member])[:, 1:end] if data.exog else None
            state = np.zeros((1, weights.units), weights.dtype)
            kernel.run(
                state, end - 1, data.series.stack([member]), 1, weights.lags, exog, inputs=inputs
            )
            yield inputs[0]


def _with_noise(data: Dataset, noise: float, seed: int | None) -> Iterator[Array]:
    """Each segment as the reservoir reads it."""
    if not noise:
        return iter(data.series.segments)
    rng = Stream.NOISE.generator(seed)
    deviation = noise * data.scaling[1, : data.series.columns] * data.varying
    return (rows + deviation * rng.standard_normal(rows.shape) for rows in data.series.segments)


def _fill(
    block: Array,
    kernel: Any,
    weights: Weights,
    data: Dataset,
    inputs: Iterator[Array],
    states: Array,
    threads: int,
) -> Iterator[int]:
    """Fill `block` with rows [r, u, 1, target] again and again, and yield how many it holds."""
    units, features, (shift, scale) = weights.units, weights.features, weights.output_scaling
    filled = 0
    for member, (rows, end) in enumerate(zip(inputs, data.fit_ends, strict=True)):
        start = 1
        while start < end:
            washing = start < data.first_target
            stop = min(end, data.first_target if washing else start + len(block) - filled)
            kept = None if washing else block[None, filled : filled + stop - start]
            kernel.run(
                states[member : member + 1],
                stop - start,
                series=rows[None],
                start=start,
                lags=weights.lags,
                exog=data.exog and data.exog.segments[member][None, start:stop],
                states=None if kept is None else kept[..., :units],
                inputs=None
                if kept is None or not weights.readout_input
                else kept[..., units : features - 1],
                threads=threads,
            )
            if kept is not None:
                kept[..., features - 1] = 1
                kept[..., features:] = (data.series.segments[member][start:stop] - shift) / scale
                filled += stop - start
            if filled == len(block):
                yield filled
                filled = 0
            start = stop
    if filled:
        yield filled
