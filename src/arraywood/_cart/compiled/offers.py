"""The exact costs of the cuts that could win, and the rule of `rules.ties` that picks one."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.state import POISSON, Grower, Offers, Record
from arraywood._cart.compiled.target import exact_cost, sum_left, weight_of
from arraywood._cart.rules.ties import TIE_TOLERANCE, tie_limit

small_kernel(tie_limit)

#: Fewer costs than this are distinct and yet tied.
MOST_OFFERS = 1 << 15
#: An offer's place within its feature is a rank or a group; plus this for the second family, which
#: has the missing values on the left, or one level alone on the right.
SECOND_FAMILY = 1 << 32


@small_kernel
def is_allowed(grower: Grower, n_left: int) -> bool:
    """Whether the cut with `work.left`, in `n_left` rows, leaves enough on both sides."""
    node = grower.node
    if min(n_left, node.size - n_left) < grower.fit.min_samples_leaf:
        return False
    if node.min_weight == 0:
        return True
    weight = weight_of(grower, grower.work.left, 0)
    return bool(min(weight, node.weight - weight) >= node.min_weight)


@kernel
def offer_cut(grower: Grower, slot: int, rank: Array, cut: int, missing_left: bool) -> None:
    """Offer the one cut that sends left the ranks up to `cut`, and perhaps the missing values."""
    moved_rank = grower.shape.missing_rank[grower.work.feature[slot]] if missing_left else -1
    if is_allowed(grower, sum_left(grower, rank, cut, moved_rank)):
        offer(grower, exact_cost(grower), slot, missing_left * SECOND_FAMILY + cut, 0.0)


@small_kernel
def offer(grower: Grower, cost: float, slot: int, place: int, detail: float) -> None:
    """Keep a cut if it is cheaper than the best so far, or ties with it."""
    node = grower.node
    if cost < np.inf and cost <= tie_limit(node.lowest_cost, node.cost, node.cost > 0):
        _add_offer(grower, cost, slot, place, detail)


@kernel
def _add_offer(grower: Grower, cost: float, slot: int, place: int, detail: float) -> None:
    """Add a cut, unless an earlier one is as cheap; drop those that can no longer win."""
    node, offers, turn = grower.node, grower.offers, grower.work.turn
    node.lowest_cost = min(node.lowest_cost, cost)
    node.best_gain = max(node.best_gain, node.rough_cost - cost)
    limit = tie_limit(node.lowest_cost, node.cost, node.cost > 0)
    is_needed, n_kept = True, 0
    for old in range(node.n_offers):
        old_cost, old_slot, old_place = offers.cost[old], offers.slot[old], offers.place[old]
        is_earlier = (turn[old_slot], old_place) < (turn[slot], place)
        is_needed &= not (is_earlier and old_cost <= cost)
        if old_cost <= limit and (is_earlier or old_cost < cost):
            _put(offers, n_kept, old_cost, old_slot, old_place, offers.detail[old])
            n_kept += 1
    if is_needed and n_kept < MOST_OFFERS:
        _put(offers, n_kept, cost, slot, place, detail)
        n_kept += 1
    node.n_offers = n_kept
    if cost <= node.cost * TIE_TOLERANCE / 2 and grower.fit.criterion != POISSON:
        # Nothing costs less than nothing, so no later feature needs to be searched.
        node.settled_turn = min(node.settled_turn, turn[slot])


@small_kernel
def _put(offers: Offers, at: int, cost: float, slot: int, place: int, detail: float) -> None:
    offers.cost[at], offers.slot[at] = cost, slot
    offers.place[at], offers.detail[at] = place, detail


@small_kernel
def winner(node: Record, offers: Offers) -> int:
    """Return the earliest offer. All that are left are tied, so that is the costliest."""
    earliest = 0
    for other in range(1, node.n_offers):
        if offers.cost[other] > offers.cost[earliest]:
            earliest = other
    return earliest
