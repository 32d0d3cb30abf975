"""No number comes from a reservoir that still remembers its start."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from echocast import load
from echocast.dynamics import lorenz63, mackey_glass
from numpy.testing import assert_allclose, assert_array_equal
from support import network, reference_run, waves

STARTS = np.arange(3100, 4300, 60)[:, None]
# As the search finds them on noisy data: a weak drive, and a readout with large weights.
SENSITIVE = {"N_units": 300, "rho": 0.9, "sigma_in": 0.02, "tikh": 1e-6}
CASES = {
    "noisy": (lorenz63, 0.05, SENSITIVE),
    "large": (lorenz63, 0.05, SENSITIVE | {"N_units": 500, "seed": 1}),
    "clean": (lorenz63, 0, {"rho": 0.3, "sigma_in": 0.05, "tikh": 1e-18}),
    "lagged": (lorenz63, 0.01, SENSITIVE | {"lags": [1, 12], "dtype": "float32"}),
    "leaky": (lorenz63, 0.05, {"rho": 0.05, "sigma_in": 0.05, "tikh": 1e-6, "leak_rate": 0.1}),
    "slower than N_wash": (lorenz63, 0.02, {"rho": 0.9, "tikh": 1e-6, "leak_rate": 0.03}),
    "delayed": (mackey_glass, 0, {"N_units": 100, "rho": 1.15, "sigma_in": 0.07, "tikh": 1e-14}),
}


def noisy(rows, share):
    return rows + share * rows.std(axis=0) * np.random.default_rng(0).normal(size=rows.shape)


def as_format_2(esn, path):
    """The network as it loads from a file that does not say how long it takes to settle."""
    esn.save(path)
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(str(arrays["header"]))
    del header["rows_to_settle"], header["settings"]["metric_was_lost"]
    np.savez(path, **arrays | {"header": json.dumps(header), "format_version": 2})
    return load(path)


@pytest.fixture(params=CASES)
def case(request):
    system, noise, keywords = CASES[request.param]
    data = noisy(system(5000), noise)
    return network(**keywords).train(data[:3000]), data


@pytest.fixture(scope="module")
def data(lorenz):
    return noisy(lorenz[:4000], 0.05)


@pytest.fixture(scope="module")
def esn(data):
    return network(**SENSITIVE).train(data[:3000])


@pytest.mark.parametrize("from_old_file", [False, True])
def test_errors_are_of_the_size_of_the_steps(case, from_old_file, tmp_path):
    esn, data = case
    if from_old_file:
        esn = as_format_2(esn, tmp_path / "model.npz")
    step, needed = np.diff(data, axis=0).std(axis=0), esn.rows_to_settle
    batch = data[STARTS + np.arange(601)]
    assert (np.abs(esn.predict(batch[:, :-1]) - batch[:, 1:]) < 7 * step).all()
    first = esn.forecast(1, batch[:, :needed])[:, 0]
    assert (np.abs(first - batch[:, needed]) < 7 * step).all()
    for rows in 1, needed - 1:
        with pytest.raises(ValueError, match=f"(needs|at least) {needed}"):
            esn.forecast(1, batch[0, :rows])


def test_only_the_first_rows_are_replaced(esn, data):
    rows, early = data[3000:3100], esn.rows_to_settle - 1
    expected = reference_run(esn, rows)[1]
    assert 10 < early < esn.N_wash
    assert np.abs(expected[:early]).max() > 10 * np.abs(data).max()
    for predicted in esn.predict(rows), esn.predict([rows, rows[:3]])[0]:
        assert_array_equal(predicted[:early], rows[:early])
        assert_allclose(predicted[early:], expected[early:], atol=1e-6)
    assert_array_equal(esn.predict(rows[:3]), rows[:3])


def test_a_column_that_is_not_read_has_its_mean_stand_in(data):
    esn = network(observed_idx=[1]).train(data)
    expected = np.tile(data.mean(axis=0), (2, 1))
    expected[:, 1] = data[:2, 1]
    for rows in data[:99], data[:99, 1]:
        assert_allclose(esn.predict(rows)[:2], expected)


def test_every_closed_loop_refuses_a_short_history(esn, data):
    needed, stream = esn.rows_to_settle, esn.stream(data[:5])
    for call in (
        lambda: esn.forecast(3, data[:5]),
        lambda: esn.forecast(3, data[:5].tolist()),
        lambda: esn.lyapunov_exponents(history=data[:5]),
        lambda: stream.forecast(3),
        lambda: stream.advance(3),
        lambda: stream.chunks(3),
        lambda: stream.ensemble(2).forecast(3),
    ):
        with pytest.raises(ValueError, match=f"needs {needed} rows.* {needed - 5} short"):
            call()


def test_a_stream_may_start_on_one_row_and_settle_later(esn, data, tmp_path):
    stream, tracked = esn.stream(data[:1]), []
    for part in np.split(data[1:100], [1, 2, 9, 10, 60]):
        tracked.append(stream.track(part))
        stream.save(tmp_path / "stream.npz")
        state = pickle.loads(pickle.dumps(load(tmp_path / "stream.npz").state))
        stream = esn.stream(state=state)
    assert_array_equal(np.concatenate(tracked), esn.predict(data[:99]))
    assert_array_equal(stream.forecast(9), esn.forecast(9, data[:100]))

    stream, needed = esn.stream(data[:1]), esn.rows_to_settle
    for row in data[1:needed]:
        assert not stream.health().checked
        stream.observe(row)
    assert_array_equal(stream.advance(9), esn.forecast(9, data[:needed]))


def test_gaps_before_settling_hold_the_last_value_and_do_not_count(esn, data):
    rows, needed = data[1:80].copy(), esn.rows_to_settle
    rows[2, 0] = rows[5:15] = np.nan
    whole, single = esn.stream(data[:1]), esn.stream(data[:1])
    tracked = whole.track(rows)
    assert_array_equal(tracked[3], [data[2, 0], *data[3, 1:]])
    assert_array_equal(tracked[5:16], [data[5]] * 11)
    assert_array_equal(tracked, np.concatenate([single.track(row) for row in rows]))
    assert_array_equal(whole.forecast(5), single.forecast(5))
    with pytest.raises(ValueError, match="is 10 short"):
        esn.stream(data[:1]).observe(rows[: needed - 1]).forecast(1)


def test_members_settle_each_in_its_own_time(esn, data):
    stream = esn.stream([data[:100], data[95:100]])
    with pytest.raises(ValueError, match="history of series 1"):
        stream.forecast(3)
    assert_array_equal(stream[0].forecast(3), esn.forecast(3, data[:100]))
    tracked = stream.track(np.stack([data[100:150]] * 2))
    assert_array_equal(tracked[0], esn.predict(data[:149])[99:])
    assert_array_equal(tracked[1], esn.predict(data[95:149])[4:])


def test_a_training_segment_that_was_left_out_may_be_too_short(data, tmp_path):
    with pytest.warns(UserWarning, match="segment 1"):
        network(**SENSITIVE).train([data[:3000], data[:4]]).save(tmp_path / "model.npz")
    esn = load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="history of series 1"):
        esn.forecast(3)
    assert_array_equal(esn.stream()[0].forecast(3), esn.forecast(3, data[:3000]))


def test_covariates_parameters_and_upsampling(rng):
    pump, level = rng.normal(size=3000).cumsum() % 2, np.zeros(3000)
    for t in range(1, 3000):
        level[t] = 0.95 * level[t - 1] + 0.1 * pump[t] ** 2
    esn = network(upsample=3, input_parameters=[[1]], rho=0.8).train(level, pump)
    needed = esn.rows_to_settle
    assert needed > 3
    with pytest.raises(ValueError, match=f"needs {needed} rows"):
        esn.forecast(1, level[500 : 499 + needed], pump, pump[500 : 499 + needed])
    forecast = esn.forecast(1, level[500 - needed : 500], pump[500:], pump[500 - needed : 500])
    assert_allclose(forecast, esn.forecast(1, level[:500], pump[500:], pump[:500]), atol=0.02)
    assert_array_equal(esn.predict(level[500:], pump[500:])[:1], level[500:501])


def test_the_need_follows_the_readout(esn):
    other, memoryless = esn.copy(), esn.Wout.copy()
    memoryless[: esn.N_units] = 0
    other.Wout = memoryless
    assert other.rows_to_settle == network(rho=0).train(waves()).rows_to_settle == 1
    other.Wout = esn.Wout
    assert abs(other.rows_to_settle - esn.rows_to_settle) < 10


def test_a_reservoir_that_never_forgets_is_not_refused_for_that(data):
    esn = network(N_units=100, rho=3.0, topology="erdos_renyi", tikh=1.0).train(data)
    assert esn.rows_to_settle <= esn.N_wash


def test_a_readout_fitted_to_short_segments_serves_them(lorenz):
    segments = lorenz[:9000].reshape(300, 30, 3)
    esn = network(N_units=200, N_wash=3, leak_rate=0.1).train(segments)
    assert esn.forecast(1).shape == (300, 1, 3)
    step = np.diff(lorenz, axis=0).std(axis=0)
    errors = np.abs(esn.predict(segments)[:, 3:-1] - segments[:, 4:]) / step
    assert errors.mean() < 0.1


def test_the_summary_tells_of_a_slow_reservoir(esn, data):
    slow = network(**CASES["slower than N_wash"][2]).train(data)
    assert f"settles in {slow.rows_to_settle} steps" in slow.training_summary()
    assert "settles" not in esn.training_summary()


@pytest.mark.parametrize("version", [1, 2])
def test_released_files_refuse_a_short_history(version):
    esn = load(Path(__file__).parents[1] / "fixtures" / f"format_{version}_plain.npz")
    series = np.sin(np.arange(60) / 5) + 3
    assert np.abs(esn.predict(series)[:-1] - series[1:]).max() < 0.21
    with pytest.raises(ValueError, match=f"needs {esn.rows_to_settle} rows"):
        esn.forecast(3, series[:1])


def test_a_damaged_count_is_refused(esn, data):
    state = esn.stream(data[:1]).state
    for wrong in np.array([-1]), np.array([1, 2]), np.array([np.nan]):
        with pytest.raises(ValueError, match=r"state\.unsettled\.rows_needed"):
            esn.stream(state=replace(state, unsettled=state.unsettled._replace(rows_needed=wrong)))
