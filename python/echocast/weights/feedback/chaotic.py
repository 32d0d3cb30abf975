"""Input matrices filled by a chaotic map.

The maps amplify rounding, so the dtype and the order of operations decide the later entries.
Both are chosen to give the same matrices as resdag.
"""

from typing import Annotated

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.rules import Fraction, Real
from echocast.weights.matrices import Matrix
from echocast.weights.registry import FEEDBACK

_FEW_COLUMNS = 8  # up to here, a loop over scalars is faster than a NumPy call for each row


def _non_zero(name: str, value: object) -> float:
    if (number := checks.number(name, value)) == 0:
        raise ValueError(f"{name} must not be 0, got {checks.show(value)}. Leave it out.")
    return number


def _chaotic_degree(name: str, value: object) -> float:
    if not 2 < (degree := checks.number(name, value)) < 4:
        raise ValueError(f"{name} must be above 2 and below 4, got {checks.show(value)}.")
    return degree


NonZero = Annotated[float, _non_zero]


@FEEDBACK.built_in()
def chebyshev_feedback(
    rows: int,
    columns: int,
    dtype: str,
    p: Fraction = 0.3,
    q: NonZero = 5.9,
    k: Annotated[float, _chaotic_degree] = 3.8,
    input_scaling: Real = 1.0,
) -> Matrix:
    """A sine, then cos(k arccos x) of it from column to column; each is scaled to peak at 1."""
    orbit = np.empty((columns, rows), dtype)
    orbit[0] = p * np.sin(np.arange(1, rows + 1, dtype=dtype) / (rows + 1) * (np.pi / q))
    for column in range(1, columns):
        orbit[column] = np.cos(k * np.arccos(orbit[column - 1]))
    orbit /= np.abs(orbit).max(axis=1, keepdims=True)
    return (input_scaling * orbit).T.astype(float, order="C")


@FEEDBACK.built_in()
def logistic_mapping_feedback(
    rows: int,
    columns: int,
    dtype: str,
    amplitude: Real = 0.3,
    sine_divisor: NonZero = 5.9,
    logistic_parameter: Real = 3.7,
    input_scaling: Real = 1.0,
) -> Matrix:
    """A sine, then the logistic map r x (1 - x) of it from row to row."""
    phases = np.arange(1, columns + 1, dtype=dtype) * np.pi / (sine_divisor * columns)
    first = amplitude * np.sin(phases)
    if columns > _FEW_COLUMNS:
        starts = [first]
    else:
        starts = first.tolist() if dtype == "float64" else list(first)
    orbits = np.column_stack([_logistic_orbit(x, logistic_parameter, rows) for x in starts])
    if not np.isfinite(orbits[-1]).all():
        raise ValueError(
            f"The logistic map overflows with amplitude={amplitude}, sine_divisor={sine_divisor} "
            f"and logistic_parameter={logistic_parameter}. Keep the first row from 0 to 1, and "
            "logistic_parameter from 0 to 4."
        )
    return (input_scaling * orbits).astype(float, copy=False)


def _logistic_orbit(x: float | Array, rate: float, length: int) -> Array:
    return np.array([x, *[x := rate * x * (1 - x) for _ in range(length - 1)]])
