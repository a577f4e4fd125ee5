"""Monotonic constraints for two classes.

Each node confines its first class's share to a range. A split on a constrained feature parts
that range between the children at the middle of their shares, so no leaf below can cross it.
"""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.rules import TIE_TOLERANCE


def first_share(counts: Array) -> Array:
    """Return the (n,) share of the first class in (2 or more, n) weights."""
    with np.errstate(invalid="ignore"):
        return counts[0] / (counts[0] + counts[1])


def respects(left: Array, right: Array, direction: Array, limits: Array) -> Array:
    """Flag the (n,) cuts with (channels, n) sides that keep to (2, n) limits and a direction."""
    shares = np.stack([first_share(left), first_share(right)])
    inside = (shares >= limits[0] - TIE_TOLERANCE) & (shares <= limits[1] + TIE_TOLERANCE)
    ordered = (shares[0] - shares[1]) * direction >= -TIE_TOLERANCE
    return (direction == 0) | (inside.all(axis=0) & ordered)


def child_limits(limits: Array, direction: Array, child_counts: Array) -> Array:
    """Return the (2, 2n) limits of sibling pairs, from their parents' (2, n) limits."""
    middle = np.clip(first_share(child_counts).reshape(-1, 2).mean(axis=1), *limits)
    low, high = children = limits.repeat(2, axis=1)
    rising, falling = direction > 0, direction < 0
    low[0::2][rising] = high[1::2][rising] = middle[rising]
    high[0::2][falling] = low[1::2][falling] = middle[falling]
    return children


def clipped_shares(counts: Array, limits: Array) -> Array:
    """Return the (n,) first shares that (2, n) limits change, and NaN for the others."""
    share = first_share(counts)
    clipped = np.clip(share, *limits)
    return np.where(clipped == share, np.nan, clipped)
