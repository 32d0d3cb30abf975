"""Builders of the recurrent and input matrices, and how they are scaled."""

from echocast.weights.feedback import uniform_feedback
from echocast.weights.initializers import get_recurrent_initializer
from echocast.weights.orthogonal import signed_permutation_matrix
from echocast.weights.radius import spectral_radius
from echocast.weights.random_graphs import erdos_renyi_matrix

__all__ = [
    "erdos_renyi_matrix",
    "get_recurrent_initializer",
    "signed_permutation_matrix",
    "spectral_radius",
    "uniform_feedback",
]
