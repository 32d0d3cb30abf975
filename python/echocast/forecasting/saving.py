"""The saved form of a Forecaster. Its thousands of small arrays share one entry of the file."""

import io
import itertools
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from echocast._base import checks, records, rules
from echocast._base.checks import Array
from echocast._base.rules import NonNegative, Whole
from echocast._engine.model import Hyperparameters, Model
from echocast._storage import archive, networks
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.models.blend import Blend
from echocast.forecasting.models.ensemble import Ensemble
from echocast.forecasting.models.inputs import Encoder
from echocast.forecasting.models.intervals import Spread
from echocast.forecasting.models.member import Member, weights_of
from echocast.forecasting.models.recipes import Recipe
from echocast.forecasting.models.transform import Transform
from echocast.forecasting.options import Options
from echocast.forecasting.series_model import SeriesModel
from echocast.forecasting.tables.columns import Columns
from echocast.forecasting.tables.ids import Key
from echocast.forecasting.tables.reading import LARGEST_VALUE, Reading
from echocast.forecasting.tables.times import dates, time_parts
from echocast.forecasting.tables.times.timeline import DAY, MONTH_RULE, WEEK, Timeline
from echocast.forecasting.tables.tracks import Track
from echocast.weights.matrices import csr_from_parts

Saved = dict[str, Any]

_PLAIN_FIELDS = ("unit", "non_negative", "end", "rows", "gaps", "outliers", "error", "is_simple")


class _Pool:
    """Stands in for each array with [offset, *shape]."""

    def __init__(self, numbers: Array | None = None) -> None:
        self.parts, self._size = [np.empty(0) if numbers is None else numbers], 0

    def put(self, array: Array) -> list[int]:
        self.parts.append(np.ravel(array))
        self._size += array.size
        return [self._size - array.size, *array.shape]

    def take(self, place: list[int], *shape: int | None, may_lack: bool = False) -> Array:
        """None in the shape is any length."""
        offset, *lengths = records.value(list[Whole], "An array's place", place)
        wanted = [have if want is None else want for have, want in zip(lengths, shape, strict=True)]
        if wanted != lengths:
            raise ValueError(f"an array has shape {lengths} where {shape} is needed")
        array = self.parts[0][offset : offset + math.prod(lengths)].reshape(lengths).copy()
        return checks.finite("An array", array, 1e3 * LARGEST_VALUE, allow_nan=may_lack)


def to_arrays(options: Options, fitted: Fitted | None) -> dict[str, Array]:
    """Each series is a line of JSON of its own, as NumPy cannot hold one text for 100,000."""
    pool, lines = _Pool(), io.BytesIO()
    header: networks.Header = {"kind": "Forecaster", "options": asdict(options), "fit": None}
    if fitted:
        header["fit"] = {"options": asdict(fitted.options), "reading": asdict(fitted.reading)}
        for model in fitted.series.values():
            line = json.dumps(_describe_series(model, pool), allow_nan=False, separators=(",", ":"))
            lines.write(line.encode() + b"\n")
    numbers = np.concatenate(pool.parts, dtype=float)
    return networks.packed(header, {"series": np.array(lines.getbuffer()), "numbers": numbers})


def from_arrays(arrays: Mapping[str, Array]) -> tuple[Options, Fitted | None]:
    header = networks.header_of(arrays)
    options, fit = Options().changed(**header["options"]), header["fit"]
    if fit is None:
        _require(not archive.entry(arrays, "numbers").size, "it has weights but no fit")
        return options, None
    pool = _Pool(checks.real_array("numbers", archive.entry(arrays, "numbers")).ravel())
    if arrays["format_version"] < 3:
        reading = Reading(records.read(Columns, fit["columns"]))
        models = list(_from_version_2(fit["series"], reading, pool))
    else:
        reading = records.read(Reading, fit["reading"])
        lines = io.BytesIO(archive.entry(arrays, "series").tobytes())
        models = [_read_series(json.loads(line), reading, pool) for line in lines]
    fitted = Fitted(Options().changed(**fit["options"]), reading, {m.track.key: m for m in models})
    _check_fit(fitted, len(models))
    return options, fitted


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check_fit(fitted: Fitted, count: int) -> None:
    reading, columns = fitted.reading, fitted.reading.columns
    labels = [*columns.series, columns.time, *columns.targets, *columns.covariates]
    _require(len(set(labels)) == len(labels) and columns.targets, "its columns are not distinct")
    _require(0 < count == len(fitted.series), "it has no series, or one twice")
    lengths = {len(key) for key in fitted.series}
    _require(lengths == {len(columns.series)}, "its series do not match its columns")
    _require(reading.time_format in (None, *dates.FORMATS), "its format of times is unknown")
    _require(set(reading.time_kinds) <= set(time_parts.KINDS), "a part of its times is unknown")
    _require(len(reading.time_kinds) in (0, len(columns.time_parts)), "its times do not match")
    lines = [model.track.timeline for model in fitted.series.values()]
    clocks = {(line.kind == "counter", line.zone) for line in lines}
    _require(len(clocks) == 1, "its series keep different clocks")
    _require(lines[0].kind == "counter" or not columns.numbered, "its rows are not counted")
    pd.Timestamp(0, tz=lines[0].zone)  # raises if the zone is unknown


def _describe_series(model: SeriesModel, pool: _Pool) -> Saved:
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
        "checkpoints": [_describe(ensemble, pool) for ensemble in model.checkpoints],
    }


def _read_series(saved: Saved, reading: Reading, pool: _Pool) -> SeriesModel:
    timeline, columns = _read_timeline(saved["timeline"]), reading.columns
    values = pool.take(saved["values"], None, len(columns.targets), may_lack=True)
    covariates = pool.take(saved["covariates"], len(values), columns.width, may_lack=True)
    assumed = np.zeros(values.shape, bool)
    assumed.flat[pool.take(saved["assumed"], None).astype(int)] = True
    track = records.read(
        Track, saved, timeline=timeline, values=values, covariates=covariates, assumed=assumed
    )
    checkpoints = [_read(each, timeline, columns.width, pool) for each in saved["checkpoints"]]
    return _checked(SeriesModel(track, checkpoints, checks.flag("is_fit", saved["is_fit"])))


def _from_version_2(series: list[Any], reading: Reading, pool: _Pool) -> Iterator[SeriesModel]:
    """It kept a series' latest 1,000 values, without their covariates, and could not replay."""
    rules_now, width = {"first weekday": "BMS", "last weekday": "BME"}, reading.columns.width
    for key, saved in series:
        _require(len(saved) == len(reading.columns.targets), "its series do not match its columns")
        rule = saved[0]["timeline"]["rule"]
        timeline = _read_timeline(saved[0]["timeline"] | {"rule": rules_now.get(rule, rule)})
        checkpoints = [_read(each, timeline, width, pool) for each in saved]
        latest = [pool.take(each["latest"], None, may_lack=True) for each in saved]
        rows, end = max(map(len, latest)), checkpoints[0].end
        values = np.column_stack([np.append([np.nan] * (rows - len(v)), v) for v in latest])
        unknown = np.full((rows, width), np.nan), np.zeros(values.shape, bool)
        track = Track(records.value(Key, "key", key), timeline, end - rows, end, values, *unknown)
        yield _checked(SeriesModel(track, checkpoints, is_fit=False))


def _checked(model: SeriesModel) -> SeriesModel:
    track, ends = model.track, {each.end for each in model.checkpoints}
    _require(len(model.checkpoints) == track.values.shape[1], "a target has no model")
    is_ordered = len(ends) == 1 and 0 <= track.start < min(ends) <= track.end <= track.stop
    _require(is_ordered and not (model.is_fit and track.start), "its rows do not match its model")
    _require(all(map(track.timeline.reaches, (0, track.end))), "its times are out of range")
    return model


def _read_timeline(saved: Saved) -> Timeline:
    line = records.read(Timeline, saved)
    is_valid = 0 < line.step < 2**62 and abs(line.anchor_at) < 2**40
    if line.kind == "months":
        is_valid = is_valid and MONTH_RULE.fullmatch(line.rule) is not None
    elif line.kind == "pattern":
        in_weeks = is_valid and DAY % line.step == len(line.rule) * line.step % WEEK == 0
        is_valid = in_weeks and set(line.rule) == {"0", "1"}
    _require(is_valid and line.reaches(line.anchor_at), f"a timeline is not valid: {vars(line)}")
    return line


def _describe(ensemble: Ensemble, pool: _Pool) -> Saved:
    def put_all(record: Any) -> Saved:
        return {k: pool.put(v) if isinstance(v, np.ndarray) else v for k, v in vars(record).items()}

    groups = itertools.groupby(ensemble.members, lambda member: member.recipe)
    return {name: getattr(ensemble, name) for name in _PLAIN_FIELDS} | {
        "seasons": ensemble.seasons,
        "encoder": put_all(ensemble.encoder),
        "spread": put_all(ensemble.spread),
        "blend": put_all(ensemble.blend),
        "recipes": [_describe_members(list(members), pool) for _, members in groups],
    }


def _describe_members(members: list[Member], pool: _Pool) -> Saved:
    """Those of one recipe, which differ only in their readouts and states."""
    first, states = members[0], [member.stream.state for member in members]
    weights, transform = first.model.weights, first.transform
    arrays = {part: getattr(weights.W, part) for part in archive.CSR_PARTS} | {
        "Win": weights.Win,
        "scaling": weights.scaling,
        "extent": weights.extent,
        "Wout": np.array([member.model.Wout for member in members]),
        "recent": np.array([member.recent for member in members]),
        "reservoir": np.array([state.reservoir for state in states]),
        "window": np.array([state.window for state in states]),
    }
    return {name: pool.put(array) for name, array in arrays.items()} | {
        "recipe": vars(first.recipe),
        "hyperparameters": vars(first.model.hyper),
        "log": [transform.log_shift, transform.floor],
        "profiles": [[at, pool.put(shape)] for at, shape in transform.profiles.items()],
        "bounds": first.bounds,
    }


def _read(saved: Saved, timeline: Timeline, width: int, pool: _Pool) -> Ensemble:
    """`width` is the number of the covariates' columns."""
    members = [member for group in saved["recipes"] for member in _read_members(group, pool)]
    count = rules.count("The number of members", len(members))
    weights = {
        name: pool.take(saved["blend"][name], count) for name in ("prior", "usual", "recent")
    }
    errors = {name: pool.take(saved["spread"][name], None) for name in ("sizes", "quantiles")}
    _require(min(weights["prior"].min(), weights["usual"].min()) > 0, "a weight is not positive")
    _require(errors["sizes"].min() >= 0 and len(errors["quantiles"]) == 101, "errors are not valid")
    ensemble = records.read(
        Ensemble,
        saved,
        timeline=timeline,
        encoder=_read_encoder(saved["encoder"], width, pool),
        members=members,
        blend=records.read(Blend, saved["blend"], **weights),
        spread=records.read(Spread, saved["spread"], **errors),
    )
    _require(ensemble.unit <= LARGEST_VALUE and ensemble.gaps < ensemble.rows, "a count is wrong")
    _require(not members[0].recipe.log, "its first member is not the plain smoother")
    _require(timeline.reaches(ensemble.end), "its times are out of range")
    inputs = ensemble.inputs(np.empty((0, width)), is_final=True)[0]
    for member in members:
        exog = member.exog(inputs)
        columns = 0 if exog is None else exog.shape[1]
        _require(columns == member.model.weights.exog_columns, "a network's inputs do not match")
        _require(
            max(member.transform.profiles, default=-1) < len(ensemble.seasons), "no such season"
        )
    return ensemble


def _read_encoder(saved: Saved, width: int, pool: _Pool) -> Encoder:
    used = pool.take(saved["used"], None).astype(int)
    scaling = pool.take(saved["scaling"], 2, len(used))
    _require(set(used) <= set(range(width)) and (scaling[1] > 0).all(), "a covariate is not valid")
    recent = pool.take(saved["recent"], max(saved["lags"]), len(used))
    return records.read(Encoder, saved, used=used, scaling=scaling, recent=recent)


def _read_members(saved: Saved, pool: _Pool) -> list[Member]:
    recipe = records.read(Recipe, saved["recipe"])
    places = records.value(list[tuple[Whole, list[Whole]]], "profiles", saved["profiles"])
    profiles = {at: pool.take(place, None) for at, place in places}
    log_shift, floor = records.value(tuple[NonNegative | None, NonNegative], "log", saved["log"])
    _require(all(map(len, profiles.values())), "a seasonal profile is empty")
    _require((log_shift is not None) == recipe.log, "a logarithm has no shift")
    transform = Transform(log_shift, floor, profiles, recipe.differences)
    scaling = pool.take(saved["scaling"], 2, None)
    Win = pool.take(saved["Win"], None, len(recipe.lags) + scaling.shape[1])
    data, indices, starts = (pool.take(saved[part], None) for part in archive.CSR_PARTS)
    W = csr_from_parts("W", (data, indices.astype(int), starts.astype(int)), (len(Win), len(Win)))
    weights = weights_of(recipe, W, Win, scaling, pool.take(saved["extent"], 2, 1))
    hyper = records.read(Hyperparameters, saved["hyperparameters"])
    readouts, kernel = pool.take(saved["Wout"], None, weights.features, 1), weights.compile(hyper)
    states = pool.take(saved["reservoir"], len(readouts), 1, weights.units)
    windows = pool.take(saved["window"], len(readouts), 1, max(recipe.lags), 1)
    recents = pool.take(saved["recent"], len(readouts), transform.memory)
    models = [Model(weights, hyper, Wout) for Wout in readouts]
    low, high = records.value(tuple[float, float], "bounds", saved["bounds"])
    _require(low < high and (scaling[1] > 0).all(), "a network's scale is not positive")
    _require(recipe.units or min(-low, high) >= 1e99, "a smoother has bounds")
    return [
        Member.standing(recipe, transform, model, kernel, state, window, recent, (low, high))
        for model, state, window, recent in zip(models, states, windows, recents, strict=True)
    ]
