"""What a fit predicts, as tables: forecasts, sampled paths, and the rows that it has seen."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast.forecasting import future as plans
from echocast.forecasting import options, results
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.models.ensemble import Batch
from echocast.forecasting.models.tasks import Rows
from echocast.forecasting.tables.ids import Key

_SERIES_AT_ONCE = 4096  # bounds the memory for replayed models


def forecast(
    fitted: Fitted,
    keys: list[Key],
    horizon: int,
    future: object,
    levels: Sequence[float],
    quantiles: Sequence[float],
) -> pd.DataFrame:
    steps, columns = options.steps_ahead("horizon", horizon), fitted.reading.columns
    names = [results.bound_names(target, levels, quantiles) for target in columns.targets]
    results.require_room(steps, len(keys), len(names) * len(names[0]) + 2)
    times = _times_ahead(fitted, keys, steps)
    values = np.empty((len(names), len(names[0]), len(keys), steps))
    for part, target, batch in _batches(fitted, keys, steps, future):
        batch.forecast(values[target, :, part].transpose(1, 0, 2), levels, quantiles)
    every = [name for own in names for name in own]
    named: results.Named = list(zip(every, values.reshape(len(every), -1), strict=True))
    return results.table_of(columns, keys, times, named)


def paths(
    fitted: Fitted, horizon: int, n_paths: int, future: object, seed: int | None
) -> pd.DataFrame:
    steps, count = options.steps_ahead("horizon", horizon), rules.count("n_paths", n_paths)
    keys, columns = list(fitted.series), fitted.reading.columns
    results.require_room(steps, len(keys), len(columns.targets) + 3, count)
    times = _times_ahead(fitted, keys, steps).times
    seed = fitted.options.seed if seed is None else checks.integer("seed", seed, high=2**64)
    rng, values = (
        Purpose.ENSEMBLE.generator(seed),
        np.empty((len(columns.targets), len(keys), count, steps)),
    )
    for part, target, batch in _batches(fitted, keys, steps, future):
        values[target, part] = batch.sample(
            rng.standard_normal((len(keys[part]), count, steps + 1))
        )
    rows = np.broadcast_to(np.arange(len(times)).reshape(-1, 1, steps), values.shape[1:])
    numbers = np.tile(np.arange(count).repeat(steps), len(keys))
    named: results.Named = [(columns.spare("path"), numbers)]
    named += zip(columns.targets, values.reshape(len(values), -1), strict=True)
    blocks = results.Blocks(times[rows.ravel()], np.full(len(keys), count * steps))
    return results.table_of(columns, keys, blocks, named)


def one_step(fitted: Fitted) -> pd.DataFrame:
    engine, columns, models = fitted.engine, fitted.reading.columns, list(fitted.series.values())
    tracks, named = [model.track for model in models], results.Named()
    for target, label in enumerate(columns.targets):
        rows = [
            Rows(
                engine.calendar(track),
                track.start,
                track.covariates[: len(track.past)],
                track.past[:, target],
                model.wild_rows(target),
            )
            for model, track in zip(models, tracks, strict=True)
        ]
        predictions = engine.batch([model.checkpoints[target] for model in models], rows).one_step()
        named.append((label, np.concatenate(predictions)))
        named.append(
            (f"{label}_actual", np.concatenate([track.past[:, target] for track in tracks]))
        )
    spans = zip(*((track.timeline, track.start, len(track.past)) for track in tracks), strict=True)
    return results.table_of(columns, list(fitted.series), results.times_of(*spans), named)


def _times_ahead(fitted: Fitted, keys: list[Key], steps: int) -> results.Blocks:
    tracks = [fitted.series[key].track for key in keys]
    if not all(track.timeline.reaches(track.end + steps) for track in tracks):
        raise ValueError(
            f"horizon={steps:,} goes past the last time that can be written. Lower it."
        )
    return results.times_of(
        [track.timeline for track in tracks], [track.end for track in tracks], steps
    )


def _batches(
    fitted: Fitted, keys: list[Key], steps: int, future: object
) -> Iterator[tuple[slice, int, Batch]]:
    """For some of the series and one target: the ensembles, with the rows to forecast."""
    engine = fitted.engine
    known: Array = plans.covariates(fitted, future, keys, steps)
    for first in range(0, len(keys), _SERIES_AT_ONCE):
        part = slice(first, first + _SERIES_AT_ONCE)
        models = [fitted.series[key] for key in keys[part]]
        rows = [
            Rows(engine.calendar(model.track), model.track.end, ahead)
            for model, ahead in zip(models, known[part], strict=True)
        ]
        for target in range(len(fitted.reading.columns.targets)):
            yield part, target, engine.batch(engine.replayed(models, target), rows)
