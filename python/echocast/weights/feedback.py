"""Builders of the input matrix Win, (units, inputs). Each is multiplied by `input_scaling`."""

from functools import partial
from typing import Annotated

import numpy as np
from numpy.random import Generator

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._base.rules import Count, Flag, NonNegative, Probability, Real
from echocast.weights.matrices import Matrix
from echocast.weights.registry import FEEDBACK

Connectivity = Annotated[float | None, rules.optional(rules.fraction)]
SignRule = Annotated[str, partial(checks.choice, options=["none", "bernoulli", "regular"])]


def _thinned(values: Array, connectivity: float | None, rng: Generator) -> Array:
    """Keeps that share of each column's rows, and at least one."""
    if connectivity is None:
        return values
    kept = np.arange(len(values)) < max(1, round(connectivity * len(values)))
    return values * rng.permuted(np.repeat(kept[:, None], values.shape[1], axis=1), axis=0)


def _in_blocks(shape: tuple[int, int], lengths: Array, values: Array) -> Array:
    """Column j fills the j-th run of rows, whose lengths are given."""
    matrix = np.zeros(shape)
    matrix[np.arange(len(values)), np.repeat(np.arange(shape[1]), lengths)] = values
    return matrix


@FEEDBACK.built_in()
def uniform_feedback(
    rows: int,
    columns: int,
    rng: Generator,
    low: Real = -1.0,
    high: Real = 1.0,
    connectivity: Connectivity = None,
    input_scaling: Real = 1.0,
) -> Matrix:
    """Independent and uniform between low and high."""
    if low >= high:
        raise ValueError(f"low must be below high, got low={low} and high={high}.")
    return input_scaling * _thinned(rng.uniform(low, high, (rows, columns)), connectivity, rng)


@FEEDBACK.built_in()
def normal_feedback(
    rows: int,
    columns: int,
    rng: Generator,
    loc: Real = 0.0,
    scale: NonNegative = 1.0,
    connectivity: Connectivity = None,
    input_scaling: Real = 1.0,
) -> Matrix:
    """Independent and Gaussian."""
    return input_scaling * _thinned(rng.normal(loc, scale, (rows, columns)), connectivity, rng)


@FEEDBACK.built_in()
def bernoulli_feedback(
    rows: int,
    columns: int,
    rng: Generator,
    p: Probability = 0.5,
    connectivity: Connectivity = None,
    input_scaling: Real = 1.0,
) -> Matrix:
    """+1 with probability p, otherwise -1."""
    signs = np.where(rng.random((rows, columns)) < p, 1.0, -1.0)
    return input_scaling * _thinned(signs, connectivity, rng)


@FEEDBACK.built_in()
def pseudo_diagonal_feedback(
    rows: int, columns: int, rng: Generator, binarize: Flag = False, input_scaling: Real = 1.0
) -> Matrix:
    """Each input drives its own run of units; with more inputs than units, the reverse."""
    short, long = sorted([rows, columns])
    values = rng.uniform(-1, 1, long)
    lengths = np.full(short, long // short)
    lengths[: long % short] += 1
    matrix = _in_blocks((long, short), lengths, np.copysign(1, values) if binarize else values)
    return input_scaling * (matrix if rows >= columns else matrix.T)


@FEEDBACK.built_in()
def weighted_init_feedback(
    rows: int, columns: int, rng: Generator, input_scaling: Real = 0.1
) -> Matrix:
    """Each input drives an equally long run of units; those left over get no input."""
    checks.integer(f"With {columns} inputs, weighted_init's number of units", rows, columns)
    lengths = np.full(columns, rows // columns)
    return input_scaling * _in_blocks((rows, columns), lengths, rng.uniform(-1, 1, lengths.sum()))


@FEEDBACK.built_in()
def minimal_init_feedback(
    rows: int,
    columns: int,
    rng: Generator,
    weight: Real = 0.1,
    sign_rule: SignRule = "bernoulli",
    positive_prob: Probability = 0.5,
    strides: Count = 2,
    input_scaling: Real = 1.0,
) -> Matrix:
    """One magnitude throughout. Signs are all +, random, or - at every `strides`-th entry."""
    if sign_rule == "bernoulli":
        size = weight * input_scaling
        return bernoulli_feedback(rows, columns, positive_prob, input_scaling=size, seed=rng)
    positions = 1 + np.arange(rows * columns).reshape(columns, rows).T
    negative = (positions % strides == 0) & (sign_rule == "regular")
    return input_scaling * np.where(negative, -weight, weight)


@FEEDBACK.built_in()
def zeros_feedback(rows: int, columns: int, input_scaling: Real = 1.0) -> Matrix:
    """No input."""
    return np.zeros((rows, columns))
