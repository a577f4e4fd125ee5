"""Shapley values in NumPy: leaves whose paths have equally many features go through together.

`_cart.shapley` has the formula, and names z and o. In logarithms, its product is linear in o.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from arraywood._cart.shapley import ShapleyTables, quadrature
from arraywood._cart.trees import Trees
from arraywood._cart.vectorised import tuning
from arraywood._utils.arrays import Array, Matrix, bounds_of, dense, run_bounds, slices
from arraywood._utils.threads import shared_out


class _Paths(NamedTuple):
    """Leaves whose paths have the same number of distinct features.

    `last` is (leaves, features): the child of each feature's last split. `adder` is a sparse
    (cells, leaves * features) matrix that weighs by the leaves' values, and adds to `cells`, which
    are flat places in (features, outcomes).
    """

    last: Array
    adder: Matrix
    cells: Array


def add_values(
    trees: Trees, tables: ShapleyTables, X: Matrix, credited: Array, result: Array
) -> None:
    """Add the trees' values to (rows, features, width) `result`, at `tables.place`."""
    n_outcomes = len(tables.place)
    size = tuning.SHAPLEY_NODES * trees.n_trees // trees.n_nodes // (1 + n_outcomes // 16)
    for batch in slices(trees.n_trees, size):
        _add_batch(trees, batch, tables, X, credited, result)


def _add_batch(
    trees: Trees, batch: slice, tables: ShapleyTables, X: Matrix, credited: Array, result: Array
) -> None:
    """Do as `add_values`, for a batch of the trees."""
    (n_rows, n_features), place, table = X.shape, tables.place, trees.table
    some = trees.select(batch.start, batch.stop)
    nodes = slice(trees.offsets[batch.start], trees.offsets[batch.stop])
    by_depth = some.splits_by_depth
    feature = credited.take(some.feature)
    earlier = _earlier_on_feature(some, feature)
    share = _along_features(some, by_depth, earlier, tables.cover[nodes])
    held = max(some.n_nodes // 8, n_features * len(place))
    block_rows = int(np.clip(tuning.SHAPLEY_CELLS * 16 // held, 1, min(n_rows, 512)))
    entry = table.entries_of(np.arange(nodes.start, nodes.stop))
    values = table.predictions.take(entry, axis=0)[:, place]
    values -= tables.origin.take(batch.start + some.tree_of_node(), axis=0)
    values[some.is_split] = 0
    groups = list(_paths(some, feature, values, n_features, block_rows))

    def explain(rows: slice) -> None:
        x = np.ascontiguousarray(dense(X[rows]).T, np.float64)
        passes = _along_features(some, by_depth, earlier, _goes_to(some, x))
        total = np.zeros((n_features * len(place), x.shape[1]))
        for last, adder, cells in groups:
            parts = _parts(share.take(last), passes.take(last, axis=0))
            total[cells] += adder @ parts.reshape(last.size, -1)
        result[rows, :, place] += total.T.reshape(-1, n_features, len(place))

    # How a matrix product rounds depends on its shape, so the blocks must not depend on threads.
    shared_out(explain, slices(n_rows, block_rows))


def _parts(z: Array, o: Array) -> Array:
    """Return what leaves of value 1 give: (leaves, features, rows), like `o`; z lacks the rows."""
    t, weight = quadrature(z.shape[1])
    z = np.maximum(z, 1e-300)[:, :, None]
    o = o.astype(np.float64)
    absent = z * (1 - t)
    logs = np.log(absent)
    product = (np.log(absent + t) - logs).swapaxes(1, 2) @ o
    product += logs.sum(axis=1)[:, :, None]
    np.exp(product, out=product)
    # With its own factor divided out, a feature gets -1 / (1 - t), or if o is 1, this much more.
    parts = (weight * ((1 - z) / (absent + t) + 1 / (1 - t))) @ product
    parts *= o
    parts -= (weight / (1 - t))[None] @ product
    return parts


def _goes_to(trees: Trees, x: Array) -> Array:
    """Flag, in (nodes, rows), which child each split would send the (features, rows) x to."""
    split = trees.is_split.nonzero()[0]
    goes = np.ones((trees.n_nodes, x.shape[1]), dtype=bool)
    step = max(1, tuning.SHAPLEY_CELLS // x.shape[1])
    for node in np.split(split, range(step, len(split), step)):
        value = x.take(trees.feature.take(node), axis=0)
        right = value > trees.threshold[node, None]
        right |= np.isnan(value) > trees.missing_left[node, None]
        on_levels = np.isnan(trees.threshold[node])
        asked = node[on_levels].repeat(x.shape[1]), value[on_levels].ravel()
        right[on_levels] = trees.sends_right(*asked).reshape(-1, x.shape[1])
        goes[trees.left[node]] = ~right
        goes[trees.left[node] + 1] = right
    return goes


def _earlier_on_feature(trees: Trees, split_feature: Array) -> Array:
    """Return the (nodes,) ancestors that came from the last split on the same feature, or -1."""
    parent = trees.parents
    earlier = np.full(trees.n_nodes, -1)
    feature = np.where(parent < 0, -1, split_feature.take(parent))
    node = (parent >= 0).nonzero()[0]
    above = parent.take(node)
    while len(node):
        is_found = feature.take(above) == feature.take(node)
        earlier[node[is_found]] = above[is_found]
        goes_on = ~is_found & (parent.take(above) >= 0)
        node = node[goes_on]
        above = parent.take(above[goes_on])
    return earlier


def _along_features(trees: Trees, by_depth: list[Array], earlier: Array, factor: Array) -> Array:
    """Multiply each of (nodes, ...) factors by those of the splits above on the same feature."""
    factor = factor.copy()
    for split in by_depth:
        left = trees.left.take(split)
        left = left[earlier.take(left) >= 0]
        above = factor[earlier.take(left)]
        factor[left] *= above
        factor[left + 1] *= above
    return factor


def _paths(
    trees: Trees, split_feature: Array, values: Array, n_features: int, n_rows: int
) -> Iterator[_Paths]:
    """Yield the leaves with any non-zero (nodes, outcomes) value, in groups that fit the cache."""
    parent = trees.parents
    leaf = (values.any(axis=1) & (parent >= 0)).nonzero()[0]
    walker = np.arange(len(leaf))
    node = leaf
    keys = []
    nodes = []
    while len(node):
        above = parent.take(node)
        keys.append(walker * n_features + split_feature.take(above))
        nodes.append(node)
        goes_on = parent.take(above) >= 0
        walker, node = walker[goes_on], above[goes_on]
    if not keys:
        return
    # On the way up, a feature's last split is met first.
    key, first = np.unique(np.concatenate(keys), return_index=True)
    last = np.concatenate(nodes).take(first)
    feature = key % n_features
    sizes = np.bincount(key // n_features)
    starts = bounds_of(sizes)
    order = sizes.argsort(kind="stable")
    n_outcomes = values.shape[1]
    for group in np.split(order, run_bounds(sizes.take(order))[1:-1]):
        size = sizes[group[0]]
        step = max(1, tuning.SHAPLEY_CELLS // (size * max(n_rows, size)))
        for some in np.split(group, range(step, len(group), step)):
            entry = starts[some, None] + np.arange(size)
            value = values.take(leaf.take(some), axis=0).repeat(size, axis=0)
            column, outcome = value.nonzero()
            cell = feature.take(entry.take(column)) * n_outcomes + outcome
            cells, row = np.unique(cell, return_inverse=True)
            layout = row, bounds_of(np.count_nonzero(value, axis=1))
            adder = sparse.csc_array((value[column, outcome], *layout), (len(cells), entry.size))
            yield _Paths(last.take(entry), adder, cells)
