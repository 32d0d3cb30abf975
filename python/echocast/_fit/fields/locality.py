"""Finds out how far the columns act on each other, and whether they all do so alike."""

import functools
from dataclasses import replace

from echocast._engine.fields.layout import Layout
from echocast._fit.dataset import Dataset
from echocast._fit.fields.keywords import divisors, layout_of, widest_halo
from echocast._fit.fields.trials import Trials
from echocast._fit.options import TrainingOptions

_HALOS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_MOST_INPUTS, _MOST_VARIABLES = 600, 4
# Shares of the error: what a wider halo must get below, and what a less usual kind of layout must.
_WORTH_WIDENING, _WORTH_CHANGING = 0.97, 0.8


class Probe:
    """Keeps what the caller's keywords have fixed."""

    def __init__(self, options: TrainingOptions, data: Dataset) -> None:
        self._options, self._lags = options, len(data.input_map.lags)
        self._given = layout_of(options, data.series.columns)
        self._error = functools.cache(Trials(data, options.threads).error)
        is_open_line = options.patch_size is None and len(self._given.axes) == 1
        self._variables = self._interleaved() if is_open_line else 1

    def best(self) -> Layout:
        layout = self._best_halo(self._best_kind(2 * self._variables))
        other = self._best_kind(max(axis.halo for axis in layout.axes))
        return layout if other == layout else min(layout, self._best_halo(other), key=self._error)

    def is_local(self, layout: Layout) -> bool:
        """Whether neighbours tell clearly more than the patch itself, and than other columns do."""
        alone = replace(layout, axes=tuple(axis._replace(halo=0) for axis in layout.axes))
        bar = self._error(layout) / _WORTH_WIDENING
        return self._error(alone) > bar and self._error(layout, True) > bar

    def _interleaved(self) -> int:
        """How many variables take turns along a line. A shared patch must hold whole sets."""
        (axis,), errors = self._given.axes, {}
        for count in range(1, _MOST_VARIABLES + 1):
            if count == 1 or (axis.sites % count == 0 and axis.sites >= 4 * max(count, axis.halo)):
                halo = min(_MOST_VARIABLES, (axis.sites - count) // 2)
                tried = axis._replace(patch=count, halo=halo)
                errors[count] = self._error(Layout((tried,), True)) / _WORTH_CHANGING**count
        return min(errors, key=errors.__getitem__)

    def _best_kind(self, halo: int) -> Layout:
        """With or without sharing and wrapping round, unless the caller gave those or the patch."""
        options, usual = self._options, self._with_halo(self._given, halo)
        if options.patch_size is not None:
            return usual
        best = self._best_wrapping(usual, halo)
        if options.is_given("shared"):
            return best
        own = self._with_halo(replace(best, shared=False), halo)
        if self._error(own) < _WORTH_CHANGING * self._error(best):
            return self._best_wrapping(own, halo)
        return best

    def _best_wrapping(self, best: Layout, halo: int) -> Layout:
        # Own readouts can ignore what wraps round, so an edge never gains much with them.
        bar = _WORTH_CHANGING if best.shared else 1
        for at in range(0 if self._options.is_given("periodic") else len(best.axes)):
            axes = list(best.axes)
            axes[at] = axes[at]._replace(periodic=False)
            other = self._with_halo(replace(best, axes=tuple(axes)), halo)
            if self._error(other) < bar * self._error(best):
                best = other
        return best

    def _best_halo(self, layout: Layout) -> Layout:
        """Widens it until that has twice failed to help."""
        best, failures = self._with_halo(layout, _HALOS[0]), 0
        for halo in _HALOS[1:]:
            wider = self._with_halo(layout, halo)
            if failures == 2 or wider.window_sites * self._lags > _MOST_INPUTS:
                break
            if self._error(wider) < _WORTH_WIDENING * self._error(best):
                best, failures = wider, 0
            else:
                failures += 1
        return best

    def _with_halo(self, layout: Layout, halo: int) -> Layout:
        """For a given cost of the fit, a patch of about half the halo is the most accurate."""
        options, axes = self._options, []
        for axis, given in zip(layout.axes, self._given.axes, strict=True):
            wanted = halo if options.halo is None else given.halo
            if options.patch_size is None:
                room = axis.sites - (2 if axis.periodic else 1) * given.halo
                most = max(min(2 * wanted / 3, axis.sites / 4, room), self._variables)
                sizes = [size for size in divisors(axis.sites) if size % self._variables == 0]
                axis = axis._replace(patch=max(size for size in sizes if size <= most))
            # Lines get no wider halos than rings, or they would win by that alone.
            widest = widest_halo(axis._replace(periodic=axis.periodic or options.halo is None))
            axes.append(axis._replace(halo=min(wanted, widest)))
        return replace(layout, axes=tuple(axes))
