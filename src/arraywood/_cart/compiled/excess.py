"""A ceiling on what squared error, and so Gini, can gain by a cut inside a bucket.

A cut's *excess* is the sum on its left, less what the node's mean would put there. It gains
``excess**2 * weight / (left weight * right weight)``. Inside a bucket the excess is furthest from
zero if all rows that push it one way come first, and the divisor is least at one of the ends. Say
the excess is 10 after a bucket whose rows added 2 and took away 1: inside, it is between 8 and 11.
"""

from arraywood._cart.compiled.jit import rough_kernel
from arraywood._cart.compiled.state import Estimates, Record


@rough_kernel
def gains_of_excess(
    node: Record, buckets: Estimates, n_buckets: int, weight_moved: int, has_insides: bool
) -> None:
    """Turn the squared excesses in `buckets.after` and `buckets.inside` into gains."""
    weight, total, lightest = buckets.weight, node.weight, node.lightest
    for bucket in range(n_buckets):
        left = weight[bucket + 1] + weight_moved
        buckets.after[bucket] *= total / (float(left) * max(total - left, lightest))
    for bucket in range(n_buckets if has_insides else 0):
        least_left = min(weight[bucket] + weight_moved + lightest, total - lightest)
        least_right = max(total - weight[bucket + 1] - weight_moved, lightest)
        divisor = min(
            float(least_left) * (total - least_left), float(least_right) * (total - least_right)
        )
        buckets.inside[bucket] *= total / divisor
