"""What every lone tree shares: its parameters, fitting, and reading its nodes."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metadata_routing import UNUSED

from arraywood._arrays import Array, Matrix
from arraywood._base import all_or_nothing
from arraywood._cart import RowSampler, grow_batch, leaf_blocks, pruning_path
from arraywood._inputs.features import training_matrix
from arraywood._inputs.targets import target_array
from arraywood._inputs.weights import row_weights
from arraywood.tree._base import TreeBased
from arraywood.tree._model import TreeModel
from arraywood.tree._parameters import with_parameters
from arraywood.tree._rules import (
    feature_count,
    plan_training,
    read_ordered_categories,
    repeat_counts,
)
from arraywood.tree._twin import tree_twin
from arraywood.tree._view import TreeView


@with_parameters()
class LoneTree(TreeBased):
    """Base of the four trees."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    _attributes = """
        max_features_ : int
        tree_ : TreeView
            The nodes, in scikit-learn's layout.
    """

    criterion: str = "gini"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: Any = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    class_weight: Any = None
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    categorical_split: str = "guarded"
    handle_unknown: str = "ignore"

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Dense input may have missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative. Rows of zero weight are left out.
        check_input : bool, default=True
            Has no effect, here or in other methods: input is always checked.

        Returns
        -------
        self
        """
        y = target_array(y, self)
        X = training_matrix(self, X)
        target, classes = self._read_target(y, X.shape[0])
        read_ordered_categories(self, X, target, sample_weight)
        X, target, sample_weight, repeats = repeat_counts(self, X, target, sample_weight)
        n_rows, n_features = X.shape
        self._set_outputs(len(target.y), classes)
        weight = row_weights(
            X, sample_weight, self.class_weight, classes, target.y, balance_rows=True
        )
        self.max_features_ = feature_count(self.max_features, n_features)
        draw: Any = "all" if self.max_features_ >= n_features else "node"
        training = plan_training(self, X, target, RowSampler(n_rows, None, weight), draw)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        trees = grow_batch(training, np.array([seed]))
        self._model = TreeModel(
            trees, self.max_leaf_nodes is not None, hiding=training.hiding, repeats=repeats
        )
        return self

    @property
    def _cuts_at_random(self) -> bool:
        return self.splitter == "random"

    def _look_up(self, table: Array, X: Any) -> Array:
        """Return each row's element of an array with one for each entry of the leaf table."""
        X = self._checked(X)
        result = np.empty((X.shape[0], *table.shape[1:]), dtype=table.dtype)
        for rows, _, leaf in leaf_blocks(self._model.trees, X):
            result[rows] = table.take(self._model.table.entry.take(leaf[0]), axis=0)
        return result

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Return the number, in `tree_`, of each row's leaf.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.tree_.apply(self._checked(X))

    def decision_path(self, X: Any, check_input: bool = True) -> Matrix:
        """Return the nodes that each row passes.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
        """
        return self.tree_.decision_path(self._checked(X))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree, and list the values of `ccp_alpha` at which it shrinks.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        Bunch
            ``ccp_alphas``, ascending, and the total ``impurities`` of the leaves after each.
        """
        model = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._model
        alphas, impurities = pruning_path(model.trees)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def get_depth(self) -> int:
        """Return the largest number of splits on a path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @property
    def tree_(self) -> TreeView:
        """The nodes, in scikit-learn's layout."""
        model = self._fitted()
        if model.shown is None:
            model.shown = TreeView(model, self.n_features_in_)
        return model.shown

    def to_sklearn(self) -> Any:
        """Return this tree as scikit-learn's fitted class of the same name.

        It gives the same predictions on float32 input.

        Raises
        ------
        ValueError
            For date columns; and for levels, before scikit-learn 1.10 or above 254 in a column.
        """
        return tree_twin(self)
