"""Turns what a fit knows into the packed factor that learning starts from, and back."""

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast._engine.model import Information, Model
from echocast._engine.own_readouts import Learning, factor_starts
from echocast._fit.rehearsal import rehearse, table_of

_SMALLEST_PIVOT = 1e-40


def starting_from(model: Model, Wout: Array, is_trained: bool) -> Learning:
    """For a stack of readouts, which `is_trained` if it is the model's own."""
    information = _information(model, is_trained)
    priors = [_prior(model, information, each) for each in Wout]
    factors, pivots, floors = (np.array(each) for each in zip(*priors, strict=True))
    sums = np.tile([0, 0, float(model.network.hyper.tikh)], (len(Wout), 1))
    guides, counts = model.input_map.standardised_weights(Wout), np.zeros((len(Wout), 2), np.int64)
    return Learning(factors, pivots, floors, guides, sums, counts)


def _information(model: Model, is_trained: bool) -> Information:
    """The fit's own if it is at hand, and else that of as many rows of the model's own run."""
    if model.information and is_trained:
        return model.information
    features = table_of(model, rehearse(model))[:, : model.network.features]
    rows = _samples(model) or len(features)
    return Information(features * (rows / len(features)) ** 0.5, model.network.hyper.tikh)


def _samples(model: Model) -> int:
    """Those of the fit, or 0 if they are not known."""
    return max(model.report.rows, 1) * model.input_map.samples_per_row if model.report else 0


def _prior(model: Model, information: Information, Wout: Array) -> tuple[Array, Array, Array]:
    """The factor, pivots and floors of a fit with that information and that solution."""
    weights, (root, tikh) = model.input_map.standardised_weights(Wout), information
    (features, columns), column_0 = weights.shape, _column_0(*weights.shape)
    factor = np.zeros(factor_starts(features, columns)[-1])
    pivots = np.full(features, max(tikh, _SMALLEST_PIVOT))
    factor[column_0 + np.arange(features)] = 1
    factor[column_0[:, None] + features + np.arange(columns)] = weights
    table = np.hstack([root, np.einsum("rf,fc->rc", root, weights)])
    parts, rows = (factor, pivots, np.zeros(features), weights.copy(), np.zeros(3)), len(table)
    extension.kernels.learn(parts, (weights, 0, 0), table, np.ones(rows), rows + 1, 0)
    # Forgetting stops at one training row's share.
    return factor, pivots, pivots / (_samples(model) or rows)


def information_in(learning: Learning) -> Information:
    """That of the first readout."""
    columns = learning.guides.shape[2]
    pivots = learning.pivots[0]
    places = _column_0(len(pivots), columns)[:, None] + np.arange(len(pivots))
    return Information(np.sqrt(pivots)[:, None] * np.triu(learning.factors[0][places]), 0)


def _column_0(features: int, columns: int) -> Array:
    """Where that column would lie in each row of a packed factor."""
    return factor_starts(features, columns)[:-1] - np.arange(features) // 8 * 8
