"""Fast echo state network forecasting."""

from typing import TYPE_CHECKING, Any

from echocast import dynamics, plots, weights
from echocast._base import extras
from echocast._base.errors import DivergenceError, NotTrainedError
from echocast._base.extension import build_info
from echocast.loading import load
from echocast.network import EchoStateNetwork
from echocast.reservoir import Reservoir
from echocast.stream import Stream

if TYPE_CHECKING:
    from echocast.forecasting.forecaster import Forecaster as Forecaster

__version__ = "0.3.0"

__all__ = [
    "DivergenceError",
    "EchoStateNetwork",
    "NotTrainedError",
    "Reservoir",
    "Stream",
    "build_info",
    "dynamics",
    "load",
    "plots",
    "weights",
]


def __getattr__(name: str) -> Any:
    """Forecaster is imported on first use, and is not in __all__, because it needs pandas."""
    if name != "Forecaster":
        raise AttributeError(f"module 'echocast' has no attribute {name!r}")
    extras.require("pandas", "tables")
    from echocast.forecasting.forecaster import Forecaster

    return Forecaster
