"""Getting past rows so extreme that they hide the rest of the way to the optimum.

Such a row, a sentinel like 999999999 say, is soon fitted all but perfectly. Yet its vanishing
curvature still outweighs that of its whole column, so Newton's method sees only tiny gains and
stops. The sign of it is a last step that still moves the row's scores.
"""

from collections.abc import Callable
from dataclasses import replace

from arraywood._arrays import Array
from arraywood._logistic.descent import Run, Solution
from arraywood._logistic.objective import Objective

Solver = Callable[[Objective, Array, Run], Solution]


def minimise_past_outliers(solver: Solver, objective: Objective, W: Array, run: Run) -> Solution:
    """Run a solver, and go on without the receding rows for as long as the whole fit gains."""
    solution = solver(objective, W, run)
    while solution.receding is not None and 0 < solution.receding.sum() < len(solution.receding):
        row = (~solution.receding).nonzero()[0]
        rest = replace(
            objective,
            Z=objective.Z[:, row],
            target=objective.target[row],
            weight=objective.weight[row],
        )
        trial = solver(rest, solution.W, Run(run.tol, run.max_iter - solution.n_iter))
        gain = 1 - objective.at(trial.W).value / objective.at(solution.W).value
        if not gain > max(run.tol**2, 1e-12):
            break
        again = solver(objective, trial.W, Run(run.tol, run.max_iter - solution.n_iter, run.report))
        solution = again._replace(n_iter=solution.n_iter + again.n_iter)
    return solution
