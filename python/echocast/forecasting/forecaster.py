"""Forecaster, from a table to a dated forecast with intervals."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from echocast import archive, checks, rules
from echocast.errors import NotTrainedError
from echocast.forecasting import arrivals, backtests, figures, jobs, options, panel, results, saving
from echocast.forecasting.backtests import Backtest
from echocast.forecasting.columns import Columns, as_table, find_columns
from echocast.forecasting.ensemble import Ensemble
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.options import Options

Levels = float | Iterable[float] | None
_REMARKS = {
    "is_simple": "{}: too short for a network, so it gets a simple forecast.",
    "outliers": "{}: a value far beyond all the others is left out of the fit, as a gap is.",
}


class Forecaster:
    """Forecasts the series of a pandas table, each by its own ensemble of small networks.

    Keyword Args:
        seed (0): Of the reservoirs.
        season: The seasonal periods in steps, such as 12 or [24, 168]; 1 for none. By default
            they follow from the frequency and the values.
        horizon: How far ahead you will forecast, if beyond about two of the shortest season.
            Networks are weighted, and intervals calibrated, on errors up to there.
        timezone: Such as "Europe/Berlin". Times with another zone are converted to it, and times
            with none are taken to be in it. The calendar always follows the local clock.
        dayfirst: Whether 01/02/2024 is in February, where the dates themselves do not show it.
        n_threads (one for each core): It never changes a result.
    """

    __slots__ = ("_fitted", "_options")

    def __init__(self, **keywords: Any) -> None:
        self._options = Options().changed(**keywords)
        self._fitted: Fitted | None = None

    def fit(
        self,
        data: pd.DataFrame | pd.Series,
        time: Any = None,
        target: Any = None,
        exog: Any = None,
        series: Any = None,
        season: Any = None,
        executor: Any = None,
    ) -> Self:
        """Learn from a table afresh, and return the forecaster. If it fails, nothing changes.

        Args:
            data: Rows in any order. Absent rows and missing values are gaps, and are bridged.
            time: The column or index of dates, or of a counter. By default it is found.
            target: One column or several. By default, every other column of numbers.
            exog: Columns known ahead: numbers, booleans or categories.
            series: The column, or columns, of ids. By default it is found if times repeat.
            season: In place of the constructor's.
            executor: A `concurrent.futures.Executor` for the series, in place of threads.
        """
        chosen = self._options if season is None else self._options.changed(season=season)
        table = as_table("data", data)
        columns = find_columns(table, time, target, exog, series)
        tracks = panel.read_tracks(table, columns, chosen)
        work = [(values, t.covariates, t.timeline, chosen) for t in tracks for values in t.values.T]
        done = iter(jobs.run_all(Ensemble.fitted, work, executor, chosen.threads))
        by_key = {track.key: [next(done) for _ in columns.targets] for track in tracks}
        for field, remark in _REMARKS.items():
            if keys := [
                key for key, each in by_key.items() if any(getattr(e, field) for e in each)
            ]:
                checks.warn(
                    remark.format(
                        f"Series {panel.list_of(keys)}" if columns.series else "The series"
                    )
                )
        self._fitted = Fitted(
            chosen.changed(dayfirst=panel.day_order(table, columns, chosen.dayfirst)),
            columns,
            by_key,
        )
        return self

    def predict(self, horizon: int, future: Any = None, level: Levels = (80, 95)) -> pd.DataFrame:
        """The next `horizon` steps of each series: [series], time, and each target with its bounds.

        Args:
            horizon: The number of steps.
            future: The covariates at those times, if the fit had any. Without a time column its
                rows are taken in order; without the series column they serve all series.
            level: The percentages that the intervals are to cover; None for no intervals.
        """
        fitted, levels = self._require_fitted(), options.levels(level)
        steps, columns = options.steps_ahead("horizon", horizon), fitted.columns
        names = [name for t in columns.targets for name in results.bound_names(t, levels)]
        size = 24 * steps * len(fitted.series) * (len(names) + 2)
        checks.fits_in_memory(f"A forecast of {steps:,} steps", size, "Lower the horizon.")
        known = arrivals.future_covariates(fitted, future, steps)
        times = [
            each[0].timeline.at(each[0].end + np.arange(steps)) for each in fitted.series.values()
        ]
        blocks = [
            [column for ensemble in each for column in ensemble.forecast(known[key], levels)]
            for key, each in fitted.series.items()
        ]
        return results.table_of(
            columns, list(fitted.series), times, results.named_columns(names, blocks)
        )

    def update(self, new_rows: pd.DataFrame | pd.Series) -> Self:
        """Take in later rows of any of the series, without fitting again. All or none are taken."""
        self._fitted = arrivals.with_new_rows(self._require_fitted(), new_rows)
        return self

    def backtest(
        self,
        data: pd.DataFrame | pd.Series,
        horizon: int,
        windows: int = 5,
        step: int | None = None,
        level: Levels = (80, 95),
        refit: bool = True,
        executor: Any = None,
        **roles: Any,
    ) -> Backtest:
        """Forecast the end of the data from earlier origins. The forecaster does not change.

        Args:
            data, executor: As for `fit`. Covariates count as known ahead.
            horizon, level: As for `predict`.
            windows: The number of origins. The last window ends with the data.
            step: Rows between origins; by default the horizon.
            refit: Fit afresh at each origin. False fits at the first, and updates to the others.
            **roles: `time`, `target`, `exog`, `series` and `season`; by default the last fit's.
        """
        checks.known_keywords("backtest", roles, ["time", "target", "exog", "series", "season"])
        steps = options.steps_ahead("horizon", horizon)
        schedule = backtests.Schedule(
            steps,
            rules.count("windows", windows),
            steps if step is None else rules.count("step", step),
            checks.flag("refit", refit),
            options.levels(level),
        )
        chosen = self._fitted.options if self._fitted else self._options
        if (season := roles.pop("season", None)) is not None:
            chosen = chosen.changed(season=season)
        table = as_table("data", data)
        columns = find_columns(table, **_roles_of(self.columns if self._fitted else None) | roles)
        return backtests.run(
            panel.read_tracks(table, columns, chosen), columns, chosen, schedule, executor
        )

    def plot(
        self, horizon: int, future: Any = None, level: Levels = (80, 95), series: Any = None
    ) -> Any:
        """A figure of the latest rows and the forecast with its bands.

        It shows the first six series and targets, or those of the id given as `series`.
        """
        fitted, levels = self._require_fitted(), options.levels(level)
        keys = list(fitted.series) if series is None else [panel.pick(series, fitted.series)]
        few, panels = Forecaster(), []
        for key in keys[: max(figures.MOST_PANELS // len(fitted.columns.targets), 1)]:
            few._fitted = replace(fitted, series={key: fitted.series[key]})
            forecast = few.predict(horizon, future, levels)
            for target, ensemble in zip(fitted.columns.targets, fitted.series[key], strict=True):
                latest = ensemble.latest[-max(4 * len(forecast), 48) :]
                times = ensemble.timeline.at(np.arange(ensemble.end - len(latest), ensemble.end))
                panels.append((key, target, pd.Series(latest, times), forecast))
        return figures.of_forecast(panels[: figures.MOST_PANELS], fitted.columns.time, levels)

    def summary(self) -> pd.DataFrame:
        """For each series and target: what the fit found, and its error out of sample (`mae`)."""
        fitted = self._require_fitted()
        return pd.DataFrame(
            dict(zip(fitted.columns.series, key, strict=True))
            | {
                "target": target,
                "frequency": str(ensemble.timeline),
                "seasons": [season.lag for season in ensemble.seasons],
                "rows": ensemble.rows,
                "gaps": ensemble.gaps,
                "outliers": ensemble.outliers,
                "method": "simple" if ensemble.is_simple else "networks",
                "mae": ensemble.error,
                "best": str(ensemble.members[ensemble.blend.weights.argmax()].recipe),
            }
            for key, each in fitted.series.items()
            for target, ensemble in zip(fitted.columns.targets, each, strict=True)
        )

    @property
    def columns(self) -> Columns:
        """The `time`, `targets`, `series` and `exog` of the last fit."""
        return self._require_fitted().columns

    @property
    def gaps(self) -> int:
        """How many absent or missing values have been bridged."""
        return sum(
            ensemble.gaps for each in self._require_fitted().series.values() for ensemble in each
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file at exactly `path`, for `echocast.load`."""
        archive.write(path, self.__getstate__())

    def __repr__(self) -> str:
        given = [f"{k}={v!r}" for k, v in vars(self._options).items() if v != getattr(Options, k)]
        status = "not fitted"
        if fitted := self._fitted:
            targets = checks.show(list(fitted.columns.targets))
            status = f"{targets} in {len(fitted.series):,} series, {self.gaps:,} gap(s) bridged"
        return f"<Forecaster({', '.join(given)}), {status}>"

    def __getstate__(self) -> dict[str, Any]:
        return saving.to_arrays(self._options, self._fitted)

    def __setstate__(self, arrays: dict[str, Any]) -> None:
        self._options, self._fitted = saving.from_arrays(arrays)

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise NotTrainedError("This forecaster is not fitted yet. Call fit(data) first.")
        return self._fitted


def _roles_of(columns: Columns | None) -> dict[str, Any]:
    if columns is None:
        return dict.fromkeys(["time", "target", "exog", "series"])
    time, exog = (
        None if columns.numbered else columns.time_parts or columns.time,
        [label for label, _ in columns.exog],
    )
    return {"time": time, "target": columns.targets, "exog": exog, "series": columns.series}
