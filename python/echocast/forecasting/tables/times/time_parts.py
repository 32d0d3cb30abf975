"""Times that are spread over several columns: year and week, or a date and a time of day."""

import numpy as np
import pandas as pd

from echocast._base.checks import Array
from echocast.forecasting.tables import cells, names
from echocast.forecasting.tables.columns import Label
from echocast.forecasting.tables.times import dates

_RANGES = {
    "year": (1000, 2999),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (0, 53),
    "day": (1, 31),
    "day of year": (1, 366),
    "weekday": (0, 7),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 59),
}
KINDS = (*_RANGES, "date", "time")
_DAYS = (("date",), ("year", "month", "day"), ("year", "day of year"))
_PERIODS = (("year", "week"), ("year", "month"), ("year", "quarter"))
_CLOCK = ("hour", "minute", "second")
_QUARTER = "[Qq][1-4]"
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?"


def holds(column: pd.Series, kind: str) -> bool:
    """Whether the column's numbers are whole, and within the range of that part of a time."""
    if kind not in _RANGES or cells.kind_of(column) != "number":
        return False
    values = pd.to_numeric(column.drop_duplicates(), errors="coerce").dropna()
    return bool(len(values) and (values.between(*_RANGES[kind]) & (values % 1 == 0)).all())


def may_divide(whole: pd.Series, part: pd.Series) -> bool:
    """Whether `part` may number the periods of a year, or the hours of a day."""
    numbers = pd.to_numeric(part.drop_duplicates(), errors="coerce")
    if holds(whole, "year"):
        if _spells(part, _QUARTER):
            return len(numbers) == 4
        return holds(part, "week") and len(numbers) == numbers.max() in (4, 12, 52, 53)
    is_hour = holds(part, "hour") and len(numbers) == 24
    return (is_hour or _spells(part, _TIME_OF_DAY)) and dates.holds_dates(whole)


def _spells(column: pd.Series, pattern: str) -> bool:
    return bool(column.head(100).astype(str).str.strip().str.fullmatch(pattern).all())


def find(table: pd.DataFrame, labels: list[Label]) -> list[Label]:
    """By their names and values, coarsest first. Empty unless there are several."""
    found = {label: kind for label in labels if (kind := _named_kind(table[label]))}
    themes = [names.other_words(label) for label in found]

    def rank(label: Label) -> tuple[bool, int]:
        """Of two years, the one called Year wins, or else sales_year beside sales_month."""
        return names.time_part(label) is not None, themes.count(names.other_words(label))

    by_kind = {found[label]: label for label in sorted(found, key=rank, reverse=True)[::-1]}
    if "day" in by_kind and "month" not in by_kind:
        by_kind.setdefault("day of year", by_kind["day"])
    kinds = next((list(each) for each in _DAYS if set(each) <= set(by_kind)), [])
    if kinds:
        kinds += ["time"] if "time" in by_kind else [kind for kind in _CLOCK if kind in by_kind]
    if len(kinds) < 2:
        kinds = next((list(each) for each in _PERIODS if set(each) <= set(by_kind)), [])
    return [by_kind[kind] for kind in kinds]


def _named_kind(column: pd.Series) -> str | None:
    """What the name says and the values allow, or what the values say on their own."""
    kind, words = names.time_part(column.name), names.time_words(column.name)
    if kind is None and len(words) == 1 and words <= {"year", "quarter", "month", "week"}:
        kind = next((each for each in words if holds(column, each)), None)  # as in order_year
    if kind and (holds(column, kind) or (kind == "year" and _spells(column, r"\d\d"))):
        return kind
    is_text = cells.kind_of(column) == "text"
    if is_text:
        if kind != "time" and dates.holds_dates(column):
            return "date"
        may_be_part = words or len(str(column.name)) <= 2
        if may_be_part and _spells(column, _QUARTER):
            return "quarter"
        if cells.month_number(str(column.iloc[0])):
            months = {cells.month_number(str(cell)) for cell in column.drop_duplicates().head(13)}
            if all(months) and (may_be_part or len(months) == 12):
                return "month"
    if words & {"time", "hour"} and (column.dtype.kind == "m" or _spells(column, _TIME_OF_DAY)):
        return "time"
    if kind in ("date", "day") and dates.holds_dates(column):
        return "date"
    if kind == "time" and holds(column, "hour"):
        return "hour"
    if kind == "time" and _spells(column, r"([01]?\d|2[0-4])?[0-5]?[05]"):  # such as 1830
        return kind
    if kind == "day" and holds(column, "day of year"):
        return "day of year"
    if not is_text or dates.holds_dates(column):
        return None
    if kind in ("time", "hour"):
        return "time"
    return kind if kind in ("month", "quarter", "week") else None


def kinds_of(parts: list[pd.Series]) -> tuple[str, ...]:
    """What each column is: by its name, or else the coarsest part that is left and that it fits."""
    kinds: list[str] = []
    for part in parts:
        if {"date", "day", "day of year"} & set(kinds):
            left = [kind for kind in _CLOCK if kind not in kinds]
        else:
            left = (
                ["day"] if "month" in kinds else ["year", "quarter", "month", "week", "day of year"]
            )
        kind = _named_kind(part) or next((each for each in left if holds(part, each)), None)
        if kind is None and dates.holds_dates(part):
            kind = "date"
        kinds.append(kind or ("month" if "year" in kinds[-1:] else "time"))
    return tuple("day of year" if k == "day" and "month" not in kinds else k for k in kinds)


def read(
    parts: list[pd.Series],
    kinds: tuple[str, ...],
    dayfirst: bool | None,
    usual: str | None,
    zone: str | None,
) -> tuple[pd.Series, str | None]:
    """The times, and the format of the date column if there is one."""
    by_kind = dict(zip(kinds, parts, strict=True))
    day = tuple(kind for kind in KINDS if kind in by_kind and kind not in (*_CLOCK, "time"))
    if day not in (*_DAYS, *_PERIODS) or len(by_kind) < len(parts):
        raise ValueError(
            f"{[part.name for part in parts]} do not make dates. Name one time column, or a year "
            "and a month, week or quarter, or a date and a time of day."
        )
    for part in parts:
        dates.refuse_missing(part, part.isna().to_numpy())
    times, spelling = (
        dates.read(by_kind["date"], dayfirst, usual=usual, zone=zone)
        if "date" in by_kind
        else (_first_days(by_kind, day), None)
    )
    if times.dtype.kind != "M":
        raise ValueError(f"{times.name!r} holds no dates. Name one time column.")
    if "time" in by_kind and by_kind["time"].dtype.kind == "m":
        return times + by_kind["time"].to_numpy(), spelling
    if "time" in by_kind:
        clock = by_kind["time"].astype("string").str.strip()
        clock = clock.mask(clock.str.isdecimal(), clock.str.zfill(4))
        joined = times.dt.strftime("%Y-%m-%d ") + clock.to_numpy(object)
        return dates.read(joined.rename(clock.name), zone=zone)[0], spelling
    for kind in _CLOCK:
        if kind in by_kind:
            times = times + pd.to_timedelta(_numbers(by_kind[kind], kind).to_numpy(), kind)
    return times, spelling


def _first_days(by_kind: dict[str, pd.Series], kinds: tuple[str, ...]) -> pd.Series:
    fields = {kind: _numbers(by_kind[kind], kind).to_numpy() for kind in kinds}
    year, last = fields["year"], by_kind[kinds[-1]]
    _refuse_fiscal_years(year, fields[kinds[1]], by_kind["year"])
    if "week" in fields:
        digits, spelling = 100 * year + fields["week"], "%G%V"
    elif "day of year" in fields:
        digits, spelling = 1000 * year + fields["day of year"], "%Y%j"
    else:
        month = fields["month"] if "month" in fields else 3 * fields["quarter"] - 2
        digits, spelling = 10_000 * year + 100 * month + fields.get("day", 1), "%Y%m%d"
    codes, distinct = pd.factorize(digits)
    times = dates.from_numbers(distinct, spelling)[codes]
    calendar = "ISO year" if "week" in fields else "calendar"
    problem = f"which that {calendar} does not have. Correct it, or give one column of dates."
    cells.refuse(last, times.isna(), problem)
    return pd.Series(times, last.index, name=by_kind["year"].name)


def _refuse_fiscal_years(years: Array, periods: Array, column: pd.Series) -> None:
    """In rows whose periods run on, the year must change where they start again."""
    new_year, steps = np.diff(years) == 1, np.diff(periods)
    starts_again = (steps < 0) & (periods[1:] == 1)
    if len(steps) and ((steps == 0) | (steps == 1) | starts_again).mean() > 0.9:
        problem = "which begins a year in the midst of one, as a fiscal year does. Give dates."
        cells.refuse(
            column, np.append(False, new_year & (steps == 1)) & starts_again.any(), problem
        )


def _numbers(column: pd.Series, kind: str) -> pd.Series:
    """Also from a month's name, and from Q1 or W05."""
    codes, texts = cells.distinct(column)
    plain = [cells.month_number(text) or text.upper().lstrip("QKWM ") for text in texts]
    values = pd.to_numeric(pd.Series(plain, dtype=object), errors="coerce").iloc[codes]
    if kind == "year":
        values = values.mask(values < 100, values + np.where(values < 69, 2000, 1900))
    is_valid = values.between(*_RANGES[kind]) & (values % 1 == 0)
    problem = f"which is no {kind}. Correct it, or give one column of dates."
    cells.refuse(column, ~is_valid.to_numpy(), problem)
    return values.astype("int64")
