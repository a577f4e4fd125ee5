"""Every use of scikit-learn's private API, so that a new release can break only this file.

What just one feature needs is imported inside its function, and so can break only that feature.
"""

from copy import copy
from dataclasses import fields
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import _fit_context as fit_context
from sklearn.utils._param_validation import (
    Hidden,
    Interval,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.metadata_routing import process_routing

from arraywood._cart.draws import RowSampler
from arraywood._utils.arrays import Array, Matrix

__all__ = ["Hidden", "Interval", "RealNotInt", "StrOptions", "fit_context"]

#: The codes that one of scikit-learn's splits on levels can tell apart.
N_CODES = 256
#: Attributes that scikit-learn keeps on an estimator only while it is being fitted.
FIT_TIME_ATTRIBUTES = ("_callback_fit_ctx", "_skl_callbacks_to_teardown", "_parent_callback_ctx")


class Hooks:
    """What every estimator of ours overrides in ``BaseEstimator``."""

    #: Under metadata routing, ask for weights unbidden, as their own estimators do from 1.10.
    #: This is what their ``AutoRequestMixin`` sets, which 1.9 lacks.
    _auto_request_sample_weight = True

    def _validate_params(self: Any) -> None:
        """Check only the parameters that were changed. Checking all is an eighth of a small fit."""
        values = ((each, getattr(self, each.name)) for each in fields(self))
        changed = {each.name: value for each, value in values if value is not each.default}
        validate_parameter_constraints(self._parameter_constraints, changed, type(self).__name__)


class PartialDependenceHook:
    """Gives a regressor the method that ``partial_dependence(method="recursion")`` calls."""

    def _compute_partial_dependence_recursion(self: Any, grid: Any, target_features: Any) -> Array:
        features = np.asarray(target_features, np.intp)
        return self._fitted().partial_dependence(np.asarray(grid), features)


def validate_parameters(estimator: Any) -> None:
    """Check an estimator's parameters against its ``_parameter_constraints``."""
    estimator._validate_params()


def start_callbacks(
    estimator: Any, max_subtasks: int, sample_weight: Any, params: dict[str, Any]
) -> tuple[Any, list[Any]]:
    """Set up the callbacks of a fit, and return its root ``CallbackContext`` and their metadata.

    The context is None unless they are set on `estimator`, or on what is fitting it.
    """
    if not (params or vars(estimator).keys() & {"_skl_callbacks", "_parent_callback_ctx"}):
        return None, []
    metadata = _callback_metadata(estimator, sample_weight, params)
    return estimator._init_callback_context(max_subtasks=max_subtasks), metadata


def _callback_metadata(estimator: Any, sample_weight: Any, params: dict[str, Any]) -> list[Any]:
    """Return the metadata for the callbacks at the beginning of a task, and at its end."""
    can_route = hasattr(estimator, "_get_manual_callback_params")  # From 1.10.
    hooks = "on_fit_task_begin", "on_fit_task_end"
    if can_route and get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", sample_weight=sample_weight, **params)
        return [getattr(routed.callback, hook) for hook in hooks]
    if params:
        raise (ValueError if can_route else TypeError)(
            f"fit got the unexpected arguments {sorted(params)}. Passing extra keyword arguments "
            "is only supported if enable_metadata_routing=True, from scikit-learn 1.10."
        )
    if can_route:
        return list(map(estimator._get_manual_callback_params(sample_weight).get, hooks))
    return [None if sample_weight is None else {"sample_weight": sample_weight}] * 2


def allowed_options(their_class: Any, parameter: str) -> set[str]:
    """Return the texts that one of scikit-learn's estimators takes for a parameter."""
    constraints = their_class._parameter_constraints[parameter]
    return {option for each in constraints for option in getattr(each, "options", ())}


def check_sample_weight(sample_weight: Any, X: Matrix) -> Array:
    """Return non-negative (rows,) float64 weights."""
    from sklearn.utils.validation import _check_sample_weight

    return _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)


def their_tree_class() -> type:
    """Return the class of scikit-learn's ``tree_``."""
    from sklearn.tree._tree import Tree

    return Tree


def their_tree_of(view: Any, threshold: Array, left_codes: Array, n_levels: Array) -> Any:
    """Fill one of scikit-learn's own ``Tree`` objects from a `TreeView`.

    Where the (nodes,) threshold is NaN, a row of (such nodes, `N_CODES`) `left_codes` flags the
    codes that go left. `n_levels` is (features,), with -1 for numbers.
    """
    from sklearn.tree._tree import NODE_DTYPE

    nodes = np.zeros(view.node_count, dtype=NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = view.children_left, view.children_right
    has_levels = np.isnan(threshold)
    nodes["threshold"] = np.where(has_levels, 0, threshold)
    nodes["missing_go_to_left"] = view._missing_go_to_left
    for name in vars(view).keys() & NODE_DTYPE.names:
        nodes[name] = getattr(view, name)
    shape = [view.n_features, np.array(view.n_classes), view.n_outputs]
    if "split_kind" in NODE_DTYPE.names:
        # From scikit-learn 1.10: leaves are -1, splits on numbers 0, and those on levels 1.
        nodes["split_kind"] = np.where(view.children_left < 0, -1, has_levels)
        nodes["left_cat_bitset"][has_levels] = np.packbits(left_codes, 1, "little").view("<u4")
        shape.append(n_levels.astype(np.intp))
    tree = their_tree_class()(*shape)
    state = {"max_depth": view.max_depth, "node_count": view.node_count}
    tree.__setstate__({**state, "nodes": nodes, "values": np.array(view.value, order="C")})
    return tree


def splits_on_levels(tree: Any) -> Array:
    """Flag the (nodes,) of scikit-learn's ``Tree`` that split on levels."""
    return getattr(tree, "split_kind", np.zeros(tree.node_count)) > 0


def left_codes_of(tree: Any, node: Array, code: Array) -> Array:
    """Flag which of (n,) codes go left at the (n,) splits on levels of scikit-learn's ``Tree``."""
    words = tree._left_cat_bitset
    code = code.astype(np.uint32)
    in_set = words[node, code % N_CODES // 32] >> code % 32
    # A random split keeps only a seed, for Chris Wellons's hash "lowbias32".
    hashed = words[node, 0] ^ code
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B), (16, 1):
        hashed = (hashed ^ hashed >> shift) * np.uint32(factor)
    return np.where(tree.split_kind[node] == 1, in_set, hashed) & 1 == 1


def set_columns(
    theirs: Any, categories: list[Array | None] | None, *, encodes: bool, handle_unknown: str
) -> None:
    """Tell a tree or forest of scikit-learn 1.10 or later the sorted levels of its columns.

    An unseen level gets the last code. A forest `encodes` the rows for its trees.
    """
    if "categorical_features" not in theirs.get_params():
        return
    theirs.is_categorical_ = theirs._categorical_encoder = None
    theirs._preprocessor = theirs._categorical_counts = None
    if categories is None:
        return
    theirs.is_categorical_ = np.array([levels is not None for levels in categories])
    theirs.categorical_features = theirs.is_categorical_.copy()
    theirs._categorical_counts = np.array(
        [-1 if each is None else len(each) for each in categories]
    )
    if encodes:
        n_rows = theirs._categorical_counts.max()
        frame = pd.concat([_example_column(each, n_rows) for each in categories], axis=1)
        names = getattr(theirs, "feature_names_in_", None)
        theirs._preprocess_X(
            frame.to_numpy(object) if names is None else frame.set_axis(names, axis=1), reset=True
        )
        theirs._categorical_encoder.unknown_value = N_CODES - 1
        if handle_unknown == "error":
            theirs._categorical_encoder.handle_unknown = "error"


def _example_column(levels: Array | None, n_rows: int) -> pd.Series:
    """Return every level, and a last NaN that keeps missing cells apart from unseen levels."""
    cells = np.append(np.resize(np.zeros(1) if levels is None else levels, n_rows), np.nan)
    return pd.Series(cells, dtype=object if isinstance(cells[0], str) else np.float64)


def their_categories(model: Any) -> list[Array | None] | None:
    """Return the levels of each column of one of scikit-learn's trees or forests, if it has any."""
    if getattr(model, "_categorical_encoder", None) is None:
        return None
    found = iter(model._categorical_encoder.categories_)
    counts = model._categorical_counts
    return [None if count < 0 else next(found)[:count].astype(object) for count in counts]


def their_unseen_code(model: Any) -> float:
    """Return the code that such a model gives an unseen level: NaN, unless `set_columns` set it."""
    return float(getattr(getattr(model, "_categorical_encoder", None), "unknown_value", np.nan))


def set_sampler(forest: Any, sampler: RowSampler) -> None:
    """Give one of scikit-learn's forests what its ``estimators_samples_`` needs."""
    forest._n_samples, forest._sample_weight = sampler.n_rows, sampler.weight
    # Theirs cannot draw groups again. With no draws, it lists no wrong rows.
    draws_groups = sampler.groups is not None and sampler.n_draws
    forest._n_samples_bootstrap = 0 if draws_groups else sampler.n_draws


def their_sampler(forest: Any) -> RowSampler:
    """Return how one of scikit-learn's forests drew its rows."""
    n_draws, weight = forest._n_samples_bootstrap, forest._sample_weight
    weight = None if weight is None else np.array(weight, dtype=np.float64)
    return RowSampler(int(forest._n_samples), int(n_draws) if n_draws else None, weight)


def knowing_classes(scorer: Any, classes: Array) -> Any:
    """Return a scorer that knows all classes, even if a fold lacks one. The last is positive."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    known = {"labels": classes} | ({"pos_label": classes[-1]} if len(classes) == 2 else {})
    taken = signature(scorer._score_func).parameters
    scorer = copy(scorer)
    scorer._kwargs = {name: known[name] for name in known if name in taken} | scorer._kwargs
    return scorer


def metadata_of_rows(X: Matrix, metadata: dict[str, Any], rows: Array) -> dict[str, Any]:
    """Return the metadata of (n,) rows. What has no entry for each row of X stays whole."""
    from sklearn.utils.validation import _check_method_params

    return _check_method_params(X, metadata, rows)


def storing_name(kind: type, attribute: str) -> str:
    """Return where one of their classes keeps an attribute: behind a property, if deprecated."""
    return f"_{attribute}" if attribute in ("C_", "Cs_") and hasattr(kind, attribute) else attribute
