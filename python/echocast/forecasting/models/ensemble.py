"""The model of one series: networks, weighted by how well they forecast its past."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from echocast._base.checks import Array
from echocast._base.rules import Count, NonNegative, Positive, Whole
from echocast.forecasting.models import outliers
from echocast.forecasting.models import seasons as season_search
from echocast.forecasting.models.blend import Blend, combined, prior_weights
from echocast.forecasting.models.candidates import Candidates, NetworkCandidates, SmootherCandidates
from echocast.forecasting.models.history import History
from echocast.forecasting.models.inputs import Encoder, Inputs, filled
from echocast.forecasting.models.intervals import Spread
from echocast.forecasting.models.member import Member
from echocast.forecasting.models.recipes import NetworkRecipe, recipes_for
from echocast.forecasting.models.smoother import RESERVES
from echocast.forecasting.seasonality import Calendar, Season

# Only so many of the latest rows are fitted. Older ones add time, but next to no accuracy.
MOST_ROWS = 40_000
_LONGEST_USUAL_HORIZON = 336


Map = Callable[..., Iterable[Any]]  # like `map`, but maybe on several threads


class Choices(NamedTuple):
    """The caller's. None is left to the data."""

    seed: int
    season: tuple[float, ...] | None
    horizon: int | None


@dataclass(frozen=True, eq=False)
class Ensemble:
    """It never changes; `after` gives the one that has seen more rows."""

    calendar: Calendar
    seasons: list[Season]
    encoder: Encoder
    members: list[Member]  # the first is a smoother, which cannot go astray
    blend: Blend
    spread: Spread
    unit: Positive  # the members see the values divided by this
    non_negative: bool
    end: Count  # the position after the last row
    rows: Count  # from the first value on, gaps included
    gaps: Whole
    outliers: Whole
    error: NonNegative | None  # the mean absolute error out of sample
    is_simple: bool  # the series was too short for any network

    @classmethod
    def fitted(
        cls,
        values: Array,
        covariates: Array,
        calendar: Calendar,
        choices: Choices,
        spread_over: Map = map,
    ) -> Self:
        """`values` start at position 0, and NaN is a gap."""
        known = np.flatnonzero(~np.isnan(values))
        stop = int(known[-1]) + 1
        start = _first_fitted(known, covariates[:stop])
        seasons = _seasons_of(values[start:stop], calendar, choices.season)
        wild = outliers.find(values[start:stop], covariates[start:stop], seasons)
        scaled, rows = values[start:stop].copy(), stop - start
        scaled[wild] = np.nan
        scaled /= (unit := float(np.nanmax(np.abs(scaled))) or 1.0)
        horizon = _tested_horizon(rows, seasons, choices.horizon)

        fresh = Encoder.fitted(covariates[start:stop], seasons)
        # The tests run past the last row, on covariates that no error is ever counted for.
        padded = np.pad(covariates[start:stop], [(0, horizon), (0, 0)], "edge")
        clocks = calendar.clocks(seasons, start, stop + horizon)
        history = History(scaled, seasons, fresh.encode(padded, clocks, seasons)[0], horizon)
        usable = history.known & ~np.isnan(padded[:rows, fresh.used]).any(axis=1)
        if usable.sum() < history.known.sum() / 2:  # then bridged covariates must do
            usable = history.known
        tried = _candidates(history, usable, choices.seed)
        members, blend, tested, samples = _choose(history, tried, spread_over)

        errors = np.abs(tested - history.truth)[~np.isnan(history.truth)]
        ensemble = cls(
            calendar,
            seasons,
            fresh.encode(padded[:rows], clocks[:, :rows], seasons)[1],
            members,
            blend,
            Spread.of(tested, history.truth, history.values, samples),
            unit,
            non_negative=bool(history.values.min() >= 0),
            end=stop,
            rows=stop - int(known[0]),
            gaps=stop - int(known[0]) - len(known),
            outliers=len(wild),
            error=float(errors.mean() * unit) if errors.size else None,
            is_simple=all(isinstance(each, SmootherCandidates) for each in tried),
        )
        return ensemble.after(values[stop:], covariates[stop:], np.zeros(len(values) - stop, bool))

    def forecast(
        self, covariates: Array, levels: Iterable[float], quantiles: Iterable[float]
    ) -> list[Array]:
        """For each row of `covariates`: the forecast, each level's bounds, then the quantiles."""
        inputs = self.inputs(covariates, is_final=True)[0]
        forecasts = np.array([member.forecast(inputs) for member in self.members])
        middle = combined(forecasts, self.blend.weights)
        lowest = 0 if self.non_negative else -np.inf
        columns = [middle := np.maximum(middle, lowest)]
        for level in levels:
            half = self.spread.half_width(middle, level, self.blend.excess)
            columns += [np.maximum(middle - half, lowest), middle + half]
        for share in quantiles:
            half = self.spread.half_width(middle, abs(200 * share - 100), self.blend.excess)
            columns.append(np.maximum(middle + np.sign(share - 0.5) * half, lowest))
        return [column * self.unit for column in columns]

    def after(self, values: Array, covariates: Array, wild: Array) -> Self:
        """Having seen more rows. The values that `wild` marks are left out."""
        if not len(values):
            return self
        gaps, values = int(np.isnan(values).sum()), np.where(wild, np.nan, values)
        has_negatives = bool((values < 0).any())
        kept = [not (member.recipe.log and has_negatives) for member in self.members]
        inputs, encoder = self.inputs(covariates, is_final=False)
        moved = [
            each.after(values / self.unit, inputs)
            for each in itertools.compress(self.members, kept)
        ]
        errors = np.array([errors[~np.isnan(values)] for _, errors in moved])
        return replace(
            self,
            encoder=encoder,
            members=[member for member, _ in moved],
            blend=self.blend.keeping(kept).after(np.fmin(errors, 1e100)),
            non_negative=self.non_negative and not has_negatives,
            end=self.end + len(values),
            rows=self.rows + len(values),
            gaps=self.gaps + gaps,
            outliers=self.outliers + int(wild.sum()),
        )

    def summary(self) -> dict[str, object]:
        return {
            "frequency": str(self.calendar),
            "seasons": [season.lag for season in self.seasons],
            "rows": self.rows - self.gaps,
            "gaps": self.gaps,
            "outliers": self.outliers,
            "method": "simple" if self.is_simple else "networks",
            "mae": self.error,
            "best": str(self.members[self.blend.weights.argmax()].recipe),
        }

    def inputs(self, covariates: Array, is_final: bool) -> tuple[Inputs, Encoder]:
        clocks = self.calendar.clocks(self.seasons, self.end, self.end + len(covariates))
        return self.encoder.encode(covariates, clocks, self.seasons, is_final)


def _first_fitted(known: Array, covariates: Array) -> int:
    """Of the rows that have values. The fit waits for a covariate that began much later."""
    start, stop = known[known > known[-1] - MOST_ROWS][0], len(covariates)
    begun = np.isnan(covariates).argmin(axis=0).max(initial=0)
    is_late = begun > start + (stop - start) / 5 and (known >= begun).sum() >= 30
    return int(known[known >= begun][0] if is_late else start)


def _seasons_of(values: Array, calendar: Calendar, asked: tuple[float, ...] | None) -> list[Season]:
    usual, rows = calendar.seasons(len(values)), len(values)
    if asked is not None:
        named = {season.lag: season for season in usual}
        return [named.get(round(n), Season(n)) for n in sorted(asked) if n >= 2 and n + 1 < rows]
    # The shortest season is of use after one cycle, as the seasonal naive forecast.
    seen = [s for at, s in enumerate(usual) if (1.5 if at else 1) * s.period + 1 < rows]
    return season_search.detect(
        filled(values[:, None])[:, 0] / (np.nanmax(np.abs(values)) or 1), seen
    )


def _tested_horizon(rows: int, seasons: list[Season], asked: int | None) -> int:
    usual = max(2 * seasons[0].lag if seasons else 0, min(rows // 10, 28), 6)
    return min(max(min(usual, _LONGEST_USUAL_HORIZON), asked or 0), max(rows // 2, 1))


def _candidates(history: History, usable: Array, seed: int) -> list[Candidates]:
    covariates = history.inputs.covariates.shape[1]
    recipes = recipes_for(history.rows, history.seasons, history.can_log, covariates)
    tried = [
        NetworkCandidates(history, recipe, usable, seed + at)
        if isinstance(recipe, NetworkRecipe)
        else SmootherCandidates(history, recipe)
        for at, recipe in enumerate(recipes)
    ]
    return [candidates for candidates in tried if candidates.is_possible]


def _choose(
    history: History, tried: list[Candidates], spread_over: Map
) -> tuple[list[Member], Blend, Array, float]:
    """The members, their weights, the forecasts that they gave together, and the tests' worth."""
    counted, memory = ~np.isnan(history.truth), max(history.horizon / 2, 14)
    if not counted[:, 0].any():
        blend = Blend(np.ones(1), np.ones(1), np.ones(1), memory)
        return tried[0].members(np.zeros(1, int)), blend, history.truth, 0.0
    tests = list(spread_over(lambda candidates: candidates.test(), tried))
    forecasts = np.concatenate(tests)
    errors = np.minimum(np.abs(forecasts - history.truth), 1e100)
    samples = float(history.rows - history.origins[0]) / history.horizon
    smoothers = [
        at
        for at, each in enumerate(tried[:2])
        if each.recipe.differences == (1,) and isinstance(each, SmootherCandidates)
    ]
    reserves = [at * len(tests[0]) + readout for at in smoothers for readout in RESERVES]
    scores = (errors[:, counted] ** (2 if history.is_intermittent else 1)).mean(axis=1)
    weights = prior_weights(scores, samples, reserves)

    shares = np.split(weights, np.cumsum([len(test) for test in tests])[:-1])
    chosen = [(each, np.flatnonzero(share)) for each, share in zip(tried, shares, strict=True)]
    groups = spread_over(lambda pair: pair[0].members(pair[1]), [p for p in chosen if len(p[1])])
    used = weights > 0
    usual = errors[used][:, counted[:, 0], 0].mean(axis=1) + 1e-9
    blend = Blend(weights[used], usual, usual, memory)
    members = [member for group in groups for member in group]
    return members, blend, combined(forecasts[used], blend.prior), samples
