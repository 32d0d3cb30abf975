"""`EchoStateNetwork.smooth`: a caller's series without its measurement noise."""

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine.delay_map import Segment
from echocast._engine.model import Model
from echocast._engine.series import LARGEST_VALUE, with_parameters
from echocast._esn import queries
from echocast._esn.arrays import by_name, read_series, require_aligned
from echocast._esn.settings import Settings
from echocast._fit import smoothing
from echocast._fit.denoising import segment_of


def smooth(
    model: Model, settings: Settings, data: object, exog: object, input_parameters: object
) -> Array | list[Array]:
    """With `upsample`, each set of rows that are a step apart is smoothed on its own."""
    input_map, stride = model.input_map, settings.upsample
    series = read_series("data", by_name(data, model.names.series), input_map.columns, None)
    given = settings.input_parameters if input_parameters is None else input_parameters
    parameters = queries.parameters_for(model, given, len(series))
    if covariates := queries.covariates_of(model, "exog", exog, len(series)):
        require_aligned("exog", covariates, series)

    segments = {}
    for at, rows in enumerate(series.segments):
        label = f"data[{at}]" if series.shape.batched else "data"
        checks.finite(label, rows, LARGEST_VALUE["float64"], allow_nan=True)
        known = covariates.stack([at]) if covariates else None
        known = with_parameters(known, parameters[[at]], len(rows))
        whole = segment_of(input_map, rows, None if known is None else known[0])
        checks.finite(f"{label}, in standard deviations,", whole.measured, 1e6, allow_nan=True)
        for phase in range(min(stride, len(rows))):
            segments[at, phase] = Segment(*(each[phase::stride] for each in whole))

    extent = input_map.standardised_extent
    smoother = model.smoother or smoothing.fit_map(
        list(segments.values()), extent, settings.seed, settings.threads
    )
    results = [np.empty(rows.shape) for rows in series.segments]
    for (at, phase), segment in segments.items():
        results[at][phase::stride] = input_map.restored(smoother.smoothed(segment, extent))
    if isinstance(series.segments, np.ndarray):
        return series.shape.restore(np.array(results))
    return [rows[:, 0] if series.shape.flat else rows for rows in results]
