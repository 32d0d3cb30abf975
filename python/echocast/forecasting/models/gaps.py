"""Bridges the gaps of one column."""

import numpy as np

from echocast._base.checks import Array


def filled(values: Array) -> Array:
    """With straight lines over NaN. A column with no gap, or no value, comes back as it is."""
    is_known = values == values
    if is_known.all() or not is_known.any():
        return values
    return np.interp(np.arange(len(values)), np.flatnonzero(is_known), values[is_known])
