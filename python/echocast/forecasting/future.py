"""Lines up the covariates' future values with the series that were fitted."""

import difflib
import functools
from dataclasses import replace

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.tables import cells, ids, names
from echocast.forecasting.tables.columns import Label, as_table, find, match
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.times.timeline import Timeline, Times
from echocast.forecasting.tables.tracks import Track


def covariates(fitted: Fitted, future: object, keys: list[Key], horizon: int) -> Array:
    """(series, horizon, width) for these series: from `future`, or else from their plan rows.

    The columns of past covariates are NaN.
    """
    columns = fitted.reading.columns
    known = np.full((len(keys), horizon, columns.width), np.nan)
    labels, ahead = columns.covariates, columns.width - columns.past_width
    if not labels:
        if future is not None and columns.past:
            raise ValueError(
                f"future was given, but the fit had only the past covariates "
                f"{checks.show(columns.past_covariates)}, whose future is not used. Leave future "
                "out, or fit with those that are known ahead in exog."
            )
        if future is not None:
            raise ValueError("future was given, but the fit had no covariates. Fit with exog.")
        return known
    tracks = [fitted.series[key].track for key in keys]
    if future is not None:
        _fill(known[:, :, :ahead], fitted, as_table("future", future), tracks)
    elif any(track.stop > track.end for track in tracks):
        for table, track in zip(known, tracks, strict=True):
            plan = track.covariates[track.end - track.start :][:horizon]
            table[: len(plan)] = plan
    else:
        raise ValueError(
            f"The fit had the covariates {labels}. Give their future values with --future "
            "(future= in Python), or as last rows of the table whose target is empty."
        )
    if (is_lacking := np.isnan(known[:, :, :ahead]).any(axis=2)).any():
        first = int(is_lacking.any(axis=1).argmax())
        track, lacking = tracks[first], is_lacking[first]
        raise ValueError(
            f"{'The plan' if future is None else 'future'} lacks covariates for "
            f"{lacking.sum()} of the {horizon} steps{ids.of_series(track.key)}, first at "
            f"{track.timeline.describe(track.end + int(lacking.argmax()))}. Give "
            f"{checks.show(labels)} for each in --future (future= in Python), or a shorter "
            "horizon."
        )
    return known


def _fill(known: Array, fitted: Fitted, table: pd.DataFrame, tracks: list[Track]) -> None:
    """Rows at other times, or of other series, are ignored."""
    columns, horizon = fitted.reading.columns, known.shape[1]
    if table.empty:
        raise ValueError(
            f"future has no rows. Give {columns.covariates} for the {horizon} steps to forecast."
        )
    expected = [*columns.used, *(label for label, _ in fitted.reading.constants)]
    unknown = list(table.columns.difference([find(table, each) for each in expected], sort=False))
    present = [at for at, label in enumerate(columns.series) if find(table, label) is not None]
    for at, label in enumerate(columns.series):
        if at not in present:
            _refuse_misnamed(table[unknown], label, {key[at] for key in fitted.series})
    numbered = not columns.times or any(find(table, label) is None for label in columns.times)
    if numbered and unknown:  # the time may be there under another name
        for label in columns.times:
            match(table, "time", label)

    series = tuple(columns.series[at] for at in present)
    how = replace(
        fitted.reading,
        columns=replace(columns, targets=(), series=series, numbered=numbered, past=()),
        constants=tuple(each for each in fitted.reading.constants if names.is_owner(each[0])),
    )
    found = fitted.read(table.reset_index(drop=True) if numbered else table, how)
    keys = [track.key for track in tracks]
    if len(present) < len(columns.series):
        keys = [tuple(key[at] for at in present) for key in keys]
    by_key = {rows.key: rows for rows in found}

    @functools.cache
    def wanted(times: Times, line: Timeline, end: int) -> tuple[Array | slice, Array | slice]:
        """The steps of the forecast that these times have, and their rows."""
        positions, fits = (times.clock + end, True) if numbered else line.locate(times)
        rows = np.flatnonzero(fits & (positions >= end) & (positions < end + horizon))
        return _as_slice(positions[rows] - end), _as_slice(rows)

    for own, track, key in zip(known, tracks, ids.recognised(keys, by_key), strict=True):
        if (rows := by_key.get(key)) is None:
            raise ValueError(
                f"future has no rows for the series {ids.describe(track.key)}. Add them."
            )
        steps, taken = wanted(rows.times, track.timeline, track.end)
        own[steps] = rows.covariates[taken]


def _as_slice(indices: Array) -> Array | slice:
    """A slice if one says the same, as it is several times quicker."""
    is_run = len(indices) and (np.diff(indices) == 1).all()
    return slice(int(indices[0]), int(indices[-1]) + 1) if is_run else indices


def _refuse_misnamed(others: pd.DataFrame, label: Label, known: set[ids.Id]) -> None:
    """Or else one series' plan would serve them all."""
    spelled = {ids.loosely([value]) for value in known}
    for name, column in others.items():
        if cells.kind_of(column) == "nested":
            continue
        holds_ids = {ids.loosely([value]) for value in column.dropna().unique()} <= spelled
        is_alike = difflib.get_close_matches(names.plain(name), [names.plain(label)], cutoff=0.7)
        if (holds_ids and column.notna().any()) or is_alike or names.is_owner(name):
            raise ValueError(
                f"future has no series column {label!r}. Did you mean {name!r}? Rename it to "
                f"{label!r}, or drop it if the rows serve all series."
            )
