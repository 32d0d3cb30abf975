"""The one rule for a run gone bad: from its first value outside some bounds, it means nothing.

The bounds are the data's range and a margin, which depends on what is at stake. The kernels watch
two at every step, and give the first step outside each as a run's marks.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from echocast._base.checks import Array
from echocast._base.errors import DivergenceError

# In standard deviations of the training data. A run this far out has diverged, which is an error.
LIMIT = 1e6
# As a share of the data's range, which a long run of the true system passes a little too.
_USUAL_MARGIN = 0.25


class Bounds(NamedTuple):
    """They broadcast against the values."""

    low: Array | float
    high: Array | float

    @classmethod
    def around(cls, extent: Array, share: float, more: Array | float = 0.0) -> Self:
        """`extent` is the lowest and the highest values. The margin is a share of their range."""
        margin = share * (extent[1] - extent[0]) + more
        return cls(extent[0] - margin, extent[1] + margin)

    def hold(self, values: Array) -> Array:
        """Never for NaN."""
        return (self.low <= values) & (values <= self.high)


def usual_range(standardised_extent: Array) -> Array:
    """A run outside this has strayed, which `health` reports."""
    is_constant = standardised_extent[0] >= standardised_extent[1]
    bounds = Bounds.around(
        standardised_extent, _USUAL_MARGIN, np.where(is_constant, _USUAL_MARGIN, 0)
    )
    return np.clip(np.array(bounds), -LIMIT, LIMIT)


def marked(steps: Array) -> dict[int, int]:
    """The step of each member that has one, from a row of marks."""
    if len(steps) > 50 and steps.max() < 0:  # for fewer, a list is quicker than NumPy
        return {}
    return {member: step for member, step in enumerate(steps.tolist()) if step >= 0}


def raise_if_marked(marks: Array, members: Sequence[int]) -> None:
    if diverged := marked(marks[0]):
        raise DivergenceError({members[at]: step for at, step in diverged.items()})
