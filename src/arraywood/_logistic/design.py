"""The columns that the solvers see: centred, scaled, and followed by the intercept's."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix
from arraywood._logistic.columns import Columns

#: From this many features on, an X that is well scaled already is not worth copying.
_WIDE = 200


@dataclass(frozen=True, eq=False)
class Design:
    """X in the solver's coordinates, and the way back to the user's.

    Attributes
    ----------
    Z : Columns
        ``(x - centre) / scale`` for each feature, then ones if there is an intercept.
    centre, scale : ndarray of shape (features,)
    """

    Z: Columns
    centre: Array
    scale: Array
    has_intercept: bool

    def to_user(self, W: Array) -> tuple[Array, Array]:
        """Turn (scores, columns) weights into (scores, features) coefficients and intercepts."""
        coef = W[:, : len(self.scale)] / self.scale
        if not self.has_intercept:
            return coef, np.zeros(len(W))
        return coef, W[:, -1] - coef @ self.centre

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
        height = n_rows if X.flags.f_contiguous else max(64, (1 << 15) // n_features)
        for first in range(0, n_rows, height):
            Z[:n_features, first : first + height] = X[first : first + height].T
    return Design(Columns(Z), np.zeros(n_features), np.ones(n_features), has_intercept)


def standardised(X: Matrix, has_intercept: bool, *, centred: bool, least_scale: float) -> Design:
    """Return a design whose features are near zero and near 1 in size, whatever their units.

    Centring is exact only if a free intercept absorbs it.
    `least_scale` keeps the penalty on a column of tiny values from overflowing.
    """
    n_rows, n_features = X.shape
    centre = np.zeros(n_features)
    if _is_standard(X):
        return Design(Columns(X.T, has_intercept), centre, np.ones(n_features), has_intercept)
    Z = as_given(X, has_intercept).Z.stored
    if sparse.issparse(Z):
        # A column that is half zeros cannot be far off centre, and must stay sparse.
        full = (2 * np.diff(Z.indptr)[:n_features] > n_rows).nonzero()[0]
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
    return Design(Columns(Z), centre, scale, has_intercept)


def _is_standard(X: Matrix) -> bool:
    """Whether X is a wide float64 array whose columns have means near 0 and spreads near 1."""
    if sparse.issparse(X) or X.shape[1] < _WIDE or X.dtype != np.float64 or not X.flags.forc:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        size = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
        mean = X[:: max(1, len(X) // 200)].mean(axis=0)
    is_alike = (size < 4) & ((size > 1 / 4) | (size == 0))
    return bool((is_alike & (np.abs(mean) <= 0.7 * size)).all())


def _scales(largest: Array, least_scale: float) -> Array:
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
