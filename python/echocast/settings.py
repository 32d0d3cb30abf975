"""The keywords of EchoStateNetwork, with their defaults and rules."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np

from echocast import checks, extension, rules
from echocast.calibration import Calibration
from echocast.rules import Count, Flag, Positive, Whole, optional
from echocast.weights.initializers import (
    FeedbackInitializer,
    RecurrentInitializer,
    feedback_from,
    recurrent_from,
)

MAX_LAG = 1_000_000


def _lags(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list, such as [1, 2, 24], got {checks.show(value)}.")
    lags: dict[int, None] = {}
    for item in value:
        lag = checks.integer(f"Each of {name}", item, 1, MAX_LAG)
        if lag in lags or len(lags) == rules.MAX_INPUTS:
            raise ValueError(
                f"{name} must list each lag once, and at most {rules.MAX_INPUTS:,} of them, "
                f"got {checks.show(value)}."
            )
        lags[lag] = None
    if not lags:
        raise ValueError(f"{name} is empty. Give at least one lag, such as [1].")
    return tuple(lags)


def _nothing_to_search(name: str, value: Any) -> tuple[str, ...]:
    if np.size(value):
        raise ValueError(
            f"{name} must be empty, got {checks.show(value)}: there is no search. "
            "Give rho, sigma_in and tikh instead."
        )
    return ()


_Unset = float | None


@dataclass(frozen=True)
class Settings:
    """What the caller asked for. Training never changes it; None means unset."""

    N_units: Annotated[int, rules.unit_count] = 100
    N_dim: Annotated[int | None, optional(rules.input_count)] = None
    N_wash: Whole = 50
    dt: Positive = 1.0
    upsample: Count = 1
    seed: Annotated[int | None, rules.seed] = 0
    dtype: Annotated[str, checks.precision] = "float64"
    n_threads: Annotated[int | None, rules.thread_count] = None
    verbose: Flag = False

    rho: Annotated[_Unset, optional(rules.non_negative)] = None
    sigma_in: Annotated[_Unset, optional(rules.positive)] = None
    bias_in: Annotated[_Unset, optional(checks.number)] = None
    leak_rate: Annotated[_Unset, optional(rules.fraction)] = None
    tikh: Annotated[_Unset, optional(rules.non_negative)] = None
    noise: Annotated[_Unset, optional(partial(checks.number, low=0, high=10))] = None
    hyperparameters_to_optimize: Annotated[tuple[str, ...] | None, optional(_nothing_to_search)] = (
        None
    )

    t_train: Annotated[_Unset, optional(rules.positive)] = None
    t_val: Annotated[_Unset, optional(rules.non_negative)] = None
    t_test: Annotated[_Unset, optional(rules.non_negative)] = None

    recurrent_initializer: Annotated[RecurrentInitializer, lambda _, v: recurrent_from(v)] = (
        recurrent_from(None)  # noqa: RUF009 (it is frozen)
    )
    feedback_initializer: Annotated[FeedbackInitializer, lambda _, v: feedback_from(v)] = (
        feedback_from(None)  # noqa: RUF009
    )
    calibration: Annotated[Calibration | None, optional(Calibration.parse)] = None
    sparse: Annotated[bool | None, optional(checks.flag)] = None
    lags: Annotated[tuple[int, ...], _lags] = (1,)
    readout_input: Flag = True

    def changed(self, **keywords: Any) -> Self:
        """A copy with the keywords checked and applied."""
        checks.known_keywords("EchoStateNetwork", keywords, KEYWORDS)
        if "topology" in keywords:
            specs = keywords.get("recurrent_initializer"), keywords.pop("topology")
            keywords["recurrent_initializer"] = recurrent_from(*specs)
        return replace(self, **rules.checked(Settings, keywords))

    @property
    def threads(self) -> int:
        return self.n_threads or extension.usable_cores()


KEYWORDS = (*(field.name for field in fields(Settings)), "topology")
