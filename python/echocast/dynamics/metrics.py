"""Measures of a forecast, and of an attractor."""

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks, rules
from echocast._base.checks import Array

# Sums of the squares of values up to this cannot overflow.
LARGEST_SQUARED = 1e120


def valid_time(
    forecast: ArrayLike,
    truth: ArrayLike,
    dt: float = 1.0,
    threshold: float = 0.3,
    scale: ArrayLike | None = None,
) -> float | Array:
    """The time until the root mean square over columns of error / scale passes `threshold`.

    Args:
        forecast: (T,), (T, D) or a batch (B, T, D). NaN counts as past the threshold.
        truth: The same shape.
        dt: The time of one row. Multiply it by the largest Lyapunov exponent for Lyapunov times.
        threshold: The largest error that still counts as valid.
        scale: For each column; the default is the standard deviation of `truth`.

    Returns:
        A float, or one for each member of a batch: T * dt if the error never passes.
    """
    predicted = checks.real_array("forecast", forecast)
    if not 1 <= predicted.ndim <= 3 or not predicted.size:
        raise ValueError(
            f"forecast has shape {predicted.shape}. "
            "Give a non-empty array: (T,), (T, D) or (B, T, D)."
        )
    actual = checks.shaped("truth", truth, predicted.shape)
    if predicted.ndim == 1:
        predicted, actual = predicted[:, None], actual[:, None]
    columns = actual.shape[-1]
    if scale is None:
        scales = checks.finite("truth", actual, LARGEST_SQUARED).reshape(-1, columns).std(axis=0)
    else:
        scales = checks.real_array("scale", scale).ravel()
        if len(scales) == 1:
            scales = np.repeat(scales, columns)
    scales = checks.shaped("scale", scales, (columns,))
    if not (scales > 0).all():
        raise ValueError(f"scale must be positive, got {scales}. Give one for constant columns.")
    with np.errstate(over="ignore"):
        error = np.sqrt(np.mean(((predicted - actual) / scales) ** 2, axis=-1))
    valid = np.logical_and.accumulate(error <= rules.positive("threshold", threshold), axis=-1)
    times = valid.sum(axis=-1) * rules.time_step("dt", dt)
    return times if times.ndim else float(times)


def kaplan_yorke_dimension(exponents: ArrayLike) -> float | Array:
    """The dimension of an attractor: how many exponents, largest first, it takes to sum to 0.

    (k,) gives a float, and (members, k) one for each member.
    """
    values = checks.real_array("exponents", exponents)
    if values.ndim not in (1, 2) or not values.size or not (values < np.inf).all():
        raise ValueError(
            f"exponents must be a spectrum, (k,) or (members, k), got {checks.show(exponents)}."
        )
    values = np.sort(values)[..., ::-1]
    # An exponent of -inf is a direction that the loop forgets at once.
    checks.finite("exponents", np.where(values == -np.inf, 0, values), LARGEST_SQUARED)
    sums = values.cumsum(axis=-1)
    if (sums[..., -1] >= 0).any():
        raise ValueError(
            f"These {values.shape[-1]} exponents sum to {sums[..., -1].max():.3g}, so the "
            "dimension is higher than that. Compute more, with a larger k."
        )
    count = (sums >= 0).sum(axis=-1, keepdims=True)
    partial_sum = np.where(sums >= 0, values, 0).sum(axis=-1, keepdims=True)
    dimension = count - partial_sum / np.take_along_axis(values, count, -1)
    return dimension[0] if values.ndim == 1 else dimension[:, 0]
