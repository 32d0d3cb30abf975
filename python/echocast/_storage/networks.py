"""The saved form of a network: a JSON header and plain arrays. See docs/saving.md."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._engine.model import (
    Evaluation,
    Hyperparameters,
    Model,
    Position,
    Report,
    SearchRecord,
    Weights,
    assumed_extent,
)
from echocast._engine.series import Names, Shape
from echocast._engine.state import checked_rows_needed
from echocast._esn.settings import Settings
from echocast._fit import settling
from echocast._storage import archive, initializers
from echocast._storage.archive import put_matrix, take, take_matrix

FORMAT_VERSION = 3

Header = dict[str, Any]
Described = tuple[Header, dict[str, Array]]


def packed(header: Header, arrays: Mapping[str, Array]) -> dict[str, Array]:
    text = json.dumps(header, allow_nan=False)
    return {"format_version": np.array(FORMAT_VERSION), "header": np.array(text), **arrays}


def header_of(arrays: Mapping[str, Array]) -> Header:
    if (version := _version(arrays)) > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade echocast"
        )
    return dict(json.loads(str(archive.entry(arrays, "header"))))


def _version(arrays: Mapping[str, Array]) -> int:
    return rules.count("format_version", archive.entry(arrays, "format_version")[()])


def to_arrays(settings: Settings, model: Model | None) -> dict[str, Array]:
    return packed(*describe_network(settings, model))


def from_arrays(arrays: Mapping[str, Array]) -> tuple[Settings, Model | None]:
    header = header_of(arrays)
    if _version(arrays) == 1 and "hyperparameters" in header:
        columns = take(arrays, "Wout", None, None).shape[1]
        arrays = {**arrays, "extent": assumed_extent(take(arrays, "scaling", 2, None)[:, :columns])}
    return read_network(header, arrays)


def describe_network(settings: Settings, model: Model | None) -> Described:
    plain = {field.name: getattr(settings, field.name) for field in fields(settings)}
    plain["calibration"] = settings.calibration and settings.calibration.spec()
    plain["validation_metric"] = None  # it is code
    plain["metric_was_lost"] = settings.metric_was_lost or settings.validation_metric is not None
    header: dict[str, Any] = {"kind": "EchoStateNetwork", "settings": plain}
    arrays = initializers.describe(plain, settings, model)
    if model:
        weights, end = model.weights, model.end
        header |= {
            "hyperparameters": asdict(model.hyper),
            "report": model.report and asdict(model.report),
        }
        arrays |= put_matrix("W", weights.W)
        arrays |= {
            "Win": weights.Win,
            "Wout": model.Wout,
            "scaling": weights.scaling,
            "extent": weights.extent,
        }
        header["covariates"] = weights.exog_columns
        header["takes_rho"] = weights.takes_rho
        header["rows_to_settle"] = model.rows_to_settle
        header["names"] = model.names._asdict()
        header["search"] = model.search and asdict(model.search)
        if model.gains is not None:
            arrays["gains"] = model.gains
        if end:
            header["end_shape"] = asdict(end.shape)
            arrays |= {"end_states": end.states, "end_rows": end.rows}
            if end.rows_needed is not None:
                arrays["end_rows_needed"] = end.rows_needed
    return header, arrays


def read_network(header: Header, arrays: Mapping[str, Array]) -> tuple[Settings, Model | None]:
    plain = dict(header["settings"])
    recurrent, feedback = plain.pop("recurrent_initializer"), plain.pop("feedback_initializer")
    metric_was_lost = checks.flag("metric_was_lost", plain.pop("metric_was_lost", False))
    settings = Settings().changed(**plain)
    model = _read_model(arrays, header, settings) if "hyperparameters" in header else None
    return replace(
        settings,
        metric_was_lost=metric_was_lost,
        recurrent_initializer=initializers.read_recurrent(recurrent, arrays, settings, model),
        feedback_initializer=initializers.read_feedback(feedback, arrays, settings, model),
    ), model


def _read_model(arrays: Mapping[str, Array], header: Any, settings: Settings) -> Model:
    n, scaling = settings.N_units, take(arrays, "scaling", 2, None)
    Wout = take(arrays, "Wout", None, settings.N_dim)
    columns = checks.integer("The number of columns", Wout.shape[1], 1, scaling.shape[1])
    if not (scaling[1] > 0).all():
        raise ValueError("scaling holds a scale that is not positive")
    extent = take(arrays, "extent", 2, columns)
    if (extent[0] > extent[1]).any():
        raise ValueError("extent has a lowest value above the highest")
    parameters = len(settings.input_parameters or ())
    exog_columns = checks.integer(
        "The number of covariates", scaling.shape[1] - columns - parameters
    )
    if header.get("covariates", exog_columns) != exog_columns:  # older files do not say
        raise ValueError("scaling does not match its covariates and input_parameters")
    inputs = settings.inputs(columns, exog_columns)
    W, Win = take_matrix(arrays, "W", (n, n)), take(arrays, "Win", n, inputs + 1)
    weights = Weights(
        W,
        Win,
        settings.lags,
        settings.observed(columns),
        scaling,
        extent,
        parameters,
        settings.readout_input,
        settings.dtype,
        settings.sparse,
        checks.flag("takes_rho", header["takes_rho"]),
    )
    checks.shaped("Wout", Wout, (weights.features, columns))
    end = None
    if "end_shape" in header:
        states = checks.shaped(
            "end_states", archive.entry(arrays, "end_states"), (None, n), settings.dtype
        )
        rows = take(arrays, "end_rows", len(states), max(settings.lags), columns)
        shape = Shape(**rules.checked(Shape, dict(header["end_shape"])))
        if (len(states) > 1 and not shape.batched) or (columns > 1 and shape.flat):
            raise ValueError(f"end_shape {shape} does not match end_rows {rows.shape}")
        needed = None
        if "end_rows_needed" in arrays:
            needed = checked_rows_needed("end_rows_needed", arrays["end_rows_needed"], len(states))
        end = Position(states.astype(settings.dtype), rows, shape, needed)
    hyper = Hyperparameters(**rules.checked(Hyperparameters, dict(header["hyperparameters"])))
    report = header["report"] and Report(**rules.checked(Report, dict(header["report"])))
    gains = take(arrays, "gains", 3, n) if settings.calibration else None
    names = Names(**{key: tuple(map(str, value)) for key, value in dict(header["names"]).items()})
    model = Model(
        weights, hyper, Wout, end, report or None, gains, names, _read_search(header["search"])
    )
    # Either way compiles the kernel, so weights that cannot run are refused now.
    if "rows_to_settle" not in header:  # before format 3
        return settling.measured(model, settings.N_wash, settings.threads)
    return model.with_notes(rows_to_settle=rules.count("rows_to_settle", header["rows_to_settle"]))


def _read_search(saved: Any) -> SearchRecord | None:
    if saved is None:
        return None
    names = [str(name) for name in saved["names"]]
    evaluations = [Evaluation(**rules.checked(Evaluation, dict(e))) for e in saved["evaluations"]]
    if {len(evaluation.values) for evaluation in evaluations} != {len(names)}:
        raise ValueError(f"its search record does not match the names {names}")
    scores = {
        int(seed): checks.number("score", v) for seed, v in dict(saved["seed_scores"]).items()
    }
    return SearchRecord(
        names, evaluations, checks.integer("seed", saved["seed"], high=2**129), scores
    )
