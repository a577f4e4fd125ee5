"""Sort some samples by one feature, estimate every cut among them, and offer the best."""

from typing import Any

import numpy as np

from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, offer
from arraywood._cart.compiled.sorting import sort_keys
from arraywood._cart.compiled.state import LOW_32, RANK_SHIFT, Offers, Record, Work
from arraywood._cart.compiled.target import add_sample, add_scores, exact_cost, weight_of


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
    keys, gain, left, right, width = work.sorted_keys, work.gain, work.left, work.right, node.width
    for missing_left in range(1 + (n_missing > 0)):
        # Cut number c has the first c keys on its left.
        n_left = n_below + missing_left * n_missing
        first = max(fit.min_samples_leaf - n_left, int(n_below == 0))
        last = min(node.size - fit.min_samples_leaf - n_left, size)
        if first > last:
            continue
        for cut in range(size + 1):
            gain[cut] = -node.score
        for k in range(width):
            left[k] = work.sums_below[k] + missing_left * work.sums_missing[k]
        left_weight = weight_of(target, node, left, 0)
        add_scores(target, fit, node, work, left, size, 1)
        for k in range(width):
            right[k] = target.total[k] - left[k]
        add_scores(target, fit, node, work, right, size, -1)

        if node.min_weight > 0:
            for cut in range(size + 1):
                if min(left_weight, node.weight - left_weight) < node.min_weight:
                    gain[cut] = -np.inf
                left_weight += target.weight[keys[cut] & LOW_32] if cut < size else 0
        for cut in range(1, size):
            is_between = keys[cut - 1] >> RANK_SHIFT != keys[cut] >> RANK_SHIFT
            gain[cut] = gain[cut] if is_between else -np.inf
        best_gain = -np.inf
        for cut in range(first, last + 1):
            best_gain = max(best_gain, gain[cut])
        node.best_gain = max(node.best_gain, best_gain)
        least_gain = node.best_gain - node.margin
        if best_gain < least_gain:
            continue

        for k in range(width):
            left[k] = work.sums_below[k] + missing_left * work.sums_missing[k]
        rank = rank_below
        for cut in range(last + 1):
            if cut:
                add_sample(target, left, 0, keys[cut - 1] & LOW_32, 1)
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
                    work.feature[slot],
                    place,
                    0.0,
                    fit.criterion,
                )
