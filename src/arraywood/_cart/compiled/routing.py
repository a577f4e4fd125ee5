"""Handing rows and trees to the kernels that route them. See `vectorised.routing` for the rest."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.descent import descend
from arraywood._cart.compiled.fitted import forest_arrays
from arraywood._cart.compiled.jit import run
from arraywood._cart.compiled.sparse_descent import descend_sparse, list_chains
from arraywood._cart.model.leaf_table import LeafTable
from arraywood._cart.model.trees import Trees

_NO_FLAGS = np.empty(0, bool)
_NO_INTEGERS = np.empty(0, np.int64)
_NO_FLOATS = np.empty(0)
_NO_TABLE = LeafTable(np.empty(0, np.int32), _NO_FLOATS, _NO_INTEGERS, 0)
#: For trees that have routed sparse rows, the fields of their `Chains`.
_chains: WeakKeyDictionary[Trees, tuple[Array, ...]] = WeakKeyDictionary()


def leaf_blocks(trees: Trees, X: Matrix) -> Iterator[tuple[slice, slice, Array]]:
    """See `vectorised.routing.leaf_blocks`."""
    for rows, part in _parts(X, trees.n_trees):
        leaves = np.empty((trees.n_trees, part.shape[0]), np.int64)
        _descend(trees, _NO_TABLE, part, _NO_FLAGS, leaves.ravel(), _NO_FLOATS)
        yield rows, slice(0, trees.n_trees), leaves


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None
) -> None:
    """See `vectorised.routing.add_predictions`."""
    if total.shape != (X.shape[0], table.predictions.shape[1]) or not total.flags.c_contiguous:
        raise ValueError("The totals do not suit the rows and the trees.")
    for rows, part in _parts(X, trees.n_trees // 16):
        takes_part = _NO_FLAGS if may_vote is None else may_vote[:, rows].ravel()
        _descend(trees, table, part, takes_part, _NO_INTEGERS, total[rows].ravel())


def _parts(X: Matrix, n_held: int) -> Iterator[tuple[slice, Matrix]]:
    """Yield parts of X that take a fixed memory, given how many numbers are held for each row."""
    is_dense = isinstance(X, np.ndarray)
    X = X if is_dense else X.tocsr()
    step = max(1, tuning.PART_CELLS // max(n_held, X.shape[1] if is_dense else 64))
    for first in range(0, X.shape[0], step):
        rows = slice(first, first + step)
        yield rows, X if step >= X.shape[0] else X[rows]


def _descend(
    trees: Trees, table: LeafTable, X: Matrix, takes_part: Array, leaves: Array, total: Array
) -> None:
    n_rows, n_features = X.shape
    tree_size = trees.n_nodes // trees.n_trees
    forest = forest_arrays(trees, n_features)
    inputs = (table.entry, table.predictions.ravel(), takes_part)
    outputs = (leaves, total)
    if isinstance(X, np.ndarray):
        chunk_cells = tuning.CHUNK_CELLS_PER_NODE * tree_size
        chunk_rows = max(tuning.FEWEST_CHUNK_ROWS, chunk_cells // n_features)
        x = _flat(X, np.float64)
        room = np.empty((6, tuning.WALKERS), np.int64)
        sizes = n_rows, chunk_rows, table.n_pure
        run(descend, "rows", forest, inputs, x, outputs, room, *sizes, n_inputs=3)
        return
    csr = _flat(X.indptr, np.int64), _flat(X.indices, np.int64), _flat(X.data, np.float64)
    if trees not in _chains:
        chains = tuple(np.full((3, trees.n_nodes), -1, np.int32))
        run(list_chains, "all", forest, chains, n_inputs=1)
        _chains[trees] = chains
    dense = np.zeros(n_features + 1)
    chunk_trees = 1 + tuning.CHUNK_NODES // tree_size
    arguments = forest, _chains[trees], inputs, csr, outputs, dense, chunk_trees, table.n_pure
    run(descend_sparse, "rows", *arguments, n_inputs=4)


def _flat(array: Array, dtype: type) -> Array:
    flat: Array = np.ascontiguousarray(array, dtype).ravel()
    return flat if flat.flags.aligned else flat.copy()
