"""The costs of cuts for classes: from a running sum of each, or for many from a second sort."""

from collections.abc import Callable
from functools import partial

import numpy as np

from arraywood._cart.criteria import LN_2, Classes, class_costs
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.cuts import Cuts, Groups, Scores
from arraywood._cart.vectorised.state import Frontier, NodeSums
from arraywood._utils.arrays import Array, run_bounds, totals_before

#: Up to these node weights, every product of two class weights is exact in the dtype.
_EXACT_PRODUCTS = ((46_000, np.int32), (94_000_000, np.float64))
#: Terms are rounded to integers on this scale, so that their running sums do not drift.
_TERM_SCALE = 2.0**56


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
        label, weight, _ = groups.entries
        self._running = counts_before(label, weight, groups.entry_bounds, len(block.sums.totals))

    def costs(self, cuts: Cuts) -> Array:
        """Return the (cuts,) exact costs, from each class's weight on both sides."""
        sums = self.block.sums
        return costs_of_counts(self._target, sums, *cuts.sides(self._running, sums.totals))

    def estimates(self, cuts: Cuts) -> tuple[Array, Array | None]:
        """Return (cuts,) costs and errors. Entropy is estimated with NumPy's faster logarithm."""
        if self._target.criterion != "entropy":
            return self.costs(cuts), None
        cost = np.zeros(cuts.sizes.sum())
        for side in cuts.sides(self._running, self.block.sums.totals):
            cost += _x_log_x(side[self._target.outputs[0]].sum(axis=0))
            cost -= _x_log_x(side).sum(axis=0) / len(self._target.outputs)
        return cost / LN_2, cuts.of_nodes(self.block.sums.weight * 1e-10)

    def first_values(self, cuts: Cuts) -> Array:
        """Return the (2, cuts) share of the first class on both sides."""
        sides = np.array(cuts.sides(self._running, self.block.sums.totals))
        with np.errstate(invalid="ignore"):
            return sides[:, 0] / (sides[:, 0] + sides[:, 1])


def _x_log_x(counts: Array) -> Array:
    terms = np.maximum(counts, 1).astype(np.float64)
    np.log(terms, out=terms)
    terms *= counts
    return terms


def _entropy_term(share: Array) -> Array:
    return -share * np.log2(np.maximum(share, 1e-300))


#: For each criterion: a class's term, given its share of the node's weight; and a side's cost,
#: given its own share and the sum of its terms. Other criteria are counted class by class.
SUMS_OF_TERMS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "gini": (np.square, lambda share, terms: share - terms / share),
    "entropy": (_entropy_term, lambda share, terms: terms - _entropy_term(share)),
}


class ManyClassScores(Scores):
    """Costs in time and memory that do not grow with the number of classes.

    Gini and entropy depend on a side's classes only through a sum of one term for each class: its
    weight squared, or its weight times its logarithm. When an entry joins a side, only its own
    class's term changes. So it needs to know only how much of its class comes after it, which one
    more sort gives. Of the entries a b a a, each of weight 1, the first has 2 of its class after
    it, and adds 3**2 - 2**2 to the right side's sum of squares.
    """

    def __init__(self, groups: Groups, block: Frontier, target: Classes) -> None:
        super().__init__(groups, block)
        self._target = target

    def estimates(self, cuts: Cuts) -> tuple[Array, Array | None]:
        """Return (cuts,) costs and errors. For Gini and whole weights, the costs are exact."""
        target, sums = self._target, self.block.sums
        weights = np.array(self.side_weights(cuts), dtype=np.int64)
        if target.criterion not in SUMS_OF_TERMS:
            return np.zeros(weights.shape[1]), cuts.of_nodes(sums.weight * 1e30)
        with np.errstate(invalid="ignore", divide="ignore"):
            if target.criterion == "gini" and sums.weight_exponent is None and len(target.y) == 1:
                left, right = (weights**2 - self._terms(cuts, 0, lambda c, _: c * c)) / weights
                return left + right, None

            term, cost_of = SUMS_OF_TERMS[target.criterion]
            node_weight = cuts.of_nodes(sums.weight)
            shares = weights / node_weight
            cost = np.zeros(len(node_weight))
            for output in range(len(target.y)):
                terms = self._terms(cuts, output, partial(_rounded, term))
                cost += cost_of(shares, terms / _TERM_SCALE).sum(axis=0)
            # Each class's term is rounded, and Gini divides their sum by the side's share.
            error = len(sums.totals) * 2.0**-50 / np.maximum(shares.min(axis=0), 2.0**-62)
        return cost * node_weight / len(target.y), error * node_weight

    def _terms(self, cuts: Cuts, output: int, term: Callable[[Array, Array], Array]) -> Array:
        """Return both sides' (2, cuts) sums of ``term(class weight, node weight)``."""
        groups, sums = self.groups, self.block.sums
        label = groups.entries.target[output].astype(np.intp)
        weight = groups.entries.weight
        # A run reaches as far as the right sides of its cuts do.
        runs = groups.entry_bounds
        if cuts.stop is not None:
            runs = groups.segments.bounds
            if cuts.group is not None:
                runs = np.union1d(runs, groups.entry_bounds.take(cuts.stop))
        run = np.arange(len(runs) - 1).repeat(np.diff(runs))
        after = _own_class_after(run * len(sums.totals) + label, weight.astype(np.int64))

        node = groups.segments.spread(groups.segments.node)
        totals = sums.totals.astype(np.int64)
        node_weight = sums.weight.take(node)
        not_after = totals.take(label * len(self.block) + node) - after
        right_step = term(after + weight, node_weight) - term(after, node_weight)
        left_step = term(not_after, node_weight) - term(not_after - weight, node_weight)
        whole_node = term(totals[self._target.outputs[output]], sums.weight).sum(axis=0)
        left, _ = cuts.sides(self.before_groups(left_step), whole_node)
        return np.array([left, cuts.right_sums(self.before_groups(right_step))])

    def costs(self, cuts: Cuts) -> Array:
        """Return the (cuts,) exact costs, counting the classes for a few cuts at a time."""
        sums, (label, weight, _) = self.block.sums, self.groups.entries
        start, end = cuts.at_ends(self.groups.entry_bounds)
        node = cuts.node.repeat(cuts.sizes)
        cost = np.empty(len(start))
        step = max(1, tuning.BLOCK_ENTRIES // len(sums.totals) // 2)
        for first in range(0, len(start), step):
            some = slice(first, first + step)
            bounds = np.union1d(start[some], end[some])
            running = counts_before(label, weight, bounds, len(sums.totals))
            right = running.take(bounds.searchsorted(end[some]), axis=1)
            right -= running.take(bounds.searchsorted(start[some]), axis=1)
            left = sums.totals.take(node[some], axis=1) - right
            cost[some] = costs_of_counts(self._target, sums, left, right)
        return cost


def _rounded(term: Callable[[Array], Array], count: Array, node_weight: Array) -> Array:
    return (term(count / node_weight) * _TERM_SCALE).astype(np.int64)


def _own_class_after(run_and_class: Array, weight: Array) -> Array:
    """Return the (entries,) weight of the later entries with the same (entries,) number."""
    position_bits = len(weight).bit_length()
    keys = run_and_class << position_bits | np.arange(len(weight))
    keys.sort()
    position = keys & ((1 << position_bits) - 1)
    bounds = run_bounds(keys >> position_bits)
    before = totals_before(weight.take(position))
    after = np.empty_like(weight)
    after[position] = before.take(bounds[1:]).repeat(np.diff(bounds)) - before[1:]
    return after
