"""Runs the search for each seed, and fits the best model that it finds."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from echocast._base import checks
from echocast._base.progress import progress_bar
from echocast._base.seeds import Purpose
from echocast._base.waiting import result_of
from echocast._engine.model import Model, SearchRecord
from echocast._fit import pipeline
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.tuning.optimiser import Optimiser, Trial, plan_search
from echocast._fit.tuning.space import search_space
from echocast._fit.tuning.splits import Strategy
from echocast._fit.tuning.validation import Validation
from echocast._fit.tuning.workers import submitter

_MOST_FINAL_FITS = 8


def train(
    options: TrainingOptions,
    data: Dataset,
    strategy: Strategy,
    n_seeds: int,
    executor: Executor | None,
) -> Model:
    """The model with the settings' hyperparameters, or the best that a search finds."""
    space = search_space(options, data.input_map.inputs)
    first_seed = Purpose.SEARCH.seed(None) if options.seed is None else options.seed
    if not space.is_searched and n_seeds == 1:
        reservoir = pipeline.draw_reservoir(options, data.input_map.inputs, first_seed)
        return pipeline.fit(options, reservoir, space.at(np.empty(0), reservoir), data, first_seed)

    plan = plan_search(options, len(space.axes))
    optimisers = [
        Optimiser(pipeline.draw_reservoir(options, data.input_map.inputs, seed), space, plan, seed)
        for seed in range(first_seed, first_seed + n_seeds)
    ]
    validation = Validation(options, data, strategy)
    with (
        submitter(validation, executor, options.threads, plan.batch * n_seeds) as submit,
        progress_bar("Searching", "evaluations") as show,
    ):
        while jobs := [
            (optimiser, point, submit(candidate))
            for optimiser in optimisers
            for point, candidate in optimiser.next_round()
        ]:
            for optimiser, point, future in jobs:
                done = sum(len(each.trials) for each in optimisers)
                show(done, sum(each.budget for each in optimisers))
                optimiser.trials.append(Trial(point, result_of(future)))

    winner, model = _fit_best(options, validation, optimisers)
    if winner.best.outcome.flaw == "blows up":
        checks.warn(
            "Every candidate blew up in long runs, so only short forecasts can be trusted. Give "
            "more data, allow a larger tikh, or add 'noise' to hyperparameters_to_optimize.",
            RuntimeWarning,
        )
    seed_scores = {optimiser.seed: optimiser.best.outcome.score for optimiser in optimisers}
    return replace(
        model, search=SearchRecord(space.names, winner.evaluations(), winner.seed, seed_scores)
    )


def _fit_best(
    options: TrainingOptions, validation: Validation, optimisers: list[Optimiser]
) -> tuple[Optimiser, Model]:
    """Fit the leader to all the data and give it more long runs; if it fails, try the next."""
    fitted: dict[Trial, Model] = {}
    while True:
        optimiser = min(optimisers, key=lambda optimiser: optimiser.best.outcome.score)
        trial = optimiser.best
        if trial in fitted:
            return optimiser, fitted[trial]
        hyper = replace(
            optimiser.space.at(trial.point, optimiser.reservoir), tikh=trial.outcome.tikh
        )
        model = fitted[trial] = pipeline.fit(
            options, optimiser.reservoir, hyper, validation.data, optimiser.seed
        )
        if not trial.outcome.flaw and len(fitted) < _MOST_FINAL_FITS:
            score, flaw = validation.after_long_runs(
                trial.outcome.score,
                model.readout,
                validation.last_runs,
                options.threads,
            )
            trial.outcome = replace(trial.outcome, score=score, flaw=flaw)
