"""Weights and targets as integers, so that no order of adding them up can change a sum.

Whole weights are used as they are. Others are scaled by a power of two and rounded, anew in each
node, so that a node of very light rows keeps as many digits as any other. For example, three rows
whose largest weight is 0.75 are scaled by 2**59: each is then below 2**59, and their sum is below
2**61.
"""

import numpy as np

from arraywood._arrays import Array

#: Every sum is below 2 to this power, which leaves int64 room for differences.
SUM_BITS = 61
#: Whole weights must add up to less than this.
WHOLE_LIMIT = 2**31


def are_whole(weight: Array) -> bool:
    """Whether (rows,) weights can be used as they are."""
    return bool(weight.sum() < WHOLE_LIMIT and (weight == np.rint(weight)).all())


def exponents(largest: Array, multiplier: Array) -> Array:
    """Return the (nodes,) powers of two that keep ``largest * multiplier`` within `SUM_BITS`.

    For weights those are the largest weight and the number of rows. For targets they are the
    node's range and its total weight.
    """
    return SUM_BITS - np.frexp(largest)[1] - np.frexp(multiplier)[1]


def fixed_weights(weight: Array, exponent: Array) -> Array:
    """Return (samples,) positive weights as int64. None is rounded down to nothing."""
    return np.maximum(np.rint(np.ldexp(weight, exponent)).astype(np.int64), 1)
