"""What its keywords mean for a training."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._dialect.keywords import changed, takes, value_of
from echocast._engine.parts import InputMap
from echocast._esn.settings import Settings
from echocast._fit.dataset import Dataset
from echocast._fit.tuning.space import usual_sigma
from echocast.validation import FoldMetric

_NORMS: dict[object, Callable[[Array], Array]] = {  # of values less their mean
    "range": lambda values: np.ptp(values, axis=0),
    "max": lambda values: values.max(axis=0),
    "mean": lambda values: np.abs(values).mean(axis=0),
}


def one_of(ours: tuple[str, object], theirs: tuple[str, object]) -> tuple[str, object]:
    """The name and value of an argument that has a name in each vocabulary."""
    if ours[1] is not None and theirs[1] is not None:
        raise TypeError(f"{ours[0]} and {theirs[0]} are the same argument. Give only one.")
    return ours if theirs[1] is None else theirs


def refuse_flag_as_exog(exog: object) -> None:
    if isinstance(exog, bool):
        raise TypeError(
            f"The second argument of train is exog, got {exog}. Give the flags by name, as in "
            f"train(data, add_noise={exog})."
        )


def refuse_own_strategy(strategy: object) -> None:
    if callable(strategy) and takes(strategy, 6) and not takes(strategy, 1):
        raise TypeError(
            f"validation_strategy={checks.show(strategy)} scores a candidate itself, which "
            "echocast does for it. Give a function from the number of rows to pairs of (fit rows, "
            "validation rows), and the score as validation_metric."
        )


def with_implied_norm(settings: Settings, data: Dataset) -> Settings:
    """A script with a sample `y` may bound sigma_in for inputs that are scaled by their range.

    Bounds that lie wholly above the usual value for standardised inputs can mean nothing else.
    """
    bounds, usual = settings.sigma_in_range, usual_sigma(data.input_map.inputs)
    if settings.N_dim and bounds and 10 ** bounds[0] > usual and not settings.asks_for_patches:
        return changed(settings, {"norm_method": "range"} | dict(settings.others))
    return settings


def for_training(settings: Settings, data: Dataset, case: object, add_noise: object) -> Settings:
    """Settings that the core understands. `case` is the network, for its metric."""
    if not checks.flag("add_noise", add_noise):
        names = settings.hyperparameters_to_optimize
        names = names and tuple(name for name in names if name != "noise")
        settings = replace(
            settings,
            noise=0.0,
            denoise=settings.denoise or False,
            hyperparameters_to_optimize=names,
        )
    if isinstance(metric := settings.validation_metric, FoldMetric):
        ranges = np.ptp(data.input_map.extent, axis=0)
        settings = replace(settings, validation_metric=FoldMetric(metric.function, case, ranges))
    if not settings.others:
        return settings
    _warn_of_ignored(settings)
    if isinstance(links := value_of(settings, "connect"), float) and settings.N_units:
        if settings.is_given("recurrent_initializer"):
            raise ValueError(f"connect={links:g} and topology both say what W is. Give only one.")
        density = min(links / settings.N_units, 1)
        settings = settings.changed(topology=("random", {"density": density}))
    # Scripts that shape the network themselves go on to step it, which a filter would not serve.
    return settings.changed(N_units=settings.N_units, denoise=settings.denoise or False)


def prepared(settings: Settings, data: Dataset) -> Dataset:
    """With the scaling and the pattern of Win that were asked for."""
    if not settings.others:
        return data
    input_map, method = data.input_map, value_of(settings, "norm_method")
    scaling, columns = input_map.scaling.copy(), input_map.columns
    if method is None:
        scaling[:, :columns] = [[0], [1]]
    elif method in _NORMS:
        parts = zip(data.series.segments, data.fit_ends, strict=True)
        values = np.concatenate([rows[:end] for rows, end in parts if end > data.first_target])
        values -= scaling[0, :columns]
        is_pooled = input_map.layout and input_map.layout.shared
        norms = _NORMS[method](values.reshape(-1, 1) if is_pooled else values)
        np.copyto(
            scaling[1, :columns], norms, where=(norms > 0) & (input_map.varying | bool(is_pooled))
        )
    if not value_of(settings, "optimize_parameter_normalization"):
        scaling[:, columns + input_map.exog_columns :] = [[0], [1]]
    kind, has_parameters = value_of(settings, "Win_type"), value_of(settings, "param_in_reservoir")
    return replace(
        data,
        input_map=replace(input_map, scaling=scaling),
        measured_scaling=data.moments,
        input_pattern=None
        if kind == "dense" and has_parameters
        else partial(_pattern, kind, has_parameters),
    )


def _pattern(
    kind: object, has_parameters: object, units: int, input_map: InputMap, seed: int | None
) -> Array:
    """Which entries of Win are kept. The last column is the bias."""
    inputs = input_map.own_inputs
    pattern, choices = np.ones((units, inputs + 1)), np.arange(inputs - input_map.parameters)
    if kind != "dense":
        choices = np.append(choices, inputs) if kind == "sparse" else choices
        # Dealt out evenly, so that no input is left without a unit.
        chosen = Purpose.FOCUS.generator(seed).permutation(
            np.resize(choices, max(units, len(choices)))
        )
        pattern[:, choices] = chosen[:units, None] == choices
    pattern[:, inputs - input_map.parameters : inputs] = bool(has_parameters)
    return pattern


def _warn_of_ignored(settings: Settings) -> None:
    if (kind := value_of(settings, "noise_type")) != "gauss":
        checks.warn(
            f"noise_type={kind!r} is ignored: training noise is white and Gaussian, as it is in "
            "echostatenetwork 0.2.3 whatever this says."
        )
    for name in "param_shift_range", "param_norm_range":
        if value_of(settings, name) is not None:
            checks.warn(
                f"{name} is ignored, as parameters are scaled by their spread. Leave it out."
            )
