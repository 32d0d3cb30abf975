"""Runs the search for each seed, and fits the best model that it finds."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import replace

import numpy as np

from echocast._base import checks
from echocast._base.progress import Show, progress_bar
from echocast._base.seeds import Purpose
from echocast._base.waiting import result_of
from echocast._engine.model import Model, SearchRecord
from echocast._fit import pipeline
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.tuning import leak
from echocast._fit.tuning.evaluation import Candidate, Outcome
from echocast._fit.tuning.optimiser import Optimiser, Plan, Trial, plan_search
from echocast._fit.tuning.skill import has_skill
from echocast._fit.tuning.space import Space, search_space
from echocast._fit.tuning.splits import Strategy
from echocast._fit.tuning.time_scales import time_scales
from echocast._fit.tuning.validation import Validation
from echocast._fit.tuning.workers import submitter

_MOST_FINAL_FITS, _MOST_FINAL_FIELD_FITS = 8, 3
_LEAKY_EVALUATIONS, _LEAKY_STARTS = 24, 8


def train(
    options: TrainingOptions,
    data: Dataset,
    strategy: Strategy,
    n_seeds: int,
    executor: Executor | None,
) -> Model:
    """The model with the settings' hyperparameters, or the best that a search finds."""
    space = search_space(options, data.input_map)
    first_seed = Purpose.SEARCH.seed(None) if options.seed is None else options.seed
    if not space.is_searched and n_seeds == 1:
        reservoir = pipeline.draw_for(options, data, first_seed)
        return pipeline.fit(options, reservoir, space.at(np.empty(0), reservoir), data, first_seed)

    plan = plan_search(options, len(space.axes))
    optimisers = [
        Optimiser(pipeline.draw_for(options, data, seed), space, plan, seed)
        for seed in range(first_seed, first_seed + n_seeds)
    ]
    validation = Validation(options, data, strategy)
    with (
        submitter(validation, executor, options.threads, plan.batch * n_seeds) as submit,
        progress_bar("Searching", "evaluations") as show,
    ):
        _run(optimisers, submit, show)
        winner, model = _fit_best(options, validation, optimisers)
        # With a tikh of the caller's, a lack of skill may say nothing about the data.
        is_skilful = len(space.tikhs) == 1 or has_skill(validation, winner, options.threads)
        score = winner.best.outcome.score
        bar = leak.score_to_beat(options, score, validation.no_skill, data.fitted_rows)
        if bar is not None:
            leaky = _with_leak(optimisers, space, validation, bar)
            _run(optimisers + leaky, submit, show)
            found = _fit_leaky(options, validation, leaky, bar)
            if found and has_skill(validation, found[0], options.threads):
                (winner, model), is_skilful = found, True
                optimisers += leaky

    return replace(model, search=_record(space.names, optimisers, winner.seed, is_skilful))


def warn_of_flaws(record: SearchRecord) -> None:
    if min(record.evaluations, key=lambda each: each.score).flaw == "blows up":
        checks.warn(
            "Every candidate blew up in long runs, so only short forecasts can be trusted. Give "
            "more data, allow a larger tikh, or add 'noise' to hyperparameters_to_optimize.",
            RuntimeWarning,
        )
    elif not record.has_skill:
        checks.warn(
            "No skill: in validation, no model clearly beat both the mean and the last value as a "
            "forecast. The series may be noise or a random walk. If not, give more rows, lags or "
            "exog."
        )


def _run(
    optimisers: list[Optimiser],
    submit: Callable[[Candidate], Future[Outcome]],
    show: Show,
) -> None:
    while jobs := [
        (optimiser, point, submit(candidate))
        for optimiser in optimisers
        for point, candidate in optimiser.next_round()
    ]:
        for optimiser, point, future in jobs:
            done = sum(len(each.trials) for each in optimisers)
            show(done, sum(each.budget for each in optimisers))
            optimiser.trials.append(Trial(point, result_of(future)))


def _with_leak(
    optimisers: list[Optimiser], space: Space, validation: Validation, bar: float
) -> list[Optimiser]:
    """A second search on each reservoir. It goes on only if its start comes half way to `bar`."""
    space, hopeless = leak.leaky(space, time_scales(validation.data)), validation.halved(bar)
    plan = Plan(_LEAKY_EVALUATIONS, _LEAKY_STARTS, None, may_grow=False, hopeless=hopeless)
    return [Optimiser(each.reservoir, space, plan, each.seed) for each in optimisers]


def _leader(optimisers: list[Optimiser]) -> Optimiser:
    return min(optimisers, key=lambda optimiser: optimiser.best.outcome.score)


def _fit_best(
    options: TrainingOptions, validation: Validation, optimisers: list[Optimiser]
) -> tuple[Optimiser, Model]:
    """Fit the leader to all the data and give it more long runs; if it fails, try the next."""
    fitted: dict[Trial, Model] = {}
    most = _MOST_FINAL_FIELD_FITS if validation.data.input_map.layout else _MOST_FINAL_FITS
    while True:
        optimiser = _leader(optimisers)
        trial = optimiser.best
        if trial in fitted:
            return optimiser, fitted[trial]
        hyper = optimiser.hyperparameters(trial)
        model = fitted[trial] = pipeline.fit(
            options, optimiser.reservoir, hyper, validation.data, optimiser.seed
        )
        if not trial.outcome.flaw and len(fitted) < most:
            score, flaw = validation.after_long_runs(
                trial.outcome.score,
                model.readout,
                validation.last_runs,
                options.threads,
            )
            trial.outcome = replace(trial.outcome, score=score, flaw=flaw)


def _fit_leaky(
    options: TrainingOptions, validation: Validation, optimisers: list[Optimiser], bar: float
) -> tuple[Optimiser, Model] | None:
    """The best that scores below `bar` and still forecasts from a history of N_wash steps."""
    while _leader(optimisers).best.outcome.score < bar:
        optimiser, model = _fit_best(options, validation, optimisers)
        trial = optimiser.best
        if model.rows_to_settle >= validation.data.first_target:
            trial.outcome = replace(
                trial.outcome, score=validation.rejected(0), flaw="settles late"
            )
        elif trial.outcome.score < bar:
            return optimiser, model
    return None


def _record(
    names: list[str], optimisers: list[Optimiser], seed: int, is_skilful: bool
) -> SearchRecord:
    """A seed has two optimisers if the search took a leak."""
    by_seed: dict[int, list[Optimiser]] = {}
    for optimiser in optimisers:
        by_seed.setdefault(optimiser.seed, []).append(optimiser)
    own = by_seed[seed]
    rates = [each.hyperparameters(trial).leak_rate for each in own for trial in each.trials]
    return SearchRecord(
        names,
        [evaluation for each in own for evaluation in each.evaluations(len(names))],
        seed,
        {key: _leader(group).best.outcome.score for key, group in by_seed.items()},
        rates if len(own) > 1 else [],
        is_skilful,
    )
