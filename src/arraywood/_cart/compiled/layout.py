"""From nodes in the order of their making to the breadth-first order of `Trees`."""

from arraywood._arrays import Array
from arraywood._cart.compiled.state import Output
from arraywood._cart.model.ranked_splits import RankedSplits


def lay_out(
    nodes: Array,
    output: Output,
    has_classes: bool,
    order: Array,
    offsets: Array,
    n_rows: Array,
    values: Array,
    splits: RankedSplits,
) -> None:
    """Fill (nodes,) `order` and all that follows it. `values` is (classes or 3, nodes) zeros."""
    n_listed = n_splits = 0
    for tree in range(len(offsets) - 1):
        place = offsets[tree] = n_listed
        order[place] = tree
        n_listed += 1
        while place < n_listed:
            node = nodes[order[place]]
            n_rows[place] = node.size
            for index in range(node.n_values):
                row = output.value_place[node.first_value + index] if has_classes else index
                values[row, place] = output.value[node.first_value + index]
            if node.left:
                order[n_listed], order[n_listed + 1] = node.left, node.left + 1
                splits.node[n_splits], splits.feature[n_splits] = place, node.feature
                splits.below[n_splits], splits.above[n_splits] = node.below, node.above
                splits.drawn[n_splits], splits.chance[n_splits] = node.drawn, node.chance
                splits.saw_missing[n_splits] = node.saw_missing
                splits.missing_left[n_splits] = node.missing_left
                n_listed, n_splits = n_listed + 2, n_splits + 1
            place += 1
    offsets[-1] = n_listed
