"""Sort the samples in a window of one feature, estimate the cuts among them, and score the best."""

from math import inf

from arraywood._cart.compiled.candidates import MISSING_LEFT, consider
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.monotonic import keeps_direction, trusts_estimates
from arraywood._cart.compiled.state import (
    ABOVE_ALL_KEYS,
    ABOVE_ALL_RANKS,
    LOW_32,
    RANK_SHIFT,
    GrownNode,
    Sorter,
)
from arraywood._jit.intrinsics import (
    count_bits,
    inline,
    int32s,
    is_raised,
    load,
    mask_bits,
    max_lane,
    maximum,
    min_lane,
    minimum,
    select,
    store,
    where,
)
from arraywood._jit.structs import Buffer


def scan_all(grower: Grower, draw: int, rank: Buffer[int]) -> None:
    """Scan the window of all ranks but the missing one."""
    node, scan, n_keys = grower.node, grower.scan, 0
    missing_rank = grower.draws.missing_rank[grower.draws.feature[draw]]
    for k in range(node.n_sums):
        scan.below[k] = scan.missing[k] = 0
    for i in range(node.size):
        grower.sorter.keys[n_keys] = rank[i] << RANK_SHIFT | i
        n_keys += rank[i] != missing_rank
        if rank[i] == missing_rank:
            grower.criterion.add_sample(grower, scan.missing, i)
    scan_window(grower, draw, n_keys, 0, 0, node.size - n_keys)


def scan_window(
    grower: Grower, draw: int, n_keys: int, rank_below: int, n_below: int, n_missing: int
) -> None:
    """Search the cuts before, between and after `Sorter.keys`. Cut c has c keys on its left.

    `n_below` samples lie below the window, with ranks up to `rank_below`.
    """
    node, criterion, scan = grower.node, grower.criterion, grower.scan
    min_rows = grower.settings.min_samples_leaf
    sort_keys(grower.sorter, n_keys, RANK_SHIFT)
    keys = grower.sorter.sorted_keys
    keys[n_keys] = ABOVE_ALL_KEYS
    for missing_left in range(1 + (n_missing > 0)):
        n_left = n_below + missing_left * n_missing
        first = max(min_rows - n_left, int(n_below == 0))
        last = min(node.size - min_rows - n_left, n_keys)
        if first > last:
            continue
        _start_left(grower, missing_left)
        if node.min_weight > 0:
            first, last = _heavy_enough(grower, first, last)
        criterion.estimate_gains(grower, n_keys)
        if is_raised(grower.stop):
            return
        best_gain = -inf
        previous = keys[first - 1] >> RANK_SHIFT if first else -1
        for cut in range(first, last + 1):
            # No cut parts equal values.
            rank = keys[cut] >> RANK_SHIFT
            gain = scan.gain[cut] = select(rank != previous, scan.gain[cut], -inf)
            best_gain, previous = max(best_gain, gain), rank
        if trusts_estimates(grower, draw):
            node.best_gain = max(node.best_gain, best_gain)
        if best_gain < node.min_gain():
            continue

        _start_left(grower, missing_left)
        while last > first and scan.gain[last] < node.min_gain():
            last -= 1
        rank = rank_below
        for cut in range(last + 1):
            if cut:
                criterion.move_left(grower, keys[cut - 1] & LOW_32)
                rank = keys[cut - 1] >> RANK_SHIFT
            if scan.gain[cut] >= node.min_gain() and cut >= first and keeps_direction(grower, draw):
                cost = criterion.split_cost(grower)
                consider(grower, cost, draw, missing_left * MISSING_LEFT + rank, 0.0, 0.0)


@inline
def _start_left(grower: Grower, missing_left: int) -> None:
    """Set `Criterion.left` to the sums on the left of the window's first cut."""
    for k in range(grower.node.n_sums):
        grower.criterion.left[k] = grower.scan.below[k] + missing_left * grower.scan.missing[k]
    grower.criterion.note_left(grower)


def _heavy_enough(grower: Grower, first: int, last: int) -> tuple[int, int]:
    """Narrow a range of cuts to those that leave `min_weight` on both sides."""
    node, keys = grower.node, grower.sorter.sorted_keys
    weight = grower.criterion.weight_of(node, grower.criterion.left)
    for cut in range(last + 1):
        weight += grower.samples.weight[keys[cut - 1] & LOW_32] if cut else 0
        if weight < node.min_weight:
            first = max(first, cut + 1)
        if node.weight - weight < node.min_weight:
            last = min(last, cut - 1)
    return first, last


def sort_keys(sorter: Sorter, size: int, position_bits: int) -> None:
    """Write the keys, which are used up, to `sorted_keys`.

    A key has a value in its high bits, and a position in the low ones that ascends already.
    """
    keys, result, counts = sorter.keys, sorter.sorted_keys, sorter.byte_counts
    if size <= sorter.few_keys:
        # A key's place is the number of smaller ones. Padding lets eight be compared at once.
        store(keys, size, ABOVE_ALL_KEYS)
        for index in range(size):
            key, place = keys[index], 0
            for first in range(0, size, 8):
                place += count_bits(mask_bits(load(keys, first) < key))
            result[place] = key
        return
    lowest = highest = keys[0] >> position_bits
    for index in range(size):
        lowest = min(lowest, keys[index] >> position_bits)
        highest = max(highest, keys[index] >> position_bits)
    # A radix sort: by the lowest byte of the value, then by the next, each time keeping the order.
    shift = 0
    while True:
        for byte in range(257):
            counts[byte] = 0
        for index in range(size):
            counts[((((keys[index] >> position_bits) - lowest) >> shift) & 255) + 1] += 1
        for byte in range(256):
            counts[byte + 1] += counts[byte]
        for index in range(size):
            byte = (((keys[index] >> position_bits) - lowest) >> shift) & 255
            result[counts[byte]] = keys[index]
            counts[byte] += 1
        shift += 8
        if (highest - lowest) >> shift == 0:
            return
        for index in range(size):
            keys[index] = result[index]


def mark_ranks(grower: Grower, grown: GrownNode, rank: Buffer[int], cut: int) -> tuple[int, int]:
    """Fill `Samples.goes_left` for a cut between ranks, and return the ranks on its two sides."""
    missing_rank = grower.draws.missing_rank[grown.feature]
    moved_rank = missing_rank if grown.missing_left else -1
    missing_lanes = 0
    low, high = int32s(0), int32s(ABOVE_ALL_RANKS)
    for first in range(0, grower.node.size, 16):
        ranks = load(rank, first)
        low = maximum(low, where(ranks <= cut, ranks, 0))
        high = minimum(high, where(ranks <= cut, ABOVE_ALL_RANKS, ranks))
        store(grower.samples.goes_left, first, where((ranks <= cut) | (ranks == moved_rank), 1, 0))
        missing_lanes |= mask_bits(ranks == missing_rank)
    grown.saw_missing = missing_lanes != 0
    return max_lane(low), min_lane(high)
