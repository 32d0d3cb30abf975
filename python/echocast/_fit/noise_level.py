"""A quick estimate of the measurement noise, which needs no model."""

import numpy as np

from echocast._base.checks import Array

_ORDER, _ROWS = 6, 4000
# The mean size of a sixth difference of white Gaussian noise with a deviation of 1.
_OF_WHITE_NOISE = (924 * 2 / np.pi) ** 0.5


def roughness(segments: list[Array] | Array, ends: list[int]) -> Array:
    """The noise in each column, if high differences hold nothing else. So it errs upwards."""
    total, count = np.zeros(segments[0].shape[1]), 0
    for rows, end in zip(segments, ends, strict=True):
        if count < _ROWS and end > _ORDER:
            differences = np.diff(rows[: min(end, _ROWS)].T.copy(), _ORDER)
            total, count = total + np.abs(differences).sum(axis=1), count + differences.shape[1]
    return total / (max(count, 1) * _OF_WHITE_NOISE)
