"""Fitted trees as one set of flat arrays, and how an engine's splits become such trees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from arraywood._cart import tuning
from arraywood._cart.node_values import LeafTable, NodeValues
from arraywood._cart.rules import Rules
from arraywood._cart.thresholds import for_either_precision, midpoints
from arraywood._utils.arrays import Array, bounds_of, find_sorted
from arraywood._utils.threads import cached_property, in_chunks

MAX_LEVELS = 1_000_000
LEVEL_BITS = 20
LEVEL_MASK = (1 << LEVEL_BITS) - 1
#: The code of a level that fit never saw. In a set, it stands for the pool of rare levels.
RARE = LEVEL_MASK
FEATURE_BITS = 32
#: The arrays of `Trees` that have an element for each node.
NODE_DTYPES = {
    "is_split": bool,
    "feature": np.int32,
    "threshold": np.float64,
    "margin_power": np.int16,
    "saw_missing": bool,
    "missing_left": bool,
    "n_rows": np.int32,
    "chance": np.float32,
}


class LevelSets(NamedTuple):
    """The levels that each categorical split has seen, and where it sends them."""

    #: The (n,) ascending ``node << LEVEL_BITS | level``, and a flag for each.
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
        return cls.unpack(np.concatenate(packed)) if packed else NO_LEVELS

    @classmethod
    def unpack(cls, packed: Array) -> "LevelSets":
        """Return the sorted sets of (n,) ``key << 1 | goes_left``."""
        ordered = np.sort(packed)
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


@dataclass(eq=False)
class Trees:
    """One or more trees, one after another, each in breadth-first order.

    In that order the children of a tree's k-th split are its nodes 2k + 1 and 2k + 2, so
    `is_split` is the whole shape. A leaf has an infinite threshold and sends missing values
    left, to itself, so routing needs no test for leaves.
    """

    #: Each tree's root, and the number of nodes, as (trees + 1,).
    offsets: Array
    #: What the nodes predict. The arrays below are all (nodes,).
    values: NodeValues
    is_split: Array
    feature: Array
    #: Values up to it go left. Infinite where only missing values go right; NaN for a split on
    #: levels, which is in `levels`.
    threshold: Array
    #: How far printing may round a threshold, as a power of two; see `thresholds`.
    margin_power: Array
    #: Whether training rows had missing values here, and the side that such values take.
    saw_missing: Array
    missing_left: Array
    n_rows: Array
    #: The share of a split's gain that is put down to chance.
    chance: Array
    levels: LevelSets = NO_LEVELS

    @classmethod
    def of_leaves(cls, offsets: Array, values: NodeValues, n_rows: Array) -> Self:
        """Return nodes that are all leaves, until `set_splits` is called."""
        n_nodes = len(n_rows)
        return cls(
            offsets=offsets,
            values=values,
            is_split=np.zeros(n_nodes, dtype=bool),
            feature=np.zeros(n_nodes, dtype=np.int32),
            threshold=np.full(n_nodes, np.inf),
            margin_power=np.zeros(n_nodes, dtype=np.int16),
            saw_missing=np.zeros(n_nodes, dtype=bool),
            missing_left=np.ones(n_nodes, dtype=bool),
            n_rows=n_rows,
            chance=np.zeros(n_nodes, dtype=np.float32),
        )

    def set_splits(
        self,
        node: Array,
        feature: Array,
        threshold: Array,
        margin_power: Array,
        saw_missing: Array,
        missing_left: Array,
    ) -> None:
        """Make the (n,) given nodes splits. Only for trees that are still being built."""
        self.is_split[node] = True
        self.feature[node] = feature
        self.threshold[node] = threshold
        self.margin_power[node] = margin_power
        self.saw_missing[node] = saw_missing
        self.missing_left[node] = missing_left

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Join batches of trees with the same kind of target."""
        if len(parts) == 1:
            return parts[0]
        fields = {name: np.concatenate([getattr(p, name) for p in parts]) for name in NODE_DTYPES}
        values = parts[-1].values.joined([part.values for part in parts])  # type: ignore[misc]
        starts = bounds_of(np.array([part.n_nodes for part in parts]))
        sets = [part.levels.shift(start) for part, start in zip(parts, starts, strict=False)]
        sizes = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(bounds_of(sizes), values, **fields, levels=LevelSets.join(sets))

    def select(self, first_tree: int, last_tree: int) -> Self:
        """Return a view of the trees from `first_tree` up to `last_tree`."""
        if last_tree - first_tree == self.n_trees:
            return self
        offsets = self.offsets[first_tree : last_tree + 1]
        first, last = offsets[0], offsets[-1]
        levels = self.levels.at_nodes(first, last).shift(-first)
        return self._subset(slice(first, last), offsets - first, levels)

    def by_node(self, function: Callable[[Self], Array]) -> Array:
        """Return the (nodes,) results of a function that treats each tree alone, from threads."""
        least = tuning.THREAD_NODES * self.n_trees // self.n_nodes
        chunks = in_chunks(
            lambda some: function(self.select(some.start, some.stop)),
            self.n_trees,
            least,
            4 * least,
        )
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)

    def cut_back(self, stays_split: Array) -> Self:
        """Return the trees with only the flagged (nodes,) splits whose ancestors also stay."""
        kept = np.zeros(self.n_nodes, dtype=bool)
        kept[self.offsets[:-1]] = True
        for parent in self.splits_by_depth:
            left = self.left.take(parent[kept[parent] & stays_split[parent]])
            kept[left] = kept[left + 1] = True
        position = bounds_of(kept)
        split = (kept & stays_split & self.is_split).nonzero()[0]
        new_node = np.full(self.n_nodes, -1)
        new_node[split] = position.take(split)
        node = kept.nonzero()[0]
        trees = self._subset(node, position.take(self.offsets), self.levels.renumber(new_node))
        leaf = new_node.take(node) < 0
        trees.is_split[leaf] = trees.saw_missing[leaf] = False
        trees.feature[leaf], trees.threshold[leaf], trees.missing_left[leaf] = 0, np.inf, True
        trees.chance[leaf] = trees.margin_power[leaf] = 0
        return trees

    def _subset(self, node: Array | slice, offsets: Array, levels: LevelSets) -> Self:
        fields = {name: getattr(self, name)[node] for name in NODE_DTYPES}
        return type(self)(offsets, self.values.take(node), **fields, levels=levels)

    @property
    def n_trees(self) -> int:
        """Number of trees."""
        return len(self.offsets) - 1

    @property
    def n_nodes(self) -> int:
        """Number of nodes in all trees."""
        return len(self.is_split)

    def tree_of_node(self) -> Array:
        """Return the (nodes,) index of each node's tree."""
        return np.arange(self.n_trees).repeat(np.diff(self.offsets))

    @cached_property
    def links(self) -> Array:
        """The (nodes,) ``left << FEATURE_BITS | feature``, so that routing reads both at once."""
        # Before the children of split k lie 2k other children, and the roots up to its own.
        links = np.multiply(self.is_split, 2, dtype=np.int64)
        links[self.offsets[:-1]] += 1
        np.cumsum(links, out=links)
        links -= 2
        for first in range(0, self.n_nodes, tuning.TABLE_CELLS):
            leaf = first + (~self.is_split[first : first + tuning.TABLE_CELLS]).nonzero()[0]
            links[leaf] = leaf
        links <<= FEATURE_BITS
        links |= self.feature
        return links

    @cached_property
    def table(self) -> LeafTable:
        """What each leaf adds to a row's prediction."""
        return LeafTable.of(self.values, self.is_split)

    @cached_property
    def left(self) -> Array:
        """The (nodes,) left children. The right one follows it; a leaf points at itself."""
        return self.links >> FEATURE_BITS

    @cached_property
    def n_features_read(self) -> int:
        """One more than the highest feature that a node names."""
        return int(self.feature.max()) + 1

    @cached_property
    def set_bounds(self) -> Array:
        """Where each node's keys begin in `levels`, as (nodes + 1,); empty if there are none."""
        if not len(self.levels.keys):
            return self.levels.keys
        return bounds_of(np.bincount(self.levels.node, minlength=self.n_nodes))

    @property
    def splits_by_depth(self) -> list[Array]:
        """The splits at depth 0, 1, ..., for passes that go down or up all trees at once."""
        by_depth = []
        node = self.offsets[:-1]
        while len(node := node.compress(self.is_split.take(node))):
            by_depth.append(node)
            node = self.left.take(node).repeat(2)
            node[1::2] += 1
        return by_depth

    def sends_right(self, node: Array, value: Array) -> Array:
        """Flag which of (n,) values their (n,) splits send right."""
        goes_right = (value > self.threshold.take(node)) | (
            np.isnan(value) > self.missing_left[node]
        )
        self.follow_levels(node, value, np.isnan(self.threshold[node]).nonzero()[0], goes_right)
        return goes_right

    def follow_levels(self, node: Array, value: Array, at: Array, goes_right: Array) -> None:
        """Set (n,) `goes_right` at the (k,) places whose node splits on levels."""
        if len(at):
            node = node.take(at)
            level = np.minimum(value.take(at), RARE)
            goes_right[at] = ~self.levels.sends_left(node, level, self.missing_left.take(node))

    def add_up(self, *arrays: Array) -> None:
        """Set each split's entry in (..., nodes) arrays to the sum of its children's."""
        for parent in reversed(self.splits_by_depth):
            left = self.left.take(parent)
            for array in arrays:
                array[..., parent] = array.take(left, axis=-1) + array.take(left + 1, axis=-1)

    @cached_property
    def depths(self) -> Array:
        """The (nodes,) depths, with 0 for a root."""
        depth = np.zeros(self.n_nodes, dtype=np.intp)
        for level, parent in enumerate(self.splits_by_depth):
            depth[self.left.take(parent)] = depth[self.left.take(parent) + 1] = level + 1
        return depth

    @cached_property
    def parents(self) -> Array:
        """The (nodes,) parents, with -1 for a root."""
        parent = np.full(self.n_nodes, -1)
        split = self.is_split.nonzero()[0]
        parent[self.left.take(split)] = parent[self.left.take(split) + 1] = split
        return parent


class FoundSplits(NamedTuple):
    """Arrays of shape (splits,)."""

    node: Array
    feature: Array
    #: The node's values on both sides of the cut.
    low: Array
    high: Array
    #: The threshold of a random cut.
    drawn: Array
    #: These three are as in `Trees`.
    saw_missing: Array
    missing_left: Array
    chance: Array

    @classmethod
    def none(cls) -> "FoundSplits":
        """Return no splits."""
        return cls(*(np.empty(0, dtype) for dtype in "ppddd??f"))


def build_trees(
    offsets: Array,
    values: NodeValues,
    n_rows: Array,
    splits: FoundSplits,
    sets: LevelSets,
    rules: Rules,
) -> Trees:
    """Return the trees with these nodes and splits."""
    low, high = splits.low, splits.high
    # Adding zero turns -0.0, which only one engine might read, into 0.0.
    threshold = splits.drawn + 0.0 if rules.random_cuts else midpoints(low, high)
    threshold, margin_power = for_either_precision(low, threshold, high)
    threshold[np.isnan(high)] = np.inf
    if rules.has_levels is not None:
        threshold[rules.has_levels.take(splits.feature)] = np.nan

    trees = Trees.of_leaves(offsets, values, n_rows)
    flags = splits.saw_missing, splits.missing_left
    trees.set_splits(splits.node, splits.feature, threshold, margin_power, *flags)
    if rules.guarded is not None:
        trees.chance[splits.node] = splits.chance
    trees.levels = sets
    return trees
