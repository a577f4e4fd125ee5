"""From nodes in the order of their making to the breadth-first order of `Trees`."""

from typing import NamedTuple

from arraywood._arrays import Array
from arraywood._cart.compiled.primitives import pointers
from arraywood._cart.compiled.state import Output
from arraywood._cart.model.found_splits import FoundSplits


class Layout(NamedTuple):
    """`Trees.offsets`, `Trees.n_rows` and flat (classes or 3, nodes) values, at first all zero.

    `place` is each node's new number. The other two are room to find it, two longer than the nodes.
    """

    offsets: Array
    n_rows: Array
    values: Array
    place: Array
    left: Array
    queue: Array


def lay_out(
    nodes: Array, grown: Output, has_classes: bool, new: Layout, found: FoundSplits
) -> None:
    """Fill the layout and the splits. The nodes are large, so they are only ever read in order."""
    output, layout, splits = pointers(grown), pointers(new), pointers(found)
    for number in range(len(nodes)):
        layout.left[number] = nodes[number].left
    place = n_queued = n_splits = 0
    for tree in range(len(new.offsets) - 1):
        layout.offsets[tree], layout.queue[place] = place, tree
        n_queued += 1
        while place < n_queued:
            number = layout.queue[place]
            left = layout.left[number]
            # A leaf's children are written too, but not counted, which spares a branch.
            layout.queue[n_queued] = left
            layout.queue[n_queued + 1] = left + 1
            # Once `left` is read, its room holds the number of the node's split.
            layout.place[number], layout.left[number] = place, n_splits
            n_queued = n_queued + 2 * (left > 0)
            n_splits = n_splits + (left > 0)
            place = place + 1
        layout.offsets[tree + 1] = place

    for number in range(len(nodes)):
        node = nodes[number]
        place = layout.place[number]
        split = layout.left[number]
        layout.n_rows[place] = node.size
        for index in range(node.n_values):
            row = output.value_place[node.first_value + index] if has_classes else index
            layout.values[row * len(nodes) + place] = output.value[node.first_value + index]
        if node.left:
            splits.node[split], splits.feature[split] = place, node.feature
            splits.low[split], splits.high[split] = node.low, node.high
            splits.drawn[split], splits.chance[split] = node.drawn, node.chance
            splits.saw_missing[split] = node.saw_missing
            splits.missing_left[split] = node.missing_left
