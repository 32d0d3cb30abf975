"""Chaotic test systems, and how far ahead a forecast of one holds."""

from echocast.dynamics.metrics import valid_time
from echocast.dynamics.systems import LORENZ63_EXPONENT, lorenz63

__all__ = ["LORENZ63_EXPONENT", "lorenz63", "valid_time"]
