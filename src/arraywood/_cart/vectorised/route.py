"""The leaf that each row reaches in each tree."""

from collections.abc import Iterator

import numpy as np

from arraywood._cart.node_values import LeafTable
from arraywood._cart.trees import FEATURE_BITS, Trees
from arraywood._cart.vectorised import tuning
from arraywood._utils.arrays import Array, Matrix, running_sums

_FEATURE_MASK = (1 << FEATURE_BITS) - 1


def leaf_blocks(
    trees: Trees, X: Matrix, wanted: Array | None = None
) -> Iterator[tuple[slice, slice, Array]]:
    """Route (rows, features) X in blocks of fixed size.

    (trees, rows) flags may say which leaves are `wanted`. Only the kernels gain by skipping others.

    Yields
    ------
    rows, some_trees : slice
        For any one row the trees come in order.
    leaves : ndarray of shape (trees in the block, rows in the block)
    """
    links = trees.links
    is_sparse = not isinstance(X, np.ndarray)
    if is_sparse and X.shape[0] * X.shape[1] > tuning.ROUTE_CELLS:
        # Blocks are made dense, so leave out the columns that no split reads.
        is_read = np.bincount(trees.feature, minlength=X.shape[1]) > 0
        X = X.tocsr()[:, is_read.nonzero()[0]]
        links = links - (~is_read).cumsum().take(trees.feature)
    n_rows, n_trees = tuning.route_shape(X.shape[0], X.shape[1], sum(trees.values.widths))
    roots = trees.offsets[:-1]
    for first_row in range(0, X.shape[0], n_rows):
        rows = slice(first_row, first_row + n_rows)
        part = np.ascontiguousarray(X[rows].toarray() if is_sparse else X[rows], dtype=np.float64)
        has_missing = bool(np.isnan(part).any())
        for first_tree in range(0, len(roots), n_trees):
            some_trees = slice(first_tree, first_tree + n_trees)
            yield rows, some_trees, _route(trees, links, part, roots[some_trees], has_missing)


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None
) -> None:
    """Add every tree's predictions for the rows of X to (rows, width) `total`.

    Trees are added strictly in order, so a row's result does not depend on the block it is in.
    With (trees, rows) `may_vote`, a tree adds only to the flagged rows.
    """
    if may_vote is not None:
        for index, votes in enumerate(may_vote):
            voters = votes.nonzero()[0]
            for rows, _, leaf in leaf_blocks(trees.select(index, index + 1), X[voters]):
                entry = table.entries_of(leaf[0] + trees.offsets[index])
                total[voters[rows]] += table.predictions.take(entry, axis=0)
        return
    for rows, _, leaf in leaf_blocks(trees, X):
        predictions = table.predictions.take(table.entries_of(leaf), axis=0)
        predictions[0] += total[rows]
        if predictions[0].size > 1:
            np.add.reduce(predictions, axis=0, out=total[rows])
        else:
            # NumPy would add a single column in pairs.
            total[rows] = running_sums(predictions[:, 0])[-1]


def _route(trees: Trees, links: Array, X: Array, roots: Array, has_missing: bool) -> Array:
    """Return the (trees, rows) leaves of a dense block, stepping all pairs down together."""
    n_rows, n_features = X.shape
    threshold, cells = trees.threshold, X.ravel()
    has_levels = len(trees.levels.keys) > 0
    reached = node = roots.repeat(n_rows)
    pair = None
    row_start = np.arange(0, X.size, n_features)[None].repeat(len(roots), axis=0).ravel()
    while True:
        for _ in range(tuning.ROUTE_STEPS):
            link = links.take(node, mode="wrap")
            cell = link & _FEATURE_MASK
            cell += row_start
            value = cells.take(cell, mode="wrap")
            cut = threshold.take(node, mode="wrap")
            goes_right = value > cut
            if has_missing:
                goes_right |= np.isnan(value) > trees.missing_left.take(node)
            if has_levels:
                trees.follow_levels(node, value, np.isnan(cut).nonzero()[0], goes_right)
            node = link >> FEATURE_BITS
            node += goes_right
        moving = trees.is_split.take(node, mode="wrap").nonzero()[0]
        if pair is None:
            reached, pair = node, moving
        else:
            reached[pair] = node
            pair = pair.take(moving, mode="wrap")
        if not len(moving):
            return reached.reshape(len(roots), n_rows)
        node, row_start = node.take(moving, mode="wrap"), row_start.take(moving, mode="wrap")
