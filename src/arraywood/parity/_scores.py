"""Scoring models side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score

from arraywood._utils.arrays import Array
from arraywood.parity._data import in_fixed_order

#: The headings of the scores. The first is the one that the training rows get too.
CLASS_SCORES = {"accuracy": "accuracy", "log_loss": "log loss", "auc": "AUC"}
NUMBER_SCORES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE"}


def compare_models(
    models: Mapping[str, BaseEstimator], X_train: Any, y_train: Any, X_test: Any, y_test: Any
) -> pd.DataFrame:
    """Fit a clone of each model, and tabulate its accuracy, or for regressors its R².

    Parameters
    ----------
    models : mapping of str to estimator
        Ours, scikit-learn's, or pipelines. They are not changed.
    X_train, y_train, X_test, y_test : array-like

    Returns
    -------
    DataFrame
        ``train_accuracy`` and ``test_accuracy``, or ``train_r2`` and ``test_r2``, indexed by name
        in the order given.
    """
    kinds = set(map(is_regressor, models.values()))
    if len(kinds) > 1:
        raise ValueError("models mixes classifiers and regressors, whose scores do not compare.")
    name, score = ("r2", r2_score) if True in kinds else ("accuracy", accuracy_score)
    scores = []
    for model in models.values():
        fitted = clone(model).fit(X_train, y_train)
        parts = (X_train, y_train), (X_test, y_test)
        scores.append([score(y, fitted.predict(X)) for X, y in parts])
    index = pd.Index(list(models), name="model")
    return pd.DataFrame(scores, index, [f"train_{name}", f"test_{name}"])


def scores(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float | None]:
    """Return `CLASS_SCORES` or `NUMBER_SCORES`; None for one that these rows cannot give."""
    with in_fixed_order():
        truth, predicted = y.to_numpy(), model.predict(X)
        proba = model.predict_proba(X) if is_classifier(model) else None
    if proba is None:
        return {
            "r2": float(metrics.r2_score(truth, predicted)),
            "rmse": float(metrics.root_mean_squared_error(truth, predicted)),
            "mae": float(metrics.mean_absolute_error(truth, predicted)),
        }
    is_own = truth[:, None] == model.classes_
    # A true class of probability 0, as in a pure leaf, costs as much as in scikit-learn's log_loss.
    own_proba = np.maximum((proba * is_own).sum(axis=1), np.finfo(np.float64).eps)
    return {
        "accuracy": float(np.mean(predicted == truth)),
        "log_loss": float(-np.log(own_proba).mean() + 0.0),
        "auc": _mean_auc(is_own, proba),
    }


def _mean_auc(is_own: Array, proba: Array) -> float | None:
    """Return the mean AUC of each class against the rest, from two (rows, classes) arrays."""
    scored = np.flatnonzero(is_own.any(axis=0) & ~is_own.all(axis=0))
    areas = [metrics.roc_auc_score(is_own[:, each], proba[:, each]) for each in scored]
    return float(np.mean(areas)) if areas else None
