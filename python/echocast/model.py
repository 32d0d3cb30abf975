"""A trained network: its weights, where its data ended, and the kernel that runs them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from echocast.checks import Array
from echocast.compiled import Compiled, compile_network
from echocast.rules import Count, Fraction, NonNegative, Positive, Real
from echocast.series import Shape
from echocast.weights.matrices import Matrix


@dataclass(frozen=True)
class Hyperparameters:
    rho: NonNegative
    sigma_in: Positive
    bias_in: Real
    leak_rate: Fraction
    tikh: NonNegative
    noise: NonNegative


@dataclass(frozen=True)
class Report:
    rows: Count
    segments: Count
    solver: str


@dataclass(frozen=True, eq=False)
class Weights:
    """All that is fixed before the hyperparameters are: W and Win before their gains."""

    W: Matrix
    Win: Array  # (units, inputs + 1); the last column takes bias_in
    lags: tuple[int, ...]
    columns: int
    scaling: Array  # rows of shifts and of scales, for the series' columns and then exog's
    readout_input: bool
    dtype: str
    sparse: bool | None

    @property
    def units(self) -> int:
        return len(self.Win)

    @property
    def inputs(self) -> int:
        return int(self.Win.shape[1] - 1)

    @property
    def exog_columns(self) -> int:
        return int(self.scaling.shape[1] - self.columns)

    @property
    def features(self) -> int:
        return self.units + self.inputs * self.readout_input + 1

    @property
    def output_scaling(self) -> Array:
        return self.scaling[:, : self.columns]

    @property
    def input_scaling(self) -> Array:
        return np.hstack([self.output_scaling] * len(self.lags) + [self.scaling[:, self.columns :]])

    def compile(self, hyper: Hyperparameters) -> Any:
        """The kernel without a readout."""
        return compile_network(
            self.W * hyper.rho,
            hyper.sigma_in * self.Win[:, :-1],
            hyper.sigma_in * hyper.bias_in * self.Win[:, -1],
            hyper.leak_rate,
            self.dtype,
            self.sparse,
            (self.input_scaling, self.output_scaling),
        )

    def in_data_units(self, readout: Array) -> Array:
        """Wout from a readout of normalised targets."""
        shift, scale = self.output_scaling
        Wout = readout * scale
        Wout[-1] += shift
        return np.asarray(Wout)

    def add_readout(self, kernel: Any, Wout: Array) -> Any:
        shift, scale = self.output_scaling
        readout = np.zeros((self.units + self.inputs + 1, self.columns))
        readout[: len(Wout) - 1] = Wout[:-1] / scale
        readout[-1] = (Wout[-1] - shift) / scale
        return kernel.with_readout(readout)


@dataclass(frozen=True, eq=False)
class Position:
    """All that a run needs to go on: the next step predicts the row after `rows`."""

    states: Array  # (members, units)
    rows: Array  # (members, longest lag, columns), in the caller's units
    shape: Shape


@dataclass(frozen=True, eq=False)
class Model(Compiled):
    weights: Weights
    hyper: Hyperparameters
    Wout: Array
    # Where the training data ended, and how the fit went. A model taken over has neither.
    end: Position | None = None
    report: Report | None = None

    def _compile(self) -> Any:
        return self.weights.add_readout(self.weights.compile(self.hyper), self.Wout)
