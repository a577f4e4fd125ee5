"""Squared error and Poisson. `target` describes each of these functions."""

import math

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.arithmetic import exponent_for, log1p, two_factors, weigh_samples
from arraywood._cart.compiled.jit import kernel, small_kernel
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
    height, weight, amount, loss = target.height, target.weight, target.amount, target.loss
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
            loss[i] = (height[i] - mean) ** 2 * weight[i]
            cost += loss[i]
        deviation = math.sqrt(cost / node.weight)
    output.value[first_value + 1] = lowest + math.ldexp(mean, -exponent)
    output.value[first_value + 2] = math.ldexp(deviation, -exponent)
    target.total[0], target.total[1] = node.weight, total
    node.width, node.height_exponent, node.mean, node.cost, node.score = (
        2,
        exponent,
        mean,
        cost,
        0.0,
    )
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


def add_sample(target: NumberTarget, sums: Array, first: int, i: int, times: int) -> None:
    """See `target.add_sample`."""
    sums[first] += times * target.weight[i]
    sums[first + 1] += times * target.amount[i]


def weight_of(target: NumberTarget, node: Record, sums: Array, first: int) -> int:
    """See `target.weight_of`."""
    return sums[first]


def node_cost(target: NumberTarget, fit: Record, node: Record) -> float:
    """See `target.node_cost`."""
    return node.cost


def exact_cost(target: NumberTarget, fit: Record, node: Record, work: Work) -> float:
    """See `target.exact_cost`."""
    left, left_sum = float(work.left[0]), float(work.left[1])
    right, right_sum = float(target.total[0] - work.left[0]), float(target.total[1] - work.left[1])
    if fit.criterion != POISSON:
        return node.cost - squared_gain(left, left_sum, right, right_sum, 0.0)
    if node.floor == 0 and (left_sum == 0 or right_sum == 0):
        return np.inf
    mean = (left_sum + right_sum) / (left + right)
    gain = left * _poisson_loss(left_sum / left, mean, node.floor)
    return node.cost - (gain + right * _poisson_loss(right_sum / right, mean, node.floor))


def add_scores(
    target: NumberTarget, fit: Record, node: Record, work: Work, sums: Array, size: int, step: int
) -> None:
    """A side's score is the loss that it saves by predicting its own mean, and not the node's."""
    keys, gain, mean = work.sorted_keys, work.gain, node.mean
    weight, total = sums[0], sums[1]
    cut = 0 if step > 0 else size
    for n_added in range(size + 1):
        if fit.criterion != POISSON:
            excess = total - mean * weight
            gain[cut] += excess * excess / max(weight, 1)
        elif node.floor == 0 and total == 0:
            gain[cut] = -np.inf
        elif weight:
            gain[cut] += weight * _poisson_loss(total / weight, mean, node.floor)
        if n_added < size:
            i = keys[min(cut, cut + step)] & LOW_32
            weight, total, cut = weight + target.weight[i], total + target.amount[i], cut + step
    sums[0], sums[1] = weight, total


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
    sums, stride, loss = buckets.sums, n_buckets + 2, buckets.loss
    for bucket in range(stride):
        sums[bucket], sums[stride + bucket], loss[bucket] = 0, 0, 0.0
    for i in range(node.size):
        bucket = ((rank[i] - base) >> shift) + 1
        sums[bucket] += target.weight[i]
        sums[stride + bucket] += target.amount[i]
        if shift:
            loss[bucket] += target.loss[i]
    weight, total, total_loss = 0, 0, 0.0
    for bucket in range(n_buckets + 1):
        weight, total = weight + sums[bucket], total + sums[stride + bucket]
        total_loss += loss[bucket]
        sums[bucket] = buckets.weight[bucket] = weight
        sums[stride + bucket], loss[bucket] = total, total_loss


def bucket_gains(
    target: NumberTarget,
    fit: Record,
    node: Record,
    buckets: Buckets,
    n_buckets: int,
    missing_left: int,
) -> None:
    """For squared error alone. Each side's own sum keeps a light side's digits."""
    sums, stride, mean = buckets.sums, n_buckets + 2, node.mean
    node_weight, node_total = target.total[0], target.total[1]
    weight_moved = missing_left * (node_weight - sums[n_buckets])
    total_moved = missing_left * (node_total - sums[stride + n_buckets])
    for bucket in range(n_buckets + 1):
        weight, total = sums[bucket] + weight_moved, sums[stride + bucket] + total_moved
        buckets.left_gain[bucket] = (total - mean * weight) ** 2 / max(weight, 1)
        weight, total = node_weight - weight, node_total - total
        buckets.right_gain[bucket] = (total - mean * weight) ** 2 / max(weight, 1)


def plain_value(target: NumberTarget, i: int) -> tuple[int, float]:
    """See `target.plain_value`."""
    return 0, target.height[i]
