"""Training data with each value replaced by its rank among the distinct values of its column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arraywood._arrays import Array


@dataclass(eq=False)
class Columns:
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
