"""Pictures of a dated forecast, and of a backtest."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from echocast._base import checks
from echocast._base.checks import Array
from echocast._esn.drawing import DATA_COLOUR, MODEL_COLOUR, legend_above, pyplot
from echocast.forecasting import results
from echocast.forecasting.tables import ids
from echocast.forecasting.tables.columns import Columns, Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 6


def of_forecast(
    panels: list[tuple[ids.Key, Label, pd.Series, pd.DataFrame]],
    time: Label,
    levels: tuple[float, ...],
) -> "Figure":
    """Each panel is a series, a target, its latest values and its forecast."""
    figure = pyplot().figure(figsize=(10, 1 + 2.2 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), squeeze=False)[:, 0]
    for axis, (key, target, latest, forecast) in zip(axes, panels, strict=True):
        axis.plot(
            _local(latest.index), latest.to_numpy(), color=DATA_COLOUR, linewidth=1, label="data"
        )
        _draw_bands(axis, forecast, time, target, levels)
        _label(axis, key, target, time)
    _legend(axes[0])
    return figure


def of_backtest(
    forecasts: pd.DataFrame,
    by_horizon: pd.DataFrame,
    columns: Columns,
    levels: tuple[float, ...],
    series: object,
    target: Label | None,
) -> "Figure":
    target = columns.targets[0] if target is None else target
    if not isinstance(target, str | int) or target not in columns.targets:
        remedy = checks.suggest(target, map(str, columns.targets))
        raise ValueError(f"target={checks.show(target)} is unknown. {remedy}")
    keys = list(map(tuple, forecasts[list(columns.series)].to_numpy(object)))
    key = keys[0] if series is None else ids.pick(series, dict.fromkeys(keys))
    rows = forecasts[[each == key for each in keys]]
    figure = pyplot().figure(figsize=(11, 6.5), layout="constrained")
    axes = figure.subplot_mosaic([["runs", "runs"], ["error", "coverage"]])

    actual, origin = rows.drop_duplicates(columns.time), columns.spare("origin")
    line = {"color": DATA_COLOUR, "linewidth": 1, "label": "data"}
    for _, window in rows.groupby(origin):
        axes["runs"].plot(_local(window[columns.time]), window[f"{target}_actual"], **line)
        _draw_bands(axes["runs"], window, columns.time, target, levels)
    if len(actual) == rows[origin].nunique():  # lines of one point would not show
        axes["runs"].plot(_local(actual[columns.time]), actual[f"{target}_actual"], **line)
    _label(axes["runs"], key, target, columns.time)
    _legend(axes["runs"])

    scores = by_horizon[by_horizon["target"] == target]
    axes["error"].plot(scores["step"], scores["mae"], ".-", color=MODEL_COLOUR, label="forecast")
    axes["error"].plot(
        scores["step"], scores["naive_mae"], ".-", color="0.6", label="seasonal naive"
    )
    axes["error"].set(xlabel="steps ahead", ylabel="mean absolute error", ylim=(0, None))
    _legend(axes["error"])
    for level in levels:
        (drawn,) = axes["coverage"].plot(
            scores["step"], scores[f"coverage_{level:g}"], ".-", label=f"{level:g}%"
        )
        axes["coverage"].axhline(level, color=drawn.get_color(), linestyle=":")
    axes["coverage"].set(
        xlabel="steps ahead", ylabel="coverage, %", ylim=(0, 103), visible=bool(levels)
    )
    _legend(axes["coverage"])
    return figure


def _draw_bands(
    axis: "Axes", forecast: pd.DataFrame, time: Label, target: Label, levels: Iterable[float]
) -> None:
    times = _local(forecast[time])
    marker = "." if len(times) < 4 else ""
    axis.plot(
        times, forecast[target], color=MODEL_COLOUR, linewidth=1.4, marker=marker, label="forecast"
    )
    for rank, level in enumerate(sorted(levels)):
        low, high = (forecast[name] for name in results.bound_names(target, [level])[1:])
        # A band of one point would not show without an edge.
        alpha, edge = 0.25 / (1 + rank), 4 if len(times) == 1 else 0
        axis.fill_between(
            times, low, high, label=f"{level:g}%", color=MODEL_COLOUR, alpha=alpha, linewidth=edge
        )


def _local(times: pd.Series | pd.Index) -> Array:
    index = pd.Index(times)
    return (index.tz_localize(None) if index.dtype.kind == "M" else index).to_numpy()


def _label(axis: "Axes", key: ids.Key, target: Label, time: Label) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axis.set_title(", ".join(map(str, key)), loc="left", parse_math=False)
    axis.set_ylabel(str(target), parse_math=False)
    axis.set_xlabel(str(time), parse_math=False)
    if isinstance(locator := axis.xaxis.get_major_locator(), AutoDateLocator):
        axis.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _legend(axis: "Axes") -> None:
    handles, labels = axis.get_legend_handles_labels()
    legend_above(axis, dict(zip(labels, handles, strict=True)))
