"""Numbers, counts and sorts the rows of a table by their values, a whole column at a time."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from echocast._base.checks import Array


def numbered(column: pd.Series | Array) -> Array:
    """The same number for equal cells, from 0 in the order in which they first appear."""
    return pd.factorize(column, use_na_sentinel=False)[0]


def numbered_together(columns: Iterable[pd.Series]) -> Array:
    """`numbered`, for the rows of several columns."""
    each = [numbered(column) for column in columns]
    return each[0] if len(each) == 1 else numbered(combined(each))


def combined(columns: Iterable[Array]) -> Array:
    """The same number for rows that are equal in all these numbered columns."""
    codes, *others = columns
    for other in others:
        size = int(other.max()) + 1
        codes = (codes if int(codes.max()) * size < 2**62 else numbered(codes)) * size + other
    return codes


def count(column: pd.Series | Array) -> int:
    """How many different values it has, apart from missing ones."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"):
        return int(pd.Series(column).nunique())
    values = np.sort(column)  # a hash table of millions of values is slower, and far larger
    values = values[: len(values) - np.count_nonzero(np.isnan(values))]
    return int(np.count_nonzero(values[1:] != values[:-1])) + bool(len(values))


def first_rows(codes: Array) -> Array:
    """Where each number of a numbered column first appears."""
    highest = np.maximum.accumulate(codes)
    return highest.searchsorted(np.arange(highest[-1] + 1))


def in_order(series: Array, instants: Array) -> Array:
    """The rows by series, and then by time."""
    order = np.argsort(series, kind="stable")
    ordered = instants[order]
    goes_back = np.flatnonzero(ordered[1:] < ordered[:-1])
    if (series[order[goes_back]] != series[order[goes_back + 1]]).all():
        return order
    ranks = pd.factorize(instants, sort=True)[0]
    return np.argsort(combined([series, ranks]), kind="stable")


def spans(series: Array) -> Iterator[slice]:
    """The rows of each series, once they are in order."""
    bounds = [0, *np.bincount(series).cumsum().tolist()]
    return itertools.starmap(slice, itertools.pairwise(bounds))
