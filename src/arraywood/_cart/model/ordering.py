"""Depth-first and best-first orders of nodes, found depth by depth without a stack or heap."""

import numpy as np

from arraywood._arrays import Array, run_bounds
from arraywood._cart.model.gains import gains
from arraywood._cart.model.trees import Trees


def preorder(trees: Trees) -> Array:
    """Return the (nodes,) number of each node within its tree, depth first and left first."""
    by_depth = trees.splits_by_depth
    size = np.ones(trees.n_nodes, dtype=np.intp)
    for parent in reversed(by_depth):
        left = trees.left.take(parent)
        size[parent] += size.take(left) + size.take(left + 1)
    number = np.zeros(trees.n_nodes, dtype=np.intp)
    for parent in by_depth:
        left = trees.left.take(parent)
        number[left] = number.take(parent) + 1
        number[left + 1] = number.take(left) + size.take(left)
    return number


def best_first_turns(trees: Trees) -> Array:
    """Return the (nodes,) turn at which best-first growth makes each split; -1 for leaves.

    Such growth always takes the largest gain on offer, and of equal gains the earliest node.
    Call a split's *gate* its nearest ancestor that is less urgent than itself. Once a gate is
    split, everything behind it is more urgent than all else on offer. So the turns are a
    depth-first walk of the tree of gates, the most urgent sibling first.

    For example, let a root gain 5, its children A and B gain 2 and 3, and A's child C gain 9. The
    root, A and B have no gate, and are taken by urgency: root, B, A. C's gate is A, so it comes
    straight after A, although it gains most.
    """
    # In single precision, gains that differ only by rounding are equal.
    urgency = gains(trees).astype(np.float32)
    by_depth = trees.splits_by_depth
    gate = trees.parents()
    for split in by_depth:
        while len(split := split[(gate[split] >= 0) & (urgency[gate[split]] >= urgency[split])]):
            gate[split] = gate.take(gate.take(split))

    # The extra last element stands for the absent gate, -1.
    size = np.ones(trees.n_nodes + 1, dtype=np.intp)
    for split in reversed(by_depth):
        np.add.at(size, gate.take(split), size.take(split))

    split = trees.is_split.nonzero()[0]
    family = np.where(gate[split] >= 0, gate[split], -1 - trees.tree_of_node()[split])
    order = np.lexsort((-urgency[split], family))
    split = split.take(order)
    bounds = run_bounds(family.take(order))
    before = size.take(split).cumsum() - size.take(split)
    turn = np.full(trees.n_nodes + 1, -1)
    turn[split] = before - before.take(bounds[:-1]).repeat(np.diff(bounds))
    for split in by_depth:
        turn[split] += turn.take(gate.take(split)) + 1
    return turn[:-1]


def best_first_order(trees: Trees) -> Array:
    """Return the (nodes,) number of each node within its tree, as best-first growth adds them."""
    split = trees.is_split.nonzero()[0]
    number = np.zeros(trees.n_nodes, dtype=np.intp)
    left = trees.left.take(split)
    number[left] = 2 * best_first_turns(trees).take(split) + 1
    number[left + 1] = number.take(left) + 1
    return number
