"""Turns a time column into dates or a counter, and tells such a column from measurements."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from echocast._base.checks import Array
from echocast.forecasting.tables import cells, names
from echocast.forecasting.tables.times import spellings

# The formats of numbers such as 20240131, each with its count of digits. %q is a quarter.
_DIGITS = {
    "%Y%m": 6,
    "%G%V": 6,
    "%Y%q": 5,
    "%Y%j": 7,
    "%Y%m%d": 8,
    "%Y%m%d%H": 10,
    "%Y%m%d%H%M": 12,
    "%Y%m%d%H%M%S": 14,
}
_A_SECOND = {"unix seconds": 1, "unix milliseconds": 1000}
_SERIAL, _COUNTER = "serial days", "counter"
FORMATS = (*spellings.FORMATS, *_DIGITS, *_A_SECOND, _SERIAL, _COUNTER)

_DOTTED_MONTH = re.compile(r"(0[1-9]|1[0-2])\.(19|20)\d\d|(19|20)\d\d\.(0[1-9]|1[0-2])")
SPLIT_YEAR = re.compile(r"(?:F?Y ?)?([12]\d{3})(?: ?[-/–] ?(\d\d|\d{4}))?", re.IGNORECASE)
_SERIAL_DAYS = (10_000, 73_050)  # 1927 to 2099, in a spreadsheet's days since 1899-12-30
_SERIAL_DAY_OF_1970 = 25_569
_UNIX_SECONDS = (1e8, 4.1e9)  # 1973 to 2099
_MOST = 0.8  # of a column, for the rest to count as bad cells


def read(
    column: pd.Series,
    dayfirst: bool | None = None,
    series: Array | None = None,
    usual: str | None = None,
    zone: str | None = None,
) -> tuple[pd.Series, str | None]:
    """Datetimes, or int64 for a counter, and the one of `FORMATS` that they were in.

    `series` numbers the series of each row. `usual` is the format of an earlier table, which a
    few rows may not show.
    """
    refuse_missing(column, column.isna().to_numpy())
    column = _unboxed(column)
    if column.dtype.kind == "M":
        return column, None
    if column.dtype.kind == "m":
        raise ValueError(f"Column {column.name!r} holds durations. Add a start time to make dates.")
    if not _holds_numbers(column):
        if usual in (None, _COUNTER) and (years := _split_years(column, usual)) is not None:
            return years, _COUNTER
        series = np.zeros(len(column), int) if series is None else series
        return spellings.read(column, dayfirst, series, usual, zone)
    codes, values = pd.factorize(_exact_numbers(column))
    spelling = _format_of(values, column.name, usual)
    if spelling == _COUNTER:
        if usual is None and _may_be_short_dates(values, column.name):
            problem = "which may be a date in an unknown order. Write dates like 2024-01-31."
            cells.refuse(column, np.ones(len(column), bool), problem)
        problem = (
            "which is not a date or a whole number. Write dates like 2024-01-31, or count steps."
        )
        cells.refuse(column, ((values % 1 != 0) | (np.abs(values) >= 2.0**63))[codes], problem)
        return pd.Series(values.astype(np.int64)[codes], column.index, name=column.name), spelling
    times = from_numbers(values, spelling)
    cells.refuse(column, times.isna()[codes], "which is not a date as the others are. Fix it.")
    return pd.Series(times[codes], column.index, name=column.name), spelling


def refuse_missing(column: pd.Series, is_missing: Array) -> None:
    cells.refuse(column, is_missing, "but needs a time. Fill it or remove the row.")


def holds_dates(column: pd.Series) -> bool:
    """Whether the first values are calendar times, rather than a counter or measurements."""
    sample = _sample(column)
    if sample.empty or sample.dtype.kind in "Mm":
        return not sample.empty and sample.dtype.kind == "M"
    if not _holds_numbers(sample):
        texts = [text for text in cells.distinct(sample)[1] if not cells.is_missing(text)]
        return 2 * sum(map(spellings.is_date, texts)) > len(texts) or (
            _split_years(sample, None) is not None
        )
    try:
        values = _exact_numbers(sample[sample.astype(str).str.strip().map(cells.is_number)])
    except ValueError:
        return False
    spelling = _format_of(values := values.astype(float), column.name, None)
    if spelling == _COUNTER or len(values) < 2:
        return spelling == "%Y%m%d"
    steps = np.diff(values)
    is_ordered = max(np.mean(steps > 0), np.mean(steps < 0)) >= _MOST
    if spelling in _DIGITS:
        return bool(_DIGITS[spelling] >= 8 or is_ordered or names.time_words(column.name))
    # A population is large and ordered too, but does not grow by a fixed step or by whole hours.
    is_regular = np.mean(steps == np.median(steps)) >= _MOST and abs(np.median(steps)) > 1
    in_hours = (steps % 3600 == 0).all()
    return bool(is_ordered and (names.time_words(column.name) or is_regular or in_hours))


def holds_days(column: pd.Series) -> bool:
    """Whether the column holds numbers such as 20240131, which no measurement keeps to."""
    values = pd.to_numeric(_sample(column), errors="coerce").to_numpy(float, na_value=np.nan)
    return _fits(values, "%Y%m%d") and not from_numbers(values, "%Y%m%d").hasnans


def resembles_times(column: pd.Series) -> bool:
    """Whether the column may hold times that `read` does not understand."""
    sample = _sample(column)
    if sample.dtype.kind == "m":
        return True
    if len(sample) < 3 or cells.kind_of(sample) != "text":
        return False
    return 2 * sum(spellings.resembles_time(str(cell)) for cell in sample) > len(sample)


def holds_dotted_months(column: Iterable[object]) -> bool:
    """Whether the cells are like 01.2024 or 2024.01, which pass for numbers."""
    return all(_DOTTED_MONTH.fullmatch(str(cell)) for cell in column)


def _sample(column: pd.Series) -> pd.Series:
    return _unboxed(column.head(20_000).dropna().drop_duplicates().head(100))


def _unboxed(column: pd.Series) -> pd.Series:
    """The column with a plain dtype, if it holds objects, categories, Arrow dates or periods."""
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype | pd.ArrowDtype):
        column = column.astype(object).infer_objects()
    return column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return True
    head = column.head(100)
    has_words = head.astype(str).str.contains(r"[^\W\d]{2}").mean() > 0.5
    return cells.kind_of(column) == "number" and not has_words and not holds_dotted_months(head)


def _split_years(column: pd.Series, usual: str | None) -> pd.Series | None:
    """The first year of each, if all are like 2019/20 or FY2019. A lone 2011/12 is a month."""
    codes, texts = cells.distinct(column)
    years = []
    for text in texts:
        found = SPLIT_YEAR.fullmatch(text)
        if not found or (found[2] and int(found[2]) % 100 != (int(found[1]) + 1) % 100):
            return None
        years.append(int(found[1]))
    if usual is None and len(texts) == 1 and spellings.is_date(texts[0]):
        return None
    return pd.Series(np.array(years, np.int64)[codes], column.index, name=column.name)


def _exact_numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "iu":
        return column.to_numpy(f"{column.dtype.kind}8")
    if column.dtype.kind != "f":
        codes, texts = cells.distinct(column)
        if all(text.isdecimal() and len(text) <= 19 for text in texts):  # floats stop at 2^53
            return np.array([int(text) for text in texts], np.uint64)[codes]
    values = cells.as_numbers(column, column.attrs.get("decimal")).to_numpy()
    refuse_missing(column, np.isnan(values))
    return values


def _format_of(values: Array, name: object, usual: str | None) -> str:
    """Of different numbers."""
    if not len(values):
        return _COUNTER
    if usual == _COUNTER or (usual in (*_DIGITS, *_A_SECOND, _SERIAL) and _fits(values, usual)):
        return str(usual)
    words = names.time_words(name)
    is_run = bool((np.diff(np.sort(values)) == 1).all())
    for spelling in _DIGITS:
        if (spelling == "%Y%m" and "week" in words) or not _fits(values, spelling):
            continue
        valid = from_numbers(values, spelling).notna().mean()
        if spelling == "%Y%m%d" and valid >= (1 if is_run else _MOST):
            return spelling
        # Quarters and days of the year look like any number, until a new year shows.
        is_telling = spelling not in ("%Y%q", "%Y%j") or (len(values) > 4 and not is_run)
        if valid == 1 and is_telling and not (is_run and names.is_counter(name)):
            return spelling
        if spelling == "%G%V" and valid >= _MOST and not is_run and len(values) > 53:
            return spelling  # so that a week 0, or a 53rd of a short year, is named
    for spelling in _A_SECOND:
        if _fits(values, spelling):
            return spelling
    if "date" in words and _fits(values, _SERIAL):
        return _SERIAL
    counts_periods = words <= {"month", "week"} and is_run
    counts_from_round = values.min() % 1000 in (0, 1) and (values % 1 == 0).all()
    if words & {"time", "timestamp", "month", "week", "day"} and _fits(values, _SERIAL):
        return _COUNTER if counts_periods or counts_from_round else _SERIAL
    return _COUNTER


def _may_be_short_dates(values: Array, name: object) -> bool:
    """Such as 240331 or 31032024, which would count on to 32."""
    if not len(values) or values.min() < 10_000 or values.max() >= 10**8:
        return False
    as_days = spellings.parsed(values.astype(np.int64).astype(str), "%y%m%d")
    return "date" in names.time_words(name) or (
        np.ptp(values) > 2 * len(values) > 20 and values.min() >= 10**5 and not as_days.hasnans
    )


def _fits(values: Array, spelling: str | None) -> bool:
    """Whether the numbers are of the size that the format gives."""
    if spelling in _DIGITS:
        # Unix seconds of this decade begin with 17 or 18.
        years, first = values // 10 ** (_DIGITS[spelling] - 4), 1900
        if spelling in ("%Y%m", "%Y%m%d"):
            first = 1700
        return bool((values % 1 == 0).all() and ((years >= first) & (years < 2200)).mean() >= _MOST)
    low, high = _SERIAL_DAYS
    if spelling in _A_SECOND:
        low, high = (int(bound * _A_SECOND[spelling]) for bound in _UNIX_SECONDS)
    return bool(low <= values.min() and values.max() <= high)


def from_numbers(values: Array, spelling: str) -> pd.DatetimeIndex:
    """NaT for a number that is not valid."""
    if spelling in _A_SECOND:
        microseconds = np.round(values * (1e6 / _A_SECOND[spelling])).astype(np.int64)
        return pd.DatetimeIndex(microseconds.astype("M8[us]"), tz="UTC")
    if spelling == _SERIAL:
        seconds = np.round((values.astype(float) - _SERIAL_DAY_OF_1970) * 86_400).astype(np.int64)
        return pd.DatetimeIndex(seconds.astype("M8[s]")).as_unit("us")
    has_length = (values >= 10 ** (_DIGITS[spelling] - 1)) & (values < 10 ** _DIGITS[spelling])
    digits = np.where(has_length, values, 0).astype(np.int64)
    if spelling == "%G%V":
        digits, spelling = 10 * digits + 1, "%G%V%u"
    elif spelling == "%Y%q":
        digits, spelling = digits // 10 * 100 + 3 * (digits % 10) - 2, "%Y%m"
    texts = digits.astype(str)
    times = spellings.parsed(texts, spelling)
    # The parser also takes fields of one digit, and days past the end of the year.
    return times.where(times.strftime(spelling) == texts)
