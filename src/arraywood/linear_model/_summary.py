"""The table of standard errors of an unpenalised fit."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, ndtr, ndtri

from arraywood._logistic import inference
from arraywood._logistic.inference import dependent_columns
from arraywood._logistic.newton import Run, minimise
from arraywood._logistic.objective import Objective
from arraywood._models.logistic import LogisticModel
from arraywood._utils.arrays import Array, dense
from arraywood.linear_model._fitting import LogisticRows, Problem, Settings
from arraywood.linear_model._warnings import listed_terms, separation_text

_COV_TYPES = ("auto", "nonrobust", "robust", "cluster")
_NOT_THE_FIT = "Pass the X, y and sample_weight of the fit"


def check_summary(model: LogisticModel, settings: Settings, alpha: float) -> None:
    """Raise ValueError if a fit can have no standard errors, whatever its data."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
    if settings.penalty.strength:
        raise ValueError(
            "A penalised fit has no valid standard errors. Fit LogisticRegression(C=np.inf)."
        )
    if settings.class_weight is not None:
        raise ValueError("Class weights are not counts of rows, so standard errors would be wrong.")
    if prod(model.coef.shape) > inference.MAX_COEFFICIENTS:
        raise ValueError(f"summary is limited to {inference.MAX_COEFFICIENTS:,} coefficients.")


def _kind_of_errors(cov_type: str, groups: Any, weight: Array) -> tuple[str, Array | None]:
    """Resolve ``cov_type``. For a sandwich, also number the group of each row that has weight."""
    if not (isinstance(cov_type, str) and cov_type in _COV_TYPES):
        raise ValueError(f"cov_type must be one of {_COV_TYPES}, not {cov_type!r}.")
    if cov_type == "auto":
        are_counts = (weight == np.rint(weight)).all()
        cov_type = "cluster" if groups is not None else "nonrobust" if are_counts else "robust"
    if (cov_type == "cluster") != (groups is not None):
        raise ValueError("cov_type='cluster' needs groups, and no other cov_type takes them.")
    if groups is None:
        return cov_type, np.arange(np.count_nonzero(weight)) if cov_type == "robust" else None
    if np.shape(groups) != weight.shape:
        raise ValueError(f"groups must have the shape {weight.shape}, not {np.shape(groups)}.")
    numbers, distinct = pd.factorize(np.asarray(groups, dtype=object)[weight > 0])
    if numbers.min() < 0 or len(distinct) < 2:
        raise ValueError("groups must name at least two groups, and have no missing values.")
    return cov_type, numbers


def _fit_statistics(objective: Objective, W: Array, n_rows: float, n_free: int) -> dict[str, float]:
    """Return the likelihoods and information criteria of (scores, columns) weights."""
    log_likelihood = -objective.at(W).value * n_rows
    return {
        "n_observations": n_rows,
        "log_likelihood": log_likelihood,
        "null_log_likelihood": float(-entr(objective.class_weights).sum() * n_rows),
        "aic": 2 * n_free - 2 * log_likelihood,
        "bic": float(np.log(n_rows) * n_free - 2 * log_likelihood),
    }


def coefficient_table(
    model: LogisticModel,
    rows: LogisticRows,
    settings: Settings,
    alpha: float,
    cov_type: str,
    groups: Any,
) -> pd.DataFrame:
    """Build what `LogisticRegression.summary` returns, or refuse with the reason."""
    coef, labels, weight = dense(model.coef), rows.labels, rows.weight
    cov_type, groups = _kind_of_errors(cov_type, groups, weight)
    if not np.array_equal(labels.classes[0], model.classes):
        raise ValueError("X and y must be the training data, but y has other classes.")

    if model.total_weight is not None and not np.isclose(weight.sum(), model.total_weight, 1e-9, 0):
        raise ValueError(
            f"These rows weigh {weight.sum():g}, but those of the fit {model.total_weight:g}, so "
            f"the coefficients are not the optimum for this data. {_NOT_THE_FIT}."
        )

    problem = Problem(rows, settings._replace(learning_rate=None))
    objective = problem.objective
    W = problem.design.from_user(coef, model.intercept)
    terms = model.term_names + ["intercept"] * settings.fit_intercept
    if len(dependent := dependent_columns(objective, 1e-9)):
        features = np.unique(model.feature_of_term[dependent[dependent < coef.shape[1]]])
        raise ValueError(
            f"X is rank-deficient: {listed_terms(model, dependent)} are constant or linearly "
            "dependent, so their coefficients are not determined. Of the columns "
            f"{[model.schema.feature_names[each] for each in features[:20]]}, drop each that is "
            "constant or follows from the others."
        )
    if (separating := minimise(objective, W, Run(1e-4, 100)).separating) is not None:
        raise ValueError(
            f"{separation_text(model, separating)}, so the coefficients have no finite estimate."
        )
    if not objective.class_weights.all():
        raise ValueError("A class has no weight, so its coefficients have no finite estimate.")
    # Under a sandwich a row is one observation, so the unit of the weights has no bearing.
    n_rows = problem.total_weight if groups is None else float(len(groups))
    error, distance = inference.standard_errors(objective, problem.design, W, n_rows, groups)
    if groups is not None and cov_type == "cluster":
        # The usual correction for few groups, as in Stata and statsmodels.
        n_groups = groups.max() + 1
        error *= np.sqrt(n_groups / (n_groups - 1) * (n_rows - 1) / (n_rows - error.size))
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
    table = pd.DataFrame(columns, index=index).rename_axis(columns=f"{cov_type} errors")
    table.attrs = {"cov_type": cov_type, **_fit_statistics(objective, W, n_rows, error.size)}
    return table
