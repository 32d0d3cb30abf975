"""ESNRegressor and ESNClassifier on sequences of unequal length."""

import enum
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from echocast import DivergenceError
from echocast._engine.series import Series, Shape
from echocast._fit.dataset import measure
from echocast._fit.sequences import classification, lanes, scaling
from echocast._fit.sequences.left_out import LeftOut
from echocast.sklearn import ESNClassifier, ESNRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import dense, reference_states, svd_ridge

LENGTHS = st.lists(st.sampled_from([1, 2, 7, 8, 9, 30]), min_size=2, max_size=70)
FIXED = {"N_units": 9, "sigma_in": 0.4, "leak_rate": 0.6, "tikh": 0.01}
Colour = enum.Enum("Colour", ["RED", "GREEN", "BLUE"])


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(lanes, "_WINDOW_VALUES", 0)
    monkeypatch.setattr(lanes, "_FEWEST_ROWS", 70)


def noise(lengths, columns=2, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(3, 2, (length, columns)) for length in lengths]


def labelled(count, seed=0, rows=40, step=0.45):
    """Noise whose autocorrelation depends on the class."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 3
    X = [rng.normal(size=(rng.integers(rows, 2 * rows), 2)) for _ in y]
    return [lfilter([1], [1, step * (1 - k)], x, axis=0) for x, k in zip(X, y, strict=True)], y


def filtered(count, seed=0, rows=30, pole=0.6):
    X, _ = labelled(count, seed, rows, step=0)
    return X, [lfilter([1], [1, -pole], x[:, 0]) for x in X]


def as_objects(items):
    return np.fromiter(items, object)


def as_series(X):
    return Series(X, Shape(batched=True, flat=False))


def reference_features(network, X):
    """[r, u] of each sequence, a step at a time."""
    (W, Win, bias, leak_rate), rows = network.dynamics, np.concatenate(X)
    inputs = [(x - rows.mean(axis=0)) / rows.std(axis=0) for x in X]
    return [np.hstack([reference_states(dense(W), Win, bias, leak_rate, u), u]) for u in inputs]


def with_ones(rows):
    return np.column_stack([rows, np.ones(len(rows))])


@settings(max_examples=20)
@given(LENGTHS, st.sampled_from([0, 3, 50]))
def test_the_regressor_equals_the_reference(small_windows, lengths, washout):
    X, y = noise(lengths), noise(lengths, 3, seed=1)
    model = ESNRegressor(**FIXED, N_wash=washout).fit(X, y)
    features = [with_ones(each) for each in reference_features(model._model.network, X)]
    is_fitted = np.concatenate([np.arange(n) >= min(washout, n // 4) for n in lengths])
    mean = np.concatenate(y).mean(axis=0)
    weights = svd_ridge(np.vstack(features)[is_fitted], np.vstack(y)[is_fitted] - mean, 0.01)
    for found, each in zip(model.predict(X), features, strict=True):
        assert_allclose(found, each @ weights + mean, atol=1e-8)


@settings(max_examples=20)
@given(LENGTHS, st.sampled_from([5, 30, 400]))
def test_the_classifier_equals_the_reference(small_windows, monkeypatch, lengths, sampled):
    monkeypatch.setattr(classification, "_MOST_SEQUENCES", sampled)
    X, y = noise([*lengths, 5]), np.arange(len(lengths) + 1) % 3
    model = ESNClassifier(**FIXED).fit(X, y)
    features = reference_features(model._labeller.network, X)
    table = np.array([[*each[-1], *each.mean(axis=0), *each.std(axis=0)] for each in features])
    sample = table[np.argsort(y, kind="stable")]
    sample = sample[np.linspace(0, len(y) - 1, min(len(y), sampled)).round().astype(int)]
    scale = np.maximum(sample.std(axis=0), 1e-4) * table.shape[1] ** 0.5
    rows = with_ones((table - sample.mean(axis=0)) / scale)
    expected, found = rows @ svd_ridge(rows, np.eye(3)[y], 0.01), model.decision_function(X)
    assert_allclose(found / found.std(), expected / expected.std(), atol=1e-6)


@settings(max_examples=10)
@given(LENGTHS, st.sampled_from([1, 2, 70]), st.sampled_from([1, 20]))
def test_a_result_does_not_depend_on_the_other_sequences(small_windows, lengths, columns, units):
    X = noise([*lengths, 300], columns)
    given = FIXED | {"N_units": units, "readout_input": units > 1}
    regressor = ESNRegressor(**given).fit(X, noise([*lengths, 300], 1))
    classifier = ESNClassifier(**given).fit(X, np.arange(len(X)) % 3)
    for call in regressor.predict, classifier.decision_function:
        together, backwards = call([*X, 1000 * X[0]]), call(X[::-1])[::-1]
        for at in 0, 1, len(X) - 1:
            assert_array_equal(together[at], call([X[at]])[0])
            assert_array_equal(together[at], backwards[at])


def test_threads_change_nothing():
    for kind, (X, y) in (ESNRegressor, filtered(70)), (ESNClassifier, labelled(70)):
        one, three = (kind(40, n_threads=count).fit(X, y) for count in (1, 3))
        call = "predict" if kind is ESNRegressor else "predict_proba"
        assert_array_equal(*(np.hstack(getattr(each, call)(X)) for each in (one, three)))


def test_left_out_predictions_equal_refits(rng):
    X, Y = rng.normal(size=(140, 30)) / 5, rng.normal(size=(140, 2))
    found = LeftOut(X, Y, 2).predictions(0.1)
    for at in 0, 127, 139:
        weights = svd_ridge(np.delete(X, at, 0), np.delete(Y, at, 0), 0.1)
        assert_allclose(found[at], X[at] @ weights, atol=1e-9)


@pytest.mark.parametrize("size", [1e-190, 1, 1e190])
def test_chunks_measure_as_the_whole(monkeypatch, size):
    monkeypatch.setattr(scaling, "_CHUNK_VALUES", 40)
    X = [size * x * [1, 0, 0, 0] + [0, 0, 7, at] for at, x in enumerate(noise([3, 50, 1, 22], 4))]
    series = as_series(X)
    assert_allclose(scaling.measure_all(series), measure(series, series.lengths), rtol=1e-12)


def test_every_container_gives_the_same_numbers():
    X = np.random.default_rng(0).integers(0, 99, (12, 20, 1))
    y, labels = X[..., 0].cumsum(axis=1), np.arange(12) % 2
    rows = ESNRegressor(9).fit(X, y).predict(X)
    odds = ESNClassifier(9).fit(X, labels).decision_function(X)
    assert (rows.shape, odds.shape) == ((12, 20), (12,))
    assert ESNRegressor(9).fit(X, y[..., None]).predict(X).shape == (12, 20, 1)
    forms = list, tuple, as_objects, np.ndarray.tolist, np.asfortranarray, np.float32
    for form in *forms, lambda x: pd.Series(list(x)), lambda x: as_objects(x.reshape(12, 20)):
        assert_allclose(ESNRegressor(9).fit(form(X), form(y)).predict(form(X)), rows)
        assert_allclose(ESNClassifier(9).fit(form(X), labels).decision_function(form(X)), odds)
    for flat in X[..., 0], list(X[..., 0]), pd.DataFrame(X[..., 0]):
        assert_allclose(ESNClassifier(9).fit(flat, labels).decision_function(X), odds)
        assert_allclose(ESNClassifier(9).fit(X, labels).decision_function(flat), odds)


def test_tables_are_read_by_name():
    X, y = labelled(12)
    tables = [pd.DataFrame(x, columns=["a", "b"]) for x in X]
    model = ESNClassifier(9).fit(tables, y)
    swapped = [table[["b", "a"]] for table in tables]
    assert_array_equal(model.predict_proba(swapped), model.predict_proba(X))
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_units_and_constant_columns_change_nothing():
    X, y = labelled(30)
    X = [x * [1, 0] for x in X]
    moved = [1e6 + 1e4 * x for x in X]
    found = ESNClassifier(20).fit(moved, y).predict_proba(moved)
    assert_allclose(found, ESNClassifier(20).fit(X, y).predict_proba(X), atol=1e-6)


def test_the_regressor_learns_the_first_rows_too():
    model, (X, y) = ESNRegressor().fit(*filtered(60)), filtered(20, seed=1)
    assert model.score(X, y) > 0.99
    assert model.score([x[:3] for x in X], [each[:3] for each in y]) > 0.99
    assert model.score(X, y, np.arange(20) == 4) == pytest.approx(model.score(X[4], y[4]))
    assert_array_equal(model.predict(X[0]), model.predict(X)[0])


def test_slow_sequences_get_a_leak():
    model = ESNRegressor(20).fit(*filtered(40, rows=200, pole=0.99))
    assert model.leak_rate_ < 0.3
    assert model.score(*filtered(5, 1, 200, 0.99)) > 0.95


def test_a_refit_forgets_the_kind_of_data():
    (X, y), model = filtered(9), ESNRegressor(9)
    for data in (X, y), (X[0], y[0]), (X, y):
        assert_array_equal(model.fit(*data).predict(X[1]), clone(model).fit(*data).predict(X[1]))


@pytest.mark.parametrize("count", [150, 1500])
def test_probabilities_are_calibrated(count):
    model = ESNClassifier(30).fit(*labelled(count, rows=15, step=0.3))
    X, y = labelled(900, seed=1, rows=15, step=0.3)
    chances = model.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances.argmax(axis=1), model.predict(X))
    assert 0.55 < model.score(X, y) == pytest.approx(chances.max(axis=1).mean(), abs=0.07)


def test_labels_that_mean_nothing_give_the_share_of_each_class():
    model = ESNClassifier(30).fit(noise([20] * 200), np.arange(200) % 5 == 0)
    assert_allclose(model.predict_proba(noise([20] * 99, seed=1)).mean(0), [0.8, 0.2], atol=0.05)


def test_an_event_long_before_the_end_gets_a_leak():
    def events(seed):
        X, y = np.array(noise([400] * 40, 1, seed)), np.arange(40) % 2
        X[:, 100:140, 0] += 6 * y[:, None] - 3
        X[:, 200:240, 0] -= 6 * y[:, None] - 3
        return X, y

    model = ESNClassifier(30).fit(*events(0))
    assert model.leak_rate_ < 0.1
    assert model.score(*events(1)) > 0.95


@pytest.mark.parametrize(
    "names",
    [
        ["b", "c", "a"],
        [-5, 10**12, 0],
        [2.0, 1.0, 7.0],
        list(Colour),
        as_objects([(1, 2), "a", 3]),
        np.array(["2024", "2021", "2022"], "M8[D]"),
    ],
)
def test_labels_of_any_type(names):
    X, y = labelled(30, step=0.9)
    labels = np.asarray(names)[y]
    model = ESNClassifier(20).fit(X, labels)
    assert_array_equal(model.predict(X), labels)
    assert model.score(X, labels) == 1


@pytest.mark.parametrize(("kind", "make"), [(ESNRegressor, filtered), (ESNClassifier, labelled)])
def test_in_scikit_learns_tools(kind, make):
    (X, y), name = make(60), kind.__name__.lower()
    pipeline = make_pipeline(FunctionTransformer(lambda X: [2 * x for x in X]), kind(20))
    assert cross_val_score(pipeline, as_objects(X), y, cv=2).min() > 0.6
    grid = {f"{name}__tikh": [1e6, 0.1]}
    searches = [GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs).fit(X, y) for jobs in (1, 2)]
    assert searches[0].best_params_ == {f"{name}__tikh": 0.1}
    assert_array_equal(*(each.cv_results_["mean_test_score"] for each in searches))
    model = searches[1].best_estimator_[-1]
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(np.hstack(copy.predict(X)), np.hstack(model.predict(X)))


@pytest.mark.resources
@pytest.mark.parametrize("shape", [(2, 50_000, 1), (4000, 25, 1)])
def test_the_states_are_never_all_held(shape, rng):
    X = rng.normal(size=shape)
    tracemalloc.start()
    ESNRegressor(leak_rate=1).fit(X, X).predict(X)
    ESNClassifier(leak_rate=1, sigma_in=1).fit(X, np.arange(len(X)) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6  # the states would take 80 MB


def test_inputs_far_from_the_fit_name_their_sequence():
    X, y = filtered(9)
    X, far = [1e-150 * x for x in X], [1e-150 * x for x in X]
    far[4][20] = 1e199
    with pytest.raises(DivergenceError, match="member 4 at step 20"):
        ESNRegressor(9).fit(X, y).predict(far)
    with pytest.raises(ValueError, match=r"X\[4\] reaches 1e\+199"):
        ESNClassifier(9).fit(X, np.arange(9) % 2).predict(far)


A, B = noise([5, 8])


@pytest.mark.parametrize("kind", [ESNRegressor, ESNClassifier])
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([A, B[:0]], r"X\[1\] has shape \(0, 2\). Give a sequence with at least one row"),
        ([A, B * [1, np.nan]], r"X\[1\] has NaN at row 0, column 1"),
        ([A, B.T], r"X\[1\] has shape \(2, 8\), but X\[0\] has 2 column.*time first"),
        ([A, B.astype(str)], r"X\[1\] must be a rectangular array of real numbers"),
        ([A, B, B], "y has 2 .* but X has 3 sequences"),
    ],
)
def test_wrong_sequences(kind, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(9).fit(X, [A, B] if kind is ESNRegressor else [0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ESNRegressor().fit([A, B], [A, A]), r"y\[1\] has 5 rows but X\[1\] has 8"),
        (lambda: ESNRegressor().fit([A, B], [0, 1]), r"y\[0\] has shape \(\)"),
        (lambda: ESNRegressor().fit([A, B], [A, B]).predict([A.T]), "the fit had 2 column"),
        (lambda: ESNClassifier().fit([A, B], [0, 1]).predict(A), r"such as \[X\] for one"),
        (lambda: ESNClassifier().fit([A, B], ["a", "a"]), "only one class, 'a'"),
        (lambda: ESNClassifier().fit([A, B], [0, np.nan]), "y holds nan"),
        (lambda: ESNClassifier().fit([A, B], ["a", np.nan]), "y holds nan"),
        (lambda: ESNClassifier().fit([A, B], ["a", pd.NA]), "y holds <NA>"),
        (lambda: ESNClassifier().fit([A, B], np.eye(2)), "one label for each sequence"),
        (lambda: ESNClassifier().fit([], []), "X is empty"),
    ],
)
def test_the_message_gives_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_column_that_was_constant_in_the_fit_is_not_read():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=40)
    waves = np.sin(np.arange(30) * (0.5 + labels[:, None]) + rng.uniform(0, 6, (40, 1)))
    X = np.stack([waves, rng.normal(0.1, 1e-16, waves.shape)], axis=2)
    model = ESNClassifier(20).fit(X, labels)
    np.testing.assert_array_equal(model.predict(X + np.array([0, 1])), labels)


def test_labels_with_a_partial_order_keep_their_classes():
    labels = np.array([frozenset([at % 3]) for at in range(30)])
    X = np.random.default_rng(0).normal(size=(30, 10, 1))
    assert len(ESNClassifier(10).fit(X, labels).classes_) == 3
