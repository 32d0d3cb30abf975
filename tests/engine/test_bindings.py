"""Called directly with anything at all, the extension gives a result or a Python error."""

import ast
import contextlib
import copy
import itertools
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
    "track": [
        *("readout", "state", "window", "steps", ("series", "start", "exog")),
        ("predictions", "states", "inputs"),
    ],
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


@pytest.mark.parametrize("members", [1, 2, 35])
@pytest.mark.parametrize("left_out", [None, "predictions", "states", "inputs"])
def test_track_keeps_the_features_of_drive(kernels, members, left_out, rng):
    precision, normal = kernels.float64, rng.normal
    network = precision.Network(
        precision.Recurrence.dense(normal(0, 0.2, (13, 13))),
        *(normal(size=(13, 3)), normal(size=13), 0.6),
        *(rng.uniform(1, 2, (2, 3)), rng.uniform(1, 2, (2, 2)), np.array([[2, 0], [1, 1]])),
    )
    readout = precision.Readout(network, normal(size=(1, 17, 2)), np.ones((2, 2)), 99)
    state, window = normal(size=(members, 13)), normal(size=(members, 2, 2))
    rows = normal(size=(members, 7, 2)), 3, normal(size=(members, 4, 1))
    widths = {"predictions": 2, "states": 13, "inputs": 3}
    driven, tracked = (
        {name: np.full((members, 4, width), np.nan) for name, width in widths.items()}
        for _ in range(2)
    )
    kept = tuple(None if name == left_out else tracked[name] for name in widths)
    network.drive(state.copy(), window.copy(), 4, rows, driven["states"], driven["inputs"], 1)
    network.track(readout, state, window, 4, rows, kept, 1)
    for name in {"states", "inputs"} - {left_out}:
        assert np.array_equal(tracked[name], driven[name])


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
    growth = ones((2, 2))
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
            [network, readout, state, window, 4, exog, state + 1, window, 1, True, growth, 2],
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
    [([0, 1], [1]), ([0, 1], [-1]), ([0, 2], [0]), ([1, 1], [0]), ([0, 2, 1], [0]), ([], [])],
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


MAP = ("lags", "projection", "weights"), ("measured", "covariates", "estimate", "first", "end")
ESTIMATORS = {
    "map_rows": [*MAP],
    "smooth": [*MAP, "variances", "scores", "leeway"],
    "whitened_rows": [*MAP, "variances", "scales"],
    "learn": [
        ("factor", "pivots", "floors", "guide", "sums"),
        ("anchor", "least_penalty", "caution"),
        *("table", "forgetting", "round", "rows_before"),
    ],
    "run_filters": [
        *("network", "readout", ("states", "windows", "counts", "surprises", "latest")),
        *("rows", "exog", "errors", ("predictions", "estimates", "features"), "threads"),
    ],
}
WRITTEN = {
    *("scores", "factor", "pivots", "guide", "sums", "states", "windows", "counts"),
    *("surprises", "latest", "predictions", "estimates", "features"),
}
CONTIGUOUS = {"factor", "pivots", "floors", "table", "forgetting"}


def valid_estimation(kernels, job):
    """The arguments of that estimator by name."""
    rng, (network, _) = np.random.default_rng(0), small_network(kernels)
    usual_range = np.array([[-9.0] * 2, [9.0] * 2])
    shapes = {
        **{"projection": (6, 8), "weights": (2, 14), "variances": (2, 2), "scores": (2, 2, 2)},
        **{"measured": (6, 2), "covariates": (6, 1), "estimate": (6, 2), "scales": 2},
        **{"factor": 24, "pivots": 3, "floors": 3, "guide": (3, 2), "anchor": (3, 2), "sums": 3},
        **{"table": (6, 5), "forgetting": 6, "states": (2, 8, 5), "windows": (2, 8, 2, 2)},
        **{"surprises": 2, "latest": (2, 2), "rows": (2, 4, 2), "exog": (2, 4, 1)},
        **{"errors": (2, 2), "predictions": (2, 4, 2), "estimates": (2, 4, 2)},
        "features": (2, 4, 8),
    }
    values = {name: rng.uniform(0.1, 0.9, shape) for name, shape in shapes.items()} | {
        **{"lags": (1, 2), "first": 2, "end": 5, "least_penalty": 1, "caution": 1, "round": 4},
        **{"rows_before": 1, "network": network, "counts": np.eye(2, dtype="i8"), "threads": 2},
        "leeway": 0.3,
        "readout": kernels.float64.Readout(network, rng.normal(size=(2, 9, 2)), usual_range, 99),
    }
    return {name: values[name] for name in np.hstack(ESTIMATORS[job]).tolist()}


def estimate(kernels, job, call):
    """All that the estimator returns or writes, as bytes."""
    arguments = [
        call[names] if isinstance(names, str) else tuple(call[name] for name in names)
        for names in ESTIMATORS[job]
    ]
    result = getattr(kernels, job)(*arguments)
    results = [*(result if isinstance(result, tuple) else [result])]
    results += [value for name, value in call.items() if name in WRITTEN]
    return [np.asarray(each).tobytes() for each in results if each is not None]


def arrays_of(kernels, job):
    call = valid_estimation(kernels, job)
    return {name: value for name, value in call.items() if isinstance(value, np.ndarray)}


@pytest.mark.parametrize("job", ESTIMATORS)
@settings(max_examples=30)
@given(changes=st.dictionaries(st.integers(0, 13), ANYTHING, max_size=2))
def test_estimators_with_odd_arguments(kernels, job, changes):
    call = valid_estimation(kernels, job)
    call |= {list(call)[at % len(call)]: copy.deepcopy(value) for at, value in changes.items()}
    try:
        results = estimate(kernels, job, call)
    except (ValueError, TypeError):
        assert changes
    else:
        assert results


@pytest.mark.parametrize("job", ESTIMATORS)
def test_estimators_refuse_other_shapes_and_types(kernels, job):
    call = valid_estimation(kernels, job)
    for name, array in arrays_of(kernels, job).items():
        unaligned = np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
        wrong = [array[None], array[0, ...], array.tolist(), unaligned]
        wrong += [array.astype("f4"), array.astype(array.dtype.newbyteorder())]
        wrong += [array.repeat(2, axis) for axis in range(array.ndim)]
        wrong += [array[:0], array[1:]]
        for value in wrong:
            with pytest.raises(ValueError, match=r"must|fit|need|too many|nothing to learn"):
                estimate(kernels, job, call | {name: value})


@pytest.mark.parametrize("job", ESTIMATORS)
def test_estimators_take_any_strides_or_refuse_them(kernels, job):
    expected = estimate(kernels, job, valid_estimation(kernels, job))
    for name, array in arrays_of(kernels, job).items():
        for axis, step in itertools.product(range(array.ndim), [-1, 2]):
            strided = array.repeat(abs(step), axis)[(slice(None),) * axis + (np.s_[::step],)]
            strided[...] = array
            call = valid_estimation(kernels, job) | {name: strided}
            if name in CONTIGUOUS and axis == array.ndim - 1:
                with pytest.raises(ValueError, match="contiguous"):
                    estimate(kernels, job, call)
            else:
                assert estimate(kernels, job, call) == expected, name


@pytest.mark.parametrize("job", ESTIMATORS)
def test_estimators_write_to_no_read_only_array(kernels, job):
    expected = estimate(kernels, job, valid_estimation(kernels, job))
    for name, array in arrays_of(kernels, job).items():
        array.flags.writeable = False
        call = valid_estimation(kernels, job) | {name: array}
        if name in WRITTEN | {"floors", "forgetting"}:  # these two are taken like the factor
            with pytest.raises(ValueError, match=f"{name} must be writeable"):
                estimate(kernels, job, call)
        else:
            assert estimate(kernels, job, call) == expected, name


@pytest.mark.parametrize(
    ("job", "changes", "message"),
    [
        *(("smooth", {"lags": lags}, "lags") for lags in [(), (0, 1), (2, 3), (1, -1), (1, 2**40)]),
        ("smooth", {"lags": (1, 2, 3)}, "do not fit"),
        ("smooth", {"projection": np.ones((6, 7)), "weights": np.ones((2, 13))}, "do not fit"),
        ("smooth", {"first": -1}, "first and end"),
        ("smooth", {"first": 6}, "first and end"),
        ("whitened_rows", {"end": 7}, "first and end"),
        ("map_rows", {"first": 1}, "all of its lags"),
        ("learn", {"round": 0}, "a round must"),
        ("learn", {"rows_before": -1}, "a round must"),
        ("run_filters", {"states": np.ones((2, 4, 5)), "windows": np.ones((2, 4, 2, 2))}, "of 8"),
        ("run_filters", {"states": np.ones((2, 0, 5)), "windows": np.ones((2, 0, 2, 2))}, "of 8"),
        ("run_filters", {"exog": None}, "exog"),
        ("run_filters", {"threads": 0}, "threads"),
    ],
)
def test_estimators_refuse_what_is_out_of_range(kernels, job, changes, message):
    with pytest.raises(ValueError, match=message):
        estimate(kernels, job, valid_estimation(kernels, job) | changes)


def test_filters_need_a_readout_that_fits(kernels):
    call, precision, ones = valid_estimation(kernels, "run_filters"), kernels.float64, np.ones
    recurrence, taps = precision.Recurrence.dense(np.eye(4)), np.array([[1, 0]])
    other = precision.Network(
        recurrence, ones((4, 3)), ones(4), 1, ones((2, 3)), ones((2, 2)), taps
    )
    for network, weights in (call["network"], ones((3, 9, 2))), (other, ones((1, 8, 2))):
        readout = precision.Readout(network, weights, ones((2, 2)), 9)
        with pytest.raises(ValueError, match="one readout of this network"):
            estimate(kernels, "run_filters", call | {"readout": readout})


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
