"""The ensemble Kalman filter against one in NumPy, on every instruction set."""

import copy
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

STRIDE = 0x9E3779B97F4A7C15
FORMS = ["dense", "sparse", "shift", "low rank"]


def splitmix64(counter):
    while True:
        bits = counter = (counter + STRIDE) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield bits ^ bits >> 31


def random_signs(key, size):
    draws = splitmix64(next(splitmix64(key * STRIDE)))
    words = [next(draws) for _ in range(0, size, 64)]
    signs = np.array([1 if words[at // 64] >> at % 64 & 1 else -1 for at in range(size)])
    return signs - signs.mean()


def recurrence(kernels, form, units, rng):
    """The matrix, and the kernel's form of it."""
    forms = kernels.float64.Recurrence
    if form == "low rank":
        diagonal, (left, right) = rng.uniform(-0.5, 0.5, units), rng.normal(0, 0.1, (2, units, 3))
        return np.diag(diagonal) + left @ right.T, forms.low_rank(diagonal, left, right)
    W = rng.normal(0, 0.5 / units**0.5, (units, units))
    if form == "dense":
        return W, forms.dense(W)
    is_shift = form == "shift"
    W *= 5 * np.eye(units)[rng.permutation(units)] if is_shift else rng.random(W.shape) < 0.3
    csr = sparse.csr_array(W)
    return W, forms.sparse(csr.indptr.astype("i8"), csr.indices.astype("i8"), csr.data, is_shift)


class Filters(NamedTuple):
    states: np.ndarray
    windows: np.ndarray
    counts: np.ndarray
    surprises: np.ndarray
    latest: np.ndarray


class Case:
    """A random network, filters that are under way, and rows for them."""

    def __init__(
        self,
        kernels,
        form="dense",
        units=13,
        size=16,
        columns=2,
        lags=(1, 3),
        covariates=1,
        leak=0.6,
        series=2,
        readouts=1,
        steps=9,
        gaps=0.3,
        warming=0,
    ):
        rng, self.kernels, self.leak = np.random.default_rng(units), kernels, leak
        self.taps = np.array(list(itertools.product(lags, range(columns))), np.int64)
        inputs = len(self.taps) + covariates
        self.W, matrix = recurrence(kernels, form, units, rng)
        self.Win, self.bias = rng.normal(0, 0.4, (units, inputs)), rng.normal(0, 0.2, units)
        self.Wout = rng.normal(0, (units + inputs) ** -0.5, (readouts, units + inputs + 1, columns))
        self.scaling = rng.uniform(0.5, 2, (2, columns))  # shifts and scales
        self.exog_scaling = rng.uniform(0.5, 2, (2, covariates))
        scaling = np.hstack([self.scaling[:, self.taps[:, 1]], self.exog_scaling])
        self.network = kernels.float64.Network(
            matrix, self.Win, self.bias, leak, scaling, self.scaling, self.taps
        )
        self.usual_range = np.outer([-3, 3], rng.uniform(1, 2, columns))
        self.errors = rng.uniform([[0.2], [0.05]], [[0.8], [0.2]], (2, columns))
        self.rows = rng.normal(*self.scaling, (series, steps, columns))
        self.rows[rng.random(self.rows.shape) < gaps] = np.nan
        self.exog = rng.normal(size=(series, steps, covariates))
        counts = np.column_stack([rng.integers(2**40, size=series), np.full(series, warming)])
        self.start = Filters(
            rng.uniform(-0.5, 0.5, (series, size, units)),
            rng.normal(0, 0.5, (series, size, max(lags), columns)),
            counts.astype(np.int64),
            rng.normal(0, 0.3, series),
            rng.normal(size=(series, columns)),
        )

    def empty_results(self):
        features = np.full((*self.rows.shape[:2], sum(self.Win.shape)), np.nan)
        return np.full(self.rows.shape, np.nan), np.full(self.rows.shape, np.nan), features

    def run(self, cuts=(), threads=1, results=None):
        """The filters' arrays, then the predictions, estimates and features."""
        filters, results = copy.deepcopy(self.start), results or self.empty_results()
        readout = self.kernels.float64.Readout(self.network, self.Wout, self.usual_range, 99)
        for first, end in itertools.pairwise([0, *cuts, self.rows.shape[1]]):
            rows, exog = self.rows[:, first:end], self.exog[:, first:end]
            kept = tuple(None if each is None else each[:, first:end] for each in results)
            exog = exog if exog.shape[2] else None
            self.kernels.run_filters(
                self.network, readout, filters, rows, exog, self.errors, kept, threads
            )
        return *filters, *results

    def reference(self):
        filters, (predictions, estimates, features) = (
            copy.deepcopy(self.start),
            self.empty_results(),
        )
        (shift, scale), (exog_shift, exog_scale) = self.scaling, self.exog_scaling
        for at in np.ndindex(self.rows.shape[:2]):
            own = Filters(*(each[at[0], ...] for each in filters))
            Wout = self.Wout[at[0] % len(self.Wout)]
            features[at] = self.predict(own, Wout, (self.exog[at] - exog_shift) / exog_scale)
            means = self.take(own, (self.rows[at] - shift) / scale)
            predictions[at], estimates[at] = means * scale + shift
        return *filters, predictions, estimates, features

    def predict(self, own, Wout, covariates):
        """Moves each member a step on, and returns their mean features."""
        features = []
        for state, window in zip(own.states, own.windows, strict=True):
            u = np.append(window[-self.taps[:, 0], self.taps[:, 1]], covariates)
            state += self.leak * (np.tanh(self.W @ state + self.Win @ u + self.bias) - state)
            features.append(np.append(state, u))
            window[:] = np.vstack([window[1:], np.append(features[-1], 1) @ Wout])
        return np.mean(features, axis=0)

    def take(self, own, row):
        """The mean of the newest row before and after its measurements."""
        (age, warming), newest = own.counts.tolist(), own.windows[:, -1]
        (noise, process), (low, high) = self.errors, self.usual_range
        keys = range(2 * age * len(row), 2 * (age + 1) * len(row))
        signs = np.array([random_signs(key, len(newest)) for key in keys]).T
        if not warming:
            margin = (high - low) / 6
            edges = np.minimum(low, own.latest - margin), np.maximum(high, own.latest + margin)
            deviation = np.sqrt(process**2 + 0.1 * max(own.surprises, 0))
            newest[:] = newest.clip(*edges) + deviation * signs[:, ::2]
        prediction, measured = newest.mean(axis=0), np.flatnonzero(~np.isnan(row))
        own.latest[measured] = row[measured]
        if warming:
            newest[:] = own.latest + np.minimum(noise, 0.5) * signs[:, ::2]
            own.counts[1] -= len(measured) > 0
        else:
            for column in measured:
                correct(
                    own, newest[:, column], row[column], noise[column], signs[:, 2 * column + 1]
                )
        own.counts[0] += 1
        return np.array([prediction, newest.mean(axis=0)])


def correct(own, predicted, value, noise, signs):
    """Whitaker and Hamill's update. `predicted` is a view into the windows."""
    innovation, variance = value - predicted.mean(), predicted.var() + noise**2
    own.surprises[...] += 0.1 * (innovation**2 - 2 * variance - own.surprises)
    predicted += np.sqrt(max((innovation / 4) ** 2 - variance, 0)) * signs
    deviations, variance = predicted - predicted.mean(), predicted.var() + noise**2
    moves = innovation - deviations / (1 + noise / np.sqrt(variance))
    for values in own.states, own.windows:
        covariance = np.tensordot(deviations, values - values.mean(axis=0), 1) / len(values)
        values += np.multiply.outer(moves, covariance / variance)


def check(case):
    found = case.run()
    for each, expected in zip(found, case.reference(), strict=True):
        assert_allclose(each, expected, rtol=1e-10, atol=1e-10, equal_nan=False)
    return found


def assert_identical(first, second):
    for one, other in zip(first, second, strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize("size", [16, 24, 40, 72])
@pytest.mark.parametrize(("form", "units"), list(zip(FORMS, [19, 41, 129, 21], strict=True)))
def test_each_recurrence_and_size_of_ensemble(kernels, form, units, size):
    case = Case(kernels, form, units, size, series=1, steps=5)
    assert case.network.recurrence == form
    check(case)


VARIANTS = {
    "the smallest": {"units": 1, "size": 8, "columns": 1, "lags": (1,), "covariates": 0},
    "no leak, no gaps": {"leak": 1, "gaps": 0},
    "no lag of 1": {"lags": (2, 5), "covariates": 3},
    "fewer rows than the longest lag": {"lags": (1, 7), "steps": 3},
    "many columns": {"columns": 9, "size": 24, "steps": 3},
    "nothing measured": {"gaps": 1},
    "warming": {"warming": 3, "gaps": 0.6, "steps": 12},
    "warming to the end": {"warming": 99},
    "a readout for each series": {"series": 3, "readouts": 3},
    "a reservoir in chunks": {"form": "shift", "units": 1001, "size": 8, "series": 1, "steps": 2},
    "a long run": {"size": 8, "series": 1, "steps": 70},
    "no rows": {"steps": 0},
    "no series": {"series": 0},
}


@pytest.mark.parametrize("keywords", VARIANTS.values(), ids=VARIANTS)
def test_variants(kernels, keywords):
    check(Case(kernels, **keywords))


def test_a_wild_measurement_is_a_surprise(kernels):
    case = Case(kernels)
    case.rows[0, 4, 1] = 60
    surprises = Filters(*check(case)[:5]).surprises
    assert surprises[0] > 10 > surprises[1]


def test_an_unstable_readout_is_held_at_the_edge(kernels):
    case = Case(kernels, gaps=1, steps=4)
    case.Wout *= 30
    case.start.latest[:] = 0
    shift, scale = case.scaling
    predictions = (check(case)[5] - shift) / scale
    assert (np.abs(predictions) <= case.usual_range[1] + 1e-12).all()


def test_exact_measurements_are_taken_as_they_are(kernels):
    case = Case(kernels, gaps=0)
    case.errors[0] = 0
    assert_allclose(check(case)[6], case.rows, rtol=0, atol=1e-12)


def test_members_that_agree_and_have_no_errors_stay_finite(kernels):
    case = Case(kernels, gaps=0)
    for each in case.errors, case.Wout, case.start.surprises:
        each[:] = 0
    case.rows[:] = case.scaling[0]
    results = case.run()
    assert all(np.isfinite(each).all() for each in results)
    assert_array_equal(results[6], case.rows)


@settings(max_examples=20)
@given(
    form=st.sampled_from(FORMS),
    units=st.integers(1, 40),
    size=st.sampled_from([16, 24, 40, 72]),
    lags=st.sets(st.integers(1, 6), min_size=1, max_size=3).map(sorted),
    warming=st.integers(0, 4),
    cuts=st.lists(st.integers(0, 9), min_size=1, max_size=4).map(sorted),
)
def test_cuts_between_rows_change_no_bit(kernels, form, units, size, lags, warming, cuts):
    case = Case(kernels, form, units, size, lags=lags, warming=warming)
    assert_identical(case.run(cuts), case.run())


def test_threads_change_no_bit(kernels):
    case = Case(kernels, size=24, series=5, readouts=5, steps=100)
    assert_identical(case.run(threads=3), case.run())


@pytest.mark.parametrize("width", [0, 5, 13, 15])
def test_keeping_less_changes_no_bit(kernels, width):
    case = Case(kernels, "sparse")
    everything, less = case.run(), case.run(results=(None, None, np.empty((2, 9, width))))
    assert_identical(less[:5], everything[:5])
    assert_array_equal(less[7], everything[7][..., :width])
