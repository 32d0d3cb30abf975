"""The validation strategies and metrics of the package echostatenetwork, under its names.

Each strategy is the name that `train(validation_strategy=...)` takes for it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks
from echocast._base.checks import Array

__all__ = ["KFV", "SSV", "WFV", "RVC_Noise", "log_nMAE", "nMSE"]

RVC_Noise, SSV, WFV, KFV = "recycle", "single_shot", "walk_forward", "k_fold"

_ABSENT = {
    "single_series_validation": "Give validation_strategy a function from the number of rows to "
    "pairs of (fit rows, validation rows).",
    "unstable": "Every search rejects models that blow up, and stream.health() checks a run.",
}


def log_nMAE(case: object, Y_true: ArrayLike, Y_pred: ArrayLike, norm: ArrayLike = 1.0) -> float:
    """log10 of the mean absolute error over the mean size of `norm`; 10 if that is not finite."""
    with np.errstate(divide="ignore"):
        return _finite_or(np.log10(normalised_error(Y_true, Y_pred, norm)), 10)


def nMSE(
    case: object, Y_true: ArrayLike, Y_pred: ArrayLike, norm: ArrayLike | None = None
) -> float:
    """The mean square of the error over that of the truth, whatever `norm`; 1e6 if not finite."""
    if norm is not None:
        checks.real_array("norm", norm)
    truth, errors = _truth_and_errors(Y_true, Y_pred)
    with np.errstate(all="ignore"):
        return _finite_or(np.square(errors).mean() / np.square(truth).mean(), 1e6)


def normalised_error(Y_true: ArrayLike, Y_pred: ArrayLike, norm: ArrayLike) -> float:
    errors, sizes = _truth_and_errors(Y_true, Y_pred)[1], checks.real_array("norm", norm)
    if not checks.finite("norm", sizes).any():
        raise ValueError(f"norm must not be 0, got {checks.show(norm)}. Give the data's range.")
    with np.errstate(over="ignore"):
        return float(np.abs(errors).mean() / np.abs(sizes).mean())


@dataclass(frozen=True)
class FoldMetric:
    """A metric of one fold's (case, Y_true, Y_pred, norm), as one of (forecast, truth)."""

    function: Callable[..., float]
    case: object = None
    norm: Array | None = None

    def __call__(self, forecast: Array, truth: Array) -> float:
        folds = zip(truth, forecast, strict=True)
        scores = [self.function(self.case, *fold, self.norm) for fold in folds]
        if any(score is None for score in scores):
            raise TypeError("validation_metric must return one number, got None.")
        return float(checks.real_array("The result of validation_metric", scores).mean())


def _truth_and_errors(Y_true: ArrayLike, Y_pred: ArrayLike) -> tuple[Array, Array]:
    truth, forecast = checks.real_array("Y_true", Y_true), checks.real_array("Y_pred", Y_pred)
    if truth.shape != forecast.shape or not truth.size:
        raise ValueError(
            f"Y_true has shape {truth.shape} and Y_pred {forecast.shape}. Give two non-empty "
            "arrays of one shape."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        return truth, forecast - truth


def _finite_or(value: float, other: float) -> float:
    return float(value if np.isfinite(value) else other)


def __getattr__(name: str) -> object:
    raise AttributeError(f"echocast.validation has no {name}. {_ABSENT.get(name, '')}".rstrip())
