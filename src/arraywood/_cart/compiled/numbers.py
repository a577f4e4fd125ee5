"""Squared error and Poisson. `target` describes each of these functions."""

import math

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.arithmetic import exponent_for, log1p, two_factors, weigh_samples
from arraywood._cart.compiled.excess import gains_of_excess
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.primitives import either, tail
from arraywood._cart.compiled.state import (
    LOW_32,
    POISSON,
    ROW_SHIFT,
    Buckets,
    NumberTarget,
    Output,
    Record,
    Work,
)
from arraywood._cart.targets.number_criteria import (
    HIGHEST_FLOOR,
    LEAST_CHANGE,
    SMALL_CHANGE,
    squared_gain,
)

small_kernel(squared_gain)

#: How far an estimated gain may be off, as a share of the node's cost.
_MARGIN = 1e-9


def class_of_row(target: NumberTarget, row: int) -> int:
    """See `target.class_of_row`."""
    return 0


def sum_node(target: NumberTarget, fit: Record, node: Record, work: Work, output: Output) -> bool:
    """Follow `vectorised.node_sums.sum_numbers`. The values are weight, mean and deviation."""
    samples, start, size = work.samples, node.start, node.size
    height, weight, amount = target.height, target.weight, target.amount
    weigh_samples(fit, node, work, weight)
    lowest, highest = np.inf, -np.inf
    for i in range(size):
        height[i] = target.y[samples[start + i] >> ROW_SHIFT]
        lowest, highest = min(lowest, height[i]), max(highest, height[i])
    first_value = fit.n_values
    fit.n_values += 3
    output.value[first_value] = math.ldexp(node.weight, -node.weight_exponent)
    output.value[first_value + 1], output.value[first_value + 2] = lowest + 0.0, 0.0
    if lowest == highest:
        return False

    exponent, total = exponent_for(highest - lowest, node.weight), 0
    first, second = two_factors(exponent)
    for i in range(size):
        height[i] = (height[i] - lowest) * first * second
        amount[i] = np.int64(np.rint(height[i] * weight[i]))
        total += amount[i]
    mean, cost = total / node.weight, 0.0
    if fit.criterion == POISSON:
        node.floor = min(math.ldexp(lowest, exponent), HIGHEST_FLOOR)
        for i in range(size):
            cost += _poisson_loss(height[i], mean, node.floor) * weight[i]
        deviation = max(cost / node.weight, 0.0)
    else:
        for i in range(size):
            cost += (height[i] - mean) ** 2 * weight[i]
            target.swing[i] = abs(amount[i] - mean * weight[i])
        deviation = math.sqrt(cost / node.weight)
    output.value[first_value + 1] = lowest + math.ldexp(mean, -exponent)
    output.value[first_value + 2] = math.ldexp(deviation, -exponent)
    target.total[0], target.total[1] = node.weight, total
    node.width, node.height_exponent, node.mean = 2, exponent, mean
    node.cost = node.rough_cost = cost
    # A row that is far lighter than the rest can set the range, and leave the others few digits.
    node.margin = _MARGIN * (cost + 1e-4 * math.sqrt(cost * node.weight) * mean) + size * mean
    return True


@kernel
def _poisson_loss(height: float, mean: float, floor: float) -> float:
    """See `targets.number_criteria.poisson_loss`."""
    scale = floor + mean
    change = np.fmax((height - mean) / scale, LEAST_CHANGE)
    if abs(change) < SMALL_CHANGE:
        return scale * (change * change * (1 / 2 - change * (1 / 6 - change * (1 / 12))))
    return scale * ((1 + change) * log1p(change) - change)


def add_sample(target: NumberTarget, sums: Array, first: int, i: int) -> None:
    """See `target.add_sample`."""
    sums[first] += target.weight[i]
    sums[first + 1] += target.amount[i]


def weight_of(target: NumberTarget, node: Record, sums: Array, first: int) -> int:
    """See `target.weight_of`."""
    return sums[first]


def node_cost(target: NumberTarget, fit: Record, node: Record) -> float:
    """See `target.node_cost`."""
    return node.cost


def exact_cost(target: NumberTarget, fit: Record, node: Record, work: Work) -> float:
    """See `target.exact_cost`."""
    left, left_sum = work.left[0], work.left[1]
    right, right_sum = target.total[0] - left, target.total[1] - left_sum
    if fit.criterion == POISSON:
        return node.cost - _poisson_gain(node, left, left_sum, right, right_sum)
    return node.cost - squared_gain(
        float(left), float(left_sum), float(right), float(right_sum), 0.0
    )


@kernel
def _poisson_gain(node: Record, left: int, left_sum: int, right: int, right_sum: int) -> float:
    """See `targets.number_criteria.poisson_gain`."""
    if not (left and right) or (node.floor == 0 and not (left_sum and right_sum)):
        return -np.inf
    mean = (float(left_sum) + right_sum) / (float(left) + right)
    gain = left * _poisson_loss(left_sum / left, mean, node.floor)
    return gain + right * _poisson_loss(right_sum / right, mean, node.floor)


def estimate_gains(target: NumberTarget, fit: Record, node: Record, work: Work, size: int) -> None:
    """Each side saves some loss by predicting its own mean, and not the node's."""
    keys, gain, mean, node_weight, node_total = (
        work.sorted_keys,
        work.gain,
        node.mean,
        node.weight,
        target.total[1],
    )
    weight, total = work.left[0], work.left[1]
    for cut in range(size + 1):
        if fit.criterion == POISSON:
            gain[cut] = _poisson_gain(node, weight, total, node_weight - weight, node_total - total)
        else:
            gain[cut] = _saved(weight, total, mean) + _saved(
                node_weight - weight, node_total - total, mean
            )
        if cut < size:
            i = keys[cut] & LOW_32
            weight, total = weight + target.weight[i], total + target.amount[i]


@small_kernel
def _saved(weight: int, total: int, node_mean: float) -> float:
    return (total - node_mean * weight) ** 2 / max(weight, 1)


def sum_left(
    target: NumberTarget, node: Record, work: Work, rank: Array, cut: int, moved_rank: int
) -> int:
    """See `target.sum_left`."""
    n_left = weight = total = 0
    for i in range(node.size):
        goes_left = (rank[i] <= cut) | (rank[i] == moved_rank)
        n_left, weight = n_left + goes_left, weight + either(goes_left, target.weight[i], 0)
        total += either(goes_left, target.amount[i], 0)
    work.left[0], work.left[1] = weight, total
    return n_left


def count_buckets(
    target: NumberTarget,
    node: Record,
    rank: Array,
    buckets: Buckets,
    base: int,
    shift: int,
    n_buckets: int,
) -> None:
    """See `target.count_buckets`."""
    weight, total, swing = buckets.sums, tail(buckets.sums, n_buckets + 2), buckets.swing
    for bucket in range(n_buckets + 2):
        weight[bucket], total[bucket], swing[bucket] = 0, 0, 0.0
    for i in range(node.size):
        bucket = ((rank[i] - base) >> shift) + 1
        weight[bucket] += target.weight[i]
        total[bucket] += target.amount[i]
        if shift:
            swing[bucket] += target.swing[i]
    weight_before = total_before = 0
    for bucket in range(n_buckets + 1):
        weight_before, total_before = weight_before + weight[bucket], total_before + total[bucket]
        weight[bucket] = buckets.weight[bucket] = weight_before
        total[bucket] = total_before


def bucket_gains(
    target: NumberTarget,
    fit: Record,
    node: Record,
    buckets: Buckets,
    n_buckets: int,
    missing_left: int,
    has_insides: bool,
) -> None:
    """For squared error alone; see `excess`."""
    weight, total, swing, mean = (
        buckets.weight,
        tail(buckets.sums, n_buckets + 2),
        buckets.swing,
        node.mean,
    )
    node_weight, node_total = node.weight, target.total[1]
    weight_moved = missing_left * (node_weight - weight[n_buckets])
    total_moved = missing_left * (node_total - total[n_buckets])
    for bucket in range(n_buckets):
        left, left_total = weight[bucket + 1] + weight_moved, total[bucket + 1] + total_moved
        # The lighter side gives the excess with more digits.
        from_right = mean * (node_weight - left) - (node_total - left_total)
        excess = left_total - mean * left if left < node_weight - left else from_right
        change = (total[bucket + 1] - total[bucket]) - mean * (weight[bucket + 1] - weight[bucket])
        buckets.after[bucket] = excess**2
        buckets.inside[bucket] = (abs(excess - change / 2) + swing[bucket + 1] / 2) ** 2
    gains_of_excess(node, buckets, n_buckets, weight_moved, has_insides)


def plain_value(target: NumberTarget, i: int) -> tuple[int, float]:
    """See `target.plain_value`."""
    return 0, target.height[i]
