"""Which way each split on levels sends each level."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array, find_sorted

MAX_LEVELS = 1_000_000
LEVEL_BITS = 20
LEVEL_MASK = (1 << LEVEL_BITS) - 1
#: The code of a level that fit never saw. In a set, it stands for the pool of rare levels.
RARE = LEVEL_MASK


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
            pending = pending[~listed]
            wanted = wanted[~listed] | RARE
        return goes_left


NO_LEVELS = LevelSets(np.empty(0, dtype=np.int64), np.empty(0, dtype=bool))
