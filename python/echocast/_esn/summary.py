"""What a network and its search report about themselves."""

from dataclasses import fields
from typing import Any

import numpy as np

from echocast._base import checks
from echocast._engine.model import Model, SearchRecord
from echocast._esn.settings import KEYWORDS, Settings


def of_network(settings: Settings, model: Model | None) -> str:
    """Its size, and the settings that differ from the defaults."""
    shown = [f"N_units={model.reservoir.units if model else settings.N_units}"]
    for field in fields(settings)[1:]:
        value = getattr(settings, field.name)
        if field.name in KEYWORDS and repr(value) != repr(field.default):
            text = repr(value) if field.name.endswith("initializer") else checks.show(value)
            shown.append(f"{field.name}={text}")
    status = f"trained on {model.input_map.columns} column(s)" if model else "untrained"
    if model and model.input_map.layout:
        status += f" in {model.input_map.patches} patch(es)"
    return f"<EchoStateNetwork({', '.join(shown)}), {status}>"


def of_training(settings: Settings, model: Model | None) -> str:
    if model is None:
        return "not trained"
    hyper, report = model.network.hyper, model.report
    origin = "taken over"
    if report:
        segments = f" in {report.segments} segments" if report.segments > 1 else ""
        origin = f"fitted to {report.rows:,} rows{segments} by {report.solver}"
    values = {
        "rho": hyper.rho if model.reservoir.takes_rho else None,
        "sigma_in": hyper.sigma_in,
        "tikh": hyper.tikh,
        "leak_rate": hyper.leak_rate if hyper.leak_rate != 1 else None,
        "noise": hyper.noise or None,
    }
    chosen = ", ".join(f"{name}={value:.4g}" for name, value in values.items() if value is not None)
    if not model.reservoir.units:
        chosen = chosen.partition(", ")[2]  # sigma_in scales nothing
    line = f"{model.reservoir.units} units, {origin} | {chosen}"
    if layout := model.input_map.layout:
        keywords = {
            name: value for name, value in layout.as_keywords().items() if value is not None
        }
        found = "" if settings.asks_for_patches else "neighbouring columns act locally, so "
        line += f" | {found}a field of {layout.patches} patch(es), each with those units: "
        line += ", ".join(f"{name}={value}" for name, value in keywords.items())
    elif (model.reservoir.units, model.washout) != (settings.N_units, settings.N_wash):
        line += f" | sized for short data, with N_wash={model.washout}"
    if model.rows_to_settle > model.washout + max(settings.lags):
        line += f" | settles in {model.rows_to_settle} steps, more than N_wash"
    if model.denoises and model.errors:
        line += f" | denoised, with noise up to {100 * model.errors.measurement.max():.2g}%"
    if search := model.search:
        line += f" | best of {len(search.evaluations)} evaluation(s)"
        if len(search.seed_scores) > 1:
            line += f" on seed {search.seed}, of {len(search.seed_scores)} seeds"
        if search.leak_rates:
            line += " | the search took a leak, as leak_rate=1 had clearly less skill"
        if not search.has_skill:
            line += " | no skill: it does not clearly beat both the mean and the last value"
    return line


def columns_of(search: SearchRecord) -> dict[str, list[float]]:
    """The values that each evaluation tried, under their labels."""
    evaluations = search.evaluations
    columns = {
        name.replace("sigma_in", "log10 sigma_in"): [each.values[at] for each in evaluations]
        for at, name in enumerate(search.names)
    }
    if search.leak_rates:
        columns["leak_rate"] = search.leak_rates
    if "noise" not in columns and len({each.noise for each in evaluations}) > 1:
        columns["noise"] = [each.noise for each in evaluations]
    return columns | {"tikh": [each.tikh for each in evaluations]}


def of_search(search: SearchRecord) -> str:
    """The table of evaluations."""
    columns = columns_of(search) | {"score": [each.score for each in search.evaluations]}
    lines = ["   #" + "".join(f"{label:>16}" for label in columns)]
    for at, evaluation in enumerate(search.evaluations):
        row = f"{at + 1:4}" + "".join(f"{values[at]:16.4g}" for values in columns.values())
        remarks = [evaluation.flaw, "<- chosen" if at == np.argmin(columns["score"]) else ""]
        lines.append("  ".join([row, *filter(None, remarks)]))
    return "\n".join(lines)


def as_bo_results(search: SearchRecord) -> dict[str, Any]:
    scores = np.array([evaluation.score for evaluation in search.evaluations])
    points = [list(evaluation.values) for evaluation in search.evaluations]
    results = {
        "hp_names": list(search.names),
        "x_iters": points,
        "func_vals": scores,
        "x": list(points[scores.argmin()]),
        "fun": float(scores.min()),
        "tikh_iters": [evaluation.tikh for evaluation in search.evaluations],
        "flaws": [evaluation.flaw for evaluation in search.evaluations],
        "noise_iters": [evaluation.noise for evaluation in search.evaluations],
    }
    if search.leak_rates:
        results["leak_rate_iters"] = list(search.leak_rates)
    return results
