"""One drawn cut between each feature's extremes, on dense columns; see `vectorised.random_cuts`.

Eight features are searched at once. Their values are copied to a *block* that has a vector for each
sample, and a lane for each feature. A missing value is not equal to itself.
"""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.dense import is_known_constant, read_ranks
from arraywood._cart.compiled.draws import cut_seed, random_threshold, uniform
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, is_allowed, offer
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.state import ROW_SHIFT, Grower, Record
from arraywood._cart.compiled.subsets import holds_levels, offer_subsets
from arraywood._cart.compiled.target import exact_cost, sum_lanes_left
from arraywood._cart.compiled.vectors import bits, filled, load, store, where
from arraywood._cart.rules.draws import CUT_MISSING_SIDE


def search_features(grower: Grower, n_drawn: int) -> None:
    """See `search.search_features`."""
    node, work, block = grower.node, grower.work, grower.room
    node.n_listed = node.rank_stride = 0
    for slot in range(n_drawn):
        feature = work.feature[slot]
        if not holds_levels(grower.levels, feature):
            block.slot[node.n_listed] = slot
            node.n_listed += not is_known_constant(grower, feature)
        elif not is_known_constant(grower, feature):
            lowest, highest = read_ranks(grower, feature, work.rank)
            if lowest < highest:
                offer_subsets(grower, grower.levels, slot, work.rank)

    for first in range(0, node.n_listed, 8):
        slots = tail(block.slot, first)
        n_lanes = min(8, node.n_listed - first)
        _fill_block(grower, slots, n_lanes)
        if not _draw_thresholds(grower, slots, n_lanes):
            continue
        node.can_divide = True
        store(block.n_left, 0, sum_lanes_left(grower))
        for lane in range(n_lanes):
            for k in range(node.width):
                work.left[k] = block.sums[8 * k + lane]
            if not np.isnan(block.threshold[lane]) and is_allowed(grower, block.n_left[lane]):
                place = (block.stand_in[lane] < 0) * SECOND_FAMILY
                offer(grower, exact_cost(grower), slots[lane], place, block.threshold[lane])


@kernel
def _fill_block(grower: Grower, slots: Array, n_lanes: int) -> None:
    fit, size, x, values = grower.fit, grower.node.size, grower.room.x, grower.room.values
    samples = tail(grower.work.samples, grower.node.start)
    feature = grower.work.keys
    are_adjacent, n_features = True, fit.n_features
    for lane in range(n_lanes):
        feature[lane] = grower.work.feature[slots[lane]]
        are_adjacent &= feature[lane] == feature[0] + lane
    last_cell = (samples[size - 1] >> ROW_SHIFT) * n_features + feature[0]
    if are_adjacent and last_cell + 8 <= fit.n_rows * n_features:
        for i in range(size):
            store(values, 8 * i, load(x, (samples[i] >> ROW_SHIFT) * n_features + feature[0]))
        return
    # Four features at a time share a row's trip to memory.
    for a in range(0, n_lanes, 4):
        b, c, d = min(a + 1, n_lanes - 1), min(a + 2, n_lanes - 1), min(a + 3, n_lanes - 1)
        at_a, at_b, at_c, at_d = feature[a], feature[b], feature[c], feature[d]
        for i in range(size):
            row = tail(x, (samples[i] >> ROW_SHIFT) * n_features)
            lanes = tail(values, 8 * i)
            lanes[a], lanes[b], lanes[c], lanes[d] = row[at_a], row[at_b], row[at_c], row[at_d]


@small_kernel
def _draw_thresholds(grower: Grower, slots: Array, n_lanes: int) -> bool:
    """Give each lane a threshold, or NaN if it cannot win. Return whether any has one."""
    node, work, block, columns = grower.node, grower.work, grower.room, grower.columns
    lowest = filled(np.inf)
    highest = filled(-np.inf)
    complete_lanes = 255
    for i in range(node.size):
        values = load(block.values, 8 * i)
        lowest = where(values < lowest, values, lowest)
        highest = where(values > highest, values, highest)
        complete_lanes &= bits(values == values)
    store(block.threshold, 0, lowest)
    store(block.stand_in, 0, highest)
    has_cut = False
    for lane in range(n_lanes):
        low = block.threshold[lane]
        high = block.stand_in[lane]
        feature = work.feature[slots[lane]]
        has_missing = not complete_lanes >> lane & 1
        block.threshold[lane], block.stand_in[lane] = np.nan, np.inf
        if low > high or (low == high and not has_missing):
            columns.constant_from[feature] = node.start
            columns.constant_to[feature] = node.start + node.size
        elif work.turn[slots[lane]] <= node.settled_turn:
            seed, has_cut = cut_seed(node, feature), True
            block.threshold[lane] = random_threshold(seed, low, high)
            if has_missing and low < high and uniform(seed, CUT_MISSING_SIDE) < 0.5:
                block.stand_in[lane] = -np.inf
    return has_cut


def mark_sides(grower: Grower, record: Record, slot: int, cut: int) -> None:
    """See `search.mark_sides`. The values are read again unless the last block has them."""
    node, block, threshold = grower.node, grower.room, record.drawn
    place = 0
    for other in range(node.n_listed):
        place += block.slot[other] < slot
    lane = place & 7
    if place >> 3 != (node.n_listed - 1) >> 3:
        lane = 0
        _fill_block(grower, tail(block.slot, place), 1)
    low = filled(-np.inf)
    high = filled(np.inf)
    saw_missing = 0
    for i in range(node.size):
        values = load(block.values, 8 * i)
        value = block.values[8 * i + lane]
        low = where((values <= threshold) & (values > low), values, low)
        high = where((values > threshold) & (values < high), values, high)
        saw_missing |= np.isnan(value)
        grower.work.goes_left[i] = (value <= threshold) | (np.isnan(value) & record.missing_left)
    store(block.threshold, 0, low)
    store(block.stand_in, 0, high)
    # Only missing values can be alone on the right.
    record.high = block.stand_in[lane] if block.stand_in[lane] < np.inf else np.nan
    record.low = block.threshold[lane]
    record.saw_missing = saw_missing != 0
