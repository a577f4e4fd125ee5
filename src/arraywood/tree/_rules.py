"""From an estimator's parameters to the rules of growth."""

from math import ceil, isqrt
from numbers import Integral
from typing import Any, Literal

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import Classes, RowSampler, Rules, Target, Training, guarded_columns, row_keys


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


def plan_training(
    estimator: Any,
    X: Matrix,
    target: Target,
    sampler: RowSampler,
    feature_draw: Literal["all", "node", "tree"],
    **options: Any,
) -> Training:
    """Translate the parameters of an estimator that has just checked its X.

    The `options` are those of `Training.of`.
    """
    n_rows, n_features = X.shape

    def row_count(setting: Any) -> int:
        return int(setting) if isinstance(setting, Integral) else ceil(setting * n_rows)

    kinds, guarded = estimator.feature_kinds_, None
    has_levels = np.equal(kinds, "levels") if kinds and "levels" in kinds else None
    if has_levels is not None and estimator.categorical_split == "guarded":
        guarded = guarded_columns(X, has_levels, sampler.weight)
        if (is_key := row_keys(X, guarded)).any():
            X = np.where(is_key, 0, X)
    min_samples_leaf = row_count(estimator.min_samples_leaf)
    rules = Rules(
        max_features=min(feature_count(estimator.max_features, n_features), n_features),
        feature_draw=feature_draw,
        random_cuts=estimator._cuts_at_random,
        max_depth=estimator.max_depth,
        min_samples_split=max(row_count(estimator.min_samples_split), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        min_impurity_decrease=float(estimator.min_impurity_decrease),
        max_leaf_nodes=estimator.max_leaf_nodes and min(int(estimator.max_leaf_nodes), n_rows + 1),
        ccp_alpha=float(estimator.ccp_alpha),
        monotonic=_directions(estimator.monotonic_cst, n_features, target, has_levels),
        has_levels=has_levels,
        guarded=guarded if guarded is not None and guarded.any() else None,
        first_seen=getattr(estimator, "tie_break", None) == "first_seen",
    )
    return Training.of(X, target, sampler, rules, **options)


def _directions(
    setting: Any, n_features: int, target: Target, has_levels: Array | None
) -> Array | None:
    """Return checked (features,) constraints on a node's first value, or None if none can bind."""
    if setting is None:
        return None
    if len(target.y) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    direction = np.asarray(setting)
    if isinstance(setting, dict):
        raise ValueError("monotonic_cst must list -1, 0 or 1 for each column, not be a dict.")
    if direction.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst has shape {' x '.join(map(str, direction.shape))} but the input data "
            f"X has {n_features} features."
        )
    if not np.isin(direction, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, "
            f"but got {np.unique(direction)}"
        )
    direction = direction.astype(np.int8)
    if has_levels is not None and direction[has_levels].any():
        raise ValueError(
            "A column of levels has no order, so its monotonic_cst must be 0. "
            "An ordered category can have one."
        )
    if isinstance(target, Classes):
        if target.n_classes[0] > 2:
            raise ValueError(
                "Monotonicity constraints are not supported with multiclass classification"
            )
        # Users constrain the second class, whose share falls as the first one's rises.
        direction = -direction * (target.n_classes[0] == 2)
    return direction if direction.any() else None
