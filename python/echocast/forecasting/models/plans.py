"""Turns the recipes for a kind of series into what the kernels take."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from echocast._base import extension
from echocast.forecasting.models import networks, recipes
from echocast.forecasting.models.networks import Library, Weights
from echocast.forecasting.models.recipes import Outline, Recipe

if TYPE_CHECKING:
    from echocast._kernels_baseline import _Plan

# Each recipe has room for so many candidates.
_ROLES_A_RECIPE = 10
# Beyond this many, covariates are not repeated at the lags.
_MOST_LAGGED = 24
_MOST_PAST_INPUTS = 64


class Plan(NamedTuple):
    kernel: "_Plan"
    library: Library


@functools.lru_cache(maxsize=2048)
def plan_for(
    outline: Outline,
    cycle: int,
    lull: int,
    seed: int,
    usual: Outline | None,
    pooled: Sequence[Weights | None],
) -> Plan:
    """`pooled` has the weights for each pooled recipe of a pool whose typical series is `usual`."""
    lags, past_lags = _covariate_lags(usual or outline)
    tried = [recipe if applies else None for applies, recipe in recipes.own_recipes(outline)]
    weights = [
        weights_of(recipe, outline, usual, seed + at) if recipe and recipe.units else None
        for at, recipe in enumerate(tried)
    ]
    if usual:
        tried += [recipe for _, recipe in recipes.pooled_recipes(outline, usual)]
        weights += pooled
    described = [
        _described(recipe, at * _ROLES_A_RECIPE, each)
        for at, (recipe, each) in enumerate(zip(tried, weights, strict=True))
        if recipe and (each or not recipe.units)
    ]
    fields = {
        "cycle": cycle,
        "lull": lull,
        "lags": lags,
        "past_lags": past_lags,
        "recipes": described,
    }
    kernel = extension.kernels.ensemble.Plan(outline._asdict() | fields)
    return Plan(kernel, {each.id: each for each in weights if each})


def weights_of(recipe: Recipe, outline: Outline, usual: Outline | None, seed: int) -> Weights:
    lags, past_lags = _covariate_lags(usual or outline)
    inputs = len(recipe.lags) + 2 * len(recipe.rates)
    if recipe.covariates:
        inputs += outline.ahead * len(lags)
    if recipe.calendar:
        inputs += sum(lag - 1 if lag <= 12 else 6 for lag in outline.seasons)
    if recipe.past:
        inputs += outline.past * len(past_lags)
    focused = outline.ahead > 0 or (recipe.past and outline.past > 0)
    changes = []
    if recipe.changes:  # each input at a lag, with the same one at lag 1
        first = inputs - outline.past * len(past_lags)
        changes = [(at, 0) for at in range(1, min(len(recipe.lags), 4))]
        changes += [
            (at, first + (at - first) % outline.past) for at in range(first + outline.past, inputs)
        ]
    return networks.drawn(recipe.units, inputs, recipe.drive, focused, tuple(changes), seed)


def _covariate_lags(outline: Outline) -> tuple[list[int], list[int]]:
    """Of those known ahead, and of the others."""
    seasonal = [lag for lag in outline.seasons[:2] if lag <= outline.rows // 3]
    lags = [0, 1, *seasonal] if 0 < outline.ahead <= _MOST_LAGGED else [0, 1]
    if not outline.past:
        return lags, []
    count = max(min(_MOST_PAST_INPUTS // outline.past, outline.rows // (8 * outline.past), 28), 1)
    # Where only a few lags fit in, they reach further by spreading out.
    return lags, list(range(1, count + 1)) if count > 8 else [1, 2, 3, 4, 6, 9, 12, 18][:count]


def _described(recipe: Recipe, role: int, weights: Weights | None) -> dict[str, object]:
    wiring = vars(recipe) | {"weights": weights.id} if weights else None
    return vars(recipe) | {"role": role, "preparation": recipe, "wiring": wiring}
