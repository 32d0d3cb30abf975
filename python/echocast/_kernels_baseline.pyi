"""The compiled kernels. Nothing is converted: an array of another type or shape is a ValueError."""

import enum
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

eigen_version: str
compiler: str

class _Recurrence:
    @staticmethod
    def dense(W: _Array, /) -> _Recurrence: ...
    @staticmethod
    def low_rank(diagonal: _Array, left: _Array, right: _Array, /) -> _Recurrence: ...
    @staticmethod
    def sparse(
        row_starts: _Array, columns: _Array, values: _Array, use_structure: bool, /
    ) -> _Recurrence: ...

class _Network:
    def __init__(
        self,
        recurrence: _Recurrence,
        input_weights: _Array,
        bias: _Array,
        leak_rate: float,
        input_scaling: _Array,
        output_scaling: _Array,
        taps: _Array,
        /,
    ) -> None: ...
    @property
    def recurrence(self) -> str: ...
    @property
    def cycles(self) -> float: ...
    def with_readout(self, readout: _Array, usual_range: _Array, /) -> _Network: ...
    def run(
        self,
        state: _Array,
        steps: int,
        series: _Array | None = None,
        start: int = 0,
        exog: _Array | None = None,
        predictions: _Array | None = None,
        states: _Array | None = None,
        inputs: _Array | None = None,
        window: _Array | None = None,
        noise: _Array | None = None,
        noise_keys: _Array | None = None,
        noise_step: int = 0,
        bridges: bool = False,
        every: int = 1,
        since_kept: int = 0,
        limit: float = ...,
        threads: int = 1,
    ) -> _Array: ...
    def run_from_rest(
        self, series: object, steps: object, limit: float, largest: float, /
    ) -> _Array | None: ...
    def step(self, u: object, r: object, limit: float, /) -> tuple[_Array, _Array] | None: ...

class _StreamShortcut:
    def __init__(
        self,
        network: _Network,
        state: _Array,
        window: _Array,
        counts: _Array,
        parameters: _Array,
        batched: bool,
        flat: bool,
        limit: float,
        largest: float,
        /,
    ) -> None: ...
    def observe(self, rows: object, /) -> bool: ...
    def look_ahead(self, steps: object, advancing: bool, /) -> _Array | None: ...

class _Precision:
    Recurrence: type[_Recurrence]
    Network: type[_Network]
    StreamShortcut: type[_StreamShortcut]

float64: _Precision
float32: _Precision

class Rule(enum.Enum):
    intrinsic_plasticity = 0
    local_flow = 1
    global_flow = 2

def x86_level() -> int: ...
def run_tangents(
    network: _Network,
    state: _Array,
    window: _Array,
    steps: int,
    exog: _Array | None,
    tangent_state: _Array,
    tangent_window: _Array,
    warmup: int,
    growth: _Array,
    limit: float,
    threads: int,
    /,
) -> _Array: ...
def calibrate(
    network: _Network,
    inputs: _Array,
    lengths: Sequence[int],
    gains: _Array,
    rule: Rule,
    learning_rate: float,
    min_gain: float,
    max_gain: float,
    target_mean: float,
    target_spread: float,
    epochs: int,
    warmup: int,
) -> None: ...
def add_to_gram(stack: _Array, block: _Array, threads: int, /) -> None: ...
def add_to_triangle(stack: _Array, block: _Array, upper: bool, threads: int, /) -> None: ...
def factor_gram(gram: _Array, unknowns: int, threads: int, /) -> None: ...
def back_substitute(factor: _Array, unknowns: int, threads: int, /) -> None: ...
def signed_permutation(n: int, seed: int, /) -> tuple[_Array, _Array]: ...
def regular_graph(
    n: int, k: int, directed: bool, self_loops: bool, random_weights: bool, seed: int, /
) -> tuple[_Array, _Array]: ...
def reflection_factors(n: int, count: int, seed: int, /) -> tuple[_Array, _Array]: ...
def reflection_product(n: int, count: int, seed: int, threads: int, /) -> _Array: ...
