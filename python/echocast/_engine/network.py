"""A network without its readout, and the runs that it can make.

Arrays are (member, time, column). A run moves `states` and `window` on in place. Its marks are
each member's first step that diverged, and in a second row the first that strayed, or -1.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._engine import divergence
from echocast._engine.calibration import with_gains
from echocast._engine.compiled import (
    Compiled,
    Dynamics,
    Field,
    cached,
    compile_network,
    kernels_for,
)
from echocast._engine.fields.localisation import Localisation, localisation_of
from echocast._engine.parts import FeatureMap, Hyperparameters, InputMap, Reservoir
from echocast._engine.series import LARGEST_VALUE
from echocast.weights.matrices import entries

if TYPE_CHECKING:
    from echocast._kernels_baseline import _Network, _Readout, _Shortcuts


class Noise(NamedTuple):
    """On the rows of a closed loop."""

    deviations: Array  # of each standardised column
    keys: Array  # of each member
    first_step: int


@dataclass(frozen=True, eq=False)
class Network(Compiled["_Network"]):
    input_map: InputMap
    reservoir: Reservoir
    feature_map: FeatureMap
    hyper: Hyperparameters
    gains: Array | None = None  # from calibration
    # Of the patches after the first, in a model taken over in which each has its own.
    others: tuple[tuple[Reservoir, Hyperparameters], ...] = ()

    @property
    def features(self) -> int:
        return self.feature_map.size(self.reservoir.units, self.input_map.own_inputs)

    @property
    def state_size(self) -> int:
        return self.input_map.patches * self.reservoir.units

    @cached
    def remembers(self) -> bool:
        """Whether a state has any effect on the next."""
        return any(
            hyper.leak_rate < 1 or (hyper.rho > 0 and entries(reservoir.W).any())
            for reservoir, hyper in [(self.reservoir, self.hyper), *self.others]
        )

    @cached
    def localisation(self) -> Localisation | None:
        layout = self.input_map.layout
        return localisation_of(layout, self.remembers) if layout else None

    @property
    def other_dynamics(self) -> list[Dynamics]:
        return [reservoir.dynamics(hyper) for reservoir, hyper in self.others]

    @cached
    def dynamics(self) -> Dynamics:
        """With every gain applied."""
        return with_gains(self.reservoir.dynamics(self.hyper), self.gains)

    @cached
    def usual_range(self) -> Array:
        return divergence.usual_range(self.input_map.standardised_extent)

    @property
    def in_float64(self) -> "Network":
        return self if self.reservoir.dtype == "float64" else self._widened

    @cached
    def _widened(self) -> "Network":
        return replace(self, reservoir=replace(self.reservoir, dtype="float64"))

    def readout(self, Wout: Array, extent: Array | None = None) -> "Readout":
        """From (features, targets) for all members, or from a stack with one for each."""
        return Readout(self, Wout, extent)

    def split(self, features: Array) -> tuple[Array, Array | None]:
        """The parts of (..., features or more) that come from r and, if any do, from u."""
        units = self.reservoir.units
        inputs = features[..., units : self.features - 1] if self.feature_map.with_inputs else None
        return features[..., :units], inputs

    def at_rest(self, members: int) -> Array:
        return np.zeros((members, self.state_size), self.reservoir.dtype)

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
        given = rows, start, exog
        self.kernel.drive(states, None, stop - start, given, kept_states, kept_inputs, threads)

    def open_loop(
        self, readout: "Readout", rows: Array, steps: int, exog: Array | None, threads: int
    ) -> tuple[Array, Array]:
        """From rest: the predictions of the rows from the second on, and the marks."""
        states, predictions = self.at_rest(len(rows)), self._empty_rows(len(rows), steps)
        given = rows, 1, exog
        marks = self.kernel.open_loop(readout.kernel, states, steps, given, predictions, threads)
        return predictions, marks

    def observe(
        self,
        readout: "Readout",
        states: Array,
        window: Array,
        rows: Array,
        exog: Array | None,
        threads: int,
        predictions: Array | None = None,
        features: Array | None = None,
    ) -> Array:
        """Take in rows, in which the prediction stands in for NaN. Gives the marks."""
        steps, given = rows.shape[1], (rows, 0, exog)
        kept_states, kept_inputs = (None, None) if features is None else self.split(features)
        if predictions is None and not np.isnan(rows.sum()):  # the readout has nothing to do
            self.kernel.drive(states, window, steps, given, kept_states, kept_inputs, threads)
            return np.full((2, len(states)), -1)
        results = predictions, kept_states, kept_inputs
        return self.kernel.track(readout.kernel, states, window, steps, given, results, threads)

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
        rows = self._empty_rows(len(states), (since_kept + steps) // every)
        marks = self.kernel.closed_loop(
            readout.kernel, states, window, steps, exog, (rows, every, since_kept), noise, threads
        )
        for member, step in divergence.marked(marks[0]).items():
            rows[member, (since_kept + step) // every :] = np.nan
        return rows, marks

    def _empty_rows(self, members: int, rows: int) -> Array:
        return np.empty((members, rows, self.input_map.columns), self.reservoir.dtype)

    def _compile(self) -> "_Network":
        reservoir = self.reservoir
        # Not self.dynamics, which would keep a scaled copy of W beside the kernel's.
        dynamics = with_gains(reservoir.dynamics(self.hyper), self.gains)
        input_map, field = self.input_map, None
        if layout := input_map.layout:
            held = np.where(input_map.is_held, input_map.standardised_extent[0], np.nan)
            field = Field(input_map.reads, layout.writes, layout.shared, self.other_dynamics, held)
        wiring, kind = input_map.wiring, self.feature_map.kind
        return compile_network(dynamics, reservoir.dtype, reservoir.sparse, wiring, kind, field)


@dataclass(frozen=True, eq=False)
class Readout(Compiled["_Readout"]):
    """From a network's features to the next row, in the data's units."""

    network: Network
    # (features, targets), or (members, features, targets). If patches do not share it, each column
    # weighs the features of its own patch.
    Wout: Array
    extent: Array | None = None  # of the rows that it has learned, if wider than the network's

    @property
    def in_float64(self) -> "Readout":
        return self if self.network.reservoir.dtype == "float64" else self._widened

    @cached
    def _widened(self) -> "Readout":
        return replace(self, network=self.network.in_float64)

    @cached
    def shortcuts(self) -> "_Shortcuts":
        """For small calls on arrays that need no conversion. It takes one Wout for all members."""
        dtype = self.network.reservoir.dtype
        return kernels_for(dtype).Shortcuts(self.network.kernel, self.kernel, LARGEST_VALUE[dtype])

    def __getstate__(self) -> dict[str, object]:
        return {"network": self.network, "Wout": self.Wout, "extent": self.extent}

    def _compile(self) -> "_Readout":
        network, input_map = self.network, self.network.input_map
        stack = input_map.standardised_weights(
            self.Wout if self.Wout.ndim == 3 else self.Wout[None]
        )
        if input_map.layout and not input_map.layout.shared:
            stack = stack[0][:, input_map.writes].transpose(1, 0, 2)
        # The kernel's weights give standardised rows, and have a row for every input feature.
        rows = (
            network.reservoir.units + network.feature_map.input_features(input_map.own_inputs) + 1
        )
        weights = np.zeros((len(stack), rows, stack.shape[2]))
        weights[:, : stack.shape[1] - 1] = stack[:, :-1]
        weights[:, -1] = stack[:, -1]
        kernels = kernels_for(network.reservoir.dtype)
        usual = network.usual_range
        if self.extent is not None:
            usual = divergence.usual_range(input_map.standardised(self.extent))
        return kernels.Readout(network.kernel, weights, usual, divergence.LIMIT)
