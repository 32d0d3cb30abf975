"""Lines up the covariates' future values with the series that were fitted."""

import difflib
from dataclasses import replace

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.tables import cells, ids, names
from echocast.forecasting.tables.columns import Label, as_table, find, match
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.reading import Rows
from echocast.forecasting.tables.tracks import Track


def covariates(fitted: Fitted, future: object, keys: list[Key], horizon: int) -> list[Array]:
    """(horizon, width) for each of these series: from `future`, or else from its plan rows.

    The columns of past covariates are NaN.
    """
    columns, tracks = fitted.reading.columns, [fitted.series[key].track for key in keys]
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
        return [np.full((horizon, columns.width), np.nan)] * len(keys)
    if future is not None:
        known = _from_table(fitted, as_table("future", future), tracks, horizon)
    elif any(track.stop > track.end for track in tracks):
        known = [track.between(track.end, track.end + horizon).covariates for track in tracks]
    else:
        raise ValueError(
            f"The fit had the covariates {labels}. Give their future values with --future "
            "(future= in Python), or as last rows of the table whose target is empty."
        )
    for track, table in zip(tracks, known, strict=True):
        if (lacking := np.isnan(table[:, :ahead]).any(axis=1)).any():
            raise ValueError(
                f"{'The plan' if future is None else 'future'} lacks covariates for "
                f"{lacking.sum()} of the {horizon} steps{ids.of_series(track.key)}, first at "
                f"{track.timeline.describe(track.end + int(lacking.argmax()))}. Give "
                f"{checks.show(labels)} for each in --future (future= in Python), or a shorter "
                "horizon."
            )
    return known


def _from_table(
    fitted: Fitted, table: pd.DataFrame, tracks: list[Track], horizon: int
) -> list[Array]:
    """Rows at other times, or of other series, are ignored."""
    columns = fitted.reading.columns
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
    by_key = {tuple(map(ids.as_text, rows.key)): rows for rows in found}
    known = []
    for track in tracks:
        if (rows := by_key.get(tuple(ids.as_text(track.key[at]) for at in present))) is None:
            raise ValueError(
                f"future has no rows for the series {ids.describe(track.key)}. Add them."
            )
        known.append(_ahead(rows, track, numbered, horizon))
    return known


def _ahead(rows: Rows, track: Track, numbered: bool, horizon: int) -> Array:
    if numbered:
        steps, wanted = rows.times.clock, rows.times.clock < horizon
    else:
        positions, fits = track.timeline.locate(rows.times)
        steps = positions - track.end
        wanted = fits & (steps >= 0) & (steps < horizon)
    table = np.full((horizon, track.covariates.shape[1]), np.nan)
    table[steps[wanted], : rows.covariates.shape[1]] = rows.covariates[wanted]
    return table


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
