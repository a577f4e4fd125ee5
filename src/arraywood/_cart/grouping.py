"""From sorted keys to running class weights at each place where a cut may fall."""

from dataclasses import dataclass

import numpy as np

from arraywood._arrays import Array, run_openings
from arraywood._cart import tuning
from arraywood._cart.keys import KeyFormat, SortedKeys
from arraywood._cart.level import Level


@dataclass(slots=True)
class Groups:
    """The runs of entries that no cut divides, segment by segment and in order of value.

    Attributes
    ----------
    running : ndarray of shape (channels, groups + 1)
        Weight of all groups before each one. One running sum serves all segments: in integers,
        its differences are exact even when it overflows.
    codes : ndarray of shape (entries,)
    first : ndarray of shape (groups,)
        Each group's first entry.
    bounds : ndarray of shape (segments + 1,)
        Where each segment's groups begin.
    sizes, node, feature, first_code : ndarray of shape (segments,)
    """

    running: Array
    codes: Array
    first: Array
    bounds: Array
    sizes: Array
    node: Array
    feature: Array
    first_code: Array

    def counts(self, group: Array) -> Array:
        """Return the (channels, n) weights of (n,) groups."""
        return self.running.take(group + 1, axis=1) - self.running.take(group, axis=1)

    def rank(self, group: Array, segment: Array, entry: int = 0) -> Array:
        """Return the rank of the first entry of (n,) groups; with -1, of the entry before."""
        return self.codes.take(self.first.take(group) + entry) - self.first_code.take(segment)

    def all_ranks(self) -> Array:
        """Return the (groups,) rank of each group's first entry."""
        return self.codes.take(self.first) - self.spread(self.first_code)

    def spread(self, per_segment: Array) -> Array:
        """Repeat a (..., segments) array to (..., groups)."""
        return per_segment.repeat(self.sizes, axis=-1)


def group_keys(
    entries: SortedKeys, form: KeyFormat, block: Level, *, merge: bool, count_rows: bool
) -> Groups:
    """Group entries of equal value, and add up their class weights.

    With `merge`, neighbouring lone entries of one class form one group. The cost is concave
    along such a run, so the best cut is never inside it.
    """
    codes = entries.keys >> form.payload_bits
    label, weight = form.samples(entries.keys, block)
    opens = run_openings(codes)
    if merge:
        joins = opens[:-2] & opens[2:]
        joins &= label[0, 1:] == label[0, :-1]
        opens[1:-1] &= ~joins
        opens[entries.bounds] = True
    first = opens.nonzero()[0]

    running = np.zeros((len(block.totals), len(first)), dtype=block.totals.dtype)
    classes = running[: len(running) - count_rows]
    if len(label) == 1 and tuning.sums_class_by_class(len(classes)):
        for index, before in enumerate(classes):
            _running_sum(weight * (label[0] == index), first, out=before)
        bounds = first.searchsorted(entries.bounds)
    else:
        group = opens.astype(np.intp).cumsum()
        bounds = group.take(entries.bounds) - 1
        for output in label:
            cell = output.astype(np.intp)
            cell *= len(first)
            cell += group[:-1]
            np.add.at(classes.ravel(), cell, weight)
        np.add.accumulate(classes, axis=1, out=classes)
    if count_rows:
        _running_sum(np.sign(weight), first, out=running[-1])
    sizes = bounds[1:] - bounds[:-1]
    segments = entries.node, entries.feature, entries.first_code
    return Groups(running, codes, first[:-1], bounds, sizes, *segments)


def _running_sum(addend: Array, first: Array, out: Array) -> None:
    """Write the sums of (entries,) addends before each of (groups + 1,) `first` to `out`."""
    total = np.zeros(len(addend) + 1, dtype=addend.dtype)
    np.add.accumulate(addend, out=total[1:])
    total.take(first, out=out, mode="wrap")
