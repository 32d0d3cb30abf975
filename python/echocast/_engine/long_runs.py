"""Cuts a long closed-loop run into legs, so that memory stays flat and progress is never lost."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine import loops
from echocast._engine.model import Model
from echocast._engine.state import StreamState

_LEG_CYCLES = 3e8  # about 0.1 s
_FEWEST_STEPS = 50  # of a leg, to repay copying the state
_MOST_VALUES = 1 << 19  # that a leg holds in memory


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
        out: object,
        show: Callable[[int], None],
        done_before: int = 0,
    ) -> Array:
        """The kept rows, in `out` if that is given."""
        start, since_kept = state.steps, int(state.counts[1]) % self.every
        result = self._output(state, (since_kept + steps) // self.every, out)
        self.latest = result, start - since_kept
        members = [slice(None)] if state.shape.batched else []  # the index before the time axis
        leg, done, kept = self._leg_steps(state), 0, 0
        ahead, running = state.ahead(self.model), state.running(self.model)
        while done < steps and len(state.diverged) < state.members:
            count = min(leg, steps - done)
            covariates = None if exog is None else exog[:, done : done + count]
            state = loops.after_coasting(running, state, count, covariates, self.threads)
            rows = loops.advance(ahead, state, count, covariates, self.threads, self.every)
            result[*members, kept : kept + rows.shape[1]] = state.shape.restore(rows)
            done, kept = done + count, kept + rows.shape[1]
            self.commit(state)
            show(done_before + done)
        result[*members, kept:] = np.nan  # if every member has diverged
        loops.raise_if_diverged(state, start - done_before, result)
        return result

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
        input_map, cycles = self.model.input_map, self.model.network.kernel.cycles
        by_time = max(_LEG_CYCLES / (cycles * state.members), _FEWEST_STEPS)
        values = input_map.columns / self.every
        if input_map.exog_columns and input_map.parameters:  # the two are joined in a copy
            values += input_map.exog_columns + input_map.parameters
        by_memory = max(_MOST_VALUES / (values * state.members), 16)
        return int(min(by_time, by_memory))

    def _output(self, state: StreamState, rows: int, out: object) -> Array:
        shape = state.shape.lengths(state.members, rows, self.model.input_map.columns)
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
