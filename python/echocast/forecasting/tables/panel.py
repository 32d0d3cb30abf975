"""Gives the series of a table their timelines, and each row its place on one."""

import collections
import functools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting.tables import blanks, ids
from echocast.forecasting.tables.reading import Reading, Rows
from echocast.forecasting.tables.times import frequency, zones
from echocast.forecasting.tables.times.timeline import Timeline, Times
from echocast.forecasting.tables.tracks import Track

# Absent rows may outnumber the others by this much.
_MOST_ABSENT, _ALWAYS_BRIDGED = 20, 20_000
_ROWS_FOR_OWN_FREQUENCY = 8
_FAR = 9  # times the usual gap between rows
# A series begins with its first row if zeros before that would have been this unlikely.
_LEAST_CHANCE = 1e-3
_ASK_ABSENT = "Give --absent zero or --absent gap (absent= in Python)."

Placed = tuple[Rows, Timeline, Array]  # rows, and their rising positions on a timeline


def first_tracks(series: list[Rows], reading: Reading) -> tuple[list[Track], Reading]:
    """For a fit, with what the table means by a blank target."""
    lacking = reading.columns.targets[np.isnan(series[0].values).all(axis=0).argmax()]
    if not (series := with_values(series, reading)):
        raise ValueError(f"The target {lacking!r} has no values. Leave it out.")
    if reading.absent == "zero":
        placed = _on_one_timeline(series)
        reading = replace(reading, blank_is_zero=_blank_zeros(placed, reading))
        end = max(end_of(rows, positions, reading) for rows, _, positions in placed)
        first = min(int(positions[0]) for *_, positions in placed)
        return [
            new_track(each, reading, end, _start_of(each, first, end)) for each in placed
        ], reading
    placed = on_own_timelines(series, None)
    if reading.absent is None:
        for at, label in enumerate(reading.columns.targets):
            if _blank_by_calendar(placed, at):
                raise ValueError(
                    f"{label!r} is blank or a dash at the same time of each week, day or year, "
                    f"which may mean 0. {_ASK_ABSENT}"
                )
    tracks = [new_track(each, reading) for each in placed]
    refuse_lost_zeros(tracks, (), reading, _ASK_ABSENT)
    for each in placed:
        refuse_far_times(*each)
    return tracks, reading


def with_values(series: list[Rows], reading: Reading) -> list[Rows]:
    """Without those that have no value of some target yet."""
    lacks = np.isnan([rows.values[0] for rows in series])
    for at in np.flatnonzero(lacks.any(axis=1)):
        lacks[at] = np.isnan(series[at].values).all(axis=0)
    if not lacks.any():
        return series
    if reading.columns.series:
        keys = [rows.key for rows, each in zip(series, lacks, strict=True) if each.any()]
        target = reading.columns.targets[lacks.any(axis=0).argmax()]
        checks.warn(f"{ids.subject(keys)}: left out, as the target {target!r} has no values yet.")
    return [rows for rows, each in zip(series, lacks, strict=True) if not each.any()]


def new_track(placed: Placed, reading: Reading, end: int = 0, start: int | None = None) -> Track:
    rows, line, positions = placed
    start = positions.item(0) if start is None else start
    refuse_sparse(rows, positions, start)
    end = max(end, end_of(rows, positions, reading))
    empty = Track.empty(rows, line.counted_from(start))
    return empty.with_rows(rows, positions - start if start else positions, end - start, reading)


def end_of(rows: Rows, positions: Array, reading: Reading) -> int:
    """The position after the last row. With exog, last rows that have no target are only a plan."""
    if reading.columns.exog and len(positions) and math.isnan(rows.values.item(-1)):
        positions = positions[~np.isnan(rows.values).all(axis=1)]
    return positions.item(-1) + 1 if len(positions) else -(2**62)


def absent_from(positions: Array, start: int) -> int:
    """How many steps have no row, from `start` to the last of these rising positions."""
    if not len(positions) or (last := positions.item(-1)) < start:
        return 0
    earlier = 0 if positions.item(0) >= start else int(positions.searchsorted(start))
    return last + 1 - start - (len(positions) - earlier)


def on_own_timelines(series: list[Rows], usual: Timeline | None) -> list[Placed]:
    if not series:
        return []
    lines = timelines([rows.times for rows in series], series[0].source, usual)
    placed = []
    for rows, line in zip(series, lines, strict=True):
        rows = _while_open(rows, line)
        placed.append(place(rows, line.anchored(rows.times)))
    return placed


def timelines(series: list[Times], source: pd.Series, usual: Timeline | None) -> list[Timeline]:
    """A series has its own frequency if it shows one clearly, and else that of the others."""
    is_counter, zone = source.dtype.kind != "M", zones.name_of(source)
    own = {times: frequency.infer([times], is_counter, zone) for times in dict.fromkeys(series)}
    clear = {
        times: line
        for times, line in own.items()
        if line and len(times.clock) >= _ROWS_FOR_OWN_FREQUENCY and _density(times, line) > 0.7
    }
    counts = collections.Counter(clear[times] for times in series if times in clear)
    shared = usual or max(counts, key=counts.__getitem__, default=None)
    shared = _required(shared or frequency.infer(series, is_counter, zone))
    always_open = replace(shared, kind="clock", rule="") if shared.kind == "pattern" else shared
    lines = {
        times: clear.get(times) or (shared if _density(times, shared) else guess or always_open)
        for times, guess in own.items()
    }
    return [lines[times] for times in series]


def _on_one_timeline(series: list[Rows]) -> list[Placed]:
    """Where zeros have no row, only all the series together show the frequency."""
    source = series[0].source
    times = Times.of(source.drop_duplicates().sort_values())
    line = frequency.infer([times], source.dtype.kind != "M", zones.name_of(source), False)
    line = _required(line).anchored(times)
    if (steps := line.steps_of(times)) is not None:
        placed = [
            (rows, line, steps[times.instants.searchsorted(rows.times.instants)]) for rows in series
        ]
    else:
        placed = [place(rows, line) for rows in series]
    every = np.unique(np.concatenate([positions for *_, positions in placed]))
    if far_row(every, every, line.steps_a_year):
        for each in placed:
            refuse_far_times(*each, every)
    return placed


def _required(line: Timeline | None) -> Timeline:
    if line is None:
        raise ValueError("One time shows no frequency. Give at least two rows of a series.")
    return line


def _density(times: Times, line: Timeline) -> float:
    """The share of the timeline's steps that have a row; 0 if many rows are off it."""
    line = line.anchored(times)
    if (positions := line.steps_of(times)) is None:
        positions, fits = line.locate(times)
        if fits.mean() <= 0.95:
            return 0.0
    return len(positions) / (positions[-1] + 1)


def _while_open(rows: Rows, line: Timeline) -> Rows:
    """Without the odd row outside a weekly pattern, such as one Saturday among working days."""
    if line.kind != "pattern" or (kept := line.is_open(rows.times)).all():
        return rows
    checks.warn(
        f"{np.sum(~kept)} row(s) are outside the usual week ({line}) and are left out, first "
        f"{rows.describe(int(kept.argmin()))}."
    )
    return rows[kept]


def place(rows: Rows, line: Timeline) -> Placed:
    """Each row must have a step of its own."""
    if (positions := line.steps_of(rows.times)) is not None:
        return rows, line, positions
    rows = _while_open(rows, line)
    positions, fits = line.locate(rows.times)
    for bad, fault in [
        (~fits, f"is off the frequency of the other times ({line}). Correct it, or resample"),
        (np.append(False, np.diff(positions) == 0), "repeats a step. Keep one row"),
    ]:
        if bad.any():
            raise ValueError(f"The time {rows.describe(int(bad.argmax()))} {fault}.")
    return in_order(rows, line, positions)


def in_order(rows: Rows, line: Timeline, positions: Array) -> Placed:
    """By position, for rows of the hour that the clocks repeat. The last row of a step counts."""
    positions, from_last = np.unique(positions[::-1], return_index=True)
    return rows[len(rows.indices) - 1 - from_last], line, positions


def refuse_sparse(rows: Rows, positions: Array, start: int) -> None:
    if absent_from(positions, start) > max(_MOST_ABSENT * len(positions), _ALWAYS_BRIDGED):
        gaps = np.diff(np.maximum(positions, start - 1), prepend=start - 1) - 1
        raise ValueError(
            f"{gaps.max():,} rows are absent before {rows.describe(int(gaps.argmax()))}, too many "
            "to bridge. Check that time, or leave out one side of the gap."
        )


def refuse_far_times(
    rows: Rows, line: Timeline, positions: Array, others: Array | None = None
) -> None:
    every = positions if others is None else others
    if found := far_row(positions, every, line.steps_a_year):
        raise ValueError(
            f"The time {rows.describe(found[0])} lies {found[1]:,} steps from the other rows. "
            "Check its year. If the pause is real, add its rows with empty values, or fit to one "
            "side of it."
        )


def may_hold_far_rows(positions: Array, start: int) -> bool:
    """Whether enough steps are absent from `start` on for `far_row` to find any."""
    return absent_from(positions, start) + 1 >= _FAR


def far_row(positions: Array, every: Array, least: float) -> tuple[int, int] | None:
    """The first of a few rows that lie about `least` steps or more from all others, and how far."""
    if len(every) < 3 or not may_hold_far_rows(every, every.item(0)):
        return None
    gaps = np.diff(every)
    usual = np.quantile(gaps, 0.4, method="lower")
    for at in np.flatnonzero(gaps >= max(0.98 * least, _FAR * usual)):
        before, after = at + 1, len(gaps) - at
        far = np.flatnonzero(positions == every[at if before < after else at + 1])
        if len(far) and gaps[at] > 10 * min(before, after):
            return int(far[0]), int(gaps[at])
    return None


def refuse_lost_zeros(
    changed: list[Track], others: Iterable[Track], reading: Reading, remedy: str
) -> None:
    """Bridging the gaps of counts whose zeros have no row would multiply the forecast."""
    if reading.absent is not None:
        return
    every = functools.cache(lambda: [*changed, *others])
    for at, label in enumerate(reading.columns.targets):
        suspect = next((t for t in changed if blanks.lacks_its_zeros(t.past[:, at])), None)
        if suspect and blanks.are_zeros_lost([track.past[:, at] for track in every()]):
            missing = np.isnan(suspect.past[:, at]).mean()
            raise ValueError(
                f"{label!r}{ids.of_series(suspect.key)} looks like counts, but is never 0, and "
                f"{missing:.0%} of its steps have no value. Those may be zeros or gaps. {remedy}"
            )


def _blank_by_calendar(placed: list[Placed], target: int) -> bool:
    return any(
        blanks.follow_the_calendar(
            positions,
            rows.blank[:, target],
            [season.lag for season in line.seasons(len(positions))],
        )
        for rows, line, positions in placed
        if np.count_nonzero(rows.blank[:, target]) and (rows.values[:, target] < 0).mean() < 0.1
    )


def _blank_zeros(placed: list[Placed], reading: Reading) -> tuple[str | int, ...]:
    """The targets whose blank cells are the table's way to say 0, rather than absent rows or 0."""
    absent = sum(absent_from(positions, positions.item(0)) for *_, positions in placed)
    labels = []
    for at, label in enumerate(reading.columns.targets):
        blank = sum(
            rows.blank[positions < end_of(rows, positions, reading), at].sum()
            for rows, _, positions in placed
            if np.count_nonzero(rows.blank)
        )
        zeros = ((rows.values[:, at] == 0).any() for rows, *_ in placed)
        if (blank > absent and not any(zeros)) or _blank_by_calendar(placed, at):
            labels.append(label)
    return tuple(labels)


def _start_of(placed: Placed, first: int, end: int) -> int:
    """The table's first step, unless the series has rows too often to have been there then."""
    positions, start = placed[2], placed[2].item(0)
    share = (int(positions.searchsorted(end)) - 1) / (end - start)
    return first if (1 - share) ** (start - first) > _LEAST_CHANCE else start
