"""Carrying out a node's best offer."""

from arraywood._cart.compiled.columns import note_places, ranks_at
from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY
from arraywood._cart.compiled.primitives import tail
from arraywood._cart.compiled.search import mark_sides
from arraywood._cart.compiled.state import Grower, Record
from arraywood._cart.compiled.subsets import holds_levels, mark_subset
from arraywood._cart.compiled.vectors import first_lanes, load, store, where


@kernel
def split_samples(grower: Grower, record: Record, number: int, best: int) -> int:
    """Record an offer as the node's split, move its left samples first, and return their number."""
    node, work, offers = grower.node, grower.work, grower.offers
    slot = offers.slot[best]
    place = offers.place[best]
    size = node.size
    record.feature = work.feature[slot]
    record.drawn = offers.detail[best]
    record.chance = 0
    record.missing_left = place >= SECOND_FAMILY
    if holds_levels(grower.levels, work.feature[slot]):
        record.chance = offers.detail[best]
        mark_subset(grower, grower.levels, record, number, place, ranks_at(grower, slot))
    else:
        mark_sides(grower, record, slot, place % SECOND_FAMILY)

    samples = tail(work.samples, node.start)
    right_samples = work.keys
    n_left = 0
    for i in range(size):
        # Both places get the sample and only one count moves, which spares a branch.
        samples[n_left] = right_samples[i - n_left] = samples[i]
        n_left += work.goes_left[i]
    for first in range(n_left, size, 8):
        moved = load(right_samples, first - n_left)
        store(samples, first, where(first_lanes(size - first), moved, load(samples, first)))
    note_places(grower)
    if not record.saw_missing:
        record.missing_left = 2 * n_left > size
    return n_left
