"""scikit-learn's fitted models as ours."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.tree import BaseDecisionTree

from arraywood._cart.criteria import NUMBER_CRITERIA
from arraywood._cart.node_values import ClassCounts, NumberSummaries
from arraywood._cart.thresholds import unrounded_thresholds
from arraywood._cart.trees import MAX_LEVELS, RARE, LevelSets, Trees
from arraywood._columns.schema import Column, Schema
from arraywood._columns.tables import python_values
from arraywood._interop.sklearn_private import (
    left_codes_of,
    storing_name,
    their_categories,
    their_sampler,
    their_unseen_code,
)
from arraywood._interop.to_sklearn import estimator_class, in_our_terms, sklearn_class
from arraywood._models.cv_results import CV_RESULTS
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import Grid, Search
from arraywood._models.trees import SYNONYMS, ForestModel, TreeModel, seeds_of
from arraywood._utils.arrays import Array, ranges

_REPORTS = ("max_features_", "oob_score_", "oob_decision_function_", "oob_prediction_")


def our_class(kind: type) -> Any:
    """Return our class that stands in for exactly this one of scikit-learn's, or None."""
    ours = estimator_class(kind.__name__)
    return ours if ours is not None and sklearn_class(ours()) is kind else None


def unfitted_from_sklearn(model: Any) -> Any:
    """Return our estimator with the settings of one of scikit-learn's."""
    kind, given = our_class(type(model)), model.get_params()
    given = in_our_terms(model) if "solver" in given else given
    ours = kind(**{name: deepcopy(given[name]) for name in kind().get_params() if name in given})
    if "scoring" in given and ours.scoring == "warn":
        ours.scoring = None
    return ours


def fitted_from_sklearn(model: Any) -> Any:
    """Return one of scikit-learn's fitted trees, forests or logistic regressions as ours."""
    ours = unfitted_from_sklearn(model)
    schema = Schema(model.n_features_in_, deepcopy(getattr(model, "feature_names_in_", None)))
    if isinstance(model, LogisticRegression):
        ours._install(_logistic(model, schema), **_logistic_reports(model))
        return ours
    trees = _trees(model, schema)
    if trees.schema.encoded:
        ours.categorical_split = "best"
    reports = {name: deepcopy(vars(model)[name]) for name in _REPORTS if name in vars(model)}
    ours._install(trees, **reports)
    return ours


def _logistic(theirs: LogisticRegression, schema: Schema) -> LogisticModel:
    coef = theirs.coef_.copy()
    intercept = np.zeros(coef.shape[0], coef.dtype) + theirs.intercept_
    return LogisticModel(schema, classes=np.array(theirs.classes_), coef=coef, intercept=intercept)


def _logistic_reports(theirs: LogisticRegression) -> dict[str, Any]:
    """Return the attributes that report on their fit, with what their release leaves out."""
    found = {"solver_": getattr(theirs, "solver_", theirs.solver), "separable_": False}
    if not isinstance(theirs, Search):
        return found | {"n_iter_": np.max(theirs.n_iter_, keepdims=True).astype(np.int32)}
    for name in *CV_RESULTS, "n_iter_":
        found[name] = deepcopy(vars(theirs).get(storing_name(type(theirs), name)))
    found["alphas_"], found["alpha_"] = (
        1 / found[inverse] if found[name] is None else found[name]
        for name, inverse in (("alphas_", "Cs_"), ("alpha_", "C_"))
    )
    if len(ratios := np.unique(Grid.of(theirs).l1_ratios)) == 1:
        # In place of a ratio that was not searched for, 1.9 may report None or 0.
        found["l1_ratio_"] = np.full(np.shape(found["C_"]), ratios[0])[()]
    return found


def _trees(theirs: BaseDecisionTree, schema: Schema) -> TreeModel:
    """Convert a tree; or a forest, which has the same parameters."""
    if not isinstance(theirs.criterion, str):
        raise ValueError("A model that was grown with a criterion object cannot be converted.")
    criterion = SYNONYMS.get(theirs.criterion, theirs.criterion)
    categories = their_categories(theirs) or [None] * schema.n_columns
    n_levels = np.array([0 if levels is None else len(levels) for levels in categories])
    if n_levels.max() > MAX_LEVELS:
        name = schema.feature_names[n_levels.argmax()]
        raise ValueError(f"Column {name!r} cannot be converted: it has over {MAX_LEVELS:,} levels.")
    members, unseen_code = getattr(theirs, "estimators_", [theirs]), their_unseen_code(theirs)
    trees = Trees.concatenate(
        [_converted_tree(each.tree_, criterion, n_levels, unseen_code) for each in members]
    )
    if n_levels.any():
        _take_none_for_missing(trees, categories, schema.feature_names)
        schema = schema.with_columns(map(_column, schema.feature_names, categories))
    classes = deepcopy(getattr(theirs, "classes_", None))
    shared: dict[str, Any] = {
        "trees": trees,
        "classes": [classes] if isinstance(classes, np.ndarray) else classes,
        "best_first": theirs.max_leaf_nodes is not None,
    }
    if hasattr(theirs, "estimators_"):
        sampler = their_sampler(theirs)
        return ForestModel(schema, **shared, seeds=seeds_of(members), sampler=sampler)
    if classes is not None:
        _keep_rounded_ties(trees, theirs.tree_)
    return TreeModel(schema, **shared)


def _column(name: str, levels: Array | None) -> Column:
    """Return a column with their levels, less None, which is always their last."""
    if levels is None:
        return Column(name)
    return Column(name, "levels", np.array(python_values(levels[pd.notna(levels)]), dtype=object))


def _keep_rounded_ties(trees: Trees, their_tree: Any) -> None:
    """Make leaves predict as theirs do where only their rounding parts two tied classes."""
    assert isinstance(trees.values, ClassCounts)
    choices = their_tree.value[_breadth_first(their_tree)].argmax(axis=2).T
    if (choices != trees.values.choices(np.arange(trees.n_nodes)))[:, ~trees.is_split].any():
        trees.values.first_seen = choices


def _take_none_for_missing(trees: Trees, categories: list[Array | None], names: list[str]) -> None:
    """Drop the level None from every split, if it always goes with the missing values."""
    none_code = np.array(
        [-1 if each is None or pd.notna(each).all() else len(each) - 1 for each in categories]
    )
    sets = trees.levels
    is_none = sets.level == none_code.take(trees.feature.take(sets.node))
    is_apart = is_none & (sets.goes_left != trees.missing_left.take(sets.node))
    if is_apart.any():
        name = names[trees.feature[sets.node[is_apart.argmax()]]]
        raise ValueError(
            f"Column {name!r} cannot be converted: the model has None as a level apart from NaN."
        )
    trees.levels = LevelSets(sets.keys[~is_none], sets.goes_left[~is_none])


def _converted_tree(tree: Any, criterion: str, n_levels: Array, unseen_code: float) -> Trees:
    """Convert a ``tree_``. `n_levels` is (features,), with 0 for a column of numbers.

    `unseen_code` is what their encoder gives an unseen level; NaN if it counts as missing.
    """
    node = _breadth_first(tree)
    n_rows = tree.n_node_samples[node].astype(np.int32)
    trees = Trees.of_leaves(np.array([0, len(node)]), _values(tree, node, criterion), n_rows)
    split = (tree.children_left[node] >= 0).nonzero()[0]
    theirs = node[split]
    feature = tree.feature[theirs]
    missing_left = tree.missing_go_to_left[theirs] != 0
    on_levels = n_levels.take(feature) > 0
    threshold = np.where(on_levels, np.nan, unrounded_thresholds(tree.threshold[theirs]))
    # Their gaps are not recorded, but they took every training value for its float32.
    margin_power = np.maximum(np.frexp(threshold)[1] - 24, -149)
    # Without missing values in training, they go with the larger side.
    sizes = [
        tree.n_node_samples[each[theirs]] for each in (tree.children_left, tree.children_right)
    ]
    saw_missing = np.isinf(threshold) | (missing_left != (sizes[0] > sizes[1]))
    trees.set_splits(split, feature, threshold, margin_power, saw_missing, missing_left)
    if on_levels.any():
        at, sizes_of_sets = split[on_levels], n_levels.take(feature[on_levels])
        owner, level = at.repeat(sizes_of_sets), ranges(np.zeros_like(at), sizes_of_sets)
        trees.levels = LevelSets.of(owner, level, left_codes_of(tree, node[owner], level))
        if not np.isnan(unseen_code):
            left = left_codes_of(tree, node[at], np.full(len(at), unseen_code))
            apart = left != trees.missing_left[at]
            pools = LevelSets.of(at[apart], np.array(RARE), left[apart])
            trees.levels = LevelSets.join([trees.levels, pools])
    if isinstance(trees.values, ClassCounts):
        trees.add_up(trees.values.counts)
    return trees


def _breadth_first(tree: Any) -> Array:
    """Return the (nodes,) nodes of a ``tree_``, a depth at a time."""
    left = tree.children_left
    right = tree.children_right
    depths = [np.zeros(1, dtype=np.intp)]
    while len(split := depths[-1][left[depths[-1]] >= 0]):
        depths.append(np.column_stack([left[split], right[split]]).ravel())
    return np.concatenate(depths)


def _values(tree: Any, node: Array, criterion: str) -> ClassCounts | NumberSummaries:
    weight, value = tree.weighted_n_node_samples[node], tree.value[node]
    if criterion in NUMBER_CRITERIA:
        deviation = np.fmax(tree.impurity[node], 0) ** (1 / NUMBER_CRITERIA[criterion].power)
        return NumberSummaries(criterion, weight, np.ascontiguousarray(value[:, :, 0].T), deviation)
    widths = tuple(tree.n_classes.tolist())
    shares = np.concatenate([value[:, output, :width].T for output, width in enumerate(widths)])
    counts = np.maximum(shares * weight, 0)
    whole = np.rint(shares * weight)
    # Whole counts give back the very bits of their shares.
    is_whole = (
        weight[0] < 2**31 and np.array_equal(whole / weight, shares) and not (weight % 1).any()
    )
    return ClassCounts(
        criterion, widths, np.ascontiguousarray(whole.astype(np.int32) if is_whole else counts)
    )
