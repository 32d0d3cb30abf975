"""Pictures of forecasts and long runs, with matplotlib from the `plot` extra.

Each function returns its figure, to show or save.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from echocast import checks, extras, rules
from echocast.checks import Array
from echocast.dynamics.metrics import valid_time
from echocast.series import column_names

DATA_COLOUR, MODEL_COLOUR = "0.2", "C1"
_MOST_COLUMNS, _MOST_MEMBERS, _MOST_POINTS = 6, 50, 20_000


def plot_forecast(
    forecast: ArrayLike,
    truth: ArrayLike,
    dt: float = 1.0,
    threshold: float = 0.3,
    scale: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> Any:
    """The first six columns of a forecast against the truth, with the valid time marked.

    `forecast` is (T,), (T, D), or an ensemble (B, T, D), for which the median valid time is marked.
    `dt`, `threshold` and `scale` are as for `valid_time`.
    """
    names, actual = column_names(truth) if names is None else list(names), _table("truth", truth)
    members = checks.real_array("forecast", forecast)
    if actual.shape[1] == 1 and members.shape[-1:] == (len(actual),):
        members = members[..., None]
    if members.shape[-2:] != actual.shape or members.ndim > 3:
        raise ValueError(
            f"forecast has shape {np.shape(forecast)} but truth has {np.shape(truth)}. "
            "Give the same rows and columns."
        )
    members = members.reshape(-1, *actual.shape)
    times = valid_time(members, np.broadcast_to(actual, members.shape), dt, threshold, scale)
    valid, columns = float(np.median(times)), min(actual.shape[1], _MOST_COLUMNS)
    figure = pyplot().figure(figsize=(10, 1 + 1.4 * columns), layout="constrained")
    axes = figure.subplots(columns, sharex=True, squeeze=False)[:, 0]
    draw_forecast(axes, members[:_MOST_MEMBERS], actual, dt, labels(names, columns))
    for axis in axes:
        axis.axvline(valid, color="C0", linestyle=":")
        axis.axvspan(0, valid, color="C0", alpha=0.06, linewidth=0)
    bound = "at least " * (valid >= len(actual) * dt)
    axes[0].set_title(f"Valid time: {bound}{valid:.4g}", loc="left")
    return figure


def plot_long_run(
    run: ArrayLike,
    data: ArrayLike,
    dt: float = 1.0,
    every: int = 1,
    names: Sequence[str] | None = None,
) -> Any:
    """The attractor, distribution and power spectrum of a run against those of the data.

    Both are (T,) or (T, D), of any lengths. `every` is the one that `advance` was given: the data
    are thinned alike for the spectrum. The first three columns are shown.
    """
    from scipy.signal import welch

    names, observed = column_names(data) if names is None else list(names), _table("data", data)
    rows = checks.real_array("run", run)
    ended = np.logical_and.accumulate(np.isnan(rows.reshape(len(rows), -1)[::-1]).all(axis=1))
    ours = _table("run", rows[: len(rows) - ended.sum()], observed.shape[1])
    dt, every = rules.positive("dt", dt), rules.count("every", every)
    columns = min(observed.shape[1], 3)
    names = labels(names, observed.shape[1])
    figure = pyplot().figure(figsize=(12, max(1.9 * columns, 3.8)), layout="constrained")
    grid = figure.add_gridspec(columns, 3, width_ratios=[1.4, 1, 1])
    _draw_attractor(figure.add_subplot(grid[:, 0]), ours, observed, names, every)
    segment = max(min(len(ours) // 4, len(observed) // every // 4, 2048), 2)
    for column in range(columns):
        shares, powers = (figure.add_subplot(grid[column, at]) for at in (1, 2))
        pair = observed[:, column], ours[:, column]
        edges = np.histogram_bin_edges([f(x) for x in pair for f in (np.min, np.max)], 60)
        for values, stride, colour in zip(
            pair, [every, 1], [DATA_COLOUR, MODEL_COLOUR], strict=True
        ):
            shares.stairs(np.histogram(values, edges, density=True)[0], edges, color=colour)
            thinned = values[::stride][: 500 * segment]
            frequency, power = welch(thinned, 1 / (dt * every), nperseg=min(segment, len(thinned)))
            powers.semilogy(frequency[1:], np.maximum(power[1:], 1e-300), color=colour, linewidth=1)
        shares.set_xlabel(names[column], parse_math=False)
        shares.set(ylabel="density", title="Distribution" * (column == 0))
        powers.set(xlabel="frequency", ylabel="power", title="Spectrum" * (column == 0))
    return figure


def _draw_attractor(axis: Any, run: Array, data: Array, names: list[str], every: int) -> None:
    """The first column against the last shown; a single one against its own next value."""
    other = min(data.shape[1], 3) - 1
    for rows, delay, colour, label in (
        (data, every, DATA_COLOUR, "data"),
        (run, 1, MODEL_COLOUR, "run"),
    ):
        x, y = (rows[:, 0], rows[:, other]) if other else (rows[:-delay, 0], rows[delay:, 0])
        some = slice(None, None, len(x) // _MOST_POINTS + 1)
        axis.plot(x[some], y[some], ".", color=colour, markersize=1, alpha=0.6, label=label)
    axis.set_xlabel(names[0], parse_math=False)
    axis.set_ylabel(names[other] + ", one row later" * (not other), parse_math=False)
    axis.set_title("Attractor")
    axis.legend(markerscale=10, frameon=False, loc="lower right")


def draw_forecast(axes: Any, members: Array, truth: Array, dt: float, names: list[str]) -> None:
    """A column of (members, time, column) on each axis."""
    times, alone = dt * np.arange(1, len(truth) + 1), len(members) == 1
    style = {"linestyle": "--", "linewidth": 1.2} if alone else {"linewidth": 0.6, "alpha": 0.4}
    for column, axis in enumerate(axes):
        lines = axis.plot(
            times, truth[:, column], color=DATA_COLOUR, linewidth=1, zorder=2.1 - alone
        )
        axis.margins(y=0.15)
        axis.set_ylim(axis.get_ylim())  # a forecast that blows up must not flatten the truth
        lines += axis.plot(times, members[..., column].T, color=MODEL_COLOUR, **style)
        axis.set_ylabel(names[column], parse_math=False)
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderpad": 0}
    axes[0].legend(lines[:2], ["data", "forecast"], ncols=2, frameon=False, **place)
    axes[-1].set_xlabel("time since the start of the forecast")


def labels(names: Sequence[str], columns: int) -> list[str]:
    return [str(names[at]) if at < len(names) else f"column {at}" for at in range(columns)]


def pyplot() -> Any:
    return extras.require("matplotlib.pyplot", "plot")


def _table(name: str, value: ArrayLike, columns: int | None = None) -> Array:
    array = checks.real_array(name, value)
    return checks.shaped(name, array[:, None] if array.ndim == 1 else array, (None, columns))
