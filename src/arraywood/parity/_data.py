"""The data of a cross-check, both as the estimators take it and as numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_array

from arraywood._arrays import Array, Matrix
from arraywood._inputs.labels import Labels, encode_labels
from arraywood._inputs.weights import row_weights


@dataclass(eq=False)
class Data:
    """Training and test rows, after any pipeline steps."""

    X_train: Any
    y: Any
    sample_weight: Any
    X_test: Any

    def fit(self, estimator: Any) -> Any:
        """Fit an estimator on the training rows, and return it."""
        weight = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        estimator.fit(self.X_train, self.y, **weight)
        return estimator

    def predict(self, estimator: Any) -> Array:
        """Return the (test rows, outputs) predictions."""
        predicted = np.asarray(estimator.predict(self.X_test))
        return predicted.reshape(len(predicted), -1)

    def differing_rows(self, one: Any, other: Any) -> Array:
        """Return the (n,) test rows on which two fitted estimators disagree."""
        return (self.predict(one) != self.predict(other)).any(axis=1).nonzero()[0]

    @cached_property
    def train(self) -> Matrix:
        """The (rows, features) training matrix in float64."""
        return _numbers(self.X_train)

    @cached_property
    def test(self) -> Matrix:
        """The (test rows, features) matrix in float64."""
        return _numbers(self.X_test)

    @cached_property
    def labels(self) -> Labels:
        """The encoded training labels."""
        return encode_labels(np.asarray(self.y), self.train.shape[0])

    def weight(self, class_weight: Any, *, balance_by_weight: bool) -> Array:
        """Return the (rows,) product of the sample weights and `class_weight`."""
        weight = row_weights(
            self.train,
            self.sample_weight,
            class_weight,
            *self.labels,
            balance_rows=not balance_by_weight,
        )
        return np.ones(self.train.shape[0]) if weight is None else weight

    def probabilities(self, estimator: Any) -> list[Array]:
        """Return the (test rows, classes) probabilities of each output."""
        proba = estimator.predict_proba(self.X_test)
        return proba if isinstance(proba, list) else [proba]

    def probability_faults(self, estimator: Any, expected: list[Array], source: str) -> list[str]:
        """Describe, in a list of at most one, how ``predict_proba`` departs from `expected`."""
        gap = np.abs(np.hstack(self.probabilities(estimator)) - np.hstack(expected)).max()
        name = f"{type(estimator).__module__.partition('.')[0]}'s predict_proba"
        # The margin is for scikit-learn's arithmetic in float32.
        return [] if gap <= 1e-3 else [f"{name} is up to {gap:.3g} from what {source} give."]

    def predicts_its_best(self, estimator: Any, proba: list[Array] | None = None) -> Array:
        """Flag the (test rows,) where the predicted class is a most probable one."""
        proba = self.probabilities(estimator) if proba is None else proba
        outputs = zip(self.labels.classes, self.predict(estimator).T, proba, strict=True)
        agrees = [
            (shares * (predicted[:, None] == classes)).sum(axis=1) >= shares.max(axis=1) - 1e-6
            for classes, predicted, shares in outputs
        ]
        return np.all(agrees, axis=0)


def _numbers(X: Any) -> Matrix:
    return check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
