"""Fits the networks of one recipe, and forecasts from past origins without seeing beyond them."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from echocast._base.checks import Array
from echocast._engine.loops import run_closed
from echocast._engine.model import Hyperparameters, Model, Weights
from echocast._engine.series import Names, Series
from echocast._esn.settings import Settings
from echocast._fit.dataset import Dataset
from echocast._fit.features import Features
from echocast._fit.ridge import GramRidge
from echocast._fit.training import draw_matrices
from echocast.forecasting.models.history import History
from echocast.forecasting.models.member import FLAT, Member, cut_astray, weights_of
from echocast.forecasting.models.recipes import Recipe
from echocast.weights.matrices import Matrix

_FEWEST_ROWS, _RHO, _FOCUS = 8, 0.8, 3
# Each smoother's weight on the latest value, and the share of the trend that it goes on with.
_SMOOTHERS = ((1.0, 0.0), (1.0, 1.0), (0.5, 0.5), (0.5, 1.0), (0.2, 0.5), (0.2, 1.0), (0.05, 0.0))
# A quick one and a slow one are always kept, to take over should the series change its level.
RESERVES = (0, 4)
# Inputs small enough for tanh to be linear, which makes a unit with a self-loop a smoother.
_SMOOTHER_DRIVE, _SMOOTHER_SCALE = 1e-7, 1e6


class Candidates:
    """A recipe's readouts, one for each penalty or smoother, on one reservoir."""

    def __init__(self, history: History, recipe: Recipe, usable: Array, seed: int) -> None:
        self._history, self.recipe, self._seed = history, recipe, seed
        self._exog = history.inputs.exog(recipe.calendar) if recipe.units else None
        self._memory = memory = sum(recipe.differences)
        self._first = max(recipe.lags) if recipe.units else 1
        # A difference is fitted only if none of its values is a bridge.
        self._fitted = usable[memory:].copy() if recipe.units else history.known[memory:].copy()
        for lag in {*recipe.differences, memory} - {0}:
            self._fitted &= history.known[memory - lag : -lag]
        self._fitted[: self._first + 1] = False
        self._driven: _Driven | None = None

    @property
    def is_possible(self) -> bool:
        rows = self._history.origins[0] if self._history.folds else self._history.rows
        if not self.recipe.units:
            return self._memory == 1 or bool(rows > self._memory)
        return bool(self._fitted[: max(rows - self._memory, 0)].sum() >= _FEWEST_ROWS)

    def test(self) -> Array:
        """(readouts, origins, horizon) forecasts, each from a fit to the rows before its fold."""
        folds = [self._forecast_from(origins) for origins in self._history.folds]
        self._driven = None  # the states of all recipes together would be large
        return np.concatenate(folds, axis=1)

    def members(self, chosen: list[int]) -> list[Member]:
        """Those readouts, fitted to all the rows."""
        rows, recipe = self._history.rows, self.recipe
        driven, transform = self._drive(rows), self._history.transform(recipe, rows)[0]
        readouts, self._driven = self._readouts(driven, rows), None
        states, window = driven.before(np.array([len(driven.steps)]))
        end = states, window, driven.adjusted[rows - self._memory :].copy(), driven.bounds
        models = [Model(driven.weights, driven.hyper, readouts[at]) for at in chosen]
        return [Member.standing(recipe, transform, model, driven.kernel, *end) for model in models]

    def _forecast_from(self, origins: Array) -> Array:
        history, driven = self._history, self._drive(origins[0])
        ahead, steps = origins[:, None] + history.ahead, []
        states, window = driven.before(origins - self._memory)
        exog = None if self._exog is None else self._exog[ahead]
        for Wout in self._readouts(driven, origins[0]):
            kernel = driven.weights.add_readout(driven.kernel, Wout)
            rows, _ = run_closed(kernel, states.copy(), window.copy(), history.horizon, exog=exog)
            steps.append(rows[..., 0])
        transform, seasonal = history.transform(self.recipe, origins[0])
        before = driven.adjusted[origins[:, None] + np.arange(-self._memory, 0)]
        adjusted = transform.summed(before, cut_astray(np.array(steps), driven.bounds))
        return transform.bent(adjusted + seasonal[ahead])

    def _drive(self, rows: int) -> "_Driven":
        """Only a profile makes the reservoir's input depend on the rows that are fitted."""
        if self._driven is None or self.recipe.profiles:
            history, recipe, self._driven = self._history, self.recipe, None
            transform, seasonal = history.transform(recipe, rows)
            adjusted = transform.unbent(history.values) - seasonal[: history.rows]
            exog = None if self._exog is None else self._exog[self._memory : history.rows]
            # A single row has no difference. It stands for one of 0.
            steps = transform.differenced(adjusted) if history.rows > self._memory else np.zeros(1)
            self._driven = _Driven.by(
                recipe, adjusted, steps, exog, rows - self._memory, self._seed
            )
        return self._driven

    def _readouts(self, driven: "_Driven", rows: int) -> list[Array]:
        if not self.recipe.units:
            return _smoother_readouts(driven, rows, self._memory)
        new = np.flatnonzero(self._fitted[driven.fitted_rows : rows - self._memory])
        for first in range(0, len(new), driven.ridge.block_limit):
            block = new[first : first + driven.ridge.block_limit]
            driven.ridge.add(driven.table[block + driven.fitted_rows - 1])
        driven.fitted_rows = rows - self._memory
        return [
            driven.weights.in_data_units(driven.ridge.solve(tikh).weights)
            for tikh in self.recipe.tikhs
        ]


@dataclass(eq=False)
class _Driven:
    """A reservoir that has run through the differenced series."""

    adjusted: Array
    steps: Array
    weights: Weights
    hyper: Hyperparameters
    kernel: object
    table: Array  # row t - 1 is [r, u, 1, target] of steps[t]
    bounds: tuple[float, float]
    ridge: GramRidge
    fitted_rows: int = 0

    @classmethod
    def by(
        cls, recipe: Recipe, adjusted: Array, steps: Array, exog: Array | None, seen: int, seed: int
    ) -> "_Driven":
        covariates = 0 if exog is None else exog.shape[1]
        inputs, rows = len(recipe.lags) + covariates, len(steps)
        scaling = np.repeat([[0.0], [1.0]], 1 + covariates, axis=1)
        past = steps[: max(seen, 1)]
        deviation = max(past.std(), 1e-3 * steps.std(), 1e-12)
        scaling[:, 0] = past.mean(), deviation if recipe.units else _SMOOTHER_SCALE
        extent = np.array([[steps.min()], [steps.max()]])
        sigma = recipe.drive * (3 / inputs) ** 0.5 if recipe.units else _SMOOTHER_DRIVE
        hyper = Hyperparameters(_RHO if recipe.units else 1.0, sigma, 1 / sigma, 1.0, 0.0, 0.0)
        W, Win = _matrices(recipe.units, inputs, recipe.focused, seed)
        weights = weights_of(recipe, W, Win, scaling, extent)
        series = Series(steps[None, :, None], FLAT)
        known = None if exog is None else Series(exog[None], FLAT)
        data = Dataset(series, known, 1, [rows], scaling, extent, Names(), inputs, 0)
        features = Features(weights, hyper, data, None, seed)
        table = next(features.blocks(rows, 1)) if rows > 1 else np.empty((0, weights.features + 1))
        # Covariates may rightly push a forecast far past anything seen.
        margin = (10 if covariates else 2) * np.ptp(extent) + 1e-9 if recipe.units else 1e100
        bounds = float(extent[0, 0] - margin), float(extent[1, 0] + margin)
        ridge = GramRidge(rows, weights.features, 1, 1)
        return cls(adjusted, steps, weights, hyper, features.kernel, table, bounds, ridge)

    def before(self, rows: Array) -> tuple[Array, Array]:
        """The states and windows from which those rows of `steps` are predicted."""
        states = np.zeros((len(rows), self.weights.units))
        states[rows > 1] = self.table[rows[rows > 1] - 2, : self.weights.units]
        back = np.maximum(rows[:, None] + np.arange(-max(self.weights.lags), 0), 0)
        return states, self.weights.standardised(self.steps[back, None])


@functools.lru_cache(maxsize=256)
def _matrices(units: int, inputs: int, focused: bool, seed: int) -> tuple[Matrix, Array]:
    if not units:
        memories = [1 - weight for weight, _ in _SMOOTHERS]
        return csr_array(np.diag(memories)), np.tile([1.0, 0.0], (len(memories), 1))
    W, Win, _ = draw_matrices(Settings(N_units=units), inputs, seed)
    if focused and inputs > _FOCUS:
        narrow = Win[: 3 * units // 4, :-1]
        ranks = np.random.default_rng(seed).random(narrow.shape).argsort(axis=1)
        narrow *= (ranks < _FOCUS) * (inputs / _FOCUS) ** 0.5
    return W, Win


def _smoother_readouts(driven: _Driven, rows: int, memory: int) -> list[Array]:
    """Unit j holds smoother j's last error, which the next change partly takes back."""
    mean, scale = driven.weights.scaling[:, 0]
    values, readouts = driven.adjusted[:rows], []
    time = np.arange(rows) - (rows - 1) / 2
    slope = memory * (time @ values) / (time @ time) if rows > 4 else 0.0
    for unit, (weight, share) in enumerate(_SMOOTHERS):
        if weight * rows < 2 and weight < 1:
            weight = 1.0  # it would only remember the first value
        drift = mean if share == 1 and rows > 4 else share * slope
        Wout = np.zeros((driven.weights.features, 1))
        Wout[unit] = (weight - 1) * scale / _SMOOTHER_DRIVE
        Wout[-1] = drift + (weight - 1) * (mean - drift) / weight
        readouts.append(Wout)
    return readouts
