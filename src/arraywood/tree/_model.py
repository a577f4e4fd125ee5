"""Fitted trees together with what an estimator needs to read them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from arraywood._arrays import Array
from arraywood._cart.criteria import CRITERIA
from arraywood._cart.ordering import best_first_order, preorder
from arraywood._cart.packing import pack_trees, unpack_trees
from arraywood._cart.trees import Trees
from arraywood._cart.voting import Ballots


@dataclass(eq=False)
class TreeModel:
    """Trees, the criterion that grew them, and whether they grew best first.

    These are kept apart from the estimator's parameters, which can be changed after a fit.
    """

    trees: Trees
    criterion: str
    best_first: bool
    ballots: Ballots = field(init=False)
    #: Views in scikit-learn's layout, by name, made when first asked for.
    views: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Build now what prediction reads, so that predicting needs only a fixed memory.
        self.ballots = Ballots.of(self.trees)
        _ = self.trees.links

    @cached_property
    def votes(self) -> Ballots:
        """The ballots of hard voting."""
        return self.ballots.hardened(self.trees.n_classes)

    @cached_property
    def node_numbers(self) -> Array:
        """The (nodes,) number that scikit-learn gives each node within its tree."""
        if self.best_first:
            return best_first_order(self.trees, CRITERIA[self.criterion])
        return preorder(self.trees)

    def select(self, first_tree: int, last_tree: int) -> Self:
        """Return the model of the trees from `first_tree` up to `last_tree`."""
        return type(self)(self.trees.select(first_tree, last_tree), self.criterion, self.best_first)

    def pack(self) -> dict[str, Any]:
        """Describe the model in plain values and arrays."""
        return {
            "criterion": self.criterion,
            "best_first": self.best_first,
            "trees": pack_trees(self.trees),
        }

    @classmethod
    def unpack(cls, packed: dict[str, Any], n_classes: tuple[int, ...], n_levels: Array) -> Self:
        """Rebuild what `pack` described. See `unpack_trees` for the arguments."""
        if packed["criterion"] not in CRITERIA or not isinstance(packed["best_first"], bool):
            raise ValueError("The stored trees are invalid: their criterion or order is unknown.")
        trees = unpack_trees(packed["trees"], n_classes, n_levels)
        return cls(trees, packed["criterion"], packed["best_first"])
