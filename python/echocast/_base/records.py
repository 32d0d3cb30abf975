"""Reads dataclasses back from JSON, checking each field against its annotation."""

import dataclasses
import functools
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from echocast._base import checks
from echocast._base.rules import Check

Record = TypeVar("Record")


def read(kind: type[Record], saved: object, **given: object) -> Record:
    """`given` are fields that the caller has read itself, such as arrays."""
    if not isinstance(saved, Mapping):
        raise TypeError(f"{kind.__name__} must be a record, got {checks.show(saved)}.")
    fields = {
        name: _check_for(hint)(name, saved[name])
        for name, hint in _hints(typing.cast(type, kind)).items()
        if name not in given
    }
    return kind(**fields, **given)


def value(hint: object, name: str, saved: object) -> Any:
    return _check_for(hint)(name, saved)


@functools.cache
def _hints(kind: type) -> dict[str, object]:
    return typing.get_type_hints(kind, include_extras=True)


@functools.cache
def _check_for(hint: Any) -> Check:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return parts[1]
    if origin is Literal:
        return functools.partial(checks.choice, options=parts)
    if origin in (typing.Union, types.UnionType):
        return functools.partial(_one_of, [_check_for(part) for part in parts])
    if origin in (tuple, list):
        any_length = origin is list or parts[-1] is ...
        items = [_check_for(part) for part in (parts[:1] if any_length else parts)]
        return lambda name, saved: origin(_items(items, any_length, name, saved))
    if dataclasses.is_dataclass(hint):
        return lambda _, saved: read(hint, saved)  # type: ignore[arg-type]
    if issubclass(hint, tuple):
        items = [_check_for(part) for part in _hints(hint).values()]
        return lambda name, saved: hint(*_items(items, False, name, saved))
    return checks.number if hint is float else functools.partial(_exactly, hint)


def _exactly(kind: type, name: str, saved: object) -> object:
    if type(saved) is not kind:
        raise TypeError(f"{name} must be of type {kind.__name__}, got {checks.show(saved)}.")
    return saved


def _one_of(options: list[Check], name: str, saved: object) -> object:
    reasons = []
    for check in options:
        try:
            return check(name, saved)
        except (TypeError, ValueError) as error:
            reasons.append(error)
    raise reasons[0]


def _items(each: list[Check], any_length: bool, name: str, saved: object) -> list[object]:
    if not isinstance(saved, list) or not (any_length or len(saved) == len(each)):
        raise TypeError(f"{name} is not the list that it must be, but {checks.show(saved)}.")
    if any_length:
        return [each[0](name, item) for item in saved]
    return [check(name, item) for check, item in zip(each, saved, strict=True)]
