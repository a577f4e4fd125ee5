"""Reading the ranks of dense columns. `columns` describes the functions that it names."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.state import ROW_SHIFT, Grower
from arraywood._cart.compiled.vectors import highest_lane, load, lowest_lane, store, where


def begin_tree(grower: Grower, n_samples: int) -> None:
    """See `columns.begin_tree`."""
    columns = grower.columns
    for feature in range(grower.fit.n_features):
        is_constant = columns.constant_from[feature] < 0
        columns.constant_to[feature] = n_samples if is_constant else 0


def note_places(grower: Grower) -> None:
    """Dense columns are read by row, and need no places."""


def ranks_at(grower: Grower, slot: int) -> Array:
    """See `columns.ranks_at`."""
    node, work = grower.node, grower.work
    if not node.rank_stride:
        read_ranks(grower, work.feature[slot], work.rank)
    return tail(work.rank, slot * node.rank_stride)


def list_varying(grower: Grower) -> int:
    """See `columns.list_varying`."""
    work, n_listed = grower.work, 0
    for index in range(grower.fit.n_varying):
        feature = work.turn[n_listed] = grower.shape.varying[index]
        if not is_known_constant(grower, feature):
            lowest, highest = read_ranks(grower, feature, work.rank)
            n_listed += lowest < highest
    return n_listed


@small_kernel
def is_known_constant(grower: Grower, feature: int) -> bool:
    """Whether the node, or one above it, has found that a feature is constant."""
    columns = grower.columns
    start = grower.node.start
    stop = grower.node.start + grower.node.size
    return bool((columns.constant_from[feature] <= start) & (stop <= columns.constant_to[feature]))


@kernel
def read_ranks(grower: Grower, feature: int, rank: Array) -> tuple[int, int]:
    """Write the samples' ranks in a feature, and return the lowest and the highest."""
    fit, columns, start, size = grower.fit, grower.columns, grower.node.start, grower.node.size
    samples = tail(grower.work.samples, start)
    first_cell = feature
    row_step = fit.n_features
    if size >= fit.column_node:
        first_cell = (fit.n_features + feature) * fit.n_rows
        row_step = 1
    if fit.rank_bytes == 1:
        _gather(tail(columns.ranks_8, first_cell), row_step, samples, size, rank)
    elif fit.rank_bytes == 2:
        _gather(tail(columns.ranks_16, first_cell), row_step, samples, size, rank)
    else:
        _gather(tail(columns.ranks_32, first_cell), row_step, samples, size, rank)
    store(rank, size, rank[0])
    low = high = load(rank, 0)
    for first in range(16, size, 16):
        ranks = load(rank, first)
        low = where(ranks < low, ranks, low)
        high = where(ranks > high, ranks, high)
    lowest, highest = int(np.int64(lowest_lane(low))), int(np.int64(highest_lane(high)))
    if lowest == highest:
        columns.constant_from[feature] = start
        columns.constant_to[feature] = start + size
    return lowest, highest


@small_kernel
def _gather(ranks: Array, row_step: int, samples: Array, size: int, rank: Array) -> None:
    for i in range(size):
        rank[i] = ranks[(samples[i] >> ROW_SHIFT) * row_step]
