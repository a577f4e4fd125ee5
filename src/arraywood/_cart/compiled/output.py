"""Room for the nodes that the kernel grows, and putting them into the order of `Trees`."""

from math import inf, nan
from typing import Any

import numpy as np

from arraywood._cart.compiled import state, tuning
from arraywood._cart.compiled.dense import Values
from arraywood._cart.compiled.precision import for_either_precision, midpoint
from arraywood._cart.criteria import Classes, Target
from arraywood._cart.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.ranks import DenseRanks, RankedColumns
from arraywood._cart.rules import Rules
from arraywood._cart.thresholds import DECIMAL_SCALES
from arraywood._cart.trees import FEATURE_BITS, NO_LEVELS, NODE_DTYPES, LevelSets, Trees
from arraywood._jit.intrinsics import inline, select
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Float32, Int16, Int32, Struct
from arraywood._utils.arrays import Array


def empty_output(n_trees: int, target: Target, rules: Rules, sizes: state.Sizes) -> state.Output:
    """Return an output with room for the first nodes of some trees."""
    # Memory that is never touched costs nothing, and copying into a larger array does.
    n_nodes = n_trees * (min(2 * sizes.samples, tuning.FIRST_NODES) + 2)
    n_values = n_nodes * (min(target.width, 2 * sizes.outputs) + 2)
    return state.Output(
        nodes=np.empty(n_nodes, state.GrownNode.dtype),
        value_bounds=np.empty(0 if rules.monotonic is None else 2 * n_nodes),
        value=np.empty(n_values),
        value_index=np.empty(n_values, np.int32),
        level_keys=np.empty(0, np.int64),
        # A child may be added up ahead of its turn.
        values_per_node=2 * (target.width + sizes.outputs + 1),
        keys_per_node=sizes.levels,
    )


def make_room(output: state.Output, n_nodes: int) -> None:
    """Enlarge the buffers that could not take so many more nodes, and the values of one."""
    _enlarge(output, "nodes", output.n_nodes, n_nodes)
    if len(output.value_bounds):
        _enlarge(output, "value_bounds", 2 * output.n_nodes, 2 * n_nodes)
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
    #: X, if the splits have rows in place of their values. Otherwise it is empty.
    x: Values
    random_cuts: bool
    decimal_scales: Buffer[float]
    #: Which features hold levels; empty if none does.
    has_levels: Buffer[bool]

    offsets: Buffer[int]
    is_split: Buffer[bool]
    feature: Buffer[Int32]
    threshold: Buffer[float]
    margin_power: Buffer[Int16]
    saw_missing: Buffer[bool]
    missing_left: Buffer[bool]
    n_rows: Buffer[Int32]
    chance: Buffer[Float32]
    links: Buffer[int]
    #: The (indices, nodes) values, at first all zero. One of these two is empty.
    whole_values: Buffer[Int32]
    values: Buffer[float]
    #: For numbers: the (nodes, outputs) values from index 2 on.
    predictions: Buffer[float]
    n_outputs: int

    #: For each grown node: its left child, and its place in `Trees`.
    left: Buffer[Int32]
    place: Buffer[Int32]
    #: Numbers of grown nodes: first all in breadth-first order, and later the splits.
    listed: Buffer[Int32]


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
    arrays: dict[str, Any] = {name: np.empty(n_nodes, each) for name, each in NODE_DTYPES.items()}
    arrays["offsets"], links = np.empty(len(weights) + 1, np.intp), np.empty(n_nodes, np.int64)
    left, place, listed = np.empty((3, n_nodes + 2), np.int32)
    X = columns.X if isinstance(columns, DenseRanks) and not rules.random_cuts else np.empty((0, 0))
    layout = _Layout(
        output=output,
        x=Values.of(X),
        random_cuts=rules.random_cuts,
        decimal_scales=DECIMAL_SCALES,
        has_levels=np.empty(0, bool) if rules.has_levels is None else rules.has_levels,
        links=links,
        whole_values=table if are_whole else np.empty(0, np.int32),
        values=np.empty(0) if are_whole else table,
        predictions=predictions,
        n_outputs=n_outputs,
        left=left,
        place=place,
        listed=listed,
        **arrays,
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
        bounds[place[:n_nodes]] = np.asarray(output.value_bounds)[: 2 * n_nodes].reshape(-1, 2)
        values.clip(bounds.T)
    keys = np.asarray(output.level_keys)[: output.n_level_keys]
    trees = Trees(
        values=values, levels=LevelSets.unpack(keys) if len(keys) else NO_LEVELS, **arrays
    )
    trees.links = links
    return trees


def _lay_out(layout: _Layout) -> None:
    """Fill the arrays. Grown nodes are large, so they are only ever read in order."""
    output, n_splits = layout.output, 0
    _find_places(layout)
    for number in range(output.n_nodes):
        _copy_values(layout, output.nodes[number], layout.place[number])
        layout.listed[n_splits] = number
        n_splits += layout.left[number] > 0
    # In a loop of their own, the waits for memory overlap.
    for split in range(n_splits if len(layout.x.wide) or len(layout.x.narrow) else 0):
        grown = output.nodes[layout.listed[split]]
        grown.low = layout.x.at(int(grown.low), grown.feature)
        grown.high = layout.x.at(int(grown.high), grown.feature)
    for split in range(n_splits):
        number = layout.listed[split]
        _set_split(layout, output.nodes[number], layout.place[number])
    for index in range(output.n_level_keys):
        number = output.level_keys[index] >> state.NODE_SHIFT
        output.level_keys[index] += (layout.place[number] - number) << state.NODE_SHIFT


def _find_places(layout: _Layout) -> None:
    """Walk each tree breadth first, and make every node a leaf until `_set_split` has its turn."""
    output, queue = layout.output, layout.listed
    for number in range(output.n_nodes):
        layout.left[number] = output.nodes[number].left
    place = n_queued = 0
    for tree in range(len(layout.offsets) - 1):
        layout.offsets[tree], queue[place] = place, tree
        n_queued += 1
        while place < n_queued:
            left = layout.left[queue[place]]
            layout.place[queue[place]], layout.is_split[place] = place, left > 0
            layout.links[place] = select(left > 0, n_queued, place) << FEATURE_BITS
            # A leaf's children are written too, but not counted, which spares a branch.
            queue[n_queued], queue[n_queued + 1] = left, left + 1
            n_queued += 2 * (left > 0)
            place += 1
        layout.offsets[tree + 1] = place
    for place in range(output.n_nodes):
        layout.feature[place], layout.threshold[place], layout.margin_power[place] = 0, inf, 0
        layout.saw_missing[place], layout.missing_left[place] = False, True
        layout.chance[place] = 0.0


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


@inline
def _set_split(layout: _Layout, grown: state.GrownNode, place: int) -> None:
    """Do as `build_trees`, for one split."""
    is_on_levels = len(layout.has_levels) > 0 and layout.has_levels[grown.feature]
    low, high = select(is_on_levels, 0.0, grown.low), select(is_on_levels, 0.0, grown.high)
    cut = grown.drawn + 0.0 if layout.random_cuts else midpoint(low, high, layout.decimal_scales)
    threshold, layout.margin_power[place] = for_either_precision(low, cut, high)
    layout.threshold[place] = nan if is_on_levels else threshold if high == high else inf
    layout.feature[place], layout.chance[place] = grown.feature, grown.chance
    layout.saw_missing[place], layout.missing_left[place] = grown.saw_missing, grown.missing_left
    layout.links[place] |= grown.feature


LAY_OUT = Kernel(_lay_out)
