"""The smoothers and networks to try on a series. They differ so that their errors do too."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

from echocast._base.rules import Count, Whole

# Past this many steps a season is too long to be a lag, and enters by the calendar alone.
_LONGEST_LAG = 12_000
# With this many rows a network's weights are well determined, and need little holding back.
_MANY_ROWS = 400
_LONGEST_BLOCK = 336

# A smoother is the variant that fits best: weight, trend weight, damping, share of the slope.
Variants = tuple[tuple[float, float, float, float], ...]


def _drifting(share: float, *weights: float) -> Variants:
    return tuple((weight, 0, 0, share) for weight in weights)


_WEIGHTS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
_THETA = _drifting(0.5, *_WEIGHTS)
_DAMPED = tuple(
    (weight, weight * share, damping, 0.0)
    for weight, share, damping in itertools.product(_WEIGHTS[1:], (0.05, 0.2, 0.5), (0.85, 0.95))
)
# Each with its merit in slow series, on their logarithms, and in others. The first two are a quick
# and a slow one, which are always kept.
_SMOOTHERS, _SLOW_MERITS, _LOG_MERITS, _MERITS = zip(
    (_drifting(0, 1.0), -1, -1, -0.5),
    (_drifting(0.5, 0.2), 0, 0, 0),
    (_drifting(1, 1.0), 1.8, -0.7, -1),
    (_drifting(0.5, 0.5), 0, 0, -0.5),
    (_drifting(1, 0.5), 1.8, -0.7, -1),
    (_drifting(1, 0.2), 1.8, -0.7, -1),
    (_drifting(0.99, *_WEIGHTS), 0, -0.7, -0.5),
    (_THETA, 0, 0, 0),
    (_DAMPED, 0, 0, 0),
    (_drifting(0, 0.02, *_WEIGHTS[:-1]), -1, -1, 0.7),
    strict=True,
)
_STEADY = tuple(_drifting(0, weight) for weight in (0.01, 0.05, 0.1, 0.2))
_NEAR = 13  # a pooled network reads every lag up to this


class Outline(NamedTuple):
    """All that the choice of recipes depends on."""

    rows: Count
    seasons: tuple[Count, ...]
    borrowed: tuple[Whole, ...]  # the seasons whose shape the panel has, by their index
    horizon: Count
    ahead: Whole  # covariates
    past: Whole
    is_slow: bool  # its steps are months or longer, over which most things grow


@dataclass(frozen=True)
class Recipe:
    """A way to prepare the series, with smoothers, a network, or one on a smoother's errors."""

    log: bool = False
    effects: bool = True  # the covariates' linear effects are taken out
    profiles: tuple[int, ...] = ()  # the seasons whose shape is taken out, by their index
    decay: float = 1.0
    differences: tuple[int, ...] = ()
    for_dense: bool = True
    for_sparse: bool = False
    # The logarithm of a candidate's weight before any test: one for all, or for each smoother.
    merits: tuple[float, ...] = (0,)
    sparse_merit: float = 0
    smoothers: tuple[Variants, ...] = ()

    lags: tuple[int, ...] = ()
    rates: tuple[float, ...] = ()  # of running averages
    covariates: bool = True
    calendar: bool = False
    past: bool = False
    units: int = 0
    drive: float = 0.5
    penalties: tuple[float, ...] = ()  # none if its readout is fitted across series
    changes: bool = False  # its units read how far the series and past covariates have moved
    robust: bool = False  # its last fit aims at the median
    block: int = 1  # steps that it predicts at once


def own_recipes(outline: Outline) -> list[tuple[bool, Recipe]]:
    """Each with whether it applies. A recipe has the same place for every series."""
    rows, seasons, covariates = outline.rows, outline.seasons, outline.ahead > 0
    short, long, first, whole = _seasonal(outline)

    def lags(*needed: int, optional: tuple[int, ...] = ()) -> tuple[int, ...]:
        return tuple(sorted({*needed, *(lag for lag in optional if lag <= rows // 12)} - {0, -1}))

    near = lags(1, optional=(2, 3, short - 1, short, short + 1, 2 * short))
    far = lags(1, 2, short, short + 1, optional=(short - 1, 2 * short, 3 * short))
    far = lags(*far, long - 1, long, long + 1) if short < long <= rows // 3 else far
    cycles = lags(1, 2, short, short + 1, optional=tuple(k * short for k in range(2, 7)))
    if not short:
        far, cycles = lags(1, 2, optional=tuple(range(3, 9))), lags(1, optional=(2, 4, 8, 16, 32))
    distant = lags(short or 1, optional=(2 * short, long))

    smoother = Recipe(
        profiles=whole or outline.borrowed,
        decay=0.8,
        differences=(1,),
        smoothers=_SMOOTHERS,
        merits=_SLOW_MERITS if outline.is_slow else _MERITS,
        sparse_merit=-2.5,
    )
    steady = Recipe(differences=(1,), for_dense=False, for_sparse=True, smoothers=_STEADY)
    plain = Recipe(log=True, differences=(1,), smoothers=(_STEADY[1], _THETA))
    is_long = rows > _MANY_ROWS
    net = Recipe(
        units=min(max(rows // 200 * 8, 16), 200 if covariates else 104),
        penalties=(0.5, 15) if is_long else (4,),
        robust=is_long,
        merits=(-0.7 if outline.is_slow else 0,),
        sparse_merit=-1,
    )
    raw, seasonal = replace(net, effects=False), replace(net, differences=(short,))
    # With too few cycles, lags cannot learn a season, nor the folds show that it was missed.
    by_lags = not short or rows >= 2.5 * short
    # Without the latest rows to lean on, these must learn from the covariates and the calendar.
    is_driven = by_lags and (covariates or (short > 0 and rows > 100 * short))
    driven = replace(raw, lags=distant, calendar=True, drive=1.5, units=2 * net.units)
    # These predict the whole horizon at once, so they need no future of past covariates.
    has_past = outline.past > 0
    direct = replace(
        net,
        lags=lags(*near, optional=(4, 6, 9, 12)),
        rates=(0.3, 0.1, 0.03),
        calendar=True,
        past=True,
        units=min(2 * net.units, 208),
        drive=0.7,
        penalties=(1, 50) if has_past and rows < 25 * _MANY_ROWS else (50,),
        robust=True,
        block=min(outline.horizon, _LONGEST_BLOCK, max(rows // 6, 2)),
    )
    return [
        (True, replace(smoother, for_sparse=True)),
        (True, replace(smoother, log=True, merits=_LOG_MERITS if outline.is_slow else _MERITS)),
        (0 < rows < 3 * short, Recipe(differences=(short,), smoothers=_SMOOTHERS[:3])),
        (True, steady),
        (bool(seasons), replace(steady, profiles=smoother.profiles, sparse_merit=-0.7)),
        (True, replace(net, profiles=whole, lags=near, for_sparse=True)),
        (True, replace(net, profiles=first, decay=0.8, differences=(1,), lags=near, log=True)),
        (by_lags, replace(raw, lags=far, for_sparse=is_long)),
        (by_lags, replace(net, differences=(1,), lags=far, calendar=True, log=True)),
        (
            by_lags,
            replace(net, lags=cycles, calendar=True, drive=1.5, log=True, for_sparse=is_long),
        ),
        (True, replace(net, profiles=whole, differences=(1,), lags=lags(1, optional=(2, 3)))),
        (short > 0, replace(seasonal, lags=near, for_sparse=rows > 3 * short)),
        (short > 0, replace(seasonal, lags=far, drive=1.5, log=True)),
        (short > 0, replace(raw, differences=(1, short), lags=far)),
        (short > 0, replace(net, profiles=whole, lags=near, drive=1.5, log=True)),
        (long > short, replace(net, differences=(long,), lags=near, log=True)),
        (is_driven, replace(driven, for_sparse=True)),
        (is_driven, replace(driven, log=True, drive=1.0)),
        (has_past or is_long, replace(direct, profiles=first, for_sparse=True)),
        (has_past or is_long, replace(direct, log=True, changes=True)),
        (has_past, replace(direct, log=True, profiles=first, drive=1.5)),
        (has_past, replace(direct, changes=True)),
        (bool(whole), plain),
    ]


def pooled_recipes(outline: Outline, usual: Outline) -> list[tuple[bool, Recipe]]:
    """Their networks are the same for all series of a pool, of which `usual` is the typical one."""
    short = _seasonal(usual)[0]
    reach = min(max(2 * short, 8), _NEAR, usual.rows // 2)
    net = Recipe(
        log=True,
        profiles=_seasonal(outline)[3] or outline.borrowed,
        decay=0.8,
        merits=(0.7,),
        sparse_merit=1,
        lags=tuple(sorted({1, *range(1, reach + 1), short, 2 * short} - {0})),
        rates=(0.3, 0.1, 0.0),
        covariates=False,
        past=True,
        units=80,
        drive=1.0,
        block=min(usual.horizon, _LONGEST_BLOCK),
    )
    return [
        (True, replace(net, differences=(1,))),
        (True, replace(net, profiles=(), for_dense=False, for_sparse=True, units=40)),
        (True, replace(net, differences=(1,), smoothers=(_THETA,))),
        (usual.ahead > 0, replace(net, covariates=True, block=1)),
    ]


def _seasonal(outline: Outline) -> tuple[int, int, tuple[int, ...], tuple[int, ...]]:
    """The short and the long lag or 0, and the profiles for the short season and for them all."""
    rows, seasons = outline.rows, outline.seasons
    lagged = [
        at
        for at, lag in enumerate(seasons)
        if lag <= min(_LONGEST_LAG, rows // 2 if at else rows - 2)
    ]
    every = tuple(lagged) if len(lagged) > 2 else ()
    short, long = (seasons[lagged[at]] if lagged else 0 for at in (0, min(1, len(lagged) - 1)))
    if long % max(short, 1):  # a year of days: its lag would fall on another weekday
        every, long = tuple(lagged), short
    first = tuple(at for at in lagged if seasons[at] == short)
    return short, long, first, every or tuple(at for at in lagged if seasons[at] == long)
