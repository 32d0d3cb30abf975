"""The saved form of a Forecaster. Its thousands of small arrays share one entry of the file."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from echocast import archive, checks, rules, storage
from echocast.checks import Array
from echocast.forecasting.blend import Blend
from echocast.forecasting.columns import Columns
from echocast.forecasting.ensemble import Ensemble
from echocast.forecasting.fitted import Fitted
from echocast.forecasting.inputs import Encoder
from echocast.forecasting.intervals import Spread
from echocast.forecasting.member import Member, weights_of
from echocast.forecasting.options import Options
from echocast.forecasting.recipes import Recipe
from echocast.forecasting.seasons import Season
from echocast.forecasting.timeline import KINDS, Timeline
from echocast.forecasting.transform import Transform
from echocast.model import Hyperparameters, Model
from echocast.weights.matrices import csr_from_parts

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
        offset, *lengths = (checks.integer("An array's place", number) for number in place)
        if [want or have for have, want in zip(lengths, shape, strict=True)] != lengths:
            raise ValueError(f"an array has shape {lengths} where {shape} is needed")
        array = self.parts[0][offset : offset + math.prod(lengths)].reshape(lengths).copy()
        return checks.finite("An array", array, allow_nan=may_lack)


def to_arrays(options: Options, fitted: Fitted | None) -> dict[str, Array]:
    pool = _Pool()
    header: storage.Header = {"kind": "Forecaster", "options": asdict(options), "fit": None}
    if fitted:
        header["fit"] = {
            "options": asdict(fitted.options),
            "columns": asdict(fitted.columns),
            "series": [
                [key, [_describe(e, pool) for e in each]] for key, each in fitted.series.items()
            ],
        }
    return storage.packed(header, {"numbers": np.concatenate(pool.parts, dtype=float)})


def from_arrays(arrays: Mapping[str, Array]) -> tuple[Options, Fitted | None]:
    header = storage.header_of(arrays)
    options, fit = Options().changed(**header["options"]), header["fit"]
    if fit is None:
        return options, None
    pool = _Pool(checks.real_array("numbers", archive.entry(arrays, "numbers")).ravel())
    columns = Columns(**_with_tuples(fit["columns"]))
    series = {tuple(key): [_read(saved, pool) for saved in each] for key, each in fit["series"]}
    sizes = {(len(key), len(each)) for key, each in series.items()}
    if sizes != {(len(columns.series), len(columns.targets))}:
        raise ValueError("its series do not match its columns")
    return options, Fitted(Options().changed(**fit["options"]), columns, series)


def _describe(ensemble: Ensemble, pool: _Pool) -> dict[str, Any]:
    def put_all(record: Any) -> dict[str, Any]:
        return {k: pool.put(v) if isinstance(v, np.ndarray) else v for k, v in vars(record).items()}

    groups = itertools.groupby(ensemble.members, lambda member: member.recipe)
    return {name: getattr(ensemble, name) for name in _PLAIN_FIELDS} | {
        "timeline": asdict(ensemble.timeline),
        "seasons": ensemble.seasons,
        "encoder": put_all(ensemble.encoder),
        "spread": put_all(ensemble.spread),
        "blend": put_all(ensemble.blend),
        "latest": pool.put(ensemble.latest),
        "recipes": [_describe_members(list(members), pool) for _, members in groups],
    }


def _describe_members(members: list[Member], pool: _Pool) -> dict[str, Any]:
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


def _read(saved: dict[str, Any], pool: _Pool) -> Ensemble:
    timeline, encoder, spread = Timeline(**saved["timeline"]), saved["encoder"], saved["spread"]
    checks.choice("The timeline's kind", timeline.kind, KINDS)
    rules.count("The timeline's step", timeline.step)
    members = [member for group in saved["recipes"] for member in _read_members(group, pool)]
    blend, count = saved["blend"], rules.count("The number of members", len(members))
    used = pool.take(encoder["used"], None).astype(int)
    return Ensemble(
        timeline=timeline,
        seasons=[Season(rules.positive("A season", n), length) for n, length in saved["seasons"]],
        encoder=Encoder(
            used,
            pool.take(encoder["scaling"], 2, len(used)),
            tuple(encoder["lags"]),
            pool.take(encoder["recent"], max(encoder["lags"]), len(used)),
        ),
        members=members,
        blend=Blend(
            **blend | {k: pool.take(blend[k], count) for k in ("prior", "usual", "recent")}
        ),
        spread=Spread(**spread | {k: pool.take(spread[k], None) for k in ("sizes", "quantiles")}),
        latest=pool.take(saved["latest"], None, may_lack=True),
        **{name: saved[name] for name in _PLAIN_FIELDS},
    )


def _read_members(saved: dict[str, Any], pool: _Pool) -> list[Member]:
    recipe = Recipe(**_with_tuples(saved["recipe"]))
    profiles = {at: pool.take(place, None) for at, place in saved["profiles"]}
    transform = Transform(saved["log"][0], saved["log"][1], profiles, recipe.differences)
    scaling = pool.take(saved["scaling"], 2, None)
    Win = pool.take(saved["Win"], None, len(recipe.lags) + scaling.shape[1])
    data, indices, starts = (pool.take(saved[part], None) for part in archive.CSR_PARTS)
    W = csr_from_parts("W", (data, indices.astype(int), starts.astype(int)), (len(Win), len(Win)))
    weights = weights_of(recipe, W, Win, scaling, pool.take(saved["extent"], 2, 1))
    hyper = Hyperparameters(**rules.checked(Hyperparameters, saved["hyperparameters"]))
    readouts, kernel = pool.take(saved["Wout"], None, weights.features, 1), weights.compile(hyper)
    states = pool.take(saved["reservoir"], len(readouts), 1, weights.units)
    windows = pool.take(saved["window"], len(readouts), 1, max(recipe.lags), 1)
    recents = pool.take(saved["recent"], len(readouts), transform.memory)
    models, (low, high) = [Model(weights, hyper, Wout) for Wout in readouts], saved["bounds"]
    return [
        Member.standing(recipe, transform, model, kernel, state, window, recent, (low, high))
        for model, state, window, recent in zip(models, states, windows, recents, strict=True)
    ]


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
