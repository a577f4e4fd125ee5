"""Training data with each value replaced by its rank among the distinct values of its column."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from arraywood._cart import tuning
from arraywood._utils.arrays import Array, Matrix, bounds_of, run_openings


@dataclass(eq=False)
class RankedColumns:
    """What dense and sparse columns share.

    Attributes
    ----------
    values : ndarray of shape (distinct,)
        The distinct values of each column in turn, ascending, with NaN last.
    offsets : ndarray of shape (features + 1,)
        Where each column begins in `values`.
    """

    n_rows: int
    values: Array
    offsets: Array

    @property
    def n_features(self) -> int:
        """Number of columns."""
        return len(self.offsets) - 1

    @cached_property
    def n_distinct(self) -> Array:
        """The (features,) numbers of ranks."""
        return np.diff(self.offsets)

    @cached_property
    def missing_rank(self) -> Array:
        """The (features,) rank of missing values, or -1 in a column that has none."""
        return np.where(np.isnan(self.values.take(self.offsets[1:] - 1)), self.n_distinct - 1, -1)

    @cached_property
    def has_missing(self) -> bool:
        """Whether any column has missing values."""
        return bool((self.missing_rank >= 0).any())

    def value_at(self, feature: Array, rank: Array) -> Array:
        """Return the float64 values with the given (n,) features and (..., n) ranks."""
        return self.values.take(self.offsets.take(feature) + rank).astype(np.float64, copy=False)


@dataclass(eq=False)
class DenseRanks(RankedColumns):
    """Columns backed by ranks in the smallest unsigned dtype.

    Each engine ranks X in the order that it reads. The other order is made if a fit changes engine.

    Attributes
    ----------
    ranks : ndarray of shape (features, rows)
        Contiguous in either order.
    X : ndarray of shape (rows, features) or None
        The matrix itself, where random cuts are to read it.
    """

    ranks: Array
    X: Array | None = None

    @cached_property
    def by_column(self) -> Array:
        """The contiguous (features, rows) ranks."""
        return np.ascontiguousarray(self.ranks)

    @cached_property
    def by_row(self) -> Array:
        """The contiguous (rows, features) ranks."""
        return np.ascontiguousarray(self.ranks.T)

    @cached_property
    def values_by_row(self) -> Array:
        """The contiguous (rows, features) values, in float64."""
        X = self.values.take(self.by_row + self.offsets[:-1]) if self.X is None else self.X
        return np.require(X, np.float64, ["C", "A"])


def rank_dense(X: Array) -> DenseRanks:
    """Rank the columns of a (rows, features) float matrix."""
    n_rows, n_features = X.shape
    ranks = np.empty((n_features, n_rows), dtype=np.min_scalar_type(n_rows - 1))
    values, n_distinct = [], []
    width = max(1, tuning.RANKED_CELLS // n_rows)
    for first in range(0, n_features, width):
        part = np.ascontiguousarray(X[:, first : first + width].T)
        ranked = _rank_constants(part) or _rank_by_counting(part) or rank_by_sorting(part)
        ranks[first : first + width] = ranked[0]
        values.append(ranked[1])
        n_distinct.append(ranked[2])
    sizes = np.concatenate(n_distinct)
    ranks = ranks.astype(np.min_scalar_type(sizes.max() - 1), copy=False)
    return DenseRanks(n_rows, np.concatenate(values), bounds_of(sizes), ranks)


def _rank_constants(part: Array) -> tuple[Array, Array, Array] | None:
    """Return ranks, distinct values and their counts if every column is constant; else None."""
    if (part[:, 0] != part[:, -1]).any() or (part != part[:, :1]).any():
        return None
    return np.zeros(1, dtype=np.uint8), part[:, 0].copy(), np.ones(len(part), dtype=np.intp)


def rank_by_sorting(part: Array) -> tuple[Array, Array, Array]:
    """Return ranks like (columns, rows) `part`, its distinct values, and (columns,) counts."""
    # NaN takes argsort off its fast path; infinity, which X never holds, sorts the same.
    part = np.fmin(part, np.inf)
    order = part.argsort(axis=1)
    order += np.arange(0, part.size, part.shape[1])[:, None]
    ordered = part.take(order)
    opens = np.ones(part.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens[:, 1:])
    seen = opens.cumsum(axis=1, dtype=np.uint32)
    ranks = np.empty(part.size, dtype=np.uint32)
    ranks[order] = seen - 1
    values = ordered.ravel().compress(opens.ravel())
    values[values == np.inf] = np.nan
    return ranks.reshape(part.shape), values, seen[:, -1].astype(np.intp)


def _rank_by_counting(part: Array) -> tuple[Array, Array, Array] | None:
    """Return ranks, distinct values and counts for whole numbers in a narrow range; else None."""
    if not (part == np.rint(part)).all():
        return None
    low, high = part.min(axis=1), part.max(axis=1)
    if max(-low.min(), high.max()) > 2**22:
        return None
    span = int((high - low).max()) + 1
    if span > 2 * part.shape[1]:
        return None
    cell = part.astype(np.intp)
    cell += (np.arange(len(part)) * span - low.astype(np.intp))[:, None]
    present = np.zeros((len(part), span), dtype=bool)
    present.ravel()[cell] = True
    seen = present.cumsum(axis=1, dtype=np.uint32)
    column, above_low = present.nonzero()
    values = low.take(column) + above_low.astype(part.dtype)
    return (seen - 1).take(cell), values, seen[:, -1].astype(np.intp)


class Compressed(NamedTuple):
    """Stored entries line by line: (lines + 1,) borders, (entries,) places and ranks."""

    bounds: Array
    place: Array
    rank: Array

    def sizes(self, lines: Array) -> Array:
        """Return the number of entries in each of `lines`, in the same shape."""
        return self.bounds.take(lines + 1) - self.bounds.take(lines)


@dataclass(eq=False)
class SparseRanks(RankedColumns):
    """Ranks stored both by column and by row, and the (features,) rank of zero in each column."""

    zero_rank: Array
    by_column: Compressed
    by_row: Compressed


def rank_sparse(X: Matrix) -> SparseRanks:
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
    return SparseRanks(n_rows, value[opens], offsets, rank[X.nnz :], *stored)


def _compressed(ranks: Matrix) -> Compressed:
    return Compressed(ranks.indptr.astype(np.intp), ranks.indices.astype(np.intp), ranks.data)
