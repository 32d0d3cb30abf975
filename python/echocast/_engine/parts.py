"""The parts of a network: rows become inputs u, those move a state r, and r and u give features."""

import itertools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from echocast._base.checks import Array
from echocast._base.rules import Fraction, NonNegative, Positive, Real
from echocast._engine.compiled import Dynamics, Wiring, cached, factored
from echocast.weights.matrices import Matrix, entries, scaled


@dataclass(frozen=True)
class Hyperparameters:
    rho: NonNegative
    sigma_in: Positive
    bias_in: Real
    leak_rate: Fraction
    tikh: NonNegative
    noise: NonNegative


@dataclass(frozen=True, eq=False)
class InputMap:
    """u is the observed columns at each lag, then the covariates, then the parameters."""

    lags: tuple[int, ...]
    observed: tuple[int, ...]
    # A row of shifts and a row of scales: for the series' columns, exog's and the parameters.
    scaling: Array
    extent: Array  # the lowest and the highest value of each of the series' columns
    parameters: int = 0

    @property
    def columns(self) -> int:
        return self.extent.shape[1]

    @property
    def exog_columns(self) -> int:
        return self.scaling.shape[1] - self.columns - self.parameters

    @property
    def inputs(self) -> int:
        return len(self.lags) * len(self.observed) + self.scaling.shape[1] - self.columns

    @property
    def varying(self) -> Array:
        return self.extent[1] > self.extent[0]

    @cached
    def reads_all(self) -> bool:
        return self.observed == tuple(range(self.columns))

    @cached
    def reads_one_of_several(self) -> bool:
        """Then a flat array could be a row, or successive values of the observed column."""
        return len(self.observed) == 1 and self.columns > 1

    @cached
    def is_observed(self) -> Array:
        return np.isin(np.arange(self.columns), self.observed)

    @cached
    def disturbable(self) -> Array:
        """The columns that take an ensemble's noise: those that vary and are fed back."""
        return self.varying & self.is_observed

    @property
    def output_scaling(self) -> Array:
        return self.scaling[:, : self.columns]

    @cached
    def input_scaling(self) -> Array:
        lagged = [self.scaling[:, list(self.observed)]] * len(self.lags)
        return np.hstack([*lagged, self.scaling[:, self.columns :]])

    @property
    def standardised_extent(self) -> Array:
        return self.standardised(self.extent)

    def restored(self, rows: Array) -> Array:
        """The inverse of `standardised`."""
        return rows * self.output_scaling[1] + self.output_scaling[0]

    def restored_weights(self, weights: Array) -> Array:
        """A Wout, from weights that give standardised rows. The last feature is the constant."""
        shift, scale = self.output_scaling
        Wout = weights * scale
        Wout[..., -1, :] += shift
        return Wout

    def standardised_weights(self, Wout: Array) -> Array:
        """The inverse of `restored_weights`."""
        weights = Wout / self.output_scaling[1]
        weights[..., -1, :] = self.standardised(Wout[..., -1, :])
        return weights

    @property
    def wiring(self) -> Wiring:
        taps = np.array(list(itertools.product(self.lags, self.observed)), np.int64).reshape(-1, 2)
        return Wiring(self.input_scaling, self.output_scaling, taps)

    def standardised(self, rows: Array, dtype: str = "float64") -> Array:
        """Rows of the series exactly as the kernel reads them."""
        scaling = self.output_scaling
        return ((rows - scaling[0]) / scaling[1]).astype(dtype, order="C", copy=False)


def assumed_extent(scaling: Array) -> Array:
    """For a model that came without the range of its data: 4 scales either side of the shift."""
    return scaling[0] + np.outer([-4, 4], scaling[1])


@dataclass(frozen=True, eq=False)
class Reservoir:
    """W and Win as they were drawn. The hyperparameters scale them."""

    W: Matrix
    Win: Array  # (units, inputs + 1); the last column takes bias_in
    dtype: str = "float64"
    sparse: bool | None = None
    takes_rho: bool = True  # False where W is kept as built

    @property
    def units(self) -> int:
        return len(self.Win)

    def dynamics(self, hyper: Hyperparameters) -> Dynamics:
        with np.errstate(over="ignore"):  # compiling refuses weights that are too large
            return Dynamics(
                scaled(self._factored, hyper.rho),
                hyper.sigma_in * self.Win[:, :-1],
                hyper.sigma_in * hyper.bias_in * self.Win[:, -1],
                hyper.leak_rate,
            )

    @cached
    def checksum_of_W(self) -> int:
        if not isinstance(self.W, csr_array):
            return checksum([entries(self.W)])
        # Loading sorts the links and drops those that are 0, which must not change the result.
        links = np.flatnonzero(self.W.data)
        rows = np.searchsorted(self.W.indptr, links, side="right")
        places = rows * self.units + self.W.indices[links]
        order = places.argsort()
        return checksum([places[order], self.W.data[links[order]]])

    @cached
    def _factored(self) -> Matrix:
        return factored(self.W, self.sparse)


def checksum(parts: Iterable[ArrayLike]) -> int:
    return zlib.crc32(np.concatenate([np.ravel(part) for part in parts], dtype="<f8").data)


@dataclass(frozen=True)
class FeatureMap:
    """The features are [r; u; 1], or [r; 1] without the inputs."""

    with_inputs: bool = True

    def size(self, units: int, inputs: int) -> int:
        return units + inputs + 1 if self.with_inputs else units + 1
