"""Networks with many inputs or outputs, and their blocks of steps, on every instruction set."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_cases import DTYPES, FEATURES, FORMS, JOBS, Runs, assert_same_bits
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.parametrize("dtype", DTYPES)

OPEN = ["drive", "open_loop"]
# 65 inputs. Blocks start after the longest lag, and need 4 vectors of at most 32 steps.
WIDE = {"outputs": 32, "lags": (1, 3), "covariates": 1}
IN_BLOCKS = 3 + 4 * 32


def steps_in_a_vector(kernels, dtype):
    size = {"avx2": 32, "avx512": 64}.get(kernels.__name__.rpartition("_")[2], 16)
    return 2 * size // np.dtype(dtype).itemsize


@pytest.mark.parametrize("inputs", [63, 64, 65])
@pytest.mark.parametrize("outputs", [15, 16, 17])
def test_either_side_of_the_thresholds(kernels, inputs, outputs, dtype):
    keywords = {"outputs": outputs, "lags": (1, 2, 4), "covariates": inputs - 3 * outputs}
    case = Runs(kernels, 19, 5, dtype=dtype, units=41, **keywords)
    case.check()
    case.check_members(["closed_loop"])


@pytest.mark.parametrize(
    ("units", "form", "features"),
    [
        (0, "sparse", "linear"),
        (1, "dense", "squared"),
        (7, "sparse", "linear"),
        (41, "low rank", "squared"),
        (127, "shift", "squared"),
        (127, "sparse", "linear"),
        (517, "shift", "linear"),
        (517, "dense", "squared"),
    ],
)
def test_blocks_at_awkward_sizes(kernels, units, form, features, dtype):
    keywords = {"units": units, "form": form, "features": features}
    case = Runs(kernels, 1, IN_BLOCKS + 2, dtype=dtype, **keywords, **WIDE)
    case.check(OPEN)
    case.check_cuts(jobs=OPEN)


def test_step_counts_around_the_edges_of_vectors_and_blocks(kernels, dtype):
    lanes = steps_in_a_vector(kernels, dtype)
    # A block has at most 150,000 cells, here in rows of 1,024 + lanes.
    block = 150_000 // lanes // (1024 + lanes) * lanes
    for edge, units in (4 * lanes, 41), (5 * lanes, 41), (2 * block, 1024):
        case = Runs(kernels, 1, edge + 4, dtype=dtype, units=units, form="low rank", **WIDE)
        for case.steps in edge + 4, edge + 3, edge + 2:
            case.check_cuts(range(7, case.steps, 7), OPEN)


@settings(max_examples=10)
@given(
    form=st.sampled_from(FORMS),
    units=st.sampled_from([41, 0, 1, 7, 127]),
    outputs=st.sampled_from([1, 3, 15, 16, 17, 70]),
    lags=st.lists(st.integers(1, 40), min_size=1, max_size=3, unique=True),
    leak=st.sampled_from([1.0, 0.4]),
    features=st.sampled_from(FEATURES[:2]),
    members=st.sampled_from([1, 3, 8]),
    start=st.sampled_from([0, 1, 50]),
    more=st.integers(0, 40),
)
def test_any_run_in_blocks(
    kernels, dtype, form, units, outputs, lags, leak, features, members, start, more
):
    keywords = {"form": form, "units": units, "outputs": outputs, "lags": lags, "leak": leak}
    keywords |= {"covariates": max(64 - outputs * len(lags), 0), "features": features}
    steps = max(lags) + 4 * steps_in_a_vector(kernels, dtype) + more
    case = Runs(kernels, members, steps, start, dtype=dtype, readouts=members, **keywords)
    case.check(OPEN)
    case.check_cuts(jobs=OPEN)


@pytest.mark.parametrize("members", [3, 19])
def test_a_member_is_bit_identical_alone_and_in_a_batch(kernels, members, dtype):
    case = Runs(kernels, members, IN_BLOCKS, dtype=dtype, readouts=members, **WIDE)
    case.check_members()


@pytest.mark.parametrize("outputs", [3, 17])
def test_a_readout_that_leaves_the_inputs_out(kernels, outputs, dtype):
    keywords = {"units": 517, "form": "low rank", "outputs": outputs, "covariates": 200}
    case = Runs(kernels, 1, IN_BLOCKS, dtype=dtype, **keywords)
    case.Wout[:, case.units : -1] = 0
    case.check(["open_loop"])
    case.check_cuts([60, 61], ["open_loop"])


def test_marks_within_a_block(kernels, dtype):
    case = Runs(kernels, 1, IN_BLOCKS + 9, dtype=dtype, **WIDE)
    case.usual_range *= 50
    case.series[0, case.start + 70] = 1e4
    case.exog[0, 101] = np.inf
    found = case.run("open_loop")
    assert found["marks"].tolist() == [[101, 71]]
    stepwise = case.run("open_loop", range(1, case.steps))
    assert_array_equal(found["marks"], stepwise["marks"])
    assert_array_equal(found["predictions"][:, :102], stepwise["predictions"][:, :102])


def test_the_last_step_may_predict_the_row_after_the_series(kernels, dtype):
    case = Runs(kernels, 1, IN_BLOCKS, dtype=dtype, **WIDE)
    expected = case.run("open_loop")
    case.series = case.series[:, :-1].copy()
    assert_same_bits(case.run("open_loop"), expected, "open_loop")


def test_strides_change_no_bit(kernels, dtype):
    case = Runs(kernels, 1, IN_BLOCKS, dtype=dtype, outputs=32, covariates=2)
    expected = [case.run(job) for job in OPEN]
    case.series = np.asfortranarray(case.series[:, ::-1])[:, ::-1]
    case.exog = case.exog.repeat(2, axis=2)[..., ::2]
    for job, each in zip(OPEN, expected, strict=True):
        assert_same_bits(case.run(job), each, job)


def test_covariates_may_fill_all_the_inputs(kernels, dtype):
    case = Runs(kernels, 1, IN_BLOCKS, dtype=dtype, **WIDE)
    u, states = case.rng.normal(size=(1, IN_BLOCKS, 65)), np.empty((1, IN_BLOCKS, 13), dtype)
    case.kernel.drive(case.state.copy(), None, IN_BLOCKS, (None, 0, u), states, None, 1)
    for step in range(IN_BLOCKS):
        case.kernel.drive(case.state, None, 1, (None, 0, u[:, [step]]), None, None, 1)
        assert_array_equal(states[:, step], case.state)


@pytest.mark.parametrize(("outputs", "covariates"), [(3, 64), (17, 0), (70, 1)])
def test_threads_change_no_bit(kernels, outputs, covariates, dtype):
    keywords = {"outputs": outputs, "covariates": covariates, "features": "squared"}
    case = Runs(kernels, 1, 400, dtype=dtype, units=1001, form="low rank", **keywords)
    assert case.kernel.cycles * case.steps > 1e6  # the least for which a thread is started
    for job in JOBS:
        alone = case.run(job)
        for threads in 2, 5:
            assert_same_bits(case.run(job, threads=threads), alone, job)
