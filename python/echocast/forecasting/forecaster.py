"""Forecaster, from a table to a dated forecast with intervals."""

import contextlib
import os
import threading
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd

from echocast._base import checks, locks, rules
from echocast._base.checks import Array
from echocast._base.errors import NotTrainedError
from echocast._storage import archive
from echocast.forecasting import (
    backtests,
    figures,
    jobs,
    options,
    predictions,
    results,
)
from echocast.forecasting.backtests import Backtest
from echocast.forecasting.fitted import Fitted, remark_on
from echocast.forecasting.models.ensemble import best_members
from echocast.forecasting.options import Options
from echocast.forecasting.storage import saving
from echocast.forecasting.tables import files, ids, panel, reading
from echocast.forecasting.tables.columns import Columns, as_names
from echocast.forecasting.tables.reading import Absent, Reading
from echocast.forecasting.tables.roles import Roles
from echocast.forecasting.tables.tracks import Track
from echocast.forecasting.training import Trainer, Work
from echocast.forecasting.updating import updates
from echocast.forecasting.updating.updates import Update
from echocast.forecasting.windows import Schedule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Table: TypeAlias = Any  # of pandas, Polars or Arrow
Names = Hashable | Iterable[Hashable]
Levels = float | Iterable[float] | None
# Pickles name these by their public place, so that they can move.
Backtest.__module__ = Columns.__module__ = Update.__module__ = "echocast"
_ROLES = ("time", "target", "exog", "series", "past")


class Forecaster:
    """Forecasts the series of a table, each by an ensemble of small networks and smoothers.

    Tables are those of pandas, Polars or Arrow, and results are of the kind that was fitted.

    Threads can share one: those that change it take turns, and the others do not wait.

    Keyword Args:
        seed (0): Of the reservoirs.
        season: The seasonal periods in steps, such as 12 or [24, 168]; 1 for none. By default
            they follow from the frequency and the values.
        horizon: How far ahead you will forecast, if beyond about two of the shortest season.
            Networks are weighted, and intervals calibrated, on errors up to there.
        holidays: A country's code, such as "US" or "DE-BY", or your own dates as {"name": [dates]}.
            The effect of each, and of the days around it, is learned.
        pool (True): Let series learn from each other. False keeps each on its own.
        timezone: Such as "Europe/Berlin". Times with another zone are converted to it, and times
            with none are taken to be in it. The calendar always follows the local clock.
        dayfirst: Whether 01/02/2024 is in February, where the dates themselves do not show it.
        decimal: The decimal mark of numbers that are text, where they do not show it.
        n_threads (one for each core): It never changes a result.
    """

    __slots__ = ("__weakref__", "_fitted", "_last_update", "_options", "_source", "_turn")
    _fitted: Fitted | None
    _source: locks.Version | None  # the file that it was loaded from
    _turn: threading.Lock
    _last_update: Update | None

    def __init__(self, **keywords: object) -> None:
        self._start(Options().changed(**keywords), None)

    def fit(
        self,
        data: Table,
        time: Names = None,
        target: Names = None,
        exog: Names = None,
        series: Names = None,
        season: float | Iterable[float] | None = None,
        executor: jobs.Runner | None = None,
        absent: Absent | None = None,
        past: Names = None,
    ) -> Self:
        """Learn from a table afresh, and return the forecaster. If it fails, nothing changes.

        Args:
            data: Rows in any order. Missing values are gaps, and are bridged.
            time: The column or index of dates, of a counter, or its parts. By default found.
            target: One column or several. By default, every other column of numbers.
            exog: Columns known ahead: numbers, booleans or categories.
            series: The column, or columns, of ids; [] for none. By default they are found.
            season: In place of the constructor's.
            executor: A `concurrent.futures.Executor` for the series, in place of threads.
            absent: Whether a time with no row is a "zero" or a "gap". Unset, it is a gap, but
                counts that seem to have lost their zeros are an error.
            past: Columns that are known only up to now, such as the weather.
        """
        chosen = self._options if season is None else self._options.changed(season=season)
        roles = {"time": time, "target": target, "exog": exog, "series": series, "past": past}
        tracks, how = _read(data, roles, absent, chosen)
        results.require_room(chosen.horizon or 0, len(tracks), 0)
        trainer = Trainer(chosen, how.columns, executor)
        work = [Work(track, track.end, track.end) for track in tracks]
        trainer.learn_pools(work)
        models = {model.track.key: model for model in trainer.fit(work)}
        remark_on(list(models.values()), chosen, how.columns)
        with self._turn:
            self._fitted = Fitted(chosen, how, models, trainer.library, trainer.pools)
            self._source = self._last_update = None
        return self

    def predict(
        self,
        horizon: int,
        future: Table | None = None,
        level: Levels = (80, 95),
        quantiles: Levels = None,
    ) -> Table:
        """The next `horizon` steps of each series: [series], time, and each target with its bounds.

        Args:
            horizon: The number of steps.
            future: The covariates at those times, if the fit had any. Without a time column its
                rows are taken in order; without the series column they serve all series. By
                default they are the last rows given to `fit` or `update` that had no target.
            level: The percentages that the intervals are to cover; None for no intervals.
            quantiles: Shares such as [0.1, 0.975], which add the columns `_q10` and `_q97.5`.
        """
        fitted = self._require_fitted()
        asked = options.levels(level), options.quantiles(quantiles)
        table = predictions.forecast(fitted, list(fitted.series), horizon, future, *asked)
        return fitted.reading.kind.result(table)

    def sample(
        self, horizon: int, n_paths: int = 100, future: Table | None = None, seed: int | None = None
    ) -> Table:
        """Possible futures: [series], time, `path` and each target.

        At each step they follow the quantiles of `predict`, and along a path errors persist as the
        series' own have. So sums over a path have the right spread. Series are drawn independently.

        Args:
            horizon, future: As for `predict`.
            n_paths: For each series.
            seed: By default the forecaster's.
        """
        fitted = self._require_fitted()
        return fitted.reading.kind.result(predictions.paths(fitted, horizon, n_paths, future, seed))

    def fitted(self) -> Table:
        """The rows so far: [series], time, and each target's one-step prediction and `_actual`.

        The members were fitted to these rows, so they err less on them than on new ones.
        """
        fitted = self._require_fitted()
        return fitted.reading.kind.result(predictions.one_step(fitted))

    def update(
        self,
        new_rows: Table,
        revise: bool = False,
        append: bool = False,
        executor: jobs.Runner | None = None,
    ) -> Self:
        """Take in rows of any series, read as the fit read its own. All or none are taken.

        Rows that the model has already change nothing, late ones fill their gaps, and a new series
        is fitted. Only the latest 60 rows or two seasons can change.

        Args:
            revise: Take another value for a known time as a correction, and not as an error.
            append: Take rows as new even if they come after a long pause, or have no times and
                equal earlier ones.
            executor: As for `fit`.
        """
        revise, append = checks.flag("revise", revise), checks.flag("append", append)
        with self._turn:
            self._fitted, self._last_update = updates.take(
                self._require_fitted(), new_rows, revise, append, executor
            )
        return self

    @classmethod
    @contextlib.contextmanager
    def updating(cls, path: str | os.PathLike[str]) -> Iterator["Forecaster"]:
        """Load a file, and save it at the end of the block if it has changed. Others wait."""
        with locks.locked(path):
            model = load_forecaster(path)
            before = model._fitted
            yield model
            if model._fitted is not before:
                model.save(path)

    def backtest(
        self,
        data: Table,
        horizon: int,
        windows: int = 5,
        step: int | None = None,
        level: Levels = (80, 95),
        refit: bool = True,
        executor: jobs.Runner | None = None,
        **roles: Any,
    ) -> Backtest:
        """Forecast the end of the data from earlier origins. The forecaster does not change.

        Args:
            data, executor: As for `fit`. Covariates in `exog` count as known ahead.
            horizon, level: As for `predict`.
            windows: The number of origins. The last window ends with the data.
            step: Rows between origins; by default the horizon.
            refit: Fit afresh at each origin. False fits at the first, and updates to the others.
            **roles: `time`, `target`, `exog`, `past`, `series`, `season` and `absent`; by default
                the last fit's.
        """
        checks.known_keywords("backtest", roles, [*_ROLES, "season", "absent"])
        steps = options.steps_ahead("horizon", horizon)
        schedule = Schedule(
            steps,
            rules.count("windows", windows),
            steps if step is None else rules.count("step", step),
            checks.flag("refit", refit),
            options.levels(level),
        )
        fitted = self._fitted
        chosen = fitted.options if fitted else self._options
        if (season := roles.pop("season", None)) is not None:
            chosen = chosen.changed(season=season)
        absent = roles.pop("absent", fitted.reading.absent if fitted else None)
        usual = _roles_of(fitted.reading) if fitted else {}
        tracks, how = _read(data, usual | roles, absent, chosen)
        return backtests.run(tracks, how, chosen, schedule, executor)

    def plot(
        self,
        horizon: int,
        future: Table | None = None,
        level: Levels = (80, 95),
        series: object = None,
    ) -> "Figure":
        """A figure of the latest rows and the forecast with its bands.

        It shows the first six series and targets, or those of the id given as `series`.
        """
        fitted, levels, panels = self._require_fitted(), options.levels(level), []
        columns = fitted.reading.columns
        keys = list(fitted.series) if series is None else [ids.pick(series, fitted.series)]
        for key in keys[: max(figures.MOST_PANELS // len(columns.targets), 1)]:
            forecast, track = (
                predictions.forecast(fitted, [key], horizon, future, levels, ()),
                fitted.series[key].track,
            )
            latest = track.past[-max(4 * len(forecast), 48) :]
            times = track.timeline.at(np.arange(track.end - len(latest), track.end))
            for target, values in zip(columns.targets, latest.T, strict=True):
                panels.append((key, target, pd.Series(values, times), forecast))
        return figures.of_forecast(panels[: figures.MOST_PANELS], columns.time, levels)

    def summary(self) -> Table:
        """For each series and target: what the fit found, and its error out of sample (`mae`).

        `rows` counts the values, and `gaps` the steps between them that have none.
        """
        fitted = self._require_fitted()
        columns = fitted.reading.columns
        models, targets = list(fitted.series.values()), range(len(columns.targets))
        by_target = [fitted.engine.replayed(models, target) for target in targets]
        ensembles = [each for own in zip(*by_target, strict=True) for each in own]
        keys = [key for key in fitted.series for _ in targets]
        facts = {
            "target": list(columns.targets) * len(models),
            "frequency": [str(fitted.series[key].track.timeline) for key in keys],
            "seasons": [[season.lag for season in each.seasons] for each in ensembles],
            "rows": [each.rows - each.gaps for each in ensembles],
            "gaps": [each.gaps for each in ensembles],
            "outliers": [each.outliers for each in ensembles],
            "method": ["simple" if each.is_simple else "networks" for each in ensembles],
            "mae": [each.error for each in ensembles],
            "best": best_members(ensembles, fitted.library),
        }
        return fitted.reading.kind.result(results.beside_ids(columns, keys, pd.DataFrame(facts)))

    @property
    def columns(self) -> Columns:
        """The `time`, `targets`, `series`, `exog` and `past` of the last fit."""
        return self._require_fitted().reading.columns

    @property
    def gaps(self) -> int:
        """How many absent or missing values have been bridged."""
        return sum(model.gaps for model in self._require_fitted().series.values())

    @property
    def last_update(self) -> Update | None:
        """What the latest `update` did with its rows."""
        return self._last_update

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file at exactly `path`, for `echocast.load`.

        An updated model does not replace its own file if another program has changed that since.
        """
        files.refuse_table_name(path)
        with locks.locked(path), self._turn:
            source, found = self._source, locks.version_of(path)
            is_own = source is not None and found is not None and source.path == found.path
            if is_own and self._last_update and source != found:
                raise OSError(
                    f"{path} has changed since it was loaded, and saving would undo that. Update "
                    "it in a block `with Forecaster.updating(path) as model:`, which takes turns."
                )
            archive.write(path, self.__getstate__())
            if is_own:
                self._source = locks.version_of(path)

    def __setattr__(self, name: str, value: object) -> None:
        if type(self) is Forecaster and not name.startswith("_"):
            raise AttributeError(f"{name} cannot be assigned. Make a new Forecaster, and fit it.")
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        given = [
            f"{k}={checks.show(v)}"
            for k, v in vars(self._options).items()
            if v != getattr(Options, k)
        ]
        status = "not fitted"
        if fitted := self._fitted:
            targets = checks.show(list(self.columns.targets))
            status = f"{targets} in {len(fitted.series):,} series, {self.gaps:,} gap(s) bridged"
        return f"<Forecaster({', '.join(given)}), {status}>"

    def __getstate__(self) -> dict[str, Array]:
        return saving.to_arrays(self._options, self._fitted)

    def __setstate__(self, arrays: dict[str, Array]) -> None:
        self._start(*saving.from_arrays(arrays))

    @classmethod
    def _from_file(cls, arrays: dict[str, Array], version: locks.Version | None) -> Self:
        model = cls()
        model.__setstate__(arrays)
        model._source = version
        return model

    def _start(self, given: Options, fitted: Fitted | None) -> None:
        self._options, self._fitted = given, fitted
        locks.give_turn(self)
        self._source = self._last_update = None

    def _require_fitted(self) -> Fitted:
        if (fitted := self._fitted) is None:
            raise NotTrainedError("This forecaster is not fitted yet. Call fit(data) first.")
        return fitted


def load_forecaster(path: str | os.PathLike[str]) -> Forecaster:
    version = locks.version_of(path)
    with archive.opened(path) as arrays:
        if (kind := archive.header_of(arrays)["kind"]) == "Forecaster":
            return Forecaster._from_file(arrays, version)
    raise ValueError(f"{path} holds a {kind}. Give the file of a Forecaster.")


def _read(
    data: object, roles: dict[str, Names], absent: Absent | None, chosen: Options
) -> tuple[list[Track], Reading]:
    if absent is not None:
        checks.choice("absent", absent, ["zero", "gap"])
    asked = Roles(*(as_names(role, roles.get(role)) for role in _ROLES))
    tracks, how = panel.first_tracks(*reading.read_first(data, asked, absent, chosen.hints))
    if chosen.holidays and tracks[0].timeline.kind == "counter":
        raise ValueError(
            f"holidays={checks.show(chosen.holidays)} needs dates, but the rows are only counted. "
            "Give a column of dates as the time, or leave holidays out."
        )
    return tracks, how


def _roles_of(how: Reading) -> dict[str, Names]:
    columns = how.columns
    return {
        "time": columns.times,
        "target": columns.targets,
        "exog": columns.covariates,
        "series": columns.series or None,
        "past": columns.past_covariates,
    }
