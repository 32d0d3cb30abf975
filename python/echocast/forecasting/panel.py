"""Takes a table apart into series, each with a row for every step of its timeline."""

import collections
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from echocast import checks
from echocast.checks import Array
from echocast.forecasting import cells, dates, frequency, time_parts
from echocast.forecasting.columns import Columns, Label, as_categories, match
from echocast.forecasting.options import Options
from echocast.forecasting.timeline import Timeline, Times

Key = tuple[Any, ...]  # a series' values of the id columns

_LARGEST_VALUE = 1e100
# Absent rows may outnumber the others by this much. More is likelier a mistyped time.
_MOST_ABSENT, _ALWAYS_BRIDGED = 20, 20_000
_ROWS_FOR_OWN_FREQUENCY = 8


@dataclass(frozen=True, eq=False)
class Rows:
    """One series' rows in order of time, as the table has them."""

    key: Key
    table: pd.DataFrame
    indices: Array  # into the table
    times: Times
    values: Array  # (rows, targets)
    covariates: Array

    def __str__(self) -> str:
        return f" of series {describe(self.key)}" if self.key else ""

    def place(self, row: int) -> str:
        return cells.place(self.table.iloc[:, 0], int(self.indices[row]))

    def while_open(self, line: Timeline) -> "Rows":
        """Without the odd row outside a weekly pattern, such as one Saturday among working days."""
        if (kept := line.is_open(self.times)).all() or not kept.any():
            return self
        checks.warn(
            f"{np.sum(~kept)} row(s){self} are outside the usual week ({line}) and are left out, "
            f"first on {self.place(int(kept.argmin()))}."
        )
        parts = self.indices[kept], self.times[kept], self.values[kept], self.covariates[kept]
        return Rows(self.key, self.table, *parts)

    def density(self, line: Timeline) -> float:
        """The share of the timeline's steps that have a row; 0 if many rows are off it."""
        positions, fits = line.anchored(self.times).locate(self.times)
        return len(positions) / (positions[-1] + 1) if fits.mean() > 0.95 else 0.0

    def positions(self, line: Timeline, shown: pd.Series) -> Array:
        """On the timeline, where each row must have a step of its own."""
        positions, fits = line.locate(self.times)
        for bad, fault in [
            (~fits, f"is off the frequency of the other times ({line}). Correct it, or resample"),
            (np.diff(positions, prepend=positions[0] - 1) == 0, "repeats a step. Keep one row"),
        ]:
            if bad.any():
                row = int(bad.argmax())
                time = shown.iloc[self.indices[row]]
                raise ValueError(f"The time {time}{self} on {self.place(row)} {fault}.")
        return positions

    def spread(self, positions: Array, start: int) -> tuple[Array, Array]:
        """The values and covariates at each position from `start` on, NaN in absent rows."""
        gaps = np.diff(positions, prepend=start - 1) - 1
        if gaps.sum() > max(_MOST_ABSENT * len(positions), _ALWAYS_BRIDGED):
            raise ValueError(
                f"{gaps.max():,} rows{self} are absent before {self.place(int(gaps.argmax()))}, "
                "too many to bridge. Check that time, or leave out one side of the gap."
            )
        filled = [
            np.full((positions[-1] + 1 - start, part.shape[1]), np.nan)
            for part in (self.values, self.covariates)
        ]
        filled[0][positions - start], filled[1][positions - start] = self.values, self.covariates
        return filled[0], filled[1]


@dataclass(frozen=True, eq=False)
class Track:
    """One series from position 0 on."""

    key: Key
    timeline: Timeline
    values: Array
    covariates: Array


def describe(key: Key) -> str:
    return checks.show(key[0] if len(key) == 1 else key)


def list_of(keys: list[Key]) -> str:
    return ", ".join(map(describe, keys[:10])) + f" and {len(keys) - 10} more" * (len(keys) > 10)


def pick(series: Any, keys: Collection[Key]) -> Key:
    key = tuple(series) if isinstance(series, tuple | list) else (series,)
    if key not in keys:
        raise ValueError(
            f"series={series!r} is unknown. Choose from {list_of(list(dict.fromkeys(keys)))}."
        )
    return key


def read_times(
    table: pd.DataFrame, columns: Columns, dayfirst: bool | None, zone: str | None
) -> pd.Series:
    """In `zone` if that is given: it converts times that have a zone, and places the others."""
    groups = pd.Series(_group(table, columns.series)[0], table.index)
    if columns.numbered:
        index = table.index
        counts = index.dtype.kind in "iu" and index.name != "line" and not columns.series
        if counts and index.is_monotonic_increasing and index.is_unique:
            return pd.Series(index, index, "int64")
        return groups.groupby(groups.to_numpy()).cumcount()
    if columns.time_parts:
        times = time_parts.join(
            [table[match(table, "time", c)] for c in columns.time_parts], dayfirst
        )
    else:
        column = table[match(table, "time", columns.time)]
        times = dates.as_times(column, dayfirst, groups if columns.series else None)
    if zone is None:
        return times
    if times.dtype.kind != "M":
        raise ValueError(f"{columns.time!r} holds no dates, so it cannot be in the zone {zone}.")
    if times.dt.tz is not None:
        return times.dt.tz_convert(zone)
    is_first = ~pd.DataFrame({"group": groups.to_numpy(), "time": times.to_numpy()}).duplicated()
    placed = times.dt.tz_localize(zone, ambiguous=is_first.to_numpy(), nonexistent="NaT")
    if placed.hasnans:
        row = int(placed.isna().argmax())
        raise ValueError(
            f"The time {times.iloc[row]} on {cells.place(times, row)} does not exist in {zone}, "
            "whose clocks skip it. If the times are in UTC, mark them so, or leave the zone out."
        )
    return placed


def split(table: pd.DataFrame, columns: Columns, times: pd.Series) -> list[Rows]:
    """Each series, in the order in which they first appear."""
    codes, keys = _group(table, columns.series)
    values = np.empty((len(table), len(columns.targets)))
    for at, label in enumerate(columns.targets):
        values[:, at] = _numbers(table, "target", label)
    covariates, numbered = read_covariates(table, columns), Times.of(times)
    order = np.lexsort([numbered.instants, codes])
    repeats = (np.diff(codes[order]) == 0) & (np.diff(numbered.instants[order]) == 0)
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    if repeats.any():
        first, second = order[repeats.argmax() :][:2]
        remedy = "Keep one of them"
        if not columns.series and repeats.mean() > 0.2:
            remedy = "If the table holds several series, name their id column as the series"
        elif times.dtype.kind == "M" and times.dt.tz is None and times.iloc[first].hour <= 3:
            remedy += ", or give the timezone if the clocks went back then"
        raise ValueError(
            f"The time {times.iloc[first]} is repeated, on {cells.place(times, first)} and "
            f"{cells.place(times, second)}. {remedy}."
        )
    return [
        Rows(key, table, rows, numbered[rows], values[rows], covariates[rows])
        for key, rows in zip(keys, groups, strict=True)
    ]


def read_tracks(table: pd.DataFrame, columns: Columns, options: Options) -> list[Track]:
    """A series has its own frequency if it shows one clearly, and else that of the others."""
    times = read_times(table, columns, options.dayfirst, options.timezone)
    series = split(table, columns, times)
    for rows in series:
        if (empty := np.isnan(rows.values).all(axis=0)).any():
            target = columns.targets[empty.argmax()]
            raise ValueError(f"The target {target!r}{rows} has no values. Leave it out.")
    is_counter = times.dtype.kind != "M"
    zone = None if is_counter else zone_name(times)
    own = [frequency.infer([rows.times], is_counter, zone) for rows in series]
    clear = [
        line
        if line and len(rows.indices) >= _ROWS_FOR_OWN_FREQUENCY and rows.density(line) > 0.7
        else None
        for rows, line in zip(series, own, strict=True)
    ]
    counts = collections.Counter(filter(None, clear))
    shared = max(counts, key=counts.__getitem__, default=None)
    shared = shared or frequency.infer([rows.times for rows in series], is_counter, zone)
    if shared is None:
        raise ValueError("One time shows no frequency. Give at least two rows of a series.")
    result = []
    for rows, line, guess in zip(series, clear, own, strict=True):
        line = line or (shared if rows.density(shared) else guess or shared)
        rows = rows.while_open(line)
        line = line.anchored(rows.times)
        result.append(Track(rows.key, line, *rows.spread(rows.positions(line, times), 0)))
    return result


def day_order(table: pd.DataFrame, columns: Columns, dayfirst: bool | None) -> bool | None:
    """Whether the day comes first in these dates. A later file may be too short to show it."""
    if dayfirst is not None or columns.numbered:
        return dayfirst
    column = table[columns.time_parts[0] if columns.time_parts else columns.time]
    if column.dtype.kind != "O":
        return None
    leading = column.drop_duplicates().astype(str).str.extract(r"^\s*(\d\d?)[-./](\d\d?)[-./]")
    first, second = (leading.astype(float) > 12).any()
    if first != second:
        return bool(first)
    # Months or quarters, in which only the day never changes.
    fixed = (leading.nunique() == 1).tolist()
    return fixed[0] if fixed[0] != fixed[1] and len(leading) > 12 else None


def zone_name(times: pd.Series) -> str | None:
    """A name that pandas takes back."""
    if (zone := times.dt.tz) is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if file := getattr(zone, "_filename", None):  # dateutil's zones say no more than this
        name = str(file).rpartition("zoneinfo/")[2]
    offset = times.iloc[-1].strftime("%z")
    return name or ("UTC" if offset == "+0000" else f"UTC{offset[:3]}:{offset[3:5]}")


def read_covariates(table: pd.DataFrame, columns: Columns) -> Array:
    """As numbers, with a column of 0 and 1 for each category."""
    parts = [np.empty((len(table), 0))]
    for label, coding in columns.exog:
        column = table[match(table, "covariate", label)]
        if coding == "number":
            parts.append(_numbers(table, "covariate", label))
        elif coding == "flag":
            parts.append(np.nan_to_num(cells.as_booleans(column).to_numpy(float)))
        elif coding == "boolean":
            parts.append(cells.as_booleans(column).to_numpy(float))
        else:
            labels = as_categories(column)
            codes = pd.Index(coding).get_indexer(labels.fillna(""))
            if (unseen := (codes < 0) & labels.notna().to_numpy()).any():
                checks.warn(
                    f"{label!r} has the category {checks.show(column[unseen].iloc[0])}, which "
                    "the fit has not seen. It counts as none of the known ones."
                )
            parts.append(codes[:, None] == np.arange(len(coding)))  # a blank is none of them
    return np.column_stack(parts)


def _numbers(table: pd.DataFrame, role: str, label: Label) -> Array:
    column = table[match(table, role, label)]
    values = cells.as_numbers(column, table.attrs.get("decimal")).to_numpy(float)
    if (huge := np.abs(values) > _LARGEST_VALUE).any():
        raise ValueError(
            f"{label!r} has {values[huge][0]:g} on {cells.place(column, int(huge.argmax()))}. "
            f"Rescale it to within {_LARGEST_VALUE:g}, or leave the cell empty if it is missing."
        )
    return values


def _group(table: pd.DataFrame, labels: tuple[Label, ...]) -> tuple[Array, list[Key]]:
    if not labels:
        return np.zeros(len(table), int), [()]
    ids = table[[match(table, "series", label) for label in labels]]
    for label, column in ids.items():
        if column.hasnans:
            where = cells.place(column, int(column.isna().argmax()))
            raise ValueError(f"The series id {label!r} is missing on {where}. Fill it in.")
    codes = ids.reset_index(drop=True).groupby(list(ids), sort=False, observed=True).ngroup()
    firsts = ids.iloc[np.unique(codes, return_index=True)[1]]
    keys = zip(*(map(_plain_id, column.tolist()) for _, column in firsts.items()), strict=True)
    return codes.to_numpy(), list(keys)


def _plain_id(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else str(value)
