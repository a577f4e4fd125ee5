"""Standard errors of an unpenalised fit, and how far a sandwich estimate can be trusted.

All arrays of results are (classes - 1, columns): against the first class, in the user's units, and
with any intercept last.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from arraywood._logistic.curvature import Curvature
from arraywood._logistic.design import Design
from arraywood._logistic.objective import Objective
from arraywood._utils.arrays import Array, Matrix, dense

MAX_COEFFICIENTS = 5000
#: Cells of gradients that are held at once.
_GRADIENT_CELLS = 1 << 22
#: A variance to which so many groups add evenly is as good as known.
_ENOUGH_GROUPS = 200


class Covariance:
    """The inverse of the observed information at (scores, columns) weights."""

    def __init__(
        self, objective: Objective, design: Design, W: Array, n_rows: float, *, is_singular: bool
    ) -> None:
        self._objective = replace(objective, weight=objective.weight * n_rows)
        self._point = self._objective.at(W)
        self._curvature = Curvature.at(self._objective, self._point)
        self._free = np.ones(W.shape, dtype=bool)
        self._free[0] = len(W) == 1
        # The covariance is ``spread @ spread.T``, whose sums of squares cannot cancel.
        self._spread = _inverse(self._curvature.root(self._free), is_singular)
        #: The number of free coefficients. If columns are dependent, the errors of the others hold.
        self.rank = self._spread.shape[1]
        #: How far the weights are from the optimum, in standard errors.
        self.distance = float(np.linalg.norm(self._point.gradient[self._free] @ self._spread))
        # Row j says what the solver's weight j adds to each of the user's coefficients.
        coef, intercept = design.to_user(np.eye(W.shape[1]))
        to_user = np.column_stack([coef, intercept]) if design.has_intercept else coef
        self._users_spread = to_user.T @ self._spread.reshape(-1, W.shape[1], self.rank)

    def errors(self) -> Array:
        """Return the errors that hold if the model does."""
        return np.linalg.norm(self._users_spread, axis=2)

    def sandwich_errors(self, groups: Array) -> Array:
        """Return the errors that hold if the groups, numbered in (rows,), are independent.

        A group moves the estimate by the covariance times its own gradient. Those moves add up.
        """
        residuals, squares = self._objective.residuals(self._point), np.zeros(1)
        step = max(1, _GRADIENT_CELLS // self._free.size)
        for first in range(0, groups.max() + 1, step):
            gradients = self._group_sums(residuals, groups - first, min(step, groups.max() + 1))
            squares = squares + ((self._influence @ gradients.T) ** 2).sum(axis=2)
        return np.sqrt(squares)

    def sandwich_accuracy(self, groups: Array) -> tuple[Array, Array]:
        """Return the share of the true variance that a sandwich finds, and its degrees of freedom.

        The fit has absorbed a part of each group's move, so the sum of their squares is too low.
        It is also noisy. Both follow from the covariance B of the moves, if the model holds: the
        sum has the mean ``trace(B)``, and by Satterthwaite ``trace(B)**2 / sum(B**2)`` degrees of
        freedom. For 5 equal groups, that is 4 / 5 of the variance, and 4 degrees.
        """
        share, freedom = np.ones((2, *self._influence.shape[:2]))
        weight, direction = self._objective.weight, np.zeros(self._free.shape)
        for place in np.ndindex(share.shape):
            direction[self._free] = self._influence[place]
            scores = self._objective.Z.scores(direction)
            response = self._curvature.response(scores)
            # The variance of each group's move, had the fit absorbed nothing.
            whole = np.bincount(groups, (scores * response).sum(axis=0) * weight)
            total, trace, squares = whole.sum(), whole.sum(), whole @ whole
            if 0 < total**2 < _ENOUGH_GROUPS * squares:
                largest = np.argsort(-whole)[:_ENOUGH_GROUPS]
                B = self._covariance_of_moves(response, groups, largest, whole[largest])
                trace += np.trace(B) - whole[largest].sum()
                squares += (B * B).sum() - whole[largest] @ whole[largest]
            with np.errstate(invalid="ignore", divide="ignore"):
                share[place], freedom[place] = trace / total, trace**2 / squares
        return share, freedom

    def _covariance_of_moves(
        self, response: Array, groups: Array, chosen: Array, whole: Array
    ) -> Array:
        """Return B for (n,) chosen groups, given their (n,) variances before the fit."""
        place = np.full(groups.max() + 1, -1)
        place[chosen] = np.arange(len(chosen))
        bends, gradients = (
            self._group_sums(each, place.take(groups), len(chosen))
            for each in (response, response * self._objective.weight)
        )
        # A group's move loses this row times the gradient of all rows.
        absorbed = bends @ self._spread @ self._spread.T
        shared, noise = gradients @ absorbed.T, absorbed @ self._gradient_root.T
        return np.diag(whole) - shared - shared.T + noise @ noise.T

    def _group_sums(self, factors: Array, groups: Array, n_groups: int) -> Array:
        """Add up (scores, rows) factors times Z as (n_groups, weights); skip other groups' rows."""
        row = ((groups >= 0) & (groups < n_groups)).nonzero()[0]
        layout, shape = (groups.take(row), row), (n_groups, len(groups))
        adders = (
            sparse.csr_array((each[row], layout), shape) for each in factors[self._free[:, 0]]
        )
        return np.hstack([dense(adder @ self._rows) for adder in adders])

    @cached_property
    def _rows(self) -> Matrix:
        Z = self._objective.Z.whole()
        return sparse.csr_array(Z.T) if sparse.issparse(Z) else np.ascontiguousarray(Z.T)

    @cached_property
    def _influence(self) -> Array:
        """How a gradient moves each of the user's coefficients: (classes - 1, columns, weights)."""
        return self._users_spread @ self._spread.T

    @cached_property
    def _gradient_root(self) -> Array:
        """The (weights, weights) root of the covariance of all rows' gradient."""
        return replace(self._curvature, weight=self._objective.weight**2).root(self._free)


def _inverse(root: Array, is_singular: bool) -> Array:
    """Return the (weights, rank) inverse of a root, without the directions that are flat."""
    if not is_singular:
        return np.linalg.inv(root)
    norm = np.linalg.norm(root, axis=0)
    norm[norm == 0] = 1
    _, values, directions = np.linalg.svd(root / norm)
    return (directions[values > 1e-11] / norm).T / values[values > 1e-11]
