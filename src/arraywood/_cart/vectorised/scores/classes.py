"""Costs from the weight of every class on both sides of every cut."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.targets.class_criteria import class_costs
from arraywood._cart.targets.kinds import Classes
from arraywood._cart.targets.logarithm import LN_2
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.frontier import Frontier
from arraywood._cart.vectorised.node_sums import NodeSums
from arraywood._cart.vectorised.scores.base import Scores

#: Up to these node weights, every product of two class weights is exact in the dtype.
_EXACT_PRODUCTS = ((46_000, np.int32), (94_000_000, np.float64))


def costs_of_counts(target: Classes, sums: NodeSums, *sides: Array) -> Array:
    """Return the (n,) summed costs of (stacked classes, n) weights that lie within `sums`."""
    dtype: type = np.float64
    if sums.weight_exponent is None:
        heaviest = sums.weight.max()
        dtype = next((dtype for limit, dtype in _EXACT_PRODUCTS if heaviest <= limit), np.int64)
    with np.errstate(invalid="ignore"):
        first, *others = (
            class_costs(target.criterion, side.astype(dtype, copy=False), target.outputs)
            for side in sides
        )
    for cost in others:
        first += cost
    return first


def counts_before(label: Array, weight: Array, bounds: Array, n_classes: int) -> Array:
    """Return the (classes, runs + 1) weight before each of (runs + 1,) `bounds`, from the first.

    `label` is (outputs, entries) and `weight` (entries,). No run may be empty.
    """
    within = slice(bounds[0], bounds[-1])
    running = np.zeros((n_classes, len(bounds)), dtype=weight.dtype)
    if len(bounds) * 8 < bounds[-1]:
        run = np.arange(1, len(bounds)).repeat(bounds[1:] - bounds[:-1])
    else:
        run = np.zeros(bounds[-1], dtype=np.intp)
        run[bounds[:-1]] = 1
        run = np.add.accumulate(run[within], out=run[within])
    for output in label:
        cell = output[within].astype(np.intp)
        cell *= len(bounds)
        cell += run
        np.add.at(running.ravel(), cell, weight[within])
    return np.add.accumulate(running, axis=1, out=running)


class ClassScores(Scores):
    """Keeps a running sum of each class's weight, which serves all segments at once."""

    def __init__(self, groups: Groups, block: Frontier, target: Classes) -> None:
        super().__init__(groups, block)
        self._target = target
        n_classes = len(block.sums.totals)
        label, weight, _ = groups.entries
        if len(label) == 1 and tuning.sums_class_by_class(n_classes):
            self._running = np.empty((n_classes, len(groups) + 1), dtype=weight.dtype)
            for index, running in enumerate(self._running):
                self.before_groups(weight * (label[0] == index), out=running)
        else:
            self._running = counts_before(label, weight, groups.entry_bounds, n_classes)

    def costs(self, cuts: Cuts) -> Array:
        """See `Scores.costs`."""
        sums = self.block.sums
        return costs_of_counts(self._target, sums, *cuts.sides(self._running, sums.totals))

    def estimates(self, cuts: Cuts) -> tuple[Array, Array | None]:
        """See `Scores.estimates`. Entropy is estimated with NumPy's much faster logarithm."""
        if self._target.criterion != "entropy":
            return self.costs(cuts), None
        cost = np.zeros(cuts.sizes.sum())
        for side in cuts.sides(self._running, self.block.sums.totals):
            cost += _x_log_x(side[self._target.outputs[0]].sum(axis=0))
            cost -= _x_log_x(side).sum(axis=0) / len(self._target.outputs)
        return cost / LN_2, cuts.of_nodes(self.block.sums.weight * 1e-10)

    def first_values(self, cuts: Cuts) -> Array:
        """See `Scores.first_values`."""
        sides = np.array(cuts.sides(self._running, self.block.sums.totals))
        with np.errstate(invalid="ignore"):
            return sides[:, 0] / (sides[:, 0] + sides[:, 1])


def _x_log_x(counts: Array) -> Array:
    terms = np.maximum(counts, 1).astype(np.float64)
    np.log(terms, out=terms)
    terms *= counts
    return terms
