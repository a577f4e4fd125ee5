"""Fitted trees as the kernels read them, and one step down."""

from weakref import WeakKeyDictionary

from arraywood._cart.model.level_sets import LEVEL_MASK, RARE
from arraywood._cart.model.trees import FEATURE_BITS, Trees
from arraywood._jit.intrinsics import inline
from arraywood._jit.structs import Buffer, Struct

FEATURE_MASK = (1 << FEATURE_BITS) - 1


class Forest(Struct):
    """The arrays of `Trees` and of its `LevelSets`. `set_bounds` is empty if there are no sets."""

    offsets: Buffer[int]
    links: Buffer[int]
    threshold: Buffer[float]
    missing_left: Buffer[bool]
    set_bounds: Buffer[int]
    set_keys: Buffer[int]
    set_left: Buffer[bool]

    @staticmethod
    def of(trees: Trees, n_features: int) -> "Forest":
        """Return the struct of some trees, for rows of this many features.

        The kernels check no index. Trees are checked when they are loaded, so this is what remains.
        """
        if n_features < trees.n_features_read:
            raise ValueError(
                f"The trees read {trees.n_features_read} features; X has {n_features}."
            )
        if (forest := _FORESTS.get(trees)) is None:
            forest = _FORESTS[trees] = Forest(
                offsets=trees.offsets,
                links=trees.links,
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
        return self.links[node] >> FEATURE_BITS

    @inline
    def feature(self, node: int) -> int:
        """Return the feature that a node splits on."""
        return self.links[node] & FEATURE_MASK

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
        keys, level = self.set_keys, int(min(code, RARE))
        place, last = self.set_bounds[node], self.set_bounds[node + 1] - 1
        n_keys = last - place + 1
        while n_keys > 1:
            half = n_keys >> 1
            place += half * (keys[place + half] & LEVEL_MASK <= level)
            n_keys -= half
        if keys[place] & LEVEL_MASK == level:
            return self.set_left[place]
        return self.set_left[last] if keys[last] & LEVEL_MASK == RARE else self.missing_left[node]


_FORESTS: WeakKeyDictionary[Trees, Forest] = WeakKeyDictionary()
