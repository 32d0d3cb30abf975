"""Forecaster: from a table to dated forecasts, updates, files and backtests."""

import copy
import io
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
from echocast import Forecaster, NotTrainedError, load
from echocast.plots import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from support import run_python

matplotlib.use("Agg")


def hourly(rows=600, seed=0, noise=0.3, start="2024-01-01", **zone):
    times = pd.date_range(start, periods=rows, freq="h", **zone)
    shape = 10 + 3 * np.sin(times.hour.to_numpy() * np.pi / 12)
    return pd.DataFrame(
        {"t": times, "y": shape + np.random.default_rng(seed).normal(0, noise, rows)}
    )


def two_series():
    big, small = hourly(300, 1), hourly(260, 2)
    return big.assign(id="A", y=1000 * big.y), small.assign(id="B")


@pytest.fixture(scope="module")
def fitted():
    return Forecaster().fit(hourly())


def test_the_result_has_times_bounds_and_the_prefix_property(fitted):
    long = fitted.predict(500)
    assert list(long) == ["t", "y", "y_lo_80", "y_hi_80", "y_lo_95", "y_hi_95"]
    assert long.t.tolist() == hourly(1100).t[600:].tolist()
    assert (np.diff(long[["y_lo_95", "y_lo_80", "y", "y_hi_80", "y_hi_95"]]) > 0).all()
    assert np.abs(long.y - hourly(1100, noise=0).y[600:].to_numpy()).mean() < 0.15
    for horizon in 1, 2, 50:
        assert_frame_equal(fitted.predict(horizon), long[:horizon])
    assert list(fitted.predict(1, level=None)) == ["t", "y"]
    assert list(fitted.predict(1, level=99.5))[2:] == ["y_lo_99.5", "y_hi_99.5"]


@pytest.mark.parametrize("frequency", [None, "D", "h", "MS"])
def test_a_ramp_goes_on_from_the_last_row(frequency):
    index = frequency and pd.date_range("2001-01-01", periods=144, freq=frequency)
    ramp = pd.Series(np.arange(144) % 7, index)
    assert_allclose(Forecaster().fit(ramp).predict(5).value, [4, 5, 6, 0, 1], atol=0.02)


def test_trend_and_multiplicative_season():
    months = np.arange(144)
    values = 100 * 1.01**months * (1 + 0.3 * np.sin(months * np.pi / 6))
    series = pd.Series(values, pd.period_range("2000-01", periods=144, freq="M"))
    assert_allclose(Forecaster().fit(series[:120]).predict(24).value, values[120:], rtol=0.01)


def test_counts_stay_non_negative_until_the_data_do_not(rng):
    model = Forecaster().fit(pd.Series(rng.poisson(0.3, 300)))
    assert model.predict(30).drop(columns="time").min().min() == 0
    assert model.update(pd.Series([-5.0] * 30)).predict(1).value_lo_95[0] < 0


def test_units_do_not_matter_and_a_constant_stays():
    table = hourly(200).assign(big=lambda t: 1e50 * t.y, flat=7.0, zero=0)
    result = Forecaster().fit(table).predict(30)
    assert_allclose(result.big, 1e50 * result.y, rtol=1e-6)
    assert_allclose(result[["flat", "flat_lo_95", "zero_hi_95"]], [[7, 7, 0]] * 30, atol=1e-9)


def test_intervals_cover_what_they_say(rng):
    walks = pd.DataFrame(rng.normal(size=(220, 150)).cumsum(axis=0))
    result = Forecaster().backtest(walks, 20, windows=1, target=list(walks))
    assert result.summary.coverage_80.mean() == pytest.approx(80, abs=8)
    assert result.summary.coverage_95.mean() == pytest.approx(95, abs=4)


def test_a_covariate_acts_at_its_own_time(rng):
    x, y = np.append(rng.normal(size=400), np.zeros(20)), np.zeros(420)
    for t in range(1, 420):
        y[t] = 0.5 * y[t - 1] + 2 * x[t]
    model = Forecaster().fit(pd.DataFrame({"t": range(420), "x": x, "y": y}), exog="x")
    future = pd.DataFrame({"t": range(410, 440), "x": np.eye(30)[15]})
    expected = [0] * 5 + [2, 1, 0.5]
    assert_allclose(model.predict(8, future[::-1]).y, expected, atol=0.1)
    assert_allclose(model.predict(8, future[["x"]][10:]).y, expected, atol=0.1)
    with pytest.raises(ValueError, match="lacks covariates for 1 of the 21 steps, first at 440"):
        model.predict(21, future)
    with pytest.raises(ValueError, match=r"covariates \['x'\]"):
        model.predict(1)


def test_boolean_and_categorical_covariates(rng):
    table = hourly(630, noise=0.05)
    table["sale"], table["sky"] = rng.random(630) < 0.2, rng.choice(["sun", "rain", "fog"], 630)
    table["y"] += 4 * table.sale + table.sky.map({"sun": 2, "rain": -1, "fog": 0})
    model = Forecaster().fit(table[:600], exog=["sale", "sky"])
    assert np.abs(model.predict(30, table).y - table.y[600:].to_numpy()).mean() < 0.2
    with pytest.warns(UserWarning, match="category 'hail'"):
        model.predict(1, table.assign(sky="hail"))


def test_series_that_are_not_pooled_do_not_leak_into_each_other():
    a, b = two_series()
    alone = Forecaster().fit(b, series="id").predict(30)
    for table in pd.concat([a, b]), pd.concat([b, a]).sample(frac=1, random_state=0):
        together = Forecaster(pool=False).fit(table).predict(30)
        assert list(together)[:2] == ["id", "t"]
        assert_frame_equal(together[together.id == "B"].reset_index(drop=True), alone)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 9])
def test_a_short_series_gets_a_simple_forecast_and_is_named(rows):
    table = pd.concat([two_series()[0], hourly(rows, noise=0).assign(id="new")])
    with pytest.warns(UserWarning, match="'new': too short"):
        model = Forecaster().fit(table)
    assert model.summary().method.tolist() == ["networks", "simple"]
    new = model.predict(3)[3:]
    assert new.t.tolist() == hourly(rows + 3).t[rows:].tolist()
    assert_allclose(new.y, table.y.iloc[-1], rtol=0.15)
    assert (new.y_hi_80 > new.y).all()


def test_gaps_are_bridged_counted_and_left_out(fitted):
    table = hourly()
    table.loc[[5, 599], "y"] = np.nan
    model = Forecaster().fit(table.drop(index=range(400, 450)))
    assert model.gaps == model.summary().gaps[0] == 52
    assert model.predict(1).t[0] == fitted.predict(1).t[0]
    assert_allclose(model.predict(48).y, fitted.predict(48).y, atol=0.25)
    model.update(hourly(700)[660:])
    assert model.gaps == 112
    assert_allclose(model.predict(24).y, hourly(724, noise=0).y[700:], atol=0.35)


def test_updates_in_any_parts_agree_and_move_the_origin(fitted):
    table = hourly(640)
    table.loc[[610, 611, 639], "y"] = np.nan
    whole, single = (copy.copy(fitted).update(table[:0]) for _ in range(2))
    whole.update(table[600:])
    for row in range(600, 640):
        single.update(table[row : row + 1])
    assert whole.predict(1).t[0] == hourly(641).t[640]
    assert_frame_equal(whole.predict(30), single.predict(30))


def test_a_refit_starts_afresh(fitted):
    model = Forecaster().fit(hourly(100, 5), season=5).fit(hourly())
    assert_frame_equal(model.predict(9), fitted.predict(9))


def test_a_bad_update_changes_nothing():
    a, b = two_series()
    model = Forecaster().fit(pd.concat([a[:250], b[:250]]))
    before = model.predict(3)
    for rows, message in [
        (b[249:].assign(y=9), "2024-01-11 09:00:00 of series 'B' on row 249 has 9"),
        (pd.concat([b[250:], b[255:256]]), "is repeated, on row 255"),
        (b[250:].assign(id="b"), "'b' differs from 'B' only by case"),
        (b[250:].assign(t=lambda t: t.t + pd.Timedelta("30min")), "off the frequency"),
        (b[250:].assign(y=np.inf), "inf"),
        (b[259:].assign(t=pd.Timestamp("2204-01-01")), "Check its year"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update(pd.concat([a[250:], rows]))
        assert_frame_equal(model.predict(3), before)


@pytest.mark.parametrize("start", ["2024-02-20", "2024-09-17"])
def test_clock_changes(start):
    table = hourly(1200, noise=0.02, start=start, tz="Europe/Berlin")
    result = Forecaster().fit(table[:940]).predict(260)
    assert result.t.dtype == table.t.dt.as_unit("us").dtype
    assert result.t.tolist() == table.t[940:].tolist()
    assert np.abs(result.y - table.y[940:].to_numpy()).mean() < 0.2  # an hour off gives 0.5

    naive = table.assign(t=table.t.dt.tz_localize(None))
    expected = Forecaster().fit(table).predict(5)
    for other in naive, table.assign(t=table.t.dt.tz_convert("UTC")):
        assert_frame_equal(Forecaster(timezone="Europe/Berlin").fit(other).predict(5), expected)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    "frequency",
    [
        "250ms",
        "15min",
        "6h",
        "D",
        "B",
        "W-SAT",
        "2W",
        "28D",
        "MS",
        "ME",
        "BME",
        "QS",
        "QE",
        "YE",
        "bh",
        "13W",
    ],
)
def test_frequencies_are_found_despite_absent_rows(frequency, zone, rng):
    times = pd.date_range("1990-02-01", periods=70, freq=frequency, tz=zone)
    series = pd.Series(rng.normal(size=70), times)[:60].drop(times[[3, 20, 21, 58]])
    model = Forecaster().fit(series)
    assert model.predict(10).time.tolist() == times[60:].tolist()
    assert model.gaps == 4


def retail(rows, rng, level=100):
    days = pd.date_range("2022-01-03", periods=rows)
    return pd.Series(rng.poisson(level * np.where(days.day_of_week > 4, 1.4, 0.9)), days)


def test_a_sparse_series_takes_the_frequency_of_the_others(rng):
    dense = retail(200, rng).rename_axis("day").reset_index(name="y")
    sparse = [dense.sample(rows, random_state=rows).assign(id=rows) for rows in range(18, 30)]
    with pytest.warns(UserWarning, match="too short"):
        model = Forecaster().fit(pd.concat([dense.assign(id=0), *sparse]))
    assert set(model.summary().frequency) == {"every day"}


def test_one_odd_row_does_not_change_the_calendar(rng):
    days = pd.bdate_range("2024-01-01", periods=200).union([pd.Timestamp("2024-03-02")])
    with pytest.warns(UserWarning, match=r"1 row\(s\) are outside the usual week"):
        model = Forecaster().fit(pd.Series(rng.normal(size=201), days))
    assert model.predict(10).time.dt.day_of_week.max() == 4
    fridays = pd.date_range("2024-01-05", periods=40, freq="7D") - pd.to_timedelta(
        np.eye(40)[-1], "D"
    )
    assert (
        Forecaster().fit(pd.Series(rng.normal(size=40), fridays)).predict(1).time[0].day_of_week
        == 4
    )


def test_times_in_several_columns_and_ids_that_are_numbers():
    table = hourly(100)
    expected = Forecaster().fit(table).predict(2)
    for parts in [
        {"Date": table.t.dt.strftime("%Y-%m-%d"), "Time": table.t.dt.strftime("%H:%M")},
        {name: getattr(table.t.dt, name) for name in ("year", "month", "day", "hour")},
    ]:
        result = Forecaster().fit(pd.DataFrame(parts | {"y": table.y})).predict(2)
        assert_frame_equal(result.set_axis(list(expected), axis=1), expected)
    stores = pd.concat([table.assign(store=s, item=i) for s in (1, 2) for i in (7, 8)])
    assert Forecaster().fit(stores).columns.series == ("store", "item")
    years = Forecaster().fit(pd.Series(table.y.to_numpy()[:30], range(1990, 2020)))
    assert years.predict(1).time[0] == 2020


@pytest.mark.parametrize("level", [200, 0])
def test_updates_follow_a_change_of_level(level, rng):
    model = Forecaster().fit(retail(700, rng)).update(retail(742, rng, level)[700:])
    assert model.predict(28).value.mean() == pytest.approx(1.04 * level, abs=22)


@pytest.mark.parametrize("rows", [18, 24, 25])
def test_a_season_is_used_after_little_more_than_one_cycle(rows, rng):
    months = pd.date_range("2020-01-01", periods=rows + 12, freq="MS")
    clean = 100 + 30 * np.sin(np.arange(rows + 12) * np.pi / 6)
    result = (
        Forecaster().fit(pd.Series(clean + rng.normal(0, 3, rows + 12), months)[:rows]).predict(12)
    )
    assert np.abs(result.value - clean[rows:]).mean() < 6


def test_a_mistyped_last_value_is_left_out(rng):
    series = retail(300, rng)
    series.iloc[-1] = 99_999
    with pytest.warns(UserWarning, match="far beyond all the others"):
        assert Forecaster().fit(series).predict(28).value.mean() == pytest.approx(104, abs=5)


def test_intermittent_demand_is_forecast_at_its_mean(rng):
    demand = pd.DataFrame(rng.poisson(4, (400, 8)) * (rng.random((400, 8)) < 0.15))
    assert Forecaster().fit(demand).predict(28, level=None).iloc[
        :, 1:
    ].mean().mean() == pytest.approx(0.6, rel=0.25)


def test_covariates_that_begin_late_or_are_mostly_blank(rng):
    table = pd.DataFrame({"t": range(500), "x": rng.normal(size=500)})
    table["holiday"] = np.where(rng.random(500) < 0.1, "feast", None)
    table["y"] = 100 + 20 * table.x - 30 * table.holiday.notna() + rng.normal(size=500)
    table.loc[:329, "x"] = np.nan
    result = Forecaster().fit(table[:472], target="y", exog=["x", "holiday"]).predict(28, table)
    assert np.abs(result.y - table.y[472:].to_numpy()).mean() < 2


def test_a_wobbly_clock_and_a_stepped_counter(rng):
    table = hourly(100)
    table["t"] += pd.to_timedelta(np.append(rng.integers(-40, 40, 99), 0), "s")
    assert Forecaster().fit(table).predict(1).t[0] == hourly(101).t[100]
    counted = table.assign(t=range(5, 505, 5)).drop(index=7)
    assert Forecaster().fit(counted).predict(2).t.tolist() == [505, 510]


@pytest.mark.parametrize(
    ("periods", "rows"), [([], 300), ([12], 72), ([17], 200), ([24, 168], 900)]
)
def test_seasons_of_a_counter_are_found(periods, rows, rng):
    time = np.arange(rows)
    values = 0.02 * time + rng.normal(size=rows).cumsum() / 5
    values += sum(rng.normal(size=period)[time % period] for period in periods)
    assert Forecaster().fit(pd.Series(values)).summary().seasons[0] == periods


def test_saved_and_pickled_forecasters_go_on_identically(tmp_path, rng):
    table = pd.concat(
        [hourly(230, tz="Asia/Kolkata").assign(id=at, y=rng.random(230)) for at in (1, 2)]
    )
    table["kind"] = rng.choice(["a", "b"], 460)
    model = Forecaster(seed=3).fit(table.query("index < 200"), exog="kind", series="id")
    model.update(table.query("200 <= index < 205")).save(tmp_path / "model")
    others = load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)
    expected = model.update(table.query("207 <= index < 220")).predict(10, table)
    for other in others:
        other.update(table.query("207 <= index < 220"))
        assert_frame_equal(other.predict(10, table), expected, check_exact=True)
        assert_frame_equal(other.summary(), model.summary())
    script = "import echocast, sys; print(echocast.load(sys.argv[1]))"
    assert "seed=3), ['y'] in 2 series" in run_python(script, tmp_path / "model")
    assert repr(copy.copy(Forecaster(season=7))) == "<Forecaster(season=(7.0,)), not fitted>"


def test_threads_and_executors_change_nothing():
    table = pd.concat([hourly(600, seed).assign(id=seed) for seed in range(2)])
    expected = Forecaster(n_threads=1).fit(table).predict(5)
    assert_frame_equal(Forecaster(n_threads=3).fit(table).predict(5), expected, check_exact=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        remote = Forecaster().fit(table, executor=executor)
    assert_frame_equal(remote.predict(5), expected, check_exact=True)


@pytest.mark.parametrize("refit", [True, False])
def test_a_backtest_never_looks_ahead(refit):
    table = hourly(300)
    result = Forecaster().backtest(table, 12, windows=3, step=20, refit=refit)
    rows = result.forecasts
    assert rows.origin.unique().tolist() == table.t[[247, 267, 287]].tolist()
    assert_frame_equal(
        rows[:12][list(expected := Forecaster().fit(table[:248]).predict(12))], expected
    )
    assert rows.y_actual[24:].tolist() == table.y[288:].tolist()
    assert rows.y_naive[24:].tolist() == table.y[264:276].tolist()
    spoiled = table.assign(y=table.y.where(table.index < 268, -1e6))
    again = Forecaster().backtest(spoiled, 12, windows=3, step=20, refit=refit).forecasts
    assert_frame_equal(again[:24].drop(columns="y_actual"), rows[:24].drop(columns="y_actual"))
    assert result.by_horizon.mae[3] == pytest.approx((rows.y - rows.y_actual).abs()[3::12].mean())
    assert result.summary.mae[0] < result.summary.naive_mae[0]


def test_plots_keep_names_as_text():
    table = pd.concat(two_series()).rename(columns={"y": r"$\bad{$"}).replace("A", r"$\worse{$")
    model = Forecaster().fit(table)
    figures = model.plot(24), model.plot(1, series="B"), model.backtest(table, 5, 2).plot("B")
    assert [len(figure.axes) for figure in figures] == [2, 1, 3]
    for figure in figures:
        figure.savefig(io.BytesIO())
    pyplot().close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: Forecaster(sesaon=3), "Did you mean 'season'"),
        (lambda t: Forecaster(timezone="Mars"), "timezone='Mars' is unknown"),
        (lambda t: Forecaster().predict(1), "not fitted"),
        (lambda t: Forecaster().fit(t.y.to_numpy()), "DataFrame or Series"),
        (lambda t: Forecaster().fit(t[:0]), "no rows"),
        (lambda t: Forecaster().fit(t[:1]), "at least two rows"),
        (lambda t: Forecaster().fit(t, target="yy"), "no target column 'yy'. Did you mean 'y'"),
        (lambda t: Forecaster().fit(t, target="y", exog="y"), "named twice"),
        (lambda t: Forecaster().fit(t.assign(y=np.nan), target="y"), "has no values"),
        (lambda t: Forecaster().fit(t.assign(y="a")), "No column of numbers"),
        (lambda t: Forecaster().fit(pd.concat([t, t[7:8]])), "07:00:00 is repeated, on row 7"),
        (lambda t: Forecaster().fit(pd.concat([t, t])), "name their id column"),
        (lambda t: Forecaster().fit(t).predict(0), "horizon must be at least 1"),
        (lambda t: Forecaster().fit(t).predict(1, level=0.8), "percentage"),
        (lambda t: Forecaster().fit(t).predict(1, t), "no covariates"),
        (lambda t: Forecaster().backtest(t, 30), "fewer or shorter windows"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises((ValueError, TypeError, NotTrainedError), match=message):
        call(hourly(60))
