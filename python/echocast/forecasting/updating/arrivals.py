"""Finds the series and the positions that the rows of an update belong to."""

import collections
import functools

import numpy as np
import pandas as pd

from echocast._base.checks import Array
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.tables import ids, panel
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.panel import Placed
from echocast.forecasting.tables.reading import Rows
from echocast.forecasting.tables.times.timeline import HOUR, Timeline, Times
from echocast.forecasting.tables.tracks import Track
from echocast.forecasting.training import Work
from echocast.forecasting.updating import refits

_LONGEST_LULL, _RECENT, _NEAR = 21, 60, 9  # in steps
_APPEND = "give --append (append=True in Python)"


def with_calendars(fitted: Fitted, series: list[Rows]) -> Fitted:
    """A young series shows its own frequency only as its rows come, and is then fitted again."""
    if fitted.reading.absent == "zero" or len(fitted.series) < 2 or fitted.reading.columns.numbered:
        return fitted
    tracks, usual = [], functools.cache(lambda: _usual_timeline(fitted))
    for rows in series:
        if not ((model := fitted.series.get(rows.key)) and model.is_young):
            continue
        track = model.track
        filled = np.flatnonzero(~np.isnan(track.values).all(axis=1))
        if len(filled) > track.end / 2 and _fits(track.timeline, rows.times):
            continue
        new = pd.Index(rows.source.iloc[rows.indices])
        times = Times.of(pd.Series(track.timeline.at(filled).union(new)))
        line = panel.timelines([times], rows.source, usual())[0].anchored(times)
        if line.unanchored() != track.timeline.unanchored() and _fits(line, times):
            tracks.append(track.on(line))
    if not tracks:
        return fitted
    return refits.refitted(fitted, [Work(track, track.end, 0) for track in tracks], None)


def _fits(line: Timeline, times: Times) -> bool:
    return line.steps_of(times) is not None or bool(line.locate(times)[1].all())


def _usual_timeline(fitted: Fitted) -> Timeline:
    lines: collections.Counter[Timeline] = collections.Counter()
    for line, count in collections.Counter(
        m.track.timeline for m in fitted.series.values()
    ).items():
        lines[line.unanchored()] += count
    return lines.most_common(1)[0][0]


def of_known(rows: Rows, fitted: Fitted, revise: bool, append: bool) -> Placed:
    track, is_numbered = fitted.series[rows.key].track, fitted.reading.columns.numbered
    if not (is_numbered and (append or rows.times.clock[0] == 0)):
        placed = panel.place(rows, track.timeline)
        if is_numbered and not revise and track.compare(rows, placed[2]).corrects.any():
            raise ValueError(
                f"The index of new_rows starts at {rows.times.clock[0]}, among the rows that the "
                f"model has. If they are corrections, give revise=True; if they are new, {_APPEND}."
            )
        return _in_repeated_hour(placed, track) if fitted.options.timezone else placed
    if not append and (count := _overlap(track.past, rows.values)):
        raise ValueError(
            f"The first {count:,} new row(s){ids.of_series(rows.key)} equal earlier ones. Without "
            f"times they may be repeats or new. Leave them out, or {_APPEND}."
        )
    return rows, track.timeline, track.end + rows.times.clock - rows.times.clock[0]


def _in_repeated_hour(placed: Placed, track: Track) -> Placed:
    """A table may begin in the second of the two hours that the clocks show alike in autumn."""
    rows, line, positions = placed
    if line.kind != "instants" or HOUR % line.step or not len(positions):
        return placed
    if positions.item(0) >= track.end:  # it corrects nothing
        return placed
    later = positions + HOUR // line.step
    shows_alike = Times.of(pd.Series(line.at(later))).clock == rows.times.clock
    is_twice = shows_alike & ~np.isin(later, positions)
    if is_twice[0] and track.compare(rows, positions).corrects[is_twice].any():
        return panel.in_order(rows, line, np.where(is_twice, later, positions))
    return placed


def _overlap(known: Array, new: Array) -> int:
    """How many of the new rows start by repeating known ones, beyond chance."""
    known, new = np.nan_to_num(known), np.nan_to_num(new)
    is_varied = 2 * len(np.unique(known)) > known.size
    if is_varied and len(new) >= 3 and new.tobytes() in known.tobytes():
        return len(new)
    starts = np.flatnonzero((known == new[0]).all(axis=1))
    for count in len(known) - starts[starts >= len(known) - len(new)]:
        if known[-count:].any() and np.array_equal(known[-count:], new[:count]):
            # How often so many rows have repeated those just before them.
            repeats = (known[count:] == known[:-count]).all(axis=1)
            misses = np.append(0, np.cumsum(~repeats))
            runs = misses[count:] == misses[:-count]
            chance = runs.mean() if runs.size else 0.0
            return int(count) if chance == 0 or (count == len(new) and chance < 0.1) else 0
    return 0


def of_new(series: list[Rows], fitted: Fitted) -> list[Placed]:
    if not series:
        return []
    alike = {ids.loosely(key): key for key in fitted.series}
    for rows in series:
        if (other := alike.setdefault(ids.loosely(rows.key), rows.key)) is not rows.key:
            raise ValueError(
                f"The series {ids.describe(rows.key)} differs from {ids.describe(other)} only by "
                "case, spaces or zeros. Spell it alike, or fit again if it is another series."
            )
    series = panel.with_values(series, fitted.reading)
    if fitted.reading.absent == "zero":
        return [panel.place(rows, fitted.timeline) for rows in series]
    return panel.on_own_timelines(series, _usual_timeline(fitted))


def ends_after(placed: list[Placed], fitted: Fitted) -> dict[Key, int]:
    """Where the series that may change end now. If zeros have no row, all go on to the latest."""
    ends = {
        rows.key: panel.end_of(rows, positions, fitted.reading) for rows, _, positions in placed
    }
    if fitted.reading.absent != "zero":
        return ends
    # Their timelines differ only in where they begin to count.
    tracks = [model.track for model in fitted.series.values()]
    so_far = [track.end - track.timeline.anchor_at for track in tracks]
    latest = max([*so_far, *(ends[rows.key] - line.anchor_at for rows, line, _ in placed)])
    return {
        track.key: latest + track.timeline.anchor_at
        for track, end in zip(tracks, so_far, strict=True)
        if end < latest
    } | {rows.key: latest + line.anchor_at for rows, line, _ in placed}


def refuse_far_times(placed: list[Placed], fitted: Fitted) -> None:
    """A few rows far from both their series and the latest of any would lock out the real ones."""
    placed = [
        (rows, line, positions)
        for rows, line, positions in placed
        if not (model := fitted.series.get(rows.key))
        or panel.may_hold_far_rows(positions, model.track.stop)
    ]
    if not placed:
        return
    tracks = [model.track for model in fitted.series.values()]
    # Weeks with no sale at all are as unlikely, where some series sells on most days.
    is_busy = fitted.reading.absent == "zero" and any(
        (track.past[-_RECENT:] != 0).mean() > 0.5 for track in tracks
    )
    longest = _LONGEST_LULL if is_busy else np.inf
    latest = max(track.timeline.roughly_at(track.end - 1) for track in tracks)
    for rows, line, positions in placed:
        least, now = line.steps_a_year, round((latest - line.roughly_at(0)) / line.mean_step)
        known = np.arange(now - _RECENT, now + 1)
        if model := fitted.series.get(rows.key):
            least, stop = min(least, longest, model.open_rows), model.track.stop
            if abs(positions[-1] - now) < _NEAR:
                continue
            positions, known = np.maximum(positions, stop - 1), np.arange(stop - _RECENT, stop)
        if found := panel.far_row(positions, np.union1d(known, positions), least):
            raise ValueError(
                f"The time {rows.describe(found[0])} lies {found[1]:,} steps from the other rows. "
                f"Check its year and month. If the pause is real, {_APPEND}."
            )
