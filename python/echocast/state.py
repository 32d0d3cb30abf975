"""All that a closed loop needs to go on from where it stands."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echocast import checks, rules
from echocast.checks import Array
from echocast.model import Model, Position
from echocast.series import Shape

_BY_MEMBER = ("reservoir", "window", "parameters", "diverged_at", "strayed_at", "noise_keys")
ARRAYS = (*_BY_MEMBER, "counts")


@dataclass(frozen=True, eq=False)
class StreamState:
    """Where a stream stands, without its model. The first axis of each array is the member."""

    reservoir: Array
    # The latest rows, standardised: a round trip through the data's units would change last bits.
    window: Array
    parameters: Array
    diverged_at: Array  # a step, or -1
    strayed_at: Array  # the first step outside the usual range, or -1
    noise_keys: Array
    counts: Array  # the steps taken, and those since a row was last kept
    shape: Shape
    fingerprint: int  # of the model
    noise: float = 0.0

    @classmethod
    def at(cls, model: Model, position: Position, parameters: Array) -> Self:
        unmarked = np.empty((3, len(position.states)), np.int64)
        unmarked.fill(-1)
        window, counts = model.weights.standardised(position.rows), np.zeros(2, np.int64)
        diverged_at, strayed_at, keys = unmarked
        arrays = position.states.copy(), window, parameters, diverged_at, strayed_at, keys, counts
        return cls(*arrays, position.shape, model.fingerprint)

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
        arrays = {name: getattr(self, name).copy() for name in ARRAYS}
        return type(self)(**vars(self) | arrays)

    def select(self, members: Array, batched: bool = True) -> Self:
        arrays = {name: getattr(self, name)[members] for name in _BY_MEMBER}
        shape = replace(self.shape, batched=batched)
        return replace(self, **arrays, counts=self.counts.copy(), shape=shape)

    def record(self, steps: int, since_kept: int, marks: Array) -> None:
        """Note the outcome of a run that has moved `reservoir` and `window` on."""
        if marked(marks[1]):  # no member diverges without straying
            for known, new in zip((self.diverged_at, self.strayed_at), marks, strict=True):
                np.copyto(known, self.steps + new, where=(known < 0) & (new >= 0))
        for member in self.diverged:  # no infinity may reach a saved file
            self.reservoir[member] = self.window[member] = 0
        self.counts[0] += steps
        self.counts[1] = since_kept


def marked(steps: Array) -> dict[int, int]:
    """The step of each member that has one."""
    if len(steps) > 50 and steps.max() < 0:  # for fewer, a list is quicker than NumPy
        return {}
    return {member: step for member, step in enumerate(steps.tolist()) if step >= 0}


def checked_state(model: Model, state: Any) -> StreamState:
    """A copy of the state, if it can be one of this model."""
    weights = model.weights
    if not isinstance(state, StreamState):
        got = f"an array of shape {state.shape}" if hasattr(state, "shape") else checks.show(state)
        raise TypeError(
            f"state must be the `state` of a stream of this model, with a reservoir of shape "
            f"(members, {weights.units}), got {got}."
        )
    members = max(len(np.atleast_2d(state.reservoir)), 1) if state.shape.batched else 1
    layout = {
        "reservoir": ((members, weights.units), weights.dtype),
        "window": ((members, max(weights.lags), weights.columns), weights.dtype),
        "parameters": ((members, weights.parameters), "float64"),
        **dict.fromkeys(["diverged_at", "strayed_at", "noise_keys"], ((members,), "int64")),
        "counts": ((2,), "int64"),
    }
    arrays: dict[str, Any] = {}
    for name, (shape, dtype) in layout.items():
        values = checks.real_array(f"state.{name}", getattr(state, name))
        if values.shape != shape:
            raise ValueError(
                f"state.{name} has shape {values.shape}, but this model needs {shape}. "
                "Use a state from a stream of the same model."
            )
        limit = 2.0**62 if dtype == "int64" else float(np.finfo(dtype).max)
        checks.finite(f"state.{name}", values, limit)
        arrays[name] = np.array(getattr(state, name), dtype, order="C")
    if state.fingerprint != model.fingerprint:
        raise ValueError(
            "state comes from another model, or from an earlier training of this one. "
            "Start a new stream with esn.stream(history=...)."
        )
    is_timely = arrays["counts"].min() >= 0 and arrays["diverged_at"].max() <= arrays["counts"][0]
    if not is_timely or (state.shape.flat and weights.columns > 1):
        raise ValueError(f"state is not consistent: counts {state.counts}, {state.shape}.")
    return replace(state, **arrays, noise=rules.non_negative("state.noise", state.noise))
