"""Judging single nodes of a ``tree_``, ours or scikit-learn's, from the rows that reach them.

Nothing here uses the engine: splits are scored from the textbook formulas.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from arraywood._columns.schema import Schema
from arraywood._interop.sklearn_private import left_codes_of, splits_on_levels, their_categories
from arraywood._utils.arrays import Array, Matrix, find_sorted
from arraywood.parity._data import Data
from arraywood.parity._search import NodeRows

#: Costs this close, relative to the node's weight, are equal up to rounding.
ROUNDING = 1e-10
#: scikit-learn takes float32 values this close for equal.
_MERGE_DISTANCE = 1e-7


class ColumnReader:
    """Reads some rows of one column of a dense or sparse matrix."""

    def __init__(self, X: Matrix) -> None:
        if sparse.issparse(X):
            by_column = sparse.csc_array(X)
            self._column = lru_cache(256)(lambda feature: by_column[:, [feature]].toarray()[:, 0])
        else:
            self._column = lru_cache(256)(lambda feature: X[:, feature])

    def __call__(self, rows: Array, feature: int) -> Array:
        """Return the (n,) values of (n,) rows."""
        return self._column(int(feature))[rows]


class Side:
    """One of the two fitted trees. With `rounds`, it reads values as float32."""

    def __init__(self, model: Any, *, rounds: bool) -> None:
        tree = model.tree_
        self.model = model
        self._rounds = rounds
        self._names = Schema(
            model.n_features_in_, getattr(model, "feature_names_in_", None)
        ).feature_names
        self.left, self.right = tree.children_left, tree.children_right
        self.feature, self.value = tree.feature, tree.value
        if rounds:
            self.threshold = np.where(splits_on_levels(tree), np.nan, tree.threshold)
        else:
            self._stored_node = model._model.node_numbers.argsort()
            self.threshold = model._model.trees.threshold[self._stored_node]
        self._shown = self.threshold if rounds else tree._threshold
        self.depth = tree.compute_node_depths() - 1
        #: Pruning hides how many leaves were grown.
        self.has_spent_its_leaves = bool(model.max_leaf_nodes) and (
            tree.n_leaves == model.max_leaf_nodes or model.ccp_alpha > 0
        )
        self._missing_left = (tree.missing_go_to_left if rounds else tree._missing_go_to_left) != 0
        self._cost = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]

    def splits(self, node: int) -> bool:
        """Whether a node has children."""
        return bool(self.left[node] >= 0)

    def sends_left(self, node: int, read: ColumnReader, rows: Array) -> Array:
        """Flag the (n,) rows that a split sends left."""
        x = read(rows, self.feature[node])
        if self.splits_levels(node):
            return self._sends_levels_left(node, x)
        x = x.astype(np.float32).astype(np.float64) if self._rounds else x
        return np.where(np.isnan(x), self._missing_left[node], x <= self.threshold[node])

    def splits_levels(self, node: int) -> bool:
        """Whether a node splits a column into two sets of levels."""
        return bool(np.isnan(self.threshold[node]))

    def _sends_levels_left(self, node: int, x: Array) -> Array:
        if not self._rounds:
            return ~self.model._model.trees.sends_right(np.full(len(x), self._stored_node[node]), x)
        levels = their_categories(self.model)[self.feature[node]].astype(np.float64)  # type: ignore[index]
        code, is_known = find_sorted(levels, x)
        return np.where(
            is_known,
            left_codes_of(self.model.tree_, np.full(len(x), node), code),
            self._missing_left[node],
        )

    def rule(self, node: int) -> str:
        """Describe a node."""
        if not self.splits(node):
            return "a leaf"
        name = self._names[self.feature[node]]
        threshold = self.threshold[node]
        if self.splits_levels(node):
            return f"a set of levels of {name}"
        return (
            f"{name} is not missing"
            if threshold == np.inf
            else f"{name} <= {self._shown[node]:.10g}"
        )

    def is_at_monotonic_limit(self, node: int) -> bool:
        """Whether a constrained split's sides tie with each other, or with a limit from above."""
        direction = self.model.monotonic_cst
        if direction is None or not np.asarray(direction)[self.feature[node]]:
            return False
        share = self.value[:, 0, 0]
        own = [self.left[node], self.right[node]]
        limits = [share[own[::-1]]]
        while len(above := ((self.left == node) | (self.right == node)).nonzero()[0]):
            node = above[0]
            limits.append(np.full(2, share[[self.left[node], self.right[node]]].mean()))
        return bool((np.abs(np.array(limits) - share[own]) <= ROUNDING).any())

    def gain(self, node: int) -> float:
        """Return the share-weighted impurity that one split removes."""
        return float(self._cost[node] - self._cost[self.left[node]] - self._cost[self.right[node]])

    def link_strength(self, node: int) -> float:
        """Return the ``ccp_alpha`` at which a branch is worth exactly its leaves."""
        gains, waiting = [], [node]
        while waiting:
            if self.splits(node := waiting.pop()):
                gains.append(self.gain(node))
                waiting += [self.left[node], self.right[node]]
        return float(np.mean(gains))


class Judge:
    """The training data, with the weights and the criterion that both trees were given."""

    def __init__(self, data: Data, model: Any) -> None:
        self.data, self._criterion = data, model.criterion
        self.weight = data.weight(getattr(model, "class_weight", None), balance_by_weight=False)
        self.train, self.test = ColumnReader(data.train), ColumnReader(data.test)

    def impurity(self, rows: Array) -> float:
        """Return the impurity of (n,) rows, averaged over the outputs."""
        return self.cost(rows, np.ones(len(rows), dtype=bool))

    def cost(self, rows: Array, goes_left: Array) -> float:
        """Return the weighted mean impurity of the two sides of (n,) rows."""
        node = NodeRows(self._criterion, self.data.target[:, rows], self.weight[rows])
        return node.split_cost(goes_left) / node.weight.sum()

    def rounding(self, rows: Array) -> float:
        """Return how far rounding can move the impurity that scikit-learn finds for (n,) rows."""
        if not self.data.is_regression:
            return ROUNDING
        # It subtracts sums over the targets as they are, and takes a tiny impurity for none.
        power = 1 if self._criterion in ("absolute_error", "poisson") else 2
        size = np.abs(self.data.target[:, rows]).max() ** power
        return float(ROUNDING * self.impurity(rows) + 1e-13 * size + np.finfo(np.float64).eps)

    def neighbours(self, rows: Array, feature: int, goes_left: Array) -> tuple[float, float]:
        """Return the largest value on the left of a split, and the smallest on its right."""
        x = self.train(rows, feature)
        present = ~np.isnan(x)
        low = x[goes_left & present]
        high = x[~goes_left & present]
        return float(low.max(initial=-np.inf)), float(high.min(initial=np.inf))


def are_merged(low: float, high: float) -> bool:
    """Whether scikit-learn cannot cut between two values."""
    return bool(np.float32(high) <= np.float32(low) + np.float32(_MERGE_DISTANCE))
