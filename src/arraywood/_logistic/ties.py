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

    def _among_columns(self, W: Array) -> Array:
        W, lasso, label = W.copy(), self._objective.lasso, self._label
        unit = lasso.take(self._repeated) * self._sign
        for weights in W:
            costs = np.bincount(label, weights.take(self._repeated) * unit) / np.bincount(label)
            weights[self._repeated] = costs.take(label) / unit
        for column in self._levels:
            W[:, column] = _centred((W[:, column] * lasso[column]).T).T / lasso[column]
        return W

    def evened(self, W: Array) -> Array:
        """Return the most even weights that give the same scores as the (scores, columns) W."""
        if self._Z is not None:
            even = self._among_columns(W)
            change = self._Z.scores((even - W).take(self._tied, axis=1))
            shift = change[:, 0] * self._objective.has_free_intercept
            even[:, -1] -= shift
            # A vast cell that two columns share would make their hashes equal too.
            W = even if np.abs(change - shift[:, None]).max() < 1e-9 else W
        return W if len(W) % 2 else _centred(W)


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
