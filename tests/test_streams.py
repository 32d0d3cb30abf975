"""Streams: the same numbers by any route, gaps, blow-ups, interruptions and bad requests."""

import copy
import io
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from echocast import DivergenceError, EchoStateNetwork, load
from echocast._engine import long_runs, loops
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest
from support import network, reference_run, run_python, waves


@pytest.fixture(scope="module")
def chaotic(lorenz):
    return network(N_units=100, rho=0.1, tikh=1e-10, lags=[1, 3]).train(lorenz[:5000])


@pytest.fixture
def short_legs(monkeypatch):
    monkeypatch.setattr(long_runs, "_LEG_CYCLES", 1)
    monkeypatch.setattr(long_runs, "_FEWEST_STEPS", 37)


def doubling():
    """y[n + 1] = 2 y[n] about the mean, so that any other start blows up."""
    esn = network().train(np.tile([1.0, -1.0], 100))
    Wout = np.zeros(esn.Wout.shape)
    Wout[-2] = 2
    esn.Wout = Wout
    return esn


def test_a_ramp_goes_on_from_the_last_row():
    ramp = np.arange(700) % 7
    stream = network(tikh=1e-8).train(ramp).stream(ramp[:100])
    stream.observe(2).observe(3.0)
    assert_allclose(stream.forecast(5), [4, 5, 6, 0, 1], atol=1e-3)
    assert_allclose(stream.advance(5), [4, 5, 6, 0, 1], atol=1e-3)
    assert stream.steps == 7


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rows_at_once_in_parts_or_one_by_one(dtype):
    data = waves()
    esn = network(lags=[1, 4], leak_rate=0.7, dtype=dtype).train(data)
    whole, parts, single = (esn.stream(data[:50]) for _ in range(3))
    whole.observe(data[50:150].tolist())
    parts.observe(data[50:110]).observe(data[110:150])
    for row in data[50:150]:
        single.observe(row)
    for stream in whole, parts, single, single:
        assert_array_equal(stream.forecast(20), esn.forecast(20, data[:150]))
        assert stream.forecast(1).dtype == dtype


@given(
    cuts=st.lists(st.integers(0, 400), max_size=5),
    every=st.sampled_from([1, 1, 2, 7, 150]),
    members=st.sampled_from([0, 3, 21]),
    noise=st.sampled_from([0, 1e-3]),
    threads=st.integers(1, 3),
)
def test_any_cut_gives_the_same_bits(chaotic, short_legs, cuts, every, members, noise, threads):
    def start(esn):
        return esn.stream().ensemble(members, noise=noise) if members else esn.stream()

    stream, whole = start(chaotic.copy(n_threads=threads)), start(chaotic).forecast(sum(cuts) + 9)
    parts = [stream.advance(steps, every) for steps in [0, *cuts]]
    assert_array_equal(np.concatenate(parts, -2), whole[..., every - 1 : sum(cuts) : every, :])
    assert_array_equal(stream.advance(9), whole[..., -9:, :])


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("topology", [None, "householder_orthogonal", ("erdos_renyi", {"p": 0.05})])
def test_a_member_is_the_same_alone_and_in_any_batch(topology, dtype):
    esn = network(N_units=131, topology=topology, dtype=dtype, n_threads=1, lags=[2, 1])
    esn = esn.copy(rho=None, hyperparameters_to_optimize=[])
    batch = esn.train(waves(columns=5)).stream().ensemble(39, perturbation=0, noise=0.01)
    together = batch.forecast(50)
    assert len(np.unique(together[:, 0, 0])) > 35
    for member in range(39):
        assert_array_equal(batch[member].forecast(50), together[member])


def test_chunks_and_out_hold_the_same_rows(chaotic, tmp_path, short_legs):
    expected = chaotic.forecast(1005)[9::10]
    stream = chaotic.stream()
    chunks = list(stream.chunks(1005, rows=30, every=10))
    assert [len(chunk) for chunk in chunks] == [30, 30, 30, 10]
    assert stream.steps == 1005
    assert_array_equal(np.concatenate(chunks), expected)
    assert_array_equal(next(chaotic.stream().chunks(rows=100, every=10)), expected)
    out = np.lib.format.open_memmap(tmp_path / "run.npy", "w+", "f8", (100, 3))
    assert chaotic.stream().advance(1005, 10, out) is out
    assert_array_equal(np.load(tmp_path / "run.npy"), expected)


def test_memory_does_not_grow_with_the_run(chaotic):
    stream = chaotic.stream()
    tracemalloc.start()
    rows = stream.advance(3_000_000, every=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.shape == (3000, 3)
    assert peak < 500_000


@pytest.mark.usefixtures("kernels")
def test_missing_values_are_bridged_by_the_prediction():
    data = waves()
    esn = network(lags=[1, 2]).train(data)
    gappy = data[100:130].copy()
    gappy[3, 0] = gappy[10:20] = gappy[-1, 1] = np.nan
    filled = data[:100]
    for row in gappy:
        filled = np.vstack(
            [filled, np.where(np.isnan(row), reference_run(esn, filled)[1][-1], row)]
        )
    expected = esn.forecast(5, filled)
    assert_allclose(esn.stream(data[:100]).observe(gappy).forecast(5), expected, atol=1e-9)
    batch = esn.stream(np.stack([data[:100]] * 19))
    batch.observe(np.stack([data[100:130], gappy] * 9 + [gappy]))
    assert_allclose(batch.forecast(5)[[1, 18]], [expected] * 2, atol=1e-9)
    assert_array_equal(batch.forecast(5)[0], esn.forecast(5, data[:130]))


def test_tracking_returns_the_predictions_that_came_before_the_rows():
    esn, data = network(lags=[1, 2]).train(waves()), waves(phase=3)
    stream = esn.stream(data[:100])
    assert_array_equal(stream.track(data[100:130]), esn.predict(data)[99:129])
    assert_array_equal(stream.forecast(3), esn.forecast(3, data[:130]))


def test_covariates_and_upsampling(rng, short_legs):
    exog = rng.normal(size=(1000, 2))
    data = waves(1000) + exog
    esn = network(upsample=2).train(data[:600], exog[:600])
    stream = (
        esn.stream().observe(data[600:602], exog[600:602]).observe(data[602:700], exog[602:700])
    )
    expected = esn.forecast(150, data[:700], exog[700:], exog[:700])
    assert_array_equal(np.concatenate(list(stream.copy().chunks(150, 40, 1, exog[700:]))), expected)
    assert_array_equal(stream.advance(150, exog=exog[700:]), expected)
    with pytest.raises(ValueError, match="multiple of 2"):
        stream.observe(data[0], exog[0])
    with pytest.raises(ValueError, match=r"exog has shape \(3, 2\), but \(2, 2\)"):
        stream.observe(data[:2], exog[:3])


def test_noise_has_the_size_asked_for_and_follows_the_seed(chaotic, lorenz):
    stream = chaotic.stream()
    first = stream.ensemble(4000, perturbation=0, noise=0.01).forecast(1)[:, 0]
    assert_allclose(first.std(axis=0), 0.01 * lorenz[:5000].std(axis=0), rtol=0.05)
    assert abs(np.corrcoef(first.T)[0, 1:]).max() < 0.05
    assert kstest((first - first.mean(axis=0))[:, 2] / first[:, 2].std(), "norm").pvalue > 0.01
    runs = [stream.ensemble(3, noise=0.01, seed=seed).forecast(9) for seed in (1, 1, 2)]
    assert_array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[0], runs[2])


def test_copies_saves_and_states_go_on_identically(chaotic, tmp_path):
    stream = chaotic.stream().ensemble(3, noise=1e-3)
    stream.advance(13, every=5)
    stream.save(tmp_path / "stream.npz")
    state = pickle.loads(pickle.dumps(stream.state))
    others = [stream.copy(), copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))]
    others += [chaotic.stream(state=state), chaotic.stream()]
    others[-1].state = state
    expected = stream.advance(500, every=5)
    for other in others:
        assert_array_equal(other.advance(500, every=5), expected)
    script = "import echocast, sys; print(echocast.load(sys.argv[1]).advance(500, 5).tolist())"
    assert run_python(script, tmp_path / "stream.npz") == str(expected.tolist())


def test_a_stream_keeps_its_model_and_leaves_it_alone():
    esn = network().train(waves())
    before, stream = esn.forecast(9), esn.stream()
    assert_array_equal(stream.advance(4), before[:4])
    assert_array_equal(esn.forecast(9), before)
    esn.train(waves(phase=3))
    assert_array_equal(stream.advance(5), before[4:])


@pytest.mark.parametrize("sparse", [True, False])
def test_a_state_tells_apart_matrices_with_the_same_entries(sparse):
    cycles = [np.roll(np.eye(60), shift, axis=0) for shift in (1, 7, -1)]
    first, *others = (network(topology=W, sparse=sparse).train(waves()) for W in cycles)
    for other in others:
        with pytest.raises(ValueError, match="another model"):
            other.stream(state=first.stream().state)


@pytest.mark.parametrize("topology", [None, "householder_orthogonal", "erdos_renyi", "orthogonal"])
def test_a_state_suits_its_model_after_loading(topology, tmp_path):
    esn = network(topology=topology, rho=None, hyperparameters_to_optimize=[]).train(waves())
    esn.save(tmp_path / "model.npz")
    resumed = load(tmp_path / "model.npz").stream(state=esn.stream().state)
    assert_array_equal(resumed.forecast(5), esn.forecast(5))


def test_a_wrong_state_is_refused(chaotic):
    small = network().train(waves())
    with pytest.raises(ValueError, match=r"shape \(1, 60\).*needs \(1, 100\)"):
        chaotic.stream(state=small.stream().state)
    with pytest.raises(ValueError, match="another model"):
        network(seed=1).train(waves()).stream().state = small.stream().state
    for other in {"topology": "erdos_renyi"}, {"calibration": "flow_control"}:
        with pytest.raises(ValueError, match="another model"):
            network(**other).train(waves()).stream(state=small.stream().state)
    with pytest.raises(TypeError, match=r"\(members, 60\), got an array of shape \(7,\)"):
        small.stream(state=np.zeros(7))
    with pytest.raises(ValueError, match=r"state\.reservoir has NaN"):
        small.stream(state=replace(small.stream().state, reservoir=np.full((1, 60), np.nan)))


@pytest.mark.usefixtures("kernels", "short_legs")
def test_one_member_blows_up_and_the_others_finish(tmp_path):
    history = np.zeros((19, 1, 1))
    history[5] = 2.0**-30
    stream = doubling().stream(history)
    stream.advance(3)
    with pytest.raises(DivergenceError, match="member 5 at step 46") as caught:
        stream.advance(100, every=4)
    rows = caught.value.partial[..., 0]
    assert_array_equal(rows[5, :11], 2.0 ** np.arange(-23, 20, 4))
    assert np.isnan(rows[5, 11:]).all()
    assert (np.delete(rows, 5, 0) == 0).all()
    assert (stream.steps, stream.diverged) == (103, {5: 49})
    stream.save(tmp_path / "stream.npz")
    with pytest.raises(DivergenceError, match="earlier call"):
        load(tmp_path / "stream.npz").forecast(1)
    assert stream[stream.health().diverged ^ True].advance(5).shape == (18, 5, 1)


def test_a_lone_blow_up_ends_the_run_at_once():
    with pytest.raises(DivergenceError, match="step 19") as caught:
        doubling().stream([1.0]).advance(10**15, every=10**14)
    assert np.isnan(caught.value.partial).all()
    with pytest.raises(DivergenceError, match="step 19"):
        list(doubling().stream([1.0]).chunks(100, rows=7))


def test_only_a_prediction_that_is_used_can_diverge():
    stream = doubling().stream([0.0]).observe([9e5, 1.0, np.nan])
    assert stream.forecast(1) == 4
    with pytest.raises(DivergenceError, match="step 18"):
        stream.observe([np.nan] * 30)


def test_health(chaotic):
    stream = chaotic.stream()
    stream.advance(100_000, every=1000)
    assert stream.health()
    assert str(stream.health()) == "healthy"

    esn = doubling()
    esn.Wout = esn.Wout / 4
    stream = esn.stream(np.reshape([1.0, 40.0], (2, 1, 1)))
    stream.advance(100, every=100)
    health = stream.health()
    assert health.collapsed.tolist() == [True, True]
    assert health.out_of_range.tolist() == [False, True]
    assert health.left_range_at.tolist() == [-1, 0]
    assert not health
    assert str(stream[0].health()) == "collapsed to a fixed point"


@pytest.mark.parametrize(("gain", "diverges"), [(1.5, True), (-1.5, True), (1.002, False)])
def test_health_sees_what_is_about_to_happen(gain, diverges):
    esn = doubling()
    esn.Wout = esn.Wout * gain / 2
    stream = esn.stream([0.5])
    health = stream.health()
    assert (bool(health), health.out_of_range, health.diverged) == (False, True, diverges)
    assert (stream.steps, stream.diverged) == (0, {})
    rows = np.abs(stream.forecast(health.left_range_at + 1))
    assert rows[-2] <= 1.5 < rows[-1]


def test_health_is_false_for_what_it_could_not_check():
    exog = waves(900, 1, phase=2)
    esn = network().train(waves(), exog[:600])
    assert esn.stream().health(exog=exog[600:])
    assert esn.stream().health(exog=np.stack([exog[600:]] * 2)).ok.tolist() == [True, True]
    reports = {
        "pass exog=": esn.stream().health(),
        "give exog for 4 steps": esn.stream().health(exog=exog[600:603]),
        "observe": network().train(waves()).stream(waves(1)).health(),
    }
    for remedy, health in reports.items():
        assert (bool(health), health.ok, health.checked) == (False, False, False)
        assert str(health).startswith(f"not checked: {remedy}")
    assert esn.stream().ensemble(2).health().ok.tolist() == [False, False]


@pytest.mark.parametrize("keywords", [{}, {"upsample": 2, "lags": [1, 3]}, {"dtype": "float32"}])
@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("data", [waves(), waves()[:, 0]], ids=["columns", "flat"])
def test_one_member_forecasts_many_plans(data, count, keywords, rng):
    past, plans = rng.normal(size=(600, 2)), rng.normal(size=(count, 20, 2))
    esn = network(**keywords).train(data, past)
    stream = esn.stream()
    expected = np.array([stream.forecast(9, plan) for plan in plans])
    for forecasts in (
        stream.forecast(9, plans),
        stream.forecast(9, list(plans)),
        stream.ensemble(1, perturbation=0).forecast(9, plans),
        stream.ensemble(count, perturbation=0).advance(9, exog=plans),
        esn.forecast(9, exog=plans),
        esn.forecast(9, data, plans, past),
    ):
        assert_array_equal(forecasts, expected, strict=True)
    assert esn.lyapunov_exponents(2, 9, exog=plans).shape == (count, 2)
    assert (stream.members, stream.steps) == (1, 0)


def test_plans_that_cannot_be_followed_are_refused(rng):
    stream, plans = network().train(waves(), waves()).stream(), rng.normal(size=(3, 9, 2))
    for move in stream.advance, stream.chunks:
        with pytest.raises(ValueError, match=r"3 plans.*ensemble\(3"):
            move(9, exog=plans)
    with pytest.raises(ValueError, match="exog holds 3 series but there are 2"):
        stream.ensemble(2).forecast(9, plans)


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist])
@pytest.mark.parametrize("lags", [[1], [2, 1]])
@pytest.mark.parametrize(("columns", "column"), [(3, 0), (3, 2), (2, 1)])
def test_a_flat_array_that_may_be_a_row_or_a_column_is_refused(columns, column, lags, convert):
    data = waves(610, columns)
    esn = network(observed_idx=[column], lags=lags).train(data[:600])
    values = data[600 : 600 + columns, column]
    with pytest.raises(ValueError, match=r"successive values.*rows\[None\]"):
        esn.stream().observe(convert(values))
    with pytest.raises(ValueError, match=r"successive values.*rows\[:, None\]"):
        esn.stream().ensemble(2).observe(convert(np.stack([values] * 2)))
    successive = esn.stream().observe(convert(values[..., None]))
    assert_array_equal(successive.forecast(3), esn.forecast(3, data[: 600 + columns]))
    blanked = np.where(np.arange(columns) == column, data[600], np.nan)
    for row in data[600][None], blanked, values[:1]:
        stream = esn.stream().observe(convert(row))
        assert_array_equal(stream.forecast(3), esn.forecast(3, data[:601]))


def test_a_labelled_row_of_a_partly_observed_table_is_one_row():
    import pandas as pd

    table = pd.DataFrame(waves(601, 3), columns=["x", "y", "z"])
    stream = network(observed_idx=[0]).train(table[:600]).stream()
    assert stream.observe(table.iloc[600]).steps == 1
    assert stream.observe(table.x[:3]).steps == 4
    with pytest.raises(ValueError, match="successive values"):
        stream.observe(pd.Series([10.0, 10.1, 10.2]))


def test_after_ctrl_c_the_stream_stands_at_a_known_step():
    printed = run_python("""
        import _thread, signal, threading
        from support import *
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        esn = network().train(waves())
        stream = esn.stream()

        def interrupt():
            while not stream.steps:
                pass
            _thread.interrupt_main()

        threading.Thread(target=interrupt).start()
        try:
            stream.advance(10**11, every=10**5)
        except KeyboardInterrupt as stop:
            again = esn.stream()
            print(0 < stream.steps < 10**10)
            print(np.array_equal(again.advance(stream.steps, 10**5), stop.partial))
            print(np.array_equal(again.forecast(5), stream.forecast(5)))
    """)
    assert printed.split() == ["True"] * 3


def test_an_interrupted_short_call_loses_no_rows():
    printed = run_python("""
        import signal
        from support import *
        stream, rows = network().train(waves()).stream(), []
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        whole = 0
        for _ in range(20):
            rows, start = [], stream.steps
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.005)
                while True:
                    rows.append(stream.advance(2000))
            except KeyboardInterrupt as stop:
                rows.append(getattr(stop, "partial", []))
            whole += sum(map(len, rows)) == stream.steps - start
        print(whole)
    """)
    assert int(printed) >= 15  # one can still land between the return and the append


def test_threads_that_share_a_stream_take_turns(chaotic, short_legs):
    stream, expected = chaotic.stream(), chaotic.forecast(8001)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda at: stream.advance(100, 1 + at % 2), range(80)))
    assert stream.steps == 8000
    assert_array_equal(stream.forecast(1)[0], expected[-1])
    assert {tuple(part[-1]) for part in parts} == set(map(tuple, expected[99::100]))


def test_a_running_stream_can_be_watched(chaotic, monkeypatch, short_legs):
    stream, seen, advanced = chaotic.stream(), [], loops.advance

    def watched(*arguments):
        watcher = threading.Thread(target=lambda: seen.append(stream.copy().steps))
        watcher.start()
        watcher.join(10)
        return advanced(*arguments)

    monkeypatch.setattr(loops, "advance", watched)
    stream.advance(100, every=2)
    assert seen == [0, 37, 74]


def test_a_bar_shows_on_a_terminal_only(chaotic, capsys, monkeypatch):
    monkeypatch.setattr("echocast._base.progress._DELAY", 0)
    chaotic.stream().advance(100, every=2)
    assert capsys.readouterr() == ("", "")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    chaotic.stream().advance(100, every=2)
    assert "Advancing" in terminal.getvalue()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.observe(np.zeros(2)), r"shape \(2,\).*one row as \(3,\)"),
        (lambda s: s.observe(np.zeros((3, 9))), r"several as \(time, 3\)"),
        (lambda s: s.observe(np.array([0, np.inf, 0])), "inf at row 0, column 1"),
        (lambda s: s.observe(np.zeros(3), exog=1), "without covariates"),
        (lambda s: s.ensemble(4).observe(np.zeros(3)), r"one row as \(4, 3\)"),
        (lambda s: s.forecast(-1), "n_steps must be at least 0"),
        (lambda s: s.forecast(10**13), "GB.*every=.*out="),
        (lambda s: s.advance(10**13), "GB.*every=.*out="),
        (lambda s: s.advance(5, every=0), "every must be at least 1"),
        (lambda s: s.advance(10, 2, np.empty((10, 3))), r"shape \(5, 3\)"),
        (lambda s: s.advance(1, out=np.empty((1, 3), int)), "got dtype int"),
        (lambda s: s.advance(1, out=np.broadcast_to(0.0, (1, 3))), "read-only"),
        (lambda s: s.chunks(rows=0), "rows must be at least 1"),
        (lambda s: s.ensemble(10**12), "GB.*fewer"),
        (lambda s: s.ensemble(2, noise=-1), "noise must be at least 0"),
    ],
)
def test_a_bad_request_changes_nothing(chaotic, call, message):
    stream = chaotic.stream()
    with pytest.raises((ValueError, TypeError), match=message):
        call(stream)
    assert_array_equal(stream.forecast(3), chaotic.forecast(3))


def test_rows_of_a_table_are_read_by_name():
    import pandas as pd

    table = pd.DataFrame(waves(), columns=["a", "b"])
    esn = EchoStateNetwork(N_func_evals=2).train(table[:500])
    stream = esn.stream().observe(table[["b", "a"]][500:599]).observe(table[["b", "a"]].iloc[599])
    assert_array_equal(stream.forecast(3), esn.forecast(3, table))
    for wrong in table["a"][:2], table.rename(columns={"b": "B"}):
        with pytest.raises(ValueError, match=r"reads the columns \['a', 'b'\]"):
            stream.observe(wrong)
