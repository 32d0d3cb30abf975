"""Takes rows into a fitted model as they really come: again, late, corrected, or of new series."""

from dataclasses import dataclass

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting import fitted as fits
from echocast.forecasting import jobs
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.series_model import SeriesModel
from echocast.forecasting.tables import ids, panel, reading
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.panel import Placed
from echocast.forecasting.tables.reading import Rows
from echocast.forecasting.tables.times import zones
from echocast.forecasting.updating import arrivals, refits


@dataclass
class Update:
    """What `Forecaster.update` did with its rows.

    Attributes:
        new: Rows after the last of their series.
        late: Rows that filled a gap.
        revised: Rows that corrected a known one.
        planned: Rows after the last value, with covariates and no target.
        repeated: Rows that the model had already.
        new_series: The ids of the series that it had not seen.
        changed: Whether the model is any different.
    """

    new: int = 0
    late: int = 0
    revised: int = 0
    planned: int = 0
    repeated: int = 0
    new_series: tuple[Key, ...] = ()
    changed: bool = False

    def __str__(self) -> str:
        kinds = "new", "late", "revised", "planned", "repeated"
        counts = [f"{count:,} {kind}" for kind in kinds if (count := getattr(self, kind))]
        said = f"rows: {', '.join(counts) or 'none'}"
        if self.new_series:
            said += f"; new series: {ids.list_of(list(self.new_series))}"
        return said if self.changed else f"{said}; nothing changed"


def take(
    fitted: Fitted, new_rows: object, revise: bool, append: bool, executor: jobs.Runner | None
) -> tuple[Fitted, Update]:
    how, report = fitted.reading, Update()
    jobs.Workers.of(executor, 1)  # refuses a wrong one, even if no series needs fitting
    table = reading.later_table("new_rows", new_rows, how)
    if table.empty:
        return fitted, report
    series = fitted.read(table, how)
    keys = ids.recognised([rows.key for rows in series], fitted.series)
    for rows, key in zip(series, keys, strict=True):
        rows.key = key
    fitted = arrivals.with_calendars(fitted.in_zone(zones.name_of(series[0].source)), series)
    known = {
        rows.key: arrivals.of_known(rows, fitted, revise, append)
        for rows in series
        if rows.key in fitted.series
    }
    newcomers = arrivals.of_new([rows for rows in series if rows.key not in known], fitted)
    if not append:
        arrivals.refuse_far_times([*known.values(), *newcomers], fitted)
    ends = arrivals.ends_after([*known.values(), *newcomers], fitted)

    tracks, nothing = {}, (series[0][:0], np.zeros(0, int))
    for key in filter(ends.__contains__, fitted.series):
        model, end, placed = fitted.series[key], ends[key], known.get(key)
        rows, positions = _open_rows(placed, model, end, revise, report) if placed else nothing
        tracks[key] = model.track.with_rows(rows, positions, end, how)
    added = [panel.new_track(each, how, ends[each[0].key]) for each in newcomers]
    others = (model.track for key, model in fitted.series.items() if key not in tracks)
    remedy = "Fit again with --absent zero or --absent gap (absent= in Python)."
    panel.refuse_lost_zeros([*tracks.values(), *added], others, how, remedy)

    result = refits.following(fitted, tracks, added, executor)
    report.new += sum(int((~np.isnan(rows.values).all(axis=1)).sum()) for rows, *_ in newcomers)
    report.new_series, report.changed = tuple(track.key for track in added), result is not fitted
    if added:
        checks.warn(f"{ids.subject(list(report.new_series))}: new, and fitted to these rows.")
        fits.remark_on([result.series[track.key] for track in added], fitted.options, how.columns)
    return result, report


def _open_rows(
    placed: Placed, model: SeriesModel, end: int, revise: bool, report: Update
) -> tuple[Rows, Array]:
    """The rows that are recent enough to change. An older one must say nothing new."""
    (rows, line, positions), track = placed, model.track
    panel.refuse_sparse(rows, positions, track.stop)
    first_new, first_planned = positions.searchsorted((track.end, max(end, track.end))).tolist()
    report.new += first_planned - first_new
    report.planned += len(positions) - first_planned
    if not first_new:
        return rows, positions
    adds, corrects, is_old_plan = track.compare(rows, positions)
    if is_old_plan.any():
        checks.warn(
            f"The row for {rows.describe(int(is_old_plan.argmax()))} has no target, so its other "
            "covariates count as an old plan and are left out. To correct them, give its target."
        )
    if track.start > 0 and (is_forgotten := positions < track.start).any():
        checks.warn(
            f"{is_forgotten.sum():,} row(s) are older than any that the model keeps, and are left "
            f"out, first {rows.describe(0)}."
        )
        adds &= ~is_forgotten
    is_open = positions >= model.oldest_open
    if (too_old := (adds | corrects) & ~is_open).any():
        raise ValueError(
            f"The row for {rows.describe(int(too_old.argmax()))} is late or corrected, but rows "
            f"can change only from {line.describe(model.oldest_open)} on. Fit again to include it."
        )
    if corrects.any() and not revise:
        row = int(corrects.argmax())
        what = _difference(track.values[positions[row] - track.start], rows.values[row])
        raise ValueError(
            f"The row for {rows.describe(row)} {what}. To take it as a correction, give "
            "revise=True (--revise)."
        )
    is_new = positions >= track.end
    report.revised += int(corrects.sum())
    report.late += int((adds & ~corrects & ~is_new).sum())
    report.repeated += int((~adds & ~corrects & ~is_new).sum())
    is_open &= adds | (positions >= track.start)
    return rows[is_open], positions[is_open]


def _difference(known: Array, new: Array) -> str:
    for was, now in zip(known, new, strict=True):
        if abs(now - was) > 0:  # and neither is NaN
            return f"has {now:.15g}, where the model has {was:.15g}"
    return "has other covariates"
