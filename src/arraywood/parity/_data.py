"""The data of a cross-check, both as the estimators take it and as numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import joblib
import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import has_fit_parameter

from arraywood._columns.targets import Labels, encode_labels, numeric_targets, row_weights
from arraywood._utils.arrays import Array, Matrix


def in_fixed_order() -> Any:
    """Return a context in which scikit-learn's forests add their trees up in a repeatable order."""
    return joblib.parallel_config(backend="sequential")


@dataclass(eq=False)
class Data:
    """Training and test rows, after any pipeline steps."""

    X_train: Any
    y: Any
    sample_weight: Any
    X_test: Any
    is_regression: bool = False
    groups: Any = None

    def fit(self, estimator: Any) -> Any:
        """Fit an estimator on the training rows, and return it."""
        given = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        if self.groups is not None and has_fit_parameter(estimator, "groups"):
            given["groups"] = self.groups
        estimator.fit(self.X_train, self.y, **given)
        return estimator

    def predict(self, estimator: Any) -> Array:
        """Return the (test rows, outputs) predictions."""
        with in_fixed_order():
            predicted = np.asarray(estimator.predict(self.X_test))
        return predicted.reshape(len(predicted), -1)

    def differing_rows(self, one: Any, other: Any) -> Array:
        """Return the (n,) test rows on which two fitted estimators disagree."""
        return self.differ(self.predict(one), self.predict(other)).nonzero()[0]

    def differ(self, one: Array, other: Array) -> Array:
        """Flag the rows in which two (rows, outputs) predictions differ by more than rounding."""
        if self.is_regression:
            return (np.abs(one - other) > 1e-9 * self._range).any(axis=1)
        return (one != other).any(axis=1)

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
        return encode_labels(np.asarray(self.y), len(self.y))

    @cached_property
    def target(self) -> Array:
        """The (outputs, rows) class indices or numbers."""
        if not self.is_regression:
            return self.labels.codes
        return numeric_targets(np.asarray(self.y), len(self.y), are_counts=False)

    @property
    def widths(self) -> tuple[int, ...]:
        """Each output's number of classes, or 1 for numbers."""
        return (1,) * len(self.target) if self.is_regression else self.labels.n_classes

    @cached_property
    def _range(self) -> Array:
        """The (outputs,) range of a numeric target; never so small that rounding would fill it."""
        return np.maximum(
            np.ptp(self.target, axis=1), 1e-4 * np.abs(self.target).max(axis=1) + 1e-300
        )

    def on_unit_scale(self, values: Array) -> Array:
        """Scale a regressor's (rows, outputs) predictions to vary by up to 1, as shares do."""
        return values / self._range if self.is_regression else values

    def weight(self, class_weight: Any, *, balance_by_weight: bool) -> Array:
        """Return the (rows,) product of the sample weights and `class_weight`."""
        weight = row_weights(
            None if self.sample_weight is None else np.asarray(self.sample_weight, np.float64),
            class_weight,
            *((None, None) if self.is_regression else self.labels),
            balance_rows=not balance_by_weight,
        )
        return np.ones(self.train.shape[0]) if weight is None else weight

    def outcomes(self, estimator: Any) -> list[Array]:
        """Return each output's (test rows, classes) probabilities; or scaled predictions."""
        if self.is_regression:
            return [self.on_unit_scale(self.predict(estimator))]
        with in_fixed_order():
            proba = estimator.predict_proba(self.X_test)
        return proba if isinstance(proba, list) else [proba]

    def gaps(self, one: Any, other: Any) -> Array:
        """Return the (test rows,) largest difference between two models' `outcomes`."""
        return np.abs(np.hstack(self.outcomes(one)) - np.hstack(self.outcomes(other))).max(axis=1)

    def outcome_faults(
        self, estimator: Any, expected: list[Array], source: str, tolerance: float
    ) -> list[str]:
        """Describe, in a list of at most one, how a model's `outcomes` depart from `expected`."""
        gap = np.abs(np.hstack(self.outcomes(estimator)) - np.hstack(expected)).max()
        method = "predict" if self.is_regression else "predict_proba"
        size = f"{gap:.3g}" + " of the target's range" * self.is_regression
        return (
            [] if gap <= tolerance else [f"Our {method} is up to {size} from what {source} give."]
        )

    def predicts_its_best(self, estimator: Any, proba: list[Array] | None = None) -> Array:
        """Flag the (test rows,) where the predicted class is a most probable one."""
        if self.is_regression:
            return np.ones(self.test.shape[0], dtype=bool)
        proba = self.outcomes(estimator) if proba is None else proba
        outputs = zip(self.labels.classes, self.predict(estimator).T, proba, strict=True)
        agrees = [
            (shares * (predicted[:, None] == classes)).sum(axis=1) >= shares.max(axis=1) - 1e-6
            for classes, predicted, shares in outputs
        ]
        return np.all(agrees, axis=0)


def _numbers(X: Any) -> Matrix:
    return check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
