"""The readout that a denoising model forecasts with while its filter is lost.

Its own has seen only smoothed rows, and may multiply a jump in the measurements by thousands. The
fallback is fitted to the measured rows, with a penalty that keeps it tame after such jumps.
"""

from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.divergence import Bounds
from echocast._engine.filters import Errors
from echocast._engine.model import Model
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.pipeline import Training
from echocast._fit.tuning.folds import FilteredFolds, Rows, spread_out

_TIKHS = 10.0 ** np.arange(-7, 2)  # for each row
_LENGTHS, _SIZES = (1, 3, 10, 30), (-4, -1, 1, 4)  # of the jumps: rows, and standard deviations
_STARTS, _OFTEN = 100, 0.1  # the folds that are filtered, and the share that may be lost
_STEPS, _MARGIN = 300, 1.5  # the margin is a share of the data's range


def is_often_needed(model: Model, errors: Errors, data: Dataset, threads: int) -> bool:
    """Whether the filter is often lost in the training data themselves."""
    folds = replace(_folds(data, model.washout, _STARTS), errors=errors)
    lost = folds.filtered(model.readout, threads).lost
    return bool(lost.mean() > _OFTEN)


def fitted(options: TrainingOptions, model: Model, data: Dataset) -> Array:
    """The Wout with the smallest penalty that is tame, as the next smaller one is too."""
    network, threads, measured = model.network, options.threads, replace(data, smoothed=None)
    options = replace(options, calibration=None)  # the network has its gains already
    training = Training(options, model.reservoir, network.hyper, measured, 0)
    training.network = network
    ridge = training.factor(_TIKHS[0] * data.fitted_rows, threads)

    folds = _after_jumps(data, model.washout)
    start = folds.filtered(model.readout, threads)
    bounds = Bounds.around(
        model.input_map.extent, _MARGIN, 1e-6 * model.input_map.output_scaling[1]
    )
    was_tame = False
    for tikh in _TIKHS * data.fitted_rows:
        readout = training.readout(ridge.solve(tikh))
        states, window = start.means(model.reservoir.dtype)
        rows, _ = network.closed_loop(readout, states, window, _STEPS, folds.exog, threads)
        is_tame = bool(bounds.hold(rows).all())
        if is_tame and was_tame:
            break
        was_tame = is_tame
    return readout.Wout


def _folds(data: Dataset, washout: int, count: int) -> FilteredFolds:
    starts = np.resize(spread_out(np.arange(data.fitted_rows)[::-1], count), count)
    folds = Rows(data, washout).folds(starts, _STEPS)
    assert isinstance(folds, FilteredFolds)
    return folds


def _after_jumps(data: Dataset, washout: int) -> FilteredFolds:
    folds = _folds(data, washout, len(_LENGTHS) * len(_SIZES))
    scale = data.input_map.output_scaling[1] * data.input_map.varying
    for at, history in enumerate(folds.history):
        history[-_LENGTHS[at // len(_SIZES)] :] += _SIZES[at % len(_SIZES)] * scale
    return folds
