"""Opens a saved file as whatever was saved in it."""

import os
from typing import Any

import numpy as np

from echocast._base import checks, extras, locks
from echocast._base.checks import Array
from echocast._storage import archive
from echocast.network import EchoStateNetwork
from echocast.stream import Stream

_KINDS = ("EchoStateNetwork", "Stream", "Forecaster")


def load(path: str | os.PathLike[str]) -> Any:
    """Read the network, stream or forecaster that `save` wrote. Nothing in the file is executed."""
    version = locks.version_of(path)  # before it is read, so that no later change is missed
    try:
        with np.errstate(over="raise"):  # finite weights whose products are not
            return _from_arrays(archive.read(path), version)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        ArithmeticError,
        MemoryError,
    ) as error:
        reason = f"it has no field {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"Cannot load {path} as an echocast model: {reason.rstrip('.')}. "
            "If it is damaged or truncated, restore it from a copy."
        ) from error


def _from_arrays(arrays: dict[str, Array], version: locks.Version | None) -> Any:
    kind = checks.choice("kind", archive.header_of(arrays)["kind"], _KINDS)
    if kind == "Forecaster":
        extras.require("pandas", "tables")
        from echocast.forecasting.forecaster import Forecaster

        forecaster = _restored(Forecaster, arrays)
        forecaster._source = version
        return forecaster
    if kind == "Stream":
        return _restored(Stream, arrays)
    return _restored(EchoStateNetwork, {"_model": arrays})


def _restored(kind: Any, state: dict[str, Any]) -> Any:
    """As pickle does it: each of these classes is pickled in its file's format."""
    restored = kind.__new__(kind)
    restored.__setstate__(state)
    return restored
