"""All that a closed loop needs to go on from where it stands."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echocast.checks import Array
from echocast.model import Model, Position
from echocast.series import Shape

_BY_MEMBER = ("reservoir", "window", "parameters", "diverged_at", "strayed_at")


@dataclass(frozen=True, eq=False)
class StreamState:
    """Where a stream stands, without its model. The first axis of each array is the member."""

    reservoir: Array
    # The latest rows, standardised: a round trip through the data's units would change last bits.
    window: Array
    parameters: Array
    diverged_at: Array  # a step, or -1
    strayed_at: Array  # the first step outside the usual range, or -1
    counts: Array  # the steps taken, and those since a row was last kept
    shape: Shape
    fingerprint: int  # of the model
    noise: float = 0.0
    noise_source: dict[str, Any] | None = None  # the state of a PCG64 generator

    @classmethod
    def at(cls, model: Model, position: Position, parameters: Array) -> Self:
        members = len(position.states)
        return cls(
            position.states.copy(),
            model.weights.standardised(position.rows),
            parameters,
            np.full(members, -1, np.int64),
            np.full(members, -1, np.int64),
            np.zeros(2, np.int64),
            position.shape,
            model.fingerprint,
        )

    @property
    def members(self) -> int:
        return len(self.reservoir)

    @property
    def steps(self) -> int:
        return int(self.counts[0])

    @property
    def diverged(self) -> dict[int, int]:
        return marked(self.diverged_at)

    def copy(self) -> Self:
        arrays = {name: getattr(self, name).copy() for name in [*_BY_MEMBER, "counts"]}
        return type(self)(**vars(self) | arrays)

    def select(self, members: Array, batched: bool = True) -> Self:
        arrays = {name: getattr(self, name)[members] for name in _BY_MEMBER}
        shape = replace(self.shape, batched=batched)
        return replace(self, **arrays, counts=self.counts.copy(), shape=shape)

    def record(self, steps: int, since_kept: int, marks: Array) -> None:
        """Note the outcome of a run that has moved `reservoir` and `window` on."""
        if marks.max() >= 0:
            for known, new in zip((self.diverged_at, self.strayed_at), marks, strict=True):
                np.copyto(known, self.steps + new, where=(known < 0) & (new >= 0))
        if self.diverged_at.max() >= 0:  # no infinity may reach a saved file
            self.reservoir[self.diverged_at >= 0] = self.window[self.diverged_at >= 0] = 0
        self.counts[:] = self.steps + steps, since_kept


def marked(steps: Array) -> dict[int, int]:
    """The step of each member that has one."""
    return {int(member): int(steps[member]) for member in np.flatnonzero(steps >= 0)}
