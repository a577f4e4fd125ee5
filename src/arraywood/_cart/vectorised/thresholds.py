"""Every cut between the values of numeric features: sort, group, score."""

import numpy as np

from arraywood._cart.criteria import Classes
from arraywood._cart.vectorised.candidates import best_cuts
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.segments import SortedSegments
from arraywood._cart.vectorised.state import FAMILY_SHIFT, Candidates, Frontier, Splits, Task
from arraywood._utils.arrays import Array, run_openings

#: A row lighter than this share of its node may change a cost by less than a tie.
_MIN_MERGED_SHARE = 2.0**-24


def search_thresholds(ordered: SortedSegments, block: Frontier, task: Task) -> Candidates:
    """Return the best cuts of sorted segments."""
    segments, columns = ordered.segments, task.columns
    last = segments.bounds[1:] - 1
    with_missing = last[:0]
    if columns.has_missing:
        missing_rank = columns.missing_rank.take(segments.feature)
        with_missing = (ordered.rank(last, np.arange(len(last))) == missing_rank).nonzero()[0]

    opens = run_openings(ordered.code)
    if len(ordered.code) > 1 and _may_merge(block, task):
        # Along a run of single entries of one class the cost is concave, so the best cut is at one
        # of its ends. In 1a 2a 3a 4b, only the cut before 4b is tried.
        label = ordered.entries.target[0]
        joins = opens[:-2] & opens[2:]
        joins &= label[1:] == label[:-1]
        if len(with_missing):
            joins[np.maximum(last.take(with_missing) - 1, 0)] = False
        opens[1:-1] &= ~joins
        opens[segments.bounds] = True
    entry_bounds = opens.nonzero()[0]
    bounds = entry_bounds.searchsorted(segments.bounds)
    groups = Groups.of(segments, ordered.entries, entry_bounds, bounds, block)
    groups.is_mirrored, is_whole_node = ordered.is_mirrored, groups.is_whole_node

    families = [Cuts.in_order(groups)]
    if len(with_missing):
        # Missing values alone on the left would have no threshold; they go alone to the right.
        cuts = Cuts.with_missing_left(groups, with_missing, is_whole_node.take(with_missing))
        if len(cuts.node):
            families.append(cuts)
    best = best_cuts(groups, families, block, task)

    rank = ordered.rank(entry_bounds.take(best.group), best.segment) - 1
    if ordered.is_mirrored is not None:
        rank += ordered.is_mirrored.take(best.segment)
    missing_left = best.family.astype(bool)

    def describe(splits: Splits, node: Array, chosen: Array) -> None:
        splits.rank[node], splits.missing_left[node] = rank.take(chosen), missing_left.take(chosen)

    varies = ordered.code.take(segments.bounds[:-1]) != ordered.code.take(last)
    return Candidates(
        node=segments.node.take(best.segment),
        feature=segments.feature.take(best.segment),
        draw=segments.draw.take(best.segment),
        cut_order=best.family << FAMILY_SHIFT | rank,
        cost=best.cost,
        dividable=segments.node[varies | ~is_whole_node],
        describe=describe,
    )


def _may_merge(block: Frontier, task: Task) -> bool:
    target = task.target
    return (
        isinstance(target, Classes)
        and target.criterion in ("gini", "entropy")
        and len(target.y) == 1
        and not task.rules.restricts_cuts
        and bool(block.weight.min() >= block.sums.weight.max() * _MIN_MERGED_SHARE)
    )
