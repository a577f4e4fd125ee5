"""Where a threshold lies between the values on its two sides."""

import numpy as np

from arraywood._arrays import Array

_BELOW_ALL_FLOATS = -1075


def midpoints(low: Array, high: Array) -> Array:
    """Return (n,) thresholds t with ``low <= t < high``; infinity where `high` is NaN.

    Halving first cannot overflow. Between neighbouring floats the midpoint rounds to one of
    them, and must then be the lower.
    """
    middle = low / 2 + high / 2
    return np.where((middle >= high) | (middle < low), low, np.fmin(middle, np.inf))


def random_thresholds(low: Array, high: Array, share: Array) -> Array:
    """Return (n,) thresholds that lie a `share` of the way from `low` up to just below `high`."""
    threshold = low * (1 - share) + high * share
    return np.where((low <= threshold) & (threshold < high), threshold, low)


def margin_powers(low: Array, threshold: Array, high: Array) -> Array:
    """Return (n,) int16 powers p such that neither side is within ``2**p`` of its threshold.

    Printing rounds a threshold by less than that.
    """
    margin = 2 * np.minimum(threshold / 2 - low / 2, high / 2 - threshold / 2)
    return np.where(margin > 0, np.frexp(margin)[1] - 1, _BELOW_ALL_FLOATS).astype(np.int16)
