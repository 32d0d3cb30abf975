"""Takes over a model from the echostatenetwork package, version 0.2.3."""

from collections.abc import Mapping

import numpy as np

from echocast._base import checks, records, rules
from echocast._base.checks import Array
from echocast._engine.compiled import stored_for_speed
from echocast._engine.model import Model
from echocast._engine.network import Network
from echocast._engine.parts import FeatureMap, Hyperparameters, InputMap, Reservoir, assumed_extent
from echocast._esn.settings import Settings
from echocast._fit import settling
from echocast._storage.archive import entry, take, take_matrix
from echocast.weights.matrices import dense

_SAME_MEANING = (
    *("N_dim", "N_units", "N_wash", "upsample", "seed"),
    *("rho", "sigma_in", "bias_in", "leak_rate", "tikh", "noise"),
)
_READ_HERE = (
    *("dt_ESN", "readout_input", "bias_out", "observed_idx", "input_parameters"),
    *("norm", "shift", "Wout"),
)
_MATRICES = tuple(
    key + part for key in ("W", "Win") for part in ("", "_data", "_indices", "_indptr")
)
_TRAINING_ONLY = ("Win_type", "norm_method", "noise_type", "regularize_bias_out")


def from_echostatenetwork(arrays: Mapping[str, Array]) -> tuple[Settings, Model]:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"arrays must be the dict from to_arrays(), got {checks.show(arrays)}.")
    try:
        return _convert(arrays)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"Cannot take over this model: {str(error).rstrip('.')}. from_arrays needs to_arrays() "
            "of a trained, single-reservoir echostatenetwork 0.2.3 model."
        ) from error


def _convert(arrays: Mapping[str, Array]) -> tuple[Settings, Model]:
    if "patch_size" in arrays:
        raise ValueError("echocast cannot represent the parallel layout (patch_size)")
    if unknown := set(arrays) - {*_SAME_MEANING, *_READ_HERE, *_MATRICES, *_TRAINING_ONLY}:
        raise ValueError(f"echocast does not know what {checks.show(unknown)} would change")

    def scalar(key: str) -> object:
        value = checks.any_array(key, entry(arrays, key))
        if value.size != 1:
            raise ValueError(f"{key} must be one value, got shape {value.shape}")
        return value.item()

    readout_input = checks.choice("readout_input", str(scalar("readout_input")), ["True", "False"])
    settings = Settings().changed(
        readout_input=readout_input == "True", **{key: scalar(key) for key in _SAME_MEANING}
    )
    n, columns = settings.N_units, rules.input_count("N_dim", settings.N_dim)
    settings = settings.changed(
        observed_idx=take(arrays, "observed_idx", None).tolist(),
        input_parameters=arrays.get("input_parameters"),
    )
    observed, inputs = settings.observed(columns), settings.inputs(columns, 0)
    shift, norm = take(arrays, "shift", inputs), take(arrays, "norm", inputs)
    if not (norm > 0).all():
        raise ValueError(f"norm must be positive, got {norm}")
    W = stored_for_speed(take_matrix(arrays, "W", (n, n)), None)
    Win = dense(take_matrix(arrays, "Win", (n, inputs + 1)))
    Wout = take(arrays, "Wout", n + inputs * settings.readout_input + 1, columns)
    Wout[-1] *= checks.number("bias_out", scalar("bias_out"))
    # A column that is not read comes with no scaling. The readout gives its order of size.
    outputs = np.array([Wout[-1], np.abs(Wout[:-1]).sum(axis=0) + 1])
    outputs[:, list(observed)], parameters = np.split(np.array([shift, norm]), [len(observed)], 1)
    scaling = np.hstack([outputs, parameters])
    input_map = InputMap(
        settings.lags, observed, scaling, assumed_extent(outputs), parameters.shape[1]
    )
    values = {key: getattr(settings, key) for key in Hyperparameters.__dataclass_fields__}
    settings = settings.changed(dt=rules.positive("dt_ESN", scalar("dt_ESN")) / settings.upsample)
    hyper = records.read(Hyperparameters, values)
    network = Network(input_map, Reservoir(W, Win), FeatureMap(settings.readout_input), hyper)
    model = Model(network, network.readout(Wout))
    return settings, settling.measured(model, settings.N_wash, settings.threads)
