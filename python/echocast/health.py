"""Whether a long run still looks like the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from echocast import loops
from echocast.checks import Array
from echocast.model import Model
from echocast.state import StreamState

# In standard deviations. A run whose columns all move less than this has come to rest.
_LEAST_MOVEMENT = 1e-3


@dataclass(frozen=True, eq=False)
class Health:
    """Each field is a bool, or an array of them for a batch. As a whole it is true if all are ok.

    Attributes:
        collapsed: The run rests on a fixed point.
        out_of_range: It went beyond the training data by over a quarter of their range.
        diverged: It blew up.
        left_range_at: The value of `stream.steps` at which it first went out of range, or -1.
    """

    collapsed: Any
    out_of_range: Any
    diverged: Any
    left_range_at: Any

    @property
    def ok(self) -> Any:
        return (self.collapsed | self.out_of_range | self.diverged) ^ True

    def __bool__(self) -> bool:
        return bool(np.all(self.ok))

    def __str__(self) -> str:
        findings = {
            "diverged": self.diverged,
            "left the training data's range": self.out_of_range,
            "collapsed to a fixed point": self.collapsed,
        }
        found = [
            f"{np.sum(flags)} of {flags.size} members {label}" if np.ndim(flags) else label
            for label, flags in findings.items()
            if np.any(flags)
        ]
        return "; ".join(found) or "healthy"


def check(model: Model, state: StreamState, steps: int, exog: Array | None, threads: int) -> Health:
    """The kernel has watched the range at every step. Only rest needs a look ahead."""
    weights, collapsed = model.weights, np.zeros(state.members, bool)
    if steps >= 4 and weights.varying.any():
        loops.require_room(model, state.members, steps)
        rows = loops.advance(model, replace(state.copy(), noise=0.0), steps, exog, threads)
        movement = np.ptp(rows[:, steps // 2 :], axis=1) / weights.output_scaling[1]
        collapsed = (movement < _LEAST_MOVEMENT).all(axis=1)
    fields = collapsed, state.strayed_at >= 0, state.diverged_at >= 0, state.strayed_at
    return Health(*(field if state.shape.batched else field.item() for field in fields))
