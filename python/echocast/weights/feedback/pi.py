"""The decimal digits of π, from the Chudnovsky series."""

import decimal
import functools
from decimal import Decimal

import numpy as np

from echocast._base.checks import Array

MAX_DIGITS = 10**7

_GUARD_DIGITS = 30
_DIGITS_PER_TERM = 14


@functools.lru_cache(maxsize=1)
def digits_of_pi(count: int) -> Array:
    """3, 1, 4, 1, 5, ..., read-only."""
    precision = count + _GUARD_DIGITS
    # Decimal multiplies long numbers in n log n time, which int does not.
    exact = decimal.Context(decimal.MAX_PREC, Emax=decimal.MAX_EMAX, traps=[])
    with decimal.localcontext(exact) as context:
        _, denominator, numerator = _terms(0, precision // _DIGITS_PER_TERM + 1)
        root = _inverse_root(10005, precision)
        context.prec = precision
        pi = 426880 * 10005 * root * +denominator / +numerator
    text = str(pi).replace(".", "")[:count]
    digits = np.frombuffer(text.encode(), np.uint8) - ord("0")
    digits.flags.writeable = False
    return digits


def _terms(first: int, end: int) -> tuple[Decimal, Decimal, Decimal]:
    """Binary splitting: P, Q and T of those terms, whose ratios multiply to P/Q and sum to T/Q."""
    if end - first == 1:
        k = first
        p = -(6 * k - 5) * (2 * k - 1) * (6 * k - 1) if k else 1
        q = k**3 * (640320**3 // 24) if k else 1
        return Decimal(p), Decimal(q), Decimal(p * (13591409 + 545140134 * k))
    middle = (first + end) // 2
    (p1, q1, t1), (p2, q2, t2) = _terms(first, middle), _terms(middle, end)
    return p1 * p2, q1 * q2, t1 * q2 + p1 * t2


def _inverse_root(value: int, precision: int) -> Decimal:
    """1/√value by Newton's method, which is far faster than Decimal.sqrt on long numbers."""
    with decimal.localcontext(prec=precision):
        if precision <= _GUARD_DIGITS:
            return 1 / Decimal(value).sqrt()
        root = _inverse_root(value, precision // 2 + 3)
        return root * (3 - value * root * root) / 2
