"""What each leaf adds to a row's prediction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.model.node_values import ClassCounts, NumberSummaries
from arraywood._cart.model.trees import Trees
from arraywood._cart.targets.kinds import output_slices


@dataclass(frozen=True, eq=False)
class LeafTable:
    """The distinct predictions of the leaves.

    Most leaves of a classifier are pure, and those of one class share an entry. That keeps the
    table small enough for the cache.

    Attributes
    ----------
    entry : ndarray of shape (nodes,)
        Each leaf's entry.
    predictions : ndarray of shape (entries, stacked classes or outputs)
    choices : ndarray of shape (outputs, entries)
        The predicted classes; empty for regression.
    n_pure : int
        Entry k, if it is below this, gives class k a probability of 1.
    """

    entry: Array
    predictions: Array
    choices: Array
    n_pure: int

    @classmethod
    def of(cls, trees: Trees) -> "LeafTable":
        """Tabulate the leaves of `trees`."""
        values = trees.values
        if isinstance(values, NumberSummaries):
            entry = np.arange(trees.n_nodes, dtype=np.int32)
            return cls(entry, np.ascontiguousarray(values.value.T), np.empty((0, 0), np.intp), 0)
        entry, listed, n_pure = _shared_entries(values, ~trees.is_split)
        predictions = np.ascontiguousarray(values.predictions(listed).T)
        return cls(entry, predictions, values.choices(listed), n_pure)

    def hardened(self, n_classes: tuple[int, ...]) -> Self:
        """Return a table that gives each leaf's whole vote to the class that it predicts."""
        votes = np.zeros_like(self.predictions)
        for classes, choice in zip(output_slices(n_classes), self.choices, strict=True):
            votes[np.arange(len(votes)), classes.start + choice] = 1
        return replace(self, predictions=votes)


def _shared_entries(values: ClassCounts, is_leaf: Array) -> tuple[Array, Array, int]:
    """Return the (nodes,) entries, the (entries,) leaf that stands for each, and `n_pure`."""
    entry = np.zeros(len(is_leaf), dtype=np.int32)
    needs_own_entry = is_leaf
    shared = np.empty(0, dtype=np.intp)
    if len(values.widths) == 1 and values.clipped is None:
        present = values.counts > 0
        classes = np.arange(len(present), dtype=np.min_scalar_type(len(present)))
        entry[:] = (present * classes[:, None]).max(axis=0)
        needs_own_entry = is_leaf & (present.sum(axis=0, dtype=classes.dtype) > 1)
        pure = (is_leaf & ~needs_own_entry).nonzero()[0]
        shared = np.zeros(len(present), dtype=np.intp)
        shared[entry.take(pure)] = pure
    leaf = needs_own_entry.nonzero()[0]
    entry[leaf] = len(shared) + np.arange(len(leaf))
    return entry, np.concatenate([shared, leaf]), len(shared)
