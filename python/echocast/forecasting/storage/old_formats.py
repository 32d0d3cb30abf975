"""Opens the forecasters of formats 2 and 3, which described each series in JSON."""

import io
import json
from collections.abc import Mapping

import numpy as np

from echocast._base import checks, records
from echocast._base.checks import Array
from echocast._storage import archive
from echocast._storage.archive import Header, require
from echocast._storage.pool import Pool as Numbers
from echocast.forecasting.models.networks import Library
from echocast.forecasting.series_model import SeriesModel
from echocast.forecasting.storage import old_ensembles, shared
from echocast.forecasting.tables.columns import Columns
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.reading import Reading
from echocast.forecasting.tables.tracks import Track

_RULES_NOW = {"first weekday": "BMS", "last weekday": "BME"}


def read(
    fit: Header, arrays: Mapping[str, Array], numbers: Numbers
) -> tuple[Reading, list[SeriesModel], Library]:
    if archive.version_of(arrays) < 3:
        reading = Reading(records.read(Columns, fit["columns"], past=()), absent="gap")
        ensembles = old_ensembles.Converter(numbers, reading.columns.width)
        models = [_from_version_2(key, each, ensembles, numbers) for key, each in fit["series"]]
    else:
        columns = records.read(Columns, fit["reading"]["columns"], past=())
        reading = records.read(Reading, fit["reading"], columns=columns)
        ensembles = old_ensembles.Converter(numbers, columns.width)
        lines = io.BytesIO(archive.entry(arrays, "series").tobytes())
        models = [_from_version_3(json.loads(line), ensembles, numbers) for line in lines]
    return reading, models, ensembles.library


def _from_version_3(
    saved: Header, ensembles: old_ensembles.Converter, numbers: Numbers
) -> SeriesModel:
    checkpoints = [ensembles.convert(each) for each in saved["checkpoints"]]
    values = numbers.take(saved["values"], None, len(checkpoints), may_lack=True)
    covariates = numbers.take(saved["covariates"], len(values), ensembles.width, may_lack=True)
    assumed = np.zeros(values.shape, bool)
    assumed.flat[numbers.take(saved["assumed"], None).astype(int)] = True
    arrays = {"values": values, "covariates": covariates, "assumed": assumed}
    track = records.read(Track, saved, timeline=shared.read_timeline(saved["timeline"]), **arrays)
    fitted_end = checkpoints[0].end if checks.flag("is_fit", saved["is_fit"]) else 0
    return SeriesModel(track, checkpoints, fitted_end, 0)


def _from_version_2(
    key: object, saved: list[Header], ensembles: old_ensembles.Converter, numbers: Numbers
) -> SeriesModel:
    """It kept a series' latest 1,000 values, without their covariates, and could not replay."""
    require(saved, "a target has no model")
    rule = saved[0]["timeline"]["rule"]
    timeline = shared.read_timeline(saved[0]["timeline"] | {"rule": _RULES_NOW.get(rule, rule)})
    checkpoints = [ensembles.convert(old_ensembles.as_version_3(each, numbers)) for each in saved]
    latest = [numbers.take(each["latest"], None, may_lack=True) for each in saved]
    rows, end = max(map(len, latest)), checkpoints[0].end
    values = np.column_stack([np.append([np.nan] * (rows - len(v)), v) for v in latest])
    unknown = np.full((rows, ensembles.width), np.nan), np.zeros(values.shape, bool)
    track = Track(records.value(Key, "key", key), timeline, end - rows, end, values, *unknown)
    return SeriesModel(track, checkpoints, 0, 0)
