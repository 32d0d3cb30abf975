"""A network without its readout, and the runs that it can make.

Arrays are (member, time, column). A run moves `states` and `window` on in place. Its marks are
each member's first step that diverged, and in a second row the first that strayed, or -1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._engine import divergence
from echocast._engine.calibration import with_gains
from echocast._engine.compiled import Compiled, Dynamics, cached, compile_network
from echocast._engine.parts import FeatureMap, Hyperparameters, InputMap, Reservoir


class Noise(NamedTuple):
    """On the rows of a closed loop."""

    deviations: Array  # of each standardised column
    keys: Array  # of each member
    first_step: int


@dataclass(frozen=True, eq=False)
class Network(Compiled):
    input_map: InputMap
    reservoir: Reservoir
    feature_map: FeatureMap
    hyper: Hyperparameters
    gains: Array | None = None  # from calibration

    @property
    def features(self) -> int:
        return self.feature_map.size(self.reservoir.units, self.input_map.inputs)

    @cached
    def dynamics(self) -> Dynamics:
        """With every gain applied."""
        return with_gains(self.reservoir.dynamics(self.hyper), self.gains)

    @cached
    def usual_range(self) -> Array:
        return divergence.usual_range(self.input_map.standardised(self.input_map.extent))

    def readout(self, Wout: Array) -> "Readout":
        return Readout(self, Wout)

    def at_rest(self, members: int) -> Array:
        return np.zeros((members, self.reservoir.units), self.reservoir.dtype)

    def window(self, rows: Array) -> Array:
        """From the last rows before a closed loop, as many as the longest lag."""
        return self.input_map.standardised(rows, self.reservoir.dtype)

    def drive(
        self,
        states: Array,
        rows: Array,
        start: int,
        stop: int,
        exog: Array | None,
        threads: int,
        kept_states: Array | None = None,
        kept_inputs: Array | None = None,
    ) -> None:
        """Take the steps that predict rows[start:stop], whose covariates `exog` holds."""
        kept = {"states": kept_states, "inputs": kept_inputs}
        self.kernel.run(states, stop - start, rows, start, exog, **kept, threads=threads)

    def open_loop(
        self, readout: "Readout", rows: Array, steps: int, exog: Array | None, threads: int
    ) -> tuple[Array, Array]:
        """From rest: the predictions of the rows from the second on, and the marks."""
        predictions = self._room(len(rows), steps)
        states = self.at_rest(len(rows))
        return predictions, readout.kernel.run(
            states, steps, rows, 1, exog, predictions, threads=threads
        )

    def observe(
        self,
        readout: "Readout",
        states: Array,
        window: Array,
        rows: Array,
        exog: Array | None,
        threads: int,
        predictions: Array | None = None,
    ) -> Array:
        """Take in rows, in which the prediction stands in for NaN. Gives the marks."""
        return readout.kernel.run(
            states,
            rows.shape[1],
            rows,
            exog=exog,
            predictions=predictions,
            window=window,
            bridges=predictions is not None or bool(np.isnan(rows.sum())),
            limit=divergence.LIMIT,
            threads=threads,
        )

    def closed_loop(
        self,
        readout: "Readout",
        states: Array,
        window: Array,
        steps: int,
        exog: Array | None,
        threads: int,
        every: int = 1,
        since_kept: int = 0,
        noise: Noise | None = None,
    ) -> tuple[Array, Array]:
        """The last of every so many rows, with NaN after a divergence, and the marks."""
        rows = self._room(len(states), (since_kept + steps) // every)
        marks = readout.kernel.run(
            states,
            steps,
            exog=exog,
            window=window,
            predictions=rows,
            every=every,
            since_kept=since_kept,
            noise=noise and noise.deviations,
            noise_keys=noise and noise.keys,
            noise_step=noise.first_step if noise else 0,
            limit=divergence.LIMIT,
            threads=threads,
        )
        for member, step in divergence.marked(marks[0]).items():
            rows[member, (since_kept + step) // every :] = np.nan
        return rows, marks

    def _room(self, members: int, rows: int) -> Array:
        return np.empty((members, rows, self.input_map.columns), self.reservoir.dtype)

    def _compile(self) -> Any:
        reservoir = self.reservoir
        dynamics = with_gains(reservoir.dynamics(self.hyper), self.gains)
        return compile_network(dynamics, reservoir.dtype, reservoir.sparse, self.input_map.wiring)


@dataclass(frozen=True, eq=False)
class Readout(Compiled):
    """From a network's features to the next row, in the data's units."""

    network: Network
    Wout: Array  # (features, columns)

    def _compile(self) -> Any:
        input_map, Wout = self.network.input_map, self.Wout
        shift, scale = input_map.output_scaling
        table = np.zeros((self.network.reservoir.units + input_map.inputs + 1, input_map.columns))
        table[: len(Wout) - 1] = Wout[:-1] / scale
        table[-1] = (Wout[-1] - shift) / scale
        return self.network.kernel.with_readout(table, self.network.usual_range)
