"""Fast echo state network forecasting."""

from typing import TYPE_CHECKING

from echocast import dynamics, plots, validation, weights
from echocast._base import extras
from echocast._base.errors import DivergenceError, NotTrainedError
from echocast._base.extension import build_info
from echocast._engine.health import Health as Health
from echocast._engine.state import StreamState as StreamState
from echocast._storage import old_pickles
from echocast.loading import load
from echocast.network import EchoStateNetwork
from echocast.reservoir import Reservoir
from echocast.stream import Stream

if TYPE_CHECKING:
    from echocast.forecasting.forecaster import Forecaster as Forecaster

# Pickles name these by their public place, so that they can move.
for _kind in DivergenceError, NotTrainedError, Health, StreamState:
    _kind.__module__ = __name__
for _initializer in weights.FeedbackInitializer, weights.RecurrentInitializer:
    _initializer.__module__ = weights.__name__
old_pickles.register()

__version__ = "0.6.0"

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
    "validation",
    "weights",
]


def __getattr__(name: str) -> object:
    """These are imported on first use, and are not in __all__, because they need pandas."""
    if name not in ("Backtest", "Columns", "Forecaster", "Update"):
        raise AttributeError(f"module 'echocast' has no attribute {name!r}")
    extras.require("pandas", "tables")
    from echocast.forecasting import forecaster

    return getattr(forecaster, name)
