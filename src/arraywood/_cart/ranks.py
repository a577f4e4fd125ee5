"""Training data with each value replaced by its rank among the distinct values of its column."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from arraywood._cart import tuning
from arraywood._utils.arrays import Array, Matrix, bounds_of, run_openings
from arraywood._utils.threads import in_chunks


@dataclass(eq=False)
class RankedColumns:
    """What dense and sparse columns share."""

    n_rows: int
    #: The (features,) numbers of ranks.
    n_distinct: Array
    #: The (features,) rank of missing values, which is the last; -1 in a column that has none.
    missing_rank: Array
    #: The `values`, if ranking has kept them.
    listed: Array | None

    @property
    def n_features(self) -> int:
        """Number of columns."""
        return len(self.n_distinct)

    @cached_property
    def values(self) -> Array:
        """The (distinct,) values of each column in turn, ascending, with NaN last."""
        return np.asarray(self.listed)

    @cached_property
    def offsets(self) -> Array:
        """Where each column begins in `values`, as (features + 1,)."""
        return bounds_of(self.n_distinct)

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

    NumPy reads ranks by column, and looks a value up by its rank. The kernels read them by row, and
    look values up in X itself. What the other engine needs is made if a fit changes over.
    """

    #: The (features, rows) ranks, contiguous in either order.
    ranks: Array
    #: `X`, if ranking has kept it.
    given: Array | None = None

    @cached_property
    def values(self) -> Array:
        """The (distinct,) values of each column in turn."""
        return rank_dense(self.X).values if self.listed is None else self.listed

    @cached_property
    def X(self) -> Array:
        """The (rows, features) matrix."""
        return (
            self.values.take(self.by_row + self.offsets[:-1]) if self.given is None else self.given
        )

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
        """`X`, contiguous; as float32 if that changes no value, so that more fits the cache."""
        X = self.X
        if X.dtype == np.float32 and X.flags.c_contiguous and X.flags.aligned:
            return X
        narrow = np.empty(X.shape, np.float32)

        def narrows(rows: slice) -> bool:
            with np.errstate(over="ignore"):
                narrow[rows] = part = X[rows]
            return not ((narrow[rows] != part) & (part == part)).any()

        step = tuning.THREAD_NODES // self.n_features
        if narrows(slice(64)) and all(in_chunks(narrows, self.n_rows, 2 * step, step)):
            return narrow
        return np.require(X, None, ["C", "A"])


def rank_dense(X: Array) -> DenseRanks:
    """Rank the columns of a (rows, features) float matrix."""
    n_rows, n_features = X.shape
    ranks = np.empty((n_features, n_rows), np.min_scalar_type(n_rows - 1))
    n_distinct = np.empty(n_features, np.intp)

    def rank(some: slice) -> Array:
        part = np.ascontiguousarray(X.T[some])
        ranked = _rank_constants(part) or _rank_by_counting(part) or rank_by_sorting(part)
        ranks[some], values, n_distinct[some] = ranked
        return values

    width = tuning.RANKED_CELLS // n_rows
    values = np.concatenate(in_chunks(rank, n_features, width // 8, width))
    ranks = ranks.astype(np.min_scalar_type(n_distinct.max() - 1), copy=False)
    return DenseRanks(n_rows, n_distinct, missing_ranks(values, n_distinct), values, ranks)


def missing_ranks(values: Array, n_distinct: Array) -> Array:
    """Return `missing_rank`, given the columns' (distinct,) values and their (features,) counts."""
    return np.where(np.isnan(values.take(n_distinct.cumsum() - 1)), n_distinct - 1, -1)


def _rank_constants(part: Array) -> tuple[Array, Array, Array] | None:
    """Return ranks, distinct values and their counts if every column is constant; else None."""
    if (part[:, 0] != part[:, -1]).any() or (part != part[:, :1]).any():
        return None
    return np.zeros(1, dtype=np.uint8), part[:, 0].copy(), np.ones(len(part), dtype=np.intp)


def rank_by_sorting(part: Array) -> tuple[Array, Array, Array]:
    """Return ranks like (columns, rows) `part`, its distinct values, and (columns,) counts."""
    # Infinity, which X never holds, stands for NaN, since it equals itself.
    part = np.fmin(part, np.inf)
    order, ordered = _sorted_cells(part)
    opens = np.ones(part.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens[:, 1:])
    seen = opens.cumsum(axis=1, dtype=np.uint32)
    ranks = np.empty(part.size, dtype=np.uint32)
    ranks[order] = seen - 1
    values = ordered.ravel().compress(opens.ravel())
    values[values == np.inf] = np.nan
    return ranks.reshape(part.shape), values, seen[:, -1].astype(np.intp)


def _sorted_cells(part: Array) -> tuple[Array, Array]:
    """Sort each of (columns, rows) floats. Return the cells' flat places, and their values.

    ``sort`` is several times as fast as ``argsort``. So a float becomes an integer of the same
    order, whose last bits give way to its place. Only values that differ in those bits alone can
    come out in the wrong order, and a stable sort is quick to mend an order that is nearly right.
    """
    bits, place_mask = part.astype(np.float64).view(np.int64), (1 << part.size.bit_length()) - 1
    # As integers, positive floats count up and negative ones count down.
    bits ^= bits >> 63 & (2**63 - 1)
    bits &= ~place_mask
    bits |= np.arange(part.size).reshape(part.shape)
    bits.sort(axis=1)
    order = np.bitwise_and(bits, place_mask, out=bits)
    ordered = part.take(order)
    if (ordered[:, 1:] < ordered[:, :-1]).any():
        order = np.take_along_axis(order, ordered.argsort(axis=1, kind="stable"), axis=1)
        ordered = part.take(order)
    return order, ordered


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
    return SparseRanks(
        n_rows=n_rows,
        n_distinct=n_distinct,
        missing_rank=missing_ranks(value[opens], n_distinct),
        listed=value[opens],
        zero_rank=rank[X.nnz :],
        by_column=_compressed(ranks),
        by_row=_compressed(ranks.tocsr()),
    )


def _compressed(ranks: Matrix) -> Compressed:
    return Compressed(ranks.indptr.astype(np.intp), ranks.indices.astype(np.intp), ranks.data)
