"""Growing trees a node at a time: add it up, search it, and part its samples."""

import math
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.columns import begin_tree
from arraywood._cart.compiled.draws import random_bits
from arraywood._cart.compiled.features import begin_search, rescue
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import winner
from arraywood._cart.compiled.partition import split_samples
from arraywood._cart.compiled.pending import pop, push
from arraywood._cart.compiled.primitives import pointers
from arraywood._cart.compiled.search import search_features
from arraywood._cart.compiled.state import (
    CLASS_SHIFT,
    LOW_16,
    ROW_SHIFT,
    SQUARED_ERROR,
    Grower,
    Record,
)
from arraywood._cart.compiled.target import class_of_row, node_cost, sum_node
from arraywood._cart.compiled.tuning import CELLS_PER_CALL
from arraywood._cart.rules.draws import LEFT_CHILD, RIGHT_CHILD
from arraywood._cart.rules.ties import TIE_TOLERANCE


def grow_nodes(nodes: Array, root_seeds: Array, state: Any) -> None:
    """Grow until all trees are done, an output array is nearly full, or some time has passed.

    The first nodes are the roots. `state` is a `Grower` whose records are still in arrays. The next
    call goes on from it.
    """
    fit, node, n_cells = state.fit[0], state.node[0], 0
    grower = Grower(
        fit,
        node,
        pointers(state.shape),
        pointers(state.columns),
        pointers(state.target),
        pointers(state.work),
        pointers(state.room),
        pointers(state.offers),
        pointers(state.levels),
        pointers(state.output),
    )
    while n_cells < CELLS_PER_CALL and fit.n_nodes + 2 <= len(nodes):
        if fit.n_values + fit.n_classes + 3 > len(state.output.value):
            return
        if fit.n_set_keys + fit.most_levels > len(state.output.set_keys):
            return
        if not fit.n_pending:
            fit.tree += 1
            if fit.tree == fit.n_trees:
                return
            _plant(grower, nodes[fit.tree], root_seeds[fit.tree])
        number, bottleneck = pop(fit, grower.output)
        record = nodes[number]
        node.start, node.size, node.seed = record.start, record.size, record.seed
        n_cells += node.size * min(fit.max_features, 1024) + 64

        record.first_value = fit.n_values
        is_mixed = sum_node(grower)
        record.n_values = fit.n_values - record.first_value
        may_split = record.depth < fit.deepest and node.size >= fit.min_samples_split
        if not (_has_hope(fit, number, bottleneck) and is_mixed and may_split):
            continue

        _set_min_weight(fit, node, record.depth == 0)
        n_drawn = begin_search(grower, root_seeds[fit.tree])
        for is_rescue in range(1 + (fit.draws_for_node and fit.max_features < fit.n_features)):
            search_features(grower, rescue(grower) if is_rescue else n_drawn)
            if node.can_divide:
                break
        if not node.n_offers:
            continue
        best = winner(node, grower.offers)
        if fit.weighs_gains:
            gain = _gain(grower, grower.offers.cost[best])
            if max(gain, 0.0) < fit.least_gain:
                continue
            bottleneck = min(bottleneck, gain)

        n_left = split_samples(grower, record, number, best)
        left = record.left = fit.n_nodes
        fit.n_nodes += 2
        left_seed = random_bits(node.seed, LEFT_CHILD)
        right_seed = random_bits(node.seed, RIGHT_CHILD)
        n_right, depth = node.size - n_left, record.depth + 1
        _begin(nodes[left], node.start, n_left, depth, left_seed)
        _begin(nodes[left + 1], node.start + n_left, n_right, depth, right_seed)
        push(fit, grower.output, left + 1, bottleneck)
        push(fit, grower.output, left, bottleneck)


@small_kernel
def _begin(record: Record, start: int, size: int, depth: int, seed: int) -> None:
    record.start, record.size, record.depth, record.seed, record.left = start, size, depth, seed, 0


@kernel
def _plant(grower: Grower, root: Record, seed: int) -> None:
    """List the rows that have weight in the next tree, as the samples of its root."""
    fit, work, n_samples = grower.fit, grower.work, 0
    for row in range(fit.n_rows):
        weight = work.row_weight[fit.tree * fit.n_rows + row]
        packed = class_of_row(grower, row) << CLASS_SHIFT | int(min(weight, LOW_16))
        work.samples[n_samples] = row << ROW_SHIFT | packed
        n_samples += weight > 0
    begin_tree(grower, n_samples)
    _begin(root, 0, n_samples, 0, seed)
    fit.n_reached, fit.least_bottleneck = 0, -np.inf
    push(fit, grower.output, fit.tree, np.inf)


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
def _gain(grower: Grower, cost: float) -> float:
    """Return a split's gain in units that all nodes share."""
    fit, node = grower.fit, grower.node
    gain = node_cost(grower) * (1 + TIE_TOLERANCE) - cost
    gain = math.ldexp(gain, -node.weight_exponent) / fit.tree_weight
    if fit.n_classes:
        return gain
    power = 2 if fit.criterion == SQUARED_ERROR else 1
    return math.ldexp(gain, -power * node.height_exponent - fit.gain_exponent)
