"""Labels sequences by a ridge regression from their summaries to a 1 for their class.

The leak, the drive and the penalty are those with the least error on sequences left out. The
same predictions give the factor that turns scores into log probabilities.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine.network import Network
from echocast._engine.parts import Hyperparameters
from echocast._engine.series import Series
from echocast._fit.options import TrainingOptions
from echocast._fit.ridge import Ridge, solver_for
from echocast._fit.sequences import summaries
from echocast._fit.sequences.left_out import LeftOut

_LEAK_RATES = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_DRIVES = (3.0, 9.0)  # times the usual sigma_in
_TIKHS, _USUAL_TIKH = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0), 0.1
# Slower leaks are tried until the error is this many times the least.
_HOPELESS = 1.15
# Nothing more is tried once at most this share is mislabelled, counting two more for chance.
_FEW_MISTAKES = 0.03
# Bounds the cost of the choice.
_MOST_SEQUENCES = 400
# A feature that varies by less is not scaled up to count as much as the others.
_LEAST_DEVIATION = 1e-4


@dataclass(frozen=True, eq=False)
class Labeller:
    network: Network
    weights: Array  # from [summary, 1] to the log probability of each class, up to a constant

    def scores(self, inputs: Series, threads: int) -> Array:
        scores = np.empty((len(inputs), self.weights.shape[1]))
        for members, table in summaries.in_groups(self.network, inputs, threads):
            # Not BLAS, whose rounding of a row can change with the other rows.
            scores[members] = np.einsum("sf,fc->sc", table, self.weights[:-1]) + self.weights[-1]
        return scores


class _Scaling(NamedTuple):
    """Gives each feature an equal share of a row whose norm is about 1, and adds the constant."""

    shift: Array
    scale: Array

    def applied(self, table: Array) -> Array:
        return np.column_stack([(table - self.shift) / self.scale, np.ones(len(table))])

    def restored(self, weights: Array) -> Array:
        """The weights for summaries as they come."""
        slopes = weights[:-1] / self.scale[:, None]
        return np.vstack([slopes, weights[-1] - np.einsum("f,fc->c", self.shift, slopes)])


class _Trial(NamedTuple):
    error: float
    network: Network  # with the penalty
    scaling: _Scaling
    rows: Array  # the scaled summaries of the sample
    left_out: Array  # the scores of each, from a fit without it


def fit(options: TrainingOptions, network: Network, inputs: Series, classes: Array) -> Labeller:
    """`classes` numbers each sequence's class from 0. What `options` leave unset is chosen."""
    threads, features = options.threads, summaries.size_of(network) + 1
    count, kinds = len(classes), int(classes.max()) + 1
    checks.fits_in_memory(
        f"Fitting {features:,} features to {kinds:,} classes",
        64.0 * (_MOST_SEQUENCES + kinds) * (features + kinds),
        "Use a smaller N_units, or fewer classes in y.",
    )
    # Evenly through the classes, so that each has its share.
    places = np.linspace(0, count - 1, min(count, _MOST_SEQUENCES)).round().astype(int)
    sample = np.sort(np.argsort(classes, kind="stable")[places])
    targets = _one_hot(classes[sample], kinds)
    trial = _best_trial(options, network, _some(inputs, sample), targets)
    network, scores = trial.network, trial.left_out

    # With many more sequences, a fit to the others says more about the sample than it does itself.
    has_many = count >= 3 * len(sample)
    tikhs = _TIKHS if has_many and options.tikh is None else (network.hyper.tikh,)
    ridge = solver_for(count, features, min(tikhs))(count, features, kinds, threads)
    for members, table in _others(network, inputs, sample, threads):
        ridge.add(np.hstack([trial.scaling.applied(table), _one_hot(classes[members], kinds)]))
    if has_many:
        tikh, scores = _best_on(trial.rows, targets, ridge, tikhs)
        network = replace(network, hyper=replace(network.hyper, tikh=tikh))
    ridge.add(np.hstack([trial.rows, targets]))
    weights = ridge.solve(network.hyper.tikh).weights * _sharpness(scores, targets)
    return Labeller(network, trial.scaling.restored(weights))


def _best_trial(
    options: TrainingOptions, network: Network, inputs: Series, targets: Array
) -> _Trial:
    """Slows the leak while that may help, and then raises the drive while that does."""

    def tried(hyper: Hyperparameters) -> _Trial:
        return _trial(options, replace(network, hyper=hyper), inputs, targets)

    def is_good_enough(trial: _Trial) -> bool:
        mistakes = np.count_nonzero(trial.left_out.argmax(axis=1) != targets.argmax(axis=1))
        return bool(mistakes + 2 <= _FEW_MISTAKES * len(targets))

    first = network.hyper
    best = tried(replace(first, tikh=_USUAL_TIKH))
    if options.leak_rate is None:
        # A slower reservoir than this would only sum its inputs.
        slowest = 2 / np.median(inputs.lengths)
        for leak_rate in (rate for rate in _LEAK_RATES if rate >= slowest):
            if is_good_enough(best):
                return best
            trial = tried(replace(best.network.hyper, leak_rate=leak_rate))
            if trial.error < best.error:
                best = trial
            elif trial.error > _HOPELESS * best.error:
                break
    if options.sigma_in is None:
        for drive in _DRIVES:
            if is_good_enough(best):
                return best
            # The bias is sigma_in × bias_in, and stays as it is unless bias_in was given.
            bias_in = first.bias_in / drive if options.bias_in is None else first.bias_in
            hyper = replace(best.network.hyper, sigma_in=drive * first.sigma_in, bias_in=bias_in)
            if (trial := tried(hyper)).error >= best.error:
                break
            best = trial
    return best


def _trial(options: TrainingOptions, network: Network, inputs: Series, targets: Array) -> _Trial:
    """With the best penalty that lies downhill of the network's own."""
    table = summaries.of_all(network, inputs, options.threads)
    deviations = np.maximum(table.std(axis=0), _LEAST_DEVIATION)
    scaling = _Scaling(table.mean(axis=0), deviations * table.shape[1] ** 0.5)
    rows = scaling.applied(table)
    left_out = LeftOut(rows, targets, options.threads)

    def tried(tikh: float) -> _Trial:
        scores = left_out.predictions(tikh)
        penalised = replace(network, hyper=replace(network.hyper, tikh=tikh))
        return _Trial(_error(scores, targets), penalised, scaling, rows, scores)

    if options.tikh is not None:
        return tried(options.tikh)
    at = _TIKHS.index(network.hyper.tikh)
    best = start = tried(_TIKHS[at])
    for way in _TIKHS[:at][::-1], _TIKHS[at + 1 :]:
        for tikh in way:
            if (trial := tried(tikh)).error >= best.error:
                break
            best = trial
        if best is not start:
            break
    return best


def _best_on(
    rows: Array, targets: Array, ridge: Ridge, tikhs: Sequence[float]
) -> tuple[float, Array]:
    """The best penalty for rows that the ridge has not seen, and their scores with it."""
    scores = {tikh: np.einsum("sf,fc->sc", rows, ridge.solve(tikh).weights) for tikh in tikhs}
    return min(scores.items(), key=lambda each: _error(each[1], targets))


def _sharpness(scores: Array, targets: Array) -> float:
    """The factor of the scores whose softmax is the most likely, from 0.01 to 1000, within 1%."""
    # As if one more sequence had been mislabelled, or a sample with no error would give certainty.
    count, kinds = targets.shape
    softened = np.where(targets, count, 1 / (kinds - 1)) / (count + 1)
    below_best, low, high = scores - scores.max(axis=1, keepdims=True), 0.01, 1000.0
    for _ in range(10):
        middle = (low * high) ** 0.5
        odds = np.exp(middle * below_best)
        slope = ((odds / odds.sum(axis=1, keepdims=True) - softened) * below_best).sum()
        low, high = (low, middle) if slope > 0 else (middle, high)
    return (low * high) ** 0.5


def _error(scores: Array, targets: Array) -> float:
    return float(np.square(scores - targets).mean())


def _one_hot(classes: Array, kinds: int) -> Array:
    return (classes[:, None] == np.arange(kinds)).astype(float)


def _some(inputs: Series, members: Array) -> Series:
    if len(members) == len(inputs):
        return inputs
    return replace(inputs, segments=[inputs.segments[member] for member in members.tolist()])


def _others(
    network: Network, inputs: Series, sample: Array, threads: int
) -> Iterator[tuple[Array, Array]]:
    """The numbers and summaries of the sequences that are not in the sample, in groups."""
    others = np.delete(np.arange(len(inputs)), sample)
    for members, table in summaries.in_groups(network, _some(inputs, others), threads):
        yield others[members], table
