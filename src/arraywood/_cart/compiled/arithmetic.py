"""The fixed-point rules and the logarithm, for single numbers."""

import math

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.state import LOW_16, ROW_SHIFT, Record, Work
from arraywood._cart.compiled.vectors import filled, first_lanes, load, store, sum_lanes, where
from arraywood._cart.rules.fixed_point import SUM_BITS
from arraywood._cart.targets.logarithm import LN_2, ROOT_2, log1p_near_zero

small_kernel(log1p_near_zero)


@kernel
def log1p(x: float) -> float:
    """See `targets.logarithm.log1p`."""
    power = math.frexp((1 + x) * ROOT_2)[1] - 1
    return power * LN_2 + log1p_near_zero(math.ldexp(1 + x, -power) - 1 if power else x)


@small_kernel
def exponent_for(largest: float, multiplier: int) -> int:
    """See `rules.fixed_point.exponents`."""
    return SUM_BITS - math.frexp(largest)[1] - math.frexp(float(multiplier))[1]


@small_kernel
def two_factors(exponent: int) -> tuple[float, float]:
    """Return two floats whose product is 2 to a power that one float might not hold."""
    return math.ldexp(1.0, exponent >> 1), math.ldexp(1.0, exponent - (exponent >> 1))


@small_kernel
def weigh_samples(fit: Record, node: Record, work: Work, weight: Array) -> None:
    """Write the integer weight of each of the node's samples, and set the node's own.

    Zeros fill the last vector.
    """
    samples, start, size = work.samples, node.start, node.size
    total, node.weight_exponent, node.lightest = 0, 0, 1
    if fit.packs_weights:
        totals = filled(np.int64(0))
        for first in range(0, size, 8):
            weights = where(first_lanes(size - first), load(samples, start + first) & LOW_16, 0)
            store(weight, first, weights)
            totals = totals + weights
        node.weight = sum_lanes(totals)
        return
    given = work.gain
    first_row = fit.tree * fit.n_rows
    largest = 0.0
    for i in range(size):
        given[i] = work.row_weight[first_row + (samples[start + i] >> ROW_SHIFT)]
        largest = max(largest, given[i])
    if not fit.is_whole:
        node.weight_exponent = exponent_for(largest, size)
    factor, other_factor = two_factors(node.weight_exponent)
    lightest = 2**62
    for i in range(size):
        weight[i] = max(np.int64(np.rint(given[i] * factor * other_factor)), 1)
        total = total + weight[i]
        lightest = min(lightest, weight[i])
    store(weight, size, 0)
    node.weight, node.lightest = total, lightest
