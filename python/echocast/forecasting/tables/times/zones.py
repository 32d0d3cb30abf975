"""Puts times into a time zone, so that the calendar can follow their local clock."""

import datetime as dt
import itertools
import re
import zoneinfo
from collections.abc import Iterator

import numpy as np
import pandas as pd

from echocast._base.checks import Array
from echocast.forecasting.tables import cells

# Many zones share their offsets and abbreviations. These stand for the others.
_USUAL = (
    *("Europe/Berlin", "Europe/London", "Europe/Lisbon", "Europe/Athens", "Asia/Tokyo"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)
_OFFSET = re.compile(r"(?:Z|UTC|GMT)?(?:([+-])(\d\d??):?(\d\d)?)?")


def offsets(marks: list[str], clock: pd.Series, zone: str | None) -> Array:
    """How far east of UTC each mark lies: Z, +01:00, or an abbreviation such as CET."""
    east = {}
    for mark in marks:
        if found := _OFFSET.fullmatch(mark):
            sign, hours, minutes = found.groups("0")
            east[mark] = dt.timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
    if named := set(marks) - set(east):
        east |= _abbreviations(named, clock, zone)
    return np.array([east[mark] for mark in marks], "m8[m]")


def _abbreviations(named: set[str], clock: pd.Series, zone: str | None) -> dict[str, dt.timedelta]:
    usual = () if named == {"CST"} else _USUAL  # on its own, that may be China's
    for name in [zone] if zone else usual:
        local = zoneinfo.ZoneInfo(name)
        days = [dt.datetime(clock.max().year, month, 15, tzinfo=local) for month in (1, 7)]
        known = {str(day.tzname()): day.utcoffset() or dt.timedelta() for day in days}
        if named <= set(known):
            return known
    raise ValueError(
        f"Column {clock.name!r} has times in {' and '.join(sorted(named))}. Give the zone that "
        "uses this abbreviation with --timezone (timezone= in Python), such as Asia/Kolkata."
    )


def with_offsets(clock: pd.Series, east: Array, zone: str | None) -> pd.Series:
    """In a zone that has these offsets at these times, if there is one."""
    instants = (clock - east).dt.tz_localize("UTC")
    last = dt.timezone(east[np.argmax(instants)].item())
    if zone or (east == east[0]).all():
        return instants.dt.tz_convert(zone or last)
    if found := next(_zones_with(instants, east), None):
        return instants.dt.tz_convert(found)
    if (clock - clock.dt.normalize()).nunique() == 1:  # days, whose dates are what counts
        return clock.dt.tz_localize(last)
    return instants.dt.tz_convert(last)


def _zones_with(instants: pd.Series, east: Array) -> Iterator[str]:
    samples = [
        (instants.iloc[at], offset.item())
        for offset, at in zip(*np.unique(east, return_index=True), strict=True)
    ]
    for name in itertools.chain(_USUAL, _all_zones()):
        zone = zoneinfo.ZoneInfo(name)
        is_likely = all(
            instant.astimezone(zone).utcoffset() == offset for instant, offset in samples
        )
        if is_likely and (_offsets_of(instants.dt.tz_convert(zone)) == east).all():
            yield name


def _all_zones() -> Iterator[str]:
    yield from sorted(name for name in zoneinfo.available_timezones() if "/" in name)


def _offsets_of(times: pd.Series) -> Array:
    return times.dt.tz_localize(None).to_numpy() - times.dt.tz_convert(None).to_numpy()


def following(times: pd.Series, earlier: pd.Series) -> pd.Series:
    """In the zone of the earlier times. If that was only an offset, summer time may now show."""
    zone = earlier.dt.tz
    east = np.append(_offsets_of(earlier), _offsets_of(times))
    if isinstance(zone, dt.timezone) and np.ptp(east) == np.timedelta64(1, "h"):
        both = pd.concat([each.dt.tz_convert("UTC").dt.as_unit("us") for each in (earlier, times)])
        zone = next(_zones_with(both, east.astype("m8[m]")), zone)
    return times.dt.tz_convert(zone)


def name_of(times: pd.Series) -> str | None:
    """A name for the zone of the times, which pandas takes back."""
    if times.dtype.kind != "M" or (zone := times.dt.tz) is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if file := getattr(zone, "_filename", None):  # dateutil's zones say no more than this
        name = str(file).rpartition("zoneinfo/")[2]
    if name and not name.startswith("/"):
        return str(name)
    east = _offsets_of(times)
    if (east != east[0]).any() and (found := next(_zones_with(times, east.astype("m8[s]")), None)):
        return found
    offset = times.max().strftime("%z")
    return "UTC" if offset == "+0000" else f"UTC{offset[:3]}:{offset[3:5]}"


def in_zone(times: pd.Series, zone: str, series: Array) -> pd.Series:
    """Converts times that have a zone, and places the others on its clock."""
    if times.dtype.kind != "M":
        raise ValueError(f"{times.name!r} holds no dates, so it cannot be in the zone {zone}.")
    if times.dt.tz is not None:
        return times.dt.tz_convert(zone)
    # Of the two rows of an hour that the clocks repeat, the earlier is in summer time.
    rows = pd.DataFrame({"series": series, "time": times.to_numpy()})
    steps = rows.groupby("series")["time"].diff()
    is_newest_first = (steps < pd.Timedelta(0)).sum() > (steps > pd.Timedelta(0)).sum()
    is_earlier = ~rows.duplicated(keep="last" if is_newest_first else "first").to_numpy()
    placed = times.dt.tz_localize(zone, ambiguous=is_earlier, nonexistent="NaT")
    problem = (
        f"which does not exist in {zone}, whose clocks skip it. If the times are in UTC, mark "
        "them so, or leave the zone out."
    )
    if (times == times.dt.normalize()).all():  # a date is a whole day, even with no midnight
        return times.dt.tz_localize(zone, ambiguous=is_earlier, nonexistent="shift_forward")
    cells.refuse(times, placed.isna().to_numpy(), problem)
    return placed
