"""Finds the few values that lie beyond all others by twice their range, as typing errors do."""

import numpy as np

from echocast._base.checks import Array
from echocast.forecasting.seasonality import Seasons

# So many far values in a row are a new level.
_RUN = 3
_TIMES = 20  # the largest of the other values


def find(values: Array, covariates: Array, seasons: Seasons, spare: int = 0) -> Array:
    """A mask over the values. `spare` more than usual may be among them."""
    is_far, wild = _is_far(values, values, spare), _is_huge(values, values, 1 + spare)
    if is_far.any():
        wild |= is_far & ~_stands_out(covariates)
    if not wild.any():
        return wild
    # One that comes back after a long season, such as the year, is real.
    for season in (season for season in seasons[-1:] if season.lag > 7):
        rows = np.flatnonzero(wild)
        apart = np.abs(np.abs(rows[:, None] - rows) - season.period)
        wild[rows[(apart <= 1 + season.period / 50).any(axis=1)]] = False
    return _without_runs(wild, values)


def calm_range(values: Array, wild: Array) -> tuple[float, float]:
    """No later value inside it is wild."""
    tame = values[~wild]
    return float(np.fmin.reduce(tame)), float(np.fmax.reduce(tame))


def among_new(
    values: Array, first: int, covariates: Array, seasons: Seasons, earlier: int
) -> Array:
    """A mask over the values from row `first` on. `earlier` outliers came before those."""
    wild = find(values, covariates, seasons, earlier + _RUN - 1)
    # Peaks like those that the fit took for real are real again.
    wild &= _is_far(values, values[:first], earlier, unsure=True)
    wild |= _is_huge(values, values[:first], earlier)
    return _without_runs(wild, values)[first:] if wild[first:].any() else wild[first:]


def _without_runs(wild: Array, values: Array) -> Array:
    known = np.flatnonzero(~np.isnan(values))
    for run in np.split(known, np.flatnonzero(np.diff(wild[known])) + 1):
        wild[run] &= len(run) < _RUN
    return wild


def _is_far(values: Array, others: Array, spare: int, unsure: bool = False) -> Array:
    """`unsure` is the answer where the others are too few or too alike to tell."""
    ranked = np.sort(others[~np.isnan(others)])
    if len(ranked) < 20 or ranked[len(ranked) // 4] == ranked[-len(ranked) // 4]:
        return np.full(len(values), unsure)
    most = min(1 + len(ranked) // 300 + spare, len(ranked) // 4)
    low, high = ranked[most], ranked[-1 - most]
    return np.abs(values - (low + high) / 2) > 2.5 * (high - low)


def _is_huge(values: Array, others: Array, spare: int) -> Array:
    """A misplaced decimal point shows in a series of any length, whatever the covariates."""
    sizes = np.sort(np.abs(others[~np.isnan(others)]))
    if len(sizes) < spare + 2 or not sizes[len(sizes) // 4]:
        return np.zeros(len(values), bool)
    return np.abs(values) > _TIMES * sizes[-1 - spare]


def _stands_out(covariates: Array) -> Array:
    """The rows in which a covariate is unusual enough to explain an unusual value."""
    table = np.nan_to_num(covariates)
    is_far = np.abs(table - table.mean(axis=0)) > 3 * table.std(axis=0)
    # The deepest promotion need not be far from the others.
    for end in table.min(axis=0), table.max(axis=0):
        is_far |= (table == end) & ((table == end).mean(axis=0) < 0.05)
    return is_far.any(axis=1)
