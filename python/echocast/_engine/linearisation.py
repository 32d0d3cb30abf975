"""How a trained model answers small changes: Jacobians, and the closed loop's Lyapunov spectrum."""

import numpy as np

from echocast._base import checks, extension
from echocast._base.checks import Array
from echocast._engine import divergence, loops
from echocast._engine.model import Model
from echocast._engine.state import StreamState
from echocast.weights.matrices import dense

_LONGEST_WARMUP = 5000


def jacobian(model: Model, u: Array, r: Array, with_state: bool, threads: int) -> Array:
    """(members, rows, columns) of the derivative of the step at each column of u and r."""
    input_map, members = model.input_map, u.shape[1]
    units, inputs = model.reservoir.units, input_map.inputs
    rows = input_map.columns + units if with_state else input_map.columns
    checks.fits_in_memory(
        f"The Jacobians of {members:,} members",
        24 * members * rows * (units + inputs),
        "Ask for fewer members at a time, or leave with_state=False.",
    )
    W, Win, _, leak = model.network.dynamics
    _, after = loops.one_step(model.in_float64, u, r, threads)
    activations = r + (after - r) / leak  # the values of tanh
    slopes = leak * (1 - activations.T**2)
    norm, readout = input_map.input_scaling[1], model.readout.Wout[:units].T
    direct = model.readout.Wout[units:-1].T / norm if model.network.feature_map.with_inputs else 0
    if not with_state:
        return (readout * slopes[:, None]) @ (Win / norm) + direct
    of_state = slopes[..., None] * np.hstack([Win / norm, dense(W)])
    of_state[:, :, inputs:] += (1 - leak) * np.eye(units)
    of_prediction = readout @ of_state
    of_prediction[:, :, :inputs] += direct
    return np.concatenate([of_prediction, of_state], axis=1)


def lyapunov_exponents(
    model: Model, state: StreamState, count: int, steps: int, exog: Array | None, threads: int
) -> Array:
    """(members, count), largest first, in units of one step."""
    rng = np.random.default_rng(0)
    size = model.reservoir.units + state.window[0].size
    checks.fits_in_memory(
        f"A spectrum of {count:,} exponents",
        48 * count * size * min(threads, state.members),
        "Lower k.",
    )
    # Lets the state settle and the tangents turn into the directions that grow fastest.
    warmup = min(max(steps // 10, 1), _LONGEST_WARMUP)
    growth = np.empty((state.members, count))
    marks = extension.kernels.run_tangents(
        model.in_float64.network.kernel,
        model.in_float64.readout.kernel,
        state.reservoir.astype(float),
        state.window.astype(float),
        steps,
        loops.inputs_ahead(model, state, exog, steps),
        rng.standard_normal((count, model.reservoir.units)),
        rng.standard_normal((count, *state.window.shape[1:])),
        warmup,
        growth,
        threads,
    )
    divergence.raise_if_marked(marks, range(state.members))
    return np.sort(growth)[:, ::-1] / (steps - warmup)
