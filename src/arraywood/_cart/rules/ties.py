"""When two costs or weights count as equal, and which of them then wins.

A node takes the *first* candidate whose cost is within the tolerance of the lowest. Candidates are
in the order of their features' draw. Within a feature, cuts with missing values on the right come
first, from low to high; then those with missing values on the left.

Keeping a running best is not the same rule. With costs of 1 + 1.6e-12, 1 + 0.8e-12 and 1, it would
pass over the second as a tie with the first, and take the third. The rule takes the second.
"""

from typing import Any

from arraywood._arrays import Array

#: Two costs or weights this close, relative to their size, differ only by rounding.
TIE_TOLERANCE = 1e-12


def tie_limit(lowest_cost: Any, node_cost: Any, costs_cancel: bool) -> Any:
    """Return the highest cost that ties with the lowest, for arrays or for single numbers.

    A cost that comes from a subtraction is only as exact as the node's own cost. One that is all
    rounding counts as zero, so that a search may stop there: no later cut can change the limit.
    """
    if not costs_cancel:
        return lowest_cost + TIE_TOLERANCE * lowest_cost
    tolerance = TIE_TOLERANCE * node_cost
    return lowest_cost * (lowest_cost > tolerance / 2) + tolerance


def heaviest(counts: Array) -> Array:
    """Flag, in (classes, nodes) weights, the classes that tie for the most."""
    return counts >= counts.max(axis=0) * (1 - TIE_TOLERANCE)
