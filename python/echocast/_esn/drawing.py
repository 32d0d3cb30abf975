"""Draws a forecast against the truth, and the picture of `train(plot_training=True)`."""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from echocast._base import extras
from echocast._base.checks import Array
from echocast._engine import loops
from echocast._engine.model import Model, SearchRecord
from echocast._engine.series import Series, Shape
from echocast._esn import summary
from echocast._esn.settings import Settings
from echocast._fit.dataset import Dataset
from echocast._fit.tuning.folds import Rows, usual_steps

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

DATA_COLOUR, MODEL_COLOUR = "0.2", "C1"
_MOST_COLUMNS = 3


def draw_forecast(
    axes: Sequence["Axes"], members: Array, truth: Array, dt: float, names: list[str]
) -> None:
    """A column of (members, time, column) on each axis."""
    times, alone = dt * np.arange(1, len(truth) + 1), len(members) == 1
    style: dict[str, Any] = (
        {"linestyle": "--", "linewidth": 1.2} if alone else {"linewidth": 0.6, "alpha": 0.4}
    )
    layer = 1.1 if alone else 2.1  # the truth goes under one forecast, and over an ensemble
    for column, axis in enumerate(axes):
        lines = axis.plot(times, truth[:, column], color=DATA_COLOUR, linewidth=1, zorder=layer)
        axis.margins(y=0.15)
        axis.set_ylim(axis.get_ylim())  # a forecast that blows up must not flatten the truth
        lines += axis.plot(times, members[..., column].T, color=MODEL_COLOUR, **style)
        axis.set_ylabel(names[column], parse_math=False)
    legend_above(axes[0], dict(zip(["data", "forecast"], lines, strict=False)))
    axes[-1].set_xlabel("time since the start of the forecast")


def draw_field(axes: Sequence["Axes"], members: Array, truth: Array, dt: float) -> None:
    """The truth, the mean of (members, time, site), and their difference, on three axes."""
    with np.errstate(over="ignore", invalid="ignore"):  # a forecast may have blown up
        forecast = members.mean(axis=0)
    low, high = truth.min(), truth.max()
    half = (high - low) / 2 or 1.0
    panels = {
        "truth": (truth, "viridis", low, low + 2 * half),
        "forecast" if len(members) == 1 else "mean forecast": (
            forecast,
            "viridis",
            low,
            low + 2 * half,
        ),
        "error": (forecast - truth, "RdBu_r", -half, half),
    }
    extent = dt / 2, dt * (len(truth) + 0.5), -0.5, truth.shape[1] - 0.5
    for axis, (label, (rows, colours, least, most)) in zip(axes, panels.items(), strict=True):
        values = rows.T.clip(least, most)
        image = axis.imshow(
            values, colours, aspect="auto", vmin=least, vmax=most, origin="lower", extent=extent
        )
        axis.figure.colorbar(image, ax=axis, label=label, pad=0.01)
        axis.set_ylabel("site")
    axes[-1].set_xlabel("time since the start of the forecast")


def labels(names: Sequence[str], columns: int) -> list[str]:
    return [str(names[at]) if at < len(names) else f"column {at}" for at in range(columns)]


def pyplot() -> ModuleType:
    return extras.require("matplotlib.pyplot", "plot")


def legend_above(axis: "Axes", entries: dict[str, "Artist"]) -> None:
    handles, count = list(entries.values()), max(len(entries), 1)
    axis.legend(
        handles,
        entries,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=count,
        frameon=False,
        borderpad=0,
    )


def draw_training(settings: Settings, data: Dataset, model: Model) -> None:
    """One figure: the search, if there was one, above a test forecast."""
    columns = min(data.series.columns, _MOST_COLUMNS)
    heights = [3, 1 + 1.2 * columns] if model.search else [1 + 1.2 * columns]
    figure = pyplot().figure(figsize=(11, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    if model.search:
        _draw_search(parts[0], model.search)
    _draw_test(parts[-1].subplots(columns, sharex=True, squeeze=False)[:, 0], settings, data, model)
    if figure.canvas.required_interactive_framework:
        pyplot().show()


def _draw_search(figure: "SubFigure", search: SearchRecord) -> None:
    evaluations = search.evaluations
    scores = np.array([evaluation.score for evaluation in evaluations])
    flawed = np.array([bool(evaluation.flaw) for evaluation in evaluations])
    panels = {"evaluation": np.arange(1, len(scores) + 1)}
    panels |= {label: np.array(values) for label, values in summary.columns_of(search).items()}
    axes = figure.subplots(1, len(panels), sharey=True)
    for axis, (label, values) in zip(axes, panels.items(), strict=True):
        axis.plot(values[~flawed], scores[~flawed], "o", markersize=4, label="evaluated")
        if flawed.any():
            axis.plot(values[flawed], scores[flawed], "x", color="gray", label="flawed")
        axis.plot(
            values[scores.argmin()], scores.min(), "*", color="C1", markersize=13, label="chosen"
        )
        axis.set_xlabel(label)
    axes[0].step(panels["evaluation"], np.minimum.accumulate(scores), "C1", where="post", zorder=1)
    axes[0].set_ylabel("score (lower is better)")
    axes[-1].set_xscale("log" if panels["tikh"].all() else "linear")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )


def _draw_test(axes: Sequence["Axes"], settings: Settings, data: Dataset, model: Model) -> None:
    member = int(np.argmax(data.series.lengths))
    rows, start = data.series.segments[member], data.fit_ends[member]
    steps = 4 * usual_steps(settings, data, Rows(data, model.washout))
    title = "Closed-loop forecast of the test rows"
    if start == len(rows):
        start = max(start - steps, data.first_target)
        title = "Closed-loop forecast of the last training rows (set t_test to hold rows out)"
    truth, shape = rows[start : start + steps], Shape(batched=False, flat=False)
    exog = data.exog.stack([member]) if data.exog else None
    past_exog = None if exog is None else Series(exog[:, :start], shape)
    history = Series(rows[None, :start], shape)
    position = loops.after_history(model, history, past_exog, settings.threads)
    future = None if exog is None else exog[:, start : start + len(truth)]
    window = model.network.window(position.rows)
    forecast = model.network.closed_loop(
        model.readout, position.states, window, len(truth), future, 1
    )[0]
    step = settings.step_time
    if model.input_map.layout and len(axes) == 3:
        draw_field(axes, forecast, truth, step)
    else:
        draw_forecast(axes, forecast, truth, step, labels(data.names.series, len(axes)))
    axes[0].set_title(title, loc="left")
