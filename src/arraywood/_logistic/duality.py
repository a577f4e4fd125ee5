"""Proof that a point is near the optimum.

Take any probabilities q for the rows, and the gradient g that the loss would have with them. By
Fenchel's duality, the objective cannot fall by more than the *duality gap*::

    sum(weight * KL(q, p)) + sum(penalty(W) + conjugate_penalty(-g) + g * W)

The first term is small if q is near the model's own probabilities p, and the second if g balances
the penalty. A Newton step supplies both: its linear forecast of the probabilities balances the
penalty exactly, and lies near p once the step is short.

Newton's own estimate of the gap can be faked. A row with x = 999999999 is soon fitted all but
perfectly, with p = 1e-10 for the wrong class, and yet its curvature hides the gradient of the
whole column. But to balance that gradient the forecast needs q < 0, which is no probability. It is
raised to 0, the gradient shows in g, and the gap stays large.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arraywood._logistic.curvature import Cholesky, Curvature, anchor_class_sums
from arraywood._logistic.objective import Objective, Point, soft_threshold
from arraywood._utils.arrays import Array, inner

#: How far the last digits of X can move a sum over it, relative to the sum of its magnitudes.
_LAST_DIGITS = 8 * 2.0**-52
#: An unpenalised weight counts as balanced with a gradient of this share of the objective.
_BALANCED = 64 * _LAST_DIGITS


class Proof(NamedTuple):
    """A bound on how far the objective can still fall.

    `keeps_every_class` says that q leaves every class at least half of its probability.
    """

    gap: float
    keeps_every_class: bool
    #: q is the point's probabilities, with this (scores, n) weighted change in some of the rows.
    point: Point
    change: Array
    row: Array | None

    def residuals(self, objective: Objective) -> Array:
        """Return the (scores, rows) weighted residuals under q, from which g follows."""
        residuals = objective.residuals(self.point)
        residuals[:, slice(None) if self.row is None else self.row] += self.change
        return residuals


def gradient_rounding(objective: Objective, point: Point) -> Array:
    """Return the (scores, columns) amounts by which X's last digits could change the gradient."""
    sizes = objective.residual_sizes(point)
    magnitudes = objective.Z.sums_of_magnitudes(sizes)
    return _LAST_DIGITS * (magnitudes + sizes.sum(axis=1, keepdims=True) * objective.offset)


def prove(
    objective: Objective, point: Point, curvature: Curvature, step: Array, rounding: Array | None
) -> Proof:
    """Bound the gap at a point, by what a (scores, columns) step forecasts under `curvature`.

    Any step and any curvature give a true bound, even an old one of a few rows. A gradient within
    `rounding` of balance counts as balanced; the bound then holds for X with other last digits.
    """
    gradient = point.gradient - objective.ridge * point.W
    change = curvature.response(curvature.Z.scores(step))
    allowed = np.zeros_like(step) if rounding is None else rounding.copy()
    if objective.has_free_intercept:
        allowed[:, -1] = _BALANCED * min(point.value, 1)
    # Without any penalty, the step itself has balanced the features.
    intercept = np.arange(step.shape[1] - objective.has_free_intercept, step.shape[1])
    free = objective.unpenalised if objective.is_penalised and objective.may_separate else intercept
    _balance(curvature.of_columns(free), change, gradient[:, free], allowed[:, free])
    divergence, keeps_every_class = _make_probabilities(objective, point, curvature, change)
    gradient += curvature.Z.sums(change)
    if not keeps_every_class:
        # Where the change cancels a huge row's gradient, that sum's rounding could hide others.
        allowed -= 2 * _LAST_DIGITS * curvature.Z.sums_of_magnitudes(np.abs(change))
    if objective.n_scores > 1 and objective.has_free_intercept:
        # A class without rows has no optimum, and next to no probability left to lose.
        allowed[objective.class_weights == 0] = np.inf
    balanced = -objective.ridge * point.W - objective.lasso * np.sign(point.W)
    excess = gradient - balanced
    gradient = balanced + np.copysign(np.maximum(np.abs(excess) - allowed, 0), excess)
    gap = _gap(point.W, gradient, objective.ridge, objective.lasso, divergence, point.value)
    return Proof(gap, keeps_every_class, point, change, curvature.row)


def _balance(curvature: Curvature, change: Array, gradient: Array, limit: Array) -> None:
    """Adjust the (scores, rows) change, to cancel the gradient of a curvature's columns.

    Those have no penalty. The `gradient`, and the `limit` that counts as cancelled, are
    (scores, columns).
    """
    excess, no_ridge = gradient + curvature.Z.sums(change), np.zeros_like(curvature.ridge)
    if (np.abs(excess) > limit).any():
        # Its ridge may hold a step's damping.
        hessian = replace(curvature, ridge=no_ridge).matrix()
        if len(excess) > 1:
            anchor_class_sums(hessian, no_ridge)
        change += curvature.response(curvature.Z.scores(Cholesky(hessian).solve(-excess)))


def _make_probabilities(
    objective: Objective, point: Point, curvature: Curvature, change: Array
) -> tuple[float, bool]:
    """Cut the (scores, rows) change of weighted probabilities back, so that none turns negative.

    Return the chi-squared divergence, which is at least KL's, and `Proof.keeps_every_class`.
    """
    row = slice(None) if curvature.row is None else curvature.row
    weight = objective.weight[row]
    proba = point.proba[:, row]
    mass = weight * proba
    if objective.n_scores == 1:
        sign = objective.wrong_sign[row]
        other = weight * (1 - proba)
        change *= sign
        keeps_every_class = bool(((-2 * change <= mass) & (2 * change <= other)).all())
        np.clip(change, -mass, other, out=change)
        change *= sign
        mass *= 1 - proba
    elif not (keeps_every_class := bool((-2 * change <= mass).all())):
        deficit = np.maximum(-mass - change, 0)
        change += deficit
        change.ravel()[cell := curvature.likeliest_cell] -= deficit.sum(axis=0)
        if (change.take(cell) < -mass.take(cell)).any():
            return np.inf, False
    return float(inner(change, change / np.maximum(mass, 1e-308))), keeps_every_class


def _gap(
    W: Array, gradient: Array, ridge: Array, lasso: Array, divergence: float, value: float
) -> float:
    """Return the gap at (scores, columns) weights, where the objective has a `value`.

    `gradient` is g, and `divergence` at least that of q. The penalties are (columns,).
    """
    if not divergence < value:
        return value
    excess = soft_threshold(gradient, lasso)
    has_ridge = ridge > 0
    imbalance = (excess + ridge * W)[:, has_ridge]
    gap = divergence + (imbalance * (imbalance / ridge[has_ridge])).sum() / 2
    gap += (lasso * np.abs(W) + (gradient - excess * has_ridge) * W).sum()
    # Without a ridge, the conjugate is infinite unless the lasso holds g. So q is moved toward
    # the labels, which shrinks g. The labels alone show only that the objective is at least 0.
    unheld = (excess != 0) & ~has_ridge
    share = (lasso[unheld.nonzero()[1]] / np.abs(gradient[unheld])).min(initial=1)
    gap = share * gap + (1 - share) * value
    return float(gap) if gap < value else value
