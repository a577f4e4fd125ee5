"""Putting the nodes that the kernel has grown into the order of `Trees`."""

from typing import Any

import numpy as np

from arraywood._cart.compiled import state
from arraywood._cart.criteria import Classes, Target
from arraywood._cart.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.trees import FoundSplits, LevelSets
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Float32, Int32, Struct, sized
from arraywood._utils.arrays import Array


def enlarged(array: Any, n_used: int, n_more: int) -> Array:
    """Return an array that has the first `n_used` elements of this one, and room for more."""
    if n_used + n_more <= len(array):
        return array
    larger = np.empty(3 * (n_used + n_more), array.dtype)
    # As bytes, records are copied in one go.
    larger[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)
    return larger


class _Layout(Struct):
    """The grown nodes, and the arrays of `Trees` and of `FoundSplits` that they are to fill."""

    output: state.Output
    offsets: Buffer[int]
    n_rows: Buffer[Int32]
    #: The (classes or 3, nodes) values, at first all zero. One of these two is empty.
    whole_values: Buffer[Int32]
    values: Buffer[float]
    node: Buffer[int]
    feature: Buffer[int]
    low: Buffer[float]
    high: Buffer[float]
    drawn: Buffer[float]
    saw_missing: Buffer[bool]
    missing_left: Buffer[bool]
    chance: Buffer[Float32]
    #: For each grown node: its left child, its place in `Trees`, and its place among the splits.
    left: Buffer[Int32] = sized(lambda n_nodes: n_nodes)
    place: Buffer[Int32]
    split: Buffer[Int32] = sized(lambda n_nodes: n_nodes)
    #: The grown nodes in breadth-first order.
    queue: Buffer[Int32] = sized(lambda n_nodes: n_nodes)


def collect(
    output: state.Output, target: Target, weights: Array
) -> tuple[NodeValues, Array, Array, FoundSplits, LevelSets]:
    """Put the nodes into the order of `Trees`."""
    n_nodes, n_trees = output.n_nodes, len(weights)
    are_whole = isinstance(target, Classes) and weights.dtype.kind == "i"
    shape = target.n_classes[0] if isinstance(target, Classes) else 3, n_nodes
    table = np.zeros(shape, np.int32 if are_whole else np.float64)
    offsets = np.empty(n_trees + 1, np.intp)
    n_rows, place = np.empty(n_nodes, np.int32), np.empty(n_nodes, np.int32)
    splits = FoundSplits(*(np.empty((n_nodes - n_trees) // 2, each) for each in "ppddd??f"))
    layout = _Layout(
        output=output,
        offsets=offsets,
        n_rows=n_rows,
        whole_values=table if are_whole else np.empty(0, np.int32),
        values=np.empty(0) if are_whole else table,
        place=place,
        **splits._asdict(),
    )
    LAY_OUT(layout.allocate(n_nodes))

    values: NodeValues
    if isinstance(target, Classes):
        values = ClassCounts(target.criterion, target.n_classes, table)
    else:
        values = NumberSummaries(target.criterion, table[0], table[1:2], table[2])
    keys = np.asarray(output.level_keys)[: output.n_level_keys]
    sets = LevelSets(keys >> 1, (keys & 1).astype(bool))
    if len(keys):
        sets = LevelSets.join([sets.renumber(place.astype(np.int64))])
    return values, offsets, n_rows, splits, sets


def _lay_out(layout: _Layout) -> None:
    """Fill the arrays. Grown nodes are large, so they are only ever read in order."""
    output, n_nodes = layout.output, layout.output.n_nodes
    for number in range(n_nodes):
        layout.left[number] = output.nodes[number].left
    place = n_queued = n_splits = 0
    for tree in range(len(layout.offsets) - 1):
        layout.offsets[tree], layout.queue[place] = place, tree
        n_queued += 1
        while place < n_queued:
            number = layout.queue[place]
            left = layout.left[number]
            # A leaf's children are written too, but not counted, which spares a branch.
            layout.queue[n_queued], layout.queue[n_queued + 1] = left, left + 1
            layout.place[number], layout.split[number] = place, n_splits
            n_queued += 2 * (left > 0)
            n_splits += left > 0
            place += 1
        layout.offsets[tree + 1] = place

    for number in range(n_nodes):
        grown, place, split = output.nodes[number], layout.place[number], layout.split[number]
        layout.n_rows[place] = grown.size
        for index in range(grown.first_value, grown.first_value + grown.n_values):
            cell = output.value_index[index] * n_nodes + place
            if len(layout.values):
                layout.values[cell] = output.value[index]
            else:
                layout.whole_values[cell] = int(output.value[index])
        if grown.left:
            layout.node[split], layout.feature[split] = place, grown.feature
            layout.low[split], layout.high[split] = grown.low, grown.high
            layout.drawn[split], layout.chance[split] = grown.threshold, grown.chance
            layout.saw_missing[split] = grown.saw_missing
            layout.missing_left[split] = grown.missing_left


LAY_OUT = Kernel(_lay_out)
