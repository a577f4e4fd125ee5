"""From sorted keys to running class weights at each place where a cut may fall."""

from dataclasses import dataclass, field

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
    codes, weight : ndarray of shape (entries,)
    label : ndarray of shape (outputs, entries)
    first : ndarray of shape (groups,)
        Each group's first entry.
    bounds : ndarray of shape (segments + 1,)
        Where each segment's groups begin.
    sizes, node, feature, first_code : ndarray of shape (segments,)
    running : ndarray of shape (channels, groups + 1)
        Weight of all groups before each one, once `add_up_classes` has set it. One running sum
        serves all segments: in integers, its differences are exact even when it overflows.
    """

    codes: Array
    label: Array
    weight: Array
    first: Array
    bounds: Array
    sizes: Array
    node: Array
    feature: Array
    first_code: Array
    running: Array = field(init=False)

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


def group_keys(entries: SortedKeys, form: KeyFormat, block: Level, *, merge: bool) -> Groups:
    """Group entries of equal value.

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
    first = opens[:-1].nonzero()[0]
    bounds = first.searchsorted(entries.bounds)
    segments = entries.node, entries.feature, entries.first_code
    return Groups(codes, label, weight, first, bounds, bounds[1:] - bounds[:-1], *segments)


def add_up_classes(groups: Groups, block: Level, *, count_rows: bool) -> None:
    """Set `groups.running`."""
    label, weight = groups.label, groups.weight
    running = np.zeros((len(block.totals), len(groups.first) + 1), dtype=block.totals.dtype)
    classes = running[: len(running) - count_rows]
    if len(label) == 1 and tuning.sums_class_by_class(len(classes)):
        for index, before in enumerate(classes):
            _running_sum(weight * (label[0] == index), groups.first, out=before)
    else:
        column = np.zeros(len(weight), dtype=np.intp)
        column[groups.first] = 1
        np.add.accumulate(column, out=column)
        for output in label:
            cell = output.astype(np.intp)
            cell *= running.shape[1]
            cell += column
            np.add.at(classes.ravel(), cell, weight)
        np.add.accumulate(classes, axis=1, out=classes)
    if count_rows:
        _running_sum(np.sign(weight), groups.first, out=running[-1])
    groups.running = running


def _running_sum(addend: Array, first: Array, out: Array) -> None:
    """Write the sum of (entries,) addends before each of (groups,) `first`, then all, to `out`."""
    total = np.zeros(len(addend) + 1, dtype=addend.dtype)
    np.add.accumulate(addend, out=total[1:])
    total.take(first, out=out[:-1], mode="wrap")
    out[-1] = total[-1]
