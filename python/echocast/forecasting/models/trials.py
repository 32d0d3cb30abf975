"""Learns from trial fits which candidates suit a pool, and how its errors are spread."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast.forecasting.models import fitting, networks
from echocast.forecasting.models.fitting import InParts, Pool, Record
from echocast.forecasting.models.tasks import Task

FEWEST = 8  # series
_MISSES = 30_000  # of each candidate, over all series


def with_results(pool: Pool, tasks: list[Task], in_parts: InParts) -> Pool:
    def trial(part: Sequence[Task], threads: int) -> list[Record]:
        ensembles, library, reports = fitting.fit(part, pool, threads, _MISSES // len(tasks))
        weights, unpack = networks.compiled(library), extension.kernels.ensemble.unpack
        return [
            report | {"spread": unpack(ensemble.record, weights)["spread"]}
            for ensemble, report in zip(ensembles, reports, strict=True)
            if report["horizons"] > 0
        ]

    if len(tasks) < FEWEST or not pool.usual:
        return pool
    reports = in_parts(trial, tasks)
    dense, sparse = (
        [each for each in reports if each["is_sparse"] == kind] for kind in (False, True)
    )
    # A short series is tested by fits to a few rows, which say little about its trend or season.
    trust = 1 / (1 + (80 / pool.usual.rows) ** 2)
    roles = max((max(report["roles"]) + 1 for report in reports), default=0)
    bonuses = _stacked(dense, roles, trust), _stacked(sparse, roles, 1)
    pool = replace(pool, bonuses=np.column_stack(bonuses))
    spreads = [each["spread"] for each in dense if each["spread"]["sizes"][0] > 0]
    if len(spreads) < FEWEST:
        return pool
    errors = np.mean([each["shape"]["values"] for each in spreads], axis=0)
    return replace(pool, errors=errors, growth=_growth([each["sizes"] for each in spreads]))


def _stacked(reports: list[Record], count: int, trust: float) -> Array:
    """What moves the merits of `count` roles toward the one blend that suits these series best."""
    usual, bonuses = np.zeros((2, count))
    if len(reports) < FEWEST:
        return bonuses
    roles, tables = np.unique(np.concatenate([report["roles"] for report in reports])), []
    for report in reports:  # where a role is lacking or astray, the series' own blend stands in
        usual[report["roles"]] = report["merits"]
        misses = report["misses"].clip(-20, 20)
        tables.append(misses[:, -1:].repeat(len(roles), axis=1))
        own = np.where(np.isnan(misses), misses[:, -1:], misses)
        tables[-1][:, roles.searchsorted(report["roles"])] = own[:, :-1]
    rounds, is_sparse = (
        round(30 * trust * len(reports) / (len(reports) + 30)),
        reports[0]["is_sparse"],
    )
    bonuses[roles] = extension.kernels.ensemble.stack(
        np.concatenate(tables), usual[roles], is_sparse, rounds
    )
    return bonuses


def _growth(sizes: list[Array]) -> Array:
    """From step to step, as series differ in how far they were tested."""
    rises = itertools.zip_longest(*(np.diff(np.log(each)) for each in sizes))
    known = ([rise for rise in step if rise is not None] for step in rises)
    means = [np.mean(step) for step in known if 4 * len(step) >= len(sizes)]
    return np.exp(np.cumsum(np.append(0, means)))
