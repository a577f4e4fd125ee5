"""Growing a batch of trees, which is also the unit of work that is sent to a worker."""

from dataclasses import dataclass

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart.data.bootstrap import RowSampler, balanced
from arraywood._cart.data.columns import Columns
from arraywood._cart.data.dense import rank_dense
from arraywood._cart.data.sparse import rank_sparse
from arraywood._cart.model import pruning
from arraywood._cart.model.node_values import ClassCounts
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Target
from arraywood._cart.vectorised import growing as vectorised


@dataclass(frozen=True, eq=False)
class Training:
    """All that the trees of one fit share."""

    columns: Columns
    target: Target
    sampler: RowSampler
    rules: Rules
    balance_each_tree: bool = False

    @classmethod
    def of(
        cls, X: Matrix, target: Target, sampler: RowSampler, rules: Rules, balance_each_tree: bool
    ) -> "Training":
        """Rank a dense or sparse (rows, features) float matrix."""
        columns = rank_dense(X) if isinstance(X, np.ndarray) else rank_sparse(X)
        return cls(columns, target, sampler, rules, balance_each_tree)

    def __sizeof__(self) -> int:
        # joblib's Dask backend sends an argument to a worker once, not with every task, only if
        # it reports a size above a kilobyte.
        return 1024 + self.target.y.nbytes + self.columns.values.nbytes


def grow_batch(training: Training, seeds: Array) -> Trees:
    """Grow and prune the trees with these (trees,) seeds.

    An engine gets (trees, rows) weights: int32 if they are whole, and float64 otherwise. Rows of
    zero weight take no part in that tree.
    """
    weights, rules = training.sampler.counts(seeds), training.rules
    if training.balance_each_tree:
        weights = balanced(weights, training.target.y)
    trees = vectorised.grow(training.columns, training.target, weights, seeds, rules)
    if rules.max_leaf_nodes is not None:
        trees = pruning.keep_best_first(trees, rules.max_leaf_nodes)
    if rules.ccp_alpha > 0:
        trees = pruning.prune(trees, rules.ccp_alpha)
    if isinstance(trees.values, ClassCounts) and weights.dtype.kind == "f":
        # Stored trees keep only their leaves' weights, and must add up to these very bits.
        trees.add_up(trees.values.counts)
    return trees
