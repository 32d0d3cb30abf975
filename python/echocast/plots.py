"""Pictures of forecasts and long runs, with matplotlib from the `plot` extra.

Each function returns its figure, to show or save.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._esn.arrays import column_names
from echocast._esn.drawing import (
    DATA_COLOUR,
    MODEL_COLOUR,
    draw_field,
    draw_forecast,
    labels,
    pyplot,
)
from echocast._fit.fields.keywords import grid_of
from echocast._fit.options import checked_grid
from echocast.dynamics.metrics import LARGEST_SQUARED, valid_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["plot_forecast", "plot_long_run"]

_MOST_COLUMNS, _MOST_MEMBERS, _MOST_POINTS = 6, 50, 20_000
_FEWEST_SITES = 16


def plot_forecast(
    forecast: ArrayLike,
    truth: ArrayLike,
    dt: float = 1.0,
    threshold: float = 0.3,
    scale: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    field: bool | None = None,
    grid_shape: tuple[int, int] | None = None,
) -> "Figure":
    """The first six columns of a forecast against the truth, with the valid time marked.

    A `field` is drawn as space against time: the truth, the forecast and the error. If unset, it
    is one from 16 columns up, unless they have names. Of a `grid_shape`, the middle row is drawn.

    `forecast` is (T,), (T, D), or an ensemble (B, T, D), for which the median valid time is marked.
    `dt`, `threshold` and `scale` are as for `valid_time`.
    """
    actual, dt = _table("truth", truth), rules.time_step("dt", dt)
    if field is None:
        is_wide = actual.shape[1] >= _FEWEST_SITES and names is None and not column_names(truth)
        field = is_wide or grid_shape is not None
    names = _column_labels(names, truth, actual.shape[1])
    members = checks.real_array("forecast", forecast)
    if actual.shape[1] == 1 and members.shape[-1:] == (len(actual),):
        members = members[..., None]
    if members.shape[-2:] != actual.shape or members.ndim > 3 or not members.size:
        raise ValueError(
            f"forecast has shape {np.shape(forecast)} but truth has {np.shape(truth)}. "
            "Give the same rows and columns."
        )
    members = members.reshape(-1, *actual.shape)
    times = valid_time(members, np.broadcast_to(actual, members.shape), dt, threshold, scale)
    valid, columns = float(np.median(times)), min(actual.shape[1], _MOST_COLUMNS)
    if checks.flag("field", field):
        sites = _middle_row(grid_shape, actual.shape[1])
        figure = pyplot().figure(figsize=(10, 6.5), layout="constrained")
        axes = figure.subplots(3, sharex=True, sharey=True)
        draw_field(axes, members[..., sites], actual[:, sites], dt)
    else:
        figure = pyplot().figure(figsize=(10, 1 + 1.4 * columns), layout="constrained")
        axes = figure.subplots(columns, sharex=True, squeeze=False)[:, 0]
        draw_forecast(axes, members[:_MOST_MEMBERS], actual, dt, names)
    for axis in axes:
        axis.axvline(valid, color="k" if field else "C0", linestyle=":")
        if not field:
            axis.axvspan(0, valid, color="C0", alpha=0.06, linewidth=0)
    bound = "at least " if valid >= len(actual) * dt else ""
    axes[0].set_title(f"Valid time: {bound}{valid:.4g}", loc="left")
    return figure


def plot_long_run(
    run: ArrayLike,
    data: ArrayLike,
    dt: float = 1.0,
    every: int = 1,
    names: Sequence[str] | None = None,
) -> "Figure":
    """The attractor, distribution and power spectrum of a run against those of the data.

    Both are (T,) or (T, D), of any lengths. `every` is the one that `advance` was given: the data
    are thinned alike for the spectrum. The first three columns are shown.
    """
    from scipy.signal import welch

    observed = _table("data", data)
    names, columns = _column_labels(names, data, observed.shape[1]), min(observed.shape[1], 3)
    generated = _table("run", _before_divergence(run), observed.shape[1])
    dt, every = rules.time_step("dt", dt), rules.count("every", every)
    figure = pyplot().figure(figsize=(12, max(1.9 * columns, 3.8)), layout="constrained")
    grid = figure.add_gridspec(columns, 3, width_ratios=[1.4, 1, 1])
    _draw_attractor(figure.add_subplot(grid[:, 0]), generated, observed, names, every)
    segment = max(min(len(generated) // 4, len(observed) // every // 4, 2048), 2)
    for column in range(columns):
        shares, powers = (figure.add_subplot(grid[column, at]) for at in (1, 2))
        real, made = observed[:, column], generated[:, column]
        edges = _bin_edges(min(real.min(), made.min()), max(real.max(), made.max()))
        for values, stride, colour in (real, every, DATA_COLOUR), (made, 1, MODEL_COLOUR):
            shares.stairs(np.histogram(values, edges, density=True)[0], edges, color=colour)
            thinned = values[::stride][: 500 * segment]
            frequency, power = welch(thinned, 1 / (dt * every), nperseg=min(segment, len(thinned)))
            powers.semilogy(frequency[1:], np.maximum(power[1:], 1e-300), color=colour, linewidth=1)
        shares.set_xlabel(names[column], parse_math=False)
        shares.set(ylabel="density")
        powers.set(xlabel="frequency", ylabel="power")
        if column == 0:
            shares.set_title("Distribution")
            powers.set_title("Spectrum")
    return figure


def _middle_row(shape: object, columns: int) -> slice:
    if shape is None:
        return slice(None)
    grid = grid_of(checked_grid("grid_shape", shape), columns)
    first = columns // grid[-1] // 2 * grid[-1]
    return slice(first, first + grid[-1])


def _before_divergence(rows: ArrayLike) -> Array:
    """Drop the rows of NaN at the end of a run that diverged."""
    run = checks.real_array("run", rows)
    if not (run.ndim and run.size):
        return run
    ended = np.logical_and.accumulate(np.isnan(run.reshape(len(run), -1)[::-1]).all(axis=1))
    return run[: len(run) - ended.sum()]


def _bin_edges(low: float, high: float) -> Array:
    """Sixty bins, widened if the values are too close for that many."""
    size = max(abs(low), abs(high))
    if high - low <= max(1e-12 * size, 1 / LARGEST_SQUARED):
        low, high = low - max(size, 1) / 2, high + max(size, 1) / 2
    return np.linspace(low, high, 61)


def _draw_attractor(axis: "Axes", run: Array, data: Array, names: list[str], every: int) -> None:
    """The first column against the last shown; a single one against its own next value."""
    other = min(data.shape[1], 3) - 1
    layers = (data, every, DATA_COLOUR, "data"), (run, 1, MODEL_COLOUR, "run")
    for rows, delay, colour, label in layers:
        x, y = (rows[:, 0], rows[:, other]) if other else (rows[:-delay, 0], rows[delay:, 0])
        some = slice(None, None, len(x) // _MOST_POINTS + 1)
        axis.plot(x[some], y[some], ".", color=colour, markersize=1, alpha=0.6, label=label)
    axis.set_xlabel(names[0], parse_math=False)
    axis.set_ylabel(names[other] if other else f"{names[0]}, one row later", parse_math=False)
    axis.set_title("Attractor")
    axis.legend(markerscale=10, frameon=False, loc="lower right")


def _column_labels(names: Sequence[str] | None, table: ArrayLike, columns: int) -> list[str]:
    if names is None:
        names = column_names(table)
    elif not (isinstance(names, str) and len(names) == columns):  # such as "xyz"
        names = rules.list_of(lambda _, label: str(label))("names", names)
    return labels(names, columns)


def _table(name: str, value: ArrayLike, columns: int | None = None) -> Array:
    array = checks.real_array(name, value)
    table = checks.shaped(name, array[:, None] if array.ndim == 1 else array, (None, columns))
    return checks.finite(name, table, LARGEST_SQUARED)
