"""The keyword `holidays`: a country's, or the caller's own dates."""

import datetime
import functools
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from echocast._base import checks, extras, rules
from echocast.forecasting.tables.columns import as_table
from echocast.forecasting.tables.names import plain
from echocast.forecasting.tables.times import dates as spelled

_MOST_DATES = 100_000
_NAME_COLUMNS = ("name", "holiday", "event")
_EXAMPLE = "such as 'US' or 'DE-BY', or your own dates, as {'name': ['2024-12-24', ...]}"

Given = str | dict[str, list[str]]
Named = tuple[tuple[int, str], ...]  # days since 1970, each with its name, in order


def checked(name: str, value: object) -> Given:
    """A country's code as the `holidays` package spells it, or dates by name as ISO text."""
    if isinstance(value, str):
        return _code(name, value)
    if isinstance(value, pd.DataFrame):
        return from_table(value, name, None)
    if not rules.is_list(value):
        raise TypeError(f"{name} must be a country's code, {_EXAMPLE}; got {checks.show(value)}.")
    by_name = value if isinstance(value, Mapping) else {"holiday": value}
    dates = {str(key): _dates(f"{name}[{checks.show(key)}]", each) for key, each in by_name.items()}
    if not any(dates.values()):
        raise ValueError(f"{name}={checks.show(value)} has no dates. Give some, or None.")
    return dates


def from_table(table: pd.DataFrame, name: str, dayfirst: bool | None) -> dict[str, list[str]]:
    """It has one column of dates, and may have one of their names."""
    table = as_table(name, table)
    dated = [label for label in table.columns if spelled.holds_dates(table[label])]
    others = [label for label in table.columns if label not in dated]
    if len(others) > 1:
        others = [label for label in others if plain(label) in _NAME_COLUMNS] or others
    if len(dated) != 1 or len(others) > 1 or table.empty:
        raise ValueError(
            f"{name} has the columns {checks.show(list(table.columns))} and {len(table)} rows. "
            "Give holidays as one column of dates. If several others could name them, call one "
            "'name'."
        )
    days = spelled.read(table[dated[0]], dayfirst, np.zeros(len(table), int), None, None)[0]
    names = ["holiday"] * len(days)
    if others:
        names = table[others[0]].astype("string").fillna("holiday").str.strip().tolist()
    return {key: _dates(name, each) for key, each in days.groupby(np.array(names))}


def _code(name: str, value: str) -> str:
    countries = extras.require("holidays", "tables").list_supported_countries()
    country, _, part = value.strip().upper().partition("-")
    if country not in countries:
        raise ValueError(f"{name}={checks.show(value)} is no country's code. Give one, {_EXAMPLE}.")
    parts = {each.upper(): each for each in countries[country]}
    if part and part not in parts:
        choices = checks.some_of([country, *(f"{country}-{each}" for each in parts.values())], 20)
        raise ValueError(f"{name}={checks.show(value)} is unknown. Choose from {choices}.")
    return f"{country}-{parts[part]}" if part else country


def _dates(name: str, given: Any) -> list[str]:
    dates = set()
    for count, each in enumerate(given if rules.is_list(given) else [given]):
        if count == _MOST_DATES:
            raise ValueError(f"{name} has over {_MOST_DATES:,} dates. Give fewer.")
        try:
            is_date = isinstance(each, datetime.date | np.datetime64)
            day = pd.Timestamp(each) if is_date else datetime.datetime.fromisoformat(each.strip())
            dates.add(datetime.date(day.year, day.month, day.day).isoformat())
        except (AttributeError, TypeError, ValueError):
            raise ValueError(
                f"{name} holds {checks.show(each)}. Give dates, or text such as '2024-12-24', "
                "in a list for each name."
            ) from None
    return sorted(dates)


@dataclass(frozen=True)
class Holidays:
    country: str = ""
    own: frozenset[tuple[int, str]] = frozenset()  # a set keeps its hash

    @classmethod
    def of(cls, given: Given) -> Self:
        if isinstance(given, str):
            return cls(given)
        return cls(
            "", frozenset((_number(day), name) for name, days in given.items() for day in days)
        )

    def between(self, first: int, last: int) -> Named:
        """From that day to that day, both included."""
        every: Iterable[tuple[int, str]] = self.own
        if self.country:
            years = np.array([first, last], "M8[D]").astype("M8[Y]").astype(int) + 1970
            every = (
                each
                for year in range(years[0], years[1] + 1)
                for each in _of_country(self.country, year)
            )
        return tuple(sorted(each for each in every if first <= each[0] <= last))


@functools.lru_cache(maxsize=1024)
def _of_country(code: str, year: int) -> Named:
    country, _, part = code.partition("-")
    find = functools.partial(
        extras.require("holidays", "tables").country_holidays, country, part or None
    )
    with warnings.catch_warnings():  # of years that its sources do not cover
        warnings.simplefilter("ignore")
        # A model knows a holiday by its name, so that must not follow the machine's language.
        days = find(years=year, language=find().default_language)
    return tuple((_number(day), name) for day in days for name in days.get_list(day))


def _number(day: str | datetime.date) -> int:
    return int(np.datetime64(day, "D").astype(int))
