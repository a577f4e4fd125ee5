"""Every use of scikit-learn's private API, so that a new release can break only this file."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import _fit_context as fit_context
from sklearn.tree._tree import NODE_DTYPE, Tree
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils._sparse import _align_api_if_sparse as preferred_sparse_type
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

from arraywood._arrays import Array

__all__ = [
    "Interval",
    "PartialDependenceHook",
    "RealNotInt",
    "StrOptions",
    "check_sample_weight",
    "compiled_tree",
    "fit_context",
    "has_callbacks",
    "preferred_sparse_type",
    "set_bootstrap_state",
    "set_numeric_columns",
    "start_callbacks",
    "validate_parameters",
]

#: Attributes that scikit-learn keeps on an estimator only while it is being fitted.
FIT_TIME_ATTRIBUTES = ("_callback_fit_ctx", "_skl_callbacks_to_teardown", "_parent_callback_ctx")


class PartialDependenceHook:
    """Gives a regressor the method that ``partial_dependence(method="recursion")`` calls."""

    def _partial_dependence(self, grid: Array, features: Array) -> Array:
        """Return the (points,) dependence on (points, n) values of (n,) features."""
        raise NotImplementedError

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Array:
        return self._partial_dependence(np.asarray(grid), np.asarray(target_features, np.intp))


def validate_parameters(estimator: Any) -> None:
    """Check an estimator's parameters against its ``_parameter_constraints``."""
    estimator._validate_params()


def has_callbacks(estimator: Any) -> bool:
    """Whether callbacks are set on `estimator`, or on a meta-estimator that is fitting it."""
    return hasattr(estimator, "_skl_callbacks") or hasattr(estimator, "_parent_callback_ctx")


def start_callbacks(estimator: Any, max_subtasks: int) -> Any:
    """Set up the callbacks of a fit, and return its root ``CallbackContext``."""
    return estimator._init_callback_context(max_subtasks=max_subtasks)


def compiled_tree(view: Any) -> Any:
    """Fill one of scikit-learn's own ``Tree`` objects from a `TreeView`."""
    nodes = np.zeros(view.node_count, dtype=NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = view.children_left, view.children_right
    for name in filter(partial(hasattr, view), NODE_DTYPE.names):
        nodes[name] = getattr(view, name)
    shape = [view.n_features, np.array(view.n_classes), view.n_outputs]
    if "split_kind" in NODE_DTYPE.names:
        # From scikit-learn 1.10: leaves are -1 and numeric splits 0, and no feature has levels.
        nodes["split_kind"] = np.where(view.children_left < 0, -1, 0)
        shape.append(np.full(view.n_features, -1, dtype=np.intp))
    tree = Tree(*shape)
    state = {"max_depth": view.max_depth, "node_count": view.node_count}
    tree.__setstate__({**state, "nodes": nodes, "values": np.array(view.value, order="C")})
    return tree


def set_numeric_columns(twin: Any) -> None:
    """Tell a tree or forest of scikit-learn 1.10 or later that it has no categorical columns."""
    if "categorical_features" in twin.get_params():
        twin.is_categorical_ = twin._categorical_encoder = None
        twin._preprocessor = twin._categorical_counts = None


def set_bootstrap_state(
    forest: Any, n_rows: int, n_draws: int | None, weight: Array | None
) -> None:
    """Give one of scikit-learn's forests what its ``estimators_samples_`` needs."""
    forest._n_samples, forest._n_samples_bootstrap, forest._sample_weight = n_rows, n_draws, weight
