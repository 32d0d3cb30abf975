"""Builders of the input matrix Win, (units, inputs)."""

# Pickles of release 0.2.0 look for its builders here.
from echocast.weights.feedback.drawn import (
    bernoulli_feedback,
    normal_feedback,
    pseudo_diagonal_feedback,
    uniform_feedback,
    weighted_init_feedback,
    zeros_feedback,
)
from echocast.weights.feedback.signs import minimal_init_feedback

__all__ = [
    "bernoulli_feedback",
    "minimal_init_feedback",
    "normal_feedback",
    "pseudo_diagonal_feedback",
    "uniform_feedback",
    "weighted_init_feedback",
    "zeros_feedback",
]
