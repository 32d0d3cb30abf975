"""One network of a series' ensemble, standing at the series' last row."""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echocast._base.checks import Array
from echocast._base.errors import DivergenceError
from echocast._engine.model import Model, Position, Weights
from echocast._engine.series import Shape
from echocast._engine.state import StreamState
from echocast._esn.settings import Settings
from echocast.forecasting.models.inputs import Inputs
from echocast.forecasting.models.recipes import Recipe
from echocast.forecasting.models.transform import Transform
from echocast.stream import Stream
from echocast.weights.matrices import Matrix

FLAT = Shape(batched=False, flat=True)
# In standard deviations. A network that read a larger value would count as diverged.
_FURTHEST = 1e3


@dataclass(frozen=True, eq=False)
class Member:
    recipe: Recipe
    transform: Transform
    model: Model
    stream: Stream  # never moved: updates work on a copy
    recent: Array  # the adjusted values that the next differences need
    bounds: tuple[float, float]  # of differenced values that still mean something

    @classmethod
    def standing(
        cls,
        recipe: Recipe,
        transform: Transform,
        model: Model,
        kernel: Any,
        reservoir: Array,
        window: Array,
        recent: Array,
        bounds: tuple[float, float],
    ) -> Self:
        """At a given state. `kernel`, the model's without its readout, saves compiling it."""
        if kernel:
            model.adopt(model.weights.add_readout(kernel, model.Wout))
        state = StreamState.at(model, Position(reservoir, window, FLAT), np.empty((1, 0)))
        state.window[:] = window  # which is standardised already
        stream = Stream(_settings(model.weights.units, recipe.lags), model, state)
        return cls(recipe, transform, model, stream, recent, bounds)

    def forecast(self, inputs: Inputs) -> Array:
        """NaN from where the network goes astray."""
        steps = self._look_ahead(self.stream, inputs.clocks.shape[1], self.exog(inputs))
        adjusted = self.transform.summed(self.recent, cut_astray(steps, self.bounds))
        return self.transform.bent(adjusted + self.transform.seasonal(inputs.clocks))

    def after(self, values: Array, inputs: Inputs) -> tuple[Self, Array]:
        """Having taken in new values, and its error at each. Its own forecasts bridge NaN."""
        transform, stream, exog = self.transform, self.stream.copy(), self.exog(inputs)
        seasonal, surprises = transform.seasonal(inputs.clocks), np.zeros(len(values))
        new = transform.unbent(values) - seasonal
        adjusted, memory, missing = np.append(self.recent, new), transform.memory, np.isnan(new)
        shift, scale = self.model.weights.scaling[:, 0]
        readable = shift - _FURTHEST * scale, shift + _FURTHEST * scale
        edges = [0, *(np.flatnonzero(np.diff(missing)) + 1), len(new)]
        for start, stop in itertools.pairwise(edges):
            covariates = None if exog is None else exog[start:stop]
            if missing[start]:
                steps = cut_astray(self._look_ahead(stream, stop - start, covariates), self.bounds)
                steps[np.isnan(steps)] = np.mean(self.bounds)
                bridge = transform.summed(adjusted[start : start + memory], steps)
                adjusted[start + memory : stop + memory] = bridge
            steps = transform.differenced(adjusted[start : stop + memory])
            surprises[start:stop] = steps - stream.track(steps.clip(*readable), covariates)
        errors = np.abs(transform.bent(new - surprises + seasonal) - values)
        return replace(self, stream=stream, recent=adjusted[len(new) :].copy()), errors

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way back from another process. A stream's own pickle is a whole file."""
        state = self.stream.state
        standing = state.reservoir, state.window, self.recent, self.bounds
        return Member.standing, (self.recipe, self.transform, self.model, None, *standing)

    def exog(self, inputs: Inputs) -> Array | None:
        return inputs.exog(self.recipe.calendar) if self.recipe.units else None

    @staticmethod
    def _look_ahead(stream: Stream, steps: int, exog: Array | None) -> Array:
        try:
            return stream.forecast(steps, exog)
        except DivergenceError as error:
            return np.asarray(error.partial)


def weights_of(recipe: Recipe, W: Matrix, Win: Array, scaling: Array, extent: Array) -> Weights:
    return Weights(W, Win, recipe.lags, (0,), scaling, extent, 0, True, "float64", None)


@functools.lru_cache(maxsize=1024)
def _settings(units: int, lags: tuple[int, ...]) -> Settings:
    return Settings(N_units=units, lags=lags, n_threads=1)


def cut_astray(steps: Array, bounds: tuple[float, float]) -> Array:
    """NaN from the first value out of bounds on, along the last axis."""
    inside = (bounds[0] <= steps) & (steps <= bounds[1])
    return steps if inside.all() else np.where(np.logical_and.accumulate(inside, -1), steps, np.nan)
