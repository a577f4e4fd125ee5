"""The loop that finds the optimum: take a Newton step, until a duality gap proves it is over."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic import costs
from arraywood._logistic.conjugate import ConjugateSteps
from arraywood._logistic.duality import gradient_rounding, prove
from arraywood._logistic.lasso import working_set
from arraywood._logistic.line_search import line_search
from arraywood._logistic.objective import Objective, Point, steepest
from arraywood._logistic.separation import separating_at, separating_columns
from arraywood._logistic.stored import StoredSteps, sample_size

Outcome = Literal["converged", "max_iter", "stalled", "crawling", "diverged", "interrupted"]

#: A mean loss this small, without a penalty, may be on its way to zero.
_VANISHING_LOSS = 1e-9
#: A penalised objective gets this low only when all the weight is on one class.
_ZERO = 1e-18
#: The least relative gap that a run aims for, and the least that it is blamed for missing.
_FINEST_GAP, _FINE_GAP = 1e-20, 1e-10
#: Steps after which a run is taken to be hard, and steps without progress that end it.
_EASY_STEPS, _IDLE_STEPS = 30, 8
#: Up to this many weights, the Hessian is always stored.
_FEW_WEIGHTS = 100


class Solution(NamedTuple):
    """Where a solver stopped, and why. `W` is (scores, columns).

    `gap` bounds the distance to the optimum, relative to the objective. `separating` holds the
    (n,) columns that separate the classes, if that leaves the objective without an optimum.
    """

    W: Array
    n_iter: int
    outcome: Outcome
    method: str
    gap: float = 1.0
    separating: Array | None = None
    losses: list[float] | None = None
    #: Whether the run needed more than ordinary care.
    is_hard: bool = False


@dataclass
class Run:
    """The limits of one run of a solver.

    `report` is called with the objective's value and the weights after each iteration; True stops.
    """

    tol: float
    max_iter: int
    report: Callable[[float, Array], bool] = field(default=lambda value, W: False)


def minimise(objective: Objective, W: Array, run: Run) -> Solution:
    """Minimise from (scores, columns) weights."""
    # A trial step may overflow. The line search then sees that it is no better.
    with np.errstate(all="ignore"):
        start = _head_start(objective, W) if run.max_iter else objective.at(W)
        descent = _Descent(objective, start, run.tol)
        outcome, n_iter = None, 0
        while outcome is None and n_iter < run.max_iter:
            outcome, n_iter = descent.advance(n_iter), n_iter + 1
            if run.report(descent.point.value, descent.W):
                outcome = outcome or "interrupted"
        separating = descent.separating(is_finished=outcome in ("converged", "stalled"))
    method = "lbfgs" if descent.is_stored and not objective.has_lasso else "newton"
    return Solution(
        descent.W,
        n_iter,
        outcome or "max_iter",
        method,
        descent.gap,
        separating,
        is_hard=descent.care > 1,
    )


class _Descent:
    """One run. Its *care* rises whenever the steps promise little and yet prove nothing.

    0. Steps may use an old Hessian, a sample of the rows, or damping.
    1. Each step uses the exact Hessian.
    2. Singular Hessians are solved by their square root, and line searches are thorough.
    """

    def __init__(self, objective: Objective, point: Point, tol: float) -> None:
        self._objective, self.point, self.W = objective, point, point.W
        self._wanted_gap = max(tol**2, _FINEST_GAP)
        self._stored, self._conjugate = StoredSteps(objective), ConjugateSteps(objective)
        self.care, self.gap, self.is_stored = 0, 1.0, False
        self._accuracy, self._caution, self._n_idle = 0.3, 0.0, 0
        self._separating: Array | None = None
        self._knows_separation = objective.is_penalised

    def advance(self, iteration: int) -> Outcome | None:
        """Take one step, and return the outcome if the run is over."""
        objective, point, care, last_gap = self._objective, self.point, self.care, self.gap
        is_vanishing = point.value < (_ZERO if objective.is_penalised else _VANISHING_LOSS)
        if is_vanishing and (objective.is_penalised or self.separating() is not None):
            return "converged"
        free = working_set(objective, point)
        if not (free.any() and point.value):
            # The lasso holds every weight at zero, or no loss is left.
            self.gap = 0.0
            return "converged"
        self.is_stored = self._should_store(free)
        steps = self._stored if self.is_stored else self._conjugate
        step = steps.step(point, free, care, self._accuracy, self._damping())
        slope = objective.slopes(point, step)[1]
        # The share of the objective that the step expects to gain. It says when to try a proof,
        # and how closely the next step is worth solving for.
        promise = -slope / max(point.value, 1e-300)
        self._accuracy = min(max(abs(promise) ** 0.25, 0.01), 0.3)

        if not promise > self._wanted_gap:
            plain_step = steps.plain_step(point, step)
            self.gap = self._prove(steps, plain_step)
            if self.gap <= self._wanted_gap:
                self._take_last_step(plain_step if objective.has_lasso else step)
                return "converged"
            if care and self.separating() is not None:
                return "converged"
            self._accuracy = min(max(0.3 * (self._wanted_gap / self.gap) ** 0.5, 1e-4), 0.1)
            is_stuck = self.gap > 0.1 * last_gap and (last_gap < 1 or self.gap > 0.5)
            self.care += is_stuck

        self.point, length = line_search(objective, point, step, slope, is_thorough=care > 1)
        self.W = self.point.W
        steps.record(point, self.point, length)
        self._adjust_caution(length)
        has_gained = self.point.value < (1 - 1e-12) * point.value or self.gap < last_gap / 2
        # An extreme row can recede for a long way before the objective shows it.
        has_moved = length * np.abs(step).max() > 0.3 and np.abs(step).max() < 100
        self._n_idle = 0 if has_gained or has_moved else self._n_idle + 1
        is_slow = self.is_stored and iteration >= _EASY_STEPS + 10 * care
        self.care += length == 0 or is_slow or self._n_idle > 1
        if self._n_idle < _IDLE_STEPS:
            return None
        return "converged" if self.gap <= _FINE_GAP else "stalled"

    def separating(self, *, is_finished: bool = True) -> Array | None:
        """Return the (n,) columns that separate the classes, if any do and there is no penalty."""
        is_vanishing = self.point.value < _VANISHING_LOSS
        if not self._knows_separation:
            self._separating = separating_columns(self._objective, self.W, is_finished=is_finished)
            self._knows_separation = True
        elif self._separating is None and is_vanishing and not self._objective.is_penalised:
            # The weights may have come to show what was not found earlier.
            self._separating = separating_at(self._objective, self.W)
        return self._separating

    def _adjust_caution(self, length: float) -> None:
        """Raise the caution after a step that overshot badly, and lower it after a full one."""
        if length < 0.1:
            self._caution = max(3 * self._caution, 0.3)
        elif length >= 1:
            self._caution = self._caution / (10 * length) if self._caution > 1e-4 else 0.0

    def _damping(self) -> Array:
        """Return the (columns,) curvature that keeps each weight's step below about 1 / caution.

        A rare class or an extreme row has next to no curvature, until a long step wakes it.
        """
        objective, point = self._objective, self.point
        caution = self._caution + 0.2 * objective.has_lasso
        if self.care or not caution:
            return np.zeros(point.W.shape[1])
        return caution * np.abs(steepest(point.W, point.gradient, objective.lasso)).max(axis=0)

    def _should_store(self, free: Array) -> bool:
        """Whether to store the Hessian: if that is cheap, or products have cost a few Hessians."""
        objective, size = self._objective, int(free.sum())
        if size > costs.MAX_STORED:
            return False
        # A proof without a penalty needs an exact solve, so there any trouble is reason enough.
        if size <= _FEW_WEIGHTS or self.care > objective.is_penalised:
            return True
        if self.is_stored and not objective.has_lasso:
            return True
        Z = objective.Z
        n_rows = min(Z.shape[1], sample_size(min(size, Z.shape[0])))
        n_factors = 40 if objective.has_lasso else 1
        cost = costs.hessian(Z, n_rows, size) + n_factors * costs.factoring(size)
        return 6 * cost <= self._conjugate.seconds + 30 * costs.product(Z, len(free))

    def _prove(self, steps: StoredSteps | ConjugateSteps, step: Array) -> float:
        """Return the duality gap relative to the objective, and note if the classes overlap."""
        objective, point = self._objective, self.point
        rounding = (
            gradient_rounding(objective, point) if self.care or not objective.is_penalised else None
        )
        proof = prove(objective, point, steps.curvature, step, rounding)
        gap = proof.gap / point.value
        # Positive probabilities that balance every column exist only if nothing separates
        # (Stiemke's lemma). Tiny ones are lost in rounding, unless the equations are sound.
        if not self._knows_separation and gap < 1e-3 and proof.keeps_every_class:
            least = (point.proba * objective.weight).min()
            self._knows_separation = not steps.is_singular or least > 1e-11 * point.value
        return gap

    def _take_last_step(self, step: Array) -> None:
        """Take a (scores, columns) step unless it does harm. A short one moves no score far."""
        objective, W = self._objective, self.W + step
        is_short = not objective.Z.adds_ones and np.abs(step).sum(axis=1).max() < 0.1
        if is_short or objective.at(W).value <= self.point.value * (1 + 1e-15):
            self.W = W


def _head_start(objective: Objective, W: Array) -> Point:
    """Return the point to start from: on tall data, a rough fit to every k-th row."""
    stride = len(objective.weight) // sample_size(W.shape[1])
    is_warm = W[:, :-1].any()
    if stride < 4 or is_warm:
        return objective.at(W)
    row = np.arange(0, len(objective.weight), stride)
    weight = objective.weight[row] / objective.weight[row].sum()
    Z = objective.Z.of_rows(row)
    # A little ridge keeps a column that the sample hardly sees from running away.
    ridge = objective.ridge + 1e-3 * Z.sums_of_squares(weight[None])[0] / len(row)
    sample = replace(
        objective,
        Z=Z,
        target=objective.target[row],
        weight=weight,
        ridge=ridge,
        has_free_intercept=False,
    )
    descent = _Descent(sample, start := sample.at(W), tol=0)
    for iteration in range(10):
        before = descent.point.value
        if descent.advance(iteration) or descent.point.value > 0.99 * before:
            break
    point = objective.at(descent.W)
    # If the other rows gain far less than the sample did, some of them are now badly wrong.
    carries_over = start.value - point.value > 0.5 * (start.value - descent.point.value)
    return point if carries_over else objective.at(W)
