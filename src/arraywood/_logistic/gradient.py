"""Full-batch gradient descent, as in the textbook or with a step that is always safe."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import Factored, gram
from arraywood._logistic.descent import Run, Solution
from arraywood._logistic.objective import Objective, Point, soft_threshold
from arraywood._logistic.quadratic import MAX_FACTORED


def minimise(objective: Objective, W: Array, run: Run, learning_rate: float | None) -> Solution:
    """Descend from (scores, columns) weights. No `learning_rate` means the safe step."""
    advance = _safe_step(objective) if learning_rate is None else _step(objective, learning_rate)
    losses: list[float] = []
    outcome: Literal["converged", "max_iter", "diverged", "interrupted"] = "max_iter"
    with np.errstate(over="ignore", invalid="ignore"):
        point = objective.at(W)
        while len(losses) < run.max_iter and outcome == "max_iter":
            losses.append(point.value)
            steepest, W = objective.steepest(point), advance(point)
            if run.tol > 0 and learning_rate is None:
                if run.is_over(objective, point, float(np.vdot(steepest, point.W - W))):
                    outcome = "converged"
            elif run.tol > 0 and np.abs(steepest).max() <= run.tol:
                outcome = "converged"
            point = objective.at(W)
            if not np.isfinite(point.value):
                raise ValueError(
                    f"Gradient descent diverged: the loss overflowed in epoch {len(losses)}. "
                    f"Lower learning_rate={learning_rate}, or use learning_rate='auto'."
                )
            if run.report(point.value, W):
                outcome = "interrupted"
    if outcome == "max_iter" and _is_unstable(np.array([*losses, point.value])):
        outcome = "diverged"
    return Solution(W, len(losses), outcome, losses)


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
    Z = objective.Z
    bend = objective.weight / (4 if objective.n_scores == 1 else 2)
    if objective.has_lasso or Z.shape[0] > MAX_FACTORED:
        bound = abs(Z) @ (bend * abs(Z).sum(axis=0)) + objective.ridge
        return _step(objective, 1 / np.where(bound > 0, bound, 1))
    factored = Factored(gram(Z, bend) + np.diag(objective.ridge))
    return lambda point: point.W - np.array([factored.solve(row) for row in point.gradient])
