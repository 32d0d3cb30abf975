"""Adapts each unit's gains to the training inputs, without targets.

With h the state and p = Win u + bias, a calibrated unit computes tanh(a (p + g W h) + b).
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Self

import numpy as np

from echocast._base import checks, extension, rules
from echocast._base.checks import Array
from echocast._base.rules import Positive, Repeats, Whole
from echocast._engine.compiled import Dynamics, compile_network
from echocast.weights.low_rank import LowRank
from echocast.weights.matrices import entries, scaled

_SHARED_OPTIONS = ["learning_rate", "epochs", "warmup", "min_gain", "max_gain"]
_OPTIONS = {
    "intrinsic_plasticity": ["target_mean", "target_std", *_SHARED_OPTIONS],
    "flow_control": ["target_radius", "mode", *_SHARED_OPTIONS],
}


@dataclass(frozen=True)
class Calibration:
    method: str = field(repr=False)
    learning_rate: Positive = 1e-3
    epochs: Repeats = 1
    warmup: Whole = 0
    min_gain: Positive = 1e-3
    max_gain: Positive = 100.0
    target_mean: Annotated[float, partial(checks.number, low=-1, high=1)] = 0.0
    target_std: Positive = 0.1
    target_radius: Positive = 0.9
    mode: Annotated[str, partial(checks.choice, options=["local", "global"])] = "local"

    @classmethod
    def parse(cls, name: str, spec: object) -> Self:
        """From a method's name, or (name, options)."""
        if isinstance(spec, cls):
            return spec
        options: Mapping[str, object] = {}
        if isinstance(spec, tuple | list) and len(spec) == 2 and isinstance(spec[1], Mapping):
            spec, options = spec
        method = checks.choice(name, spec, _OPTIONS)
        checks.known_keywords(method, options, _OPTIONS[method])
        plan = cls(method, **rules.checked(cls, options))
        checks.number(
            f"With min_gain={plan.min_gain:g}, max_gain", plan.max_gain, low=plan.min_gain
        )
        if math.hypot(plan.target_std, plan.target_mean) >= 1:
            raise ValueError(
                "target_std² must be below 1 - target_mean², the most that tanh can reach, "
                f"got target_std={plan.target_std} and target_mean={plan.target_mean}."
            )
        return plan

    def spec(self) -> tuple[str, dict[str, object]]:
        return self.method, {name: getattr(self, name) for name in _OPTIONS[self.method]}

    def __repr__(self) -> str:
        return repr(self.method if self == Calibration(self.method) else self.spec())

    def learn(
        self, dynamics: Dynamics, inputs: Iterable[Array], gains: Array | None = None
    ) -> Array:
        """The rows a, b and g, starting from `gains`. Each of `inputs` is (time, inputs)."""
        neutral = np.repeat([[1.0], [0.0], [1.0]], len(dynamics.bias), axis=1)
        gains = neutral.copy() if gains is None else gains.copy()
        segments = [np.column_stack([rows, np.ones(len(rows))]) for rows in inputs]
        lengths = [len(rows) for rows in segments]
        checks.integer(f"With {max(lengths)} rows, warmup", self.warmup, 0, max(lengths) - 1)
        plastic = self.method == "intrinsic_plasticity"
        if not plastic:
            _require_flow_is_defined(dynamics, not np.array_equal(gains[:2], neutral[:2]))
        # The kernel needs W h on its own, so the bias goes in as one more input.
        Win = np.column_stack([dynamics.Win, dynamics.bias])
        kernels = extension.kernels
        try:
            kernels.calibrate(
                compile_network(dynamics._replace(Win=Win, bias=neutral[1]), "float64", None),
                np.concatenate(segments),
                lengths,
                gains,
                getattr(kernels.Rule, self.method if plastic else f"{self.mode}_flow"),
                target_spread=self.target_std if plastic else self.target_radius,
                target_mean=self.target_mean,
                **{name: getattr(self, name) for name in _SHARED_OPTIONS},
            )
        except OverflowError:
            raise ValueError(
                f"{self.method} reached values that are not finite with learning_rate="
                f"{self.learning_rate}, and changed nothing. Lower it, or standardise the inputs."
            ) from None
        return gains


def _require_flow_is_defined(dynamics: Dynamics, has_plasticity: bool) -> None:
    if dynamics.leak_rate != 1:
        raise ValueError(f"flow_control needs leak_rate=1, got {dynamics.leak_rate}.")
    W = dynamics.W
    weights = [W.diagonal, W.left] if isinstance(W, LowRank) else [entries(W)]
    if not any(part.any() for part in weights):
        raise ValueError("flow_control scales W, which is 0 here. Use a W with links.")
    if has_plasticity:
        raise ValueError(
            "flow_control cannot follow intrinsic_plasticity. Do them in the other order."
        )


def with_gains(dynamics: Dynamics, gains: Array | None) -> Dynamics:
    """Folds the gains into the weights, so that a calibrated network runs as fast as any."""
    if gains is None:
        return dynamics
    a, b, g = gains
    W, Win, bias, leak_rate = dynamics
    return Dynamics(scaled(W, a * g), a[:, None] * Win, a * bias + b, leak_rate)
