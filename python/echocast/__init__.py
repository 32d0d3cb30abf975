"""Fast echo state network forecasting."""

from echocast import weights
from echocast.extension import build_info
from echocast.loops import DivergenceError
from echocast.network import EchoStateNetwork, NotTrainedError, load
from echocast.reservoir import Reservoir

__version__ = "0.1.0"

__all__ = [
    "DivergenceError",
    "EchoStateNetwork",
    "NotTrainedError",
    "Reservoir",
    "build_info",
    "load",
    "weights",
]
