"""Starting a solver, and turning its weights into coefficients."""

from typing import Any

import numpy as np

from arraywood._arrays import Array, dense
from arraywood._logistic import descent, gradient
from arraywood._logistic.descent import Run, Solution
from arraywood.linear_model._problem import Problem


def starting_weights(estimator: Any, problem: Problem) -> Array:
    """Return the (scores, columns) weights to start from."""
    objective, design = problem.objective, problem.design
    W = np.zeros((objective.n_scores, objective.Z.shape[0]))
    if design.has_intercept and estimator.max_iter and estimator.solver not in ("gd", "liblinear"):
        # The floor gives a class of zero weight a finite intercept and a vanishing probability.
        weights = objective.class_weights
        log_prior = np.log(np.where(weights > 0, weights, 1e-20))
        W[:, -1] = log_prior[1] - log_prior[0] if len(W) == 1 else log_prior - log_prior.mean()
    if not (estimator.warm_start and hasattr(estimator, "coef_")):
        return W
    coef = dense(estimator.coef_).astype(np.float64)
    if coef.shape != (len(W), len(design.scale)):
        raise ValueError(
            f"warm_start needs the features and classes of the last fit: coef_ has shape "
            f"{coef.shape}, but this data needs {(len(W), len(design.scale))}."
        )
    with np.errstate(all="ignore"):
        warm = design.from_user(coef, getattr(estimator, "intercept_", np.zeros(1)))
        if estimator.solver == "gd" or not estimator.max_iter:
            return warm
        if len(W) > 1 and not objective.has_lasso:
            warm -= warm.mean(axis=0)
        # Coefficients for other data can be far worse than none.
        return warm if objective.at(warm).value <= objective.at(W).value else W


def solve(estimator: Any, problem: Problem, W: Array, run: Run) -> Solution:
    """Minimise from (scores, columns) weights."""
    if estimator.solver != "gd":
        return descent.minimise(problem.objective, W, run)
    rate = None if estimator.learning_rate == "auto" else float(estimator.learning_rate)
    return gradient.minimise(problem.objective, W, run, rate)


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
    if not narrow:
        return coef, intercept
    largest_score = np.abs(coef) @ (np.abs(design.centre) + design.scale) + np.abs(intercept)
    if largest_score.max() < 1000 and np.abs(coef).max() < 1e30:
        return coef.astype(np.float32), intercept.astype(np.float32)
    return coef, intercept
