"""A trained network: its weights, where its data ended, and the kernel that runs them."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from echocast import checks, rules
from echocast.calibration import with_gains
from echocast.checks import Array
from echocast.compiled import Compiled, Dynamics, compile_network, factored
from echocast.rules import Count, Fraction, NonNegative, Positive, Real
from echocast.series import Names, Shape
from echocast.weights.matrices import Matrix, scaled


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


@dataclass(frozen=True)
class Evaluation:
    values: Annotated[list[float], rules.list_of(checks.number)]  # sigma_in in log10
    tikh: NonNegative
    noise: NonNegative
    score: Real
    flaw: str  # "blows up" or "collapses" if a long run did


@dataclass(frozen=True)
class SearchRecord:
    """The evaluations on the reservoir that won, and the best score on each."""

    names: list[str]
    evaluations: list[Evaluation]
    seed: int
    seed_scores: dict[int, float]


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
    takes_rho: bool = True  # False where W is kept as built

    @property
    def units(self) -> int:
        return len(self.Win)

    @property
    def inputs(self) -> int:
        return self.Win.shape[1] - 1

    @property
    def exog_columns(self) -> int:
        return self.scaling.shape[1] - self.columns

    @property
    def features(self) -> int:
        return self.units + self.inputs * self.readout_input + 1

    @property
    def output_scaling(self) -> Array:
        return self.scaling[:, : self.columns]

    @property
    def input_scaling(self) -> Array:
        return np.hstack([self.output_scaling] * len(self.lags) + [self.scaling[:, self.columns :]])

    def dynamics(self, hyper: Hyperparameters) -> Dynamics:
        return Dynamics(
            scaled(self._factored, hyper.rho),
            hyper.sigma_in * self.Win[:, :-1],
            hyper.sigma_in * hyper.bias_in * self.Win[:, -1],
            hyper.leak_rate,
        )

    @functools.cached_property
    def _factored(self) -> Matrix:
        return factored(self.W, self.sparse)

    def compile(self, hyper: Hyperparameters, gains: Array | None = None) -> Any:
        """The kernel without a readout."""
        scalings = self.input_scaling, self.output_scaling
        return compile_network(
            with_gains(self.dynamics(hyper), gains), self.dtype, self.sparse, scalings
        )

    def in_data_units(self, readout: Array) -> Array:
        """Wout from a readout of normalised targets."""
        shift, scale = self.output_scaling
        Wout = readout * scale
        Wout[-1] += shift
        return Wout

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
    gains: Array | None = None  # from calibration
    names: Names = Names()  # noqa: RUF009 (it is a tuple)
    search: SearchRecord | None = None

    def _compile(self) -> Any:
        return self.weights.add_readout(self.weights.compile(self.hyper, self.gains), self.Wout)
