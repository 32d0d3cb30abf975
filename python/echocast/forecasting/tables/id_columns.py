"""Which columns of a table tell its series apart."""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import pandas as pd

from echocast.forecasting.tables import cells, groups, ids, names
from echocast.forecasting.tables.columns import Columns, Label
from echocast.forecasting.tables.times import dates, time_parts
from echocast.forecasting.tables.times.timeline import DAY, WEEK, YEAR, Times

Kinds = dict[Label, str]  # of the columns that have no role yet, from `cells.kind_of`
ReadTimes = Callable[[list[Label]], pd.Series]


def find(
    table: pd.DataFrame, times: list[Label], free: Kinds, read_times: ReadTimes
) -> list[Label]:
    """The fewest columns that tell apart the rows of one time, if times repeat throughout."""
    few = [
        label
        for label in free
        if groups.count(table[label]) <= len(table) / 2 or label in table.attrs.get("labels", ())
        if not table[label].hasnans and not names.time_part(label)
    ]
    few.sort(key=lambda c: (not names.is_series_id(c), free[c] != "text", not names.is_owner(c)))
    numbered = functools.cache(lambda label: groups.numbered(table[label]))
    moments = groups.numbered_together(table[label] for label in times)
    if not (repeats := len(table) - int(moments.max()) - 1):
        named = [label for label in few if names.is_series_id(label)][:1]
        few = [label for label in few if free[label] == "text" or names.is_owner(label)]
        return named or _taking_turns(table, times, few, read_times)
    most_groups = min(len(table) / 2, 3 * np.bincount(moments).max())
    for count in 1, 2, 3:
        fitting = {}
        for labels in itertools.combinations(few[:8], count):
            series = groups.combined(map(numbered, labels))
            size = groups.count(series)
            # Values that merely happen to differ make many small groups.
            if size <= most_groups or all(map(names.is_owner, labels)):
                left = len(table) - groups.count(groups.combined([series, moments]))
                if left <= repeats / 20:
                    fitting[labels] = left, size
        if fitting:
            # A name that changes over time would cut a series in two.
            found = list(
                min(fitting, key=lambda each: (not names.is_series_id(each[0]), fitting[each]))
            )
            _refuse_part_of_time(table, times, found)
            return found if repeats > len(table) / 500 or free[found[0]] == "text" else []
    return []


def _refuse_part_of_time(table: pd.DataFrame, times: list[Label], found: list[Label]) -> None:
    """A year beside 1 to 12 may be a month, and a date beside 0 to 23 an hour, by another name."""
    if len(times) > 1:
        return
    for label in (label for label in found if not names.is_owner(label)):
        for whole, part in (times[0], label), (label, times[0]):
            if time_parts.may_divide(table[whole], table[part]):
                raise ValueError(
                    f"{whole!r} and {part!r} may be the parts of one time, or {label!r} may tell "
                    f"series apart. Give --time {whole} {part} or --series {label} (time= or "
                    "series= in Python)."
                )


def _taking_turns(
    table: pd.DataFrame, times: list[Label], candidates: list[Label], read_times: ReadTimes
) -> list[Label]:
    """A column whose groups each keep a pace of their own, though no two share a time."""
    candidates = [
        c for c in candidates if table[c].nunique() > 1 and not dates.holds_dates(table[c])
    ]
    if not candidates:
        return []
    instants = Times.of(read_times(times)).instants
    order = instants.argsort()
    ordered, overall = pd.Series(instants[order]), np.median(np.diff(instants[order]))
    for label in candidates:
        series = groups.numbered(table[label])[order]
        gaps = ordered.groupby(series).diff()
        pace, count = gaps.groupby(series).transform("median"), series.max() + 1
        is_regular = (np.abs(gaps / pace - 1) < 0.2)[gaps.notna()].mean() > 0.8
        usual = pace.median()
        is_calendar = (usual == WEEK and count >= 5) or (abs(usual - YEAR) < DAY and count >= 4)
        if is_regular and usual > 1.5 * overall and not is_calendar:
            if names.is_owner(label):
                return [label]
            raise ValueError(
                f"The values of {label!r} take turns, so the table may hold {count} series or one. "
                f"Give --series {label}, or --series with no name (series={label!r} or series=[] "
                "in Python)."
            )
    return []


def constants(table: pd.DataFrame, columns: Columns) -> tuple[tuple[Label, str], ...]:
    """The unused columns that say whose rows these are, such as one shop's name, with that name."""
    used = columns.used
    found = []
    for label in table.columns:
        column = table[label]
        if label in used or (kind := cells.kind_of(column)) not in ("text", "number"):
            continue
        if column.nunique(dropna=False) > 1 or dates.holds_dates(column):
            continue
        value = ids.as_text(column.iloc[0])
        is_name = kind == "text" or (value.isdecimal() and int(value) > 1)
        if names.is_owner(label) or (is_name and not names.is_remark(label)):
            found.append((label, value))
    return tuple(found)
