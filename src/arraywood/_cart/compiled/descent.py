"""Kernels that take rows down fitted trees.

Many (row, tree) pairs, the *lanes*, take each step together and without a branch. The processor
then waits for all their nodes at once, and has nothing to mispredict.
"""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.primitives import pointers
from arraywood._cart.compiled.tuning import LANES, STEPS
from arraywood._cart.model.level_sets import LEVEL_MASK, RARE
from arraywood._cart.model.trees import FEATURE_BITS

_FEATURE_MASK = (1 << FEATURE_BITS) - 1


class Forest(NamedTuple):
    """`Trees` and their `LeafTable`, flattened. `set_bounds` is empty if no split is on levels."""

    links: Array
    threshold: Array
    missing_left: Array
    set_bounds: Array
    set_keys: Array
    set_left: Array
    offsets: Array
    entry: Array
    predictions: Array


class Job(NamedTuple):
    """(trees, rows) flags of who takes part; the results; and each lane's state."""

    takes_part: Array
    leaves: Array
    total: Array
    node: Array
    cell: Array
    lane: Array
    reached: Array
    row: Array


class Cells(NamedTuple):
    """Some dense rows, one after another."""

    x: Array


def descend(
    links: Array,
    threshold: Array,
    missing_left: Array,
    set_bounds: Array,
    set_keys: Array,
    set_left: Array,
    offsets: Array,
    entry: Array,
    predictions: Array,
    takes_part: Array,
    x: Array,
    row_bounds: Array,
    column: Array,
    leaves: Array,
    total: Array,
    dense_rows: Array,
    n_rows: int,
    n_features: int,
    chunk_rows: int,
) -> None:
    """Fill (trees, rows) `leaves`, or add to (rows, width) `total`; the other is empty.

    With `row_bounds`, the rows are sparse, and a chunk at a time is spread into `dense_rows`.
    """
    lanes = np.empty((5, LANES), np.int64)
    forest = pointers(
        Forest(
            links,
            threshold,
            missing_left,
            set_bounds,
            set_keys,
            set_left,
            offsets,
            entry,
            predictions,
        )
    )
    job = pointers(Job(takes_part, leaves, total, lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]))
    n_trees, width, is_sparse = len(offsets) - 1, len(total) // n_rows, len(row_bounds) > 0
    for first in range(0, n_rows, chunk_rows):
        stop = min(first + chunk_rows, n_rows)
        cells = x[first * n_features : stop * n_features]
        if is_sparse:
            for row in range(first, stop):
                for stored in range(row_bounds[row], row_bounds[row + 1]):
                    dense_rows[(row - first) * n_features + column[stored]] += x[stored]
            cells = dense_rows
        is_plain = not len(set_bounds) and (
            is_sparse or not _has_missing(pointers(Cells(cells)), len(cells))
        )
        # Many rows go through one tree at a time, which keeps it in the cache; few, through many.
        step = min(stop - first, LANES)
        for tree in range(0, n_trees, LANES // step):
            trees = tree, min(tree + LANES // step, n_trees)
            for row in range(first, stop, step):
                rows = row, min(row + step, stop)
                n_lanes = _start(
                    forest, job, trees, rows, first, n_rows, n_features, len(takes_part) > 0
                )
                _walk(forest, job, pointers(Cells(cells)), n_lanes, is_plain)
                _finish(forest, job, n_lanes, width, n_rows)
        for row in range(first, stop if is_sparse else first):
            for stored in range(row_bounds[row], row_bounds[row + 1]):
                dense_rows[(row - first) * n_features + column[stored]] = 0
    lanes[0, 0] = 0  # The pointers into it are good only while the array itself is in use.


@kernel
def _has_missing(cells: Cells, size: int) -> bool:
    found = False
    for cell in range(size):
        found |= np.isnan(cells.x[cell])
    return found


@small_kernel
def _start(
    forest: Forest,
    job: Job,
    trees: tuple[int, int],
    rows: tuple[int, int],
    first_row: int,
    n_rows: int,
    n_features: int,
    is_selective: bool,
) -> int:
    """Put pairs of trees and rows at their roots, tree by tree. Return their number."""
    n_lanes = 0
    for tree in range(trees[0], trees[1]):
        root = forest.offsets[tree]
        for row in range(rows[0], rows[1]):
            job.node[n_lanes], job.cell[n_lanes] = root, (row - first_row) * n_features
            job.lane[n_lanes], job.row[n_lanes] = n_lanes, tree << 32 | row
            n_lanes += job.takes_part[tree * n_rows + row] if is_selective else True
    return n_lanes


@kernel
def _walk(forest: Forest, job: Job, cells: Cells, n_moving: int, is_plain: bool) -> None:
    """Step all lanes down until each stands still, at a leaf. Those that do are dropped."""
    links, threshold, x, node, cell, lane = (
        forest.links,
        forest.threshold,
        cells.x,
        job.node,
        job.cell,
        job.lane,
    )
    while n_moving:
        for _ in range(STEPS if is_plain else 0):
            for i in range(n_moving):
                link = links[node[i]]
                goes_right = x[cell[i] + (link & _FEATURE_MASK)] > threshold[node[i]]
                node[i] = (link >> FEATURE_BITS) + goes_right
        n_kept = 0
        for i in range(n_moving):
            at, first_cell, own_lane = node[i], cell[i], lane[i]
            value = x[first_cell + (links[at] & _FEATURE_MASK)]
            goes_right = value > threshold[at]
            if not is_plain:
                goes_right |= np.isnan(value) & (not forest.missing_left[at])
                if np.isnan(threshold[at]) and not np.isnan(value):
                    goes_right = not _level_goes_left(forest, at, value)
            child = job.reached[own_lane] = (links[at] >> FEATURE_BITS) + goes_right
            node[n_kept], cell[n_kept], lane[n_kept] = child, first_cell, own_lane
            n_kept += child != at
        n_moving = n_kept


@kernel
def _level_goes_left(forest: Forest, node: int, code: float) -> bool:
    """See `LevelSets.sends_left`. A node's pool is the last of its keys."""
    level, place, last = (
        int(min(code, RARE)),
        forest.set_bounds[node],
        forest.set_bounds[node + 1] - 1,
    )
    n_keys = last - place + 1
    while n_keys > 1:
        half = n_keys >> 1
        place += half * (forest.set_keys[place + half] & LEVEL_MASK <= level)
        n_keys -= half
    if forest.set_keys[place] & LEVEL_MASK == level:
        return bool(forest.set_left[place])
    return bool(
        forest.set_left[last]
        if forest.set_keys[last] & LEVEL_MASK == RARE
        else forest.missing_left[node]
    )


@kernel
def _finish(forest: Forest, job: Job, n_lanes: int, width: int, n_rows: int) -> None:
    """Record each lane's leaf, or add its prediction. Lanes are in the order of the trees."""
    predictions, total = forest.predictions, job.total
    for lane in range(n_lanes):
        tree, row, leaf = job.row[lane] >> 32, job.row[lane] & 0xFFFFFFFF, job.reached[lane]
        if not width:
            job.leaves[tree * n_rows + row] = leaf
            continue
        first = forest.entry[leaf] * width
        for k in range(width):
            total[row * width + k] += predictions[first + k]
