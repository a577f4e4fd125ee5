"""One way to score any classifier."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.metrics import accuracy_score


def compare_models(
    models: Mapping[str, Any], X_train: Any, y_train: Any, X_test: Any, y_test: Any
) -> pd.DataFrame:
    """Fit a clone of each model, and tabulate its accuracy.

    Parameters
    ----------
    models : mapping of str to estimator
        Ours, scikit-learn's, or pipelines. They are not changed.
    X_train, y_train, X_test, y_test : array-like

    Returns
    -------
    DataFrame
        ``train_accuracy`` and ``test_accuracy``, indexed by name in the order given.
    """
    scores = []
    for model in models.values():
        fitted = clone(model).fit(X_train, y_train)
        parts = (X_train, y_train), (X_test, y_test)
        scores.append([accuracy_score(y, fitted.predict(X)) for X, y in parts])
    index = pd.Index(list(models), name="model")
    return pd.DataFrame(scores, index, ["train_accuracy", "test_accuracy"])
