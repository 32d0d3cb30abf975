"""Called directly with anything at all, the extension gives a result or a Python error."""

import ast
import contextlib
from pathlib import Path

import echocast
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

ODD_ARRAYS = st.builds(
    lambda shape, dtype, stride, order: np.ones(shape, dtype, order)[..., ::stride],
    st.lists(st.integers(0, 6), min_size=1, max_size=3),
    st.sampled_from(["f8", "f8", "f4", ">f8", "i8"]),
    st.sampled_from([1, 1, -1, 2]),
    st.sampled_from("CF"),
)
ANYTHING = ODD_ARRAYS | st.integers(-3, 9) | st.sampled_from([None, "text", 2**62, [0], [2**40]])


def is_brief(value):
    """A count of 2**62 is valid for epochs or reflections, and would never end."""
    return not isinstance(value, int) or value < 100


def small_network(kernels):
    recurrence = kernels.float64.Recurrence.dense(np.eye(5))
    network = kernels.float64.Network(
        recurrence,
        np.ones((5, 3)),
        np.ones(5),
        1,
        np.ones((2, 3)),
        np.ones((2, 2)),
        np.array([[2, 0], [1, 1]]),
    )
    usual_range = np.array([[-9.0] * 2, [9.0] * 2])
    return network, kernels.float64.Readout(network, np.zeros((2, 9, 2)), usual_range, 99)


# Each job's arguments in order. A tuple is a group of them.
JOBS = {
    "drive": ["state", "window", "steps", ("series", "start", "exog"), "states", "inputs"],
    "open_loop": ["readout", "state", "steps", ("series", "start", "exog"), "predictions"],
    "track": ["readout", "state", "window", "steps", ("series", "start", "exog"), "predictions"],
    "closed_loop": [
        *("readout", "state", "window", "steps", "exog"),
        ("predictions", "every", "since_kept"),
        ("noise", "noise_keys", "noise_step"),
    ],
    "step": ["readout", "state", "u", "prediction"],
}


def valid_call():
    return {
        "state": np.zeros((2, 5)),
        "steps": 4,
        "series": np.ones((2, 7, 2)),
        "start": 3,
        "window": np.ones((2, 2, 2)),
        "noise": np.ones(2),
        "noise_keys": np.arange(2),
        "noise_step": 3,
        "every": 1,
        "since_kept": 0,
        "exog": np.ones((2, 4, 1)),
        "predictions": np.zeros((2, 4, 2)),
        "states": np.zeros((2, 4, 5)),
        "inputs": np.zeros((2, 4, 3)),
        "u": np.ones((2, 1, 3)),
        "prediction": np.zeros((2, 1, 2)),
        "threads": 2,
    }


def run(kernels, job, call):
    network, readout = small_network(kernels)
    values = {"readout": readout} | call
    arguments = [
        values[names] if isinstance(names, str) else tuple(values[name] for name in names)
        for names in JOBS[job]
    ]
    return getattr(network, job)(*arguments, values["threads"])


@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=200)
@given(changes=st.dictionaries(st.sampled_from(["readout", *valid_call()]), ANYTHING, max_size=2))
def test_jobs_with_odd_arguments(kernels, job, changes):
    try:
        marks = run(kernels, job, valid_call() | changes)
    except (ValueError, TypeError):
        assert changes
    else:
        assert job == "drive" or (marks == -1).all()


def valid_calls(kernels):
    """Every other entry point, with arguments that it accepts."""
    precision, network = kernels.float64, small_network(kernels)[0]
    readout = precision.Readout(network, np.zeros((1, 9, 2)), np.ones((2, 2)) * [[-9], [9]], 9)
    shortcuts = precision.Shortcuts(network, readout, 9)
    state, window, exog = np.zeros((2, 5)), np.zeros((2, 2, 2)), np.ones((2, 4, 1))

    def stream(*arguments):
        *arrays, batched, flat, rows, steps = arguments
        own = precision.StreamShortcuts(shortcuts, *arrays, (batched, flat, False))
        return own.observe(rows), own.forecast(steps), own.advance(steps)

    def compiled(*arguments):
        built = precision.Network(precision.Recurrence.dense(np.eye(5)), *arguments)
        return built.drive(state, None, 1, (np.ones((2, 1, 2)), 0, exog[:, :1]), None, None, 1)

    ones, taps, rule = np.ones, np.array([[2, 0], [1, 1]]), kernels.Rule.local_flow
    return [
        (precision.Recurrence.dense, [np.eye(3)]),
        (precision.Recurrence.low_rank, [ones(4), ones((4, 2)), ones((4, 2))]),
        (precision.Recurrence.sparse, [np.arange(4), np.arange(3), ones(3), True]),
        (compiled, [ones((5, 3)), ones(5), 1, ones((2, 3)), ones((2, 2)), taps]),
        (precision.Readout, [network, ones((1, 9, 2)), ones((2, 2)), 9]),
        (shortcuts.predict, [ones((3, 2))]),
        (shortcuts.forecast, [ones((3, 2)), 2]),
        (shortcuts.step, [ones((3, 2)), ones((5, 2))]),
        (
            stream,
            [state, window, np.zeros(2, "i8"), exog[:, :1], True, False, ones((2, 2)), 3],
        ),
        (
            kernels.run_tangents,
            [network, readout, state, window, 4, exog, state + 1, window, 1, ones((2, 2)), 2],
        ),
        (
            kernels.calibrate,
            [network, ones((4, 3)), [1, 3], ones((3, 5)), rule, 0.1, 0, 9, 0, 1, 1, 0],
        ),
        (kernels.signed_permutation, [5, 0]),
        (kernels.regular_graph, [6, 2, True, True, True, 0]),
        (kernels.reflection_factors, [5, 2, 0]),
        (kernels.reflection_product, [5, 2, 0, 1]),
    ]


@settings(max_examples=600)
@given(
    which=st.integers(0, 14),
    changes=st.dictionaries(st.integers(0, 11), ANYTHING.filter(is_brief), max_size=2),
)
def test_everything_else_with_odd_arguments(kernels, which, changes):
    function, arguments = valid_calls(kernels)[which]
    for at, value in changes.items():
        arguments[at % len(arguments)] = value
    try:
        function(*arguments)
    except (ValueError, TypeError, OverflowError):
        assert changes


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


@pytest.mark.parametrize("job", JOBS)
@given(
    name=st.sampled_from(list(valid_call())),
    axis=st.integers(0, 2),
    step=st.sampled_from([-1, 2, -3]),
)
def test_strides_change_no_result(kernels, job, name, axis, step):
    plain, strided = valid_call(), valid_call()
    if isinstance(array := strided[name], np.ndarray) and axis < array.ndim:
        wide = np.empty(array.shape, array.dtype).repeat(abs(step), axis)
        strided[name] = wide[(slice(None),) * axis + (slice(None, None, step),)]
        strided[name][...] = array
    for call in plain, strided:
        run(kernels, job, call)
    for key, value in plain.items():
        assert np.array_equal(strided[key], value)


@pytest.mark.parametrize("job", ["open_loop", "track", "closed_loop"])
def test_outputs_are_never_converted(kernels, job):
    read_only = np.empty((2, 4, 2))
    read_only.flags.writeable = False
    for predictions in read_only, np.empty((2, 4, 2), "f4"):
        with pytest.raises(ValueError, match="predictions must"):
            run(kernels, job, valid_call() | {"predictions": predictions})


@pytest.mark.parametrize("job", ["open_loop", "track", "closed_loop", "step"])
def test_predictions_need_a_readout_that_fits(kernels, job):
    precision, ones = kernels.float64, np.ones
    with pytest.raises(TypeError):
        run(kernels, job, valid_call() | {"readout": None})
    three = precision.Readout(small_network(kernels)[0], ones((3, 9, 2)), ones((2, 2)), 9)
    with pytest.raises(ValueError, match="one for each member"):
        run(kernels, job, valid_call() | {"readout": three})
    recurrence, taps = precision.Recurrence.dense(np.eye(4)), np.array([[1, 0]])
    other = precision.Network(
        recurrence, ones((4, 3)), ones(4), 1, ones((2, 3)), ones((2, 2)), taps
    )
    foreign = precision.Readout(other, ones((1, 8, 2)), ones((2, 2)), 9)
    with pytest.raises(ValueError, match="another network"):
        run(kernels, job, valid_call() | {"readout": foreign})


def test_the_stubs_name_what_the_extension_has(kernels):
    tree = ast.parse(Path(echocast.__file__).with_name("_kernels_baseline.pyi").read_text())

    def declared(body):
        names = (
            getattr(node, "name", getattr(getattr(node, "target", 0), "id", "_")) for node in body
        )
        return {name for name in names if not name.startswith("_")}

    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    assert declared(tree.body) == public(kernels)
    for node in tree.body:
        if (name := getattr(node, "name", "")[1:]) in public(kernels.float32):
            assert declared(node.body) == public(getattr(kernels.float32, name))
