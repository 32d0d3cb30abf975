"""Stream, a trained network's state on the move."""

import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks, locks, rules
from echocast._base.checks import Array
from echocast._base.progress import progress_bar
from echocast._base.seeds import Purpose
from echocast._engine import health, long_runs, loops
from echocast._engine.filters import Kept
from echocast._engine.model import Model
from echocast._engine.own_readouts import OwnReadouts
from echocast._engine.state import StreamState, checked_state
from echocast._esn import measurements, queries
from echocast._esn.settings import Settings
from echocast._esn.shortcuts import Shortcuts, shortcuts_for
from echocast._fit import online, sturdy
from echocast._storage import archive, streams

if TYPE_CHECKING:
    from echocast.network import EchoStateNetwork

_ASSIGNABLE = ("state", "input_parameters")


class _Current(NamedTuple):
    state: StreamState
    shortcuts: Shortcuts


class Stream:
    """A small state that follows measurements or runs on in closed loop, from `esn.stream()`.

    It shares the model, which it never changes, and keeps the one it was made from if the network
    is trained again. However a run is cut into calls, the numbers are the same to the last bit.
    Threads take turns to move a stream; those that only look at it do not wait.
    """

    __slots__ = ("__weakref__", "_current", "_model", "_settings", "_turn")
    _current: _Current
    _turn: threading.Lock

    def __init__(self, settings: Settings, model: Model, state: StreamState) -> None:
        if not (type(settings) is Settings and type(model) is Model and type(state) is StreamState):
            raise TypeError(
                "A Stream's settings, model and state come from a network. Call esn.stream()."
            )
        self._settings, self._model = settings, model
        self._move_to(state)
        locks.give_turn(self)

    def observe(self, rows: ArrayLike, exog: ArrayLike | None = None) -> Self:
        """Take in the next measurements, and return the stream.

        Args:
            rows: One row (D,) or several (T, D); for a batch, (B, D) or (B, T, D). NaN is a
                missing value, for which the prediction that `track` gives stands in.
            exog: The covariates of those rows.

        A network that denoises filters them, as `assimilate` does. Others take them as exact.
        """
        with self._turn:
            if not (exog is None and self._current.shortcuts.observe(rows)):
                self._take_in(rows, exog, keep=False)
        return self

    def track(self, rows: ArrayLike, exog: ArrayLike | None = None) -> Array:
        """`observe`, but it returns what the model predicted for each row just before seeing it.

        Until the stream has seen the network's `rows_to_settle` rows, that is the row before.
        """
        with self._turn:
            return self._current.state.shape.restore(self._take_in(rows, exog, keep=True))

    def assimilate(
        self, rows: ArrayLike, noise: ArrayLike | None = None, exog: ArrayLike | None = None
    ) -> Self:
        """Weigh noisy measurements against the model by a Kalman filter, and return the stream.

        Args:
            rows: As for `observe`, with NaN for whatever was not measured. Columns that the
                network does not read count too.
            noise: Their standard deviation in the data's units, for all columns or for each.
                The default is the network's `measurement_noise`.
            exog: The covariates of those rows.
        """
        with self._turn:
            state, shortcuts = self._current
            if exog is None and shortcuts.assimilate(rows, noise):
                return self
            model, settings = state.running(self._model), self._settings
            errors = sturdy.with_noise(self._model, measurements.noise_of(model, noise))
            table, known = measurements.read(model, settings, state, rows, exog, uses_all=True)
            is_untried = not (state.filters or state.readouts or model.denoises)
            if is_untried and (Wout := sturdy.sturdier(model, errors)) is not None:
                state = replace(state, readouts=OwnReadouts.shared(model, Wout, state.members))
                model = state.running(model)
            threads = settings.threads
            self._end_at(loops.after_observing(model, state, table, known, threads, Kept(), errors))
        return self

    def learn(
        self, rows: ArrayLike, forgetting: ArrayLike = 1.0, exog: ArrayLike | None = None
    ) -> Self:
        """`observe`, and fit this stream's own readout to the rows too. The network is unchanged.

        Args:
            rows: As for `observe`, with every column. A row with NaN is not learned.
            forgetting: What each row multiplies the weight of all earlier ones by, in (0, 1].
            exog: The covariates of those rows.
        """
        with self._turn:
            (state, shortcuts), model, settings = self._current, self._model, self._settings
            if exog is None and shortcuts.learn(rows, forgetting):
                return self
            table, known = measurements.read(model, settings, state, rows, exog, uses_all=True)
            factors = measurements.forgetting_of(forgetting, table.shape[1], settings.upsample)
            measurements.require_targets(model, table)
            learned = online.after_learning(model, state, table, known, factors, settings.threads)
            self._end_at(learned)
        return self

    def network(self) -> "EchoStateNetwork":
        """A network with this stream's readout, whose forecasts go on from where it stands."""
        from echocast.network import EchoStateNetwork

        state, settings = self.state, self._settings
        if state.parameters.size:
            settings = settings.changed(input_parameters=state.parameters.T)
        return EchoStateNetwork._assemble(settings, online.model_at(self._model, state))

    def forecast(self, n_steps: int, exog: ArrayLike | None = None) -> Array:
        """The rows that `advance` would give. The stream stays where it is.

        On one member, a batch of plans (B, n_steps, E) as `exog` gives a forecast for each.
        """
        if exog is None and (rows := self._current.shortcuts.forecast(n_steps)) is not None:
            return rows
        state, steps = self.state, checks.integer("n_steps", n_steps, 0, rules.MAX_STEPS)
        model = state.ahead(self._model)
        state, future = queries.closed_loop(model, self._settings, state, exog, steps)
        return loops.forecast(model, state, steps, future, self._settings.threads)

    def advance(
        self, n_steps: int, every: int = 1, out: Array | None = None, exog: ArrayLike | None = None
    ) -> Array:
        """Run in closed loop, and move on. It needs no memory beyond the rows that it keeps.

        Args:
            n_steps: The number of steps.
            every: Keep the last of every so many rows. The count carries over between calls.
            out: An array or memmap of the result's shape, to be filled and returned.
            exog: Covariates of the rows to come.

        Raises:
            DivergenceError: If a member blows up, once the others have finished.
            KeyboardInterrupt: With the rows up to `stream.steps` in its `partial`.
        """
        run = None
        try:
            with self._turn:
                state, shortcuts = self._current
                is_plain = exog is None and out is None and type(every) is int and every == 1
                if is_plain and (rows := shortcuts.advance(n_steps)) is not None:
                    return rows
                steps = checks.integer("n_steps", n_steps, 0, rules.MAX_STEPS)
                run, future = self._long_run(every), self._future(exog, state, steps)
                with progress_bar("Advancing", "steps", unit_scale=True) as show:
                    return run.advance(state, steps, future, out, lambda done: show(done, steps))
        except KeyboardInterrupt as interrupt:
            (run or self._long_run(1)).hand_over(interrupt, self._current.state)
            raise

    def chunks(
        self,
        n_steps: int | None = None,
        rows: int = 10_000,
        every: int = 1,
        exog: ArrayLike | None = None,
    ) -> Iterator[Array]:
        """`advance`, as an iterator over arrays of `rows` rows. With no `n_steps` it never ends."""
        total = None if n_steps is None else checks.integer("n_steps", n_steps, 0, rules.MAX_STEPS)
        run, rows = self._long_run(every), rules.count("rows", rows)
        if total is None and exog is not None:
            raise ValueError("exog was given without n_steps. Say how many steps it covers.")
        future = self._future(exog, self._current.state, total or 0)

        def iterate() -> Iterator[Array]:
            done = 0
            try:
                with progress_bar("Advancing", "steps", unit_scale=True) as show:
                    while left := rules.MAX_STEPS if total is None else total - done:
                        with self._turn:
                            state = self._current.state
                            queries.require_settled(self._model, self._settings, state)
                            steps = min(rows * run.every - int(state.counts[1]) % run.every, left)
                            ahead = None if future is None else future[:, done:]
                            chunk = run.advance(
                                state, steps, ahead, None, lambda at: show(at, total), done
                            )
                        done += steps
                        if chunk.size:
                            run.latest = None
                            yield chunk
            except KeyboardInterrupt as interrupt:
                run.hand_over(interrupt, self._current.state)
                raise

        return iterate()

    def ensemble(
        self, members: int, perturbation: float = 1e-3, noise: float = 0.0, seed: int | None = 0
    ) -> "Stream":
        """A new batch with `members` variants of each of this stream's members, side by side.

        After noisy measurements they are drawn from the filter's uncertainty.

        Args:
            members: How many.
            perturbation: Gaussian noise on the latest row, once, as a share of each column's std.
            noise: The same on every closed-loop row, as it is both returned and fed back.
            seed: Of both. None draws afresh.
        """
        state, input_map = self.state, self._model.input_map
        count = rules.count("members", members)
        perturbation = checks.number("perturbation", perturbation, 0, 1e3)
        noise, seed = checks.number("noise", noise, 0, 1e3), rules.seed("seed", seed)
        queries.require_room_for_members(self._model, count * state.members)
        filters, state = state.filters, state.without_filters().repeated(count)
        latest, rng = state.window[:, -1], Purpose.ENSEMBLE.generator(seed)
        if filters:
            state.reservoir[:], state.window[:] = filters.draws(count, rng)
        latest += np.where(input_map.disturbable, perturbation, 0) * rng.standard_normal(
            latest.shape
        )
        keys = rng.integers(2**62, size=state.members)
        return self._at(replace(state, noise=noise, noise_keys=keys))

    def health(self, n_steps: int | None = None, exog: ArrayLike | None = None) -> health.Health:
        """Whether the run has been sound in every step so far, and stays so in a look ahead.

        It looks `n_steps` ahead: by default 1,000, or as far as `exog` goes. If it cannot, for
        lack of covariates or of rows to settle on, the result is "not checked", which is false.
        """
        state, settings = self.state, self._settings
        model = state.ahead(self._model)
        if n_steps is not None:
            steps = checks.integer("n_steps", n_steps, health.FEWEST_STEPS, rules.MAX_STEPS)
        elif exog is None and model.input_map.exog_columns:
            return health.not_checked(state, "pass exog=, the covariates of the rows to come")
        elif known := queries.plans_of(model, exog, state.members):
            steps = min(known.lengths) // settings.upsample
        else:
            steps = 1000
        if state.unsettled:
            more = state.unsettled.rows_needed.max() * settings.upsample
            return health.not_checked(state, f"observe {more} more rows to settle the reservoir")
        state, future = queries.closed_loop(model, settings, state, exog, steps)
        if steps < health.FEWEST_STEPS:
            return health.not_checked(state, f"give exog for {health.FEWEST_STEPS} steps or more")
        return health.check(model, state, steps, future, settings.threads)

    def copy(self) -> "Stream":
        """An independent stream at the same point."""
        return self._at(self.state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream and its model to one .npz file, from which `echocast.load` resumes."""
        archive.write(path, self.__getstate__())

    @property
    def steps(self) -> int:
        """The steps observed and advanced since the stream was made."""
        return self._current.state.steps

    @property
    def members(self) -> int:
        return self._current.state.members

    @property
    def diverged(self) -> dict[int, int]:
        """For each member that has blown up, the value of `steps` just before it did."""
        return self._current.state.diverged

    @property
    def state(self) -> StreamState:
        """A snapshot, small and picklable. Assign it to any stream of the same model."""
        while True:
            state = self._current.state
            steps, snapshot = state.steps, state.copy()
            if state.steps == steps:  # no other thread's shortcut came in between
                return snapshot

    @state.setter
    def state(self, state: StreamState) -> None:
        with self._turn:
            self._move_to(checked_state(self._model, state))

    @property
    def input_parameters(self) -> Array | None:
        """(N_param, members). Assigning changes them from the next step on."""
        parameters = self.state.parameters.T
        parameters.flags.writeable = False
        return parameters if parameters.size else None

    @input_parameters.setter
    def input_parameters(self, value: ArrayLike) -> None:
        with self._turn:
            state = self._current.state
            parameters = queries.parameters_for(self._model, value, state.members)
            self._move_to(replace(state, parameters=parameters))

    def __getitem__(self, index: Any) -> "Stream":
        """A new stream of the members that an index, a slice or a mask picks."""
        state = self.state
        try:
            members = np.arange(state.members)[index]
        except (IndexError, TypeError, ValueError, OverflowError, MemoryError):
            raise IndexError(
                f"The index {checks.show(index)} does not fit a stream of {state.members} "
                f"member(s). Give a number from 0 to {state.members - 1}, a list of those, a slice "
                "or a mask."
            ) from None
        if members.ndim > 1 or not members.size:
            raise IndexError(
                f"The index {checks.show(index)} picks no list of members. Keep at least one."
            )
        return self._at(state.select(members.reshape(-1), batched=members.ndim == 1))

    def __setattr__(self, name: str, value: object) -> None:
        if not (name.startswith("_") or name in _ASSIGNABLE):
            raise AttributeError(f"{name} cannot be assigned. {checks.suggest(name, _ASSIGNABLE)}")
        object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return self.members

    def __repr__(self) -> str:
        return f"<Stream of {self.members} member(s) at step {self.steps:,}>"

    def __copy__(self) -> "Stream":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Stream":
        return self.copy()

    def __getstate__(self) -> dict[str, Array]:
        return archive.packed(*streams.describe(self._settings, self._model, self.state))

    def __setstate__(self, arrays: dict[str, Array]) -> None:
        Stream.__init__(self, *streams.read(archive.header_of(arrays), arrays))

    def _take_in(self, rows: ArrayLike, exog: ArrayLike | None, keep: bool) -> Any:
        state, settings = self._current.state, self._settings
        model = state.running(self._model)
        table, known = measurements.read(model, settings, state, rows, exog)
        dtype, errors = model.reservoir.dtype, model.errors if model.denoises else None
        kept = Kept(np.empty(table.shape, float if errors else dtype) if keep else None)
        self._end_at(
            loops.after_observing(model, state, table, known, settings.threads, kept, errors)
        )
        return None if kept.predictions is None else kept.predictions.astype(dtype, copy=False)

    def _end_at(self, state: StreamState) -> None:
        first_step = self._current.state.steps
        self._move_to(state)
        loops.raise_if_diverged(state, first_step)

    def _at(self, state: StreamState) -> "Stream":
        return Stream(self._settings, self._model, state)

    def _future(self, exog: ArrayLike | None, state: StreamState, steps: int) -> Array | None:
        """The covariates of a run that moves the stream, and so cannot branch."""
        branched, future = queries.closed_loop(self._model, self._settings, state, exog, steps)
        if (plans := branched.members) > state.members:
            raise ValueError(
                f"exog holds {plans} plans, but a stream of one member can follow only one. "
                "Compare them with forecast(), or follow them all on "
                f"stream.ensemble({plans}, perturbation=0)."
            )
        return future

    def _long_run(self, every: int) -> long_runs.LongRun:
        every = checks.integer("every", every, 1, rules.MAX_STEPS)
        return long_runs.LongRun(self._model, every, self._settings.threads, self._move_to)

    def _move_to(self, state: StreamState) -> None:
        """In one assignment, so that neither Ctrl-C nor another thread finds it half moved."""
        shortcuts = (
            Shortcuts() if self._settings.upsample > 1 else shortcuts_for(self._model, state)
        )
        self._current = _Current(state, shortcuts)
