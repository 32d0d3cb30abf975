"""What a Forecaster holds after a fit."""

from dataclasses import dataclass

from echocast.forecasting.columns import Columns
from echocast.forecasting.ensemble import Ensemble
from echocast.forecasting.options import Options
from echocast.forecasting.panel import Key


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a fit has learned: for each series, an ensemble for each target."""

    options: Options
    columns: Columns
    series: dict[Key, list[Ensemble]]
