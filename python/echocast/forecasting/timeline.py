"""Numbers a series' times: finds their frequency, and continues it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from echocast.checks import Array
from echocast.forecasting.seasons import Season

SECOND = 1_000_000  # times are kept in microseconds
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
WEEK, YEAR = 7 * DAY, round(365.2425 * DAY)
_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
_UNITS |= {"millisecond": 1000, "microsecond": 1}
KINDS = ("counter", "instants", "clock", "weekdays", "months")
# As a share of a step. A logger's time may be that far off the grid.
_JITTER = 0.2


@dataclass(frozen=True)
class Times:
    """Sorted times as integers: a counter's values, or microseconds."""

    instants: Array
    clock: Array  # as the local clock shows them

    def __getitem__(self, rows: Any) -> "Times":
        return Times(self.instants[rows], self.clock[rows])

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        if column.dtype.kind != "M":
            return cls(*[column.to_numpy(np.int64)] * 2)
        index = pd.DatetimeIndex(column).as_unit("us")
        return cls(index.asi8, index.tz_localize(None).asi8)


@dataclass(frozen=True)
class Timeline:
    """Position `anchor_at` is the time `anchor`, and each next position is `step` later.

    Kinds: a "counter"; evenly spaced "instants"; even on the local "clock", as days are;
    "weekdays", of which `rule` marks those in use; and "months", whose `rule` gives the day.
    """

    kind: str
    step: int
    rule: str = ""
    zone: str | None = None
    anchor: int = 0
    anchor_at: int = 0

    def anchored(self, times: Times) -> Self:
        """With the first of these times at position 0. The last one sets the time of day."""
        ended = replace(self, anchor=int(self._scale(times)[-1]), anchor_at=0)
        return replace(ended, anchor_at=-int(ended.locate(times[:1])[0][0]))

    def locate(self, times: Times) -> tuple[Array, Array]:
        """The nearest position of each time, and whether it is near enough."""
        since = self._scale(times) - self.anchor
        size = {"weekdays": DAY, "months": self.step * (YEAR // 12)}.get(self.kind, self.step)
        steps = (since + size // 2) // size
        slack = {"counter": 0, "months": 6 * DAY}.get(self.kind, _JITTER * size)
        fits = np.abs(since - steps * size) <= slack
        if self.kind == "weekdays":
            days = self._anchor_day + steps
            fits &= np.is_busday(days, self.rule)
            steps = np.busday_count(self._anchor_day, days, self.rule)
        return steps + self.anchor_at, fits

    def at(self, positions: Array) -> pd.Index:
        values = self._values(positions)
        if self.kind == "counter":
            return pd.Index(values)
        index = pd.DatetimeIndex(values.view("M8[us]"))
        if self.zone is None:
            return index
        if self.kind == "instants":
            return index.tz_localize("UTC").tz_convert(self.zone)
        first = np.ones(len(index), bool)
        return index.tz_localize(self.zone, ambiguous=first, nonexistent="shift_forward")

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

    def calendar_seasons(self) -> list[Season]:
        if self.kind == "counter":
            return []
        if self.kind == "months":
            return [Season(12 // self.step)] if self.step in (1, 2, 3, 4, 6) else []
        if self.kind == "weekdays":
            days = self.rule.count("1")
            return [Season(days), Season(days * YEAR / WEEK, YEAR)]
        lengths = [HOUR] * (self.step < 300 * SECOND) + [DAY, WEEK]
        whole = [length for length in lengths if length % self.step == 0]
        return [Season(n / self.step, n) for n in [*whole, YEAR] if n >= 2 * self.step]

    def __str__(self) -> str:
        if self.kind == "weekdays":
            return f"{self.rule.count('1')} days a week"
        units = {"counter": {"step": 1}, "months": {"year": 12, "month": 1}}.get(self.kind, _UNITS)
        name, size = next(unit for unit in units.items() if self.step % unit[1] == 0)
        return f"every {name}" if self.step == size else f"every {self.step // size} {name}s"

    def _scale(self, times: Times) -> Array:
        return times.instants if self.kind == "instants" else times.clock

    @property
    def _anchor_day(self) -> np.datetime64:
        return np.datetime64(self.anchor // DAY, "D")

    def _values(self, positions: Array) -> Array:
        steps = np.asarray(positions, np.int64) - self.anchor_at
        if self.kind == "weekdays":
            days = np.busday_offset(self._anchor_day, steps, "forward", self.rule)
        elif self.kind == "months":
            days = _days_in(self._anchor_day.astype("M8[M]") + self.step * steps, self.rule)
        else:
            return self.anchor + self.step * steps
        return days.astype(np.int64) * DAY + self.anchor % DAY


def _days_in(months: Array, rule: str) -> Array:
    first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
    if rule == "first weekday":
        return np.busday_offset(first, 0, "forward")
    if rule == "last weekday":
        return np.busday_offset(last, 0, "backward")
    return np.minimum(first + int(rule) - 1, last)


def infer(series: list[Times], is_counter: bool, zone: str | None) -> Timeline | None:
    """The frequency that these series share, if any has two rows. Absent rows do not matter."""
    gaps = np.concatenate([np.diff(times.instants) for times in series])
    if is_counter:
        return Timeline("counter", _common_step(gaps) if gaps.size else 1)
    if not gaps.size:
        return None
    clock = np.concatenate([times.clock for times in series])
    on_clock = np.concatenate([np.diff(times.clock) for times in series])
    step = _common_step(gaps)
    months = np.rint(gaps / (YEAR / 12)).astype(np.int64)
    is_monthly = (months > 0) & (np.abs(gaps - months * (YEAR / 12)) < 6 * DAY)
    in_even_weeks = len(gaps) > 2 and not (on_clock % step).any() and step % WEEK == 0
    if is_monthly.mean() > 0.9 and not (in_even_weeks and step < 12 * WEEK):
        return Timeline("months", _common_step(months[is_monthly]), _month_rule(clock), zone)
    if step == DAY:
        weekdays = (clock // DAY + 3) % 7
        in_use = np.bincount(weekdays, minlength=7) > 0
        is_usual = in_use.tolist() == [True] * 5 + [False] * 2
        if 1 < in_use.sum() < 7 and np.ptp(clock) >= (WEEK if is_usual else 4 * WEEK):
            return Timeline("weekdays", 1, "".join(map(str, in_use.astype(int))), zone)
    if step % DAY == 0 or ((gaps % step).any() and not (on_clock % step).any()):
        return Timeline("clock", step, zone=zone)
    return Timeline(
        "instants", step if not (gaps % step).any() else _rounded(gaps, step), zone=zone
    )


def _common_step(gaps: Array) -> int:
    """The commonest gap, unless a smaller one that is not rare divides them all."""
    sizes, counts = np.unique(gaps, return_counts=True)
    if counts[0] >= 0.1 * len(gaps) and not (sizes % sizes[0]).any():
        return int(sizes[0])
    return int(sizes[counts.argmax()])


def _rounded(gaps: Array, commonest: int) -> int:
    """The round step that a logger with a wobbly clock aimed at."""
    typical = np.median(gaps)
    if (gaps == commonest).mean() > 0.5:
        return commonest
    unit = next((size for size in _UNITS.values() if size <= 1.05 * typical), 1)
    steps = [round(typical / size) * size for size in _UNITS.values() if size <= unit]
    return next(step for step in steps if abs(step - typical) <= 0.03 * typical + 1)


def _month_rule(clock: Array) -> str:
    days = clock.view("M8[us]").astype("M8[D]")
    months = days.astype("M8[M]")
    numbers = (days - months).astype(np.int64) + 1
    for rule in str(numbers.max()), "first weekday", "last weekday":
        if (_days_in(months, rule) == days).all():
            return "31" if (_days_in(months, "31") == days).all() else rule
    return str(numbers[-1])
