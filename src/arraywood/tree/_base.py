"""What a lone tree and a forest share once they are fitted."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from arraywood._arrays import Array, Matrix
from arraywood._base import Classifier
from arraywood._cart.columns import Columns
from arraywood._cart.criteria import CRITERIA, output_slices
from arraywood._cart.dense import rank_dense
from arraywood._cart.explaining import path_contributions
from arraywood._cart.sparse import rank_sparse
from arraywood._inputs.encoding import Encoding
from arraywood._inputs.features import prediction_matrix
from arraywood._inputs.labels import Labels
from arraywood.tree._model import TreeModel
from arraywood.tree._parameters import unordered_columns


class Contributions(NamedTuple):
    """A prediction taken apart: ``baseline + contributions.sum(axis=1)`` is ``predict_proba``.

    With several outputs, each field is a list with one array for each output.

    Attributes
    ----------
    baseline : ndarray of shape (n_classes,)
        The class shares of the training rows.
    contributions : ndarray of shape (n_samples, n_features, n_classes)
    """

    baseline: Any
    contributions: Any


class TreeBasedClassifier(MultiOutputMixin, Classifier):
    """Base of `DecisionTreeClassifier` and `RandomForestClassifier`."""

    _family = "trees"
    _packed_attributes: ClassVar[tuple[str, ...]] = ("_model", "_encoding")
    _encoding: Encoding | None
    feature_kinds_: list[str] | None
    _model: TreeModel
    n_features_in_: int
    categories_: list[Array | None] | None
    is_categorical_: Array | None

    def predict_proba(self, X: Any) -> Any:
        """Return the class probabilities of each row."""
        raise NotImplementedError

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
            Minus infinity where the probability is exactly 0.
        """
        proba = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(proba) if self.n_outputs_ == 1 else [np.log(each) for each in proba]

    def predict_contributions(self, X: Any) -> Contributions:
        """Split each predicted probability into a baseline and a part for each feature.

        Every split on a row's path changes the class shares, and that change goes to the
        split's feature. These are not Shapley values: they depend on the order of the splits.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        baseline : ndarray of shape (n_classes,)
        contributions : ndarray of shape (n_samples, n_features, n_classes)
            ``baseline + contributions.sum(axis=1)`` equals `predict_proba`. With several
            outputs both are lists.
        """
        X = self._checked(X)
        return Contributions(*map(self._by_output, path_contributions(self._fitted().trees, X)))

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the impurity that the splits remove, of shape (n_features,)."""
        model = self._fitted()
        return model.trees.importances(CRITERIA[model.criterion], self.n_features_in_)

    def _fitted(self) -> TreeModel:
        """Return the fitted model, or raise NotFittedError."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _checked(self, X: Any) -> Matrix:
        self._fitted()
        return prediction_matrix(self, X)

    def _ranked(self, X: Matrix) -> Columns:
        return rank_sparse(X) if sparse.issparse(X) else rank_dense(X, unordered_columns(self))

    def _set_classes(self, labels: Labels) -> None:
        self.n_outputs_ = len(labels.classes)
        single = self.n_outputs_ == 1
        self.classes_: Any = labels.classes[0] if single else labels.classes
        self.n_classes_: Any = labels.n_classes[0] if single else np.array(labels.n_classes)

    def _class_lists(self) -> list[Array]:
        """Return the classes of each output."""
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _by_output(self, stacked: Array) -> Any:
        """Split a (..., stacked classes) array into a list, if there are several outputs."""
        if self.n_outputs_ == 1:
            return stacked
        return [stacked[..., classes] for classes in output_slices(self._model.trees.n_classes)]

    def _labels_of(self, choice: Array) -> Array:
        """Turn (outputs, rows) class indices into what ``predict`` returns."""
        if self.n_outputs_ == 1:
            return self.classes_.take(choice[0])
        return np.stack(list(map(np.take, self.classes_, choice)), axis=1)

    def _pack(self) -> dict[str, Any]:
        return self._fitted().pack() if self.__sklearn_is_fitted__() else {}

    def _unpack(self, packed: dict[str, Any]) -> None:
        n_levels = np.broadcast_to(-1, self.n_features_in_)
        kinds = self.feature_kinds_
        self._encoding = None if kinds is None else Encoding(kinds, self.categories_)
        if self.categories_ is not None:
            sizes = [0 if levels is None else len(levels) for levels in self.categories_]
            n_levels = np.where(np.array(kinds) == "levels", sizes, -1)
        self._model = TreeModel.unpack(packed, tuple(map(len, self._class_lists())), n_levels)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = True
        return tags
