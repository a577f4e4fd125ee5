"""The parameters and fitted attributes of scikit-learn's models, as ours."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import sklearn.linear_model
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from arraywood import ensemble, tree
from arraywood._arrays import Array, dense
from arraywood._cart import MAX_LEVELS, ClassCounts, LevelSets, RowSampler, Trees
from arraywood._importing.nodes import breadth_first, imported_tree
from arraywood._inputs.encoding import Encoding
from arraywood._inputs.features import set_encoding
from arraywood._inputs.tables import python_values
from arraywood._names import feature_names
from arraywood._sklearn_private import bootstrap_state, their_categories, their_unseen_code
from arraywood.ensemble._fitted import seeds_of
from arraywood.linear_model import LogisticRegression
from arraywood.linear_model._twin import in_our_terms
from arraywood.tree._model import TreeModel
from arraywood.tree._targets import SYNONYMS

_OUR_CLASSES: dict[type, Any] = {
    kind._their_class: kind
    for module in (tree, ensemble)
    for kind in (getattr(module, name) for name in module.__all__)
    if hasattr(kind, "_their_class")
} | {sklearn.linear_model.LogisticRegression: LogisticRegression}
_COPIED = (
    *("n_features_in_", "feature_names_in_", "max_features_"),
    *("oob_score_", "oob_decision_function_", "oob_prediction_"),
)


def from_sklearn(model: Any) -> Any:
    """Turn one of scikit-learn's fitted models into ours.

    The result predicts what the original does, also for missing values and for float64 values
    that the original would round across a threshold.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, extra trees or ``LogisticRegression``. It is not changed.

    Returns
    -------
    estimator
        Our class of the same name.

    Raises
    ------
    TypeError, ValueError
        For any other class, subclasses included, or a model that ours cannot represent.
    """
    kind = _OUR_CLASSES.get(type(model))
    if kind is None:
        raise TypeError(
            "from_sklearn takes scikit-learn's own trees, forests, extra trees and "
            f"LogisticRegression, not {type(model).__module__}.{type(model).__name__}. Of a "
            "Pipeline or a search, pass the fitted model inside."
        )
    check_is_fitted(model)
    given = in_our_terms(model) if kind is LogisticRegression else model.get_params()
    ours = kind(**{name: deepcopy(given[name]) for name in kind().get_params() if name in given})
    vars(ours).update(
        {name: deepcopy(vars(model)[name]) for name in _COPIED if name in vars(model)}
    )
    (_import_logistic if kind is LogisticRegression else _import_trees)(ours, model)
    return ours


def _import_logistic(ours: Any, theirs: Any) -> None:
    ours.classes_ = np.array(theirs.classes_)
    ours.coef_ = np.array(dense(theirs.coef_))
    ours.intercept_ = np.zeros(len(ours.coef_), ours.coef_.dtype) + theirs.intercept_
    ours.n_iter_ = np.max(theirs.n_iter_, keepdims=True).astype(np.int32)
    ours.solver_ = getattr(theirs, "solver_", theirs.solver)
    ours.separable_ = False
    set_encoding(ours, None)
    if sparse.issparse(theirs.coef_):
        ours.sparsify()


def _import_trees(ours: Any, theirs: Any) -> None:
    if not isinstance(theirs.criterion, str):
        raise ValueError("A model that was grown with a criterion object cannot be converted.")
    criterion = SYNONYMS.get(theirs.criterion, theirs.criterion)
    classes = getattr(theirs, "classes_", None)
    classes = [classes] if classes is not None and theirs.n_outputs_ == 1 else classes
    ours._set_outputs(int(theirs.n_outputs_), deepcopy(classes))
    categories = their_categories(theirs)
    n_levels = np.zeros(ours.n_features_in_, dtype=np.intp)
    if categories is not None:
        ours.categorical_split = "best"
        n_levels[:] = [0 if levels is None else len(levels) for levels in categories]
    if n_levels.max() > MAX_LEVELS:
        name = feature_names(theirs)[n_levels.argmax()]
        raise ValueError(f"Column {name!r} cannot be converted: it has over {MAX_LEVELS:,} levels.")

    members = getattr(theirs, "estimators_", [theirs])
    unseen_code = their_unseen_code(theirs)
    trees = Trees.concatenate(
        [imported_tree(each.tree_, criterion, n_levels, unseen_code) for each in members]
    )
    set_encoding(ours, None if categories is None else _encoding(categories))
    if categories is not None:
        _take_none_for_missing(trees, categories, feature_names(theirs))
    if hasattr(theirs, "estimators_"):
        ours._seeds = seeds_of(members)
        ours._sampler = RowSampler(*bootstrap_state(theirs))
        ours._features = None
    elif isinstance(trees.values, ClassCounts):
        _keep_rounded_ties(trees, theirs.tree_)
    ours._model = TreeModel(trees, best_first=theirs.max_leaf_nodes is not None)


def _keep_rounded_ties(trees: Trees, their_tree: Any) -> None:
    """Make leaves predict as theirs do where only their rounding parts two tied classes."""
    assert isinstance(trees.values, ClassCounts)
    choices = their_tree.value[breadth_first(their_tree)].argmax(axis=2).T
    if (choices != trees.values.choices(np.arange(trees.n_nodes)))[:, ~trees.is_split].any():
        trees.values.first_seen = choices


def _encoding(categories: list[Array | None]) -> Encoding:
    """Return the encoding of their levels, less None, which is always their last."""
    ours = [
        None if levels is None else np.array(python_values(levels[pd.notna(levels)]), dtype=object)
        for levels in categories
    ]
    return Encoding(["number" if levels is None else "levels" for levels in ours], ours)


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
