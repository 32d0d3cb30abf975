"""Which column of a table is what, as given or as the table shows."""

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from echocast import checks
from echocast.forecasting import cells, dates, time_parts

Label = str | int
_COUNTER_NAMES = {"time", "t", "ds", "step", "period", "year", "hour", "day", "week", "month"}
_COUNTER_NAMES |= {"index", "date", "timestamp", "quarter", "minute"}
_ID_NAMES = {"id", "series", "series_id", "unique_id", "item_id"}
_MOST_CATEGORIES = 200


@dataclass(frozen=True)
class Columns:
    time: Label
    targets: tuple[Label, ...]
    series: tuple[Label, ...]
    # Each covariate is a "number", a "boolean", a "flag" (true or blank) or a list of categories.
    exog: tuple[tuple[Label, str | list[str]], ...]
    numbered: bool  # the table had no times, so its rows are counted
    time_parts: tuple[Label, ...] = ()  # the columns that `time` is put together from


def as_table(name: str, value: Any) -> pd.DataFrame:
    """With whatever its index holds of names or times as columns too."""
    if isinstance(value, pd.Series):
        value = value.to_frame("value" if value.name is None else value.name)
    if not isinstance(value, pd.DataFrame):
        raise TypeError(
            f"{name} must be a pandas DataFrame or Series, got {checks.show(value)}. "
            "For an array, use pd.Series(values) or EchoStateNetwork."
        )
    table = value.set_axis([_label(column) for column in value.columns], axis=1)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{name} has two columns called {twice!r}. Rename one.")
    for at in reversed(range(value.index.nlevels)):
        level = value.index.get_level_values(at)
        if level.dtype.kind == "m":
            raise ValueError(
                f"{name} has an index of durations. Add a start time to make them dates."
            )
        is_named = level.name not in (None, "line")
        if is_named or (level.dtype.kind not in "iu" and dates.holds_dates(pd.Series(level))):
            label = _label(level.name) if is_named else "time"
            if label not in table.columns:
                table.insert(0, label, level)
                table.attrs["labels"] = [*table.attrs.get("labels", ()), label]
    return table


def find_columns(table: pd.DataFrame, time: Any, target: Any, exog: Any, series: Any) -> Columns:
    if table.empty:
        raise ValueError("The table has no rows. Give at least one time and value.")
    given = {"time": time, "target": target, "exog": exog, "series": series}
    roles = {role: [match(table, role, n) for n in _names(value)] for role, value in given.items()}
    taken = [label for labels in roles.values() for label in labels]
    if twice := [label for label in taken if taken.count(label) > 1]:
        raise ValueError(f"The column {twice[0]!r} is named twice. Give each column one role.")
    decimal = table.attrs.get("decimal")
    free = {c: cells.kind_of(table[c], decimal) for c in table.columns if c not in taken}

    times = roles["time"] or _find_time(table, free, needs_target=not roles["target"])
    if not roles["time"] and times and (parts := time_parts.find(free)):
        is_finer = len(table[parts].drop_duplicates()) > table[times[0]].nunique()
        times = parts if is_finer else times
    free = {label: kind for label, kind in free.items() if label not in times}
    ids = roles["series"] or (_find_ids(table, times, free) if times else [])
    targets = roles["target"] or [
        label
        for label, kind in free.items()
        if kind == "number" and label not in ids and not _is_label(table, label)
    ]
    if not targets:
        raise ValueError(
            f"No column of numbers to forecast among {checks.show(list(table.columns))}. "
            "Name it as the target."
        )
    covariates = tuple((label, _coding(table[label], decimal)) for label in roles["exog"])
    spare = next(name for name in ("time", "row", "row number") if name not in table.columns)
    pieces = tuple(times) if len(times) > 1 else ()
    label = times[0] if len(times) == 1 else spare
    return Columns(label, tuple(targets), tuple(ids), covariates, not times, pieces)


def match(table: pd.DataFrame, role: str, name: Hashable) -> Label:
    """The column of that name, or else the only one that differs in case or spaces."""
    if _label(name) in table.columns:
        return _label(name)
    alike = [label for label in table.columns if _plain(label) == _plain(name)]
    if len(alike) != 1:
        known = map(str, table.columns)
        raise ValueError(f"There is no {role} column {name!r}. {checks.suggest(name, known)}")
    return alike[0]


def _label(name: Any) -> Label:
    return int(name) if isinstance(name, int | np.integer) else str(name)


def _plain(name: Any) -> str:
    return str(name).strip().casefold()


def _names(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _find_time(table: pd.DataFrame, free: dict[Label, str], needs_target: bool) -> list[Label]:
    """The finest column of dates; or else a counter, by its name or by its even steps."""
    numbers = [label for label, kind in free.items() if kind == "number"]
    spare = [label for label in free if not (needs_target and numbers == [label])]
    if dated := [label for label in spare if dates.holds_dates(table[label])]:
        return [max(dated, key=lambda label: table[label].nunique())]
    named = [label for label in spare if _plain(label) in _COUNTER_NAMES]
    if named:
        return [max(named, key=lambda label: table[label].nunique())]
    return [label for label in spare if label in numbers and _counts(table[label])][:1]


def _counts(column: pd.Series) -> bool:
    """Whether it mostly goes up by 1, or always by the same step."""
    steps = np.diff(pd.to_numeric(column[:5000], errors="coerce").to_numpy(float, na_value=np.nan))
    is_even = len(steps) > 1 and steps[0] >= 1 and steps[0] % 1 == 0 and (steps == steps[0]).all()
    return bool(len(steps) and (is_even or (steps == 1).mean() > 0.8))


def _is_label(table: pd.DataFrame, label: Label) -> bool:
    """Whether a column of numbers only says which row this is."""
    is_index = label in table.attrs.get("labels", ()) or _plain(label).startswith("unnamed:")
    return (
        is_index or _plain(label) in _COUNTER_NAMES | _ID_NAMES or dates.holds_dates(table[label])
    )


def _find_ids(table: pd.DataFrame, times: list[Label], free: dict[Label, str]) -> list[Label]:
    """The fewest columns that tell apart the rows of one time, if times repeat throughout."""
    few = [
        label
        for label in free
        if table[label].nunique() <= len(table) / 2 and not table[label].hasnans
    ]
    few = [label for label in few if _plain(label) not in _COUNTER_NAMES]
    few.sort(key=lambda label: (_plain(label) not in _ID_NAMES, free[label] != "text"))
    if not (repeats := table.duplicated(times).sum()):
        return [label for label in few if _plain(label) in _ID_NAMES][:1]
    for ids in (list(c) for count in (1, 2, 3) for c in itertools.combinations(few[:8], count)):
        sizes = table.groupby(ids, observed=True).size()
        # Values that merely happen to differ make many small groups.
        is_plausible = len(sizes) <= min(len(table) / 2, 3 * table.groupby(times).size().max())
        if is_plausible and table.duplicated([*ids, *times]).sum() <= repeats / 20:
            return ids if repeats > len(table) / 500 or free[ids[0]] == "text" else []
    return []


def _coding(column: pd.Series, decimal: str | None) -> str | list[str]:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    kind = "text" if is_categorical else cells.kind_of(column, decimal)
    if kind == "empty":
        raise ValueError(f"The covariate {column.name!r} has no values. Leave it out of exog.")
    if kind != "text" and column.nunique() == 1:
        if column.hasnans and as_categories(column.dropna()).iloc[0] in ("1", "1.0", "true", "yes"):
            return "flag"
        checks.warn(
            f"The covariate {column.name!r} never changes, so nothing can be learned from it."
        )
    if kind != "text":
        return kind
    categories = sorted(set(as_categories(column).dropna()))
    if len(categories) > _MOST_CATEGORIES:
        raise ValueError(
            f"The covariate {column.name!r} has {len(categories):,} categories, and at most "
            f"{_MOST_CATEGORIES} are allowed. Group the rare ones, or leave it out of exog."
        )
    return categories


def as_categories(column: pd.Series) -> pd.Series:
    return column.astype("string").str.strip().str.casefold()
