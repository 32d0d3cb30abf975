"""Numbers for what a day is, such as "the last of a month" or "two days before Christmas".

Saved models know their events by these codes, so they never change. Where two explain the same
days, the kernels take the lower one.
"""

import functools
import zlib

import numpy as np
import pandas as pd

from echocast._base import extension
from echocast._base.checks import Array
from echocast.forecasting.calendars.holidays import Holidays

_ANY_HOLIDAY = extension.kernels.ensemble.first_holiday_code
_EVE, _MORROW, _BRIDGE = _ANY_HOLIDAY + 1, _ANY_HOLIDAY + 2, _ANY_HOLIDAY + 3
_DAYS_AROUND, _SLOTS = 3, 4
_BLOCK = 2048  # days that are worked out at a time


def of_days(days: Array, holidays: Holidays | None) -> Array:
    """A row for each day since 1970: itself, its weekday, and its codes or -1."""
    first, last = int(days.min()) // _BLOCK, int(days.max()) // _BLOCK
    table = np.concatenate([_block(number, holidays) for number in range(first, last + 1)])
    return table[days - first * _BLOCK]


def of_periods(days: Array, length: int, holidays: Holidays) -> Array:
    """The same for weeks, say, each named by its first day or by its last. Only holidays count."""
    near: list[list[int]] = [[] for _ in days]
    general = np.full(len(days), -1)
    for day, name in holidays.between(int(days[0]) - 2 * length, int(days[-1]) + 2 * length):
        for kind, first in enumerate([day - length + 1, day, day - 2 * length + 1, day + length]):
            for row in range(*days.searchsorted([first, first + length])):
                near[row].append(_code(name, kind))
                if kind < 2:
                    general[row] = _ANY_HOLIDAY
    return np.column_stack([days, _weekday(days), general, _slots(near, 3 * _SLOTS)]).astype(
        np.int32
    )


@functools.lru_cache(maxsize=256)
def _block(number: int, holidays: Holidays | None) -> Array:
    days = np.arange(number * _BLOCK, (number + 1) * _BLOCK)
    named = _holiday_codes(days, holidays) if holidays else []
    return np.column_stack([days, _weekday(days), *named, *_calendar_codes(days)]).astype(np.int32)


def _calendar_codes(days: Array) -> list[Array]:
    month, day, left = _date(days)
    weekday = _weekday(days)
    is_first_working = (weekday < 5) & ((day == 0) | ((weekday == 0) & (day < 3)))
    is_last_working = (weekday < 5) & ((left == 0) | ((weekday == 4) & (left < 3)))
    return [
        day,
        np.where(left < 3, 100 + left, -1),
        np.select([is_first_working, is_last_working], [110, 111], -1),
        200 + 7 * (day // 7) + weekday,
        np.where(left < 7, 300 + weekday, -1),
        1000 + 31 * month + day,
        2000 + _nth_weekday(days),
        np.where(left < 7, 3000 + 7 * month + weekday, -1),
        # Black Friday and the Monday after it follow a fourth Thursday.
        *(base + _nth_weekday(days - since) for base, since in [(4000, 1), (5000, -1), (6000, 4)]),
        _from_easter(days),
    ]


def _weekday(days: Array) -> Array:
    return (days + 3) % 7


def _date(days: Array) -> tuple[Array, Array, Array]:
    """The month of the year, and the days of that month before and after. All count from 0."""
    months = days.astype("M8[D]").astype("M8[M]")
    first, following = (each.astype("M8[D]").astype(int) for each in (months, months + 1))
    return months.astype(int) % 12, days - first, following - 1 - days


def _nth_weekday(days: Array) -> Array:
    month, day, _ = _date(days)
    return 35 * month + 7 * (day // 7) + _weekday(days)


def _from_easter(days: Array) -> Array:
    """From Carnival to Corpus Christi, in the years of the Gregorian rule."""
    years = (days.astype("M8[D]").astype("M8[Y]").astype(int) + 1970).clip(1700, 2200)
    easters = [
        pd.Timestamp(year, 1, 1) + pd.offsets.Easter() for year in range(years[0], years[-1] + 1)
    ]
    since = days - np.array(easters, "M8[D]").astype(int)[years - years[0]]
    return np.where(np.abs(since) <= 62, 7100 + since, -1)


def _holiday_codes(days: Array, holidays: Holidays) -> list[Array]:
    named = holidays.between(int(days[0]) - _DAYS_AROUND, int(days[-1]) + _DAYS_AROUND)
    near: list[list[int]] = [[] for _ in days]
    for offset in sorted(range(-_DAYS_AROUND, _DAYS_AROUND + 1), key=abs):
        for day, name in named:
            if days[0] <= day + offset <= days[-1]:
                near[day + offset - days[0]].append(_code(name, offset % 8))
    is_on, is_eve, is_morrow = (np.isin(days + to, [day for day, _ in named]) for to in (0, 1, -1))
    is_bridge = (is_eve & (_weekday(days) == 0)) | (is_morrow & (_weekday(days) == 4))
    general = np.select(
        [is_on, is_bridge, is_eve, is_morrow], [_ANY_HOLIDAY, _BRIDGE, _EVE, _MORROW], -1
    )
    return [general, _slots(near, _SLOTS)]


def _code(name: str, kind: int) -> int:
    return _ANY_HOLIDAY + (kind + 1 << 26) + zlib.crc32(name.encode(errors="replace")) % 2**26


def _slots(codes: list[list[int]], count: int) -> Array:
    return np.array([([*dict.fromkeys(each)] + [-1] * count)[:count] for each in codes])
