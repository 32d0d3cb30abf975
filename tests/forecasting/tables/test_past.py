"""Covariates that are known only up to now."""

import numpy as np
import pandas as pd
import pytest
from echocast import Forecaster
from echocast.forecasting import future
from echocast.forecasting.tables.columns import Columns
from echocast.forecasting.updating import updates
from numpy.testing import assert_array_equal

KEY = ()


def weather(rows=40, known=40):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=rows),
            "heat": random.normal(20, 3, rows),
            "sales": np.where(np.arange(rows) < known, random.normal(100, 5, rows), np.nan),
            "price": random.normal(5, 1, rows),
            "sky": np.resize(["clear", "rain"], rows),
        }
    )


def fit(table, exog=("price",), past=("heat", "sky")):
    return Forecaster().fit(table, exog=exog, past=past)._fitted


@pytest.fixture
def update():
    """The track after an update."""
    return lambda fitted, rows: updates.take(fitted, rows, False, False, None)[0].series[KEY].track


def test_past_columns_come_last_and_have_no_other_role():
    fitted = fit(table := weather())
    columns = fitted.reading.columns
    assert (columns.targets, columns.series, columns.covariates) == (("sales",), (), ["price"])
    assert columns.past == (("heat", "number"), ("sky", ["clear", "rain"]))
    assert (columns.width, columns.past_width) == (4, 3)
    expected = np.column_stack([table.price, table.heat, table.sky == "clear", table.sky == "rain"])
    assert_array_equal(fitted.series[KEY].track.covariates, expected)


def test_columns_of_an_old_pickle_have_no_past():
    columns = Columns("date", ("sales",), (), (("price", "number"),), False)
    del vars(columns)["past"]
    assert (columns.past, columns.width, columns.past_width) == ((), 1, 0)


def test_a_blank_is_missing_except_in_a_flag():
    table = weather().assign(heat=np.resize([3, np.nan, np.nan, 5], 40), storm=1.0)
    table["frost"] = np.resize([True, None, False], 40)
    table.loc[1, ["sky", "storm"]] = None
    track = fit(table, (), ("heat", "sky", "frost", "storm")).series[KEY].track
    assert_array_equal(track.covariates[:2, :], [[3, 1, 0, 1, 1], [*[np.nan] * 4, 0]])


def test_last_rows_are_a_plan_only_with_exog():
    table = weather(45)
    planned = fit(table).series[KEY].track
    assert (planned.end, planned.stop) == (40, 45)
    assert np.isnan(planned.covariates[40:, 1:]).all()
    gaps = fit(table.drop(columns="price"), exog=()).series[KEY].track
    assert gaps.end == 45
    assert_array_equal(gaps.covariates[:, 0], table.heat)


@pytest.mark.parametrize("columns", [None, ["date", "price"], ["price", "sky"], list(weather())])
def test_the_future_of_past_columns_is_unknown(columns):
    fitted = fit(table := weather(45))
    (known,) = future.covariates(fitted, columns and table[40:][columns], [KEY], 5)
    assert_array_equal(known, np.column_stack([table.price[40:], np.full((5, 3), np.nan)]))


def test_only_past_columns_take_no_future():
    fitted = fit(weather(), exog=())
    assert_array_equal(future.covariates(fitted, None, [KEY], 5), np.full((1, 5, 3), np.nan))
    with pytest.raises(ValueError, match=r"only the past covariates \['heat', 'sky'\].*Leave"):
        future.covariates(fitted, weather(45), [KEY], 5)


def test_an_update_needs_them_unless_it_is_a_plan(update):
    table = weather(45, 42)
    fitted, without = fit(table[:40]), table.drop(columns=["heat", "sky"])
    with pytest.raises(ValueError, match="no past column 'heat'"):
        update(fitted, without[40:])
    assert (update(fitted, without[42:]).stop, update(fitted, table[40:]).end) == (45, 42)
    assert_array_equal(
        update(fitted, table[40:]).covariates, fit(table).series[KEY].track.covariates
    )


def test_a_guess_in_a_plan_does_not_become_known(update):
    table = weather(45)
    track = update(fit(table), table[41:42].assign(sales=99.0, heat=np.nan))
    assert track.end == 42
    assert np.isnan(track.covariates[40:, 1]).all()


@pytest.mark.parametrize(
    ("past", "message"),
    [
        (["haet"], "no past column 'haet'. Did you mean 'heat'"),
        (["price"], "'price' is in both exog and past"),
        (["sky", "empty"], "'empty' has no values. Leave it out of past"),
    ],
)
def test_wrong_past_columns(past, message):
    with pytest.raises(ValueError, match=message):
        fit(weather().assign(empty=np.nan), past=past)
