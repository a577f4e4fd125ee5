"""The loop that finds the optimum: take a Newton step, until a duality gap proves it is over.

This is a damped, inexact Newton method with a line search (Nocedal and Wright, 2006, chapters 3 and
7). Under a lasso it is proximal (Lee, Sun and Saunders, 2014), and moves only a working set of the
weights (Yuan, Ho and Lin, 2012). `_Newton.advance` lists the steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.conjugate import ConjugateSteps
from arraywood._logistic.duality import Proof, gradient_rounding, prove
from arraywood._logistic.lasso import working_set
from arraywood._logistic.objective import Objective, Point, steepest
from arraywood._logistic.separation import separating_at, separating_columns
from arraywood._logistic.stored import StoredSteps
from arraywood._utils.arrays import Array

Outcome = Literal["converged", "max_iter", "stalled", "crawling", "diverged", "interrupted"]

#: A mean loss this small, without a penalty, may be on its way to zero.
_VANISHING_LOSS = 1e-9
#: A penalised objective gets this low only when all the weight is on one class.
_ZERO = 1e-18
#: The least relative gap that a run aims for, and the least that it is blamed for missing.
_FINEST_GAP, _FINE_GAP = 1e-20, 1e-10
#: Without an optimum, a step that gains less than this share changes no probability that shows.
_SETTLED = 1e-7
#: Steps without progress that end a run.
_IDLE_STEPS = 8
#: Relative rounding error of the objective.
ROUNDING = 8 * 2.0**-52
#: A move of this share of a weight is the solve's rounding.
_SOLVE_ROUNDING = 1e-13
_MOST_TRIALS = 80
#: A line search ends where the slope has eased to this share of the first (Wolfe's condition).
_EASED = 0.9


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
    #: Whether the run had to fall back to its last level.
    is_hard: bool = False
    #: What has shown the gap to be small enough, if anything has.
    proof: Proof | None = None


@dataclass
class Run:
    """The limits of one run of a solver.

    `report` is called with the objective's value and the weights after each iteration; True stops.
    """

    tol: float
    max_iter: int
    report: Callable[[float, Array], bool] | None = None
    #: Whether the fit is one point of a cross-validation.
    is_fold: bool = False
    #: The configured engine, which a worker process has to be told.
    engine: str | None = None

    @property
    def wanted_gap(self) -> float:
        """The gap that ends the run, relative to the objective."""
        return max(self.tol**2, _FINEST_GAP)


def minimise(objective: Objective, W: Array, run: Run, near: StoredSteps | None = None) -> Solution:
    """Minimise from (scores, columns) weights.

    For a start that is known to be near the optimum, `near` has the steps to go on with.
    """
    # A trial step may overflow. The line search then sees that it is no better.
    with np.errstate(all="ignore"):
        start = _start_from_sample(objective, W) if run.max_iter and not near else objective.at(W)
        newton = _Newton(objective, start, run.wanted_gap, near)
        outcome, n_iter = None, 0
        while outcome is None and n_iter < run.max_iter:
            outcome, n_iter = newton.advance(n_iter), n_iter + 1
            if run.report and run.report(newton.point.value, newton.W):
                outcome = outcome or "interrupted"
        separating = newton.separating(is_finished=outcome in ("converged", "stalled"))
    method = "lbfgs" if newton.is_stored and not objective.has_lasso else "newton"
    return Solution(
        newton.W,
        n_iter,
        outcome or "max_iter",
        method,
        newton.gap,
        separating,
        is_hard=newton.fallback > 1,
        proof=newton.proof,
    )


class _Step(NamedTuple):
    """A (scores, columns) direction from a point, with what found it, and at which fallback."""

    start: Point
    direction: Array
    source: StoredSteps | ConjugateSteps
    fallback: int
    #: The objective's derivative along the direction.
    slope: float

    @property
    def decrement(self) -> float:
        """Newton's squared decrement, over the objective: twice the share that it should gain."""
        return -self.slope / max(self.start.value, 1e-300)


class _Newton:
    """One run. It solves more exactly when the decrement is tiny but the gap is not.

    Its `fallback` level says how exactly:

    0. Steps may use an old Hessian, a sample of the rows, or damping.
    1. Each step uses the exact Hessian.
    2. Singular Hessians are solved by their square root, and line searches are thorough.
    """

    def __init__(
        self, objective: Objective, point: Point, wanted_gap: float, near: StoredSteps | None = None
    ) -> None:
        self._objective, self.point, self.W = objective, point, point.W
        self._wanted_gap = wanted_gap
        self._stored, self._conjugate = near or StoredSteps(objective), ConjugateSteps(objective)
        self._is_near = near is not None
        self.proof: Proof | None = None
        self.fallback, self.gap, self.is_stored = 0, 1.0, False
        self._accuracy, self._damping_factor, self._n_idle = tuning.ROUGHEST_SOLVE, 0.0, 0
        self._separating: Array | None = None
        self._knows_separation = not objective.may_separate

    def advance(self, iteration: int) -> Outcome | None:
        """Take one step, and return the outcome if the run is over."""
        if self._has_vanished():
            return "converged"
        objective, point = self._objective, self.point
        free = working_set(point.W, point.gradient, objective.lasso, objective.Z.is_sparse)
        if not (free.any() and point.value):
            # The lasso holds every weight at zero, or no loss is left.
            self.gap = 0.0
            return "converged"
        last_gap = self.gap
        step = self._find_step(free)
        if not step.decrement > self._wanted_gap and self._ends_by_proof(step):
            return "converged"
        step, length = self._search_line(step)
        self._adjust_damping(length)
        self._count_idle_steps(step, length, last_gap)
        self._fall_back_if_slow(step, length, iteration)
        return self._outcome_without_proof(step)

    def _has_vanished(self) -> bool:
        """Whether the objective is all but zero, and has reason to be."""
        if not self._objective.may_separate:
            return self.point.value < _ZERO
        return self.point.value < _VANISHING_LOSS and self.separating() is not None

    def _find_step(self, free: Array) -> _Step:
        """Solve Newton's equations for the weights flagged in (scores, columns) `free`."""
        point, self.is_stored = self.point, self._should_store(free)
        source = self._stored if self.is_stored else self._conjugate
        direction = source.step(point, free, self.fallback, self._accuracy, self._damping())
        slope = self._objective.slopes(point, direction)[1]
        step = _Step(point, direction, source, self.fallback, slope)
        # The forcing term of Dembo, Eisenstat and Steihaug (1982): solve more closely near the end.
        forcing = abs(step.decrement) ** 0.25
        self._accuracy = _clipped(forcing, tuning.FINEST_SOLVE, tuning.ROUGHEST_SOLVE)
        return step

    def _ends_by_proof(self, step: _Step) -> bool:
        """Return whether the duality gap ends the run. If not, solve more exactly from now on."""
        objective, last_gap = self._objective, self.gap
        plain = step.source.plain_step(step.start, step.direction)
        self.gap = self._prove(step.source, plain)
        if self.gap <= self._wanted_gap:
            self._take_last_step(plain if objective.has_lasso else step.direction)
            return True
        if self.fallback and self.separating() is not None:
            return True
        # Aim a little below what is missing. With a ridge, the gap falls with the square of the
        # residual.
        power = 0.5 if objective.ridge.any() or not objective.has_lasso else 1
        self._accuracy = _clipped(0.3 * (self._wanted_gap / self.gap) ** power, 1e-4, 0.1)
        # Near the optimum a step cuts the gap tenfold; a first proof should at least halve it.
        is_slow = self.gap > (0.1 * last_gap if last_gap < 1 else 0.5)
        # While a lasso is still choosing its zeros, the last level's costly digits would not help.
        W = step.start.W
        changes_zeros = objective.has_lasso and ((W + step.direction == 0) != (W == 0)).any()
        if is_slow and not (self.fallback and changes_zeros):
            self.fallback += 1
        return False

    def _search_line(self, step: _Step) -> tuple[_Step, float]:
        """Move to a better point. Return the step as searched, and the multiple of it taken."""
        objective, start, is_thorough = self._objective, step.start, step.fallback > 1
        if is_thorough:
            # The slope of moves in a weight's last digits would hide that of a nearly flat one.
            is_real = np.abs(step.direction) > _SOLVE_ROUNDING * np.abs(start.W)
            direction = np.where(is_real, step.direction, 0)
            step = step._replace(direction=direction, slope=objective.slopes(start, direction)[1])
        end, length = line_search(
            objective, start, step.direction, step.slope, is_thorough=is_thorough
        )
        is_vast = length * np.abs(step.direction).max() > 1e4 * max(1, np.abs(start.W).max())
        if is_vast and end.value > 0.999 * start.value and not is_thorough:
            # Such a step is made of rounding. Where the loss is flat it does no harm, but it
            # leaves the other classes' weights without digits.
            end, length = start, 0.0
        step.source.record(start, end, length)
        self.point, self.W = end, end.W
        has_come_near = objective.has_lasso and step.decrement < tuning.NEAR_SHARE
        self._is_near = (self._is_near or has_come_near) and length >= 1
        return step, length

    def _count_idle_steps(self, step: _Step, length: float, last_gap: float) -> None:
        """Count the steps in a row that have brought neither the objective nor the gap down."""
        has_gained = self.point.value < (1 - 1e-12) * step.start.value or self.gap < last_gap / 2
        # An extreme row can recede for a long way before the objective shows it.
        longest = np.abs(step.direction).max()
        has_moved = length * longest > 0.3 and longest < 100
        self._n_idle = 0 if has_gained or has_moved else self._n_idle + 1

    def _fall_back_if_slow(self, step: _Step, length: float, iteration: int) -> None:
        """Go to the next level after a failed step, two idle ones, or many on a stored Hessian."""
        is_overdue = self.is_stored and iteration >= tuning.EASY_STEPS + 10 * step.fallback
        if length == 0 or self._n_idle > 1 or is_overdue:
            self.fallback += 1

    def _outcome_without_proof(self, step: _Step) -> Outcome | None:
        """Return an outcome if further steps are of no use."""
        is_large = self.W.size > tuning.CHEAP_SQUARE_ROOT
        if self.fallback > 1 and is_large and self.separating() is not None:
            # The last level takes minutes here, and there is no optimum for it to prove.
            self.fallback = 1
            if step.decrement < _SETTLED:
                return "converged"
        if self._n_idle < _IDLE_STEPS:
            return None
        return "converged" if self.gap <= _FINE_GAP else "stalled"

    def separating(self, *, is_finished: bool = True) -> Array | None:
        """Return the (n,) columns without a penalty that separate the classes, if any do."""
        is_vanishing = self.point.value < _VANISHING_LOSS
        if not self._knows_separation:
            self._separating = separating_columns(self._objective, self.W, is_finished=is_finished)
            self._knows_separation = True
        elif self._separating is None and is_vanishing and not self._objective.is_penalised:
            # The weights may have come to show what was not found earlier.
            self._separating = separating_at(self._objective, self.W)
        return self._separating

    def _adjust_damping(self, length: float) -> None:
        """Raise the damping after a step that overshot badly, and lower it after a full one."""
        if length < tuning.OVERSHOT_STEP:
            self._damping_factor = max(3 * self._damping_factor, tuning.FIRST_DAMPING)
        elif length >= 1:
            self._damping_factor = (
                self._damping_factor / (10 * length) if self._damping_factor > 1e-4 else 0.0
            )

    def _damping(self) -> Array:
        """Return the (columns,) curvature that keeps each weight's step below about 1 / factor.

        A rare class or an extreme row has next to no curvature, until a long step wakes it.
        """
        objective, point = self._objective, self.point
        factor = self._damping_factor + tuning.LASSO_DAMPING * (
            objective.has_lasso and not self._is_near
        )
        if self.fallback or not factor:
            return np.zeros(point.W.shape[1])
        return factor * np.abs(steepest(point.W, point.gradient, objective.lasso)).max(axis=0)

    def _should_store(self, free: Array) -> bool:
        """Whether to store the Hessian: if that is cheap, or products have cost a few Hessians."""
        objective, size = self._objective, int(free.sum())
        if size > tuning.MAX_STORED:
            return False
        # A proof without a penalty needs an exact solve, so there any trouble is reason enough.
        if size <= tuning.ALWAYS_STORED or self.fallback > objective.is_penalised:
            return True
        if self.is_stored and (self._is_near or not objective.has_lasso):
            return True
        Z = objective.Z
        n_rows = min(Z.shape[1], tuning.sample_size(min(size, Z.shape[0])))
        n_factors, n_products = 1, tuning.EXPECTED_PRODUCTS
        if objective.has_lasso:
            n_factors = tuning.NEAR_FACTORS if self._is_near else tuning.STORED_ROUNDS
            # A lasso's proof needs twice the digits.
            n_products *= 1 + self._is_near
        cost = tuning.hessian_seconds(Z.density, n_rows, size)
        cost += n_factors * tuning.factoring_seconds(size)
        # Few Hessians are left to pay for near the optimum.
        cost *= 1 if self._is_near else tuning.HESSIANS_PER_RUN
        return cost <= self._conjugate.seconds + n_products * Z.product_seconds(len(free))

    def _prove(self, steps: StoredSteps | ConjugateSteps, step: Array) -> float:
        """Return the duality gap relative to the objective, and note if the classes overlap."""
        objective, point = self._objective, self.point
        needs_rounding = self.fallback or objective.may_separate
        rounding = gradient_rounding(objective, point) if needs_rounding else None
        proof = prove(objective, point, steps.curvature, step, rounding)
        gap = proof.gap / point.value
        self.proof = proof if gap <= self._wanted_gap else None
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


def _clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _start_from_sample(objective: Objective, W: Array) -> Point:
    """Return the point to start from: on tall data, a rough fit to every k-th row."""
    stride = len(objective.weight) // tuning.sample_size(W.shape[1])
    is_warm = W[:, :-1].any()
    if stride < tuning.MIN_SAMPLE_STRIDE or is_warm:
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
        has_exempt_features=False,
    )
    newton = _Newton(sample, start := sample.at(W), _FINEST_GAP)
    for iteration in range(tuning.SAMPLE_STEPS):
        before = newton.point.value
        if newton.advance(iteration) or newton.point.value > tuning.OUTDATED_SHARE * before:
            break
    point = objective.at(newton.W)
    # If the other rows gain far less than the sample did, some of them are now badly wrong.
    carries_over = start.value - point.value > 0.5 * (start.value - newton.point.value)
    return point if carries_over else objective.at(W)


class _Trial(NamedTuple):
    length: float
    point: Point
    slope: float


def line_search(
    objective: Objective, point: Point, step: Array, slope: float, *, is_thorough: bool
) -> tuple[Point, float]:
    """Return a better point along a (scores, columns) step, and the multiple of it taken, or 0.

    `slope` is the objective's derivative along the step. The search ends where the slope has
    eased (Wolfe's conditions). If an extreme row stands in the way like a wall, that is at the
    wall, where the next step can feel it. Slopes still guide where values differ only by rounding.

    Where a loss falls exponentially, Newton's steps are short, so they are doubled: at most
    twice, or if the search `is_thorough`, for as long as that goes downhill.
    """
    short = _Trial(0.0, point, slope)
    long = None
    length = 1.0
    for n_trials in range(1, _MOST_TRIALS if slope < 0 else 0):
        trial = objective.at(point.W + length * step)
        before, after = objective.slopes(trial, step)
        rise = trial.value - point.value
        is_lower = rise <= (1e-6 if before <= 0 else ROUNDING) * point.value
        if is_lower and before <= -_EASED * slope:
            short = _Trial(length, trial, after)
            is_falling = after < 0 if is_thorough else after < 0.3 * slope / length and length < 4
            if after >= _EASED * slope and (long or not is_falling or length > 1e3):
                break
        else:
            long = _Trial(length, trial, before)
            if short.slope >= _EASED * slope:
                break
        if long is None:
            length *= 2 if short.slope >= _EASED * slope else 8
            continue
        length = _between(short, long, bisects=n_trials % 3 == 0)
        if length in (short.length, long.length):
            break
    return short.point, short.length


def _between(short: _Trial, long: _Trial, *, bisects: bool) -> float:
    """Return the length at which two trials' tangents meet, which finds a wall at once."""
    width = long.length - short.length
    if not np.isfinite(long.point.value + long.slope):
        return short.length + width * 1e-6
    rise = long.point.value - short.point.value
    if bisects and not short.length and rise > 1e3 * short.point.value:
        return width * short.point.value / rise
    slope_change = long.slope - short.slope
    reach = (long.slope * width - rise) / slope_change if slope_change > 0 else 0
    is_inside = short.length < short.length + reach < long.length
    return short.length + (reach if is_inside and not bisects else width / 2)
