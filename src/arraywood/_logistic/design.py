"""The columns that the solvers see: centred, scaled, and followed by the intercept's."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix, dense


@dataclass(frozen=True, eq=False)
class Design:
    """X in the solver's coordinates, and the way back to the user's.

    Attributes
    ----------
    Z : ndarray or CSR matrix of shape (columns, rows)
        ``(x - centre) / scale`` for each feature, then a row of ones if there is an intercept.
    centre, scale : ndarray of shape (features,)
    """

    Z: Matrix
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
    """Return the design that leaves a (rows, features) X as it is."""
    n_rows, n_features = X.shape
    if sparse.issparse(X):
        ones = np.ones((int(has_intercept), n_rows))
        Z = sparse.vstack([sparse.csr_array(X.T), sparse.csr_array(ones)], "csr", np.float64)
    else:
        Z = np.empty((n_features + has_intercept, n_rows))
        Z[n_features:] = 1
        # Transposing a strip at a time stays in the cache.
        height = max(64, (1 << 15) // n_features)
        for first in range(0, n_rows, height):
            Z[:n_features, first : first + height] = X[first : first + height].T
    return Design(Z, np.zeros(n_features), np.ones(n_features), has_intercept)


def standardised(X: Matrix, has_intercept: bool, *, centred: bool, least_scale: float) -> Design:
    """Return the design whose features lie within [-1, 1], whatever their offset and units.

    Centring is exact only if a free intercept absorbs it.
    `least_scale` keeps the penalty on a column of tiny values from overflowing.
    """
    Z, n_features = as_given(X, has_intercept).Z, X.shape[1]
    features = Z[:n_features]
    low, high = (dense(extreme(axis=1)).ravel() for extreme in (features.min, features.max))
    centre = np.zeros(n_features)
    if centred and sparse.issparse(Z):
        # A column that is half zeros cannot be far off centre, and must stay sparse.
        full = 2 * np.diff(features.indptr) > X.shape[0]
        centre[full] = _trimmed_means(features[full].toarray())
    elif centred:
        centre = _trimmed_means(features)
    scale = np.maximum(np.maximum(high - centre, centre - low), least_scale)
    scale[scale == 0] = 1
    if sparse.issparse(Z):
        if centre.any():
            Z = Z - sparse.csr_array(np.append(centre, 0)[:, None]) @ Z[[-1]]
        Z.data /= np.append(scale, [1.0] * has_intercept).repeat(np.diff(Z.indptr))
    else:
        features -= centre[:, None]
        features /= scale[:, None]
    return Design(Z, centre, scale, has_intercept)


def _trimmed_means(features: Array) -> Array:
    """Return (features,) centres of a (features, rows) array that no outlier can drag away."""
    sample = np.sort(features[:, :: max(1, features.shape[1] // 200)], axis=1)
    cut = -(-sample.shape[1] // 10) if sample.shape[1] > 2 else 0
    middle = sample[:, cut : sample.shape[1] - cut]
    # Counting from the lowest makes the centre of a constant column exact.
    return middle[:, 0] + (middle - middle[:, :1]).mean(axis=1)
