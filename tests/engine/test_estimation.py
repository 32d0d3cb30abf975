"""The smoother and the learner against dense algebra, on every instruction set."""

import itertools

import numpy as np
import pytest
from echocast._engine.own_readouts import factor_starts
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

# The variances of a row before the longest lag, and of a missing value about its estimate.
UNKNOWN, MISSING = 4, 1


class Problem:
    """A random delay map and stretch, as the dense model `links @ x = offsets + errors`."""

    def __init__(
        self, columns, lags, covariates, units, rows, first, end, gaps, unestimated=0, leeway=0
    ):
        rng, inputs = np.random.default_rng(rows), columns * len(lags) + covariates
        self.columns, self.lags, self.first, self.end = columns, lags, first, end
        self.projection = rng.normal(0, inputs**-0.5, (inputs + 1, units))
        self.weights = rng.normal(0, 0.3 / (units + inputs) ** 0.5, (columns, units + inputs + 1))
        self.weights[:, units : units + columns] -= 0.4 * np.eye(columns)
        self.variances = rng.uniform(0.05, 0.5, (2, columns))
        self.covariates = rng.normal(size=(rows, covariates))
        self.measured, self.estimate = rng.normal(size=(2, rows, columns))
        self.measured[rng.random((rows, columns)) < gaps] = np.nan
        self.estimate[rng.random((rows, columns)) < unestimated] = np.nan
        self.parts = lags, self.projection, self.weights
        self.stretch = self.measured, self.covariates, self.estimate, first, end

        self.values = np.where(np.isnan(self.measured), self.estimate, self.measured).ravel()
        self.leeway, self.least_errors = leeway, np.zeros((rows, columns))
        self.is_predicted = np.arange(rows)[:, None] >= lags[-1]
        self.links, self.offsets = np.eye(rows * columns), np.zeros(rows * columns)
        self.features = np.zeros((rows, units + inputs + 1))
        for row in range(rows):
            if row >= lags[-1]:
                self.linearise(row)
            for cell in np.flatnonzero(np.isnan(self.values[: (row + 1) * columns])):
                self.values[cell] = self.most_likely(row + 1, known=cell).ravel()[cell]

    def features_at(self, lagged, row):
        z = np.concatenate([lagged, self.covariates[row], [1]])
        return np.concatenate([np.tanh(z @ self.projection), z])

    def linearise(self, row):
        def step(lagged):
            return lagged[: self.columns] + self.weights @ self.features_at(lagged, row)

        cells = np.arange(self.values.size).reshape(self.measured.shape)
        places = cells[[row - lag for lag in self.lags]].ravel()
        point = self.estimate.ravel()[places]
        if np.isnan(point).any():
            point = np.where(np.isnan(point), self.most_likely(row).ravel()[places], point)
        nudges = 1e-30j * np.eye(len(point))  # the complex step has no rounding error
        slopes = np.array([step(point + nudge).imag / 1e-30 for nudge in nudges]).T
        self.links[np.ix_(cells[row], places)] = -slopes
        self.offsets[cells[row]] = step(point) - slopes @ point
        self.least_errors[row] = np.nan_to_num(
            self.leeway * (self.estimate[row] - step(point)) ** 2
        )
        self.features[row] = self.features_at(point, row)

    def spreads(self, changes=(0, 0)):
        """The variance of each measurement, and of each step."""
        noise = np.where(np.isnan(self.measured), MISSING, self.variances[0] + changes[0])
        errors = np.where(
            self.is_predicted,
            np.maximum(self.variances[1] + changes[1], self.least_errors),
            UNKNOWN,
        )
        return noise.ravel(), errors.ravel()

    def most_likely(self, rows, known=None):
        """Those first rows, given their own measurements only, or only the first `known`."""
        own = slice(rows * self.columns)
        noise, errors = (each[own] for each in self.spreads())
        if known is not None:
            noise[known:] = np.inf
        links = self.links[own, own]
        information = links.T / errors @ links + np.diag(1 / noise)
        pull = links.T / errors @ self.offsets[own] + np.nan_to_num(self.values[own]) / noise
        return np.linalg.solve(information, pull).reshape(rows, self.columns)

    def covariance(self, changes=(0, 0)):
        (noise, errors), response = self.spreads(changes), np.linalg.inv(self.links)
        return response * errors @ response.T + np.diag(noise)

    def misfit(self, changes):
        """The two terms of minus twice the log likelihood: squares, and the log determinant."""
        residuals = self.values - np.linalg.solve(self.links, self.offsets)
        covariance = self.covariance(changes)
        squares = residuals @ np.linalg.solve(covariance, residuals)
        return np.array([squares, np.linalg.slogdet(covariance).logabsdet])

    def regression(self, scales):
        """[the effect of each scaled weight on the values, the values less all other effects]"""
        effects = np.vstack([np.kron(np.diag(scales), each) for each in self.features])
        others = self.offsets - (self.features @ self.weights.T).ravel()
        targets = self.values - np.linalg.solve(self.links, others)
        return np.column_stack([np.linalg.solve(self.links, effects), targets])

    def smoothed_by(self, kernels, scores=None):
        scores = np.zeros((2, 2, self.columns)) if scores is None else scores
        return kernels.smooth(self.parts, self.stretch, self.variances, scores, self.leeway)


# Columns, lags, covariates, units, rows, first, end, and the share of values that are missing.
SHAPES = {
    "one lag": (1, (1,), 0, 8, 20, 0, 20, 0),
    "spaced lags": (1, (1, 4, 7), 0, 24, 33, 0, 33, 0.2),
    "margins": (2, (1, 2, 5), 3, 16, 23, 7, 19, 0.2),
    "first among the lags": (2, (1, 6), 1, 8, 17, 3, 17, 0),
    "five columns": (5, (1, 3), 2, 8, 11, 1, 10, 0.3),
    "linear": (5, (1,), 0, 0, 9, 0, 9, 0),
    "nothing measured": (2, (1, 2), 0, 8, 9, 0, 9, 1),
    "fewer rows than the longest lag": (2, (1, 9), 1, 8, 5, 1, 5, 0.2),
    "one row": (1, (1,), 0, 8, 1, 0, 1, 0),
    "no rows of its own": (2, (1, 2), 0, 8, 6, 4, 4, 0),
    "no rows": (2, (1, 2), 1, 8, 0, 0, 0, 0),
}
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def check_smoothing(kernels, problem):
    expected = problem.most_likely(len(problem.measured))[problem.first : problem.end]
    assert_allclose(problem.smoothed_by(kernels), expected, rtol=0, atol=1e-10, strict=True)


@each_shape
@pytest.mark.parametrize("unestimated", [0, 0.5])
@pytest.mark.parametrize("leeway", [0, 0.3])
def test_smoothing_is_a_dense_solve(kernels, shape, unestimated, leeway):
    check_smoothing(kernels, Problem(*shape, unestimated, leeway))


@settings(max_examples=20)
@given(
    columns=st.integers(1, 4),
    later_lags=st.sets(st.integers(2, 9), max_size=3),
    covariates=st.integers(0, 2),
    edges=st.lists(st.integers(0, 16), min_size=3, max_size=3).map(sorted),
    unestimated=st.sampled_from([0, 1]),
)
def test_smoothing_any_stretch(kernels, columns, later_lags, covariates, edges, unestimated):
    (first, end, rows), lags = edges, (1, *sorted(later_lags))
    problem = Problem(columns, lags, covariates, 8, rows, first, end, 0.2, unestimated)
    check_smoothing(kernels, problem)


@each_shape
def test_scores_gain_the_slopes_of_the_log_likelihood(kernels, shape):
    problem, nudge = Problem(*shape), 1e-5
    scores, expected = np.ones((2, 2, 2, problem.columns))
    problem.smoothed_by(kernels, scores)
    for kind, column in np.ndindex(2, problem.columns):
        changes = np.zeros((2, *problem.measured.shape))
        changes[kind, problem.first : problem.end, column] = nudge
        slopes = (problem.misfit(changes) - problem.misfit(-changes)) / (2 * nudge)
        expected[kind, :, column] += slopes * [-1, 1]
    assert_allclose(scores, expected, rtol=1e-6)


@each_shape
def test_whitened_rows_are_those_of_a_cholesky_factor(kernels, shape, rng):
    problem = Problem(*shape)
    scales = rng.uniform(0.5, 2, problem.columns)
    rows, logarithms = kernels.whitened_rows(
        problem.parts, problem.stretch, problem.variances, scales
    )
    first, end = problem.first * problem.columns, problem.end * problem.columns
    covariance = problem.covariance()
    before, after = (np.linalg.slogdet(covariance[:at, :at]).logabsdet for at in (first, end))
    assert logarithms == pytest.approx(after - before, abs=1e-10)
    if end == first:
        assert rows.shape == (0, problem.weights.size + 1)
    else:
        expected = np.linalg.solve(np.linalg.cholesky(covariance), problem.regression(scales))
        assert_allclose(rows, expected[first:end], rtol=0, atol=1e-10, strict=True)


def test_whitened_rows_give_generalised_least_squares(kernels):
    problem, scales = Problem(2, (1, 3), 1, 8, 30, 0, 30, 0.2), np.array([0.5, 3])
    rows, _ = kernels.whitened_rows(problem.parts, problem.stretch, problem.variances, scales)
    table, ridge = problem.regression(scales), 1e-3 * np.eye(problem.weights.size)
    gram = table.T @ np.linalg.solve(problem.covariance(), table)
    found, expected = (
        np.linalg.solve(each[:-1, :-1] + ridge, each[:-1, -1]) for each in (rows.T @ rows, gram)
    )
    assert_allclose(found, expected, rtol=0, atol=1e-8)
    at_own_weights = rows @ np.append(problem.weights / scales[:, None], -1)
    assert np.square(at_own_weights).sum() == pytest.approx(problem.misfit((0, 0))[0], rel=1e-10)


@pytest.mark.parametrize(
    "shape",
    [
        (1, (1,), 0, 8, 9, 1, 9),
        (2, (1, 2, 5), 3, 24, 23, 7, 19),
        (5, (1, 3), 0, 0, 4, 3, 4),
        (2, (1, 3), 1, 8, 3, 3, 3),
    ],
)
def test_map_rows_are_features_and_increments(kernels, shape):
    problem = Problem(*shape, gaps=0.2)
    increments = np.diff(problem.estimate, axis=0, prepend=np.nan)
    expected = np.hstack([problem.features, increments])[problem.first : problem.end]
    rows = kernels.map_rows(problem.parts, problem.stretch)
    assert_allclose(rows, expected, rtol=0, atol=1e-14, strict=True)


class Learner:
    """The kernel's arrays, from a ridge penalty of `tikh` on leaving the anchor."""

    def __init__(self, kernels, anchor, tikh, least=0, caution=0, floor=0, round_rows=32):
        features, targets = anchor.shape
        starts, diagonal = factor_starts(features, targets), np.arange(features)
        column_0, factor = starts[:-1] - diagonal // 8 * 8, np.zeros(starts[-1])
        factor[column_0 + diagonal] = 1
        factor[column_0[:, None] + features + np.arange(targets)] = anchor
        self.pivots, floors = np.full((2, features), [[tikh], [floor]], float)
        self.guide, self.sums = anchor.copy(), np.array([0, 0, tikh], float)
        self.parts = factor, self.pivots, floors, self.guide, self.sums
        self.kernels, self.penalty = kernels, (anchor, least, caution)
        self.round_rows, self.learned = round_rows, 0

    def learn(self, table, forgetting):
        before, self.learned = self.learned, self.learned + len(table)
        return self.kernels.learn(
            self.parts, self.penalty, table, forgetting, self.round_rows, before
        )


def least_squares(anchor, penalty, table, row_weights):
    """The weights, and the loss that is left."""
    prior = penalty**0.5 * np.hstack([np.eye(len(anchor)), anchor])
    stacked = np.vstack([prior, np.sqrt(row_weights)[:, None] * table])
    X, Y = np.hsplit(stacked, [len(anchor)])
    weights = np.linalg.lstsq(X, Y)[0]
    return weights, np.square(X @ weights - Y).sum()


def reference_learning(anchor, tikh, least, caution, round_rows, table, forgetting):
    """The weights, the guide and the sums, with new solves for every row."""
    loss, count, penalty, row_weights, guide, wanted = 0, 0, tikh, np.zeros(0), anchor, least
    for rows, share in enumerate(forgetting, 1):
        penalty, row_weights = share * penalty, np.append(share * row_weights, 1)
        before = least_squares(anchor, penalty, table[: rows - 1], row_weights[:-1])[1]
        after = least_squares(anchor, penalty, table[:rows], row_weights)[1]
        loss = share * loss + (after - before if share < 1 else 0)
        count = share * count + anchor.shape[1]
        wanted = max(least, caution * loss / count)
        if rows % round_rows == 0:
            penalty += 3 * wanted if penalty < wanted / 3 else 0
            guide = least_squares(anchor, penalty, table[:rows], row_weights)[0]
    extra = 3 * wanted if penalty < wanted / 100 else 0
    weights = least_squares(anchor, penalty + extra, table, row_weights)[0]
    return weights, guide, [loss, count, penalty]


def lesson(features, targets, rows, rng):
    """An anchor, a table, and forgetting that spares some rows."""
    anchor, table = (
        rng.normal(size=(features, targets)),
        rng.normal(size=(rows, features + targets)),
    )
    return anchor, table, rng.uniform(0.85, 1.05, rows).clip(max=1)


@pytest.mark.parametrize("features", [1, 7, 8, 9, 33])
def test_learning_is_weighted_least_squares(kernels, features, rng):
    for targets, rows in itertools.product(range(1, 11), [0, 1, 7, 8, 9, 70]):
        anchor, table, forgetting = lesson(features, targets, rows, rng)
        left = np.array([forgetting[row:].prod() for row in range(rows + 1)])
        expected = least_squares(anchor, 0.3 * left[0], table, left[1:])[0]
        weights = Learner(kernels, anchor, 0.3).learn(table, forgetting)
        assert_allclose(weights, expected, rtol=0, atol=1e-11, strict=True)


@settings(max_examples=40)
@given(
    features=st.sampled_from([1, 7, 8, 9, 33]),
    targets=st.integers(1, 10),
    cuts=st.lists(st.integers(0, 70), min_size=1, max_size=8).map(sorted) | st.just(range(70)),
    round_rows=st.sampled_from([1, 5, 32, 100]),
    caution=st.sampled_from([0, 1, 1e4]),
)
def test_cuts_between_rows_change_no_bit(kernels, features, targets, cuts, round_rows, caution):
    anchor, table, forgetting = lesson(features, targets, 70, np.random.default_rng(targets))
    whole, cut = (Learner(kernels, anchor, 0.3, 0.1, caution, 0.2, round_rows) for _ in range(2))
    for first, end in itertools.pairwise([0, *cuts, 70]):
        weights = cut.learn(table[first:end], forgetting[first:end])
    expected = whole.learn(table, forgetting)
    assert np.isfinite(expected).all()
    for found, wanted in zip((weights, *cut.parts), (expected, *whole.parts), strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize(("features", "targets", "rows"), [(1, 1, 36), (9, 3, 41), (17, 8, 29)])
@pytest.mark.parametrize(("least", "caution"), [(0.3, 0), (0, 30)])
def test_the_penalty_follows_the_loss(kernels, features, targets, rows, least, caution, rng):
    anchor, table, forgetting = lesson(features, targets, rows, rng)
    learner = Learner(kernels, anchor, 0.3, least, caution, round_rows=9)
    found = learner.learn(table, forgetting), learner.guide, learner.sums
    expected = reference_learning(anchor, 0.3, least, caution, 9, table, forgetting)
    assert learner.sums[2] > 2 * 0.3 * forgetting.prod()
    for each, wanted in zip(found, expected, strict=True):
        assert_allclose(each, wanted, rtol=1e-9, atol=1e-11)


def test_a_wild_row_is_held_back_before_the_round_ends(kernels, rng):
    (anchor, table, _), forgetting = lesson(9, 2, 13, rng), np.full(13, 0.95)
    table[-1, 9:] = 1e3
    learner = Learner(kernels, anchor, 0.3, caution=30)
    weights = learner.learn(table, forgetting)
    expected, _, sums = reference_learning(anchor, 0.3, 0, 30, 32, table, forgetting)
    assert_allclose(weights, expected, rtol=1e-9)
    assert_allclose(learner.sums, sums, rtol=1e-9)
    assert_array_equal(learner.guide, anchor)
    careless = Learner(kernels, anchor, 0.3).learn(table, forgetting)
    assert np.abs(weights - anchor).max() < 1 < 100 < np.abs(careless - anchor).max()


def test_without_forgetting_no_loss_raises_the_penalty(kernels, rng):
    anchor, table, _ = lesson(9, 2, 70, rng)
    learner = Learner(kernels, anchor, 0.3, least=0.3, caution=1e6)
    weights = learner.learn(table, np.ones(70))
    assert_allclose(weights, least_squares(anchor, 0.3, table, np.ones(70))[0], rtol=0, atol=1e-12)
    assert_array_equal(learner.sums, [0, 140, 0.3])


def test_floors_keep_the_weight_of_an_idle_feature(kernels, rng):
    anchor, table, _ = lesson(9, 2, 2000, rng)
    table[:, 8] = 0
    learner = Learner(kernels, anchor, 0.3, floor=1e-3)
    weights = learner.learn(table, np.full(2000, 0.5))  # 0.5**2000 underflows
    assert np.isfinite(weights).all()
    assert learner.pivots.min() == learner.pivots[8] == 1e-3
    assert_allclose(weights[8], anchor[8], rtol=1e-12)
