"""What every lone tree and every forest shares."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from arraywood._arrays import Array, Matrix
from arraywood._base import Contributions, Estimator, check_method
from arraywood._cart import (
    LeafTable,
    Target,
    importances,
    path_contributions,
    shapley_values,
    stored_array,
)
from arraywood._inputs.encoding import Encoding
from arraywood._inputs.features import prediction_matrix
from arraywood._onnx import trees_graph
from arraywood.tree._model import TreeModel
from arraywood.tree._parameters import TREE_PARAMETERS, Parameter


class TreeBased(MultiOutputMixin, Estimator):
    """Base of all trees and forests. `tree._targets` says what they predict."""

    _family = "trees"
    _packed_attributes: ClassVar[tuple[str, ...]] = ("_model", "_encoding")
    _parameters: ClassVar[dict[str, Parameter]] = TREE_PARAMETERS
    _attributes = """
        n_outputs_, n_features_in_ : int
        feature_names_in_ : ndarray of shape (n_features,)
            Only when X has column names that are all strings.
        feature_kinds_ : list of str, or None if all columns are numbers
            "number", "levels", "ordered", "date", "zoned date", "duration" or "time of day".
        is_categorical_ : ndarray of shape (n_features,) or None
        categories_ : list or None
            The levels of each categorical column, and None for each other column.
        feature_importances_ : ndarray of shape (n_features,)
    """
    #: scikit-learn's class of the same name.
    _their_class: ClassVar[type]
    #: The criteria that suit the target.
    _criteria: ClassVar[tuple[str, ...]]

    _model: TreeModel
    _encoding: Encoding | None
    n_features_in_: int
    n_outputs_: int
    feature_kinds_: list[str] | None
    categories_: list[Array | None] | None
    is_categorical_: Array | None

    @abstractmethod
    def _read_target(self, y: Array, n_rows: int) -> tuple[Target, list[Array] | None]:
        """Check and encode a target. Also return each output's classes, if it has any."""

    @abstractmethod
    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        """Set the attributes that describe the target."""

    @abstractmethod
    def _class_lists(self) -> list[Array] | None:
        """Return the classes of each output, if there are any."""

    @abstractmethod
    def _by_output(self, stacked: Array) -> Any:
        """Shape a (..., stacked classes or outputs) array as users get it."""

    def predict_contributions(self, X: Any, method: str = "path") -> Contributions:
        """Split each prediction into a baseline and a part for each feature.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        method : {"path", "shapley"}, default="path"
            With "path", every split on a row's path changes the prediction, and that change goes
            to the split's feature; the parts depend on the order of the splits. "shapley" takes
            longer, and gives the exact path-dependent Shapley values, as shap's ``TreeExplainer``
            does.

        Returns
        -------
        baseline : ndarray of shape (n_classes,), or float
        contributions : ndarray of shape (n_samples, n_features[, n_classes])
            ``baseline + contributions.sum(axis=1)`` equals `predict_proba`, or a regressor's
            `predict`. With several outputs a classifier gives lists, and a regressor one more axis.
        """
        check_method(method)
        X = self._checked(X)
        explain = shapley_values if method == "shapley" else path_contributions
        return Contributions(*map(self._by_output, explain(self._model.trees, X)))

    def to_onnx(self) -> Any:
        """Return this model as an ONNX graph. Needs the ``onnx`` extra.

        Returns
        -------
        onnx.ModelProto
            A model of numbers alone has the float64 input ``X``. Any other has an input of shape
            (rows,) for each column, under its name. The outputs are ``label`` and
            ``probabilities``, or a regressor's ``prediction``.

        Raises
        ------
        ValueError
            If ONNX cannot represent the model; the message says why.
        """
        self._fitted()
        return trees_graph(self, self._table(), is_forest=hasattr(self, "n_estimators"))

    def _table(self) -> LeafTable:
        """Return what each leaf adds to a row."""
        return self._model.table

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the impurity that the splits remove, of shape (n_features,)."""
        return importances(self._fitted().trees, self.n_features_in_)

    def _fitted(self) -> TreeModel:
        """Return the fitted model, or raise NotFittedError."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _checked(self, X: Any) -> Matrix:
        self._fitted()
        return prediction_matrix(self, X)

    def _pack(self) -> dict[str, Any]:
        return self._fitted().pack() if self.__sklearn_is_fitted__() else {}

    def _unpack(self, packed: dict[str, Any]) -> None:
        if packed["criterion"] not in self._criteria:
            raise ValueError("The stored trees are invalid: their criterion is unknown.")
        n_levels = np.broadcast_to(-1, self.n_features_in_)
        kinds = self.feature_kinds_
        self._encoding = None if kinds is None else Encoding(kinds, self.categories_)
        if self.categories_ is not None:
            sizes = [0 if levels is None else len(levels) for levels in self.categories_]
            n_levels = np.where(np.array(kinds) == "levels", sizes, -1)
        classes = self._class_lists()
        if classes is None:
            stored_array(packed["trees"], "value", "f", (self.n_outputs_, None))
        widths = (1,) * self.n_outputs_ if classes is None else tuple(map(len, classes))
        self._model = TreeModel.unpack(packed, widths, n_levels)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
