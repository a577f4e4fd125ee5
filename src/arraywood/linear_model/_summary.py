"""The table of standard errors of an unpenalised fit, or of Firth's."""

from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr, ndtri, stdtr, stdtridf, stdtrit

from arraywood._columns.spellings import TIME_KINDS
from arraywood._columns.targets import read_groups
from arraywood._logistic.diagnosis import dependent_columns
from arraywood._logistic.errors import MAX_COEFFICIENTS, Covariance
from arraywood._logistic.newton import Run, minimise
from arraywood._logistic.objective import Objective
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import Penalty
from arraywood._utils.arrays import Array, dense
from arraywood._utils.output import printable, warn
from arraywood.linear_model._fitting import LogisticRows, Problem
from arraywood.linear_model._warnings import listed_terms, separation_text

if TYPE_CHECKING:
    from arraywood.linear_model import LogisticRegression

_COV_TYPES = ("auto", "nonrobust", "robust", "cluster")
_NOT_THE_FIT = "Pass the X, y and sample_weight of the fit"
#: A textbook test at 5% that would reject more often than this gets fewer degrees of freedom.
_HIGHEST_LEVEL = 0.06
#: A sandwich that finds less than this share of a variance rests on one group, and says nothing.
_LEAST_SHARE = 0.2
_SECONDS_IN = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def check_summary(model: LogisticModel, estimator: "LogisticRegression", alpha: float) -> None:
    """Raise ValueError if a fit can have no standard errors, whatever its data."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
    if Penalty.of(estimator).strength:
        raise ValueError(
            "A penalised fit has no valid standard errors. Fit LogisticRegression(C=np.inf); or "
            "for two classes that may separate, LogisticRegression(firth=True)."
        )
    if estimator.class_weight is not None:
        raise ValueError("Class weights are not counts of rows, so standard errors would be wrong.")
    if prod(model.coef.shape) > MAX_COEFFICIENTS:
        raise ValueError(f"summary is limited to {MAX_COEFFICIENTS:,} coefficients.")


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
    if not (numbers := read_groups(groups, repeats=weight > 0)).any():
        raise ValueError("groups must name at least two groups.")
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


def _dependent_terms(model: LogisticModel, objective: Objective, for_missing: Array) -> Array:
    """Return the (n,) columns that are dependent, unless the user's own are among themselves."""
    dependent, own = dependent_columns(objective, 1e-9), (~for_missing).nonzero()[0]
    if len(dependent) and len(own := own[dependent_columns(objective.of_columns(own), 1e-9)]):
        features = np.unique(model.feature_of_term[own[own < model.coef.shape[1]]])
        raise ValueError(
            f"X is rank-deficient: {listed_terms(model, own)} are constant or linearly "
            "dependent, so their coefficients are not determined. Of the columns "
            f"{[model.schema.feature_names[each] for each in features[:20]]}, drop each that is "
            "constant or follows from the others."
        )
    return dependent


def _separating_terms(
    model: LogisticModel, problem: Problem, W: Array, for_missing: Array
) -> Array:
    """Return the (n,) columns that only separated rows with missing cells could determine.

    A single missing cell is enough for that. Without such rows, the classes must overlap.
    """
    rows, rest = problem.rows, problem
    while (separating := minimise(rest.objective, W, Run(1e-4, 100)).separating) is not None:
        is_missing = dense(rows.values[:, separating[for_missing[separating]]]).any(axis=1)
        weight = rest.rows.weight * ~is_missing
        is_lost = np.bincount(rows.labels.codes[0], weight) == 0
        if is_lost.any() or np.array_equal(weight, rest.rows.weight):
            why = separation_text(model, separating)
            advice = " Fit with firth=True." * (len(model.classes) == 2)
            raise ValueError(f"{why}, so the coefficients have no finite estimate.{advice}")
        rest = Problem(rows._replace(weight=weight), problem.estimator)
        W = rest.cold_start()
    return np.empty(0, np.intp) if rest is problem else dependent_columns(rest.objective, 1e-9)


def _sandwich(covariance: Covariance, groups: Array, is_clustered: bool) -> tuple[Array, Array]:
    """Return the errors, NaN where the groups cannot give any, and their degrees of freedom."""
    n_rows, n_groups, correction, usual = len(groups), groups.max() + 1, 1.0, np.inf
    if is_clustered:
        # The usual correction for few groups, as in Stata and statsmodels.
        correction = n_groups / (n_groups - 1) * (n_rows - 1) / (n_rows - covariance.rank)
        usual = n_groups - 1
    share, freedom = covariance.sandwich_accuracy(groups)
    is_known = share >= _LEAST_SHARE
    shortfall = np.sqrt(np.where(is_known, share * correction, np.nan))
    level = 2 * stdtr(freedom, shortfall * stdtrit(usual, 0.025))
    # These are the degrees whose critical value is the one that keeps the level at 5%.
    lowered = stdtridf(0.025, stdtrit(freedom, 0.025) / shortfall)
    error = np.where(is_known, covariance.sandwich_errors(groups) * correction**0.5, np.nan)
    return error, np.where(level > _HIGHEST_LEVEL, lowered, usual)


def _readable_terms(model: LogisticModel, rows: LogisticRows) -> tuple[list[str], Array]:
    """Return the terms' names and their (terms,) units. Times get one that suits their range."""
    names, units = model.term_names.copy(), np.ones(model.coef.shape[1])
    is_time = model.schema.has_kind(*TIME_KINDS)
    for feature in [] if is_time is None else is_time.nonzero()[0]:
        term = (model.feature_of_term == feature).argmax()
        span = np.ptp(dense(rows.values[:, [term]]))
        unit = next((name for name, size in _SECONDS_IN.items() if size <= span), "second")
        names[term], units[term] = f"{names[term]}[per {unit}]", _SECONDS_IN[unit]
    return names, units


def coefficient_table(
    model: LogisticModel,
    rows: LogisticRows,
    estimator: "LogisticRegression",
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

    problem = Problem(rows, estimator)
    objective, W = problem.objective, problem.design.from_user(coef, model.intercept)
    for_missing = np.zeros(W.shape[1], dtype=bool)
    if model.terms is not None:
        for_missing[: coef.shape[1]] = model.terms.for_missing_cells(model.schema)
    dependent = _dependent_terms(model, objective, for_missing)
    estimate = np.column_stack([coef, model.intercept])[:, : W.shape[1]].astype(np.float64)
    estimate = estimate[1:] - estimate[0] if len(estimate) > 1 else estimate
    # Under a sandwich a row is one observation, so the unit of the weights has no bearing.
    n_rows = problem.total_weight if groups is None else float(len(groups))
    if estimator.firth:
        tests, rank = _profile_tests(problem, W, estimate, dependent, cov_type, alpha)
        undetermined, cov_type = dependent, "profile"
    else:
        undetermined = np.union1d(dependent, _separating_terms(model, problem, W, for_missing))
        if not objective.class_weights.all():
            raise ValueError("A class has no weight, so its coefficients have no finite estimate.")
        covariance = Covariance(
            objective, problem.design, W, n_rows, is_singular=len(dependent) > 0
        )
        _check_distance(covariance.distance)
        error, freedom = covariance.errors(), np.full(estimate.shape, np.inf)
        if groups is not None:
            error, freedom = _sandwich(covariance, groups, cov_type == "cluster")
            unknown = np.setdiff1d(np.isnan(error).nonzero()[1], undetermined)
            _report_unknown(model, unknown, W.shape[1] - len(undetermined))
        tests, rank = _wald_tests(estimate, error, freedom, alpha), covariance.rank
    results = np.array([estimate, *tests])
    results[:, :, undetermined] = np.nan
    table = _table(model, rows, results).drop(columns=["df"] * (groups is None))
    outcome = f"of {model.classes[1]}" if len(coef) == 1 else f"against {model.classes[0]}"
    method = "Firth's, with profile intervals" if estimator.firth else f"{cov_type} errors"
    table.columns.name = f"odds {printable(outcome)}; {method}"
    table.attrs = {"cov_type": cov_type, **_fit_statistics(objective, W, n_rows, rank)}
    return table


class _Tests(NamedTuple):
    """Each is (classes - 1, columns). `freedom` is for Student's t, which z follows."""

    error: Array
    lower: Array
    upper: Array
    z: Array
    freedom: Array


def _wald_tests(estimate: Array, error: Array, freedom: Array, alpha: float) -> _Tests:
    reach = -stdtrit(freedom, alpha / 2) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        return _Tests(error, estimate - reach, estimate + reach, estimate / error, freedom)


def _profile_tests(
    problem: Problem, W: Array, estimate: Array, dependent: Array, cov_type: str, alpha: float
) -> tuple[_Tests, int]:
    """Return the tests of Firth's (1, columns) estimates, and how many of those are free."""
    if cov_type != "nonrobust":
        raise ValueError(
            "Firth's intervals come from the likelihood, so they take no groups and no robust "
            "errors. If weights that are not whole do count rows, pass cov_type='nonrobust'."
        )
    likelihood = problem.penalised_likelihood()
    point = likelihood.at(W)
    _check_distance(likelihood.distance(point))
    # Column j says what each of the solver's weights adds to the user's coefficient j.
    to_user = np.column_stack(problem.design.to_user(np.eye(W.shape[1])))
    found = np.full((4, *estimate.shape), np.nan)
    for column in np.setdiff1d(np.arange(W.shape[1]), dependent):
        found[:, 0, column] = likelihood.profile(point, to_user[:, column], -ndtri(alpha / 2))
    error, lower, upper, z = found
    return _Tests(error, lower, upper, z, np.full(estimate.shape, np.inf)), likelihood.rank


def _check_distance(n_errors: float) -> None:
    if not n_errors < 0.05:
        raise ValueError(
            f"The coefficients are not the optimum for this data. {_NOT_THE_FIT}, and let it "
            "converge."
        )


def _report_unknown(model: LogisticModel, unknown: Array, n_determined: int) -> None:
    """Say that (n,) columns have no sandwich errors: in a warning, or for all in an error."""
    terms = listed_terms(model, unknown).replace("[]", "the intercept")
    message = (
        f"No error can be estimated for {terms}: nearly all that the data says of each comes from "
        "one group. That happens if the groups are also a column of X, or if one alone has a level."
    )
    if len(unknown) == n_determined:
        raise ValueError(message)
    if len(unknown):
        warn(message)


def _table(model: LogisticModel, rows: LogisticRows, results: Array) -> pd.DataFrame:
    """Lay out the (6, classes - 1, columns) estimates and their `_Tests`."""
    names, units = _readable_terms(model, rows)
    results[:4, :, : len(units)] *= units
    has_intercept = results.shape[2] - len(names)
    estimate, error, lower, upper, z, freedom = np.roll(results, has_intercept, 2).reshape(6, -1)
    index = pd.Index(["intercept"] * has_intercept + names, dtype=object, name="term")
    if len(model.classes) > 2:
        index = pd.MultiIndex.from_product([model.classes[1:], index], names=["class", "term"])
    with np.errstate(over="ignore"):
        odds = np.exp([estimate, lower, upper])
    columns = {
        "coef": estimate,
        "std_err": error,
        "z": z,
        "p_value": 2 * stdtr(freedom, -np.abs(z)),
        "ci_lower": lower,
        "ci_upper": upper,
        "odds_ratio": odds[0],
        "odds_ratio_lower": odds[1],
        "odds_ratio_upper": odds[2],
        "df": np.where(np.isnan(error), np.nan, freedom),
    }
    return pd.DataFrame(columns, index=index)
