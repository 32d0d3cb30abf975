"""Thousands of small arrays in one entry of a file."""

import math
from collections.abc import Mapping

import numpy as np

from echocast._base import checks, records
from echocast._base.checks import Array
from echocast._base.rules import Whole

Place = list[int]  # an array's offset, then its shape

_LARGEST = 1e103


class Pool:
    def __init__(self, numbers: Array | None = None) -> None:
        self._parts, self._size = [np.empty(0) if numbers is None else numbers], 0

    @property
    def numbers(self) -> Array:
        return np.concatenate(self._parts, dtype=float)

    def put(self, array: Array) -> Place:
        self._parts.append(np.ravel(array))
        self._size += array.size
        return [self._size - array.size, *array.shape]

    def put_all(self, fields: Mapping[str, object]) -> dict[str, object]:
        """With a place for each array among them."""
        return {k: self.put(v) if isinstance(v, np.ndarray) else v for k, v in fields.items()}

    def take(self, place: Place, *shape: int | None, may_lack: bool = False) -> Array:
        """None in the shape is any length, and no shape is any. `may_lack` allows NaN."""
        offset, *lengths = records.value(list[Whole], "An array's place", place)
        pairs = zip(lengths, shape, strict=True) if shape else ()
        if any(wanted not in (None, length) for length, wanted in pairs):
            raise ValueError(f"an array has shape {lengths} where {shape} is needed")
        array = self._parts[0][offset : offset + math.prod(lengths)].reshape(lengths).copy()
        return checks.finite("An array", array, _LARGEST, allow_nan=may_lack)
