"""Reads and writes tables as delimited text or Parquet."""

import importlib.util
import os
import re
import sys
from pathlib import Path

import pandas as pd

from echocast import archive, checks
from echocast.forecasting import dates, delimited

_MAX_BYTES = 2 * 10**9
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)[=+\-@\t\r]")


def read_table(
    path: str | os.PathLike[str], encoding: str = "utf-8-sig", decimal: str | None = None
) -> pd.DataFrame:
    """The table in a file, or on standard input if the path is "-".

    Cells of delimited text stay text, and the index holds their line numbers. `attrs["notes"]`
    says what was skipped, and `attrs["decimal"]` is the decimal mark, or None if nothing shows it.
    """
    if decimal is not None:
        checks.choice("decimal", decimal, ".,")
    file = Path(path).expanduser()
    if file.suffix.lower() in _WORKBOOKS:
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV, and give that file.")
    try:
        if os.fspath(path) == "-":
            content = sys.stdin.buffer.read(_MAX_BYTES + 1)
            _check_size("Standard input", len(content))
        else:
            _check_size(str(path), file.stat().st_size)
            if file.suffix.lower() in _PARQUET:
                return _read_parquet(file, decimal)
            content = file.read_bytes()
    except OSError as error:
        reason = error.strerror or "it is damaged"
        raise ValueError(f"Cannot read {path}: {reason}. Give the path of a table file.") from None
    checks.fits_in_memory(f"Reading {path}", 15 * len(content), "Save it as Parquet, or split it.")
    table = delimited.parse(_decode(content, encoding), decimal)
    _check_names(table)
    return table


def write_table(table: pd.DataFrame, path: str | os.PathLike[str] | None) -> None:
    """Save as Parquet, TSV or CSV by the extension. None or "-" prints CSV."""
    options = {"index": False, "float_format": "%.10g", "lineterminator": "\n"}
    if path is None or os.fspath(path) == "-":
        _without_formulas(table).to_csv(sys.stdout, **options)
        return
    suffix = Path(path).suffix.lower()
    with archive.replacing(path) as file:
        if suffix in _PARQUET:
            _require_pyarrow()
            table.to_parquet(file, index=False)
        else:
            _without_formulas(table).to_csv(file, sep="\t" if suffix == ".tsv" else ",", **options)


def _check_size(source: str, n_bytes: int) -> None:
    if n_bytes > _MAX_BYTES:
        raise ValueError(f"{source} is over 2 GB. Split it, or keep only the columns you need.")


def _check_names(table: pd.DataFrame) -> None:
    if table.columns.has_duplicates:
        name = checks.show(table.columns[table.columns.duplicated()][0])
        raise ValueError(f"The header has the name {name} twice. Give each column its own name.")


def _decode(content: bytes, encoding: str) -> str:
    remedy = "Save it as UTF-8, or give --encoding, such as cp1252 or utf-16."
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        label = encoding.removesuffix("-sig")
        raise ValueError(f"Line {line} of the file is not {label} text. {remedy}") from None
    except LookupError:
        raise ValueError(f"The encoding {checks.show(encoding)} is unknown. {remedy}") from None
    if "\0" in text:
        raise ValueError(f"The file holds NUL characters, which text does not. {remedy}")
    return text


def _require_pyarrow() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise ValueError("Parquet files need pyarrow. Run: pip install 'echocast[tables]'")


def _read_parquet(file: Path, decimal: str | None) -> pd.DataFrame:
    _require_pyarrow()
    try:
        table = pd.read_parquet(file)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {file} as Parquet ({reason}). Export it again.") from None
    index = table.index
    if index.names == [None] and index.dtype.kind not in "iu":
        free = "time" not in table.columns and dates.holds_dates(index.to_series())
        table = table.rename_axis("time" if free else "index")
    elif index.names == [None] or set(index.names) <= set(table.columns):
        table = table.reset_index(drop=True)
    if table.index.names != [None]:
        table = table.reset_index(allow_duplicates=True)
    table = table.rename(columns=str)
    _check_names(table)
    table.attrs = {"notes": [], "decimal": decimal}
    return table


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """A copy in which a spreadsheet takes no text for a formula."""

    def as_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        # The csv module leaves a bare CR unquoted, and what follows it would start a row.
        return "'" * bool(_FORMULA.match(cell)) + cell.replace("\r\n", "\n").replace("\r", "\n")

    safe = table.rename(columns=as_text)
    for i, dtype in enumerate(table.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(i, table.iloc[:, i].map(as_text, na_action="ignore"))
    return safe
