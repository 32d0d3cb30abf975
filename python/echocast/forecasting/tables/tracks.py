"""The rows of one series, with a place for every step of its timeline."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from echocast._base.checks import Array
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.reading import Reading, Rows
from echocast.forecasting.tables.times.timeline import Timeline, Times

# A value that has been through a text file may differ in its last bit.
_SAME_WITHIN = 1e-14


class Differences(NamedTuple):
    """For each of some rows, how it differs from the track's row at that time."""

    adds: Array  # it has a target where the track has none
    corrects: Array  # it has another target or covariate than the one that came with a target
    is_old_plan: Array  # it has no target, and other covariates than those that came with one


@dataclass(frozen=True, eq=False)
class Track:
    """Positions `start` to `end` have happened. Later rows are a plan: covariates and no target."""

    key: Key
    timeline: Timeline
    start: int
    end: int
    values: Array  # (rows, targets), with NaN in a gap
    covariates: Array
    assumed: Array  # of the values, the zeros that no table has stated

    @classmethod
    def empty(cls, rows: Rows, timeline: Timeline) -> Self:
        return cls(rows.key, timeline, 0, 0, rows.values[:0], rows.covariates[:0], rows.blank[:0])

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    @property
    def past(self) -> Array:
        return self.values[: self.end - self.start]

    def between(self, start: int, stop: int) -> Self:
        """Cut to these positions, or padded with gaps. Its arrays are its own."""
        return self._between(start, stop, min(self.end, stop))

    def _between(self, start: int, stop: int, end: int) -> Self:
        first = min(max(start, self.start), stop)
        last = max(min(stop, self.stop), first)
        new, old = slice(first - start, last - start), slice(first - self.start, last - self.start)
        rows, targets = stop - start, self.values.shape[1]
        values, covariates = np.empty((rows, targets)), np.empty((rows, self.covariates.shape[1]))
        assumed = np.zeros((rows, targets), bool)
        values.fill(np.nan)
        covariates.fill(np.nan)
        if first < last:
            values[new], covariates[new] = self.values[old], self.covariates[old]
            assumed[new] = self.assumed[old]
        return type(self)(self.key, self.timeline, start, end, values, covariates, assumed)

    def on(self, timeline: Timeline) -> Self:
        """With the rows that hold something at their places on another timeline."""
        rows = np.flatnonzero(~np.isnan(np.hstack([self.values, self.covariates])).all(axis=1))
        positions = timeline.locate(Times.of(pd.Series(self.timeline.at(self.start + rows))))[0]
        first, end = int(positions[0]), int(positions[self.start + rows < self.end][-1]) + 1
        track = self.between(self.stop, self.stop + int(positions[-1]) + 1 - first)
        track.values[positions - first] = self.values[rows]
        track.covariates[positions - first] = self.covariates[rows]
        return replace(track, timeline=timeline, start=first, end=end).from_zero()

    def from_zero(self) -> Self:
        """With positions renumbered, so that its first row is at 0."""
        if not self.start:
            return self
        timeline = self.timeline.counted_from(self.start)
        return replace(self, timeline=timeline, start=0, end=self.end - self.start)

    def compare(self, rows: Rows, positions: Array) -> Differences:
        is_kept = (positions >= self.start) & (positions < self.stop)
        at = np.where(is_kept, positions - self.start, 0)
        values = np.where(is_kept[:, None], self.values[at], np.nan)
        stated, given = ~np.isnan(values) & ~self.assumed[at], ~np.isnan(rows.values)
        adds = given & ~stated & (rows.values != values)
        corrects = (stated & _differ(values, rows.values)).any(axis=1)
        has_others = stated.any(axis=1) & _differ(self.covariates[at], rows.covariates).any(axis=1)
        corrects |= has_others & given.any(axis=1)
        return Differences(*map(np.asarray, (adds.any(axis=1), corrects, has_others & ~corrects)))

    def with_rows(self, rows: Rows, positions: Array, end: int, reading: Reading) -> Self:
        """With these rows at their rising positions, and reaching `end`. A blank erases nothing."""
        first, stop = (
            (positions.item(0), positions.item(-1) + 1) if len(positions) else (self.end,) * 2
        )
        start, end = min(first, self.start), max(end, self.end)
        track = self._between(start, max(stop, self.stop, end), end)
        is_run = stop - first == len(positions)
        at = slice(first - start, stop - start) if is_run else positions - start
        if first >= self.end:
            track.values[at] = rows.values
            if first >= self.stop:
                track.covariates[at] = rows.covariates
            else:
                track.covariates[at] = _updated(track.covariates[at], rows.covariates)
        else:
            track._merge(rows, at)
        if reading.columns.past:  # what a plan says of these is only a guess
            track.covariates[end - start :, -reading.columns.past_width :] = np.nan

        if reading.absent == "zero":
            zeros = np.isnan(track.values)
            if blank_is_zero := reading.blank_is_zero:
                zeros[at] &= rows.blank & [
                    each in blank_is_zero for each in reading.columns.targets
                ]
            else:
                zeros[at] = False
            zeros[self.start - start : self.end - start] = zeros[end - start :] = False
            track.values[zeros], track.assumed[zeros] = 0, True
        return track

    def _merge(self, rows: Rows, at: Array | slice) -> None:
        """Write rows over those that it has, in place."""
        old, given = self.values[at], ~np.isnan(rows.values)
        stated = ~np.isnan(old) & ~self.assumed[at]
        self.values[at] = np.where(given & (~stated | _differ(old, rows.values)), rows.values, old)
        self.assumed[at] &= ~given
        # A plan never replaces the covariates that came with a target.
        old, may_change = self.covariates[at], given.any(axis=1) | ~stated.any(axis=1)
        self.covariates[at] = np.where(
            np.reshape(may_change, (-1, 1)), _updated(old, rows.covariates), old
        )

    def first_change(self, older: "Track") -> int | None:
        """The first position at which it differs from an older state of itself."""
        if self.start == older.start and self.end > older.end and self._begins_with(older):
            return older.end
        before = older.between(self.start, self.stop)
        changed = np.zeros(len(self.values), bool)
        for new, old in (self.values, before.values), (self.covariates, before.covariates):
            changed |= ((new != old) & ~np.isnan(new)).any(axis=1)
        changed |= (self.assumed != before.assumed).any(axis=1)
        changed[older.end - self.start : self.end - self.start] = True
        return self.start + int(changed.argmax()) if changed.any() else None

    def _begins_with(self, older: "Track") -> bool:
        past = slice(older.end - older.start)
        return (
            self.values[past].tobytes() == older.values[past].tobytes()
            and self.covariates[past].tobytes() == older.covariates[past].tobytes()
            and self.assumed[past].tobytes() == older.assumed[past].tobytes()
        )


def _updated(old: Array, new: Array) -> Array:
    return np.where(np.isnan(old) | _differ(old, new), new, old)


def _differ(first: Array, second: Array) -> Array:
    """False where either is NaN."""
    return np.abs(first - second) > _SAME_WITHIN * np.abs(first)
