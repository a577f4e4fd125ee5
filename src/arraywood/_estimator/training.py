"""From a tree's or a forest's parameters and data to what the engines grow trees from."""

from dataclasses import replace
from math import ceil, isqrt
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from arraywood._cart import levels
from arraywood._cart.criteria import CLASS_CRITERIA, Classes, Numbers, Target
from arraywood._cart.draws import RowSampler
from arraywood._cart.grow import Training
from arraywood._cart.levels import Hiding
from arraywood._cart.rules import Rules
from arraywood._columns.schema import Column, Schema
from arraywood._columns.targets import encode_labels, numeric_targets
from arraywood._estimator.date_parts import choose_date_parts
from arraywood._estimator.trees import TreeClassifierMixin, TreeEstimator
from arraywood._interop.sklearn_private import check_sample_weight
from arraywood._models.trees import SYNONYMS, TreeSettings
from arraywood._utils.arrays import Array, Matrix, by_row


class TrainingRows(NamedTuple):
    """Checked training data."""

    schema: Schema
    #: The dense or sparse (rows, features) matrix.
    X: Matrix
    target: Target
    #: Each output's labels; None for a regressor.
    classes: list[Array] | None
    #: The (rows,) sample weights, still without any class weights.
    weight: Array | None
    #: For a table of counts, how often each of the (given rows,) stands in `X`.
    repeats: Array | None = None

    def at(self, rows: Array) -> "TrainingRows":
        """Return just some (n,) rows."""
        target = replace(self.target, y=self.target.y.take(rows, axis=1))
        weight = None if self.weight is None else self.weight.take(rows)
        return self._replace(X=by_row(self.X)[rows], target=target, weight=weight, repeats=None)

    def repeated(self, repeats: Array) -> "TrainingRows":
        """Return the data with each row so many times, and its weight shared out among those."""
        target = replace(self.target, y=self.target.y.repeat(repeats, axis=1))
        weight = None if self.weight is None else repeated_weights(self.weight, repeats)
        X = self.X.repeat(repeats, axis=0)
        return self._replace(X=X, target=target, weight=weight, repeats=repeats)


def repeated_weights(weight: Array, repeats: Array) -> Array | None:
    """Share (rows,) counts out among each row's repeats; None if each then weighs 1."""
    return None if (weight == repeats).all() else weight.repeat(repeats) / repeats.repeat(repeats)


def read_rows(
    estimator: TreeEstimator, X: Any, y: Array, sample_weight: Any, known: Schema | None = None
) -> TrainingRows:
    """Check and encode the arguments of ``fit``. With `known`, X must have those columns."""
    learn = Schema.learn if known is None else known.extend
    schema, X = learn(X, type(estimator).__name__, estimator.categorical_features)
    weight = None if sample_weight is None else check_sample_weight(sample_weight, X)
    rows = TrainingRows(schema, X, *read_target(estimator, y, X.shape[0]), weight)
    # A column of numbers has no unseen levels to report.
    may_be_numbers = estimator.handle_unknown == "ignore" and known is None
    if may_be_numbers and isinstance(estimator.categorical_features, str):
        rows = _with_ordered_numbers(rows, _guarded_columns(estimator, rows, None))
    if known is None and estimator.date_parts is not None:
        rows = _with_chosen_date_parts(estimator, rows)
    rows = rows._replace(X=rows.schema.with_date_parts(X))
    # The guard takes rows for evidence.
    is_guarded = weight is not None and _guarded_columns(estimator, rows, weight) is not None
    return written_out(rows, weight) if is_guarded else rows


def written_out(rows: TrainingRows, counts: Array | None) -> TrainingRows:
    """Return a table of (rows,) counts with a row for each observation; any other as it is."""
    if counts is None or rows.repeats is not None or not isinstance(rows.X, np.ndarray):
        return rows
    repeats = levels.repeats_of_counts(rows.X, rows.target.y, counts)
    return rows if repeats is None else rows.repeated(repeats)


def read_target(
    estimator: TreeEstimator, y: Array, n_rows: int
) -> tuple[Target, list[Array] | None]:
    """Check and encode a target. Also return each output's classes, if it has any."""
    criterion = SYNONYMS.get(estimator.criterion, estimator.criterion)
    if criterion not in CLASS_CRITERIA:
        numbers = numeric_targets(y, n_rows, are_counts=criterion == "poisson")
        return Numbers(numbers, criterion), None
    labels = encode_labels(y, n_rows)
    return Classes(labels.codes, labels.n_classes, criterion), labels.classes


def plan_training(
    estimator: TreeEstimator,
    rows: TrainingRows,
    sampler: RowSampler,
    feature_draw: Literal["all", "node", "tree"],
    settings: TreeSettings,
    *,
    n_trees: int | None = None,
    balance_each_tree: bool = False,
) -> Training:
    """Turn parameters into rules, and rank the columns. `n_trees` is None for a single tree."""
    schema, target = rows.schema, rows.target
    X, has_levels, hiding = schema.open_to_splits(rows.X), schema.level_features(), None
    n_rows, n_features = X.shape
    if (guarded := _guarded_columns(estimator, rows, sampler.weight)) is not None:
        if (is_key := levels.row_keys(X, guarded)).any():
            X = np.where(is_key, 0, X)
        guarded &= ~levels.interacting_columns(*_evidence(X, target, sampler.weight), guarded)
        hiding = Hiding(guarded)
        if n_trees is None and has_levels is not None:
            hiding = levels.single_tree_hiding(X, target.y, sampler.weight, has_levels, guarded)
    directions = _directions(estimator.monotonic_cst, schema, target)
    rules = Rules(
        max_features=n_features,
        feature_draw=feature_draw,
        max_depth=estimator.max_depth,
        min_samples_leaf=row_count(estimator.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        min_impurity_decrease=float(estimator.min_impurity_decrease),
        max_leaf_nodes=estimator.max_leaf_nodes and min(int(estimator.max_leaf_nodes), n_rows + 1),
        ccp_alpha=float(estimator.ccp_alpha),
        monotonic=None if directions is None else directions[schema.column_of_feature],
        has_levels=has_levels,
        guarded=guarded,
        first_seen=isinstance(estimator, TreeClassifierMixin)
        and estimator.tie_break == "first_seen",
        most_samples=sampler.n_draws if sampler.groups is None else None,
    )
    rules = with_settings(rules, settings, rows)
    return Training.of(X, target, sampler, rules, hiding, balance_each_tree, n_trees or 1)


def with_settings(rules: Rules, settings: TreeSettings, rows: TrainingRows) -> Rules:
    """Return rules with the cuts, the features drawn and the size of nodes that are asked for."""
    n_rows, n_features = rows.X.shape
    least_rows = row_count(settings.min_samples_split, n_rows)
    return replace(
        rules,
        random_cuts=settings.splitter == "random",
        max_features=min(drawn_features(settings.max_features, rows.schema), n_features),
        min_samples_split=max(least_rows, 2 * rules.min_samples_leaf),
    )


def row_count(setting: float, n_rows: int) -> int:
    """Return the number of rows that a whole number or a fraction asks for."""
    return int(setting) if isinstance(setting, Integral) else ceil(setting * n_rows)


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


def drawn_features(max_features: Any, schema: Schema) -> int:
    """Return the features that a node draws. With parts of dates, a count keeps its share."""
    n_features = schema.n_columns + len(schema.date_parts)
    if isinstance(max_features, Integral):
        return ceil(int(max_features) * n_features / schema.n_columns)
    return feature_count(max_features, n_features)


def _with_chosen_date_parts(estimator: TreeEstimator, rows: TrainingRows) -> TrainingRows:
    """Add to the schema the parts of those dates that no constraint binds to their order."""
    schema = rows.schema
    if (is_free := schema.has_kind("date", "zoned date")) is None:
        return rows
    if (directions := _directions(estimator.monotonic_cst, schema, rows.target)) is not None:
        is_free &= directions == 0
    weight = np.ones(len(rows.X)) if rows.weight is None else rows.weight
    evidence = *_evidence(rows.X, rows.target, rows.weight), weight[weight > 0]
    parts = choose_date_parts(schema, *evidence, is_free, takes_all=estimator.date_parts == "all")
    return rows._replace(schema=replace(schema, date_parts=tuple(parts)))


def _guarded_columns(
    estimator: TreeEstimator, rows: TrainingRows, weight: Array | None
) -> Array | None:
    """Flag the (features,) columns that have too many levels to go unguarded, if any have."""
    has_levels = rows.schema.level_features()
    if has_levels is None or estimator.categorical_split != "guarded":
        return None
    guarded = levels.guarded_columns(rows.X, has_levels, weight)
    return guarded if guarded.any() else None


def _evidence(X: Array, target: Target, weight: Array | None) -> tuple[Array, Array]:
    """Return the rows of positive weight: their X, and their (k, rows) target components."""
    rows = slice(None) if weight is None else weight > 0
    has_classes = isinstance(target, Classes)
    return X[rows], levels.target_components(target.y[:, rows], has_classes=has_classes)


def _with_ordered_numbers(rows: TrainingRows, guarded: Array | None) -> TrainingRows:
    """Turn a category of many numbers back into numbers, in X too, if the target follows them."""
    if guarded is None:
        return rows
    columns = list(rows.schema.columns)
    for feature in guarded.nonzero()[0].tolist():
        values = np.asarray(columns[feature].levels)
        if not all(type(each) in (int, float) and abs(each) < 2**53 for each in values):
            continue
        X, components = _evidence(rows.X, rows.target, rows.weight)
        if levels.order_matters(X, feature, components):
            codes = np.nan_to_num(rows.X[:, feature], nan=-1).astype(np.intp)
            rows.X[:, feature] = np.append(values.astype(np.float64), np.nan).take(codes)
            columns[feature] = Column(columns[feature].name)
    return rows._replace(schema=rows.schema.with_columns(columns))


def _directions(setting: Any, schema: Schema, target: Target) -> Array | None:
    """Return checked (columns,) constraints on a node's first value, or None if none can bind."""
    if setting is None:
        return None
    if len(target.y) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    direction, n_features = np.asarray(setting), schema.n_columns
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
    if direction[schema.n_levels >= 0].any():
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
