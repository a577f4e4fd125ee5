"""The table of standard errors of an unpenalised fit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from arraywood._arrays import dense
from arraywood._logistic import inference
from arraywood._names import feature_names
from arraywood.linear_model._problem import checked_matrix, checked_targets, penalty_of, pose


def coefficient_table(model: Any, X: Any, y: Any, sample_weight: Any, alpha: float) -> pd.DataFrame:
    """Build what `LogisticRegression.summary` returns, or refuse with the reason."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
    penalty = penalty_of(model)
    if penalty.ridge or penalty.lasso:
        raise ValueError("A penalised fit has no valid standard errors. Fit with C=np.inf.")
    if model.class_weight is not None:
        raise ValueError("Class weights are not counts of rows, so standard errors would be wrong.")
    coef = dense(model.coef_)
    if coef.size > inference.MAX_COEFFICIENTS:
        raise ValueError(f"summary is limited to {inference.MAX_COEFFICIENTS:,} coefficients.")
    X = checked_matrix(model, X, reset=False)
    labels, weight = checked_targets(model, X, y, sample_weight)
    if not np.array_equal(labels.classes[0], model.classes_):
        raise ValueError("X and y must be the training data, but y has other classes.")

    problem = pose(X, labels, weight, penalty, has_intercept=bool(model.fit_intercept))
    objective, W = problem.objective, problem.design.from_user(coef, model.intercept_)
    terms = feature_names(model) + ["intercept"] * bool(model.fit_intercept)
    if len(
        dependent := [each for each in inference.dependent_columns(objective) if each < X.shape[1]]
    ):
        raise ValueError(
            f"X is rank-deficient: {[terms[column] for column in dependent]} are constant or "
            "linearly dependent, so their coefficients are not determined. Drop one of them."
        )
    if model.separable_:
        raise ValueError("The classes are separable, so the coefficients have no finite estimate.")
    error, distance = inference.standard_errors(objective, problem.design, W, problem.total_weight)
    if not distance < 0.05:
        raise ValueError(
            "The coefficients are not the optimum for this data. Pass the X, y and sample_weight "
            "of the fit, and let it converge."
        )

    estimate = np.column_stack([coef, model.intercept_])[:, : len(terms)].astype(np.float64)
    order = np.roll(np.arange(len(terms)), int(model.fit_intercept))
    index = pd.Index(np.array(terms, dtype=object)[order], name="term")
    if len(estimate) > 1:
        estimate = estimate[1:] - estimate[0]
        index = pd.MultiIndex.from_product([model.classes_[1:], index], names=["class", "term"])
    estimate, error = estimate[:, order].ravel(), error[:, order].ravel()
    reach = -ndtri(alpha / 2) * error
    with np.errstate(over="ignore"):
        odds_ratio = np.exp(estimate)
    columns = {
        "coef": estimate,
        "std_err": error,
        "z": estimate / error,
        "p_value": 2 * ndtr(-np.abs(estimate / error)),
        "ci_lower": estimate - reach,
        "ci_upper": estimate + reach,
        "odds_ratio": odds_ratio,
    }
    return pd.DataFrame(columns, index=index)
