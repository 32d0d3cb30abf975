"""Small fits one step ahead, on a sample of the rows and of the patches, that compare layouts."""

from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.compiled import compile_network
from echocast._engine.fields.layout import Layout
from echocast._engine.parts import Hyperparameters, InputMap
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.pipeline import draw_for
from echocast._fit.ridge import QrRidge
from echocast._fit.tuning.folds import Rows

_ROWS, _PATCHES, _SHARED_SAMPLES, _MOST_VALUES = 2000, 16, 8000, 10_000_000
_FEWEST_UNITS, _MOST_UNITS, _UNITS_PER_INPUT = 150, 500, 3
_DRIVE, _TIKHS = 0.2, (1e-10, 1e-6, 1e-3, 1.0, 100.0)
# A closed loop reads its own errors, so each fit is repeated with noise of their size. Without it,
# a narrow window does well on a smooth field by differences that no loop survives.
_LEAST_NOISE, _MOST_NOISE, _REPEATS = 1e-5, 1e-2, 3


class Trials:
    def __init__(self, data: Dataset, threads: int) -> None:
        self._data, self._threads = data, threads
        count = min(_ROWS, data.fitted_rows, _MOST_VALUES // data.input_map.inputs)
        starts, rows = np.linspace(0, data.fitted_rows - 1, count, dtype=int), Rows(data, 0)
        folds = rows.folds(starts, 1)
        parts = [folds.history[:, -lag] for lag in data.input_map.lags]
        self._inputs = np.hstack(parts if folds.exog is None else [*parts, folds.exog[:, 0]])
        self._targets = rows.truth(starts, np.zeros(1, int))[:, 0]
        scale = data.input_map.output_scaling[1]
        steps = (self._targets - folds.history[:, -1]) / scale
        self._steps = (np.square(steps).mean(axis=0) ** 0.5 + 1e-12) * scale

    def error(self, layout: Layout, shuffled: bool = False) -> float:
        """On later rows, as a share of each column's steps: the geometric mean over the columns.

        If `shuffled`, each halo is made of columns from anywhere.
        """
        input_map, rng = self._data.with_layout(layout).input_map, np.random.default_rng(0)
        needed = _SHARED_SAMPLES // len(self._inputs) if layout.shared else 0
        patches = _spread_over(layout, max(_PATCHES, needed))
        reads, writes = input_map.reads[patches], layout.writes[patches]
        if shuffled:
            pairs = zip(reads, writes, strict=True)
            reads = np.array([_with_other_halo(input_map, *pair, rng) for pair in pairs])
        every = max(len(self._inputs) * len(patches) // _SHARED_SAMPLES, 1) if layout.shared else 1
        shift, scale = input_map.input_scaling[:, reads]
        inputs = np.where(reads < 0, 0, (self._inputs[::every, reads] - shift) / scale)
        targets = input_map.standardised(self._targets[::every])[:, writes]
        is_site = (reads >= 0) & (reads < len(input_map.lags) * input_map.columns)
        noise = _LEAST_NOISE
        for _ in range(_REPEATS):
            added = noise * is_site * rng.standard_normal(inputs.shape)
            errors = self._errors(input_map, inputs, added, targets)
            noise, before = float(np.clip(np.median(errors), _LEAST_NOISE, _MOST_NOISE)), noise
            if noise < 1.2 * before:
                break
        shares = (errors + 1e-12) * input_map.output_scaling[1][writes] / self._steps[writes]
        varying = self._data.input_map.varying[writes]
        if not varying.any():
            return np.inf
        # A column that is forecast worse than by its last value, as a clock is by shared weights,
        # would take the others with it.
        return float(np.exp(np.log(shares[varying]).mean()) * max(shares[varying].max(), 1))

    def _errors(self, input_map: InputMap, inputs: Array, noise: Array, targets: Array) -> Array:
        """(patches, sites of each) on the last fifth of arrays of (time, patches, ...)."""
        assert input_map.layout
        cut, (_, patches, count) = len(inputs) - max(len(inputs) // 5, 1), inputs.shape
        read = np.concatenate([(inputs + noise)[:cut], inputs[cut:]])
        units = int(np.clip(_UNITS_PER_INPUT * count, _FEWEST_UNITS, _MOST_UNITS))
        sigma, table = _DRIVE / count**0.5, np.empty((*inputs.shape[:2], units))
        data = replace(self._data, input_map=input_map)
        reservoir = draw_for(TrainingOptions(N_units=units), data, 0)
        dynamics = reservoir.dynamics(Hyperparameters(0, sigma, 1 / sigma, 1, 0, 0))
        given, states = (None, 0, read.swapaxes(0, 1)), np.zeros((patches, units))
        compile_network(dynamics, "float64", None).drive(
            states, None, len(read), given, table.swapaxes(0, 1), None, self._threads
        )
        table = np.concatenate([table, read, np.ones((*read.shape[:2], 1)), targets], axis=2)
        features, errors = units + count + 1, np.empty((len(_TIKHS), *targets.shape[1:]))
        size = patches if input_map.layout.shared else 1
        for first in range(0, patches, size):
            group = slice(first, first + size)
            fitted, held = table[:cut, group].reshape(-1, table.shape[2]), table[cut:, group]
            ridge = QrRidge(len(fitted), features, targets.shape[2], self._threads)
            ridge.add(fitted.copy())
            for of_tikh, tikh in zip(errors, _TIKHS, strict=True):
                # Not BLAS, whose rounding can change with its number of threads.
                made = np.einsum("tpf,fs->tps", held[..., :features], ridge.solve(tikh).weights)
                of_tikh[group] = np.square(made - held[..., features:]).mean(axis=0) ** 0.5
        return np.array(errors[np.log(errors + 1e-300).mean(axis=(1, 2)).argmin()])


def _spread_over(layout: Layout, count: int) -> Array:
    """About that many patches, which include those at the edges."""
    shape = [axis.sites // axis.patch for axis in layout.axes]
    each = round(count ** (1 / len(shape)))
    places = [np.linspace(0, size - 1, min(size, each), dtype=int) for size in shape]
    return np.ravel_multi_index(np.meshgrid(*places), shape).ravel()


def _with_other_halo(
    input_map: InputMap, reads: Array, writes: Array, rng: np.random.Generator
) -> Array:
    columns = np.arange(input_map.columns)
    others = np.setdiff1d(columns, writes)
    columns[others] = rng.permutation(others)
    lagged = np.arange(len(input_map.lags))[:, None] * input_map.columns + columns
    return np.concatenate([lagged.ravel(), np.arange(lagged.size, input_map.inputs), [-1]])[reads]
