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

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from arraywood._cart import tuning
from arraywood._cart.predict import leaves
from arraywood._cart.ranks import rank_by_sorting
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, Matrix, find_sorted, run_bounds, totals_before
from arraywood._utils.threads import cached_property, in_chunks, shared_out

#: The levels that are calibrated. Others are interpolated.
LEVELS = np.concatenate([[0, 0.001, 0.005], np.arange(1, 100) / 100, [0.995, 0.999, 1]])
#: Rows that calibration judges, at most and at least.
CALIBRATION_ROWS, MIN_CALIBRATION_ROWS = 4000, 20
#: A level moves at most to this fraction of its distance from 0 or 1. Further out, it would depend
#: on a leaf's single most extreme row.
_MIN_TAIL = 1 / 3
#: Calibration samples about this many rows of a larger leaf.
_CALIBRATION_LEAF_ROWS = 128
#: Judged rows that repay a thread.
_CHUNK_ROWS = 500
#: Weights are summed as integers on this scale, which makes 1 / 2 + 1 / 2 reach exactly 1.
_SCALE = 2.0**52
_ROUNDING = 1e-11


class Calibration(NamedTuple):
    """For each output and each of `LEVELS`: the level to read instead, and what to add to it."""

    levels: Array
    shifts: Array


@dataclass(frozen=True, eq=False)
class KeptTargets:
    """The training rows of positive weight."""

    #: The (outputs, rows) targets, and the (rows,) weights.
    y: Array
    weight: Array
    #: The (trees, rows) leaves that they reach, counted within each tree.
    leaf: Array
    #: As in `Trees`.
    offsets: Array
    calibration: Calibration | None = None
    #: The distinct rows, or the groups, that the calibration rests on. None if it is not known.
    n_judged: int | None = None

    @classmethod
    def of(cls, trees: Trees, leaves_of: Callable[[int], Array], y: Array, weight: Array) -> Self:
        """Keep the rows of positive weight. `leaves_of` gives a tree's (rows,) leaves."""
        kept = (weight > 0).nonzero()[0]
        dtype = np.min_scalar_type(np.diff(trees.offsets).max())
        leaf = np.empty((trees.n_trees, len(kept)), dtype)

        def fill(some: slice) -> None:
            for tree in range(some.start, some.stop):
                leaf[tree] = leaves_of(tree).take(kept)

        _in_tree_chunks(fill, leaf)
        return cls(y[:, kept], weight[kept], leaf, trees.offsets)

    @cached_property
    def distributions(self) -> list["_Distributions"]:
        """For each output, the targets in each leaf."""
        ranked = self.ranked_targets()

        def tables_of(some: slice) -> list[_Distributions]:
            first, end = self.offsets[some.start], self.offsets[some.stop]
            node = (self.leaf[some] + (self.offsets[some, None] - first)).ravel()
            row = np.tile(np.arange(len(self.weight)), some.stop - some.start)
            return self.distributions_of(ranked, node, row, node, int(end - first))

        by_output = zip(*_in_tree_chunks(tables_of, self.leaf), strict=True)
        return [
            _Distributions(parts[0].values, sparse.vstack([each.shares for each in parts], "csr"))
            for parts in by_output
        ]

    def ranked_targets(self) -> list[tuple[Array, Array]]:
        """Return for each output its sorted distinct targets, and each row's place among them."""
        ranked = (rank_by_sorting(output[None]) for output in self.y)
        return [(values, ranks[0].astype(np.intp)) for ranks, values, _ in ranked]

    def distributions_of(
        self, ranked: list[tuple[Array, Array]], node: Array, row: Array, line: Array, n_lines: int
    ) -> list["_Distributions"]:
        """Return, for each output, the shares of just these (n,) rows in their (n,) nodes.

        They are added up in (n,) lines: one for each node, or for each part of a node.
        """
        weight = self.weight.take(row)
        share = weight / np.bincount(node, weight).take(node)
        tables = []
        for values, column in ranked:
            shares = sparse.csr_array((share, (line, column.take(row))), (n_lines, len(values)))
            tables.append(_Distributions(values, shares))
        return tables


def _in_tree_chunks(work: Callable[[slice], Any], leaf: Array) -> list[Any]:
    """Return the results for chunks of the trees that have these (trees, rows) leaves."""
    n_trees = tuning.KERNEL_THREAD_PAIRS // leaf.shape[1]
    return in_chunks(work, len(leaf), n_trees, 2 * n_trees)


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

    @cached_property
    def _longest_line(self) -> int:
        return int(np.diff(self.shares.indptr).max())

    def prepare_bisection(self, n_targets: int) -> None:
        """Build what `share_up_to` reads, if any line is longer than this, before threads do."""
        if self._longest_line > n_targets:
            _ = self.cumulative, self._keys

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
    tables = kept.distributions
    for table in tables:
        table.prepare_bisection(tuning.BISECTION_LEAF_ROWS * len(levels))

    def predict(rows: slice) -> None:
        leaf = leaves(trees, X[rows]).T
        for output, table in enumerate(tables):
            result[rows, output] = _quantiles(table, leaf, read[output])

    in_chunks(predict, X.shape[0], tuning.KERNEL_THREAD_PAIRS // trees.n_trees, step)
    return np.clip(result + shifts, kept.y.min(axis=1)[:, None], kept.y.max(axis=1)[:, None])


def _quantiles(table: _Distributions, leaf: Array, levels: Array) -> Array:
    """Return the (rows, levels) quantiles of rows that reach (rows, trees) leaves."""
    sizes = table.shares.indptr.take(leaf + 1) - table.shares.indptr.take(leaf)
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
    ranked = kept.ranked_targets()
    by_leaf, by_part = shared_out(
        lambda lines: kept.distributions_of(ranked, node, row, *lines),
        [(node, n_nodes), (part, len(parts))],
    )
    leaf, own_part, tree_weight, has_own = (
        each.T[judged] for each in (leaf, own_part, tree_weight, has_own)
    )

    def predicted(output: int, some: slice) -> _Distributions:
        shares = by_leaf[output].mixed(leaf[some], tree_weight[some]).shares
        shares -= by_part[output].mixed(own_part[some], tree_weight[some] * has_own[some]).shares
        shares.data[shares.data < _ROUNDING] = 0
        shares.eliminate_zeros()
        return _Distributions(by_leaf[output].values, shares)

    outputs, rows = [], rows[judged]
    for output, (_, column) in enumerate(ranked):
        of_rows = partial(predicted, output)
        outputs.append(_calibrate_output(of_rows, column.take(rows), kept.weight[rows]))
    return Calibration(*map(np.array, zip(*outputs, strict=True)))


def _neighbours(
    kept: KeptTargets, rows: Array, is_out: Array, withheld: Sequence[Array]
) -> tuple[Array, Array]:
    """Return (k,) nodes and rows: the judged rows' leaves with their rows, large ones sampled."""
    draw = np.random.default_rng(0).random(len(kept.weight))

    def in_tree(tree: int) -> Array:
        leaf, own = kept.leaf[tree], rows[is_out[tree]]
        sizes = np.bincount(leaf)
        is_reached = np.bincount(leaf[own], minlength=len(sizes)) > 0
        is_listed = is_reached.take(leaf) & (draw * sizes.take(leaf) < _CALIBRATION_LEAF_ROWS)
        is_listed[own] = True
        if withheld:
            is_listed[withheld[tree]] = False
        return np.stack([leaf[is_listed] + kept.offsets[tree], is_listed.nonzero()[0]])

    chunks = _in_tree_chunks(
        lambda some: np.hstack([in_tree(tree) for tree in range(some.start, some.stop)]), kept.leaf
    )
    node, row = np.hstack(chunks)
    return node, row


def _calibrate_output(
    predicted: Callable[[slice], _Distributions], column: Array, weight: Array
) -> tuple[Array, Array]:
    """Return levels and shifts, for rows with these distributions, (n,) targets and weights."""

    def quantile(numbers: Array, level: Any) -> Any:
        return np.quantile(numbers, level, weights=weight, method="inverted_cdf")

    def share_reached(some: slice) -> tuple[_Distributions, Array, Array]:
        table, own = predicted(some), column[some]
        below, up_to = (table.share_up_to(np.arange(len(own)), each) for each in (own - 1, own))
        return table, table.values[own], (below + up_to) / 2

    chunks = in_chunks(share_reached, len(column), _CHUNK_ROWS, 4 * _CHUNK_ROWS)
    reached = np.concatenate([each[2] for each in chunks])
    levels = np.clip(quantile(reached, LEVELS), LEVELS * _MIN_TAIL, 1 - (1 - LEVELS) * _MIN_TAIL)
    errors = np.hstack(shared_out(lambda each: each[1] - each[0].quantiles(levels).T, chunks))
    pairs = list(zip(errors, LEVELS, strict=True))
    n_levels = len(LEVELS) * _CHUNK_ROWS // len(column)
    shifts = np.concatenate(
        in_chunks(
            lambda some: list(starmap(quantile, pairs[some])), len(pairs), n_levels, len(pairs)
        )
    )
    # Shifts only grow outwards from the median, so quantiles cannot cross.
    middle = len(LEVELS) // 2
    shifts[middle:] = np.maximum.accumulate(shifts[middle:])
    shifts[middle::-1] = np.minimum.accumulate(shifts[middle::-1])
    return levels, shifts
