"""Sort some samples by one feature, estimate every cut among them, and offer the best."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, is_allowed, offer
from arraywood._cart.compiled.primitives import either
from arraywood._cart.compiled.sorting import sort_keys
from arraywood._cart.compiled.state import LOW_32, RANK_SHIFT, Offers, Record, Work
from arraywood._cart.compiled.target import (
    add_sample,
    estimate_gains,
    exact_cost,
    sum_left,
    weight_of,
)


@kernel
def scan_keys(
    fit: Record,
    node: Record,
    target: Any,
    work: Work,
    offers: Offers,
    slot: int,
    size: int,
    rank_below: int,
    n_below: int,
    n_missing: int,
) -> None:
    """Search the cuts before, between and after `size` keys, for the feature drawn at `slot`.

    The keys are a *window* of the feature's ranks. Below it lie `n_below` samples, with ranks up
    to `rank_below` and the sums `work.sums_below`. The missing values have `work.sums_missing`.
    """
    sort_keys(work, size, RANK_SHIFT)
    keys, gain, left, width = work.sorted_keys, work.gain, work.left, node.width
    keys[size] = 2**63 - 1
    for missing_left in range(1 + (n_missing > 0)):
        # Cut number c has the first c keys on its left.
        n_left = n_below + missing_left * n_missing
        first = max(fit.min_samples_leaf - n_left, int(n_below == 0))
        last = min(node.size - fit.min_samples_leaf - n_left, size)
        if first > last:
            continue
        for k in range(width):
            left[k] = work.sums_below[k] + missing_left * work.sums_missing[k]
        if node.min_weight > 0:
            first, last = _heavy_enough(node, target, work, first, last)
        estimate_gains(target, fit, node, work, size)
        best_gain, previous = -np.inf, keys[first - 1] >> RANK_SHIFT if first else -1
        for cut in range(first, last + 1):
            # No cut parts equal values.
            rank = keys[cut] >> RANK_SHIFT
            own_gain = gain[cut] = either(rank != previous, gain[cut], -np.inf)
            best_gain, previous = max(best_gain, own_gain), rank
        node.best_gain = max(node.best_gain, best_gain)
        least_gain = node.best_gain - node.margin
        if best_gain < least_gain:
            continue

        for k in range(width):
            left[k] = work.sums_below[k] + missing_left * work.sums_missing[k]
        rank = rank_below
        for cut in range(last + 1):
            if cut:
                add_sample(target, left, 0, keys[cut - 1] & LOW_32)
                rank = keys[cut - 1] >> RANK_SHIFT
            if gain[cut] >= least_gain and cut >= first:
                cost, place = (
                    exact_cost(target, fit, node, work),
                    missing_left * SECOND_FAMILY + rank,
                )
                offer(
                    node,
                    offers,
                    cost,
                    work.turn[slot],
                    slot,
                    place,
                    0.0,
                    fit.criterion,
                )


@kernel
def _heavy_enough(node: Record, target: Any, work: Work, first: int, last: int) -> tuple[int, int]:
    """Narrow a range of cuts to those that leave `min_weight` on both sides."""
    weight = weight_of(target, node, work.left, 0)
    for cut in range(last + 1):
        weight += target.weight[work.sorted_keys[cut - 1] & LOW_32] if cut else 0
        if weight < node.min_weight:
            first = max(first, cut + 1)
        if node.weight - weight < node.min_weight:
            last = min(last, cut - 1)
    return first, last


@kernel
def offer_cut(
    fit: Record,
    node: Record,
    target: Any,
    work: Work,
    offers: Offers,
    slot: int,
    rank: Array,
    cut: int,
    moved_rank: int,
    threshold: float,
) -> None:
    """Offer the one cut that sends left the ranks up to `cut`, and `moved_rank` if it is not -1."""
    if is_allowed(fit, node, target, work, sum_left(target, node, work, rank, cut, moved_rank)):
        cost, place = exact_cost(target, fit, node, work), (moved_rank >= 0) * SECOND_FAMILY + cut
        offer(node, offers, cost, work.turn[slot], slot, place, threshold, fit.criterion)
