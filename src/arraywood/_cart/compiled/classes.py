"""The sums of classes, and their exact costs. `target` describes each of these functions."""

import math
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled import gini
from arraywood._cart.compiled.arithmetic import log1p, weigh_samples
from arraywood._cart.compiled.entropy import entropy_bucket_gains, estimate_entropy, x_log_x
from arraywood._cart.compiled.gini import estimate_gini, gini_bucket_gains
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.state import CLASS_SHIFT, GINI, LOW_16, Grower
from arraywood._cart.compiled.tuning import FEW_CLASSES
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
from arraywood._cart.targets.logarithm import LN_2

# Only Gini compares pairs.
prepare_pairs, excess_of_cuts = gini.prepare_pairs, gini.excess_of_cuts

#: How far an estimated gain may be off, as a share of the node's weight.
_MARGIN = 1e-9


def class_of_row(grower: Grower, row: int) -> int:
    """See `target.class_of_row`."""
    return grower.target.y[row]


def sum_node(grower: Grower) -> bool:
    """Renumber the classes that are present, so that a deep node pays for only two or three."""
    fit, node, target, output = grower.fit, grower.node, grower.target, grower.output
    samples = tail(grower.work.samples, node.start)
    size = node.size
    label, weight, total, renumbered = target.label, target.weight, target.total, target.renumbered
    weigh_samples(fit, node, grower.work, weight)
    for first in range(0, size, 8):
        store(label, first, (load(samples, first) >> CLASS_SHIFT) & LOW_16)
    _add_up_classes(label, weight, size, fit.n_classes, node.weight, total)
    width, first, last_present = 0, fit.n_values, 0
    for each in range(fit.n_classes):
        count = total[each]
        renumbered[each], total[width] = width, count
        output.value_place[first + width], output.value[first + width] = each, count
        width += count > 0
        last_present = each if count else last_present
    node.width, fit.n_values = width, first + width
    if not fit.is_whole:
        for k in range(width):
            output.value[first + k] = math.ldexp(output.value[first + k], -node.weight_exponent)
    if width == 1:
        return False
    if last_present >= width:
        for i in range(size):
            label[i] = renumbered[label[i]]
    terms = 0.0
    for k in range(width):
        terms += _term(grower, total[k])
    is_gini = fit.criterion == GINI
    node.score = terms / node.weight if is_gini else terms - x_log_x(grower, node.weight)
    node.rough_cost = node.weight - node.score if is_gini else -node.score
    # Once terms are rounded, half of their digits can cancel on a light side.
    share = _MARGIN if node.weight < 2**26 else 20 * _MARGIN * math.sqrt(size + width)
    node.margin, node.cost = share * node.weight, 0.0
    return True


@small_kernel
def _add_up_classes(
    label: Array, weight: Array, size: int, width: int, all_weight: int, total: Array
) -> None:
    """Write each class's total weight. A few classes take a pass each, eight samples at a time."""
    if width > FEW_CLASSES:
        for k in range(width):
            total[k] = 0
        for i in range(size):
            total[label[i]] += weight[i]
        return
    for k in range(1, width):
        own = filled(np.int64(0))
        for first in range(0, size, 8):
            own = where(load(label, first) == k, own + load(weight, first), own)
        total[k] = sum_lanes(own)
        all_weight -= total[k]
    total[0] = all_weight


def add_sample(grower: Grower, sums: Array, first: int, i: int) -> None:
    """See `target.add_sample`."""
    sums[first + grower.target.label[i]] += grower.target.weight[i]


def weight_of(grower: Grower, sums: Array, first: int) -> int:
    """See `target.weight_of`."""
    weight = 0
    for k in range(grower.node.width):
        weight += sums[first + k]
    return weight


def node_cost(grower: Grower) -> float:
    """See `target.node_cost`."""
    return _side_cost(grower, grower.target.total, grower.node.width)


def exact_cost(grower: Grower) -> float:
    """See `target.exact_cost`."""
    node, work = grower.node, grower.work
    for k in range(node.width):
        work.right[k] = grower.target.total[k] - work.left[k]
    left_cost = _side_cost(grower, work.left, node.width)
    return left_cost + _side_cost(grower, work.right, node.width)


@kernel
def _side_cost(grower: Grower, counts: Array, width: int) -> float:
    """Follow `targets.class_criteria`, operation by operation."""
    fit, target = grower.fit, grower.target
    if fit.criterion == GINI and fit.is_whole:
        whole_pairs = whole_before = 0
        for k in range(width):
            whole_pairs += counts[k] * whole_before
            whole_before += counts[k]
        return 2 * whole_pairs / whole_before
    cost = before = after = 0.0
    if fit.criterion == GINI:
        for k in range(width):
            cost += counts[k] * before
            before += counts[k]
        return 2 * cost / before
    for k in range(width - 1, -1, -1):
        target.scratch[k] = after
        after += counts[k]
    for k in range(width):
        others = before + target.scratch[k]
        if counts[k] and others:
            cost += counts[k] * log1p(others / counts[k])
        before += counts[k]
    return cost / LN_2


@small_kernel
def _term(grower: Grower, count: int) -> float:
    """Return what a class adds to a side's terms: its weight squared, or times its logarithm."""
    return float(count) * count if grower.fit.criterion == GINI else x_log_x(grower, count)


def estimate_gains(grower: Grower, size: int) -> None:
    """When a sample changes sides, only its own class's terms change."""
    if grower.fit.criterion == GINI:
        estimate_gini(grower, size)
    else:
        estimate_entropy(grower, size)


def sum_left(grower: Grower, rank: Array, cut: int, moved_rank: int) -> int:
    """See `target.sum_left`."""
    node, target, work = grower.node, grower.target, grower.work
    n_left = 0
    total = filled(np.int64(0))
    left_weight = work.keys
    for first in range(0, node.size, 8):
        ranks = load_eight(rank, first)
        goes_left = ((ranks <= cut) | (ranks == moved_rank)) & first_lanes(node.size - first)
        weights = where(goes_left, load(target.weight, first), 0)
        store(left_weight, first, weights)
        n_left = n_left + count_bits(bits(goes_left))
        total = total + weights
    _add_up_classes(target.label, left_weight, node.size, node.width, sum_lanes(total), work.left)
    return n_left


def sum_lanes_left(grower: Grower) -> Any:
    """See `target.sum_lanes_left`."""
    node, target, block = grower.node, grower.target, grower.room
    threshold, stand_in = load(block.threshold, 0), load(block.stand_in, 0)
    n_left = filled(np.int64(0))
    for k in range(node.width):
        store(block.sums, 8 * k, 0)
    for i in range(node.size):
        values = load(block.values, 8 * i)
        goes_left = where(values == values, values, stand_in) <= threshold
        n_left = where(goes_left, n_left + 1, n_left)
        own = 8 * target.label[i]
        store(block.sums, own, load(block.sums, own) + where(goes_left, target.weight[i], 0))
    return n_left


def count_buckets(grower: Grower, rank: Array, base: int, shift: int, n_buckets: int) -> None:
    """See `target.count_buckets`."""
    node, target, buckets = grower.node, grower.target, grower.room
    sums = buckets.sums
    stride = n_buckets + 2
    label = target.label
    weight = target.weight
    for cell in range(node.width * stride):
        sums[cell] = 0
    for i in range(node.size):
        sums[label[i] * stride + ((rank[i] - base) >> shift) + 1] += weight[i]
    for bucket in range(n_buckets + 1):
        buckets.weight[bucket] = 0
    for k in range(node.width):
        running = 0
        for bucket in range(n_buckets + 1):
            running += sums[k * stride + bucket]
            sums[k * stride + bucket] = running
            buckets.weight[bucket] += running


def bucket_gains(grower: Grower, n_buckets: int, missing_left: int, has_insides: bool) -> None:
    """See `target.bucket_gains`."""
    if grower.fit.criterion == GINI:
        gini_bucket_gains(grower, n_buckets, missing_left, has_insides)
    else:
        entropy_bucket_gains(grower, n_buckets, missing_left)


def plain_value(grower: Grower, i: int) -> tuple[int, float]:
    """See `target.plain_value`."""
    return grower.target.label[i], 1.0
