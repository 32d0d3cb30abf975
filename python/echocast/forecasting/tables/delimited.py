"""Finds the table in delimited text: its separator, its header and the rows that are not data."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from echocast._base.checks import show
from echocast.forecasting.tables import cells, wide
from echocast.forecasting.tables.times import dates, spellings

Row = list[str]

_HEAD_LINES = 300
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|average|mean)\b.{0,20}", re.I)
# A bad number in the first row is for the caller to report, and must not pass for a name.
_BAD_NUMBER = re.compile(r"(about|approx|ca|[~≈<>])\W*\d.*|[+-]?inf(inity)?", re.I)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*°.*|[%$€£-]|units?|[ymdhs]{2,4}([-/.: ][ymdhs]{2,4})+|[kmg]?wh?|kg|[kcm]m"
    r"|m/s|km/h|hpa|ppm|deg ?[cf]|usd|eur|gbp|pcs|utc",
    re.I,
)


class Usual(NamedTuple):
    """What an earlier file had, which one of a few rows may not show."""

    decimal: str | None = None
    names: tuple[str, ...] = ()


def parse(
    text: str, decimal: str | None, usual: Usual, separator: str | None = None
) -> pd.DataFrame:
    """A table of text, indexed by line number, with attrs "notes" and "decimal".

    The decimal mark is `decimal`, or else the one that the numbers show, or else the usual.
    """
    lines = io.StringIO(text.replace("\r\r\n", "\n"), newline=None).readlines()
    lines = ["\n" if line.startswith("```") else line for line in lines]
    if lines and (declared := re.match(r'"?sep=(.)"?\W*$', lines[0], re.I)):
        separator, lines[0] = declared[1], "\n"
    elif separator is None:
        separator = _find_separator(lines[:_HEAD_LINES], decimal or usual.decimal)
    head = dict(itertools.islice(_rows(lines, separator), _HEAD_LINES))
    head = {number: row for number, row in head.items() if any(row)}
    if not head:
        raise ValueError("The file is empty. Give a table with a header and rows of values.")
    names, start, notes = _find_header(head, usual.names)
    table = _without_totals(_body(lines, separator, start, len(names)), notes)
    table = _named(table, names)
    table.attrs = {
        "notes": notes,
        "decimal": decimal or _find_decimal(table, separator, usual.decimal),
    }
    return table


def _rows(lines: list[str], separator: str, start: int = 1) -> Iterator[tuple[int, Row]]:
    """Each row from line `start` on, with the number of its first line."""
    dialect = csv.reader([], delimiter=separator, skipinitialspace=separator != " ").dialect
    reader = csv.reader(itertools.islice(lines, start - 1, None), dialect)
    number = start
    try:
        for row in reader:
            following = start + reader.line_num
            if following > number + 1:  # a stray quote would swallow the rows after it
                list(csv.reader(lines[number - 1 : following - 1], dialect, strict=True))
            yield number, [cell.strip() for cell in row]
            number = following
    except csv.Error:
        raise ValueError(
            f"Line {number} ({show(lines[number - 1].strip())}) opens a quote that does not end, "
            "or has an overlong cell. Close or remove the quote."
        ) from None


def _find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that gives most lines the same width. For a single column it is moot."""
    lines = [line.strip(" \n")[:100_000] for line in lines if line.strip() and line[:2] != "# "]
    numbers = list(itertools.takewhile(lambda line: _fits(line, decimal), reversed(lines)))
    above = lines[: len(lines) - len(numbers)]
    one_name = not re.search(r"[,;|\t]", above[-1]) if above else decimal == ","
    are_most = len(numbers) > len(above) or (decimal == "," and len(numbers) == len(above))
    if one_name and are_most:  # one column, whose commas belong to its numbers
        return "\t"

    def agreeing_lines(separator: str) -> int:
        rows = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines
        )
        widths = Counter(map(len, rows))
        return max(widths.values()) if 2 * widths.pop(1, 0) <= len(lines) and widths else 0

    return max("\t;|,", key=agreeing_lines)  # the comma is last, since numbers hold it too


def _fits(line: str, decimal: str | None) -> bool:
    return cells.is_missing(line) or cells.is_number(line, decimal)


def _is_value(cell: str) -> bool:
    if cells.is_number(cell) or _BAD_NUMBER.fullmatch(cell):
        return True
    return bool(re.search(r"\d\d", cell)) and spellings.is_date(cell)


def _holds_values(texts: Iterable[str]) -> bool:
    filled = [text for text in texts if not cells.is_missing(text)]
    return 2 * sum(map(_is_value, filled)) > len(filled)


def _find_header(head: dict[int, Row], usual: tuple[str, ...]) -> tuple[Row, int, list[str]]:
    """The column names, the line at which the data start, and notes on what is skipped."""
    first_row, last_rows = next(iter(head.values())), list(head.values())[-20:]
    width = Counter(map(len, reversed(last_rows))).most_common(1)[0][0]
    # A word in a column of numbers or dates is what sets a header apart from data.
    typical = [row for row in last_rows[len(last_rows) // 2 :] if len(row) == width]
    valued = [i for i, texts in enumerate(zip(*typical, strict=True)) if _holds_values(texts)]

    # Years or dates in the header of a wide table are no data either.
    titled = [row for row in head.values() if len(row) == width and wide.names_periods(row)]
    periods = titled[0] if len(titled) == 1 and len(head) > 1 else None

    def is_wordy(row: Row) -> bool:
        if row is periods or (usual and set(usual) <= set(row)):
            return True
        if row is first_row and _are_default_names(row, last_rows[-1]):
            return True
        found = [row[i] for i in valued if i < len(row) and not cells.is_missing(row[i])]
        return not all(map(_is_value, found)) and not (0 in valued and _is_value(row[0]))

    full = [number for number, row in head.items() if len(row) == width]
    data = (n for n in full if not is_wordy(head[n]) and any(_is_value(head[n][i]) for i in valued))
    first_data = next(data, None)
    above = [number for number in head if number < (first_data or 0) and is_wordy(head[number])]
    header = _likeliest_header(head, above, width) if first_data else full[0]
    start = header + 1 if header else min(number for number in head if number not in above)
    notes = []
    if titles := [number for number in head if number < (header or start)]:
        count = f"{len(titles)} lines" if titles[1:] else "1 line"
        notes.append(f"Skipped {count} above the table, from {_quote(head[titles[0]])}.")
    if not header:
        notes.append("The file has no header, so its columns are named 'column 1' and so on.")
        return [""] * width, start, notes
    for number in (number for number in head if number > header):
        if any(map(_is_value, head[number])) or not (number in above or "-" in head[number]):
            start = number
            break
        notes.append(f"Skipped line {number} as a row of units: {_quote(head[number])}.")
    else:
        return head[header], max(head) + 1, notes
    # Separators at the end of the header make no columns, or they would hide a shifted row.
    names, below = list(head[header]), head[start]
    while not names[-1] and not any(below[len(names) - 1 :]):
        names.pop()
    return names, start, notes


def _are_default_names(row: Row, data: Row) -> bool:
    """Whether the row is pandas' 0, 1, 2... and cannot be a first step with its values."""
    counts = len(row) > 1 and _counts_up(row if row[0] else row[1:])
    return counts and not (row[0] and data[0].isdecimal())


def _likeliest_header(head: dict[int, Row], above: list[int], width: int) -> int | None:
    """Of the lines above the data, the last that names the most columns and is not units."""

    def is_title(number: int) -> bool:
        row = head[number]
        apart = row[0].startswith("#") or (len(row) == 1 and number + 1 not in head)
        return apart and len(row) < width

    def merit(number: int) -> tuple[int, ...]:
        names = {cell for cell in head[number][:width] if cell}
        words = {cell for cell in names if not _is_value(cell)}
        is_units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in names) >= len(names)
        gaps_below = sum(line not in head for line in range(number, above[-1]))
        unnamed_index = not head[number][0] and len(names) == width - 1
        return -gaps_below, not is_units, len(names) + unnamed_index, len(words), number

    return max((number for number in above if not is_title(number)), key=merit, default=None)


def _body(lines: list[str], separator: str, start: int, width: int) -> pd.DataFrame:
    numbers, flat = [], []  # a list per row would keep the garbage collector busy
    for number, row in _rows(lines, separator, start):
        if len(row) != width:
            if any(row[width:]):
                raise ValueError(
                    f"Line {number} ({_quote(row)}) has {len(row)} fields, but the table has "
                    f"{width}. Put cells that hold {separator!r} in quotes, or name every column."
                )
            row = (row + [""] * width)[:width]
        if width == 1 or any(row):
            numbers.append(number)
            flat += row
    while width == 1 and flat and not flat[-1]:
        del flat[-1], numbers[-1]
    grid = np.array(flat, object).reshape(-1, width)
    grid[grid == ""] = None
    return pd.DataFrame(grid, pd.Index(np.array(numbers), name="line"))


def _without_totals(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if len(table) <= 2:
        return table
    last = table.iloc[-1].dropna()
    labels = [(i, cell) for i, cell in last.items() if not _fits(cell, None)]
    if len(labels) == 1 and _TOTAL.fullmatch(labels[0][1]):
        i, label = labels[0]
        if (table[i] == label).sum() == 1:  # or else it is the id of a series
            notes.append(
                f"Skipped line {table.index[-1]} as a row of totals: {_quote(list(last))}."
            )
            return table.iloc[:-1]
    return table


def _named(table: pd.DataFrame, names: Row) -> pd.DataFrame:
    kept = {}
    for i, name in enumerate(names):
        if not name or re.fullmatch(r"Unnamed: \d+", name):
            first = i == 0 and any(names[1:])
            if table[i].isna().all() or (first and _counts_up(table[i].tolist())):
                continue
            is_time = first and "time" not in names and dates.holds_dates(table[i])
            name = "time" if is_time else f"column {i + 1}"
        kept[i] = name
    return table[list(kept)].set_axis(list(kept.values()), axis="columns")


def _counts_up(texts: Row) -> bool:
    return all(cell == str(i) for i, cell in enumerate(texts))


def _find_decimal(table: pd.DataFrame, separator: str, usual: str | None) -> str | None:
    """The decimal mark, if some columns show it and none shows the other."""
    shown, habit = set(), None
    for _, column in table.iloc[:: len(table) // 200 + 1].items():
        texts = [text for text in column.dropna().tolist() if not cells.is_missing(text)]
        marks = cells.possible_decimals(texts)
        if len(marks) == 1 and not dates.holds_dotted_months(texts):
            shown.update(marks)
        elif len(marks) == 2 and any(points := ["." in text for text in texts]):
            # 1.234 may well be thousands between semicolons, or beside 987 between tabs.
            habit = "." if separator == "," or (separator != ";" and all(points)) else habit
    return None if len(shown) == 2 else next(iter(shown), usual or habit)


def _quote(row: Row) -> str:
    return show(", ".join(filter(None, row)))
