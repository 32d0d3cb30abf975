"""What a Forecaster holds after a fit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from echocast._base import checks
from echocast.forecasting.models.networks import Library
from echocast.forecasting.options import Options
from echocast.forecasting.series_model import Engine, SeriesModel
from echocast.forecasting.tables import ids, reading
from echocast.forecasting.tables.columns import Columns
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.reading import Reading, Rows
from echocast.forecasting.tables.times.timeline import Timeline
from echocast.forecasting.training import Pools

_ROWS_FOR_PAST = 40


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a fit has learned: how to read the table, and a model for each series."""

    options: Options
    reading: Reading
    series: dict[Key, SeriesModel]
    library: Library  # the weights that the series' networks share
    pools: Pools

    @property
    def engine(self) -> Engine:
        return Engine(self.library, self.options.calendar_holidays, self.options.threads)

    @property
    def timeline(self) -> Timeline:
        """Of the first series. All have its zone, and all or none are counters."""
        return next(iter(self.series.values())).track.timeline

    def read(self, table: pd.DataFrame, how: Reading) -> list[Rows]:
        track = next(iter(self.series.values())).track
        span = track.timeline.at(np.linspace(track.start, track.end - 1, 25).astype(int))
        return reading.read_later(table, how, self.options.hints, span)

    def in_zone(self, zone: str | None) -> "Fitted":
        """For one that has the offsets of its own at all the times so far."""
        if zone == self.timeline.zone:
            return self
        series = {
            key: model.on(replace(model.track, timeline=replace(model.track.timeline, zone=zone)))
            for key, model in self.series.items()
        }
        return replace(self, series=series)


def remark_on(models: list[SeriesModel], options: Options, columns: Columns) -> None:
    """Warn of what the fit of these series could not do as usual, or as it was asked to."""

    def warn(remark: str, keys: list[Key]) -> None:
        if keys:
            checks.warn(f"{ids.subject(list(dict.fromkeys(keys)))}: {remark}")

    fits = [(model.track.key, each) for model in models for each in model.checkpoints]
    warn(
        "too short for a network, so it gets a simple forecast.",
        [key for key, fit in fits if fit.is_simple],
    )
    warn(
        "a value far beyond all the others is left out of the fit, as a gap is.",
        [key for key, fit in fits if fit.outliers],
    )
    for period in options.season or ():
        reason = f"it needs more than {period + 1:,.0f} rows" if period >= 2 else "it is under 2"
        unused = [key for key, fit in fits if round(period) not in [s.lag for s in fit.seasons]]
        if period != 1:
            warn(f"season={period:g} has no effect, as {reason}.", unused)
    if columns.past:
        warn(
            f"past has little or no effect, as it needs about {_ROWS_FOR_PAST} rows.",
            [key for key, fit in fits if not fit.is_simple and fit.rows < _ROWS_FOR_PAST],
        )
    if horizon := options.horizon:
        warn(
            f"errors cannot be measured as far as horizon={horizon:,}, as that needs "
            f"{2 * horizon:,} rows. The intervals out there are extrapolated.",
            [key for key, fit in fits if not fit.is_simple and fit.rows < 2 * horizon],
        )
