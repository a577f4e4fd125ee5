"""What the NumPy engine works on: the open nodes with their sums, and the splits found for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from arraywood._cart.criteria import HIGHEST_FLOOR, NUMBER_CRITERIA, Classes, Numbers, Target
from arraywood._cart.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.ranks import RankedColumns
from arraywood._cart.rules import (
    SUM_BITS,
    TIE_TOLERANCE,
    Rules,
    fixed_weights,
    heaviest,
    scaling_exponents,
)
from arraywood._cart.trees import LevelSets
from arraywood._utils.arrays import Array, bounds_of, columns_at, ranges, totals_before

#: A candidate's `cut_order` is its family, shifted by this, plus its rank or group.
FAMILY_SHIFT = 32


class NodeSums(NamedTuple):
    """The sums of some nodes. All shapes end in (nodes,)."""

    #: For each stacked class, its weight; or for each output, the sum of weight times shifted
    #: target.
    totals: Array
    weight: Array
    #: Whether the targets differ, so that a split could help.
    is_mixed: Array
    #: Weights have been multiplied by 2 to this power; None if they are whole.
    weight_exponent: Array | None
    #: For numbers: a shifted target is ``(y - lowest) * 2**y_exponent``. Each output has a lowest.
    lowest: Array | None = None
    y_exponent: Array | None = None
    #: For numbers: each output's prediction, in the user's units; and the shifted targets' loss.
    prediction: Array | None = None
    cost: Array | None = None

    def take(self, node: Array | slice) -> "NodeSums":
        """Return the sums of the given nodes."""
        return NodeSums(*[each if each is None else columns_at(each, node) for each in self])  # type: ignore[arg-type]

    def shifted_y(self, y: Array, node: Array) -> Array:
        """Return the (outputs, n) shifted form of (outputs, n) targets in (n,) nodes."""
        assert self.lowest is not None and self.y_exponent is not None  # noqa: PT018
        return np.ldexp(y - self.lowest.take(node, axis=1), self.y_exponent.take(node))

    def floors(self) -> Array:
        """Return the (outputs, nodes) lowest targets on the scale of the shifted ones."""
        assert self.lowest is not None and self.y_exponent is not None  # noqa: PT018
        with np.errstate(over="ignore"):
            return np.minimum(np.ldexp(self.lowest, self.y_exponent), HIGHEST_FLOOR)

    def y_scale(self) -> Array:
        """Return (nodes,) powers of two that are just above the greatest shifted targets."""
        return np.ldexp(1.0, SUM_BITS - np.frexp(self.weight)[1])

    def in_given_weights(self, weighted_y: Array) -> Array:
        """Undo the scaling of the weights in a (..., nodes) array."""
        return (
            weighted_y
            if self.weight_exponent is None
            else np.ldexp(weighted_y, -self.weight_exponent)
        )


def fix_weights(node: Array, weight: Array, n_nodes: int) -> tuple[Array, Array]:
    """Return (samples,) float weights in (samples,) nodes as int64, and the (nodes,) exponents."""
    largest = np.zeros(n_nodes)
    np.maximum.at(largest, node, weight)
    exponent = scaling_exponents(largest, np.bincount(node, minlength=n_nodes))
    return fixed_weights(weight, exponent.take(node)), exponent


def sum_classes(
    target: Classes, node: Array, label: Array, weight: Array, exponent: Array | None, n_nodes: int
) -> NodeSums:
    """Add up (samples,) integer weights by (samples,) nodes and (outputs, samples) classes."""
    totals = np.zeros((sum(target.n_classes), n_nodes), np.int32 if exponent is None else np.int64)
    addend = weight.astype(totals.dtype, copy=False)
    for output in label:
        cell = output.astype(np.intp)
        cell *= n_nodes
        cell += node
        np.add.at(totals.ravel(), cell, addend)
    is_mixed = (totals > 0).sum(axis=0, dtype=np.int32) > len(label)
    total_weight = totals[: target.n_classes[0]].sum(axis=0, dtype=totals.dtype)
    return NodeSums(totals, total_weight, is_mixed, exponent)


def sum_numbers(
    target: Numbers, node: Array, y: Array, weight: Array, exponent: Array | None, n_nodes: int
) -> tuple[NodeSums, Array]:
    """Add up (outputs, samples) targets; also return each sample's weighted shifted target."""
    criterion = NUMBER_CRITERIA[target.criterion]
    total_weight = np.zeros(n_nodes, dtype=np.int64)
    np.add.at(total_weight, node, weight.astype(np.int64, copy=False))
    lowest, highest = np.full((2, len(y), n_nodes), [[[np.inf]], [[-np.inf]]])
    for output, low, high in zip(y, lowest, highest, strict=True):
        np.minimum.at(low, node, output)
        np.maximum.at(high, node, output)
    span = (highest - lowest).max(axis=0)
    totals = np.zeros(lowest.shape, dtype=np.int64)
    y_exponent = scaling_exponents(span, total_weight)
    sums = NodeSums(totals, total_weight, span > 0, exponent, lowest, y_exponent)

    shifted = sums.shifted_y(y, node)
    weighted_y = np.rint(shifted * weight).astype(np.int64)
    if criterion.needs_floor:
        np.maximum(weighted_y, y > lowest.take(node, axis=1), out=weighted_y)
    _add_by_node(totals, node, weighted_y)
    if criterion.gain is None:
        middles = np.stack([_middle_targets(node, each, weight, total_weight) for each in y], 1)
        lower, upper = (sums.shifted_y(each, np.arange(n_nodes)) for each in middles)
        centre, prediction = (lower + upper) / 2, (middles[0] + middles[1]) / 2 + 0.0
    else:
        centre = totals / np.maximum(total_weight, 1)
        prediction = lowest + np.ldexp(centre, -y_exponent)
        if len(y) > 1:
            prediction = _own_means(y, node, weight, sums, highest)
    floor = sums.floors().take(node, axis=1) if criterion.needs_floor else 0.0
    loss = criterion.loss(shifted, centre.take(node, axis=1), floor) * weight
    cost = sum(np.bincount(node, output, n_nodes) for output in loss) / len(y)
    return sums._replace(prediction=prediction, cost=np.asarray(cost)), weighted_y


def _own_means(y: Array, node: Array, weight: Array, sums: NodeSums, highest: Array) -> Array:
    """Return the (outputs, nodes) means of (outputs, samples) y, each scaled by its own range."""
    assert sums.lowest is not None
    exponent = scaling_exponents(highest - sums.lowest, sums.weight)
    shifted = np.ldexp(y - sums.lowest.take(node, axis=1), exponent.take(node, axis=1))
    totals = np.zeros_like(sums.totals)
    _add_by_node(totals, node, np.rint(shifted * weight).astype(np.int64))
    return sums.lowest + np.ldexp(totals / np.maximum(sums.weight, 1), -exponent)


def _add_by_node(totals: Array, node: Array, addends: Array) -> None:
    """Add (outputs, samples) integers to the (outputs, nodes) totals of their (samples,) nodes."""
    for total, output in zip(totals, addends, strict=True):
        np.add.at(total, node, output)


def median_weights(total_weight: Array) -> Array:
    """Return the (2, n) running weights at which the lower and the upper median are reached.

    They are different rows only if the rows up to the lower one weigh exactly half.
    """
    slack = (total_weight * TIE_TOLERANCE).astype(np.int64)
    return np.stack([(total_weight - slack + 1) // 2, (total_weight + slack) // 2 + 1])


def _middle_targets(node: Array, y: Array, weight: Array, total_weight: Array) -> Array:
    """Return the (2, nodes) lower and upper weighted medians of (samples,) targets."""
    order = np.lexsort((y, node))
    node = node.take(order)
    start = bounds_of(np.bincount(node, minlength=len(total_weight)))[:-1]
    running = totals_before(weight.take(order).astype(np.int64))
    reached = running[1:] - running.take(start).take(node)
    goals = median_weights(total_weight)
    n_below = [np.bincount(node[reached < goal.take(node)], None, len(start)) for goal in goals]
    return y.take(order.take(start + np.array(n_below), mode="clip"))


def node_values(target: Target, sums: NodeSums) -> NodeValues:
    """Return what a model keeps of the sums, in the user's units."""
    if isinstance(target, Classes):
        return ClassCounts(target.criterion, target.n_classes, sums.in_given_weights(sums.totals))
    weight, exponent, prediction, cost = sums.weight, sums.y_exponent, sums.prediction, sums.cost
    assert exponent is not None and prediction is not None and cost is not None  # noqa: PT018
    impurity = np.maximum(cost / weight, 0)
    deviation = np.sqrt(impurity) if NUMBER_CRITERIA[target.criterion].power == 2 else impurity
    return NumberSummaries(
        target.criterion,
        weight=sums.in_given_weights(weight).astype(np.float64),
        value=prediction,
        deviation=np.ldexp(deviation, -exponent),
    )


def first_seen_classes(
    target: Classes, node: Array, label: Array, row: Array, counts: Array
) -> Array:
    """Return (outputs, nodes): of each node's heaviest classes, the one with the earliest row.

    `node` and `row` are (samples,), `label` (outputs, samples), `counts` (classes, nodes).
    """
    never = np.iinfo(np.intp).max
    earliest = np.full(counts.shape, never)
    for output in label:
        np.minimum.at(earliest.ravel(), output.astype(np.intp) * counts.shape[1] + node, row)
    return np.stack(
        [
            np.where(heaviest(counts[classes]), earliest[classes], never).argmin(axis=0)
            for classes in target.outputs
        ]
    )


class Task(NamedTuple):
    """What stays the same throughout a fit."""

    columns: RankedColumns
    target: Target
    rules: Rules


@dataclass(slots=True)
class Frontier:
    """Nodes that may still split. The samples of a node lie side by side, in row order.

    A *block* is a run of these nodes that is searched in one go.
    """

    #: The (samples,) rows.
    row: Array
    #: For (outputs, samples): the place on the stacked class axis; or for numbers, the weighted
    #: shifted target, rounded.
    target: Array
    #: The (samples,) positive integers.
    weight: Array
    #: The (nodes,) numbers of samples, and the (nodes + 1,) places where they begin.
    size: Array
    start: Array
    #: The (nodes,) trees and seeds.
    tree: Array
    seed: Array
    sums: NodeSums
    #: The (nodes,) least weight of a child, in the units of `weight`.
    min_weight: Array | None
    #: The (2, nodes) range to which monotonic constraints clip the first value.
    value_bounds: Array | None

    def __len__(self) -> int:
        return len(self.size)

    def block(self, first: int, last: int) -> Self:
        """Return a view of the nodes from `first` up to `last`."""
        if last - first == len(self):
            return self
        return self._subset(slice(first, last), slice(self.start[first], self.start[last]))

    def select(self, nodes: Array) -> Self:
        """Return a copy of the (n,) given nodes."""
        return self._subset(nodes, ranges(self.start.take(nodes), self.size.take(nodes)))

    def shifted_y(self, y: Array) -> Array:
        """Return the samples' (outputs, samples) shifted targets, given all (outputs, rows) y."""
        return self.sums.shifted_y(y.take(self.row, axis=1), np.arange(len(self)).repeat(self.size))

    def _subset(self, nodes: Array | slice, samples: Array | slice) -> Self:
        return type(self)(
            row=self.row[samples],
            target=columns_at(self.target, samples),
            weight=self.weight[samples],
            size=self.size[nodes],
            start=bounds_of(self.size[nodes]),
            tree=self.tree[nodes],
            seed=self.seed[nodes],
            sums=self.sums.take(nodes),
            min_weight=None if self.min_weight is None else self.min_weight[nodes],
            value_bounds=None if self.value_bounds is None else self.value_bounds[:, nodes],
        )


@dataclass(slots=True)
class Splits:
    """One split for each node of a frontier. All arrays have shape (nodes,)."""

    #: Summed cost of the children, with `chance` given back; infinite where no cut is allowed.
    cost: Array
    #: Whether a scanned feature could divide the node, be the cut allowed or not.
    can_divide: Array
    feature: Array
    #: Ranks up to this one go left. Not for random cuts, which have a `threshold`.
    rank: Array
    threshold: Array
    #: Whether the node holds missing values in `feature` and sends them left.
    missing_left: Array
    chance: Array
    #: For the splits on levels; by rank, not by code.
    subsets: list[LevelSets] = field(default_factory=list)

    @classmethod
    def none(cls, n_nodes: int) -> Self:
        """Return no split for each of `n_nodes` nodes."""
        can_divide, missing_left = np.zeros((2, n_nodes), dtype=bool)
        feature, rank = np.zeros((2, n_nodes), dtype=np.intp)
        cost, threshold = np.full((2, n_nodes), np.inf)
        chance = np.zeros(n_nodes, dtype=np.float32)
        return cls(cost, can_divide, feature, rank, threshold, missing_left, chance)


class Candidates(NamedTuple):
    """The best cuts that one search has found in a block, as arrays of shape (n,)."""

    node: Array
    feature: Array
    #: The feature's place among those that the node drew, and the cut's within the feature.
    draw: Array
    cut_order: Array
    cost: Array
    #: The nodes that a searched feature could divide.
    dividable: Array
    #: Given `Splits`, (k,) places in it and (k,) candidates, fills in what only this search knows.
    describe: Callable[[Splits, Array, Array], None]

    @classmethod
    def joined(cls, parts: list["Candidates"]) -> "Candidates":
        """Return the candidates of several searches, one after another."""
        starts = bounds_of(np.array([len(part.node) for part in parts]))

        def describe(splits: Splits, node: Array, chosen: Array) -> None:
            bounds = pairwise(chosen.searchsorted(starts))
            for part, start, (first, last) in zip(parts, starts, bounds, strict=False):
                part.describe(splits, node[first:last], chosen[first:last] - start)

        arrays = zip(*(part[:-1] for part in parts), strict=True)
        return cls._make([*map(np.concatenate, arrays), describe])
