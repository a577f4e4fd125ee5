"""The one objective that every solver minimises.

With weights W of shape (scores, columns) and scores ``W @ Z`` of shape (scores, rows)::

    sum(weight * cross_entropy) + sum(ridge * W**2) / 2 + sum(lasso * abs(W))

This is scikit-learn's objective divided by the total sample weight. Two classes have one row of
scores, for the second class; more classes have one row each.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from arraywood._logistic.design import DesignMatrix
from arraywood._utils.arrays import Array, inner

#: exp overflows a little above this.
_LARGEST_EXPONENT = 700.0


class Point(NamedTuple):
    """The objective at some weights."""

    #: The (scores, columns) weights.
    W: Array
    value: float
    #: Shaped like them. It leaves out the lasso term.
    gradient: Array
    #: The (scores, rows) probabilities. With one row of scores, they are those of the wrong class,
    #: which keep more digits and give the same curvature.
    proba: Array


@dataclass(frozen=True, eq=False)
class Objective:
    """Data and penalties."""

    Z: DesignMatrix
    #: The (rows,) class indices, and their positive weights, which sum to 1.
    target: Array
    weight: Array
    n_scores: int
    #: These two are (columns,).
    ridge: Array
    lasso: Array
    #: Whether the last column is ones, without a penalty.
    has_free_intercept: bool = False
    #: What centring took from each of the (columns,). It shows how many digits the data has.
    offset: Array | float = 0.0
    #: Whether some feature's penalty has a factor of 0. A ridge of 0 may also be an underflow.
    has_exempt_features: bool = False

    def scaled(self, factor: float) -> Self:
        """Return the objective under a multiple of its penalty."""
        if factor == 1:
            return self
        with np.errstate(over="ignore"):
            ridge, lasso = (np.minimum(each * factor, 1e300) for each in (self.ridge, self.lasso))
        return replace(self, ridge=ridge, lasso=lasso)

    def of_columns(self, column: Array) -> Self:
        """Return the objective in (n,) columns, which must end with any intercept's."""
        return replace(
            self,
            Z=self.Z.of_columns(column),
            ridge=self.ridge.take(column),
            lasso=self.lasso.take(column),
            offset=np.broadcast_to(self.offset, len(self.ridge)).take(column),
        )

    @cached_property
    def has_lasso(self) -> bool:
        """Whether the objective has corners."""
        return bool(self.lasso.any())

    @cached_property
    def is_pure_lasso(self) -> bool:
        """Whether there is a lasso without any ridge."""
        return self.has_lasso and not self.ridge.any()

    @cached_property
    def is_penalised(self) -> bool:
        """Whether there is any penalty."""
        return self.has_lasso or bool(self.ridge.any())

    @cached_property
    def unpenalised(self) -> Array:
        """The (n,) columns without any penalty."""
        return ((self.ridge == 0) & (self.lasso == 0)).nonzero()[0]

    @cached_property
    def may_separate(self) -> bool:
        """Whether some feature has no penalty, so that there need not be an optimum."""
        return self.has_exempt_features or not self.is_penalised

    @cached_property
    def class_weights(self) -> Array:
        """The (classes,) total weights."""
        return np.bincount(self.target, self.weight, max(2, self.n_scores))

    @cached_property
    def _own_cell(self) -> Array:
        return self.target * len(self.target) + np.arange(len(self.target))

    @cached_property
    def wrong_sign(self) -> Array:
        """With one row of scores: the (rows,) sign of a score that favours the wrong class."""
        return 1.0 - 2.0 * self.target

    def at(self, W: Array) -> Point:
        """Evaluate the objective and its gradient."""
        scores = self.Z.scores(W)
        loss, proba, residual = (self._sigmoid if self.n_scores == 1 else self._softmax)(scores)
        shrinkage = self.ridge * W
        value = loss + inner(shrinkage, W) / 2
        if self.has_lasso:
            value += (np.abs(W) * self.lasso).sum()
        return Point(W, float(value), self.Z.sums(residual) + shrinkage, proba)

    def _sigmoid(self, scores: Array) -> tuple[float, Array, Array]:
        """Return the loss, and the (1, rows) probabilities and weighted residuals."""
        scores *= self.wrong_sign
        loss = 0.0
        if scores.max() > _LARGEST_EXPONENT:
            loss = inner(np.maximum(scores[0] - _LARGEST_EXPONENT, 0), self.weight)
            np.minimum(scores, _LARGEST_EXPONENT, out=scores)
        wrong = np.exp(scores, out=scores)
        loss += inner(np.log1p(wrong[0]), self.weight)
        wrong /= wrong + 1
        residual = wrong * self.weight
        residual *= self.wrong_sign
        return loss, wrong, residual

    def _softmax(self, scores: Array) -> tuple[float, Array, Array]:
        """Return the loss, and the (classes, rows) probabilities and weighted residuals."""
        scores -= scores.max(axis=0)
        own = scores.take(self._own_cell)
        proba = np.exp(scores, out=scores)
        # Summing the other classes apart keeps the digits of a row that is almost certain.
        own_exp = proba.take(self._own_cell)
        proba.ravel()[self._own_cell] = 0
        others = proba.sum(axis=0)
        loss = inner(np.log1p(others + (own_exp - 1)) - own, self.weight)
        inverse = 1 / (others + own_exp)
        proba *= inverse
        residual = proba * self.weight
        residual.ravel()[self._own_cell] = -others * inverse * self.weight
        proba.ravel()[self._own_cell] = own_exp * inverse
        return loss, proba, residual

    def residual_sizes(self, point: Point) -> Array:
        """Return the (scores, rows) magnitudes of the weighted residuals that make the gradient."""
        sizes = point.proba * self.weight
        if self.n_scores > 1:
            sizes.ravel()[self._own_cell] = 0
            sizes.ravel()[self._own_cell] = sizes.sum(axis=0)
        return sizes

    def residuals(self, point: Point) -> Array:
        """Return the (scores, rows) weighted residuals themselves: probability less label."""
        sizes = self.residual_sizes(point)
        if self.n_scores == 1:
            return sizes * self.wrong_sign
        sizes.ravel()[self._own_cell] *= -1
        return sizes

    def margins(self, W: Array) -> Array:
        """Return how far each row's own score is above each other class's: (others, rows)."""
        scores = self.Z.scores(W)
        if self.n_scores == 1:
            return -scores * self.wrong_sign
        other = (self.target + np.arange(1, self.n_scores)[:, None]) % self.n_scores
        return scores.take(self._own_cell) - np.take_along_axis(scores, other, axis=0)

    def slopes(self, point: Point, step: Array) -> tuple[float, float]:
        """Return the derivatives along a (scores, columns) step, just before and after a point."""
        if not self.has_lasso:
            return (slope := float(inner(point.gradient, step))), slope
        slope = float(inner(point.gradient + self.lasso * np.sign(point.W), step))
        corner = float((np.abs(step) * (point.W == 0) * self.lasso).sum())
        return slope - corner, slope + corner


def steepest(W: Array, gradient: Array, lasso: Array) -> Array:
    """Return the shortest subgradient, shaped like W. It is zero exactly at the optimum."""
    return np.where(W == 0, soft_threshold(gradient, lasso), gradient + lasso * np.sign(W))


def soft_threshold(values: Array, amount: Array) -> Array:
    """Move values toward zero by `amount`, and no further."""
    return values - np.minimum(np.maximum(values, -amount), amount)
