"""Deciding whether a fit has an optimum. Only its unpenalised columns can take that away.

A *margin* is how far a row's own score is above one other class's. The classes are *separable*
if some direction raises a margin and lowers none: the loss then falls along it for ever. This
depends on the rows alone, not on their weights.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from arraywood._logistic.objective import Objective
from arraywood._utils.arrays import Array, Matrix, dense

#: Up to this many weights a linear program is quick.
_FEW_WEIGHTS = 200
#: Margins this small, beside the terms that they are the sum of, are zero.
_ROUNDING = 1e-11
#: Any other status of `linprog` is numerical trouble, and the next method and tolerance are tried.
_SOLVED, _INFEASIBLE = 0, 2
_ATTEMPTS = (("highs", 1e-10), ("highs-ipm", 1e-9), ("highs-ds", 1e-7))


def separating_columns(objective: Objective, W: Array, *, is_finished: bool) -> Array | None:
    """Return (n,) columns that separate the classes, or None if the classes overlap.

    (scores, columns) `W` is where a solver stopped, and only speeds up the search. A large fit
    that was cut short is spared the linear program; None then means that none were found.
    """
    if objective.is_penalised:
        free = objective.unpenalised
        found = separating_columns(objective.of_columns(free), W[:, free], is_finished=is_finished)
        return None if found is None else free.take(found)
    Z = objective.Z.whole()
    present = objective.class_weights.nonzero()[0]
    n_features = Z.shape[0] - objective.has_free_intercept
    if len(present) < 2:
        return np.empty(0, dtype=np.intp)
    alone = _separates_alone(Z[:n_features], objective.target, objective.has_free_intercept)
    if alone.any():
        return alone.nonzero()[0]
    shown = separating_at(objective, W)
    if W.size > _FEW_WEIGHTS and (shown is not None or not is_finished):
        return shown
    target, hint = present.searchsorted(objective.target), objective.margins(W).min(axis=0)
    direction = _separating_direction(_evened_out(Z), target, n_features, hint)
    if direction is None:
        # The program can miss a margin that is tiny beside its tolerance.
        return shown
    size = np.abs(direction).max(axis=0)[:n_features]
    return (size > 1e-9 * size.max()).nonzero()[0]


def separating_at(objective: Objective, W: Array) -> Array | None:
    """If (scores, columns) W gets every row right, return its (n,) columns by influence."""
    if not objective.margins(W).min() > 0:
        return None
    spread = objective.Z.sums_of_magnitudes(np.ones((1, objective.Z.shape[1])))[0]
    influence = (np.abs(W).max(axis=0) * spread)[: len(spread) - objective.has_free_intercept]
    return np.argsort(-influence, kind="stable")[: np.count_nonzero(influence)]


def _separates_alone(Z: Matrix, target: Array, has_intercept: bool) -> Array:
    """Flag the (features,) columns in which a threshold has no class on both of its sides.

    Rows may lie on it. So a 0/1 column counts as soon as one class has only zeros there. Without
    an intercept the threshold must be zero.
    """
    parts = (Z[:, (target == each).nonzero()[0]] for each in np.unique(target))
    ranges = np.array([[dense(Z.min(axis=1)).ravel(), dense(Z.max(axis=1)).ravel()] for Z in parts])
    # With the classes in order of their ranges, the threshold has the first few below it.
    order = np.lexsort((ranges[:, 1], ranges[:, 0]), axis=0)
    low, high = (np.take_along_axis(ranges[:, end], order, axis=0) for end in (0, 1))
    below, above = np.maximum.accumulate(high)[:-1], low[1:]
    if has_intercept:
        return (below <= above).any(axis=0) & (low[0] < high.max(axis=0))
    return np.logical_and(((below <= 0) & (above >= 0)).any(axis=0), ranges.any(axis=(0, 1)))


def _evened_out(Z: Matrix) -> Matrix:
    """Return Z as a sparse (rows, columns) matrix, scaled so that no value hides the others.

    Each column is divided by its median magnitude, and then each row by its largest.
    """
    Z = sparse.csr_array(Z, copy=True)
    Z.eliminate_zeros()
    sizes = np.diff(Z.indptr)
    column = np.arange(len(sizes)).repeat(sizes)
    ordered = np.abs(Z.data)[np.lexsort([np.abs(Z.data), column])]
    Z.data /= ordered[(Z.indptr[:-1] + (sizes - 1) // 2)[column]]
    Z.data /= dense(abs(Z).max(axis=0)).ravel()[Z.indices]
    return Z.T.tocsr()


def _separating_direction(X: Matrix, target: Array, n_features: int, hint: Array) -> Array | None:
    """Return (classes - 1, columns) weights that separate, with few features, or None.

    The linear program is: keep all margins at 0 or more, and make their mean 1. It starts from the
    rows with the lowest (rows,) `hint`, and takes in further ones only when a solution fails them.
    """
    n_classes = target.max() + 1
    n_rows, n_columns = X.shape
    own = target == np.arange(n_classes)[:, None]
    mean_margin = ((own * n_classes - 1.0) @ X)[1:].ravel() / n_rows
    price = np.tile(np.arange(n_columns) < n_features, 2 * (n_classes - 1)) + 1e-6
    batch = max(200, 4 * n_columns)
    is_taken = np.zeros(own.shape, dtype=bool)
    is_taken[:, np.argsort(hint, kind="stable")[:batch]] = True
    is_taken &= ~own
    while True:
        other, row = is_taken.nonzero()
        blocks = [X[row] * (own[k, row] * 1.0 - (other == k))[:, None] for k in range(1, n_classes)]
        margins = sparse.vstack([sparse.hstack(blocks), sparse.csr_array(mean_margin[None])])
        least = np.append(np.zeros(len(row)), 1)
        for method, tolerance in _ATTEMPTS:
            options = {"primal_feasibility_tolerance": tolerance}
            constraints = sparse.hstack([-margins, margins]), -least
            result = linprog(price, *constraints, method=method, options=options)
            if result.status in (_SOLVED, _INFEASIBLE):
                break
        if result.status != _SOLVED:
            return None
        direction = np.subtract(*result.x.reshape(2, n_classes - 1, n_columns))
        # Between two classes that the direction does not part, its rounding would fail rows.
        direction[np.abs(direction) < _ROUNDING * np.abs(direction).max()] = 0
        weights = np.vstack([np.zeros(n_columns), direction])
        scores = weights @ X.T
        sizes = np.abs(weights) @ abs(X).T
        margin = (scores * own).sum(axis=0) - scores
        fails = margin < -_ROUNDING * (sizes + (sizes * own).sum(axis=0))
        new = (fails & ~is_taken).ravel().nonzero()[0]
        if not len(new):
            return None if fails.any() else direction
        is_taken.ravel()[new[np.argsort(margin.take(new))[: batch * (n_classes - 1)]]] = True
