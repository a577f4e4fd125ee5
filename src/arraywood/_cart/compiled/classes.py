"""Gini and entropy. `target` describes each of these functions."""

import math

from arraywood._arrays import Array
from arraywood._cart.compiled.arithmetic import log1p, weigh_samples
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.state import (
    CLASS_SHIFT,
    GINI,
    LOW_16,
    LOW_32,
    Buckets,
    ClassTarget,
    Output,
    Record,
    Work,
)
from arraywood._cart.targets.logarithm import LN_2

#: How far an estimated gain may be off, as a share of the node's weight.
_MARGIN = 1e-9


def class_of_row(target: ClassTarget, row: int) -> int:
    """See `target.class_of_row`."""
    return target.y[row]


def sum_node(target: ClassTarget, fit: Record, node: Record, work: Work, output: Output) -> bool:
    """Renumber the classes that are present, so that a deep node pays for only two or three."""
    samples, start, size = work.samples, node.start, node.size
    label, weight, total, renumbered = target.label, target.weight, target.total, target.renumbered
    weigh_samples(fit, node, work, weight)
    for each in range(fit.n_classes):
        total[each] = 0
    for i in range(size):
        label[i] = (samples[start + i] >> CLASS_SHIFT) & LOW_16
        total[label[i]] += weight[i]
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
    node.margin, node.cost = _MARGIN * node.weight, 0.0
    node.score = _score(target, fit, _terms(target, fit, total, width), node.weight)
    return True


def add_sample(target: ClassTarget, sums: Array, first: int, i: int, times: int) -> None:
    """See `target.add_sample`."""
    sums[first + target.label[i]] += times * target.weight[i]


def weight_of(target: ClassTarget, node: Record, sums: Array, first: int) -> int:
    """See `target.weight_of`."""
    weight = 0
    for k in range(node.width):
        weight += sums[first + k]
    return weight


def node_cost(target: ClassTarget, fit: Record, node: Record) -> float:
    """See `target.node_cost`."""
    return _side_cost(target, fit, target.total, node.width)


def exact_cost(target: ClassTarget, fit: Record, node: Record, work: Work) -> float:
    """See `target.exact_cost`."""
    for k in range(node.width):
        work.right[k] = target.total[k] - work.left[k]
    left_cost = _side_cost(target, fit, work.left, node.width)
    return left_cost + _side_cost(target, fit, work.right, node.width)


@kernel
def _side_cost(target: ClassTarget, fit: Record, counts: Array, width: int) -> float:
    """Follow `targets.class_criteria`, operation by operation."""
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
def _x_log_x(target: ClassTarget, fit: Record, count: int) -> float:
    return target.x_log_x[count] if count < fit.n_logs else count * math.log2(count)


@small_kernel
def _terms(target: ClassTarget, fit: Record, counts: Array, width: int) -> float:
    """Return the sum over the classes of a weight squared; or for entropy, times its logarithm."""
    terms = 0.0
    for k in range(width):
        count = counts[k]
        terms += float(count) * count if fit.criterion == GINI else _x_log_x(target, fit, count)
    return terms


@small_kernel
def _score(target: ClassTarget, fit: Record, terms: float, weight: int) -> float:
    """Return a side's score from its terms. A gain is the sides' scores less the node's."""
    return (
        terms / max(weight, 1) if fit.criterion == GINI else terms - _x_log_x(target, fit, weight)
    )


def add_scores(
    target: ClassTarget, fit: Record, node: Record, work: Work, counts: Array, size: int, step: int
) -> None:
    """When a sample joins a side, only its own class's term changes."""
    keys, gain = work.sorted_keys, work.gain
    terms, weight = _terms(target, fit, counts, node.width), 0
    for k in range(node.width):
        weight += counts[k]
    cut = 0 if step > 0 else size
    gain[cut] += _score(target, fit, terms, weight)
    for _ in range(size):
        i = keys[min(cut, cut + step)] & LOW_32
        k, added = target.label[i], target.weight[i]
        count = counts[k]
        counts[k] = count + added
        weight += added
        cut += step
        if fit.criterion == GINI:
            terms += float(added) * (2 * count + added)
            gain[cut] += terms / weight
        else:
            terms += _x_log_x(target, fit, count + added) - _x_log_x(target, fit, count)
            gain[cut] += terms - _x_log_x(target, fit, weight)


def count_buckets(
    target: ClassTarget,
    node: Record,
    rank: Array,
    buckets: Buckets,
    base: int,
    shift: int,
    n_buckets: int,
) -> None:
    """See `target.count_buckets`."""
    sums, stride, label, weight = buckets.sums, n_buckets + 2, target.label, target.weight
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


def bucket_gains(
    target: ClassTarget,
    fit: Record,
    node: Record,
    buckets: Buckets,
    n_buckets: int,
    missing_left: int,
) -> None:
    """See `target.bucket_gains`."""
    sums, stride, weight, total = buckets.sums, n_buckets + 2, buckets.weight, target.total
    left_gain, right_gain, loss = buckets.left_gain, buckets.right_gain, buckets.loss
    node_weight, width = node.weight, node.width
    weight_moved = missing_left * (node_weight - weight[n_buckets])
    for bucket in range(n_buckets + 1):
        left_gain[bucket] = right_gain[bucket] = loss[bucket] = 0.0
    for k in range(width):
        first, class_weight = k * stride, total[k]
        share = class_weight / node_weight
        moved = missing_left * (class_weight - sums[first + n_buckets])
        if fit.criterion == GINI:
            # A side gains by how far its classes are from the node's shares.
            row_loss = 1 - 2 * share + node.score / node_weight
            for bucket in range(n_buckets + 1):
                excess = (sums[first + bucket] + moved) - share * (weight[bucket] + weight_moved)
                left_gain[bucket] += excess * excess
                loss[bucket] += row_loss * sums[first + bucket]
        else:
            row_loss = -math.log2(share)
            for bucket in range(n_buckets + 1):
                left = sums[first + bucket] + moved
                right = class_weight - left
                left_gain[bucket] += _x_log_x(target, fit, left) + row_loss * left
                right_gain[bucket] += _x_log_x(target, fit, right) + row_loss * right
                loss[bucket] += row_loss * sums[first + bucket]
    if fit.criterion == GINI:
        for bucket in range(n_buckets + 1):
            left = weight[bucket] + weight_moved
            right_gain[bucket] = left_gain[bucket] / max(node_weight - left, 1)
            left_gain[bucket] /= max(left, 1)
    else:
        for bucket in range(n_buckets + 1):
            left = weight[bucket] + weight_moved
            left_gain[bucket] -= _x_log_x(target, fit, left)
            right_gain[bucket] -= _x_log_x(target, fit, node_weight - left)


def plain_value(target: ClassTarget, i: int) -> tuple[int, float]:
    """See `target.plain_value`."""
    return target.label[i], 1.0
