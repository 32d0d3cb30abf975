"""One series made ready for fitting, and the origins from which its networks are tested."""

import numpy as np

from echocast._base.checks import Array
from echocast.forecasting.models.inputs import Inputs, filled
from echocast.forecasting.models.recipes import Recipe
from echocast.forecasting.models.seasons import fit_profile, profile_at
from echocast.forecasting.models.transform import Transform
from echocast.forecasting.seasonality import Season

_TESTED_SHARE, _FOLDS, _ORIGINS, _MOST_ORIGINS = 0.35, 3, 48, 400


class History:
    """The last third is cut into folds. Each is forecast by a fit to the rows before it."""

    def __init__(self, values: Array, seasons: list[Season], inputs: Inputs, horizon: int) -> None:
        """`inputs` go on for `horizon` positions past the values."""
        self.rows, self.seasons, self.inputs, self.horizon = len(values), seasons, inputs, horizon
        self.known = ~np.isnan(values)
        self.values = self._bridged(values)
        # With many zeros the median is 0, and both logarithms and absolute errors would aim at it.
        self.is_intermittent = bool((values == 0).mean() > 0.25)
        self.can_log = bool(self.values.min() >= 0 and np.ptp(self.values) > 0)
        self.can_log &= not self.is_intermittent
        self._transforms: dict[object, tuple[Transform, Array]] = {}

        cycle = seasons[0].lag if seasons else 0
        tested = max(min(int(_TESTED_SHARE * self.rows), self.rows - 2 * cycle - 2), 3)
        # Not from just after a gap, whose bridge has seen the value that ends it.
        possible = np.flatnonzero(self.known[:-1]) + 1
        possible = possible[possible >= 2][-tested:]
        count = min(max(_ORIGINS, tested // horizon * 2), _MOST_ORIGINS)
        spread = (np.arange(count) * (5**0.5 - 1) / 2 % 1 * len(possible)).astype(int)
        self.origins = possible if len(possible) <= count else possible[np.unique(spread)]
        self.folds = [fold for fold in np.array_split(self.origins, _FOLDS) if len(fold)]
        self.ahead = np.arange(horizon)
        self.truth = np.append(values, np.full(horizon, np.nan))[self.origins[:, None] + self.ahead]

    def transform(self, recipe: Recipe, rows: int) -> tuple[Transform, Array]:
        """The transform fitted to the first rows, and its seasonal part at every position."""
        key = recipe.log, recipe.profiles, recipe.decay, rows if recipe.profiles else 0
        if key not in self._transforms:
            self._transforms[key] = self._fit_transform(recipe, rows)
        plain, seasonal = self._transforms[key]
        return Transform(plain.log_shift, plain.floor, plain.profiles, recipe.differences), seasonal

    def _fit_transform(self, recipe: Recipe, rows: int) -> tuple[Transform, Array]:
        shift, lowest = None, float(self.values.min())
        if recipe.log:
            shift = 0.0 if lowest > 0 else float(np.quantile(self.values[self.values > 0], 0.25))
        transform = Transform(shift, max(lowest, 0) / 2, {}, ())
        rest, seasonal = transform.log_scale(self.values[:rows]), np.zeros(self.rows + self.horizon)
        for at in recipe.profiles:
            clock, size = self.inputs.clocks[at], self.seasons[at].lag
            shape = fit_profile(
                rest - seasonal[:rows], self.known[:rows], clock[:rows], size, recipe.decay
            )
            transform.profiles[at] = shape
            seasonal += profile_at(shape, clock)
        return transform, seasonal

    def _bridged(self, values: Array) -> Array:
        """Gaps take the seasonal shape, on a straight line between their ends."""
        if self.known.all():
            return values
        line, seasonal = filled(values[:, None])[:, 0], np.zeros(self.rows)
        for clock, season in zip(self.inputs.clocks[:2, : self.rows], self.seasons, strict=False):
            shape = fit_profile(line - seasonal, self.known, clock, season.lag, 1.0)
            seasonal += profile_at(shape, clock)
        bridged = filled((values - seasonal)[:, None])[:, 0] + seasonal
        return np.where(self.known, values, bridged.clip(np.nanmin(values), np.nanmax(values)))
