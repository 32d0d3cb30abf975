"""Finds the frequency of a series' times, despite absent rows and a wobbly clock."""

import numpy as np

from echocast.checks import Array
from echocast.forecasting.timeline import DAY, HOUR, UNITS, WEEK, YEAR, Timeline, Times, days_in

_MONTH = YEAR / 12


def infer(series: list[Times], is_counter: bool, zone: str | None) -> Timeline | None:
    """The frequency that these series share, if any has two rows."""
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

    months = np.rint(gaps / _MONTH).astype(np.int64)
    is_monthly = (months > 0) & (np.abs(gaps - months * _MONTH) < 6 * DAY)
    in_even_weeks = len(gaps) > 3 and is_even_on_clock and step % WEEK == 0 and step > WEEK
    if is_monthly.mean() > 0.9 and not in_even_weeks:
        return Timeline("months", _step(months[is_monthly], False), _month_rule(clock), zone)
    if DAY % step == 0 and (rule := _weekly_pattern(series, clock, step)):
        return Timeline("pattern", step, rule, zone)
    starts_at_midnight = step >= 3 * HOUR and not (clock % step).any()
    follows_clock = is_even_on_clock and ((gaps % step).any() or starts_at_midnight)
    return Timeline("clock" if step % DAY == 0 or follows_clock else "instants", step, zone=zone)


def _step(gaps: Array, may_wobble: bool) -> int:
    sizes, counts = np.unique(gaps, return_counts=True)
    commonest, typical = int(sizes[counts.argmax()]), float(np.median(gaps))
    if counts[0] >= 0.1 * len(gaps) and not (sizes % sizes[0]).any():
        return int(sizes[0])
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
    slots = (clock // step + 3 * a_day) % (7 * a_day)  # from Monday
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


def _month_rule(clock: Array) -> str:
    days = clock.view("M8[us]").astype("M8[D]")
    months = days.astype("M8[M]")
    numbers = (days - months).astype(np.int64) + 1
    for rule in "31", str(numbers.max()), "first weekday", "last weekday":
        if (days_in(months, rule) == days).all():
            return rule
    return str(numbers[-1])
