"""Opens a saved file as whatever was saved in it."""

import os
from typing import Any

from echocast._base import checks, extras, locks
from echocast._storage import archive, networks, streams
from echocast.network import EchoStateNetwork
from echocast.stream import Stream

_KINDS = ("EchoStateNetwork", "Stream", "Forecaster")


def load(path: str | os.PathLike[str]) -> Any:
    """Read the network, stream or forecaster that `save` wrote. Nothing in the file is executed."""
    version = locks.version_of(path)  # before it is read, so that no later change is missed
    with archive.opened(path) as arrays:
        header = archive.header_of(arrays)
        if checks.choice("kind", header["kind"], _KINDS) == "EchoStateNetwork":
            return EchoStateNetwork._assemble(*networks.read(header, arrays))
        if header["kind"] == "Stream":
            return Stream(*streams.read(header, arrays))
        extras.require("pandas", "tables")
        from echocast.forecasting.forecaster import Forecaster

        return Forecaster._from_file(arrays, version)
