"""The ensemble Kalman filter against one in NumPy, on every instruction set."""

import copy
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_cases import FEATURES, FORMS, SHARING, Network, assert_identical
from numpy.testing import assert_allclose, assert_array_equal

STRIDE = 0x9E3779B97F4A7C15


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


class Filters(NamedTuple):
    states: np.ndarray
    windows: np.ndarray
    counts: np.ndarray
    surprises: np.ndarray
    latest: np.ndarray


class Case(Network):
    """A random network, filters that are under way, and rows for them."""

    def __init__(
        self,
        kernels,
        form="dense",
        units=13,
        size=16,
        series=2,
        steps=9,
        gaps=0.3,
        warming=0,
        **keywords,
    ):
        super().__init__(kernels, form=form, units=units, **keywords)
        rng, columns = self.rng, self.columns
        self.usual_range = np.outer([-3, 3], rng.uniform(1, 2, columns))
        self.errors = rng.uniform([[0.2], [0.05]], [[0.8], [0.2]], (2, columns))
        self.rows = rng.normal(*self.scaling, (series, steps, columns))
        self.rows[rng.random(self.rows.shape) < gaps] = np.nan
        self.exog = rng.normal(size=(series, steps, self.covariates))
        counts = np.column_stack([rng.integers(2**40, size=series), np.full(series, warming)])
        self.start = Filters(
            rng.uniform(-0.5, 0.5, (series, size, self.patches * units)),
            rng.normal(0, 0.5, (series, size, self.longest_lag, columns)),
            counts.astype(np.int64),
            rng.normal(0, 0.3, series),
            rng.normal(size=(series, columns)),
        )
        self.localisation = None
        if self.field:
            # A line of columns, with -1 beyond its ends. A patch moves with its first column.
            nearby, patch_at = np.arange(columns)[:, None] + np.arange(-2, 3), np.full(columns, -1)
            nearby[(nearby < 0) | (nearby >= columns)] = -1
            patch_at[self.writes[:, 0]] = range(self.patches)
            self.localisation = nearby, np.array([0.2, 0.7, 1, 0.6, 0.1]), patch_at

    def empty_results(self):
        width = 0 if self.field else self.units + self.input_features
        features = np.full((*self.rows.shape[:2], width), np.nan)
        return np.full(self.rows.shape, np.nan), np.full(self.rows.shape, np.nan), features

    def run(self, cuts=(), threads=1, results=None):
        """The filters' arrays, then the predictions, estimates and features."""
        filters, results = copy.deepcopy(self.start), results or self.empty_results()
        readout = self.readout()
        for first, end in itertools.pairwise([0, *cuts, self.rows.shape[1]]):
            rows, exog = self.rows[:, first:end], self.exog[:, first:end]
            kept = tuple(None if each is None else each[:, first:end] for each in results)
            exog = exog if exog.shape[2] else None
            self.kernels.run_filters(
                *(self.kernel, readout, filters, rows, exog, self.errors, kept, threads),
                localisation=self.localisation,
            )
        return *filters, *results

    def reference(self):
        filters, (predictions, estimates, features) = (
            copy.deepcopy(self.start),
            self.empty_results(),
        )
        shift, scale = self.scaling
        for at in np.ndindex(self.rows.shape[:2]):
            own = Filters(*(each[at[0], ...] for each in filters))
            features[at] = self.predict(own, at[0], self.exog[at])[: features.shape[2]]
            means = self.take(own, (self.rows[at] - shift) / scale)
            predictions[at], estimates[at] = means * scale + shift
        return *filters, predictions, estimates, features

    def predict(self, own, series, exog):
        """Moves each member a step on, and returns the first patch's mean features."""
        own.states[:], row, features = self.step(
            own.states, self.inputs(own.windows, exog), [series]
        )
        own.windows[:] = np.hstack([own.windows[:, 1:], row[:, None]])
        return features[:, 0].mean(axis=0)

    def tapers(self, column):
        """How much of a measurement's update each entry of the state and each column takes."""
        if not self.field:
            return 1, 1
        nearby, weights, patch_at = self.localisation
        of_patches, of_columns = np.zeros(self.patches), np.zeros(self.columns)
        for other, weight in zip(nearby[column], weights, strict=True):
            if other >= 0:
                of_columns[other] = weight
                if patch_at[other] >= 0:
                    of_patches[patch_at[other]] = weight
        return of_patches.repeat(self.units), of_columns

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
                measurement = row[column], noise[column], signs[:, 2 * column + 1]
                correct(own, newest[:, column], *measurement, self.tapers(column))
        own.counts[0] += 1
        return np.array([prediction, newest.mean(axis=0)])


def correct(own, predicted, value, noise, signs, tapers):
    """Whitaker and Hamill's update. `predicted` is a view into the windows."""
    innovation, variance = value - predicted.mean(), predicted.var() + noise**2
    own.surprises[...] += 0.1 * (innovation**2 - 2 * variance - own.surprises)
    predicted += np.sqrt(max((innovation / 4) ** 2 - variance, 0)) * signs
    deviations, variance = predicted - predicted.mean(), predicted.var() + noise**2
    moves = innovation - deviations / (1 + noise / np.sqrt(variance))
    for values, taper in zip([own.states, own.windows], tapers, strict=True):
        covariance = np.tensordot(deviations, values - values.mean(axis=0), 1) / len(values)
        values += np.multiply.outer(moves, taper * covariance / variance)


def check(case):
    found = case.run()
    for each, expected in zip(found, case.reference(), strict=True):
        assert_allclose(each, expected, rtol=1e-10, atol=1e-10, equal_nan=False)
    return found


@pytest.mark.parametrize("size", [16, 24, 40, 72])
@pytest.mark.parametrize(("form", "units"), list(zip(FORMS, [19, 41, 129, 21], strict=True)))
def test_each_recurrence_and_size_of_ensemble(kernels, form, units, size):
    case = Case(kernels, form, units, size, series=1, steps=5)
    assert case.kernel.recurrence == form
    check(case)


VARIANTS = {
    "the smallest": {"units": 1, "size": 8, "outputs": 1, "lags": (1,), "covariates": 0},
    "no leak, no gaps": {"leak": 1, "gaps": 0},
    "no lag of 1": {"lags": (2, 5), "covariates": 3},
    "fewer rows than the longest lag": {"lags": (1, 7), "steps": 3},
    "many columns": {"outputs": 9, "size": 24, "steps": 3},
    "nothing measured": {"gaps": 1},
    "warming": {"warming": 3, "gaps": 0.6, "steps": 12},
    "warming to the end": {"warming": 99},
    "a readout for each series": {"series": 3, "readouts": 3},
    "a reservoir in chunks": {"form": "shift", "units": 1001, "size": 8, "series": 1, "steps": 2},
    "a long run": {"size": 8, "series": 1, "steps": 70},
    "no rows": {"steps": 0},
    "no series": {"series": 0},
    "squares": {"form": "shift", "units": 127, "features": "squared", "steps": 3},
    "products": {"features": "quadratic", "series": 3, "readouts": 3, "steps": 3},
    "no units": {"units": 0, "features": "quadratic", "steps": 3},
    "many inputs and outputs": {"outputs": 17, "covariates": 31, "series": 1, "steps": 2},
    "patches without units": {"patches": 3, "units": 0, "features": "quadratic", "steps": 3},
    "patches in chunks": {"patches": 2, "units": 517, "size": 8, "series": 1, "steps": 2},
    "patches that warm": {"patches": 3, "warming": 2, "steps": 4},
    "patches with a readout for each series": {"patches": 3, "readouts": 2, "steps": 3},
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


@pytest.mark.parametrize("sharing", SHARING)
@pytest.mark.parametrize(
    ("patches", "size", "features"), list(zip([1, 5, 17], [40, 24, 16], FEATURES, strict=True))
)
def test_localised_fields(kernels, patches, size, features, sharing):
    keywords = {"patches": patches, "features": features, "sharing": sharing}
    case = Case(kernels, FORMS[::-1], 41, size, series=1, steps=3, **keywords)
    assert_identical(check(case), case.run(cuts=[1, 2]))


def test_a_measurement_changes_nothing_far_away(kernels):
    case = Case(kernels, patches=9, series=1, steps=1, gaps=1)
    unmeasured = case.run()
    case.rows[0, 0, 7] = 1
    states, windows = (a != b for a, b in zip(case.run()[:2], unmeasured[:2], strict=True))
    patches = set(case.localisation[2][5:10]) - {-1}
    assert set(np.nonzero(states)[2] // case.units) == patches
    assert set(np.nonzero(windows)[3]) == set(range(5, 10))


def test_threads_change_no_bit_of_a_field(kernels):
    case = Case(kernels, patches=9, sharing="own readouts", series=5, steps=40)
    assert case.kernel.cycles * 16 * 5 * 40 > 1e6  # the least for which a thread is started
    assert_identical(case.run(threads=3), case.run())


def test_localisation_that_does_not_fit_is_refused(kernels):
    case, plain = Case(kernels, patches=3), Case(kernels)
    nearby, weights, patch_at = plain.localisation = case.localisation
    with pytest.raises(ValueError, match="too many features"):
        case.run(results=(None, None, np.empty((2, 9, 1))))
    with pytest.raises(ValueError, match="needs localisation"):
        plain.run()
    for case.localisation, message in [
        (None, "needs localisation"),
        ((nearby + 1, weights, patch_at), "column is out of range"),
        ((nearby, weights, patch_at + 1), "patch is out of range"),
        ((nearby[1:], weights, patch_at), "nearby must"),
        ((nearby.astype("i4"), weights, patch_at), "nearby must"),
        ((nearby, weights[1:], patch_at), "weights must"),
        ((nearby, weights.astype("f4"), patch_at), "weights must"),
        ((nearby, weights, patch_at[1:]), "patch_at must"),
        ((nearby, weights, None), "patch_at must"),
    ]:
        with pytest.raises(ValueError, match=message):
            case.run()
