"""The rows of a fit from each sequence of inputs to its sequence of targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from echocast._base.checks import Array
from echocast._engine.network import Network
from echocast._engine.parts import InputMap
from echocast._engine.series import Series
from echocast._fit.pipeline import ridge_for
from echocast._fit.ridge import Problem
from echocast._fit.sequences import lanes
from echocast._fit.sequences.scaling import input_scaling, measure_all


@dataclass(frozen=True)
class Pairs:
    inputs: Series
    targets: Series
    input_map: InputMap
    washouts: Array  # the rows of each sequence that are not fitted

    @classmethod
    def measured(cls, inputs: Series, targets: Series, washout: int) -> Self:
        """The washout takes at most a quarter of each sequence."""
        input_map = lanes.input_map_of(*measure_all(targets), input_scaling(inputs))
        return cls(inputs, targets, input_map, np.minimum(np.array(inputs.lengths) // 4, washout))

    @property
    def fitted_rows(self) -> int:
        return sum(self.inputs.lengths) - int(self.washouts.sum())

    def factor(self, network: Network, smallest_tikh: float, threads: int) -> Problem:
        """One pass over the data. The ridge problem then serves any penalty from that up."""
        ridge = ridge_for(network, self.fitted_rows, smallest_tikh, threads)
        for block, _ in self._blocks(network, threads):
            ridge.add(block)
        return ridge

    def table(self, network: Network, most_rows: int, threads: int) -> Array:
        """The first rows [features, target], one sequence after another."""
        fitted = self.inputs.lengths - self.washouts
        taken = np.minimum(fitted, most_rows - (np.cumsum(fitted) - fitted))
        ends = (self.washouts + taken)[taken > 0].tolist()

        def cut(series: Series) -> Series:
            pairs = zip(series.segments, ends, strict=False)
            return replace(series, segments=[rows[:end] for rows, end in pairs])

        start = replace(self, inputs=cut(self.inputs), targets=cut(self.targets))
        blocks, members = zip(*start._blocks(network, threads), strict=True)
        return np.concatenate(blocks)[np.argsort(np.concatenate(members), kind="stable")]

    def _blocks(self, network: Network, threads: int) -> Iterator[tuple[Array, Array]]:
        """Rows [features, target], and the sequence that each is from."""
        input_map, features = self.input_map, network.features
        for group in lanes.groups(self.inputs):
            for window in lanes.windows(network, *group):
                is_fitted = window.is_real & (
                    window.steps[:, None] >= self.washouts[window.members]
                )
                block = np.empty((*is_fitted.shape, features + input_map.columns))
                lanes.drive(network, window, self.inputs, block, threads)
                targets = window.rows_of(self.targets, input_map.output_scaling[0])
                block[..., features - 1] = 1
                block[..., features:] = input_map.standardised(targets).swapaxes(0, 1)
                members = np.broadcast_to(window.members, is_fitted.shape)[is_fitted]
                if is_fitted.all():  # saves a copy
                    yield block.reshape(len(members), -1), members
                elif len(members):
                    yield block[is_fitted], members
