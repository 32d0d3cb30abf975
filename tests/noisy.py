"""Noisy data, networks of every kind, and the tests that each way of taking in rows must pass."""

import copy
import functools
import itertools
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from echocast import EchoStateNetwork, load
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import network, run_python, waves

KINDS = {
    "plain": {},
    "float32": {"dtype": "float32"},
    "lags and leak": {"lags": [1, 3], "leak_rate": 0.6, "readout_input": False},
    "driven": {"input_parameters": [[0.5]]},
    "partly read": {"observed_idx": [1], "lags": [1, 4]},
    "upsampled": {"upsample": 2},
    "constant column": {},
}
SPOILERS = {
    "shorter": lambda array: np.atleast_1d(array)[1:],
    "deeper": lambda array: array[..., None],
    "NaN": lambda array: array * np.nan,
    "text": lambda array: array.astype(str),
    "absent": None,
}


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def with_noise(rows, deviation=0.1, seed=0):
    return rows + deviation * np.random.default_rng(seed).standard_normal(rows.shape)


def with_gaps(rows, share=0.05, seed=0):
    return np.where(np.random.default_rng(seed).random(rows.shape) < share, np.nan, rows)


def small(**keywords):
    return network(**{"N_units": 20, "N_wash": 20, "tikh": 1e-2, "n_threads": 1} | keywords)


def driven(rows, seed=0):
    """y[t] = 0.5 y[t − 1] + 2 x[t], and x."""
    x, y = np.random.default_rng(seed).standard_normal(rows), np.zeros(rows)
    for t in range(1, rows):
        y[t] = 0.5 * y[t - 1] + 2 * x[t]
    return y, x


@dataclass
class Case:
    """A network that was trained on the first 160 of the rows."""

    esn: EchoStateNetwork
    rows: np.ndarray
    covariates: np.ndarray | None

    def exog(self, first, end):
        return None if self.covariates is None else self.covariates[first:end]

    def stream(self, first=100, end=160):
        return self.esn.stream(self.rows[first:end], self.exog(first, end))

    def ahead(self, stream):
        return stream.forecast(8, exog=self.exog(0, 16))


@functools.cache
def case_of(kind, denoise):
    rows, exog = with_noise(waves(400)), waves(400, 1, phase=3) if kind == "driven" else None
    if kind == "constant column":
        rows[:, 0] = 7
    rows.flags.writeable = False
    esn = small(denoise=denoise, **KINDS[kind])
    return Case(esn.train(rows[:160], None if exog is None else exog[:160]), rows, exog)


def arrays_of(thing, path):
    thing.save(path)
    with np.load(path) as file:
        return dict(file)


def assert_refused(path, saved, keys, spoil):
    """The file does not load if any one of those arrays is spoilt."""
    assert keys
    for key in keys:
        others = {name: array for name, array in saved.items() if name != key}
        np.savez(path, **others, **({key: spoil(saved[key])} if spoil else {}))
        with pytest.raises(ValueError, match="Cannot load"):
            load(path)


class SameNumbers:
    """A subclass names a `method` of Stream, its `options`, and the values of `denoise` to try."""

    method: str
    options: tuple = ()
    denoises = False, True

    def pytest_generate_tests(self, metafunc):
        if "denoise" in metafunc.fixturenames:
            metafunc.parametrize("denoise", self.denoises)

    @pytest.fixture(params=KINDS)
    def case(self, request, denoise):
        return case_of(request.param, denoise)

    def feed(self, stream, rows, exog=None):
        return getattr(stream, self.method)(rows, exog=exog, **dict(self.options))

    def fed(self, case, stream, first, end):
        return self.feed(stream, with_gaps(case.rows)[first:end], case.exog(first, end))

    @settings(max_examples=4)
    @given(cuts=st.lists(st.integers(80, 140), min_size=1, max_size=5), known=st.integers(8, 60))
    def test_cuts_into_calls(self, case, cuts, known):
        whole, parts = case.stream(160 - known), case.stream(160 - known)
        self.fed(case, whole, 160, 280)
        edges = [160, *sorted(2 * cut for cut in cuts), 280]
        for first, end in itertools.pairwise(edges):
            self.fed(case, parts, first, end)
        assert parts.steps == whole.steps == 120 // case.esn.upsample
        assert_array_equal(case.ahead(parts), case.ahead(whole), strict=True)

    @pytest.mark.usefixtures("kernels")
    def test_one_by_one_on_each_instruction_set(self, denoise):
        rows = with_gaps(case_of("plain", denoise).rows)[160:240]
        esn = pickle.loads(pickle.dumps(case_of("plain", denoise).esn))
        single = esn.stream()
        for row in rows:
            assert self.feed(single, row) is single
        assert_array_equal(single.forecast(9), self.feed(esn.stream(), rows).forecast(9))

    def test_alone_or_in_a_batch_on_any_threads(self, case):
        """The members differ in their gaps, and in how far they are from being settled."""
        starts = [(100, 160), (20, 28), (60, 200), (150, 170), (0, 60)]
        histories = [case.rows[first:end] for first, end in starts]
        known = None if case.covariates is None else [case.exog(*start) for start in starts]
        rows = np.stack([with_gaps(case.rows[e : e + 100], seed=e + f) for f, e in starts])
        exog = case.exog(160, 260)
        alone = [
            case.ahead(self.feed(case.stream(*start), own, exog))
            for start, own in zip(starts, rows, strict=True)
        ]
        for threads in 1, 3:
            batch = self.feed(case.esn.copy(n_threads=threads).stream(histories, known), rows, exog)
            assert_array_equal(case.ahead(batch), alone)
        picked = self.fed(case, batch[3], 260, 300)
        expected = self.fed(case, self.feed(case.stream(*starts[3]), rows[3], exog), 260, 300)
        assert_array_equal(case.ahead(picked), case.ahead(expected))

    def test_a_far_larger_neighbour_does_not_leak(self, denoise):
        case = case_of("lags and leak", denoise)
        rows = case.rows[160:240]
        batch = self.feed(case.esn.stream().ensemble(2, 0), np.stack([1000 * rows, rows]))
        alone = self.feed(case.esn.stream().ensemble(2, 0)[1], rows)
        assert_array_equal(batch[1].forecast(5), alone.forecast(5))

    @pytest.mark.parametrize("known", [8, 60])
    def test_copied_saved_and_pickled(self, case, known, tmp_path):
        stream = self.fed(case, case.stream(160 - known), 160, 162 if known == 8 else 210)
        stream.save(tmp_path / "stream.npz")
        assigned = case.stream()
        assigned.state = stream.state
        others = [
            *(stream.copy(), copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))),
            *(load(tmp_path / "stream.npz"), assigned),
            case.esn.stream(state=pickle.loads(pickle.dumps(stream.state))),
        ]
        expected = case.ahead(self.fed(case, stream, 210, 290))
        for other in others:
            assert_array_equal(case.ahead(self.fed(case, other, 210, 290)), expected, strict=True)

    def test_a_new_process_goes_on_alike(self, tmp_path):
        case = case_of("lags and leak", self.denoises[-1])
        stream = self.fed(case, case.stream(), 160, 210)
        stream.save(tmp_path / "stream.npz")
        script = f"""
            import echocast, sys
            stream = echocast.load(sys.argv[1])
            stream.{self.method}({case.rows[210:250].tolist()}, **{dict(self.options)})
            print(stream.forecast(3).tolist())
        """
        expected = self.feed(stream, case.rows[210:250]).forecast(3).tolist()
        assert run_python(script, tmp_path / "stream.npz") == str(expected)

    def test_only_the_stream_moves(self, case):
        stream = self.fed(case, case.esn.stream(), 160, 200)
        fork, state, own = stream.copy(), stream.state, case.ahead(stream)
        pickles = pickle.dumps(state), pickle.dumps(case.esn), pickle.dumps(np.random.get_state())  # noqa: NPY002
        rows = with_gaps(case.rows)[200:260]
        self.feed(stream, rows, case.exog(200, 260))
        assert_array_equal(rows, with_gaps(case.rows)[200:260])
        assert_array_equal(case.ahead(fork), own)
        assert_array_equal(case.ahead(stream), case.ahead(stream))
        after = state, case.esn, np.random.get_state()  # noqa: NPY002
        assert tuple(map(pickle.dumps, after)) == pickles

    def test_a_shorter_forecast_is_a_prefix(self, case):
        stream = self.fed(case, case.stream(), 160, 240)
        longest = stream.forecast(50, case.exog(240, 340))
        assert (longest.shape, longest.dtype) == ((50, 2), case.esn.dtype)
        for steps in 1, 2:
            assert_array_equal(stream.forecast(steps, case.exog(240, 340)), longest[:steps])
        assert_array_equal(stream.advance(50, exog=case.exog(240, 340)), longest)

    def test_a_constant_column_stays_constant(self, denoise):
        case = case_of("constant column", denoise)
        assert_allclose(self.fed(case, case.stream(), 160, 260).forecast(20)[:, 0], 7, rtol=1e-9)

    @pytest.mark.filterwarnings("ignore:This network blows up in closed loop")
    def test_a_ramp_goes_on_from_the_last_row(self, denoise):
        ramp = np.arange(700) % 7
        esn = small(denoise=denoise, tikh=1e-6).train(with_noise(ramp[:280], 0.02))
        stream = self.feed(esn.stream(ramp[:70]), ramp[70:102])
        assert_allclose(stream.forecast(5), [4, 5, 6, 0, 1], atol=0.2)

    def test_any_kind_of_array_gives_the_same_numbers(self, denoise):
        case = case_of("plain", denoise)
        counts = case.rows[160:200].round()
        expected = self.feed(case.stream(), counts).forecast(5)
        kinds = [counts.astype(dtype) for dtype in ("i2", "i8", "f4", ">f8")]
        strided = np.asfortranarray(counts.repeat(2, axis=0))[::2]
        for rows in *kinds, strided, counts.tolist(), pd.DataFrame(counts):
            assert_array_equal(self.feed(case.stream(), rows).forecast(5), expected)

    def test_columns_are_matched_by_name(self, denoise):
        case = case_of("plain", denoise)
        table = pd.DataFrame(case.rows, columns=["a", "b"])
        esn = case.esn.copy().train(table[:160])
        named = self.feed(esn.stream(), table[160:200][["b", "a"]])
        self.feed(named, table.iloc[200][["b", "a"]])
        expected = self.feed(case.esn.stream(), case.rows[160:201])
        assert_array_equal(named.forecast(5), expected.forecast(5))

    @pytest.mark.parametrize(
        ("rows", "exog", "message"),
        [
            ([[10, 10], [10, np.inf]], None, "row 1, column 1"),
            (np.ones((2, 50)), None, r"shape \(2, 50\)"),
            ([10, 10], [1], "trained without covariates"),
        ],
    )
    def test_bad_rows_leave_the_stream_as_it_was(self, denoise, rows, exog, message):
        case = case_of("plain", denoise)
        stream = self.fed(case, case.stream(), 160, 200)
        before = pickle.dumps(stream.state)
        with pytest.raises(ValueError, match=message):
            self.feed(stream, rows, exog)
        assert pickle.dumps(stream.state) == before

    def test_too_few_covariates(self, denoise):
        case = case_of("driven", denoise)
        with pytest.raises(ValueError, match="one row of covariates for each row"):
            self.feed(case.stream(), case.rows[160:170], case.exog(160, 169))

    def test_the_state_fits_no_other_model(self, denoise):
        case = case_of("plain", denoise)
        state = self.fed(case, case.stream(), 160, 200).state
        with pytest.raises(ValueError, match="another model"):
            case_of("constant column", denoise).esn.stream(state=state)
