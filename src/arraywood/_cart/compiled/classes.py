"""Gini and entropy. `target` describes each of these functions."""

import math

from arraywood._arrays import Array
from arraywood._cart.compiled.arithmetic import log1p, weigh_samples
from arraywood._cart.compiled.excess import gains_of_excess
from arraywood._cart.compiled.jit import kernel, rough_kernel, small_kernel
from arraywood._cart.compiled.primitives import either, tail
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
    samples, size = tail(work.samples, node.start), node.size
    label, weight, total, renumbered = target.label, target.weight, target.total, target.renumbered
    weigh_samples(fit, node, work, weight)
    second = 0
    for i in range(size):
        label[i] = (samples[i] >> CLASS_SHIFT) & LOW_16
        second += label[i] * weight[i]
    if fit.n_classes == 2:
        total[0], total[1] = node.weight - second, second
    else:
        for each in range(fit.n_classes):
            total[each] = 0
        for i in range(size):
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
    terms = 0.0
    for k in range(width):
        terms += _term(target, fit, total[k])
    is_gini = fit.criterion == GINI
    node.score = terms / node.weight if is_gini else terms - _x_log_x(target, fit, node.weight)
    node.rough_cost = node.weight - node.score if is_gini else -node.score
    # Once terms are rounded, half of their digits can cancel on a light side.
    share = _MARGIN if node.weight < 2**26 else 20 * _MARGIN * math.sqrt(size + width)
    node.margin, node.cost = share * node.weight, 0.0
    return True


def add_sample(target: ClassTarget, sums: Array, first: int, i: int) -> None:
    """See `target.add_sample`."""
    sums[first + target.label[i]] += target.weight[i]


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
def _term(target: ClassTarget, fit: Record, count: int) -> float:
    """Return what a class adds to a side's terms: its weight squared, or times its logarithm."""
    return float(count) * count if fit.criterion == GINI else _x_log_x(target, fit, count)


def estimate_gains(target: ClassTarget, fit: Record, node: Record, work: Work, size: int) -> None:
    """When a sample changes sides, only its own class's terms change."""
    if fit.criterion == GINI:
        _estimate_gini(target, node, work, size)
    else:
        _estimate_entropy(target, fit, node, work, size)


@small_kernel
def _estimate_gini(target: ClassTarget, node: Record, work: Work, size: int) -> None:
    keys, gain, score, width = work.sorted_keys, work.gain, node.score, node.width
    left, right = target.scratch, tail(target.scratch, width)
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
            k, moved = target.label[keys[cut] & LOW_32], float(target.weight[keys[cut] & LOW_32])
            left_terms, right_terms = (
                left_terms + moved * (2 * left[k] + moved),
                right_terms - moved * (2 * right[k] - moved),
            )
            left[k], right[k] = left[k] + moved, right[k] - moved
            left_weight, right_weight = left_weight + moved, right_weight - moved


@kernel
def _estimate_entropy(
    target: ClassTarget, fit: Record, node: Record, work: Work, size: int
) -> None:
    keys, left, total, terms, weight = work.sorted_keys, work.left, target.total, 0.0, 0
    for k in range(node.width):
        terms += _x_log_x(target, fit, left[k]) + _x_log_x(target, fit, total[k] - left[k])
        weight += left[k]
    for cut in range(size + 1):
        sides = _x_log_x(target, fit, weight) + _x_log_x(target, fit, node.weight - weight)
        work.gain[cut] = terms - sides - node.score
        if cut < size:
            k, moved = target.label[keys[cut] & LOW_32], target.weight[keys[cut] & LOW_32]
            on_left, on_right = left[k], total[k] - left[k]
            terms += _x_log_x(target, fit, on_left + moved) - _x_log_x(target, fit, on_left)
            terms += _x_log_x(target, fit, on_right - moved) - _x_log_x(target, fit, on_right)
            left[k], weight = on_left + moved, weight + moved


def sum_left(
    target: ClassTarget, node: Record, work: Work, rank: Array, cut: int, moved_rank: int
) -> int:
    """Two classes are added up in registers, many at a time."""
    label, weight, left, n_left = target.label, target.weight, work.left, 0
    if node.width == 2:
        both = second = 0
        for i in range(node.size):
            goes_left = (rank[i] <= cut) | (rank[i] == moved_rank)
            n_left, both = n_left + goes_left, both + either(goes_left, weight[i], 0)
            second += either(goes_left & (label[i] != 0), weight[i], 0)
        left[0], left[1] = both - second, second
        return n_left
    for k in range(node.width):
        left[k] = 0
    for i in range(node.size):
        goes_left = (rank[i] <= cut) | (rank[i] == moved_rank)
        left[label[i]] += either(goes_left, weight[i], 0)
        n_left += goes_left
    return n_left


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
    has_insides: bool,
) -> None:
    """See `target.bucket_gains`."""
    if fit.criterion == GINI:
        _gini_gains(target, node, buckets, n_buckets, missing_left, has_insides)
    else:
        _entropy_gains(target, fit, node, buckets, n_buckets, missing_left)


@rough_kernel
def _gini_gains(
    target: ClassTarget,
    node: Record,
    buckets: Buckets,
    n_buckets: int,
    missing_left: int,
    has_insides: bool,
) -> None:
    """Gini is squared error on each class's 0s and 1s; `excess` has the idea."""
    weight, after, inside = buckets.weight, buckets.after, buckets.inside
    weight_moved = missing_left * (node.weight - weight[n_buckets])
    for bucket in range(n_buckets):
        after[bucket] = inside[bucket] = 0.0
    # With two classes, one's excess is the other's shortfall.
    n_counted, times = (1, 2.0) if node.width == 2 else (node.width, 1.0)
    for k in range(n_counted):
        before, share = tail(buckets.sums, k * (n_buckets + 2)), target.total[k] / node.weight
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


@kernel
def _entropy_gains(
    target: ClassTarget,
    fit: Record,
    node: Record,
    buckets: Buckets,
    n_buckets: int,
    missing_left: int,
) -> None:
    """At best, a bucket's own rows cost nothing, and those around it no more than they do now."""
    stride, weight, after, inside = n_buckets + 2, buckets.weight, buckets.after, buckets.inside
    weight_moved, last_left_cost = missing_left * (node.weight - weight[n_buckets]), 0.0
    for bucket in range(n_buckets):
        left_weight = weight[bucket + 1] + weight_moved
        left_cost = _x_log_x(target, fit, left_weight)
        right_cost = _x_log_x(target, fit, node.weight - left_weight)
        for k in range(node.width):
            moved = missing_left * (target.total[k] - buckets.sums[k * stride + n_buckets])
            left = buckets.sums[k * stride + bucket + 1] + moved
            left_cost -= _x_log_x(target, fit, left)
            right_cost -= _x_log_x(target, fit, target.total[k] - left)
        after[bucket] = node.rough_cost - left_cost - right_cost
        inside[bucket], last_left_cost = node.rough_cost - last_left_cost - right_cost, left_cost


def plain_value(target: ClassTarget, i: int) -> tuple[int, float]:
    """See `target.plain_value`."""
    return target.label[i], 1.0
