"""The four lone trees."""

from typing import Any, ClassVar

import sklearn.tree
from sklearn.utils.metadata_routing import UNUSED

from arraywood._arrays import Array
from arraywood.tree._lone import LoneTree
from arraywood.tree._parameters import with_parameters
from arraywood.tree._targets import PredictsClasses, PredictsNumbers


@with_parameters("arraywood.tree")
class DecisionTreeClassifier(PredictsClasses, LoneTree):
    """An exact CART classifier with the interface of scikit-learn's.

    Thresholds lie midway between neighbouring values, at the input's own precision. Among
    equally good splits the first column wins, then the lowest threshold, so a tree that scans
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
    _their_class = sklearn.tree.DecisionTreeClassifier

    tie_break: str = "lowest"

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
        return self._look_up(self._labels_of(self._fitted().table.choices), X)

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
        return self._by_output(self._look_up(self._fitted().table.predictions, X))


@with_parameters("arraywood.tree")
class DecisionTreeRegressor(PredictsNumbers, LoneTree):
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
    _their_class = sklearn.tree.DecisionTreeRegressor

    criterion: str = "squared_error"
    class_weight: ClassVar[None] = None  # type: ignore[misc]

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
        return self._by_output(self._look_up(self._fitted().table.predictions, X))


@with_parameters("arraywood.tree")
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A `DecisionTreeClassifier` with random cuts in a few drawn features, for use in ensembles.

    {sections}
    """

    _their_class = sklearn.tree.ExtraTreeClassifier

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@with_parameters("arraywood.tree")
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A `DecisionTreeRegressor` with random cuts, for use in ensembles.

    {sections}
    """

    _their_class = sklearn.tree.ExtraTreeRegressor

    splitter: str = "random"
    max_features: float | str | None = 1.0


# scikit-learn's plot_tree, export_text and partial_dependence ask for an instance of their class.
sklearn.tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
sklearn.tree.DecisionTreeRegressor.register(DecisionTreeRegressor)
