"""How a trained model answers small changes: Jacobians, and the closed loop's Lyapunov spectrum."""

import numpy as np

from echocast._base import checks, extension
from echocast._base.checks import Array
from echocast._engine import divergence, loops
from echocast._engine.compiled import Dynamics
from echocast._engine.model import Model
from echocast._engine.parts import FeatureMap
from echocast._engine.state import StreamState
from echocast.weights.matrices import dense

_LONGEST_WARMUP = 5000


def jacobian(model: Model, u: Array, r: Array, with_state: bool, threads: int) -> Array:
    """(members, rows, columns) of the derivative of the step at each column of u and r."""
    network, input_map, members = model.network, model.input_map, u.shape[1]
    columns, inputs, units = input_map.columns, input_map.inputs, model.reservoir.units
    states = network.state_size if with_state else 0
    shape = members, columns + states, inputs + states
    checks.fits_in_memory(
        f"The Jacobians of {members:,} members",
        24 * members * shape[1] * (shape[2] + units),
        "Ask for fewer members at a time, or leave with_state=False.",
    )
    after = loops.one_step(model.in_float64, u, r, threads)[1].T
    shift, norm = input_map.input_scaling
    result, scaled = np.zeros(shape), (u.T - shift) / norm
    all_dynamics, Wout = [network.dynamics, *network.other_dynamics], model.readout.Wout
    for patch, (reads, writes) in enumerate(zip(input_map.reads, input_map.writes, strict=True)):
        own, inside = np.arange(units) + patch * units, reads >= 0
        block = _of_patch(
            network.feature_map,
            all_dynamics[patch if network.others else 0],
            Wout if input_map.targets < columns else Wout[:, writes],
            (np.where(inside, scaled[:, reads], 0), r.T[:, own], after[:, own]),
            with_state,
        )
        block[..., : len(reads)] /= norm[reads]
        if not input_map.layout:
            return block
        if with_state:
            writes, reads = np.append(writes, columns + own), np.append(reads, inputs + own)
        result[:, writes[:, None], reads[reads >= 0]] = block[..., reads >= 0]
    result[:, np.flatnonzero(input_map.is_held)] = 0
    return result


def _of_patch(
    feature_map: FeatureMap,
    dynamics: Dynamics,
    Wout: Array,
    point: tuple[Array, Array, Array],
    with_state: bool,
) -> Array:
    """For one reservoir, by its standardised inputs. The point is those, r and the next r."""
    (W, Win, _, leak), (u, r, after) = dynamics, point
    units, inputs = Win.shape
    activations = r + (after - r) / leak  # the values of tanh
    slopes = leak * (1 - activations**2)
    readout = Wout[:units].T[None]
    if feature_map.kind == "squared":
        readout = readout * np.where(np.arange(units) % 2, 2 * after, 1)[:, None]
    direct = Wout[units : units + inputs].T if feature_map.with_inputs else 0
    if feature_map.kind == "quadratic":
        form = np.zeros((inputs, inputs, Wout.shape[1]))
        form[np.triu_indices(inputs)] = Wout[units + inputs : -1]
        direct = direct + np.einsum("ijc,mj->mci", form + form.transpose(1, 0, 2), u)
    if not with_state:
        return (readout * slopes[:, None]) @ Win + direct
    of_state = slopes[..., None] * np.hstack([Win, dense(W)])
    of_state[:, :, inputs:] += (1 - leak) * np.eye(units)
    of_prediction = readout @ of_state
    of_prediction[:, :, :inputs] += direct
    return np.concatenate([of_prediction, of_state], axis=1)


def lyapunov_exponents(
    model: Model, state: StreamState, count: int, steps: int, exog: Array | None, threads: int
) -> Array:
    """(members, count), largest first, in units of one step."""
    rng = np.random.default_rng(0)
    size = model.network.state_size + state.window[0].size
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
        rng.standard_normal((count, model.network.state_size)),
        rng.standard_normal((count, *state.window.shape[1:])),
        warmup,
        model.network.remembers or count > state.window[0].size,
        growth,
        threads,
    )
    divergence.raise_if_marked(marks, range(state.members))
    return np.sort(growth)[:, ::-1] / (steps - warmup)
