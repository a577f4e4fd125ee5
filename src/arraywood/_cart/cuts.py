"""The candidate cuts of a block, and what each of them costs.

Candidate g cuts just before group g. Some segments have a second family of candidates, also
one for each group: the same cut with the missing values moved left, or that one level alone.
"""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart import monotonic
from arraywood._cart.columns import Columns
from arraywood._cart.criteria import mean_cost
from arraywood._cart.grouping import Groups
from arraywood._cart.level import Level
from arraywood._cart.rules import Rules

#: Below this node weight, every product of class weights fits in int32.
_INT32_WEIGHT = 46_000


class Sides(NamedTuple):
    """Weights on both sides of each candidate, as two arrays of shape (channels, groups)."""

    left: Array
    right: Array


def ordered_sides(groups: Groups, block: Level, columns: Columns) -> Sides:
    """Return the sides of the cut before each group.

    What is not on the right is on the left, which takes in the implied samples.
    """
    right = groups.spread(groups.running.take(groups.bounds[1:], axis=1))
    right -= groups.running[:, :-1]
    left = groups.spread(block.totals.take(groups.node, axis=1))
    left -= right
    if not columns.implied_is_lowest:
        implied = groups.spread(left.take(groups.bounds[:-1], axis=1))
        implied *= groups.all_ranks() <= groups.spread(columns.implied_rank[groups.feature])
        left -= implied
        right += implied
    return Sides(left, right)


def missing_segments(groups: Groups, columns: Columns) -> Array:
    """Flag the (segments,) segments whose last group holds missing values."""
    highest = groups.rank(groups.bounds[1:] - 1, np.arange(len(groups.node)))
    return np.isnan(columns.value_at(groups.feature, highest))


def second_family(
    groups: Groups, sides: Sides, has_missing: Array, is_categorical: Array
) -> tuple[Array, Sides]:
    """Return the (n,) groups of the flagged (segments,) segments, and their other sides."""
    listed = has_missing | is_categorical
    group = groups.spread(listed).nonzero()[0]
    sizes = groups.sizes[listed]
    left, right = sides.left.take(group, axis=1), sides.right.take(group, axis=1)
    moved = groups.counts(groups.bounds[1:][listed] - 1).repeat(sizes, axis=1)
    if is_categorical.any():
        alone = is_categorical[listed].repeat(sizes)
        moved = np.where(alone, right - groups.counts(group), moved)
    return group, Sides(left + moved, right - moved)


def dividing(groups: Groups, sides: Sides) -> Array:
    """Flag the (groups,) ordered cuts that leave something on both sides.

    Only a segment's first cut can fail to, when the segment has no implied samples below it.
    """
    first = groups.bounds[:-1]
    divides = np.ones(len(groups.first), dtype=bool)
    divides[first] = sides.left.take(first, axis=1).any(axis=0)
    return divides


def cut_costs(sides: Sides, block: Level, rules: Rules) -> Array:
    """Return the (groups,) summed cost of both sides, in the units of the block's weights."""
    left, right = sides
    if block.totals.dtype != np.int32 or block.totals.sum(axis=0).max() > _INT32_WEIGHT:
        left, right = left.astype(np.float64), right.astype(np.float64)
    with np.errstate(invalid="ignore"):
        cost = mean_cost(rules.criterion, left, rules.n_classes)
        cost += mean_cost(rules.criterion, right, rules.n_classes)
    return cost


def allowed_cuts(sides: Sides, node: Array, feature: Array, block: Level, rules: Rules) -> Array:
    """Flag the candidates, in (groups,) nodes and features, that the rules allow."""
    allowed = np.ones(len(node), dtype=bool)
    if rules.min_samples_leaf > 1:
        allowed &= np.minimum(sides.left[-1], sides.right[-1]) >= rules.min_samples_leaf
    if block.min_weight is not None:
        left, right = (side[: rules.n_classes[0]].sum(axis=0) for side in sides)
        allowed &= np.minimum(left, right) >= block.min_weight.take(node)
    if rules.monotonic is not None and block.limits is not None:
        direction, limits = rules.monotonic.take(feature), block.limits.take(node, axis=1)
        allowed &= monotonic.respects(sides.left, sides.right, direction, limits)
    return allowed
