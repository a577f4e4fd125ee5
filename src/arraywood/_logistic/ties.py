"""Choosing among a lasso's optima, so that the engine's route has no bearing on the model.

A lasso without a ridge has many optima if weight can move between columns at no cost. Two equal
columns may share a weight of 1 as (1, 0) or as (0.3, 0.7). The levels of a column may all shift,
if the intercept shifts back; and so may a column's weights for all classes. Each such tie goes to
the most even weights, here (0.5, 0.5), as it would under a tiny ridge (Tibshirani, 2013).
"""

import numpy as np

from arraywood._logistic.objective import Objective
from arraywood._utils.arrays import Array

#: Sums that differ by less than this share differ only by rounding.
_ROUNDING = 1e-12
#: Most classes whose subsets are all tried, and most shifts of such subsets.
_MOST_CLASSES, _MOST_SHIFTS = 10, 200


class Ties:
    """The tied columns of an objective. `order` is the (columns,) order that they have in X.

    A column's product with random numbers, over its lasso, is its *hash*. Equal columns have equal
    hashes, and those of a column's levels sum to zero. A weight times its lasso is its *cost*.
    """

    def __init__(self, objective: Objective, order: Array) -> None:
        self._objective = objective
        column = order[objective.lasso.take(order) > 0]
        noise = np.random.default_rng(0).random(len(objective.weight))
        if objective.has_free_intercept:
            noise -= noise.mean()
        product = objective.Z.sums(noise[None])[0].take(column)
        is_varying = np.abs(product) > _ROUNDING
        column = column[is_varying]
        hashes = product[is_varying] / objective.lasso.take(column)

        label = _labels(np.log(np.abs(hashes)), _ROUNDING)
        is_repeated = np.bincount(label).take(label) > 1
        self._repeated, self._sign = column[is_repeated], np.sign(hashes[is_repeated])
        self._label = np.unique(label[is_repeated], return_inverse=True)[1]

        # The running sum of the hashes is the same before a column's levels as after them.
        label = _labels(np.append(0, hashes.cumsum()), _ROUNDING * np.abs(hashes).max(initial=0))
        border = label.argsort(kind="stable")
        is_pair = (np.diff(label.take(border)) == 0) & (np.diff(border) > 2)
        ends = zip(border[:-1][is_pair], border[1:][is_pair], strict=True)
        self._levels = [column[first:last] for first, last in ends]
        self._tied = np.unique(np.concatenate([self._repeated, *self._levels]))
        self._Z = objective.Z.of_columns(self._tied) if len(self._tied) else None

    def _among_columns(self, W: Array, is_thorough: bool) -> Array:
        W, lasso, label = W.copy(), self._objective.lasso, self._label
        unit = lasso.take(self._repeated) * self._sign
        for weights in W:
            costs = np.bincount(label, weights.take(self._repeated) * unit) / np.bincount(label)
            weights[self._repeated] = costs.take(label) / unit
        for column in self._levels:
            costs = _centred((W[:, column] * lasso[column]).T).T
            if is_thorough and 1 < len(W) <= _MOST_CLASSES:
                costs = _evened_table(costs)
            W[:, column] = costs / lasso[column]
        return W

    def evened(self, W: Array, *, is_thorough: bool) -> Array:
        """Return the most even weights that give the same probabilities as (scores, columns) W.

        Only if it `is_thorough` does it shift classes and levels together, which takes longer.
        """
        if self._Z is not None:
            even = self._among_columns(W, is_thorough)
            change = self._Z.scores((even - W).take(self._tied, axis=1))
            change -= change.mean(axis=0) * (len(W) > 1)
            shift = change[:, 0] * self._objective.has_free_intercept
            even[:, -1] -= shift
            # A vast cell that two columns share would make their hashes equal too.
            W = even if np.abs(change - shift[:, None]).max() < 1e-9 else W
        return W if len(W) % 2 else _centred(W)


def _evened_table(costs: Array) -> Array:
    """Shift the rows and the columns of (classes, levels) costs, until they are most even.

    Each round raises the subset of the classes along which a nearly pure lasso falls fastest. Each
    level either stays, or is lowered as far, which moves the other classes instead.
    """
    subsets = (np.arange(1, 2 ** len(costs) - 1)[:, None] >> np.arange(len(costs))) & 1
    for _ in range(_MOST_SHIFTS):
        costs = _centred(costs)
        # So weak a ridge cannot outweigh the lasso of a single cost.
        ridge_slope = costs / (2 * np.abs(costs).sum() + 1e-300)
        corner = np.abs(ridge_slope) < _ROUNDING
        slope = np.sign(costs) * ~corner + ridge_slope
        if_staying, if_lowered = subsets @ (corner + slope), (1 - subsets) @ (corner - slope)
        slopes = np.minimum(if_staying, if_lowered).sum(axis=1)
        if slopes[best := slopes.argmin()] > -1e-9:
            break
        direction = subsets[best, :, None] - (if_lowered[best] < if_staying[best])
        moves = direction != 0
        costs[moves] = _centred((costs * direction)[moves]) * direction[moves]
    return costs


def _labels(values: Array, tolerance: float) -> Array:
    """Return (n,) whole numbers that are equal where (n,) values are, to within a tolerance."""
    order, label = values.argsort(), np.zeros(len(values), np.intp)
    label[order[1:]] = (np.diff(values.take(order)) > tolerance).cumsum()
    return label


def _centred(values: Array) -> Array:
    """Shift each column of (n, k) values toward a mean of zero, while zero stays a median.

    The sum of magnitudes is least around any median. So 0, 0, 2, 6 become -2, -2, 0, 4.
    """
    ordered, n = np.sort(values, axis=0), len(values)
    return values - np.clip(values.mean(axis=0), ordered[(n - 1) // 2], ordered[n // 2])
