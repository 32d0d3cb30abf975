"""A network in one line of text."""

from dataclasses import fields

from echocast import checks
from echocast.model import Model
from echocast.settings import Settings


def of_network(settings: Settings, model: Model | None) -> str:
    """Its size, and the settings that differ from the defaults."""
    shown = [f"N_units={settings.N_units}"]
    for field in fields(settings)[1:]:
        value = getattr(settings, field.name)
        if repr(value) != repr(field.default):
            text = repr(value) if field.name.endswith("initializer") else checks.show(value)
            shown.append(f"{field.name}={text}")
    status = f"trained on {model.weights.columns} column(s)" if model else "untrained"
    return f"<EchoStateNetwork({', '.join(shown)}), {status}>"


def of_training(settings: Settings, model: Model | None) -> str:
    if model is None:
        return "not trained"
    hyper, report = model.hyper, model.report
    origin = "taken over"
    if report:
        segments = f" in {report.segments} segments" * (report.segments > 1)
        origin = f"fitted to {report.rows:,} rows{segments} by {report.solver}"
    values = {
        "rho": hyper.rho if settings.recurrent_initializer.rescales else None,
        "sigma_in": hyper.sigma_in,
        "tikh": hyper.tikh,
        "leak_rate": hyper.leak_rate if hyper.leak_rate != 1 else None,
        "noise": hyper.noise or None,
    }
    chosen = ", ".join(f"{name}={value:.4g}" for name, value in values.items() if value is not None)
    return f"{settings.N_units} units, {origin} | {chosen}"
