"""Numbers a series' times by their frequency, and continues them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from echocast.checks import Array
from echocast.forecasting.seasons import Season

SECOND = 1_000_000  # times are kept in microseconds
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
WEEK, YEAR = 7 * DAY, round(365.2425 * DAY)
UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
UNITS |= {"millisecond": 1000, "microsecond": 1}
KINDS = ("counter", "instants", "clock", "pattern", "months")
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

    Kinds: a "counter"; evenly spaced "instants"; even on the local "clock", as days are; a weekly
    "pattern", whose `rule` marks the steps in use from Monday on; and "months", whose `rule`
    gives the day.
    """

    kind: str
    step: int
    rule: str = ""
    zone: str | None = None
    anchor: int = 0
    anchor_at: int = 0

    def anchored(self, times: Times) -> Self:
        """With the first of these times at position 0. The latest set the phase, by majority."""
        latest = self._scale(times)[-7:][::-1]
        phases = latest % (DAY if self.kind == "months" else self.step)
        anchor = latest[(phases[:, None] == phases).sum(axis=1).argmax()]
        ended = replace(self, anchor=int(anchor), anchor_at=0)
        return replace(ended, anchor_at=-int(ended.locate(times[:1])[0][0]))

    def locate(self, times: Times) -> tuple[Array, Array]:
        """The nearest position of each time, and whether it is near enough."""
        since = self._scale(times) - self.anchor
        size = self.step * (YEAR // 12 if self.kind == "months" else 1)
        steps = (since + size // 2) // size
        slack = {"counter": 0, "months": 11 * DAY}.get(self.kind, _JITTER * size)
        fits = np.abs(since - steps * size) <= slack
        if self.kind == "pattern":
            steps = self._rank(self._anchor_slot + steps) - self._rank(self._anchor_slot)
            fits &= self.is_open(times)
        return steps + self.anchor_at, fits

    def is_open(self, times: Times) -> Array:
        """Whether a weekly pattern has a step at each time."""
        if self.kind != "pattern":
            return np.ones(len(times.clock), bool)
        return np.isin(self._slot(times.clock) % len(self.rule), self._open)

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
        if self.kind == "pattern":
            a_week, a_day = len(self._open), len(set(self._open % (DAY // self.step)))
            periods = [n for n in (a_day, a_week) if n > 1]
            return [*map(Season, periods), Season(a_week * YEAR / WEEK, YEAR)]
        lengths = [HOUR] * (self.step < 300 * SECOND) + [DAY, WEEK]
        whole = [length for length in lengths if length % self.step == 0]
        return [Season(n / self.step, n) for n in [*whole, YEAR] if n >= 2 * self.step]

    def __str__(self) -> str:
        units = {"counter": {"step": 1}, "months": {"year": 12, "month": 1}}.get(self.kind, UNITS)
        name, size = next(unit for unit in units.items() if self.step % unit[1] == 0)
        every = f"every {name}" if self.step == size else f"every {self.step // size} {name}s"
        return every + f", {len(self._open)} times a week" * bool(self.kind == "pattern")

    def _scale(self, times: Times) -> Array:
        return times.instants if self.kind == "instants" else times.clock

    def _slot(self, clock: Any) -> Any:
        """Steps since a Monday's midnight."""
        return (clock + 3 * DAY) // self.step

    @property
    def _anchor_slot(self) -> int:
        return self._slot(self.anchor)

    @property
    def _open(self) -> Array:
        return np.flatnonzero(np.frombuffer(self.rule.encode(), "S1") == b"1")

    def _rank(self, slots: Any) -> Any:
        """How many of a pattern's steps come before each slot."""
        weeks, within = np.divmod(slots, len(self.rule))
        return weeks * len(self._open) + self._open.searchsorted(within)

    def _values(self, positions: Array) -> Array:
        steps = np.asarray(positions, np.int64) - self.anchor_at
        if self.kind == "months":
            months = np.datetime64(self.anchor, "us").astype("M8[M]") + self.step * steps
            return days_in(months, self.rule).astype(np.int64) * DAY + self.anchor % DAY
        if self.kind == "pattern":
            weeks, within = np.divmod(self._rank(self._anchor_slot) + steps, len(self._open))
            steps = weeks * len(self.rule) + self._open[within] - self._anchor_slot
        return self.anchor + self.step * steps


def days_in(months: Array, rule: str) -> Array:
    first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
    if rule == "first weekday":
        return np.busday_offset(first, 0, "forward")
    if rule == "last weekday":
        return np.busday_offset(last, 0, "backward")
    return np.minimum(first + int(rule) - 1, last)
