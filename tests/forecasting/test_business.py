"""What businesses' series do: events, structure, covariates, pooling and distributions."""

import numpy as np
import pandas as pd
import pytest
from echocast import Forecaster, NotTrainedError
from echocast._cli.arguments import main
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

cases = pytest.mark.parametrize
BOUNDS = ["y_lo_95", "y_lo_80", "y", "y_hi_80", "y_hi_95"]
# They fall on no fixed date or weekday, so only being told of them can help.
FAIRS = pd.to_datetime(
    ["2021-03-10", "2021-08-21", "2022-01-17", "2022-06-02", "2022-10-25", "2023-02-12"]
).append(pd.to_datetime(["2023-07-07", "2023-11-29", "2024-05-14"]))


def days(count, end="2024-06-30"):
    return pd.date_range(end=end, periods=count)


def usual(times):
    """Near 100, and higher at weekends."""
    return np.where(times.day_of_week > 4, 120.0, 95.0)


def table_of(times, values, noise=0.02, seed=0, **columns):
    factors = 1 + noise * np.random.default_rng(seed).normal(size=len(times))
    return pd.DataFrame({"t": times, "y": values * factors, **columns})


def daily(values):
    return pd.DataFrame({"t": days(len(values)), "y": values})


def ahead(table, horizon, exog=None, **keywords):
    """The forecast of the last rows from those before them."""
    model = Forecaster(**keywords).fit(table[:-horizon], time="t", target="y", exog=exog)
    return model.predict(horizon, future=table[-horizon:].drop(columns="y") if exog else None)


def assert_follows(times, truth, horizon, rtol, exog=None, **keywords):
    """Every step is near the truth; where that is 0, within 2% of the usual level."""
    table = table_of(times, truth, **(exog or {}))
    forecast, expected = ahead(table, horizon, exog and list(exog), **keywords), truth[-horizon:]
    assert forecast.t.tolist() == times[-horizon:].tolist()
    assert_allclose(forecast.y[expected != 0], expected[expected != 0], rtol=rtol)
    assert_allclose(forecast.y[expected == 0], 0, atol=2)


def is_holiday(times, country, subdivision=None):
    calendar = pytest.importorskip("holidays").country_holidays(country, subdiv=subdivision)
    return np.array([day in calendar for day in times.date])


def autoregression(rows, memory, seed=0):
    """Its shocks have a standard deviation of 1."""
    values = np.random.default_rng(seed).normal(size=rows)
    for row in range(1, rows):
        values[row] += memory * values[row - 1]
    return values


# Events


@cases(
    ("is_due", "factor"),
    [(lambda t: t.day == 1, 3), (lambda t: t.is_month_end, 3), (lambda t: t.day == 15, 0.4)],
    ids=["first", "last", "fifteenth"],
)
def test_days_of_the_month_are_learned(is_due, factor):
    times = days(730 + 70, end="2024-04-05")
    assert_follows(times, usual(times) * np.where(is_due(times), factor, 1), 70, 0.12)


@cases(
    ("is_due", "factor", "end"),
    [
        (lambda t: (t.month == 11) & (t.day == 11), 4, "2024-11-25"),
        (
            lambda t: (t.month == 11) & (t.day_of_week == 4) & ((t.day - 1) // 7 == 3),
            3,
            "2025-12-05",
        ),
        (
            lambda t: (t.month == 5) & (t.day_of_week == 6) & ((t.day - 1) // 7 == 1),
            2,
            "2023-05-25",
        ),
        (lambda t: (t.month == 12) & (t.day == 25), 0, "2025-01-08"),
    ],
    ids=["11 November", "fourth Friday of November", "second Sunday of May", "25 December"],
)
def test_days_of_the_year_are_learned_untold(is_due, factor, end):
    times = days(5 * 365 + 28, end)
    assert_follows(times, usual(times) * np.where(is_due(times), factor, 1), 28, 0.2)


@pytest.mark.filterwarnings("ignore:.*far beyond")
@cases("seed", range(2))
def test_no_event_is_found_in_noise_or_in_one_spike(seed):
    times = days(3 * 365 + 60)
    table = table_of(times, usual(times), noise=0.1, seed=seed)
    table.loc[table.t == "2023-06-08", "y"] *= 4
    assert_allclose(ahead(table, 60).y, usual(times)[-60:], rtol=0.08)


@cases(
    ("code", "end"),
    [("DE", "2024-05-25"), ("GB-ENG", "2025-05-31"), ("US", "2024-01-20"), ("DE-BY", "2025-06-25")],
)
def test_holidays_that_move(code, end):
    times = days(4 * 365 + 60, end)
    truth = usual(times) * np.where(is_holiday(times, *code.split("-")), 1 / 3, 1)
    assert_follows(times, truth, 60, 0.15, holidays=code)


def test_a_subdivision_adds_its_own_holidays():
    """One year is too little to learn it untold."""
    times = days(300, "2025-06-25")
    table = table_of(times, usual(times) * np.where(is_holiday(times, "DE", "BY"), 1 / 3, 1))
    state, nation = (ahead(table, 14, holidays=code).set_index("t").y for code in ("DE-BY", "DE"))
    corpus_christi = "2025-06-19"
    assert state[corpus_christi] < 40 < 70 < nation[corpus_christi]


@cases("spell", [list, lambda dates: list(dates.date), lambda dates: list(dates.astype(str))])
def test_own_dates_each_with_an_effect_of_their_name(spell):
    times, strikes = days(1250, "2024-05-31"), FAIRS + pd.Timedelta(days=11)
    truth = usual(times) * np.select([times.isin(FAIRS), times.isin(strikes)], [2.5, 0.4], 1)
    assert_follows(
        times, truth, 28, 0.15, holidays={"fair": spell(FAIRS), "strike": spell(strikes)}
    )


@cases("factors", [{-1: 1.6, 0: 0.3}, {0: 2, 1: 0.6}, {-2: 1.3, -1: 1.7, 0: 0.2, 1: 0.7}], ids=str)
def test_days_around_a_holiday(factors):
    times = days(1250, "2024-05-31")
    truth = usual(times)
    for offset, factor in factors.items():
        truth[times.isin(FAIRS + pd.Timedelta(days=offset))] *= factor
    assert_follows(times, truth, 28, 0.15, holidays={"fair": list(FAIRS)})


@cases("zone", [None, "America/Chicago"])
def test_holidays_in_hourly_data_follow_the_local_day(zone):
    times = pd.date_range("2023-10-01", "2024-05-28 23:00", freq="h", tz=zone)
    shape = usual(times) * (1 + 0.4 * np.sin(times.hour.to_numpy() * np.pi / 12))
    assert_follows(
        times, shape * np.where(is_holiday(times, "US"), 0.5, 1), 72, 0.15, holidays="US"
    )


@cases(("frequency", "to_middle"), [("W-MON", 3), ("W-SUN", -3)], ids=["starts", "ends"])
def test_holidays_in_weekly_data(frequency, to_middle):
    """A week may be stamped with its first day or its last."""
    times = pd.date_range(end="2024-06-30", periods=220, freq=frequency)
    weeks = [9, 30, 47, 76, 95, 118, 141, 153, 180, 197, 214]
    truth = np.where(np.isin(np.arange(220), weeks), 180.0, 100.0)
    dates = list(times[weeks] + pd.Timedelta(days=to_middle))
    assert_follows(times, truth, 10, 0.15, holidays={"fair": dates})


def test_the_command_line_gives_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times, fairs = days(1230, "2024-05-10"), {"fair": list(FAIRS)}
    table = table_of(times, usual(times) * (1 + times.isin(FAIRS)), heat=np.arange(1230) % 11)
    table = pd.concat([table.assign(shop="a"), table[600:].assign(shop="b")])
    table.to_parquet("sales.parquet")
    pd.DataFrame({"Day": FAIRS.strftime("%d.%m.%Y"), "Name": "fair", "Remark": "x"}).to_csv(
        "fairs.csv", sep=";", index=False
    )
    for line in [
        "fit sales.parquet --past heat --holidays fairs.csv --no-pool --model m.npz",
        "sample m.npz --horizon 7 --paths 3 --seed 5 --out paths.csv",
        "fitted m.npz --out fitted.csv",
    ]:
        assert main(line.split()) == 0
    model = Forecaster(holidays=fairs, pool=False).fit(table, past="heat")
    assert_allclose(pd.read_csv("paths.csv").y, model.sample(7, 3, seed=5).y, rtol=1e-5)
    assert_allclose(pd.read_csv("fitted.csv").y, model.fitted().y, rtol=1e-5)


def test_holidays_need_dates():
    with pytest.raises(ValueError, match="needs dates"):
        Forecaster(holidays="US").fit(pd.Series(np.arange(30.0)))


@cases("code", ["XX", "Atlantis", "DE-ZZ"])
def test_an_unknown_country_is_named(code):
    pytest.importorskip("holidays")
    with pytest.raises(ValueError, match=code.split("-")[-1]):
        Forecaster(holidays=code).fit(table_of(days(60), 100))


@cases(("factor", "rows"), [(0.1, 800), (0.1, 400), (6, 800)])
def test_a_rare_flag_keeps_its_full_size(factor, rows):
    times, flag = days(rows), np.zeros(rows, bool)
    flag[np.random.default_rng(1).choice(rows - 14, rows // 100, replace=False)] = flag[-5] = True
    assert_follows(times, usual(times) * np.where(flag, factor, 1), 14, 0.15, {"flag": flag})


# Structure


@cases(("factor", "ago"), [(2, 40), (0.5, 40), (1.5, 25), (5, 40), (5, 15)])
def test_a_new_level_is_kept(factor, ago):
    times = days(500)
    truth = usual(times) * np.where(np.arange(500) >= 500 - 28 - ago, factor, 1)
    assert_follows(times, truth, 28, 0.08)


@cases("seed", range(3))
def test_updates_follow_a_seasonal_series_down_to_a_tenth(seed):
    times, months = pd.date_range("2017", periods=96, freq="MS"), np.arange(96)
    truth = 100 * (1 + 0.2 * np.sin(months * np.pi / 6)) * np.where(months >= 78, 0.1, 1)
    table = table_of(times, truth, noise=0.08, seed=seed)
    forecast = Forecaster().fit(table[:73]).update(table[73:90]).predict(6)
    assert_allclose(forecast.y, truth[90:], rtol=0.25)


def test_a_first_sale_is_no_start():
    assert Forecaster().fit(daily(np.r_[np.zeros(40), 50])).predict(12).y.max() < 15


@cases(("rows", "zeros"), [(400, 70), (900, 70), (250, 120)])
def test_a_series_that_has_ended_stays_at_zero(rows, zeros):
    table = table_of(days(rows), usual(days(rows)) * (np.arange(rows) < rows - zeros))
    assert_allclose(Forecaster().fit(table).predict(28).y, 0, atol=1e-6)


@cases(("rows", "alive"), [(400, 80), (1000, 80), (300, 45)])
def test_zeros_before_a_start_are_as_if_they_were_not_there(rows, alive):
    table = table_of(days(rows), usual(days(rows)) * (np.arange(rows) >= rows - alive))
    whole, short = (Forecaster().fit(part).predict(28) for part in (table, table[-alive:]))
    assert_allclose(whole[BOUNDS], short[BOUNDS], rtol=1e-5)
    assert_allclose(whole.y, usual(pd.DatetimeIndex(whole.t)), rtol=0.05)


@cases(("frequency", "a_day"), [("h", 24), ("30min", 48)])
def test_solar_power_is_certainly_zero_at_night(frequency, a_day, rng):
    times = pd.date_range("2024-05-01", periods=42 * a_day, freq=frequency)
    hours = (times.hour + times.minute / 60).to_numpy()
    sun = np.where((hours > 6) & (hours < 19), 50 * np.sin((hours - 6) * np.pi / 13), 0)
    forecast = ahead(table_of(times, sun * rng.uniform(0.5, 1, 42).repeat(a_day)), 2 * a_day)
    is_night = sun[-2 * a_day :] == 0
    assert_array_equal(forecast[BOUNDS][is_night], 0)
    assert_allclose(forecast.y[~is_night], 0.75 * sun[-2 * a_day :][~is_night], rtol=0.35)


def test_a_closed_weekday_is_certainly_zero():
    times = days(300)
    forecast = ahead(table_of(times, usual(times) * (times.day_of_week != 6)), 21)
    assert_array_equal(forecast[BOUNDS][forecast.t.dt.day_of_week == 6], 0)
    assert (forecast.y_lo_95[forecast.t.dt.day_of_week != 6] > 80).all()


@cases("spell", [lambda on: on, lambda on: 1 - on, lambda on: np.where(on, "open", "shut")])
def test_a_closed_shop_is_certainly_zero(spell, rng):
    times, is_open = days(400), rng.random(400) > 0.1
    is_open[[-9, -2]] = False
    forecast = ahead(table_of(times, usual(times) * is_open, flag=spell(is_open)), 14, ["flag"])
    assert_array_equal(forecast[BOUNDS][~is_open[-14:]], 0)
    assert_allclose(forecast.y[is_open[-14:]], usual(times)[-14:][is_open[-14:]], rtol=0.05)


@cases(("cap", "usually"), [(100, 1.0), (1, 0.97), (240, 1.02)])
def test_nothing_passes_a_cap_that_is_often_reached(cap, usually):
    table = table_of(days(400), cap * usually * usual(days(400)) / 105, noise=0.08)
    model = Forecaster().fit(table.assign(y=table.y.clip(upper=cap)))
    forecast = model.predict(28, quantiles=0.999).drop(columns="t")
    assert forecast.max(axis=None) <= cap
    assert forecast.y.max() > 0.97 * cap
    assert model.sample(28, n_paths=50, seed=0).y.max() <= cap


@cases(
    "steps",
    [
        lambda rng: rng.poisson(20, 300),
        lambda rng: rng.poisson(0.3, 300),
        lambda rng: rng.exponential(50, 300) * (rng.random(300) < 0.4),
    ],
    ids=["steady", "sparse", "lumpy"],
)
def test_a_running_total_never_falls(steps, rng):
    totals = steps(rng).cumsum()
    forecast = Forecaster().fit(daily(totals)).predict(28)
    assert forecast[BOUNDS].min(axis=None) >= totals[-1]
    assert (np.diff(forecast.y) >= 0).all()
    assert forecast.y.iloc[-1] - totals[-1] == pytest.approx(28 * totals[-1] / 300, rel=0.5)


@cases(("fall", "last", "rows"), [(10, 50, 200), (2, 15, 400), (300, 1000, 60)])
def test_a_falling_balance_goes_below_zero(fall, last, rows, rng):
    balance = last + fall * (np.arange(rows)[::-1] + 0.1 * rng.normal(size=rows))
    forecast = Forecaster().fit(daily(balance)).predict(20)
    assert_allclose(forecast.y, last - fall * np.arange(1, 21), atol=2 * fall)


@cases("blank", [60, 25])
def test_intervals_are_wider_after_a_blank_tail(blank):
    walk = 500 + autoregression(600, 1, seed=blank)
    stale = Forecaster().fit(daily(np.r_[walk, np.full(blank, np.nan)])).predict(1)
    fresh = Forecaster().fit(daily(walk)).predict(blank + 1)
    width, widths = (stale.y_hi_80 - stale.y_lo_80).item(), fresh.y_hi_80 - fresh.y_lo_80
    assert stale.t.item() == pd.Timestamp("2024-07-01")
    assert width == pytest.approx(widths.iloc[-1], rel=0.25)
    assert width == pytest.approx(2 * 1.28 * np.sqrt(blank + 1), rel=0.4)


# Covariates


@cases("deepest", [8, 15])
def test_the_deepest_promotion_is_no_outlier(deepest, rng):
    times, discount = days(500), rng.choice([0, 0.1, 0.2], 500, p=[0.9, 0.06, 0.04])
    discount[[90, 260, 410, -4]] = 0.5
    assert_follows(times, usual(times) * deepest ** (2 * discount), 14, 0.15, {"cut": discount})


@cases(("base", "slope", "asked"), [(0, 4, 100), (200, 4, 100), (500, -3, 60), (50, 4, 0)])
def test_a_covariate_beyond_its_range(base, slope, asked, rng):
    spend = np.r_[rng.uniform(10, 20, 400), np.full(7, asked)]
    assert_follows(days(407), base + slope * spend, 7, 0.1, {"spend": spend})


@cases("combine", [lambda y, on: y * (1 + on), lambda y, on: y + 150 * on], ids=["factor", "sum"])
@cases("levels", [(1, 4), (4, 1)], ids=["rising", "falling"])
def test_a_covariate_is_a_factor_or_a_sum_whichever_fits(combine, levels, rng):
    times, promotion = days(600), rng.random(600) < 0.15
    promotion[[-10, -5, -1]] = True
    truth = combine(usual(times) * np.geomspace(*levels, 600), promotion)
    assert_follows(times, truth, 14, 0.08, {"promotion": promotion})


def test_a_price_acts_through_its_elasticity(rng):
    times, price = days(400), np.r_[rng.uniform(2, 4, 393), np.linspace(1.6, 4.5, 7)]
    assert_follows(times, usual(times) * (price / 3) ** -2, 7, 0.15, {"price": price})


@cases("seed", range(3))
def test_a_noisy_elasticity_goes_on_beyond_its_range(seed):
    price = np.r_[np.random.default_rng(seed).uniform(2, 3, 400), 1.5, 1]
    table = table_of(days(402), 1000 / price**2, noise=0.1, seed=seed, price=price)
    assert_allclose(ahead(table, 2, ["price"]).y, [444, 1000], rtol=0.15)


def test_an_effect_may_bend(rng):
    heat = np.r_[rng.uniform(-10, 35, 400), -5, 5, 30]
    assert_follows(days(403), 100 + 5 * np.abs(heat - 15), 3, 0.08, {"heat": heat})


def test_a_category_may_be_called_no(rng):
    kind = np.r_[rng.choice(["no", "tv", "deep"], 300, p=[0.7, 0.15, 0.15]), ["tv", "no", "deep"]]
    factors = pd.Series(kind).map({"no": 1, "tv": 1.5, "deep": 3}).to_numpy()
    assert_follows(days(303), usual(days(303)) * factors, 3, 0.05, {"kind": kind})


def test_a_past_column_of_too_few_rows_is_said_to_have_no_effect():
    with pytest.warns(UserWarning, match="past has little or no effect"):
        Forecaster().fit(led(1, 30), past=["enquiries"])


def led(lead, rows=700):
    """Sales follow the enquiries of `lead` days before, which nothing foretells."""
    enquiries = np.random.default_rng(lead).normal(50, 10, rows + lead)
    return table_of(days(rows), 2 * enquiries[:rows], enquiries=enquiries[lead:])


@cases("lead", [1, 3, 7])
def test_a_leading_indicator_is_used_and_needs_no_future(lead):
    table = led(lead)
    model, errors = Forecaster().fit(table[:600], past=["enquiries"]), []
    assert list(model.predict(30, level=None)) == ["t", "y"]
    for origin in range(600, 690, 10):
        errors.append(model.predict(lead).y - table.y[origin : origin + lead].to_numpy())
        model.update(table[origin : origin + 10])
    assert np.abs(errors).mean() < 5  # 16 without it


@cases("refit", [True, False])
def test_a_backtest_never_reads_the_future_of_a_past_column(refit):
    table = led(2, 300)
    changed = table.assign(enquiries=table.enquiries.mask(table.index >= 293, 80))
    first, second = (
        Forecaster().backtest(each, 7, 2, refit=refit, past=["enquiries"]).forecasts
        for each in (table, changed)
    )
    assert_frame_equal(first, second, check_exact=True)


def test_a_past_column_in_the_plan_is_not_read(rng):
    table = led(2, 300).assign(promotion=rng.random(300) < 0.2)
    model = Forecaster().fit(table[:-7], exog=["promotion"], past=["enquiries"])
    plan = table[-7:].drop(columns="y")
    assert_frame_equal(model.predict(7, plan), model.predict(7, plan.drop(columns="enquiries")))


def test_a_past_column_must_be_in_the_data():
    with pytest.raises(ValueError, match="enquiries"):
        Forecaster().fit(led(1, 60).drop(columns="enquiries"), past=["enquiries"])


# Pooling


def shops(count=12, rows=150):
    """The past, the plan for 14 days, and the truth there, of shops that differ only in size."""
    times, tables = days(rows + 14), []
    for number in range(count):
        promotion = np.random.default_rng(100 + number).random(len(times)) < 0.15
        promotion[-17:-14], promotion[[-11, -2]] = False, True
        truth = usual(times) * (1 + number / 2) * np.where(promotion, 1.8, 1)
        columns = {"shop": f"s{number:02}", "promotion": promotion, "truth": truth}
        tables.append(table_of(times, truth, seed=number, **columns))
    table = pd.concat(tables, ignore_index=True)
    past, future = table[table.t < times[-14]], table[table.t >= times[-14]]
    return past.drop(columns="truth"), future.drop(columns=["y", "truth"]), future.truth.to_numpy()


def of_shops(past, plan, executor=None, **keywords):
    model = Forecaster(**keywords).fit(past, exog=["promotion"], series="shop", executor=executor)
    return model.predict(14, future=plan).sort_values(["shop", "t"], ignore_index=True)


@pytest.mark.filterwarnings("ignore::UserWarning")  # a short or new series may be named
@cases(("rows", "by_update"), [(3, False), (3, True), (10, False)])
def test_a_new_series_borrows_the_week_and_the_promotion(rows, by_update):
    past, plan, truth = shops()
    old, new = past[past.shop != "s11"], past[-rows:]
    if by_update:
        model = Forecaster().fit(old, exog=["promotion"], series="shop").update(new)
        forecast = model.predict(14, future=plan)
    else:
        forecast = of_shops(pd.concat([old, new]), plan)
    assert_allclose(forecast.y[forecast.shop == "s11"], truth[-14:], rtol=0.1)


def test_pooling_does_not_spoil_a_series_unlike_the_rest():
    past, plan, truth = shops()
    for table in past, plan:
        table.loc[table.shop == "s00", "promotion"] ^= True
    assert_allclose(of_shops(past, plan).y, truth, rtol=0.06)


def test_a_pooled_backtest_sees_no_later_row_of_any_series():
    past = shops()[0]
    past = past[(past.shop > "s03") | (past.t < "2024-05-20")]  # four series end earlier
    spoiled = past.assign(y=past.y.where((past.t < "2024-05-13") | (past.shop <= "s03"), 5.0))
    first, second = (
        Forecaster().backtest(each, 7, 1, exog="promotion", series="shop").forecasts
        for each in (past, spoiled)
    )
    assert_frame_equal(first[first.shop <= "s03"], second[second.shop <= "s03"], check_exact=True)


@cases("shop", ["s00", "s03"])
def test_without_pooling_no_other_series_matters(shop):
    past, plan, _ = shops(5)
    together = of_shops(past, plan, pool=False).query("shop == @shop").reset_index(drop=True)
    alone = of_shops(past[past.shop == shop], plan[plan.shop == shop], pool=False)
    assert_frame_equal(together, alone, check_exact=True)


@cases("mixed", [lambda table: table[::-1], lambda table: table.sample(frac=1, random_state=0)])
def test_the_order_of_series_does_not_matter(mixed):
    past, plan, _ = shops()
    assert_frame_equal(of_shops(mixed(past), plan), of_shops(past, plan), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:::distributed", "ignore::ResourceWarning")
def test_dask_gives_the_same_pooled_forecasts():
    distributed = pytest.importorskip("distributed")
    past, plan, _ = shops(40, 80)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        remote = of_shops(past, plan, client.get_executor())
    assert_frame_equal(remote, of_shops(past, plan), check_exact=True)
    assert not remote.equals(of_shops(past, plan, pool=False))


# Distributions


@cases(("mean", "expected"), [(3, [0, 2, 10]), (1, [0, 0.5, 4]), (10, [1, 7, 31])])
def test_quantiles_of_geometric_counts_are_skewed(mean, expected, rng):
    model = Forecaster().fit(daily(rng.geometric(1 / (1 + mean), 1000) - 1))
    forecast = model.predict(14, level=None, quantiles=[0.1, 0.5, 0.95])
    assert forecast[["y_q10", "y_q50", "y_q95"]].mean().tolist() == pytest.approx(
        expected, rel=0.2, abs=1
    )


@cases("sign", [1, -1])
def test_intervals_lean_the_way_the_errors_do(sign, rng):
    forecast = Forecaster().fit(daily(100 + sign * rng.exponential(5, 800))).predict(14)
    above, below = forecast.y_hi_95 - forecast.y, forecast.y - forecast.y_lo_95
    assert ((above / below) ** sign > 2).all()


@cases("mean", [0.2, 4, 60])
def test_quantiles_and_paths_of_counts_are_whole_numbers(mean, rng):
    model = Forecaster().fit(daily(rng.poisson(mean, 400)))
    quantiles = model.predict(14, level=None, quantiles=np.arange(1, 20) / 20).filter(like="_q")
    paths = model.sample(14, n_paths=300, seed=0).y
    assert (np.diff(quantiles) >= 0).all()
    for values in quantiles.to_numpy(), paths.to_numpy():
        assert_array_equal(values, np.abs(values).round())
    assert paths.mean() == pytest.approx(mean, abs=0.25 * np.sqrt(mean))
    assert paths.std() == pytest.approx(np.sqrt(mean), rel=0.25)


def test_quantiles_are_ordered_and_agree_with_intervals():
    model = Forecaster().fit(table_of(days(300), usual(days(300))))
    forecast = model.predict(60, level=80, quantiles=[0.001, 0.1, 0.5, 0.9, 0.975])
    assert (np.diff(forecast[["y_q0.1", "y_q10", "y_q50", "y_q90", "y_q97.5"]]) > 0).all()
    assert_allclose(forecast[["y_q10", "y_q90"]], forecast[["y_lo_80", "y_hi_80"]])


def test_paths_agree_with_the_quantiles():
    past, plan, _ = shops(3)
    model = Forecaster().fit(past, exog=["promotion"], series="shop")
    paths = model.sample(14, n_paths=2000, future=plan, seed=0)
    assert list(paths) == ["shop", "t", "path", "y"]
    assert len(paths) == len(paths.drop_duplicates(["shop", "t", "path"])) == 3 * 14 * 2000
    assert paths.path.nunique() == 2000
    forecast = model.predict(14, plan, quantiles=[0.1, 0.5, 0.9]).set_index(["shop", "t"])
    for share in 10, 50, 90:
        misses = paths.groupby(["shop", "t"]).y.quantile(share / 100) - forecast[f"y_q{share}"]
        assert (misses.abs() < 0.1 * (forecast.y_q90 - forecast.y_q10)).all()


@cases("memory", [0, 0.7, 1], ids=["white noise", "AR(1)", "random walk"])
@cases("lead_time", [5, 14])
def test_totals_over_a_lead_time_have_the_right_spread(memory, lead_time):
    model = Forecaster().fit(daily(500 + autoregression(1500, memory)))
    totals = model.sample(lead_time, n_paths=2000, seed=0).groupby("path").y.sum()
    # Each shock adds to its own step and to all the later ones.
    expected = np.linalg.norm(np.cumsum(memory ** np.arange(lead_time)))
    assert totals.std() == pytest.approx(expected, rel=0.25)


def test_paths_are_reproducible():
    model = Forecaster().fit(table_of(days(100), 100))
    first, again, other = (model.sample(7, n_paths=20, seed=seed) for seed in (1, 1, 2))
    assert list(first) == ["t", "path", "y"]
    assert_frame_equal(first, again, check_exact=True)
    assert (first.y != other.y).mean() > 0.9


@cases("n_paths", [0, -3, 2.5, "many", 10**12])
def test_a_bad_number_of_paths_is_refused(n_paths):
    model = Forecaster().fit(table_of(days(60), 100))
    with pytest.raises((TypeError, ValueError), match="n_paths"):
        model.sample(7, n_paths=n_paths)


def test_fitted_has_a_row_for_each_row_of_the_fit():
    past = shops(3)[0].reset_index(drop=True)
    fitted = Forecaster().fit(past, exog=["promotion"], series="shop").fitted()
    assert list(fitted) == ["shop", "t", "y", "y_actual"]
    assert fitted[["shop", "t"]].to_numpy().tolist() == past[["shop", "t"]].to_numpy().tolist()
    assert_allclose(fitted.y_actual, past.y, rtol=1e-6)
    assert fitted.y.notna().mean() > 0.8
    assert 0.01 < (fitted.y / fitted.y_actual - 1).abs().mean() < 0.03  # the noise alone: 0.016


@cases("memory", [0, 0.7, 1])
def test_fitted_values_see_every_row_before_and_not_their_own(memory):
    fitted = Forecaster().fit(daily(500 + autoregression(800, memory))).fitted()
    assert (fitted.y - fitted.y_actual).std() == pytest.approx(1, abs=0.12)


@cases("call", [lambda model: model.fitted(), lambda model: model.sample(7, n_paths=5)])
def test_paths_and_fitted_values_need_a_fit(call):
    with pytest.raises(NotTrainedError):
        call(Forecaster())
