"""A trained model: a network, its readout, where its data ended and how its fit went."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._base.rules import Count, Flag, Fraction, NonNegative, Real
from echocast._engine.compiled import cached
from echocast._engine.delay_map import DelayMap
from echocast._engine.filters import Errors, Filters
from echocast._engine.network import Network, Readout
from echocast._engine.parts import InputMap, Reservoir, checksum
from echocast._engine.series import Names, Shape
from echocast.weights.matrices import entries


@dataclass(frozen=True)
class Report:
    rows: Count
    segments: Count
    solver: str


@dataclass(frozen=True)
class Evaluation:
    values: list[float]  # sigma_in in log10
    tikh: NonNegative
    noise: NonNegative
    score: Real
    flaw: str  # "blows up" or "collapses" if a long run did, or "settles late"


@dataclass(frozen=True)
class SearchRecord:
    """The evaluations on the reservoir that won, and the best score on each."""

    names: list[str]
    evaluations: list[Evaluation]
    seed: int
    seed_scores: dict[int, float]
    leak_rates: list[Fraction]  # of each evaluation if the search took a leak unasked, or empty
    has_skill: Flag  # the winner beats both the mean and the last value

    @property
    def score(self) -> float:
        return min(self.seed_scores.values())


@dataclass(frozen=True, eq=False)
class Position:
    """Where some data ended: the next step predicts the row after `rows`."""

    states: Array  # (members, units of all patches)
    rows: Array  # (members, longest lag, columns), in the caller's units
    shape: Shape
    rows_needed: Array | None = None  # by each member to settle, if any is short of them
    filters: Filters | None = None  # of a model that denoises; the rest is then their mean


class Information(NamedTuple):
    """How firmly a fit holds each direction of its weights: XᵀX + penalty = rootᵀ root + tikh."""

    root: Array
    tikh: float


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    readout: Readout
    # A model taken over from another library has no end and no report.
    end: Position | None = None
    report: Report | None = None
    names: Names = Names()  # noqa: RUF009 (it is a tuple)
    search: SearchRecord | None = None
    rows_to_settle: int = 1  # from rest, before a prediction means anything
    washout: int = 0  # the N_wash in use
    errors: Errors | None = None  # not known for one taken over, or saved before format 5
    smoother: DelayMap | None = None
    # If it denoises: the rows after the first that a filter takes as they are, from rest.
    warming: int | None = None
    fallback: Array | None = None  # the Wout of closed loops while its filter is lost
    information: Information | None = None  # it is not saved

    @property
    def denoises(self) -> bool:
        return self.warming is not None

    @cached
    def input_map(self) -> InputMap:
        return self.network.input_map

    @cached
    def reservoir(self) -> Reservoir:
        return self.network.reservoir

    @cached
    def shortest_history(self) -> int:
        """The rows that a forecast needs."""
        return max(self.rows_to_settle, *self.input_map.lags)

    @cached
    def fingerprint(self) -> int:
        """Tells a state of this model from one of the same shape that another has driven.

        The upper 32 bits cover the whole of W, and the lower 32 all else.
        """
        input_map, gains, links = self.input_map, self.network.gains, entries(self.reservoir.W)
        others = checksum(
            [
                *(self.reservoir.Win, input_map.scaling, input_map.lags, input_map.observed),
                list(vars(self.network.hyper).values()),
                () if gains is None else gains,
                (np.count_nonzero(links), links.max(initial=0), links.min(initial=0)),
                input_map.layout.axes if input_map.layout else (),
                *(reservoir.Win for reservoir, _ in self.network.others),
            ]
        )
        return self.reservoir.checksum_of_W << 32 | others

    @property
    def in_float64(self) -> "Model":
        return self if self.reservoir.dtype == "float64" else self._widened

    @cached
    def _widened(self) -> "Model":
        return replace(self, network=self.network.in_float64, readout=self.readout.in_float64)
