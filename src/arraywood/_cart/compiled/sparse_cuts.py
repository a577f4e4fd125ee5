"""The search for a node's split on sparse columns, which never lists the zeros."""

from arraywood._cart.compiled.best_cuts import mark_sides
from arraywood._cart.compiled.draws import cut_seed, random_threshold
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import is_allowed, offer
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.scan import Window, scan_keys
from arraywood._cart.compiled.sparse import list_keys, varies
from arraywood._cart.compiled.state import ABOVE_ALL_RANKS, LOW_32, RANK_SHIFT, Grower
from arraywood._cart.compiled.target import add_sample, exact_cost

__all__ = ["mark_sides", "search_features"]


def search_features(grower: Grower, n_drawn: int) -> None:
    """See `search.search_features`."""
    node = grower.node
    for slot in range(list_keys(grower, n_drawn)):
        if varies(grower, slot) and grower.work.turn[slot] <= node.settled_turn:
            node.can_divide = True
            if grower.fit.random_cuts:
                _offer_random_cut(grower, slot)
            else:
                _scan_both_signs(grower, slot)


@small_kernel
def _scan_both_signs(grower: Grower, slot: int) -> None:
    """Scan a feature's negative values, then its positive ones with all else below them."""
    node, work, columns = grower.node, grower.work, grower.columns
    zero_rank = columns.zero_rank[work.feature[slot]]
    for is_positive in range(int(zero_rank == 0), 2):
        for k in range(node.width):
            work.sums_below[k] = work.sums_missing[k] = 0
        n_keys = 0
        for index in range(columns.slot_bounds[slot], columns.slot_bounds[slot + 1]):
            key = columns.keys[index]
            if (key >> RANK_SHIFT > zero_rank) == is_positive:
                add_sample(grower, work.sums_below, 0, key & LOW_32)
                work.keys[n_keys] = key
                n_keys += 1
        for k in range(node.width):
            work.sums_below[k] = is_positive * (grower.target.total[k] - work.sums_below[k])
        if n_keys:
            n_below = is_positive * (node.size - n_keys)
            scan_keys(grower, slot, Window(n_keys, zero_rank, n_below, 0))


@kernel
def _offer_random_cut(grower: Grower, slot: int) -> None:
    """Add up the side that has no zeros; the other side has the rest."""
    node = grower.node
    work = grower.work
    columns = grower.columns
    feature = grower.work.feature[slot]
    first = columns.slot_bounds[slot]
    stop = columns.slot_bounds[slot + 1]
    values = tail(columns.values, columns.offsets[feature])
    zero_rank = columns.zero_rank[feature]
    lowest, highest = (zero_rank, zero_rank) if stop - first < node.size else (ABOVE_ALL_RANKS, 0)
    for index in range(first, stop):
        rank = columns.keys[index] >> RANK_SHIFT
        lowest, highest = min(lowest, rank), max(highest, rank)
    threshold = random_threshold(cut_seed(node, feature), values[lowest], values[highest])

    zeros_go_left, n_counted = threshold >= 0, 0
    cut = zero_rank if zeros_go_left else 0
    for k in range(node.width):
        work.left[k] = 0
    for index in range(first, stop):
        rank = columns.keys[index] >> RANK_SHIFT
        cut = max(cut, rank) if values[rank] <= threshold else cut
        if (values[rank] <= threshold) != zeros_go_left:
            add_sample(grower, work.left, 0, columns.keys[index] & LOW_32)
            n_counted += 1
    for k in range(node.width if zeros_go_left else 0):
        work.left[k] = grower.target.total[k] - work.left[k]
    if is_allowed(grower, node.size - n_counted if zeros_go_left else n_counted):
        offer(grower, exact_cost(grower), slot, cut, threshold)
