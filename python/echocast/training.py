"""Fits a readout with given hyperparameters."""

import numpy as np

from echocast.compiled import stored_for_speed
from echocast.dataset import Dataset
from echocast.features import Features
from echocast.loops import last_rows, synchronise
from echocast.model import Hyperparameters, Model, Position, Report, Weights
from echocast.readout import solver_for
from echocast.reservoir import draw_bias
from echocast.seeds import Purpose
from echocast.settings import Settings


def draw_weights(settings: Settings, data: Dataset, seed: int | None) -> Weights:
    n, columns, recurrent = settings.N_units, data.series.columns, settings.recurrent_initializer
    Win = settings.feedback_initializer.build(
        n, data.inputs, Purpose.FEEDBACK.seed(seed), settings.dtype
    )
    W, has_unit_radius = recurrent.build_scaled(n, 1, Purpose.RECURRENT.seed(seed), settings.dtype)
    if recurrent.rescales and not has_unit_radius and settings.rho != 0:
        recurrent.warn_of_zero_radius("cannot be scaled by rho")
    return Weights(
        stored_for_speed(W, settings.sparse),
        np.column_stack([Win, draw_bias(n, seed)]),
        settings.lags,
        settings.observed(columns),
        data.scaling,
        data.extent,
        data.parameters,
        settings.readout_input,
        settings.dtype,
        settings.sparse,
        has_unit_radius,
    )


def fit(
    settings: Settings, weights: Weights, hyper: Hyperparameters, data: Dataset, seed: int | None
) -> Model:
    threads, solver = settings.threads, solver_for(data.fitted_rows, weights.features, hyper.tikh)
    ridge = solver(data.fitted_rows, weights.features, weights.columns, threads)
    features = Features(weights, hyper, data, settings.calibration, seed)
    kernel, states, gains = features.kernel, features.states, features.gains
    for block in features.blocks(ridge.block_limit, threads):
        ridge.add(block)
    Wout = weights.in_data_units(ridge.solve(hyper.tikh).weights)

    # Forecasts go on from the last row of the clean data.
    if hyper.noise or data.fit_ends != data.series.lengths:
        end = synchronise(kernel, weights, data.series, data.exog, threads)
    else:
        end = Position(states, last_rows(data.series, max(weights.lags)), data.series.shape)
    report = Report(data.fitted_rows, len(data.series), ridge.solver)
    model = Model(weights, hyper, Wout, end, report, gains, data.names)
    model.adopt(weights.add_readout(kernel, Wout))
    return model
