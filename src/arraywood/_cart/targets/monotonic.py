"""Monotonic constraints on a node's first value: the first of two classes' share, or a number.

Each node confines that value to a range. A split on a constrained feature parts the range between
the children at the middle of their values, so no leaf below can cross it. For example, children
with 0.2 and 0.6 under a rising constraint are confined to at most and at least 0.4.
"""

import numpy as np

from arraywood._arrays import Array


def respects(values: Array, direction: Array, limits: Array, slack: Array | float) -> Array:
    """Flag the (n,) cuts whose (2, n) left and right values keep to a direction and (2, n) limits.

    `slack` is what rounding may add to a value.
    """
    inside = (values >= limits[0] - slack) & (values <= limits[1] + slack)
    ordered = (values[1] - values[0]) * direction >= -slack
    return (direction == 0) | (inside.all(axis=0) & ordered)


def child_limits(limits: Array, direction: Array, child_values: Array) -> Array:
    """Return the (2, 2n) limits of sibling pairs, from their parents' (2, n) limits."""
    middle = np.clip(child_values.reshape(-1, 2).mean(axis=1), *limits)
    low, high = children = limits.repeat(2, axis=1)
    rising, falling = direction > 0, direction < 0
    high[0::2][rising] = low[1::2][rising] = middle[rising]
    low[0::2][falling] = high[1::2][falling] = middle[falling]
    return children
