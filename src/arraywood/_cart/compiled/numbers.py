"""Squared error and Poisson. `target` describes each of these functions."""

import math
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.arithmetic import exponent_for, log1p, two_factors, weigh_samples
from arraywood._cart.compiled.excess import gains_of_excess
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.state import LOW_32, POISSON, ROW_SHIFT, Grower, Record
from arraywood._cart.compiled.vectors import (
    bits,
    count_bits,
    filled,
    first_lanes,
    load,
    load_eight,
    store,
    sum_lanes,
    where,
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


def class_of_row(grower: Grower, row: int) -> int:
    """See `target.class_of_row`."""
    return 0


def sum_node(grower: Grower) -> bool:
    """Follow `vectorised.node_sums.sum_numbers`. The values are weight, mean and deviation."""
    fit, node, target, output = grower.fit, grower.node, grower.target, grower.output
    samples, start, size = grower.work.samples, node.start, node.size
    height, weight, amount = target.height, target.weight, target.amount
    weigh_samples(fit, node, grower.work, weight)
    lowest, highest = np.inf, -np.inf
    for i in range(size):
        height[i] = target.y[samples[start + i] >> ROW_SHIFT]
        lowest, highest = min(lowest, height[i]), max(highest, height[i])
    first_value = fit.n_values
    fit.n_values += 3
    output.value[first_value] = math.ldexp(node.weight, -node.weight_exponent)
    output.value[first_value + 1] = lowest + 0.0
    output.value[first_value + 2] = 0.0
    if lowest == highest:
        return False

    exponent = exponent_for(highest - lowest, node.weight)
    total = 0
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
        rounding = 1e-13 * math.sqrt(abs(cost) * node.weight / (node.floor + mean)) * mean
    else:
        for i in range(size):
            cost += (height[i] - mean) ** 2 * weight[i]
            target.swing[i] = abs(amount[i] - mean * weight[i])
        deviation = math.sqrt(cost / node.weight)
        rounding = 1e-13 * math.sqrt(cost * node.weight) * mean + size * mean
    output.value[first_value + 1] = lowest + math.ldexp(mean, -exponent)
    output.value[first_value + 2] = math.ldexp(deviation, -exponent)
    target.total[0], target.total[1] = node.weight, total
    node.width, node.height_exponent, node.mean = 2, exponent, mean
    node.cost = node.rough_cost = cost
    # A row that is far lighter than the rest can set the range, and leave the others few digits.
    node.margin = _MARGIN * abs(cost) + rounding
    return True


@kernel
def _poisson_loss(height: float, mean: float, floor: float) -> float:
    """See `targets.number_criteria.poisson_loss`."""
    scale = floor + mean
    change = np.fmax((height - mean) / scale, LEAST_CHANGE)
    if abs(change) < SMALL_CHANGE:
        return scale * (change * change * (1 / 2 - change * (1 / 6 - change * (1 / 12))))
    return scale * ((1 + change) * log1p(change) - change)


def add_sample(grower: Grower, sums: Array, first: int, i: int) -> None:
    """See `target.add_sample`."""
    sums[first] += grower.target.weight[i]
    sums[first + 1] += grower.target.amount[i]


def weight_of(grower: Grower, sums: Array, first: int) -> int:
    """See `target.weight_of`."""
    return sums[first]


def node_cost(grower: Grower) -> float:
    """See `target.node_cost`."""
    return grower.node.cost


def exact_cost(grower: Grower) -> float:
    """See `target.exact_cost`."""
    node, target, work = grower.node, grower.target, grower.work
    left, left_sum = work.left[0], work.left[1]
    right, right_sum = target.total[0] - left, target.total[1] - left_sum
    if grower.fit.criterion == POISSON:
        return node.cost - _poisson_gain(node, left, left_sum, right, right_sum)
    gain = squared_gain(float(left), float(left_sum), float(right), float(right_sum), 0.0)
    return node.cost - gain


@kernel
def _poisson_gain(node: Record, left: int, left_sum: int, right: int, right_sum: int) -> float:
    """See `targets.number_criteria.poisson_gain`."""
    if not (left and right) or (node.floor == 0 and not (left_sum and right_sum)):
        return -np.inf
    mean = (float(left_sum) + right_sum) / (float(left) + right)
    gain = left * _poisson_loss(left_sum / left, mean, node.floor)
    return gain + right * _poisson_loss(right_sum / right, mean, node.floor)


def estimate_gains(grower: Grower, size: int) -> None:
    """Each side saves some loss by predicting its own mean, and not the node's."""
    node, target, work = grower.node, grower.target, grower.work
    keys = work.sorted_keys
    gain = work.gain
    least_gain = node.best_gain - node.margin
    left, left_sum = work.left[0], work.left[1]
    for cut in range(size + 1):
        right = node.weight - left
        right_sum = target.total[1] - left_sum
        if grower.fit.criterion == POISSON:
            gain[cut] = _poisson_ceiling(node, left, left_sum) + _poisson_ceiling(
                node, right, right_sum
            )
            if gain[cut] >= least_gain:
                gain[cut] = _poisson_gain(node, left, left_sum, right, right_sum)
        else:
            gain[cut] = _saved(left, left_sum, node.mean) + _saved(right, right_sum, node.mean)
        if cut < size:
            i = keys[cut] & LOW_32
            left, left_sum = left + target.weight[i], left_sum + target.amount[i]


@small_kernel
def _saved(weight: int, total: int, node_mean: float) -> float:
    return (total - node_mean * weight) ** 2 / max(weight, 1)


@small_kernel
def _poisson_ceiling(node: Record, weight: int, total: int) -> float:
    """Return, without a logarithm, at least what one side saves.

    For a relative change c, the loss is at most c**2 / 2, or c**2 * (1 - c) / 2 if c < 0.
    """
    scale = node.floor + node.mean
    change = (total / max(weight, 1) - node.mean) / scale
    return weight * scale * change**2 * (1 + (abs(change) - change) / 2) / 2


def prepare_pairs(grower: Grower) -> float:
    """Write each sample's part of the excess."""
    node, target = grower.node, grower.target
    scale = 1 / math.sqrt(node.cost * node.weight)
    for i in range(node.size):
        grower.room.pull[i] = (target.amount[i] - node.mean * target.weight[i]) * scale
    return node.cost


def excess_of_cuts(grower: Grower, rank: Array, cuts: Any) -> tuple[Any, Any]:
    """See `target.excess_of_cuts`."""
    pairs = grower.room
    left = excess = filled(np.float32(0))
    for i in range(grower.node.size):
        goes_left = cuts >= rank[i]
        left = where(goes_left, left + pairs.share[i], left)
        excess = where(goes_left, excess + pairs.pull[i], excess)
    return left, excess * excess


def sum_left(grower: Grower, rank: Array, cut: int, moved_rank: int) -> int:
    """See `target.sum_left`."""
    node, target, work = grower.node, grower.target, grower.work
    n_left = 0
    weight = total = filled(np.int64(0))
    for first in range(0, node.size, 8):
        ranks = load_eight(rank, first)
        goes_left = ((ranks <= cut) | (ranks == moved_rank)) & first_lanes(node.size - first)
        weight = where(goes_left, weight + load(target.weight, first), weight)
        total = where(goes_left, total + load(target.amount, first), total)
        n_left += count_bits(bits(goes_left))
    work.left[0], work.left[1] = sum_lanes(weight), sum_lanes(total)
    return n_left


def sum_lanes_left(grower: Grower) -> Any:
    """See `target.sum_lanes_left`."""
    target, block = grower.target, grower.room
    threshold, stand_in = load(block.threshold, 0), load(block.stand_in, 0)
    n_left = weight = total = filled(np.int64(0))
    for i in range(grower.node.size):
        values = load(block.values, 8 * i)
        goes_left = where(values == values, values, stand_in) <= threshold
        n_left = where(goes_left, n_left + 1, n_left)
        weight = where(goes_left, weight + target.weight[i], weight)
        total = where(goes_left, total + target.amount[i], total)
    store(block.sums, 0, weight)
    store(block.sums, 8, total)
    return n_left


def count_buckets(grower: Grower, rank: Array, base: int, shift: int, n_buckets: int) -> None:
    """See `target.count_buckets`."""
    target, buckets = grower.target, grower.room
    weight = buckets.sums
    total = tail(buckets.sums, n_buckets + 2)
    swing = buckets.swing
    for bucket in range(n_buckets + 2):
        weight[bucket], total[bucket], swing[bucket] = 0, 0, 0.0
    for i in range(grower.node.size):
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


def bucket_gains(grower: Grower, n_buckets: int, missing_left: int, has_insides: bool) -> None:
    """For squared error alone; see `excess`."""
    node, buckets = grower.node, grower.room
    weight = buckets.weight
    total = tail(buckets.sums, n_buckets + 2)
    swing, mean = buckets.swing, node.mean
    node_weight = node.weight
    node_total = grower.target.total[1]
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


def plain_value(grower: Grower, i: int) -> tuple[int, float]:
    """See `target.plain_value`."""
    return 0, grower.target.height[i]
