"""The model of one series: networks, weighted by how well they forecast its past."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echocast.checks import Array
from echocast.forecasting import seasons as seasonality
from echocast.forecasting.candidates import Candidates
from echocast.forecasting.history import History
from echocast.forecasting.inputs import Encoder, Inputs, filled
from echocast.forecasting.intervals import Spread
from echocast.forecasting.member import Member
from echocast.forecasting.options import Options
from echocast.forecasting.recipes import recipes_for
from echocast.forecasting.seasons import Season
from echocast.forecasting.timeline import Timeline

# Only so many of the latest rows are fitted. Older ones add time, but next to no accuracy.
MOST_ROWS = 40_000
_LONGEST_USUAL_HORIZON, _PLOTTED_ROWS = 336, 1000
# A network with less than this share of the best one's weight is left out.
_LEAST_WEIGHT = 0.08


@dataclass(frozen=True, eq=False)
class Ensemble:
    """It never changes; `after` gives the one that has seen more rows."""

    timeline: Timeline
    seasons: list[Season]
    encoder: Encoder
    members: list[Member]  # the first is a smoother, which cannot go astray
    weights: Array
    spread: Spread
    unit: float  # the members see the values divided by this
    non_negative: bool
    end: int  # the position after the last row
    rows: int
    gaps: int
    error: float | None  # the mean absolute error out of sample
    is_simple: bool  # the series was too short for any network
    latest: Array  # the last values, for plots

    @classmethod
    def fitted(
        cls,
        values: Array,
        covariates: Array,
        timeline: Timeline,
        options: Options,
        spread_over: Callable[..., Iterable[Any]] = map,
    ) -> Self:
        """`values` start at position 0, and NaN is a gap. `spread_over` is a `map`."""
        known = np.flatnonzero(~np.isnan(values))
        stop = int(known[-1]) + 1
        start = int(known[known >= stop - MOST_ROWS][0])
        unit = float(np.nanmax(np.abs(values[start:stop]))) or 1.0
        scaled, rows = values[start:stop] / unit, stop - start
        seasons = seasons_of(scaled, timeline, options.season)
        horizon = _tested_horizon(rows, seasons, options.horizon)

        fresh = Encoder.fitted(covariates[start:stop], seasons)
        # The tests run past the last row, on covariates that no error is ever counted for.
        padded = np.pad(covariates[start:stop], [(0, horizon), (0, 0)], "edge")
        clocks = timeline.clocks(seasons, start, stop + horizon)
        history = History(scaled, seasons, fresh.encode(padded, clocks, seasons)[0], horizon)
        usable = history.known & ~np.isnan(padded[:rows, fresh.used]).any(axis=1)
        tried = _candidates(history, usable, options.seed)
        members, weights, tested, samples = _choose(history, tried, spread_over)

        errors = np.abs(tested - history.truth)[~np.isnan(history.truth)]
        ensemble = cls(
            timeline,
            seasons,
            fresh.encode(padded[:rows], clocks[:, :rows], seasons)[1],
            members,
            weights,
            Spread.of(tested, history.truth, history.values, samples),
            unit,
            non_negative=bool(history.values.min() >= 0),
            end=stop,
            rows=stop - int(known[0]),
            gaps=stop - int(known[0]) - len(known),
            error=float(errors.mean() * unit) if errors.size else None,
            is_simple=not any(each.recipe.units for each in tried),
            latest=values[max(stop - _PLOTTED_ROWS, start) : stop].copy(),
        )
        return ensemble.after(values[stop:], covariates[stop:])

    def forecast(self, covariates: Array, levels: Iterable[float]) -> list[Array]:
        """For as many steps as `covariates` has rows: the forecast, then each level's bounds."""
        inputs = self._inputs(covariates)[0]
        middle = _combined(
            np.array([member.forecast(inputs) for member in self.members]), self.weights
        )
        lowest = 0 if self.non_negative else -np.inf
        columns = [middle := np.maximum(middle, lowest)]
        for level in levels:
            half = self.spread.half_width(middle, level)
            columns += [np.maximum(middle - half, lowest), middle + half]
        return [column * self.unit for column in columns]

    def after(self, values: Array, covariates: Array) -> Self:
        if not len(values):
            return self
        has_negatives = bool((values < 0).any())
        kept = [not (has_negatives and member.recipe.log) for member in self.members]
        inputs, encoder = self._inputs(covariates)
        members = [member for member, keep in zip(self.members, kept, strict=True) if keep]
        return replace(
            self,
            encoder=encoder,
            members=[member.after(values / self.unit, inputs) for member in members],
            weights=self.weights[kept] / self.weights[kept].sum(),
            non_negative=self.non_negative and not has_negatives,
            end=self.end + len(values),
            rows=self.rows + len(values),
            gaps=self.gaps + int(np.isnan(values).sum()),
            latest=np.append(self.latest, values)[-_PLOTTED_ROWS:].copy(),
        )

    def _inputs(self, covariates: Array) -> tuple[Inputs, Encoder]:
        clocks = self.timeline.clocks(self.seasons, self.end, self.end + len(covariates))
        return self.encoder.encode(covariates, clocks, self.seasons)


def seasons_of(values: Array, timeline: Timeline, asked: tuple[float, ...] | None) -> list[Season]:
    calendar, rows = timeline.calendar_seasons(), len(values)
    if asked is not None:
        named = {season.lag: season for season in calendar}
        return [named.get(round(n), Season(n)) for n in sorted(asked) if n >= 2 and n + 1 < rows]
    # The shortest season is of use after one cycle, as the seasonal naive forecast.
    seen = [s for at, s in enumerate(calendar) if (1.5 if at else 1) * s.period + 1 < rows]
    return seasonality.detect(filled(values[:, None])[:, 0], seen)


def _tested_horizon(rows: int, seasons: list[Season], asked: int | None) -> int:
    usual = max(2 * seasons[0].lag if seasons else 0, min(rows // 10, 28), 6)
    return min(max(min(usual, _LONGEST_USUAL_HORIZON), asked or 0), max(rows // 2, 1))


def _candidates(history: History, usable: Array, seed: int) -> list[Candidates]:
    covariates = history.inputs.covariates.shape[1]
    recipes = recipes_for(history.rows, history.seasons, history.can_log, covariates)
    tried = [Candidates(history, recipe, usable, seed + at) for at, recipe in enumerate(recipes)]
    return [candidates for candidates in tried if candidates.is_possible]


def _choose(
    history: History, tried: list[Candidates], spread_over: Callable[..., Iterable[Any]]
) -> tuple[list[Member], Array, Array, float]:
    """The members, their weights, the forecasts that they gave together, and the tests' worth."""
    counted = ~np.isnan(history.truth)
    if not counted.any():
        return tried[0].members([0]), np.ones(1), history.truth, 0.0
    tests = list(spread_over(Candidates.test, tried))
    forecasts = np.concatenate(tests)
    errors = np.abs(forecasts[:, counted] - history.truth[counted]).mean(axis=1)
    errors = np.nan_to_num(errors, nan=np.inf) + 1e-12

    # The more horizons fit into the tested rows, the less a lead is owed to luck.
    samples = (history.rows - history.origins[0]) / history.horizon
    weights = (errors.min() / errors) ** np.clip(1.5 * samples - 2, 1, 12)
    weights[weights < _LEAST_WEIGHT] = 0
    weights[0] = max(weights[0], 1e-9)
    shares = np.split(weights, np.cumsum([len(test) for test in tests])[:-1])
    chosen = [(each, np.flatnonzero(share)) for each, share in zip(tried, shares, strict=True)]
    groups = spread_over(lambda pair: pair[0].members(pair[1]), [p for p in chosen if len(p[1])])
    used, weights = forecasts[weights > 0], weights[weights > 0] / weights.sum()
    members = [member for group in groups for member in group]
    return members, weights, _combined(used, weights), float(samples)


def _combined(forecasts: Array, weights: Array) -> Array:
    """The weighted mean of the middle half of the members' forecasts, which one cannot spoil."""
    order = forecasts.argsort(axis=0)
    ranked = np.take_along_axis(forecasts, order, axis=0)
    shares = np.where(np.isnan(ranked), 0, weights[order])
    below = shares.cumsum(axis=0) / shares.sum(axis=0)
    middle = np.diff(below.clip(0.25, 0.75), axis=0, prepend=0.25)
    return 2 * (middle * np.nan_to_num(ranked)).sum(axis=0)
