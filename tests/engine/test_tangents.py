"""Tangents through patches and feature maps, against complex-step derivatives of the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_cases import FEATURES, FORMS, SHARING, Runs, assert_identical
from numpy.testing import assert_allclose, assert_array_equal


class Tangents(Runs):
    def __init__(self, kernels, count=3, warmup=1, remember=True, **keywords):
        super().__init__(kernels, **{"members": 2, "steps": 5} | keywords)
        self.count, self.warmup, self.remember = count, warmup, remember
        self.tangent_state = self.rng.normal(size=(count, self.state.shape[1]))
        self.tangent_window = self.rng.normal(size=(count, *self.window.shape[1:]))

    def growth(self, threads=1):
        growth = np.full((self.members, self.count), np.nan)
        marks = self.kernels.run_tangents(
            *(self.kernel, self.readout(), self.state.copy(), self.window.copy(), self.steps),
            *(self.exog if self.covariates else None, self.tangent_state, self.tangent_window),
            *(self.warmup, self.remember, growth, threads),
        )
        return growth, marks

    def expected_growth(self, member, tiny=1e-30):
        state, window, growth = self.state[member], self.window[member], np.zeros(self.count)
        of_state, of_window = self.tangent_state, self.tangent_window
        for step in range(self.steps):
            state, window = state.real + tiny * 1j * of_state, window.real + tiny * 1j * of_window
            u = self.inputs(window, self.exog[member, step])
            state, row, _ = self.step(state, u, [member])
            window = np.hstack([window[:, 1:], row[:, None]])
            variables = np.hstack([state * self.remember, window.reshape(self.count, -1)])
            Q, R = np.linalg.qr(variables.imag.T / tiny)
            growth += np.log(np.abs(R.diagonal())) * (step >= self.warmup)
            of_state, of_window = np.split(Q.T, [state.shape[1]], axis=1)
            of_window = of_window.reshape(window.shape)
        return growth

    def check_growth(self):
        growth, marks = self.growth()
        expected = [self.expected_growth(member) for member in range(self.members)]
        assert_allclose(growth, expected, rtol=0, atol=1e-8, equal_nan=False)
        assert_array_equal(marks.T, self.run("closed_loop")["marks"])


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize(
    ("patches", "sharing"),
    [(0, "shared"), (1, "own readouts"), *zip([17, 9, 5], SHARING, strict=True)],
)
def test_patches_and_feature_maps(kernels, patches, sharing, features):
    keywords = {"patches": patches, "sharing": sharing, "features": features}
    Tangents(kernels, form=FORMS[::-1], units=41, **keywords).check_growth()


VARIANTS = {
    "no units": {"units": 0, "features": "quadratic"},
    "no units in patches": {"units": 0, "features": "quadratic", "patches": 5},
    "one unit": {"units": 1, "features": "squared", "patches": 3},
    "reordered units": {"units": 127, "form": "shift", "features": "squared", "patches": 2},
    "squares in chunks": {"units": 517, "features": "squared"},
    "products in chunks": {"units": 517, "features": "quadratic", "patches": 2},
    "many inputs and outputs": {"units": 517, "form": "shift", "outputs": 17, "covariates": 31},
    "wide patches": {"patches": 3, "reach": 65, "outputs": 16, "features": "squared"},
    "a readout for each member": {"patches": 3, "readouts": 2, "features": "quadratic"},
    "every variable": {"units": 3, "patches": 2, "outputs": 1, "lags": (1,), "count": 8},
    "no warm-up": {"patches": 3, "warmup": 0},
}


@pytest.mark.parametrize("keywords", VARIANTS.values(), ids=VARIANTS)
def test_variants(kernels, keywords):
    Tangents(kernels, **keywords).check_growth()


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("patches", [0, 5])
def test_reservoirs_without_memory_are_no_variables(kernels, patches, features):
    keywords = {"form": "none", "leak": 1, "patches": patches, "features": features}
    Tangents(kernels, remember=False, **keywords).check_growth()


@settings(max_examples=15)
@given(
    form=st.lists(st.sampled_from(FORMS), min_size=1, max_size=2),
    units=st.integers(4, 70),
    patches=st.integers(0, 6),
    sharing=st.sampled_from(SHARING),
    features=st.sampled_from(FEATURES),
    lags=st.lists(st.integers(1, 4), min_size=1, max_size=2, unique=True),
    covariates=st.integers(0, 2),
    count=st.integers(1, 4),
)
def test_any_network(kernels, form, units, patches, sharing, features, lags, covariates, count):
    keywords = {"form": form, "units": units, "patches": patches, "sharing": sharing}
    keywords |= {"features": features, "lags": lags, "covariates": covariates}
    Tangents(kernels, count, **keywords).check_growth()


def test_threads_change_no_bit(kernels):
    case = Tangents(kernels, members=5, steps=100, patches=5, features="quadratic")
    assert_identical(case.growth(threads=3), case.growth())


@pytest.mark.parametrize(("remember", "most"), [(True, 3 * 13 + 18), (False, 18)])
def test_there_is_at_most_a_tangent_for_each_variable(kernels, remember, most):
    keywords = {"remember": remember, "patches": 3}
    assert not np.isnan(Tangents(kernels, most, **keywords).growth()[0]).any()
    for count in 0, most + 1:
        with pytest.raises(ValueError, match="too few or too many tangents"):
            Tangents(kernels, count, **keywords).growth()


@pytest.mark.parametrize("name", ["state", "tangent_state"])
def test_states_hold_every_patch(kernels, name):
    case = Tangents(kernels, patches=3)
    setattr(case, name, getattr(case, name)[:, : case.units])
    with pytest.raises(ValueError, match="state must"):
        case.growth()
