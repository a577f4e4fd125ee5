"""Decision trees, and ways to read them."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metadata_routing import UNUSED

from arraywood._cart.draws import RowSampler
from arraywood._cart.gains import pruning_path
from arraywood._cart.grow import grow_batch
from arraywood._cart.predict import decision_paths, leaves, look_up
from arraywood._columns.targets import row_weights, target_array
from arraywood._estimator.base import checks_parameters
from arraywood._estimator.parameters import choice, one_of, parameter, with_parameters
from arraywood._estimator.training import feature_count, plan_training, read_rows
from arraywood._estimator.trees import TreeClassifierMixin, TreeEstimator, TreeRegressorMixin
from arraywood._interop.to_sklearn import pass_for_sklearns, tree_to_sklearn
from arraywood._interop.tree_view import TreeView, preferred_sparse_type
from arraywood._models.trees import TreeModel, TreeSettings
from arraywood._utils.arrays import Array, Matrix
from arraywood.tree._export import export_graphviz, export_text, format_tree, tree_rules
from arraywood.tree._plot import plot_tree

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "export_graphviz",
    "export_text",
    "format_tree",
    "plot_tree",
    "tree_rules",
]


@with_parameters
class SingleTree(TreeEstimator):
    """Base of the four trees."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    _model_class = TreeModel
    _attributes = """
        max_features_ : int
            The number of features that `max_features` asks for.
    """

    splitter: str = choice(
        ["best", "random"], "Try every cut of each feature, or one cut drawn between its extremes."
    )

    @checks_parameters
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
        rows = read_rows(self, X, target_array(y, type(self).__name__), sample_weight)
        n_rows, n_features = rows.X.shape[0], rows.schema.n_columns
        weight = row_weights(
            rows.weight, self.class_weight, rows.classes, rows.target.y, balance_rows=True
        )
        max_features = feature_count(self.max_features, n_features)
        training = plan_training(
            self,
            rows,
            RowSampler(n_rows, None, weight),
            "all" if max_features >= n_features else "node",
            TreeSettings.of(self),
        )
        model = TreeModel(
            rows.schema,
            trees=grow_batch(training, np.array([self._seed()])),
            classes=rows.classes,
            best_first=self.max_leaf_nodes is not None,
            hiding=training.hiding,
            repeats=rows.repeats,
        )
        self._install(model, max_features_=max_features)
        return self

    def _seed(self) -> int:
        """Return `random_state` if it is a seed, or else draw one from it."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return check_random_state(self.random_state).randint(2**31 - 1)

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
        model = self._fitted()
        return model.node_numbers.take(leaves(model.trees, self._read(model, X))[0])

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
        model = self._fitted()
        passed = decision_paths(model.trees, self._read(model, X), model.node_numbers)
        return preferred_sparse_type(passed)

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
        model = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._fitted()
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
        return TreeView.of(self._fitted())

    def to_sklearn(self) -> Any:
        """Return this tree as scikit-learn's fitted class of the same name.

        It gives the same predictions, unless a split parts values that float32 takes for one.

        Raises
        ------
        ValueError
            For date columns; and for levels, before scikit-learn 1.10 or above 254 in a column.
        """
        return tree_to_sklearn(self, self._fitted())


@with_parameters
class DecisionTreeClassifier(TreeClassifierMixin, SingleTree):
    """An exact CART classifier with the interface of scikit-learn's.

    Thresholds lie midway between neighbouring values, and send a value the same way as its float32.
    Among equally good splits the first column wins, then the lowest threshold, so a tree that scans
    every feature does not depend on `random_state`.

    {sections}

    Examples
    --------
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["a", "a", "b", "b"])
    >>> tree.predict([[3], [7]]).tolist()
    ['a', 'b']
    """

    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    class_weight: Any = parameter(
        None,
        [dict, list, one_of("balanced"), None],
        "Multiplies the sample weights. A list has one dict for each output.",
    )

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Return the class of each row's leaf.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        model = self._fitted()
        labels = model.labels_of(model.trees.table.choices)
        return look_up(model.trees, labels, self._read(model, X))

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the weighted class shares of each row's leaf.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
        """
        model = self._fitted()
        shares = model.trees.table.predictions
        return model.by_output(look_up(model.trees, shares, self._read(model, X)))


@with_parameters
class DecisionTreeRegressor(TreeRegressorMixin, SingleTree):
    """An exact CART regressor with the interface of scikit-learn's.

    Ties are broken as in `DecisionTreeClassifier`. The splits do not depend on the target's
    units; nor, except under Poisson, on its offset.

    {sections}

    Examples
    --------
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [1, 2, 10, 11])
    >>> tree.predict([[3], [7]]).tolist()
    [1.5, 10.5]
    """

    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Return the value of each row's leaf.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        model = self._fitted()
        values = model.trees.table.predictions
        return model.by_output(look_up(model.trees, values, self._read(model, X)))


@with_parameters
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A `DecisionTreeClassifier` with random cuts in a few drawn features, for use in ensembles.

    {sections}
    """

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@with_parameters
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A `DecisionTreeRegressor` with random cuts, for use in ensembles.

    {sections}
    """

    splitter: str = "random"
    max_features: float | str | None = 1.0


pass_for_sklearns(DecisionTreeClassifier, DecisionTreeRegressor)
pass_for_sklearns(ExtraTreeClassifier, ExtraTreeRegressor)
