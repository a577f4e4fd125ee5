"""Monotonic constraints, by the rule of `rules`: which cuts they allow, and the bounds they set."""

from math import inf

from arraywood._cart.compiled.grower import Grower
from arraywood._jit.intrinsics import inline


@inline
def direction_of(grower: Grower, draw: int) -> int:
    """Return 1 if the first value must rise with a drawn feature, -1 if it must fall, or else 0."""
    return grower.draws.direction[grower.draws.feature[draw]] if grower.settings.is_monotonic else 0


@inline
def trusts_estimates(grower: Grower, draw: int) -> bool:
    """Whether the estimated gains of a feature's cuts can be reached, and so rule out others."""
    return not grower.criterion.overestimates and not direction_of(grower, draw)


@inline
def keeps_direction(grower: Grower, draw: int) -> bool:
    """Whether a feature's constraint allows the cut with `Criterion.left` on its left."""
    direction = direction_of(grower, draw)
    return not direction or _keeps_direction(grower, direction)


def _keeps_direction(grower: Grower, direction: int) -> bool:
    node = grower.node
    left, right = grower.criterion.first_values(grower)
    is_above = min(left, right) >= node.low_bound - node.slack
    is_below = max(left, right) <= node.high_bound + node.slack
    return is_above & is_below & ((right - left) * direction >= -node.slack)


def read_bounds(grower: Grower, number: int) -> None:
    """Take on the bounds of the node with this number, which has just been added up."""
    node, bounds = grower.node, grower.output.value_bounds[2 * number :]
    if number < grower.settings.n_trees:
        bounds[0], bounds[1] = -inf, inf
    node.low_bound, node.high_bound = bounds[0], bounds[1]
    grower.criterion.scale_bounds(node)


def hand_down_bounds(grower: Grower, parent: int, direction: int, middle: float) -> None:
    """Give a node's children its bounds. A constraint parts them at the middle of their values."""
    bounds = grower.output.value_bounds
    low, high = bounds[2 * parent], bounds[2 * parent + 1]
    middle = min(max(middle, low), high)
    left = 2 * grower.output.nodes[parent].left
    bounds[left], bounds[left + 1] = (
        middle if direction < 0 else low,
        middle if direction > 0 else high,
    )
    bounds[left + 2], bounds[left + 3] = (
        middle if direction > 0 else low,
        middle if direction < 0 else high,
    )
