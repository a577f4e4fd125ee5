"""Quantiles of the target, by the weights of Meinshausen's quantile regression forests (2006).

Each tree shares one unit of weight among the training rows that lie in the same leaf as the new
row. A quantile is the lowest training target at which the summed weights reach that share. For
example, if one tree's leaf holds the targets 1 and 3 and another's only 3, then 1 weighs a quarter
and 3 three quarters, so the median is 3.

Small leaves make such quantiles too narrow, so they are *calibrated* on rows that trees have not
seen. First the level moves: if 5% of those rows lie below their own 2% quantile, then 2% is read
for 5%. That widens each interval by its own spread. What is still missing is then added as a shift,
as in conformalised quantile regression (Romano, Patterson and Candès, 2019).

A row is judged without any row of its own *group*: its patient or store, or its exact copies. In a
plain table, each row is a group by itself.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from arraywood._cart import tuning
from arraywood._cart.predict import leaves
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, Matrix, find_sorted, run_bounds, totals_before

#: The levels that are calibrated. Others are interpolated.
LEVELS = np.concatenate([[0, 0.001, 0.005], np.arange(1, 100) / 100, [0.995, 0.999, 1]])
#: Rows that calibration judges, at most and at least.
CALIBRATION_ROWS, MIN_CALIBRATION_ROWS = 4000, 20
#: A level moves at most to this fraction of its distance from 0 or 1. Further out, it would depend
#: on a leaf's single most extreme row.
_MIN_TAIL = 1 / 3
#: Calibration samples about this many rows of a larger leaf.
_CALIBRATION_LEAF_ROWS = 128
#: Weights are summed as integers on this scale, which makes 1 / 2 + 1 / 2 reach exactly 1.
_SCALE = 2.0**52
_ROUNDING = 1e-11


class Calibration(NamedTuple):
    """For each output and each of `LEVELS`: the level to read instead, and what to add to it."""

    levels: Array
    shifts: Array


@dataclass(frozen=True, eq=False)
class KeptTargets:
    """The training rows of positive weight.

    Attributes
    ----------
    y : ndarray of shape (outputs, rows)
    weight : ndarray of shape (rows,)
    leaf : ndarray of shape (trees, rows)
        The leaf that each row reaches, counted within its tree.
    offsets : ndarray of shape (trees + 1,)
        As in `Trees`.
    calibration : Calibration or None
    n_judged : int or None
        The distinct rows, or the groups, that the calibration rests on. None if it is not known.
    """

    y: Array
    weight: Array
    leaf: Array
    offsets: Array
    calibration: Calibration | None = None
    n_judged: int | None = None

    @classmethod
    def of(cls, trees: Trees, tree_leaves: Iterable[Array], y: Array, weight: Array) -> Self:
        """Keep the rows of positive weight, given each tree's (rows,) leaves."""
        kept = weight > 0
        dtype = np.min_scalar_type(np.diff(trees.offsets).max())
        leaf = np.stack([each[kept].astype(dtype) for each in tree_leaves])
        return cls(y[:, kept], weight[kept], leaf, trees.offsets)

    @cached_property
    def distributions(self) -> list["_Distributions"]:
        """For each output, the targets in each leaf."""
        node = (self.leaf.astype(np.intp) + self.offsets[:-1, None]).ravel()
        row = np.tile(np.arange(len(self.weight)), len(self.leaf))
        return self.distributions_of(node, row, node, int(self.offsets[-1]))

    def distributions_of(
        self, node: Array, row: Array, line: Array, n_lines: int
    ) -> list["_Distributions"]:
        """Return, for each output, the shares of just these (n,) rows in their (n,) nodes.

        They are added up in (n,) lines: one for each node, or for each part of a node.
        """
        weight = self.weight.take(row)
        share = weight / np.bincount(node, weight).take(node)
        tables = []
        for output in self.y:
            values, column = np.unique(output, return_inverse=True)
            shares = sparse.csr_array((share, (line, column[row])), (n_lines, len(values)))
            tables.append(_Distributions(values, shares))
        return tables


@dataclass(frozen=True, eq=False)
class _Distributions:
    """Sorted distinct targets, and their sparse shares in each line: a leaf, or a new row."""

    values: Array
    shares: Matrix

    @cached_property
    def cumulative(self) -> Array:
        """For each stored share: that and the earlier ones of its line, out of 1."""
        self.shares.sort_indices()
        bounds, sizes = self.shares.indptr, np.diff(self.shares.indptr)
        # Differences of a running sum of integers are exact, even once it has overflowed.
        running = totals_before(np.rint(self.shares.data * _SCALE).astype(np.int64))
        total = running.take(bounds[1:]) - running.take(bounds[:-1])
        return (running[1:] - running.take(bounds[:-1]).repeat(sizes)) / total.repeat(sizes)

    @cached_property
    def _keys(self) -> Array:
        """For each stored share, its line and its target in one ascending integer."""
        self.shares.sort_indices()
        line = np.arange(self.shares.shape[0]).repeat(np.diff(self.shares.indptr))
        return line * len(self.values) + self.shares.indices

    def share_up_to(self, line: Array, column: Array) -> Array:
        """Return the share that some lines give the targets up to some columns. They broadcast."""
        end = self._keys.searchsorted(line * len(self.values) + column, "right")
        return np.where(end > self.shares.indptr.take(line), self.cumulative.take(end - 1), 0)

    def mixed(self, leaf: Array, tree_weight: Array) -> Self:
        """Return the distributions of rows that reach (rows, trees) leaves with such weights."""
        starts = np.arange(0, leaf.size + 1, leaf.shape[1])
        shape = len(leaf), self.shares.shape[0]
        reached = sparse.csr_array((tree_weight.ravel(), leaf.ravel(), starts), shape)
        return type(self)(self.values, reached @ self.shares)

    def quantiles(self, levels: Array) -> Array:
        """Return each line's (lines, levels) quantiles."""
        bounds, cumulative = self.shares.indptr[:, None], self.cumulative
        place = _first_to_reach(cumulative.take, levels, bounds[:-1], bounds[1:] - 1)
        return self.values.take(self.shares.indices.take(place))

    def quantiles_of_leaves(self, leaf: Array, levels: Array) -> Array:
        """Return (rows, levels) quantiles for (rows, trees) leaves, without merging them."""

        def share_up_to(column: Array) -> Array:
            return self.share_up_to(leaf.T[:, :, None], column).mean(axis=0)

        # A level of 0 is reached at the lowest target that has any weight.
        lowest = self.shares.indices.take(self.shares.indptr.take(leaf)).min(axis=1, keepdims=True)
        return self.values.take(_first_to_reach(share_up_to, levels, lowest, len(self.values) - 1))


def _first_to_reach(
    share_at: Callable[[Array], Array], levels: Array, low: Any, high: Any
) -> Array:
    """Bisect (n, 1) ranges for the (n, levels) first places whose rising share reaches a level."""
    low, high, _ = np.broadcast_arrays(low, high, levels)
    while (low < high).any():
        middle = low + (high - low) // 2
        is_short = (share_at(middle) < levels - _ROUNDING) & (low < high)
        low, high = np.where(is_short, middle + 1, low), np.where(is_short, high, middle)
    return np.asarray(low)


def predict_quantiles(
    trees: Trees, kept: KeptTargets, X: Matrix, levels: Array, *, calibrated: bool
) -> Array:
    """Return the (rows, outputs, levels) quantiles for the rows of X."""
    read = np.tile(levels, (len(kept.y), 1))
    shifts = np.zeros(read.shape)
    if calibrated and kept.calibration is not None:
        read, shifts = (
            np.array([np.interp(levels, LEVELS, each) for each in part])
            for part in kept.calibration
        )
    result = np.empty((X.shape[0], *read.shape))
    step = max(1, tuning.BLOCK_PAIRS // (trees.n_trees * max(4, len(levels))))
    for first in range(0, X.shape[0], step):
        leaf = leaves(trees, X[first : first + step]).T
        for output, table in enumerate(kept.distributions):
            result[first : first + step, output] = _quantiles(table, leaf, read[output])
    return np.clip(result + shifts, kept.y.min(axis=1)[:, None], kept.y.max(axis=1)[:, None])


def _quantiles(table: _Distributions, leaf: Array, levels: Array) -> Array:
    """Return the (rows, levels) quantiles of rows that reach (rows, trees) leaves."""
    sizes = np.diff(table.shares.indptr).take(leaf)
    if not sizes.any(axis=1).all():
        raise ValueError("A row reaches no leaf that holds a training row of the last fit.")
    result = np.empty((len(leaf), len(levels)))
    are_large = (sizes.mean(axis=1) > tuning.BISECTION_LEAF_ROWS * len(levels)) & sizes.all(axis=1)
    if are_large.any():
        result[are_large] = table.quantiles_of_leaves(leaf[are_large], levels)
    for rows in _blocks((~are_large).nonzero()[0], sizes.sum(axis=1)):
        tree_weight = np.full((len(rows), leaf.shape[1]), 1 / leaf.shape[1])
        result[rows] = table.mixed(leaf[rows], tree_weight).quantiles(levels)
    return result


def _blocks(rows: Array, n_pairs: Array) -> Iterator[Array]:
    """Cut (n,) rows into blocks, given the pairs that each of all rows makes."""
    bounds = run_bounds(n_pairs[rows].cumsum() // tuning.BLOCK_PAIRS).tolist() if len(rows) else []
    return (rows[start:stop] for start, stop in pairwise(bounds))


def calibrate(
    kept: KeptTargets, rows: Array, is_out: Array, group: Array, withheld: Sequence[Array] = ()
) -> Calibration | None:
    """Calibrate on (n,) kept rows, given the (trees, n) flags of the trees that left each out.

    `group` is (kept rows,), and a tree must have left out the whole of a flagged row's group. Rows
    that are merely out of bag count in their leaves, as they do when predicting. Those that were
    `withheld` from a tree, by its (kept rows,) flags, do not.
    """
    leaf, n_nodes = kept.leaf[:, rows] + kept.offsets[:-1, None], int(kept.offsets[-1])
    node, row = _neighbours(kept, rows, is_out, withheld)
    # A leaf's rows of one group are a part. A judged row's own part is taken out of its leaves.
    parts, part = np.unique(node * len(group) + group[row], return_inverse=True)
    own_part, has_own = find_sorted(parts, (leaf * len(group) + group[rows]).ravel())
    has_own = has_own.reshape(leaf.shape)
    own_part = np.where(has_own, own_part.reshape(leaf.shape), 0)
    leaf_weight = np.bincount(node, kept.weight[row], n_nodes)[leaf]
    own = has_own * np.bincount(part, kept.weight[row])[own_part] / leaf_weight.clip(1e-300)
    is_out = is_out & (leaf_weight > 0) & (own < 1 - 1e-6)
    # The others in the leaf then share the tree's whole weight.
    tree_weight = is_out / np.where(is_out, 1 - own, 1) / np.maximum(is_out.sum(axis=0), 1)
    judged = is_out.any(axis=0)
    if np.count_nonzero(judged) < MIN_CALIBRATION_ROWS:
        return None
    by_leaf = kept.distributions_of(node, row, node, n_nodes)
    by_part = kept.distributions_of(node, row, part, len(parts))
    outputs = []
    for y, leaf_table, part_table in zip(kept.y[:, rows[judged]], by_leaf, by_part, strict=True):
        shares = leaf_table.mixed(leaf.T[judged], tree_weight.T[judged]).shares
        shares -= part_table.mixed(own_part.T[judged], (tree_weight * has_own).T[judged]).shares
        shares.data[shares.data < _ROUNDING] = 0
        shares.eliminate_zeros()
        predicted = _Distributions(leaf_table.values, shares)
        column = predicted.values.searchsorted(y)
        outputs.append(_calibrate_output(predicted, column, kept.weight[rows[judged]]))
    return Calibration(*map(np.array, zip(*outputs, strict=True)))


def _neighbours(
    kept: KeptTargets, rows: Array, is_out: Array, withheld: Sequence[Array]
) -> tuple[Array, Array]:
    """Return (k,) nodes and rows: the judged rows' leaves with their rows, large ones sampled."""
    draw = np.random.default_rng(0).random(len(kept.weight))
    nodes, found = [], []
    for tree, (leaf, out) in enumerate(zip(kept.leaf, is_out, strict=True)):
        sizes = np.bincount(leaf)
        is_reached = np.bincount(leaf[rows[out]], minlength=len(sizes)) > 0
        is_listed = is_reached[leaf] & (draw * sizes[leaf] < _CALIBRATION_LEAF_ROWS)
        is_listed[rows[out]] = True
        if withheld:
            is_listed[withheld[tree]] = False
        found.append(is_listed.nonzero()[0])
        nodes.append(leaf[is_listed].astype(np.intp) + kept.offsets[tree])
    return np.concatenate(nodes), np.concatenate(found)


def _calibrate_output(
    predicted: _Distributions, column: Array, weight: Array
) -> tuple[Array, Array]:
    """Return levels and shifts, for rows with these distributions, (n,) targets and weights."""

    def quantile(numbers: Array, level: Any) -> Any:
        return np.quantile(numbers, level, weights=weight, method="inverted_cdf")

    line = np.arange(len(column))
    reached = (predicted.share_up_to(line, column - 1) + predicted.share_up_to(line, column)) / 2
    levels = np.clip(quantile(reached, LEVELS), LEVELS * _MIN_TAIL, 1 - (1 - LEVELS) * _MIN_TAIL)
    errors = predicted.values[column] - predicted.quantiles(levels).T
    shifts = np.array(list(map(quantile, errors, LEVELS)))
    # Shifts only grow outwards from the median, so quantiles cannot cross.
    middle = len(LEVELS) // 2
    shifts[middle:] = np.maximum.accumulate(shifts[middle:])
    shifts[middle::-1] = np.minimum.accumulate(shifts[middle::-1])
    return levels, shifts
