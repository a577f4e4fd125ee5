"""The leaves that rows reach, and the way back up from them."""

from collections.abc import Iterator

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import engines
from arraywood._cart.model.leaf_table import LeafTable
from arraywood._cart.model.level_sets import RARE
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules.guard import Hiding


def routing_job(X: Matrix) -> str:
    """Return the name under which `engines` knows the routing of such rows."""
    return "dense prediction" if isinstance(X, np.ndarray) else "sparse prediction"


def _uses_kernels(trees: Trees, X: Matrix) -> bool:
    return engines.uses_kernels(routing_job(X), trees.n_trees * X.shape[0] * 6e-8)


def leaf_blocks(trees: Trees, X: Matrix) -> Iterator[tuple[slice, slice, Array]]:
    """Route (rows, features) X in blocks; see `vectorised.routing.leaf_blocks`."""
    if _uses_kernels(trees, X):
        yield from engines.module("compiled", "route").leaf_blocks(trees, X)
        return
    with engines.numpy_works_on(routing_job(X)):
        yield from engines.module("vectorised", "routing").leaf_blocks(trees, X)


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None = None
) -> None:
    """Add the trees' predictions to (rows, width) `total`; see `vectorised.routing`."""
    if _uses_kernels(trees, X):
        engines.module("compiled", "route").add_predictions(trees, table, X, total, may_vote)
        return
    with engines.numpy_works_on(routing_job(X)):
        engines.module("vectorised", "routing").add_predictions(trees, table, X, total, may_vote)


def leaves(trees: Trees, X: Matrix) -> Array:
    """Return the (trees, rows) leaves that the rows of X reach."""
    reached = np.empty((trees.n_trees, X.shape[0]), dtype=np.intp)
    for rows, some_trees, leaf in leaf_blocks(trees, X):
        reached[some_trees, rows] = leaf
    return reached


def training_leaves(
    tree: Trees, X: Matrix, seed: int, hiding: Hiding | None, is_drawn: Array
) -> Array:
    """Return the (rows,) leaves of one tree's training rows, of which (rows,) were drawn.

    The drawn rows whose levels the tree hid go where they went while it grew.
    """
    leaf = leaves(tree, X)[0]
    if hiding is not None:
        hidden = (hiding.rows(np.array([seed]), X.shape[0])[0] & is_drawn).nonzero()[0]
        leaf[hidden] = leaves(tree, hiding.apply(X[hidden], RARE))[0]
    return leaf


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
