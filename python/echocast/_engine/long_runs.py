"""Cuts a long closed-loop run into legs, so that memory stays flat and progress is never lost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine import loops
from echocast._engine.model import Model
from echocast._engine.state import StreamState

# About 0.1 s of work; but enough steps to repay copying the state, and few enough rows to hold.
_LEG_CYCLES, _FEWEST_STEPS, _MOST_VALUES = 3e8, 50, 1 << 19


@dataclass
class LongRun:
    model: Model
    every: int
    threads: int
    commit: Callable[[StreamState], None]  # takes the state after each leg
    # The output that the caller does not have yet, and the step of the row before its first.
    latest: tuple[Array, int] | None = None

    def advance(
        self,
        state: StreamState,
        steps: int,
        exog: Array | None,
        out: Any,
        show: Callable[[int], None],
        done_before: int = 0,
    ) -> Array:
        """The kept rows, in `out` if that is given."""
        start, since_kept = state.steps, int(state.counts[1]) % self.every
        out = self._output(state, (since_kept + steps) // self.every, out)
        leg, ahead = self._leg_steps(state), (slice(None),) * state.shape.batched

        self.latest, kept = (out, start - since_kept), 0
        while (done := state.steps - start) < steps and len(state.diverged) < state.members:
            count, state = min(leg, steps - done), state.copy()
            covariates = None if exog is None else exog[:, done : done + count]
            rows = loops.advance(self.model, state, count, covariates, self.threads, self.every)
            out[*ahead, kept : (kept := kept + rows.shape[1])] = state.shape.restore(rows)
            self.commit(state)
            show(done_before + done + count)
        out[*ahead, kept:] = np.nan  # if every member has diverged
        loops.raise_if_diverged(state, start - done_before, out)
        return out

    def hand_over(self, interrupt: KeyboardInterrupt, state: StreamState) -> None:
        """Give the exception the rows that led to the state, which would otherwise be lost."""
        out, first_step = self.latest or (self._output(state, 0, None), state.steps)
        kept = (state.steps - first_step) // self.every
        interrupt.partial = out[:, :kept] if state.shape.batched else out[:kept]  # type: ignore[attr-defined]
        interrupt.add_note(
            f"The stream stands at step {state.steps:,}. This exception's `partial` holds the "
            f"{kept:,} rows that the call had kept by then."
        )

    def _leg_steps(self, state: StreamState) -> int:
        input_map = self.model.input_map
        by_time = max(
            _LEG_CYCLES / (self.model.network.kernel.cycles * state.members), _FEWEST_STEPS
        )
        values = input_map.columns / self.every
        if input_map.exog_columns and input_map.parameters:  # the two are joined in a copy
            values += input_map.exog_columns + input_map.parameters
        return int(min(by_time, max(_MOST_VALUES / (values * state.members), 16)))

    def _output(self, state: StreamState, rows: int, out: Any) -> Any:
        input_map = self.model.input_map
        shape = (state.members, rows, input_map.columns)[
            not state.shape.batched : 3 - state.shape.flat
        ]
        if out is None:
            loops.require_room(self.model, state.members, rows)
            return np.empty(shape, self.model.reservoir.dtype)
        if not isinstance(out, np.ndarray) or out.dtype.kind != "f" or out.itemsize < 4:
            got = f"dtype {out.dtype}" if isinstance(out, np.ndarray) else checks.show(out)
            raise TypeError(f"out must be an array or memmap of float64 or float32, got {got}.")
        if out.shape != shape:
            raise ValueError(
                f"out has shape {out.shape}, but this call keeps {rows:,} rows with "
                f"every={self.every}. Give an array of shape {shape}."
            )
        if not out.flags.writeable:
            raise ValueError("out is read-only. Open a memmap with mode='r+' or 'w+'.")
        return out
