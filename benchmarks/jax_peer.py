"""A jitted JAX scan, tuned by hand. Its time to compile is never counted.

Its sparse product is one gather for each link, unrolled, with no padding and no bounds checks.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from task import RHO, SIGMA_IN, TIKH, WASHOUT, Weights, series

# Compiles loops over small arrays as one kernel. Larger ones do better on XLA's threads.
_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=2000000"


@functools.cache
def _jax() -> Any:
    os.environ.setdefault("XLA_FLAGS", _FLAGS)
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def _picked(state: Any, sources: Any) -> Any:
    return state.at[sources].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _next_state(network: dict[str, Any], state: Any, row: Any) -> Any:
    if len(row) > 8:
        drive = network["bias"] + row @ network["Win"]
    else:
        drive = network["bias"] + sum(network["Win"][at] * row[at] for at in range(len(row)))
    if "W" in network:
        return _jax().numpy.tanh(drive + network["W"] @ state)
    for values, sources in zip(network["values"], network["sources"], strict=True):
        drive += values * _picked(state, sources)
    return _jax().numpy.tanh(drive)


def _closed_loop(network: dict[str, Any], row: Any, steps: int) -> Any:
    def step(carried: Any, _: None) -> Any:
        state = _next_state(network, *carried)
        prediction = network["Wout"] @ state
        return (state, prediction), prediction

    return _jax().lax.scan(step, (0 * network["bias"], row), length=steps)[1]


def _ensemble(network: dict[str, Any], rows: Any, steps: int, dense_inputs: bool) -> Any:
    """With the members as columns."""
    numpy = _jax().numpy

    def step(carried: Any, _: None) -> Any:
        state, row = carried
        if dense_inputs:
            drive = network["Win"].T @ row
        else:
            drive = sum(network["Win"][at][:, None] * row[at] for at in range(len(row)))
        for values, sources in zip(network["values"], network["sources"], strict=True):
            drive += values[:, None] * _picked(state, sources)
        state = numpy.tanh(drive + network["bias"][:, None])
        prediction = network["Wout"] @ state
        return (state, prediction), prediction

    start = numpy.zeros((len(network["bias"]), rows.shape[1]), rows.dtype)
    return _jax().lax.scan(step, (start, rows), length=steps)[1]


def _open_loop(network: dict[str, Any], rows: Any) -> Any:
    """Predictions if the network has a readout, otherwise states."""

    def step(state: Any, row: Any) -> Any:
        state = _next_state(network, state, row)
        return state, network["Wout"] @ state if "Wout" in network else state

    return _jax().lax.scan(step, 0 * network["bias"], rows)[1]


def _fit(network: dict[str, Any], rows: Any) -> Any:
    jax = _jax()
    states = _open_loop(network, rows[:-1])[WASHOUT:]
    if len(states) < states.shape[1]:
        gram = states @ states.T + TIKH * jax.numpy.eye(len(states))
        return jax.scipy.linalg.solve(gram, rows[WASHOUT + 1 :], assume_a="pos").T @ states
    gram = states.T @ states + TIKH * jax.numpy.eye(states.shape[1])
    return jax.scipy.linalg.solve(gram, states.T @ rows[WASHOUT + 1 :], assume_a="pos").T


@functools.cache
def _jitted(function: Any, *static: int) -> Any:
    """With AVX-512 where there is any; XLA's default is 256 bits."""
    options = {"xla_cpu_prefer_vector_width": 512}
    return _jax().jit(function, static_argnums=static, compiler_options=options)


def _on_device(**arrays: np.ndarray) -> dict[str, Any]:
    return {name: _jax().numpy.asarray(array) for name, array in arrays.items()}


class Jax:
    name, module = "JAX", "jax"

    def _network(self, weights: Weights) -> dict[str, Any]:
        links = {"values": weights.values.T, "sources": weights.sources.T.astype(np.int32)}
        return _on_device(
            **({"W": weights.W} if weights.dense else links),
            **{"Win": weights.Win.T, "bias": weights.bias, "Wout": weights.Wout.T},
        )

    def ensemble(self, weights: Weights, members: int) -> dict[str, Callable[[int], object]]:
        network, rows = self._network(weights), series()[:members].T.astype(weights.dtype)
        loop = _jitted(_ensemble, 2, 3)
        return {
            name: lambda steps, dense=dense: loop(network, rows, steps, dense).block_until_ready()
            for name, dense in {"fused": False, "product": True}.items()
        }

    def closed_loop(self, weights: Weights) -> dict[str, Callable[[int], object]]:
        network = self._network(weights)
        row = series(weights.columns)[0].astype(weights.dtype)

        loop = _jitted(_closed_loop, 2)
        return {"": lambda steps: loop(network, row, steps).block_until_ready()}

    def train(self, units: int, links: int, rows: np.ndarray) -> Callable[[], object]:
        """The weights are scaled by formula, so JAX pays for no eigenvalues."""
        rng = np.random.default_rng(0)
        network = _on_device(
            values=rng.normal(0, RHO / links**0.5, (links, units)),
            sources=rng.integers(units, size=(links, units), dtype=np.int32),
            Win=rng.uniform(-SIGMA_IN, SIGMA_IN, (rows.shape[1], units)),
            bias=rng.uniform(-1, 1, units),
        )
        network["Wout"] = _jitted(_fit)(network, rows).block_until_ready()
        return lambda: _jitted(_open_loop)(network, rows).block_until_ready()
