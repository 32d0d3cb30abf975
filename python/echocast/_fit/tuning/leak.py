"""The second search, with a leak that suits the series, and when its result is taken."""

from dataclasses import replace

import numpy as np

from echocast._fit.options import RANGES, SEARCHABLE, TrainingOptions
from echocast._fit.tuning.space import Axis, Space
from echocast._fit.tuning.time_scales import TimeScales

# In decades of error below that of the mean. A model with more skill than this needs no leak.
_MUCH_SKILL = 1.5
# A leak must add this share of the skill, and what chance may give: this many decades over √rows.
# Noise in the truth puts a floor under the score, so half the error can show as only 0.02.
_CLEAR_SHARE, _CHANCE = 0.01, 0.4


def is_open(options: TrainingOptions) -> bool:
    """Whether the caller left the values, the ranges and the budget all to the search."""
    others = ("hyperparameters_to_optimize", "N_func_evals", "N_grid", "calibration")
    return options.N_units > 0 and not any(map(options.is_given, (*SEARCHABLE, *RANGES, *others)))


def score_to_beat(
    options: TrainingOptions, score: float, no_skill: float, rows: int
) -> float | None:
    """What a leak must reach to replace a model with this score, or None if none is tried."""
    if not is_open(options):
        return None
    if options.validation_metric:  # its scale is not known
        return score - abs(no_skill - score) / 10
    skill = max(no_skill - score, 0)
    if skill > _MUCH_SKILL:
        return None
    return no_skill - (1 + _CLEAR_SHARE) * skill - _CHANCE / rows**0.5


def leaky(space: Space, scales: TimeScales) -> Space:
    """The space with a leak as its last axis, for reservoirs that remember as long as the series.

    One that forgets sooner can score as well on the folds, but holds less well on new data.
    """
    slow = max(scales.memory, max(scales.cycles, default=0) / 5, 1)
    usual = float(np.clip(3 / slow, 0.04, 0.4))
    fastest = max([1.4 * usual, *(15 / period for period in scales.cycles)])
    leak = Axis("leak_rate", usual / 3, min(fastest, 0.7))
    rho = Axis("rho", float(np.clip((slow - 5) / 30, 0.05, 0.6)), 1.05)
    # A leak damps the drive, so it takes a stronger one.
    centre = float(np.log10(space.fixed.sigma_in))
    axes = {axis.name: axis for axis in space.axes} | {
        "rho": rho,
        "sigma_in": Axis("sigma_in", centre - 1.5, centre + 1),
    }
    first = replace(space.fixed, rho=0.9, sigma_in=0.6 * space.fixed.sigma_in, leak_rate=usual)
    return replace(
        space, axes=(*(axes[name] for name in space.names), leak), fixed=first, spare_axis=None
    )
