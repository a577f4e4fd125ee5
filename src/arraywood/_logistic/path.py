"""Solving for one penalty, or for one after another from the strongest to the weakest.

Along a path each optimum is near the last few. So a run has a warm start, and goes on with the last
one's Hessian, or with its gradient. This is also where the engine is chosen.
"""

from collections.abc import Iterator
from math import log
from typing import TYPE_CHECKING

import numpy as np

from arraywood._jit import engines
from arraywood._logistic import newton, screening, tuning
from arraywood._logistic.diagnosis import dependent_columns
from arraywood._logistic.jobs import DESCENDING
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._logistic.separation import separating_columns
from arraywood._logistic.stored import StoredSteps
from arraywood._logistic.ties import Ties
from arraywood._utils.arrays import Array

if TYPE_CHECKING:
    from arraywood._logistic.proximal import ProximalNewton


def minimise(objective: Objective, start: Array, run: Run) -> Solution:
    """Minimise under one penalty, from (scores, columns) weights."""
    [solution] = minimise_path(objective, np.ones(1), start, run)
    return solution


def minimise_path(
    objective: Objective, factors: Array, start: Array, run: Run
) -> Iterator[Solution]:
    """Yield the optimum under each of (n,) falling multiples of an objective's penalty.

    `start` is the (scores, columns) weights for the first.
    """
    column = np.arange(start.shape[1])
    # Whoever watches the steps is shown the weights of all columns.
    if not run.report:
        objective, column = screening.narrowed(objective, start, factors[-1])
    W = start.take(column, axis=1)
    suits_kernels = _suits_kernels(objective, W, run, is_path=len(factors) > 1)
    seconds = tuning.path_seconds(objective.Z.product_seconds(len(W)), len(factors))
    on_kernels = suits_kernels and engines.uses_kernels(DESCENDING, seconds, run.engine)
    solver: ProximalNewton | _NewtonPath = (
        DESCENDING.solver(objective, run) if on_kernels else _NewtonPath(objective, run)
    )
    solved: list[tuple[float, Array]] = []
    with np.errstate(all="ignore"):
        ties = Ties(objective, column.argsort()) if objective.is_pure_lasso else None
    for factor in factors.tolist():
        # A trial step may overflow. The line search then sees that it is no better.
        with (
            np.errstate(all="ignore"),
            engines.working_on(DESCENDING, on_kernels or not suits_kernels),
        ):
            W = _warm_start(solved, factor, objective.lasso > 0) if solved else W
            solution = solver.minimise(factor, W)
        solved = [*solved[-1:], (factor, solution.W)]
        if ties and solution.outcome == "converged":
            solution = solution._replace(W=ties.evened(solution.W, is_thorough=not run.is_fold))
        yield screening.widened(solution, column, start)


def _suits_kernels(objective: Objective, W: Array, run: Run, *, is_path: bool) -> bool:
    """Whether coordinate descent can do a job from (scores, columns) weights, and do it faster."""
    Z, n_scores = objective.Z, objective.n_scores
    # Whoever watches the steps, or limits them, gets the same ones from both engines.
    if run.report or run.max_iter < tuning.MOST_PROXIMAL_STEPS or not objective.is_penalised:
        return False
    n_unpenalised = n_scores * len(objective.unpenalised)
    if n_unpenalised > tuning.MOST_UNPENALISED or n_unpenalised * W.size > tuning.MOST_ELIMINATED:
        return False
    if not tuning.descent_wins(Z.shape, Z.is_sparse, n_scores, objective.has_lasso, is_path):
        return False
    if objective.may_separate:
        # It takes `newton` to share a weight evenly among dependent columns, or to find no optimum.
        is_dependent = len(dependent_columns(objective.of_columns(objective.unpenalised), 1e-9))
        if is_dependent or separating_columns(objective, W, is_finished=True) is not None:
            return False
    return bool(objective.class_weights.all())


class _NewtonPath:
    """The NumPy engine's solver, with the interface of `proximal.ProximalNewton`."""

    def __init__(self, objective: Objective, run: Run) -> None:
        self._objective, self._run = objective, run
        self._steps, self._has_begun = StoredSteps(objective, is_on_path=True), False
        #: The (columns,) sizes of the gradient at the last optimum, if columns are screened.
        self._gradient: Array | None = None

    def minimise(self, factor: float, W: Array) -> Solution:
        objective, run = self._objective.scaled(factor), self._run
        is_near, self._has_begun = self._has_begun and factor > 0, True
        if not is_near:
            return newton.minimise(objective, W, run)
        if not objective.has_lasso or W.shape[1] < tuning.SCREENED_FROM:
            self._steps.move_to(objective)
            return newton.minimise(objective, W, run, self._steps)
        if self._gradient is None:
            self._gradient = np.abs(objective.at(W).gradient).max(axis=0)
        solution, self._gradient = screening.minimise_screened(objective, W, run, self._gradient)
        return solution


def _warm_start(solved: list[tuple[float, Array]], factor: float, has_lasso: Array) -> Array:
    """Return the (scores, columns) weights that up to two earlier optima point to.

    They go on in a straight line over the penalty's logarithm. `has_lasso` is (columns,).
    """
    (earlier_factor, earlier), (last_factor, last) = solved[0], solved[-1]
    if not earlier_factor > last_factor > factor > 0:
        return last
    length = log(last_factor / factor) / log(earlier_factor / last_factor)
    W = last + min(tuning.LONGEST_EXTRAPOLATION, length) * (last - earlier)
    # Under a lasso, a weight that is at zero, or reaches it, stays there.
    W[(W * last <= 0) & has_lasso] = 0
    return W
