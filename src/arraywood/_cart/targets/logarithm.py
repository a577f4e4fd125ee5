"""A logarithm that gives the same bits in every engine and on every processor.

NumPy's and the C library's differ in the last bit, which could turn a tie. This one uses only
arithmetic that IEEE 754 defines exactly.
"""

from typing import Any

import numpy as np

from arraywood._arrays import Array

LN_2, ROOT_2 = 0.6931471805599453, 1.4142135623730951


def log1p(x: Array) -> Array:
    """Return ``log(1 + x)`` for x > -1, within a few units in the last place."""
    # Take out powers of two until 1 + x lies between 0.71 and 1.41.
    power = np.frexp((1 + x) * ROOT_2)[1] - 1
    return power * LN_2 + log1p_near_zero(np.where(power == 0, x, np.ldexp(1 + x, -power) - 1))


def log1p_near_zero(x: Any) -> Any:
    """Sum the series ``log(1 + x) = 2 (u + u**3 / 3 + ...)``, where ``u = x / (2 + x)``."""
    u = x / (2 + x)
    square = u * u
    series = square * (1 / 21)
    for odd in range(19, 1, -2):
        series += 1 / odd
        series *= square
    return 2 * u * (1 + series)
