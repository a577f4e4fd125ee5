"""Gini costs in time and memory that do not grow with the number of classes.

A side's Gini cost is twice its weight of unlike pairs, over its weight. An entry makes an unlike
pair with everything outside its own class, so all that it needs is how much of its own class
lies on each side of it. One more sort, by class within each segment, gives that.
"""

import numpy as np

from arraywood._arrays import Array, bounds_of, run_bounds
from arraywood._cart.grouping import Groups
from arraywood._cart.level import Level


def gini_costs(groups: Groups, block: Level) -> Array:
    """Return the (groups,) cost of the cut before each group; NaN where its left is empty.

    For one output, whole weights, and implied samples that lie below all entries.
    """
    label, weight = groups.label[0].astype(np.intp), groups.weight.astype(np.int64)
    entry_bounds = np.append(groups.first.take(groups.bounds[:-1]), len(weight))
    sizes = np.diff(entry_bounds)
    node = groups.node.repeat(sizes)
    totals = block.totals.astype(np.int64)
    node_weight = totals.sum(axis=0)
    node_pairs = (totals * (node_weight - totals)).sum(axis=0) // 2

    segment_class = np.arange(0, len(sizes) * len(totals), len(totals)).repeat(sizes) + label
    unlike_after = _later_in_run(weight, entry_bounds) - _own_class_after(segment_class, weight)
    unlike_before = node_weight.take(node) - totals.take(label * len(block) + node) - unlike_after

    def right_of_cuts(addend: Array) -> Array:
        before = bounds_of(addend)
        return groups.spread(before.take(entry_bounds[1:])) - before.take(groups.first)

    right_weight, right_pairs = right_of_cuts(weight), right_of_cuts(weight * unlike_after)
    left_weight = groups.spread(node_weight.take(groups.node)) - right_weight
    left_pairs = groups.spread(node_pairs.take(groups.node)) - right_of_cuts(weight * unlike_before)
    with np.errstate(invalid="ignore"):
        return 2 * left_pairs / left_weight + 2 * right_pairs / right_weight


def _later_in_run(weight: Array, bounds: Array) -> Array:
    """Return, for (n,) weights in runs with (runs + 1,) bounds, the weight later in the run."""
    before = bounds_of(weight)
    return before.take(bounds[1:]).repeat(np.diff(bounds)) - before[1:]


def _own_class_after(segment_class: Array, weight: Array) -> Array:
    """Return the (entries,) weight of the later entries with the same (segment, class) number."""
    position_bits = len(weight).bit_length()
    keys = segment_class << position_bits | np.arange(len(weight))
    keys.sort()
    position = keys & ((1 << position_bits) - 1)
    after = np.empty_like(weight)
    after[position] = _later_in_run(weight.take(position), run_bounds(keys >> position_bits))
    return after
