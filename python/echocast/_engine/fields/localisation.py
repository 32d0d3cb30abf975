"""Which parts of a field's state a measurement at one site may change."""

from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._engine.fields.layout import Layout

# The weights reach 0 this many times as far from a site as its patch's window does.
_REACH = 4.0
_LEAST_WEIGHT = 0.01


class Localisation(NamedTuple):
    """As in cpp/estimation/filter.hpp."""

    nearby: Array
    weights: Array
    patch_at: Array


def localisation_of(layout: Layout, remembers: bool) -> Localisation:
    """A reservoir moves with the middle of its patch, unless the next step forgets it anyway."""
    reaches = [_REACH * (axis.window + 1) / 2 for axis in layout.axes]
    offsets = []
    for axis, reach in zip(layout.axes, reaches, strict=True):
        farthest = min(int(reach), (axis.sites - 1) // 2 if axis.periodic else axis.sites - 1)
        offsets.append(np.arange(-farthest, farthest + 1))
    shares = np.meshgrid(*map(np.divide, offsets, reaches), indexing="ij")
    distances = np.linalg.norm(shares, axis=0).ravel().clip(max=1)
    # Wendland's function, which like that of Gaspari and Cohn keeps a covariance positive.
    weights = (1 - distances) ** 4 * (4 * distances + 1)
    matters = weights > _LEAST_WEIGHT
    nearby = layout.columns_at([1] * len(offsets), offsets)[:, matters]
    patch_at = np.full(len(nearby), -1, np.int64)
    if remembers:
        shape = [axis.patch for axis in layout.axes]
        middle = np.ravel_multi_index([size // 2 for size in shape], shape)
        patch_at[layout.writes[:, middle]] = np.arange(layout.patches)
    return Localisation(nearby, weights[matters], patch_at)
