"""Runs a trained model: open loop on observed rows, closed loop on its own predictions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from echocast import checks
from echocast.checks import Array
from echocast.model import Model, Position, Weights
from echocast.series import Series, equally_long

# In standard deviations of the training data. No forecast that far out means anything.
DIVERGENCE_LIMIT = 1e6


class DivergenceError(FloatingPointError):
    """A loop blew up.

    Attributes:
        member: The first member to diverge.
        step: The row at which it did.
        steps: That row for every member that diverged, by member.
        partial: The result so far, with NaN from each member's bad row on.
    """

    def __init__(self, steps: dict[int, int], partial: Array | None = None) -> None:
        super().__init__(steps, partial)
        self.steps, self.partial = steps, partial
        self.member = min(steps, key=steps.__getitem__)
        self.step = steps[self.member]

    def __str__(self) -> str:
        others = f" ({len(self.steps)} members did in all)" * (len(self.steps) > 1)
        return (
            f"The model diverged: member {self.member} at step {self.step}{others}. Its input may "
            "be far from the training data; if not, train with a larger tikh, some noise or "
            "readout_input=False."
        ) + " This error's `partial` holds the rows before that." * (self.partial is not None)


def last_rows(series: Series, count: int) -> Array:
    """(members, count, columns). As in the kernel, rows before the first repeat the first."""
    back = np.arange(-count, 0)
    if isinstance(series.segments, np.ndarray):
        return series.segments[:, np.maximum(back, -series.segments.shape[1])]
    return np.stack([rows[np.maximum(back, -len(rows))] for rows in series.segments])


def synchronise(
    kernel: Any, weights: Weights, history: Series, exog: Series | None, threads: int
) -> Position:
    """Drive the reservoir from rest through the history."""
    states = np.zeros((len(history), weights.units), weights.dtype)
    for members in equally_long(history):
        rows, reached = history.stack(members), states[members]
        covariates = exog and exog.stack(members)[:, 1:]
        kernel.run(reached, rows.shape[1] - 1, rows, 1, weights.lags, covariates, threads=threads)
        states[members] = reached
    return Position(states, last_rows(history, max(weights.lags)), history.shape)


def run_closed(
    kernel: Any,
    weights: Weights,
    states: Array,
    rows: Array,
    steps: int,
    exog: Array | None,
    threads: int,
) -> tuple[Array, list[int]]:
    """Forecasts of what follows `rows`, NaN from where a member diverged, and that step or -1."""
    predictions = np.empty((len(states), steps, weights.columns), weights.dtype)
    diverged_at = kernel.run(
        states.copy(),
        steps,
        series=rows,
        start=rows.shape[1],
        lags=weights.lags,
        exog=exog,
        predictions=predictions,
        limit=DIVERGENCE_LIMIT,
        threads=threads,
    )
    for member, step in enumerate(diverged_at):
        if step >= 0:
            predictions[member, step:] = np.nan
    return predictions, diverged_at


def closed_loop(
    model: Model, position: Position, steps: int, exog: Array | None, threads: int
) -> Array:
    weights, members = model.weights, len(position.states)
    checks.fits_in_memory(
        f"A forecast of {members * steps:,} rows",
        members * steps * weights.columns * position.states.itemsize,
        "Ask for fewer steps or members at a time.",
    )
    predictions, diverged_at = run_closed(
        model.kernel, weights, position.states, position.rows, steps, exog, threads
    )
    result = position.shape.restore(predictions)
    _report_divergence(range(members), diverged_at, result)
    return result


def open_loop(model: Model, series: Series, exog: Series | None, threads: int) -> Any:
    """Row t predicts row t + 1 of the series, for as long as its covariates are known."""
    weights = model.weights

    def run_together(members: list[int]) -> Array:
        rows = series.stack(members)
        covariates = exog.stack(members)[:, 1:] if exog else None
        steps = (rows if covariates is None else covariates).shape[1]
        predictions = np.empty((len(members), steps, weights.columns), weights.dtype)
        states = np.zeros((len(members), weights.units), weights.dtype)
        diverged = model.kernel.run(
            states, steps, rows, 1, weights.lags, covariates, predictions, threads=threads
        )
        _report_divergence(members, diverged)
        return predictions

    return series.collect(equally_long(series, exog), run_together)


def one_step(model: Model, inputs: Array, states: Array, threads: int) -> tuple[Array, Array]:
    """Members are columns. All of u is given, so it runs as covariates with no lags."""
    states, members = states.astype(model.weights.dtype), inputs.shape[1]
    predictions = np.empty((model.weights.columns, members), model.weights.dtype)
    diverged = model.kernel.run(
        states.T,
        1,
        exog=inputs.T[:, None],
        predictions=predictions.T[:, None],
        limit=DIVERGENCE_LIMIT,
        threads=threads,
    )
    _report_divergence(range(members), diverged)
    return predictions, states


def _report_divergence(
    members: Iterable[int], diverged_at: list[int], partial: Array | None = None
) -> None:
    if max(diverged_at) >= 0:
        steps = zip(members, diverged_at, strict=True)
        raise DivergenceError({member: step for member, step in steps if step >= 0}, partial)
