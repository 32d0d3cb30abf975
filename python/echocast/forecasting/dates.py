"""Turns a time column into dates or a counter, and tells such a column from measurements."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from echocast.checks import Array
from echocast.forecasting import cells, spellings

_DIGIT_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DOTTED_MONTH = re.compile(r"(0[1-9]|1[0-2])\.(19|20)\d\d|(19|20)\d\d\.(0[1-9]|1[0-2])")
_TIME_WORDS = {"date", "datum", "datetime", "time", "timestamp", "month", "week", "day"}
_SERIAL_DAYS = (10_000, 73_050)  # 1927 to 2099, in a spreadsheet's days since 1899-12-30
_SERIAL_DAY_OF_1970 = 25_569
_UNIX_SECONDS = (1e8, 4.1e9)  # 1973 to 2099
_MOST = 0.8  # of a column, for the rest to count as bad cells


def as_times(
    column: pd.Series, dayfirst: bool | None = None, groups: pd.Series | None = None
) -> pd.Series:
    """Datetimes, or int64 for a counter. `groups` holds the series ids of a long table."""
    cells.refuse(column, column.isna().to_numpy(), "but needs a time. Fill it or remove the row.")
    column = _unboxed(column)
    if column.dtype.kind == "M":
        return column
    if len(column) and not _holds_numbers(column):
        return spellings.read(column, dayfirst, groups)
    codes, values = pd.factorize(_exact_numbers(column))
    times = _from_digits(values, column.name)
    if times is None:
        times = _from_elapsed(values, column.name)
    if times is not None:
        cells.refuse(column, times.isna()[codes], "which is not a date as the others are. Fix it.")
        return pd.Series(times[codes], column.index, name=column.name)
    problem = "which is not a date or a whole number. Write dates like 2024-01-31, or count steps."
    cells.refuse(column, ((values % 1 != 0) | (np.abs(values) >= 2.0**63))[codes], problem)
    return pd.Series(values.astype(np.int64)[codes], column.index, name=column.name)


def holds_dates(column: pd.Series) -> bool:
    """Whether the first values are calendar dates, rather than a counter or measurements."""
    sample = _unboxed(column.head(20_000).dropna().drop_duplicates().head(100))
    if sample.empty or sample.dtype.kind == "M":
        return not sample.empty
    if not _holds_numbers(sample):
        texts = [text for text in cells.distinct(sample)[1] if not cells.is_missing(text)]
        return sum(map(spellings.is_date, texts)) > len(texts) / 2
    try:
        values = _exact_numbers(sample[sample.astype(str).str.strip().map(cells.is_number)])
    except ValueError:
        return False
    values = values.astype(float)
    if _from_digits(values, column.name) is not None:
        return True
    if len(values) < 2 or _from_elapsed(values, column.name) is None:
        return False
    steps = np.diff(values)
    ordered = max(np.mean(steps > 0), np.mean(steps < 0)) >= _MOST
    # A population is large and ordered too, but does not grow by a fixed step or by whole hours.
    regular = np.mean(steps == np.median(steps)) >= _MOST and abs(np.median(steps)) > 1
    return bool(ordered and (_time_words(column.name) or regular or (steps % 3600 == 0).all()))


def _unboxed(column: pd.Series) -> pd.Series:
    """The column with a plain dtype, if it holds objects, categories, Arrow dates or periods."""
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype | pd.ArrowDtype):
        column = column.astype(object).infer_objects()
    return column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return True
    return cells.kind_of(column) == "number" and not holds_dotted_months(column.head(100))


def holds_dotted_months(column: Iterable[object]) -> bool:
    """Whether the cells are like 01.2024 or 2024.01, which pass for numbers."""
    return all(_DOTTED_MONTH.fullmatch(str(cell)) for cell in column)


def _exact_numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "iu":
        return column.to_numpy()
    if column.dtype.kind != "f":
        codes, texts = cells.distinct(column)
        if all(text.isdecimal() and len(text) <= 19 for text in texts):  # floats stop at 2^53
            return np.array([int(text) for text in texts], np.uint64)[codes]
    values = cells.as_numbers(column, column.attrs.get("decimal")).to_numpy()
    cells.refuse(column, np.isnan(values), "but needs a time. Fill it or remove the row.")
    return values


def _time_words(name: object) -> set[str]:
    """The words of a column's name that speak of time. "Holiday" and "monthly" have none."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))
    return {word.lower().removesuffix("s") for word in words} & _TIME_WORDS


def _is_run(values: Array) -> bool:
    return bool((np.diff(np.sort(values)) == 1).all())


def _from_digits(values: Array, name: object) -> pd.DatetimeIndex | None:
    """Numbers such as 20240131 as dates, with NaT for a few that are not valid."""
    if not len(values) or (values % 1 != 0).any():
        return None
    digits = len(f"{np.median(values):.0f}")
    if digits not in _DIGIT_FORMATS:
        return None
    years = values // 10 ** (digits - 4)
    # Unix seconds of this decade begin with 17 or 18.
    plausible = (years >= (1700 if digits <= 8 else 1900)) & (years < 2200)
    if plausible.mean() < _MOST:
        return None
    texts = np.where(plausible, values, 0).astype(np.int64).astype(str)
    times = pd.to_datetime(texts, format=_DIGIT_FORMATS[digits], errors="coerce").as_unit("us")
    valid = times.notna().mean()
    if _is_run(values):
        return times if valid == 1 and (digits == 8 or _time_words(name) - {"week"}) else None
    return times if valid >= (_MOST if digits == 8 else 1) else None


def _from_elapsed(values: Array, name: object) -> pd.DatetimeIndex | None:
    """Unix seconds or milliseconds, or a spreadsheet's serial days, as dates."""
    if not len(values):
        return None
    low, high = values.min(), values.max()
    for per_second in (1, 1000):
        if _UNIX_SECONDS[0] <= low / per_second and high / per_second <= _UNIX_SECONDS[1]:
            microseconds = np.round(values * (1e6 / per_second)).astype(np.int64)
            return pd.DatetimeIndex(microseconds.astype("M8[us]"), tz="UTC")
    words = _time_words(name)
    if not words or low < _SERIAL_DAYS[0] or high > _SERIAL_DAYS[1]:
        return None
    if not words & {"date", "datum", "datetime"}:
        counts_periods = words <= {"month", "week"} and _is_run(values)
        if counts_periods or (low % 1000 in (0, 1) and (values % 1 == 0).all()):
            return None
    seconds = np.round((values.astype(float) - _SERIAL_DAY_OF_1970) * 86_400).astype(np.int64)
    return pd.DatetimeIndex(seconds.astype("M8[s]")).as_unit("us")
