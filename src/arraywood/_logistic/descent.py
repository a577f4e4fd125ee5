"""What the solvers share: how a run is watched, when it is over, and the line search."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.objective import Objective, Point

#: Relative rounding error of the objective.
_ROUNDING = 8 * 2.0**-52
#: A mean loss this small, without a penalty, would only go on to zero.
_VANISHING_LOSS = 1e-9
#: A penalised objective gets this low only when all the weight is on one class.
_ZERO = 1e-18


class Solution(NamedTuple):
    """Where a solver stopped, and why. `W` is (scores, columns).

    `receding` flags the (rows,) rows whose margins the last step still widened, if any could be.
    """

    W: Array
    n_iter: int
    outcome: Literal["converged", "max_iter", "stalled", "diverged", "interrupted"]
    losses: list[float] | None = None
    receding: Array | None = None


@dataclass
class Run:
    """The limits of one run of a solver.

    Attributes
    ----------
    report : callable
        Called with the objective's value and the weights after each iteration; True stops.
    """

    tol: float
    max_iter: int
    report: Callable[[float, Array], bool] = field(default=lambda value, W: False)
    _last_gap: float = np.inf

    def is_over(self, objective: Objective, point: Point, gap: float) -> bool:
        """Whether the estimated `gap` to the optimum is small enough to stop.

        The test is relative to the objective, so it ignores units. It allows for an estimate
        ten times too low: the gap ends below ``tol**2`` of the objective.
        """
        if point.value < (_ZERO if objective.is_penalised else _VANISHING_LOSS):
            return True
        stuck_in_rounding = self._last_gap / 2 < gap < _ROUNDING * point.value
        self._last_gap = gap
        return stuck_in_rounding or gap <= 0.1 * self.tol**2 * point.value + 1e-24


def finish(objective: Objective, point: Point, step: Array, run: Run, n_iter: int) -> Solution:
    """End a converged run, taking its last (scores, columns) step unless that would do harm.

    The columns lie within [-1, 1], so a short step moves no score far and needs no checking.
    """
    W, receding = point.W + step, None
    if np.abs(step).sum(axis=1).max() > 0.1:
        receding = objective.margins(step).max(axis=0) > 0.1
        if not objective.at(W).value <= point.value:
            W = point.W
    run.report(point.value, W)
    return Solution(
        W, n_iter, "converged", receding=receding if point.value >= _VANISHING_LOSS else None
    )


def line_search(
    objective: Objective, point: Point, step: Array, slope: float, *, may_extend: bool
) -> tuple[Point | None, float]:
    """Return a better point along a (scores, columns) step, and the multiple of it taken.

    `slope` is the objective's derivative along the step. None means that nothing was better.
    """
    length = 1.0
    for _ in range(60):
        trial = objective.at(point.W + length * step)
        rise = trial.value - point.value
        if rise <= 1e-4 * length * slope + _ROUNDING * point.value:
            break
        # The minimum of the parabola through what is known, kept within safe bounds.
        shrink = slope * length / (2 * (slope * length - rise))
        length *= min(0.5, shrink) if shrink > 0.1 else 0.1
    else:
        return None, 0.0
    # Where the loss falls exponentially, as on nearly separable rows, Newton steps are short.
    while may_extend and 1 <= length < 4 and np.vdot(trial.gradient, step) < 0.3 * slope / length:
        further = objective.at(point.W + 2 * length * step)
        if not further.value < trial.value:
            break
        trial, length = further, 2 * length
    return trial, length
