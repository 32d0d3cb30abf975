"""What a table leaves out or leaves blank: whether that is a missing value, or 0."""

import collections
from collections.abc import Iterable

import numpy as np

from echocast._base.checks import Array

# Without their signs and decimals, as in -999.25. Anything over _HUGE is a fill value too.
_CODES = [int(digit * count) for digit in "789" for count in range(3, 11)]
_CODES += [32_767, 32_768, 65_535, 2**31 - 1, 2**31]
_HUGE = 1e19
_FEWEST_HOLES = 3
_BLOCK = 2**15  # values that stay in the cache while they are compared with every code


def missing_codes(values: Array, series: Array, extent: tuple[float, ...]) -> list[float]:
    """Values such as -9999 that lie far from all the others, in each series that has them.

    `series` numbers the series of each value. `extent` is the range of the fit's values, if these
    are later ones.
    """
    at = np.flatnonzero(_may_be_codes(values))
    if not len(at):
        return []
    at = at[np.lexsort([values[at], series[at]])]
    rest = values.copy()
    rest[at] = np.nan
    low = np.full(series.max() + 1, min(extent, default=np.inf))
    high = np.full(series.max() + 1, max(extent, default=-np.inf))
    np.fmin.at(low, series, rest)
    np.fmax.at(high, series, rest)
    judged = at[(low < high)[series[at]]]
    is_code = _are_codes(values[judged], low[series[judged]], high[series[judged]])
    real = set(values[judged[~is_code]].tolist())
    codes = [code for code in dict.fromkeys(values[judged].tolist()) if code not in real]
    # A large value may be real if it comes only once, or most of the time.
    counts = collections.Counter(values[at].tolist())
    return [c for c in codes if c < -1 or extent or 1 < counts[c] < len(values) / 2]


def _may_be_codes(values: Array) -> Array:
    is_suspect = np.empty(len(values), bool)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        size = np.floor(np.abs(block))
        is_odd = (size >= _HUGE) | (block == -1) | (np.ceil(block) == -99)
        is_suspect[start : start + _BLOCK] = is_odd | np.isin(size, _CODES)
    return is_suspect


def _are_codes(codes: Array, low: Array, high: Array) -> Array:
    """Each beside the range of the other values of its series."""
    size = np.maximum(np.abs(low), np.abs(high))
    return np.select(
        [np.abs(codes) >= _HUGE, codes > 0, codes == -1],
        [
            np.abs(codes) > 1e6 * size,
            codes > 3 * size,
            (low > 5) & (low - codes > (high - low) / 2),
        ],
        (low - codes > high - low) | ((low >= 0) & (codes <= -777)),
    )


def is_amount(values: Array, blank: Array, targets: Array, groups: list[Array]) -> bool:
    """Whether a covariate is blank where it is 0, as a discount is outside promotions.

    It is if it never says 0, and either is mostly blank between a few usual amounts, or the
    targets jump whenever it comes or goes.
    """
    filled = values[~np.isnan(values)]
    if not (blank.any() and len(filled) and (filled.min() > 0 or filled.max() < 0)):
        return False
    if (levels := len(np.unique(filled))) == 1:
        return True
    # The rows before a covariate began, and after the last target, say nothing.
    begun = [rows[np.maximum.accumulate(~blank[rows])] for rows in groups]
    known = np.concatenate(begun)
    known = known[~np.isnan(targets[known]).all(axis=1)]
    if len(known) and blank[known].mean() > 0.5 and levels <= min(len(filled) / 2, 20):
        return True
    jumps = [_standardised(np.diff(targets[rows], axis=0)) for rows in groups]
    turns = np.concatenate([np.diff(blank[rows].astype(float)) for rows in groups])
    return bool(turns.any() and np.abs(turns @ np.vstack(jumps)).max() > 4 * np.linalg.norm(turns))


def _standardised(table: Array) -> Array:
    table = np.nan_to_num(table)
    return table / (np.linalg.norm(table, axis=0) / max(len(table), 1) ** 0.5 + 1e-300)


def are_zeros_lost(series: list[Array]) -> bool:
    """Whether a table, of which some series look that way, leaves out its zeros.

    It does not if it has a 0, or if its large series lack about as many values as its small ones.
    """
    if any((values == 0).any() for values in series):
        return False
    suspects: list[Array] = []
    others: list[Array] = [np.zeros(1)]
    for values in series:
        (suspects if lacks_its_zeros(values) else others).append(values)
    missing, usual = (np.isnan(np.concatenate(each)).mean() for each in (suspects, others))
    return bool(missing > min(2 * usual, 0.2))


def lacks_its_zeros(values: Array) -> bool:
    """Whether a series with no 0 in it looks like counts that are missing where they are 0."""
    if np.count_nonzero(is_missing := np.isnan(values)) < _FEWEST_HOLES:
        return False
    known = np.flatnonzero(~is_missing)
    holes, counts = np.count_nonzero(np.diff(known) > 1), values[known]
    positive = counts[counts > 0]
    if holes < _FEWEST_HOLES or len(positive) < 0.9 * len(counts):
        return False
    # The takings for one item are counts too, of its price.
    is_whole, least = (counts % 1 == 0).all(), positive.min()
    multiples = counts / least
    in_units = np.abs(multiples - multiples.round()).max() < 1e-6 and (least == 1 or np.ptp(counts))
    if in_units and (multiples == 1).mean() >= 0.05 and holes >= 0.02 * len(counts):
        return True
    # Occasional orders of any size, or their takings.
    is_money = np.abs(counts - counts.round(2)).max() < 1e-6
    are_many = holes >= (0.3 if is_whole else 0.5) * len(counts)
    return bool(is_money and are_many and least <= 0.7 * np.median(positive))


def follow_the_calendar(positions: Array, blank: Array, periods: Iterable[int]) -> bool:
    """Whether the blank cells come at the same time of each week, day or year."""
    if blank.sum() < 4:
        return False
    for period in periods:
        rows = np.bincount(positions % period, minlength=period)
        share = np.bincount(positions % period, blank, period)[rows >= 4] / rows[rows >= 4]
        if share.size and share.max() >= 0.9 and share.min() <= 0.2:
            return True
    return False
