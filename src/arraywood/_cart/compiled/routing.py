"""Handing rows and trees to the kernel that routes them. See `vectorised.routing` for the rest."""

from collections.abc import Iterator

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.descent import descend
from arraywood._cart.compiled.jit import run
from arraywood._cart.model.leaf_table import LeafTable
from arraywood._cart.model.trees import Trees

_NO_FLAGS, _NO_INTEGERS, _NO_FLOATS = np.empty(0, bool), np.empty(0, np.int64), np.empty(0)
_NO_TABLE = LeafTable(np.empty(0, np.int32), _NO_FLOATS, _NO_INTEGERS)
#: The kernel's arguments up to the outputs, which may be read-only.
_N_INPUTS = 13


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
    step = max(1, tuning.PART_CELLS // max(n_held, X.shape[1] if is_dense else 256))
    for first in range(0, X.shape[0], step):
        rows = slice(first, first + step)
        yield rows, X if step >= X.shape[0] else X[rows]


def _descend(
    trees: Trees, table: LeafTable, X: Matrix, takes_part: Array, leaves: Array, total: Array
) -> None:
    n_rows, n_features = X.shape
    # The kernel does not check an index. Trees were checked when loaded, and sparse rows as input.
    if n_features < trees.n_features_read:
        raise ValueError(
            f"The trees read {trees.n_features_read} features, but X has {n_features}."
        )
    chunk_rows = max(tuning.FEWEST_CHUNK_ROWS, tuning.CHUNK_CELLS // n_features)
    if isinstance(X, np.ndarray):
        rows, dense_rows = (_flat(X, np.float64), _NO_INTEGERS, _NO_INTEGERS), _NO_FLOATS
    else:
        chunk_rows = min(chunk_rows, n_rows, max(1, tuning.PART_CELLS // n_features))
        rows = _flat(X.data, np.float64), _flat(X.indptr, np.int64), _flat(X.indices, np.int64)
        dense_rows = np.zeros(chunk_rows * n_features)
    sets = trees.levels
    shape = (
        trees.links,
        trees.threshold,
        trees.missing_left,
        trees.set_bounds,
        sets.keys,
        sets.goes_left,
    )
    inputs = *shape, trees.offsets, table.entry, table.predictions.ravel(), takes_part, *rows
    run(
        descend,
        "rows",
        *inputs,
        leaves,
        total,
        dense_rows,
        n_rows,
        n_features,
        chunk_rows,
        n_read_only=_N_INPUTS,
    )


def _flat(array: Array, dtype: type) -> Array:
    flat = np.ascontiguousarray(array, dtype).ravel()
    return flat if flat.flags.aligned else flat.copy()
