"""From rows to leaves, and from leaves to votes, paths, contributions and partial dependence."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from arraywood._cart import tuning
from arraywood._cart.criteria import output_slices
from arraywood._cart.jobs import SHAPLEY, routing_job
from arraywood._cart.levels import Hiding
from arraywood._cart.node_values import ClassCounts, LeafTable
from arraywood._cart.shapley import ShapleyTables
from arraywood._cart.trees import RARE, Trees
from arraywood._jit import engines
from arraywood._utils.arrays import Array, Matrix, bounds_of, by_row, rows_at, slices
from arraywood._utils.threads import in_chunks, shared_out


def _uses_kernels(trees: Trees, X: Matrix) -> bool:
    return engines.uses_kernels(routing_job(X), trees.n_trees * X.shape[0] * tuning.ROUTE_SECONDS)


def leaf_blocks(
    trees: Trees, X: Matrix, wanted: Array | None = None
) -> Iterator[tuple[slice, slice, Array]]:
    """Route (rows, features) X in blocks; see `vectorised.route.leaf_blocks`."""
    job, on_kernels = routing_job(X), _uses_kernels(trees, X)
    with engines.working_on(job, on_kernels):
        yield from job.engine(on_kernels).leaf_blocks(trees, X, wanted)


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None = None
) -> None:
    """Add the trees' predictions to (rows, width) `total`; see `vectorised.route`."""
    job, on_kernels = routing_job(X), _uses_kernels(trees, X)
    with engines.working_on(job, on_kernels):
        job.engine(on_kernels).add_predictions(trees, table, X, total, may_vote)


def in_row_chunks(work: Callable[[slice], object], trees: Trees, X: Matrix) -> None:
    """Call `work` on chunks of the rows that some trees are to route, in threads if that pays."""
    on_kernels = _uses_kernels(trees, X)
    n_pairs = tuning.KERNEL_THREAD_PAIRS if on_kernels else tuning.THREAD_PAIRS
    # What all threads read is built once.
    _ = trees.links, trees.set_bounds, trees.n_features_read
    in_chunks(work, X.shape[0], n_pairs // trees.n_trees, tuning.CHUNK_ROWS)


def leaves(
    trees: Trees, X: Matrix, number: Array | None = None, wanted: Array | None = None
) -> Array:
    """Return the (trees, rows) leaves that the rows of X reach, or their (nodes,) `number`.

    Given (trees, rows) flags of the `wanted` leaves, the others may be any node.
    """
    reached, X = np.empty((trees.n_trees, X.shape[0]), dtype=np.intp), by_row(X)

    def route(chunk: slice) -> None:
        own = None if wanted is None else wanted[:, chunk]
        for rows, some_trees, leaf in leaf_blocks(trees, rows_at(X, chunk), own):
            reached[some_trees, chunk][:, rows] = leaf if number is None else number.take(leaf)

    in_row_chunks(route, trees, X)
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


def mean_predictions(trees: Trees, table: LeafTable, X: Matrix) -> Array:
    """Return the (rows, stacked classes or outputs) mean over the trees."""
    if X.shape[0] == 1 and isinstance(X, np.ndarray) and _uses_kernels(trees, X):
        return routing_job(X).engine(True).mean_of_row(trees, table, X)
    means = np.zeros((X.shape[0], table.predictions.shape[1]))

    def predict(rows: slice) -> None:
        add_predictions(trees, table, rows_at(X, rows), means[rows])
        means[rows] /= trees.n_trees

    in_row_chunks(predict, trees, X)
    return means


def predicted_classes(
    trees: Trees, table: LeafTable, X: Matrix, calibrated: Callable[[Array], Array]
) -> Array:
    """Return the (outputs, rows) most probable classes, without holding all probabilities."""

    def classes_of(part: Matrix) -> Array:
        return elected_classes(trees, table, part, calibrated(mean_predictions(trees, table, part)))

    if X.shape[0] == 1:
        return classes_of(X)
    widths = trees.values.widths
    elected = np.empty((len(widths), X.shape[0]), np.min_scalar_type(max(widths)))

    def elect(rows: slice) -> None:
        elected[:, rows] = classes_of(rows_at(X, rows))

    in_row_chunks(elect, trees, X)
    return elected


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
    return np.array(elected)


def decision_paths(trees: Trees, X: Matrix, number: Array) -> Matrix:
    """Return a sparse (rows, nodes) indicator of the nodes that each row passes.

    `number` is (nodes,): each node's column, which must grow along every path.
    """
    leaf = leaves(trees, X).T.ravel()
    depth = trees.depths.take(leaf)
    bounds = bounds_of(depth + 1)
    index_type = np.int32 if max(bounds[-1], trees.n_nodes) < 2**31 else np.int64
    column, number = np.empty(bounds[-1], dtype=index_type), number.astype(index_type, copy=False)
    # Paths are written from the leaf up. In order of depth, those that have ended come first.
    order = depth.astype(np.min_scalar_type(depth.max())).argsort(kind="stable")
    node, place = leaf.take(order), bounds[1:].take(order) - 1
    for n_ended in np.bincount(depth).tolist():
        column[place] = number.take(node)
        node, place = trees.parents.take(node[n_ended:]), place[n_ended:] - 1
    parts = (np.ones(len(column), np.intp), column, bounds[:: trees.n_trees].astype(index_type))
    return sparse.csr_array(parts, shape=(X.shape[0], trees.n_nodes))


def path_contributions(trees: Trees, X: Matrix, credited: Array) -> tuple[Array, Array]:
    """Return the roots' mean (width,) prediction, and the (rows, features, width) changes.

    Each step down a tree changes the prediction, and the change is credited to the split's feature.
    The changes along a path add up to the leaf's prediction less the root's. `credited` is as for
    `shapley_values`.
    """
    n_rows, n_features = X.shape
    predict, width = trees.values.predictions, sum(trees.values.widths)
    if trees.n_nodes <= n_rows * trees.n_trees:
        # Nodes are passed many times each, so their predictions are worth a table.
        predict = partial(predict(np.arange(trees.n_nodes)).take, axis=1)
    total = np.zeros((width, n_rows * n_features))
    step, parents, X = max(1, tuning.BLOCK_PAIRS // width), trees.parents, by_row(X)

    def credit(chunk: slice) -> None:
        for rows, _, leaf in leaf_blocks(trees, rows_at(X, chunk)):
            for first in range(0, leaf.size, step):
                for walker, node, parent in steps_up(parents, leaf.ravel()[first : first + step]):
                    row = chunk.start + rows.start + (first + walker) % leaf.shape[1]
                    cell = row * n_features + credited.take(trees.feature.take(parent))
                    for column, change in zip(total, predict(node) - predict(parent), strict=True):
                        np.add.at(column, cell, change)

    # The order of adding depends on the chunks, so they must not depend on the threads.
    shared_out(credit, slices(n_rows, tuning.KERNEL_THREAD_PAIRS // trees.n_trees))
    total /= trees.n_trees
    baseline = predict(trees.offsets[:-1]).mean(axis=1)
    return baseline, total.T.reshape(n_rows, n_features, width)


def shapley_values(trees: Trees, X: Matrix, credited: Array) -> tuple[Array, Array]:
    """Return the (width,) mean prediction, and the (rows, features, width) Shapley values.

    `credited` is (features,): the feature for which each one's splits count.
    """
    tables = ShapleyTables.of(trees)
    result = np.zeros((*X.shape, len(tables.baseline)))
    if not len(tables.place):
        return tables.baseline.copy(), result
    seconds = tuning.SHAPLEY_SECONDS * trees.n_nodes * (X.shape[0] + 30)
    on_kernels = engines.uses_kernels(SHAPLEY, seconds)
    with engines.working_on(SHAPLEY, on_kernels):
        SHAPLEY.engine(on_kernels).add_values(trees, tables, by_row(X), credited, result)
    outputs = output_slices(trees.values.widths) if isinstance(trees.values, ClassCounts) else []
    for classes in outputs:
        first = result[:, :, classes.start]
        for other in range(classes.start + 1, classes.stop):
            first -= result[:, :, other]
    result /= trees.n_trees
    return tables.baseline.copy(), result


def partial_dependence(trees: Trees, grid: Array, features: Array) -> Array:
    """Return the (points,) mean first value, for (points, n) values of (n,) features.

    At a split on another feature a point goes both ways, in the shares that training rows did.
    """
    column = np.full(max(trees.feature.max(), features.max()) + 1, -1)
    column[features] = np.arange(len(features))
    step = max(1, tuning.BLOCK_PAIRS * 8 * trees.n_trees // (trees.n_nodes * len(grid)))
    batches = np.split(trees.offsets[:-1], range(step, trees.n_trees, step))
    sums = [_sum_at_points(trees, roots, grid, column) for roots in batches]
    return np.sum(sums, axis=0) / trees.n_trees


def _sum_at_points(trees: Trees, node: Array, grid: Array, column: Array) -> Array:
    """Add up, for (points, n) values, the trees with these (trees,) roots.

    A node is visited once, with the share in which it is reached, and the points that reach it.
    Those are a row of `reaches`, and only a split on a feature of the grid makes new rows.
    """
    weight, total = trees.values.weight, np.zeros(len(grid))
    share, row = np.ones(len(node)), np.zeros(len(node), np.intp)
    reaches = np.ones((1, len(grid)), bool)
    while len(node):
        splits = trees.is_split.take(node)
        value = share[~splits] * trees.values.predictions(node[~splits])[0]
        total += np.bincount(row[~splits], value, len(reaches)) @ reaches
        node, share, row = node[splits], share[splits], row[splits]

        left, in_grid = trees.left.take(node), column.take(trees.feature.take(node))
        asks = (in_grid >= 0).nonzero()[0]
        asked = node.take(asks).repeat(len(grid)), grid.T.take(in_grid.take(asks), axis=0).ravel()
        goes_right = trees.sends_right(*asked).reshape(len(asks), len(grid))
        arrived = reaches.take(row.take(asks), axis=0)
        child, row = np.stack([left, left + 1]), np.stack([row, row])
        share = share * np.where(in_grid >= 0, 1, weight.take(child) / weight.take(node))
        row[:, asks] = len(reaches) + np.arange(2 * len(asks)).reshape(2, -1)
        reaches = np.vstack([reaches, arrived & ~goes_right, arrived & goes_right])

        is_used = (np.bincount(row.ravel(), minlength=len(reaches)) > 0) & reaches.any(axis=1)
        is_reached, reaches = is_used.take(row), reaches[is_used]
        node, share = child[is_reached], share[is_reached]
        row = bounds_of(is_used).take(row[is_reached])
    return total


def look_up(tree: Trees, by_entry: Array, X: Matrix) -> Array:
    """Return each row's element of an array that has one for each entry of one tree's table."""
    result = np.empty((X.shape[0], *by_entry.shape[1:]), dtype=by_entry.dtype)
    for rows, _, leaf in leaf_blocks(tree, X):
        result[rows] = by_entry.take(tree.table.entries_of(leaf[0]), axis=0)
    return result
