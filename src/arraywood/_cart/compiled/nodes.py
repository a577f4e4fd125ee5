"""Growing trees a node at a time: add it up, search it, and part its samples."""

import math
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.columns import (
    begin_tree,
    note_places,
    search_features,
    searched_ranks,
)
from arraywood._cart.compiled.draws import random_bits
from arraywood._cart.compiled.features import begin_search, rescue
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, winner
from arraywood._cart.compiled.pending import pop, push
from arraywood._cart.compiled.primitives import pointers, tail
from arraywood._cart.compiled.state import (
    CLASS_SHIFT,
    LOW_16,
    ROW_SHIFT,
    SQUARED_ERROR,
    Buckets,
    Levels,
    Offers,
    Output,
    Record,
    Shape,
    Work,
)
from arraywood._cart.compiled.subsets import apply_subset
from arraywood._cart.compiled.target import class_of_row, node_cost, sum_node
from arraywood._cart.compiled.tuning import SAMPLES_PER_CALL
from arraywood._cart.rules.draws import LEFT_CHILD, RIGHT_CHILD
from arraywood._cart.rules.ties import TIE_TOLERANCE


def grow_nodes(
    fit_record: Array,
    current_record: Array,
    nodes: Array,
    root_seeds: Array,
    shape: Shape,
    columns: Any,
    target: Any,
    work: Work,
    buckets: Buckets,
    offers: Offers,
    levels: Levels | None,
    output: Output,
) -> None:
    """Grow until all trees are done, an output array is nearly full, or some time has passed.

    The first nodes are the roots. All state is in the arguments, so the next call goes on.
    """
    fit, node, n_handled = fit_record[0], current_record[0], 0
    most_values, most_set_keys = (
        len(output.value) - fit.n_classes - 3,
        len(output.set_keys) - fit.n_rows,
    )
    _shape, _columns, _target, _work = (
        pointers(shape),
        pointers(columns),
        pointers(target),
        pointers(work),
    )
    _buckets, _offers, _levels, _output = (
        pointers(buckets),
        pointers(offers),
        pointers(levels),
        pointers(output),
    )
    while (
        n_handled < SAMPLES_PER_CALL
        and fit.n_nodes + 2 <= len(nodes)
        and fit.n_values <= most_values
    ):
        if levels is not None and fit.n_set_keys > most_set_keys:
            return
        if not fit.n_pending:
            fit.tree += 1
            if fit.tree == fit.n_trees:
                return
            _plant(fit, nodes[fit.tree], root_seeds[fit.tree], _columns, _target, _work, _output)
        number, bottleneck = pop(fit, _output)
        record = nodes[number]
        node.start, node.size, node.seed = record.start, record.size, record.seed
        n_handled += node.size * min(fit.max_features, 1024) + 64

        record.first_value = fit.n_values
        is_mixed = sum_node(_target, fit, node, _work, _output)
        record.n_values = fit.n_values - record.first_value
        has_hope = _has_hope(fit, number, bottleneck)
        if not (
            is_mixed
            and has_hope
            and record.depth < fit.deepest
            and node.size >= fit.min_samples_split
        ):
            continue
        _set_min_weight(fit, node, record.depth == 0)
        n_drawn = begin_search(fit, node, _shape, _work, root_seeds[fit.tree])
        for attempt in range(1 + (fit.draws_for_node and fit.max_features < fit.n_features)):
            if attempt:
                n_drawn = rescue(fit, node, _shape, _columns, _work, _levels)
            search_features(
                _columns, fit, node, _shape, _target, _work, _buckets, _offers, _levels, n_drawn
            )
            if node.can_divide:
                break
        if not node.n_offers:
            continue
        best = winner(node, _offers)
        if fit.weighs_gains:
            gain = _gain(fit, node, _target, _offers.cost[best])
            if max(gain, 0.0) < fit.least_gain:
                continue
            bottleneck = min(bottleneck, gain)

        n_left = _split(
            fit,
            node,
            record,
            number,
            _shape,
            _columns,
            _target,
            _work,
            _offers,
            _levels,
            _output,
            best,
        )
        left = record.left = fit.n_nodes
        fit.n_nodes += 2
        depth, right_start = record.depth + 1, node.start + n_left
        _begin(nodes[left], node.start, n_left, depth, random_bits(node.seed, LEFT_CHILD))
        _begin(
            nodes[left + 1],
            right_start,
            node.size - n_left,
            depth,
            random_bits(node.seed, RIGHT_CHILD),
        )
        push(fit, _output, left + 1, bottleneck)
        push(fit, _output, left, bottleneck)


@small_kernel
def _begin(record: Record, start: int, size: int, depth: int, seed: int) -> None:
    record.start, record.size, record.depth, record.seed, record.left = start, size, depth, seed, 0


@kernel
def _plant(
    fit: Record, root: Record, seed: int, columns: Any, target: Any, work: Work, output: Output
) -> None:
    """List the rows that have weight in the next tree, as the samples of its root."""
    n_samples, first_row = 0, fit.tree * fit.n_rows
    for row in range(fit.n_rows):
        weight = work.row_weight[first_row + row]
        packed = class_of_row(target, row) << CLASS_SHIFT | int(min(weight, LOW_16))
        work.samples[n_samples] = row << ROW_SHIFT | packed
        n_samples += weight > 0
    begin_tree(columns, fit, work, n_samples)
    _begin(root, 0, n_samples, 0, seed)
    fit.n_reached, fit.least_bottleneck = 0, -np.inf
    push(fit, output, fit.tree, np.inf)


@small_kernel
def _has_hope(fit: Record, number: int, bottleneck: float) -> bool:
    """Whether best-first growth could reach a node within ``max_leaf_nodes``.

    Nodes come in order of bottleneck, and each left child stands for its parent's split.
    """
    if fit.max_splits and number >= fit.n_trees and (number - fit.n_trees) % 2 == 0:
        fit.n_reached += 1
        if fit.n_reached == fit.max_splits:
            fit.least_bottleneck = bottleneck * (1 - 1e-6) - 2 * TIE_TOLERANCE
    return bool(bottleneck >= fit.least_bottleneck)


@small_kernel
def _set_min_weight(fit: Record, node: Record, is_root: bool) -> None:
    if is_root:
        fit.tree_weight = math.ldexp(node.weight, -node.weight_exponent)
    node.min_weight = 0.0
    if fit.min_weight_fraction_leaf > 0:
        least = fit.tree_weight * fit.min_weight_fraction_leaf * (1 - TIE_TOLERANCE)
        node.min_weight = math.ldexp(least, node.weight_exponent)


@kernel
def _gain(fit: Record, node: Record, target: Any, cost: float) -> float:
    """Return a split's gain in units that all nodes share."""
    gain = node_cost(target, fit, node) * (1 + TIE_TOLERANCE) - cost
    gain = math.ldexp(gain, -node.weight_exponent) / fit.tree_weight
    if fit.n_classes:
        return gain
    power = 2 if fit.criterion == SQUARED_ERROR else 1
    return math.ldexp(gain, -power * node.height_exponent - fit.gain_exponent)


@kernel
def _split(
    fit: Record,
    node: Record,
    record: Record,
    number: int,
    shape: Shape,
    columns: Any,
    target: Any,
    work: Work,
    offers: Offers,
    levels: Levels | None,
    output: Output,
    best: int,
) -> int:
    """Record an offer as the node's split, move its left samples first, and return their number."""
    feature, place = np.int64(work.feature[offers.slot[best]]), offers.place[best]
    rank, missing_rank = (
        searched_ranks(columns, fit, node, work, offers.slot[best]),
        shape.missing_rank[feature],
    )
    saw_missing = False
    for i in range(node.size if missing_rank >= 0 else 0):
        saw_missing |= rank[i] == missing_rank
    missing_left, cut = place >= SECOND_FAMILY, place % SECOND_FAMILY
    moved_rank = missing_rank if missing_left else -1
    record.feature, record.drawn, record.chance = feature, offers.detail[best], 0
    if levels is not None:
        if levels.has_levels[feature]:
            missing_left = apply_subset(
                fit, node, target, work, levels, output, number, feature, place, rank, missing_rank
            )
            cut, moved_rank, record.chance = 0, -1, offers.detail[best]

    samples, spare, start, size = tail(work.samples, node.start), work.keys, node.start, node.size
    n_left, below, above = 0, np.int32(0), np.int32(2**31 - 1)
    for i in range(size):
        below = max(below, rank[i] if rank[i] <= cut else np.int32(0))
        above = min(above, rank[i] if rank[i] > cut else np.int32(2**31 - 1))
    for i in range(size):
        # Both places get the sample and only one count moves, which spares a branch.
        samples[n_left] = spare[i - n_left] = samples[i]
        n_left += (rank[i] <= cut) | (rank[i] == moved_rank)
    for i in range(size - n_left):
        samples[n_left + i] = spare[i]
    note_places(columns, work, start, start + size)
    record.below, record.above, record.saw_missing = below, above, saw_missing
    record.missing_left = missing_left if saw_missing else 2 * n_left > size
    return n_left
