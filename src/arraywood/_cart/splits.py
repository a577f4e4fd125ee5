"""The chosen split of each node of a level."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.categories import NO_LEVELS, LevelSets

_BELOW_ALL_FLOATS = -1075


@dataclass(slots=True)
class Splits:
    """One split for each node. All arrays have shape (nodes,).

    Attributes
    ----------
    cost : ndarray
        Summed cost of the children; infinite where no cut is allowed.
    varies : ndarray
        Whether any scanned feature was not constant.
    rank : ndarray
        The highest rank that goes left.
    threshold : ndarray
        Infinite where only missing values go right; NaN for a split on levels.
    margin : ndarray
        Distance from the threshold to the nearest value in the node.
    chance : ndarray
        The share of the gain that is put down to chance. `cost` includes it.
    saw_missing, missing_left : ndarray
        Whether the node holds missing values in `feature`, and if so whether they go left.
    """

    cost: Array
    varies: Array
    feature: Array
    rank: Array
    threshold: Array
    margin: Array
    saw_missing: Array
    missing_left: Array
    chance: Array
    levels: LevelSets = field(default=NO_LEVELS)

    @classmethod
    def none(cls, n_nodes: int) -> Self:
        """Return no split for each of `n_nodes` nodes."""
        varies, saw_missing, missing_left = np.zeros((3, n_nodes), dtype=bool)
        feature, rank = np.zeros((2, n_nodes), dtype=np.intp)
        cost, threshold, margin = np.full((3, n_nodes), np.inf)
        flags, chance = (saw_missing, missing_left), np.zeros(n_nodes, dtype=np.float32)
        return cls(cost, varies, feature, rank, threshold, margin, *flags, chance)

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Join the splits of consecutive blocks."""
        if len(parts) == 1:
            return parts[0]
        fields: Any = map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True))
        joined = cls(*fields)
        first, sets = 0, []
        for part in parts:
            sets.append(part.levels.shift(first))
            first += len(part.cost)
        joined.levels = LevelSets.join(sets)
        return joined

    def fill(self, nodes: Array, other: Self) -> None:
        """Give the (n,) `nodes`, which have no split yet, the n splits of `other`."""
        for ours, theirs in zip(self._arrays(), other._arrays(), strict=True):
            ours[nodes] = theirs
        self.levels = LevelSets.join([self.levels, other.levels.renumber(nodes)])

    def _arrays(self) -> tuple[Array, ...]:
        return (
            self.cost,
            self.varies,
            self.feature,
            self.rank,
            self.threshold,
            self.margin,
            self.saw_missing,
            self.missing_left,
            self.chance,
        )


def midpoints(low: Array, high: Array) -> Array:
    """Return (n,) thresholds t with ``low <= t < high``; infinity where `high` is NaN.

    Halving first cannot overflow. Between neighbouring floats the midpoint rounds to one of
    them, and must then be the lower.
    """
    middle = low / 2 + high / 2
    return np.where((middle >= high) | (middle < low), low, np.fmin(middle, np.inf))


def margin_powers(margin: Array) -> Array:
    """Return (n,) int16 powers p with ``2**p <= margin``, which is all that printing needs."""
    power = np.frexp(margin)[1] - 1
    return np.where(margin > 0, power, _BELOW_ALL_FLOATS).astype(np.int16)
