"""What a fit and its search can be told, with the defaults and rules."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from echocast._base import checks, extension, rules
from echocast._base.rules import Count, Flag, Positive, Whole, optional
from echocast._engine.calibration import Calibration
from echocast._engine.parts import FEATURE_KINDS, FeatureMap
from echocast.weights.initializers import (
    FeedbackInitializer,
    RecurrentInitializer,
    feedback_from,
    recurrent_from,
)

MAX_EVALUATIONS = 10_000


SEARCHABLE = ("rho", "sigma_in", "tikh", "leak_rate", "bias_in", "noise")
RANGES = tuple(f"{name}_range" for name in SEARCHABLE)
# Giving one of these, even at its default, takes a choice away from the training.
CHOSEN_UNLESS_GIVEN = ("N_units", "N_wash", *RANGES, "periodic", "shared")

# From clean chaos to noisy measurements.
_USUAL_TIKHS = tuple(float(f"1e{power}") for power in [*range(-22, -3, 2), *range(-3, 3)])
_noise = partial(checks.number, low=0, high=10)
_halo = partial(checks.integer, high=rules.MAX_INPUTS)
_chosen_unless_given = partial(checks.choice, options=CHOSEN_UNLESS_GIVEN)


def distinct(check: rules.Check, *, may_be_empty: bool = False) -> rules.Check:
    def check_items(name: str, value: object) -> tuple[object, ...]:
        items = rules.list_of(check)(name, value)
        if len(set(items)) < len(items):
            raise ValueError(f"{name} must list each value once, got {checks.show(value)}.")
        if not (items or may_be_empty):
            raise ValueError(f"{name} is empty. Give at least one value.")
        return items

    return check_items


def _range(check: rules.Check) -> rules.Check:
    def check_range(name: str, value: object) -> tuple[float, float]:
        bounds = rules.list_of(check)(name, value)
        if len(bounds) != 2 or bounds[0] >= bounds[1]:
            raise ValueError(
                f"{name} must be (low, high) with low below high, got {checks.show(value)}. "
                f"For one value, give {name.removesuffix('_range')} and do not search it."
            )
        return bounds

    return check_range


def _per_axis(check: rules.Check) -> rules.Check:
    def check_each(name: str, value: object) -> object:
        if not rules.is_list(value):
            return check(name, value)
        if len(pair := rules.list_of(check)(name, value)) != 2:
            raise ValueError(
                f"{name} must be one value, or a pair for the axes of grid_shape, got "
                f"{checks.show(value)}."
            )
        return pair

    return check_each


def checked_grid(name: str, value: object) -> tuple[int, ...]:
    if len(shape := rules.list_of(rules.count)(name, value)) not in (1, 2):
        raise ValueError(
            f"{name} must be (H, W) for rows of H × W columns, got {checks.show(value)}. "
            "Fields have one or two axes."
        )
    return shape


def _log10_sigma(name: str, value: object) -> float:
    return checks.number(f"{name}, which is in log10,", value, -12, 6)


def _metric(name: str, value: object) -> Callable[..., float]:
    return checks.function(name, value, "forecast", "truth")


_Range = tuple[float, float]
_Unset = float | None


@dataclass(frozen=True)
class TrainingOptions:
    """Training never changes them. None means unset."""

    N_units: Annotated[int, partial(rules.unit_count, low=0)] = 100
    N_wash: Whole = 50
    dt: Positive = 1.0
    upsample: Count = 1
    seed: Annotated[int | None, rules.seed] = 0
    dtype: Annotated[str, checks.precision] = "float64"
    n_threads: Annotated[int | None, rules.thread_count] = None

    rho: Annotated[_Unset, optional(rules.non_negative)] = None
    sigma_in: Annotated[_Unset, optional(rules.positive)] = None
    bias_in: Annotated[_Unset, optional(checks.number)] = None
    leak_rate: Annotated[_Unset, optional(rules.fraction)] = None
    tikh: Annotated[_Unset, optional(rules.non_negative)] = None
    noise: Annotated[_Unset, optional(_noise)] = None

    hyperparameters_to_optimize: Annotated[
        tuple[str, ...] | None,
        optional(distinct(partial(checks.choice, options=SEARCHABLE), may_be_empty=True)),
    ] = None
    rho_range: Annotated[_Range, _range(rules.non_negative)] = (0.01, 1.2)
    sigma_in_range: Annotated[_Range | None, optional(_range(_log10_sigma))] = None
    leak_rate_range: Annotated[_Range, _range(rules.fraction)] = (0.1, 1.0)
    bias_in_range: Annotated[_Range, _range(checks.number)] = (0.0, 10.0)
    noise_range: Annotated[_Range, _range(_noise)] = (0.0, 0.3)
    tikh_range: Annotated[tuple[float, ...], distinct(rules.non_negative)] = _USUAL_TIKHS
    N_func_evals: Annotated[int | None, optional(partial(rules.count, high=MAX_EVALUATIONS))] = None
    N_grid: Annotated[int | None, optional(partial(rules.count, high=MAX_EVALUATIONS))] = None
    N_folds: Annotated[int | None, optional(partial(rules.count, high=1000))] = None
    validation_metric: Annotated[Callable[..., float] | None, optional(_metric)] = None

    t_val: Annotated[_Unset, optional(rules.non_negative)] = None

    recurrent_initializer: Annotated[RecurrentInitializer, lambda _, v: recurrent_from(v)] = (
        recurrent_from(None)  # noqa: RUF009 (it is frozen)
    )
    feedback_initializer: Annotated[FeedbackInitializer, lambda _, v: feedback_from(v)] = (
        feedback_from(None)  # noqa: RUF009
    )
    calibration: Annotated[Calibration | None, optional(Calibration.parse)] = None
    sparse: Annotated[bool | None, optional(checks.flag)] = None
    readout_input: Flag = True
    readout_features: Annotated[str, partial(checks.choice, options=FEATURE_KINDS)] = "linear"
    denoise: Annotated[bool | None, optional(checks.flag)] = None

    patch_size: Annotated[int | tuple[int, int] | None, optional(_per_axis(rules.input_count))] = (
        None
    )
    halo: Annotated[int | tuple[int, int] | None, optional(_per_axis(_halo))] = None
    periodic: Annotated[bool | tuple[bool, bool], _per_axis(checks.flag)] = True
    shared: Flag = True
    grid_shape: Annotated[tuple[int, ...] | None, optional(checked_grid)] = None

    # No keyword: those of CHOSEN_UNLESS_GIVEN that the caller gave, perhaps at their defaults.
    given: Annotated[tuple[str, ...], rules.list_of(_chosen_unless_given)] = ()

    def is_given(self, name: str) -> bool:
        value, default = getattr(self, name), getattr(TrainingOptions, name)
        return name in self.given or repr(value) != repr(default)  # initializers have no ==

    @property
    def step_time(self) -> float:
        return self.dt * self.upsample

    def steps_in(self, duration: float) -> int:
        return round(min(duration / self.step_time, 1e18))

    @property
    def feature_map(self) -> FeatureMap:
        return FeatureMap(self.readout_input, self.readout_features)

    @property
    def asks_for_patches(self) -> bool:
        return any(map(self.is_given, ("patch_size", "halo", "grid_shape")))

    @property
    def threads(self) -> int:
        return self.n_threads or extension.usable_cores()
