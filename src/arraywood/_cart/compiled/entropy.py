"""Estimates of what cuts gain by entropy. `target` describes these functions."""

import math

from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.state import LOW_32, Grower


@small_kernel
def x_log_x(grower: Grower, count: int) -> float:
    """Return a weight times its logarithm."""
    return grower.target.x_log_x[count] if count < grower.fit.n_logs else count * math.log2(count)


@kernel
def estimate_entropy(grower: Grower, size: int) -> None:
    """See `target.estimate_gains`."""
    node, target, work = grower.node, grower.target, grower.work
    keys, left, total, terms, weight = work.sorted_keys, work.left, target.total, 0.0, 0
    for k in range(node.width):
        terms += x_log_x(grower, left[k]) + x_log_x(grower, total[k] - left[k])
        weight += left[k]
    for cut in range(size + 1):
        sides = x_log_x(grower, weight) + x_log_x(grower, node.weight - weight)
        work.gain[cut] = terms - sides - node.score
        if cut < size:
            k, moved = target.label[keys[cut] & LOW_32], target.weight[keys[cut] & LOW_32]
            on_left, on_right = left[k], total[k] - left[k]
            terms += x_log_x(grower, on_left + moved) - x_log_x(grower, on_left)
            terms += x_log_x(grower, on_right - moved) - x_log_x(grower, on_right)
            left[k], weight = on_left + moved, weight + moved


@kernel
def entropy_bucket_gains(grower: Grower, n_buckets: int, missing_left: int) -> None:
    """At best, a bucket's own rows cost nothing, and those around it no more than they do now."""
    node, target, buckets = grower.node, grower.target, grower.room
    stride = n_buckets + 2
    weight = buckets.weight
    after = buckets.after
    inside = buckets.inside
    weight_moved = missing_left * (node.weight - weight[n_buckets])
    last_left_cost = 0.0
    for bucket in range(n_buckets):
        left_weight = weight[bucket + 1] + weight_moved
        left_cost = x_log_x(grower, left_weight)
        right_cost = x_log_x(grower, node.weight - left_weight)
        for k in range(node.width):
            moved = missing_left * (target.total[k] - buckets.sums[k * stride + n_buckets])
            left = buckets.sums[k * stride + bucket + 1] + moved
            left_cost -= x_log_x(grower, left)
            right_cost -= x_log_x(grower, target.total[k] - left)
        after[bucket] = node.rough_cost - left_cost - right_cost
        inside[bucket] = node.rough_cost - last_left_cost - right_cost
        last_left_cost = left_cost
