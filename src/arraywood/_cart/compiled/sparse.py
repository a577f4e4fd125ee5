"""Reading the ranks of sparse columns. `columns` describes the functions that it names."""

from arraywood._arrays import Array
from arraywood._cart.compiled.draws import sorting_key
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.state import LOW_32, RANK_SHIFT, ROW_SHIFT, Grower
from arraywood._cart.compiled.vectors import store

#: In place of a number of features: all of them, which are too many to draw or to list.
EVERY_FEATURE = -1


def begin_tree(grower: Grower, n_samples: int) -> None:
    """See `columns.begin_tree`."""
    for row in range(grower.fit.n_rows):
        grower.columns.place_of_row[row] = -1
    for place in range(n_samples):
        grower.columns.place_of_row[grower.work.samples[place] >> ROW_SHIFT] = place


def note_places(grower: Grower) -> None:
    """See `columns.note_places`."""
    for place in range(grower.node.start, grower.node.start + grower.node.size):
        grower.columns.place_of_row[grower.work.samples[place] >> ROW_SHIFT] = place


def ranks_at(grower: Grower, slot: int) -> Array:
    """See `columns.ranks_at`."""
    columns, rank, size = grower.columns, grower.work.rank, grower.node.size
    for first in range(0, size, 16):
        store(rank, first, columns.zero_rank[grower.work.feature[slot]])
    for index in range(columns.slot_bounds[slot], columns.slot_bounds[slot + 1]):
        rank[columns.keys[index] & LOW_32] = columns.keys[index] >> RANK_SHIFT
    store(rank, size, rank[0])
    return rank


def list_varying(grower: Grower) -> int:
    """See `columns.list_varying`."""
    n_listed = 0
    for slot in range(_list_keys_by_row(grower, EVERY_FEATURE)):
        grower.work.turn[n_listed] = grower.work.feature[slot]
        n_listed += varies(grower, slot)
    return n_listed


@kernel
def list_keys(grower: Grower, n_drawn: int) -> int:
    """List the keys of the node's non-zero values, slot by slot. Return the number of slots.

    A large node reads the columns of its features, and a small one its rows.
    """
    fit, node, work, columns = grower.fit, grower.node, grower.work, grower.columns
    bounds, start, size, n_in_columns = columns.column_bounds, node.start, node.size, 0
    for slot in range(n_drawn):
        n_in_columns += bounds[work.feature[slot] + 1] - bounds[work.feature[slot]]
    if n_drawn == EVERY_FEATURE or 2 * size * (fit.n_stored / fit.n_rows) < n_in_columns:
        n_slots = _list_keys_by_row(grower, n_drawn)
        for slot in range(n_slots if n_drawn == EVERY_FEATURE else 0):
            feature = work.feature[slot]
            work.turn[slot] = sorting_key(node.seed, feature) if fit.draws_for_node else feature
        return n_slots
    n_keys = columns.slot_bounds[0] = 0
    for slot in range(n_drawn):
        for stored in range(bounds[work.feature[slot]], bounds[work.feature[slot] + 1]):
            i = columns.place_of_row[columns.column_row[stored]] - start
            columns.keys[n_keys] = columns.column_rank[stored] << RANK_SHIFT | i
            n_keys += (i >= 0) & (i < size)
        columns.slot_bounds[slot + 1] = n_keys
    return n_drawn


@kernel
def _list_keys_by_row(grower: Grower, n_drawn: int) -> int:
    """Count each slot's keys, then place them. `slot_of_feature` is -1 before and after."""
    node, work, columns = grower.node, grower.work, grower.columns
    bounds = columns.slot_bounds
    slot_of = columns.slot_of_feature
    n_slots = max(n_drawn, 0)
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


@small_kernel
def varies(grower: Grower, slot: int) -> bool:
    """Whether the feature at a slot has two values in the node, once its keys are listed."""
    keys, bounds = grower.columns.keys, grower.columns.slot_bounds
    first, stop = bounds[slot], bounds[slot + 1]
    if stop - first < grower.node.size:
        return bool(stop > first)
    n_others = 0
    for index in range(first, stop):
        n_others += keys[index] >> RANK_SHIFT != keys[first] >> RANK_SHIFT
    return n_others > 0
