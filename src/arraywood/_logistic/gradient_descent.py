"""Full-batch gradient descent, as in the textbook or with a step that is always safe."""

from collections.abc import Callable

import numpy as np

from arraywood._logistic import newton
from arraywood._logistic.curvature import Cholesky, gram
from arraywood._logistic.newton import Outcome, Run, Solution
from arraywood._logistic.objective import Objective, Point, soft_threshold, steepest
from arraywood._logistic.separation import separating_columns
from arraywood._utils.arrays import Array

#: Most columns whose Gram matrix is worth factoring.
_MAX_FACTORED = 1200


def minimise(objective: Objective, W: Array, run: Run, learning_rate: float | None) -> Solution:
    """Descend from (scores, columns) weights. No `learning_rate` means the safe step."""
    advance = _safe_step(objective) if learning_rate is None else _step(objective, learning_rate)
    losses: list[float] = []
    outcome: Outcome = "max_iter"
    with np.errstate(over="ignore", invalid="ignore"):
        point = objective.at(W)
        while len(losses) < run.max_iter and outcome == "max_iter":
            losses.append(point.value)
            slope = steepest(point.W, point.gradient, objective.lasso)
            W = advance(point)
            if learning_rate is None:
                is_level = np.vdot(slope, point.W - W) <= 0.1 * run.tol**2 * point.value
            else:
                is_level = np.abs(slope).max() <= run.tol
            if run.tol > 0 and is_level:
                outcome = "converged"
            point = objective.at(W)
            if not np.isfinite(point.value):
                raise ValueError(
                    f"Gradient descent diverged: the loss overflowed in epoch {len(losses)}. "
                    f"Lower learning_rate={learning_rate}, or use learning_rate='auto'."
                )
            if run.report and run.report(point.value, W):
                outcome = "interrupted"
    if outcome == "max_iter" and _is_unstable(np.array([*losses, point.value])):
        outcome = "diverged"
    gap, separating = 0.0, None
    if outcome == "converged" and learning_rate is None:
        # Short steps prove nothing, so the optimum is found, and compared.
        best = newton.minimise(objective, W, Run(run.tol, 100))
        gap = 1 - objective.at(best.W).value / max(point.value, 1e-300)
        separating = best.separating
        outcome = "converged" if gap <= max(100 * run.tol**2, 1e-10) else "crawling"
    elif objective.may_separate:
        separating = separating_columns(objective, W, is_finished=False)
    return Solution(W, len(losses), outcome, "gd", gap, separating, losses)


def _is_unstable(losses: Array) -> bool:
    """Whether (epochs + 1,) losses end above their start, or still rise in the last tenth."""
    recent = losses[-max(3, len(losses) // 10) :]
    margin = 1 + 1e-9
    return bool(losses[-1] > losses[0] * margin or (recent[1:] > recent[:-1] * margin).any())


def _step(objective: Objective, rate: Array | float) -> Callable[[Point], Array]:
    """Return the step at a rate, or at (columns,) rates; a lasso term shrinks the result."""
    return lambda point: soft_threshold(point.W - rate * point.gradient, rate * objective.lasso)


def _safe_step(objective: Objective) -> Callable[[Point], Array]:
    """Return the step to the minimum of a quadratic that lies above the objective everywhere.

    The loss never bends by more than 1/4 in a sigmoid's score, or 1/2 in a softmax's, so that
    much of the Gram matrix bounds the Hessian (Böhning, 1992). Where a matrix will not do, the
    sums of its rows' magnitudes bound it in turn.
    """
    Z = objective.Z.whole()
    most_curvature = objective.weight / (4 if objective.n_scores == 1 else 2)
    if objective.has_lasso or Z.shape[0] > _MAX_FACTORED:
        bound = abs(Z) @ (most_curvature * abs(Z).sum(axis=0)) + objective.ridge
        return _step(objective, 1 / np.where(bound > 0, bound, 1))
    factored = Cholesky(gram(Z, most_curvature) + np.diag(objective.ridge))
    return lambda point: point.W - np.array([factored.solve(row) for row in point.gradient])
