"""Input weights for the reservoir of a patch."""

import numpy as np

from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.parts import InputMap

# Shares of the halo: the width of a unit's view, and how far beyond the patch it may be centred.
_WIDTH, _OVERHANG = 0.25, 0.3


def focused(Win: Array, input_map: InputMap, seed: int | None) -> Array:
    """Each unit reads mostly from a few neighbouring sites, as the terms of a field's equation do.

    Units that read the whole window alike spend themselves on products of distant sites.
    """
    assert input_map.layout
    rng, units = Purpose.FOCUS.generator(seed), len(Win)
    shares = np.ones((units, 1))
    for axis in input_map.layout.axes:
        centres = (axis.patch / 2 + _OVERHANG * axis.halo) * rng.uniform(-1, 1, (units, 1))
        width = max(_WIDTH * axis.halo, axis.window / 10, 1)
        offsets = np.arange(axis.window) - (axis.window - 1) / 2
        along = np.exp(-0.5 * np.square((offsets - centres) / width))
        shares = (shares[:, :, None] * along[:, None]).reshape(units, -1)
    shares /= np.square(shares).mean() ** 0.5  # keeps the size of the drive
    gains = np.ones(Win.shape)
    gains[:, : len(input_map.lags) * shares.shape[1]] = np.tile(shares, len(input_map.lags))
    return Win * gains
