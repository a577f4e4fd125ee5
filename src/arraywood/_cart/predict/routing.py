"""The leaves that rows reach, and the way back up from them."""

from collections.abc import Iterator

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart.model.trees import Trees
from arraywood._cart.vectorised.routing import add_predictions, leaf_blocks

__all__ = ["add_predictions", "leaf_blocks", "leaves", "steps_up"]


def leaves(trees: Trees, X: Matrix) -> Array:
    """Return the (trees, rows) leaves that the rows of X reach."""
    reached = np.empty((trees.n_trees, X.shape[0]), dtype=np.intp)
    for rows, some_trees, leaf in leaf_blocks(trees, X):
        reached[some_trees, rows] = leaf
    return reached


def steps_up(parents: Array, leaf: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Walk up from (n,) leaves, yielding who is still under way, their nodes and parents."""
    walker, node = np.arange(len(leaf)), leaf
    while True:
        parent = parents.take(node)
        below_root = parent >= 0
        if not below_root.any():
            return
        walker, node, parent = walker[below_root], node[below_root], parent[below_root]
        yield walker, node, parent
        node = parent
