"""Splits that are on offer, and the one that each node takes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.model.level_sets import LevelSets

#: An offer's place within its feature is its family, shifted by this, plus its rank or group.
FAMILY_SHIFT = 32


@dataclass(slots=True)
class Splits:
    """One split for each node of a frontier. All arrays have shape (nodes,).

    Attributes
    ----------
    cost : ndarray
        Summed cost of the children, with `chance` given back; infinite where no cut is allowed.
    can_divide : ndarray
        Whether a scanned feature could divide the node, be the cut allowed or not.
    rank : ndarray
        Ranks up to this one go left. Not for random cuts, which have a `threshold`.
    missing_left : ndarray
        Whether the node holds missing values in `feature` and sends them left.
    subsets : list of LevelSets
        For the splits on levels; by rank, not by code.
    """

    cost: Array
    can_divide: Array
    feature: Array
    rank: Array
    threshold: Array
    missing_left: Array
    chance: Array
    subsets: list[LevelSets] = field(default_factory=list)

    @classmethod
    def none(cls, n_nodes: int) -> Self:
        """Return no split for each of `n_nodes` nodes."""
        can_divide, missing_left = np.zeros((2, n_nodes), dtype=bool)
        feature, rank = np.zeros((2, n_nodes), dtype=np.intp)
        cost, threshold = np.full((2, n_nodes), np.inf)
        chance = np.zeros(n_nodes, dtype=np.float32)
        return cls(cost, can_divide, feature, rank, threshold, missing_left, chance)


class Offers(NamedTuple):
    """The best cuts that one search has found in a block, as arrays of shape (n,).

    Attributes
    ----------
    turn, place : ndarray
        Order the features of a node, and the cuts of a feature, for ties.
    dividable : ndarray
        The nodes that a searched feature could divide.
    describe : callable
        Given `Splits`, (k,) places in it and (k,) offers, fills in what only this search knows.
    """

    node: Array
    feature: Array
    turn: Array
    place: Array
    cost: Array
    dividable: Array
    describe: Callable[[Splits, Array, Array], None]
