"""Ranking the columns of a sparse matrix. Zeros are never listed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from arraywood._arrays import Array, Matrix, bounds_of, run_openings
from arraywood._cart.data.columns import Columns


class Compressed(NamedTuple):
    """Stored entries line by line: (lines + 1,) borders, (entries,) places and ranks."""

    bounds: Array
    place: Array
    rank: Array

    def sizes(self, lines: Array) -> Array:
        """Return the number of entries in each of `lines`, in the same shape."""
        return self.bounds.take(lines + 1) - self.bounds.take(lines)


@dataclass(eq=False)
class SparseColumns(Columns):
    """Ranks stored both by column and by row, and the (features,) rank of zero in each column."""

    zero_rank: Array
    by_column: Compressed
    by_row: Compressed


def rank_sparse(X: Matrix) -> SparseColumns:
    """Rank the columns of a (rows, features) sparse float matrix."""
    X = scipy.sparse.csc_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    n_rows, n_features = X.shape
    # One extra zero for each column gives zero a rank.
    every_feature = np.arange(n_features)
    feature = np.concatenate([every_feature.repeat(np.diff(X.indptr)), every_feature])
    value = np.concatenate([X.data, np.zeros(n_features, dtype=X.dtype)])
    order = np.lexsort((value, feature))
    feature, value = feature.take(order), value.take(order)
    opens = (run_openings(feature) | run_openings(value))[:-1]
    n_distinct = np.bincount(feature[opens], minlength=n_features)
    offsets = bounds_of(n_distinct)
    rank = np.empty(len(order), dtype=np.intp)
    rank[order] = opens.cumsum() - 1 - offsets.take(feature)
    ranks = scipy.sparse.csc_array((rank[: X.nnz], X.indices, X.indptr), shape=X.shape)
    stored = _compressed(ranks), _compressed(ranks.tocsr())
    return SparseColumns(n_rows, value[opens], offsets, rank[X.nnz :], *stored)


def _compressed(ranks: Matrix) -> Compressed:
    return Compressed(ranks.indptr.astype(np.intp), ranks.indices.astype(np.intp), ranks.data)
