"""Argument types that carry their own check, so that a signature states each rule once."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Annotated, Any

from echocast._base import checks

MAX_UNITS = 2_000_000
MAX_INPUTS = 20_000
MAX_STEPS = 10**18
MAX_REPEATS = 100_000

Check = Callable[[str, Any], Any]


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def is_list(value: object) -> bool:
    """Whether it is an iterable other than text, a 0-d array or a sparse matrix."""
    if isinstance(value, str | bytes) or hasattr(value, "toarray"):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0


def list_of(check: Check, most: int = MAX_INPUTS) -> Check:
    def check_list(name: str, value: Any) -> tuple[object, ...]:
        if not is_list(value):
            raise TypeError(f"{name} must be a list, got {checks.show(value)}.")
        items = tuple(check(f"Each of {name}", item) for item in itertools.islice(value, most + 1))
        if len(items) > most:
            raise ValueError(f"{name} must have at most {most:,} items, got {checks.show(value)}.")
        return items

    return check_list


count = partial(checks.integer, low=1)
non_negative = partial(checks.number, low=0)
positive = partial(checks.number, low=0, above=True)
fraction = partial(checks.number, low=0, high=1, above=True)
time_step = partial(checks.number, low=1e-30, high=1e30)
unit_count = partial(checks.integer, low=1, high=MAX_UNITS)
input_count = partial(checks.integer, low=1, high=MAX_INPUTS)
thread_count = optional(partial(checks.integer, low=1, high=1024))
seed = optional(partial(checks.integer, high=2**128 - 1))

Flag = Annotated[bool, checks.flag]
Whole = Annotated[int, checks.integer]
Count = Annotated[int, count]
Repeats = Annotated[int, partial(count, high=MAX_REPEATS)]
Real = Annotated[float, checks.number]
NonNegative = Annotated[float, non_negative]
Positive = Annotated[float, positive]
Fraction = Annotated[float, fraction]
Probability = Annotated[float, partial(checks.number, low=0, high=1)]


@functools.cache
def _rules_of(owner: Callable[..., object]) -> dict[str, Check]:
    hints = inspect.get_annotations(owner).items()
    return {name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")}


def checked(owner: Callable[..., object], values: Mapping[str, object]) -> dict[str, Any]:
    """`values`, each passed through the rule in its annotation on a function or class."""
    rules = _rules_of(owner)
    return {key: rules[key](key, value) if key in rules else value for key, value in values.items()}
