"""All that a closed loop needs to go on from where it stands."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._engine.divergence import marked
from echocast._engine.model import Model, Position
from echocast._engine.series import Shape

_BY_MEMBER = ("reservoir", "window", "parameters", "diverged_at", "strayed_at", "noise_keys")
ARRAYS = (*_BY_MEMBER, "counts")


class Unsettled(NamedTuple):
    """What a stream keeps while some member has seen too few rows to forecast."""

    rows_needed: Array  # (members,)
    latest: Array  # (members, columns) in the data's units, which stand in for predictions

    def select(self, members: Array) -> "Unsettled | None":
        return unsettled_if_any(self.rows_needed[members], self.latest[members])


def unsettled_if_any(rows_needed: Array | None, latest: Array) -> Unsettled | None:
    if rows_needed is None or not rows_needed.any():
        return None
    return Unsettled(rows_needed.copy(), latest.copy())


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
    unsettled: Unsettled | None = None

    @classmethod
    def at(cls, model: Model, position: Position, parameters: Array) -> Self:
        unmarked = np.empty((3, len(position.states)), np.int64)
        unmarked.fill(-1)
        window, counts = model.network.window(position.rows), np.zeros(2, np.int64)
        diverged_at, strayed_at, keys = unmarked
        arrays = position.states.copy(), window, parameters, diverged_at, strayed_at, keys, counts
        unsettled = unsettled_if_any(position.rows_needed, position.rows[:, -1])
        return cls(*arrays, position.shape, model.fingerprint, unsettled=unsettled)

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

    def __getstate__(self) -> dict[str, object]:
        unsettled = self.unsettled and tuple(self.unsettled)
        return vars(self) | {"shape": vars(self.shape), "unsettled": unsettled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["shape"], dict):
            unsettled = state["unsettled"] and Unsettled(*state["unsettled"])
            vars(self).update(shape=Shape(**state["shape"]), unsettled=unsettled)

    def select(self, members: Array, batched: bool = True) -> Self:
        arrays = {name: getattr(self, name)[members] for name in _BY_MEMBER}
        shape = replace(self.shape, batched=batched)
        unsettled = self.unsettled.select(members) if self.unsettled else None
        return replace(self, **arrays, counts=self.counts.copy(), shape=shape, unsettled=unsettled)

    def repeated(self, count: int) -> Self:
        """A batch with that many of each member, side by side."""
        return self.select(np.arange(self.members).repeat(count))

    def record(self, steps: int, since_kept: int, marks: Array) -> None:
        """Note the outcome of a run that has moved `reservoir` and `window` on."""
        if marked(marks[1]):  # no member diverges without straying
            for known, new in zip((self.diverged_at, self.strayed_at), marks, strict=True):
                np.copyto(known, self.steps + new, where=(known < 0) & (new >= 0))
        for member in self.diverged:  # no infinity may reach a saved file
            self.reservoir[member] = self.window[member] = 0
        self.counts[0] += steps
        self.counts[1] = since_kept


def checked_state(model: Model, state: object) -> StreamState:
    """A copy of the state, if it can be one of this model."""
    input_map = model.input_map
    if not isinstance(state, StreamState):
        got = f"an array of shape {state.shape}" if hasattr(state, "shape") else checks.show(state)
        raise TypeError(
            f"state must be the `state` of a stream of this model, with a reservoir of shape "
            f"(members, {model.reservoir.units}), got {got}."
        )
    if not isinstance(state.shape, Shape):
        raise _not_as_given("shape", state.shape)
    reservoir = np.atleast_2d(checks.real_array("state.reservoir", state.reservoir))
    members = max(len(reservoir), 1) if state.shape.batched else 1
    layout = {
        "reservoir": ((members, model.reservoir.units), model.reservoir.dtype),
        "window": ((members, max(input_map.lags), input_map.columns), model.reservoir.dtype),
        "parameters": ((members, input_map.parameters), "float64"),
        **dict.fromkeys(["diverged_at", "strayed_at", "noise_keys"], ((members,), "int64")),
        "counts": ((2,), "int64"),
    }
    arrays: dict[str, Any] = {
        name: _checked_array(name, getattr(state, name), shape, dtype)
        for name, (shape, dtype) in layout.items()
    }
    if not isinstance(state.fingerprint, int):
        raise _not_as_given("fingerprint", state.fingerprint)
    # States pickled by release 0.2.0 have only the lower 32 bits.
    if state.fingerprint not in (model.fingerprint, model.fingerprint % 2**32):
        raise ValueError(
            "state comes from another model, or from an earlier training of this one. "
            "Start a new stream with esn.stream(history=...)."
        )
    counts = arrays["counts"]
    counts_agree = counts.min() >= 0 and arrays["diverged_at"].max() <= counts[0]
    if not counts_agree or (state.shape.flat and input_map.columns > 1):
        raise ValueError(f"state is not consistent: counts {state.counts}, {state.shape}.")
    return replace(
        state,
        **arrays,
        fingerprint=model.fingerprint,
        noise=rules.non_negative("state.noise", state.noise),
        unsettled=_checked_unsettled(state.unsettled, members, input_map.columns),
    )


def _not_as_given(name: str, value: object) -> TypeError:
    return TypeError(f"state.{name} must be as the stream gave it, got {checks.show(value)}.")


def _checked_unsettled(unsettled: object, members: int, columns: int) -> Unsettled | None:
    if unsettled is None:
        return None
    if not isinstance(unsettled, Unsettled):
        raise _not_as_given("unsettled", unsettled)
    return unsettled_if_any(
        checked_rows_needed("state.unsettled.rows_needed", unsettled.rows_needed, members),
        _checked_array("unsettled.latest", unsettled.latest, (members, columns), "float64"),
    )


def checked_rows_needed(name: str, value: object, members: int) -> Array:
    counts = checks.finite(name, checks.shaped(name, value, (members,)), 2.0**62)
    if counts.min() < 0:
        raise ValueError(f"{name} must not be negative, got {counts.min():g}.")
    return counts.astype(np.int64)


def _checked_array(name: str, value: object, shape: tuple[int, ...], dtype: str) -> Array:
    values = checks.real_array(f"state.{name}", value)
    if values.shape != shape:
        raise ValueError(
            f"state.{name} has shape {values.shape}, but this model needs {shape}. "
            "Use a state from a stream of the same model."
        )
    limit = 2.0**62 if dtype == "int64" else float(np.finfo(dtype).max)
    checks.finite(f"state.{name}", values, limit)
    return np.array(value, dtype, order="C")
