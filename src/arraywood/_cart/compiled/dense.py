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
from arraywood._cart.compiled.random_cuts import offer_random_cut
from arraywood._cart.compiled.scan import scan_keys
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
from arraywood._cart.compiled.tuning import MOST_BUCKETED_CLASSES, SMALL_NODE


def begin_tree(columns: Dense, fit: Record, work: Work, n_samples: int) -> None:
    """See `columns.begin_tree`."""
    for feature in range(fit.n_features):
        is_constant = columns.constant_from[feature] < 0
        columns.constant_to[feature] = n_samples if is_constant else 0


def note_places(columns: Dense, work: Work, start: int, stop: int) -> None:
    """Dense columns are read by row, and need no places."""


def read_ranks(
    columns: Dense, fit: Record, node: Record, work: Work, feature: int
) -> tuple[int, int]:
    """See `columns.read_ranks`."""
    return _read_ranks(columns, fit, node, work, feature)


@kernel
def _read_ranks(
    columns: Dense, fit: Record, node: Record, work: Work, feature: int
) -> tuple[int, int]:
    if fit.rank_bytes == 1:
        return _gather(columns.ranks_8, fit.n_features, node, work, feature)
    if fit.rank_bytes == 2:
        return _gather(columns.ranks_16, fit.n_features, node, work, feature)
    return _gather(columns.ranks_32, fit.n_features, node, work, feature)


@small_kernel
def _gather(
    ranks: Array, n_features: int, node: Record, work: Work, feature: int
) -> tuple[int, int]:
    samples, start, lowest, highest = work.samples, node.start, 2**31, 0
    for i in range(node.size):
        rank = np.int64(ranks[(samples[start + i] >> ROW_SHIFT) * n_features + feature])
        work.rank[i], lowest, highest = rank, min(lowest, rank), max(highest, rank)
    return lowest, highest


@small_kernel
def _extremes(
    columns: Dense, fit: Record, node: Record, work: Work, feature: int
) -> tuple[int, int]:
    """Do as `read_ranks`, but remember a constant feature for all of the node's descendants."""
    stop = node.start + node.size
    if columns.constant_from[feature] <= node.start and stop <= columns.constant_to[feature]:
        return 0, 0
    lowest, highest = _read_ranks(columns, fit, node, work, feature)
    if lowest == highest:
        columns.constant_from[feature], columns.constant_to[feature] = node.start, stop
    return lowest, highest


def list_varying(columns: Dense, fit: Record, node: Record, shape: Shape, work: Work) -> int:
    """See `columns.list_varying`."""
    n_listed = 0
    for index in range(fit.n_varying):
        lowest, highest = _extremes(columns, fit, node, work, shape.varying[index])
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
    uses_buckets = size > SMALL_NODE and width <= MOST_BUCKETED_CLASSES and fit.criterion != POISSON
    for slot in range(n_drawn):
        feature, buckets.kept_promise[slot] = work.feature[slot], NO_GAIN
        if work.turn[slot] > node.settled_turn:
            continue
        lowest, highest = _extremes(columns, fit, node, work, feature)
        if lowest == highest:
            continue
        missing_rank = shape.missing_rank[feature]
        if holds_levels(levels, feature):
            offer_subsets(fit, node, target, work, offers, levels, slot, missing_rank)
            continue
        node.can_divide = True
        if fit.random_cuts:
            offer_random_cut(fit, node, shape, target, work, offers, slot, lowest, highest)
        elif uses_buckets:
            find_window(fit, node, target, work, buckets, slot, lowest, highest, missing_rank)
        else:
            n_keys = 0
            for k in range(width):
                work.sums_below[k] = work.sums_missing[k] = 0
            for i in range(size):
                work.keys[n_keys] = np.int64(work.rank[i]) << RANK_SHIFT | i
                n_keys += work.rank[i] != missing_rank
                if work.rank[i] == missing_rank:
                    add_sample(target, work.sums_missing, 0, i, 1)
            scan_keys(fit, node, target, work, offers, slot, n_keys, 0, 0, size - n_keys)

    for slot in range(n_drawn if uses_buckets else 0):
        if buckets.kept_promise[slot] < node.best_gain - node.margin:
            continue
        window = slot * WINDOW_FIELDS
        rank_below, last_rank = (
            buckets.kept_window[window + RANK_BELOW],
            buckets.kept_window[window + LAST_RANK],
        )
        _read_ranks(columns, fit, node, work, work.feature[slot])
        n_keys = n_below = 0
        for i in range(size):
            rank = np.int64(work.rank[i])
            work.keys[n_keys] = rank << RANK_SHIFT | i
            n_keys += (rank > rank_below) & (rank <= last_rank)
            n_below += rank <= rank_below
        for k in range(width):
            work.sums_below[k] = buckets.kept_sums[2 * slot * width + k]
            work.sums_missing[k] = buckets.kept_sums[(2 * slot + 1) * width + k]
        n_missing = buckets.kept_window[window + N_MISSING]
        scan_keys(fit, node, target, work, offers, slot, n_keys, rank_below, n_below, n_missing)
