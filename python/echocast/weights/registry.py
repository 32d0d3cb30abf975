"""The named builders of weight matrices: ours and the users'."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsIndex, TypeVar, cast

import numpy as np

from echocast._base import checks, rules
from echocast.weights.edges import require_room
from echocast.weights.matrices import Matrix, entries, in_public_form

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Builder:
    """A function of the matrix's size, with what is known about the matrices that it returns."""

    name: str
    function: Callable[..., Any]
    prescaled: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The spectral radius from the size and the parameters, or None where it must be measured.
    radius: Callable[..., float | None] | None = None
    # For our own builders: `function` before its result is cast, or expanded from its factors.
    draw: Callable[..., Matrix] | None = None

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (_built_in_of, (self.function,)) if self.draw else super().__reduce_ex__(protocol)


@dataclass(frozen=True)
class Registry:
    argument: str
    axes: int
    builders: dict[str, Builder] = field(default_factory=dict)

    def find(self, name: str, argument: str | None = None) -> Builder:
        return self.builders[checks.choice(argument or self.argument, name, self.builders)]

    def add(self, builder: Builder) -> None:
        if builder.name in self.builders:
            raise ValueError(
                f"The {self.argument} {builder.name!r} is already registered. Choose another name."
            )
        self.builders[builder.name] = builder

    def built_in(
        self, *, prescaled: bool = False, radius: Callable[..., float | None] | None = None
    ) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Turn `name_suffix(sizes, [rng], parameters)` into a registered public function.

        That takes `seed` and `dtype` in place of `rng`, and checks every argument.
        """

        def register(recipe: Callable[..., Any]) -> Callable[..., Any]:
            signature = _public_signature(recipe)
            draw = _checked(recipe, signature, self.axes)

            @functools.wraps(recipe)
            def public(*args: Any, dtype: Any = "float64", **kwargs: Any) -> Any:
                dtype = checks.precision("dtype", dtype)
                matrix = in_public_form(draw(*args, **kwargs))
                checks.finite(recipe.__name__, entries(matrix), float(np.finfo(dtype).max))
                return matrix.astype(dtype, copy=False)

            public.__signature__ = signature  # type: ignore[attr-defined]
            own = list(signature.parameters.values())[self.axes : -2]
            defaults = {parameter.name: parameter.default for parameter in own}
            name = recipe.__name__.rpartition("_")[0]
            self.add(Builder(name, public, prescaled, defaults, radius, draw))
            return public

        return register

    def registrar(
        self, name: str, prescaled: bool, defaults: Mapping[str, Any]
    ) -> Callable[[Function], Function]:
        if not isinstance(name, str):
            raise TypeError(
                f"name must be text, got {checks.show(name)}. Write @register...('name')."
            )
        prescaled = checks.flag("prescaled", prescaled)

        def register(function: Function) -> Function:
            if not callable(function):
                raise TypeError(
                    f"{name!r} can only name a function, got {checks.show(function)}. "
                    "Pass a matrix as the initializer itself."
                )
            self.add(Builder(name, function, prescaled, defaults))
            return function

        return register

    def builder_of(self, function: Any) -> Builder:
        """A registered function keeps what is known about it."""
        for builder in self.builders.values():
            if builder.function is function:
                return builder
        return Builder(getattr(function, "__name__", type(function).__name__), function)


RECURRENT = Registry("recurrent_initializer", axes=1)
FEEDBACK = Registry("feedback_initializer", axes=2)


def register_recurrent_initializer(
    name: str, prescaled: bool = False, **defaults: Any
) -> Callable[[Function], Function]:
    """A decorator that names `function(n, **parameters)`, which returns a matrix or a graph.

    It gets `seed` and `dtype` if it takes them. `prescaled` says that it owns its scale.
    """
    return RECURRENT.registrar(name, prescaled, defaults)


def register_feedback_initializer(name: str, **defaults: Any) -> Callable[[Function], Function]:
    """A decorator that names `function(units, inputs, **parameters)`, which returns a matrix."""
    return FEEDBACK.registrar(name, False, defaults)


def catalogue() -> dict[str, dict[str, dict[str, Any]]]:
    """Under "recurrent" and "feedback": each name's summary, parameters and whether prescaled."""
    return {
        kind: {
            name: {
                "summary": (inspect.getdoc(builder.function) or "").partition("\n")[0],
                "parameters": dict(builder.defaults),
                "prescaled": builder.prescaled,
            }
            for name, builder in sorted(registry.builders.items())
        }
        for kind, registry in [("recurrent", RECURRENT), ("feedback", FEEDBACK)]
    }


def checked_parameters(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters and seed of one of our builders, as far as they do not depend on its size."""
    parameters = dict(given)
    if parameters.get("input_scaling", 1) is None:  # as resdag spells its default
        parameters["input_scaling"] = (
            inspect.signature(function).parameters["input_scaling"].default
        )
    if not isinstance(parameters.get("seed"), np.random.Generator):
        parameters["seed"] = rules.seed("seed", parameters.get("seed"))
    return rules.checked(function, parameters)


def _built_in_of(function: Any) -> Builder:
    return (FEEDBACK if function.__name__.endswith("_feedback") else RECURRENT).builder_of(function)


def _public_signature(recipe: Callable[..., Any]) -> inspect.Signature:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(recipe).parameters.items()
        if name != "rng"
    ]
    for name, default in ("seed", None), ("dtype", "float64"):
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
    return inspect.Signature(parameters)


def _checked(recipe: Any, signature: inspect.Signature, axes: int) -> Callable[..., Matrix]:
    is_random = "rng" in inspect.signature(recipe).parameters

    def draw(*args: Any, seed: Any = None, **kwargs: Any) -> Matrix:
        checks.known_keywords(recipe.__name__, kwargs, signature.parameters)
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{recipe.__name__}{signature} was called wrongly: {error}.") from None
        bound.apply_defaults()
        given = dict(list(bound.arguments.items())[:-2])
        arguments = checked_parameters(recipe, given | {"seed": seed})
        seed = arguments.pop("seed")
        for size in list(arguments)[:axes]:
            arguments[size] = rules.unit_count(size, arguments[size])
        if axes == 2:
            require_room(arguments["rows"] * arguments["columns"])
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = recipe(
                **arguments, **({"rng": np.random.default_rng(seed)} if is_random else {})
            )
            overflows = not np.isfinite(entries(matrix).sum())
        if overflows:
            raise ValueError(f"{recipe.__name__} overflows with {arguments}. Use smaller values.")
        if hasattr(matrix, "eliminate_zeros"):
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return cast(Matrix, matrix)

    return draw
