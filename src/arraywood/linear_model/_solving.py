"""Choosing a solver, running it, and telling the user how it went."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from arraywood._arrays import Array, dense
from arraywood._logistic import gradient, lbfgs, newton
from arraywood._logistic.descent import Run, Solution
from arraywood._logistic.outliers import minimise_past_outliers
from arraywood._logistic.quadratic import MAX_FACTORED
from arraywood.linear_model._problem import Problem

_ADVICE = {
    "max_iter": "{lead} (max_iter={max_iter}). Increase the number of iterations.",
    "stalled": "{solver} stopped short of tol={tol}: rounding hides any further progress.",
    "diverged": "Gradient descent diverged: with learning_rate={learning_rate} the loss rises "
    "instead of falling. Lower it, scale X, or use learning_rate='auto'.",
    "separable": "The classes are separable, wholly or in part, so without a penalty the weights "
    "have no finite optimum. They were stopped where the probabilities no longer change, and "
    "their size means nothing. Use a finite C.",
}
# Programs filter this warning by how it begins, which depends on the solver that they named.
_LEADS = {
    "liblinear": "Liblinear failed to converge, increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {max_iter} iterations",
    "sag": "The max_iter was reached which means the coef_ did not converge",
    "saga": "The max_iter was reached which means the coef_ did not converge",
}


def starting_weights(estimator: Any, problem: Problem) -> Array:
    """Return the (scores, columns) weights to start from."""
    objective, design = problem.objective, problem.design
    W = np.zeros((objective.n_scores, objective.Z.shape[0]))
    if estimator.warm_start and hasattr(estimator, "coef_"):
        coef = dense(estimator.coef_)
        if coef.shape != (len(W), len(design.scale)):
            raise ValueError(
                f"warm_start needs the features and classes of the last fit: coef_ has shape "
                f"{coef.shape}, but this data needs {(len(W), len(design.scale))}."
            )
        return design.from_user(
            coef.astype(np.float64), getattr(estimator, "intercept_", np.zeros(1))
        )
    if design.has_intercept and estimator.max_iter and estimator.solver not in ("gd", "liblinear"):
        # The floor gives a class of zero weight a finite intercept and a vanishing probability.
        prior = np.bincount(objective.target, objective.weight, max(2, len(W)))
        log_prior = np.log(prior + 1e-20)
        W[:, -1] = log_prior[1] - log_prior[0] if len(W) == 1 else log_prior - log_prior.mean()
    return W


def solve(estimator: Any, problem: Problem, W: Array, run: Run) -> tuple[str, Solution]:
    """Minimise from (scores, columns) weights; return the solver's name and its solution."""
    objective = problem.objective
    if estimator.solver == "gd":
        rate = None if estimator.learning_rate == "auto" else float(estimator.learning_rate)
        return "gd", gradient.minimise(objective, W, run, rate)
    if objective.has_lasso or W.size > MAX_FACTORED:
        return "newton", minimise_past_outliers(newton.minimise, objective, W, run)
    return "lbfgs", minimise_past_outliers(lbfgs.minimise, objective, W, run)


def user_coefficients(problem: Problem, W: Array, *, narrow: bool) -> tuple[Array, Array]:
    """Return ``coef_`` and ``intercept_`` for (scores, columns) weights.

    With `narrow` they are float32, as scikit-learn's are for float32 X, unless that would spoil
    the scores, as it does for a column far from zero.
    """
    design = problem.design
    if len(W) > 1:
        # Of the weights that give the same softmax and penalty, report those that sum to zero.
        W = W - W.mean(axis=0) * (problem.objective.lasso == 0)
    coef, intercept = design.to_user(W)
    if len(W) > 1:
        intercept -= intercept.mean()
    largest_score = (
        np.abs(coef) @ (np.abs(design.centre) + design.scale) + np.abs(intercept)
    ).max()
    if narrow and largest_score < 1000 and np.abs(coef).max() < 1e30:
        return coef.astype(np.float32), intercept.astype(np.float32)
    return coef, intercept


def warn_of_outcome(estimator: Any, solution: Solution) -> None:
    """Warn unless the fit reached an optimum, or stopped where the user told it to."""
    outcome: str = solution.outcome
    if estimator.solver == "gd" and estimator.tol == 0 and outcome != "diverged":
        return
    if estimator.separable_ and outcome != "diverged":
        outcome = "separable"
    if outcome in _ADVICE:
        words = estimator.get_params()
        words["solver"] = estimator.solver_ if estimator.solver == "auto" else estimator.solver
        lead = _LEADS.get(estimator.solver, "{solver} failed to converge").format(**words)
        message = _ADVICE[outcome].format(lead=lead, **words)
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
