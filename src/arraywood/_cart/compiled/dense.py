"""Searching dense columns. `columns` describes the public functions."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.buckets import (
    LAST_RANK,
    N_MISSING,
    NO_GAIN,
    RANK_BELOW,
    WINDOW_FIELDS,
    find_window,
)
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.random_cuts import offer_random_cut
from arraywood._cart.compiled.scan import offer_cut, scan_keys
from arraywood._cart.compiled.state import (
    POISSON,
    RANK_SHIFT,
    ROW_SHIFT,
    Buckets,
    Dense,
    Levels,
    Offers,
    Record,
    Shape,
    Work,
)
from arraywood._cart.compiled.subsets import holds_levels, offer_subsets
from arraywood._cart.compiled.target import add_sample
from arraywood._cart.compiled.tuning import KEPT_RANKS, MOST_BUCKETED_CLASSES


def begin_tree(columns: Dense, fit: Record, work: Work, n_samples: int) -> None:
    """See `columns.begin_tree`."""
    for feature in range(fit.n_features):
        is_constant = columns.constant_from[feature] < 0
        columns.constant_to[feature] = n_samples if is_constant else 0


def note_places(columns: Dense, work: Work, start: int, stop: int) -> None:
    """Dense columns are read by row, and need no places."""


def searched_ranks(columns: Dense, fit: Record, node: Record, work: Work, slot: int) -> Array:
    """See `columns.searched_ranks`."""
    return _ranks_again(columns, fit, node, work, slot)


@small_kernel
def _ranks_again(columns: Dense, fit: Record, node: Record, work: Work, slot: int) -> Array:
    if not node.rank_stride:
        _read_ranks(columns, fit, node, work, work.feature[slot], work.rank)
    return tail(work.rank, slot * node.rank_stride)


@kernel
def _read_ranks(
    columns: Dense, fit: Record, node: Record, work: Work, feature: int, rank: Array
) -> tuple[int, int]:
    """Write the samples' ranks in a feature, and return the lowest and the highest."""
    first, row_step, size = feature, fit.n_features, node.size
    if size >= fit.column_node:
        first, row_step = (fit.n_features + feature) * fit.n_rows, 1
    samples = tail(work.samples, node.start)
    if fit.rank_bytes == 1:
        _gather(tail(columns.ranks_8, first), row_step, samples, size, rank)
    elif fit.rank_bytes == 2:
        _gather(tail(columns.ranks_16, first), row_step, samples, size, rank)
    else:
        _gather(tail(columns.ranks_32, first), row_step, samples, size, rank)
    # Copies of the first rank pad the last eight, so that all are compared eight at a time.
    for i in range(8):
        rank[size + i] = rank[0]
    lowest = highest = rank[0]
    for i in range((size + 7) & ~7):
        lowest, highest = min(lowest, rank[i]), max(highest, rank[i])
    return np.int64(lowest), np.int64(highest)  # type: ignore[return-value]


@small_kernel
def _gather(ranks: Array, row_step: int, samples: Array, size: int, rank: Array) -> None:
    for i in range(size):
        rank[i] = ranks[(samples[i] >> ROW_SHIFT) * row_step]


@small_kernel
def _extremes(
    columns: Dense, fit: Record, node: Record, work: Work, feature: int, rank: Array
) -> tuple[int, int]:
    """Do as `_read_ranks`, but remember a constant feature for all of the node's descendants."""
    stop = node.start + node.size
    if columns.constant_from[feature] <= node.start and stop <= columns.constant_to[feature]:
        return 0, 0
    lowest, highest = _read_ranks(columns, fit, node, work, feature, rank)
    if lowest == highest:
        columns.constant_from[feature], columns.constant_to[feature] = node.start, stop
    return lowest, highest


def list_varying(columns: Dense, fit: Record, node: Record, shape: Shape, work: Work) -> int:
    """See `columns.list_varying`."""
    n_listed = 0
    for index in range(fit.n_varying):
        lowest, highest = _extremes(columns, fit, node, work, shape.varying[index], work.rank)
        work.turn[n_listed] = shape.varying[index]
        n_listed += lowest < highest
    return n_listed


def search_features(
    columns: Dense,
    fit: Record,
    node: Record,
    shape: Shape,
    target: Any,
    work: Work,
    buckets: Buckets,
    offers: Offers,
    levels: Levels | None,
    n_drawn: int,
) -> None:
    """Count every feature in buckets first, so that each is sorted only where it could win."""
    size, width = node.size, node.width
    uses_buckets = (
        size > fit.small_node and width <= MOST_BUCKETED_CLASSES and fit.criterion != POISSON
    )
    node.rank_stride = size if n_drawn * size <= KEPT_RANKS else 0
    for slot in range(n_drawn):
        feature, buckets.kept_promise[slot] = np.int64(work.feature[slot]), NO_GAIN
        if work.turn[slot] > node.settled_turn:
            continue
        rank = tail(work.rank, slot * node.rank_stride)
        lowest, highest = _extremes(columns, fit, node, work, feature, rank)
        if lowest == highest:
            continue
        missing_rank = shape.missing_rank[feature]
        if holds_levels(levels, feature):
            offer_subsets(fit, node, target, work, offers, levels, slot, rank, missing_rank)
            continue
        node.can_divide = True
        if fit.random_cuts:
            offer_random_cut(
                fit, node, shape, target, work, offers, slot, rank, highest == missing_rank
            )
        elif highest == lowest + 1:
            offer_cut(fit, node, target, work, offers, slot, rank, lowest, -1, 0.0)
        elif uses_buckets:
            find_window(fit, node, target, work, buckets, slot, rank, lowest, highest, missing_rank)
        else:
            n_keys = _list_all(
                node, target, work, rank, missing_rank if highest == missing_rank else -1
            )
            scan_keys(fit, node, target, work, offers, slot, n_keys, 0, 0, size - n_keys)

    for slot in range(n_drawn if uses_buckets else 0):
        if buckets.kept_promise[slot] < node.best_gain - node.margin:
            continue
        window, sums = (
            tail(buckets.kept_window, slot * WINDOW_FIELDS),
            tail(buckets.kept_sums, 2 * slot * width),
        )
        for k in range(width):
            work.sums_below[k], work.sums_missing[k] = sums[k], sums[width + k]
        rank = _ranks_again(columns, fit, node, work, slot)
        n_keys, n_below = _list_window(work, rank, size, window[RANK_BELOW], window[LAST_RANK])
        scan_keys(
            fit,
            node,
            target,
            work,
            offers,
            slot,
            n_keys,
            window[RANK_BELOW],
            n_below,
            window[N_MISSING],
        )


@small_kernel
def _list_all(node: Record, target: Any, work: Work, rank: Array, missing_rank: int) -> int:
    """List the keys of all samples but the missing ones, which are added up. Return how many."""
    n_keys = 0
    for k in range(node.width):
        work.sums_below[k] = work.sums_missing[k] = 0
    for i in range(node.size):
        work.keys[n_keys] = np.int64(rank[i]) << RANK_SHIFT | i
        n_keys += rank[i] != missing_rank
        if rank[i] == missing_rank:
            add_sample(target, work.sums_missing, 0, i)
    return n_keys


@kernel
def _list_window(
    work: Work, rank: Array, size: int, rank_below: int, last_rank: int
) -> tuple[int, int]:
    """List the keys in a window of ranks. Return their number, and that of the samples below."""
    n_keys = n_below = 0
    for i in range(size):
        n_below += rank[i] <= rank_below
    for i in range(size if last_rank > rank_below else 0):
        work.keys[n_keys] = i
        n_keys += (rank[i] > rank_below) & (rank[i] <= last_rank)
    for key in range(n_keys):
        work.keys[key] |= np.int64(rank[work.keys[key]]) << RANK_SHIFT
    return n_keys, n_below
