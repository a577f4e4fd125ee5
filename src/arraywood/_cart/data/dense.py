"""Ranking the columns of a dense matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.data.columns import Columns

#: Cells that are ranked at once; few enough for the cache.
_CELLS = 1 << 18


@dataclass(eq=False)
class DenseColumns(Columns):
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


def rank_dense(X: Array) -> DenseColumns:
    """Rank the columns of a (rows, features) float matrix."""
    n_rows, n_features = X.shape
    ranks = np.empty((n_features, n_rows), dtype=np.min_scalar_type(n_rows - 1))
    values, n_distinct = [], []
    width = max(1, _CELLS // n_rows)
    for first in range(0, n_features, width):
        part = np.ascontiguousarray(X[:, first : first + width].T)
        ranked = _rank_constants(part) or _rank_by_counting(part) or rank_by_sorting(part)
        ranks[first : first + width] = ranked[0]
        values.append(ranked[1])
        n_distinct.append(ranked[2])
    sizes = np.concatenate(n_distinct)
    ranks = ranks.astype(np.min_scalar_type(sizes.max() - 1), copy=False)
    return DenseColumns(n_rows, np.concatenate(values), bounds_of(sizes), ranks)


def _rank_constants(part: Array) -> tuple[Array, Array, Array] | None:
    """Do as `rank_by_sorting` if every column is constant; else return None."""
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
    """Do as `rank_by_sorting` for whole numbers in a narrow range; else return None."""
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
