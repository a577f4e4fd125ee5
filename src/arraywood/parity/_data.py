"""The data of a cross-check, both as the estimators take it and as numbers; and a fit to it."""

from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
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

    def fit(self, estimator: Any) -> "Fit":
        """Fit an estimator of either library on the training rows."""
        given = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        if self.groups is not None and has_fit_parameter(estimator, "groups"):
            given["groups"] = self.groups
        start = perf_counter()
        estimator.fit(self.X_train, self.y, **given)
        return Fit(estimator, self, perf_counter() - start)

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
    def range(self) -> Array | float:
        """The (outputs,) range of numbers, too wide for rounding to fill; or a probability's."""
        if not self.is_regression:
            return 1.0
        size = np.abs(self.target).max(axis=1)
        return np.maximum(np.ptp(self.target, axis=1), 1e-4 * size + 1e-300)

    def weight(self, class_weight: Any = None, *, balance_rows: bool = False) -> Array:
        """Return the (rows,) product of the sample weights and `class_weight`."""
        weight = row_weights(
            None if self.sample_weight is None else np.asarray(self.sample_weight, np.float64),
            class_weight,
            *((None, None) if self.is_regression else self.labels),
            balance_rows=balance_rows,
        )
        return np.ones(self.train.shape[0]) if weight is None else weight


@dataclass(eq=False)
class Fit:
    """A fitted model of either library, and what it says of the test rows."""

    model: Any
    data: Data
    seconds: float = np.nan

    @cached_property
    def predicted(self) -> Array:
        """The (test rows, outputs) predictions."""
        with in_fixed_order():
            predicted = np.asarray(self.model.predict(self.data.X_test))
        return predicted.reshape(len(predicted), -1)

    @cached_property
    def outcomes(self) -> Array:
        """The (test rows, stacked classes or outputs) probabilities, or predicted numbers."""
        if self.data.is_regression:
            return self.predicted
        with in_fixed_order():
            proba = self.model.predict_proba(self.data.X_test)
        return np.hstack(proba) if isinstance(proba, list) else proba

    def gaps(self, outcomes: Array) -> Array:
        """Return the (test rows,) largest distance from other `outcomes`, by their range."""
        return (np.abs(self.outcomes - outcomes) / self.data.range).max(axis=1)

    def differs_from(self, other: "Fit") -> Array:
        """Flag the (test rows,) whose predictions differ by more than rounding."""
        if self.data.is_regression:
            return self.gaps(other.outcomes) > 1e-9
        return (self.predicted != other.predicted).any(axis=1)

    def predicts_its_best(self) -> bool:
        """Whether each predicted class is a most probable one."""
        if self.data.is_regression:
            return True
        proba = np.hsplit(self.outcomes, np.cumsum(self.data.widths[:-1], dtype=int))
        outputs = zip(self.data.labels.classes, self.predicted.T, proba, strict=True)
        return all(
            ((shares * (label[:, None] == classes)).sum(axis=1) >= shares.max(axis=1) - 1e-6).all()
            for classes, label, shares in outputs
        )


def _numbers(X: Any) -> Matrix:
    return check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
