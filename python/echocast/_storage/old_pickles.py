"""Opens the pickles of release 0.2.0, which name modules and classes that have since moved."""

import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

from echocast._engine.model import Model
from echocast._engine.network import Network
from echocast._engine.parts import FeatureMap, InputMap, Reservoir
from echocast.weights import registry

_MOVED = {
    "calibration": {"Calibration": "_engine.calibration"},
    "compiled": {"Dynamics": "_engine.compiled"},
    "errors": {"DivergenceError": "_base.errors", "NotTrainedError": "_base.errors"},
    "forecasting.columns": {"Columns": "forecasting.tables.columns"},
    "health": {"Health": "_engine.health"},
    "model": {"Hyperparameters": "_engine.parts", "Model": None, "Weights": None},
    "series": {"Names": "_engine.series", "Shape": "_engine.series"},
    "settings": {"Settings": "_esn.settings"},
    "state": {"StreamState": "_engine.state"},
}


class _OldModule(types.ModuleType):
    def __getattr__(self, name: str) -> object:
        homes: Any = _MOVED[self.__name__.removeprefix("echocast.")]
        if name not in homes:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if homes[name] is None:  # a class that is gone leaves only its fields
            return types.SimpleNamespace
        return getattr(importlib.import_module(f"echocast.{homes[name]}"), name)


def register() -> None:
    """Pickle looks a name up in sys.modules."""
    for name in _MOVED:
        sys.modules[f"echocast.{name}"] = _OldModule(f"echocast.{name}")
    vars(registry)["_built_in_of"] = _builder_of


def _builder_of(function: Callable[..., object]) -> registry.Builder:
    is_feedback = function.__name__.endswith("_feedback")
    return (registry.FEEDBACK if is_feedback else registry.RECURRENT).builder_of(function)


def model_of(old: types.SimpleNamespace) -> Model:
    """From the model of an ESNRegressor, whose one `weights` held all the parts."""
    weights = old.weights
    input_map = InputMap(weights.lags, weights.observed, weights.scaling, weights.extent)
    reservoir, feature_map = Reservoir(weights.W, weights.Win), FeatureMap(weights.readout_input)
    network = Network(input_map, reservoir, feature_map, old.hyper)
    return Model(network, network.readout(old.Wout))
