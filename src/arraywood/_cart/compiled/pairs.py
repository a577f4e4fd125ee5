"""Searching a small node without sorting it, for Gini and squared error.

Each sample's rank is a cut, and the samples whose ranks are no higher are its left side. Comparing
all pairs finds those sides for 16 cuts at a time, with no branch to mispredict. With ranks 7 2 5
and weights 1 2 4, the three cuts have weights of 7, 2 and 6 on their left.

Gains are estimated as in `excess`. They are float32 multiples of `node.gain_unit`.
"""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import offer_cut
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.state import ABOVE_ALL_RANKS, GINI, SQUARED_ERROR, Grower
from arraywood._cart.compiled.target import excess_of_cuts, prepare_pairs
from arraywood._cart.compiled.vectors import (
    bits,
    filled,
    highest_lane,
    load,
    lowest_lane,
    store,
    where,
)

#: A few times the rounding of one float32 operation.
_ROUNDING = 2.0**-21
#: The samples of a node must fit the bits of one integer.
MOST_PAIRED = 62


@kernel
def begin_pairs(grower: Grower) -> bool:
    """Prepare a node for this search, if it suits it."""
    node, criterion = grower.node, grower.fit.criterion
    # The right side's weight comes by subtraction, so the lightest side has the largest error.
    error = _ROUNDING * (node.size + 8) * node.weight / node.lightest
    if (criterion != GINI and criterion != SQUARED_ERROR) or node.min_weight > 0 or error > 0.05:
        return False
    for i in range(node.size):
        grower.room.share[i] = grower.target.weight[i] * (1 / node.weight)
    node.gain_unit = prepare_pairs(grower)
    node.offered_sides = -1
    node.margin += error * node.gain_unit
    return True


@small_kernel
def estimate_cuts(grower: Grower, slot: int, rank: Array, highest: int) -> None:
    """Keep the gain of the cut at each sample's rank, and the highest as the slot's promise."""
    node, estimates, fewest = grower.node, grower.room, grower.fit.min_samples_leaf
    has_missing = highest == grower.shape.missing_rank[grower.work.feature[slot]]
    best = filled(np.float32(-1))
    for missing_left in range(1 + has_missing):
        gain = tail(estimates.cut_gain, (2 * slot + missing_left) * node.rank_stride)
        if missing_left:
            rank, highest = grower.work.shifted_rank, _put_missing_first(grower, rank, highest)
        for first in range(0, node.size, 16):
            cuts = load(rank, first)
            left, squared_excess = excess_of_cuts(grower, rank, cuts)
            is_allowed = (cuts >= 0) & (cuts < highest)
            if fewest > 1:
                n_left = filled(np.int32(0))
                for i in range(node.size):
                    n_left = where(cuts >= rank[i], n_left + 1, n_left)
                is_allowed = is_allowed & (n_left >= fewest) & (n_left <= node.size - fewest)
            gains = where(is_allowed, squared_excess / (left - left * left), -1)
            store(gain, first, gains)
            best = where(gains > best, gains, best)
    estimates.promise[slot] = highest_lane(best) * node.gain_unit
    estimates.n_missing[slot] = has_missing
    node.best_gain = max(node.best_gain, estimates.promise[slot])


@kernel
def _put_missing_first(grower: Grower, rank: Array, missing_rank: int) -> int:
    """Write the ranks to `work.shifted_rank`, with -1 for missing, and return the highest."""
    highest = filled(np.int32(-1))
    for first in range(0, grower.node.size, 16):
        ranks = where(load(rank, first) < missing_rank, load(rank, first), -1)
        store(grower.work.shifted_rank, first, ranks)
        highest = where(ranks > highest, ranks, highest)
    return int(highest_lane(highest))


@kernel
def offer_promising_cuts(grower: Grower, slot: int) -> None:
    """Offer the cuts of one feature whose estimates are near the node's best."""
    node, work, estimates = grower.node, grower.work, grower.room
    rank = tail(work.rank, slot * node.rank_stride)
    turn = work.turn[slot]
    least = max((node.best_gain - node.margin) / node.gain_unit, -0.5)
    for missing_left in range(1 + estimates.n_missing[slot]):
        gain = tail(estimates.cut_gain, (2 * slot + missing_left) * node.rank_stride)
        moved_rank = grower.shape.missing_rank[work.feature[slot]] if missing_left else -1
        cut = -1
        while True:
            cut = _next_cut(rank, gain, node.size, cut, least)
            if cut == ABOVE_ALL_RANKS:
                break
            # Many features part a few samples in the same way, and only the earliest can win.
            sides = _sides(rank, node.size, cut, moved_rank)
            if sides != node.offered_sides or turn < node.offered_turn:
                node.offered_sides, node.offered_turn = sides, turn
                offer_cut(grower, slot, rank, cut, missing_left > 0)


@small_kernel
def _next_cut(rank: Array, gain: Array, size: int, last_cut: int, least: float) -> int:
    """Return the lowest rank above `last_cut` whose cut gains at least so much."""
    lowest = filled(np.int32(ABOVE_ALL_RANKS))
    for first in range(0, size, 16):
        cuts = load(rank, first)
        is_lower = (load(gain, first) >= least) & (cuts > last_cut) & (cuts < lowest)
        lowest = where(is_lower, cuts, lowest)
    return int(np.int64(lowest_lane(lowest)))


@small_kernel
def _sides(rank: Array, size: int, cut: int, moved_rank: int) -> int:
    """Return a bit for each sample, which is set if a cut parts it from the first sample."""
    sides = 0
    for first in range(0, size, 16):
        sides |= bits((load(rank, first) <= cut) | (load(rank, first) == moved_rank)) << first
    return (~sides if sides & 1 else sides) & ((1 << size) - 1)
