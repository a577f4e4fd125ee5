"""From nodes in the order of their making to the breadth-first order of `Trees`."""

from arraywood._arrays import Array
from arraywood._cart.compiled.state import Output
from arraywood._cart.model.found_splits import FoundSplits


def lay_out(
    nodes: Array,
    output: Output,
    has_classes: bool,
    order: Array,
    offsets: Array,
    n_rows: Array,
    values: Array,
    splits: FoundSplits,
) -> None:
    """Fill (nodes,) `order` and all that follows it. `values` is (classes or 3, nodes) zeros.

    `order` and `splits` have room for two more.
    """
    n_listed = n_splits = 0
    for tree in range(len(offsets) - 1):
        place = offsets[tree] = n_listed
        order[place] = tree
        n_listed += 1
        # Entries are written whether or not they count, so that no branch waits for memory.
        while place < n_listed:
            left = nodes[order[place]].left
            order[n_listed], order[n_listed + 1], splits.node[n_splits] = left, left + 1, place
            n_listed, n_splits, place = n_listed + 2 * (left > 0), n_splits + (left > 0), place + 1
        for place in range(offsets[tree], n_listed):
            node = nodes[order[place]]
            n_rows[place] = node.size
            for index in range(node.n_values):
                row = output.value_place[node.first_value + index] if has_classes else index
                values[row, place] = output.value[node.first_value + index]
        for split in range((offsets[tree] - tree) // 2, n_splits):
            node = nodes[order[splits.node[split]]]
            splits.feature[split] = node.feature
            splits.low[split], splits.high[split] = node.low, node.high
            splits.drawn[split], splits.chance[split] = node.drawn, node.chance
            splits.saw_missing[split] = node.saw_missing
            splits.missing_left[split] = node.missing_left
    offsets[-1] = n_listed
