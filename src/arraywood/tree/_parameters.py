"""The parameters that trees and forests share: their valid values, and the rules they mean."""

from math import ceil, isqrt
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart.chance import guarded_columns
from arraywood._cart.criteria import CRITERIA
from arraywood._cart.rules import Rules
from arraywood._sklearn_private import Interval, RealNotInt, StrOptions

TREE_CONSTRAINTS: dict[str, list[Any]] = {
    "criterion": [StrOptions(set(CRITERIA))],
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "min_samples_split": [
        Interval(Integral, 2, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
    ],
    "min_samples_leaf": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="neither"),
    ],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "max_features": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
    "ccp_alpha": [Interval(Real, 0, None, closed="left")],
    "monotonic_cst": ["array-like", None],
    "random_state": ["random_state"],
    "tie_break": [StrOptions({"lowest", "first_seen"})],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "categorical_split": [StrOptions({"guarded", "best"})],
}


def feature_count(max_features: Any, n_features: int) -> int:
    """Return the number of features that ``max_features`` asks for."""
    if max_features is None:
        return n_features
    if max_features == "sqrt":
        return isqrt(n_features)
    if max_features == "log2":
        return max(1, n_features.bit_length() - 1)
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int(max_features * n_features))


def growth_rules(
    estimator: Any,
    X: Matrix,
    weight: Array | None,
    n_classes: tuple[int, ...],
    feature_draw: Literal["all", "node", "tree"],
    *,
    random_cuts: bool = False,
) -> Rules:
    """Translate the parameters of an estimator that has just checked its X."""

    def row_count(setting: Any) -> int:
        return int(setting) if isinstance(setting, Integral) else ceil(setting * n_rows)

    n_rows, n_features = X.shape
    min_samples_leaf = row_count(estimator.min_samples_leaf)
    return Rules(
        criterion=CRITERIA[estimator.criterion],
        n_classes=n_classes,
        max_features=min(feature_count(estimator.max_features, n_features), n_features),
        feature_draw=feature_draw,
        random_cuts=random_cuts,
        max_depth=estimator.max_depth,
        min_samples_split=max(row_count(estimator.min_samples_split), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        min_impurity_decrease=float(estimator.min_impurity_decrease),
        max_leaf_nodes=estimator.max_leaf_nodes and min(int(estimator.max_leaf_nodes), n_rows + 1),
        ccp_alpha=float(estimator.ccp_alpha),
        monotonic=_directions(estimator, n_classes),
        guarded=_guarded(estimator, X, weight),
        first_seen=estimator.tie_break == "first_seen",
    )


def unordered_columns(estimator: Any) -> Array | None:
    """Flag the (features,) columns that are split into subsets of levels, if there are any."""
    kinds = estimator.feature_kinds_
    return np.equal(kinds, "levels") if kinds and "levels" in kinds else None


def _guarded(estimator: Any, X: Matrix, weight: Array | None) -> Array | None:
    unordered = unordered_columns(estimator)
    if unordered is None or estimator.categorical_split == "best":
        return None
    guarded = guarded_columns(X, unordered, weight)
    return guarded if guarded.any() else None


def _directions(estimator: Any, n_classes: tuple[int, ...]) -> Array | None:
    """Return checked (features,) monotonic constraints, or None if none can bind."""
    if estimator.monotonic_cst is None:
        return None
    if len(n_classes) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    direction = np.asarray(estimator.monotonic_cst)
    if direction.shape != (estimator.n_features_in_,):
        raise ValueError(
            f"monotonic_cst has shape {' x '.join(map(str, direction.shape))} but the input data "
            f"X has {estimator.n_features_in_} features."
        )
    if not np.isin(direction, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, "
            f"but got {np.unique(direction)}"
        )
    if n_classes[0] > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    if (unordered := unordered_columns(estimator)) is not None and direction[unordered].any():
        raise ValueError(
            "A column of levels has no order, so its monotonic_cst must be 0. "
            "An ordered category can have one."
        )
    return direction.astype(np.int8) if direction.any() and n_classes[0] == 2 else None
