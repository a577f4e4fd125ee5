"""Searching sparse columns, without listing their zeros. `columns` describes the public functions."""

from typing import Any

from arraywood._arrays import Array
from arraywood._cart.compiled.draws import sorting_key
from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.random_cuts import offer_random_cut
from arraywood._cart.compiled.scan import scan_keys
from arraywood._cart.compiled.state import (
    LOW_32,
    RANK_SHIFT,
    ROW_SHIFT,
    Buckets,
    Offers,
    Record,
    Shape,
    Sparse,
    Work,
)
from arraywood._cart.compiled.target import add_sample

#: In place of a number of features: all of them, which are too many to draw or to list.
EVERY_FEATURE = -1


def begin_tree(columns: Sparse, fit: Record, work: Work, n_samples: int) -> None:
    """See `columns.begin_tree`."""
    for row in range(fit.n_rows):
        columns.place_of_row[row] = -1
    for place in range(n_samples):
        columns.place_of_row[work.samples[place] >> ROW_SHIFT] = place


def note_places(columns: Sparse, work: Work, start: int, stop: int) -> None:
    """See `columns.note_places`."""
    for place in range(start, stop):
        columns.place_of_row[work.samples[place] >> ROW_SHIFT] = place


def searched_ranks(columns: Sparse, fit: Record, node: Record, work: Work, slot: int) -> Array:
    """See `columns.searched_ranks`."""
    _spread_keys(columns, node, work, slot)
    return work.rank


def list_varying(columns: Sparse, fit: Record, node: Record, shape: Shape, work: Work) -> int:
    """See `columns.list_varying`."""
    n_listed = 0
    for slot in range(_list_keys(columns, fit, node, work, EVERY_FEATURE)):
        work.turn[n_listed] = work.feature[slot]
        n_listed += _varies(columns, node, slot)
    return n_listed


def search_features(
    columns: Sparse,
    fit: Record,
    node: Record,
    shape: Shape,
    target: Any,
    work: Work,
    buckets: Buckets,
    offers: Offers,
    levels: None,
    n_drawn: int,
) -> None:
    """Scan a feature's negative values, then its positive ones with all else below them."""
    keys, width = columns.keys, node.width
    for slot in range(_list_keys(columns, fit, node, work, n_drawn)):
        feature = work.feature[slot]
        if n_drawn == EVERY_FEATURE:
            work.turn[slot] = sorting_key(node.seed, feature) if fit.draws_for_node else feature
        if work.turn[slot] > node.settled_turn or not _varies(columns, node, slot):
            continue
        node.can_divide = True
        if fit.random_cuts:
            _spread_keys(columns, node, work, slot)
            offer_random_cut(fit, node, shape, target, work, offers, slot, work.rank, False)
            continue
        zero_rank = columns.zero_rank[feature]
        for is_positive in range(int(zero_rank == 0), 2):
            for k in range(width):
                work.sums_below[k] = work.sums_missing[k] = 0
            n_keys = 0
            for index in range(columns.slot_bounds[slot], columns.slot_bounds[slot + 1]):
                if (keys[index] >> RANK_SHIFT > zero_rank) == is_positive:
                    add_sample(target, work.sums_below, 0, keys[index] & LOW_32)
                    work.keys[n_keys] = keys[index]
                    n_keys += 1
            for k in range(width):
                work.sums_below[k] = is_positive * (target.total[k] - work.sums_below[k])
            if n_keys:
                n_below = is_positive * (node.size - n_keys)
                scan_keys(fit, node, target, work, offers, slot, n_keys, zero_rank, n_below, 0)


@kernel
def _list_keys(columns: Sparse, fit: Record, node: Record, work: Work, n_drawn: int) -> int:
    """List the keys of the node's non-zero values, slot by slot. Return the number of slots.

    A large node reads the columns of its features, and a small one its rows.
    """
    bounds, start, size = columns.slot_bounds, node.start, node.size
    in_columns = 0
    for slot in range(n_drawn):
        in_columns += (
            columns.column_bounds[work.feature[slot] + 1]
            - columns.column_bounds[work.feature[slot]]
        )
    if n_drawn == EVERY_FEATURE or 2 * size * (fit.n_stored / fit.n_rows) < in_columns:
        return _list_keys_by_row(columns, node, work, n_drawn)
    n_keys = bounds[0] = 0
    for slot in range(n_drawn):
        feature = work.feature[slot]
        for stored in range(columns.column_bounds[feature], columns.column_bounds[feature + 1]):
            i = columns.place_of_row[columns.column_row[stored]] - start
            columns.keys[n_keys] = columns.column_rank[stored] << RANK_SHIFT | i
            n_keys += (i >= 0) & (i < size)
        bounds[slot + 1] = n_keys
    return n_drawn


@kernel
def _list_keys_by_row(columns: Sparse, node: Record, work: Work, n_drawn: int) -> int:
    """Count each slot's keys, then place them. `slot_of_feature` is -1 before and after."""
    bounds, slot_of, n_slots = columns.slot_bounds, columns.slot_of_feature, max(n_drawn, 0)
    for slot in range(n_slots):
        slot_of[work.feature[slot]], bounds[slot + 2] = slot, 0
    for i in range(node.size):
        row = work.samples[node.start + i] >> ROW_SHIFT
        for stored in range(columns.row_bounds[row], columns.row_bounds[row + 1]):
            feature = columns.row_feature[stored]
            if slot_of[feature] < 0 and n_drawn == EVERY_FEATURE:
                work.feature[n_slots], slot_of[feature], bounds[n_slots + 2] = feature, n_slots, 0
                n_slots += 1
            if slot_of[feature] >= 0:
                bounds[slot_of[feature] + 2] += 1
    # Each slot's start is kept one place late, and filling the slot moves it on to the slot's end.
    bounds[0] = bounds[1] = 0
    for slot in range(n_slots):
        bounds[slot + 2] += bounds[slot + 1]
    for i in range(node.size):
        row = work.samples[node.start + i] >> ROW_SHIFT
        for stored in range(columns.row_bounds[row], columns.row_bounds[row + 1]):
            slot = slot_of[columns.row_feature[stored]]
            if slot >= 0:
                columns.keys[bounds[slot + 1]] = columns.row_rank[stored] << RANK_SHIFT | i
                bounds[slot + 1] += 1
    for slot in range(n_slots):
        slot_of[work.feature[slot]] = -1
    return n_slots


@kernel
def _varies(columns: Sparse, node: Record, slot: int) -> bool:
    first, stop = columns.slot_bounds[slot], columns.slot_bounds[slot + 1]
    if stop - first < node.size:
        return bool(stop > first)
    for index in range(first + 1, stop):  # noqa: SIM110  Numba has no generators.
        if columns.keys[index] >> RANK_SHIFT != columns.keys[first] >> RANK_SHIFT:
            return True
    return False


@kernel
def _spread_keys(columns: Sparse, node: Record, work: Work, slot: int) -> None:
    """Fill `work.rank` from one slot's keys."""
    zero_rank = columns.zero_rank[work.feature[slot]]
    for i in range(node.size):
        work.rank[i] = zero_rank
    for index in range(columns.slot_bounds[slot], columns.slot_bounds[slot + 1]):
        work.rank[columns.keys[index] & LOW_32] = columns.keys[index] >> RANK_SHIFT
