"""Fits a readout with given hyperparameters."""

from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.compiled import stored_for_speed
from echocast._engine.loops import last_rows, synchronise
from echocast._engine.model import Hyperparameters, Model, Position, Report, Weights
from echocast._esn.settings import Settings
from echocast._fit import settling
from echocast._fit.dataset import Dataset
from echocast._fit.features import Features
from echocast._fit.ridge import Ridge, solver_for
from echocast.reservoir import draw_bias
from echocast.weights.matrices import Matrix


def draw_matrices(settings: Settings, inputs: int, seed: int | None) -> tuple[Matrix, Array, bool]:
    """W, Win with the bias as its last column, and whether W has unit radius."""
    n, recurrent = settings.N_units, settings.recurrent_initializer
    Win = settings.feedback_initializer.build(
        n, inputs, Purpose.FEEDBACK.seed(seed), settings.dtype
    )
    W, has_unit_radius = recurrent.build_scaled(n, 1, Purpose.RECURRENT.seed(seed), settings.dtype)
    if recurrent.rescales and not has_unit_radius and settings.rho != 0:
        recurrent.warn_of_zero_radius("cannot be scaled by rho")
    Win = np.column_stack([Win, draw_bias(n, seed)])
    return stored_for_speed(W, settings.sparse), Win, has_unit_radius


def draw_weights(settings: Settings, data: Dataset, seed: int | None) -> Weights:
    W, Win, has_unit_radius = draw_matrices(settings, data.inputs, seed)
    return Weights(
        W,
        Win,
        settings.lags,
        settings.observed(data.series.columns),
        data.scaling,
        data.extent,
        data.parameters,
        settings.readout_input,
        settings.dtype,
        settings.sparse,
        has_unit_radius,
    )


def gather(
    settings: Settings, weights: Weights, hyper: Hyperparameters, data: Dataset, seed: int | None
) -> tuple[Features, Ridge]:
    """One pass over the data. The ridge problem then serves any penalty from `hyper.tikh` up."""
    solver = solver_for(data.fitted_rows, weights.features, hyper.tikh)
    ridge = solver(data.fitted_rows, weights.features, weights.columns, settings.threads)
    features = Features(weights, hyper, data, settings.calibration, seed)
    for block in features.blocks(ridge.block_limit, settings.threads):
        ridge.add(block)
    return features, ridge


def fit(
    settings: Settings, weights: Weights, hyper: Hyperparameters, data: Dataset, seed: int | None
) -> Model:
    features, ridge = gather(settings, weights, hyper, data, seed)
    kernel, states, gains, threads = (
        features.kernel,
        features.states,
        features.gains,
        settings.threads,
    )
    Wout, solver = weights.in_data_units(ridge.solve(hyper.tikh).weights), ridge.solver
    del ridge  # the largest thing held

    # Forecasts go on from the last row of the clean data.
    if hyper.noise or data.fit_ends != data.series.lengths:
        end = synchronise(kernel, weights, data.series, data.exog, threads)
    else:
        end = Position(states, last_rows(data.series, max(weights.lags)), data.series.shape)
    report = Report(data.fitted_rows, len(data.series), solver)
    model = Model(weights, hyper, Wout, end, report, gains, data.names)
    model.adopt(weights.add_readout(kernel, Wout))
    model = settling.measured(model, settings.N_wash, threads, data)

    # The readout knows the states of the fitted segments, but not of those that were left out.
    left_out = np.array(data.fit_ends) <= data.first_target
    needed = settling.rows_needed(model, data.series.lengths)
    if needed is not None and needed[left_out].any():
        return model.with_notes(end=replace(end, rows_needed=np.where(left_out, needed, 0)))
    return model
