import numpy as np
import pytest
from echocast.sklearn import ESNClassifier, ESNRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

NEEDS_NO_MEMORY = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]


@pytest.fixture(scope="module")
def narma():
    u, y = np.random.default_rng(0).uniform(0, 0.5, 3000), np.zeros(3000)
    for t in range(10, 3000):
        y[t] = y[t - 1] * (0.3 + 0.05 * y[t - 10 : t].sum()) + 1.5 * u[t - 9] * u[t] + 0.1
    return u[:, None], y


@parametrize_with_checks(
    [ESNRegressor(20)],
    expected_failed_checks=lambda _: dict.fromkeys(NEEDS_NO_MEMORY, "it remembers earlier rows"),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@parametrize_with_checks([ESNClassifier(20)])
def test_the_classifiers_estimator_checks(estimator, check):
    check(estimator)


def test_it_learns_what_needs_memory(narma):
    X, y = narma
    model = ESNRegressor(200).fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > 0.9
    assert Ridge().fit(X, y).score(X, y) < 0.4


def test_predictions_are_aligned_and_go_on_from_the_fit(rng):
    X = rng.normal(size=(500, 2))
    y = np.column_stack([3 * X[:, 0], np.roll(X[:, 1], 1)])
    model = ESNRegressor(sigma_in=0.01, rho=0.5).fit(X[:400], y[:400])
    assert_allclose(model.predict(X[400:]), y[400:], atol=0.05)
    assert_array_equal(model.predict(X[400:410]), model.predict(X[400:])[:10])


@pytest.mark.parametrize("keywords", [{}, {"tikh": 1e-12}, {"leak_rate": 0.2}, {"N_units": 300}])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_first_rows_from_another_time_are_sane(lorenz, noise, keywords, rng):
    data = lorenz + noise * lorenz.std(axis=0) * rng.normal(size=lorenz.shape)
    X, y = data[:, :1], data[:, 2]
    model = ESNRegressor(**keywords).fit(X[:3000], y[:3000])
    followed = model.predict(X[3000:])
    assert np.abs(followed[:20] - y[3000:3020]).max() < y.std()
    for start in range(4000, 9000, 500):
        predictions = model.predict(X[start : start + 400])
        assert np.abs(predictions - y[start : start + 400]).max() < 4 * y.std()
        assert_allclose(predictions[-20:], followed[start - 2620 : start - 2600], atol=0.1)


def test_a_rho_without_effect_is_reported(narma):
    with pytest.warns(UserWarning, match="rho=0.5 is ignored"):
        ESNRegressor(rho=0.5, recurrent_initializer=("signed_permutation", {"gain": 0.3})).fit(
            *narma
        )


def test_in_a_pipeline_under_a_grid_search(narma):
    pipeline = make_pipeline(MinMaxScaler(), ESNRegressor(50))
    search = GridSearchCV(pipeline, {"esnregressor__rho": [0.0, 0.9]}, cv=TimeSeriesSplit(3))
    assert clone(search).fit(*narma).best_params_ == {"esnregressor__rho": 0.9}
    with pytest.raises(ValueError, match="leak_rate must be"):
        ESNRegressor(leak_rate=2).fit(*narma)
