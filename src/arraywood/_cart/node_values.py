"""What the nodes of fitted trees predict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from arraywood._cart import tuning
from arraywood._cart.criteria import NUMBER_CRITERIA, class_costs, output_slices
from arraywood._cart.rules import heaviest
from arraywood._utils.arrays import Array, columns_at
from arraywood._utils.threads import in_chunks


@dataclass(eq=False)
class ClassCounts:
    """The nodes of classification trees."""

    criterion: str
    #: Each output's number of classes.
    widths: tuple[int, ...]
    #: The (stacked classes, nodes) weights.
    counts: Array
    #: The first class's (nodes,) share where a monotonic constraint overrides it, else NaN.
    clipped: Array | None = None
    #: The (outputs, nodes) predicted classes, if ties do not go to the lowest.
    first_seen: Array | None = None

    def take(self, node: Array | slice) -> Self:
        """Return the given nodes."""
        return replace(
            self,
            counts=columns_at(self.counts, node),
            clipped=None if self.clipped is None else self.clipped[node],
            first_seen=None if self.first_seen is None else self.first_seen[:, node],
        )

    def joined(self, parts: list[Self]) -> Self:
        """Return the nodes of all `parts`, under this criterion."""
        joined = type(self)(self.criterion, self.widths, np.hstack([p.counts for p in parts]))
        if any(part.clipped is not None for part in parts):
            joined.clipped = np.hstack([part._clipped_or_nan() for part in parts])
        if any(part.first_seen is not None for part in parts):
            joined.first_seen = np.hstack([part._first_seen_or_lowest() for part in parts])
        return joined

    def _clipped_or_nan(self) -> Array:
        return np.full(self.counts.shape[1], np.nan) if self.clipped is None else self.clipped

    def _first_seen_or_lowest(self) -> Array:
        every_node = np.arange(self.counts.shape[1])
        return self.choices(every_node) if self.first_seen is None else self.first_seen

    @property
    def weight(self) -> Array:
        """The (nodes,) total weights."""
        return self.counts[: self.widths[0]].sum(axis=0, dtype=np.float64)

    def first_values(self) -> Array:
        """Return the (nodes,) shares of the first of two classes."""
        return self.counts[0] / (self.counts[0] + self.counts[1])

    def clip(self, limits: Array) -> None:
        """Keep `first_values` within (2, nodes) limits."""
        share = self.first_values()
        clipped = np.clip(share, *limits)
        self.clipped = np.where(clipped == share, np.nan, clipped)

    def predictions(self, node: Array) -> Array:
        """Return the (stacked classes, n) probabilities of (n,) nodes."""
        shares = columns_at(self.counts, node).astype(np.float64, copy=False)
        for classes in output_slices(self.widths):
            part = shares[classes]
            if self.counts.dtype.kind == "f":
                # Classes that differ only by rounding must tie exactly.
                np.copyto(part, part.max(axis=0), where=heaviest(part))
            part /= part.sum(axis=0)
        if self.clipped is not None:
            clipped = self.clipped.take(node)
            np.copyto(shares, np.stack([clipped, 1 - clipped]), where=~np.isnan(clipped))
        return shares

    def choices(self, node: Array, shares: Array | None = None) -> Array:
        """Return the (outputs, n) classes that (n,) nodes predict, perhaps given `predictions`."""
        if self.first_seen is not None and self.clipped is None:
            return columns_at(self.first_seen, node)
        shares = self.predictions(node) if shares is None else shares
        if set(self.widths) == {2}:
            lowest = (shares[1::2] > shares[::2]).astype(np.intp)
        else:
            lowest = np.stack([shares[part].argmax(axis=0) for part in output_slices(self.widths)])
        if self.first_seen is None:
            return lowest
        return np.where(shares[0] == shares[1], columns_at(self.first_seen, node), lowest)

    def impurities(self) -> Array:
        """Return the (nodes,) impurities."""
        return class_costs(self.criterion, self.counts / self.weight, output_slices(self.widths))

    def costs(self, root: Array, sizes: Array) -> Array:
        """Return the (nodes,) impurities times shares of weight, given (trees,) roots and sizes."""
        shares = self.counts / self.take(root).weight.repeat(sizes)
        return class_costs(self.criterion, shares, output_slices(self.widths))

    def impurity_units(self, root: Array) -> Array:
        """Return 1 for each of (n,) roots, since the impurity of classes has no units."""
        return np.ones(len(root))


@dataclass(eq=False)
class NumberSummaries:
    """The nodes of regression trees."""

    criterion: str
    #: The (nodes,) total weights.
    weight: Array
    #: The (outputs, nodes) means; or under absolute error, medians. A node's outputs lie side by
    #: side in memory, as prediction reads them.
    value: Array
    #: The (nodes,) impurities in the target's own units: under squared error, their square roots.
    #: An impurity itself would overflow for targets beyond 1e154.
    deviation: Array

    def __post_init__(self) -> None:
        self.value = np.asfortranarray(self.value)

    def take(self, node: Array | slice) -> Self:
        """Return the given nodes."""
        value = self.value[:, node] if isinstance(node, slice) else self.predictions(node)
        return type(self)(self.criterion, self.weight[node], value, self.deviation[node])

    def joined(self, parts: list[Self]) -> Self:
        """Return the nodes of all `parts`, under this criterion."""
        arrays = zip(*((part.weight, part.value, part.deviation) for part in parts), strict=True)
        return type(self)(self.criterion, *map(np.hstack, arrays))

    @property
    def widths(self) -> tuple[int, ...]:
        """Each output predicts one number."""
        return (1,) * len(self.value)

    def first_values(self) -> Array:
        """Return the (nodes,) values of the first output."""
        return self.value[0]

    def clip(self, limits: Array) -> None:
        """Keep `first_values` within (2, nodes) limits."""
        self.value = np.clip(self.value, *limits)

    def predictions(self, node: Array) -> Array:
        """Return the (outputs, n) values of (n,) nodes."""
        return self.value.T.take(node, axis=0).T

    def impurities(self) -> Array:
        """Return the (nodes,) impurities."""
        with np.errstate(over="ignore"):
            return self.deviation ** NUMBER_CRITERIA[self.criterion].power

    def costs(self, root: Array, sizes: Array) -> Array:
        """Do as `ClassCounts.costs`, in each tree's `impurity_units`."""
        with np.errstate(over="ignore"):
            cost = self.deviation / self._scales(root).repeat(sizes)
            cost **= NUMBER_CRITERIA[self.criterion].power
        cost *= self.weight / self.weight[root].repeat(sizes)
        return cost

    def impurity_units(self, root: Array) -> Array:
        """Return powers of two near the impurities of (n,) roots."""
        with np.errstate(over="ignore"):
            return self._scales(root) ** NUMBER_CRITERIA[self.criterion].power

    def _scales(self, root: Array) -> Array:
        return np.ldexp(0.5, np.frexp(self.deviation.take(root))[1])


NodeValues: TypeAlias = ClassCounts | NumberSummaries


@dataclass(frozen=True, eq=False)
class LeafTable:
    """The distinct predictions of the leaves.

    Most leaves of a classifier are pure, and those of one class share an entry. That keeps the
    table small enough for the cache.
    """

    #: The (nodes,) entry of each leaf. Empty for regression, where every node has one of its own.
    entry: Array
    #: What each entry predicts, as (entries, stacked classes or outputs).
    predictions: Array
    #: The (outputs, entries) predicted classes; empty for regression.
    choices: Array
    #: Entry k, if it is below this, gives class k a probability of 1.
    n_pure: int

    @classmethod
    def of(cls, values: NodeValues, is_split: Array) -> "LeafTable":
        """Tabulate the values of the leaves, given (nodes,) flags."""
        if isinstance(values, NumberSummaries):
            return cls(np.empty(0, np.int32), values.value.T, np.empty((0, 0), np.intp), 0)
        entry, listed, n_pure = _shared_entries(values, is_split)
        n_entries, n_classes = n_pure + len(listed), len(values.counts)
        predictions = np.zeros((n_entries, n_classes))
        choices = np.empty((len(values.widths), n_entries), np.min_scalar_type(max(values.widths)))
        np.fill_diagonal(predictions[:n_pure], 1)
        choices[:, :n_pure] = np.arange(n_pure)

        def tabulate(some: slice) -> None:
            shares = values.predictions(listed[some])
            predictions[n_pure:][some] = shares.T
            choices[:, n_pure:][:, some] = values.choices(listed[some], shares)

        _in_blocks(tabulate, len(listed), n_classes)
        return cls(entry, predictions, choices, n_pure)

    def entries_of(self, leaf: Array) -> Array:
        """Return the entries of leaves, in the same shape."""
        return self.entry.take(leaf) if len(self.entry) else leaf

    def hardened(self, n_classes: tuple[int, ...]) -> Self:
        """Return a table that gives each leaf's whole vote to the class that it predicts."""
        votes = np.zeros_like(self.predictions)
        for classes, choice in zip(output_slices(n_classes), self.choices, strict=True):
            votes[np.arange(len(votes)), classes.start + choice.astype(np.intp)] = 1
        return replace(self, predictions=votes)


def _shared_entries(values: ClassCounts, is_split: Array) -> tuple[Array, Array, int]:
    """Return the (nodes,) entries, the (n,) leaves that have one of their own, and `n_pure`."""
    n_pure = len(values.counts) if len(values.widths) == 1 and values.clipped is None else 0
    entry = (np.empty if n_pure else np.zeros)(len(is_split), dtype=np.int32)
    classes = np.arange(n_pure, dtype=np.min_scalar_type(n_pure))

    def mixed_leaves(some: slice) -> Array:
        present = values.counts[:, some] > 0
        entry[some] = (present * classes[:, None]).max(axis=0)
        is_mixed = present.sum(axis=0, dtype=classes.dtype) != 1
        return some.start + (is_mixed & ~is_split[some]).nonzero()[0]

    if n_pure:
        leaf = np.concatenate(_in_blocks(mixed_leaves, len(entry), n_pure))
    else:
        leaf = (~is_split).nonzero()[0]
    entry[leaf] = np.arange(n_pure, n_pure + len(leaf), dtype=np.int32)
    return entry, leaf, n_pure


def _in_blocks(work: Callable[[slice], Any], n_nodes: int, n_classes: int) -> list[Any]:
    """Work on blocks of nodes, so that no temporary is as large as the model."""
    step = max(1024, tuning.TABLE_CELLS // n_classes)
    return in_chunks(work, n_nodes, step, step)
