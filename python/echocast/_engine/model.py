"""A trained network: its weights, where its data ended, and the kernel that runs them."""

import itertools
import zlib
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from scipy.sparse import csr_array

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._base.rules import Count, Fraction, NonNegative, Positive, Real
from echocast._engine.calibration import with_gains
from echocast._engine.compiled import Compiled, Dynamics, Wiring, cached, compile_network, factored
from echocast._engine.series import Names, Shape
from echocast.weights.matrices import Matrix, entries, scaled

# In standard deviations of the training data. No forecast that far out means anything.
DIVERGENCE_LIMIT = 1e6
# As a share of the training data's range, which a long run of the true system passes a little too.
_RANGE_MARGIN = 0.25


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
    observed: tuple[int, ...]  # the columns that the reservoir reads
    # A row of shifts and a row of scales: for the series' columns, exog's and the parameters.
    scaling: Array
    extent: Array  # the lowest and the highest value of each of the series' columns
    parameters: int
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
    def columns(self) -> int:
        return self.extent.shape[1]

    @property
    def exog_columns(self) -> int:
        return self.scaling.shape[1] - self.columns - self.parameters

    @cached
    def reads_all(self) -> bool:
        return self.observed == tuple(range(self.columns))

    @property
    def varying(self) -> Array:
        return self.extent[1] > self.extent[0]

    @cached
    def is_observed(self) -> Array:
        return np.isin(np.arange(self.columns), self.observed)

    @cached
    def disturbable(self) -> Array:
        """The columns that take an ensemble's noise: those that vary and are fed back."""
        return self.varying & self.is_observed

    @cached
    def checksum_of_W(self) -> int:
        if not isinstance(self.W, csr_array):
            return _checksum([entries(self.W)])
        # Loading sorts the links and drops those that are 0, which must not change the result.
        links = np.flatnonzero(self.W.data)
        rows = np.searchsorted(self.W.indptr, links, side="right")
        places = rows * self.units + self.W.indices[links]
        order = places.argsort()
        return _checksum([places[order], self.W.data[links[order]]])

    @property
    def features(self) -> int:
        return self.units + self.inputs * self.readout_input + 1

    @property
    def output_scaling(self) -> Array:
        return self.scaling[:, : self.columns]

    @cached
    def input_scaling(self) -> Array:
        lagged = [self.scaling[:, list(self.observed)]] * len(self.lags)
        return np.hstack([*lagged, self.scaling[:, self.columns :]])

    def standardised(self, rows: Array) -> Array:
        """Rows of the series exactly as the kernel reads them."""
        scaling = self.output_scaling
        return ((rows - scaling[0]) / scaling[1]).astype(self.dtype, order="C", copy=False)

    def dynamics(self, hyper: Hyperparameters) -> Dynamics:
        return Dynamics(
            scaled(self._factored, hyper.rho),
            hyper.sigma_in * self.Win[:, :-1],
            hyper.sigma_in * hyper.bias_in * self.Win[:, -1],
            hyper.leak_rate,
        )

    @cached
    def _factored(self) -> Matrix:
        return factored(self.W, self.sparse)

    def compile(self, hyper: Hyperparameters, gains: Array | None = None) -> Any:
        """The kernel without a readout."""
        taps = np.array(list(itertools.product(self.lags, self.observed)), np.int64).reshape(-1, 2)
        wiring = Wiring(self.input_scaling, self.output_scaling, taps)
        return compile_network(
            with_gains(self.dynamics(hyper), gains), self.dtype, self.sparse, wiring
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
        return kernel.with_readout(readout, self._usual_range)

    @cached
    def _usual_range(self) -> Array:
        shift, scale = self.output_scaling
        low, high = (self.extent - shift) / scale
        margin = _RANGE_MARGIN * np.where(self.varying, high - low, 1)
        return np.clip([low - margin, high + margin], -DIVERGENCE_LIMIT, DIVERGENCE_LIMIT)


def _checksum(parts: list[Any]) -> int:
    return zlib.crc32(np.concatenate([np.ravel(part) for part in parts], dtype="<f8").data)


def assumed_extent(scaling: Array) -> Array:
    """For a model that came without the range of its data: 4 scales either side of the shift."""
    return scaling[0] + np.outer([-4, 4], scaling[1])


@dataclass(frozen=True, eq=False)
class Position:
    """Where some data ended: the next step predicts the row after `rows`."""

    states: Array  # (members, units)
    rows: Array  # (members, longest lag, columns), in the caller's units
    shape: Shape
    rows_needed: Array | None = None  # by each member to settle, if any is short of them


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
    rows_to_settle: int = 1  # from rest, before a prediction means anything

    @cached
    def fingerprint(self) -> int:
        """Tells a state of this model from one of the same shape that another has driven.

        The upper 32 bits cover the whole of W, and the lower 32 all else.
        """
        weights, links = self.weights, entries(self.weights.W)
        parts: list[Any] = [weights.Win, weights.scaling, weights.lags, weights.observed]
        parts += [list(vars(self.hyper).values()), () if self.gains is None else self.gains]
        parts += [np.count_nonzero(links), links.max(initial=0), links.min(initial=0)]
        return weights.checksum_of_W << 32 | _checksum(parts)

    @cached
    def dynamics(self) -> Dynamics:
        """With every gain applied."""
        return with_gains(self.weights.dynamics(self.hyper), self.gains)

    @property
    def in_float64(self) -> "Model":
        return self if self.weights.dtype == "float64" else self._widened

    @cached
    def _widened(self) -> "Model":
        return replace(self, weights=replace(self.weights, dtype="float64"))

    def with_notes(self, **changes: Any) -> "Model":
        """With changes to fields that the kernel does not depend on, so that it can be kept."""
        model = replace(self, **changes)
        model.adopt(self.kernel)
        return model

    def _compile(self) -> Any:
        return self.weights.add_readout(self.weights.compile(self.hyper, self.gains), self.Wout)
