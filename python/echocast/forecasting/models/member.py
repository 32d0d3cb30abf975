"""One member of a series' ensemble, at the series' last row: a transform and a predictor."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from echocast._base.checks import Array
from echocast._engine.divergence import Bounds
from echocast._engine.network import Readout
from echocast.forecasting.models.inputs import Inputs
from echocast.forecasting.models.recipes import Recipe
from echocast.forecasting.models.smoother import Smoother
from echocast.forecasting.models.transform import Transform

# In standard deviations. A network that read a larger value would count as diverged.
_FURTHEST = 1e3


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """A network as a predictor of the transformed series. Its arrays never change."""

    readout: Readout
    states: Array  # (1, units)
    window: Array  # (1, longest lag, 1)
    bounds: Bounds

    def forecast(self, count: int, exog: Array | None) -> Array:
        """NaN from where it goes astray."""
        start = self.states.copy(), self.window.copy()
        rows, _ = self.readout.network.closed_loop(self.readout, *start, count, _batch(exog), 1)
        return self.bounds.cut(rows[0, :, 0])

    def after(self, steps: Array, exog: Array | None) -> tuple[Self, Array]:
        """Having seen the steps, and its error at each."""
        network, predictions = self.readout.network, np.empty((1, len(steps), 1))
        shift, scale = network.input_map.scaling[:, 0]
        rows = steps.clip(shift - _FURTHEST * scale, shift + _FURTHEST * scale)[None, :, None]
        states, window = self.states.copy(), self.window.copy()
        network.observe(self.readout, states, window, rows, _batch(exog), 1, predictions)
        return replace(self, states=states, window=window), steps - predictions.ravel()

    def bridge(self, count: int, exog: Array | None) -> Array:
        """What stands in for missing steps."""
        steps = self.forecast(count, exog)
        return np.where(np.isnan(steps), (self.bounds.low + self.bounds.high) / 2, steps)


def _batch(exog: Array | None) -> Array | None:
    return None if exog is None else exog[None]


Predictor = NetworkPredictor | Smoother


@dataclass(frozen=True, eq=False)
class Member:
    recipe: Recipe
    transform: Transform
    predictor: Predictor
    recent: Array  # the adjusted values that the next differences need

    def forecast(self, inputs: Inputs) -> Array:
        steps = self.predictor.forecast(inputs.clocks.shape[1], self.recipe.exog(inputs))
        adjusted = self.transform.summed(self.recent, steps)
        return self.transform.from_log_scale(adjusted + self.transform.seasonal(inputs.clocks))

    def after(self, values: Array, inputs: Inputs) -> tuple[Self, Array]:
        """Having taken in new values, and its error at each. Its own forecasts bridge NaN."""
        transform, predictor, exog = self.transform, self.predictor, self.recipe.exog(inputs)
        seasonal, surprises = transform.seasonal(inputs.clocks), np.zeros(len(values))
        new = transform.log_scale(values) - seasonal
        adjusted, memory, missing = np.append(self.recent, new), transform.memory, np.isnan(new)
        edges = [0, *(np.flatnonzero(np.diff(missing)) + 1), len(new)]
        for start, stop in itertools.pairwise(edges):
            covariates = None if exog is None else exog[start:stop]
            if missing[start]:
                bridge = predictor.bridge(stop - start, covariates)
                before = adjusted[start : start + memory]
                adjusted[start + memory : stop + memory] = transform.summed(before, bridge)
            steps = transform.differenced(adjusted[start : stop + memory])
            predictor, surprises[start:stop] = predictor.after(steps, covariates)
        errors = np.abs(transform.from_log_scale(new - surprises + seasonal) - values)
        return replace(self, predictor=predictor, recent=adjusted[len(new) :].copy()), errors
