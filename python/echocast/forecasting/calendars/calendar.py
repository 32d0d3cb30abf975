"""A series' timeline and the holidays, as the models read them."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast.forecasting.calendars import day_codes
from echocast.forecasting.calendars.holidays import Holidays
from echocast.forecasting.seasonality import Season, Seasons, Stretch
from echocast.forecasting.tables.times.timeline import DAY, WEEK, Timeline, Times

_LONGEST_KEPT = 400  # positions. Many short series share their stretches.
_LONGEST_SLOW = 150  # rows of a counter
_A_MONDAY = int(np.datetime64("2001-01-01", "us").astype(int))


class Calendar(NamedTuple):
    timeline: Timeline
    holidays: Holidays | None

    @property
    def frequency(self) -> Timeline:
        """The same for all series whose steps are alike."""
        return _frequency(self.timeline)

    @property
    def has_days(self) -> bool:
        """Whether each step lies within one day."""
        return self.timeline.kind not in ("counter", "months") and self.timeline.step <= DAY

    @property
    def counts_holidays(self) -> bool:
        """Events change whole days or weeks. A covariate serves the hours within, and months."""
        line = self.timeline
        return self.holidays is not None and (line.kind == "months" or line.step < DAY)

    @property
    def lull(self) -> int:
        line = self.timeline
        return 21 if line.kind == "counter" else max(round(3 * WEEK / line.mean_step), 10)

    def is_slow(self, rows: int) -> bool:
        line = self.timeline
        return rows < _LONGEST_SLOW if line.kind == "counter" else line.mean_step >= 4 * WEEK

    def seasons(self, rows: int) -> Seasons:
        return tuple(self.timeline.seasons(rows))

    def cycle(self, seasons: Seasons, rows: int) -> int:
        longest = rows
        if self.timeline.kind not in ("counter", "months"):
            longest = round(WEEK / self.timeline.mean_step)
        return max((s.lag for s in seasons if s.lag <= min(longest, rows / 4)), default=1)

    def phase(self, season: Season, position: int) -> float:
        return _phase(self.timeline, season, position)

    def stretch(self, seasons: Seasons, start: int, stop: int) -> Stretch:
        find = _kept_stretch if stop - start <= _LONGEST_KEPT else _stretch
        return find(self, seasons, start, stop)


@functools.lru_cache(maxsize=4096)
def _frequency(line: Timeline) -> Timeline:
    return replace(line.unanchored(), zone=None)


@functools.lru_cache(maxsize=4096)
def _phase(line: Timeline, season: Season, position: int) -> float:
    epoch = np.array([0 if line.kind == "counter" else _A_MONDAY])
    both = position, int(line.locate(Times(epoch, epoch))[0][0])
    now, then = (line.clocks([season], at, at + 1)[0, 0] for at in both)
    return float((now - then) % 1)


def _stretch(calendar: Calendar, seasons: Seasons, start: int, stop: int) -> Stretch:
    line, holidays = calendar
    clocks = line.clocks(list(seasons), start, stop)
    if not (holidays or calendar.has_days):
        return Stretch(clocks, None, None)
    if line.kind == "months" and holidays:
        return Stretch(clocks, None, _in_months(_days(line, start - 1, stop + 1), holidays))
    days = _days(line, start, stop)
    if holidays and not calendar.has_days:
        return Stretch(clocks, day_codes.of_periods(days, -(-line.step // DAY), holidays), None)
    codes = day_codes.of_days(days, holidays)
    if holidays and calendar.counts_holidays:
        named = [day for day, _ in holidays.between(int(days.min()), int(days.max()))]
        return Stretch(clocks, codes, np.isin(days, named).astype(float))
    return Stretch(clocks, codes, None)


_kept_stretch = functools.lru_cache(maxsize=2048)(_stretch)


def _days(line: Timeline, start: int, stop: int) -> Array:
    """On the local clock."""
    return line.at(np.arange(start, stop)).tz_localize(None).asi8 // DAY


def _in_months(days: Array, holidays: Holidays) -> Array:
    """For all but the first and the last. A date late in its month ends its period."""
    dates = days.astype("M8[D]")
    are_ends = (dates - dates.astype("M8[M]")).astype(int).min() > 20
    edges = days[:-1] + 1 if are_ends else days[1:]
    named = np.unique([day for day, _ in holidays.between(int(edges[0]), int(edges[-1]))])
    return np.diff(named.searchsorted(edges)).astype(float)
