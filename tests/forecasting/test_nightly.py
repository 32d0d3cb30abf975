"""The nightly job: updates as they really come, and files that several programs share."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from drivers import InPython, daily, dates_of, shops
from echocast import Forecaster, load
from echocast._cli.arguments import main
from echocast._storage import archive
from numpy.testing import assert_allclose

FIXTURES = Path(__file__).parents[1] / "fixtures"
ECHOCAST = [sys.executable, "-m", "echocast"]
posix = pytest.mark.skipif(os.name != "posix", reason="signals, owners and /dev")


def assert_same(first, second):
    assert dates_of(first.day) == dates_of(second.day)
    assert_allclose(first.select_dtypes(float), second.select_dtypes(float), rtol=1e-7, atol=1e-9)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_processes_at_once(folder):
    table = shops(range(10), 41)
    Forecaster().fit(table[table.day < table.day.max()]).save("m.npz")
    for shop, rows in table.groupby("shop"):
        rows[-1:].to_csv(f"{shop}.csv", index=False)
    running = [subprocess.Popen([*ECHOCAST, "update", "m.npz", f"{n}.csv"]) for n in range(10)]
    assert [process.wait() for process in running] == [0] * 10
    assert load("m.npz").summary().rows.tolist() == [41] * 10
    assert len(os.listdir()) == 11


def test_threads_at_once(folder):
    table = shops(range(20), 41)
    model = Forecaster().fit(table[table.day < table.day.max()])
    model.save("m.npz")

    def update(rows):
        model.update(rows)
        with Forecaster.updating("m.npz") as saved:
            saved.update(rows)

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(update, [rows[-1:] for _, rows in table.groupby("shop")]))
    assert model.summary().rows.tolist() == load("m.npz").summary().rows.tolist() == [41] * 20


def test_a_save_does_not_undo_another_programs_update(folder):
    table = daily(43)
    Forecaster().fit(table[:40]).save("m.npz")
    first, second = load("m.npz"), load("m.npz")
    first.update(table[40:41]).save("m.npz")
    first.update(table[41:42]).save("m.npz")
    with pytest.raises(OSError, match=r"Forecaster\.updating"):
        second.update(table[42:]).save("m.npz")
    assert load("m.npz").summary().rows[0] == 42


def test_the_decimal_mark_of_the_fit(job):
    table = daily(61, level=3).assign(
        sales=lambda t: [f"{v:.3f}".replace(".", ",") for v in t.sales]
    )
    expected = job.fit(daily(61, level=3)[:60]).update(daily(61, level=3)[60:]).predict(3)
    assert_same(job.fit(table[:60], decimal=",").update(table[60:]).predict(3), expected)


@pytest.mark.parametrize(
    ("unit", "other"), [("{} kg", "{} lb"), ("{}kWh", "{}MWh"), ("€{}", "${}"), ("{}", "{}%")]
)
def test_the_unit_of_the_fit(job, unit, other):
    table = daily(61)
    job.fit(table[:60].assign(sales=table.sales.map(unit.format)))
    with pytest.raises(ValueError, match="Convert the values"):
        job.update(table[60:].assign(sales=table.sales.map(other.format)))
    result = job.update(table[60:].assign(sales=table.sales.map(unit.format))).predict(3)
    assert_same(result, job.fit(table[:60]).update(table[60:]).predict(3))


def test_the_encoding_of_the_fit(folder):
    table = shops(["Köln", "Fürth"], 41)
    table[table.day < table.day.max()].to_csv("old.csv", index=False, encoding="cp1252")
    table[-1:].to_csv("new.csv", index=False, encoding="cp1252")
    assert main(["fit", "old.csv", "--model", "m.npz", "--encoding", "cp1252"]) == 0
    assert main(["update", "m.npz", "new.csv"]) == 0
    assert load("m.npz").summary().rows.tolist() == [40, 41]


def test_plan_rows_do_not_move_the_origin(job, rng):
    table = daily(110).assign(promo=rng.integers(0, 2, 110))
    table["sales"] += 30 * table.promo
    expected = (
        job.fit(table[:100], exog="promo")
        .update(table[100:103])
        .predict(7, table[["day", "promo"]])
    )
    job.fit(table[:100], exog="promo").update(table.assign(sales=table.sales[:103])[100:])
    assert "3 new, 7 planned" in job.said
    assert_same(job.predict(7), expected)
    assert "1 new" in job.update(table[103:104].assign(promo=0.5)).said


@pytest.mark.parametrize("rows", [[209], [202, 209], [200, 203, 205, 209]])
def test_a_wild_value(job, rows):
    table = daily(210)
    is_wild = table.index.isin(rows)
    blank = table.assign(sales=table.sales.mask(is_wild))
    expected = job.fit(table[:200]).update(blank[200:]).predict(7)
    job.fit(table[:200]).update(table.assign(sales=table.sales.mask(is_wild, 10_000))[200:])
    assert "far beyond all the others" in job.said
    assert_same(job.predict(7), expected)


@pytest.mark.parametrize("row", [3, 7, 14, 15])
def test_a_wild_value_in_a_young_series(job, row):
    table = daily(17).assign(sales=lambda t: t.sales.mask(t.index == row, 10_000))
    job.fit(table[:2])
    for night in range(2, 17):
        job.update(table[night : night + 1])
        assert ("far beyond" in job.said) == (night == row)
        assert job.predict(1).sales[0] < 200


def test_a_wild_value_on_a_rare_promotion(job):
    table = daily(80).assign(promo=lambda t: t.index % 25 == 20)
    job.fit(table[:70], exog="promo").update(table[70:71].assign(sales=10_000))
    assert "far beyond" in job.said
    assert job.predict(7, table[["day", "promo"]]).sales.max() < 150


def test_a_mistyped_month_invents_no_zeros(job):
    job.fit(shops("ab", 70), absent="zero")
    with pytest.raises(ValueError, match="--append"):
        job.update(shops("a", 102)[-1:])


def test_one_row_of_one_column_with_a_decimal_comma(folder):
    Path("a.csv").write_text("y\n" + "".join(f"2,{900 + n}\n" for n in range(30)))
    Path("b.csv").write_text("y\n2,930\n")
    assert main(["fit", "a.csv", "--model", "m.npz", "--decimal", ","]) == 0
    assert main(["update", "m.npz", "b.csv"]) == 0
    assert load("m.npz").predict(1).y[0] == pytest.approx(2.931)


def test_an_index_that_may_count_rows_or_not():
    table = daily(65)[["sales"]]
    model, new = Forecaster().fit(table[:60]), table[60:].reset_index(drop=True)[1:]
    with pytest.raises(ValueError, match="append=True"):
        model.update(new)
    assert model.update(new, append=True).last_update.new == 4


def test_wild_values_that_go_on_are_a_new_level(job):
    job.fit(daily()).update(daily(240, level=10_000)[200:])
    assert job.predict(7).sales.mean() == pytest.approx(10_860, rel=0.15)


def test_a_constant_that_jumps(job):
    job.fit(daily().assign(sales=1e-3)).update(daily(240, level=1e9)[200:])
    assert job.predict(7).sales.mean() == pytest.approx(1.086e9, rel=0.3)


@pytest.mark.parametrize("absent", ["gap", "zero"])
@pytest.mark.parametrize("years", [10, 1, -10])
def test_a_wild_date(job, years, absent):
    table = daily(203)
    table.loc[201, "day"] += pd.DateOffset(years=years)
    with pytest.raises(ValueError, match="Check its year"):
        job.fit(table, absent=absent)
    job.fit(table[:200], absent=absent)
    with pytest.raises(ValueError, match=r"Check its year|Fit again"):
        job.update(table[200:])
    assert job.model.gaps == 0


@pytest.mark.parametrize(("ours", "other"), [("north", "south"), (12, 13)])
def test_the_rows_of_another_series(job, ours, other):
    table = daily(62).assign(shop=ours)
    job.fit(table[:60]).update(table[60:61])
    with pytest.raises(ValueError, match="Fit again with 'shop' as the series"):
        job.update(table[61:].assign(shop=other))


@pytest.mark.parametrize("column", ["status", "source_file"])
def test_a_remark_is_no_id(job, column):
    table = daily(61).assign(**{column: ["a"] * 60 + ["b"]}, anything=["x"] * 60 + ["y"])
    assert "1 new" in job.fit(table[:60].drop(columns="anything")).update(table[60:]).said
    assert "1 new" in job.fit(table[:60], series=[]).update(table[60:]).said


def test_an_unused_number_may_be_an_id(job):
    job.fit(daily(60).assign(Artikel=4711), target="sales")
    with pytest.raises(ValueError, match="Fit again with 'Artikel' as the series"):
        job.update(daily(61)[60:].assign(Artikel=4712))


@pytest.mark.parametrize("code", [-9999, 9999])
def test_a_code_that_the_fit_did_not_have(job, code):
    job.fit(daily(14))
    for row in range(14, 18):
        assert "code for a missing value" in job.update(daily(18)[row:][:1].assign(sales=code)).said
    assert job.predict(7).sales.between(80, 150).all()


def test_a_jump_that_would_lock_out_the_real_rows(job):
    table = shops("ab", 300)
    job.fit(table[table.day < "2023-05-01"])
    with pytest.raises(ValueError, match="--append"):
        job.update(table[299:300])
    with pytest.raises(ValueError, match="Check its year"):
        job.update(table[:1].assign(shop="c", day=pd.Timestamp("2033-05-01")))
    job.update(table[299:300], append=True).update(table[-1:])
    years = pd.DataFrame({"Year": [*range(1990, 2024), 2034], "y": daily(35).sales})
    with pytest.raises(ValueError, match="Check its year"):
        job.fit(years[:34]).update(years[34:])


@pytest.mark.parametrize(("frequency", "start"), [("h", "2024-10-12"), ("MS", "2024-04-01")])
def test_summer_time_that_shows_only_in_an_update(job, frequency, start):
    times = pd.date_range(start, periods=400, freq=frequency, tz="Europe/Berlin")
    table = pd.DataFrame({"at": times.astype(str), "y": daily(400).sales})
    cut, stop = (300, 390) if frequency == "h" else (7, 9)
    result = job.fit(table[:cut]).update(table[cut:stop]).predict(6)
    assert result["at"].astype(str).tolist() == table["at"][stop:][:6].tolist()


def test_an_hourly_job_through_the_repeated_hour(job):
    times = pd.date_range("2024-10-12", periods=366, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"day": times.tz_localize(None), "y": daily(366).sales})
    expected = job.fit(table[:360], timezone="Europe/Berlin").update(table[360:]).predict(3)
    job.fit(table[:360], timezone="Europe/Berlin")
    for row in range(360, 366):
        job.update(table[row : row + 1])
    assert_same(job.update(table[363:]).predict(3), expected)


@pytest.mark.parametrize(("usual", "own"), [("B", "D"), ("D", "7D")])
@pytest.mark.parametrize("start", ["2024-05-13", "2024-05-18"])
def test_a_new_series_finds_its_own_calendar(usual, own, start):
    old = shops("ab", 100).assign(
        day=np.tile(pd.date_range(end="2024-05-10", periods=100, freq=usual), 2)
    )
    new = daily(16).assign(shop="c", day=pd.date_range(start, periods=16, freq=own))
    job = InPython().fit(old)
    for row in range(16):
        job.update(new[row : row + 1])
    assert job.model.summary().iloc[2][["rows", "gaps"]].tolist() == [16, 0]


def test_a_new_series_without_a_value_waits(job):
    table = shops("abc", 61).query("day == day.max()").assign(sales=[99, 99, np.nan])
    assert "'c': left out" in job.fit(shops("ab", 60)).update(table).said
    assert job.model.summary().rows.tolist() == [61, 61]


def test_repeats_change_nothing(job):
    table = daily(400)
    expected = job.fit(table[:200]).update(table[200:]).predict(7)
    for rows in table[200:], table, table[-1:]:
        assert "nothing changed" in job.update(rows).said
        assert job.predict(7).equals(expected)
    assert_same(
        job.fit(table[:200]).update(table[190:300]).update(table[250:]).predict(7), expected
    )


@pytest.mark.parametrize("rows", [1, 5])
def test_repeats_without_times(job, rows):
    table = daily(60 + rows)[["sales"]]
    new = table[60:].reset_index(drop=True)
    job.fit(table[:60]).update(new)
    with pytest.raises(ValueError, match="--append"):
        job.update(new)
    assert job.update(new, append=True).model.summary().rows[0] == 60 + 2 * rows


def test_an_older_file_without_times(job):
    first, second = (daily(80)[["sales"]][at : at + 10].reset_index(drop=True) for at in (60, 70))
    with pytest.raises(ValueError, match="--append"):
        job.fit(daily(60)[["sales"]]).update(first).update(second).update(first)


def test_values_that_often_repeat_are_new_without_times(job, rng):
    job.fit(pd.DataFrame({"y": [*rng.poisson(1, 99), 1]})).update(pd.DataFrame({"y": [1]}))
    assert job.model.summary().rows[0] == 101


@pytest.mark.parametrize("late", [195, 201, 250])
def test_a_late_row(job, late):
    table = daily(late + 40)
    expected = job.fit(table[:200]).update(table[200:]).predict(7)
    job.fit(table.drop(late).loc[:199]).update(table.drop(late).loc[200:]).update(table.loc[[late]])
    assert ("1 late" in job.said, job.model.gaps) == (True, 0)
    assert_same(job.predict(7), expected)


@pytest.mark.parametrize("row", [199, 230])
def test_a_correction(job, row):
    table = daily(240)
    expected = job.fit(table[:200]).update(table[200:]).predict(7)
    wrong = table.assign(sales=table.sales.mask(table.index == row, 55))
    job.fit(wrong[:200]).update(wrong[200:])
    with pytest.raises(ValueError, match=r"where the model has 55.*revise=True"):
        job.update(table[190:])
    assert "1 revised" in job.update(table[190:], revise=True).said
    assert_same(job.predict(7), expected)


def test_an_old_change_needs_a_new_fit(job):
    table = daily(300)
    job.fit(table[:200].drop(150)).update(table[200:])
    for rows in table[150:151], table[239:240].assign(sales=1):
        with pytest.raises(ValueError, match=r"only from 2023-08-30 on. Fit again"):
            job.update(rows, revise=True)
    assert "1 revised" in job.update(table[240:241].assign(sales=99), revise=True).said


def test_a_new_series(job):
    table = shops(["north", "south", "East"], 120)
    job.fit(table[:240]).update(table[241:244])
    assert "'East': new" in job.said
    assert dates_of(job.predict(1).day)[2] == "2023-01-06"
    for spelling in "NORTH", "nor th":
        with pytest.raises(ValueError, match="differs from 'north' only by case"):
            job.update(table[:1].assign(shop=spelling))
    job.update(table[240:241]).update(table[244:])
    assert job.model.summary().iloc[2][["rows", "method"]].tolist() == [120, "networks"]
    assert_allclose(job.predict(7).sales[14:], daily(127).sales[120:], rtol=0.08)


def test_updates_of_sales_without_their_zeros(job, rng):
    table = shops("abc", 230).assign(sales=rng.poisson(0.5, 690)).query("sales > 0")
    old, new = table[table.day < "2023-07-20"], table[table.day >= "2023-07-20"]
    expected = job.fit(old, absent="zero").update(new).predict(7)
    job.fit(old, absent="zero")
    for _, rows in new.groupby("shop"):
        job.update(rows)
    assert_same(job.predict(7), expected)
    job.update(new[new.day == new.day.max()][:1].assign(shop="d"))
    assert job.predict(1).day.nunique() == 1


@pytest.mark.parametrize("seed", range(2))
def test_sixty_untidy_nights_end_as_clean_ones(seed, folder):
    rng, first = np.random.default_rng(seed), 100
    truth = shops(range(20), first + 60)
    truth["night"] = truth.index % (first + 60) - first
    truth["promo"] = rng.random(len(truth)) < 0.2
    truth["sales"] += 25 * truth.promo
    truth = truth[(truth.night < 0) | (rng.random(len(truth)) > 0.04)]
    opened = [daily(first + 60, 50 + n).assign(shop=100 + n, promo=False) for n in (7, 31, 58)]
    opened = [
        new.assign(night=new.index - first).query(f"night >= {new.shop[0] - 100}") for new in opened
    ]
    rows = pd.concat([truth, *opened], ignore_index=True)

    def delays(share, most):
        return np.where(rng.random(len(rows)) < share, rng.integers(1, most, len(rows)), 0)

    # Also of the last rows before the fit.
    rows["comes"] = np.minimum(
        rows.night + delays(0.1, 9) * (rows.night > -5) * (rows.night != -1), 59
    )
    rows["is_right"] = np.minimum(rows.comes + delays(0.05, 20) * (rows.night > -5), 59)

    def extract(night, chosen):
        sent = rows[chosen & (rows.comes <= night)]
        sent = sent.assign(sales=sent.sales.where(sent.is_right <= night, sent.sales + 7))
        return sent[["shop", "day", "sales", "promo"]].sample(frac=1, random_state=night + 1)

    untidy = InPython().fit(extract(-1, rows.night < 0), exog="promo")
    clean = Forecaster().fit(truth[truth.night < 0].drop(columns="night"), exog="promo")
    for night in range(60):
        overlap = rows.night > night - rng.choice([1, 1, 4, 200])
        table = extract(night, overlap | (rows.comes == night) | (rows.is_right == night))
        for _ in range(rng.choice([1, 1, 2])):
            untidy.update(table, revise=True)
        clean.update(truth[truth.night == night])
        if night % 20 == 0:
            untidy.model.save("m.npz")
            untidy.model = load("m.npz")

    plan = pd.DataFrame({"promo": rng.random(14) < 0.2})
    result = untidy.predict(14, plan).sort_values(["shop", "day"])
    assert result.shop.nunique() == 23
    assert_same(result[result.shop < 20], clean.predict(14, plan))


def test_a_file_of_format_2_takes_repeats_and_corrections(folder):
    model = load(FIXTURES / "format_2_forecaster.npz")
    months = pd.date_range("2020-01-01", periods=58, freq="MS", tz="Europe/Berlin")
    table = pd.DataFrame({"shop": "a", "y": np.sin(np.arange(58) / 5) + 3, "sale": True}, months)
    model.update(table[50:].assign(y=lambda t: t.y.where(t.index != months[56], 2.5))).save("m.npz")
    model = load("m.npz").update(table[50:], revise=True)
    direct = load(FIXTURES / "format_2_forecaster.npz").update(table[55:])
    assert model.predict(1, table[["sale"]].reset_index(drop=True)).equals(
        direct.predict(1, pd.DataFrame({"sale": [True]}))
    )
    with pytest.raises(ValueError, match="Fit again"):
        model.update(table[54:55].assign(y=3), revise=True)


@posix
def test_outputs_that_are_not_plain_files(folder):
    daily().to_csv("a.csv", index=False)
    Path("log").write_text("before\n")
    command = [*ECHOCAST, "forecast", "a.csv", "--horizon", "1", "--out", "/dev/stdout"]
    with open("log", "a") as log:
        subprocess.run(command, stdout=log, check=True)
    piped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert piped.startswith("day,sales")
    assert Path("log").read_text() == f"before\n{piped}"


@posix
def test_outputs_that_must_stay(folder, capsys):
    daily().to_csv("a.csv", index=False)
    for name in "keep.csv", "notes", "locked.csv", "m.npz":
        Path(name).write_text("mine")
    Path("locked.csv").chmod(0o444)
    for line in [
        "fit a.csv --out keep.csv",
        "fit a.csv --out notes",
        "forecast a.csv --horizon 1 --out locked.csv",
        "forecast a.csv --horizon 1 --out m.npz",
    ]:
        assert main(line.split()) == 1
        assert Path(line.split()[-1]).read_text() == "mine"
    with pytest.raises(ValueError, match="name of a table"):
        Forecaster().save("keep.csv")

    assert main(["fit", "a.csv", "--out", "model"]) == main(["fit", "a.csv", "--out", "model"]) == 0
    os.chmod("model", 0o640)
    if os.getuid() == 0:
        os.chown("model", 1234, 1234)
    before = os.stat("model")
    daily(201)[200:].to_csv("b.csv", index=False)
    assert main(["update", "model", "b.csv"]) == 0
    assert (os.stat("model").st_uid, os.stat("model").st_mode) == (before.st_uid, before.st_mode)


@posix
@pytest.mark.parametrize(
    ("number", "whole_group"), [(15, False), (15, True), (2, True), (9, False)]
)
def test_ending_early_leaves_nothing(folder, number, whole_group):
    shops(range(1000), 1000).to_csv("a.csv", index=False)
    process = psutil.Popen(
        [*ECHOCAST, "fit", "a.csv", "--model", "m.npz", "--jobs", "2"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while sum(process.cpu_times()[:2]) < 5:  # by then it is fitting
        assert process.poll() is None
        time.sleep(0.05)
    assert not process.children()
    (os.killpg if whole_group else os.kill)(process.pid, number)
    assert process.wait(60) in (128 + number, -number)
    assert os.listdir() == ["a.csv"]
    with process.stderr as said:
        assert said.read() == b""


def test_jobs_change_nothing(folder, capsys):
    shops(range(60), 20).to_csv("a.csv", index=False)
    printed = set()
    for jobs in "1", "2":
        assert main(["forecast", "a.csv", "--horizon", "2", "--jobs", jobs]) == 0
        printed.add(capsys.readouterr().out)
    assert len(printed) == 1
    assert main(["forecast", "a.csv", "--horizon", "2", "--jobs", "0"]) == 1


def test_the_header_does_not_grow_with_the_series(folder):
    """NumPy holds no text of over 2 GB, which a header for 60,000 series would be."""
    for count in 2, 50:
        Forecaster().fit(shops(range(count), 30)).save(f"{count}.npz")
    assert archive.read("2.npz")["header"].nbytes == archive.read("50.npz")["header"].nbytes


def test_a_forecast_past_the_limits(job):
    with pytest.raises(ValueError, match="limit of 40,000,000 rows"):
        job.fit(shops(range(50), 30)).predict(1_000_000)
    months = pd.DataFrame({"at": pd.date_range("2020", periods=30, freq="MS"), "y": 1.5})
    with pytest.raises(ValueError, match="past the last time"):
        job.fit(months).predict(1_000_000)
