"""What lies on the paths from roots to leaves."""

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix, bounds_of
from arraywood._cart.model.trees import Trees
from arraywood._cart.predict.routing import leaf_blocks, leaves, steps_up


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
