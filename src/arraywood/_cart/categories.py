"""Splits that send a subset of a column's levels to the left."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array, bounds_of, find_sorted, ranges
from arraywood._cart import draws
from arraywood._cart.grouping import Groups
from arraywood._cart.level import Level
from arraywood._cart.rules import TIE_TOLERANCE, Rules

MAX_LEVELS = 1_000_000
LEVEL_BITS = 20
LEVEL_MASK = (1 << LEVEL_BITS) - 1
#: The code of a level that fit never saw. In a set, it stands for the pool of rare levels.
RARE = LEVEL_MASK
_SHARE_BITS = 40


class LevelSets(NamedTuple):
    """The levels that each categorical split has seen, and where it sends them.

    Attributes
    ----------
    keys : ndarray of shape (n,)
        ``node << LEVEL_BITS | level``, ascending.
    goes_left : ndarray of shape (n,)
    """

    keys: Array
    goes_left: Array

    @classmethod
    def of(cls, node: Array, level: Array, goes_left: Array) -> "LevelSets":
        """Pack (n,) nodes and levels into keys, in the order given."""
        return cls(node << LEVEL_BITS | level, goes_left)

    @classmethod
    def join(cls, parts: list["LevelSets"]) -> "LevelSets":
        """Return the sorted union of sets on different nodes."""
        packed = [part.keys << 1 | part.goes_left for part in parts if len(part.keys)]
        if not packed:
            return NO_LEVELS
        ordered = np.sort(np.concatenate(packed))
        return cls(ordered >> 1, (ordered & 1).astype(bool))

    @property
    def node(self) -> Array:
        """The (n,) node of each key."""
        return self.keys >> LEVEL_BITS

    @property
    def level(self) -> Array:
        """The (n,) level of each key."""
        return self.keys & LEVEL_MASK

    def at_nodes(self, first: int, last: int) -> "LevelSets":
        """Return the sets of the nodes from `first` up to `last`."""
        keys = slice(*self.keys.searchsorted(np.array([first, last], np.int64) << LEVEL_BITS))
        return LevelSets(self.keys[keys], self.goes_left[keys])

    def shift(self, n_nodes: int) -> "LevelSets":
        """Add `n_nodes` to every node number."""
        return LevelSets(self.keys + (int(n_nodes) << LEVEL_BITS), self.goes_left)

    def renumber(self, new_node: Array) -> "LevelSets":
        """Move each set to ``new_node[node]``, or drop it where that is -1. Not sorted."""
        if not len(self.keys):
            return self
        node = new_node.take(self.node)
        kept = node >= 0
        return LevelSets.of(node[kept], self.level[kept], self.goes_left[kept])

    def sends_left(self, node: Array, level: Array, otherwise: Array) -> Array:
        """Look up (n,) levels, NaN for missing, at (n,) nodes.

        A level that is not listed goes with the node's pool. Missing values, and unlisted
        levels where there is no pool, go left `otherwise`.
        """
        goes_left = otherwise.copy()
        pending = (~np.isnan(level)).nonzero()[0]
        wanted = node.take(pending) << LEVEL_BITS | level.take(pending).astype(np.int64)
        for _ in range(2):
            position, listed = find_sorted(self.keys, wanted)
            goes_left[pending[listed]] = self.goes_left.take(position[listed])
            pending, wanted = pending[~listed], wanted[~listed] | RARE
        return goes_left


NO_LEVELS = LevelSets(np.empty(0, dtype=np.int64), np.empty(0, dtype=bool))


def order_levels(groups: Groups, is_categorical: Array, block: Level, rules: Rules) -> None:
    """Sort the groups of the flagged (segments,) segments, in place, by one class's share.

    With two classes the best subset is a prefix of that order (Breiman et al., 1984). With
    more, the class is the one whose share varies most between the levels.
    """
    segment = is_categorical.nonzero()[0]
    starts, sizes = groups.bounds.take(segment), groups.sizes.take(segment)
    group = ranges(starts, sizes)
    counts = groups.counts(group)
    if rules.random_cuts:
        seed = draws.cut_seeds(block.seed.take(groups.node[segment]), groups.feature[segment])
        share = draws.uniform(seed.repeat(sizes), 2 + groups.rank(group, segment.repeat(sizes)))
    else:
        share = _telling_share(counts, sizes, rules.n_classes)

    # Rounded shares tie where only rounding parts them, and the lower level then comes first.
    keys = np.rint(share * 2.0**_SHARE_BITS).astype(np.int64)
    keys |= np.arange(len(segment)).repeat(sizes) << (_SHARE_BITS + 1)
    order = keys.argsort(kind="stable")
    # Each segment keeps its total, so the running sums change only inside it.
    change = (counts.take(order, axis=1) - counts).cumsum(axis=1, dtype=counts.dtype)
    for running, channel_change in zip(groups.running, change, strict=True):
        running[1:][group] += channel_change
    groups.first[group] = groups.first.take(group.take(order))


def _telling_share(counts: Array, sizes: Array, n_classes: tuple[int, ...]) -> Array:
    """Return the (groups,) share of each segment's most varying class.

    `counts` is (channels, groups) and `sizes` (segments,).
    """
    weight = counts[: n_classes[0]].sum(axis=0)
    if n_classes == (2,):
        return counts[1] / weight
    counts = counts[: sum(n_classes)]
    shares = counts / weight
    starts = bounds_of(sizes)[:-1]
    totals = np.add.reduceat(counts, starts, axis=1)
    node_weight = np.add.reduceat(weight, starts)
    deviation = shares - (totals / node_weight).repeat(sizes, axis=1)
    spread = np.add.reduceat(weight * deviation**2, starts, axis=1) / node_weight
    telling = (spread >= spread.max(axis=0) - TIE_TOLERANCE).argmax(axis=0)
    return shares[telling.repeat(sizes), np.arange(len(weight))]
