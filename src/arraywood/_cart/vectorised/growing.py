"""Grow a batch of trees together, one depth at a time."""

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.data.columns import Columns
from arraywood._cart.data.dense import DenseColumns
from arraywood._cart.data.sparse import SparseColumns
from arraywood._cart.model.found_splits import FoundSplits
from arraywood._cart.model.level_sets import LevelSets
from arraywood._cart.model.node_values import ClassCounts
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules import draws
from arraywood._cart.rules.limits import Rules
from arraywood._cart.rules.ties import TIE_TOLERANCE
from arraywood._cart.targets import monotonic
from arraywood._cart.targets.kinds import Classes, Target
from arraywood._cart.targets.number_criteria import NUMBER_CRITERIA
from arraywood._cart.vectorised import node_sums
from arraywood._cart.vectorised.dense import DenseReader
from arraywood._cart.vectorised.finalists import node_costs
from arraywood._cart.vectorised.frontier import Frontier, Task
from arraywood._cart.vectorised.generations import Generation, assemble
from arraywood._cart.vectorised.leaf_budget import LeafBudget
from arraywood._cart.vectorised.node_sums import NodeSums
from arraywood._cart.vectorised.partition import partition
from arraywood._cart.vectorised.search import Search
from arraywood._cart.vectorised.sparse import SparseReader
from arraywood._cart.vectorised.splits import Splits


def grow(columns: Columns, target: Target, weights: Array, seeds: Array, rules: Rules) -> Trees:
    """Grow one unpruned tree for each seed. See `arraywood._cart.growing.grow_batch`."""
    return _Grower(Task(columns, target, rules), weights, seeds).grow()


class _Grower:
    """The state of one batch between depths."""

    def __init__(self, task: Task, weights: Array, seeds: Array) -> None:
        columns, target, rules = self.task = task
        self.reader: DenseReader | SparseReader
        if isinstance(columns, SparseColumns):
            self.reader = SparseReader(columns)
        else:
            assert isinstance(columns, DenseColumns)
            self.reader = DenseReader(columns, rules)
        self.search = Search(task, self.reader, seeds)
        self.generations: list[Generation] = []
        self.budget = LeafBudget(len(seeds), rules.max_leaf_nodes or 0)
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
        sums, label, weight = self._add_generation(*roots, node, row, label, weight)
        self.tree_weight = sums.in_given_weights(sums.weight)[: len(tree)]
        if rules.monotonic is not None:
            self.generations[0].limits = np.array([[-np.inf], [np.inf]]).repeat(len(tree), axis=1)
        is_open = self._may_split(sums)
        #: Where each node of the frontier is in the latest generation.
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
        return assemble(self.generations, self.task)

    def _worth_splitting(self, splits: Splits) -> Array:
        """Flag the (nodes,) nodes whose best split gains enough."""
        (_, target, rules), sums = self.task, self.frontier.sums
        splitting = splits.cost < np.inf
        if rules.min_impurity_decrease == 0 and rules.max_leaf_nodes is None:
            return splitting
        gain = sums.in_given_weights(node_costs(target, sums) * (1 + TIE_TOLERANCE) - splits.cost)
        gain /= self.tree_weight.take(self.frontier.tree)
        if sums.height_exponent is not None:
            power = NUMBER_CRITERIA[target.criterion].power
            gain = np.ldexp(gain, -power * sums.height_exponent - target.gain_exponent)
        with np.errstate(over="ignore"):
            least_gain = np.ldexp(rules.min_impurity_decrease, -target.gain_exponent)
        splitting &= np.maximum(gain, 0) >= least_gain
        if rules.max_leaf_nodes is not None:
            splitting = self.budget.admit(self.frontier.tree, self.place, gain, splitting)
        return splitting

    def _descend(self, splits: Splits, splitting: Array) -> None:
        """Send the samples of the (nodes,) splitting nodes to their children."""
        frontier = self.frontier
        parents = self.generations[-1]
        rules = self.task.rules
        # Children are numbered in their parents' order in the generation. Samples of nodes that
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
        parents.sets = sets.renumber(np.where(splitting, self.place, -1))

        weight = frontier.weight
        if self.float_weights is not None:
            weight = self.float_weights[frontier.tree.repeat(frontier.size), frontier.row]
        seed = frontier.seed.take(node)
        draws_anything = rules.random_cuts or rules.feature_draw == "node"
        seed = draws.child_seeds(seed) if draws_anything else seed.repeat(2)
        children = frontier.tree.take(node).repeat(2), seed, n_rows
        sums, target, weight = self._add_generation(
            *children, child, frontier.row, frontier.target, weight
        )
        if rules.monotonic is not None and frontier.limits is not None:
            latest = self.generations[-1]
            latest.limits = monotonic.child_limits(
                frontier.limits[:, node], rules.monotonic[feature], latest.values.first_values()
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

    def _add_generation(
        self,
        tree: Array,
        seed: Array,
        n_rows: Array,
        node: Array,
        row: Array,
        label: Array,
        weight: Array,
    ) -> tuple[NodeSums, Array, Array]:
        """Record (nodes,) nodes, to which, or to the spare pair, `node` assigns the samples.

        Returns the sums of all of those, and the samples' targets and weights for a `Frontier`.
        """
        target = self.task.target
        n_nodes = len(tree) + 2
        exponent = None
        if self.float_weights is not None:
            weight, exponent = node_sums.fix_weights(node, weight, n_nodes)
        if isinstance(target, Classes):
            sums = node_sums.sum_classes(target, node, label, weight, exponent, n_nodes)
        else:
            y = target.y.take(row, axis=1)
            sums, label = node_sums.sum_numbers(target, node, y, weight, exponent, n_nodes)
        values = node_sums.node_values(target, sums.take(slice(len(tree))))
        if self.task.rules.first_seen and isinstance(values, ClassCounts):
            assert isinstance(target, Classes)
            first_seen = node_sums.first_seen_classes(target, node, label, row, sums.totals)
            values.first_seen = first_seen[:, : len(tree)]
        self.generations.append(Generation(tree, seed, n_rows, values))
        return sums, label, weight

    def _may_split(self, sums: NodeSums) -> Array:
        """Flag the latest nodes that are mixed and large enough; never the spare pair."""
        rules = self.task.rules
        is_open = np.zeros(len(sums.is_mixed), dtype=bool)
        if len(self.generations) <= rules.deepest:
            is_large = self.generations[-1].n_rows >= rules.min_samples_split
            np.logical_and(sums.is_mixed[:-2], is_large, out=is_open[:-2])
        return is_open

    def _open(
        self, sums: NodeSums, row: Array, target: Array, weight: Array, sample: Array
    ) -> Frontier:
        """Return the frontier of the nodes at `self.place`, which hold the (n,) given samples."""
        generation = self.generations[-1]
        place = self.place
        rules = self.task.rules
        size = generation.n_rows.take(place)
        tree = generation.tree.take(place)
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
            seed=generation.seed.take(place),
            sums=sums,
            min_weight=min_weight,
            limits=None if generation.limits is None else generation.limits.take(place, axis=1),
        )
