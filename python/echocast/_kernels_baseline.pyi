"""The compiled kernels. Nothing is converted: an array of another type or shape is a ValueError."""

import enum
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]
_Rows = tuple[_Array | None, int, _Array | None]  # series, the row that step 0 leads to, exog
_Kept = tuple[_Array | None, int, int]  # predictions, every, since_kept
_Noise = tuple[_Array, _Array, int]  # each column's deviation, each member's key, the first step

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

_Reservoir = tuple[_Recurrence, _Array, _Array, float]  # as the first arguments of _Network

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
        features: str = "linear",
        field: tuple[_Array, _Array, bool, list[_Reservoir]] | None = None,  # as compiled.Field
        held: _Array | None = None,
    ) -> None: ...
    @property
    def recurrence(self) -> str: ...
    @property
    def cycles(self) -> float: ...
    def drive(
        self,
        state: _Array,
        window: _Array | None,
        steps: int,
        rows: _Rows,
        states: _Array | None,
        inputs: _Array | None,
        threads: int,
        /,
    ) -> None: ...
    def open_loop(
        self,
        readout: _Readout,
        state: _Array,
        steps: int,
        rows: _Rows,
        predictions: _Array,
        threads: int,
        /,
    ) -> _Array: ...
    def track(
        self,
        readout: _Readout,
        state: _Array,
        window: _Array,
        steps: int,
        rows: _Rows,
        kept: tuple[_Array | None, _Array | None, _Array | None],  # predictions, states, inputs
        threads: int,
        /,
    ) -> _Array: ...
    def closed_loop(
        self,
        readout: _Readout,
        state: _Array,
        window: _Array,
        steps: int,
        exog: _Array | None,
        kept: _Kept,
        noise: _Noise | None,
        threads: int,
        /,
    ) -> _Array: ...
    def step(
        self, readout: _Readout, state: _Array, inputs: _Array, predictions: _Array, threads: int, /
    ) -> _Array: ...

class _Readout:
    def __init__(
        self, network: _Network, weights: _Array, usual_range: _Array, limit: float, /
    ) -> None: ...

class _Shortcuts:
    def __init__(self, network: _Network, readout: _Readout, largest: float, /) -> None: ...
    def step(self, u: object, r: object, /) -> tuple[_Array, _Array] | None: ...
    def predict(self, series: object, /) -> _Array | None: ...
    def forecast(self, history: object, steps: object, /) -> _Array | None: ...

class _StreamShortcuts:
    def __init__(
        self,
        model: _Shortcuts,
        state: _Array,
        window: _Array,
        counts: _Array,
        parameters: _Array,
        axes: tuple[bool, bool, bool],
        /,
    ) -> None: ...
    def observe(self, rows: object, /) -> bool: ...
    def forecast(self, steps: object, /) -> _Array | None: ...
    def advance(self, steps: object, /) -> _Array | None: ...

class EstimatingShortcuts(_StreamShortcuts):
    def __init__(self, plain: _StreamShortcuts, /) -> None: ...
    def use_filters(
        self, filters: Sequence[_Array], errors: _Array, is_default: bool, /
    ) -> None: ...
    def use_learner(
        self,
        parts: Sequence[_Array],
        penalty: tuple[_Array, float, float],
        round: int,
        own: tuple[_Array, _Array, _Array],  # Wout, extent, counts
        trained: _Readout | None,
        /,
    ) -> None: ...
    def assimilate(self, rows: object, noise: object, /) -> bool: ...
    def learn(self, rows: object, forgetting: object, /) -> bool: ...

class _Precision:
    Recurrence: type[_Recurrence]
    Network: type[_Network]
    Readout: type[_Readout]
    Shortcuts: type[_Shortcuts]
    StreamShortcuts: type[_StreamShortcuts]

float64: _Precision
float32: _Precision

_Map = tuple[tuple[int, ...], _Array, _Array]  # lags, projection, weights
_Stretch = tuple[_Array, _Array, _Array, int, int]  # measured, covariates, estimate, first, end

def run_filters(
    network: _Network,
    readout: _Readout,
    filters: Sequence[_Array],  # states, windows, counts, surprises, latest
    rows: _Array,
    exog: _Array | None,
    errors: _Array,
    results: tuple[_Array | None, _Array | None, _Array | None],
    threads: int,
    /,
    localisation: tuple[_Array, _Array, _Array] | None = None,  # nearby, weights, patch_at
) -> None: ...
def ensemble_means(ensembles: _Array, /) -> _Array: ...
def map_rows(map: _Map, rows: _Stretch, /) -> _Array: ...
def smooth(
    map: _Map, rows: _Stretch, variances: _Array, scores: _Array, leeway: float, /
) -> _Array: ...
def whitened_rows(
    map: _Map, rows: _Stretch, variances: _Array, scales: _Array, /
) -> tuple[_Array, float]: ...
def learn(
    parts: Sequence[_Array],  # the packed factor, its pivots, their floors, the guide and the sums
    penalty: tuple[_Array, float, float],  # anchor, least_penalty, caution
    rows: _Array,
    forgetting: _Array,
    round: int,
    rows_before: int,
    /,
) -> _Array: ...

# Values, the mask of wild ones, covariates, clocks and days.
_SeriesRows = tuple[_Array | None, _Array | None, _Array, _Array, _Array | None]
_Task = tuple[_SeriesRows, _Plan, list[_Array]]  # with the pool's shape of each season
_Library = dict[int, _Weights]
_Record = dict[str, Any]  # a struct of cpp/ensemble, by its `fields`

class _Weights:
    def __init__(self, network: _Network, readouts: Sequence[_Array], /) -> None: ...

class _Plan:
    def __init__(self, plan: _Record, /) -> None: ...

class _Ensemble:
    Weights: type[_Weights]
    Plan: type[_Plan]
    first_holiday_code: int
    folds: int
    def fit(
        self, tasks: list[_Task], panel: _Record, library: _Library, threads: int, misses: int, /
    ) -> list[tuple[bytes, _Record]]: ...
    def survey(
        self, tasks: list[_Task], panel: _Record, library: _Library, samples: int, /
    ) -> list[_Record]: ...
    def stack(self, misses: _Array, logs: _Array, by_squares: bool, rounds: int, /) -> _Array: ...
    def observe(
        self, models: list[bytes], rows: list[_SeriesRows], library: _Library, threads: int, /
    ) -> list[bytes]: ...
    def one_step(
        self, models: list[bytes], rows: list[_SeriesRows], library: _Library, threads: int, /
    ) -> list[_Array]: ...
    def forecast(
        self,
        models: list[bytes],
        rows: list[_SeriesRows],
        library: _Library,
        threads: int,
        shares: _Array,
        bounds: int,
        result: _Array,
        /,
    ) -> None: ...
    def sample(
        self,
        models: list[bytes],
        rows: list[_SeriesRows],
        library: _Library,
        threads: int,
        draws: _Array,
        /,
    ) -> None: ...
    def check_records(
        self, models: list[bytes], library: _Library, /
    ) -> list[tuple[int, int, list[int]]]: ...
    def unpack(self, model: bytes, library: _Library, /) -> _Record: ...
    def pack(self, model: _Record, /) -> bytes: ...

ensemble: _Ensemble

class Rule(enum.Enum):
    intrinsic_plasticity = 0
    local_flow = 1
    global_flow = 2

def x86_level() -> int: ...
def run_tangents(
    network: _Network,
    readout: _Readout,
    state: _Array,
    window: _Array,
    steps: int,
    exog: _Array | None,
    tangent_state: _Array,
    tangent_window: _Array,
    warmup: int,
    remember: bool,
    growth: _Array,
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
