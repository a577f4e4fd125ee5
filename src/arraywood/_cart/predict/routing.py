"""The leaves that rows reach, and the way back up from them."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import engines
from arraywood._cart.model.leaf_table import LeafTable
from arraywood._cart.model.trees import Trees
from arraywood._cart.vectorised import routing as vectorised


def _uses_kernels(trees: Trees, X: Matrix) -> bool:
    return engines.uses_kernels(engines.ROUTING, trees.n_trees * X.shape[0] * 6e-8)


def leaf_blocks(trees: Trees, X: Matrix) -> Iterator[tuple[slice, slice, Array]]:
    """Route (rows, features) X in blocks; see `vectorised.routing.leaf_blocks`."""
    if _uses_kernels(trees, X):
        yield from engines.kernels("routing").leaf_blocks(trees, X)
        return
    start = perf_counter()
    yield from vectorised.leaf_blocks(trees, X)
    engines.seconds_spent[engines.ROUTING] += perf_counter() - start


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None = None
) -> None:
    """Add the trees' predictions to (rows, width) `total`; see `vectorised.routing`."""
    if _uses_kernels(trees, X):
        engines.kernels("routing").add_predictions(trees, table, X, total, may_vote)
        return
    start = perf_counter()
    vectorised.add_predictions(trees, table, X, total, may_vote)
    engines.seconds_spent[engines.ROUTING] += perf_counter() - start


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
