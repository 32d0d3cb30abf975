"""Its keywords: those that are ours by another name, those kept until training, and the absent."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._esn.settings import KEYWORDS, Settings
from echocast.validation import FoldMetric

WIN_TYPES = ("sparse", "sparse_dense_bias", "dense")
NORM_METHODS = ("range", "std", "max", "mean")


def _one_number(name: str, value: object) -> object:
    """There, the two biases are arrays of length 1."""
    if not isinstance(value, np.ndarray | list | tuple):
        return value
    array = checks.real_array(name, value)
    return array.item() if array.size == 1 else value


def _bias_out(name: str, value: object) -> float:
    bias = checks.number(name, _one_number(name, value), -1e6, 1e6)
    if abs(bias) < 1e-6:
        raise ValueError(
            f"{name} must not be near 0, got {bias}: every readout has a constant. Use 1."
        )
    return bias


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a name such as 'gauss', got {checks.show(value)}.")
    return value


def _pair(name: str, value: object) -> tuple[object, ...]:
    return rules.list_of(checks.number, 2)(name, value)


# Each has a check, and the value that describes a network of ours that was not given it.
KEPT: dict[str, tuple[rules.Check, object]] = {
    "connect": (rules.optional(rules.positive), None),
    "Win_type": (partial(checks.choice, options=WIN_TYPES), "dense"),
    "norm_method": (rules.optional(partial(checks.choice, options=NORM_METHODS)), "std"),
    "noise_type": (_text, "gauss"),
    "bias_out": (_bias_out, 1.0),
    "param_in_reservoir": (checks.flag, True),
    "optimize_parameter_normalization": (checks.flag, True),
    "param_shift_range": (rules.optional(_pair), None),
    "param_norm_range": (rules.optional(_pair), None),
    # These two change nothing: a search always has many overlapping folds, and a fit has blocks.
    "val_fold_step": (rules.optional(rules.count), None),
    "N_split": (rules.optional(rules.count), None),
}
STEPS = {"N_train": "t_train", "N_val": "t_val", "N_test": "t_test"}

_PLOT = "Use train(plot_training=True), and save the figure with matplotlib."
_TEST = "Use forecast() with echocast.plots.plot_forecast, or train(plot_training=True)."
_STABLE = "Every search already rejects models that blow up or collapse in long runs."
_START = "The search starts from N_grid cell middles, or from a Latin hypercube."
# What to do in place of each.
ABSENT = {
    **dict.fromkeys(["save_ESN_training", "folder", "figs_folder", "filename"], _PLOT),
    **dict.fromkeys(["run_test", "perform_test", "max_L_tests", "max_short_tests"], _TEST),
    **dict.fromkeys(["stability_steps", "stability_band", "stability_penalty"], _STABLE),
    **dict.fromkeys(["N_initial_rand", "grid_midpoints"], _START),
    "saturation_penalty": "The search already favours a weak drive. Bound it by sigma_in_range.",
    "bho_noise": "The search sets its Gaussian process itself. Give N_func_evals for more of it.",
    "regularize_bias_out": "Targets are centred, so the constant needs no exception. Leave it out.",
    "plot_Wout": "Draw esn.Wout with matplotlib's imshow.",
    "WCout": "Use jacobian(u, r, with_state=True) for the closed loop's derivative.",
    "dr_di": "Use jacobian(u, r, with_state=True), or sigma_in * Win[:, :-1] / norm.",
    "rng": "Give seed=, from which every draw is made.",
    "val_k": "Use len(esn.bo_results['func_vals']).",
    "split_summary": "Use training_summary(), N_train and N_val.",
    "patches": "With shared=False, Wout has a column for each site, and W and Win are common.",
}
# Absent as choices, but these values ask for what we do anyway.
AS_WE_DO = {
    **{"save_ESN_training": False, "folder": None, "perform_test": False, "stability_steps": 0},
    **{"N_initial_rand": 0, "grid_midpoints": True, "regularize_bias_out": True},
}
_READ_ONLY = {
    "W": "Give it as topology=, and train.",
    "Win": "Give it, without its bias column, as feedback_initializer=, and train.",
    "norm": "Choose it by norm_method=.",
    "shift": "Choose it by norm_method=.",
    "sparsity": "Give connect=.",
}
REMEDIES = ABSENT | _READ_ONLY
NAMES = frozenset([*KEPT, *STEPS, *REMEDIES, "dt_ESN", "device"])
_SUGGESTED = (*KEYWORDS, *KEPT, *STEPS)  # in place of an unknown keyword


def value_of(settings: Settings, name: str) -> object:
    return dict(settings.others).get(name, KEPT[name][1])


def changed(settings: Settings, given: Mapping[str, object]) -> Settings:
    """`Settings.changed`, for keywords in either vocabulary."""
    if not given:
        return settings
    checks.known_keywords("EchoStateNetwork", given.keys() - NAMES, _SUGGESTED)
    settings = settings.changed(**{k: as_ours(k, v) for k, v in given.items() if k not in NAMES})
    if "dt_ESN" in given:
        settings = settings.changed(
            dt=rules.positive("dt_ESN", given["dt_ESN"]) / settings.upsample
        )
    for name in sorted(given.keys() & NAMES):
        value = given[name]
        if name in KEPT:
            others = dict(settings.others) | {name: KEPT[name][0](name, value)}
            settings = replace(settings, others=tuple(others.items()))
        elif name in STEPS:
            steps = checks.integer(name, value, 1 if name == "N_train" else 0)
            settings = settings.changed(**{STEPS[name]: steps * settings.step_time})
        elif name == "device":  # resdag's
            checks.device(name, value)
        elif name != "dt_ESN" and not (name in AS_WE_DO and value is AS_WE_DO[name]):
            raise TypeError(f"{name}={checks.show(value)} cannot be set. {REMEDIES[name]}")
    return settings


def checked(settings: Settings) -> Settings:
    """Of a file, whose reader does not know these keywords."""
    checks.known_keywords("EchoStateNetwork", dict(settings.others), KEPT)
    return changed(settings, dict(settings.others)) if settings.others else settings


def as_ours(name: str, value: object) -> object:
    if name == "bias_in":
        return _one_number(name, value)
    if name == "validation_metric" and callable(value) and not takes(value, 2) and takes(value, 4):
        return FoldMetric(value)
    if name == "readout_input" and isinstance(value, str) and value == "params":
        raise ValueError(
            "readout_input='params' cannot be set in echocast. Use readout_input=True, with which "
            "the readout sees the parameters and the series."
        )
    if name == "input_parameters" and isinstance(value, list) and value:
        return _held(value) if getattr(value[0], "ndim", 0) == 2 else value
    return value


def _held(tables: list[object]) -> Array:
    """(N_param, L), from a (time, N_param) table for each segment."""
    width = np.shape(checks.real_array("input_parameters", tables[0]))[1]
    rows = [checks.shaped("Each of input_parameters", table, (None, width)) for table in tables]
    if any((table != table[0]).any() for table in rows):
        raise ValueError(
            "input_parameters changes within a segment. Give parameters that change in time as "
            "train(data, exog=...)."
        )
    return np.column_stack([table[0] for table in rows])


def takes(function: Callable[..., object], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True
