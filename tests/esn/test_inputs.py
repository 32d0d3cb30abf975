"""Data in every usual form gives the same answer; bad input gets an error that says why."""

import numpy as np
import pytest
from echocast import EchoStateNetwork, NotTrainedError, load
from numpy.testing import assert_array_equal
from support import network, waves

COUNTS = np.round(100 * waves(300))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), offset=1).reshape(array.shape)


@pytest.fixture(scope="module")
def trained():
    return network().train(COUNTS)


@pytest.mark.parametrize(
    "data",
    [
        *(COUNTS.astype(dtype) for dtype in ("i2", "u2", "i8", "f4", ">f8", object)),
        np.repeat(COUNTS, 2, axis=0)[::2],
        COUNTS[::-1].copy()[::-1],
        np.asfortranarray(COUNTS),
        np.ma.masked_array(COUNTS),
        read_only(COUNTS),
        unaligned(COUNTS),
        COUNTS.tolist(),
        list(COUNTS),
    ],
)
def test_any_storage_gives_the_float64_answer(data, trained):
    esn = network().train(data)
    assert_array_equal(esn.forecast(9), trained.forecast(9), strict=True)
    assert_array_equal(esn.forecast(9, data), trained.forecast(9), strict=True)
    assert_array_equal(esn.predict(data), trained.predict(COUNTS), strict=True)


def test_results_keep_the_rank_of_the_data():
    pandas = pytest.importorskip("pandas")
    column = COUNTS[:, 0]
    flat = network().train(column).forecast(9)
    for data, expected in [
        (column.tolist(), flat),
        (pandas.Series(column), flat),
        (column[:, None], flat[:, None]),
        (pandas.DataFrame({"y": column}, dtype="Int64"), flat[:, None]),
        (column[None, :, None], flat[None, :, None]),
        ([column], flat[None]),
    ]:
        assert_array_equal(network().train(data).forecast(9), expected, strict=True)


def test_training_keeps_no_reference_to_the_data():
    data = COUNTS.copy()
    esn = network().train(data)
    before, data[:] = esn.forecast(9), 0
    assert_array_equal(esn.forecast(9), before)


def spoiled(rows, value):
    data = COUNTS.copy()
    data[rows, 1] = value
    return data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (spoiled(7, np.nan), "NaN at row 7, column 1"),
        (spoiled(slice(100, 150), np.nan), r"NaN at row 100, column 1 \(50 bad"),
        (spoiled(-1, np.nan), "NaN at row 299, column 1"),
        (spoiled(3, -np.inf), "-inf at row 3, column 1"),
        (spoiled(3, 1e308), "row 3, column 1.*Rescale"),
        (np.ma.masked_equal(spoiled(5, -999), -999), "NaN at row 5, column 1"),
        (np.stack([COUNTS, spoiled(7, np.nan)]), "series 1, row 7, column 1"),
        ([COUNTS, spoiled(7, np.nan)], r"\[1\] has NaN at row 7"),
        ([COUNTS, COUNTS[:, :1]], r"\[1\] has"),
        (np.zeros((2, 5000)), r"\.T"),
        (np.zeros((0, 2)), "non-empty"),
        (np.zeros((2, 2, 99, 2)), r"shape \(2, 2, 99, 2\)"),
        (COUNTS * 1j, "real numbers"),
        (COUNTS.astype(str), "real numbers"),
        ([[1, 2]] * 99 + [[1]], "same length"),
        (None, "has shape"),
        ([], "non-empty"),
    ],
)
def test_bad_data_is_refused_and_the_model_kept(data, message, trained):
    before = trained.forecast(3)
    for call in (
        trained.train,
        trained.predict,
        lambda history: trained.forecast(3, [] if history is None else history),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call(data)
    assert_array_equal(trained.forecast(3), before)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_units": 5}, "no keyword 'n_units'. Did you mean 'N_units'"),
        ({"N_units": 0}, "N_units must be at least 1, got 0"),
        ({"N_units": 10**7}, "N_units must be at most 2,000,000"),
        ({"N_units": 2.5}, "N_units must be a whole number, got 2.5"),
        ({"leak_rate": 0}, "leak_rate must be above 0 and at most 1, got 0"),
        ({"rho": np.nan}, "rho must be finite"),
        ({"tikh": -1}, "tikh must be at least 0"),
        ({"sigma_in": "big"}, "sigma_in must be a number"),
        ({"dtype": "int32"}, "dtype must be 'float64' or 'float32'"),
        ({"lags": [0, 1]}, "lags must be at least 1, got 0"),
        ({"lags": [1, 1]}, "each value once"),
        ({"lags": 3}, "lags must be a list"),
        ({"lags": []}, "lags is empty"),
        ({"n_threads": 0}, "n_threads must be at least 1"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"topology": "erdos_reny"}, "Did you mean 'erdos_renyi'"),
        ({"topology": "erdos_renyi", "recurrent_initializer": "erdos_renyi"}, "only one"),
        ({"y": 500}, "N_units="),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        EchoStateNetwork(**keywords)


@pytest.mark.parametrize(
    ("keywords", "data", "exog", "message"),
    [
        ({}, COUNTS[:51], None, "too short: it has 51 rows.*N_wash=50"),
        ({}, COUNTS, np.ones(299), "exog has 299 rows but the series has 300"),
        ({}, [COUNTS] * 2, [np.ones((300, 1))] * 3, "exog holds 3 series but there are 2"),
        ({"t_train": 400}, COUNTS, None, "t_train . t_val is 400, but data lasts only 300"),
        ({"y": np.ones((3, 9))}, COUNTS, None, r"\(300, 2\), not \(time, 3\)"),
        ({"N_units": 10**6}, np.arange(10.0**6), None, "GB.*smaller N_units"),
        ({"sigma_in": 1e300}, COUNTS, None, "Win, with its gain"),
    ],
)
def test_settings_that_do_not_fit_the_data(keywords, data, exog, message):
    with pytest.raises(ValueError, match=message):
        network(**keywords).train(data, exog)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.forecast(-1), "n_steps must be at least 0, got -1"),
        (lambda m: m.forecast(10**13), "GB.*every=.*out="),
        (lambda m: m.forecast(3, exog=np.ones(3)), "trained without covariates"),
        (lambda m: m.forecast(3, history_exog=np.ones(3)), "without history"),
        (lambda m: m.step(np.ones((2, 1)), np.ones((59, 1))), r"\(59, 1\), but \(60, 1\)"),
        (lambda m: m.step(np.ones((2, 3)), np.ones((60, 2))), r"\(60, 2\), but \(60, 3\)"),
        (lambda m: m.step(np.ones((1, 2)), np.ones((60, 1))), r"u has shape \(1, 2\)"),
        (lambda m: m.step(np.ones((2, 1)), np.full((60, 1), np.nan)), "r has NaN"),
        (lambda m: m.copy(lags=[9]).train(COUNTS).forecast(1, COUNTS[:8]), "lag of 9 needs 9"),
        (lambda m: m.copy(lags=[2]).train(COUNTS).outputs_to_inputs([1, 1]), "latest rows"),
        (lambda m: m.copy().train(COUNTS, COUNTS).forecast(1), "Pass exog="),
    ],
)
def test_bad_requests(call, message, trained):
    with pytest.raises(ValueError, match=message):
        call(trained)


def test_an_untrained_network_says_so():
    for call in lambda m: m.forecast(1), lambda m: m.predict(COUNTS), lambda m: m.Wout:
        with pytest.raises(NotTrainedError, match=r"train\(data\)"):
            call(network())


def test_tables_are_read_by_column_name(tmp_path):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame(np.c_[COUNTS, waves(300, phase=3)], columns=["x", "y", "p", "q"])
    network().train(table[["x", "y"]], table[["p", "q"]]).save(tmp_path / "model.npz")
    esn, shuffled = load(tmp_path / "model.npz"), table[["q", "y", "p", "x"]]
    expected = esn.forecast(5, exog=table[["p", "q"]].to_numpy())
    assert_array_equal(esn.forecast(5, shuffled, shuffled, shuffled), expected)
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        network().train(pandas.DataFrame({"x": [1.0], "y": [None]}, dtype="Float64"))


def test_float32_says_when_it_cannot_show_the_signal():
    with pytest.warns(UserWarning, match="Centre and scale"):
        network(dtype="float32").train(1e8 + waves())
