"""Checking our trees by themselves, against the user's rows and the rules.

Every node of every tree must hold what its rows put there. In a sample of nodes, no cut that the
rules allow may beat the split, and a leaf must have a reason not to split.
"""

from dataclasses import replace
from functools import cached_property
from math import ceil
from numbers import Integral

import numpy as np
import pandas as pd

from arraywood._cart import draws
from arraywood._cart.levels import FEW_LEVELS
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.predict import leaves, steps_up
from arraywood._cart.trees import RARE
from arraywood._estimator.training import feature_count, repeated_weights, row_count
from arraywood._models.trees import ForestModel, TreeModel
from arraywood._utils.arrays import Array, dense
from arraywood.ensemble._forest import Forest
from arraywood.parity._data import Data
from arraywood.parity._report import Evidence
from arraywood.parity._search import NodeRows, number_keys
from arraywood.tree import SingleTree

#: The search covers about this many nodes, and stops at this many cells in all or in one node.
_NODES, _CELLS, _NODE_CELLS = 400, 30_000_000, 2_000_000
_MOST_FAULTS = 5


class _Fault(Exception):
    """The arguments are a node, and the words for what is wrong with it."""


def audit(estimator: SingleTree | Forest, data: Data, test_rows: Array) -> Evidence:
    """Audit a fitted tree or forest. A single tree's sample favours the paths of (n,) test rows."""
    model, evidence = estimator._fitted(), Evidence()
    n_trees, is_forest = model.trees.n_trees, isinstance(estimator, Forest)
    if isinstance(estimator, Forest) and n_trees != estimator.n_estimators:
        evidence.faults.append(f"The forest has {n_trees} trees, not {estimator.n_estimators}.")
    data, generator = _as_drawn(data, model), np.random.default_rng(0)
    followed = test_rows[:0] if is_forest else test_rows
    n_searched = n_cells = 0
    for index in range(n_trees):
        tree = _Tree(estimator, index, data)
        try:
            tree.check_counts()
            tree.check_sizes()
            for node in tree.sample(ceil(_NODES / n_trees), followed, generator):
                if n_cells <= _CELLS:
                    n_searched += 1
                    n_cells += tree.search(node, generator)
        except _Fault as fault:
            node, how = fault.args
            number = model.node_numbers[model.trees.offsets[index] + node]
            evidence.faults.append(f"Node {number}{f' of tree {index}' * is_forest} {how}.")
        if len(evidence.faults) == _MOST_FAULTS:
            return evidence
    evidence.checks += [
        f"the counts of all {model.trees.n_nodes:,} nodes, by routing the training rows",
        f"the choice made at {n_searched:,} of them, by a separate search",
    ]
    return evidence


def _as_drawn(data: Data, model: TreeModel) -> Data:
    """Return the data with a table of counts written out, and with the groups that trees draw."""
    if (repeats := model.repeats) is not None:
        weight = repeated_weights(np.asarray(data.sample_weight, float), repeats)
        X, y = (np.repeat(each, repeats, axis=0) for each in (data.train, np.asarray(data.y)))
        groups = None if data.groups is None else np.repeat(np.ravel(data.groups), repeats)
        data = replace(data, X_train=X, y=y, sample_weight=weight, groups=groups)
    if isinstance(model, ForestModel) and model.settings and data.groups is None:
        # A tuned forest draws a row with its copies, and by itself whatever its weight.
        data = replace(data, groups=model.sampler.groups)
    return data


def _refuse(is_wrong: Array, how: str) -> None:
    """Raise a fault for the first of the flagged (nodes,), if there is one."""
    if is_wrong.any():
        raise _Fault(is_wrong.argmax(), how)


class _Tree:
    """One of a model's trees, with the training rows that it should have been grown on.

    `_asked` is that tree as an estimator, whose parameters are the rules that it is held to.
    """

    def __init__(self, whole: SingleTree | Forest, index: int, data: Data) -> None:
        if isinstance(whole, Forest):
            self._asked = whole._member(whole._fitted(), index)
            weight = _drawn_weights(whole, data, self._asked.random_state)
        else:
            self._asked, weight = whole, data.weight(whole.class_weight, balance_rows=True)
        self._whole, self._data, self._tree = whole, data, self._asked._fitted().trees
        self._seed = np.array([self._asked.random_state])
        self._is_random = self._asked.splitter == "random"
        rows = weight.nonzero()[0]
        self._X, self._y, self._weight = data.train[rows], data.target[:, rows], weight[rows]
        if (hiding := whole._fitted().hiding) is not None:
            hidden = hiding.rows(self._seed, len(weight))[0]
            self._X = np.where(hidden[rows, None], hiding.apply(self._X, RARE), self._X)
        self._leaf = leaves(self._tree, self._X)[0]
        self._least_in_leaf = row_count(self._asked.min_samples_leaf, len(weight))
        self._is_small = self._tree.n_rows < row_count(self._asked.min_samples_split, len(weight))

    def check_counts(self) -> None:
        """Check that each node has the number, weight and targets of the rows that reach it."""
        tree, values, weight = self._tree, self._tree.values, self._weight
        if values.widths != self._data.widths:
            raise _Fault(0, "has other classes or outputs than the given rows")
        n_rows, total = self._totals(np.ones(len(weight))), self._totals(weight)
        if (is_wrong := n_rows != tree.n_rows).any():
            node = is_wrong.argmax()
            how = f"counts {tree.n_rows[node]:,} rows, but {n_rows[node]:,.0f} given ones reach it"
            raise _Fault(node, how)
        lacks = "does not hold {} of the rows that reach it".format
        _refuse(np.abs(values.weight - total) > 1e-6 * total, lacks("the weight"))
        if isinstance(values, ClassCounts):
            outputs = zip(self._y, values.widths, strict=True)
            classes = (codes == label for codes, width in outputs for label in range(width))
            for counts, is_own in zip(values.counts, classes, strict=True):
                error = np.abs(counts - self._totals(weight * is_own))
                _refuse(error > 1e-6 * total, lacks("the class weights"))
        # Monotonic constraints may have moved a value away from its rows' mean.
        elif self._asked.monotonic_cst is None:
            for output, (y, value) in enumerate(zip(self._y, values.value, strict=True)):
                slack = 1e-9 * np.ptp(y) + 4 * np.spacing(np.abs(y).max())
                if values.criterion == "absolute_error":
                    for is_beyond in y < value[self._leaf] - slack, y > value[self._leaf] + slack:
                        beyond = np.bincount(self._leaf, weight * is_beyond, tree.n_nodes)
                        is_heavy = beyond > total * (0.5 + 1e-6)
                        _refuse(is_heavy, lacks(f"the median, for output {output},"))
                else:
                    error = np.abs(value - y[0] - self._totals(weight * (y - y[0])) / total)
                    _refuse(error > slack, lacks(f"the mean, for output {output},"))

    def _totals(self, addend: Array) -> Array:
        """Return the (nodes,) sums of the (rows,) addends that reach each node."""
        total = np.bincount(self._leaf, addend, self._tree.n_nodes)
        self._tree.add_up(total)
        return total

    def check_sizes(self) -> None:
        """Check the limits on depth and on the size of nodes."""
        tree = self._tree
        _refuse(tree.depths > (self._asked.max_depth or np.inf), "breaks max_depth")
        _refuse((tree.n_rows < self._least_in_leaf) & (tree.depths > 0), "breaks min_samples_leaf")
        _refuse(tree.is_split & self._is_small, "breaks min_samples_split")

    def sample(self, size: int, test_rows: Array, generator: np.random.Generator) -> list[int]:
        """Return the root, `size` nodes that all depths share alike, and many that rows pass."""
        tree = self._tree
        chance = 1 / np.bincount(tree.depths)[tree.depths]
        drawn = generator.choice(len(chance), min(size, len(chance)), False, chance / chance.sum())
        leaf = np.unique(leaves(tree, self._data.test[test_rows])[0])
        passed = np.concatenate([leaf, *(above for *_, above in steps_up(tree.parents, leaf))])
        wanted = generator.permutation(np.unique(passed))[: 5 * size]
        return list(dict.fromkeys([0, *wanted.tolist(), *drawn.tolist()]))

    def search(self, node: int, generator: np.random.Generator) -> int:
        """Check a node's split or its stopping, and return the number of cells searched."""
        asked, tree = self._asked, self._tree
        inside, seed = self._inside(node)
        least_weight = asked.min_weight_fraction_leaf * self._weight.sum() * (1 + 1e-9)
        limits = self._least_in_leaf, least_weight
        rows = NodeRows(asked.criterion, self._y[:, inside], self._weight[inside], *limits)
        is_pure = (rows.y == rows.y[:, :1]).all()
        if not tree.is_split[node] and (is_pure or self._may_stop(node)):
            return 0
        drawn = self._drawn_features(seed)
        searched = generator.permutation(drawn[self._is_searchable[drawn]])
        searched = searched[: max(1, _NODE_CELLS // len(inside))]
        X, own_cost = self._X[inside], rows.cost()
        best = rows.best_cost(self._keys(rows, dense(X[:, searched]), searched, seed))
        # The engines round weights and targets to fixed point.
        slack = 1e-7 * own_cost + 1e-12 * rows.has_classes * rows.weight.sum()
        slack += 1e-13 * (asked.criterion == "poisson") * (rows.y @ rows.weight).sum()
        if tree.is_split[node]:
            feature = tree.feature[node]
            x = dense(X[:, [feature]])[:, 0]
            splits = f"splits on {self._whole._fitted().schema.feature_names[feature]}"
            cost = rows.split_cost(~tree.sends_right(np.full(len(x), node), x))
            if best < cost - slack:
                found, lowest = cost / rows.weight.sum(), best / rows.weight.sum()
                how = f"and leaves an impurity of {found:.6g}, where {lowest:.6g} is possible"
                raise _Fault(node, f"{splits} {how}")
            if best < np.inf and feature not in drawn:
                raise _Fault(node, f"{splits}, which it did not draw")
        elif best < np.inf:
            gain = (own_cost - best - slack) / self._weight.sum()
            if gain > asked.min_impurity_decrease or not asked.min_impurity_decrease:
                raise _Fault(node, "is an impure leaf, and no setting keeps it from splitting")
        return len(inside) * len(searched) * (1 + sum(self._data.widths) // 8)

    @cached_property
    def _is_searchable(self) -> Array:
        """Flag the (features,) whose candidates depend on nothing but the node's rows and seed."""
        asked = self._asked
        n_levels = asked._fitted().schema.n_levels
        is_guarded = (n_levels > FEW_LEVELS) & (asked.categorical_split == "guarded")
        flags = ~is_guarded & ~((n_levels >= 0) & self._is_random)
        return flags if asked.monotonic_cst is None else flags & np.equal(asked.monotonic_cst, 0)

    def _may_stop(self, node: int) -> bool:
        asked, tree = self._asked, self._tree
        return bool(
            tree.depths[node] == asked.max_depth
            or self._is_small[node]
            or np.count_nonzero(~tree.is_split) == asked.max_leaf_nodes
            or asked.ccp_alpha
        )

    def _inside(self, node: int) -> tuple[Array, Array]:
        """Return the (n,) rows that pass a node, and its (1,) seed."""
        tree = self._tree
        is_below = np.zeros(tree.n_nodes, dtype=bool)
        sides = []
        below = np.array([node])
        while len(below):
            is_below[below] = True
            left = tree.left[below[tree.is_split[below]]]
            below = np.concatenate([left, left + 1])
        while (parent := tree.parents[node]) >= 0:
            sides.append(node - tree.left[parent])
            node = parent
        seed = draws.root_seeds(self._seed)
        for side in reversed(sides):
            seed = draws.child_seeds(seed)[[side]]
        return is_below[self._leaf].nonzero()[0], seed

    def _drawn_features(self, seed: Array) -> Array:
        """Return the (n,) features that the node with this (1,) seed may split on."""
        n_features = self._X.shape[1]
        n_drawn = feature_count(self._asked.max_features, n_features)
        if n_drawn >= n_features:
            return np.arange(n_features)
        if isinstance(self._whole, Forest) and self._whole.feature_sampling == "tree":
            return draws.tree_features(self._seed, n_drawn, n_features)[:, 0]
        return draws.draw_features(seed, n_drawn, n_features)[:, 0]

    def _keys(self, rows: NodeRows, x: Array, features: Array, seed: Array) -> Array:
        """Return the keys of the candidates in a node's (n, k) values of (k,) features."""
        if self._is_random:
            cut_seed = draws.cut_seeds(seed, features)
            share = draws.uniform(cut_seed, draws.CUT_PLACE)
            low = np.fmin.reduce(x)
            high = np.fmax.reduce(x)
            threshold = low * (1 - share) + high * share
            threshold = np.where((low <= threshold) & (threshold < high), threshold, low)
            missing_right = (low == high) | (draws.uniform(cut_seed, draws.CUT_MISSING_SIDE) >= 0.5)
            return np.where(np.isnan(x), missing_right, x > threshold) * 1.0
        has_levels = self._asked._fitted().schema.n_levels[features] >= 0
        is_binary = max(self._data.widths) <= 2
        keys = (rows.level_keys(codes, is_binary=is_binary) for codes in x.T[has_levels])
        return np.hstack([number_keys(x[:, ~has_levels]), *keys])


def _drawn_weights(forest: Forest, data: Data, seed: int) -> Array:
    """Return the (rows,) weights that a forest's parameters give the tree with this seed."""
    class_weight = None if forest._balances_each_tree else forest.class_weight
    weight = data.weight(class_weight)
    if not forest.bootstrap:
        return weight
    n_rows, size, generator = len(weight), forest.max_samples, np.random.RandomState(seed)
    if data.groups is None:
        if not isinstance(size, Integral):
            size = n_rows if size is None else max(1, int(size * weight.sum()))
        is_even = data.sample_weight is None and class_weight is None
        drawn = generator.choice(n_rows, int(size), p=None if is_even else weight / weight.sum())
        counts = np.bincount(drawn, minlength=n_rows) * 1.0
    else:
        group = pd.factorize(np.ravel(data.groups))[0]
        share = int(size) / n_rows if isinstance(size, Integral) else size or 1
        present = np.unique(group[weight > 0])
        drawn = generator.choice(present, max(1, round(share * len(present))))
        counts = weight * np.bincount(drawn, minlength=group.max() + 1)[group]
    return draws.balanced(counts[None], data.target)[0] if forest._balances_each_tree else counts
