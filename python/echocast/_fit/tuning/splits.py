"""Which rows a candidate is fitted to, and in which it is then tested.

Rows are the fitted rows of all segments, numbered from 0. A split is (fit rows, validation rows).
"""

import itertools
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks
from echocast._base.checks import Array

Split = tuple[Array, Array]
Strategy = str | Callable[[int], Iterable[tuple[ArrayLike, ArrayLike]]]

STRATEGIES = ("recycle", "single_shot", "walk_forward", "k_fold")
_USUAL_FOLDS = 4
# With fewer rows than this for each feature, a fit can win in-sample by memorising them.
_ROWS_TO_RECYCLE = 25


def check_strategy(strategy: object) -> Strategy:
    if callable(strategy):
        return checks.function("validation_strategy", strategy, "n_rows")
    return checks.choice(
        "validation_strategy", "recycle" if strategy is None else strategy, STRATEGIES
    )


def make_splits(
    strategy: Strategy, rows: int, features: float, horizon: int, folds: int | None
) -> list[Split]:
    if callable(strategy):
        return _checked(strategy(rows), rows)
    every = np.arange(rows)
    if strategy == "recycle":
        if rows >= _ROWS_TO_RECYCLE * features:
            return [(every, every)]
        strategy, folds = "k_fold", None
    folds = checks.integer(
        f"For {strategy} on {rows} rows, N_folds",
        folds or _USUAL_FOLDS,
        2 if strategy == "k_fold" else 1,
        rows // 2,
    )
    if strategy == "k_fold":
        return [(np.delete(every, held), held) for held in np.array_split(every, folds)]
    if strategy == "single_shot":
        edges = np.array([rows - max(horizon, rows // 5), rows])
    else:
        edges = np.linspace(min(rows // 2, rows - horizon), rows, folds + 1).astype(int)
    return [(every[:start], every[start:end]) for start, end in itertools.pairwise(edges)]


def _checked(splits: Iterable[tuple[ArrayLike, ArrayLike]], rows: int) -> list[Split]:
    rule = (
        "validation_strategy(n_rows) must give 1 to 1,000 pairs (fit rows, validation rows), each "
        f"a non-empty list of indices from 0 to {rows - 1}"
    )
    try:
        pairs = [(np.unique(fit), np.unique(held)) for fit, held in itertools.islice(splits, 1001)]
    except (TypeError, ValueError, MemoryError):
        raise ValueError(f"{rule}, got {checks.show(splits)}.") from None
    for indices in itertools.chain(*pairs):
        if not (
            indices.size and indices.dtype.kind in "iu" and 0 <= indices[0] <= indices[-1] < rows
        ):
            raise ValueError(f"{rule}, got {checks.show(indices.tolist())}.")
    if not 1 <= len(pairs) <= 1000:
        raise ValueError(f"{rule}, got {len(pairs) or 'none'}.")
    return pairs
