"""Telling the user why a fit is not at an optimum."""

import numpy as np

from arraywood._logistic.diagnosis import diagnose, unresolved_columns
from arraywood._logistic.newton import Solution
from arraywood._models.logistic import LogisticModel
from arraywood._utils.arrays import Array, dense
from arraywood.linear_model._fitting import Problem

_SHOWN_TERMS = 8
#: Rounding that moves a score by more than this shows in the probabilities.
_COARSE_SCORE = 1e-4

_CAUSES = {
    "extreme values": "A few values in {terms} are so much larger than the rest that float64 "
    "cannot hold both. If they stand for missing cells, replace them.",
    "collinear": "The columns {terms} are too collinear for float64. Drop one, centre them before "
    "taking powers, or use a stronger penalty.",
    "extreme weights": "The weights span more digits than float64 holds.",
    "unknown": "Rounding hides any further progress.",
}
# Programs filter this warning by how it begins, which depends on the solver that they named.
_LEADS = {
    "liblinear": "Liblinear failed to converge, increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {max_iter} iterations",
    "sag": "The max_iter was reached which means the coef_ did not converge",
    "saga": "The max_iter was reached which means the coef_ did not converge",
}


def listed_terms(model: LogisticModel, columns: Array) -> str:
    """Name the first few of (n,) columns of the solver, leaving out the intercept's."""
    names = model.term_names
    chosen = [names[each] for each in columns if each < len(names)]
    rest = len(chosen) - _SHOWN_TERMS
    return f"{chosen[:_SHOWN_TERMS]}" + f" and {rest:,} more" * (rest > 0)


def separation_text(model: LogisticModel, columns: Array) -> str:
    """Say that (n,) columns separate the classes."""
    by = f"by {listed_terms(model, columns)}" if len(columns) else "as only one has any weight"
    return f"The classes are separable, wholly or in part, {by}"


def outcome_text(
    model: LogisticModel, problem: Problem, solution: Solution, factor: float = 1
) -> str | None:
    """Say why a solution, at a multiple of the problem's penalty, is no optimum; None if it is."""
    estimator, objective = problem.estimator, problem.objective.scaled(factor)
    if solution.outcome == "diverged":
        return (
            f"Gradient descent diverged: with learning_rate={estimator.learning_rate} the loss "
            "rises instead of falling. Lower it, scale X, or use learning_rate='auto'."
        )
    if estimator.solver == "gd" and estimator.tol == 0:
        return None
    if solution.separating is not None and objective.is_penalised:
        return (
            f"{separation_text(model, solution.separating)}. With a penalty_factor of 0, their "
            "weights have no finite optimum, and their size means nothing. Give them a small one."
        )
    if solution.separating is not None:
        return (
            f"{separation_text(model, solution.separating)}. Without a penalty, the weights of "
            "separating terms have no finite optimum. They were stopped where the probabilities no "
            "longer change, and their size means nothing. Use a finite C"
            + (", or firth=True, which also has a summary." if len(model.classes) == 2 else ".")
        )
    solver = solution.method if estimator.solver == "auto" else estimator.solver
    if solution.outcome == "crawling":
        return (
            f"gd stopped {solution.gap:.1e} of the objective above the optimum, because its steps "
            "had become too short. Use solver='auto'."
        )
    if solution.outcome in ("max_iter", "stalled"):
        cause = diagnose(objective) if solution.is_hard else None
        why = _CAUSES[cause.name].format(terms=listed_terms(model, cause.columns)) if cause else ""
        if solution.outcome == "stalled":
            return f"{solver} could not prove that it is at the optimum. {why}"
        max_iter = estimator.max_iter
        lead = _LEADS.get(solver, f"{solver} failed to converge").format(max_iter=max_iter)
        why = f" {why}" if cause and cause.name != "unknown" else ""
        return f"{lead} (max_iter={max_iter}). Increase the number of iterations.{why}"
    if solution.is_hard and len(columns := unresolved_columns(objective)):
        return _CAUSES["collinear"].format(terms=listed_terms(model, columns))
    error = 2.0**-53 * np.abs(dense(model.coef) * problem.design.centre).max(axis=0)
    if error.max() > _COARSE_SCORE:
        return (
            f"The columns {listed_terms(model, (error > _COARSE_SCORE).nonzero()[0])} are too "
            "collinear, or too far from zero, for float64 to give the scores precisely. Centre "
            "them, and only then take any powers."
        )
    return None
