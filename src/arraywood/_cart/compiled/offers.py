"""The exact costs of the cuts that could win, and the rule of `rules.ties` that picks one."""

from typing import Any

import numpy as np

from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.state import POISSON, Offers, Record, Work
from arraywood._cart.compiled.target import weight_of
from arraywood._cart.rules.ties import TIE_TOLERANCE, tie_limit

small_kernel(tie_limit)

#: Fewer costs than this are distinct and yet tied.
MOST_OFFERS = 1 << 15
#: An offer's place within its feature is a rank or a group; plus this for the second family, which
#: has the missing values on the left, or one level alone on the right.
SECOND_FAMILY = 1 << 32


@small_kernel
def is_allowed(fit: Record, node: Record, target: Any, work: Work, n_left: int) -> bool:
    """Whether the cut with `work.left`, in `n_left` rows, leaves enough on both sides."""
    if min(n_left, node.size - n_left) < fit.min_samples_leaf:
        return False
    if node.min_weight == 0:
        return True
    weight = weight_of(target, node, work.left, 0)
    return bool(min(weight, node.weight - weight) >= node.min_weight)


@kernel
def offer(
    node: Record,
    offers: Offers,
    cost: float,
    turn: int,
    slot: int,
    place: int,
    detail: float,
    criterion: int,
) -> None:
    """Add a cut, unless an earlier one is as cheap; drop those that can no longer win."""
    if cost == np.inf:
        return
    node.lowest_cost = min(node.lowest_cost, cost)
    node.best_gain = max(node.best_gain, node.rough_cost - cost)
    limit = tie_limit(node.lowest_cost, node.cost, node.cost > 0)
    is_needed, n_kept = cost <= limit, 0
    for old in range(node.n_offers):
        is_earlier = (offers.turn[old], offers.place[old]) < (turn, place)
        is_needed &= not (is_earlier and offers.cost[old] <= cost)
        if offers.cost[old] <= limit and (is_earlier or offers.cost[old] < cost):
            _put(
                offers,
                n_kept,
                offers.cost[old],
                offers.turn[old],
                offers.slot[old],
                offers.place[old],
                offers.detail[old],
            )
            n_kept += 1
    if is_needed and n_kept < MOST_OFFERS:
        _put(offers, n_kept, cost, turn, slot, place, detail)
        n_kept += 1
    node.n_offers = n_kept
    if cost <= node.cost * TIE_TOLERANCE / 2 and criterion != POISSON:
        # Nothing costs less than nothing, so no later feature needs to be searched.
        node.settled_turn = min(node.settled_turn, turn)


@small_kernel
def _put(
    offers: Offers, at: int, cost: float, turn: int, slot: int, place: int, detail: float
) -> None:
    offers.cost[at], offers.turn[at], offers.slot[at] = cost, turn, slot
    offers.place[at], offers.detail[at] = place, detail


@small_kernel
def winner(node: Record, offers: Offers) -> int:
    """Return the earliest offer. All that are left are tied, so that is the costliest."""
    earliest = 0
    for other in range(1, node.n_offers):
        if offers.cost[other] > offers.cost[earliest]:
            earliest = other
    return earliest
