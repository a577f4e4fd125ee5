"""Sorting keys that hold a value in their high bits and a position in their low ones."""

import numpy as np

from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.state import Work
from arraywood._cart.compiled.tuning import FEW_KEYS
from arraywood._cart.compiled.vectors import bits, count_bits, load, store


@kernel
def sort_keys(work: Work, size: int, position_bits: int) -> None:
    """Write `work.keys`, which are used up, to `work.sorted_keys`. Ties keep their order."""
    keys, result, counts = work.keys, work.sorted_keys, work.counts
    if size <= FEW_KEYS:
        # A key's place is the number of smaller ones. Padding lets eight be compared at once.
        store(keys, size, 2**63 - 1)
        for index in range(size):
            key, place = keys[index], 0
            for first in range(0, size, 8):
                place += count_bits(bits(load(keys, first) < key))
            result[place] = key
        return

    lowest = highest = keys[0] >> position_bits
    for index in range(size):
        lowest = min(lowest, keys[index] >> position_bits)
        highest = max(highest, keys[index] >> position_bits)
    # A radix sort: by the lowest byte of the value, then by the next, each time keeping the order.
    shift = 0
    while True:
        for digit in range(257):
            counts[digit] = 0
        for index in range(size):
            counts[((((keys[index] >> position_bits) - lowest) >> shift) & 255) + 1] += 1
        for digit in range(256):
            counts[digit + 1] += counts[digit]
        for index in range(size):
            digit = (((keys[index] >> position_bits) - lowest) >> shift) & 255
            result[counts[digit]] = keys[index]
            counts[digit] += np.int32(1)
        shift += 8
        if (highest - lowest) >> shift == 0:
            return
        for index in range(size):
            keys[index] = result[index]
