"""Fitted trees, and what their leaves predict, as the kernels read them."""

from weakref import WeakKeyDictionary

import numpy as np

from arraywood._cart.node_values import LeafTable
from arraywood._cart.trees import LEVEL_MASK, RARE, Trees
from arraywood._jit.intrinsics import inline
from arraywood._jit.structs import EMPTY, Buffer, Int32, Struct, UInt32


class FlatTrees(Struct):
    """The arrays of `Trees` and of its `LevelSets`. `set_bounds` is empty if there are no sets."""

    offsets: Buffer[int]
    #: Each node's feature and its left child: the low and the high half of `Trees.links`.
    links: Buffer[UInt32]
    threshold: Buffer[float]
    missing_left: Buffer[bool]
    set_bounds: Buffer[int]
    set_keys: Buffer[int]
    set_left: Buffer[bool]

    @staticmethod
    def of(trees: Trees, n_features: int) -> "FlatTrees":
        """Return the struct of some trees, for rows of this many features.

        The kernels check no index. Trees are checked when they are loaded, so this is what remains.
        """
        if n_features < trees.n_features_read:
            raise ValueError(
                f"The trees read {trees.n_features_read} features; X has {n_features}."
            )
        if (forest := _FORESTS.get(trees)) is None:
            forest = _FORESTS[trees] = FlatTrees(
                offsets=trees.offsets,
                links=trees.links.view(np.uint32),
                threshold=trees.threshold,
                missing_left=trees.missing_left,
                set_bounds=trees.set_bounds,
                set_keys=trees.levels.keys,
                set_left=trees.levels.goes_left,
            )
        return forest

    @inline
    def left(self, node: int) -> int:
        """Return a node's left child, which the right one follows; for a leaf, the leaf itself."""
        return self.links[2 * node + 1]

    @inline
    def feature(self, node: int) -> int:
        """Return the feature that a node splits on."""
        return self.links[2 * node]

    @inline
    def sends_right(self, node: int, value: float) -> bool:
        """Whether a split sends a value right."""
        if value != value:
            return not self.missing_left[node]
        if self.threshold[node] != self.threshold[node]:
            return not self._sends_level_left(node, value)
        return value > self.threshold[node]

    @inline
    def sends_number_right(self, node: int, value: float) -> bool:
        """Whether a split that is not on levels sends a value right. This takes no branch."""
        is_missing_right = (value != value) & (not self.missing_left[node])
        return (value > self.threshold[node]) | is_missing_right

    def _sends_level_left(self, node: int, code: float) -> bool:
        """Search a node's keys for a level. One that is not there goes with the pool, the last."""
        keys, level = self.set_keys, int(min(code, float(RARE)))
        place, last = self.set_bounds[node], self.set_bounds[node + 1] - 1
        n_keys = last - place + 1
        while n_keys > 1:
            half = n_keys >> 1
            place += half * (keys[place + half] & LEVEL_MASK <= level)
            n_keys -= half
        if keys[place] & LEVEL_MASK == level:
            return self.set_left[place]
        return self.set_left[last] if keys[last] & LEVEL_MASK == RARE else self.missing_left[node]


_FORESTS: WeakKeyDictionary[Trees, FlatTrees] = WeakKeyDictionary()


class FlatTable(Struct):
    """The fields of a `LeafTable`, whose `predictions` have `width` columns."""

    entry: Buffer[Int32] = EMPTY
    predictions: Buffer[float] = EMPTY
    width: int = 0
    n_pure: int = 0

    @staticmethod
    def of(table: LeafTable) -> "FlatTable":
        """Return the struct of a table."""
        if (flat := _TABLES.get(table)) is None:
            flat = _TABLES[table] = FlatTable(
                entry=table.entry,
                predictions=table.predictions,
                width=table.predictions.shape[1],
                n_pure=table.n_pure,
            )
        return flat

    @inline
    def entry_of(self, leaf: int) -> int:
        """Return a leaf's entry."""
        return self.entry[leaf] if len(self.entry) else leaf


_TABLES: WeakKeyDictionary[LeafTable, FlatTable] = WeakKeyDictionary()
