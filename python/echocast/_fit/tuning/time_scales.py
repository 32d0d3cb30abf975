"""How fast a series moves, from its spectrum."""

from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._fit.dataset import Dataset

_MOST_ROWS, _MOST_COLUMNS = 20_000, 8


class TimeScales(NamedTuple):
    """In steps."""

    memory: int  # until the autocorrelation, averaged over the columns, falls to 1/e
    cycles: list[int]  # the periods that stand out; noise and fast ones hide slow ones from memory


def time_scales(data: Dataset) -> TimeScales:
    """Of the longest segment."""
    segment = int(np.argmax(data.fit_ends))
    rows = data.series.segments[segment][: min(data.fit_ends[segment], _MOST_ROWS)]
    sample = rows[:, data.input_map.varying][:, :_MOST_COLUMNS]
    centred = sample / np.abs(sample).max(axis=0).clip(1e-300)
    centred -= centred.mean(axis=0)
    power = np.abs(np.fft.rfft(centred, 2 * len(sample), axis=0)) ** 2
    power = (power / power.sum(axis=0).clip(1e-300)).sum(axis=1)
    correlation = np.fft.irfft(power)
    return TimeScales(int(np.argmax(correlation <= correlation[0] / np.e)), _cycles(power))


def _cycles(power: Array) -> list[int]:
    """The periods of the peaks that hold over a sixth of the power above the noise.

    Entry k of `power` is for k / 2 cycles in the sample. Under 2.5 of them may be a trend.
    """
    rows, noise = len(power) - 1, np.median(power)
    signal = np.maximum(power - 5 * noise, 0).sum()
    periods = []
    for at in np.flatnonzero(power > max(25 * noise, signal / 42)):
        peak = power[max(at - 3, 0) : at + 4]
        if at >= 5 and power[at] == peak.max() and peak.sum() > signal / 6:
            periods.append(round(2 * rows / at))
    return periods
