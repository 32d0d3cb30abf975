"""Chooses the leak of a model that maps inputs to outputs, by its error on blocks left out.

The marginal likelihood cannot: it takes errors to be independent, so it rewards a slow reservoir
for tracing their drift.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._engine.network import Network
from echocast._engine.parts import Hyperparameters
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.pipeline import Training, draw_reservoir
from echocast._fit.ridge import solver_for
from echocast._fit.sequences.regression import Pairs

_LEAK_RATES = (0.5, 0.25, 0.12, 0.06, 0.03, 0.015)
_TIKHS = (1e-6, 1e-4, 1e-2, 1e-1, 1.0, 1e2)
_BLOCKS, _FEWEST_ROWS = 4, 60
# These bound the cost. A smaller reservoir stands in for a larger one.
_MOST_ROWS, _MOST_UNITS, _MOST_INPUTS = 10_000, 300, 1000
# A leak must leave at most this share of the squared error, and slower ones are tried until the
# error is this many times the least.
_CLEARLY_LESS, _HOPELESS = 0.85, 1.3


class _Result(NamedTuple):
    error: float
    hyper: Hyperparameters


def with_best_leak(
    options: TrainingOptions, network: Network, data: Dataset | Pairs
) -> Hyperparameters | None:
    """With the best leak and its drive and penalty, or None if no leak is clearly better than 1."""
    inputs, reservoir, hyper = data.input_map.inputs, network.reservoir, network.hyper
    if data.fitted_rows < _FEWEST_ROWS or inputs > _MOST_INPUTS:
        return None
    if reservoir.units > _MOST_UNITS:
        reservoir = draw_reservoir(TrainingOptions(N_units=_MOST_UNITS), inputs, options.seed)

    def tried(candidate: Hyperparameters) -> _Result:
        trial = replace(network, reservoir=reservoir, hyper=candidate)
        errors = _held_out_errors(_table(options, trial, data), trial.features, options.threads)
        return _Result(errors.min(), replace(candidate, tikh=_TIKHS[errors.argmin()]))

    best = without_leak = tried(hyper)
    for leak_rate in _LEAK_RATES:
        result = tried(replace(hyper, leak_rate=leak_rate))
        best = min(best, result, key=lambda each: each.error)
        if result.error >= _HOPELESS * best.error:
            break
    # The mean has an error of 1. If nothing beats that, any gain is chance.
    if not best.error < _CLEARLY_LESS * min(without_leak.error, 1):
        return None
    # A leak damps the drive, so a stronger one may do better, perhaps at a faster rate.
    stronger = replace(best.hyper, sigma_in=3 * hyper.sigma_in, bias_in=hyper.bias_in / 3)
    faster = replace(stronger, leak_rate=min(2 * stronger.leak_rate, _LEAK_RATES[0]))
    return min(best, tried(stronger), tried(faster), key=lambda each: each.error).hyper


def _table(options: TrainingOptions, network: Network, data: Dataset | Pairs) -> Array:
    """The first rows of [features, target]."""
    if isinstance(data, Pairs):
        return data.table(network, _MOST_ROWS, options.threads)
    data = replace(data, fit_ends=[min(data.fit_ends[0], data.first_target + _MOST_ROWS)])
    training = Training(options, network.reservoir, network.hyper, data, None)
    (table,) = training.blocks(data.fitted_rows, options.threads)
    return table


def _held_out_errors(table: Array, features: int, threads: int) -> Array:
    """For each penalty, the mean squared error on each block of a fit to the others."""
    columns = table.shape[1] - features
    blocks = np.array_split(table, _BLOCKS)
    solver = solver_for(len(table), features, min(_TIKHS))
    ridges = [solver(len(block), features, columns, threads) for block in blocks]
    for ridge, block in zip(ridges, blocks, strict=True):
        ridge.add(block.copy())
    errors = np.empty((len(_TIKHS), len(table)))
    rows = np.array_split(np.arange(len(table)), _BLOCKS)
    for held, block in enumerate(blocks):
        others = solver.joined(ridges[:held] + ridges[held + 1 :])
        for at, tikh in enumerate(_TIKHS):
            # Not BLAS, whose rounding can change with its number of threads.
            fitted = np.einsum("rf,ft->rt", block[:, :features], others.solve(tikh).weights)
            errors[at, rows[held]] = np.square(fitted - block[:, features:]).mean(axis=1)
    # A slow reservoir is still leaving rest in the first rows, which predictions never see.
    return errors[:, len(table) // 8 :].mean(axis=1)
