"""Checking our trees by themselves, against the user's rows and the rules.

Every node of every tree must hold what its rows put there. In a sample of nodes, no cut that the
rules allow may beat the split, and a leaf must have a reason not to split.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.class_weight import compute_sample_weight

from arraywood._cart import draws
from arraywood._cart.criteria import output_slices
from arraywood._cart.levels import FEW_LEVELS
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.predict import leaves, steps_up
from arraywood._cart.trees import RARE, Trees
from arraywood._estimator.training import feature_count, repeated_weights
from arraywood._utils.arrays import Array, dense
from arraywood.parity._data import Data
from arraywood.parity._equivalents import cuts_at_random
from arraywood.parity._report import Evidence
from arraywood.parity._search import NodeRows, number_keys

#: The search covers about this many nodes, and stops at this many cells in all or in one node.
_NODES, _CELLS, _NODE_CELLS = 400, 30_000_000, 2_000_000
_MOST_FAULTS = 5


def audit(model: Any, data: Data, test_rows: Array) -> Evidence:
    """Audit a fitted tree or forest. A single tree's sample favours the paths of (n,) test rows."""
    all_trees = model._model.trees
    is_forest = hasattr(model, "n_estimators")
    n_trees = all_trees.n_trees
    evidence = Evidence()
    n_searched = 0
    seeds = model._model.seeds.tolist() if is_forest else [model.random_state]
    if is_forest and n_trees != model.n_estimators:
        evidence.faults.append(f"The forest has {n_trees} trees, not {model.n_estimators}.")
    generator = np.random.default_rng(0)
    cells_left = _CELLS
    if (repeats := model._model.repeats) is not None:
        weight = repeated_weights(np.asarray(data.sample_weight, float), repeats)
        X, y = (np.repeat(each, repeats, axis=0) for each in (data.train, np.asarray(data.y)))
        groups = None if data.groups is None else np.repeat(np.ravel(data.groups), repeats)
        data = replace(data, X_train=X, y=y, sample_weight=weight, groups=groups)
    if (settings := getattr(model._model, "settings", None)) and data.groups is None:
        # A tuned forest draws a row with its copies, and by itself whatever its weight.
        data = replace(data, groups=model._model.sampler.groups)
    for index, seed in enumerate(seeds):
        if settings:
            model = copy(model).set_params(**settings[index]._asdict())
        tree = _Tree(model, data, index, seed)
        fault = tree.count_fault()
        wanted = np.empty(0, np.intp) if is_forest else tree.on_paths_of(test_rows)
        for node in [] if fault else tree.sample(ceil(_NODES / n_trees), wanted, generator):
            if fault or cells_left < 0:
                break
            fault, n_cells = tree.search(node, generator)
            cells_left = cells_left - n_cells
            n_searched = n_searched + 1
        if fault:
            number = model._model.node_numbers[all_trees.offsets[index] + fault[0]]
            evidence.faults.append(f"Node {number}{f' of tree {index}' * is_forest} {fault[1]}.")
        if len(evidence.faults) == _MOST_FAULTS:
            return evidence
    evidence.checks += [
        f"the counts of all {all_trees.n_nodes:,} nodes, by routing the training rows",
        f"the choice made at {n_searched:,} of them, by a separate search",
    ]
    return evidence


class _Tree:
    """One of a model's trees, with the training rows that it should have been grown on."""

    def __init__(self, model: Any, data: Data, index: int, seed: Any) -> None:
        self._model, self._data, self._index, self._seed = model, data, index, seed
        self._tree: Trees = model._model.trees.select(index, index + 1)
        weight = tree_weights(model, data, seed)
        self._rows = weight.nonzero()[0]
        self._weight = weight[self._rows]
        self._y = data.target[:, self._rows]
        self._X = data.train[self._rows]
        if (hiding := model._model.hiding) is not None:
            hidden = hiding.rows(np.array([seed]), len(weight))[0]
            self._X = np.where(hidden[self._rows, None], hiding.apply(self._X, RARE), self._X)
        self._leaf = leaves(self._tree, self._X)[0]

    def count_fault(self) -> tuple[int, str] | None:
        """Return a node that does not match its rows or breaks a limit on size, and how."""
        model, tree = self._model, self._tree
        if tree.values.widths != self._data.widths:
            return 0, "has other classes or outputs than the given rows"
        is_clipped = model.monotonic_cst is not None
        limits = {
            "max_depth": self._depth > (model.max_depth or np.inf),
            "min_samples_leaf": (tree.n_rows < self._count(model.min_samples_leaf))
            & (self._depth > 0),
            "min_samples_split": tree.is_split
            & (tree.n_rows < self._count(model.min_samples_split)),
        }
        broken = [
            (int(flags.argmax()), f"breaks {name}") for name, flags in limits.items() if flags.any()
        ]
        fault = count_fault(tree, self._leaf, self._y, self._weight, is_clipped=is_clipped)
        return fault or next(iter(broken), None)

    def on_paths_of(self, test_rows: Array) -> Array:
        """Return the (k,) nodes that (n,) test rows pass."""
        if not len(test_rows):
            return test_rows
        leaf = np.unique(leaves(self._tree, self._data.test[test_rows])[0])
        return np.unique(
            np.concatenate([leaf, *(above for *_, above in steps_up(self._parents, leaf))])
        )

    def sample(self, size: int, wanted: Array, generator: np.random.Generator) -> list[int]:
        """Return the root, `size` nodes that each depth shares alike, and many `wanted` ones."""
        chance = 1 / np.bincount(self._depth)[self._depth]
        drawn = generator.choice(len(chance), min(size, len(chance)), False, chance / chance.sum())
        return list(
            dict.fromkeys([0, *generator.permutation(wanted)[: 5 * size].tolist(), *drawn.tolist()])
        )

    def search(
        self, node: int, generator: np.random.Generator
    ) -> tuple[tuple[int, str] | None, int]:
        """Return what is wrong with a node's split or with its stopping, and the cells searched."""
        model, tree = self._model, self._tree
        inside, seed = self._inside(node)
        least_weight = model.min_weight_fraction_leaf * self._weight.sum() * (1 + 1e-9)
        limits = self._count(model.min_samples_leaf), least_weight
        rows = NodeRows(model.criterion, self._y[:, inside], self._weight[inside], *limits)
        is_pure = bool((rows.y == rows.y[:, :1]).all())
        if not tree.is_split[node] and (is_pure or self._may_stop(node)):
            return None, 0
        drawn = self._drawn_features(node, seed)
        searched = generator.permutation(drawn[self._is_searchable[drawn]])
        searched = searched[: max(1, _NODE_CELLS // len(rows.weight))]
        X = self._X[inside.nonzero()[0]]
        own_cost = rows.cost()
        best = rows.best_cost(self._keys(rows, dense(X[:, searched]), searched, seed))
        # The engines round weights and targets to fixed point.
        slack = 1e-7 * own_cost + 1e-12 * rows.has_classes * rows.weight.sum()
        slack += 1e-13 * (model.criterion == "poisson") * (rows.y @ rows.weight).sum()
        n_cells = len(rows.weight) * len(searched) * (1 + sum(self._data.widths) // 8)
        if not tree.is_split[node]:
            gain = (own_cost - best - slack) / self._weight.sum()
            is_wrong = best < np.inf and (
                gain > model.min_impurity_decrease or not model.min_impurity_decrease
            )
            fault = node, "is an impure leaf, and no setting keeps it from splitting"
            return fault if is_wrong else None, n_cells
        feature = tree.feature[node]
        x = dense(X[:, [feature]])[:, 0]
        name = model._model.schema.feature_names[feature]
        cost = rows.split_cost(~tree.sends_right(np.full(len(x), node), x))
        if best < cost - slack:
            impurities = cost / rows.weight.sum(), best / rows.weight.sum()
            how = "splits on {} and leaves an impurity of {:.6g}, where {:.6g} is possible"
            return (node, how.format(name, *impurities)), n_cells
        if best < np.inf and feature not in drawn:
            return (node, f"splits on {name}, which it did not draw"), n_cells
        return None, n_cells

    @cached_property
    def _depth(self) -> Array:
        return self._tree.depths

    @cached_property
    def _parents(self) -> Array:
        return self._tree.parents

    @cached_property
    def _is_searchable(self) -> Array:
        """Flag the (features,) whose candidates depend on nothing but the node's rows and seed."""
        model = self._model
        flags = np.ones(self._model.n_features_in_, dtype=bool)
        if model.monotonic_cst is not None:
            flags &= np.asarray(model.monotonic_cst) == 0
        for feature, levels in enumerate(model.categories_ or []):
            if levels is not None:
                is_guarded = len(levels) > FEW_LEVELS and model.categorical_split == "guarded"
                flags[feature] &= not (is_guarded or cuts_at_random(model))
        return flags & (isinstance(self._seed, Integral) or not cuts_at_random(model))

    def _count(self, setting: Any) -> int:
        return (
            int(setting)
            if isinstance(setting, Integral)
            else ceil(setting * self._data.train.shape[0])
        )

    def _may_stop(self, node: int) -> bool:
        model, tree = self._model, self._tree
        return bool(
            self._depth[node] == model.max_depth
            or tree.n_rows[node] < self._count(model.min_samples_split)
            or np.count_nonzero(~tree.is_split) == model.max_leaf_nodes
            or model.ccp_alpha
        )

    def _inside(self, node: int) -> tuple[Array, Array]:
        """Flag the (rows,) that pass a node, and return its (1,) seed."""
        tree = self._tree
        is_below = np.zeros(self._tree.n_nodes, dtype=bool)
        sides = []
        below = np.array([node])
        while len(below):
            is_below[below] = True
            left = tree.left[below[tree.is_split[below]]]
            below = np.concatenate([left, left + 1])
        while (parent := self._parents[node]) >= 0:
            sides.append(node - tree.left[parent])
            node = parent
        seed = draws.root_seeds(np.array([self._seed if isinstance(self._seed, Integral) else 0]))
        for side in reversed(sides):
            seed = draws.child_seeds(seed)[[side]]
        return is_below[self._leaf], seed

    def _drawn_features(self, node: int, seed: Array) -> Array:
        """Return the (n,) features that a node may split on."""
        model, n_features = self._model, self._model.n_features_in_
        n_drawn = feature_count(model.max_features, n_features)
        if n_drawn >= n_features:
            return np.arange(n_features)
        if not isinstance(self._seed, Integral):
            # A generator's draw cannot be repeated, so only the chosen feature is known.
            return self._tree.feature[[node]][: int(self._tree.is_split[node])]
        if getattr(model, "feature_sampling", "node") == "tree":
            return draws.tree_features(np.array([self._seed]), n_drawn, n_features)[:, 0]
        return draws.draw_features(seed, n_drawn, n_features)[:, 0]

    def _keys(self, rows: NodeRows, x: Array, features: Array, seed: Array) -> Array:
        """Return the keys of the candidates in a node's (n, k) values of (k,) features."""
        if cuts_at_random(self._model):
            cut_seed = draws.cut_seeds(seed, features)
            share = draws.uniform(cut_seed, draws.CUT_PLACE)
            low = np.fmin.reduce(x)
            high = np.fmax.reduce(x)
            threshold = low * (1 - share) + high * share
            threshold = np.where((low <= threshold) & (threshold < high), threshold, low)
            missing_right = (low == high) | (draws.uniform(cut_seed, draws.CUT_MISSING_SIDE) >= 0.5)
            return np.where(np.isnan(x), missing_right, x > threshold) * 1.0
        has_levels = self._model.is_categorical_
        has_levels = np.zeros(len(features), bool) if has_levels is None else has_levels[features]
        is_binary = max(self._data.widths) <= 2
        keys = (rows.level_keys(codes, is_binary=is_binary) for codes in x.T[has_levels])
        return np.hstack([number_keys(x[:, ~has_levels]), *keys])


def tree_weights(model: Any, data: Data, seed: int) -> Array:
    """Return the (rows,) weights that the parameters give the tree with this seed."""
    if not hasattr(model, "n_estimators"):
        return data.weight(getattr(model, "class_weight", None), balance_by_weight=False)
    is_balanced_later = model.bootstrap and model.class_weight == "balanced_subsample"
    class_weight = None if is_balanced_later else model.class_weight
    weight = data.weight(class_weight, balance_by_weight=True)
    if not model.bootstrap:
        return weight
    n_rows, size = len(weight), model.max_samples
    if data.groups is not None:
        counts = weight * _times_drawn(pd.factorize(np.ravel(data.groups))[0], weight, size, seed)
        by_output = (counts.sum() / _class_totals(codes, counts) for codes in data.target)
        return counts * np.prod(list(by_output), axis=0) if is_balanced_later else counts
    if not isinstance(size, Integral):
        size = n_rows if size is None else max(1, int(size * weight.sum()))
    generator = np.random.RandomState(seed)
    if data.sample_weight is None and class_weight is None:
        drawn = generator.randint(0, n_rows, size)
    else:
        drawn = generator.choice(n_rows, size, p=weight / weight.sum())
    counts = np.bincount(drawn, minlength=n_rows) * 1.0
    return (
        counts * compute_sample_weight("balanced", data.target.T, indices=drawn)
        if is_balanced_later
        else counts
    )


def _times_drawn(group: Array, weight: Array, max_samples: Any, seed: int) -> Array:
    """Return how often a tree draws each of the (rows,) groups."""
    share = int(max_samples) / len(group) if isinstance(max_samples, Integral) else max_samples or 1
    present = np.unique(group[weight > 0])
    drawn = np.random.RandomState(seed).choice(present, max(1, round(share * len(present))))
    return np.bincount(drawn, minlength=group.max() + 1)[group]


def _class_totals(codes: Array, counts: Array) -> Array:
    """Return the weight of each of the (rows,) classes, times the number of classes present."""
    totals = np.bincount(codes, counts)
    return np.where(totals > 0, totals * np.count_nonzero(totals), np.inf)[codes]


def count_fault(
    tree: Trees, leaf: Array, y: Array, weight: Array, *, is_clipped: bool
) -> tuple[int, str] | None:
    """Return a node that does not match the (n,) rows' leaves, and how; y is (outputs, n).

    With `is_clipped`, monotonic constraints may have moved a value away from its rows' mean.
    """

    def totals(addend: Array) -> Array:
        total = np.bincount(leaf, addend, tree.n_nodes)
        tree.add_up(total)
        return total

    values = tree.values
    n_rows = totals(np.ones(len(leaf)))
    total = totals(weight)
    if (is_wrong := n_rows != tree.n_rows).any():
        node = int(is_wrong.argmax())
        return (
            node,
            f"counts {tree.n_rows[node]:,} rows, but {n_rows[node]:,.0f} given ones reach it",
        )
    checks = {"the weight": np.abs(values.weight - total) > 1e-6 * total}
    if isinstance(values, ClassCounts):
        for codes, classes in zip(y, output_slices(values.widths), strict=True):
            for label, counts in enumerate(values.counts[classes]):
                is_wrong = np.abs(counts - totals(weight * (codes == label))) > 1e-6 * total
                checks["the class weights"] = is_wrong | checks.get("the class weights", False)
    elif not is_clipped:
        for output, (target, value) in enumerate(zip(y, values.value, strict=True)):
            slack = 1e-9 * np.ptp(target) + 4 * np.spacing(np.abs(target).max())
            if values.criterion == "absolute_error":
                sides = target < value[leaf] - slack, target > value[leaf] + slack
                heavier = np.maximum(
                    *(np.bincount(leaf, weight * each, tree.n_nodes) for each in sides)
                )
                checks[f"the median, for output {output},"] = heavier > total * (0.5 + 1e-6)
            else:
                mean = totals(weight * (target - target[0])) / total
                checks[f"the mean, for output {output},"] = np.abs(value - target[0] - mean) > slack
    wrong = [(int(flags.argmax()), what) for what, flags in checks.items() if flags.any()]
    return (
        (wrong[0][0], f"does not hold {wrong[0][1]} of the rows that reach it") if wrong else None
    )
