"""Fitted trees as one set of flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.categories import NO_LEVELS, LevelSets
from arraywood._cart.criteria import Criterion, mean_cost, output_slices
from arraywood._cart.rules import TIE_TOLERANCE
from arraywood._cart.weighing import heaviest

FEATURE_BITS = 31
_NODE_FIELDS = (
    "is_split",
    "feature",
    "threshold",
    "margin_power",
    "saw_missing",
    "missing_left",
    "n_rows",
    "counts",
    "chance",
    "clipped",
    "first_seen",
)


@dataclass(eq=False)
class Trees:
    """One or more trees, one after another, each in breadth-first order.

    In that order the children of a tree's k-th split are its nodes 2k + 1 and 2k + 2, so
    `is_split` is the whole shape. A leaf has an infinite threshold and sends missing values
    left, to itself, so routing needs no test for leaves.

    Attributes
    ----------
    offsets : ndarray of shape (trees + 1,)
        Each tree's root, and the number of nodes.
    is_split, feature, threshold, saw_missing, missing_left, n_rows : ndarray of shape (nodes,)
        As in `Splits`, except that `missing_left` also holds where no value was missing.
    margin_power : ndarray of shape (nodes,)
        No training value of the node lies within ``2**margin_power`` of its threshold.
    counts : ndarray of shape (stacked classes, nodes)
        Class weights.
    chance : ndarray of shape (nodes,) or None
        The share of a split's gain that is put down to chance.
    clipped : ndarray of shape (nodes,) or None
        The first class's share where a monotonic constraint overrides it, else NaN.
    first_seen : ndarray of shape (outputs, nodes) or None
        The class that each node predicts, if ties do not go to the lowest.
    """

    offsets: Array
    n_classes: tuple[int, ...]
    is_split: Array
    feature: Array
    threshold: Array
    margin_power: Array
    saw_missing: Array
    missing_left: Array
    n_rows: Array
    counts: Array
    chance: Array | None = None
    clipped: Array | None = None
    first_seen: Array | None = None
    levels: LevelSets = NO_LEVELS

    @classmethod
    def of_leaves(
        cls, offsets: Array, n_classes: tuple[int, ...], n_rows: Array, counts: Array
    ) -> Self:
        """Return nodes that are all leaves, until `set_splits` is called."""
        n_nodes = len(n_rows)
        return cls(
            offsets=offsets,
            n_classes=n_classes,
            is_split=np.zeros(n_nodes, dtype=bool),
            feature=np.zeros(n_nodes, dtype=np.int32),
            threshold=np.full(n_nodes, np.inf),
            margin_power=np.zeros(n_nodes, dtype=np.int16),
            saw_missing=np.zeros(n_nodes, dtype=bool),
            missing_left=np.ones(n_nodes, dtype=bool),
            n_rows=n_rows,
            counts=counts,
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
        """Join batches of trees on the same classes."""
        if len(parts) == 1:
            return parts[0]
        fields = {}
        for name in _NODE_FIELDS:
            if any(getattr(part, name) is not None for part in parts):
                fields[name] = np.concatenate([part._filled(name) for part in parts], axis=-1)
        starts = bounds_of(np.array([part.n_nodes for part in parts]))
        sets = [part.levels.shift(start) for part, start in zip(parts, starts, strict=False)]
        sizes = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(bounds_of(sizes), parts[0].n_classes, **fields, levels=LevelSets.join(sets))

    def _filled(self, name: str) -> Array:
        """Return a node field, or for an absent optional one the array that means the same."""
        if name == "chance" and self.chance is None:
            return np.zeros(self.n_nodes, dtype=np.float32)
        if name == "clipped" and self.clipped is None:
            return np.full(self.n_nodes, np.nan)
        if name == "first_seen" and self.first_seen is None:
            return self.predictions(np.arange(self.n_nodes))
        return getattr(self, name)

    def select(self, first_tree: int, last_tree: int) -> Self:
        """Return a view of the trees from `first_tree` up to `last_tree`."""
        offsets = self.offsets[first_tree : last_tree + 1]
        first, last = offsets[0], offsets[-1]
        levels = self.levels.at_nodes(first, last).shift(-first)
        return self._subset(slice(first, last), offsets - first, levels)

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
        return trees

    def _subset(self, node: Array | slice, offsets: Array, levels: LevelSets) -> Self:
        present = (name for name in _NODE_FIELDS if getattr(self, name) is not None)
        fields = {name: getattr(self, name)[..., node] for name in present}
        return type(self)(offsets, self.n_classes, **fields, levels=levels)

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
        links = np.arange(self.n_nodes, dtype=np.int64)
        split = self.is_split.nonzero()[0]
        # Before the children of split k lie 2k other children and the roots up to its own.
        n_roots = np.arange(1, self.n_trees + 1).repeat(np.diff(self.offsets) // 2)
        links[split] = np.arange(0, 2 * len(split), 2) + n_roots
        links <<= FEATURE_BITS
        links |= self.feature
        return links

    @cached_property
    def left(self) -> Array:
        """The (nodes,) left children. The right one follows it; a leaf points at itself."""
        return self.links >> FEATURE_BITS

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

    def add_up(self, *arrays: Array) -> None:
        """Set each split's entry in (..., nodes) arrays to the sum of its children's."""
        for parent in reversed(self.splits_by_depth):
            left = self.left.take(parent)
            for array in arrays:
                array[..., parent] = array.take(left, axis=-1) + array.take(left + 1, axis=-1)

    def depths(self) -> Array:
        """Return the (nodes,) depths, with 0 for a root."""
        depth = np.zeros(self.n_nodes, dtype=np.intp)
        for level, parent in enumerate(self.splits_by_depth):
            depth[self.left.take(parent)] = depth[self.left.take(parent) + 1] = level + 1
        return depth

    def parents(self) -> Array:
        """Return the (nodes,) parents, with -1 for a root."""
        parent = np.full(self.n_nodes, -1)
        split = self.is_split.nonzero()[0]
        parent[self.left.take(split)] = parent[self.left.take(split) + 1] = split
        return parent

    def weights(self) -> Array:
        """Return the (nodes,) total weights."""
        return self.counts[: self.n_classes[0]].sum(axis=0, dtype=np.float64)

    def shares(self, node: Array) -> Array:
        """Return the (stacked classes, n) probabilities that (n,) nodes predict."""
        shares = self.counts.take(node, axis=1).astype(np.float64, copy=False)
        for classes in output_slices(self.n_classes):
            part = shares[classes]
            if self.counts.dtype.kind == "f":
                # Classes that differ only by rounding must tie exactly.
                np.copyto(part, part.max(axis=0), where=heaviest(part))
            part /= part.sum(axis=0)
        if self.clipped is not None:
            clipped = self.clipped.take(node)
            np.copyto(shares, np.stack([clipped, 1 - clipped]), where=~np.isnan(clipped))
        return shares

    def predictions(self, node: Array) -> Array:
        """Return the (outputs, n) classes that (n,) nodes predict."""
        if self.first_seen is not None and self.clipped is None:
            return self.first_seen.take(node, axis=1)
        shares = self.shares(node)
        lowest = np.stack([shares[part].argmax(axis=0) for part in output_slices(self.n_classes)])
        if self.first_seen is None:
            return lowest
        return np.where(shares[0] == shares[1], self.first_seen.take(node, axis=1), lowest)

    def impurities(self, criterion: Criterion) -> Array:
        """Return the (nodes,) impurities."""
        return mean_cost(criterion, self.counts / self.weights(), self.n_classes)

    def costs(self, criterion: Criterion) -> Array:
        """Return the (nodes,) impurities times each node's share of its tree's weight."""
        weight = self.weights()
        root_weight = weight.take(self.offsets[:-1]).repeat(np.diff(self.offsets))
        return self.impurities(criterion) * (weight / root_weight)

    def gains(self, criterion: Criterion) -> Array:
        """Return the (nodes,) `decreases`, less the share that is chance."""
        decrease = self.decreases(criterion)
        return decrease if self.chance is None else decrease * (1 - self.chance.astype(np.float64))

    def decreases(self, criterion: Criterion) -> Array:
        """Return the (nodes,) cost that each split removes: never negative, and 0 at leaves."""
        cost = self.costs(criterion)
        gain = cost - cost.take(self.left) - cost.take(self.left + self.is_split)
        return np.where(self.is_split & (gain > cost * TIE_TOLERANCE), gain, 0.0)

    def importances(self, criterion: Criterion, n_features: int) -> Array:
        """Return (features,) gains, normalised in each tree, averaged and normalised again."""
        gain, tree = self.gains(criterion), self.tree_of_node()
        tree_gain = np.bincount(tree, gain)
        gain /= np.where(tree_gain > 0, tree_gain, 1).take(tree)
        total = np.bincount(self.feature, gain, n_features)
        return total / (total.sum() or 1)
