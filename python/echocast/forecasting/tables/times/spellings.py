"""Reads dates and times from text. One format must explain the whole column."""

import contextlib
import datetime as dt
import re

import numpy as np
import pandas as pd

from echocast._base.checks import Array, show
from echocast.forecasting.tables import cells
from echocast.forecasting.tables.times import zones

# Each separator is a format of its own: a mix of them is the trace of a spreadsheet that has
# swapped day and month in some rows. `_plain_day` writes a month's name as M and its number.
FORMATS = (
    *(
        mark.join(f"%{field}" for field in order)
        for order in ("Ymd", "dmY", "mdY", "dmy", "mdy", "Ym", "mY")
        for mark in "-/."
    ),
    *("%y-%m-%d", "%y/%m/%d", "%Y%m%d", "%Y年%m月%d日", "%Y年%m月", "%G W%V %u"),
    *("%d M%m %Y", "%d M%m %y", "M%m %d %Y", "M%m %d %y", "%Y M%m %d"),
    *("M%m %Y", "M%m %y", "%Y M%m"),
)
_SHAPES = {spelling: re.sub(r"(%.)+", "9", spelling) for spelling in FORMATS}
_WEEKDAY = re.compile(r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ")
_DAY_CLOCK_ZONE = re.compile(
    r"(.{0,40}?)(?:(?:,? {1,3}|(?<=\d)T)"
    r"(\d\d?(?::\d\d){0,2}(?:[.,]\d+)? ?[AP]M|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
    r"|(?:(?<=T)|(?<=\d{4}-\d\d-\d\d ))(?:\d\d){1,2}|(?<=T)\d{6}(?:[.,]\d+)?)"
    r" ?(Z|UTC|[A-Z]{2,4}T|(?:UTC|GMT)?[+-](?:[01]?\d|2[0-3])(?::?[0-5]\d)?)?)?"
)
_CLOCK = re.compile(r"(\d\d?):?(\d\d)?:?(\d\d(?:[.,]\d+)?)? ?([AP]M)?")
_TIME_LIKE = re.compile(
    r"\d:\d\d|\d[-/._]\d\d?[-/._]\d|^\d\d?[-/.]\d\d?\.?$"
    r"|\b(19|20)\d\d(\W+\w|[A-Z])|\w\W+(19|20)\d\d\b"
    r"|^\d[QH]\d\d|^(DAY|WEEK|WK?|KW|MONTH|QUARTER|YEAR|PERIOD)\W*\d|\bM\d+ \d|\d M\d"
)


def is_date(text: str) -> bool:
    """Whether some format explains this one cell."""
    day = _plain_day(_split(text)[0])
    for spelling in _formats_for(day):
        with contextlib.suppress(ValueError):
            return bool(dt.datetime.strptime(day, spelling))
    return False


def resembles_time(text: str) -> bool:
    """Whether the cell may be a time in a spelling that is not known here."""
    return any(_TIME_LIKE.search(each) for each in (text.upper(), _plain_day(text.upper())))


def puts_day_first(spelling: str | None) -> bool | None:
    """None for a format that leaves no doubt about the order of day and month."""
    found = re.match(r"%([dm])[-/.]%[dm]", spelling or "")
    return found[1] == "d" if found else None


def read(
    column: pd.Series,
    dayfirst: bool | None,
    series: Array,
    usual: str | None = None,
    zone: str | None = None,
) -> tuple[pd.Series, str | None]:
    """The times, and their format if they show it.

    `series` numbers the series of each row. `usual` is taken if it explains all the days.
    """
    codes, texts = cells.distinct(column)
    parts = np.array([_split(text) for text in texts], object)
    (day_of, days), (clock_of, clocks), (zone_of, marks) = (
        (of[codes], values) for of, values in map(pd.factorize, parts.T)
    )
    readings = _readings(column, day_of, [_plain_day(day) for day in days])
    since_midnight = np.array([_clock(text) for text in clocks], "m8[us]")[clock_of]
    cells.refuse(column, np.isnat(since_midnight), "which is no time of day. Correct the cell.")
    readings = {spelling: dates[day_of] + since_midnight for spelling, dates in readings.items()}
    if usual in readings:
        readings = {usual: readings[usual]}
    chosen = _choose(
        column, readings, puts_day_first(usual) if dayfirst is None else dayfirst, series
    )
    times = pd.Series(readings[chosen[0]], column.index, name=column.name)
    spelling = chosen[0] if len(chosen) == 1 else None

    zoned = (marks != "")[zone_of]
    if not zoned.any():
        return times, spelling
    east = zones.offsets(list(marks), times, zone)[zone_of]
    last = east[zoned][-1]
    # A bare date is midnight in the column's offset, provided that there is only one.
    unknown = ~zoned & ((clocks != "")[clock_of] | (east[zoned] != last).any())
    cells.refuse(column, unknown, "which lacks the UTC offset that other rows have. Add it.")
    return zones.with_offsets(times, np.where(zoned, east, last), zone), spelling


def _split(text: str) -> tuple[str, ...]:
    found = _DAY_CLOCK_ZONE.fullmatch(text.upper().replace("\u202f", " ").replace("\xa0", " "))
    return found.groups("") if found else (text.upper(), "", "")


def _plain_day(text: str) -> str:
    """With the words of a date, its quarter or its week written as `FORMATS` has them."""
    text = _WEEKDAY.sub("", text)
    if not re.search("[A-Z]", text):
        return text
    if week := re.fullmatch(r"(\d{4})\W{0,2}K?W ?(\d\d?)(?:-?([1-7]))?", text):
        return f"{week[1]} W{week[2]} {week[3] or 1}"
    words = re.findall(r"[QM]\d\d?\b|\d+|[^\W\d]+", re.sub(r"(?<=\d)(ST|ND|RD|TH)\b", "", text))
    for at, word in enumerate(words):
        if re.fullmatch("Q[1-4]", word):
            words[at] = f"M{3 * int(word[1]) - 2}"
        elif month := cells.month_number(word):
            words[at] = f"M{month}"
    return " ".join(words)


def _formats_for(day: str) -> list[str]:
    shape = re.sub(r"\d+", "9", day)
    formats = [spelling for spelling in FORMATS if _SHAPES[spelling] == shape]
    # These two are only written with all their digits.
    return [each for each in formats if len(day) == 8 or not each.startswith(("%y", "%Y%m"))]


def _clock(text: str) -> int | None:
    """Microseconds since midnight. 24:00 is the end of the day."""
    if not (found := _CLOCK.fullmatch(text or "0")):
        return None
    hour, minute, second = (float(part.replace(",", ".")) for part in found.groups("0")[:3])
    if minute >= 60 or second >= 60 or (hour, minute, second) > (24, 0, 0):
        return None
    if found[4]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if found[4] == "PM" else 0)
    return round((3600 * hour + 60 * minute + second) * 1e6)


def _readings(column: pd.Series, day_of: Array, days: list[str]) -> dict[str, Array]:
    """The dates under each format that explains every day."""
    likely = {each for day in days[:: len(days) // 20 + 1] for each in _formats_for(day)}
    tried = {spelling: parsed(days, spelling) for spelling in FORMATS if spelling in likely} or {
        FORMATS[0]: parsed(days, FORMATS[0])
    }
    unread = min((dates.isna() for dates in tried.values()), key=np.sum)
    problem = (
        "which is not a known spelling of a date. Write it like 2024-01-31 or 2024-01-31 18:30."
    )
    if not unread.all():
        example = show(column.iloc[np.argmin(unread[day_of])])
        problem = f"which is not a date spelled like {example}. Correct or remove the row."
    cells.refuse(column, unread[day_of], problem)
    return {
        spelling: (_in_century(dates) if "%y" in spelling else dates).to_numpy()
        for spelling, dates in tried.items()
        if not dates.hasnans
    }


def parsed(texts: list[str] | Array, spelling: str) -> pd.DatetimeIndex:
    """NaT for a text that the format does not explain."""
    return pd.to_datetime(texts, format=spelling, errors="coerce").as_unit("us")


def _in_century(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Two-digit years as one unbroken span. A fixed pivot would put 68 a century after 69."""
    century = pd.DateOffset(years=100)
    dates = dates.where(dates.year >= 2000, dates + century)
    years = np.unique(dates.year)
    first = years[np.argmax(np.diff(years, prepend=years[-1] - 100))]
    if first == years[0] and first <= dt.date.today().year + 10:
        return dates
    return dates.where(dates.year < first, dates - century)


def _choose(
    column: pd.Series, readings: dict[str, Array], dayfirst: bool | None, series: Array
) -> list[str]:
    """The formats that the order of day and month, or else the spacing, leaves. They all agree."""
    if "M%m %y" in readings:
        seen = pd.DatetimeIndex(pd.unique(readings["M%m %y"]))
        if (seen.year % 100 <= 31).all() and 2 * sum(np.diff(seen.month) == 0) > len(seen):
            problem = "whose number may be a day or a year. Write years with four digits."
            cells.refuse(column, np.ones(len(column), bool), problem)
    left = list(readings)
    rare = next((each for each in left if each.startswith("%y")), None)
    if rare and len(left) > 1:  # 24/01/31 is year first only if the order of rows says so
        ordered = [each for each in left if _is_ordered(readings[each], series)]
        if ordered == [rare] and not dayfirst:
            return ordered
        if rare not in ordered or "/" in rare:
            left.remove(rare)
    if dayfirst is not None:
        left = [each for each in left if puts_day_first(each) == dayfirst] or left
    differs = np.any([readings[each] != readings[left[0]] for each in left], axis=0)
    if not differs.any():
        return left
    even = [each for each in left if _is_even(readings[each], series)]
    if not even or any((readings[each] != readings[even[0]]).any() for each in even):
        problem = "whose day may come before or after its month. Give --dayfirst or --monthfirst"
        cells.refuse(column, np.asarray(differs), f"{problem} (dayfirst= in Python).")
    return even


def _is_ordered(times: Array, series: Array) -> bool:
    steps = pd.Series(times).groupby(series).diff().dropna()
    return bool((steps >= pd.Timedelta(0)).all() or (steps <= pd.Timedelta(0)).all())


def _is_even(times: Array, series: Array) -> bool:
    """Whether every series advances by the same duration or the same number of months."""
    table = pd.DataFrame({"series": series, "time": times}).drop_duplicates().sort_values("time")
    table["month"] = 12 * table["time"].dt.year + table["time"].dt.month
    steps = table.groupby("series").diff().nunique()
    return bool(steps["time"] <= 1 or (steps["month"] == 1 and table["time"].dt.day.nunique() == 1))
