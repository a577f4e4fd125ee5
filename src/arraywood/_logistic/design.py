"""The matrix that the solvers multiply with: X centred and scaled, then a column of ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import sparse

from arraywood._logistic import tuning
from arraywood._utils.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """Z, of shape (columns, rows).

    `stored` is an array or a CSR matrix. With `adds_ones`, Z has the intercept's ones after it;
    `stored` can then be a view of X.
    """

    stored: Matrix
    adds_ones: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of columns and of rows."""
        return self.stored.shape[0] + self.adds_ones, self.stored.shape[1]

    @cached_property
    def is_sparse(self) -> bool:
        """Whether only non-zero values are stored."""
        return bool(sparse.issparse(self.stored))

    @cached_property
    def _transposed(self) -> Matrix:
        return self.stored.T

    @cached_property
    def _squares(self) -> Matrix:
        return self._with_values(self.stored.data**2)

    def _with_values(self, values: Array) -> Matrix:
        return sparse.csr_array(
            (values, self.stored.indices, self.stored.indptr), self.stored.shape
        )

    @property
    def density(self) -> float:
        """The share of its values that Z stores."""
        return self.stored.size / (self.shape[0] * self.shape[1])

    def product_seconds(self, n_scores: int) -> float:
        """Return the rough time of `scores` and `sums`, which make one product with a Hessian."""
        return tuning.product_seconds(self.stored.size, self.shape, n_scores, self.is_sparse)

    def scores(self, W: Array) -> Array:
        """Return the (scores, rows) ``W @ Z`` of (scores, columns) weights."""
        if self.is_sparse:
            return np.ascontiguousarray((self._transposed @ W.T).T)
        return W[:, :-1] @ self.stored + W[:, -1:] if self.adds_ones else W @ self.stored

    def sums(self, factors: Array) -> Array:
        """Return the (scores, columns) ``factors @ Z.T`` of (scores, rows) factors."""
        if self.is_sparse:
            return np.ascontiguousarray((self.stored @ factors.T).T)
        sums = factors @ self._transposed
        return np.concatenate([sums, factors.sum(1, keepdims=True)], 1) if self.adds_ones else sums

    def sums_of_squares(self, factors: Array) -> Array:
        """Return the (scores, columns) ``factors @ (Z**2).T``."""
        if self.is_sparse:
            return (self._squares @ factors.T).T
        return reduce(np.add, (factors[:, rows] @ (Z * Z).T for rows, Z in self.blocks()))

    def sums_of_magnitudes(self, factors: Array) -> Array:
        """Return the (scores, columns) ``factors @ abs(Z).T``."""
        if self.is_sparse:
            return (self._with_values(np.abs(self.stored.data)) @ factors.T).T
        return reduce(np.add, (factors[:, rows] @ np.abs(Z).T for rows, Z in self.blocks()))

    def deviations(self, weight: Array, mean: Array) -> Array:
        """Return the (columns,) standard deviations, for (rows,) weights of sum 1."""
        if self.is_sparse:
            Z, column = self.stored, np.arange(len(mean)).repeat(np.diff(self.stored.indptr))
            own_weight = weight.take(Z.indices)
            stored = np.bincount(column, own_weight * (Z.data - mean.take(column)) ** 2, len(mean))
            at_zero = np.maximum(1 - np.bincount(column, own_weight, len(mean)), 0)
            variance = stored + at_zero * (np.diff(Z.indptr) < len(weight)) * mean**2
        else:
            parts = ((Z - mean[:, None]) ** 2 @ weight[rows] for rows, Z in self.blocks())
            variance = reduce(np.add, parts)
        # The mean of a constant column is rounded.
        return np.where(variance > (1e-13 * mean) ** 2, np.sqrt(variance), 0)

    def whole(self) -> Matrix:
        """Return Z as one array or sparse matrix."""
        if not self.adds_ones:
            return self.stored
        return np.column_stack([self._transposed, np.ones(self.shape[1])]).T

    def blocks(self, width: int | None = None) -> Iterator[tuple[slice, Matrix]]:
        """Yield slices of the rows, each with its (columns, width) part of Z."""
        width = width or max(32, tuning.BLOCK_CELLS // self.shape[0])
        if width >= self.shape[1]:
            yield slice(None), self.whole()
            return
        stored = self.stored.tocsc() if self.is_sparse else self.stored
        for first in range(0, self.shape[1], width):
            rows = slice(first, first + width)
            yield rows, DesignMatrix(stored[:, rows], self.adds_ones).whole()

    def of_rows(self, row: Array) -> Self:
        """Return a copy of (n,) rows."""
        if self.is_sparse or not self.stored.flags.c_contiguous:
            return type(self)(self.stored[:, row], self.adds_ones)
        return type(self)(self.stored.take(row, axis=1), self.adds_ones)

    def of_columns(self, column: Array) -> Self:
        """Return a copy of (n,) columns. If the last is among them, it must come last."""
        adds_ones = self.adds_ones and self.shape[0] - 1 in column[-1:]
        return type(self)(self.stored[column[: len(column) - adds_ones]], adds_ones)


@dataclass(frozen=True, eq=False)
class Design:
    """X in the solver's coordinates, and the way back to the user's."""

    #: ``(x - centre) / scale`` for each feature, then ones if there is an intercept.
    Z: DesignMatrix
    #: These two are (features,).
    centre: Array
    scale: Array
    has_intercept: bool

    def to_user(self, W: Array) -> tuple[Array, Array]:
        """Turn (scores, columns) weights into (scores, features) coefficients and intercepts."""
        coef = W[:, : len(self.scale)] / self.scale
        if not self.has_intercept:
            return coef, np.zeros(len(W))
        # A matrix product would wake BLAS's threads, which then spin through the next fit.
        return coef, W[:, -1] - np.einsum("st,t", coef, self.centre)

    def from_user(self, coef: Array, intercept: Array) -> Array:
        """Undo `to_user`."""
        if not self.has_intercept:
            return coef * self.scale
        return np.column_stack([coef * self.scale, intercept + coef @ self.centre])


def as_given(X: Matrix, has_intercept: bool) -> Design:
    """Return the design that is a plain copy of a (rows, features) X."""
    n_rows, n_features = X.shape
    if sparse.issparse(X):
        Z = sparse.csr_array(X.T, dtype=np.float64, copy=X.format == "csc")
        Z.sum_duplicates()
        if has_intercept:
            ones = np.ones(n_rows), np.arange(n_rows, dtype=Z.indices.dtype), [0, n_rows]
            Z = sparse.vstack([Z, sparse.csr_array(ones, (1, n_rows))], "csr")
    else:
        Z = np.empty((n_features + has_intercept, n_rows))
        Z[n_features:] = 1
        # Transposing a strip at a time stays in the cache.
        step = n_rows if X.flags.f_contiguous else max(64, (1 << 15) // n_features)
        for first in range(0, n_rows, step):
            Z[:n_features, first : first + step] = X[first : first + step].T
    return Design(DesignMatrix(Z), np.zeros(n_features), np.ones(n_features), has_intercept)


def rescaled(
    X: Matrix, has_intercept: bool, *, centred: bool, least_scale: Array | float
) -> Design:
    """Return a design whose features are near zero and near 1 in size, whatever their units.

    Centring is exact only if a free intercept absorbs it.
    `least_scale` keeps the penalty on a column of tiny values from overflowing.
    """
    n_rows, n_features = X.shape
    centre = np.zeros(n_features)
    if _is_standard(X):
        return Design(DesignMatrix(X.T, has_intercept), centre, np.ones(n_features), has_intercept)
    Z = as_given(X, has_intercept).Z.stored
    if sparse.issparse(Z):
        # A column with a tenth of zeros cannot be far off centre, and must stay sparse.
        full = (np.diff(Z.indptr)[:n_features] > 0.9 * n_rows).nonzero()[0]
        if centred and len(full):
            values = Z[full].toarray()
            centre[full] = _centres(values, values.min(axis=1), values.max(axis=1))
            Z = Z - sparse.csr_array(np.append(centre, 0)[:, None]) @ Z[[-1]]
        sizes = np.diff(Z.indptr)
        largest = np.zeros(Z.shape[0])
        largest[sizes > 0] = np.maximum.reduceat(np.abs(Z.data), Z.indptr[:-1][sizes > 0])
        scale = _scales(largest[:n_features], least_scale)
        Z.data /= np.append(scale, [1.0] * has_intercept).repeat(sizes)
    else:
        features = Z[:n_features]
        low, high = features.min(axis=1), features.max(axis=1)
        if centred:
            centre = _centres(features, low, high)
            features -= centre[:, None]
        scale = _scales(np.maximum(high - centre, centre - low), least_scale)
        features *= 1 / scale[:, None]
    return Design(DesignMatrix(Z), centre, scale, has_intercept)


def _is_standard(X: Matrix) -> bool:
    """Whether X is a wide float64 array whose columns have means near 0 and spreads near 1."""
    if sparse.issparse(X) or X.shape[1] < tuning.WIDE or X.dtype != np.float64 or not X.flags.forc:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        size = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
        mean = X[:: max(1, len(X) // 200)].mean(axis=0)
    is_alike = (size < 4) & ((size > 1 / 4) | (size == 0))
    return bool((is_alike & (np.abs(mean) <= 0.7 * size)).all())


def _scales(largest: Array, least_scale: Array | float) -> Array:
    """Return the (features,) divisors that bring (features,) largest magnitudes to at most 1."""
    scale = np.maximum(largest, least_scale)
    scale[scale < 1e-300] = 1
    return scale


def _centres(features: Array, low: Array, high: Array) -> Array:
    """Return the (features,) medians of a sample of a (features, rows) array.

    No outlier can drag a median away, and subtracting it leaves the common values their digits.
    """
    sample = np.sort(features[:, :: max(1, features.shape[1] // 100)], axis=1)
    # Differences would overflow.
    is_vast = np.maximum(high, -low) > 1e307
    return np.where(is_vast, 0.0, sample[:, sample.shape[1] // 2])
