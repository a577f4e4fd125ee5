"""The rules that decide a tree. Both engines follow them to the bit.

Ties. A node takes the *first* candidate whose cost is within the tolerance of the lowest. They come
in their features' *tie order*, which is the order of the draw. Within a feature, cuts with
missing values on the right come first, from low to high; then those with missing values on the
left. Keeping a running best is not the same rule. With costs of 1 + 1.6e-12, 1 + 0.8e-12 and 1, it
would pass over the second as a tie with the first, and take the third. The rule takes the second.

Fixed point. Weights and targets are added as integers, so no order of adding can change a sum.
Whole weights are used as they are. Others are scaled by a power of two and rounded, anew in each
node, so that a node of very light rows keeps as many digits as any other. For example, three rows
whose largest weight is 0.75 are scaled by 2**59: each is then below 2**59, and their sum is below
2**61.

Several outputs share one scale in the search, which adds up their costs. A node's means are taken
again, each on a scale of its own, so that a rate keeps its digits beside an amount of 1e14. Under
Poisson, where a sum of zero rules a cut out, no target above the lowest is rounded down to nothing.

Monotonic constraints bind a node's *first value*: the first of two classes' share, or a number.
Each node has bounds on that value. A split on a constrained feature parts them between the children
at the middle of their values, so no leaf below can cross it. For example, children with 0.2 and 0.6
under a rising constraint get the bounds "at most 0.4" and "at least 0.4".
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

import numpy as np

from arraywood._utils.arrays import Array

#: Two costs or weights this close, relative to their size, differ only by rounding.
TIE_TOLERANCE = 1e-12
#: Every sum is below 2 to this power, which leaves int64 room for differences.
SUM_BITS = 61
#: Whole weights must add up to less than this.
WHOLE_LIMIT = 2**31


class Cuts(Enum):
    """The kinds of search. One serves both best and random cuts in sparse input."""

    BEST = "best cuts"
    RANDOM = "random cuts"
    SPARSE = "sparse input"


@dataclass(frozen=True)
class Rules:
    """The settings of a fit, with fractions already turned into counts."""

    max_features: int
    #: Scan every column in order, draw `max_features` for each node, or for each tree.
    feature_draw: Literal["all", "node", "tree"] = "all"
    random_cuts: bool = False
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    #: For (features,): 1 where a node's first value must rise with it, -1 where it must fall.
    monotonic: Array | None = None
    #: Flags the (features,) that hold the codes of levels, which have no order.
    has_levels: Array | None = None
    #: Flags those of them that are guarded against chance; see `levels`.
    guarded: Array | None = None
    #: For one batch: flags the (trees, rows) whose guarded levels are taken for unseen ones.
    hidden_rows: Array | None = None
    #: Record which of a node's tied classes comes first among its rows.
    first_seen: bool = False
    #: The most distinct rows that a tree can draw, if that may be fewer than there are.
    most_samples: int | None = None

    @property
    def restricts_cuts(self) -> bool:
        """Whether some cuts between distinct values are not allowed."""
        return (
            self.min_samples_leaf > 1
            or self.min_weight_fraction_leaf > 0
            or self.monotonic is not None
        )

    def cuts(self, *, is_sparse: bool) -> Cuts:
        """Return the kind of search that these rules need."""
        return Cuts.SPARSE if is_sparse else Cuts.RANDOM if self.random_cuts else Cuts.BEST

    @property
    def deepest(self) -> int:
        """The greatest depth that a leaf can have."""
        return min(self.max_depth or 2**31, (self.max_leaf_nodes or 2**31) - 1)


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


def are_whole(weight: Array) -> bool:
    """Whether (rows,) weights can be used as they are."""
    return bool(weight.sum() < WHOLE_LIMIT and (weight == np.rint(weight)).all())


def scaling_exponents(largest: Array, multiplier: Array) -> Array:
    """Return the (nodes,) powers of two that keep ``largest * multiplier`` within `SUM_BITS`.

    For weights those are the largest weight and the number of rows. For targets they are the
    node's range and its total weight.
    """
    return SUM_BITS - np.frexp(largest)[1] - np.frexp(multiplier)[1]


def fixed_weights(weight: Array, exponent: Array) -> Array:
    """Return (samples,) positive weights as int64. None is rounded down to nothing."""
    return np.maximum(np.rint(np.ldexp(weight, exponent)).astype(np.int64), 1)


def is_monotonic(values: Array, direction: Array, limits: Array, slack: Array | float) -> Array:
    """Flag the (n,) cuts whose (2, n) left and right values keep to a direction and (2, n) limits.

    `slack` is what rounding may add to a value.
    """
    inside = (values >= limits[0] - slack) & (values <= limits[1] + slack)
    ordered = (values[1] - values[0]) * direction >= -slack
    return (direction == 0) | (inside.all(axis=0) & ordered)


def child_bounds(limits: Array, direction: Array, child_values: Array) -> Array:
    """Return the (2, 2n) limits of sibling pairs, from their parents' (2, n) limits."""
    middle = np.clip(child_values.reshape(-1, 2).mean(axis=1), *limits)
    low, high = children = limits.repeat(2, axis=1)
    rising, falling = direction > 0, direction < 0
    high[0::2][rising] = low[1::2][rising] = middle[rising]
    low[0::2][falling] = high[1::2][falling] = middle[falling]
    return children
