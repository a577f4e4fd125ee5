"""Where a threshold lies between the two training values that it parts.

It lies midway, or for a random cut where it was drawn. But rows also arrive as float32, and other
tools round them to that. Between 0.1 and 0.2, a new 0.15 is at most the midpoint, and its float32,
0.15000000596, is above it. So a threshold is moved up to the highest number that has the same
float32. Every value then goes the same way as its float32 does, and a midpoint goes left.

Where float32 takes the two training values for one, the threshold stays where it was.
"""

from math import inf, ldexp
from typing import NamedTuple

import numpy as np

from arraywood._utils.arrays import Array

BELOW_ALL_FLOATS = -1075
#: For each exponent of a float32, 10 to the power of the decimal places that it can tell apart.
DECIMAL_SCALES = 10.0 ** np.clip(np.floor((150 - np.arange(256)) * np.log10(2)), 0, 22)


def midpoints(low: Array, high: Array) -> Array:
    """Return (n,) thresholds t with ``low <= t < high``.

    Halving first cannot overflow. Between neighbouring floats the midpoint rounds to one of
    them, and must then be the lower.
    """
    middle = _as_decimals(low) / 2 + _as_decimals(high) / 2
    return np.where((middle >= high) | (middle < low), low, middle)


def _as_decimals(values: Array) -> Array:
    """Return (n,) values, with each float32 that stands for a short decimal as that decimal.

    So 0.10000000149 becomes 0.1, and a table gives the same thresholds in either precision.
    """
    narrow = _narrowed(values)
    is_narrow = narrow == values
    if not is_narrow.any():
        return values
    scale = DECIMAL_SCALES.take(narrow.view(np.uint32) >> 23 & 255)
    decimals = np.rint(values * scale) / scale
    return np.where(is_narrow & (_narrowed(decimals) == narrow), decimals, values)


def random_thresholds(low: Array, high: Array, share: Array) -> Array:
    """Return (n,) thresholds that lie a `share` of the way from `low` up to just below `high`."""
    threshold = low * (1 - share) + high * share
    return np.where((low <= threshold) & (threshold < high), threshold, low)


def for_either_precision(low: Array, threshold: Array, high: Array) -> tuple[Array, Array]:
    """Move (n,) thresholds to where float32 rounds. Return them, and their (n,) margins.

    A margin is given as an int16 power of two. No training value lies within it below the moved
    threshold, or above the one that was given. Printing rounds a threshold by less than that.
    """
    narrow_low, last_left, narrow_high = map(_narrowed, (low, threshold, high))
    is_moved = (-inf < narrow_low) & (narrow_low < narrow_high) & (narrow_high < inf)
    reaches_high = is_moved & (last_left == narrow_high)
    last_left[reaches_high] = np.nextafter(last_left[reaches_high], -np.float32(inf))
    moved = np.where(is_moved, _highest_rounding_to(last_left), threshold)
    margin = 2 * np.minimum(moved / 2 - low / 2, high / 2 - threshold / 2)
    return moved, np.where(margin > 0, np.frexp(margin)[1] - 1, BELOW_ALL_FLOATS).astype(np.int16)


def unrounded_thresholds(threshold: Array) -> Array:
    """Return the (n,) limits t for which ``x <= t`` exactly when ``float32(x) <= threshold``."""
    narrow = _narrowed(threshold)
    last_left = np.where(narrow > threshold, np.nextafter(narrow, -np.float32(inf)), narrow)
    return np.where(threshold < inf, _highest_rounding_to(last_left), threshold)


def _highest_rounding_to(narrow: Array) -> Array:
    """Return the highest float64 that rounds to each of (n,) finite float32.

    That is halfway to the next float32, or just below it: halfway goes to the one that is even.
    """
    # As integers, positive floats count up and negative ones count down.
    bits = (narrow + np.float32(0)).view(np.int32)
    step_up = bits >> 31 | 1
    with np.errstate(invalid="ignore"):
        halfway = (narrow.astype(np.float64) + (bits + step_up).view(np.float32)) / 2
    return (halfway.view(np.int64) - (bits & 1) * step_up).view(np.float64)


def _narrowed(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _were_moved(threshold: Array) -> Array:
    """Flag the (n,) thresholds that lie where float32 rounds."""
    return np.isfinite(threshold) & (_highest_rounding_to(_narrowed(threshold)) == threshold)


def rows_astray_in_float32(threshold: Array, margin_power: Array) -> Array:
    """Estimate how many training rows each of (n,) splits sends the wrong way, as float32.

    Seconds near 1.7e9 round to multiples of 128. If there is a row for each second, a threshold
    between two of them has about 64 rows on its wrong side.
    """
    narrow = _narrowed(threshold)
    with np.errstate(all="ignore"):
        n_rows = np.abs(np.spacing(narrow)) / np.ldexp(4.0, margin_power)
    is_exact = _were_moved(threshold) | ((narrow == threshold) & (n_rows <= 0.5))
    return np.where(is_exact | ~np.isfinite(threshold), 0, np.nan_to_num(n_rows, nan=inf).clip(1))


def as_in_sklearn(threshold: Array, margin_power: Array) -> Array:
    """Return (n,) thresholds for other tools. They send every float32 the same way as ours do.

    One between whole numbers is 0.5, as scikit-learn has it, and not 0.50000003.

    shap compares float64 background rows with a threshold's float32. For 0.35 that is 0.34999999,
    and a row at 0.35 would go right. The very next float64 rounds up instead, so that is given.
    """
    narrow, margin = _narrowed(threshold), np.ldexp(1.0, margin_power)
    rounded, is_moved = narrow.astype(np.float64), _were_moved(threshold)
    with np.errstate(invalid="ignore", over="ignore"):
        is_plain = (rounded % 0.5 == 0) & (threshold - rounded < margin)
        rounds_down = (_as_decimals(rounded) > rounded) & (margin > 2 * np.abs(np.spacing(narrow)))
    # A float32 that ends in ten zero bits is a fraction such as 867 / 1024, and no rounded decimal.
    rounds_down &= narrow.view(np.uint32) % 1024 > 0
    choices = [rounded, np.nextafter(threshold, inf)]
    return np.select([is_moved & is_plain, is_moved & rounds_down], choices, threshold)


class Printable(NamedTuple):
    """A number to print, which may be rounded to anything between two limits."""

    value: float
    lowest: float
    highest: float

    @classmethod
    def within(cls, value: float, margin: float) -> "Printable":
        """Return a number that may be rounded by less than a margin."""
        return cls(value, value - margin, value + margin)

    @classmethod
    def of_threshold(cls, threshold: float, margin_power: int) -> "Printable":
        """Return a threshold as it was before it moved: 3500.5, and not 3500.500122."""
        margin = ldexp(1, margin_power)
        if not _were_moved(np.array([threshold]))[0]:
            return cls.within(threshold, margin)
        narrow = np.float32(threshold)
        shortest = float(np.format_float_scientific(narrow, unique=True))
        lowest, distance_moved = threshold - margin, abs(float(np.spacing(narrow)))
        return cls(max(shortest, lowest), lowest, threshold + max(margin - distance_moved, 0))

    def allows(self, rounded: float) -> bool:
        """Whether a rounding of the value will do."""
        return rounded == self.value or self.lowest < rounded < self.highest
