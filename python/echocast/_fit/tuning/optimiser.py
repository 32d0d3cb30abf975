"""Decides what to evaluate next on one reservoir."""

from dataclasses import dataclass, replace

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.model import Evaluation
from echocast._engine.parts import Hyperparameters, Reservoir
from echocast._fit.options import MAX_EVALUATIONS, TrainingOptions
from echocast._fit.tuning.evaluation import Candidate, Outcome
from echocast._fit.tuning.gaussian_process import propose
from echocast._fit.tuning.space import Axis, Space

# After the start, only this many candidates either side of the best tikh are scanned.
_TIKH_REACH = 2
# What trying noise adds to the start, and to a budget that the caller left open.
_NOISY_STARTS, _NOISY_EVALUATIONS = 8, 12


@dataclass(frozen=True)
class Plan:
    evaluations: int
    start: int
    grid: int | None
    may_grow: bool
    hopeless: float = np.inf  # the search ends after its start if nothing scores below this

    @property
    def batch(self) -> int:
        """Points proposed at once. The cores at hand must not change it, nor so the result."""
        return min(max(2, self.evaluations // 16), self.evaluations)


def plan_search(options: TrainingOptions, axes: int) -> Plan:
    asked, usual, may_grow = options.N_grid, 8 + 8 * axes, options.N_func_evals is None
    if not axes:
        return Plan(1, 1, None, may_grow=False)
    if asked is None:
        evaluations = options.N_func_evals or usual
        return Plan(evaluations, min(evaluations, max(4 * axes, evaluations // 3)), None, may_grow)
    evaluations, grid = options.N_func_evals or max(usual, asked**axes + 8), asked
    checks.integer(
        f"With N_grid={asked}, the number of evaluations", evaluations, 1, MAX_EVALUATIONS
    )
    while grid**axes > evaluations:
        grid -= 1
    if grid < asked:
        checks.warn(
            f"N_grid={asked} on {axes} axes needs {asked**axes} evaluations but N_func_evals is "
            f"{evaluations}, so the grid is coarsened to {grid} per axis."
        )
    return Plan(evaluations, grid**axes, grid, may_grow)


@dataclass(eq=False)
class Trial:
    point: Array
    outcome: Outcome


class Optimiser:
    """A starting design, then the points that a Gaussian process proposes."""

    def __init__(self, reservoir: Reservoir, space: Space, plan: Plan, seed: int) -> None:
        self.reservoir, self.space, self.seed, self._plan = reservoir, space, seed, plan
        self.budget = plan.evaluations
        self.trials: list[Trial] = []
        self._rng = Purpose.SEARCH.generator(seed)
        self._waiting = space.grid(plan.grid) if plan.grid else space.spread(plan.start, self._rng)

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.outcome.score)

    def next_round(self) -> list[tuple[Array, Candidate]]:
        """Points that can be evaluated together."""
        spare, has_started = self.space.spare_axis, len(self.trials) == self._plan.start
        if spare and has_started and self.best.outcome.strained:
            self._add_axis(spare)
        if has_started and self.best.outcome.guide >= self._plan.hopeless:
            self.budget = len(self.trials)
        space, left, tikhs = self.space, self.budget - len(self.trials), self.space.tikhs
        if not left:
            return []
        if len(self._waiting):
            points, self._waiting = np.split(self._waiting, [min(2 * self._plan.batch, left)])
        else:
            known = np.array([trial.point for trial in self.trials])
            scores = np.array([trial.outcome.guide for trial in self.trials])
            points = propose(known, scores, min(self._plan.batch, left), self._rng)
            at = tikhs.index(self.best.outcome.tikh)
            tikhs = tikhs[max(at - _TIKH_REACH, 0) : at + _TIKH_REACH + 1]
        leader = self.best.outcome if self.trials else None
        return [
            (
                point,
                Candidate(
                    self.reservoir, space.at(point, self.reservoir), tikhs, self.seed, leader
                ),
            )
            for point in points
        ]

    def _add_axis(self, axis: Axis) -> None:
        """Where stability limits the fit, noise buys it for far less accuracy than tikh does."""
        self.space = replace(self.space, axes=(*self.space.axes, axis), spare_axis=None)
        for trial in self.trials:
            trial.point = np.append(trial.point, 0)
        self._waiting = self.space.spread(_NOISY_STARTS + 1, self._rng)[1:]
        if self._plan.may_grow:
            self.budget += _NOISY_EVALUATIONS

    def hyperparameters(self, trial: Trial) -> Hyperparameters:
        return replace(self.space.at(trial.point, self.reservoir), tikh=trial.outcome.tikh)

    def evaluations(self, axes: int) -> list[Evaluation]:
        """With the values on that many axes, which are those that the caller asked for."""
        return [
            Evaluation(
                self.space.values(trial.point)[:axes],
                trial.outcome.tikh,
                self.hyperparameters(trial).noise,
                trial.outcome.score,
                trial.outcome.flaw,
            )
            for trial in self.trials
        ]
