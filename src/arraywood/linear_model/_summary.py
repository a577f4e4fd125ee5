"""The table of standard errors of an unpenalised fit."""

from math import prod

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from arraywood._logistic import inference
from arraywood._logistic.inference import dependent_columns
from arraywood._logistic.newton import Run, minimise
from arraywood._models.logistic import LogisticModel
from arraywood._utils.arrays import dense
from arraywood.linear_model._fitting import LogisticRows, Problem, Settings
from arraywood.linear_model._warnings import listed_terms, separation_text

_NOT_THE_FIT = "Pass the X, y and sample_weight of the fit"


def check_summary(model: LogisticModel, settings: Settings, alpha: float) -> None:
    """Raise ValueError if a fit can have no standard errors, whatever its data."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
    if settings.penalty.strength:
        raise ValueError("A penalised fit has no valid standard errors. Fit with C=np.inf.")
    if settings.class_weight is not None:
        raise ValueError("Class weights are not counts of rows, so standard errors would be wrong.")
    if prod(model.coef.shape) > inference.MAX_COEFFICIENTS:
        raise ValueError(f"summary is limited to {inference.MAX_COEFFICIENTS:,} coefficients.")


def coefficient_table(
    model: LogisticModel, rows: LogisticRows, settings: Settings, alpha: float
) -> pd.DataFrame:
    """Build what `LogisticRegression.summary` returns, or refuse with the reason."""
    coef, labels, weight = dense(model.coef), rows.labels, rows.weight
    if not np.array_equal(labels.classes[0], model.classes):
        raise ValueError("X and y must be the training data, but y has other classes.")

    if model.total_weight is not None and not np.isclose(weight.sum(), model.total_weight, 1e-9, 0):
        raise ValueError(
            f"These rows weigh {weight.sum():g}, but those of the fit {model.total_weight:g}, so "
            f"the coefficients are not the optimum for this data. {_NOT_THE_FIT}."
        )

    problem = Problem.of(rows, settings._replace(learning_rate=None))
    objective = problem.objective
    W = problem.design.from_user(coef, model.intercept)
    terms = model.term_names + ["intercept"] * settings.fit_intercept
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

    estimate = np.column_stack([coef, model.intercept])[:, : len(terms)].astype(np.float64)
    order = np.roll(np.arange(len(terms)), int(settings.fit_intercept))
    index = pd.Index(np.array(terms, dtype=object)[order], name="term")
    if len(estimate) > 1:
        estimate = estimate[1:] - estimate[0]
        index = pd.MultiIndex.from_product([model.classes[1:], index], names=["class", "term"])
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
