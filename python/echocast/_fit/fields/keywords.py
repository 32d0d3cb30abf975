"""A layout from a caller's keywords, or an error that suggests sizes that fit."""

import math

import numpy as np

from echocast._base import checks
from echocast._engine.fields.layout import Axis, Layout
from echocast._fit.options import TrainingOptions


def grid_of(grid_shape: tuple[int, ...] | None, columns: int) -> tuple[int, ...]:
    grid = grid_shape or (columns,)
    if math.prod(grid) != columns:
        heights = sorted(divisors(columns), key=lambda height: abs(math.log(height**2 / columns)))
        raise ValueError(
            f"grid_shape={grid} has {math.prod(grid):,} sites, but data has {columns:,} columns. "
            f"Give the (H, W) of a row, such as {heights[0], columns // heights[0]}."
        )
    return grid


def layout_of(options: TrainingOptions, columns: int) -> Layout:
    """An unset patch is one site, and an unset halo none."""
    grid = grid_of(options.grid_shape, columns)
    values = {
        "patch_size": options.patch_size or 1,
        "halo": options.halo or 0,
        "periodic": options.periodic,
    }
    for name, value in values.items():
        if isinstance(value, tuple) and len(grid) == 1:
            raise ValueError(
                f"{name}={value} is for two axes. Give grid_shape=(H, W) too, or one value."
            )
    each = [np.broadcast_to(value, len(grid)).tolist() for value in values.values()]
    return checked(Layout(tuple(map(Axis, grid, *each)), options.shared))


def checked(layout: Layout) -> Layout:
    for at, axis in enumerate(layout.axes):
        where = f"along axis {at} of grid_shape" if len(layout.axes) > 1 else "of the field"
        if axis.sites % axis.patch:
            near = sorted(divisors(axis.sites), key=lambda size: abs(math.log(size / axis.patch)))
            raise ValueError(
                f"patch_size={axis.patch} does not divide the {axis.sites} sites {where}. Use one "
                f"that does, such as {checks.some_of([str(size) for size in sorted(near[:4])], 4)}."
            )
        if axis.halo > widest_halo(axis):
            raise ValueError(
                f"halo={axis.halo} is too wide for the {axis.sites} sites {where}: with patch_size="
                f"{axis.patch}, a window would have {axis.window}. Use halo={widest_halo(axis)} "
                "or less."
            )
    return layout


def widest_halo(axis: Axis) -> int:
    """On a ring, no window may hold a site twice."""
    return (axis.sites - axis.patch) // (2 if axis.periodic else 1)


def divisors(count: int) -> list[int]:
    return [size for size in range(1, count + 1) if count % size == 0]
