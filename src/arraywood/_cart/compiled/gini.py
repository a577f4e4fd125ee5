"""Estimates of what cuts gain by Gini. `target` describes these functions."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.excess import gains_of_excess
from arraywood._cart.compiled.jit import rough_kernel, small_kernel
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.state import LOW_32, Grower
from arraywood._cart.compiled.vectors import filled, where


@small_kernel
def estimate_gini(grower: Grower, size: int) -> None:
    """See `target.estimate_gains`."""
    node, target, work = grower.node, grower.target, grower.work
    keys, gain, score, width = work.sorted_keys, work.gain, node.score, node.width
    left = target.scratch
    right = tail(target.scratch, width)
    left_terms = right_terms = left_weight = right_weight = 0.0
    for k in range(width):
        left[k], right[k] = work.left[k], target.total[k] - work.left[k]
        left_terms, right_terms = left_terms + left[k] ** 2, right_terms + right[k] ** 2
        left_weight, right_weight = left_weight + left[k], right_weight + right[k]
    for cut in range(size + 1):
        # The right side comes by subtraction, whose error must not outgrow a light side.
        right_score = min(abs(right_terms / right_weight), abs(right_weight))
        gain[cut] = left_terms / left_weight + (right_score if right_weight else 0.0) - score
        if cut < size:
            k = target.label[keys[cut] & LOW_32]
            moved = float(target.weight[keys[cut] & LOW_32])
            left_terms += moved * (2 * left[k] + moved)
            right_terms -= moved * (2 * right[k] - moved)
            left[k], right[k] = left[k] + moved, right[k] - moved
            left_weight = left_weight + moved
            right_weight = right_weight - moved


def prepare_pairs(grower: Grower) -> float:
    """Write each sample's part of the second class's excess; or list the samples class by class."""
    node, target, pairs = grower.node, grower.target, grower.room
    if node.width == 2:
        second = target.total[1] / node.weight
        for i in range(node.size):
            pairs.pull[i] = (target.label[i] - second) * pairs.share[i]
        return 2.0 * node.weight
    n_listed = 0
    class_end = tail(pairs.by_class, node.size + 1)
    for k in range(node.width):
        for i in range(node.size):
            pairs.by_class[n_listed] = i
            n_listed += target.label[i] == k
        class_end[k], pairs.pull[k] = n_listed, target.total[k] / node.weight
    return float(node.weight)


def excess_of_cuts(grower: Grower, rank: Array, cuts: Any) -> tuple[Any, Any]:
    """A class's excess is ``own - share * left``. Its square is added up term by term."""
    node, pairs = grower.node, grower.room
    left = excess = squares = cross = filled(np.float32(0))
    if node.width == 2:
        for i in range(node.size):
            goes_left = cuts >= rank[i]
            left = where(goes_left, left + pairs.share[i], left)
            excess = where(goes_left, excess + pairs.pull[i], excess)
        return left, excess * excess
    first = 0
    class_end = tail(pairs.by_class, node.size + 1)
    for k in range(node.width):
        own = filled(np.float32(0))
        for place in range(first, class_end[k]):
            i = pairs.by_class[place]
            own = where(cuts >= rank[i], own + pairs.share[i], own)
        first = class_end[k]
        left = left + own
        squares = squares + own * own
        cross = cross + own * pairs.pull[k]
    return left, squares - left * (cross * 2 - left * (node.score / node.weight))


@rough_kernel
def gini_bucket_gains(grower: Grower, n_buckets: int, missing_left: int, has_insides: bool) -> None:
    """Gini is squared error on each class's 0s and 1s; `excess` has the idea."""
    node, target, buckets = grower.node, grower.target, grower.room
    weight, after, inside = buckets.weight, buckets.after, buckets.inside
    weight_moved = missing_left * (node.weight - weight[n_buckets])
    for bucket in range(n_buckets):
        after[bucket] = inside[bucket] = 0.0
    # With two classes, one's excess is the other's shortfall.
    n_counted, times = (1, 2.0) if node.width == 2 else (node.width, 1.0)
    for k in range(n_counted):
        before = tail(buckets.sums, k * (n_buckets + 2))
        share = target.total[k] / node.weight
        moved = missing_left * (target.total[k] - before[n_buckets]) - share * weight_moved
        if not has_insides:
            for bucket in range(n_buckets):
                after[bucket] += (
                    times * (before[bucket + 1] + moved - share * weight[bucket + 1]) ** 2
                )
            continue
        for bucket in range(n_buckets):
            excess = before[bucket + 1] + moved - share * weight[bucket + 1]
            own = before[bucket + 1] - before[bucket]
            others = weight[bucket + 1] - weight[bucket] - own
            after[bucket] += times * excess**2
            inside[bucket] += times * max(excess + share * others, (1 - share) * own - excess) ** 2
    gains_of_excess(node, buckets, n_buckets, weight_moved, has_insides)
