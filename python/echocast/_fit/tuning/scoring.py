"""How good forecasts are, and whether a long run stays alive. Lower scores are better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine.divergence import Bounds
from echocast._fit.dataset import Dataset

Metric = Callable[[Array, Array], float]

_SCORED_STEPS = 64
# In standard deviations. Past this a forecast is simply wrong, however far off it is.
_WORST_ERROR = 1.5


@dataclass(frozen=True, eq=False)
class Judge:
    """Holds what forecasts are compared with."""

    metric: Metric | None
    scaling: Array
    extent: Array
    drift: Array  # how far each column's mean moves in one step

    @classmethod
    def of(cls, data: Dataset, metric: Metric | None) -> Self:
        parts = [rows[:end] for rows, end in zip(data.series.segments, data.fit_ends, strict=True)]
        columns = [np.ascontiguousarray(rows.T) for rows in parts if len(rows) > data.first_target]
        drifts = [
            np.abs(part[:, -half:].mean(axis=1) - part[:, :half].mean(axis=1)) / half
            for part in columns
            if (half := part.shape[1] // 2)
        ]
        return cls(metric, data.moments, data.input_map.extent, np.mean(drifts, axis=0))

    def scored_steps(self, steps: int) -> Array:
        """The default score needs only a sample of a long fold's steps."""
        return np.arange(0, steps, 1 if self.metric else max(steps // _SCORED_STEPS, 1))

    def score(self, forecasts: Array, truth: Array) -> float:
        """By default the mean of log10(RMS error so far), in standard deviations.

        In chaos the error grows exponentially, so this falls as the valid time rises, even over a
        fold too short to reach it. On noisy data, where no forecast is ever valid, it still ranks.
        """
        if self.metric:
            value = self.metric(forecasts, truth) if np.isfinite(forecasts).all() else np.nan
            score = checks.real_array("The result of validation_metric", value)
            if score.size != 1 or value is None:
                raise TypeError(
                    f"validation_metric must return one number, got {checks.show(value)}."
                )
            return score.item()
        errors = (forecasts - truth) / self.scaling[1]
        squares = np.einsum("fsc,fsc->fs", errors, errors) / errors.shape[2]
        so_far = squares.cumsum(axis=1) / np.arange(1, squares.shape[1] + 1)
        return float(np.log10(np.fmin(so_far, _WORST_ERROR**2) + 1e-32).mean() / 2)

    def strays(self, runs: Array, steps: Array) -> float:
        """The share of runs that go well beyond both the data's range and its trend."""
        more = 3 * self.drift[:, None] * steps + 1e-6 * self.scaling[1][:, None]
        columns = np.ascontiguousarray(runs.transpose(0, 2, 1))
        return (
            1
            - Bounds.around(self.extent[..., None], 0.5, more).hold(columns).all(axis=(1, 2)).mean()
        )

    def liveliness(self, runs: Array) -> Array:
        """How much each run moves, in standard deviations."""
        columns = np.ascontiguousarray(runs.transpose(0, 2, 1)) / self.scaling[1][:, None]
        return np.sqrt(columns.var(axis=2).mean(axis=1))
