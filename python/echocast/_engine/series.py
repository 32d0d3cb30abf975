"""Time series in segments, and the shape in which a caller gave them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._base.rules import Flag

# Leaves room to rescale, and for a forecast to stray, without overflow.
LARGEST_VALUE = {"float64": 1e200, "float32": 1e24}


@dataclass(frozen=True)
class Shape:
    """Which of the axes (series, time, column) the caller's array had."""

    batched: Flag
    flat: Flag

    def restore(self, values: Array) -> Array:
        """Drop the axes that the caller did not use from a (series, time, column) array."""
        return values[slice(None) if self.batched else 0, :, 0 if self.flat else slice(None)]

    def lengths(self, series: int, rows: int, columns: int) -> tuple[int, ...]:
        """The shape that `restore` gives an array of those lengths."""
        each = (rows,) if self.flat else (rows, columns)
        return (series, *each) if self.batched else each


class Names(NamedTuple):
    """The column labels that the training data had, if it came in tables."""

    series: tuple[str, ...] = ()
    exog: tuple[str, ...] = ()


@dataclass(frozen=True)
class Series:
    """One or more finite float64 segments, each (time, column)."""

    segments: Array | list[Array]
    shape: Shape

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def columns(self) -> int:
        return self.segments[0].shape[1]

    @property
    def lengths(self) -> list[int]:
        if isinstance(self.segments, np.ndarray):
            return [self.segments.shape[1]] * len(self)
        return [len(segment) for segment in self.segments]

    def mapped(self, change: Callable[[Array], Array]) -> "Series":
        """With the columns changed by a function that leaves the other axes alone."""
        if isinstance(self.segments, np.ndarray):
            return replace(self, segments=change(self.segments))
        return replace(self, segments=[change(rows) for rows in self.segments])

    def repeated(self, count: int) -> "Series":
        """A single series as a batch of that many."""
        only = self.stack([0])
        batch = np.broadcast_to(only, (count, *only.shape[1:]))
        return Series(batch, replace(self.shape, batched=True))

    def every(self, stride: int, *, keep_last: bool) -> "Series":
        """Every stride-th row, counted from the last row or from the first."""
        if stride == 1:
            return self
        if isinstance(self.segments, np.ndarray):
            start = (self.segments.shape[1] - 1) % stride if keep_last else 0
            return replace(self, segments=self.segments[:, start::stride])
        starts = [(length - 1) % stride if keep_last else 0 for length in self.lengths]
        thinned = [rows[start::stride] for rows, start in zip(self.segments, starts, strict=True)]
        return replace(self, segments=thinned)

    def stack(self, members: Sequence[int]) -> Array:
        """The given segments, which are equally long, as (series, time, column)."""
        if isinstance(self.segments, np.ndarray) and len(members) == len(self):
            return self.segments
        if len(members) == 1:
            return np.asarray(self.segments[members[0]])[None]
        return np.stack([self.segments[member] for member in members])

    def collect(
        self,
        groups: Iterable[list[int]],
        run_together: Callable[[list[int]], Array],
        keep_columns: bool = False,
    ) -> Array | list[Array]:
        """Run each group of segments, and arrange the results as the segments came."""
        shape = replace(self.shape, flat=False) if keep_columns else self.shape
        if isinstance(self.segments, np.ndarray):
            results = [run_together(members) for members in groups]
            if len(results) == 1:
                return shape.restore(results[0])
            raise ValueError("exog has unequal lengths. Give as many rows for each series.")
        by_member = {
            member: rows
            for members in groups
            for member, rows in zip(members, run_together(members), strict=True)
        }
        return [by_member[at][:, 0] if shape.flat else by_member[at] for at in range(len(self))]


def with_parameters(exog: Array | None, parameters: Array, rows: int) -> Array | None:
    """To the kernel, (members, count) parameters are covariates that never change."""
    if not parameters.size:
        return exog
    held = np.broadcast_to(parameters[:, None], (len(parameters), rows, parameters.shape[1]))
    return held if exog is None else np.concatenate([exog, held], axis=2)


def carried_forward(rows: Array) -> Array:
    """(..., time, column) with each NaN taking the last value before it, if there is one."""
    last_known = np.where(np.isnan(rows), 0, np.arange(rows.shape[-2])[:, None])
    return np.take_along_axis(rows, np.maximum.accumulate(last_known, axis=-2), axis=-2)


def filled(values: Array) -> Array:
    """With straight lines over NaN. A column with no gap, or no value, comes back as it is."""
    is_known = values == values
    if is_known.all() or not is_known.any():
        return values
    return np.interp(np.arange(len(values)), np.flatnonzero(is_known), values[is_known])


def equally_long(*series: Series | None) -> list[list[int]]:
    """Group the segments that can run side by side."""
    groups: dict[tuple[int, ...], list[int]] = {}
    lengths = zip(*(each.lengths for each in series if each is not None), strict=True)
    for member, key in enumerate(lengths):
        groups.setdefault(key, []).append(member)
    return list(groups.values())
