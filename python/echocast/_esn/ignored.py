"""Warns of settings that a training will not use."""

from concurrent.futures import Executor

from echocast._base import checks
from echocast._engine.model import Model
from echocast._esn.settings import Settings
from echocast._fit.options import SEARCHABLE
from echocast._fit.tuning.space import searched_names
from echocast._fit.tuning.splits import Strategy


def warn_of_ignored(
    settings: Settings, strategy: Strategy, n_seeds: int, executor: Executor | None
) -> None:
    names = searched_names(settings)
    for name in SEARCHABLE:
        if name not in names and _given(settings, f"{name}_range"):
            checks.warn(
                f"{name}_range is ignored, as {name} is not searched. Add {name!r} to "
                "hyperparameters_to_optimize, or leave the range out."
            )
    if "tikh" in names and settings.tikh is not None:
        checks.warn(
            f"tikh={settings.tikh} is ignored, as tikh is in hyperparameters_to_optimize. Give "
            "the candidates as tikh_range, or take it off that list."
        )

    if not settings.N_units:
        of_reservoir = "rho", "sigma_in", "bias_in", "leak_rate", "calibration"
        for keyword in _given(settings, *of_reservoir):
            checks.warn(f"{keyword} is ignored, as N_units=0 has no reservoir. Leave it out.")

    if not names and n_seeds == 1:
        unused = _given(settings, "N_func_evals", "N_grid", "N_folds", "validation_metric")
        if settings.t_val and settings.t_train is None:
            unused.append("t_val")
        if strategy != "recycle":
            unused.append("validation_strategy")
        if executor is not None:
            unused.append("executor")
        _warn_of_unused(unused, "nothing is searched")
        return
    if not set(names) - {"tikh"}:
        _warn_of_unused(_given(settings, "N_grid"), "no hyperparameter with an axis is searched")
    if settings.metric_was_lost:
        checks.warn(
            "validation_metric was code, which a file cannot hold, so this search uses the default "
            "score. Give it again with copy(validation_metric=...), or None to accept that."
        )


def warn_of_unused_layout(settings: Settings, model: Model) -> None:
    if not model.input_map.layout:
        for keyword in _given(settings, "periodic", "shared"):
            checks.warn(f"{keyword} is ignored, as there are no patches. Give patch_size too.")


def _given(settings: Settings, *keywords: str) -> list[str]:
    return [key for key in keywords if getattr(settings, key) != getattr(Settings, key)]


def _warn_of_unused(keywords: list[str], reason: str) -> None:
    for keyword in keywords:
        checks.warn(
            f"{keyword} is ignored, as {reason}. Leave it out, or name what to search in "
            "hyperparameters_to_optimize."
        )
