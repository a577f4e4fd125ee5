"""From sorted keys to the class weights of each group of entries that no cut divides."""

from dataclasses import dataclass

import numpy as np

from arraywood._arrays import Array, run_bounds, run_openings
from arraywood._cart.keys import KeyFormat
from arraywood._cart.level import Level


@dataclass(slots=True)
class Groups:
    """The groups of a block, segment by segment and in order of value.

    Attributes
    ----------
    counts : ndarray of shape (channels, 1 + groups)
        Weights of each group, after a column of zeros from which running sums start.
    codes : ndarray of shape (entries,)
        Segment and rank of each entry.
    first : ndarray of shape (groups,)
        Each group's first entry.
    bounds : ndarray of shape (segments + 1,)
        Where each segment's groups begin. Segments without entries are left out.
    sizes, node, feature : ndarray of shape (segments,)
    """

    counts: Array
    codes: Array
    first: Array
    bounds: Array
    sizes: Array
    node: Array
    feature: Array
    rank_mask: int

    def rank(self, group: Array | slice) -> Array:
        """Return the lowest rank in each of the given groups."""
        return self.codes.take(self.first[group]) & self.rank_mask

    def rank_below(self, group: Array | slice) -> Array:
        """Return the rank of the entry before each of the given groups."""
        return self.codes.take(self.first[group] - 1) & self.rank_mask

    def spread(self, per_segment: Array) -> Array:
        """Repeat a (..., segments) array to (..., groups)."""
        return per_segment.repeat(self.sizes, axis=-1)


def group_keys(
    keys: Array, form: KeyFormat, block: Level, features: Array, *, merge: bool, count_rows: bool
) -> Groups:
    """Group (entries,) sorted keys by value, and add up the class weights of each group.

    With `merge`, neighbouring lone entries of one class form one group. The cost is concave
    along such a run, so the best cut is never inside it.
    """
    codes = keys >> form.payload_bits
    segment = codes >> form.rank_bits
    label, weight = form.samples(keys, block)
    opens = run_openings(codes)
    if merge:
        joins = opens[:-2] & opens[2:]
        joins &= label[0, 1:] == label[0, :-1]
        joins &= segment[1:] == segment[:-1]
        opens[1:-1] &= ~joins
    opens = opens[:-1]
    first = opens.nonzero()[0]

    group = opens.astype(np.intp).cumsum()
    counts = np.zeros((len(block.totals), 1 + len(first)), dtype=block.totals.dtype)
    weight = weight.astype(counts.dtype, copy=False)
    for output in label:
        cell = output.astype(np.intp)
        cell *= counts.shape[1]
        cell += group
        np.add.at(counts.ravel(), cell, weight)
    if count_rows:
        np.add.at(counts[-1], group, np.sign(weight))

    segment = segment.take(first)
    bounds = run_bounds(segment)
    segment = segment.take(bounds[:-1]).astype(np.intp)
    slot = segment // len(block)
    return Groups(
        counts=counts,
        codes=codes,
        first=first,
        bounds=bounds,
        sizes=bounds[1:] - bounds[:-1],
        node=segment - slot * len(block),
        feature=features.take(slot if features.shape[1] == 1 else segment),
        rank_mask=(1 << form.rank_bits) - 1,
    )
