"""The saved form of a Forecaster."""

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from echocast._base import checks, records
from echocast._base.checks import Array
from echocast._storage import archive
from echocast._storage.archive import Header, require
from echocast._storage.pool import Pool
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.models import saving as ensembles
from echocast.forecasting.options import Options
from echocast.forecasting.series_model import SeriesModel
from echocast.forecasting.tables.columns import Columns
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.reading import Reading
from echocast.forecasting.tables.times import dates, time_parts
from echocast.forecasting.tables.times.timeline import DAY, MONTH_RULE, WEEK, Timeline
from echocast.forecasting.tables.tracks import Track


def to_arrays(options: Options, fitted: Fitted | None) -> dict[str, Array]:
    """Each series is a line of JSON of its own, as NumPy cannot hold one text for 100,000."""
    pool, lines = Pool(), io.BytesIO()
    header: Header = {"kind": "Forecaster", "options": asdict(options), "fit": None}
    if fitted:
        header["fit"] = {"options": asdict(fitted.options), "reading": asdict(fitted.reading)}
        for model in fitted.series.values():
            line = json.dumps(_describe_series(model, pool), allow_nan=False, separators=(",", ":"))
            lines.write(line.encode() + b"\n")
    return archive.packed(header, {"series": np.array(lines.getbuffer()), "numbers": pool.numbers})


def from_arrays(arrays: Mapping[str, Array]) -> tuple[Options, Fitted | None]:
    header = archive.header_of(arrays)
    options, fit = Options().changed(**header["options"]), header["fit"]
    if fit is None:
        require(not archive.entry(arrays, "numbers").size, "it has weights but no fit")
        return options, None
    pool = Pool(checks.real_array("numbers", archive.entry(arrays, "numbers")).ravel())
    if archive.version_of(arrays) < 3:
        reading = Reading(records.read(Columns, fit["columns"]), absent="gap")
        models = list(_from_version_2(fit["series"], reading, pool))
    else:
        reading = records.read(Reading, fit["reading"])
        lines = io.BytesIO(archive.entry(arrays, "series").tobytes())
        models = [_read_series(json.loads(line), reading, pool) for line in lines]
    fitted = Fitted(Options().changed(**fit["options"]), reading, {m.track.key: m for m in models})
    _check_fit(fitted, len(models))
    return options, fitted


def _check_fit(fitted: Fitted, count: int) -> None:
    reading, columns = fitted.reading, fitted.reading.columns
    labels = [*columns.series, columns.time, *columns.targets, *columns.covariates]
    require(len(set(labels)) == len(labels) and columns.targets, "its columns are not distinct")
    require(0 < count == len(fitted.series), "it has no series, or one twice")
    lengths = {len(key) for key in fitted.series}
    require(lengths == {len(columns.series)}, "its series do not match its columns")
    require(reading.time_format in (None, *dates.FORMATS), "its format of times is unknown")
    require(set(reading.time_kinds) <= set(time_parts.KINDS), "a part of its times is unknown")
    require(len(reading.time_kinds) in (0, len(columns.time_parts)), "its times do not match")
    lines = [model.track.timeline for model in fitted.series.values()]
    clocks = {(line.kind == "counter", line.zone) for line in lines}
    require(len(clocks) == 1, "its series keep different clocks")
    require(lines[0].kind == "counter" or not columns.numbered, "its rows are not counted")
    pd.Timestamp(0, tz=lines[0].zone)  # raises if the zone is unknown


def _describe_series(model: SeriesModel, pool: Pool) -> Header:
    track = model.track
    return {
        "key": track.key,
        "timeline": vars(track.timeline),
        "start": track.start,
        "end": track.end,
        "values": pool.put(track.values),
        "covariates": pool.put(track.covariates),
        "assumed": pool.put(np.flatnonzero(track.assumed)),
        "is_fit": model.is_fit,
        "checkpoints": [ensembles.describe(ensemble, pool) for ensemble in model.checkpoints],
    }


def _read_series(saved: Header, reading: Reading, pool: Pool) -> SeriesModel:
    timeline, columns = _read_timeline(saved["timeline"]), reading.columns
    values = pool.take(saved["values"], None, len(columns.targets), may_lack=True)
    covariates = pool.take(saved["covariates"], len(values), columns.width, may_lack=True)
    assumed = np.zeros(values.shape, bool)
    assumed.flat[pool.take(saved["assumed"], None).astype(int)] = True
    track = records.read(
        Track, saved, timeline=timeline, values=values, covariates=covariates, assumed=assumed
    )
    checkpoints = [
        ensembles.read(each, timeline, columns.width, pool) for each in saved["checkpoints"]
    ]
    return _checked(SeriesModel(track, checkpoints, checks.flag("is_fit", saved["is_fit"])))


def _from_version_2(
    series: list[tuple[object, list[Header]]], reading: Reading, pool: Pool
) -> Iterator[SeriesModel]:
    """It kept a series' latest 1,000 values, without their covariates, and could not replay."""
    rules_now, width = {"first weekday": "BMS", "last weekday": "BME"}, reading.columns.width
    for key, saved in series:
        require(len(saved) == len(reading.columns.targets), "its series do not match its columns")
        rule = saved[0]["timeline"]["rule"]
        timeline = _read_timeline(saved[0]["timeline"] | {"rule": rules_now.get(rule, rule)})
        checkpoints = [
            ensembles.read(ensembles.from_version_2(each, pool), timeline, width, pool)
            for each in saved
        ]
        latest = [pool.take(each["latest"], None, may_lack=True) for each in saved]
        rows, end = max(map(len, latest)), checkpoints[0].end
        values = np.column_stack([np.append([np.nan] * (rows - len(v)), v) for v in latest])
        unknown = np.full((rows, width), np.nan), np.zeros(values.shape, bool)
        track = Track(records.value(Key, "key", key), timeline, end - rows, end, values, *unknown)
        yield _checked(SeriesModel(track, checkpoints, is_fit=False))


def _checked(model: SeriesModel) -> SeriesModel:
    track, ends = model.track, {each.end for each in model.checkpoints}
    require(len(model.checkpoints) == track.values.shape[1], "a target has no model")
    is_ordered = len(ends) == 1 and 0 <= track.start < min(ends) <= track.end <= track.stop
    require(is_ordered and not (model.is_fit and track.start), "its rows do not match its model")
    require(all(map(track.timeline.reaches, (0, track.end))), "its times are out of range")
    return model


def _read_timeline(saved: Header) -> Timeline:
    line = records.read(Timeline, saved)
    is_valid = 0 < line.step < 2**62 and abs(line.anchor_at) < 2**40
    if line.kind == "months":
        is_valid = is_valid and MONTH_RULE.fullmatch(line.rule) is not None
    elif line.kind == "pattern":
        in_weeks = is_valid and DAY % line.step == len(line.rule) * line.step % WEEK == 0
        is_valid = in_weeks and set(line.rule) == {"0", "1"}
    require(is_valid and line.reaches(line.anchor_at), f"a timeline is not valid: {vars(line)}")
    return line
