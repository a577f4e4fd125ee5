"""Single nodes of a ``tree_``, ours or scikit-learn's, with the rows that reach them.

Nothing here uses the engine: splits are scored from the textbook formulas.
"""

from typing import Any

import numpy as np
from scipy import sparse

from arraywood._columns.schema import Schema
from arraywood._interop.sklearn_private import splits_on_levels
from arraywood._utils.arrays import Array, Matrix, dense
from arraywood.parity._data import Fit
from arraywood.parity._search import NodeRows
from arraywood.tree import SingleTree

#: Costs this close, relative to the node's weight, are equal up to rounding.
ROUNDING = 1e-10


class RoutedTree:
    """A fitted tree, with the training rows that pass each node, and those of (n,) test rows."""

    def __init__(self, fit: Fit, test_rows: Array) -> None:
        self.model, self.data, self.nodes = fit.model, fit.data, fit.model.tree_
        self.weight = self.data.weight(self.model.class_weight, balance_rows=True)
        self.train = self._by_node(self.data.X_train, self.weight.nonzero()[0])
        self.test = self._by_node(self.data.X_test, test_rows)
        is_ours = isinstance(self.model, SingleTree)
        self.threshold = self.nodes._threshold if is_ours else self.nodes.threshold
        self.splits_levels = splits_on_levels(self.nodes)
        self.directions = np.zeros(self.model.n_features_in_)
        if self.model.monotonic_cst is not None:
            self.directions[:] = self.model.monotonic_cst
        names = getattr(self.model, "feature_names_in_", None)
        self.names = Schema(self.model.n_features_in_, names).feature_names

    def _by_node(self, X: Any, rows: Array) -> list[Array]:
        passed = sparse.csc_array(self.model.decision_path(X)[rows])
        return np.split(rows[passed.indices], passed.indptr[1:-1])


class Node:
    """One node. `train` and `test` are the (n,) rows that pass it, in ascending order."""

    def __init__(self, tree: RoutedTree, number: int) -> None:
        self.tree, self.number = tree, number
        self.train, self.test = tree.train[number], tree.test[number]
        self.feature, self.threshold = tree.nodes.feature[number], tree.threshold[number]
        self.splits = bool(tree.nodes.children_left[number] >= 0)
        self.splits_levels = bool(tree.splits_levels[number])
        self.is_constrained = self.splits and bool(tree.directions[self.feature])

    def __str__(self) -> str:
        if not self.splits:
            return "a leaf"
        name = self.tree.names[self.feature]
        if self.splits_levels:
            return f"a set of levels of {name}"
        if self.threshold == np.inf:
            return f"{name} is not missing"
        return f"{name} <= {self.threshold:.10g}"

    @property
    def children(self) -> list["Node"]:
        """The left and the right child, or none."""
        sides = self.tree.nodes.children_left, self.tree.nodes.children_right
        return [Node(self.tree, side[self.number]) for side in sides if self.splits]

    @property
    def weight(self) -> float:
        """The weight of the training rows."""
        return self.tree.weight[self.train].sum()

    @property
    def impurity(self) -> float:
        """The impurity of the training rows, averaged over the outputs."""
        tree, rows = self.tree, self.train
        own = NodeRows(tree.model.criterion, tree.data.target[:, rows], tree.weight[rows])
        return own.cost() / self.weight

    @property
    def impurity_left(self) -> float:
        """The weighted mean impurity of a split's two sides."""
        sides = (each.impurity * each.weight for each in self.children if len(each.train))
        return sum(sides) / self.weight

    @property
    def rounding(self) -> float:
        """How far rounding can move the impurity that scikit-learn finds."""
        if not self.tree.data.is_regression:
            return ROUNDING
        # It subtracts sums over the targets as they are, and takes a tiny impurity for none.
        power = 1 if self.tree.model.criterion in ("absolute_error", "poisson") else 2
        size = np.abs(self.tree.data.target[:, self.train]).max() ** power
        return ROUNDING * self.impurity + 1e-13 * size + np.finfo(np.float64).eps

    @property
    def gain(self) -> float:
        """The share-weighted impurity that a split removes, by its tree's own account."""
        impurity, weight = self.tree.nodes.impurity, self.tree.nodes.weighted_n_node_samples
        own = [each.number for each in (self, *self.children)]
        return (impurity[own] * weight[own] / weight[0]) @ [1, -1, -1]

    @property
    def link_strength(self) -> float:
        """The ``ccp_alpha`` at which the branch is worth exactly its leaves."""
        branch = [self]
        for node in branch:
            branch += node.children
        return float(np.mean([node.gain for node in branch if node.splits]))

    def values(self, X: Matrix, rows: Array) -> Array:
        """Return what (n,) rows of X hold in the feature that the node splits on."""
        return dense(X[np.ix_(rows, [self.feature])])[:, 0]

    def neighbours(self) -> tuple[float, float]:
        """Return the largest training value on a split's left, and the smallest on its right."""
        left, right = (self.values(self.tree.data.train, each.train) for each in self.children)
        return float(np.nanmax(left, initial=-np.inf)), float(np.nanmin(right, initial=np.inf))

    def is_at_monotonic_limit(self) -> bool:
        """Whether a constrained split's sides tie with each other, or with a limit from above."""
        nodes = self.tree.nodes
        sides = nodes.value[np.array([nodes.children_left, nodes.children_right]), 0, 0]
        left, right = sides[:, self.number]
        above = [node for node in range(self.number) if self.train[0] in self.tree.train[node]]
        limits = sides[:, above].mean(axis=0)
        return bool((np.abs([left - right, *(limits - left), *(limits - right)]) <= ROUNDING).any())
