"""Whether each initializer gives what resdag's does, and how long the input ones take."""

import functools
import importlib.util
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from echocast import weights
from scipy import sparse
from timing import race

Options = dict[str, Any]

_DTYPES = ("float64", "float32")
_SHAPES = [(1, 1), (2, 5), (6, 3), (11, 4), (30, 30), (127, 9), (129, 3), (200, 40), (501, 3)]
_SIGN_RULES: list[Options] = [
    {"sign_rule": "none"},
    {"sign_rule": "regular", "strides": 3, "weight": 0.7},
    {"sign_rule": "irrational"},
    {"sign_rule": "irrational", "start": 40, "input_scaling": 0.3},
]
_FEEDBACK: dict[str, list[Options]] = {
    "binary_balanced": [
        {},
        {"balance_global": False},
        {"step": 6},
        {"step": 37, "input_scaling": 0.3},
    ],
    "chain_of_neurons_input": [{}, {"weights": 0.3}, {"features": 3, "weights": [1, -2, 0.3]}],
    "chebyshev": [{}, {"p": 0.7, "q": 2.2, "k": 2.5, "input_scaling": 0.3}],
    "chessboard": [{}, {"input_scaling": 0.3}],
    "logistic_mapping": [
        {},
        {"amplitude": 0.7, "sine_divisor": 2.2, "logistic_parameter": 3.9, "input_scaling": 0.3},
    ],
    "minimal_init": _SIGN_RULES,
    "opposite_anchors": [{}, {"input_scaling": 0.3}, {"gain": 2}],
    "ring_window": [
        {"c": c, "window": window, "taper": taper, "signed": signed, "input_scaling": 0.3}
        for (c, window), taper, signed in itertools.product(
            [(0.5, 10), (1, 2), (0.7, 7), (0.9, 0.3)],
            ["flat", "triangle", "cosine"],
            ["allpos", "alt_ring", "alt_inputs"],
        )
    ],
    "weighted_minimal": _SIGN_RULES,
    "zeros": [{}],
}
_SIZES = [(6,), (21,), (36,), (105,)]
_RECURRENT: dict[str, list[Options]] = {
    "band": [{}, {"weight": -0.3, "bandwidth": 4}],
    "block_diagonal": [{}, {"weight": 0.3, "block_size": 4}],
    "complete": [{"random_weights": False}, {"random_weights": False, "self_loops": True}],
    # Not jump_size=1: where a jump lies on the cycle we add the weights, and resdag keeps one.
    "cycle_jumps": [
        {},
        {"cycle_weight": 0.7, "jump_weight": 0.3, "jump_size": 2},
        {"jump_size": 4},
    ],
    "delay_line": [{}, {"weight": 0.3, "shift": 4}],
    "delay_line_backward": [{}, {"shift": 2, "backward_weight": 0.3, "backward_shift": 3}],
    "multi_cycle": [{}, {"k": 1, "weight": 0.3}],
    "regular": [
        {"k": 2, "random_weights": False},
        {"k": 4, "random_weights": False, "self_loops": True},
    ],
    "ring_chord": [{}, {"L": [2, 3], "w": 0.3, "alpha": 0.7}],
    "self_loop_cycle": [{}, {"cycle_weight": 0.7, "self_loop_weight": -0.3}],
    "simple_cycle": [{}, {"weight": -0.3}],
    "simple_cycle_jumps": [{}, {"jump_length": 3, "r_c": 0.7, "r_l": 0.3}],
    "spectral_cascade": [{}, {"spectral_radius": 0.7, "self_loops": True}],
    "toeplitz": [{}, {"decay": 0.7}, {"weight": 0.3, "decay": -0.7, "bandwidth": 3}],
    "zeros": [{}],
}
# resdag stores these graphs' edge u → v at W[u, v], and we at W[v, u].
_TRANSPOSED = ("multi_cycle", "ring_chord", "simple_cycle_jumps")

_PROPERTIES: dict[str, Callable[[np.ndarray], float]] = {
    "non-zeros": np.count_nonzero,
    "most in a row": lambda W: np.count_nonzero(W, axis=1).max(),
    "in the first column": lambda W: np.count_nonzero(W[:, 0]),
    "in the last column": lambda W: np.count_nonzero(W[:, -1]),
    "last row fed": lambda W: np.flatnonzero(W.any(axis=1))[-1],
    "least": lambda W: W[W != 0].min(),
    "greatest": lambda W: W[W != 0].max(),
    "mean": lambda W: W[W != 0].mean(),
    "deviation": lambda W: W[W != 0].std(),
    "share above 0": lambda W: np.mean(W[W != 0] > 0),
}
_RANGE, _SIGNS = ["least", "greatest"], ["least", "greatest", "share above 0"]
_BLOCKS = ["most in a row", "in the first column", "in the last column", "last row fed"]
_RANDOM: list[tuple[str, Options, list[str]]] = [
    ("bernoulli", {"p": 0.8, "connectivity": 0.5}, ["in the first column", *_SIGNS]),
    ("dendrocycle_input", {"c": 0.5, "draw_width": 0.5}, [*_BLOCKS, *_RANGE]),
    (
        "informed_init",
        {"model_in_size": 1, "gamma": 0.3},
        ["non-zeros", "most in a row", "in the last column", *_RANGE],
    ),
    ("minimal_init", {"positive_prob": 0.8}, ["non-zeros", *_SIGNS]),
    ("normal", {"loc": 1, "scale": 0.2}, ["mean", "deviation"]),
    ("pseudo_diagonal", {}, [*_BLOCKS, *_RANGE]),
    ("random", {"input_scaling": 0.5}, [*_RANGE, "deviation"]),
    ("random_binary", {}, ["non-zeros", *_SIGNS]),
    ("uniform", {"low": 1, "high": 2, "connectivity": 0.1}, ["in the first column", *_RANGE]),
    ("weighted_init", {}, [*_BLOCKS, *_RANGE]),
    ("weighted_minimal", {"sign_rule": "bernoulli", "positive_prob": 0.8}, [*_BLOCKS, *_SIGNS]),
]
_REQUIRED: dict[str, Options] = {
    "dendrocycle_input": {"c": 0.5},
    "informed_init": {"model_in_size": 1},
    "ring_window": {"c": 0.5, "window": 10},
}


def _ours(name: str, shape: tuple[int, ...], options: Options, dtype: str = "float64") -> Any:
    kind = "matrix" if len(shape) == 1 else "feedback"
    W = getattr(weights, f"{name}_{kind}")(*shape, dtype=dtype, **options)
    W = W.toarray() if sparse.issparse(W) else W
    return W.T if name in _TRANSPOSED else W


def _theirs(name: str, shape: tuple[int, ...], options: Options, dtype: str = "float64") -> Any:
    import torch
    from resdag.init import input_feedback, topology

    get = topology.get_topology if len(shape) == 1 else input_feedback.get_input_feedback
    weight = torch.empty(shape[0], shape[-1], dtype=getattr(torch, dtype))
    return get(name, **options).initialize(weight).numpy()


def _or_refused(build: Callable[..., np.ndarray], *case: Any) -> np.ndarray | None:
    try:
        return build(*case)
    except ValueError:
        return None


def _equality(title: str, families: dict[str, list[Options]], shapes: list[Any]) -> None:
    print(f"\n### {title}: the largest difference from resdag, over the largest entry\n")
    print("| initializer | cases | float64 | float32 | refused by both | only here | only there |")
    print("|---" * 7 + "|")
    for name, variants in families.items():
        worst, refusals = dict.fromkeys(_DTYPES, 0.0), []
        for shape, options, dtype in itertools.product(shapes, variants, _DTYPES):
            ours, theirs = (_or_refused(f, name, shape, options, dtype) for f in (_ours, _theirs))
            refusals.append((ours is None, theirs is None))
            if ours is not None and theirs is not None:
                error = np.abs(ours - theirs).max() / (np.abs(theirs).max() or 1)
                worst[dtype] = np.maximum(worst[dtype], error)
        cells = [f"{error:.1g}" + " (missed)" * (not error < 1e-6) for error in worst.values()]
        counts = [refusals.count((here, there)) for here, there in [(0, 0), (1, 1), (1, 0), (0, 1)]]
        print(
            f"| `{name}` | {' | '.join(map(str, [counts[0], *cells, *counts[1:]]))} |", flush=True
        )


def _properties() -> None:
    print("\n### Random input initializers at 20,002 units and 4 inputs: here / resdag\n")
    print("| initializer | options | properties |\n|---|---|---|")
    for name, options, stated in _RANDOM:
        pair = [build(name, (20_002, 4), options | {"seed": 0}) for build in (_ours, _theirs)]
        cells = [
            f"{label} " + " / ".join(f"{round(float(_PROPERTIES[label](W)), 2):g}" for W in pair)
            for label in stated
        ]
        settings = ", ".join(f"{key}={value}" for key, value in options.items())
        print(f"| `{name}` | {settings} | {'; '.join(cells)} |", flush=True)


def _speed() -> None:
    print("\n### Input initializers at 2,000 units, ms to build\n")
    print("| initializer | 4 inputs | resdag | ratio | 100 inputs | resdag | ratio |")
    print("|---" * 7 + "|")
    for name in weights.catalogue()["feedback"]:
        cells = []
        for shape in (2000, 4), (2000, 100):
            case = name, shape, _REQUIRED.get(name, {})
            calls = {f.__name__: (functools.partial(f, *case), 1) for f in (_ours, _theirs)}
            ours, theirs = race(calls, rounds=2).values()
            cells += [f"{1e3 * ours:.2f}", f"{1e3 * theirs:.2f}", f"{theirs / ours:.1f}"]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def against_resdag() -> None:
    if not importlib.util.find_spec("resdag"):
        print("Skipped: needs resdag.")
        return
    _equality("Deterministic input initializers", _FEEDBACK, _SHAPES)
    _equality("Deterministic recurrent initializers", _RECURRENT, _SIZES)
    _properties()
    _speed()
