"""What a tree may do while it grows."""

from dataclasses import dataclass
from typing import Literal

from arraywood._arrays import Array


@dataclass(frozen=True)
class Rules:
    """The settings of a fit, with fractions already turned into counts.

    Attributes
    ----------
    feature_draw : {"all", "node", "tree"}
        Scan every column in order, draw `max_features` for each node, or for each tree.
    monotonic : ndarray of shape (features,) or None
        1 where a node's first value must rise with the feature, -1 where it must fall. The first
        value is the first class's share, or the predicted number.
    has_levels : ndarray of shape (features,) or None
        The columns that hold the codes of levels, which have no order.
    guarded : ndarray of shape (features,) or None
        Those of them that are guarded against chance; see `levels`.
    hidden_rows : ndarray of shape (trees, rows) or None
        For one batch: the rows whose guarded levels each tree takes for unseen ones.
    first_seen : bool
        Record which of a node's tied classes comes first among its rows.
    """

    max_features: int
    feature_draw: Literal["all", "node", "tree"] = "all"
    random_cuts: bool = False
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    monotonic: Array | None = None
    has_levels: Array | None = None
    guarded: Array | None = None
    hidden_rows: Array | None = None
    first_seen: bool = False

    @property
    def restricts_cuts(self) -> bool:
        """Whether some cuts between distinct values are not allowed."""
        return (
            self.min_samples_leaf > 1
            or self.min_weight_fraction_leaf > 0
            or self.monotonic is not None
        )

    def splitter(self, *, is_sparse: bool) -> str:
        """Name the kind of search that the kernels need for these rules."""
        return "sparse input" if is_sparse else "random cuts" if self.random_cuts else "best cuts"

    @property
    def deepest(self) -> int:
        """The greatest depth that a leaf can have."""
        return min(self.max_depth or 2**31, (self.max_leaf_nodes or 2**31) - 1)
