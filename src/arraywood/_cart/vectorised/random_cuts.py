"""One drawn cut for each numeric segment, which needs its extremes and no sort."""

import numpy as np

from arraywood._cart import draws
from arraywood._cart.criteria import Target
from arraywood._cart.thresholds import random_thresholds
from arraywood._cart.vectorised.candidates import best_cuts, uses_medians
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.segments import KeyFormat, Segments, UnsortedSegments
from arraywood._cart.vectorised.state import Candidates, Frontier, Splits, Task
from arraywood._utils.arrays import Array, bounds_of


def search_random_cuts(
    unsorted: UnsortedSegments, block: Frontier, task: Task
) -> Candidates | None:
    """Draw a threshold between each segment's extremes, and a side for its missing values."""
    segments, columns, value = unsorted.segments, task.columns, unsorted.x
    starts = segments.bounds[:-1]
    low, high = np.fmin.reduceat(value, starts), np.fmax.reduceat(value, starts)
    has_missing = np.zeros(len(starts), dtype=bool)
    if columns.has_missing:
        has_missing = np.logical_or.reduceat(np.isnan(value), starts)
    kept = ((low < high) | (has_missing & (low == high))).nonzero()[0]
    if not len(kept):
        return None
    node, feature, has_missing = (
        each.take(kept) for each in (segments.node, segments.feature, has_missing)
    )
    low, high = (each.take(kept).astype(np.float64, copy=False) for each in (low, high))

    seed = draws.cut_seeds(block.seed.take(node), feature)
    threshold = np.full(len(starts), np.inf)
    threshold[kept] = random_thresholds(low, high, draws.uniform(seed, draws.CUT_PLACE))
    goes_right = value > segments.spread(threshold)
    missing_left = has_missing
    if columns.has_missing:
        missing_left = (
            has_missing & (low < high) & (draws.uniform(seed, draws.CUT_MISSING_SIDE) < 0.5)
        )
        missing_right = np.zeros(len(starts), dtype=bool)
        missing_right[kept] = ~missing_left
        goes_right |= np.isnan(value) & segments.spread(missing_right)

    groups = _sides_as_groups(unsorted, kept, goes_right, block, task.target)
    best = best_cuts(groups, [Cuts.in_order(groups)], block, task)
    threshold = threshold.take(kept.take(best.segment))
    missing_left = missing_left[best.segment]

    def describe(splits: Splits, node: Array, chosen: Array) -> None:
        splits.threshold[node], splits.missing_left[node] = threshold[chosen], missing_left[chosen]

    return Candidates(
        node=node.take(best.segment),
        feature=feature.take(best.segment),
        draw=groups.segments.draw.take(best.segment),
        cut_order=best.family,
        cost=best.cost,
        dividable=node,
        describe=describe,
    )


def _sides_as_groups(
    unsorted: UnsortedSegments, kept: Array, goes_right: Array, block: Frontier, target: Target
) -> Groups:
    """Return the (n,) kept segments, with their right sides as a group each; or both sides."""
    segments = unsorted.segments
    list_left = uses_medians(target)
    entry = goes_right.nonzero()[0]
    bounds = entry.searchsorted(segments.bounds)
    sizes = (bounds[1:] - bounds[:-1]).take(kept)
    if list_left:
        place = np.full(len(segments.node), len(kept))
        place[kept] = np.arange(len(kept))
        n_left = np.diff(segments.bounds).take(kept) - sizes
        sizes = np.column_stack([n_left, sizes]).ravel()
        entry = (2 * segments.spread(place) + goes_right).argsort(kind="stable")[: sizes.sum()]
    entry_bounds = bounds_of(sizes)
    bounds = np.arange(0, len(sizes) + 1, 1 + list_left)
    segments = Segments(*(each.take(kept) for each in segments[:3]), entry_bounds.take(bounds))  # type: ignore[call-arg]
    form = KeyFormat.narrowest(block, target)
    sample = unsorted.sample.take(entry, mode="wrap")
    if form.weight_bits is not None:
        sample = form.low_bits(block, np.int32).take(sample, mode="wrap")
    entries = form.entries(sample, block)
    return Groups.of(segments, entries, entry_bounds, bounds, block)
