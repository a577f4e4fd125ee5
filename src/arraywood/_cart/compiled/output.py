"""Room for the nodes that the kernel grows, and putting them into the order of `Trees`."""

from typing import Any

import numpy as np

from arraywood._cart.compiled import state, tuning
from arraywood._cart.criteria import Classes, Target
from arraywood._cart.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.ranks import DenseRanks, RankedColumns
from arraywood._cart.rules import Rules
from arraywood._cart.trees import NO_LEVELS, RARE, FoundSplits, LevelSets
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Float32, Int32, Struct, sized
from arraywood._utils.arrays import Array


def empty_output(n_trees: int, target: Target, rules: Rules, sizes: state.Sizes) -> state.Output:
    """Return the output before the first of some trees."""
    # Memory that is never touched costs nothing, and copying into a larger array does.
    n_nodes = n_trees * (min(2 * sizes.samples, tuning.FIRST_NODES) + 2)
    n_values = n_nodes * (min(target.width, 2 * sizes.outputs) + 2)
    return state.Output(
        n_nodes=n_trees,
        nodes=np.empty(n_nodes, state.GrownNode.dtype),
        value_bounds=np.empty(0 if rules.monotonic is None else 2 * n_nodes),
        value=np.empty(n_values),
        value_index=np.empty(n_values, np.int32),
        level_keys=np.empty(0, np.int64),
        # A child may be added up ahead of its turn.
        values_per_node=2 * (target.width + sizes.outputs + 1),
        keys_per_node=sizes.levels,
    )


def make_room(output: state.Output) -> None:
    """Enlarge the buffers that could not take one more node."""
    output.nodes = _enlarged(output.nodes, output.n_nodes, 2)
    if len(output.value_bounds):
        output.value_bounds = _enlarged(output.value_bounds, 2 * output.n_nodes, 4)
    output.value = _enlarged(output.value, output.n_values, output.values_per_node)
    output.value_index = _enlarged(output.value_index, output.n_values, output.values_per_node)
    output.level_keys = _enlarged(output.level_keys, output.n_level_keys, output.keys_per_node)


def _enlarged(array: Any, n_used: int, n_more: int) -> Array:
    """Return an array that has the first `n_used` elements of this one, and room for more."""
    if n_used + n_more <= len(array):
        return array
    larger = np.empty(4 * (n_used + n_more), array.dtype)
    # As bytes, records are copied in one go.
    larger[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)
    return larger


class _Layout(Struct):
    """The grown nodes, and the arrays of `Trees` and of `FoundSplits` that they are to fill."""

    output: state.Output
    offsets: Buffer[int]
    n_rows: Buffer[Int32]
    #: The (indices, nodes) values, at first all zero. One of these two is empty.
    whole_values: Buffer[Int32]
    values: Buffer[float]
    #: For numbers: the (nodes, outputs) values from index 2 on.
    predictions: Buffer[float]
    n_outputs: int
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
    output: state.Output, columns: RankedColumns, target: Target, weights: Array, rules: Rules
) -> tuple[NodeValues, Array, Array, FoundSplits, LevelSets]:
    """Put the nodes into the order of `Trees`."""
    n_nodes, n_trees, n_outputs = output.n_nodes, len(weights), len(target.y)
    are_whole = isinstance(target, Classes) and weights.dtype.kind == "i"
    if isinstance(target, Classes):
        shape = target.width + n_outputs * rules.first_seen, n_nodes
        table, predictions = np.zeros(shape, np.int32 if are_whole else np.float64), np.empty(0)
    else:
        table, predictions = np.empty((2, n_nodes)), np.empty((n_nodes, n_outputs))
    offsets = np.empty(n_trees + 1, np.intp)
    n_rows, place = np.empty(n_nodes, np.int32), np.empty(n_nodes, np.int32)
    splits = FoundSplits(*(np.empty((n_nodes - n_trees) // 2, each) for each in "ppddd??f"))
    layout = _Layout(
        output=output,
        offsets=offsets,
        n_rows=n_rows,
        whole_values=table if are_whole else np.empty(0, np.int32),
        values=np.empty(0) if are_whole else table,
        predictions=predictions,
        n_outputs=n_outputs,
        place=place,
        **splits._asdict(),
    )
    LAY_OUT(layout.allocate(n_nodes))

    values: NodeValues
    if isinstance(target, Classes):
        first_seen = table[target.width :].astype(np.intp) if rules.first_seen else None
        counts = table[: target.width]
        values = ClassCounts(target.criterion, target.n_classes, counts, first_seen=first_seen)
    else:
        values = NumberSummaries(target.criterion, table[0], predictions.T, table[1])
    if rules.monotonic is not None:
        bounds = np.empty((n_nodes, 2))
        bounds[place] = np.asarray(output.value_bounds)[: 2 * n_nodes].reshape(-1, 2)
        values.clip(bounds.T)
    return values, offsets, n_rows, splits, _level_sets(output, columns, place)


def _level_sets(output: state.Output, columns: RankedColumns, place: Array) -> LevelSets:
    """Return the levels of the splits, given each grown node's (nodes,) place in `Trees`."""
    if not output.n_level_keys:
        return NO_LEVELS
    assert isinstance(columns, DenseRanks)
    keys = np.asarray(output.level_keys)[: output.n_level_keys]
    node, row = keys >> 32, (keys & state.LOW_32) >> 1
    is_pool = row == state.POOL_ROW
    code = columns.cells(row * ~is_pool, np.asarray(output.nodes)["feature"][node])
    code[is_pool] = RARE
    sets = LevelSets.of(place.take(node).astype(np.int64), code.astype(np.int64), keys & 1 > 0)
    return LevelSets.join([sets])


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
            k = output.value_index[index]
            cell = k * n_nodes + place
            if k >= 2 and len(layout.predictions):
                layout.predictions[place * layout.n_outputs + k - 2] = output.value[index]
            elif len(layout.values):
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
