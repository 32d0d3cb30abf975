"""Whether a model forecasts better than both the mean and the last value."""

import numpy as np

from echocast._base.checks import Array
from echocast._fit.tuning.evaluation import Candidate, fold_forecasts
from echocast._fit.tuning.optimiser import Optimiser
from echocast._fit.tuning.validation import Validation

# A score this many decades below those of both settles it.
_PLAIN_LEAD = 0.15
# The search's own folds are too few to tell a small gain from chance.
_STARTS, _MOST_VALUES = 1024, 100_000
# The share of the squared error that must be saved is this little, plus what chance can save on n
# separate stretches: a factor over n, up to a limit.
_LEAST_GAIN = 0.03
# Chance does more against the last value, as a sample of a random walk seems to revert to its mean.
_FACTORS, _LIMITS = np.array([[8], [14]]), np.array([[0.45], [0.65]])  # the mean, the last value


def has_skill(validation: Validation, optimiser: Optimiser, threads: int) -> bool:
    """Whether its best trial does, at any distance ahead, by more than chance would."""
    judge, data = validation.judge, validation.data
    if not data.input_map.varying.any():
        return True  # nothing could, and nothing needs to
    if not judge.metric:
        truth, last = _truth_and_last(validation)
        trivial = min(validation.no_skill, judge.score(np.broadcast_to(last, truth.shape), truth))
        if optimiser.best.outcome.score < trivial - _PLAIN_LEAD:
            return True

    hyper = optimiser.hyperparameters(optimiser.best)
    candidate = Candidate(optimiser.reservoir, hyper, (hyper.tikh,), optimiser.seed, None)
    dense = validation.with_starts(min(_STARTS, _MOST_VALUES // data.series.columns))
    truth, last = _truth_and_last(dense)
    errors = [  # each (steps, columns)
        np.square((forecasts - truth) / judge.scaling[1]).mean(axis=0)
        for forecasts in (fold_forecasts(dense, candidate, threads), judge.scaling[0], last)
    ]
    stretches = np.minimum(len(truth), data.fitted_rows / (dense.scored + 1))
    gains = np.minimum(_LEAST_GAIN + _FACTORS / stretches, _LIMITS)
    to_beat = ((1 - gains[..., None]) * errors[1:]).min(axis=0)
    return bool((errors[0].sum(axis=1) < to_beat.sum(axis=1)).any())


def _truth_and_last(validation: Validation) -> tuple[Array, Array]:
    return (
        np.concatenate([test.truth for test in validation.tests]),
        np.concatenate([test.folds.history[:, -1:] for test in validation.tests]),
    )
