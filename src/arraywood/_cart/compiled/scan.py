"""Sort some samples by one feature, estimate every cut among them, and offer the best.

The samples are those in a *window* of the feature's ranks. The ones below the window have the sums
`work.sums_below`, and the missing ones `work.sums_missing`.
"""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, offer
from arraywood._cart.compiled.primitives import either, tail
from arraywood._cart.compiled.sorting import sort_keys
from arraywood._cart.compiled.state import LOW_32, RANK_SHIFT, Grower
from arraywood._cart.compiled.target import add_sample, estimate_gains, exact_cost, weight_of
from arraywood._cart.compiled.vectors import bits, count_bits, load, lowest_bit


class Window(NamedTuple):
    """How many keys are listed; the highest rank below them; and the samples below, or missing."""

    n_keys: int
    rank_below: int
    n_below: int
    n_missing: int


@kernel
def list_all(grower: Grower, slot: int, rank: Array) -> Window:
    """List the keys in the window of all ranks but the missing one."""
    node, work, n_keys = grower.node, grower.work, 0
    missing_rank = grower.shape.missing_rank[work.feature[slot]]
    for k in range(node.width):
        work.sums_below[k] = work.sums_missing[k] = 0
    for i in range(node.size):
        work.keys[n_keys] = np.int64(rank[i]) << RANK_SHIFT | i
        n_keys += rank[i] != missing_rank
        if rank[i] == missing_rank:
            add_sample(grower, work.sums_missing, 0, i)
    return Window(n_keys, 0, 0, node.size - n_keys)


@kernel
def list_window(grower: Grower, slot: int, rank: Array) -> Window:
    """List the keys in the window that `buckets.keep_window` has kept."""
    node, work, estimates = grower.node, grower.work, grower.room
    rank_below, last_rank = estimates.rank_below[slot], estimates.last_rank[slot]
    sums = tail(estimates.window_sums, 2 * slot * node.width)
    for k in range(node.width):
        work.sums_below[k], work.sums_missing[k] = sums[k], sums[node.width + k]
    n_keys = n_below = 0
    for first in range(0, node.size, 16):
        ranks = load(rank, first)
        in_node = (1 << min(node.size - first, 16)) - 1
        n_below += count_bits(bits(ranks <= rank_below) & in_node)
        inside = bits((ranks > rank_below) & (ranks <= last_rank)) & in_node
        while inside:
            i = first + lowest_bit(inside)
            inside = inside & (inside - 1)
            work.keys[n_keys] = np.int64(rank[i]) << RANK_SHIFT | i
            n_keys += 1
    return Window(n_keys, rank_below, n_below, estimates.n_missing[slot])


@kernel
def scan_keys(grower: Grower, slot: int, window: Window) -> None:
    """Search the cuts before, between and after `work.keys`. Cut c has c keys on its left."""
    fit, node, work = grower.fit, grower.node, grower.work
    n_keys, rank_below, n_below, n_missing = window
    sort_keys(work, n_keys, RANK_SHIFT)
    keys, gain, left = work.sorted_keys, work.gain, work.left
    keys[n_keys] = 2**63 - 1
    for missing_left in range(1 + (n_missing > 0)):
        n_left = n_below + missing_left * n_missing
        first = max(fit.min_samples_leaf - n_left, int(n_below == 0))
        last = min(node.size - fit.min_samples_leaf - n_left, n_keys)
        if first > last:
            continue
        for k in range(node.width):
            left[k] = work.sums_below[k] + missing_left * work.sums_missing[k]
        if node.min_weight > 0:
            first, last = _heavy_enough(grower, first, last)
        estimate_gains(grower, n_keys)
        best_gain = -np.inf
        previous = keys[first - 1] >> RANK_SHIFT if first else -1
        for cut in range(first, last + 1):
            # No cut parts equal values.
            rank = keys[cut] >> RANK_SHIFT
            own_gain = gain[cut] = either(rank != previous, gain[cut], -np.inf)
            best_gain, previous = max(best_gain, own_gain), rank
        node.best_gain = max(node.best_gain, best_gain)
        least_gain = node.best_gain - node.margin
        if best_gain < least_gain:
            continue

        for k in range(node.width):
            left[k] = work.sums_below[k] + missing_left * work.sums_missing[k]
        rank = rank_below
        for cut in range(last + 1):
            if cut:
                add_sample(grower, left, 0, keys[cut - 1] & LOW_32)
                rank = keys[cut - 1] >> RANK_SHIFT
            if gain[cut] >= least_gain and cut >= first:
                offer(grower, exact_cost(grower), slot, missing_left * SECOND_FAMILY + rank, 0.0)


@kernel
def _heavy_enough(grower: Grower, first: int, last: int) -> tuple[int, int]:
    """Narrow a range of cuts to those that leave `min_weight` on both sides."""
    node, keys = grower.node, grower.work.sorted_keys
    weight = weight_of(grower, grower.work.left, 0)
    for cut in range(last + 1):
        weight += grower.target.weight[keys[cut - 1] & LOW_32] if cut else 0
        if weight < node.min_weight:
            first = max(first, cut + 1)
        if node.weight - weight < node.min_weight:
            last = min(last, cut - 1)
    return first, last
