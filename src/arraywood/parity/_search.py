"""The cost of a node's best cut, from the textbook formulas. It shares no code with the engines.

Every kind of candidate is put as a column of *keys*, one for each row. A cut sends the rows with
the lower keys left. So a number is its own key, and a ready-made split has the keys 0 and 1.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from arraywood._utils.arrays import Array

#: Absolute error has no running sums, so only this many evenly spread cuts of a column are tried.
_MEDIAN_CUTS = 12
#: Levels that are each tried alone against the rest.
_LONE_LEVELS = 12


@dataclass(frozen=True, eq=False)
class NodeRows:
    """The training rows of one node: (outputs, n) class indices or numbers, and (n,) weights."""

    criterion: str
    y: Array
    weight: Array
    min_rows: int = 1
    min_weight: float = 0.0

    @property
    def has_classes(self) -> bool:
        """Whether the target is classes."""
        return self.criterion in ("gini", "entropy", "log_loss")

    def cost(self, part: Array | slice = slice(None)) -> float:
        """Return the weight times the impurity of some of the rows, averaged over the outputs."""
        weight = self.weight[part]
        if not len(weight):
            return 0.0
        return float(np.mean([self._output_cost(y[part], weight) for y in self.y]))

    def _output_cost(self, y: Array, weight: Array) -> float:
        if self.has_classes:
            counts = np.bincount(y, weight)
            shares = counts / counts.sum()
            return float(
                counts @ (1 - shares)
                if self.criterion == "gini"
                else -xlogy(counts, shares).sum() / np.log(2)
            )
        if self.criterion == "absolute_error":
            order = y.argsort()
            median = y[order[weight[order].cumsum().searchsorted(weight.sum() / 2)]]
            return weight @ np.abs(y - median)
        deviation = y - y[0]
        deviation -= np.average(deviation, weights=weight)
        if self.criterion == "poisson":
            return weight @ xlogy(y, y / np.average(y, weights=weight)) if y.any() else 0.0
        return weight @ deviation**2

    def split_cost(self, goes_left: Array) -> float:
        """Return the cost of both sides of a split, given (n,) flags."""
        return self.cost(goes_left) + self.cost(~goes_left)

    def best_cost(self, keys: Array) -> float:
        """Return the cost of the best allowed cut in (n, columns) keys, or infinity."""
        order = keys.argsort(axis=0)
        ordered = np.take_along_axis(keys, order, axis=0)
        weight = self.weight[order]
        left, right = _both_sides(weight)
        n_left = np.arange(1, len(keys))[:, None]
        allowed = (ordered[1:] > ordered[:-1]) & (np.minimum(left, right) >= self.min_weight)
        allowed &= np.minimum(n_left, len(keys) - n_left) >= self.min_rows
        if self.criterion == "poisson":
            for y in self.y:
                allowed &= np.minimum(*_both_sides(y[order])) > 0
        if self.criterion == "absolute_error":
            cuts = [(column, flags.nonzero()[0]) for column, flags in enumerate(allowed.T)]
            tried = [
                (column, each)
                for column, cut in cuts
                for each in cut[:: 1 + len(cut) // _MEDIAN_CUTS]
            ]
        else:
            # Running sums only rank the cuts. The best is then costed afresh.
            merit = sum(self._merits(y, order, weight, left, right) for y in self.y)
            best = np.where(allowed, merit, -np.inf).argmax() if allowed.any() else None
            tried = [] if best is None else [divmod(best, keys.shape[1])[::-1]]
        splits = (keys[:, column] <= ordered[cut, column] for column, cut in tried)
        return min(map(self.split_cost, splits), default=np.inf)

    def _merits(self, y: Array, order: Array, weight: Array, left: Array, right: Array) -> Array:
        """Return (n - 1, columns) numbers that are higher where a cut leaves less cost."""
        parts: Iterable[Array]
        if self.has_classes:
            parts = (y[order] == label for label in np.unique(y))
        else:
            parts = [(y if self.criterion == "poisson" else y - np.median(y))[order]]
        merit = np.zeros(left.shape)
        for part in parts:
            for total, side in zip(_both_sides(weight * part), (left, right), strict=True):
                is_quadratic = self.criterion in ("gini", "squared_error", "friedman_mse")
                merit += total * (total / side) if is_quadratic else xlogy(total, total / side)
        return merit

    def level_keys(self, codes: Array, *, is_binary: bool) -> Array:
        """Return (n, columns) keys for (n,) codes, whose cuts are subsets that the rules try.

        `is_binary` says that the whole target has at most two classes.
        """
        _, level, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        y = self.y[0]
        is_plain = len(self.y) == 1 and self.criterion != "absolute_error"
        if not is_plain or not is_binary:
            return (level[:, None] == np.argsort(-sizes)[:_LONE_LEVELS]) * 1.0
        share = (y - y.min()) / (np.ptp(y) or 1)
        mean = np.bincount(level, self.weight * share) / np.bincount(level, self.weight)
        # Levels whose means differ only by rounding may come in either order.
        order = mean.argsort()
        rank = np.append(0, (np.diff(mean[order]) > 1e-9).cumsum())
        return rank[order.argsort()][level, None] * 1.0


def number_keys(x: Array) -> Array:
    """Return keys for (n, columns) values, with the missing ones on the right and on the left."""
    is_missing = np.isnan(x)
    on_the_left = np.where(is_missing, -np.inf, x)[:, is_missing.any(axis=0)]
    return np.hstack([np.where(is_missing, np.inf, x), on_the_left])


def _both_sides(values: Array) -> tuple[Array, Array]:
    """Return the (n - 1, columns) sums of (n, columns) values before each cut, and after it."""
    return values[:-1].cumsum(axis=0), values[:0:-1].cumsum(axis=0)[::-1]
