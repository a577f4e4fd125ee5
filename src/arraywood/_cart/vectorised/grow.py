"""Grow a batch of trees together, one depth at a time: search, partition, and record."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from arraywood._cart import draws
from arraywood._cart.criteria import NUMBER_CRITERIA, Classes, Target
from arraywood._cart.node_values import ClassCounts, NodeValues
from arraywood._cart.ranks import DenseRanks, RankedColumns, SparseRanks
from arraywood._cart.rules import TIE_TOLERANCE, Rules, child_bounds
from arraywood._cart.trees import NO_LEVELS, RARE, FoundSplits, LevelSets, Trees, build_trees
from arraywood._cart.vectorised.candidates import node_costs
from arraywood._cart.vectorised.dense import DenseReader
from arraywood._cart.vectorised.search import Search
from arraywood._cart.vectorised.sparse import SparseReader
from arraywood._cart.vectorised.state import (
    Frontier,
    NodeSums,
    Splits,
    Task,
    first_seen_classes,
    fix_weights,
    node_values,
    sum_classes,
    sum_numbers,
)
from arraywood._utils.arrays import Array, bounds_of


def grow(
    columns: RankedColumns, target: Target, weights: Array, seeds: Array, rules: Rules
) -> Trees:
    """Grow one unpruned tree for each of (trees,) seeds, with (trees, rows) weights."""
    return _Grower(Task(columns, target, rules), weights, seeds).grow()


class _Grower:
    """The state of one batch between depths."""

    def __init__(self, task: Task, weights: Array, seeds: Array) -> None:
        columns, target, rules = self.task = task
        self.reader: DenseReader | SparseReader
        if isinstance(columns, SparseRanks):
            self.reader = SparseReader(columns)
        else:
            assert isinstance(columns, DenseRanks)
            self.reader = DenseReader(columns, rules)
        self.search = Search(task, self.reader, seeds)
        self.depths: list[Depth] = []
        self.leaf_limit = LeafLimit(len(seeds), rules.max_leaf_nodes or 0)
        self.float_weights = weights if weights.dtype.kind == "f" else None

        present = weights > 0
        n_rows = present.sum(axis=1)
        sample = present.ravel().nonzero()[0]
        tree = np.arange(len(seeds))
        node = tree.repeat(n_rows)
        row = sample - node * columns.n_rows
        weight = weights.take(sample)
        if self.float_weights is None and weight.max() < 2**8:
            weight = weight.astype(np.uint8)
        label = np.empty((0, 0))
        if isinstance(target, Classes):
            stacked = target.y + [[classes.start] for classes in target.outputs]
            label = stacked.astype(np.min_scalar_type(sum(target.n_classes))).take(row, axis=1)

        roots = tree, draws.root_seeds(seeds), n_rows
        sums, label, weight = self._add_depth(*roots, node, row, label, weight)
        self.tree_weight = sums.in_given_weights(sums.weight)[: len(tree)]
        if rules.monotonic is not None:
            self.depths[0].value_bounds = np.array([[-np.inf], [np.inf]]).repeat(len(tree), axis=1)
        is_open = self._may_split(sums)
        #: Where each node of the frontier is in the latest depth.
        self.place = is_open.nonzero()[0]
        self.frontier = self._open(sums, row, label, weight, is_open.take(node).nonzero()[0])

    def grow(self) -> Trees:
        """Split until no node is open, and return the trees."""
        while len(self.frontier):
            splits = self.search.best_splits(self.frontier)
            splitting = self._worth_splitting(splits)
            if not splitting.any():
                break
            self._descend(splits, splitting)
        return assemble(self.depths, self.task)

    def _worth_splitting(self, splits: Splits) -> Array:
        """Flag the (nodes,) nodes whose best split gains enough."""
        (_, target, rules), sums = self.task, self.frontier.sums
        splitting = splits.cost < np.inf
        if rules.min_impurity_decrease == 0 and rules.max_leaf_nodes is None:
            return splitting
        gain = sums.in_given_weights(node_costs(target, sums) * (1 + TIE_TOLERANCE) - splits.cost)
        gain /= self.tree_weight.take(self.frontier.tree)
        if sums.y_exponent is not None:
            power = NUMBER_CRITERIA[target.criterion].power
            gain = np.ldexp(gain, -power * sums.y_exponent - target.gain_exponent)
        with np.errstate(over="ignore"):
            least_gain = np.ldexp(rules.min_impurity_decrease, -target.gain_exponent)
        splitting &= np.maximum(gain, 0) >= least_gain
        if rules.max_leaf_nodes is not None:
            splitting = self.leaf_limit.admit(self.frontier.tree, self.place, gain, splitting)
        return splitting

    def _descend(self, splits: Splits, splitting: Array) -> None:
        """Send the samples of the (nodes,) splitting nodes to their children."""
        frontier = self.frontier
        parents = self.depths[-1]
        rules = self.task.rules
        # Children are numbered in their parents' order in the depth. Samples of nodes that
        # do not split go to a spare last pair, which is dropped.
        node_at = np.full(len(parents.tree), -1)
        node_at[self.place[splitting]] = splitting.nonzero()[0]
        split_at = (node_at >= 0).nonzero()[0]
        node = node_at.take(split_at)
        n_children = 2 * len(node)
        left_child = np.full(len(frontier), n_children)
        left_child[node] = np.arange(0, n_children, 2)

        sets = LevelSets.join(splits.subsets)
        rank = self.reader.ranks_at(frontier, splits.feature)
        goes_right, below, above, saw_missing = partition(rank, frontier, splits, sets, self.task)
        child = left_child.repeat(frontier.size)
        child += goes_right
        n_rows = np.empty(n_children, dtype=np.intp)
        n_rows[1::2] = np.add.reduceat(goes_right, frontier.start[:-1], dtype=np.int32).take(node)
        n_rows[0::2] = frontier.size.take(node) - n_rows[1::2]

        saw_missing = saw_missing.take(node)
        feature = splits.feature.take(node)
        more_left = n_rows[0::2] > n_rows[1::2]
        missing_left = np.where(saw_missing, splits.missing_left.take(node), more_left)
        if rules.has_levels is not None:
            # A split on levels has no ranks on its two sides.
            below, above = (side * ~rules.has_levels[splits.feature] for side in (below, above))
        low, high = (
            self.task.columns.value_at(feature, side.take(node)) for side in (below, above)
        )
        cut = (low, high, splits.threshold.take(node))
        chance = splits.chance.take(node)
        parents.splits = FoundSplits(split_at, feature, *cut, saw_missing, missing_left, chance)
        if len(sets.keys):
            is_pool = sets.level == RARE
            code = self.task.columns.value_at(splits.feature.take(sets.node), sets.level * ~is_pool)
            code[is_pool] = RARE
            sets = LevelSets.of(sets.node, code.astype(np.int64), sets.goes_left)
            parents.sets = sets.renumber(np.where(splitting, self.place, -1))

        weight = frontier.weight
        if self.float_weights is not None:
            weight = self.float_weights[frontier.tree.repeat(frontier.size), frontier.row]
        seed = frontier.seed.take(node)
        draws_anything = rules.random_cuts or rules.feature_draw == "node"
        seed = draws.child_seeds(seed) if draws_anything else seed.repeat(2)
        children = frontier.tree.take(node).repeat(2), seed, n_rows
        sums, target, weight = self._add_depth(
            *children, child, frontier.row, frontier.target, weight
        )
        if rules.monotonic is not None and frontier.value_bounds is not None:
            latest = self.depths[-1]
            latest.value_bounds = child_bounds(
                frontier.value_bounds[:, node],
                rules.monotonic[feature],
                latest.values.first_values(),
            )

        # Listing all left children before all right ones keeps each child's samples together
        # and in order, with two filters and no sort.
        is_open = self._may_split(sums)
        place = np.concatenate([left_child, left_child + 1])
        self.place = place.compress(is_open.take(place))
        stays = is_open.take(child, mode="wrap")
        goes_right &= stays
        sample = np.concatenate([(stays ^ goes_right).nonzero()[0], goes_right.nonzero()[0]])
        self.frontier = self._open(sums, frontier.row, target, weight, sample)

    def _add_depth(
        self,
        tree: Array,
        seed: Array,
        n_rows: Array,
        node: Array,
        row: Array,
        label: Array,
        weight: Array,
    ) -> tuple[NodeSums, Array, Array]:
        """Add up and record the nodes of one depth, given their (nodes,) trees, seeds and rows.

        The other arrays are (samples,). `node` is each sample's node, or one of two spare nodes
        after the last if its parent did not split.

        Returns the sums of all nodes, and the samples' targets and weights for a `Frontier`.
        """
        target = self.task.target
        n_nodes = len(tree) + 2
        exponent = None
        if self.float_weights is not None:
            weight, exponent = fix_weights(node, weight, n_nodes)
        if isinstance(target, Classes):
            sums = sum_classes(target, node, label, weight, exponent, n_nodes)
        else:
            y = target.y.take(row, axis=1)
            sums, label = sum_numbers(target, node, y, weight, exponent, n_nodes)
        values = node_values(target, sums.take(slice(len(tree))))
        if self.task.rules.first_seen and isinstance(values, ClassCounts):
            assert isinstance(target, Classes)
            first_seen = first_seen_classes(target, node, label, row, sums.totals)
            values.first_seen = first_seen[:, : len(tree)]
        self.depths.append(Depth(tree, seed, n_rows, values))
        return sums, label, weight

    def _may_split(self, sums: NodeSums) -> Array:
        """Flag the latest nodes that are mixed and large enough; never the spare pair."""
        rules = self.task.rules
        is_open = np.zeros(len(sums.is_mixed), dtype=bool)
        if len(self.depths) <= rules.deepest:
            is_large = self.depths[-1].n_rows >= rules.min_samples_split
            np.logical_and(sums.is_mixed[:-2], is_large, out=is_open[:-2])
        return is_open

    def _open(
        self, sums: NodeSums, row: Array, target: Array, weight: Array, sample: Array
    ) -> Frontier:
        """Return the frontier of the nodes at `self.place`, which hold the (n,) given samples."""
        depth = self.depths[-1]
        place = self.place
        rules = self.task.rules
        size = depth.n_rows.take(place)
        tree = depth.tree.take(place)
        sums = sums.take(place)
        min_weight = None
        if rules.min_weight_fraction_leaf > 0:
            min_weight = self.tree_weight.take(tree) * rules.min_weight_fraction_leaf
            exponent = 0 if sums.weight_exponent is None else sums.weight_exponent
            min_weight = np.ldexp(min_weight * (1 - TIE_TOLERANCE), exponent)
        return Frontier(
            row=row.take(sample, mode="wrap"),
            target=target.take(sample, axis=1, mode="wrap"),
            weight=weight.take(sample, mode="wrap"),
            size=size,
            start=bounds_of(size),
            tree=tree,
            seed=depth.seed.take(place),
            sums=sums,
            min_weight=min_weight,
            value_bounds=None
            if depth.value_bounds is None
            else depth.value_bounds.take(place, axis=1),
        )


class Partition(NamedTuple):
    """(samples,) sides; the (nodes,) ranks on both sides of a cut, and flags for missing."""

    goes_right: Array
    below: Array
    above: Array
    saw_missing: Array


def partition(
    rank: Array, frontier: Frontier, splits: Splits, sets: LevelSets, task: Task
) -> Partition:
    """Apply splits to the (samples,) unsigned ranks in their features."""
    columns, _, rules = task
    starts = frontier.start[:-1]
    sizes = frontier.size
    highest_left = splits.rank
    if rules.random_cuts:
        # A hidden level's rank has no value, and needs none.
        cell = columns.offsets.take(splits.feature).repeat(sizes) + rank
        value = columns.values.take(cell, mode="clip")
        is_left = value <= splits.threshold.repeat(sizes)
        highest_left = np.maximum.reduceat(rank * is_left, starts)
    first_right = (highest_left + 1).astype(rank.dtype)
    cut = first_right.repeat(sizes)
    goes_right = rank >= cut
    # The subtraction wraps around, so the rank just below the cut has the largest difference.
    difference = np.subtract(rank, cut, out=cut)
    above = np.minimum.reduceat(difference, starts) + first_right
    below = np.maximum.reduceat(difference, starts) + first_right

    if rules.has_levels is not None:
        on_levels = rules.has_levels.take(splits.feature) & (splits.cost < np.inf)
        sample = on_levels.repeat(sizes).nonzero()[0]
        node = np.arange(len(frontier)).repeat(sizes * on_levels)
        goes_right[sample] = ~sets.sends_left(node, rank.take(sample), np.zeros(len(node), bool))
    saw_missing = np.zeros(len(frontier), dtype=bool)
    if columns.has_missing:
        is_missing = rank == columns.missing_rank.take(splits.feature).repeat(sizes)
        saw_missing = np.logical_or.reduceat(is_missing, starts)
        np.copyto(goes_right, ~splits.missing_left.repeat(sizes), where=is_missing)
    return Partition(goes_right, below, above, saw_missing)


class LeafLimit:
    """Spares depth-wise growth the splits that ``max_leaf_nodes`` would prune anyway.

    A split's *path gain* is the least gain on its path from the root. Best-first growth reaches
    splits in that order, so one is skipped once ``max_leaf_nodes - 1`` others have a higher one.
    """

    def __init__(self, n_trees: int, max_leaf_nodes: int) -> None:
        self._max_splits = max_leaf_nodes - 1
        self._n_trees = n_trees
        self._tree = np.empty(0, dtype=np.intp)
        self._path_gain = np.empty(0)
        self._inherited = np.full(n_trees, np.inf)

    def admit(self, tree: Array, place: Array, gain: Array, splitting: Array) -> Array:
        """Flag which of the next depth's splitting nodes are within the limit. All are (nodes,)."""
        path_gain = np.minimum(gain, self._inherited.take(place))
        self._tree = np.concatenate([self._tree, tree[splitting]])
        self._path_gain = np.concatenate([self._path_gain, path_gain[splitting]])
        highest_first = self._path_gain[np.lexsort((-self._path_gain, self._tree))]
        n_splits = np.bincount(self._tree, minlength=self._n_trees)
        full = n_splits >= self._max_splits
        bar = np.full(self._n_trees, -np.inf)
        bar[full] = highest_first[bounds_of(n_splits)[:-1][full] + self._max_splits - 1]
        # The margin covers gains that `best_first_steps` will count as equal.
        admitted = splitting & (path_gain >= bar.take(tree) * (1 - 1e-6) - 2 * TIE_TOLERANCE)
        self._inherited = path_gain[admitted][place[admitted].argsort()].repeat(2)
        return admitted


@dataclass(slots=True)
class Depth:
    """All nodes at one depth, tree by tree, siblings side by side. Shapes end in (nodes,).

    The nodes of `splits` and `sets` are places in this depth.
    """

    tree: Array
    seed: Array
    n_rows: Array
    values: NodeValues
    value_bounds: Array | None = None
    splits: FoundSplits = field(default_factory=FoundSplits.none)
    sets: LevelSets = NO_LEVELS


def assemble(depths: list[Depth], task: Task) -> Trees:
    """Reorder the depths into one tree after another."""
    tree = np.concatenate([g.tree for g in depths])
    order = tree.astype(np.min_scalar_type(tree.max())).argsort(kind="stable")
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    starts = bounds_of(np.array([len(g.tree) for g in depths]))

    values = depths[0].values.joined([g.values for g in depths])  # type: ignore[misc]
    if task.rules.monotonic is not None:
        values.clip(np.hstack([np.asarray(g.value_bounds) for g in depths]))
    n_rows = np.concatenate([g.n_rows for g in depths], dtype=np.int32).take(order)
    splits = FoundSplits(*map(np.concatenate, zip(*(g.splits for g in depths), strict=True)))
    first_node = starts[:-1].repeat([len(g.splits.node) for g in depths])
    splits = splits._replace(node=position.take(splits.node + first_node))
    sets = [g.sets.renumber(position[start:]) for g, start in zip(depths, starts, strict=False)]
    offsets = bounds_of(np.bincount(tree))
    return build_trees(
        offsets, values.take(order), n_rows, splits, LevelSets.join(sets), task.rules
    )
