"""The saved form of a stream, and the check of a state that comes from outside."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from echocast import archive, checks, rules, storage
from echocast.checks import Array
from echocast.model import Model
from echocast.series import Shape
from echocast.settings import Settings
from echocast.state import StreamState

_ARRAYS = ("reservoir", "window", "parameters", "diverged_at", "strayed_at", "noise_keys", "counts")


def describe(settings: Settings, model: Model, state: StreamState) -> storage.Described:
    header, arrays = storage.describe_network(settings, model)
    plain = {"shape": asdict(state.shape), "noise": state.noise}
    arrays |= {f"stream_{name}": getattr(state, name) for name in _ARRAYS}
    return header | {"kind": "Stream", "stream": plain}, arrays


def read(
    header: storage.Header, arrays: Mapping[str, Array]
) -> tuple[Settings, Model, StreamState]:
    settings, model = storage.read_network(header, arrays)
    if model is None:
        raise ValueError("its stream has no trained model")
    plain = dict(header["stream"])
    plain["shape"] = Shape(**rules.checked(Shape, dict(plain["shape"])))
    plain |= {name: archive.entry(arrays, f"stream_{name}") for name in _ARRAYS}
    state = StreamState(**plain, fingerprint=model.fingerprint)
    return settings, model, checked_state(model, state)


def checked_state(model: Model, state: Any) -> StreamState:
    """A copy of the state, if it can be one of this model."""
    weights = model.weights
    if not isinstance(state, StreamState):
        got = f"an array of shape {state.shape}" if hasattr(state, "shape") else checks.show(state)
        raise TypeError(
            f"state must be the `state` of a stream of this model, with a reservoir of shape "
            f"(members, {weights.units}), got {got}."
        )
    members = max(len(np.atleast_2d(state.reservoir)), 1) if state.shape.batched else 1
    layout = {
        "reservoir": ((members, weights.units), weights.dtype),
        "window": ((members, max(weights.lags), weights.columns), weights.dtype),
        "parameters": ((members, weights.parameters), "float64"),
        **dict.fromkeys(["diverged_at", "strayed_at", "noise_keys"], ((members,), "int64")),
        "counts": ((2,), "int64"),
    }
    arrays: dict[str, Any] = {}
    for name, (shape, dtype) in layout.items():
        values = checks.real_array(f"state.{name}", getattr(state, name))
        if values.shape != shape:
            raise ValueError(
                f"state.{name} has shape {values.shape}, but this model needs {shape}. "
                "Use a state from a stream of the same model."
            )
        limit = 2.0**62 if dtype == "int64" else float(np.finfo(dtype).max)
        checks.finite(f"state.{name}", values, limit)
        arrays[name] = np.array(getattr(state, name), dtype, order="C")
    if state.fingerprint != model.fingerprint:
        raise ValueError(
            "state comes from another model, or from an earlier training of this one. "
            "Start a new stream with esn.stream(history=...)."
        )
    is_timely = arrays["counts"].min() >= 0 and arrays["diverged_at"].max() <= arrays["counts"][0]
    if not is_timely or (state.shape.flat and weights.columns > 1):
        raise ValueError(f"state is not consistent: counts {state.counts}, {state.shape}.")
    return replace(state, **arrays, noise=rules.non_negative("state.noise", state.noise))
