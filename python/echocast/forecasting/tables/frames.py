"""Polars and Arrow tables come in as pandas ones, and results go back in kind."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import pandas as pd

from echocast._base import extras


@dataclass(frozen=True)
class Kind:
    library: Literal["pandas", "polars", "pyarrow"] = "pandas"
    has_dates: bool = False  # its times are dates, which have no time of day

    @classmethod
    def of(cls, table: object) -> Self:
        if (frame := _foreign(table)) is None:
            return cls()
        has_dates = _narwhals().Date in frame.collect_schema().values()
        return cls(frame.implementation.name.lower(), has_dates)

    def result(self, table: pd.DataFrame) -> Any:
        if self.library == "pandas":
            return table
        narwhals, table = _narwhals(), table.rename(columns=str)
        arrow = extras.require("pyarrow", "tables").Table.from_pandas(table, preserve_index=False)
        frame = narwhals.from_arrow(arrow, backend=self.library)
        if self.has_dates:
            times = table.select_dtypes("datetime")
            days = [name for name in times if times[name].dt.normalize().equals(times[name])]
            frame = frame.with_columns(narwhals.col(name).cast(narwhals.Date) for name in days)
        return frame.to_native()


def as_pandas(table: object) -> object:
    """Anything but a table of Polars or Arrow comes back as it is."""
    frame = _foreign(table)
    return table if frame is None else frame.lazy().collect().to_pandas()


def _foreign(table: object) -> Any:
    if type(table).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return None
    narwhals = _narwhals()
    frame = narwhals.from_native(table, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame) else None


def _narwhals() -> Any:
    return extras.require("narwhals", "tables")
