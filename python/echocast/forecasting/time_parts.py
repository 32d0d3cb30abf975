"""Times that are spread over several columns: year and month, or a date and a time of day."""

from collections.abc import Iterable

import pandas as pd

from echocast.forecasting import cells, dates

Label = str | int
_SETS = (("year", "month", "day"), ("year", "month"), ("year", "quarter"), ("date",), ("day",))


def find(labels: Iterable[Label]) -> list[Label]:
    """By their names, coarsest first. Empty unless there are several."""
    named = {str(label).strip().casefold(): label for label in labels}
    day = next((names for names in _SETS if set(names) <= set(named)), ())
    within = ["time"] if "time" in named else [name for name in ("hour", "minute") if name in named]
    parts = [named[name] for name in (*day, *within * (day[-1:] in [("day",), ("date",)]))]
    return parts if len(parts) > 1 else []


def join(parts: list[pd.Series], dayfirst: bool | None) -> pd.Series:
    day, *rest = parts
    text = [part.astype("string").str.strip() for part in parts]
    kinds = [str(part.name).strip().casefold() for part in parts]
    if kinds[:2] == ["year", "quarter"]:
        day, rest = text[0] + "Q" + text[1].str.lstrip("Qq"), parts[2:]
    elif kinds[:2] == ["year", "month"]:
        number = text[2].str.zfill(2) if "day" in kinds else "01"
        day, rest = (
            text[0] + "-" + text[1].str.zfill(2) + "-" + number,
            parts[2 + ("day" in kinds) :],
        )
        if cells.kind_of(parts[1]) == "text":
            day = number + " " + text[1] + " " + text[0]
    if len(rest) == 1 and cells.kind_of(rest[0]) == "text":
        return dates.as_times(
            (day.astype("string") + " " + text[-1]).rename(parts[0].name), dayfirst
        )
    times = dates.as_times(day.rename(parts[0].name), dayfirst)
    if times.dtype.kind != "M":
        raise ValueError(
            f"{[part.name for part in parts]} do not make dates. Name one time column."
        )
    for part, unit in zip(rest, ["h", "min", "s"], strict=False):
        times = times + pd.to_timedelta(cells.as_numbers(part), unit)
    if times.hasnans:
        raise ValueError(
            f"The time is missing on {cells.place(times, int(times.isna().argmax()))}. Fill it in."
        )
    return times
