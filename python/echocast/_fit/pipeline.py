"""The steps of every fit: draw a reservoir, drive it, factor its features, solve for readouts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.compiled import stored_for_speed
from echocast._engine.filters import Errors
from echocast._engine.loops import after_history, last_rows
from echocast._engine.model import Model, Position, Report
from echocast._engine.network import Network, Readout
from echocast._engine.parts import FeatureMap, Hyperparameters, Reservoir
from echocast._fit import settling
from echocast._fit.dataset import Dataset
from echocast._fit.noise_level import roughness
from echocast._fit.options import TrainingOptions
from echocast._fit.ridge import Ridge, Solution, solver_for

# Of the fit's factor, which a model keeps so that its streams can learn: about 4,200 features.
_MOST_VALUES_KEPT = 18_000_000


def draw_reservoir(options: TrainingOptions, inputs: int, seed: int | None) -> Reservoir:
    n, recurrent, dtype = options.N_units, options.recurrent_initializer, options.dtype
    Win = options.feedback_initializer.build(n, inputs, Purpose.FEEDBACK.seed(seed), dtype)
    W, has_unit_radius = recurrent.build_scaled(n, 1, Purpose.RECURRENT.seed(seed), dtype)
    if recurrent.rescales and not has_unit_radius and options.rho != 0:
        recurrent.warn_of_zero_radius("cannot be scaled by rho")
    Win = np.column_stack([Win, draw_bias(n, seed)])
    return Reservoir(
        stored_for_speed(W, options.sparse), Win, dtype, options.sparse, has_unit_radius
    )


def draw_bias(units: int, seed: int | None) -> Array:
    return Purpose.BIAS.generator(seed).uniform(-1, 1, units)


class Training:
    """One network on one data set."""

    def __init__(
        self,
        options: TrainingOptions,
        reservoir: Reservoir,
        hyper: Hyperparameters,
        data: Dataset,
        seed: int | None,
    ) -> None:
        self._data, self._seed = data.to_fit, seed
        self.network = Network(data.input_map, reservoir, FeatureMap(options.readout_input), hyper)
        # After a pass over the data, each segment's state at the end of its fitted rows.
        self.states = self.network.at_rest(len(data.series))
        if options.calibration:
            gains = options.calibration.learn(self.network.dynamics, self._inputs())
            self.network = replace(self.network, gains=gains)

    def blocks(self, block_limit: int, threads: int) -> Iterator[Array]:
        """Float64 rows [features, target] in order. Each block overwrites the one before."""
        network, data = self.network, self._data
        block_rows, filled = min(block_limit, data.fitted_rows), 0
        ones = network.features - 1
        block = np.empty((block_rows, ones + 1 + data.series.columns), network.reservoir.dtype)
        self.states[:] = 0
        for member, (rows, end) in enumerate(zip(self._as_read(), data.fit_ends, strict=True)):
            start = min(data.first_target, end)
            self._drive(member, rows, 1, max(start, 1), threads)
            while start < end:
                stop = min(end, start + block_rows - filled)
                kept = block[None, filled : filled + stop - start]
                self._drive(member, rows, start, stop, threads, *network.split(kept))
                kept[..., ones] = 1
                kept[..., ones + 1 :] = data.input_map.standardised(
                    data.series.segments[member][start:stop]
                )
                filled, start = (filled + stop - start) % block_rows, stop
                if not filled:
                    yield np.asarray(block, np.float64)
        if filled:
            yield np.asarray(block[:filled], np.float64)

    def factor(self, smallest_tikh: float, threads: int) -> Ridge:
        """One pass over the data. The ridge problem then serves any penalty from that up."""
        size = self._data.fitted_rows, self.network.features
        ridge = solver_for(*size, smallest_tikh)(*size, self._data.series.columns, threads)
        for block in self.blocks(ridge.block_limit, threads):
            ridge.add(block)
        return ridge

    def readout(self, solution: Solution) -> Readout:
        """The solution is for standardised targets."""
        return self.network.readout(self._data.input_map.restored_weights(solution.weights))

    def _drive(
        self,
        member: int,
        rows: Array,
        start: int,
        stop: int,
        threads: int,
        states: Array | None = None,
        inputs: Array | None = None,
    ) -> None:
        exog = self._data.exog.segments[member][None, start:stop] if self._data.exog else None
        state = self.states[member : member + 1]
        self.network.drive(state, rows[None], start, stop, exog, threads, states, inputs)

    def _as_read(self) -> Iterator[Array]:
        """Each segment as the reservoir reads it."""
        segments, input_map = self._data.series.segments, self._data.input_map
        if not (noise := self.network.hyper.noise):
            return iter(segments)
        rng = Purpose.NOISE.generator(self._seed)
        deviation = np.where(input_map.varying, noise * input_map.output_scaling[1], 0)
        return (rows + deviation * rng.standard_normal(rows.shape) for rows in segments)

    def _inputs(self) -> Iterator[Array]:
        """u at each step of each fitted segment, without noise."""
        data = self._data
        for member, end in enumerate(data.fit_ends):
            if end > data.first_target:
                inputs = np.empty((1, end - 1, data.input_map.inputs), self.states.dtype)
                self._drive(member, data.series.segments[member], 1, end, 1, inputs=inputs)
                yield inputs[0]


def fit(
    options: TrainingOptions,
    reservoir: Reservoir,
    hyper: Hyperparameters,
    data: Dataset,
    seed: int | None,
) -> Model:
    """A model that can go on from the last row of the data."""
    training, threads = Training(options, reservoir, hyper, data, seed), options.threads
    ridge = training.factor(hyper.tikh, threads)
    solution, report = (
        ridge.solve(hyper.tikh),
        Report(data.fitted_rows, len(data.series), ridge.solver),
    )
    del ridge  # the largest thing held

    information = solution.information
    model = Model(
        training.network,
        training.readout(solution),
        report=report,
        names=data.names,
        errors=_errors(data, solution),
        smoother=data.smoothed.smoother if data.smoothed else None,
        warming=0 if data.smoothed else None,
        information=information if information.root.size <= _MOST_VALUES_KEPT else None,
    )
    model = settling.measured(model, options.N_wash, threads, data.to_fit)
    if data.smoothed or hyper.noise or data.fit_ends != data.series.lengths:
        end = after_history(model, data.series, data.exog, threads)
    else:
        rows = last_rows(data.series, max(data.input_map.lags))
        end = Position(training.states, rows, data.series.shape)

    # The readout knows the states of the fitted segments, but not of those that were left out.
    left_out = np.array(data.fit_ends) <= data.first_target
    needed = settling.rows_needed(model, data.series.lengths)
    if needed is not None and needed[left_out].any():
        end = replace(end, rows_needed=np.where(left_out, needed, 0))
    return replace(model, end=end)


def _errors(data: Dataset, solution: Solution) -> Errors:
    """Without a smoother, what the fit leaves is noise as far as the series is rough."""
    if data.smoothed:
        return data.smoothed.errors
    left = np.maximum(solution.losses, 0) / data.fitted_rows
    noise = roughness(data.series.segments, data.fit_ends) / data.input_map.output_scaling[1]
    noise = np.minimum(noise, np.sqrt(left))
    return Errors(noise, np.sqrt(np.maximum(left - noise**2, 0)))
