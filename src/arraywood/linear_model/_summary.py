"""The table of standard errors of an unpenalised fit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from arraywood._arrays import dense
from arraywood._logistic import inference
from arraywood._logistic.descent import Run, minimise
from arraywood._logistic.diagnosis import dependent_columns
from arraywood.linear_model._problem import checked_targets, penalty_of, pose
from arraywood.linear_model._terms import prediction_terms, term_names
from arraywood.linear_model._warnings import listed_terms, separation_text

_NOT_THE_FIT = "Pass the X, y and sample_weight of the fit"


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
    X = prediction_terms(model, X)
    labels, weight = checked_targets(model, X, y, sample_weight)
    if not np.array_equal(labels.classes[0], model.classes_):
        raise ValueError("X and y must be the training data, but y has other classes.")

    if model._total_weight is not None and not np.isclose(
        weight.sum(), model._total_weight, 1e-9, 0
    ):
        raise ValueError(
            f"These rows weigh {weight.sum():g}, but those of the fit {model._total_weight:g}, so "
            f"the coefficients are not the optimum for this data. {_NOT_THE_FIT}."
        )

    problem = pose(X, labels, weight, penalty, has_intercept=bool(model.fit_intercept))
    objective = problem.objective
    W = problem.design.from_user(coef, model.intercept_)
    terms = term_names(model) + ["intercept"] * bool(model.fit_intercept)
    if len(dependent := dependent_columns(objective, 1e-9)):
        raise ValueError(
            f"X is rank-deficient: {listed_terms(model, dependent)} are constant or linearly "
            "dependent, so their coefficients are not determined. Drop one of them."
        )
    if (separating := minimise(objective, W, Run(1e-4, 100)).separating) is not None:
        raise ValueError(
            f"{separation_text(model, separating)}, so the coefficients have no finite estimate."
        )
    if not objective.class_weights.all():
        raise ValueError("A class has no weight, so its coefficients have no finite estimate.")
    error, distance = inference.standard_errors(objective, problem.design, W, problem.total_weight)
    if not distance < 0.05:
        raise ValueError(
            f"The coefficients are not the optimum for this data. {_NOT_THE_FIT}, and let it "
            "converge."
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
        odds = np.exp([estimate, estimate - reach, estimate + reach])
    columns = {
        "coef": estimate,
        "std_err": error,
        "z": estimate / error,
        "p_value": 2 * ndtr(-np.abs(estimate / error)),
        "ci_lower": estimate - reach,
        "ci_upper": estimate + reach,
        "odds_ratio": odds[0],
        "odds_ratio_lower": odds[1],
        "odds_ratio_upper": odds[2],
    }
    return pd.DataFrame(columns, index=index)
