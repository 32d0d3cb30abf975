"""Lines up later tables, of new rows or of future covariates, with the series that were fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from echocast import checks
from echocast.checks import Array
from echocast.forecasting import panel
from echocast.forecasting.columns import Columns, as_table, match
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.panel import Key, Rows


def with_new_rows(fitted: Fitted, new_rows: Any) -> Fitted:
    table, series = as_table("new_rows", new_rows), dict(fitted.series)
    if table.empty:
        return fitted
    times, by_key = _read(fitted, table, fitted.columns)
    for key, rows in by_key.items():
        if key not in series:
            raise ValueError(
                f"The series {panel.describe(key)} was not in the fit. Fit again to include it."
            )
        line, end = series[key][0].timeline, series[key][0].end
        rows = rows.while_open(line)
        if fitted.columns.numbered and rows.times.clock[0] == 0:  # they are counted afresh
            positions = rows.times.clock + end
        else:
            positions = rows.positions(line, times)
        if positions[0] < end:
            raise ValueError(
                f"The time {times.iloc[rows.indices[0]]}{rows} on {rows.place(0)} is repeated or "
                f"late: the model has rows up to {line.at(np.array([end - 1]))[0]}. Give only "
                "later rows, or fit again to change earlier ones."
            )
        values, covariates = rows.spread(positions, end)
        series[key] = [each.after(values[:, at], covariates) for at, each in enumerate(series[key])]
    return replace(fitted, series=series)


def future_covariates(fitted: Fitted, future: Any, horizon: int) -> dict[Key, Array]:
    """(horizon, columns) for each series. Rows at other times, or of other series, are ignored."""
    names = [label for label, _ in fitted.columns.exog]
    if not names:
        if future is not None:
            raise ValueError("future was given, but the fit had no covariates. Fit with exog.")
        return dict.fromkeys(fitted.series, np.empty((horizon, 0)))
    if future is None:
        raise ValueError(f"The fit had the covariates {names}. Give their future values too.")
    table = as_table("future", future)
    if table.empty:
        raise ValueError(f"future has no rows. Give {names} for the {horizon} steps to forecast.")
    ids = fitted.columns.series if _has(table, *fitted.columns.series) else ()
    numbered = fitted.columns.numbered or not _has(
        table, *fitted.columns.time_parts or [fitted.columns.time]
    )
    if numbered and not fitted.columns.numbered and len(table.columns) > len(names) + len(ids):
        match(table, "time", fitted.columns.time)  # it may be there under another name
    columns = replace(fitted.columns, targets=(), series=ids, numbered=numbered)
    by_key, result = (
        _read(fitted, table.reset_index(drop=True) if numbered else table, columns)[1],
        {},
    )
    for key, (ensemble, *_) in fitted.series.items():
        if (rows := by_key.get(key if ids else ())) is None:
            raise ValueError(f"future has no rows for the series {panel.describe(key)}. Add them.")
        positions, fits = (
            ensemble.timeline.locate(rows.times)
            if not numbered
            else (rows.times.clock + ensemble.end, True)
        )
        steps = positions - ensemble.end
        wanted = fits & (steps >= 0) & (steps < horizon)
        result[key] = known = np.full((horizon, rows.covariates.shape[1]), np.nan)
        known[steps[wanted]] = rows.covariates[wanted]
        if (lacking := np.isnan(known).any(axis=1)).any():
            time = ensemble.timeline.at(ensemble.end + np.flatnonzero(lacking)[:1])[0]
            of_series = f" of series {panel.describe(key)}" if key else ""
            raise ValueError(
                f"future lacks covariates for {lacking.sum()} of the {horizon} steps{of_series}, "
                f"first at {time}. Give {checks.show(names)} for each, or a shorter horizon."
            )
    return result


def _has(table: pd.DataFrame, *labels: Any) -> bool:
    try:
        return all(match(table, "", label) is not None for label in labels)
    except ValueError:
        return False


def _read(
    fitted: Fitted, table: pd.DataFrame, columns: Columns
) -> tuple[pd.Series, dict[Key, Rows]]:
    line, options = next(iter(fitted.series.values()))[0].timeline, fitted.options
    times = panel.read_times(
        table, columns, options.dayfirst, None if columns.numbered else options.timezone
    )
    if not columns.numbered:
        kinds = ["a counter", "dates without a zone", "dates with a zone"]
        had = 0 if line.kind == "counter" else 1 + (line.zone is not None)
        has = 0 if times.dtype.kind != "M" else 1 + (times.dt.tz is not None)
        if has != had:
            raise ValueError(
                f"{columns.time!r} holds {kinds[has]}, such as {times.iloc[0]}, but the fit had "
                f"{kinds[had]}. Give the times in the same way."
            )
        times = times.dt.tz_convert(line.zone) if line.zone else times
    # An id that was a number in the fit is text when it comes from a file.
    spelled = {tuple(map(str, key)): key for key in fitted.series}
    series = panel.split(table, columns, times)
    return times, {spelled.get(tuple(map(str, rows.key)), rows.key): rows for rows in series}
