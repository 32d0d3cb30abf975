"""Fits many series in one call of the kernels, on their own or with what their pool has learned."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast.forecasting.models import networks, outliers, plans
from echocast.forecasting.models.ensemble import Batch, Ensemble
from echocast.forecasting.models.networks import Library, Weights
from echocast.forecasting.models.recipes import Outline
from echocast.forecasting.models.tasks import Rows, Task
from echocast.forecasting.seasonality import Season, Seasons

# The shares at which the distribution of errors is kept.
_TAIL = np.array([5e-5, 0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4])
SHARES = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]]).astype(np.float32).astype(float)
# Laplace's distribution: errors whose size is itself unsure have a sharp peak and heavy tails.
_USUAL_ERRORS = np.sign(0.5 - SHARES) * np.log(1 - np.abs(2 * SHARES - 1))

Record = dict[str, Any]  # a struct of the kernels
# Calls work(tasks, threads) on parts of the tasks, and joins the lists that it gives.
InParts = Callable[[Callable[[Sequence[Task], int], list[Any]], Sequence[Task]], list[Any]]


class Event(NamedTuple):
    """As cpp/ensemble/events.hpp has it."""

    code: int
    factor: float
    share: float
    shift: float
    doubt: float


@dataclass(frozen=True, eq=False)
class Pool:
    """What the series of one frequency have in common. As it stands here, it is nothing."""

    usual: Outline | None = None  # its typical series
    seasons: Seasons = ()  # those that most of its series have
    shapes: tuple[Array, ...] = ()  # of each, under a logarithm and on the shared clock; or empty
    weights: tuple[Weights | None, ...] = ()  # for each pooled recipe
    events: tuple[Event, ...] = ()
    effects: Array = field(default_factory=lambda: np.zeros((2, 0)))  # means, and variances
    # By role, for dense and for sparse series: what trial fits add to the recipes' merits.
    bonuses: Array = field(default_factory=lambda: np.zeros((0, 2)))
    errors: Array = field(default_factory=lambda: _USUAL_ERRORS)  # their quantiles
    growth: Array = field(default_factory=lambda: np.zeros(0))  # of their size with the step

    def for_kernel(self) -> dict[str, object]:
        shape = {"shares": SHARES, "values": self.errors}
        return {
            "events": self.events,
            "effects": {"mean": self.effects[0], "variance": self.effects[1]},
            "bonuses": self.bonuses,
            # Where all the series have chosen together, each relies less on its own tests.
            "boldness": 0 if self.bonuses.size else 0.8,
            "errors": {"shape": shape, "growth": self.growth},
        }


class Job(NamedTuple):
    """For the kernels."""

    seasons: list[Seasons]
    library: Library
    arguments: tuple[Any, Any, Any]


class Fits(NamedTuple):
    ensembles: list[Ensemble]
    library: Library
    reports: list[Record]


def job_for(tasks: Sequence[Task], pool: Pool) -> Job:
    given, seasons, used = [], [], {}
    shapes_by_lag = {
        s.lag: shape for s, shape in zip(pool.seasons, pool.shapes, strict=True) if len(shape)
    }
    for task in tasks:
        own, rows = task.seasons, task.span.stop - task.span.start
        if task.choices.season is None:
            own = _with_usual(own, pool.seasons, tuple(shapes_by_lag), rows)
        shapes = [_turned(shapes_by_lag.get(each.lag), task, each) for each in own]
        outline = task.outline(own, tuple(at for at, shape in enumerate(shapes) if len(shape)))
        cycle = task.calendar.cycle(own, rows)
        plan = plans.plan_for(
            outline, cycle, task.calendar.lull, task.choices.seed, pool.usual, pool.weights
        )
        given.append((task.for_kernel(own, outline.horizon), plan.kernel, shapes))
        seasons.append(own)
        used[plan.kernel] = plan.library
    library = {key: weights for each in used.values() for key, weights in each.items()}
    return Job(seasons, library, (given, pool.for_kernel(), networks.compiled(library)))


def fit(tasks: Sequence[Task], pool: Pool, threads: int, misses: int = 0) -> Fits:
    """Threads share each series' recipes. A report holds so many of its candidates' `misses`."""
    job = job_for(tasks, pool)
    results, ensembles = extension.kernels.ensemble.fit(*job.arguments, threads, misses), []
    for task, seasons, (record, report) in zip(tasks, job.seasons, results, strict=True):
        stop, rows = task.span.stop, task.span.stop - int(task.known[0])
        error = np.nan if report["error"] is None else report["error"]
        counts = stop, rows, rows - len(task.known), report["outliers"]
        calm = outliers.calm_range(task.values[task.span], task.wild)
        ensemble = Ensemble(seasons, record, *counts, report["is_simple"], error, calm)
        if stop < len(task.values):
            blank = Rows(task.calendar, stop, task.covariates[stop:], task.values[stop:])
            ensemble = Batch([ensemble], [blank], job.library, 1).observed()[0]
        ensembles.append(ensemble)
    return Fits(ensembles, job.library, [report for _, report in results])


def ensembles(tasks: Sequence[Task], pool: Pool, threads: int) -> tuple[list[Ensemble], Library]:
    """All that an executor must send back."""
    return fit(tasks, pool, threads)[:2]


@functools.lru_cache(maxsize=4096)
def _with_usual(own: Seasons, usual: Seasons, shaped: tuple[int, ...], rows: int) -> Seasons:
    """A series takes the pool's seasons that it is long enough for or can borrow the shape of.

    A period of its own near one of those was a poor estimate of it. Any other sets it apart.
    """
    taken = {s.lag: s for s in usual if s.lag in shaped or 2 * s.lag < rows}
    others = [s for s in own if all(abs(s.lag - lag) > 0.05 * lag for lag in taken)]
    if own and taken and own[0] in others:
        return own
    return tuple(sorted([*taken.values(), *others]))


def _turned(shape: Array | None, task: Task, season: Season) -> Array:
    """From the pool's clock to the series' own."""
    if shape is None:
        return np.empty(0)
    turn = task.turn(season, len(shape))
    return np.concatenate([shape[turn:], shape[:turn]])
