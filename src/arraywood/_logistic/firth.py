"""Firth's estimates (1993), and intervals from the profile likelihood (Heinze and Schemper, 2002).

They maximise the log-likelihood plus half the log-determinant of the information. That term falls
without end as probabilities near 0 or 1, so the estimates are finite even if the classes separate.
In a table of two rows and two columns, it comes to adding half a count to each cell.

The sum need not be concave, so no duality gap can prove its maximum. A fit ends once its next step
is a negligible share of a standard error.
"""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from arraywood._logistic.curvature import History
from arraywood._logistic.newton import Outcome, Run, Solution
from arraywood._logistic.objective import Objective
from arraywood._utils.arrays import Array, dense, inner

#: Each step holds the terms as a dense table, and factors a square one.
MAX_TERMS, MAX_CELLS = 2000, 1 << 28
#: In standard errors: the step at which a fit on the profile ends, and the accuracy of a limit.
_PROFILE_STEP, _LIMIT_ACCURACY = 1e-6, 1e-6
_MOST_STEPS, _MOST_HALVINGS = 1000, 40
#: Less information than this in some direction, beside the most, is lost in rounding.
_LEAST_INFORMATION = 1e-14
_VALUE = attrgetter("value")


class _Point(NamedTuple):
    """The penalised log-likelihood at (directions,) weights, and what a step from there needs.

    `information` is Fisher's. `curvature` is that of the rows with their added half counts, which
    is nearer the penalised likelihood's own.
    """

    weights: Array
    value: float
    gradient: Array
    information: Array
    curvature: Array


class Firth:
    """The penalised likelihood of an unpenalised objective of two classes.

    The estimates do not depend on how the columns are combined. So the work is done in orthonormal
    *directions*, which also sets aside any that dependent columns leave open.
    """

    def __init__(self, objective: Objective, total_weight: float) -> None:
        self._count, self._y = objective.weight * total_weight, objective.target
        Z = dense(objective.Z.whole())
        # With columns centred and scaled, what is left open does not depend on their units.
        mean = np.append(Z[:-1] @ objective.weight, 0) * objective.has_free_intercept
        Z = Z - mean[:, None]
        root = np.linalg.qr(Z.T * np.sqrt(self._count)[:, None], mode="r")
        norm = np.linalg.norm(root, axis=0)
        norm[norm == 0] = 1
        _, sizes, directions = np.linalg.svd(root / norm, full_matrices=False)
        is_kept = sizes > 1e-9
        #: From (directions,) to (columns,) weights, and back.
        self._to_columns = (directions[is_kept] / norm / sizes[is_kept, None]).T
        self._from_columns = directions[is_kept] * norm * sizes[is_kept, None]
        self._Z = self._to_columns.T @ Z
        self._to_columns[-1] -= mean @ self._to_columns
        self._from_columns += self._from_columns[:, -1:] * mean

    @property
    def rank(self) -> int:
        """The number of free coefficients."""
        return len(self._Z)

    def at(self, W: Array) -> _Point:
        """Evaluate at (1, columns) weights."""
        return self._at(self._from_columns @ W[0])

    def _at(self, weights: Array) -> _Point:
        Z, scores = self._Z, weights @ self._Z
        proba, other = expit(scores), expit(-scores)
        variance = self._count * proba * other
        information = (Z * variance) @ Z.T
        sizes, directions = np.linalg.eigh(information)
        if not sizes[0] > _LEAST_INFORMATION * sizes[-1]:
            # The probabilities have rounded to 0 or 1. Such a point is worse than any other.
            return _Point(weights, -np.inf, 0 * weights, *[np.eye(len(Z))] * 2)
        leverage = variance * (((directions / np.sqrt(sizes)).T @ Z) ** 2).sum(axis=0)
        # It is as if each row had half its leverage as a further count in each class.
        residual = self._count * np.where(self._y, other, -proba) + leverage * (0.5 - proba)
        likelihood = inner(self._count, log_expit(np.where(self._y, scores, -scores)))
        curvature = information + (Z * (leverage * proba * other)) @ Z.T
        value = float(likelihood + np.log(sizes).sum() / 2)
        return _Point(weights, value, Z @ residual, information, curvature)

    def _ascent(self, point: _Point, fixed: Array | None = None) -> Iterator[tuple[_Point, float]]:
        """Yield ever better points, each with the standard errors that the step to it aimed for.

        The weights' product with (directions,) `fixed` stays as it is.
        """
        # Where classes separate, the curvature overstates some directions many times over.
        history = History()
        while True:
            step = history.corrected(point.gradient, partial(_solve, point.curvature, fixed))
            if fixed is not None:
                # A nearly singular curvature may have left the step no digits for that product.
                step -= fixed * (fixed @ step) / (fixed @ fixed)
            size = float(np.sqrt(abs(step @ point.curvature @ step)))
            for halvings in range(_MOST_HALVINGS):
                trial = self._at(point.weights + step / 2**halvings)
                if trial.value >= point.value - 1e-13 * abs(point.value):
                    break
            else:
                return
            if np.isfinite(point.value):
                history.add(trial.weights - point.weights, point.gradient - trial.gradient)
            yield (point := trial), size

    def maximise(self, W: Array, run: Run) -> Solution:
        """Find the estimates, from (1, columns) weights."""
        point = max(self.at(W), self.at(0 * W), key=_VALUE)
        outcome: Outcome = "max_iter"
        n_iter, steps = 0, self._ascent(point)
        while outcome == "max_iter" and n_iter < run.max_iter:
            # Without a further step, rounding hides all progress.
            (point, size), n_iter = next(steps, (point, 0.0)), n_iter + 1
            W = (self._to_columns @ point.weights)[None]
            if run.report and run.report(-point.value / self._count.sum(), W):
                outcome = "interrupted"
            if size <= max(run.tol / 100, 1e-12):
                outcome = "converged"
        return Solution(W, n_iter, outcome, "firth")

    def distance(self, point: _Point) -> float:
        """Return about how far a point is from the maximum, in standard errors."""
        if not np.isfinite(point.value):
            return np.inf
        return float(np.sqrt(point.gradient @ np.linalg.solve(point.curvature, point.gradient)))

    def profile(self, point: _Point, coefficient: Array, z: float) -> tuple[float, ...]:
        """Return a coefficient's standard error, its limits at z errors, and its statistic at 0.

        The coefficient is the weights' product with (columns,) `coefficient`. The statistic is the
        signed root of twice what the penalised likelihood loses, so it reads as a z-score.
        """
        best, fixed = self._settled(point, None), coefficient @ self._to_columns
        estimate = float(fixed @ best.weights)
        error = float(np.sqrt(fixed @ np.linalg.solve(best.information, fixed)))
        lower, upper = (self._limit(best, fixed, side * z * error, z) for side in (-1, 1))
        at_zero = self._highest_at(best, fixed, 0.0)
        statistic = np.sign(estimate) * _statistic(best, at_zero)
        return error, lower, upper, float(statistic)

    def _limit(self, best: _Point, fixed: Array, reach: float, z: float) -> float:
        """Return where the profile's statistic is z, by Newton's method from the Wald limit.

        The search is in multiples of that `reach`. Among several maxima it could go round in
        circles, so it stays between the last multiples that fell `inside` and `outside`.
        """
        estimate, start, multiple, inside, outside = fixed @ best.weights, best, 1.0, 0.0, np.inf
        # Once another maximum has beaten the one that was followed, each step looks for such.
        has_rivals = False
        for _ in range(_MOST_STEPS):
            point = self._moved(start, fixed, wanted := estimate + multiple * reach)
            is_narrow = outside - inside <= _LIMIT_ACCURACY
            if has_rivals or is_narrow or abs(_statistic(best, point) - z) <= _LIMIT_ACCURACY:
                rival = self._highest_at(best, fixed, wanted)
                if _statistic(best, rival) < _statistic(best, point) - _LIMIT_ACCURACY:
                    point, outside, has_rivals = rival, outside if has_rivals else np.inf, True
            if min(abs(_statistic(best, point) - z), outside - inside) <= _LIMIT_ACCURACY:
                return float(wanted)
            if (statistic := _statistic(best, point)) < z:
                inside, start = multiple, point
            else:
                outside = multiple
            # On the profile, all that is left of the gradient points along `fixed`.
            along = np.linalg.solve(point.curvature, fixed)
            slope = abs(reach * (point.gradient @ along) / (fixed @ along)) / statistic
            with np.errstate(divide="ignore"):
                newton, furthest = multiple + (z - statistic) / slope, min(outside, 3 * multiple)
            multiple = float(newton) if inside < newton < furthest else (inside + furthest) / 2
        return np.nan

    def _highest_at(self, best: _Point, fixed: Array, wanted: float) -> _Point:
        """Do as `_moved`, from several starts, since nearly separated rows make several maxima."""
        found = [self._moved(best, fixed, wanted)]
        for weights in 0 * best.weights, best.weights, 2 * best.weights:
            start = self._at(weights + fixed * (wanted - fixed @ weights) / (fixed @ fixed))
            found.append(self._settled(start, fixed))
        return max(found, key=_VALUE)

    def _moved(self, point: _Point, fixed: Array, wanted: float) -> _Point:
        """Return the best point at which a coefficient has a wanted value."""
        along = np.linalg.solve(point.curvature, fixed)
        along /= fixed @ along
        # The curvature says how the others best follow, but over a long way it may mislead.
        starts = (
            self._at(weights + along * (wanted - fixed @ weights))
            for weights in (point.weights, 0 * point.weights)
        )
        return self._settled(max(starts, key=_VALUE), fixed)

    def _settled(self, point: _Point, fixed: Array | None) -> _Point:
        steps = self._ascent(point, fixed)
        for _ in range(_MOST_STEPS):
            point, size = next(steps, (point, 0.0))
            if size <= _PROFILE_STEP:
                break
        return point


def _solve(curvature: Array, fixed: Array | None, gradient: Array) -> Array:
    """Return the (directions,) Newton step that leaves the product with `fixed` as it is."""
    if fixed is None:
        return np.linalg.solve(curvature, gradient)
    step, along = np.linalg.solve(curvature, np.column_stack([gradient, fixed])).T
    return step - along * (fixed @ step) / (fixed @ along)


def _statistic(best: _Point, point: _Point) -> float:
    return float(np.sqrt(2 * max(best.value - point.value, 1e-300)))
