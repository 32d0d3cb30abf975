import datetime as dt
import io
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from echocast.forecasting.tables import cells, files
from echocast.forecasting.tables.times import dates
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

NAN = np.nan
BODY = "2024-01-30,1.5\n2024-01-31,\n2024-02-01,1200\n"
CLEAN = "day,sales\n" + BODY


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return files.read_table(path, **options)

    return read


def column(values, name="x"):
    return pd.Series(values.split("|") if isinstance(values, str) else values, name=name)


def as_times(*arguments, **options):
    return dates.read(*arguments, **options)[0]


def numbers(table, name):
    return cells.as_numbers(table[name], table.attrs["decimal"])


@pytest.mark.parametrize(
    ("text", "n_notes"),
    [
        (CLEAN, 0),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), 0),
        (CLEAN.replace("\n", "\r"), 0),
        (CLEAN.replace("\n", "\n \n") + ",\n,\n", 0),
        (CLEAN.replace("\n", ",\n"), 0),
        (CLEAN.replace("31,", "31"), 0),
        *((CLEAN.replace(",", separator), 0) for separator in ("\t", "|", " ; ")),
        (CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"), 0),
        (CLEAN.replace("1200", '"1,200"'), 0),
        ("sep=;\n" + CLEAN.replace(",", ";"), 0),
        (f"```csv\n{CLEAN}```\n", 0),
        (",day,sales\n0,2024-01-30,1.5\n1,2024-01-31,\n2,2024-02-01,1200\n", 0),
        ("Sales, by day\n\n" + CLEAN, 1),
        ("# from the shop\nExported,2024-03-01\nBy,Ann\n" + CLEAN, 1),
        ("lat,lon,height\n52.5,13.4,38\n\n" + CLEAN, 1),
        ("When,What\n" + CLEAN, 1),
        ("day,sales\n,crates\n" + BODY, 1),
        ("day,sales\nyyyy-mm-dd,EUR\n" + BODY, 1),
        ("day,sales\n,-\n" + BODY, 1),
        (CLEAN + "Total,1201.5\n", 1),
    ],
)
def test_files_as_people_save_them(read, text, n_notes):
    table = read(text)
    assert list(table) == ["day", "sales"]
    assert list(as_times(table["day"])) == list(pd.date_range("2024-01-30", periods=3))
    assert_array_equal(numbers(table, "sales"), [1.5, NAN, 1200])
    assert len(table.attrs["notes"]) == n_notes


@pytest.mark.parametrize(
    ("text", "names", "lines"),
    [
        (BODY, ["column 1", "column 2"], [1, 2, 3]),
        ("# comment\n" + BODY, ["column 1", "column 2"], [2, 3, 4]),
        (",sales\n" + BODY, ["time", "sales"], [2, 3, 4]),
        (",0\n" + BODY, ["time", "0"], [2, 3, 4]),
        ("day,101\n" + BODY, ["day", "101"], [2, 3, 4]),
        ("t,y\n1,oops\n2,5\n3,6\n4,7\n", ["t", "y"], [2, 3, 4, 5]),
        ("y,t\noops,1\n5,2\n6,3\n7,4\n", ["y", "t"], [2, 3, 4, 5]),
        ('t,note\n1,"a\nb"\n\n2,c\n', ["t", "note"], [2, 5]),
        ("id,t,y\nA,1,5\nTotal,1,5\nA,2,6\nTotal,2,6\n", ["id", "t", "y"], [2, 3, 4, 5]),
        ("y\nNA\n1\n\n3\n\n", ["y"], [2, 3, 4, 5]),
        ("y\n1,5\n2,25\n", ["y"], [2, 3]),
        ("y\nabout 1\n2\n3\n", ["y"], [2, 3, 4]),
        ("0,1\n0.5,2.5\n1.5,3.5\n", ["0", "1"], [2, 3]),
        ("0,1\n1,5\n2,3\n", ["column 1", "column 2"], [1, 2, 3]),
        ("1\n2\n", ["column 1"], [1, 2]),
    ],
)
def test_names_and_line_numbers(read, text, names, lines):
    table = read(text)
    assert (list(table), list(table.index), table.index.name) == (names, lines, "line")


def test_cells_stay_text(read):
    assert list(read("id,y\n007,1\nNA,2\n")["id"]) == ["007", "NA"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CLEAN + "2024-02-02,1,5\n", "Line 5 .* 3 fields"),
        (CLEAN.replace("1.5", "1,5"), "Line 2 .* 3 fields"),
        ("day,sales\n2024-01-30,1,5\n2024-01-31,2,5\n", "Line 2 .* 3 fields"),
        ((CLEAN + "2024-02-02,1,5\n").replace("\n", ",\n"), "Line 5"),
        (CLEAN.replace("1.5", '"1.5'), "Line 2 .* quote"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("y,y\n1,2\n", "'y' twice"),
        ("t,y\n1,é\n".encode("cp1252"), "Line 2 .* --encoding"),
    ],
)
def test_bad_files(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_sources(read, tmp_path, monkeypatch):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").equals(read(CLEAN))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert files.read_table("-").equals(read(CLEAN))
    with pytest.raises(ValueError, match="Cannot read"):
        files.read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(files, "_MAX_BYTES", 10)
    with pytest.raises(ValueError, match="over 2 GB"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t,y\n1,1.234\n2,987\n", 1.234),
        ("t\ty\n1\t1.234\n2\t2.345\n", 1.234),
        ("t;y\n0,5;1.234\n1;987\n", 1234),
        ("t;y\n1;1.234\n2;987\n", None),
        ("t;y\n01.2024;1.234\n02.2024;987\n", None),
        ('t,y\n1,"1,234"\n2,"2,345"\n', None),
    ],
)
def test_the_file_decides_the_decimal_mark(read, text, expected):
    if expected:
        assert numbers(read(text), "y").iloc[0] == expected
    else:
        with pytest.raises(ValueError, match=r"line 2.*--decimal"):
            numbers(read(text), "y")
        assert numbers(read(text, decimal=","), "y").iloc[0] in (1234, 1.234)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("1e3|-.5|+2.", [1000, -0.5, 2]),
        ("1.234|987", [1.234, 987]),
        ("1.234,5|1\xa0234|7", [1234.5, 1234, 7]),
        ("1,234.5|1'234|12,34,567", [1234.5, 1234, 1234567]),
        ("１２．５|−3", [12.5, -3]),
        ("$1.50|-$2|$-3", [1.5, -2, -3]),
        ("(1.5)|2-|3", [-1.5, -2, 3]),
        ("12 kg|1,5 kg", [12, 1.5]),
        ("5 %|2,5%", [5, 2.5]),
        ("1|NaN|n/a|-|#DIV/0!|NULL|", [1, *[NAN] * 6]),
        ([1.234, "2,5", None, Decimal("0.5")], [1.234, 2.5, NAN, 0.5]),
        (pd.array([1, None], "Int64"), [1, NAN]),
    ],
)
def test_numbers(values, expected):
    assert cells.kind_of(column(values)) == "number"
    assert_array_equal(cells.as_numbers(column(values)), expected)


@pytest.mark.parametrize("decimal", [None, "."])
@pytest.mark.parametrize("bad", ["about 3", "inf", "1e999", "1_0", "10²", "3%", "2,5", "1.2.3"])
def test_bad_numbers_are_named(bad, decimal):
    values = column(["1.5", "2.5", bad])
    assert cells.kind_of(values) == "number"
    with pytest.raises(ValueError, match=f"Column 'x' has '{bad}' at row 2"):
        cells.as_numbers(values, decimal)


def test_booleans_and_other_kinds():
    kinds = [cells.kind_of(column(v)) for v in ("Yes|NO", [True], "a|b|1", "NA|", [NAN])]
    assert kinds == ["boolean", "boolean", "text", "empty", "empty"]
    assert_array_equal(cells.as_booleans(column("TRUE|no||1")), [1, 0, NAN, 1])
    assert_array_equal(cells.as_booleans(column([0.0, NAN, 1.0])), [0, NAN, 1])
    with pytest.raises(ValueError, match="2 at row 1"):
        cells.as_booleans(column([1, 2]))


@pytest.mark.parametrize(
    ("values", "last"),
    [
        ("2024-01-31|2024-01-31T06:30:01.5", "2024-01-31 06:30:01.5"),
        ("2024-01-31 23:00|2024-01-31 24:00", "2024-02-01"),
        ("20240131T0500Z|20240131T063000Z", "2024-01-31 06:30Z"),
        ("2024-01-31|2024-01-31 06:00-0330", "2024-01-31 06:00-03:30"),
        ("1949-01|1949-02", "1949-02-01"),
        *((text, "2020-04-01") for text in ("2020Q2", "2020 q2", "Q2 2020", "2020M04", "04.2020")),
        ("2020-W05", "2020-01-27"),
        *((text, "2024-01-31") for text in ("31 Jan 2024", "January 31, 2024", "31-Jan-24")),
        *((text, "2024-01-31") for text in ("31.01.2024", "2024/01/31", "1/31/24", "20240131")),
        ("Dec-23|Jan-24", "2024-01-01"),
        ("Dec-68|Jan-69|Dec-68", "1968-12-01"),
        ("24/01/30|24/01/31|24/02/01", "2024-02-01"),
        ("1/31/2024 11:00 PM|2/1/2024 12:00 AM", "2024-02-01"),
        ("01/11/2020|01/12/2020|01/01/2021|01/02/2021", "2021-02-01"),
        ([202012, 202101], "2021-01-01"),
        ([2024013123, 2024020100], "2024-02-01"),
        ("1706659200|1706662800", "2024-01-31 01:00Z"),
        ([1706659200000, 1706659200500], "2024-01-31 00:00:00.5Z"),
        ("45322|45322.0416667", "2024-01-31 01:00"),
        ([dt.date(2024, 1, 31)], "2024-01-31"),
        (pd.period_range("2020Q1", periods=2, freq="Q"), "2020-04-01"),
        (pd.date_range("2024-01-31", periods=1, tz="Asia/Tokyo"), "2024-01-31 00:00+09:00"),
    ],
)
def test_dates(values, last):
    assert dates.holds_dates(column(values, "Date"))
    assert as_times(column(values, "Date")).iloc[-1].isoformat() == pd.Timestamp(last).isoformat()


def test_daylight_saving_keeps_the_instants():
    times = as_times(column("2024-03-10T01:00-05:00|2024-03-10T03:00-04:00"))
    assert [time.strftime("%H%z") for time in times] == ["01-0500", "03-0400"]


def test_order_of_day_and_month():
    year = column([f"01/{month:02}/2020" for month in range(1, 13)])
    assert dates.holds_dates(year)
    with pytest.raises(ValueError, match=r"'01/02/2020' at row 1.*--dayfirst or --monthfirst"):
        as_times(year)
    assert as_times(year, dayfirst=True).iloc[-1] == pd.Timestamp("2020-12-01")
    assert as_times(year, dayfirst=False).iloc[-1] == pd.Timestamp("2020-01-12")
    long = column("01/11/2020|01/12/2020|01/01/2021|01/05/2022|01/06/2022")
    assert as_times(long, series=np.array([0, 0, 0, 1, 1])).iloc[-1] == pd.Timestamp("2022-06-01")


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ("0|1|2", "time"),
        ([1999.0, 2000.0], "date"),
        ([200001, 200002], "step"),
        ([45322, 45323], "step"),
        ([20000, 20001], "time"),
        ([24290, 24291], "month"),
        ("9007199254740993|9007199254740995", "t"),
    ],
)
def test_counters(values, name):
    times = as_times(column(values, name))
    assert times.dtype == np.int64
    assert list(times) == [int(value) for value in column(values)]
    assert not dates.holds_dates(column(values, name))


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-30", "2024-01-31", None],
        "2024-01-30|2024-01-31|2024-02-30",
        "2024-01-30|2024-01-31|today",
        "2024-01-30|2024-01-31|2024-01-31 25:00",
        "13/01/2024|14/01/2024|01/15/2024",
        "13/01/2024|14/01/2024|01-02-2024",
        "2024-01-31 01:00Z|2024-01-31 02:00Z|2024-01-31 03:00",
        "20240227|20240228|20240230|20240301|20240302",
        "1|2|NA",
        [1, 2, 2.5],
    ],
)
def test_bad_times_are_named(values):
    with pytest.raises(ValueError, match=r"Column 'x' has .* at row 2"):
        as_times(column(values))


def test_days_without_a_year_are_not_years():
    with pytest.raises(ValueError, match="a day or a year"):
        as_times(column("Jan-29|Jan-30|Jan-31"))


def test_measurements_are_not_dates(rng):
    for values in (
        rng.normal(2010, 5, 99).round(2),
        rng.integers(190_000, 210_000, 99),
        rng.integers(10**9, 2 * 10**9, 99),
        3 * 10**8 + rng.integers(10**5, 10**6, 99).cumsum(),
        10**9 + np.arange(99),
        [True, False],
        ["H1", "M3", "Q4"],
    ):
        assert not dates.holds_dates(column(values))
        assert not dates.holds_dates(column(values).astype(str))
    assert not dates.holds_dates(column(rng.integers(40_000, 50_000, 99), "sales per day"))


def test_text_is_written_as_text(capsys):
    table = pd.DataFrame({"=id": ["@a", "-5", "-x", None], "y": [-1 / 3, 1, NAN, 2]})
    files.write_table(table, None)
    assert capsys.readouterr().out == "'=id,y\n'@a,-0.3333333333\n-5,1\n'-x,\n,2\n"
    assert table.iloc[0, 0] == "@a"


def test_a_carriage_return_starts_no_row(tmp_path):
    files.write_table(pd.DataFrame({"id": ["a\r=1", "b"], "y": [1, 2]}), tmp_path / "out.csv")
    assert len(files.read_table(tmp_path / "out.csv")) == 2


def test_parquet(tmp_path, monkeypatch):
    path = tmp_path / "table.PARQUET"
    pd.DataFrame({"y": [1, 2]}, pd.date_range("2024", periods=2)).to_parquet(path)
    assert list(files.read_table(path)) == ["time", "y"]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="tables extra"):
        files.write_table(pd.DataFrame({"z": [1]}), path)
    monkeypatch.undo()
    assert list(files.read_table(path)) == ["time", "y"]


@given(
    rows=st.lists(
        st.tuples(
            st.text('ab07,;|" é', min_size=1).map(str.strip).filter(bool),
            st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)),
            st.floats(-1e300, 1e300, allow_subnormal=False) | st.just(NAN),
        ),
        min_size=1,
    ),
    suffix=st.sampled_from([".csv", ".tsv", ".parquet"]),
)
def test_round_trip(tmp_path, rows, suffix):
    written = pd.DataFrame(rows, columns=["id", "time", "y"])
    files.write_table(written, tmp_path / f"table{suffix}")
    table = files.read_table(tmp_path / f"table{suffix}", decimal=".")
    assert list(table["id"]) == list(written["id"])
    assert list(as_times(table["time"])) == list(written["time"])
    assert_allclose(numbers(table, "y"), written["y"], rtol=1e-9)
