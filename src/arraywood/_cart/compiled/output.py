"""Room for the nodes that the kernel grows, and putting them into the order of `Trees`."""

import numpy as np

from arraywood._cart.compiled import state, tuning
from arraywood._cart.criteria import Classes, Target
from arraywood._cart.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.ranks import DenseRanks, RankedColumns
from arraywood._cart.rules import Rules
from arraywood._cart.trees import FoundSplits, LevelSets, Trees, build_trees
from arraywood._jit.intrinsics import inline
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Int32, Struct
from arraywood._utils.arrays import Array


def empty_output(n_trees: int, target: Target, rules: Rules, sizes: state.Sizes) -> state.Output:
    """Return an output that holds the roots of some trees, and has room for their first nodes."""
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
    """Enlarge the buffers that could not take what one more node adds."""
    _enlarge(output, "nodes", output.n_nodes, 2)
    if len(output.value_bounds):
        _enlarge(output, "value_bounds", 2 * output.n_nodes, 4)
    _enlarge(output, "value", output.n_values, output.values_per_node)
    _enlarge(output, "value_index", output.n_values, output.values_per_node)
    _enlarge(output, "level_keys", output.n_level_keys, output.keys_per_node)


def _enlarge(output: state.Output, name: str, n_used: int, n_more: int) -> None:
    """See that a buffer has room for more after its first `n_used` elements."""
    array = getattr(output, name)
    if n_used + n_more > len(array):
        larger = np.empty(4 * (n_used + n_more), array.dtype)
        # As bytes, records are copied in one go.
        larger[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)
        setattr(output, name, larger)


class _Layout(Struct):
    """The grown nodes, and the arrays of `Trees` that they are to fill."""

    output: state.Output
    offsets: Buffer[int]
    n_rows: Buffer[Int32]
    #: The (indices, nodes) values, at first all zero. One of these two is empty.
    whole_values: Buffer[Int32]
    values: Buffer[float]
    #: For numbers: the (nodes, outputs) values from index 2 on.
    predictions: Buffer[float]
    n_outputs: int
    #: For each grown node: its left child, and its place in `Trees`.
    left: Buffer[Int32]
    place: Buffer[Int32]
    #: The numbers of the grown nodes, in breadth-first order.
    queue: Buffer[Int32]


def collect(
    output: state.Output, columns: RankedColumns, target: Target, weights: Array, rules: Rules
) -> Trees:
    """Return the trees that have been grown with these (trees, rows) weights."""
    n_nodes, n_outputs = output.n_nodes, len(target.y)
    are_whole = isinstance(target, Classes) and weights.dtype.kind == "i"
    if isinstance(target, Classes):
        shape = target.width + n_outputs * rules.first_seen, n_nodes
        table, predictions = np.zeros(shape, np.int32 if are_whole else np.float64), np.empty(0)
    else:
        table, predictions = np.empty((2, n_nodes)), np.empty((n_nodes, n_outputs))
    offsets, n_rows = np.empty(len(weights) + 1, np.intp), np.empty(n_nodes, np.int32)
    left, place = np.empty((2, n_nodes), np.int32)
    layout = _Layout(
        output=output,
        offsets=offsets,
        n_rows=n_rows,
        whole_values=table if are_whole else np.empty(0, np.int32),
        values=np.empty(0) if are_whole else table,
        predictions=predictions,
        n_outputs=n_outputs,
        left=left,
        place=place,
        queue=np.empty(n_nodes + 2, np.int32),
    )
    LAY_OUT(layout)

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

    number = (left > 0).nonzero()[0]
    grown = np.asarray(output.nodes).take(number)
    fields = {name: np.ascontiguousarray(grown[name]) for name in FoundSplits._fields[1:]}
    if isinstance(columns, DenseRanks) and not rules.random_cuts:
        for side in "low", "high":
            fields[side] = columns.X[fields[side].astype(np.intp), fields["feature"]].astype(float)
    splits = FoundSplits(place.take(number).astype(np.intp), **fields)
    keys = np.asarray(output.level_keys)[: output.n_level_keys]
    return build_trees(offsets, values, n_rows, splits, LevelSets.unpack(keys), rules)


def _lay_out(layout: _Layout) -> None:
    """Fill the arrays. Grown nodes are large, so they are only ever read in order."""
    output = layout.output
    _find_places(layout)
    for number in range(output.n_nodes):
        _copy_values(layout, output.nodes[number], layout.place[number])
    for index in range(output.n_level_keys):
        number = output.level_keys[index] >> state.NODE_SHIFT
        output.level_keys[index] += (layout.place[number] - number) << state.NODE_SHIFT


def _find_places(layout: _Layout) -> None:
    """Walk each tree breadth first."""
    output, queue = layout.output, layout.queue
    for number in range(output.n_nodes):
        layout.left[number] = output.nodes[number].left
    place = n_queued = 0
    for tree in range(len(layout.offsets) - 1):
        layout.offsets[tree], queue[place] = place, tree
        n_queued += 1
        while place < n_queued:
            left, layout.place[queue[place]] = layout.left[queue[place]], place
            # A leaf's children are written too, but not counted, which spares a branch.
            queue[n_queued], queue[n_queued + 1] = left, left + 1
            n_queued += 2 * (left > 0)
            place += 1
        layout.offsets[tree + 1] = place


@inline
def _copy_values(layout: _Layout, grown: state.GrownNode, place: int) -> None:
    output = layout.output
    layout.n_rows[place] = grown.size
    for index in range(grown.first_value, grown.first_value + grown.n_values):
        k = output.value_index[index]
        cell = k * output.n_nodes + place
        if k >= 2 and len(layout.predictions):
            layout.predictions[place * layout.n_outputs + k - 2] = output.value[index]
        elif len(layout.values):
            layout.values[cell] = output.value[index]
        else:
            layout.whole_values[cell] = int(output.value[index])


LAY_OUT = Kernel(_lay_out)
