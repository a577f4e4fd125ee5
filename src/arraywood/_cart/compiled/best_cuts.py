"""The search for the best split of a node, on dense columns."""

import numpy as np

from arraywood._cart.compiled.buckets import NO_GAIN, estimate_buckets, keep_window
from arraywood._cart.compiled.columns import ranks_at
from arraywood._cart.compiled.dense import is_known_constant, read_ranks
from arraywood._cart.compiled.offers import offer_cut
from arraywood._cart.compiled.pairs import begin_pairs, estimate_cuts, offer_promising_cuts
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.scan import list_all, list_window, scan_keys
from arraywood._cart.compiled.state import ABOVE_ALL_RANKS, POISSON, Grower, Record
from arraywood._cart.compiled.subsets import holds_levels, offer_subsets
from arraywood._cart.compiled.tuning import MOST_BUCKETED_CLASSES, REFINED_NODE
from arraywood._cart.compiled.vectors import (
    bits,
    filled,
    highest_lane,
    load,
    lowest_lane,
    store,
    where,
)


def search_features(grower: Grower, n_drawn: int) -> None:
    """Estimate what each feature promises; then look closely at those that could win."""
    fit, node, work, estimates = grower.fit, grower.node, grower.work, grower.room
    padded_size = (node.size + 15) & ~15
    node.rank_stride = padded_size if n_drawn * padded_size <= fit.kept_ranks else 0
    uses_pairs = 2 < node.size <= fit.paired_node and node.rank_stride > 0 and begin_pairs(grower)
    uses_buckets = node.size >= fit.bucketed_node and node.width <= MOST_BUCKETED_CLASSES

    for slot in range(n_drawn):
        feature = work.feature[slot]
        estimates.promise[slot] = NO_GAIN
        if work.turn[slot] > node.settled_turn or is_known_constant(grower, feature):
            continue
        rank = tail(work.rank, slot * node.rank_stride)
        lowest, highest = read_ranks(grower, feature, rank)
        if lowest == highest:
            continue
        if holds_levels(grower.levels, feature):
            offer_subsets(grower, grower.levels, slot, rank)
            continue
        node.can_divide = True
        if uses_pairs:
            estimate_cuts(grower, slot, rank, highest)
        elif highest == lowest + 1 or node.size == 2:
            offer_cut(grower, slot, rank, lowest, False)
        elif uses_buckets and fit.criterion != POISSON:
            estimate_buckets(grower, slot, rank, lowest, highest)
            if estimates.promise[slot] >= node.best_gain - node.margin:
                keep_window(grower, slot, 0, node.n_buckets)
        else:
            scan_keys(grower, slot, list_all(grower, slot, rank))

    for slot in range(n_drawn):
        is_promising = estimates.promise[slot] >= node.best_gain - node.margin
        if not is_promising or work.turn[slot] > node.settled_turn:
            continue
        if uses_pairs:
            offer_promising_cuts(grower, slot)
            continue
        rank = ranks_at(grower, slot)
        if node.size < REFINED_NODE or estimates.window_weight[slot] < node.weight // 8:
            scan_keys(grower, slot, list_window(grower, slot, rank))
            continue
        # In a noisy node, only the two ends of a wide window may hold a cut that could win.
        estimate_buckets(grower, slot, rank, estimates.lowest[slot], estimates.highest[slot])
        end = keep_window(grower, slot, 0, node.n_buckets // 32)
        while end:
            scan_keys(grower, slot, list_window(grower, slot, rank))
            end = keep_window(grower, slot, end, node.n_buckets // 32)


def mark_sides(grower: Grower, record: Record, slot: int, cut: int) -> None:
    """See `search.mark_sides`."""
    rank = ranks_at(grower, slot)
    missing_rank = grower.shape.missing_rank[record.feature]
    moved_rank = missing_rank if record.missing_left else -1
    missing_lanes = 0
    low = filled(np.int32(0))
    high = filled(np.int32(ABOVE_ALL_RANKS))
    for first in range(0, grower.node.size, 16):
        ranks = load(rank, first)
        low = where((ranks <= cut) & (ranks > low), ranks, low)
        high = where((ranks > cut) & (ranks < high), ranks, high)
        goes_left = (ranks <= cut) | (ranks == moved_rank)
        store(grower.work.goes_left, first, where(goes_left, np.int32(1), 0))
        missing_lanes |= bits(ranks == missing_rank)
    record.low, record.high = highest_lane(low), lowest_lane(high)
    record.saw_missing = missing_lanes != 0
