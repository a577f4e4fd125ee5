"""Solving for one penalty after another, from the strongest to the weakest.

Each optimum is near the last few, so a run starts from a forecast, and goes on with the last one's
Hessian, or with its pulls. A single fit shares the narrowing of the columns.
"""

from collections.abc import Iterator

import numpy as np

from arraywood._jit import engines
from arraywood._logistic import newton, screening, tuning
from arraywood._logistic.jobs import DESCENDING
from arraywood._logistic.newton import Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._logistic.stored import StoredSteps
from arraywood._utils.arrays import Array, inner


def minimise_path(
    objective: Objective, factors: Array, start: Array, run: Run
) -> Iterator[Solution]:
    """Yield the optimum under each of (n,) falling multiples of an objective's penalty.

    `start` is the (scores, columns) weights for the first.
    """
    objective, column = screening.narrowed(objective, start, factors[-1])
    W = start.take(column, axis=1)
    steps, pull = StoredSteps(objective), None
    solved: list[tuple[float, Array]] = []
    solver = DESCENDING.solver(objective, run) if engines.uses_kernels(DESCENDING, 0) else None
    for factor in factors:
        scaled = objective.scaled(factor)
        W = _forecast(solved, factor, scaled.lasso) if solved else W
        if solver:
            least_share = max(0.5, 1 - tuning.PULL_CHANGE * (solved[-1][0] / factor - 1)) if solved else 0.9
            solution = solver.minimise(factor, W, least_share)
            if solution.outcome == "stalled":
                solution = newton.minimise(scaled, solution.W, run)
        elif screening.is_screened(scaled) and pull is not None:
            # The strong rule of Tibshirani and others: pulls seldom change faster than the penalty.
            least_share = max(0.5, 1 - tuning.PULL_CHANGE * (solved[-1][0] / factor - 1))
            solution, pull = screening.minimise_screened(scaled, W, run, pull, least_share)
        elif solved and factor:
            steps.move_to(scaled)
            solution = newton.minimise(scaled, W, run, steps)
        else:
            solution = newton.minimise(scaled, W, run)
            pull = _pulls_at(scaled, solution.W) if screening.is_screened(scaled) else None
        solved = [*solved[-2:], (factor, solution.W)]
        yield screening.widened(solution, column, start)


def _forecast(solved: list[tuple[float, Array]], factor: float, lasso: Array) -> Array:
    """Return the (scores, columns) weights that up to three earlier optima point to.

    They go on in a straight line over the penalty's logarithm. If the last move was half as fast
    as the one before, the next is taken to be half as fast again.
    """
    factors, weights = zip(*solved, strict=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        falls = -np.diff(np.log([*factors, factor]))
    if len(solved) < 2 or not (np.isfinite(falls).all() and falls.all()):
        return weights[-1]
    last, change = weights[-1], weights[-1] - weights[-2]
    length = falls[-1] / falls[-2]
    if len(solved) > 2 and (size_before := inner(before := weights[1] - weights[0], before)):
        length *= np.sqrt(inner(change, change) / size_before) * falls[0] / falls[1]
    W = last + min(length, tuning.LONGEST_FORECAST) * change
    # Under a lasso, a weight that reaches zero stays there.
    return np.where(W * last * lasso < 0, 0, W * ((last != 0) | (lasso == 0)))


def _pulls_at(objective: Objective, W: Array) -> Array:
    return np.abs(objective.at(W).gradient).max(axis=0)


def minimise(objective: Objective, start: Array, run: Run) -> Solution:
    """Minimise under one penalty, from (scores, columns) weights."""
    objective, column = screening.narrowed(objective, start)
    W, run = start.take(column, axis=1), screening.on_columns(run, column, start)
    if engines.uses_kernels(DESCENDING, 0):
        solution = DESCENDING.solver(objective, run).minimise(1.0, W, 0.9)
        if solution.outcome != "stalled":
            return screening.widened(solution, column, start)
        W = solution.W
    return screening.widened(newton.minimise(objective, W, run), column, start)
