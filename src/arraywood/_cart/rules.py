"""What a tree may do while it grows."""

from dataclasses import dataclass
from typing import Literal

from arraywood._arrays import Array
from arraywood._cart.criteria import Criterion

#: Two costs or weights this close, relative to their size, differ only by rounding.
TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Rules:
    """The settings of a fit, with fractions already turned into counts.

    Attributes
    ----------
    n_classes : tuple of int
        Classes of each output. Class counts of all outputs are stacked on one axis.
    feature_draw : {"all", "node", "tree"}
        Scan every column in order, draw `max_features` for each node, or for each tree.
    monotonic : ndarray of shape (features,) or None
        1 where the second class's share must rise with the feature, -1 where it must fall.
    guarded : ndarray of shape (features,) or None
        The categorical columns that are guarded against chance; see `chance`.
    first_seen : bool
        Record which of a node's tied classes comes first among its rows.
    """

    criterion: Criterion
    n_classes: tuple[int, ...]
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
    guarded: Array | None = None
    first_seen: bool = False

    @property
    def restricts_cuts(self) -> bool:
        """Whether some cuts between distinct values are not allowed."""
        return (
            self.min_samples_leaf > 1
            or self.min_weight_fraction_leaf > 0
            or self.monotonic is not None
            or self.random_cuts
        )
