"""Reads dates and times from text. One spelling must explain the whole column."""

import datetime as dt
import re

import numpy as np
import pandas as pd

from echocast.checks import Array, show
from echocast.forecasting import cells

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_FIELDS = {
    "Y": r"(?P<year>[12]\d{3})",
    "y": r"(?P<year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "n": r"(?P<month>\d\d)",
    "d": r"(?P<day>\d\d?)(?:ST|ND|RD|TH)?",
    "e": r"(?P<day>\d\d)",
    "b": rf"(?P<name>{'|'.join(_MONTHS)})(?:R?UARY|CH|IL|E|Y|UST|T|T?EMBER|OBER)?",
    "q": r"(?P<quarter>[1-4])",
    "w": r"(?P<week>\d\d?)(?:-?(?P<weekday>[1-7]))?",
    "_": r"[-/., ]{0,2}",
    "~": r"[-/., ]{1,2}",
    ".": r"\. ?",
}
# Each separator is a layout of its own: a mix of them is the trace of a spreadsheet that has
# swapped day and month in some rows.
_LAYOUTS = {
    layout: re.compile(
        r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?"
        + "".join(_FIELDS.get(letter, letter) for letter in layout)
    )
    for layout in (
        *(mark.join(order) for order in ("Ymd", "dmY", "mdY", "dmy", "mdy") for mark in "-/."),
        *("y-n-e", "y/n/e", "Yne", "Y-m", "Y/m", "Y.n", "m-Y", "m/Y", "n.Y", "Y_Mm", "Y年m月d日"),
        *("d_b_Y", "d_b_y", "b_d~Y", "b_d~y", "Y_b_d", "b_Y", "b_y", "Y_b", "Y_Qq", "Qq_Y", "Y_Ww"),
    )
}
_DAY_CLOCK_OFFSET = re.compile(
    r"(.{0,40}?)(?:(?:,? {1,3}|(?<=\d)T)"
    r"(\d\d?(?::\d\d){0,2}(?:[.,]\d+)? ?[AP]M|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
    r"|(?:(?<=T)|(?<=\d{4}-\d\d-\d\d ))(?:\d\d){1,2}|(?<=T)\d{6}(?:[.,]\d+)?)"
    r" ?(Z|UTC|GMT|(?:UTC|GMT)?[+-](?:[01]?\d|2[0-3])(?::?[0-5]\d)?)?)?"
)
_CLOCK = re.compile(r"(\d\d?):?(\d\d)?:?(\d\d(?:[.,]\d+)?)? ?([AP]M)?")
_OFFSET = re.compile(r"([+-])(\d\d??):?(\d\d)?$")


def is_date(text: str) -> bool:
    """Whether some spelling explains this one cell."""
    day = _split(text)[0]
    return any(_day(layout, day) for layout in _LAYOUTS)


def read(column: pd.Series, dayfirst: bool | None, groups: pd.Series | None) -> pd.Series:
    codes, texts = cells.distinct(column)
    parts = np.array([_split(text) for text in texts], object)
    (day_of, days), (clock_of, clocks), (offset_of, offsets) = (
        (of[codes], values) for of, values in map(pd.factorize, parts.T)
    )
    readings = _readings(column, day_of, list(days))
    since_midnight = np.array([_clock(text) for text in clocks], "m8[us]")[clock_of]
    cells.refuse(column, np.isnat(since_midnight), "which is no time of day. Correct the cell.")
    readings = {layout: dates[day_of] + since_midnight for layout, dates in readings.items()}
    series = np.zeros(len(column), int) if groups is None else pd.factorize(groups)[0]
    times = _choose(column, readings, dayfirst, series)

    zoned = (offsets != "")[offset_of]
    if not zoned.any():
        return pd.Series(times, column.index, name=column.name)
    east = np.array([_offset(text) for text in offsets], "m8[m]")[offset_of]
    last = east[zoned][-1]
    # A bare date is midnight in the column's offset, provided that there is only one.
    unknown = ~zoned & ((clocks != "")[clock_of] | (east[zoned] != last).any())
    cells.refuse(column, unknown, "which lacks the UTC offset that other rows have. Add it.")
    instants = pd.Series(times - np.where(zoned, east, last), column.index, name=column.name)
    return instants.dt.tz_localize("UTC").dt.tz_convert(dt.timezone(last.item()))


def _split(text: str) -> tuple[str, ...]:
    found = _DAY_CLOCK_OFFSET.fullmatch(text.upper().replace("\u202f", " ").replace("\xa0", " "))
    return found.groups("") if found else (text, "", "")


def _day(layout: str, text: str) -> dt.date | None:
    if not (found := _LAYOUTS[layout].fullmatch(text)):
        return None
    fields = found.groupdict()
    year = int(fields["year"]) + 2000 * ("y" in layout)
    if "name" in fields:
        month = _MONTHS.index(fields["name"]) + 1
    else:
        month = int(fields.get("month", 3 * int(fields.get("quarter", 1)) - 2))
    try:
        if "week" in fields:
            return dt.date.fromisocalendar(year, int(fields["week"]), int(fields["weekday"] or 1))
        return dt.date(year, month, int(fields.get("day", 1)))
    except ValueError:
        return None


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
        hour = hour % 12 + 12 * (found[4] == "PM")
    return round((3600 * hour + 60 * minute + second) * 1e6)


def _offset(text: str) -> int:
    """Minutes east of UTC."""
    sign, hours, minutes = found.groups("0") if (found := _OFFSET.search(text)) else "+00"
    return 60 * int(sign + hours) + int(sign + minutes)


def _readings(column: pd.Series, day_of: Array, days: list[str]) -> dict[str, Array]:
    """The dates under each layout that explains every day."""
    sample = days[:: len(days) // 20 + 1]
    likely = [layout for layout in _LAYOUTS if any(_day(layout, day) for day in sample)]
    tried = {layout: [_day(layout, day) for day in days] for layout in likely or ["Y-m-d"]}
    unread = np.array([day is None for day in min(tried.values(), key=lambda d: d.count(None))])
    problem = (
        "which is not a known spelling of a date. Write it like 2024-01-31 or 2024-01-31 18:30."
    )
    if not unread.all():
        example = show(column.iloc[np.argmin(unread[day_of])])
        problem = f"which is not a date spelled like {example}. Correct or remove the row."
    cells.refuse(column, unread[day_of], problem)
    return {
        layout: np.array(_in_century(dates) if "y" in layout else dates, "M8[us]")
        for layout, found in tried.items()
        if len(dates := [day for day in found if day]) == len(days)
    }


def _in_century(dates: list[dt.date]) -> list[dt.date]:
    """Two-digit years as one unbroken span. A fixed pivot would put 68 a century after 69."""
    years = np.unique([date.year for date in dates])
    first = years[np.argmax(np.diff(years, prepend=years[-1] - 100))]
    if first == years[0] and first <= dt.date.today().year + 10:
        return dates
    return [date.replace(year=date.year - 100) if date.year >= first else date for date in dates]


def _choose(
    column: pd.Series, readings: dict[str, Array], dayfirst: bool | None, series: Array
) -> Array:
    """The one reading that the order of day and month, or else the spacing, leaves."""
    if "b_y" in readings:
        seen = pd.DatetimeIndex(pd.unique(readings["b_y"]))
        if (seen.year % 100 <= 31).all() and 2 * sum(np.diff(seen.month) == 0) > len(seen):
            problem = "whose number may be a day or a year. Write years with four digits."
            cells.refuse(column, np.ones(len(column), bool), problem)
    rare = next((layout for layout in readings if layout.startswith("y")), None)
    if rare and len(readings) > 1:  # 24/01/31 is year first only if the order of rows says so
        ordered = [layout for layout in readings if _is_ordered(readings[layout], series)]
        if ordered == [rare] and not dayfirst:
            return readings[rare]
        if rare not in ordered or "/" in rare:
            del readings[rare]
    asked = [times for layout, times in readings.items() if layout.startswith("d") == dayfirst]
    first, *others = asked[:1] or readings.values()
    differs = np.any([first != times for times in others], axis=0)
    if not differs.any():
        return first
    even = [times for times in (first, *others) if _is_even(times, series)]
    if not even or any((times != even[0]).any() for times in even):
        problem = "whose day may come before or after its month. Give --dayfirst or --monthfirst"
        cells.refuse(column, np.asarray(differs), f"{problem} (dayfirst= in Python).")
    return even[0]


def _is_ordered(times: Array, series: Array) -> bool:
    steps = pd.Series(times).groupby(series).diff().dropna()
    return bool((steps >= pd.Timedelta(0)).all() or (steps <= pd.Timedelta(0)).all())


def _is_even(times: Array, series: Array) -> bool:
    """Whether every series advances by the same duration or the same number of months."""
    table = pd.DataFrame({"series": series, "time": times}).drop_duplicates().sort_values("time")
    table["month"] = 12 * table["time"].dt.year + table["time"].dt.month
    steps = table.groupby("series").diff().nunique()
    return bool(steps["time"] <= 1 or (steps["month"] == 1 and table["time"].dt.day.nunique() == 1))
