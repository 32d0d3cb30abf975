"""Finds the frequency of a series' times, despite absent rows and a wobbly clock."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from echocast._base.checks import Array
from echocast.forecasting.tables.times import timeline
from echocast.forecasting.tables.times.timeline import DAY, HOUR, UNITS, WEEK, YEAR, Timeline, Times

_MONTH = YEAR / 12


def infer(
    series: list[Times], is_counter: bool, zone: str | None, may_close: bool = True
) -> Timeline | None:
    """The frequency that these series share, if any has two rows.

    With `may_close`, steps of the week that are never in use are left out of it.
    """
    gaps = np.concatenate([np.diff(times.instants) for times in series])
    if is_counter:
        return Timeline("counter", _step(gaps, may_wobble=False) if gaps.size else 1)
    if not gaps.size:
        return None
    clock = np.concatenate([times.clock for times in series])
    on_clock = np.concatenate([np.diff(times.clock) for times in series])
    in_days = not (on_clock % DAY).any() and on_clock.all()
    step = _step(on_clock if in_days else gaps, may_wobble=True)
    is_even_on_clock = not (on_clock % step).any()

    # Days that are all a multiple of the shortest gap apart owe that to no calendar.
    is_even = is_even_on_clock and step == on_clock.min()
    if _median(gaps) > 12 * DAY and (line := _by_months(series, clock, gaps, is_even, zone)):
        return line
    if may_close and DAY % step == 0 and (rule := _weekly_pattern(series, clock, step)):
        return Timeline("pattern", step, rule, zone)
    if may_close and in_days and (rule := _longer_pattern(max(series, key=lambda t: len(t.clock)))):
        return Timeline("pattern", DAY, rule, zone)
    starts_at_midnight = step >= 3 * HOUR and not (clock % step).any()
    follows_clock = is_even_on_clock and ((gaps % step).any() or starts_at_midnight)
    return Timeline("clock" if step % DAY == 0 or follows_clock else "instants", step, zone=zone)


def _by_months(
    series: list[Times], clock: Array, gaps: Array, is_even: bool, zone: str | None
) -> Timeline | None:
    """By the rule that gives all the days; or else, if they are about months apart, the most."""
    days, shares = clock // DAY, {}
    for rule in _month_rules(days):
        shares[rule] = np.mean(timeline.rule_days(rule, timeline.nearest_days(rule, clock)) == days)
        if shares[rule] == 1:
            break
    rule = max(shares, key=shares.__getitem__)
    if (
        is_even
        and not (shares[rule] == 1 and rule.isdecimal())
        and (len(gaps) > 3 or shares[rule] == 1)
    ):
        return None
    months = np.rint(gaps / _MONTH)
    is_monthly = ((months > 0) & (np.abs(gaps - months * _MONTH) < 6 * DAY)).mean() > 0.9
    if shares[rule] < 0.8:
        if not is_monthly or _longer_pattern(max(series, key=lambda times: len(times.clock))):
            return None
        if len(gaps) > 5 and not (np.diff(days) % 7).any():
            raise ValueError(
                "The times are whole weeks and about a month apart, as in a fiscal calendar whose "
                "next dates cannot be told. Number the periods, and give that column as the time."
            )
        rule = str(pd.Timestamp(days[-1], unit="D").day)
    steps = np.concatenate([np.diff(timeline.nearest_days(rule, times.clock)) for times in series])
    return Timeline("months", _step(steps[steps > 0], False), rule, zone) if steps.any() else None


def _month_rules(days: Array) -> Iterator[str]:
    """Those that the days suggest, simplest first."""
    dates = days.astype("M8[D]")
    numbers = (dates - dates.astype("M8[M]")).astype(np.int64) + 1
    yield from dict.fromkeys(["31", str(numbers.max()), str(_commonest(numbers)), "BMS", "BME"])
    weekday = timeline.WEEKDAYS[_commonest((days + 3) % 7)]
    yield from (f"LWOM-{weekday}", f"WOM-{min(_commonest((numbers + 6) // 7), 4)}{weekday}")
    if len(middle := numbers[(numbers >= 10) & (numbers <= 20)]):
        yield from (f"SMS-{_commonest(middle)}", f"SME-{_commonest(middle)}")


def _median(gaps: Array) -> float:
    """As np.median, which takes several times as long for a short series."""
    ordered = np.sort(gaps)
    return (ordered.item(len(gaps) // 2) + ordered.item((len(gaps) - 1) // 2)) / 2


def _commonest(numbers: Array) -> int:
    return int(np.bincount(numbers).argmax())


def _longer_pattern(times: Times) -> str:
    """The days in use, if unequal gaps repeat over several weeks: 4, 4 and 5 weeks, say."""
    gaps = np.diff(times.clock) // DAY
    for count in range(2, 6):
        length = int(gaps[:count].sum())
        repeats = len(gaps) >= 4 * count and (gaps[count:] == gaps[:-count]).all()
        if repeats and np.ptp(gaps) and length % 7 == 0 and 7 < length <= 91:
            used = timeline.pattern_slots(times.clock[:count], DAY) % length
            return "".join("1" if day in used else "0" for day in range(length))
    return ""


def _step(gaps: Array, may_wobble: bool) -> int:
    sizes, counts = np.unique(gaps, return_counts=True)
    if counts[0] >= 0.1 * len(gaps) and not (sizes % sizes[0]).any():
        return int(sizes[0])
    commonest, typical = int(sizes[counts.argmax()]), _median(gaps)
    if (gaps % commonest == 0).mean() > 0.8:
        return commonest
    if may_wobble and (np.abs(gaps / typical - 1) < 0.3).mean() > 0.7:
        # The round step that a logger aimed at.
        steps = [round(typical / size) * size for size in UNITS.values()]
        return next(step for step in steps if abs(step - typical) <= 0.03 * typical + 1)
    divisor = int(np.gcd.reduce(sizes))  # of a series that has rows only now and then
    return divisor if typical <= 100 * divisor else commonest


def _weekly_pattern(series: list[Times], clock: Array, step: int) -> str:
    """Which steps of the week are in use, if some plainly never are: weekends, or nights."""
    a_day = DAY // step
    if a_day > 1440:
        return ""
    slots = timeline.pattern_slots(clock, step) % (7 * a_day)
    by_day, by_time = (
        np.bincount(slots // a_day, minlength=7),
        np.bincount(slots % a_day, minlength=a_day),
    )
    days, times = by_day > 0.05 * by_day.max(), by_time > 0.05 * by_time.max()
    span = max(np.ptp(each.clock) for each in series)
    is_working_week = days.tolist() == [True] * 5 + [False] * 2
    days |= span < (WEEK if is_working_week else 4 * WEEK)
    times |= span < 3 * DAY
    in_use = np.outer(days, times).ravel()
    expected = sum(np.ptp(each.clock) for each in series) / WEEK * in_use.sum()
    if in_use.all() or in_use.sum() < 2 or len(clock) < 0.75 * expected:
        return ""
    return "".join(map(str, in_use.astype(int)))
