"""Input matrices with random entries. Each is multiplied by `input_scaling`."""

from typing import Annotated

import numpy as np
from numpy.random import Generator

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._base.rules import Flag, NonNegative, Probability, Real
from echocast.weights.edges import random_signs
from echocast.weights.matrices import Matrix
from echocast.weights.registry import FEEDBACK

Connectivity = Annotated[float | None, rules.optional(rules.fraction)]


def _thinned(values: Array, connectivity: float | None, rng: Generator) -> Array:
    """Keeps that share of each column's rows, and at least one."""
    if connectivity is None:
        return values
    kept = np.arange(len(values)) < max(1, round(connectivity * len(values)))
    return values * rng.permuted(np.repeat(kept[:, None], values.shape[1], axis=1), axis=0)


def in_blocks(shape: tuple[int, int], lengths: Array, values: Array) -> Array:
    """Column j fills the j-th run of rows, whose lengths are given."""
    matrix = np.zeros(shape)
    matrix[np.arange(len(values)), np.repeat(np.arange(shape[1]), lengths)] = values
    return matrix


def block_length(name: str, rows: int, columns: int) -> int:
    """The number of units for each input, where all have as many and none is shared."""
    checks.integer(f"With {columns} inputs, {name}'s number of units", rows, columns)
    return rows // columns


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
def random_feedback(rows: int, columns: int, rng: Generator, input_scaling: Real = 1.0) -> Matrix:
    """Independent and uniform between -1 and 1."""
    return input_scaling * rng.uniform(-1, 1, (rows, columns))


@FEEDBACK.built_in()
def random_binary_feedback(
    rows: int, columns: int, rng: Generator, input_scaling: Real = 1.0
) -> Matrix:
    """+1 or -1, each as likely."""
    return input_scaling * random_signs(rng, (rows, columns)).astype(float)


@FEEDBACK.built_in()
def pseudo_diagonal_feedback(
    rows: int, columns: int, rng: Generator, binarize: Flag = False, input_scaling: Real = 1.0
) -> Matrix:
    """Each input drives its own run of units; with more inputs than units, the reverse."""
    short, long = sorted([rows, columns])
    values = rng.uniform(-1, 1, long)
    lengths = np.full(short, long // short)
    lengths[: long % short] += 1
    matrix = in_blocks((long, short), lengths, np.copysign(1, values) if binarize else values)
    return input_scaling * (matrix if rows >= columns else matrix.T)


@FEEDBACK.built_in()
def weighted_init_feedback(
    rows: int, columns: int, rng: Generator, input_scaling: Real = 0.1
) -> Matrix:
    """Each input drives an equally long run of units; those left over get no input."""
    lengths = np.full(columns, block_length("weighted_init", rows, columns))
    return input_scaling * in_blocks((rows, columns), lengths, rng.uniform(-1, 1, lengths.sum()))


@FEEDBACK.built_in()
def informed_init_feedback(
    rows: int,
    columns: int,
    rng: Generator,
    model_in_size: Annotated[int | None, rules.optional(rules.count)] = None,
    gamma: Probability = 0.5,
    input_scaling: Real = 0.1,
) -> Matrix:
    """A share gamma of the units each read one measured input, and the rest one of a model's."""
    if model_in_size is None or model_in_size >= columns:
        raise ValueError(
            f"model_in_size must be below the number of inputs, {columns}, got {model_in_size}. "
            "Give the number of last inputs that come from a model."
        )
    measured = columns - model_in_size
    inputs = np.append(
        _covering(measured, int(rows * gamma), rng),
        measured + _covering(model_in_size, int(rows * (1 - gamma)), rng),
    )
    matrix = np.zeros((rows, columns))
    units = rng.permutation(rows)[: len(inputs)]
    matrix[units, inputs] = input_scaling * rng.uniform(-1, 1, len(inputs))
    return matrix


def _covering(options: int, count: int, rng: Generator) -> Array:
    """`count` random choices. None repeats until all have come up, so no input is left unread."""
    distinct = rng.permutation(options)[:count]
    return np.append(distinct, rng.integers(options, size=count - len(distinct)))


@FEEDBACK.built_in()
def zeros_feedback(rows: int, columns: int, input_scaling: Real = 1.0) -> Matrix:
    """No input."""
    return np.zeros((rows, columns))
