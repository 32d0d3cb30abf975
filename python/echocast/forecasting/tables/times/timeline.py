"""Numbers a series' times by their frequency, and continues them."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from echocast._base.checks import Array
from echocast.forecasting.seasonality import Season

SECOND = 1_000_000  # times are kept in microseconds
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
WEEK, YEAR = 7 * DAY, round(365.2425 * DAY)
UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
UNITS |= {"millisecond": 1000, "microsecond": 1}
WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
# A day of the month, or the name of a pandas offset that comes once or twice a month.
MONTH_RULE = re.compile(
    rf"[1-9]|[12]\d|3[01]|BM[SE]|SM[SE]-([2-9]|1\d|2[0-7])|(WOM-[1-4]|LWOM-)({'|'.join(WEEKDAYS)})"
)
FIRST_TIME, LAST_TIME = (int(np.datetime64(day, "us").astype(int)) for day in ("0020", "9980"))
# As a share of a step. A logger's time may be that far off the grid.
_JITTER = 0.2


@dataclass(frozen=True, eq=False)
class Times:
    """Sorted times as integers: a counter's values, or microseconds.

    Series with the same times share one object, which remembers where timelines have put them.
    """

    instants: Array
    clock: Array  # as the local clock shows them
    anchored: dict["Timeline", "Timeline"] = field(default_factory=dict, repr=False)
    places: dict["Timeline", Array | None] = field(default_factory=dict, repr=False)

    def split(self, spans: Iterable[slice]) -> list["Times"]:
        """The times of each span of rows, with one object for all that are equal."""
        seen: dict[bytes, Times] = {}
        parts = []
        for span in spans:
            if (part := seen.get(key := self.instants[span].tobytes())) is None:
                part = seen[key] = self[span]
            parts.append(part)
        return parts

    def __getitem__(self, rows: Array | slice) -> "Times":
        instants = self.instants[rows]
        return Times(instants, instants if self.clock is self.instants else self.clock[rows])

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        if column.dtype.kind != "M":
            return cls(*[column.to_numpy(np.int64)] * 2)
        index = pd.DatetimeIndex(column).as_unit("us")
        instants = index.asi8
        return cls(instants, instants if index.tz is None else index.tz_localize(None).asi8)


@dataclass(frozen=True)
class Timeline:
    """Position `anchor_at` is the time `anchor`, and each next position is `step` later.

    Kinds: a "counter"; evenly spaced "instants"; even on the local "clock", as days are; a
    "pattern" of one or more weeks, whose `rule` marks the steps in use from a Monday on; and
    "months", which takes every `step`-th day that its `rule` gives.
    """

    kind: Literal["counter", "instants", "clock", "pattern", "months"]
    step: int
    rule: str = ""
    zone: str | None = None
    anchor: int = 0
    anchor_at: int = 0

    def anchored(self, times: Times) -> "Timeline":
        """With the first of these times at position 0. The latest set the phase, by majority."""
        if line := times.anchored.get(self):
            return line
        latest = self._scale(times)[-7:][::-1]
        phases = latest % (DAY if self.kind == "months" else self.step)
        anchor = latest[(phases[:, None] == phases).sum(axis=1).argmax()]
        ended = replace(self, anchor=int(anchor), anchor_at=0)
        first = int(ended._nearest(self._scale(times)[:1])[0])
        return times.anchored.setdefault(self, ended.counted_from(first))

    def unanchored(self) -> "Timeline":
        return replace(self, anchor=0, anchor_at=0)

    def counted_from(self, position: int) -> "Timeline":
        """Renumbered, so that this position is 0."""
        return _counted_from(self, position) if position else self

    def locate(self, times: Times) -> tuple[Array, Array]:
        """The nearest position of each time, and whether it is near enough."""
        scale = self._scale(times)
        positions = self._nearest(scale)
        if self.kind == "months":
            slack = 11 * DAY if days_a_year(self.rule) == 12 else 3 * DAY
            return positions, np.abs(scale - self._values(positions)) <= slack
        off_grid = (scale - self.anchor + self.step // 2) % self.step - self.step // 2
        fits = np.abs(off_grid) <= (0 if self.kind == "counter" else _JITTER * self.step)
        return positions, fits & self.is_open(times)

    def steps_of(self, times: Times) -> Array | None:
        """The positions, read-only, if each time fits one that is later than the one before."""
        try:
            return times.places[self]
        except KeyError:
            positions, fits = self.locate(times)
            positions.setflags(write=False)
            is_even = fits.all() and (positions[1:] > positions[:-1]).all()
            return times.places.setdefault(self, positions if is_even else None)

    def is_open(self, times: Times) -> Array:
        """Whether a pattern has a step at each time."""
        if self.kind != "pattern":
            return np.ones(len(times.clock), bool)
        slots = pattern_slots(times.clock + int(_JITTER * self.step), self.step)
        return _in_use(self.rule)[slots % len(self.rule)]

    def at(self, positions: Array) -> pd.Index:
        return self.index_of(self.instants(positions))

    def instants(self, positions: Array) -> Array:
        """The times at these positions, as `Times.instants` has them."""
        values = self._values(positions)
        if self.zone is None or self.kind in ("counter", "instants"):
            return values
        clock, first = pd.DatetimeIndex(values.view("M8[us]")), np.ones(len(values), bool)
        return clock.tz_localize(self.zone, ambiguous=first, nonexistent="shift_forward").asi8

    def index_of(self, instants: Array) -> pd.Index:
        if self.kind == "counter":
            return pd.Index(instants)
        index = pd.DatetimeIndex(instants.view("M8[us]"))
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)

    def describe(self, position: int) -> str:
        return str(self.at(np.array([position]))[0]).removesuffix(" 00:00:00")

    def reaches(self, position: int) -> bool:
        """Whether the position has a time that can be written: a year of four digits."""
        time = self.roughly_at(position)
        return abs(time) < 2**63 if self.kind == "counter" else FIRST_TIME <= time <= LAST_TIME

    def roughly_at(self, position: int) -> float:
        return self.anchor + (position - self.anchor_at) * self.mean_step

    @property
    def steps_a_year(self) -> float:
        """A counter is taken to count years if its numbers could be."""
        if self.kind == "counter":
            return 1 / self.step if 1700 <= self.anchor < 2200 else np.inf
        return YEAR / self.mean_step

    @property
    def mean_step(self) -> float:
        if self.kind == "months":
            return self.step * YEAR / days_a_year(self.rule)
        return self.step * len(self.rule) / len(self._open) if self.kind == "pattern" else self.step

    def clocks(self, seasons: list[Season], start: int, stop: int) -> Array:
        """(seasons, positions): how many of each season have passed, in local time."""
        positions = np.arange(start, stop)
        if any(season.microseconds for season in seasons):
            both = np.append(positions, 0)
            is_zoned = self.kind == "instants" and self.zone is not None
            local = self.at(both).tz_localize(None).asi8 if is_zoned else self._values(both)
        rows = [
            (local[:-1] - local[-1]) / length if length else positions / period
            for period, length in seasons
        ]
        return np.reshape(rows, (len(seasons), len(positions)))

    def seasons(self, rows: int) -> list[Season]:
        if self.step == WEEK and rows < 7 * 52:
            return [Season(52)]  # its drift is under a week yet, and whole weeks keep peaks sharp
        if self.kind == "counter":
            return []
        if self.kind == "months":
            a_year, rest = divmod(days_a_year(self.rule), self.step)
            return [Season(a_year)] if a_year > 1 and not rest else []
        if self.kind == "pattern":
            a_cycle, a_day = len(self._open), len(set(self._open % (DAY // self.step)))
            periods = [n for n in (a_day, a_cycle) if n > 1]
            return [*map(Season, periods), Season(a_cycle * YEAR / self._cycle, YEAR)]
        lengths = [HOUR, DAY, WEEK] if self.step < 300 * SECOND else [DAY, WEEK]
        whole = [length for length in lengths if length % self.step == 0]
        return [Season(n / self.step, n) for n in [*whole, YEAR] if n >= 2 * self.step]

    def __str__(self) -> str:
        if self.kind == "pattern" and self._cycle != WEEK:
            return f"{len(self._open)} times in {self._cycle // WEEK} weeks"
        units = {"step": 1} if self.kind == "counter" else UNITS
        if self.kind == "months":
            a_year = days_a_year(self.rule)
            units = {"year": a_year, "month": a_year // 12, "half month": 1}
        name, size = next(unit for unit in units.items() if self.step % unit[1] == 0)
        every = f"every {name}" if self.step == size else f"every {self.step // size} {name}s"
        return f"{every}, {len(self._open)} times a week" if self.kind == "pattern" else every

    def _scale(self, times: Times) -> Array:
        return times.instants if self.kind == "instants" else times.clock

    @property
    def _cycle(self) -> int:
        return len(self.rule) * self.step

    @property
    def _anchor_slot(self) -> int:
        return int(pattern_slots(np.array(self.anchor), self.step))

    @property
    def _open(self) -> Array:
        return _in_use(self.rule).nonzero()[0]

    def _rank(self, slots: Array | int) -> Array:
        """How many of a pattern's steps come before each slot."""
        cycles, within = np.divmod(slots, len(self.rule))
        return cycles * len(self._open) + self._open.searchsorted(within)

    def _nearest(self, scale: Array) -> Array:
        if self.kind == "months":
            since = nearest_days(self.rule, scale) - _anchor_day(self.rule, self.anchor)
        else:
            since = scale - self.anchor
        steps = (since + self.step // 2) // self.step
        if self.kind == "pattern":
            steps = self._rank(self._anchor_slot + steps) - self._rank(self._anchor_slot)
        return steps + self.anchor_at

    def _values(self, positions: Array) -> Array:
        steps = np.asarray(positions, np.int64) - self.anchor_at
        if self.kind == "months":
            numbers = _anchor_day(self.rule, self.anchor) + self.step * steps
            return rule_days(self.rule, numbers) * DAY + self.anchor % DAY
        if self.kind == "pattern":
            cycles, within = np.divmod(self._rank(self._anchor_slot) + steps, len(self._open))
            steps = cycles * len(self.rule) + self._open[within] - self._anchor_slot
        return self.anchor + self.step * steps


@functools.lru_cache(maxsize=4096)
def _counted_from(line: Timeline, position: int) -> Timeline:
    return replace(line, anchor_at=int(line.anchor_at - position))


@functools.lru_cache(maxsize=256)
def _in_use(rule: str) -> Array:
    return np.frombuffer(rule.encode(), "S1") == b"1"


def pattern_slots(clock: Array, step: int) -> Array:
    """Steps since the midnight of Monday, 29 December 1969."""
    return (clock + 3 * DAY) // step


def days_a_year(rule: str) -> int:
    return 24 if rule.startswith("SM") else 12


def rule_days(rule: str, numbers: Array) -> Array:
    """The days that a month's rule gives, by their number. Both count from January 1970."""
    if not numbers.size:
        return numbers
    first, days = _days_around(rule, int(numbers.min()), int(numbers.max()))
    return days[numbers - first]


def nearest_days(rule: str, clock: Array) -> Array:
    """The number of the rule's day that is nearest to each time, or the earlier of two."""
    if not clock.size:
        return clock
    apart = YEAR // days_a_year(rule)
    first, days = _days_around(rule, int(clock.min()) // apart - 2, int(clock.max()) // apart + 2)
    return first + (days[:-1] + days[1:]).searchsorted(2 * (clock // DAY))


def _days_around(rule: str, low: int, high: int) -> tuple[int, Array]:
    """The rule's days in the decades of these two numbers and between, after the first's number."""
    size = 10 * days_a_year(rule)
    decades = range(low // size, high // size + 1)
    return decades[0] * size, np.concatenate([_decade(rule, decade) for decade in decades])


@functools.lru_cache(maxsize=4096)
def _anchor_day(rule: str, anchor: int) -> int:
    return int(nearest_days(rule, np.array([anchor]))[0])


@functools.lru_cache(maxsize=4096)
def _decade(rule: str, decade: int) -> Array:
    if rule.isdecimal():  # a month without that day has its last one
        return np.minimum(_decade("MS", decade) + int(rule) - 1, _decade("ME", decade))
    first, last = (np.datetime64(10 * n, "Y").astype("M8[s]") for n in (decade, decade + 1))
    offset = rule
    if rule.startswith("LWOM-"):  # pandas 2 does not know it by its name
        offset = pd.offsets.LastWeekOfMonth(weekday=WEEKDAYS.index(rule[-3:]))
    days = pd.date_range(first, last, freq=offset, inclusive="left", unit="s")
    return days.asi8 // 86_400
