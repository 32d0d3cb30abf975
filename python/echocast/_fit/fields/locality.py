"""Finds out how far the columns act on each other, from small fits one step ahead."""

import itertools
from dataclasses import replace

import numpy as np

from echocast._base.checks import Array
from echocast._engine.fields.layout import Layout
from echocast._engine.parts import Hyperparameters
from echocast._fit.dataset import Dataset
from echocast._fit.fields.keywords import divisors, layout_of, widest_halo
from echocast._fit.options import TrainingOptions
from echocast._fit.pipeline import Training, draw_for, ridge_for

_HALOS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_MOST_INPUTS = 600
_UNITS, _SAMPLES, _OWN_SAMPLES, _FEWEST_ROWS = 200, 8000, 2000, 40
_MOST_OWN_PATCHES = 1024
# Without noise, a narrow window does well on a smooth field by differences that no loop survives.
_NOISE, _DRIVE, _TIKHS = 1e-4, 0.3, (1e-10, 1e-6, 1e-3, 1.0, 100.0)
# Shares of the error: what a wider halo must get below, and what a less usual kind of layout must.
_WORTH_WIDENING, _WORTH_CHANGING = 0.97, 0.8


class Probe:
    """Keeps what the caller's keywords have fixed."""

    def __init__(self, options: TrainingOptions, data: Dataset) -> None:
        self._options, self._data = options, data
        self._given = layout_of(options, data.series.columns)
        self._errors: dict[Layout, float] = {}

    def best(self) -> Layout:
        layout = self._best_kind(self._with_halo(self._given, 2))
        layout = self._best_halo(layout)
        other = self._best_kind(layout)
        return layout if other == layout else self._best_halo(other)

    def is_local(self, layout: Layout) -> bool:
        """Whether neighbours tell clearly more than the site itself, and than other columns do."""
        alone = replace(layout, axes=tuple(axis._replace(patch=1, halo=0) for axis in layout.axes))
        if not self._error(layout) < _WORTH_WIDENING * self._error(alone):
            return False
        order = np.random.default_rng(0).permutation(self._data.series.columns)
        return self._error(layout) < _WORTH_WIDENING * self._measured(layout, order)

    def _best_kind(self, layout: Layout) -> Layout:
        """With or without wrapping round and sharing, unless the caller gave those or the patch."""
        options, best = self._options, self._changed(layout, self._given)
        if options.patch_size is not None:
            return best
        wraps = list(itertools.product([True, False], repeat=len(layout.axes)))
        for shared in True, False:
            for periodic in [None] if options.is_given("periodic") else wraps:
                keywords = replace(
                    options,
                    shared=options.shared if options.is_given("shared") else shared,
                    periodic=options.periodic if periodic is None else _one_or_pair(periodic),
                )
                other = self._changed(layout, layout_of(keywords, self._data.series.columns))
                # Own readouts can ignore what wraps round, so between those any gain counts.
                bar = 1 if best.shared == other.shared is False else _WORTH_CHANGING
                if self._error(other) < bar * self._error(best):
                    best = other
        return best

    def _changed(self, layout: Layout, kind: Layout) -> Layout:
        return self._with_halo(kind, max(axis.halo for axis in layout.axes))

    def _best_halo(self, layout: Layout) -> Layout:
        """Widens it until that has twice failed to help."""
        best, failures = self._with_halo(layout, _HALOS[0]), 0
        for halo in _HALOS[1:]:
            wider = self._with_halo(layout, halo)
            if failures == 2 or wider.window_sites * len(self._data.input_map.lags) > _MOST_INPUTS:
                break
            if self._error(wider) < _WORTH_WIDENING * self._error(best):
                best, failures = wider, 0
            else:
                failures += 1
        return best

    def _with_halo(self, layout: Layout, halo: int) -> Layout:
        """For a given cost of the fit, a patch of about half the halo is the most accurate."""
        options, axes = self._options, []
        for axis in layout.axes:
            wanted = halo if options.halo is None else axis.halo
            if options.patch_size is None:
                room = axis.sites - 2 * axis.halo if options.halo and axis.periodic else axis.sites
                most = min(max(2 * wanted / 3, 1), max(axis.sites / 4, 1), room)
                axis = axis._replace(
                    patch=max(size for size in divisors(axis.sites) if size <= most)
                )
            axes.append(axis._replace(halo=min(wanted, widest_halo(axis))))
        return replace(layout, axes=tuple(axes))

    def _error(self, layout: Layout) -> float:
        if layout not in self._errors:
            self._errors[layout] = self._measured(layout, None)
        return self._errors[layout]

    def _measured(self, layout: Layout, order: Array | None) -> float:
        """The geometric mean over the columns of the error on later rows, in the data's units."""
        if (
            not (layout.shared or self._given.shared is False)
            and layout.patches > _MOST_OWN_PATCHES
        ):
            return np.inf
        data = (self._data if order is None else _reordered(self._data, order)).with_layout(layout)
        input_map, threads = data.input_map, self._options.threads
        options = TrainingOptions(N_units=_UNITS)
        sigma = _DRIVE / input_map.own_inputs**0.5
        hyper = Hyperparameters(0, sigma, 1 / sigma, 1, 0, _NOISE)
        training = Training(options, draw_for(options, input_map, 0), hyper, data, 0)
        rows = max(_SAMPLES // layout.patches, _FEWEST_ROWS) if layout.shared else _OWN_SAMPLES
        fitted, held = _stretches(data.fitted_rows, rows)
        ridge = ridge_for(training.network, int(fitted.sum()), min(_TIKHS), threads)
        for block in training.blocks(ridge.block_limit, threads, fitted):
            ridge.add(block)
        weights = np.array([ridge.solve(tikh).weights for tikh in _TIKHS])
        weights = weights[:, None] if layout.shared else weights[:, :, layout.writes].swapaxes(1, 2)
        squares, features = np.zeros((len(_TIKHS), *layout.writes.shape)), weights.shape[2]
        for block in training.blocks(ridge.block_limit, threads, held):
            by_patch = block.reshape(-1, layout.patches, block.shape[1]).swapaxes(0, 1)
            errors = by_patch[..., :features] @ weights - by_patch[..., features:]
            squares += np.square(errors).sum(axis=2)
        sizes = np.sqrt(squares / held.sum() + 1e-24) * input_map.output_scaling[1][layout.writes]
        varying = self._data.input_map.varying[slice(None) if order is None else order]
        counts = varying[layout.writes] | ~varying.any()
        return float(np.exp(np.log(sizes[:, counts]).mean(axis=1).min()))


def _one_or_pair(flags: tuple[bool, ...]) -> bool | tuple[bool, bool]:
    return flags[0] if len(flags) == 1 else (flags[0], flags[1])


def _stretches(total: int, rows: int) -> tuple[Array, Array]:
    """Masks of about that many rows among the first four fifths, and of a quarter as many after."""
    steps, cut = np.arange(total), total - max(total // 5, 1)
    length, share = max(rows // 200, 1), min(rows / max(cut, 1), 1)
    chosen = steps // length * share % 1 < share
    chosen[[0, -1]] = True
    return chosen & (steps < max(cut, 1)), chosen & (steps >= cut)


def _reordered(data: Dataset, order: Array) -> Dataset:
    input_map = data.input_map
    scaling = np.hstack([input_map.scaling[:, order], input_map.scaling[:, len(order) :]])
    return replace(
        data,
        series=data.series.mapped(lambda rows: rows[..., order]),
        input_map=replace(input_map, scaling=scaling, extent=input_map.extent[:, order]),
    )
