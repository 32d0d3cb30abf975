"""Chaotic test systems, and how far ahead a forecast of one holds."""

from echocast.dynamics.metrics import valid_time
from echocast.dynamics.systems import (
    LORENZ63_EXPONENT,
    kuramoto_sivashinsky,
    lorenz63,
    lorenz96,
    mackey_glass,
    rossler,
)

__all__ = [
    "LORENZ63_EXPONENT",
    "kuramoto_sivashinsky",
    "lorenz63",
    "lorenz96",
    "mackey_glass",
    "rossler",
    "valid_time",
]
