"""The keywords of Forecaster, with their rules."""

import zoneinfo
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

from echocast._base import checks, extension, rules
from echocast._base.rules import optional
from echocast.forecasting.calendars import holidays as holiday_lists
from echocast.forecasting.calendars.holidays import Holidays
from echocast.forecasting.tables.cells import decimal_mark
from echocast.forecasting.tables.reading import Hints

MAX_HORIZON = 1_000_000
steps_ahead = partial(rules.count, high=MAX_HORIZON)


def _seasons(name: str, value: object) -> tuple[float, ...]:
    periods = value if isinstance(value, Iterable) else [value]
    return tuple(
        sorted(set(rules.list_of(partial(checks.number, low=1, high=1e6), 4)(name, periods)))
    )


def _zone(name: str, value: object) -> str:
    try:
        return zoneinfo.ZoneInfo(str(value)).key
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"{name}={checks.show(value)} is unknown. Give a name such as 'Europe/Berlin'."
        ) from None


def levels(value: object) -> tuple[float, ...]:
    return _each_once("level", value, 1, 99.99, "a percentage from 1 to 99.99, such as 80")


def quantiles(value: object) -> tuple[float, ...]:
    return _each_once("quantiles", value, 0.00005, 0.99995, "between 0 and 1, such as 0.9")


def _each_once(name: str, value: object, low: float, high: float, rule: str) -> tuple[float, ...]:
    given = () if value is None else value if isinstance(value, Iterable) else [value]
    numbers = rules.list_of(checks.number, 999)(name, given)
    if bad := [number for number in numbers if not low <= number <= high]:
        raise ValueError(f"Each of {name} must be {rule}, got {bad[0]:g}.")
    return tuple(dict.fromkeys(numbers))


@dataclass(frozen=True)
class Options:
    seed: Annotated[int, partial(checks.integer, high=2**64)] = 0
    season: Annotated[tuple[float, ...] | None, optional(_seasons)] = None
    horizon: Annotated[int | None, optional(steps_ahead)] = None
    holidays: Annotated[holiday_lists.Given | None, optional(holiday_lists.checked)] = None
    pool: Annotated[bool, checks.flag] = True
    timezone: Annotated[str | None, optional(_zone)] = None
    dayfirst: Annotated[bool | None, optional(checks.flag)] = None
    decimal: Annotated[str | None, optional(decimal_mark)] = None
    n_threads: Annotated[int | None, rules.thread_count] = None

    def changed(self, **keywords: object) -> Self:
        checks.known_keywords("Forecaster", keywords, vars(self))
        return replace(self, **rules.checked(Options, keywords))

    @property
    def hints(self) -> Hints:
        return Hints(self.timezone, self.dayfirst, self.decimal)

    @property
    def calendar_holidays(self) -> Holidays | None:
        return None if self.holidays is None else Holidays.of(self.holidays)

    @property
    def threads(self) -> int:
        return self.n_threads or extension.usable_cores()
