"""Input matrices whose weights have one magnitude, and differ only in sign."""

from functools import partial
from typing import Annotated

import numpy as np
from numpy.random import Generator

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._base.rules import Count, Flag, Probability, Real, Whole
from echocast.weights.edges import alternating
from echocast.weights.feedback.drawn import block_length, in_blocks
from echocast.weights.feedback.pi import MAX_DIGITS, digits_of_pi
from echocast.weights.matrices import Matrix
from echocast.weights.registry import FEEDBACK

SignRule = Annotated[
    str, partial(checks.choice, options=["none", "bernoulli", "irrational", "regular"])
]


def _signs(
    places: Array, rule: str, rng: Generator, positive_prob: float, strides: int, start: int
) -> Array:
    """±1 for each of `places`, which count a matrix's entries from 0, column after column."""
    if rule == "bernoulli":
        negative = rng.random(places.shape) >= positive_prob
    elif rule == "regular":
        negative = places % strides == strides - 1
    elif rule == "irrational":
        needed = start + int(places.max()) + 1
        if needed > MAX_DIGITS:
            raise ValueError(
                f"sign_rule='irrational' with start={start} needs {needed:,} digits of π, and at "
                f"most {MAX_DIGITS:,} are computed. Lower start, or use sign_rule='bernoulli'."
            )
        negative = digits_of_pi(needed)[start + places] % 2 == 1
    else:
        negative = np.zeros(places.shape, bool)
    return np.where(negative, -1.0, 1.0)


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
    start: Whole = 1,
) -> Matrix:
    """One magnitude throughout. Signs are all +, random, regular, or set by the digits of π."""
    places = np.add.outer(np.arange(rows), rows * np.arange(columns))
    return weight * input_scaling * _signs(places, sign_rule, rng, positive_prob, strides, start)


@FEEDBACK.built_in()
def weighted_minimal_feedback(
    rows: int,
    columns: int,
    rng: Generator,
    weight: Real = 0.1,
    sign_rule: SignRule = "none",
    positive_prob: Probability = 0.5,
    strides: Count = 2,
    input_scaling: Real = 1.0,
    start: Whole = 1,
) -> Matrix:
    """The weights of minimal_init, in the places that weighted_init fills."""
    length = block_length("weighted_minimal", rows, columns)
    units = np.arange(length * columns)
    signs = _signs(units + rows * (units // length), sign_rule, rng, positive_prob, strides, start)
    return in_blocks((rows, columns), np.full(columns, length), weight * input_scaling * signs)


@FEEDBACK.built_in()
def chessboard_feedback(rows: int, columns: int, input_scaling: Real = 1.0) -> Matrix:
    """(-1)^(i + j)."""
    return np.outer(alternating(np.arange(rows)), input_scaling * alternating(np.arange(columns)))


@FEEDBACK.built_in()
def binary_balanced_feedback(
    rows: int,
    columns: int,
    input_scaling: Real = 1.0,
    balance_global: Flag = True,
    step: Annotated[int | None, rules.optional(rules.count)] = None,
) -> Matrix:
    """Nearly orthogonal columns of ±1, cut from a Hadamard matrix, that each sum to 0 or ±1."""
    even = rows + rows % 2
    order = 1 << (max(even, columns + 1) - 1).bit_length()
    stride = step % (order - 1) if step and step % 2 else 1
    indices = 1 + stride * np.arange(columns) % (order - 1)  # row 0 is constant
    signs = _balanced(_hadamard_rows(indices, even))  # a row for each input
    if rows % 2:  # drop the unit whose weights cancel best
        signs = np.delete(signs, np.abs(signs.sum(axis=0)).argmin(), axis=1)
        if balance_global:
            sums = signs.sum(axis=1)
            signs[np.flatnonzero(sums * sums.sum() > 0)[: abs(sums.sum()) // 2]] *= -1
    return input_scaling * signs.T.astype(float, order="C")


def _hadamard_rows(indices: Array, length: int) -> Array:
    """The first `length` entries of those rows of Sylvester's matrix."""
    signs = np.ones((len(indices), 1), np.int8)
    while (width := signs.shape[1]) < length:
        flips = np.where(indices & width, -1, 1).astype(np.int8)
        signs = np.hstack([signs, signs[:, : length - width] * flips[:, None]])
    return signs


def _balanced(signs: Array) -> Array:
    """Flips the last entries of each row's commoner sign, in place, until the row sums to 0."""
    sums = signs.sum(axis=1)
    for row in np.flatnonzero(sums):
        commoner = np.flatnonzero(signs[row] == np.sign(sums[row]))
        signs[row, commoner[signs.shape[1] // 2 :]] *= -1
    return signs
