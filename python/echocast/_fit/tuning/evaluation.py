"""One evaluation: fit once, then forecast the folds in closed loop for each candidate of tikh."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._engine.network import Readout
from echocast._engine.parts import Hyperparameters, Reservoir
from echocast._fit.pipeline import Training, ridge_for
from echocast._fit.ridge import Problem, Solution
from echocast._fit.tuning.validation import Validation

# Every tikh is first scored on this many folds, and on all only if it then stands a chance.
_FIRST_FOLDS = 16
# A chance means trailing the leader by less than this share of the leader's skill.
_MARGIN = 0.06
# Folds that are filtered cost far more, so only this many sound tikhs are scored on them all.
_MOST_FILTERED = 2


@dataclass(frozen=True)
class Outcome:
    score: float
    tikh: float
    rough: float  # the score on the first folds
    guide: float  # the score without the cliff of a rejection, which a surrogate cannot fit
    flaw: str = ""
    strained: bool = False  # some other tikh blew up


class Candidate(NamedTuple):
    reservoir: Reservoir
    hyper: Hyperparameters
    tikhs: tuple[float, ...]
    seed: int
    leader: Outcome | None  # the best so far


def evaluate(
    validation: Validation, candidate: Candidate, threads: int, cancelled: threading.Event | None
) -> Outcome:
    """The outcome of the best tikh. Only one that beats the leader gets every test."""

    def check_cancelled() -> None:
        if cancelled and cancelled.is_set():
            raise CancelledError

    reservoir, hyper, tikhs, seed, leader = candidate
    judge, tests = validation.judge, validation.tests
    drive = hyper.sigma_in * validation.data.input_map.own_inputs**0.5
    training = Training(validation.options, reservoir, hyper, validation.data, seed)
    ridges = _factor(validation, training, min(tikhs), threads, check_cancelled)
    states = [test.folds.wash(training.network, threads) for test in tests]

    def forecast(readouts: list[Readout], folds: slice) -> list[Array]:
        return [
            test.folds.part(folds).forecast(readout, start[folds], threads)[:, validation.scored]
            for test, readout, start in zip(tests, readouts, states, strict=True)
        ]

    def score(forecasts: list[Array], *folds: slice) -> float:
        truth = [test.truth[part] for part in folds for test in tests]
        value = judge.score(np.concatenate(forecasts), np.concatenate(truth))
        return (
            validation.handicapped(value, drive) if np.isfinite(value) else validation.rejected(1)
        )

    def strays(forecasts: list[Array]) -> float:
        return judge.strays(np.concatenate(forecasts), validation.scored)

    few = -(-_FIRST_FOLDS // len(tests))
    first, rest = slice(few), slice(few, None)
    solved = {
        tikh: [training.readout(solution) for solution in solutions]
        for tikh, solutions in _plausible_fits(ridges, tikhs, validation, check_cancelled)
    }
    begun = {tikh: forecast(readouts, first) for tikh, readouts in solved.items()}
    roughs = {tikh: score(forecasts, first) for tikh, forecasts in begun.items()}
    outcomes = []
    for tikh, rough in sorted(roughs.items(), key=lambda item: item[1]):
        if leader and not leader.flaw:
            behind = rough - leader.rough
            if behind > _MARGIN * abs(validation.no_skill - leader.score):
                outcomes.append(Outcome(leader.score + behind, tikh, rough, leader.score + behind))
                break
        forecasts = begun[tikh] + forecast(solved[tikh], rest)
        accuracy = value = score(forecasts, first, rest)
        flaw = ""
        if share := strays(forecasts):
            value, flaw = validation.rejected(share), "blows up"
        elif leader is None or value < leader.score:
            readout, runs = solved[tikh][-1], validation.long_runs
            value, flaw = validation.after_long_runs(value, readout, runs, threads)
        outcomes.append(
            Outcome(value, tikh, rough, validation.halved(accuracy) if flaw else value, flaw)
        )
        if leader is None or value < leader.score:
            leader = outcomes[-1]
        if validation.data.smoothed and sum(not each.flaw for each in outcomes) == _MOST_FILTERED:
            break
    strained = any(each.flaw == "blows up" for each in outcomes) or any(map(strays, begun.values()))
    return replace(min(outcomes, key=lambda outcome: outcome.score), strained=strained)


def fold_forecasts(validation: Validation, candidate: Candidate, threads: int) -> Array:
    """The scored steps of every fold, for a candidate with one tikh."""
    reservoir, hyper, (tikh,), seed, _ = candidate
    training = Training(validation.options, reservoir, hyper, validation.data, seed)
    ridges = _factor(validation, training, tikh, threads, lambda: None)
    forecasts = []
    for test, ridge in zip(validation.tests, ridges, strict=True):
        readout = training.readout(ridge.solve(tikh * validation.share))
        states = test.folds.wash(training.network, threads)
        forecasts.append(test.folds.forecast(readout, states, threads)[:, validation.scored])
    return np.concatenate(forecasts)


def _factor(
    validation: Validation,
    training: Training,
    smallest_tikh: float,
    threads: int,
    check_cancelled: Callable[[], None],
) -> list[Problem]:
    """A factored ridge problem for each test, from one pass over the data."""
    sizes = np.bincount(validation.group_of + 1)[1:].tolist()
    network, tikh = training.network, smallest_tikh * validation.share
    groups = [ridge_for(network, size, tikh, threads, sum(sizes)) for size in sizes]
    # Driving a field costs so much that the rows which no test fits are passed over.
    wanted = validation.group_of >= 0 if network.input_map.layout else None
    group_of = validation.group_of if wanted is None else validation.group_of[wanted]
    group_of, done = group_of.repeat(network.input_map.patches), 0
    for block in training.blocks(groups[0].block_limit, threads, wanted):
        check_cancelled()
        labels = group_of[done : (done := done + len(block))]
        for label in np.unique(labels[labels >= 0]):
            groups[label].add(block if (labels == label).all() else block[labels == label])
    return [groups[0].joined([groups[at] for at in test.groups]) for test in validation.tests]


def _plausible_fits(
    ridges: list[Problem],
    tikhs: tuple[float, ...],
    validation: Validation,
    check_cancelled: Callable[[], None],
) -> Iterator[tuple[float, list[Solution]]]:
    """Each penalty and its solutions, from the largest to the last that does not just fit noise.

    Below that, scores in closed loop differ mostly by chance, and luck would pick an overfit.
    """
    least_misfit = np.inf
    for tikh in sorted(tikhs, reverse=True):
        check_cancelled()
        solutions = [ridge.solve(tikh * validation.share) for ridge in ridges]
        misfit = np.mean([solution.misfit for solution in solutions])
        if misfit > least_misfit and validation.may_skip_tikhs:
            return
        least_misfit = np.fmin(least_misfit, misfit)
        yield tikh, solutions
