"""Called directly with anything at all, the extension gives a result or a Python error."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

ODD_ARRAYS = st.builds(
    lambda shape, dtype, stride: np.ones(shape, dtype)[..., ::stride],
    st.lists(st.integers(0, 6), min_size=1, max_size=3),
    st.sampled_from(["f8", "f8", "f4", ">f8", "i8"]),
    st.sampled_from([1, 1, -1, 2]),
)
ANYTHING = ODD_ARRAYS | st.integers(-3, 9) | st.sampled_from([None, "text", 2**62, [0], [2**40]])


def small_network(kernels):
    recurrence = kernels.float64.Recurrence.dense(np.eye(5))
    bare = kernels.float64.Network(
        recurrence,
        np.ones((5, 3)),
        np.ones(5),
        1,
        np.ones((2, 3)),
        np.ones((2, 2)),
        np.array([[2, 0], [1, 1]]),
    )
    return bare, bare.with_readout(np.zeros((9, 2)), np.array([[-9.0] * 2, [9.0] * 2]))


def valid_call():
    return {
        "state": np.zeros((2, 5)),
        "steps": 4,
        "series": np.ones((2, 3, 2)),
        "start": 3,
        "window": np.ones((2, 2, 2)),
        "noise": np.ones(2),
        "noise_keys": np.arange(2),
        "noise_step": 3,
        "bridges": False,
        "every": 1,
        "since_kept": 0,
        "exog": np.ones((2, 4, 1)),
        "predictions": np.empty((2, 4, 2)),
        "states": np.empty((2, 4, 5)),
        "inputs": np.empty((2, 4, 3)),
        "threads": 2,
    }


@settings(max_examples=400)
@given(changes=st.dictionaries(st.sampled_from(list(valid_call())), ANYTHING, max_size=2))
def test_run_with_odd_arguments(kernels, changes):
    call = valid_call() | changes
    with contextlib.suppress(ValueError, TypeError):
        assert (small_network(kernels)[1].run(**call) == -1).all()


@given(first=ANYTHING, second=ANYTHING, count=st.integers(-1, 4))
def test_regression_with_odd_arguments(kernels, first, second, count):
    for function, arguments in [
        (kernels.add_to_gram, (first, second, count)),
        (kernels.add_to_triangle, (first, second, True, count)),
        (kernels.factor_gram, (first, count, 1)),
        (kernels.back_substitute, (first, count, 1)),
    ]:
        with contextlib.suppress(ValueError):
            assert function(*arguments) is None


@pytest.mark.parametrize(
    ("row_starts", "columns"),
    [([0, 1], [1]), ([0, 1], [-1]), ([0, 2], [0]), ([1, 1], [0]), ([0, 2, 1], [0]), ([0], [])],
)
def test_bad_sparse_indices(kernels, row_starts, columns):
    indices = np.array(row_starts, np.int64), np.array(columns, np.int64)
    with pytest.raises(ValueError, match=r"columns|row"):
        kernels.float64.Recurrence.sparse(*indices, np.ones(len(columns)), True)


def test_outputs_are_never_converted(kernels):
    read_only = np.empty((2, 4, 2))
    read_only.flags.writeable = False
    for predictions in read_only, np.empty((2, 4, 2), "f4"):
        with pytest.raises(ValueError, match="predictions must"):
            small_network(kernels)[1].run(**valid_call() | {"predictions": predictions})


def test_predictions_need_a_readout(kernels):
    with pytest.raises(ValueError, match="need a readout"):
        small_network(kernels)[0].run(**valid_call())
