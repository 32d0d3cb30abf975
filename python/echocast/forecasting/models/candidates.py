"""Fits the variants of one recipe, and forecasts from past origins without seeing beyond them."""

import functools
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.divergence import Bounds
from echocast._engine.network import Readout
from echocast._engine.parts import Hyperparameters, InputMap, Reservoir
from echocast._engine.series import Series, Shape
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.pipeline import Training, draw_reservoir
from echocast._fit.ridge import GramRidge
from echocast.forecasting.models.history import History
from echocast.forecasting.models.member import Member, NetworkPredictor, Predictor
from echocast.forecasting.models.recipes import NetworkRecipe, Recipe
from echocast.forecasting.models.smoother import Smoother, smoothers_for

_FEWEST_ROWS, _RHO, _FOCUS = 8, 0.8, 3
_FLAT, _OPTIONS = Shape(batched=False, flat=True), TrainingOptions()


class Candidates(ABC):
    """The recipe turns the values into `_adjusted` ones, whose differences are the `_steps`."""

    recipe: Recipe

    def __init__(self, history: History, recipe: Recipe) -> None:
        self._history, self.recipe, self._memory = history, recipe, sum(recipe.differences)
        self._first_origin = history.origins[0] if history.folds else history.rows

    @property
    @abstractmethod
    def is_possible(self) -> bool:
        """Whether the first fold leaves enough rows to fit."""

    def test(self) -> Array:
        """(variants, origins, horizon) forecasts, each from a fit to the rows before its fold."""
        history = self._history
        folds: list[Array] = []
        for origins in history.folds:
            transform, seasonal = history.transform(self.recipe, origins[0])
            if not folds or self.recipe.profiles:  # only a profile depends on the fitted rows
                self._prepare(origins[0])
            before = self._adjusted[origins[:, None] + np.arange(-self._memory, 0)]
            adjusted = transform.summed(before, self._steps_after(origins))
            ahead = seasonal[origins[:, None] + history.ahead]
            folds.append(transform.from_log_scale(adjusted + ahead))
        return np.concatenate(folds, axis=1)

    def members(self, chosen: Array) -> list[Member]:
        """Those variants, fitted to all the rows."""
        rows = self._history.rows
        self._prepare(rows)
        transform, predictors = self._history.transform(self.recipe, rows)[0], self._predictors()
        recent = self._adjusted[rows - self._memory :].copy()
        return [Member(self.recipe, transform, predictors[at], recent) for at in chosen]

    def _prepare(self, rows: int) -> None:
        """Transform the whole series as a fit to its first rows would."""
        history = self._history
        transform, seasonal = history.transform(self.recipe, rows)
        self._adjusted = transform.log_scale(history.values) - seasonal[: history.rows]
        # A single row has no difference. It stands for one of 0.
        has_steps = history.rows > self._memory
        self._steps = transform.differenced(self._adjusted) if has_steps else np.zeros(1)
        self._seen = self._steps[: max(rows - self._memory, 1)]

    @abstractmethod
    def _steps_after(self, origins: Array) -> Array:
        """(variants, origins, horizon), from a fit to the rows before the first origin."""

    @abstractmethod
    def _predictors(self) -> list[Predictor]:
        """Each variant at the last row."""


class SmootherCandidates(Candidates):
    @property
    def is_possible(self) -> bool:
        return self._memory == 1 or bool(self._first_origin > self._memory)

    def _steps_after(self, origins: Array) -> Array:
        rows, horizon = origins - self._memory, self._history.horizon
        smoothers = self._smoothers(origins[0])
        return np.array([s.forecast_from(s.errors(self._steps)[rows], horizon) for s in smoothers])

    def _predictors(self) -> list[Predictor]:
        return [each.after(self._steps, None)[0] for each in self._smoothers(self._history.rows)]

    def _smoothers(self, rows: int) -> list[Smoother]:
        return smoothers_for(self._adjusted[:rows], self._seen.mean(), self._memory)


class NetworkCandidates(Candidates):
    """A readout for each penalty, on one reservoir."""

    recipe: NetworkRecipe

    def __init__(self, history: History, recipe: NetworkRecipe, usable: Array, seed: int) -> None:
        super().__init__(history, recipe)
        self._exog, self._seed, memory = recipe.exog(history.inputs), seed, self._memory
        # A difference is fitted only if none of its values is a bridge.
        self._is_fitted = usable[memory:].copy()
        for lag in {*recipe.differences, memory} - {0}:
            self._is_fitted &= history.known[memory - lag : -lag]
        self._is_fitted[: max(recipe.lags) + 1] = False

    @property
    def is_possible(self) -> bool:
        rows = max(self._first_origin - self._memory, 0)
        return bool(self._is_fitted[:rows].sum() >= _FEWEST_ROWS)

    def test(self) -> Array:
        forecasts = super().test()
        del self._table  # the states of all recipes together would be large
        return forecasts

    def _prepare(self, rows: int) -> None:
        """Also drive the reservoir through all the steps."""
        self._table = np.empty(0)
        super()._prepare(rows)
        recipe, steps = self.recipe, self._steps
        exog = None if self._exog is None else self._exog[None, self._memory : self._history.rows]
        covariates = 0 if exog is None else exog.shape[2]
        scaling = np.repeat([[0.0], [1.0]], 1 + covariates, axis=1)
        scaling[:, 0] = self._seen.mean(), max(self._seen.std(), 1e-3 * steps.std(), 1e-12)
        input_map = InputMap(recipe.lags, (0,), scaling, np.array([[steps.min()], [steps.max()]]))
        known = None if exog is None else Series(exog, _FLAT)
        data = Dataset(Series(steps[None, :, None], _FLAT), known, input_map, 1, [len(steps)])

        sigma = recipe.drive * (3 / input_map.inputs) ** 0.5
        hyper = Hyperparameters(_RHO, sigma, 1 / sigma, 1.0, 0.0, 0.0)
        reservoir = _reservoir(recipe.units, input_map.inputs, recipe.focused, self._seed)
        self._training = Training(_OPTIONS, reservoir, hyper, data, self._seed)
        self._table = next(self._training.blocks(len(steps), 1))  # row t - 1 is for steps[t]
        self._ridge, self._factored = (
            GramRidge(len(steps), self._training.network.features, 1, 1),
            0,
        )
        # Covariates may rightly push a forecast far past anything seen.
        self._bounds = Bounds.around(input_map.extent[:, 0], 10 if covariates else 2, 1e-9)

    def _steps_after(self, origins: Array) -> Array:
        horizon, network = self._history.horizon, self._training.network
        states, window = self._before(origins - self._memory)
        exog = None if self._exog is None else self._exog[origins[:, None] + self._history.ahead]
        runs = [
            network.closed_loop(readout, states.copy(), window.copy(), horizon, exog, 1)[0][..., 0]
            for readout in self._readouts(origins[0])
        ]
        return self._bounds.cut(np.array(runs))

    def _predictors(self) -> list[Predictor]:
        readouts, end = (
            self._readouts(self._history.rows),
            self._before(np.array([len(self._steps)])),
        )
        del self._table
        return [NetworkPredictor(readout, *end, self._bounds) for readout in readouts]

    def _readouts(self, rows: int) -> list[Readout]:
        """Each fold adds its rows to the factor of those before."""
        ridge, stop = self._ridge, rows - self._memory
        new = self._factored + np.flatnonzero(self._is_fitted[self._factored : stop])
        for first in range(0, len(new), ridge.block_limit):
            ridge.add(self._table[new[first : first + ridge.block_limit] - 1])
        self._factored = stop
        return [self._training.readout(ridge.solve(tikh)) for tikh in self.recipe.tikhs]

    def _before(self, rows: Array) -> tuple[Array, Array]:
        """The states and windows from which those rows of the steps are predicted."""
        network = self._training.network
        states = network.at_rest(len(rows))
        states[rows > 1] = self._table[rows[rows > 1] - 2, : states.shape[1]]
        back = np.maximum(rows[:, None] + np.arange(-max(self.recipe.lags), 0), 0)
        return states, network.window(self._steps[back, None])


@functools.lru_cache(maxsize=256)
def _reservoir(units: int, inputs: int, focused: bool, seed: int) -> Reservoir:
    reservoir = draw_reservoir(replace(_OPTIONS, N_units=units), inputs, seed)
    if focused and inputs > _FOCUS:
        narrow = reservoir.Win[: 3 * units // 4, :-1]
        ranks = np.random.default_rng(seed).random(narrow.shape).argsort(axis=1)
        narrow *= np.where(ranks < _FOCUS, (inputs / _FOCUS) ** 0.5, 0)
    return reservoir
