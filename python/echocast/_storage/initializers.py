"""Initializers in a saved file: ours by name, and in place of a user's code the matrix it built."""

import json
from collections.abc import Iterable, Mapping

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.model import Model
from echocast._esn.settings import Settings
from echocast._storage.archive import Header, put_matrix, take, take_matrix
from echocast.weights.initializers import (
    FeedbackInitializer,
    Initializer,
    RecurrentInitializer,
    feedback_from,
    get_recurrent_initializer,
)
from echocast.weights.matrices import dense
from echocast.weights.registry import Builder


def describe(plain: Header, settings: Settings, model: Model | None) -> dict[str, Array]:
    """Put both initializers in `plain`, and return the matrices that the model does not hold."""
    recurrent, feedback = settings.recurrent_initializer, settings.feedback_initializer
    arrays: dict[str, Array] = {}
    described = plain["recurrent_initializer"] = _described(recurrent)
    if "options" in described:
        described["rescale"] = recurrent.rescale
    elif model:
        described["rescale"] = model.reservoir.takes_rho
    else:
        seed = Purpose.RECURRENT.seed(settings.seed)
        W, described["rescale"] = recurrent.build_scaled(settings.N_units, 1, seed, settings.dtype)
        arrays |= put_matrix("W", W)

    described = plain["feedback_initializer"] = _described(feedback)
    if "options" not in described and not model:
        if isinstance(feedback.source, Builder):
            raise ValueError(
                f"feedback_initializer={feedback!r} is code, which a file cannot hold, and its "
                "matrix depends on the data. Train the network first, or pickle it."
            )
        arrays["Win"] = dense(feedback.source)
    return arrays


def is_complete(settings: Settings) -> bool:
    """Whether the saved form keeps all the settings: none of them is the user's own code."""
    initializers = settings.recurrent_initializer, settings.feedback_initializer
    by_name = all("options" in _described(initializer) for initializer in initializers)
    return by_name and settings.validation_metric is None


def read_recurrent(
    described: Header, arrays: Mapping[str, Array], settings: Settings, model: Model | None
) -> RecurrentInitializer:
    if "options" in described:
        name = str(described["name"])
        return get_recurrent_initializer(name, described["rescale"], **described["options"])
    W = model.reservoir.W if model else take_matrix(arrays, "W", (settings.N_units,) * 2)
    has_unit_radius = checks.flag("rescale", described["rescale"])
    return RecurrentInitializer(
        W, {}, _code_name(described), has_unit_radius, known_radius=1 if has_unit_radius else None
    )


def read_feedback(
    described: Header, arrays: Mapping[str, Array], settings: Settings, model: Model | None
) -> FeedbackInitializer:
    if "options" in described:
        return feedback_from((str(described["name"]), described["options"]))
    Win = model.reservoir.Win[:, :-1] if model else take(arrays, "Win", None, None)
    return FeedbackInitializer(Win, {}, _code_name(described))


def _described(initializer: Initializer) -> Header:
    """It has "options" if it can be built again from its name."""
    if isinstance(initializer.source, Builder) and initializer.source.draw:
        try:
            options = json.dumps(initializer.options, allow_nan=False, default=_as_plain)
        except (TypeError, ValueError):  # a generator, complex numbers
            return {"name": initializer.name}
        return {"name": initializer.name, "options": json.loads(options)}
    return {"name": initializer.name}


def _as_plain(value: Iterable[object]) -> object:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _code_name(described: Header) -> str | None:
    return None if described["name"] == "matrix" else str(described["name"])
