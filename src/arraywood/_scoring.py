"""One way to score any models side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.base import clone, is_regressor
from sklearn.metrics import accuracy_score, r2_score


def compare_models(
    models: Mapping[str, Any], X_train: Any, y_train: Any, X_test: Any, y_test: Any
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
