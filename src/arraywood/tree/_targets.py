"""What a tree or forest of classes, and one of numbers, does differently."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from arraywood._arrays import Array
from arraywood._cart import (
    CLASS_CRITERIA,
    NUMBER_CRITERIA,
    Classes,
    Numbers,
    Target,
    output_slices,
    partial_dependence,
)
from arraywood._inputs.labels import encode_labels
from arraywood._inputs.targets import numeric_targets
from arraywood._sklearn_private import PartialDependenceHook
from arraywood.tree._base import TreeBased
from arraywood.tree._parameters import choice

#: scikit-learn's second names for a criterion.
SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}


class PredictsClasses(ClassifierMixin, TreeBased):
    """Base of the classifiers."""

    _criteria = tuple(CLASS_CRITERIA)
    _parameters: ClassVar = {
        "criterion": choice(
            [*CLASS_CRITERIA, "log_loss"], "The impurity to reduce. 'log_loss' is entropy."
        )
    }
    _attributes = """
        classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        n_classes_ : int, or ndarray of shape (n_outputs,)
    """
    criterion: str

    @abstractmethod
    def predict_proba(self, X: Any) -> Any:
        """Return the class probabilities of each row."""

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

    def _read_target(self, y: Array, n_rows: int) -> tuple[Target, list[Array] | None]:
        labels = encode_labels(y, n_rows)
        criterion = SYNONYMS.get(self.criterion, self.criterion)
        return Classes(labels.codes, labels.n_classes, criterion), labels.classes

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        assert classes is not None
        self.n_outputs_ = n_outputs
        self.classes_: Any = classes[0] if n_outputs == 1 else classes
        self.n_classes_: Any = (
            len(classes[0]) if n_outputs == 1 else np.array(list(map(len, classes)))
        )

    def _class_lists(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _by_output(self, stacked: Array) -> Any:
        if self.n_outputs_ == 1:
            return stacked
        return [stacked[..., classes] for classes in output_slices(tuple(self.n_classes_))]

    def _labels_of(self, choice: Array) -> Array:
        """Turn (outputs, rows) class indices into what ``predict`` returns."""
        if self.n_outputs_ == 1:
            return self.classes_.take(choice[0])
        return np.stack(list(map(np.take, self.classes_, choice)), axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class PredictsNumbers(RegressorMixin, PartialDependenceHook, TreeBased):
    """Base of the regressors."""

    _criteria = tuple(NUMBER_CRITERIA)
    _parameters: ClassVar = {
        "criterion": choice(
            [*NUMBER_CRITERIA, "friedman_mse"],
            "The loss to reduce. Leaves predict their mean, or under 'absolute_error' their "
            "median. 'poisson' takes no negative targets. 'friedman_mse' is squared error.",
        )
    }
    criterion: str

    def _read_target(self, y: Array, n_rows: int) -> tuple[Target, list[Array] | None]:
        criterion = SYNONYMS.get(self.criterion, self.criterion)
        numbers = numeric_targets(y, n_rows, are_counts=criterion == "poisson")
        return Numbers(numbers, criterion), None

    def _set_outputs(self, n_outputs: int, classes: list[Array] | None) -> None:
        self.n_outputs_ = n_outputs

    def _class_lists(self) -> None:
        return None

    def _by_output(self, stacked: Array) -> Any:
        return stacked[..., 0][()] if self.n_outputs_ == 1 else stacked

    def _partial_dependence(self, grid: Array, features: Array) -> Array:
        trees = self._fitted().trees
        if self._encoding is not None:
            encode = self._encoding.encode_column
            columns = (pd.Series(list(values)) for values in grid.T)
            grid = np.column_stack(list(map(encode, features.tolist(), columns)))
        return partial_dependence(trees, grid.astype(np.float64), features)
