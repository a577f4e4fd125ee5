"""From rows to leaves, and from leaves to votes, paths and partial dependence."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from arraywood._cart import engines, tuning
from arraywood._cart.criteria import output_slices
from arraywood._cart.levels import Hiding
from arraywood._cart.node_values import LeafTable
from arraywood._cart.trees import RARE, Trees
from arraywood._utils.arrays import Array, Matrix, bounds_of


def routing_job(X: Matrix) -> str:
    """Return the name under which `engines` knows the routing of such rows."""
    return "dense prediction" if isinstance(X, np.ndarray) else "sparse prediction"


def _uses_kernels(trees: Trees, X: Matrix) -> bool:
    return engines.uses_kernels(routing_job(X), trees.n_trees * X.shape[0] * tuning.ROUTE_SECONDS)


def leaf_blocks(trees: Trees, X: Matrix) -> Iterator[tuple[slice, slice, Array]]:
    """Route (rows, features) X in blocks; see `vectorised.route.leaf_blocks`."""
    if _uses_kernels(trees, X):
        yield from engines.module("compiled", "route").leaf_blocks(trees, X)
        return
    with engines.numpy_works_on(routing_job(X)):
        yield from engines.module("vectorised", "route").leaf_blocks(trees, X)


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None = None
) -> None:
    """Add the trees' predictions to (rows, width) `total`; see `vectorised.route`."""
    if _uses_kernels(trees, X):
        engines.module("compiled", "route").add_predictions(trees, table, X, total, may_vote)
        return
    with engines.numpy_works_on(routing_job(X)):
        engines.module("vectorised", "route").add_predictions(trees, table, X, total, may_vote)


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


def mean_predictions(trees: Trees, table: LeafTable, X: Matrix, out: Array | None = None) -> Array:
    """Return the (rows, stacked classes or outputs) mean over the trees; `out` must be zeros."""
    total = np.zeros((X.shape[0], table.predictions.shape[1])) if out is None else out
    add_predictions(trees, table, X, total)
    total /= trees.n_trees
    return total


def elected_classes(
    trees: Trees, table: LeafTable, X: Matrix, proba: Array, may_vote: Array | None = None
) -> Array:
    """Return the (outputs, rows) most probable classes, given (rows, stacked classes) `proba`.

    A tie goes to the lowest class; or if the trees record first-seen classes, to the tied class
    of the earliest tree that chose one. `may_vote` is (trees, rows).
    """
    elected = []
    for classes, choices in zip(output_slices(trees.values.widths), table.choices, strict=True):
        shares = proba[:, classes]
        winner = shares.argmax(axis=1)
        if getattr(trees.values, "first_seen", None) is not None:
            tied = shares == shares.max(axis=1, keepdims=True)
            torn = (tied.sum(axis=1) > 1).nonzero()[0]
            undecided = np.ones(len(torn), dtype=bool)
            for rows, some_trees, leaf in leaf_blocks(trees, X[torn]):
                choice = choices.take(table.entries_of(leaf))
                counts = tied[torn[rows], choice] & undecided[rows]
                if may_vote is not None:
                    counts &= may_vote[some_trees, torn[rows]]
                decided = counts.any(axis=0).nonzero()[0]
                winner[torn[rows][decided]] = choice[counts.argmax(axis=0)[decided], decided]
                undecided[rows][decided] = False
        elected.append(winner)
    return np.stack(elected)


def decision_paths(trees: Trees, X: Matrix, number: Array) -> Matrix:
    """Return a sparse (rows, nodes) indicator of the nodes that each row passes.

    `number` is (nodes,): each node's column, which must grow along every path.
    """
    leaf = leaves(trees, X).T.ravel()
    depth = trees.depths()
    bounds = bounds_of(depth.take(leaf) + 1)
    index_type = np.int32 if max(bounds[-1], trees.n_nodes) < 2**31 else np.int64
    column = np.empty(bounds[-1], dtype=index_type)
    column[bounds[1:] - 1] = number.take(leaf)
    for walker, _, parent in steps_up(trees.parents(), leaf):
        column[bounds.take(walker) + depth.take(parent)] = number.take(parent)
    parts = (np.ones(len(column), np.intp), column, bounds[:: trees.n_trees].astype(index_type))
    return sparse.csr_array(parts, shape=(X.shape[0], trees.n_nodes))


def path_contributions(trees: Trees, X: Matrix) -> tuple[Array, Array]:
    """Return the roots' mean (width,) prediction, and the (rows, features, width) changes.

    Each step down a tree changes the prediction, and the change is credited to the split's feature.
    The changes along a path add up to the leaf's prediction less the root's.
    """
    n_rows, n_features = X.shape
    parents = trees.parents()
    predictions = trees.values.predictions(np.arange(trees.n_nodes))
    change = predictions - predictions.take(parents, axis=1)
    total = np.zeros((len(predictions), n_rows * n_features))
    for rows, _, leaf in leaf_blocks(trees, X):
        for walker, node, parent in steps_up(parents, leaf.ravel()):
            cell = (rows.start + walker % leaf.shape[1]) * n_features + trees.feature.take(parent)
            for column_total, column_change in zip(total, change, strict=True):
                np.add.at(column_total, cell, column_change.take(node))
    total /= trees.n_trees
    baseline = predictions.take(trees.offsets[:-1], axis=1).mean(axis=1)
    return baseline, total.T.reshape(n_rows, n_features, len(predictions))


def partial_dependence(trees: Trees, grid: Array, features: Array) -> Array:
    """Return the (points,) mean first value, for (points, n) values of (n,) features.

    At a split on another feature a point goes both ways, in the shares that training rows did.
    """
    column = np.full(max(trees.feature.max(), features.max()) + 1, -1)
    column[features] = np.arange(len(features))
    weight = trees.values.weight
    total = np.zeros(len(grid))
    step = max(1, tuning.BLOCK_PAIRS // trees.n_nodes)
    for first in range(0, len(grid), step):
        point = np.arange(first, min(first + step, len(grid))).repeat(trees.n_trees)
        node = np.resize(trees.offsets[:-1], len(point))
        share = np.full(len(point), 1 / trees.n_trees)
        while len(node):
            at_leaf = ~trees.is_split.take(node)
            value = trees.values.predictions(node[at_leaf])[0]
            total += np.bincount(point[at_leaf], share[at_leaf] * value, len(grid))
            point, node, share = point[~at_leaf], node[~at_leaf], share[~at_leaf]

            left = trees.left.take(node)
            in_grid = column.take(trees.feature.take(node))
            goes_right = trees.sends_right(node, grid[point, in_grid])
            right_share = np.where(in_grid >= 0, goes_right, weight[left + 1] / weight[node])
            share = np.concatenate([share * (1 - right_share), share * right_share])
            point = np.tile(point, 2)[share > 0]
            node = np.append(left, left + 1)[share > 0]
            share = share[share > 0]
    return total


def look_up(tree: Trees, by_entry: Array, X: Matrix) -> Array:
    """Return each row's element of an array that has one for each entry of one tree's table."""
    result = np.empty((X.shape[0], *by_entry.shape[1:]), dtype=by_entry.dtype)
    for rows, _, leaf in leaf_blocks(tree, X):
        result[rows] = by_entry.take(tree.table.entries_of(leaf[0]), axis=0)
    return result
