"""An estimator's network: from its parameters, and to and from the plain values of a pickle."""

from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.network import Network
from echocast._engine.parts import FeatureMap, Hyperparameters, InputMap
from echocast._esn.settings import Settings
from echocast._fit import pipeline
from echocast._fit.tuning.space import search_space
from echocast._storage import parts

# The named arrays, the hyperparameters, and whether the readout sees the inputs.
Plain = tuple[dict[str, Array], dict[str, float], bool]


def checked_settings(parameters: dict[str, object]) -> Settings:
    settings = replace(Settings().changed(**parameters), lags=())  # nothing is fed back
    if settings.rho is not None:
        settings.recurrent_initializer.warn_if_ignoring(f"rho={settings.rho}")
    return settings


def draw_network(settings: Settings, input_map: InputMap, **usual: float) -> Network:
    """With the usual value of each hyperparameter that is unset."""
    reservoir = pipeline.draw_reservoir(settings, input_map.inputs, settings.seed)
    unset = {name: value for name, value in usual.items() if getattr(settings, name) is None}
    space = search_space(settings.changed(**unset, hyperparameters_to_optimize=[]), input_map)
    return Network(input_map, reservoir, settings.feature_map, space.at(np.empty(0), reservoir))


def to_plain(network: Network, **more: Array) -> Plain:
    return parts.describe(network) | more, vars(network.hyper), network.feature_map.with_inputs


def from_plain(plain: Plain) -> Network:
    arrays, hyper, with_inputs = plain
    input_map = parts.read_input_map(arrays, (), tuple(range(arrays["extent"].shape[1])), 0)
    reservoir = parts.read_reservoir(arrays, len(arrays["Win"]), input_map)
    return Network(input_map, reservoir, FeatureMap(with_inputs), Hyperparameters(**hyper))
