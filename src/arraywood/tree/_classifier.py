"""The decision tree estimator."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.tree
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metadata_routing import UNUSED

from arraywood._arrays import Array, Matrix
from arraywood._base import all_or_nothing
from arraywood._cart.criteria import CRITERIA
from arraywood._cart.growing import grow
from arraywood._cart.pruning import pruning_path
from arraywood._cart.routing import leaf_blocks
from arraywood._conversion import fitted_twin, refuse_categories, unfitted_twin
from arraywood._inputs import weights
from arraywood._inputs.features import training_matrix
from arraywood._inputs.labels import encode_labels, target_array
from arraywood._sklearn_private import StrOptions, compiled_tree
from arraywood.tree._base import TreeBasedClassifier
from arraywood.tree._model import TreeModel
from arraywood.tree._parameters import TREE_CONSTRAINTS, feature_count, growth_rules
from arraywood.tree._view import TreeView


class DecisionTreeClassifier(TreeBasedClassifier):
    """An exact CART classifier with the interface of scikit-learn's.

    Thresholds lie midway between neighbouring values, at the input's own precision. Among
    equally good splits the first column wins, then the lowest threshold, so a tree that scans
    every feature does not depend on `random_state`.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity to reduce. The last two are the same.
    splitter : {"best", "random"}, default="best"
        Try every cut of each feature, or one cut drawn between its extremes.
    max_depth : int, default=None
        Most splits on a path.
    min_samples_split : int or float, default=2
        Fewest rows in a node that may split. A float is a fraction of the rows, rounded up.
    min_samples_leaf : int or float, default=1
        Fewest rows in a leaf. A float is a fraction of the rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        Least share of the total weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Features drawn for each node. Drawing goes on until one of them is not constant.
    random_state : int, RandomState or None, default=None
        Seeds the draws of `max_features` and of ``splitter="random"``.
    max_leaf_nodes : int, default=None
        Most leaves; the splits that gain most are made first.
    min_impurity_decrease : float, default=0.0
        Least decrease for a split, weighted by the node's share of the total weight.
    class_weight : dict, list of dict or "balanced", default=None
        Multiplies the sample weights. A list has one dict for each output.
    ccp_alpha : float, default=0.0
        Cost of a leaf in cost-complexity pruning.
    monotonic_cst : array-like of shape (n_features,), default=None
        1, -1 or 0: the second of two classes must rise, must fall, or is free.
    tie_break : {"lowest", "first_seen"}, default="lowest"
        A tied leaf predicts the first of `classes_`, or the tied label that comes first among
        its training rows.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        Columns to split into subsets of their levels: by default the categorical and text
        columns of a data frame, unless the text is all numbers or dates; or column names,
        indices, or a mask. An ordered category is cut in its order.
    categorical_split : {"guarded", "best"}, default="guarded"
        In a column of more than 8 levels, pool those with a single row and discount the gain
        that chance explains; or take the best subset as it is, which overfits such columns.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    n_classes_ : int, or ndarray of shape (n_outputs,)
    n_outputs_, n_features_in_, max_features_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X has column names that are all strings.
    feature_kinds_ : list of str, or None if all columns are numbers
        "number", "levels", "ordered", "date", "zoned date", "duration" or "time of day".
    is_categorical_ : ndarray of shape (n_features,) or None
    categories_ : list or None
        The levels of each categorical column, and None for each other column.
    feature_importances_ : ndarray of shape (n_features,)
    tree_ : TreeView
        The nodes, in scikit-learn's layout.

    Examples
    --------
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["a", "a", "b", "b"])
    >>> tree.predict([[3], [7]]).tolist()
    ['a', 'b']
    """

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    _parameter_constraints: ClassVar = {
        **TREE_CONSTRAINTS,
        "splitter": [StrOptions({"best", "random"})],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        tie_break: str = "lowest",
        categorical_features: Any = "from_dtype",
        categorical_split: str = "guarded",
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.tie_break = tie_break
        self.categorical_features = categorical_features
        self.categorical_split = categorical_split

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
        n_rows, n_features = X.shape
        labels = encode_labels(y, n_rows)
        weight = weights.combined(
            weights.sample_weights(sample_weight, X),
            weights.class_weights(self.class_weight, labels),
        )
        self._set_classes(labels)
        self.max_features_ = feature_count(self.max_features, n_features)
        rules = growth_rules(
            self,
            X,
            weight,
            labels.n_classes,
            "all" if self.max_features_ >= n_features else "node",
            random_cuts=self.splitter == "random",
        )
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        row_weights = np.ones(n_rows, dtype=np.uint8) if weight is None else weight
        trees = grow(self._ranked(X), labels.codes, row_weights[None], np.array([seed]), rules)
        self._model = TreeModel(trees, self.criterion, self.max_leaf_nodes is not None)
        return self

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
        return self._look_up(self._labels_of(self._fitted().ballots.choice), X)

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
        return self._by_output(self._look_up(self._fitted().ballots.shares, X))

    def _look_up(self, table: Array, X: Any) -> Array:
        """Return each row's entry of a table that has one entry for each line of the ballots."""
        X = self._checked(X)
        result = np.empty((X.shape[0], *table.shape[1:]), dtype=table.dtype)
        for rows, _, leaf in leaf_blocks(self._model.trees, X):
            result[rows] = table.take(self._model.ballots.line.take(leaf[0]), axis=0)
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
        alphas, impurities = pruning_path(model.trees, CRITERIA[model.criterion])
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
        if "tree_" not in model.views:
            model.views["tree_"] = TreeView(model, self.n_features_in_)
        return model.views["tree_"]

    def to_sklearn(self) -> Any:
        """Return this tree as a fitted ``sklearn.tree.DecisionTreeClassifier``.

        It gives the same probabilities on float32 input.

        Raises
        ------
        ValueError
            If the tree was fitted on categorical columns.
        """
        view = self.tree_
        refuse_categories(self)
        twin = fitted_twin(self, unfitted_twin(self, sklearn.tree.DecisionTreeClassifier))
        twin.tree_ = compiled_tree(view)
        return twin


# Pickles then name the public class.
DecisionTreeClassifier.__module__ = "arraywood.tree"
# scikit-learn's plot_tree and export_text ask for an instance of their own class.
sklearn.tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
