"""Builders of the input matrix Win, (units, inputs)."""

from numpy.random import Generator

from echocast.rules import Real
from echocast.weights.matrices import Matrix
from echocast.weights.registry import FEEDBACK


@FEEDBACK.built_in()
def uniform_feedback(
    rows: int, columns: int, rng: Generator, low: Real = -1.0, high: Real = 1.0
) -> Matrix:
    """Independent and uniform between low and high."""
    if low >= high:
        raise ValueError(f"low must be below high, got low={low} and high={high}.")
    return rng.uniform(low, high, (rows, columns))
