"""Every public call, with wrong types, shapes and ranges: it works, or gives our own error."""

import contextlib
import copy
import dis
import functools
import inspect
import io
import re
import signal
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path

import echocast
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from echocast import (
    DivergenceError,
    EchoStateNetwork,
    Forecaster,
    NotTrainedError,
    Reservoir,
    Stream,
    dynamics,
    plots,
    validation,
    weights,
)
from echocast._base import checks
from echocast._dialect.keywords import NAMES
from echocast._esn.settings import KEYWORDS
from echocast.forecasting.backtests import Backtest
from echocast.sklearn import ESNClassifier, ESNRegressor
from echocast.weights import registry
from scipy import sparse
from storage.test_foreign import foreign_arrays, parallel_arrays
from support import waves
from weights.test_feedback import REQUIRED

PACKAGE = Path(echocast.__file__).parent
DOCUMENTED_ERRORS = TypeError, ValueError, NotTrainedError, DivergenceError
ROWS, EXOG = waves(90), waves(90, 1, phase=3)
FIELD = waves(90, 4)
DAYS = pd.date_range("2024-01-01", periods=40)
TABLE = pd.DataFrame({"day": DAYS, "shop": "a", "sales": ROWS[:40, 0], "price": EXOG[:40, 0]})
SMALL = {"N_units": 12, "N_wash": 5, "n_threads": 1}
FIXED = SMALL | {"rho": 0.5, "sigma_in": 0.4, "tikh": 1e-2}
PATCHES = {"patch_size": 1, "halo": 1}
ROLES = {"time": "day", "target": "sales", "exog": "price", "series": "shop"}


class Endless:
    """Stands for an iterator with no end, which would fill the memory of a careless reader."""

    def __iter__(self):
        yield from range(100_000)
        raise AssertionError("an endless iterator is read to its end")


NONSENSE = object()
HUGE = [10**12, 2**63 - 1, 2**64, 10**400, 10**5000, 1e308]
ODD = [
    *[NONSENSE, None, ..., True, "", "text", "1", b"1", 1j, Decimal(1), lambda: 0],
    *[-1, 0, 1, 0.5, -0.5, 1e-320, np.nan, np.inf, -1e308, np.float32(3e38), np.int8(127), *HUGE],
    *[[], [[]], [None], ["text"], [-1], [0, 0], [np.nan, 1], [10**400], [[1], [2, 3]], [1, [2]]],
    *[{}, {1: 2}, {"text": 1}, {1, 2}, ("text", {}), range(10**12), slice(0), slice("a", None)],
    *[np.array(2.0), np.array([]), np.ones((0, 2)), np.ones((2, 0)), np.ones(2), np.ones((2,) * 4)],
    *[np.array(["a", "b"]), np.array([1j, 2]), np.array([None, {}]), np.ma.masked_all(2)],
    *[np.zeros(2, "i4,f8"), np.broadcast_to(1.0, (10**6, 10**6)), np.datetime64(0, "D")],
    *[np.timedelta64(3, "D"), pd.NA, pd.NaT, DAYS, TABLE, TABLE[:0], pd.DataFrame(), TABLE.shop],
    *[sparse.eye_array(3), sparse.coo_array((10**12, 10**12)), nx.path_graph(3), Path("absent/a")],
    nx.Graph([(0, 1, {"weight": "heavy"})]),
    *[np.ones(2, ">f2"), np.broadcast_to(1.0, (3, 3)), np.zeros((3, 3)), np.array([0, 1]), "a\0,"],
    *[
        lambda *arguments: None,
        lambda *arguments: "text",
        Endless(),
        io.BytesIO(),
        ESNRegressor,
        np,
    ],
]


@dataclass
class Call:
    """A public call, and arguments with which it works."""

    name: str
    function: Callable
    good: dict = field(default_factory=dict)
    # Arguments that the signature does not list.
    keywords: tuple = ()
    # Arguments for which a huge number asks for a long run, and is not wrong.
    unbounded: tuple = ()
    # The error types that are documented for this call alone.
    errors: tuple = ()
    # The share of the wrong values that is tried, as those that turn out right take long.
    share: float = 1.0
    # What is done with the result, in which a wrong argument might show only later.
    then: Callable = lambda result: None
    # The function that has the signature, if `function` only wraps it.
    wraps: Callable | None = None

    @property
    def arguments(self):
        parameters = inspect.signature(self.wraps or self.function).parameters.values()
        named = [p.name for p in parameters if p.kind != p.VAR_KEYWORD and p.name != "self"]
        return list(dict.fromkeys([*named, *self.good, *self.keywords]))


def near(good, rng):
    """Values that are almost `good`: another shape, a bad entry, or a wrong part."""
    if isinstance(good, np.ndarray):
        good = good.astype(float)
        spoilt = [good.copy() for _ in range(3)]
        for array, value in zip(spoilt, [np.nan, np.inf, 1e308], strict=True):
            array.flat[rng.integers(good.size)] = value
        yield from [*spoilt, good.T, good[:1], good[1:], good[..., :1], good.ravel(), good[None]]
        yield from [good[..., None], 0 * good, 1e-320 * good, 1e199 * good, good.astype(str)]
        yield from [[good, good[1:]], [good, None], [good, good[..., None]], [good, [[1], 2]]]
        yield from [[[[1], 2], good], iter(good), pd.DataFrame(good.reshape(len(good), -1))]
    elif isinstance(good, pd.DataFrame):
        yield from [good[:1], good.T, good.to_numpy(), pd.concat([good, good], axis=1)]
        for column in good:
            yield good.drop(columns=column)
            yield from (good.assign(**{column: v}) for v in [None, np.inf, 1j, [[1]] * len(good)])
    elif isinstance(good, dict):
        yield from (good | {key: value} for key in [*good, "text", 1] for value in some(rng))
    elif isinstance(good, list | tuple):
        for at in range(len(good)):
            for value in [*some(rng), *near(good[at], rng)]:
                yield [*good[:at], value, *good[at + 1 :]]
    elif isinstance(good, echocast._engine.state.StreamState):
        yield from (replace(good, **{key: value}) for key in vars(good) for value in some(rng))


def some(rng, count=20):
    return [ODD[at] for at in rng.choice(len(ODD), count, replace=False)]


def wrong_arguments(call, rng):
    """Each argument with each wrong value, and then pairs of them."""
    values = {}
    for name in call.arguments:
        values[name] = [*ODD, *near(call.good.get(name), rng)]
        if name in call.unbounded:
            values[name] = [v for v in values[name] if not any(v is huge for huge in HUGE[:2])]
        for value in values[name]:
            if value is NONSENSE or rng.random() < call.share:
                yield {name: value}
    for _ in range(30 if len(values) > 1 else 0):
        pair = rng.choice(list(values), 2, replace=False).tolist()
        yield {name: values[name][rng.integers(len(values[name]))] for name in pair}


def is_our_own(error, call):
    """A `raise` in the package is where it began: not a failed operation, a kernel or a library."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    return (
        Path(code.co_filename).is_relative_to(PACKAGE)
        and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        and isinstance(error, DOCUMENTED_ERRORS + call.errors)
    )


@contextlib.contextmanager
def watched(call, wrong):
    """Ends the test at a call that hangs, and names it."""
    if not hasattr(signal, "setitimer"):
        yield
        return
    previous = signal.signal(
        signal.SIGVTALRM, lambda *_: pytest.fail(f"{call.name} hangs with {checks.show(wrong)}")
    )
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def fault_of(call, wrong):
    """What is amiss with the way that the call takes these arguments, or None."""
    is_nonsense = all(value is NONSENSE for value in wrong.values())
    with warnings.catch_warnings(record=True) as caught, watched(call, wrong):
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "X has feature names")  # scikit-learn's convention
        try:
            call.then(call.function(**call.good | wrong))
        except Exception as error:
            if not is_our_own(error, call):
                place = traceback.extract_tb(error.__traceback__)
                ours = [at for at in place if at.filename.startswith(str(PACKAGE))] or place
                return f"raw {error!r:.150} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
            is_named = any(re.search(rf"\b{name}\b", str(error)) for name in wrong)
            if is_nonsense and not (is_named or isinstance(error, NotTrainedError)):
                return f"the argument is not named in {error!r:.150}"
        else:
            if is_nonsense:
                return "nonsense is accepted"
    for warning in caught:
        if warning.filename != __file__:  # ours point at the caller
            return f"raw {warning.message!r:.150} at {Path(warning.filename).name}:{warning.lineno}"
    return None


@functools.cache
def trained(kind):
    """Between them, the kinds take every path that a call has."""
    if kind == "plain":
        return EchoStateNetwork(**FIXED).train(ROWS)
    if kind == "partial":
        return EchoStateNetwork(**FIXED, observed_idx=[1], lags=[1, 2], dtype="float32").train(ROWS)
    if kind == "denoising":
        return EchoStateNetwork(**FIXED, denoise=True).train(ROWS)
    return EchoStateNetwork(**FIXED, input_parameters=[[1.0]]).train(ROWS, EXOG)


@functools.cache
def fitted():
    return Forecaster(n_threads=1).fit(TABLE[:30], **ROLES)


@functools.cache
def backtested():
    return Forecaster(n_threads=1).backtest(TABLE, 2, windows=1, **ROLES)


def method(kind, make, name, good=None, **options):
    """A method, called on a new object each time."""

    def function(**arguments):
        return getattr(make(), name)(**arguments)

    return Call(
        f"{kind.__name__}.{name}", function, good or {}, wraps=getattr(kind, name), **options
    )


def assignments(kind, make, good=None):
    """Every public attribute, and one that does not exist."""

    def assign(**values):
        target = make()
        for name, value in values.items():
            setattr(target, name, value)
        return target

    names = [name for name, value in public(kind).items() if not callable(value)]
    options = {"keywords": (*names, "misspelt"), "errors": (AttributeError,), "share": 0.3}
    return Call(f"{kind.__name__}.__setattr__", assign, good or {}, **options)


def public(owner):
    return {name: value for name, value in inspect.getmembers(owner) if not name.startswith("_")}


def close(figure):
    plt.close(figure)


def weight_calls():
    for kind, entries in weights.catalogue().items():
        for name in entries:
            function = getattr(weights, f"{name}_{'matrix' if kind == 'recurrent' else kind}", None)
            if function:
                good = {"n": 36} if kind == "recurrent" else {"rows": 6, "columns": 2}
                if "eigenvalues" in entries[name]["parameters"]:
                    good["eigenvalues"] = np.linspace(0, 1, 36)
                if "tries" in entries[name]["parameters"]:
                    good["p"] = 0.3
                yield Call(f"weights.{function.__name__}", function, good | REQUIRED.get(name, {}))
    yield Call("weights.catalogue", weights.catalogue)
    yield Call("weights.spectral_radius", weights.spectral_radius, {"matrix": np.ones((3, 3))})
    yield Call(
        "weights.get_recurrent_initializer",
        weights.get_recurrent_initializer,
        {"name": "erdos_renyi", "p": 0.5},
        ("seed", "dtype", "device", "misspelt"),
        then=lambda initializer: Reservoir(9, topology=initializer, seed=0),
    )
    yield Call(
        "weights.get_feedback_initializer",
        weights.get_feedback_initializer,
        {"name": "normal", "scale": 0.5},
        then=lambda initializer: Reservoir(3, feedback_initializer=initializer),
    )
    initializer = weights.get_recurrent_initializer("simple_cycle")
    yield Call("initialize", initializer.initialize, {"weight": np.ones((3, 3))})
    feedback = weights.get_feedback_initializer("chebyshev")
    yield Call("initialize", feedback.initialize, {"weight": np.ones((3, 2))})
    for register in weights.register_recurrent_initializer, weights.register_feedback_initializer:

        def decorate(function, register=register, **arguments):
            for each in registry.RECURRENT, registry.FEEDBACK:
                each.builders.pop("mine", None)
            register(**arguments)(function)
            return weights.catalogue()

        good = {"name": "mine", "function": np.eye}
        yield Call(f"weights.{register.__name__}", decorate, good, wraps=register)


def dynamics_calls():
    for name in "lorenz63", "lorenz96", "rossler", "mackey_glass", "kuramoto_sivashinsky":
        yield Call(f"dynamics.{name}", getattr(dynamics, name), {"n_rows": 1}, share=0.3)
    flame = {"n_rows": 1, "dt": 1.0, "length": 4.0, "sites": 4}
    yield Call(
        "dynamics.kuramoto_sivashinsky_2d", dynamics.kuramoto_sivashinsky_2d, flame, share=0.1
    )
    pair = {"forecast": ROWS[:9], "truth": ROWS[1:10], "scale": np.ones(2)}
    yield Call("dynamics.valid_time", dynamics.valid_time, pair)
    yield Call("dynamics.valid_time", dynamics.valid_time, pair | {"scale": None})
    spectrum = {"exponents": np.array([1.0, -3.0])}
    yield Call("dynamics.kaplan_yorke_dimension", dynamics.kaplan_yorke_dimension, spectrum)
    one = {"forecast": EXOG[:9], "truth": EXOG[1:10]}
    yield Call("plots.plot_forecast", plots.plot_forecast, one, then=close, share=0.5)
    grid = {"forecast": FIELD[:9], "truth": FIELD[1:10], "grid_shape": (2, 2)}
    yield Call("plots.plot_forecast", plots.plot_forecast, grid, then=close, share=0.1)
    yield Call(
        "plots.plot_long_run",
        plots.plot_long_run,
        {"run": EXOG, "data": EXOG},
        then=close,
        share=0.5,
    )


def reservoir_calls():
    specs = {"topology": ("band", {"weight": 1}), "feedback_initializer": np.ones((3, 1))}
    yield Call(
        "Reservoir", Reservoir, {"N_units": 3}, then=lambda made: made.run(np.eye(3)[:1, :1])
    )
    yield Call("Reservoir", Reservoir, {"N_units": 3, "dtype": "float32"} | specs)
    make = functools.cache(lambda: Reservoir(3, 2))
    yield method(Reservoir, make, "run", {"inputs": ROWS, "state": np.zeros(3)})
    shared = "learning_rate", "epochs", "warmup", "min_gain", "max_gain"
    for name, own in [
        ("intrinsic_plasticity", ("target_mean", "target_std")),
        ("flow_control", ("target_radius", "mode")),
    ]:
        good = {"inputs": ROWS, "method": name}
        yield method(Reservoir, make, "calibrated", good, keywords=shared + own)
    yield assignments(Reservoir, make)


def network_calls():
    def train(esn):
        esn.train(ROWS).forecast(2)

    lists = {"lags": [1, 2], "observed_idx": [1], "calibration": ("flow_control", {"epochs": 1})}
    yield Call("EchoStateNetwork", EchoStateNetwork, FIXED, KEYWORDS, then=train)
    yield Call(
        "EchoStateNetwork", lambda **given: EchoStateNetwork(**FIXED | given), lists, then=train
    )
    search = {"rho_range": (0.1, 1), "sigma_in_range": (-1, 0), "tikh_range": [1e-3], "N_folds": 1}
    search |= {"N_func_evals": 2, "N_grid": 1, "validation_metric": None, "t_val": 9, "t_test": 9}
    searching = functools.partial(EchoStateNetwork, **SMALL)
    yield Call("EchoStateNetwork", lambda **given: searching(**given), search, then=train)

    untrained = functools.partial(EchoStateNetwork, **FIXED)
    yield method(EchoStateNetwork, untrained, "train", {"data": ROWS, "exog": EXOG}, then=close_all)
    yield method(EchoStateNetwork, lambda: searching(**search), "train", {"data": ROWS})
    yield method(EchoStateNetwork, untrained, "copy", keywords=KEYWORDS)
    yield method(EchoStateNetwork, untrained, "training_summary")
    yield method(EchoStateNetwork, untrained, "save", {"path": "model"}, errors=(OSError,))
    yield method(EchoStateNetwork, untrained, "from_arrays", {"arrays": foreign_arrays()[0]})
    yield assignments(EchoStateNetwork, untrained)
    yield method(EchoStateNetwork, untrained, "train", {"data": np.stack([ROWS, ROWS])})
    for kind in "plain", "partial", "driven":
        yield from trained_calls(kind)


def close_all(result):
    plt.close("all")


def trained_calls(kind):
    esn = trained(kind)
    exog, start = {}, {"history": ROWS}
    if kind == "driven":
        exog, start = {"exog": EXOG}, start | {"history_exog": EXOG, "input_parameters": np.ones(1)}
    columns = {"u": np.ones((esn.N_dim_in, 2)), "r": np.zeros((esn.N_units, 2))}
    outputs = {"outputs": np.ones((2, 2, 1))} | {name: np.ones((1, 1)) for name in exog}
    call = functools.partial(method, EchoStateNetwork, lambda: esn)
    yield call("forecast", {"n_steps": 3} | exog)
    yield call("forecast", {"n_steps": 3} | start | exog)
    yield call("predict", {"data": ROWS} | exog)
    yield call("stream", start)
    yield call("stream", {"state": esn.stream().state})
    yield call("step", columns)
    yield call("jacobian", columns)
    yield call("outputs_to_inputs", outputs)
    yield call("lyapunov_exponents", {"n_steps": 9} | start | exog, unbounded=("n_steps",))
    yield assignments(EchoStateNetwork, esn.copy, {"Wout": np.array(esn.Wout)})

    call = functools.partial(method, Stream, esn.stream)
    yield call("observe", {"rows": ROWS} | exog)
    yield call("track", {"rows": ROWS} | exog)
    yield call("forecast", {"n_steps": 3} | exog)
    yield call("advance", {"n_steps": 3, "out": np.ones((3, 2), esn.dtype)} | exog)
    yield call("chunks", {"n_steps": 3, "rows": 2} | exog, then=lambda chunks: next(chunks, None))
    yield call("ensemble", {"members": 2})
    yield call("health", {"n_steps": 9} | exog, unbounded=("n_steps",))
    yield call("copy")
    yield call("save", {"path": "model"}, errors=(OSError,))
    yield assignments(Stream, esn.stream, {"state": esn.stream().state})
    call = functools.partial(method, Stream, lambda: esn.stream().ensemble(2))
    yield call("__getitem__", {"index": [0, 1]}, errors=(IndexError,))
    yield call("observe", {"rows": np.stack([ROWS, ROWS])} | exog)
    yield call("forecast", {"n_steps": 3} | {name: np.stack([EXOG, EXOG]) for name in exog})


def estimation_calls():
    """Denoising, filtering and learning."""
    denoising = functools.partial(EchoStateNetwork, **FIXED, denoise=True)
    yield method(EchoStateNetwork, denoising, "train", {"data": ROWS[:40, :1], "exog": EXOG[:40]})
    for kind in "plain", "partial", "driven", "denoising":
        yield from filtering_calls(kind)

    esn = trained("denoising")
    call = functools.partial(method, EchoStateNetwork, lambda: esn)
    yield call("forecast", {"n_steps": 3, "history": ROWS})
    yield call("predict", {"data": ROWS})
    yield call("stream", {"state": esn.stream().learn(ROWS).state})
    yield method(Stream, esn.stream, "track", {"rows": ROWS})
    yield method(Stream, esn.stream, "ensemble", {"members": 2})
    call = functools.partial(method, Stream, lambda: esn.stream().ensemble(2))
    for name in "assimilate", "learn":
        yield call(name, {"rows": np.stack([ROWS, ROWS])})


def filtering_calls(kind):
    esn, exog = trained(kind), {"exog": EXOG} if kind == "driven" else {}
    if kind in ("driven", "denoising"):  # the first learns from the data at every call
        yield method(EchoStateNetwork, lambda: esn, "smooth", {"data": ROWS} | exog)
    call = functools.partial(
        method, Stream, esn.stream, then=lambda stream: stream.forecast(1, **exog)
    )
    yield call("assimilate", {"rows": ROWS, "noise": np.full(2, 0.1)} | exog)
    yield call("learn", {"rows": ROWS, "forgetting": np.full(len(ROWS), 0.99)} | exog)
    yield call("network")


def field_calls():
    """Patches and feature maps."""

    def make(**given):
        return EchoStateNetwork(**FIXED | given)

    def train(esn):
        esn.train(FIELD).forecast(2)

    ring = PATCHES | {"periodic": True, "shared": False, "readout_features": "squared"}
    grid = {"grid_shape": (2, 2), "patch_size": (1, 2), "halo": (1, 0), "periodic": (False, True)}
    nvar = {"N_units": 0, "readout_features": "quadratic", "tikh": 1.0, "lags": [1, 2]}
    yield Call("EchoStateNetwork", make, ring, then=train)
    yield Call("EchoStateNetwork", make, grid, then=train)
    yield Call("EchoStateNetwork", lambda **given: EchoStateNetwork(**given), nvar, then=train)
    yield method(EchoStateNetwork, lambda: make(**PATCHES), "train", {"data": FIELD}, share=0.3)
    for shared in True, False:
        yield method(
            EchoStateNetwork, make, "from_arrays", {"arrays": parallel_arrays(shared)[0]}, share=0.3
        )
    on_grid = make(**grid).train(FIELD)
    yield method(EchoStateNetwork, lambda: on_grid, "resized", {"sites": (3, 4)})

    esn, longer = make(**PATCHES).train(FIELD), np.tile(FIELD, 2)
    call = functools.partial(method, EchoStateNetwork, lambda: esn)
    yield call("resized", {"sites": 8})
    yield call("forecast", {"n_steps": 3, "history": longer})
    yield call("predict", {"data": longer})
    yield call("stream", {"state": esn.stream(longer).assimilate(longer[:2], 0.1).state})
    yield call("lyapunov_exponents", {"n_steps": 9, "history": longer}, unbounded=("n_steps",))
    for name in "step", "jacobian":
        yield call(name, {"u": np.ones((4, 2)), "r": np.zeros((esn.N_r, 2))})
    yield assignments(EchoStateNetwork, esn.copy, {"Wout": np.array(esn.Wout)})
    call = functools.partial(method, Stream, esn.stream, then=lambda stream: stream.forecast(1))
    yield call("assimilate", {"rows": FIELD[:5], "noise": np.full(4, 0.1)})
    yield call("learn", {"rows": FIELD[:5]})


def dialect_calls():
    """The vocabulary of echostatenetwork."""

    def train(esn):
        esn.train(ROWS).forecast(2)

    make = functools.partial(EchoStateNetwork, **FIXED)
    yield Call("EchoStateNetwork", lambda **given: make(**given), {}, tuple(NAMES), then=train)
    yield method(
        EchoStateNetwork, make, "train", {"train_data": ROWS, "add_noise": True}, share=0.3
    )
    esn, u, r = make().train(ROWS), np.ones((2, 3)), np.zeros((12, 3))
    call, errors = (
        functools.partial(method, EchoStateNetwork, lambda: esn),
        {"Y_true": u, "Y_pred": u},
    )
    yield call("normalize_input", {"data": u})
    yield call("reservoir_to_physical", {"r": r, "u": u})
    yield call("Jacobian", {"u_in": u, "r_in": r})
    yield call("to_arrays")
    for name in "compute_nMAE", "compute_nRMSE":
        yield call(name, errors)
    for metric in validation.log_nMAE, validation.nMSE:
        yield Call(f"validation.{metric.__name__}", functools.partial(metric, esn), errors)


def other_calls():
    esn = trained("plain")
    parts = {"settings": esn._settings, "model": esn._model, "state": esn.stream().state}
    saved = Path(__file__).parent / "fixtures" / "format_2_plain.npz"
    yield Call("load", echocast.load, {"path": saved}, errors=(OSError,))
    yield Call("Stream", lambda **given: Stream(**parts | given), keywords=tuple(parts))
    yield Call("build_info", echocast.build_info)
    yield Call("sklearn.ESNRegressor", ESNRegressor, SMALL, then=lambda made: made.fit(ROWS, EXOG))
    yield method(ESNRegressor, lambda: ESNRegressor(**SMALL), "fit", {"X": ROWS, "y": EXOG})
    make = functools.cache(lambda: ESNRegressor(**SMALL).fit(ROWS, EXOG))
    yield method(ESNRegressor, make, "predict", {"X": ROWS})


def sequence_calls():
    X, labels = [ROWS[:9], ROWS[9:20]], np.array([0, 1])
    then = {"then": lambda made: made.fit(X, labels)}
    yield Call("sklearn.ESNClassifier", ESNClassifier, {"N_units": 12, "n_threads": 1}, **then)
    for kind, y in (ESNRegressor, [EXOG[:9], EXOG[9:20]]), (ESNClassifier, labels):
        make = functools.partial(kind, 12, n_threads=1)
        yield method(kind, make, "fit", {"X": X, "y": y})
        made = functools.partial(copy.copy, make().fit(X, y))
        yield method(kind, made, "predict", {"X": X})
    yield method(ESNClassifier, made, "score", {"X": X, "y": labels})
    for name in "predict_proba", "decision_function":
        yield method(ESNClassifier, made, name, {"X": np.stack([ROWS[:9]] * 2)})


def forecaster_calls():
    keywords = "seed", "season", "horizon", "holidays", "pool", "timezone", "dayfirst", "n_threads"
    yield Call("Forecaster", Forecaster, {}, keywords, then=lambda made: made.fit(TABLE[:9]))
    new = functools.partial(Forecaster, n_threads=1)
    yield method(Forecaster, new, "fit", {"data": TABLE[:9]} | ROLES)
    windows = {"data": TABLE[:12], "horizon": 1, "windows": 1}
    yield method(Forecaster, new, "backtest", windows | ROLES)
    future = {"horizon": 2, "future": TABLE[30:].drop(columns="sales"), "level": [80]}
    yield method(Forecaster, fitted, "predict", future)
    yield method(Forecaster, fitted, "plot", future, then=close)
    yield method(Forecaster, fitted, "sample", {"horizon": 2, "future": future["future"]})
    yield method(Forecaster, fitted, "fitted")
    yield method(Forecaster, fitted, "summary")
    yield method(Forecaster, fitted, "save", {"path": "model"}, errors=(OSError,))
    yield method(Forecaster, lambda: copy.deepcopy(fitted()), "update", {"new_rows": TABLE[30:]})
    yield assignments(Forecaster, new)

    def open_and_close(path):
        with Forecaster.updating(path):
            pass

    fitted().save("forecaster")
    yield Call("Forecaster.updating", open_and_close, {"path": "forecaster"}, errors=(OSError,))
    yield method(Backtest, backtested, "plot", then=close)


GROUPS = [
    weight_calls,
    dynamics_calls,
    reservoir_calls,
    network_calls,
    estimation_calls,
    field_calls,
    dialect_calls,
    other_calls,
    sequence_calls,
    forecaster_calls,
]


@pytest.fixture(autouse=True)
def _leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for each in registry.RECURRENT, registry.FEEDBACK:
        monkeypatch.setitem(vars(each), "builders", dict(each.builders))
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Every candidate blew up", "ignore:.*too short for a network")
@pytest.mark.parametrize("group", GROUPS)
def test_wrong_arguments_get_our_own_errors(group):
    rng, faults = np.random.default_rng(0), {}
    for call in group():
        call.then(call.function(**call.good))
        for wrong in wrong_arguments(call, rng):
            if fault := fault_of(call, wrong):
                faults.setdefault(fault, f"{call.name} with {checks.show(wrong)}")
    assert not faults, "\n".join(f"{case}: {fault}" for fault, case in faults.items())


def test_every_public_name_is_swept():
    names = {*echocast.__all__, "Forecaster", "sklearn.ESNRegressor", "sklearn.ESNClassifier"}
    names |= {f"ESNClassifier.{name}" for name in ("fit", "predict", "predict_proba")}
    names |= {"ESNRegressor.fit", "ESNRegressor.predict"}  # the rest are scikit-learn's own
    for module in weights, dynamics, plots, validation:
        prefix = module.__name__.removeprefix("echocast.")
        names |= {f"{prefix}.{name}" for name in module.__all__ if callable(getattr(module, name))}
    for kind in EchoStateNetwork, Stream, Reservoir, Forecaster, Backtest:
        names |= {f"{kind.__name__}.{name}" for name, v in public(kind).items() if callable(v)}
    # Modules, and classes whose instances only the package makes.
    names -= {"weights", "dynamics", "plots", "validation", "DivergenceError", "NotTrainedError"}
    names.remove("Reservoir.adopt")  # private, as docs/api.md does not list it
    assert names - {call.name for group in GROUPS for call in group()} == set()


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x: np.ones(2) + np.ones(3), "raw ValueError"),
        (lambda x: checks.finite("x", None), "raw AttributeError"),
        (lambda x: checks.suggest("x", 1), "raw TypeError"),
        (lambda x: checks.integer("other", x), "the argument is not named"),
        (lambda x: None, "nonsense is accepted"),
    ],
)
def test_the_sweep_knows_a_fault(function, fault):
    assert fault_of(Call("example", function), {"x": NONSENSE}).startswith(fault)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: weights.uniform_feedback(2_000_000, 2_000_000), "needs .* GB"),
        (lambda: dynamics.mackey_glass(10**7, dt=100), "Lower n_rows or dt"),
        (lambda: weights.band_matrix(), "missing a required argument: 'n'"),
        (lambda: EchoStateNetwork(topology=("erdos_renyi", {"p": 5})), "p must be .* at most 1"),
        (lambda: Reservoir(3, topology=(np.eye, {"size": 1})), "a function of .n, size"),
    ],
)
def test_the_message_gives_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
