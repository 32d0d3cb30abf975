"""Fast echo state network forecasting."""

from echocast import dynamics, plots, weights
from echocast.extension import build_info
from echocast.loading import load
from echocast.loops import DivergenceError
from echocast.network import EchoStateNetwork, NotTrainedError
from echocast.reservoir import Reservoir
from echocast.stream import Stream

__version__ = "0.2.0"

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
