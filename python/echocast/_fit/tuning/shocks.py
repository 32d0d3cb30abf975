"""Histories unlike the data, after which a forecast must still be of the data's size.

A readout fitted to a smoothed series has never seen a jump, and may multiply one by thousands.
"""

import os
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from echocast._engine.divergence import Bounds
from echocast._engine.network import Readout
from echocast._fit.dataset import Dataset
from echocast._fit.tuning.folds import Folds, Rows, spread_out

_LENGTHS = (1, 2, 4, 8, 16, 32)  # of the jumps, which end the history
_SIZES = eval(os.environ.get("SZ", "(-3, -1, 1, 3)"))  # in standard deviations
_MOST_STEPS = 100
_MARGIN = float(os.environ.get("MG", 3))  # as a share of the data's range


@dataclass(frozen=True, eq=False)
class Shocks:
    folds: Folds
    bounds: Bounds

    @classmethod
    def of(cls, data: Dataset, rows: Rows, steps: int) -> Self:
        input_map, count = data.input_map, len(_LENGTHS) * len(_SIZES)
        starts = np.resize(spread_out(np.arange(data.fitted_rows)[::-1], count), count)
        folds = rows.folds(starts, min(steps, _MOST_STEPS))
        history, scale = folds.history.copy(), input_map.output_scaling[1] * input_map.varying
        for at, rows_before in enumerate(history):
            length, size = _LENGTHS[at // len(_SIZES)], _SIZES[at % len(_SIZES)]
            rows_before[-length:] += size * scale
        more = 1e-6 * input_map.output_scaling[1]
        return cls(replace(folds, history=history), Bounds.around(input_map.extent, _MARGIN, more))

    def share_astray(self, readout: Readout, threads: int) -> float:
        folds = self.folds
        forecasts = folds.forecast(readout, folds.wash(readout.network, threads), threads)
        return float(1 - self.bounds.hold(forecasts).all(axis=(1, 2)).mean())
