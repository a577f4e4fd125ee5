"""Grow a batch of trees together, one depth at a time."""

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart import draws, monotonic, pruning, tuning, weighing
from arraywood._cart.columns import Columns
from arraywood._cart.criteria import mean_cost, output_slices
from arraywood._cart.generations import Generation, assemble
from arraywood._cart.level import Level
from arraywood._cart.partition import sends_right
from arraywood._cart.rules import TIE_TOLERANCE, Rules
from arraywood._cart.splits import Splits, margin_powers
from arraywood._cart.splitting import best_splits
from arraywood._cart.trees import Trees


def grow(columns: Columns, labels: Array, weights: Array, seeds: Array, rules: Rules) -> Trees:
    """Grow and prune one tree for each seed.

    Parameters
    ----------
    labels : ndarray of shape (outputs, rows)
        Index of each row's class within its output.
    weights : ndarray of shape (trees, rows)
        Rows of zero weight take no part in that tree.
    seeds : ndarray of shape (trees,)
    """
    tuning.keep_freed_memory()
    trees = _Grower(columns, labels, weights, seeds, rules).grow()
    if rules.max_leaf_nodes is not None:
        trees = pruning.keep_best_first(trees, rules.criterion, rules.max_leaf_nodes)
    if rules.ccp_alpha > 0:
        trees = pruning.prune(trees, rules.criterion, rules.ccp_alpha)
    if trees.counts.dtype.kind == "f":
        # Stored trees keep only their leaves' weights, and must add up to these very bits.
        trees.add_up(trees.counts)
    return trees


class _Grower:
    """The state of one batch between depths."""

    def __init__(
        self, columns: Columns, labels: Array, weights: Array, seeds: Array, rules: Rules
    ) -> None:
        self.columns, self.rules = columns, rules
        self.n_classes = sum(rules.n_classes)
        self.generations: list[Generation] = []
        self.tree_weight = weights.sum(axis=1, dtype=np.float64)
        self.tree_features = None
        if rules.feature_draw == "tree":
            self.tree_features = draws.tree_features(seeds, rules.max_features, columns.n_features)
        self.budget = pruning.LeafBudget(len(seeds), rules.max_leaf_nodes or 0)

        whole = weighing.as_small_whole(weights)
        self.float_weights = weights.astype(np.float64, copy=False) if whole is None else None
        present = weights > 0
        n_rows = present.sum(axis=1)
        sample = present.ravel().nonzero()[0]
        tree = np.arange(len(seeds))
        node = tree.repeat(n_rows)
        row = sample - node * columns.n_rows
        first_class = [[classes.start] for classes in output_slices(rules.n_classes)]
        stacked = (labels + first_class).astype(np.min_scalar_type(self.n_classes))
        label = stacked.take(row, axis=1)
        weight = weights.astype(np.float64).take(sample) if whole is None else whole.take(sample)

        weighed = weighing.weigh(node, label, weight, len(tree), self.n_classes)
        roots = self._record(tree, draws.root_seeds(seeds), n_rows, weighed, node, label, row)
        if rules.monotonic is not None:
            roots.limits = np.array([[0.0], [1.0]]).repeat(len(tree), axis=1)
        is_open = self._may_split(roots)
        #: Where each node of `self.level` is in the latest generation.
        self.place = is_open.nonzero()[0]
        self.level = self._open(weighed, row, label, is_open.take(node).nonzero()[0])

    def grow(self) -> Trees:
        """Split until no node is open, and return the trees."""
        while len(self.level):
            splits = best_splits(self.columns, self.level, self.rules, self.tree_features)
            splitting = self._worth_splitting(splits)
            if not splitting.any():
                break
            self._descend(splits, splitting)
        return assemble(self.generations, self.columns, self.rules)

    def _worth_splitting(self, splits: Splits) -> Array:
        """Flag the (nodes,) nodes whose best split gains enough."""
        rules, level = self.rules, self.level
        splitting = splits.cost < np.inf
        if rules.min_impurity_decrease == 0 and rules.max_leaf_nodes is None:
            return splitting
        cost = mean_cost(rules.criterion, level.totals.astype(np.float64), rules.n_classes)
        gain = weighing.in_given_units(cost * (1 + TIE_TOLERANCE) - splits.cost, level.exponent)
        gain /= self.tree_weight.take(level.tree)
        splitting &= np.maximum(gain, 0) >= rules.min_impurity_decrease
        if rules.max_leaf_nodes is not None:
            splitting = self.budget.admit(level.tree, self.place, gain, splitting)
        return splitting

    def _descend(self, splits: Splits, splitting: Array) -> None:
        """Send the samples of the (nodes,) splitting nodes to their children."""
        level, parents = self.level, self.generations[-1]
        # Children are numbered in their parents' order in the generation. Samples of nodes that
        # do not split go to a spare last pair, which is dropped.
        node_at = np.full(len(parents.tree), -1)
        node_at[self.place[splitting]] = splitting.nonzero()[0]
        parents.split_at = (node_at >= 0).nonzero()[0]
        node = node_at.take(parents.split_at)
        n_children = 2 * len(node)
        left_child = np.full(len(level), n_children)
        left_child[node] = np.arange(0, n_children, 2)

        goes_right = sends_right(self.columns, level, splits)
        child = left_child.repeat(level.size)
        child += goes_right
        n_rows = np.empty(n_children, dtype=np.intp)
        n_rows[1::2] = np.add.reduceat(goes_right, level.start[:-1], dtype=np.int32).take(node)
        n_rows[0::2] = level.size.take(node) - n_rows[1::2]

        saw_missing = splits.saw_missing.take(node)
        more_left = n_rows[0::2] > n_rows[1::2]
        missing_left = np.where(saw_missing, splits.missing_left.take(node), more_left)
        feature = splits.feature.take(node)
        threshold, margin = splits.threshold.take(node), margin_powers(splits.margin.take(node))
        parents.split_fields = (feature, threshold, margin, saw_missing, missing_left)
        parents.chance = splits.chance.take(node)
        parents.levels = splits.levels.renumber(np.where(splitting, self.place, -1))

        weight = level.weight
        if self.float_weights is not None:
            weight = self.float_weights[level.tree.repeat(level.size), level.row]
        weighed = weighing.weigh(child, level.label, weight, n_children + 2, self.n_classes)
        tree = level.tree.take(node).repeat(2)
        seed = draws.child_seeds(level.seed.take(node))
        children = self._record(tree, seed, n_rows, weighed, child, level.label, level.row)
        if self.rules.monotonic is not None and level.limits is not None:
            children.limits = monotonic.child_limits(
                level.limits.take(node, axis=1), self.rules.monotonic.take(feature), children.counts
            )

        # Listing all left children before all right ones keeps each child's samples together
        # and in order, with two filters and no sort.
        is_open = np.append(self._may_split(children), [False, False])
        place = np.concatenate([left_child, left_child + 1])
        self.place = place.compress(is_open.take(place))
        stays = is_open.take(child, mode="wrap")
        goes_right &= stays
        sample = np.concatenate([(stays ^ goes_right).nonzero()[0], goes_right.nonzero()[0]])
        self.level = self._open(weighed, level.row, level.label, sample)

    def _record(
        self,
        tree: Array,
        seed: Array,
        n_rows: Array,
        weighed: weighing.Weighed,
        node: Array,
        label: Array,
        row: Array,
    ) -> Generation:
        """Add a generation of (nodes,) nodes, to which (samples,) `node` assigns the samples."""
        counts = weighing.in_given_units(weighed.totals, weighed.exponent)
        first_seen = None
        if self.rules.first_seen:
            first_seen = weighing.first_seen_classes(node, label, row, counts, self.rules.n_classes)
            first_seen = first_seen[:, : len(tree)]
        generation = Generation(tree, seed, n_rows, counts[:, : len(tree)], None, first_seen)
        self.generations.append(generation)
        return generation

    def _may_split(self, generation: Generation) -> Array:
        """Flag the (nodes,) nodes of the latest generation that are impure, and large enough."""
        rules = self.rules
        n_present = (generation.counts > 0).sum(axis=0, dtype=np.int32)
        is_open = (n_present > len(rules.n_classes)) & (
            generation.n_rows >= rules.min_samples_split
        )
        for limit in (rules.max_depth, rules.max_leaf_nodes and rules.max_leaf_nodes - 1):
            if limit is not None and len(self.generations) > limit:
                is_open[:] = False
        return is_open

    def _open(self, weighed: weighing.Weighed, row: Array, label: Array, sample: Array) -> Level:
        """Return the level of the nodes at `self.place`, which hold the (n,) given samples."""
        generation, place, rules = self.generations[-1], self.place, self.rules
        size, tree = generation.n_rows.take(place), generation.tree.take(place)
        totals = weighed.totals.take(place, axis=1)
        if rules.min_samples_leaf > 1:
            totals = np.vstack([totals, size], dtype=totals.dtype)
        exponent = None if weighed.exponent is None else weighed.exponent.take(place)
        min_weight = None
        if rules.min_weight_fraction_leaf > 0:
            min_weight = self.tree_weight.take(tree) * rules.min_weight_fraction_leaf
            min_weight = np.ldexp(
                min_weight * (1 - TIE_TOLERANCE), 0 if exponent is None else exponent
            )
        return Level(
            row=row.take(sample, mode="wrap"),
            label=label.take(sample, axis=1, mode="wrap"),
            weight=weighed.weight.take(sample, mode="wrap"),
            size=size,
            start=bounds_of(size),
            tree=tree,
            seed=generation.seed.take(place),
            totals=totals,
            exponent=exponent,
            min_weight=min_weight,
            limits=None if generation.limits is None else generation.limits.take(place, axis=1),
        )
