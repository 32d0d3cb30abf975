"""The smoothers and networks to try on a series. They differ so that their errors do too."""

from dataclasses import dataclass, replace

import numpy as np

from echocast._base.checks import Array
from echocast._base.rules import Count, Whole
from echocast.forecasting.models.inputs import Inputs
from echocast.forecasting.seasonality import Season

# Past this many steps a season is too long to be a lag, and enters by the calendar alone.
_LONGEST_LAG = 12_000
# With this many rows a network's weights are well determined, and need little holding back.
_MANY_ROWS = 400


@dataclass(frozen=True)
class Recipe:
    """How the series is prepared. On its own it is for exponential smoothers."""

    log: bool = False
    profiles: tuple[Whole, ...] = ()  # the seasons whose mean shape is taken out, by their index
    decay: float = 1.0
    differences: tuple[Count, ...] = ()

    def exog(self, inputs: Inputs) -> Array | None:
        """What it reads of the inputs that are known ahead."""
        return None

    def __str__(self) -> str:
        return ", ".join(["smoother", *self._preparation])

    @property
    def _preparation(self) -> list[str]:
        steps = {"log": self.log, "seasonal profile": self.profiles}
        return [name for name, is_used in steps.items() if is_used]


@dataclass(frozen=True)
class NetworkRecipe(Recipe):
    """Also what the network reads, and its size."""

    lags: tuple[Count, ...] = (1,)
    calendar: bool = False
    units: Count = 20
    drive: float = 0.5
    # Most units read only a few inputs, and so can pick out how a covariate meets the calendar.
    focused: bool = False
    tikhs: tuple[float, ...] = ()

    def exog(self, inputs: Inputs) -> Array | None:
        table = inputs.covariates
        if self.calendar:
            table = np.hstack([table, inputs.calendar])
        return table if table.shape[1] else None

    def __str__(self) -> str:
        parts = [f"{self.units} units", *self._preparation]
        if self.differences:
            parts.append(f"differences {list(self.differences)}")
        parts.append(f"lags {list(self.lags)}")
        return ", ".join([*parts, "calendar"] if self.calendar else parts)


def recipes_for(rows: int, seasons: list[Season], can_log: bool, covariates: int) -> list[Recipe]:
    """The first is a smoother that suits any series."""
    lagged = [
        at
        for at, s in enumerate(seasons)
        if s.lag <= min(_LONGEST_LAG, rows // 2 if at else rows - 2)
    ]
    every = tuple(lagged) if len(lagged) > 2 else ()
    short, long = (seasons[lagged[at]].lag if lagged else 0 for at in (0, min(1, len(lagged) - 1)))
    if long % max(short, 1):  # a year of days: its lag would fall on another weekday
        every, long = tuple(lagged), short
    first = tuple(at for at in lagged if seasons[at].lag == short)
    whole = every or tuple(at for at in lagged if seasons[at].lag == long)

    def lags(*needed: int, optional: tuple[int, ...] = ()) -> tuple[int, ...]:
        return tuple(sorted({*needed, *(lag for lag in optional if lag <= rows // 12)} - {0, -1}))

    near = lags(1, optional=(2, 3, short - 1, short, short + 1, 2 * short))
    far = lags(1, 2, short, short + 1, optional=(short - 1, 2 * short, 3 * short))
    far = lags(*far, long - 1, long, long + 1) if short < long <= rows // 3 else far
    cycles = lags(1, 2, short, short + 1, optional=tuple(k * short for k in range(2, 7)))
    if not short:
        far, cycles = lags(1, 2, optional=tuple(range(3, 9))), lags(1, optional=(2, 4, 8, 16, 32))

    smoother = Recipe(profiles=whole, decay=0.8, differences=(1,))
    smoothers = [smoother, replace(smoother, log=True)]
    if short and rows < 3 * short:
        smoothers.append(Recipe(differences=(short,)))
    network = NetworkRecipe(
        units=min(max(rows // 25, 20), 200 if covariates else 100),
        focused=covariates > 0,
        tikhs=(0.5, 15) if rows > _MANY_ROWS else (2, 50),
    )
    networks = [
        replace(network, profiles=whole, lags=near),
        replace(network, profiles=first, decay=0.8, differences=(1,), lags=near, log=True),
        replace(network, lags=far),
        replace(network, differences=(1,), lags=far, calendar=True, log=True),
        replace(network, lags=cycles, calendar=True, drive=1.5, log=True),
        replace(network, profiles=whole, differences=(1,), lags=lags(1, optional=(2, 3))),
    ]
    if short:
        networks += [
            replace(network, differences=(short,), lags=near),
            replace(network, differences=(short,), lags=far, drive=1.5, log=True),
            replace(network, differences=(1, short), lags=far),
            replace(network, profiles=whole, lags=near, drive=1.5, log=True),
        ]
    if short and rows < 2.5 * short:
        # Too few cycles to learn a season by lags, or for the folds to show that it was missed.
        networks = [each for each in networks if each.profiles or short in each.differences]
    if long > short:
        networks.append(replace(network, differences=(long,), lags=near, log=True))
    if covariates or (short and rows > 100 * short):
        # Without the latest rows to lean on, these must learn from the covariates and calendar.
        distant = lags(short or 1, optional=(2 * short, long))
        direct = replace(network, lags=distant, calendar=True, drive=1.5, units=2 * network.units)
        networks += [direct, replace(direct, log=True, drive=1.0)]
    allowed = [replace(each, log=each.log and can_log) for each in [*smoothers, *networks]]
    return list(dict.fromkeys(allowed))
