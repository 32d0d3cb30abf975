"""Patches and feature maps against the reference, on every instruction set."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_cases import DTYPES, FEATURES, FORMS, JOBS, SHARING, TOLERANCE, Runs, assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal

both_precisions = pytest.mark.parametrize("dtype", DTYPES)

CASES = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(DTYPES),
        "form": st.lists(st.sampled_from(FORMS), min_size=1, max_size=3),
        "units": st.sampled_from([7, 0, 1, 16, 41, 127]),
        "outputs": st.sampled_from([1, 2, 5, 17]),
        "lags": st.lists(st.integers(1, 5), min_size=1, max_size=2, unique=True),
        "covariates": st.integers(0, 2),
        "leak": st.sampled_from([1.0, 0.4]),
        "features": st.sampled_from(FEATURES),
        "patches": st.sampled_from([3, 0, 1, 2, 5, 9, 17]),
        "reach": st.integers(1, 9),
        "edges": st.sampled_from([0, 0.3]),
        "sharing": st.sampled_from(SHARING),
        "members": st.sampled_from([1, 3, 8, 19]),
    }
)


@both_precisions
@pytest.mark.parametrize("sharing", SHARING)
@pytest.mark.parametrize("patches", [1, 2, 3, 5, 9, 17, 40])
def test_each_count_of_patches(kernels, patches, sharing, dtype):
    case = Runs(kernels, 19, 4, dtype=dtype, form=FORMS, units=7, patches=patches, sharing=sharing)
    case.check(["track"])
    # Alone, a member has its patches in lanes.
    for job in JOBS:
        last = {name: each[-1:] for name, each in case.run(job).items()}
        assert_same_bits(case.run(job, members=np.s_[-1:]), last, job)


@both_precisions
@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("units", [0, 1, 7, 41, 127, 517])
def test_feature_maps_at_awkward_sizes(kernels, units, features, dtype):
    for patches, members in (0, 1), (0, 19), (9, 1):
        keywords = {"units": units, "features": features, "patches": patches}
        case = Runs(kernels, members, 3, dtype=dtype, form="shift", **keywords)
        case.check(["track", "closed_loop"])


@both_precisions
@pytest.mark.parametrize("form", FORMS)
def test_squares_follow_the_units_in_each_recurrence(kernels, form, dtype):
    case = Runs(kernels, dtype=dtype, form=form, units=129, features="squared", patches=9, steps=3)
    assert case.kernel.recurrence == form
    case.check()


VARIANTS = {
    "no edges": {"edges": 0},
    "nothing but edges": {"edges": 1, "features": "quadratic"},
    "one input, one output": {"reach": 1, "outputs": 1, "lags": (1,), "covariates": 0},
    "63 inputs, 15 outputs": {"reach": 63, "outputs": 15},
    "64 inputs, 16 outputs": {"reach": 64, "outputs": 16, "sharing": "own readouts"},
    "65 inputs, 17 outputs": {"reach": 65, "outputs": 17, "features": "quadratic"},
    "many inputs in chunks": {"reach": 65, "units": 401, "form": "low rank", "leak": 1},
    "a readout for each member": {"readouts": 19},
    "more lags than steps": {"lags": (2, 9), "covariates": 3},
}


@both_precisions
@pytest.mark.parametrize("keywords", VARIANTS.values(), ids=VARIANTS)
def test_variants(kernels, keywords, dtype):
    case = Runs(kernels, 19, 3, dtype=dtype, patches=9, **keywords)
    case.check(["track"])
    case.check_members(["track"])


@settings(max_examples=25)
@given(keywords=CASES)
def test_any_network(kernels, keywords):
    case = Runs(kernels, **keywords)
    case.check()
    case.check_cuts()
    case.check_members(["track"])


@both_precisions
@pytest.mark.parametrize("patches", [0, 9])
def test_one_step_from_given_inputs(kernels, patches, dtype):
    case = Runs(kernels, 3, dtype=dtype, patches=patches, features="quadratic")
    u, (shift, scale) = case.inputs(case.window, case.exog[:, 0]), case.arguments[4]
    state, predictions = case.state.copy(), np.empty((3, 1, case.columns), dtype)
    case.kernel.step(case.readout(), state, (u * scale + shift)[:, None], predictions, 1)
    expected, row, _ = case.step(case.state, u)
    tolerance = {"rtol": 0, "atol": TOLERANCE[dtype]}
    assert_allclose(state, expected, **tolerance)
    assert_allclose(predictions[:, 0], row * case.scaling[1] + case.scaling[0], **tolerance)


@pytest.mark.parametrize("patches", [0, 9])
def test_inputs_can_be_kept_without_their_products(kernels, patches):
    case = Runs(kernels, 3, patches=patches, features="quadratic")
    expected = case.run("drive")["inputs"][..., : case.reads.shape[1]]
    kept, rows = np.empty(expected.shape), (case.series, case.start, case.exog)
    case.kernel.drive(case.state, case.window, case.steps, rows, None, kept, 1)
    assert_array_equal(kept, expected)


@both_precisions
@pytest.mark.parametrize("sharing", SHARING)
def test_only_one_patch_need_weigh_its_inputs(kernels, sharing, dtype):
    case = Runs(kernels, dtype=dtype, patches=9, reach=12, features="quadratic", sharing=sharing)
    case.Wout[: max(len(case.Wout) - 1, 1), case.units : -1] = 0
    case.check(["closed_loop"])


@both_precisions
@pytest.mark.parametrize("members", [1, 19])
def test_one_diverging_patch_marks_its_member(kernels, members, dtype):
    case = Runs(kernels, members, dtype=dtype, patches=9, sharing="own readouts", limit=1e4)
    case.Wout[-1, -1, -1] = 2e4
    assert_array_equal(case.run("closed_loop")["marks"], np.zeros((members, 2)))


@both_precisions
def test_a_diverging_member_leaves_the_others_alone(kernels, dtype):
    case = Runs(kernels, 19, dtype=dtype, patches=5, features="quadratic")
    before = case.run("closed_loop")
    case.window[4] = 1e30
    after = case.run("closed_loop")
    assert_array_equal(after["marks"][:, 0], np.where(np.arange(19) == 4, 0, -1))
    for name, each in before.items():
        assert_array_equal(np.delete(after[name], 4, 0), np.delete(each, 4, 0))


THREADED = {
    "packed patches": {"patches": 40, "units": 41, "sharing": "own readouts"},
    "patches in chunks": {"patches": 3, "units": 517, "features": "quadratic", "form": "low rank"},
    "own reservoirs": {"patches": 5, "units": 127, "sharing": "own reservoirs", "form": FORMS},
    "wide patches": {"patches": 9, "units": 301, "reach": 65, "features": "squared"},
    "members": {"patches": 5, "units": 127, "members": 19},
    "products in chunks": {"units": 517, "outputs": 17, "lags": (1,), "features": "quadratic"},
}


@both_precisions
@pytest.mark.parametrize("keywords", THREADED.values(), ids=THREADED)
def test_threads_change_no_bit(kernels, keywords, dtype):
    # A thread is started for 1e6 cycles.
    probe = Runs(kernels, dtype=dtype, **keywords)
    steps = int(5e6 / probe.kernel.cycles / probe.members) + 8
    case = Runs(kernels, steps=steps, dtype=dtype, **keywords)
    for job in "track", "closed_loop":
        alone = case.run(job)
        assert (alone["marks"][:, 0] == -1).all()
        for threads in 2, 5:
            assert_same_bits(case.run(job, threads=threads), alone, job)
