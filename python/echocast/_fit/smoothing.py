"""Fits a DelayMap to noisy rows: its weights, both variances and the series, all by likelihood.

A regression on noisy inputs is biased. So it only gives the start, after which the weights are
fitted with the series integrated out. The evidence of that fit also picks the map's shape.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast._base.seeds import Purpose
from echocast._engine.delay_map import DelayMap, Segment
from echocast._engine.series import filled
from echocast._fit.noise_level import roughness
from echocast._fit.ridge import GramRidge
from echocast._fit.tuning.folds import spread_out

_MOST_COLUMNS, _FEWEST_ROWS = 64, 30
_UNITS = 96
# The shapes are tried on this many rows, and the best is fitted to that many.
_TRIAL_ROWS, _MOST_ROWS = 2000, 12_000
# With more weights than this the exact fit is too slow, and plain regressions go on instead.
_MOST_WEIGHTS = 720
_LONGEST_STATE = 48
_LEAST_NOISE, _LEAST_ERROR = 1e-12, 1e-6  # variances; the second is a share of the noise


class _Fit(NamedTuple):
    map: DelayMap
    segments: list[Segment]
    steepness: float
    tikh: float = 1.0
    misfit: float = np.inf  # minus twice the log evidence


def fit_map(segments: list[Segment], extent: Array, seed: int | None, threads: int) -> DelayMap:
    """Raises ValueError if the rows are too wide or too few."""
    columns, rows = segments[0].measured.shape[1], max(len(each.measured) for each in segments)
    if columns > _MOST_COLUMNS or rows < _FEWEST_ROWS:
        raise ValueError(
            f"data has {columns} column(s) and {rows} rows, but learning to denoise takes at most "
            f"{_MOST_COLUMNS} columns and at least {_FEWEST_ROWS} rows. Give fewer columns at a "
            "time or more rows, or train with denoise=False."
        )
    segments = [each for each in segments if len(each.measured) >= _FEWEST_ROWS]
    sample = [
        each._replace(estimate=_bridged(each.measured)) for each in _sample(segments, _TRIAL_ROWS)
    ]
    estimates = [each.estimate for each in sample]
    noise = roughness(estimates, [len(each) for each in estimates]) ** 2
    variances = np.maximum([noise, noise / 3], _LEAST_NOISE)
    shapes = _lags_to_try(sample)

    def tried(lags: tuple[int, ...], steepness: float, start: _Fit | None = None) -> _Fit:
        rows, errors = (start.segments, start.map.variances) if start else (sample, variances)
        fit = _Fit(_drawn(rows[0], lags, steepness, errors, seed), rows, steepness)
        return _converged(fit, 1 if start else 3, 3 if start else 5, threads)

    best = min((tried(lags, 0.5) for lags in shapes), key=lambda fit: fit.misfit)
    if np.isfinite(best.misfit):
        for factor in 0.5, 2.0:
            while 0.1 < (steepness := factor * best.steepness) < 3:
                other = tried(best.map.lags, steepness, best)
                if other.misfit >= best.misfit:
                    break
                best = other
            if best.steepness != 0.5:
                break
    more = [
        each._replace(estimate=best.map.smoothed(each, extent))
        for each in _sample(segments, _MOST_ROWS)
    ]
    return _converged(best._replace(segments=more, misfit=np.inf), 0, 4, threads).map


def _sample(segments: list[Segment], most: int) -> list[Segment]:
    """Up to `most` rows: the ends of segments that are spread over the list."""
    order = spread_out(np.arange(len(segments)), len(segments)).argsort()
    share, sample = max(most // len(segments), 500), []
    for at in order:
        if most > 0:
            sample.append(Segment(*(each[-share:] for each in segments[at])))
            most -= len(sample[-1].measured)
    return sample


def _bridged(rows: Array) -> Array:
    """With straight lines across gaps, and the mean in a column without values."""
    return np.nan_to_num(np.column_stack([filled(column) for column in rows.T]))


def _lags_to_try(segments: list[Segment]) -> list[tuple[int, ...]]:
    """Few columns need earlier rows to tell the state. They are spaced by how fast it moves."""
    rows = max((each.estimate for each in segments), key=len)
    columns, spread = rows.shape[1], rows.var(axis=0).sum()
    pace = 1
    while (
        pace < len(rows) // 20 and np.square(rows[pace:] - rows[:-pace]).mean() * columns < spread
    ):
        pace += 1
    shapes: list[tuple[int, ...]] = [(1,)] if columns > 1 else []
    for count in -(-3 // columns), -(-5 // columns):
        for share in (7, 3.5) if columns < 3 else (5,):
            widest = (min(_LONGEST_STATE // columns, len(rows) // 8) - 1) // max(count - 1, 1)
            gap = max(min(round(pace / share), widest), 1)
            shapes.append(tuple(range(1, count * gap + 1, gap)))
    return list(dict.fromkeys(shapes))


def _drawn(
    segment: Segment, lags: tuple[int, ...], steepness: float, variances: Array, seed: int | None
) -> DelayMap:
    columns, rng = segment.measured.shape[1], Purpose.SMOOTHER.generator(seed)
    inputs = len(lags) * columns + segment.covariates.shape[1]
    slopes = steepness / inputs**0.5 * rng.standard_normal((inputs, _UNITS))
    offsets = rng.uniform(-1, 1, _UNITS) * np.maximum(np.sqrt(np.square(slopes).sum(axis=0)), 1)
    weights = np.zeros((columns, _UNITS + inputs + 1))
    return DelayMap(lags, np.vstack([slopes, offsets]), weights, variances)


def _converged(fit: _Fit, plain_rounds: int, exact_rounds: int, threads: int) -> _Fit:
    """Each round moves the weights, then smooths and moves the variances."""
    if fit.map.weights.size > _MOST_WEIGHTS:
        plain_rounds, exact_rounds = plain_rounds + exact_rounds, 0
    elif len(fit.map.weights) < 3:  # they converge slowly, but a round costs little
        exact_rounds *= 2
    for _ in range(plain_rounds):
        fit = _resmoothed(_regressed(fit, threads))
    best, goal, stride = fit, fit.map.weights, 1.0
    for _ in range(exact_rounds):
        fit, proposal = _scored(fit, threads)
        if fit.misfit < best.misfit:
            best, goal = fit, proposal
        else:
            stride /= 2
        weights = best.map.weights + stride * (goal - best.map.weights)
        fit = _resmoothed(best._replace(map=replace(best.map, weights=weights)))
    return best


def _regressed(fit: _Fit, threads: int) -> _Fit:
    """On the estimates, as if they were exact."""
    model, (columns, features) = fit.map, fit.map.weights.shape
    ridge = GramRidge(0, features, columns, threads)
    for segment in fit.segments:
        for *rows, first, end in segment.pieces():
            if (first := max(first, model.lags[-1])) < end:
                ridge.add(extension.kernels.map_rows(model.parts, (*rows, first, end)))
    solution = ridge.solve(max(model.variances[1].mean(), ridge.smallest_tikh))
    noise, error = model.variances
    if not model.weights.any():  # what the noise in both rows of a step does not explain
        error = np.maximum(solution.losses / ridge.rows - 2 * noise, error)
    weights, variances = solution.weights.T.copy(), np.array([noise, error])
    return fit._replace(map=replace(model, weights=weights, variances=variances))


def _scored(fit: _Fit, threads: int) -> tuple[_Fit, Array]:
    """The fit with its misfit and its best penalty, and the weights of a Gauss-Newton step.

    The misfit is not that of the new weights: they have seen later rows through the estimates.
    """
    model, steps = fit.map, np.concatenate([np.diff(s.estimate, axis=0) for s in fit.segments])
    scales = np.sqrt(np.square(steps).mean(axis=0)).clip(1e-12)
    weights = (model.weights / scales[:, None]).ravel()
    ridge, logarithms, loss = GramRidge(steps.size, len(weights), 1, threads), 0.0, 0.0
    for segment in fit.segments:
        for piece in segment.pieces():
            rows, more = extension.kernels.whitened_rows(
                model.parts, piece, model.variances, scales
            )
            loss += np.square(np.einsum("rf,f->r", rows, np.append(weights, -1))).sum()
            logarithms += more
            ridge.add(rows)

    solution = functools.cache(ridge.solve)
    tikh = max(fit.tikh, ridge.smallest_tikh)
    for factor in 0.25, 4.0:
        while ridge.smallest_tikh < factor * tikh < 1e6:
            if not solution(factor * tikh).misfit < solution(tikh).misfit:
                break
            tikh *= factor
    best = solution(tikh)
    excess = (loss + tikh * np.square(weights).sum()) / max(best.losses[0], 1e-300)
    misfit = logarithms + best.misfit + ridge.rows * np.log(max(excess, 1))
    proposal = scales[:, None] * best.weights.reshape(model.weights.shape)
    return fit._replace(tikh=tikh, misfit=misfit), proposal


def _resmoothed(fit: _Fit) -> _Fit:
    """The variances move by their scores. The error's is squared, as it has far to go."""
    scores = np.zeros((2, *fit.map.variances.shape))
    segments = [fit.map.improved(each, scores) for each in fit.segments]
    ratios = (scores[:, 0] + 1e-30) / (scores[:, 1] + 1e-30)
    noise, error = fit.map.variances * [ratios[0].clip(0.3, 3), np.square(ratios[1]).clip(0.1, 3)]
    noise = np.maximum(noise, _LEAST_NOISE)
    variances = np.array([noise, np.maximum(error, _LEAST_ERROR * noise)])
    return fit._replace(map=replace(fit.map, variances=variances), segments=segments)
