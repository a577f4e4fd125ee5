"""From an estimator's parameters to the rules of growth."""

from dataclasses import replace
from math import ceil, isqrt
from numbers import Integral
from typing import Any, Literal

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import Classes, Hiding, RowSampler, Rules, Target, Training, guard
from arraywood._inputs.encoding import Encoding
from arraywood._inputs.features import set_encoding
from arraywood._sklearn_private import check_sample_weight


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

    has_levels, hiding = _level_columns(estimator), None
    if (guarded := _guarded_columns(estimator, X, sampler.weight)) is not None:
        if (is_key := guard.row_keys(X, guarded)).any():
            X = np.where(is_key, 0, X)
        rows = slice(None) if sampler.weight is None else sampler.weight > 0
        y = target.y[:, rows]
        components = guard.target_components(y, has_classes=isinstance(target, Classes))
        guarded &= ~guard.interacting_columns(X[rows], components, guarded)
        assert has_levels is not None
        hiding = Hiding(guarded)
        if not hasattr(estimator, "n_estimators"):
            hiding = guard.single_tree_hiding(X, target.y, sampler.weight, has_levels, guarded)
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
        guarded=guarded,
        first_seen=getattr(estimator, "tie_break", None) == "first_seen",
    )
    return Training.of(X, target, sampler, rules, hiding=hiding, **options)


def _level_columns(estimator: Any) -> Array | None:
    kinds = estimator.feature_kinds_
    return np.equal(kinds, "levels") if kinds and "levels" in kinds else None


def _guarded_columns(estimator: Any, X: Matrix, weight: Array | None) -> Array | None:
    """Flag the (features,) columns that have too many levels to go unguarded, if any have."""
    has_levels = _level_columns(estimator)
    if has_levels is None or estimator.categorical_split != "guarded":
        return None
    guarded = guard.guarded_columns(X, has_levels, weight)
    return guarded if guarded.any() else None


def read_ordered_categories(estimator: Any, X: Matrix, target: Target, sample_weight: Any) -> None:
    """Turn a category of many numbers back into numbers, in X too, if the target follows them."""
    if not isinstance(estimator.categorical_features, str):
        return
    if (guarded := _guarded_columns(estimator, X, None)) is None:
        return
    rows = slice(None) if sample_weight is None else check_sample_weight(sample_weight, X) > 0
    kinds, categories = list(estimator.feature_kinds_), list(estimator.categories_)
    for feature in guarded.nonzero()[0].tolist():
        levels = categories[feature]
        if not all(type(each) in (int, float) and abs(each) < 2**53 for each in levels):
            continue
        components = guard.target_components(
            target.y[:, rows], has_classes=isinstance(target, Classes)
        )
        if guard.order_matters(X[rows], feature, components):
            codes = np.nan_to_num(X[:, feature], nan=-1).astype(np.intp)
            X[:, feature] = np.append(levels.astype(np.float64), np.nan).take(codes)
            kinds[feature], categories[feature] = "number", None
    set_encoding(estimator, Encoding(kinds, categories))


def repeat_counts(
    estimator: Any, X: Matrix, target: Target, sample_weight: Any
) -> tuple[Matrix, Target, Any, Array | None]:
    """Write a table of counts out as its repeated rows, which the guard takes for evidence.

    Returns X, the target and the weights, and each given row's (rows,) repeats or None.
    """
    if sample_weight is None or _level_columns(estimator) is None:
        return X, target, sample_weight, None
    weight = check_sample_weight(sample_weight, X)
    is_guarded = _guarded_columns(estimator, X, weight) is not None
    if not is_guarded or (repeats := guard.repeats_of_counts(X, target.y, weight)) is None:
        return X, target, sample_weight, None
    return *repeated(X, target, repeats), repeated_weights(weight, repeats), repeats


def repeated(X: Matrix, target: Target, repeats: Array | None) -> tuple[Matrix, Target]:
    """Return X and the target with each row so many times."""
    if repeats is None:
        return X, target
    return X.repeat(repeats, axis=0), replace(target, y=target.y.repeat(repeats, axis=1))


def repeated_weights(weight: Array, repeats: Array) -> Array | None:
    """Share (rows,) counts out among each row's repeats; None if each then weighs 1."""
    return None if (weight == repeats).all() else weight.repeat(repeats) / repeats.repeat(repeats)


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
