"""Fitted trees together with what an estimator needs to read them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

from arraywood._arrays import Array
from arraywood._cart import (
    Hiding,
    KeptTargets,
    LeafTable,
    Trees,
    best_first_order,
    pack_trees,
    preorder,
    stored_array,
    unpack_trees,
)


class Membership(NamedTuple):
    """What a tree of a forest keeps of it: the names to be shown with, and its own columns."""

    feature_names: Array | None
    classes: list[Array] | None
    features: Array | None


@dataclass(eq=False)
class TreeModel:
    """Trees, and whether they grew best first.

    These are kept apart from the estimator's parameters, which can be changed after a fit.
    """

    trees: Trees
    best_first: bool
    membership: Membership | None = None
    hiding: Hiding | None = None
    #: For a table of counts, how often each of its rows was repeated.
    repeats: Array | None = None
    table: LeafTable = field(init=False)
    kept_targets: KeptTargets | None = field(init=False, default=None)
    #: A lone tree's ``tree_``, or a forest's ``estimators_``, once it has been asked for.
    shown: Any = field(init=False, default=None)

    def __post_init__(self) -> None:
        # Build now what prediction reads, so that predicting needs only a fixed memory.
        self.table = LeafTable.of(self.trees)
        _ = self.trees.links

    @cached_property
    def hard_votes(self) -> LeafTable:
        """The table of hard voting."""
        return self.table.hardened(self.trees.values.widths)

    @cached_property
    def node_numbers(self) -> Array:
        """The (nodes,) number that scikit-learn gives each node within its tree."""
        return best_first_order(self.trees) if self.best_first else preorder(self.trees)

    def pack(self) -> dict[str, Any]:
        """Describe the model in plain values and arrays."""
        return {
            "criterion": self.trees.values.criterion,
            "best_first": self.best_first,
            "hidden_columns": self.hiding and self.hiding.columns,
            "repeats": self.repeats,
            "trees": pack_trees(self.trees),
        }

    @classmethod
    def unpack(cls, packed: dict[str, Any], widths: tuple[int, ...], n_levels: Array) -> Self:
        """Rebuild what `pack` described. See `unpack_trees` for the arguments."""
        if not isinstance(packed["best_first"], bool):
            raise ValueError("The stored trees are invalid: their order is unknown.")
        trees = unpack_trees(packed["trees"], packed["criterion"], widths, n_levels)
        hiding = repeats = None
        if packed["hidden_columns"] is not None:
            hiding = Hiding(stored_array(packed, "hidden_columns", "b", n_levels.shape))
        if packed["repeats"] is not None:
            repeats = stored_array(packed, "repeats", "i", (None,))
            if not len(repeats) or repeats.min() < 0 or repeats.sum(dtype=float) >= 2**31:
                raise ValueError("The stored trees are invalid: their repeats are impossible.")
        return cls(trees, packed["best_first"], hiding=hiding, repeats=repeats)
