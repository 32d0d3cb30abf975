"""The saved form of a stream."""

from collections.abc import Mapping
from dataclasses import asdict

from echocast import archive, rules, storage
from echocast.checks import Array
from echocast.model import Model
from echocast.series import Shape
from echocast.settings import Settings
from echocast.state import ARRAYS, StreamState, Unsettled, checked_state


def describe(settings: Settings, model: Model, state: StreamState) -> storage.Described:
    header, arrays = storage.describe_network(settings, model)
    plain = {"shape": asdict(state.shape), "noise": state.noise}
    arrays |= {f"stream_{name}": getattr(state, name) for name in ARRAYS}
    if state.unsettled:
        arrays |= {f"stream_{name}": array for name, array in state.unsettled._asdict().items()}
    return header | {"kind": "Stream", "stream": plain}, arrays


def read(
    header: storage.Header, arrays: Mapping[str, Array]
) -> tuple[Settings, Model, StreamState]:
    settings, model = storage.read_network(header, arrays)
    if model is None:
        raise ValueError("its stream has no trained model")
    plain = dict(header["stream"])
    plain["shape"] = Shape(**rules.checked(Shape, dict(plain["shape"])))
    plain |= {name: archive.entry(arrays, f"stream_{name}") for name in ARRAYS}
    if any(f"stream_{name}" in arrays for name in Unsettled._fields):
        parts = [archive.entry(arrays, f"stream_{name}") for name in Unsettled._fields]
        plain["unsettled"] = Unsettled(*parts)
    state = StreamState(**plain, fingerprint=model.fingerprint)
    return settings, model, checked_state(model, state)
