"""Chaotic test systems, and measures of forecasts and attractors."""

from echocast.dynamics.metrics import kaplan_yorke_dimension, valid_time
from echocast.dynamics.systems import (
    LORENZ63_EXPONENT,
    kuramoto_sivashinsky,
    kuramoto_sivashinsky_2d,
    lorenz63,
    lorenz96,
    mackey_glass,
    rossler,
)

__all__ = [
    "LORENZ63_EXPONENT",
    "kaplan_yorke_dimension",
    "kuramoto_sivashinsky",
    "kuramoto_sivashinsky_2d",
    "lorenz63",
    "lorenz96",
    "mackey_glass",
    "rossler",
    "valid_time",
]
