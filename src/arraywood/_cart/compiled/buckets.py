"""Ruling out most of a feature's cuts without sorting.

The samples are counted in buckets of ranks. That gives the gain of the cut after each bucket, and a
ceiling on the gain of any cut inside it (see `excess`). Only the buckets whose ceiling reaches the
best gain of any feature need sorting. The idea is that of CLOUDS (Alsabti, Ranka and Singh, 1998).
"""

import math

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, rough_kernel, small_kernel
from arraywood._cart.compiled.state import Estimates, Grower, Record
from arraywood._cart.compiled.target import bucket_gains, count_buckets
from arraywood._cart.compiled.tuning import MOST_BUCKETS

NO_GAIN = -1e300


@kernel
def find_window(grower: Grower, slot: int, rank: Array, lowest: int, highest: int) -> None:
    """Keep the ceiling on a feature's gains, and the window of ranks in which it could be met.

    The samples' ranks run from `lowest` to `highest`.
    """
    fit, node, work, buckets = grower.fit, grower.node, grower.work, grower.room
    size, n_missing, missing_rank = node.size, 0, grower.shape.missing_rank[work.feature[slot]]
    if highest == missing_rank:
        highest = lowest
        for i in range(size):
            n_missing += rank[i] == missing_rank
            highest = max(highest, rank[i] if rank[i] != missing_rank else lowest)
    shift, n_wanted = 0, min(MOST_BUCKETS, int(fit.buckets_per_root * math.sqrt(size)))
    while (highest - lowest) >> shift >= n_wanted:
        shift += 1
    # The lowest rank gets a bucket of its own, since in many columns it is most of the rows.
    base = lowest - (1 << shift) + 1
    n_buckets = ((highest - base) >> shift) + 1
    if n_missing:
        for i in range(size):
            work.shifted_rank[i] = (
                base + (n_buckets << shift) if rank[i] == missing_rank else rank[i]
            )
        rank = work.shifted_rank
    count_buckets(grower, rank, base, shift, n_buckets)
    if fit.min_samples_leaf > 1:
        _count_rows(rank, buckets, size, base, shift, n_buckets)

    first, last, promise = n_buckets, -1, NO_GAIN
    for missing_left in range(1 + (n_missing > 0)):
        bucket_gains(grower, n_buckets, missing_left, shift > 0)
        first_cut, last_cut = 1, n_buckets
        if fit.restricts_cuts:
            first_cut, last_cut = _allowed_cuts(
                fit, node, buckets, n_buckets, missing_left, n_missing
            )
        ceiling = _promises(node, buckets, n_buckets, shift > 0, first_cut, last_cut)
        least_gain = node.best_gain - node.margin
        if ceiling >= least_gain:
            low, high = 0, n_buckets - 1
            while buckets.inside[low] < least_gain:
                low += 1
            while buckets.inside[high] < least_gain:
                high -= 1
            first, last, promise = min(first, low), max(last, high), max(promise, ceiling)
    buckets.promise[slot] = promise
    if last < 0:
        return

    # A bucket of one rank has no cuts inside, and goes below the window.
    first += shift == 0 or first == 0
    width, stride = node.width, n_buckets + 2
    buckets.rank_below[slot] = min(base + (first << shift) - 1, highest)
    buckets.last_rank[slot] = min(base + ((last + 1) << shift) - 1, highest)
    buckets.n_missing[slot] = n_missing
    for k in range(width):
        buckets.window_sums[2 * slot * width + k] = buckets.sums[k * stride + first]
        missing = grower.target.total[k] - buckets.sums[k * stride + n_buckets]
        buckets.window_sums[(2 * slot + 1) * width + k] = missing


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
def _allowed_cuts(
    fit: Record, node: Record, buckets: Estimates, n_buckets: int, missing_left: int, n_missing: int
) -> tuple[int, int]:
    """Return the first bucket with enough before it, and the last with enough from it on."""
    first, last = 1, 0
    for cut in range(1, n_buckets + 1):
        weight = buckets.weight[cut] + missing_left * (node.weight - buckets.weight[n_buckets])
        has_left, has_right = weight >= node.min_weight, node.weight - weight >= node.min_weight
        if fit.min_samples_leaf > 1:
            n_left = buckets.rows[cut] + missing_left * n_missing
            has_left &= n_left >= fit.min_samples_leaf
            has_right &= node.size - n_left >= fit.min_samples_leaf
        first, last = first + (not has_left), last + has_right
    return first, last


@rough_kernel
def _promises(
    node: Record,
    buckets: Estimates,
    n_buckets: int,
    has_insides: bool,
    first_cut: int,
    last_cut: int,
) -> float:
    """Make `inside` the most that a cut in or just after each bucket can gain; return the highest.

    The cuts before the buckets from `first_cut` to `last_cut` are allowed, and raise `best_gain`.
    """
    weight, promise = buckets.weight, buckets.inside
    reached = ceiling = NO_GAIN
    for bucket in range(n_buckets):
        after = (
            buckets.after[bucket] if (bucket + 1 >= first_cut) & (bucket < last_cut) else NO_GAIN
        )
        is_open = has_insides & (bucket > 0) & (bucket + 1 >= first_cut) & (bucket <= last_cut)
        best = max(promise[bucket], after) if is_open else after
        best = promise[bucket] = best if weight[bucket + 1] > weight[bucket] else NO_GAIN
        reached, ceiling = max(reached, after), max(ceiling, best)
    node.best_gain = max(node.best_gain, reached)
    return ceiling
