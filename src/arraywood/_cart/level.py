"""The open nodes at one depth of a batch of trees, with their samples."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from arraywood._arrays import Array, bounds_of, ranges


@dataclass(slots=True)
class Level:
    """Nodes that may still split. A sample is one row in one tree.

    The samples of a node lie side by side, in row order.

    Attributes
    ----------
    row : ndarray of shape (samples,)
    label : ndarray of shape (outputs, samples)
        Place on the stacked class axis.
    weight : ndarray of shape (samples,)
        Positive whole numbers: uint8 as given, or int64 in units of ``2**-exponent``.
    size, tree, seed : ndarray of shape (nodes,)
    start : ndarray of shape (nodes + 1,)
        Where each node's samples begin.
    totals : ndarray of shape (channels, nodes)
        Weight of each class, followed by the number of rows if a rule needs it.
    exponent : ndarray of shape (nodes,) or None
        None when the weights are as given.
    min_weight : ndarray of shape (nodes,) or None
        Least weight of a child, in the units of `weight`.
    limits : ndarray of shape (2, nodes) or None
        Range to which monotonic constraints confine the first class's share.
    """

    row: Array
    label: Array
    weight: Array
    size: Array
    start: Array
    tree: Array
    seed: Array
    totals: Array
    exponent: Array | None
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

    def node_of_sample(self) -> Array:
        """Return the (samples,) index of each sample's node."""
        return np.arange(len(self)).repeat(self.size)

    def _subset(self, nodes: Array | slice, samples: Array | slice) -> Self:
        return type(self)(
            row=self.row[samples],
            label=self.label[:, samples],
            weight=self.weight[samples],
            size=self.size[nodes],
            start=bounds_of(self.size[nodes]),
            tree=self.tree[nodes],
            seed=self.seed[nodes],
            totals=self.totals[:, nodes],
            exponent=None if self.exponent is None else self.exponent[nodes],
            min_weight=None if self.min_weight is None else self.min_weight[nodes],
            limits=None if self.limits is None else self.limits[:, nodes],
        )
