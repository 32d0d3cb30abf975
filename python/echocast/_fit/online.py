"""Recursive least squares on a stream's own readouts.

Rows are learned in rounds, and the readout from the start of a round is its guide: it fills gaps
and filters. Rounds count from the first row learned, so cutting rows into calls changes nothing.
"""

from dataclasses import replace

import numpy as np

from echocast._base import checks, extension
from echocast._base.checks import Array
from echocast._engine import loops
from echocast._engine.filters import Kept
from echocast._engine.model import Model, Position
from echocast._engine.own_readouts import OwnReadouts
from echocast._engine.state import StreamState
from echocast._fit import prior, settling

ROUND = 32
_MOST_VALUES = 1 << 18  # of the features that are held at once
# The penalty on leaving the trained weights, times their mean square, over that of the errors.
_CAUTION = 30
# More could outweigh the rows themselves, and the errors would then keep the penalty high.
_MOST_CAUTION = 0.03


def after_learning(
    model: Model,
    state: StreamState,
    rows: Array,
    exog: Array | None,
    forgetting: Array,
    threads: int,
) -> StreamState:
    """`rows` is (members, time, column), and `forgetting` has a factor for each time."""
    own, state = _ready_to_learn(model, state), replace(state, readouts=None)
    assert own.learning
    counts, steps, done = own.learning.counts, rows.shape[1], 0
    features, each = model.network.features, model.input_map.patches
    most = max(_MOST_VALUES // (state.members * each * features), -(-ROUND // each))
    forgetting = forgetting ** (1 / each)  # a row of a field has a sample for each patch
    is_complete = np.asarray(~np.isnan(rows).any(axis=2))
    usable = _usable(is_complete, state, counts[:, 1], model.rows_to_settle)
    while done < steps:
        count, guided = min(most, steps - done), model
        if model.denoises or not is_complete[:, done : done + count].all():
            count = _rows_in_round(usable[:, done : done + 8 * ROUND], counts[:, 0])
            guided = _guided(model, own)
        part = slice(done, done := done + count)
        table = np.empty((state.members, count * each, features + model.input_map.targets))
        covariates = None if exog is None else exog[:, part]
        state = _after_filling(table, guided, state, rows[:, part], covariates, threads)
        for member in set(range(state.members)) - set(state.diverged):
            chosen, factors = usable[member, part].repeat(each), forgetting[part].repeat(each)
            if chosen.all():
                _learn(model, own, member, table[member], factors)
            elif chosen.any():
                _learn(model, own, member, table[member, chosen], factors[chosen])

    np.fmin(own.extents[:, 0], np.fmin.reduce(rows, axis=1, initial=np.inf), out=own.extents[:, 0])
    np.fmax(own.extents[:, 1], np.fmax.reduce(rows, axis=1, initial=-np.inf), out=own.extents[:, 1])
    if not np.isfinite(own.Wout).all():
        raise ValueError(
            f"rows holds values up to {np.nanmax(np.abs(rows)):g}, too far from the training data "
            "to be learned. Check their units, or give NaN for wild ones."
        )
    return state.copy(readouts=own)


def _rows_in_round(usable: Array, learned: Array) -> int:
    """How many of the rows pass before some member has a new guide."""
    is_over = (usable.cumsum(axis=1) >= ROUND - learned[:, None] % ROUND).any(axis=0)
    return int(is_over.argmax()) + 1 if is_over.any() else usable.shape[1]


def _guided(model: Model, own: OwnReadouts) -> Model:
    assert own.learning
    Wout = model.input_map.restored_weights(own.learning.guides)
    return replace(model, readout=model.network.readout(Wout[0] if len(Wout) == 1 else Wout))


def model_at(model: Model, state: StreamState) -> Model:
    """The model with the stream's readout, and with its end where the stream stands."""
    if own := state.readouts:
        if len(own.Wout) > 1:
            raise ValueError(
                f"The stream has {state.members} members that have learned readouts of their own. "
                "Pick one, as in stream[0].network()."
            )
        network = replace(model.network, input_map=replace(model.input_map, extent=own.extents[0]))
        readout = network.readout(own.Wout[0])
        information = own.learning and prior.information_in(own.learning)
        model = replace(model, network=network, readout=readout, information=information)
        model = settling.measured(model, model.washout, 1)
    loops.raise_if_diverged(state, state.steps)
    rows, needed = model.input_map.restored(state.window), state.unsettled
    filters = state.filters if state.filters and not state.filters.coasted else None
    end = Position(state.reservoir, rows, state.shape, needed and needed.rows_needed, filters)
    return replace(model, end=end)


def _after_filling(
    table: Array, model: Model, state: StreamState, rows: Array, exog: Array | None, threads: int
) -> StreamState:
    """Takes in the rows, and fills the table with their features and standardised targets.

    A model that denoises learns from its estimates, as noisy rows would bias it.
    """
    ones = model.network.features - 1
    if model.denoises:
        kept = Kept(None, targets := np.empty(rows.shape), table[..., :ones])
        state = loops.after_observing(model, state, rows, exog, threads, kept, model.errors)
    else:
        dtype, targets = model.reservoir.dtype, rows
        features = table if dtype == "float64" else np.empty(table.shape, dtype)
        state = loops.after_observing(model, state, rows, exog, threads, Kept(features=features))
        if features is not table:
            table[..., :ones] = features[..., :ones]
    table[..., ones] = 1
    table[..., ones + 1 :] = model.input_map.by_patch(model.input_map.standardised(targets))
    return state


def _usable(is_complete: Array, state: StreamState, waiting: Array, rows_to_settle: int) -> Array:
    """The rows to learn. After a gap of n, the next n - 1 still lean on guesses and are not.

    `waiting` is how many of those each member has left, and moves on in place.
    """
    usable = is_complete.copy()
    for member in np.flatnonzero((waiting > 0) | ~is_complete.all(axis=1)):
        left = int(waiting[member])
        for at, complete in enumerate(is_complete[member].tolist()):
            left = max(left - 1, 0) if complete else min(left + 1, rows_to_settle + 1)
            usable[member, at] = complete and not left
        waiting[member] = left
    if state.unsettled:
        usable &= is_complete.cumsum(axis=1) > state.unsettled.rows_needed[:, None]
    return usable


def penalty_of(model: Model) -> tuple[Array, float, float]:
    """The anchor, the least penalty and the caution of cpp/estimation/learner.hpp."""
    anchor = model.input_map.standardised_weights(model.readout.Wout)
    caution = _CAUTION / max(np.square(anchor).mean(), _CAUTION / _MOST_CAUTION)
    least = model.network.hyper.tikh
    if model.denoises and model.errors:  # filtered rows are rougher than the smoothed ones fitted
        least = max(least, caution * np.square(model.errors.measurement).mean() / 10)
    return anchor, least, caution


def _learn(model: Model, own: OwnReadouts, member: int, table: Array, forgetting: Array) -> None:
    assert own.learning
    *parts, counts = (each[member] for each in own.learning)
    each, penalty = model.input_map.patches, penalty_of(model)
    in_round = counts[0] % ROUND * each
    weights = extension.kernels.learn(parts, penalty, table, forgetting, ROUND * each, in_round)
    own.Wout[member] = model.input_map.restored_weights(weights)
    counts[0] += len(table) // each


def _ready_to_learn(model: Model, state: StreamState) -> OwnReadouts:
    """A readout and a factor for each member, which no one else holds."""
    if model.input_map.layout and not model.input_map.layout.shared:
        raise ValueError(
            "learn needs one readout for all patches, and this network has shared=False. Train it "
            "with shared=True, or train it again on all the rows."
        )
    own = state.readouts or OwnReadouts.shared(model, model.readout.Wout, state.members)
    checks.fits_in_memory(
        f"Learning {model.network.features:,} features in each of {state.members:,} member(s)",
        12.0 * (state.members + 1) * model.network.features**2,
        "Use a smaller N_units, or fewer members.",
    )
    if not own.learning:
        own = replace(own, learning=prior.starting_from(model, own.Wout, not state.readouts))
    return own.picked(own.of_member)
