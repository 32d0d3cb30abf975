"""The one way from a table to rows of numbers, for `fit`, `update` and `future` alike."""

import functools
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting.tables import blanks, cells, frames, groups, id_columns, ids, roles, wide
from echocast.forecasting.tables.columns import (
    Coding,
    Columns,
    Label,
    as_categories,
    as_table,
    find,
    match,
    width_of,
)
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.roles import Roles
from echocast.forecasting.tables.times import dates, spellings, time_parts, zones
from echocast.forecasting.tables.times.timeline import Times

LARGEST_VALUE = 1e100

Absent = Literal["zero", "gap"]


class Hints(NamedTuple):
    """The caller's, for what a table may not show."""

    timezone: str | None
    dayfirst: bool | None
    decimal: str | None


@dataclass(frozen=True)
class Numbers:
    """How a column of the fit wrote its numbers."""

    label: Label
    notation: cells.Notation = field(default_factory=cells.Notation)
    codes: tuple[float, ...] = ()  # values that stand for a missing one, such as -9999
    extent: tuple[float, ...] = ()  # the lowest and the highest of its other values


@dataclass(frozen=True)
class Reading:
    """All that a fit found out about its table. Later tables are read with it."""

    columns: Columns
    absent: Absent | None = None
    kind: frames.Kind = field(default_factory=frames.Kind)
    is_wide: bool = False  # it had a column for each period
    encoding: str | None = None  # if it was a text file
    time_format: str | None = None  # one of dates.FORMATS
    time_kinds: tuple[str, ...] = ()  # what each of columns.time_parts is
    numbers: tuple[Numbers, ...] = ()
    blank_is_zero: tuple[Label, ...] = ()  # targets
    constants: tuple[tuple[Label, str], ...] = ()  # unused columns with one id throughout

    @property
    def decimal(self) -> str | None:
        return next((each.notation.decimal for each in self.numbers if each.notation.decimal), None)


@dataclass(eq=False, slots=True)
class Rows:
    """One series' rows in order of time, as the table has them."""

    key: Key
    source: pd.Series  # the times of the whole table, for messages
    indices: Array  # into the table
    times: Times
    values: Array  # (rows, targets)
    blank: Array  # of the values, those that are missing and were no code
    covariates: Array  # (rows, Columns.width)

    def __getitem__(self, rows: Array | slice) -> "Rows":
        parts = self.values[rows], self.blank[rows], self.covariates[rows]
        return Rows(self.key, self.source, self.indices[rows], self.times[rows], *parts)

    def describe(self, row: int) -> str:
        at = int(self.indices[row])
        time = str(self.source.iloc[at]).removesuffix(" 00:00:00")
        return f"{time}{ids.of_series(self.key)} on {cells.place(self.source, at)}"


def read_first(
    data: object, asked: Roles, absent: Absent | None, hints: Hints
) -> tuple[list[Rows], Reading]:
    """The rows of a table that is to be fitted, and how they had to be read."""
    table = as_table("data", data)
    if table.empty:
        raise ValueError("The table has no rows. Give at least one time and value.")
    named = [*(asked.time or ()), *(asked.target or ()), *(asked.exog or ()), *(asked.past or ())]
    if is_wide := wide.is_wide(table) and all(find(table, name) is None for name in named):
        table = wide.lengthened(table, "time", "value")

    def read_times(labels: list[Label]) -> pd.Series:
        parts = tuple(labels) if len(labels) > 1 else ()
        unsettled = Reading(Columns(labels[0], (), (), (), False, parts))
        return _times(table, unsettled, hints, np.zeros(len(table), int))[0]

    columns = roles.find_columns(table, asked, read_times)
    constants = () if asked.series == [] else id_columns.constants(table, columns)
    reading = Reading(
        columns,
        absent,
        frames.Kind.of(data),
        is_wide,
        table.attrs.get("encoding"),
        constants=constants,
    )
    series, reading = _read(table, reading, hints, None)
    _refuse_misspelled_ids(series)
    _remark_on_unused(hints, reading)
    return series, reading


def later_table(name: str, data: object, reading: Reading) -> pd.DataFrame:
    table, columns = as_table(name, data), reading.columns
    is_long = find(table, columns.time) is not None
    if reading.is_wide and not is_long and any(map(wide.is_period, table.columns)):
        return wide.lengthened(table, columns.time, columns.targets[0])
    return table


def read_later(table: pd.DataFrame, reading: Reading, hints: Hints, span: pd.Index) -> list[Rows]:
    """`span` is a sample of the fit's times."""
    for label, value in reading.constants:
        if (found := find(table, label)) is not None:
            column = table[found]
            loosely = functools.cache(lambda text: ids.loosely([text]))
            is_other = [loosely(ids.as_text(cell)) != loosely(value) for cell in column.tolist()]
            problem = (
                f"but all the rows of the fit had {value!r}. Fit again with {label!r} as the "
                "series, or with none (series=[], --series) if it names none."
            )
            cells.refuse(column, np.array(is_other) & column.notna().to_numpy(), problem)
    return _read(table, reading, hints, span)[0]


def _read(
    table: pd.DataFrame,
    reading: Reading,
    hints: Hints,
    span: pd.Index | None,
) -> tuple[list[Rows], Reading]:
    columns = reading.columns
    series, keys = ids.group(table, columns.series)
    source, reading = _times(table, reading, hints, series)
    if span is not None and not columns.numbered:
        source = _as_fitted(source, pd.Series(span))
    times = Times.of(source)
    order = groups.in_order(series, times.instants)
    times, spans = times[order], list(groups.spans(series))
    _refuse_repeats(source, times, order, spans, bool(columns.series), span is None)
    indices = [order[each] for each in spans]
    parts, reading = _read_cells(table, reading, hints, series, indices, span is None)
    values, blank, covariates = (part.take(order, axis=0) for part in parts)
    return [
        Rows(key, source, rows, own, values[each], blank[each], covariates[each])
        for key, rows, own, each in zip(keys, indices, times.split(spans), spans, strict=True)
    ], reading


def _read_cells(
    table: pd.DataFrame,
    reading: Reading,
    hints: Hints,
    series: Array,
    indices: list[Array],
    is_fit: bool,
) -> tuple[tuple[Array, Array, Array], Reading]:
    """The `values`, `blank` and `covariates` of all the rows. `indices` are each series' rows."""
    columns = reading.columns
    usual, found = {each.label: each for each in reading.numbers}, []

    def numbers(role: str, label: Label) -> tuple[Array, Array]:
        column, known = table[match(table, role, label)], usual.get(label, Numbers(label))
        decimal = hints.decimal or table.attrs.get("decimal")
        values, notation = cells.read_numbers(column, decimal, known.notation)
        problem = (
            f"which is over {LARGEST_VALUE:g}. Rescale it, or empty the cell if it is missing."
        )
        cells.refuse(column, np.abs(values) > LARGEST_VALUE, problem)
        codes = tuple(
            dict.fromkeys([*known.codes, *blanks.missing_codes(values, series, known.extent)])
        )
        if (is_code := np.isin(values, codes)).any() and codes != known.codes:
            checks.warn(
                f"{label!r} has {values[is_code][0]:g} in {is_code.sum():,} row(s), far from its "
                "other values. That is taken as a code for a missing value."
            )
        real = values[~is_code & ~np.isnan(values)]
        extent = (float(real.min()), float(real.max())) if len(real) else ()
        found.append(Numbers(label, notation, codes, extent))
        return np.where(is_code, np.nan, values), np.isnan(values)

    values = np.empty((len(table), len(columns.targets)))
    blank = np.empty(values.shape, bool)
    for at, label in enumerate(columns.targets):
        values[:, at], blank[:, at] = numbers("target", label)

    parts, exog = [np.empty((len(table), 0))], []
    for label, coding in columns.exog:
        if coding in ("number", "amount"):
            amounts, is_blank = numbers("covariate", label)
            if is_fit and blanks.is_amount(amounts, is_blank, values, indices):
                coding = "amount"
            parts.append(np.where(is_blank, 0, amounts) if coding == "amount" else amounts)
        else:
            parts.append(_indicators(table[match(table, "covariate", label)], coding, 0))
        exog.append((label, coding))
    is_plan = not is_fit and np.isnan(values).all()
    for label, coding in columns.past:
        if is_plan and find(table, label) is None:
            parts.append(np.full((len(table), width_of(coding)), np.nan))
        elif coding == "number":
            parts.append(numbers("past", label)[0])
        else:
            parts.append(_indicators(table[match(table, "past", label)], coding, np.nan))
    reading = replace(reading, columns=replace(columns, exog=tuple(exog)), numbers=tuple(found))
    return (values, blank, np.column_stack(parts)), reading


def _times(
    table: pd.DataFrame, reading: Reading, hints: Hints, series: Array
) -> tuple[pd.Series, Reading]:
    columns, zone = reading.columns, hints.timezone
    if columns.numbered:
        index = table.index
        counts = index.dtype.kind in "iu" and index.name != "line" and not columns.series
        # A reversed index of years is still a time. Other rows may have been reversed on purpose.
        is_years = counts and index.min() >= 1700 and index.max() < 2200
        if counts and index.is_unique and (index.is_monotonic_increasing or is_years):
            return pd.Series(index, index, "int64"), reading
        return pd.Series(series, index).groupby(series).cumcount(), reading
    parts = [table[match(table, "time", label)] for label in columns.times]
    kinds, usual = reading.time_kinds, reading.time_format
    if columns.time_parts:
        kinds = kinds or time_parts.kinds_of(parts)
        times, spelling = time_parts.read(parts, kinds, hints.dayfirst, usual, zone)
    else:
        times, spelling = dates.read(parts[0], hints.dayfirst, series, usual, zone)
    if zone:
        times = zones.in_zone(times, zone, series)
    return times, replace(reading, time_format=spelling, time_kinds=kinds)


def _as_fitted(times: pd.Series, span: pd.Series) -> pd.Series:
    def kind_of(column: pd.Series) -> str:
        if column.dtype.kind != "M":
            return "a counter"
        return "dates without a zone" if column.dt.tz is None else "dates with a zone"

    if kind_of(times) != kind_of(span):
        raise ValueError(
            f"{times.name!r} holds {kind_of(times)}, such as {times.iloc[0]}, but the fit had "
            f"{kind_of(span)}. Give the times in the same way."
        )
    return zones.following(times, span) if zones.name_of(span) else times


def _refuse_repeats(
    times: pd.Series, ordered: Times, order: Array, spans: list[slice], has_ids: bool, is_fit: bool
) -> None:
    repeats = ordered.instants[1:] == ordered.instants[:-1]
    repeats[[each.stop - 1 for each in spans[:-1]]] = False
    if not repeats.any():
        return
    first, second = order[repeats.argmax() :][:2]
    remedy = "Keep one of them"
    if is_fit and repeats.mean() > 0.2:
        remedy = f"If {times.name!r} is not the time, name that (--time, time=)"
        if not has_ids:
            remedy += (
                ". If the table holds several series, name their id column (--series, series=)"
            )
    elif times.dtype.kind == "M" and times.dt.tz is None and 0 < times.iloc[first].hour <= 3:
        remedy += ", or give the timezone if the clocks went back then"
    raise ValueError(
        f"The time {times.iloc[first]} is repeated, on {cells.place(times, first)} and "
        f"{cells.place(times, second)}. {remedy}."
    )


def _refuse_misspelled_ids(series: list[Rows]) -> None:
    """Ids that differ only in case or spaces are two series if they have rows at the same time."""
    seen: dict[tuple[str, ...], Rows] = {}
    for rows in series:
        other = seen.setdefault(ids.loosely(rows.key), rows)
        if other is not rows and not np.isin(rows.times.instants, other.times.instants).any():
            raise ValueError(
                f"The time {rows.describe(0)} may belong to {ids.describe(other.key)}. Spell the "
                "two ids alike, or make them differ by more than case and spaces."
            )


def _remark_on_unused(hints: Hints, reading: Reading) -> None:
    if hints.timezone and reading.columns.numbered:
        checks.warn("timezone has no effect, as the table has no times.")
    order = spellings.puts_day_first(reading.time_format)
    if hints.dayfirst is not None and order not in (None, hints.dayfirst):
        checks.warn(
            f"dayfirst={hints.dayfirst} has no effect, as the dates allow only the other order."
        )


def _indicators(column: pd.Series, coding: Coding, blank: float) -> Array:
    """A column of 0 and 1, or one for each category, which all hold `blank` for a blank cell."""
    if coding == "flag":
        return np.nan_to_num(cells.as_booleans(column).to_numpy(float))
    if coding == "boolean":
        return cells.as_booleans(column).to_numpy(float)
    labels = as_categories(column)
    codes = pd.Index(coding).get_indexer(labels.fillna(""))
    if (unseen := (codes < 0) & labels.notna().to_numpy()).any():
        checks.warn(
            f"{column.name!r} has the category {checks.show(column[unseen].iloc[0])}, which "
            "the fit has not seen. It counts as none of the known ones."
        )
    return np.where(
        labels.isna().to_numpy()[:, None], blank, codes[:, None] == np.arange(len(coding))
    )
