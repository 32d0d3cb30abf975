"""How the columns of a field lie on a line or a grid, and which of them each patch has."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echocast._base.checks import Array
from echocast._base.rules import Count, Flag, Whole
from echocast._engine.compiled import cached


class Axis(NamedTuple):
    sites: Count
    patch: Count
    halo: Whole
    periodic: Flag

    @property
    def window(self) -> int:
        return self.patch + 2 * self.halo

    def sites_at(self, positions: Array) -> Array:
        """-1 beyond the ends of an axis that is not periodic."""
        if self.periodic:
            return positions % self.sites
        return np.where((positions >= 0) & (positions < self.sites), positions, -1)


@dataclass(frozen=True)
class Layout:
    """Sites and patches are numbered row by row, as in a C-ordered array."""

    axes: tuple[Axis, ...]
    shared: Flag  # all patches have one readout and one scaling

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(axis.sites for axis in self.axes)

    @property
    def patches(self) -> int:
        return math.prod(axis.sites // axis.patch for axis in self.axes)

    @property
    def patch_sites(self) -> int:
        return math.prod(axis.patch for axis in self.axes)

    @property
    def window_sites(self) -> int:
        return math.prod(axis.window for axis in self.axes)

    @cached
    def reads(self) -> Array:
        """(patches, window_sites): the columns that each patch reads, or -1 outside the field."""
        offsets = [np.arange(axis.window) - axis.halo for axis in self.axes]
        return self.columns_at([axis.patch for axis in self.axes], offsets)

    @cached
    def writes(self) -> Array:
        """(patches, patch_sites): the columns that each patch predicts."""
        offsets = [np.arange(axis.patch) for axis in self.axes]
        return self.columns_at([axis.patch for axis in self.axes], offsets)

    def columns_at(self, strides: list[int], offsets: list[Array]) -> Array:
        """A row for every so many sites on each axis, with the columns at those offsets from it."""
        table = np.zeros((1, 1), np.int64)
        for axis, stride, steps in zip(self.axes, strides, offsets, strict=True):
            sites = axis.sites_at(np.arange(0, axis.sites, stride)[:, None] + steps)
            before, here = table[:, None, :, None], sites[None, :, None, :]
            table = np.where((before < 0) | (here < 0), -1, before * axis.sites + here)
            table = table.reshape(len(before) * len(sites), -1)
        return table

    def as_keywords(self) -> dict[str, object]:
        """Those of EchoStateNetwork, with one value for all axes where they agree."""
        _, patches, halos, wraps = zip(*self.axes, strict=True)
        by_axis = {"patch_size": patches, "halo": halos, "periodic": wraps}
        keywords = {name: each if len(set(each)) > 1 else each[0] for name, each in by_axis.items()}
        grid_shape = self.grid if len(self.axes) > 1 else None
        return keywords | {"shared": self.shared, "grid_shape": grid_shape}
