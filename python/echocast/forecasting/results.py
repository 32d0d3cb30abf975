"""Puts forecasts into tables."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast.forecasting.tables.columns import Columns, Label, unused_name
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.times.timeline import Timeline

_MOST_ROWS = 40_000_000

Named = list[tuple[Label, Array | pd.Index]]


class Blocks(NamedTuple):
    """The times of blocks of rows, end to end."""

    times: pd.Index
    counts: Array  # of the rows in each block


def bound_names(
    target: Label, levels: Iterable[float], quantiles: Iterable[float] = ()
) -> list[Label]:
    """In the order of Batch.forecast."""
    bounds = [f"{target}_{side}_{level:g}" for level in levels for side in ("lo", "hi")]
    return [target, *bounds, *(f"{target}_q{100 * share:g}" for share in quantiles)]


def require_room(steps: int, series: int, columns: int, paths: int | None = None) -> None:
    what, remedy = f"A forecast of {steps:,} steps for {series:,} series", "Lower the horizon."
    if paths:
        what, remedy = f"{what} with n_paths={checks.show(paths)}", "Lower n_paths or the horizon."
    if (rows := steps * series * (paths or 1)) > _MOST_ROWS:
        raise ValueError(f"{what} has more than the limit of {_MOST_ROWS:,} rows. {remedy}")
    checks.fits_in_memory(what, 24 * rows * columns, remedy)


def times_of(
    timelines: Sequence[Timeline],
    starts: Sequence[int] | Array,
    counts: int | Sequence[int] | Array,
) -> Blocks:
    """For each timeline of one fit, a block of so many steps from a position on."""

    @functools.cache
    def instants(line: Timeline, start: int, count: int) -> Array:
        return line.instants(np.arange(start, start + count))

    sizes = np.broadcast_to(counts, len(timelines))
    blocks = zip(timelines, np.asarray(starts).tolist(), sizes.tolist(), strict=True)
    times = np.concatenate([instants(*block) for block in blocks])
    return Blocks(timelines[0].index_of(times), sizes)


def table_of(columns: Columns, keys: Sequence[Key], times: Blocks, values: Named) -> pd.DataFrame:
    """Each key stands for a block of rows."""
    ids = [
        (label, pd.Index([key[at] for key in keys]).repeat(times.counts))
        for at, label in enumerate(columns.series)
    ]
    parts = [*ids, (columns.time, times.times), *values]
    names = [name for name, _ in parts]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"The result needs the name {twice[0]!r}. Rename your column of that name."
        )
    return pd.DataFrame(dict(parts))


def beside_ids(columns: Columns, keys: Sequence[Key], facts: pd.DataFrame) -> pd.DataFrame:
    """Each row after the id of its series. A column named like an id gives way."""
    own = facts.rename(columns=lambda name: unused_name(name, columns.series))
    return pd.concat([pd.DataFrame(keys, columns=list(columns.series)), own], axis=1)
