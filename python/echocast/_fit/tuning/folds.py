"""Stretches of the training data to forecast, side by side."""

from dataclasses import dataclass, replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.filters import Errors, Filters, only_read
from echocast._engine.network import Network, Readout
from echocast._engine.series import Series
from echocast._fit.dataset import Dataset
from echocast._fit.options import TrainingOptions
from echocast._fit.tuning.time_scales import time_scales

_FEWEST_ROWS, _MOST_STEPS = 8, 2000
# A fold takes at most one part in this many of the rows, unless it must see a cycle.
HELD_PARTS = 8


@dataclass(frozen=True, eq=False)
class Folds:
    """Each starts from rest N_wash steps early, as a forecast from a short history does."""

    history: Array  # (folds, washing steps + longest lag, columns)
    history_exog: Array | None  # (folds, washing steps, covariates)
    exog: Array | None  # (folds, steps, covariates)
    steps: int
    earlier: "Folds | None" = None  # a reservoir with a leak reads their history first

    def __len__(self) -> int:
        return len(self.history)

    def part(self, folds: slice) -> "Folds":
        before, ahead = (None if x is None else x[folds] for x in (self.history_exog, self.exog))
        return Folds(self.history[folds], before, ahead, self.steps)

    def wash(self, network: Network, threads: int) -> Array:
        states, lag = network.at_rest(len(self)), max(network.input_map.lags)
        if self.earlier and network.hyper.leak_rate < 1:
            states = self.earlier.wash(network, threads)
        network.drive(states, self.history, lag, self.history.shape[1], self.history_exog, threads)
        return states

    def forecast(self, readout: Readout, states: Array, threads: int) -> Array:
        """Float64 forecasts from the washed states, NaN from where one diverged."""
        network = readout.network
        window = network.window(self.history[:, -max(network.input_map.lags) :])
        rows, _ = network.closed_loop(
            readout, states.copy(), window, self.steps, self.exog, threads
        )
        return rows.astype(float, copy=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class FilteredFolds(Folds):
    """Each readout filters the measured history for itself. It is NaN before a segment's start."""

    first_rows: Array
    errors: Errors
    warming: int

    def part(self, folds: slice) -> "FilteredFolds":
        parts = vars(super().part(folds))
        return replace(self, **parts, first_rows=self.first_rows[folds])

    def wash(self, network: Network, threads: int) -> Array:
        return network.at_rest(len(self))

    def filtered(self, readout: Readout, threads: int) -> Filters:
        network, rows = readout.network, only_read(readout.network.input_map, self.history)
        filters = Filters.at_rest(network, self.first_rows, self.errors, self.warming)
        return filters.after(readout, rows, self.history_exog, self.errors, threads)

    def forecast(self, readout: Readout, states: Array, threads: int) -> Array:
        if not len(self):
            return np.empty((0, self.steps, self.history.shape[2]))
        network = readout.network
        start = self.filtered(readout, threads).means(network.reservoir.dtype)
        return network.closed_loop(readout, *start, self.steps, self.exog, threads)[0].astype(float)


class Rows:
    """Finds the fitted rows, numbered through all segments, in the data."""

    def __init__(self, data: Dataset, washout: int) -> None:
        self._data, self._washout = data, washout
        self.lengths = np.maximum(np.array(data.fit_ends) - data.first_target, 0)
        self._ends = self.lengths.cumsum()

    def room_after(self, rows: Array) -> Array:
        """How many fitted rows its segment has from each row on."""
        return self._ends[self._segment(rows)] - rows

    def truth(self, starts: Array, steps: Array) -> Array:
        return self._windows(self._data.series, starts, steps)

    def folds(self, starts: Array, steps: int, earlier_steps: int = 0) -> Folds:
        if self._data.smoothed:
            return self._filtered_folds(starts, steps, self._data.smoothed.errors)
        # The step that gives the first prediction is the last of the washout.
        exog, washout, earlier = self._data.exog, max(self._washout - 1, 0), None
        if earlier_steps:
            earlier = Folds(*self._past(starts, -washout - earlier_steps, -washout), None, 0)
        ahead = self._windows(exog, starts, np.arange(steps)) if exog else None
        return Folds(*self._past(starts, -washout, 0), ahead, steps, earlier)

    def _past(self, starts: Array, first: int, stop: int) -> tuple[Array, Array | None]:
        """The rows and covariates for the steps from `first` to `stop`, counted from each start."""
        data = self._data
        rows = self._windows(data.series, starts, np.arange(first - max(data.input_map.lags), stop))
        return rows, self._windows(data.exog, starts, np.arange(first, stop)) if data.exog else None

    def _filtered_folds(self, starts: Array, steps: int, errors: Errors) -> FilteredFolds:
        """A filter needs more than the washout, and the more the slower the series is."""
        data = self._data
        offsets = np.arange(-data.first_target - np.clip(steps // 8, 30, 200), 0)
        known = self.lengths[self._segment(starts)] - self.room_after(starts) + data.first_target
        history = self._windows(data.series, starts, offsets)
        first_rows = history[np.arange(len(starts)), np.maximum(len(offsets) - known, 0)]
        history[offsets < -known[:, None]] = np.nan
        return FilteredFolds(
            history,
            self._windows(data.exog, starts, offsets) if data.exog else None,
            self._windows(data.exog, starts, np.arange(steps)) if data.exog else None,
            steps,
            first_rows=first_rows,
            errors=errors,
            warming=self._washout // 2 + max(data.input_map.lags) - 1,
        )

    def _segment(self, rows: Array) -> Array:
        return np.searchsorted(self._ends, rows, side="right")

    def _windows(self, series: Series, starts: Array, offsets: Array) -> Array:
        """A long run's covariates go past the last fitted row, and then start again.

        Before a segment begins, its first row stands in.
        """
        windows = []
        for start, segment in zip(starts, self._segment(starts), strict=True):
            end = self._data.fit_ends[segment]
            rows = np.maximum(end - self._ends[segment] + start + offsets, 0) % end
            windows.append(series.segments[segment][rows])
        return np.array(windows)


def fold_steps(options: TrainingOptions, data: Dataset, rows: Rows) -> int:
    longest, total = int(rows.lengths.max()), data.fitted_rows
    given = options.steps_in(options.t_val or 0)
    if given > min(longest, total - _FEWEST_ROWS) or total < _FEWEST_ROWS:
        raise ValueError(
            f"data is too short for one validation fold of {given or 1} steps (t_val="
            f"{options.t_val}): it has {longest} rows after the washout. Give more rows, lower "
            "t_val or N_wash, or turn the search off with hyperparameters_to_optimize=[]."
        )
    return given or usual_steps(options, data, rows)


def usual_steps(options: TrainingOptions, data: Dataset, rows: Rows) -> int:
    """Long enough for a good forecast of this series to lose its way, if the data allow."""
    longest, total = int(rows.lengths.max()), data.fitted_rows
    memory, cycles = time_scales(data)
    wanted = max(np.clip(30 * memory, 100, _MOST_STEPS), max(data.input_map.lags))
    steps, names = min(wanted, total // HELD_PARTS), options.hyperparameters_to_optimize
    if names is None or "leak_rate" in names:
        # Over less than a cycle, a model that only drifts to the mean scores as well as any.
        steps = max(steps, min(max(cycles, default=0), total // 3, _MOST_STEPS))
    return int(max(min(steps, longest // 2), 1))


def spread_out(rows: Array, count: int) -> Array:
    """Up to `count` of the rows, in an order of which any beginning is evenly spread too."""
    shares = np.arange(min(count, len(rows))) * (np.sqrt(5) - 1) / 2 % 1
    return rows[shares.argsort().argsort() * (len(rows) - 1) // max(len(shares) - 1, 1)]
