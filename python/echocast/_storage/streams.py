"""The saved form of a stream."""

from collections.abc import Mapping
from dataclasses import asdict

from echocast._base import checks, records
from echocast._base.checks import Array
from echocast._engine.filters import Filters
from echocast._engine.model import Model
from echocast._engine.own_readouts import OwnReadouts
from echocast._engine.series import Shape
from echocast._engine.state import ARRAYS, StreamState, Unsettled, checked_state
from echocast._esn.settings import Settings
from echocast._storage import archive, networks


def describe(settings: Settings, model: Model, state: StreamState) -> archive.Described:
    header, arrays = networks.describe(settings, model)
    plain = {"shape": asdict(state.shape), "noise": state.noise}
    plain |= {"filters": bool(state.filters), "readouts": bool(state.readouts)}
    arrays |= {f"stream_{name}": getattr(state, name) for name in ARRAYS}
    if state.unsettled:
        arrays |= {f"stream_{name}": array for name, array in state.unsettled._asdict().items()}
    if state.was_lost is not None:
        plain["was_lost"] = state.was_lost.tolist()
    if state.filters:
        arrays |= archive.prefixed("stream_filter", state.filters.arrays())
    if state.readouts:
        arrays |= archive.prefixed("stream_readout", state.readouts.arrays())
    return header | {"kind": "Stream", "stream": plain}, arrays


def read(
    header: archive.Header, arrays: Mapping[str, Array]
) -> tuple[Settings, Model, StreamState]:
    settings, model = networks.read(header, arrays)
    if model is None:
        raise ValueError("its stream has no trained model")
    plain = dict(header["stream"])
    plain["shape"] = records.read(Shape, plain["shape"])
    plain |= {name: archive.entry(arrays, f"stream_{name}") for name in ARRAYS}
    if any(f"stream_{name}" in arrays for name in Unsettled._fields):
        parts = [archive.entry(arrays, f"stream_{name}") for name in Unsettled._fields]
        plain["unsettled"] = Unsettled(*parts)
    # Before format 5 a stream had neither.
    has_filters, has_readouts = (
        checks.flag(key, plain.pop(key, False)) for key in ("filters", "readouts")
    )
    if has_filters:
        plain["filters"] = Filters.from_arrays(archive.with_prefix("stream_filter", arrays))
    if has_readouts:
        plain["readouts"] = OwnReadouts.from_arrays(archive.with_prefix("stream_readout", arrays))
    state = StreamState(**plain, fingerprint=model.fingerprint)
    return settings, model, checked_state(model, state)
