"""One of our fitted trees as scikit-learn's."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart import RARE
from arraywood._conversion import fitted_twin, refuse_encoded_columns, unfitted_twin
from arraywood._inputs.kinds import CATEGORICAL_KINDS
from arraywood._names import feature_names
from arraywood._sklearn_private import N_CODES, compiled_tree, set_columns

#: Two of their codes are kept for None and for unseen levels.
_MOST_LEVELS = N_CODES - 2


def takes_levels(their_class: type) -> bool:
    """Whether the installed scikit-learn's trees split on levels, as they do from 1.10."""
    return "categorical_features" in their_class().get_params()


def twin_with_columns(model: Any, *, encodes: bool = True) -> Any:
    """Return scikit-learn's counterpart of a fitted tree or forest, still without its nodes."""
    allowed = CATEGORICAL_KINDS if takes_levels(model._their_class) else ()
    refuse_encoded_columns(model, "trees", allowed)
    twin = fitted_twin(model, unfitted_twin(model, model._their_class))
    orders = _sorting_orders(model)
    pairs = zip(model.categories_ or [], orders, strict=False)
    categories = [None if levels is None else _with_none(levels[order]) for levels, order in pairs]
    set_columns(twin, categories or None, encodes=encodes, handle_unknown=model.handle_unknown)
    return twin


def tree_twin(tree: Any, *, encodes: bool = True) -> Any:
    """Return a fitted tree as scikit-learn's. One that `encodes` reads raw columns."""
    view = tree.tree_
    twin = twin_with_columns(tree, encodes=encodes)
    trees = tree._model.trees
    node = tree._model.node_numbers.argsort()
    n_levels = np.full(tree.n_features_in_, -1)
    is_split = trees.is_split[node]
    # Their code c is our code `ours[feature, c]`.
    ours = {}
    for feature, order in enumerate(_sorting_orders(tree)):
        if order is not None:
            unseen = RARE if tree.feature_kinds_[feature] == "levels" else np.nan
            n_levels[feature] = len(_with_none(tree.categories_[feature]))
            ours[feature] = np.full(N_CODES, float(unseen))
            ours[feature][: n_levels[feature]] = np.nan
            ours[feature][: len(order)] = order
    has_levels = is_split & (n_levels.take(trees.feature[node]) >= 0)
    asked = node[has_levels]
    codes = np.array([ours[each] for each in trees.feature[asked].tolist()], dtype=np.float64)
    goes_left = ~trees.sends_right(asked.repeat(N_CODES), codes.ravel()).reshape(-1, N_CODES)
    threshold = np.where(has_levels, np.nan, np.where(is_split, trees.threshold[node], -2))
    twin.tree_ = compiled_tree(view, threshold, goes_left, n_levels)
    return twin


def _with_none(levels: Array) -> Array:
    """Add None to (levels,) text. They take it for a level, so it gets the side of the missing."""
    return np.append(levels, np.array([None])) if isinstance(levels[0], str) else levels


def _sorting_orders(model: Any) -> list[Array | None]:
    """Return the (levels,) order that sorts each column's levels, as scikit-learn's codes are."""
    orders: list[Array | None] = []
    for name, levels in zip(feature_names(model), model.categories_ or [], strict=False):
        if levels is None:
            orders.append(None)
            continue
        is_plain = all(isinstance(each, str) for each in levels) or all(
            isinstance(each, int | float) for each in levels
        )
        if not (is_plain and 0 < len(levels) <= _MOST_LEVELS):
            raise ValueError(
                f"scikit-learn's trees cannot represent the categorical column {name!r}: they take "
                f"from 1 to {_MOST_LEVELS} levels, all text or all numbers."
            )
        orders.append(levels.argsort())
    return orders
