"""A quick estimate of the measurement noise, which needs no model."""

import numpy as np

from echocast._base.checks import Array

_ORDER, _ROWS, _VALUES = 6, 4000, 100_000
# The mean size of a sixth difference of white Gaussian noise with a deviation of 1.
_OF_WHITE_NOISE = (924 * 2 / np.pi) ** 0.5


def roughness(segments: list[Array] | Array, ends: list[int]) -> Array:
    """The noise in each column, if high differences hold nothing else. So it errs upwards."""
    total, count = np.zeros(segments[0].shape[1]), 0
    most = int(np.clip(_VALUES // len(total), _ROWS // 8, _ROWS))
    for rows, end in zip(segments, ends, strict=True):
        if count < most and end > _ORDER:
            differences = np.diff(rows[: min(end, most)].T.copy(), _ORDER)
            total, count = total + np.abs(differences).sum(axis=1), count + differences.shape[1]
    return total / (max(count, 1) * _OF_WHITE_NOISE)
