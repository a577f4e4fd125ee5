"""Adding up the target in each node, in integers."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array, bounds_of, totals_before
from arraywood._cart.model.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.rules import fixed_point
from arraywood._cart.rules.ties import TIE_TOLERANCE, heaviest
from arraywood._cart.targets.kinds import Classes, Numbers, Target
from arraywood._cart.targets.number_criteria import HIGHEST_FLOOR, NUMBER_CRITERIA


class NodeSums(NamedTuple):
    """The sums of some nodes. All shapes end in (nodes,).

    Attributes
    ----------
    totals : ndarray of shape (stacked classes or outputs, nodes)
        The weight of each class, or the sum of weight times height of each output.
    weight : ndarray
    is_mixed : ndarray
        Whether the targets differ, so that a split could help.
    weight_exponent : ndarray or None
        Weights have been multiplied by 2 to this power; None if they are whole.
    lowest, height_exponent : ndarray of shape (outputs, nodes) and (nodes,), or None
        For numbers: a height is ``(y - lowest) * 2**height_exponent``.
    centre, cost : ndarray of shape (outputs, nodes) and (nodes,), or None
        For numbers: the predicted height, and the loss under it.
    """

    totals: Array
    weight: Array
    is_mixed: Array
    weight_exponent: Array | None
    lowest: Array | None = None
    height_exponent: Array | None = None
    centre: Array | None = None
    cost: Array | None = None

    def take(self, node: Array | slice) -> "NodeSums":
        """Return the sums of the given nodes."""
        return NodeSums(*[each if each is None else columns_at(each, node) for each in self])  # type: ignore[arg-type]

    def heights(self, y: Array, node: Array) -> Array:
        """Return the (outputs, n) heights of (outputs, n) targets in (n,) nodes."""
        assert self.lowest is not None and self.height_exponent is not None  # noqa: PT018
        return np.ldexp(y - self.lowest.take(node, axis=1), self.height_exponent.take(node))

    def floors(self) -> Array:
        """Return the (outputs, nodes) lowest targets on the scale of the heights."""
        assert self.lowest is not None and self.height_exponent is not None  # noqa: PT018
        with np.errstate(over="ignore"):
            return np.minimum(np.ldexp(self.lowest, self.height_exponent), HIGHEST_FLOOR)

    def height_scale(self) -> Array:
        """Return (nodes,) powers of two that are just above the greatest heights."""
        return np.ldexp(1.0, fixed_point.SUM_BITS - np.frexp(self.weight)[1])

    def in_given_weights(self, amount: Array) -> Array:
        """Undo the scaling of the weights in a (..., nodes) array."""
        return amount if self.weight_exponent is None else np.ldexp(amount, -self.weight_exponent)


def columns_at(array: Array, place: Array | slice) -> Array:
    """Index the last axis. ``take`` is faster than brackets, and keeps rows contiguous."""
    return array[..., place] if isinstance(place, slice) else array.take(place, axis=-1)


def fix_weights(node: Array, weight: Array, n_nodes: int) -> tuple[Array, Array]:
    """Return (samples,) float weights in (samples,) nodes as int64, and the (nodes,) exponents."""
    largest = np.zeros(n_nodes)
    np.maximum.at(largest, node, weight)
    exponent = fixed_point.exponents(largest, np.bincount(node, minlength=n_nodes))
    return fixed_point.fixed_weights(weight, exponent.take(node)), exponent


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
    """Add up (outputs, samples) targets; also return each sample's weight times its height."""
    criterion = NUMBER_CRITERIA[target.criterion]
    total_weight = np.zeros(n_nodes, dtype=np.int64)
    np.add.at(total_weight, node, weight.astype(np.int64, copy=False))
    lowest, highest = np.full((2, len(y), n_nodes), [[[np.inf]], [[-np.inf]]])
    for output, low, high in zip(y, lowest, highest, strict=True):
        np.minimum.at(low, node, output)
        np.maximum.at(high, node, output)
    span = (highest - lowest).max(axis=0)
    totals = np.zeros(lowest.shape, dtype=np.int64)
    height_exponent = fixed_point.exponents(span, total_weight)
    sums = NodeSums(totals, total_weight, span > 0, exponent, lowest, height_exponent)

    height = sums.heights(y, node)
    amount = np.rint(height * weight).astype(np.int64)
    for total, output in zip(totals, amount, strict=True):
        np.add.at(total, node, output)
    if criterion.gain is None:
        centre = np.stack([_medians(node, each, weight, total_weight) for each in height])
    else:
        centre = totals / np.maximum(total_weight, 1)
    floor = sums.floors().take(node, axis=1) if criterion.needs_floor else 0.0
    loss = criterion.loss(height, centre.take(node, axis=1), floor) * weight
    cost = sum(np.bincount(node, output, n_nodes) for output in loss) / len(y)
    return sums._replace(centre=centre, cost=np.asarray(cost)), amount


def median_weights(total_weight: Array) -> Array:
    """Return the (2, n) running weights at which the lower and the upper median are reached.

    They are different rows only if the rows up to the lower one weigh exactly half.
    """
    slack = (total_weight * TIE_TOLERANCE).astype(np.int64)
    return np.stack([(total_weight - slack + 1) // 2, (total_weight + slack) // 2 + 1])


def _medians(node: Array, height: Array, weight: Array, total_weight: Array) -> Array:
    """Return the (nodes,) weighted medians of (samples,) heights."""
    order = np.lexsort((height, node))
    node = node.take(order)
    start = bounds_of(np.bincount(node, minlength=len(total_weight)))[:-1]
    running = totals_before(weight.take(order).astype(np.int64))
    reached = running[1:] - running.take(start).take(node)
    middle = (
        order.take(
            start + np.bincount(node[reached < goal.take(node)], None, len(start)), mode="clip"
        )
        for goal in median_weights(total_weight)
    )
    return sum(height.take(each) for each in middle) / 2  # type: ignore[return-value]


def node_values(target: Target, sums: NodeSums) -> NodeValues:
    """Return what a model keeps of the sums, in the user's units."""
    if isinstance(target, Classes):
        return ClassCounts(target.criterion, target.n_classes, sums.in_given_weights(sums.totals))
    _, weight, _, _, lowest, exponent, centre, cost = sums
    assert exponent is not None and centre is not None and cost is not None  # noqa: PT018
    impurity = np.maximum(cost / weight, 0)
    deviation = np.sqrt(impurity) if NUMBER_CRITERIA[target.criterion].power == 2 else impurity
    return NumberSummaries(
        target.criterion,
        weight=sums.in_given_weights(weight).astype(np.float64),
        value=lowest + np.ldexp(centre, -exponent),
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
