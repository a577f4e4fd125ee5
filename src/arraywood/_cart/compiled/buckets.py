"""Ruling out most of a feature's cuts without sorting.

The samples are counted in buckets of ranks. That gives the gain of the cut after each bucket, and a
ceiling on the gain of any cut inside it (see `excess`). Only the buckets whose ceiling reaches the
best gain of any feature need sorting. The idea is that of CLOUDS (Alsabti, Ranka and Singh, 1998).
"""

import math

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, rough_kernel, small_kernel
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.state import Estimates, Grower, Record
from arraywood._cart.compiled.target import bucket_gains, count_buckets
from arraywood._cart.compiled.tuning import MOST_BUCKETS

NO_GAIN = -1e300


@kernel
def estimate_buckets(grower: Grower, slot: int, rank: Array, lowest: int, highest: int) -> None:
    """Fill in each bucket's ceiling, and keep the highest as the slot's promise.

    The samples' ranks run from `lowest` to `highest`.
    """
    fit, node, work, buckets = grower.fit, grower.node, grower.work, grower.room
    size = node.size
    n_missing = 0
    missing_rank = grower.shape.missing_rank[work.feature[slot]]
    buckets.lowest[slot], buckets.highest[slot] = lowest, highest
    if highest == missing_rank:
        highest = lowest
        for i in range(size):
            n_missing += rank[i] == missing_rank
            highest = max(highest, rank[i] if rank[i] != missing_rank else lowest)
    shift = 0
    n_wanted = min(MOST_BUCKETS, int(fit.buckets_per_root * math.sqrt(size)))
    while (highest - lowest) >> shift >= n_wanted:
        shift += 1
    # The lowest rank gets a bucket of its own, since in many columns it is most of the rows.
    base = lowest - (1 << shift) + 1
    n_buckets = ((highest - base) >> shift) + 1
    node.base, node.shift, node.n_buckets, node.last_rank = base, shift, n_buckets, highest
    if n_missing:
        after_all = base + (n_buckets << shift)
        for i in range(size):
            work.shifted_rank[i] = after_all if rank[i] == missing_rank else rank[i]
        rank = work.shifted_rank
    count_buckets(grower, rank, base, shift, n_buckets)
    if fit.min_samples_leaf > 1:
        _count_rows(rank, buckets, size, base, shift, n_buckets)

    buckets.promise[slot], buckets.n_missing[slot] = NO_GAIN, n_missing
    for missing_left in range(1 + (n_missing > 0)):
        bucket_gains(grower, n_buckets, missing_left, shift > 0)
        first_cut, last_cut = 1, n_buckets
        if fit.restricts_cuts:
            first_cut, last_cut = _allowed_cuts(grower, missing_left, n_missing)
        promise = _find_ceilings(node, buckets, missing_left, first_cut, last_cut)
        buckets.promise[slot] = max(buckets.promise[slot], promise)


@kernel
def keep_window(grower: Grower, slot: int, first: int, longest_gap: int) -> int:
    """Keep the next window of buckets that could win, from `first` on. Return its end, or 0.

    A window goes on over at most `longest_gap` buckets in a row that cannot win.
    """
    node, buckets = grower.node, grower.room
    n_buckets = node.n_buckets
    least_gain = node.best_gain - node.margin
    while first < n_buckets and buckets.ceiling[first] < least_gain:
        first += 1
    if first == n_buckets:
        return 0
    last = first
    while True:
        further = min(last + longest_gap + 1, n_buckets - 1)
        while buckets.ceiling[further] < least_gain:
            further -= 1
        if further == last:
            break
        last = further

    # A bucket of one rank has no cuts inside, and goes below the window.
    first += node.shift == 0 or first == 0
    buckets.rank_below[slot] = min(node.base + (first << node.shift) - 1, node.last_rank)
    buckets.last_rank[slot] = min(node.base + ((last + 1) << node.shift) - 1, node.last_rank)
    buckets.window_weight[slot] = buckets.weight[last + 1] - buckets.weight[first]
    kept = tail(buckets.window_sums, 2 * slot * node.width)
    for k in range(node.width):
        before = tail(buckets.sums, k * (n_buckets + 2))
        kept[k], kept[node.width + k] = before[first], grower.target.total[k] - before[n_buckets]
    return last + 1


@small_kernel
def _count_rows(
    rank: Array, buckets: Estimates, size: int, base: int, shift: int, n_buckets: int
) -> None:
    """Fill in the number of rows before each bucket."""
    for bucket in range(n_buckets + 2):
        buckets.rows[bucket] = 0
    for i in range(size):
        buckets.rows[((rank[i] - base) >> shift) + 1] += 1
    for bucket in range(n_buckets):
        buckets.rows[bucket + 1] += buckets.rows[bucket]


@small_kernel
def _allowed_cuts(grower: Grower, missing_left: int, n_missing: int) -> tuple[int, int]:
    """Return the first bucket with enough before it, and the last with enough from it on."""
    fit, node, buckets = grower.fit, grower.node, grower.room
    first, last, n_buckets = 1, 0, node.n_buckets
    for cut in range(1, n_buckets + 1):
        weight = buckets.weight[cut] + missing_left * (node.weight - buckets.weight[n_buckets])
        has_left = weight >= node.min_weight
        has_right = node.weight - weight >= node.min_weight
        if fit.min_samples_leaf > 1:
            n_left = buckets.rows[cut] + missing_left * n_missing
            has_left &= n_left >= fit.min_samples_leaf
            has_right &= node.size - n_left >= fit.min_samples_leaf
        first, last = first + (not has_left), last + has_right
    return first, last


@rough_kernel
def _find_ceilings(
    node: Record, buckets: Estimates, missing_left: int, first_cut: int, last_cut: int
) -> float:
    """Find the most that a cut in or just after each bucket can gain, and return the highest.

    The cuts before the buckets from `first_cut` to `last_cut` are allowed, and raise `best_gain`.
    """
    weight, has_insides = buckets.weight, node.shift > 0
    reached = highest = NO_GAIN
    for bucket in range(node.n_buckets):
        is_past_first = bucket + 1 >= first_cut
        after = buckets.after[bucket] if is_past_first & (bucket < last_cut) else NO_GAIN
        is_open = has_insides & (bucket > 0) & is_past_first & (bucket <= last_cut)
        best = max(buckets.inside[bucket], after) if is_open else after
        best = best if weight[bucket + 1] > weight[bucket] else NO_GAIN
        buckets.ceiling[bucket] = max(best, buckets.ceiling[bucket]) if missing_left else best
        reached, highest = max(reached, after), max(highest, best)
    node.best_gain = max(node.best_gain, reached)
    return highest
