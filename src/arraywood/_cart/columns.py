"""What the grower needs from ranked training data, dense or sparse."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.keys import KeyFormat, SortedKeys
from arraywood._cart.level import Level


@dataclass(eq=False)
class Columns(ABC):
    """Each value of X replaced by its rank among the distinct values of its column.

    Attributes
    ----------
    values : ndarray of shape (distinct,)
        The distinct values of each column in turn, ascending, with NaN last.
    offsets : ndarray of shape (features + 1,)
        Where each column begins in `values`.
    n_distinct : ndarray of shape (features,)
    implied_rank : ndarray of shape (features,)
        The rank of the samples that `sorted_keys` leaves out.
    implied_is_lowest : bool
        Whether all implied ranks are 0.
    is_categorical : ndarray of shape (features,) or None
        Columns that hold the codes of levels, which have no order.
    """

    n_rows: int
    values: Array
    offsets: Array
    n_distinct: Array
    implied_rank: Array
    implied_is_lowest: bool
    has_missing: bool
    is_categorical: Array | None

    @property
    def n_features(self) -> int:
        """Number of columns."""
        return len(self.offsets) - 1

    def value_at(self, feature: Array, rank: Array) -> Array:
        """Return the float64 values with the given (n,) features and (..., n) ranks."""
        return self.values.take(self.offsets.take(feature) + rank).astype(np.float64, copy=False)

    @abstractmethod
    def scan_sizes(self, node_sizes: Array, n_drawn: int) -> Array:
        """Return about how many entries a scan of `n_drawn` features reads in (nodes,) nodes."""

    @abstractmethod
    def sorted_keys(self, block: Level, features: Array, form: KeyFormat) -> SortedKeys:
        """Return the sorted keys of a block.

        `features` is (slots, nodes), or (slots, 1) when all nodes scan the same ones.
        """

    @abstractmethod
    def ranks_at(self, level: Level, feature: Array) -> Array:
        """Return the (samples,) ranks in the one feature that (nodes,) `feature` names."""

    @abstractmethod
    def varying(self, block: Level) -> tuple[Array, Array]:
        """Return the (n,) nodes and (n,) features that are not constant, in that order."""
