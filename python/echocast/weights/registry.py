"""The named builders of weight matrices: ours and the users'."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from echocast import checks, rules
from echocast.weights.matrices import Matrix


@dataclass(frozen=True)
class Builder:
    """A function of the matrix's size, with what is known about the matrices that it returns."""

    name: str
    function: Callable[..., Any]
    prescaled: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The spectral radius from the size and the parameters, or None where it must be measured.
    radius: Callable[..., float | None] | None = None
    built_in: bool = False


@dataclass(frozen=True)
class Registry:
    argument: str
    axes: int
    builders: dict[str, Builder] = field(default_factory=dict)

    def find(self, name: str) -> Builder:
        return self.builders[checks.choice(self.argument, name, self.builders)]

    def add(self, builder: Builder) -> None:
        if builder.name in self.builders:
            raise ValueError(
                f"The {self.argument} {builder.name!r} is already registered. Choose another name."
            )
        self.builders[builder.name] = builder

    def built_in(
        self, *, prescaled: bool = False, radius: Callable[..., float | None] | None = None
    ) -> Callable[[Callable[..., Matrix]], Callable[..., Matrix]]:
        """Turn `name_suffix(sizes, [rng], parameters)` into a registered public function.

        That takes `seed` and `dtype` in place of `rng`, and checks every argument.
        """

        def register(draw: Callable[..., Matrix]) -> Callable[..., Matrix]:
            name, public = draw.__name__.rpartition("_")[0], _public_function(draw, self.axes)
            defaults = {
                key: parameter.default
                for key, parameter in inspect.signature(draw).parameters.items()
                if parameter.default is not parameter.empty
            }
            self.add(Builder(name, public, prescaled, defaults, radius, built_in=True))
            return public

        return register


RECURRENT = Registry("recurrent_initializer", axes=1)
FEEDBACK = Registry("feedback_initializer", axes=2)


def _public_function(draw: Callable[..., Matrix], axes: int) -> Callable[..., Matrix]:
    inner = inspect.signature(draw)
    parameters = [parameter for key, parameter in inner.parameters.items() if key != "rng"]
    keywords = {"seed": None, "dtype": "float64"}
    parameters += [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default)
        for key, default in keywords.items()
    ]
    signature = inner.replace(parameters=parameters)

    @functools.wraps(draw)
    def public(*args: Any, **kwargs: Any) -> Matrix:
        checks.known_keywords(draw.__name__, kwargs, signature.parameters)
        arguments = {**keywords, **signature.bind(*args, **kwargs).arguments}
        seed, dtype = arguments.pop("seed"), checks.precision("dtype", arguments.pop("dtype"))
        arguments = rules.checked(draw, arguments)
        for size in list(signature.parameters)[:axes]:
            arguments[size] = rules.unit_count(size, arguments[size])
        if not isinstance(seed, np.random.Generator):
            seed = rules.seed("seed", seed)
        if "rng" in inner.parameters:
            arguments["rng"] = np.random.default_rng(seed)
        matrix: Any = draw(**arguments)
        return cast(Matrix, matrix.astype(dtype, copy=False))

    public.__signature__ = signature  # type: ignore[attr-defined]
    return public
