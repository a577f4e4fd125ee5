"""What the search needs to know about any target."""

from abc import ABC, abstractmethod

import numpy as np

from arraywood._arrays import Array, totals_before
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.frontier import Frontier


class Scores(ABC):
    """The costs of cuts between some groups: both sides' sum, in the units of the block's sums."""

    def __init__(self, groups: Groups, block: Frontier) -> None:
        self.groups, self.block = groups, block

    @abstractmethod
    def costs(self, cuts: Cuts) -> Array:
        """Return the (candidates,) costs. One with an empty side may be NaN."""

    def estimates(self, cuts: Cuts) -> tuple[Array, Array | None]:
        """Return (candidates,) costs that may be rough, and their largest errors; None if exact.

        `costs` is then asked only about the candidates that could still win.
        """
        return self.costs(cuts), None

    def first_values(self, cuts: Cuts) -> Array:
        """Return the (2, candidates) first class's share, or predicted height, of both sides."""
        raise NotImplementedError

    def before_groups(self, addend: Array, out: Array | None = None) -> Array:
        """Return the (groups + 1,) running sums of (entries,) integers."""
        if len(self.groups) * 16 < len(addend):
            # Long groups are added up faster one by one.
            sums = np.add.reduceat(addend, self.groups.entry_bounds[:-1], dtype=addend.dtype)
            return totals_before(sums).take(np.arange(len(sums) + 1), out=out)
        return totals_before(addend).take(self.groups.entry_bounds, out=out, mode="wrap")

    def side_weights(self, cuts: Cuts) -> tuple[Array, Array]:
        """Return the (candidates,) weights on the left and on the right."""
        return cuts.sides(self.before_groups(self.groups.entries.weight), self.block.sums.weight)
