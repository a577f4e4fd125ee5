"""The open nodes at one depth of a batch of trees, with their samples."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from arraywood._arrays import Array, bounds_of, ranges
from arraywood._cart.data.columns import Columns
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Target
from arraywood._cart.vectorised.node_sums import NodeSums, columns_at


class Task(NamedTuple):
    """What stays the same throughout a fit."""

    columns: Columns
    target: Target
    rules: Rules


@dataclass(slots=True)
class Frontier:
    """Nodes that may still split. The samples of a node lie side by side, in row order.

    A *block* is a run of these nodes that is searched in one go.

    Attributes
    ----------
    row : ndarray of shape (samples,)
    target : ndarray of shape (outputs, samples)
        The place on the stacked class axis; or for numbers, weight times height as an integer.
    weight : ndarray of shape (samples,)
        Positive integers.
    size, tree, seed : ndarray of shape (nodes,)
    start : ndarray of shape (nodes + 1,)
        Where each node's samples begin.
    min_weight : ndarray of shape (nodes,) or None
        Least weight of a child, in the units of `weight`.
    limits : ndarray of shape (2, nodes) or None
        Range to which monotonic constraints confine the first value.
    """

    row: Array
    target: Array
    weight: Array
    size: Array
    start: Array
    tree: Array
    seed: Array
    sums: NodeSums
    min_weight: Array | None
    limits: Array | None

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

    def heights(self, y: Array) -> Array:
        """Return the samples' (outputs, samples) heights, given all (outputs, rows) targets."""
        return self.sums.heights(y.take(self.row, axis=1), np.arange(len(self)).repeat(self.size))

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
            limits=None if self.limits is None else self.limits[:, nodes],
        )
