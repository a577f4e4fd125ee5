"""Subsets of the levels of categorical features: pool, reorder, and cut as `rules.levels` says."""

import numpy as np

from arraywood._arrays import Array, bounds_of, ranges, run_bounds
from arraywood._cart.model.level_sets import RARE, LevelSets
from arraywood._cart.rules import draws
from arraywood._cart.rules.levels import ORDER_BITS
from arraywood._cart.targets.kinds import Classes
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.finalists import best_cuts, uses_medians
from arraywood._cart.vectorised.frontier import Frontier, Task
from arraywood._cart.vectorised.level_statistics import LevelStatistics
from arraywood._cart.vectorised.segments import Entries, SortedSegments
from arraywood._cart.vectorised.splits import FAMILY_SHIFT, Offers, Splits


def search_subsets(ordered: SortedSegments, block: Frontier, task: Task) -> Offers:
    """Return the best subsets of segments that list every entry, by level and then by row."""
    segments, rules = ordered.segments, task.rules
    run_starts, run_group, segment, level = _pooled_levels(ordered, task)
    run_sizes = np.diff(run_starts)
    bounds = run_bounds(segment)
    group = run_group.repeat(run_sizes)
    statistics = LevelStatistics(ordered.entries, group, segment, segments, block, task)
    chance = None
    if rules.guarded is not None and (is_guarded := rules.guarded.take(segments.feature)).any():
        chance = statistics.chance_shares(level == RARE) * is_guarded
    is_dividable = (np.diff(bounds) > 1) & (True if chance is None else chance < 1)

    if rules.random_cuts:
        seed = draws.cut_seeds(block.seed.take(segments.node), segments.feature)
        mean = draws.uniform(seed.take(segment), draws.CUT_FIRST_LEVEL + level)
        # A random cut has not searched the subsets, so it keeps its whole gain.
        chance = chance if chance is None else np.floor(chance)
    else:
        mean = statistics.telling_means()
    keys = segment << (ORDER_BITS + 1) | np.rint(mean * 2.0**ORDER_BITS).astype(np.int64)
    order = keys.argsort(kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    run = place.take(run_group).argsort(kind="stable")
    sample = np.take(ordered.entries.sample, ranges(run_starts.take(run), run_sizes.take(run)))  # type: ignore[arg-type]
    entry_bounds = bounds_of(np.bincount(group).take(order))
    groups = Groups.of(segments, Entries.of(block, sample), entry_bounds, bounds, block)
    level = level[order]

    families = [Cuts.in_order(groups)]
    n_zero_groups = _leading_zero_groups(groups, block, task)
    if rules.random_cuts:
        n_left = 1 + (draws.uniform(seed, draws.CUT_PLACE) * (np.diff(bounds) - 1)).astype(np.intp)
        families = [families[0].select(np.minimum(bounds[:-1] + n_left, bounds[1:] - 1))]
    elif n_zero_groups.any() or not _order_holds_the_best(task):
        families.append(Cuts.each_alone(groups, n_zero_groups if n_zero_groups.any() else None))
    best = best_cuts(groups, families, block, task, chance)
    feature = segments.feature.take(best.segment)

    def describe(splits: Splits, node: Array, offer: Array) -> None:
        won = best.segment.take(offer)
        sizes = bounds.take(won + 1) - bounds.take(won)
        group = ranges(bounds.take(won), sizes)
        cut = best.group.take(offer).repeat(sizes)
        is_apart = (group != cut) & (group >= (bounds[:-1] + n_zero_groups).take(won).repeat(sizes))
        goes_left = np.where(best.family.take(offer).repeat(sizes), is_apart, group < cut)
        missing = level.take(group) == task.columns.missing_rank.take(feature[offer]).repeat(sizes)
        owner = node.repeat(sizes)
        splits.missing_left[owner[missing]] = goes_left[missing]
        splits.subsets.append(
            LevelSets.of(owner[~missing], level.take(group[~missing]), goes_left[~missing])
        )
        if chance is not None:
            splits.chance[node] = chance.take(won)

    node, turn = segments.node.take(best.segment), segments.turn.take(best.segment)
    place = best.family << FAMILY_SHIFT | best.group
    return Offers(node, feature, turn, place, best.cost, segments.node[is_dividable], describe)


def _pooled_levels(ordered: SortedSegments, task: Task) -> tuple[Array, Array, Array, Array]:
    """Give each run of one level a group. A segment's pool is its last group.

    The runs aa b cc d of a guarded segment are in the groups 0, 2, 1, 2, with levels a, c, `RARE`.

    Returns
    -------
    run_starts : ndarray of shape (runs + 1,)
    run_group : ndarray of shape (runs,)
    segment, level : ndarray of shape (groups,)
    """
    segments, guarded = ordered.segments, task.rules.guarded
    run_starts = run_bounds(ordered.code)
    n_runs = np.diff(run_starts.searchsorted(segments.bounds))
    segment = np.arange(len(n_runs)).repeat(n_runs)
    level = ordered.rank(run_starts[:-1], segment)
    if guarded is None:
        return run_starts, np.arange(len(level)), segment, level
    feature = segments.feature.take(segment)
    is_rare = (np.diff(run_starts) == 1) & guarded.take(feature)
    is_rare &= level != task.columns.missing_rank.take(feature)

    is_rare |= level == task.columns.n_distinct.take(feature)  # The hidden rows.
    has_pool = np.bincount(segment, is_rare) > 0
    sizes = np.bincount(segment, ~is_rare).astype(np.intp) + has_pool
    own_group = bounds_of(~is_rare)[:-1] + bounds_of(has_pool).take(segment)
    run_group = np.where(is_rare, (sizes.cumsum() - 1).take(segment), own_group)
    group_level = np.empty(sizes.sum(), dtype=np.int64)
    group_level[run_group] = np.where(is_rare, RARE, level)
    return run_starts, run_group, np.arange(len(sizes)).repeat(sizes), group_level


def _leading_zero_groups(groups: Groups, block: Frontier, task: Task) -> Array:
    """Return how many of each segment's first groups Poisson would not allow on a side alone."""
    first, last = groups.bounds[:-1], groups.bounds[1:] - 1
    if task.target.criterion != "poisson" or len(task.target.y) > 1 or task.rules.random_cuts:
        return np.zeros(len(first), np.intp)
    sums = np.add.reduceat(groups.entries.target[0], groups.entry_bounds[:-1])
    positive = np.append(sums.nonzero()[0], len(sums))
    n_zero = np.minimum(positive.take(positive.searchsorted(first)), last) - first
    return n_zero * (block.sums.floors()[0] == 0).take(groups.segments.node)


def _order_holds_the_best(task: Task) -> bool:
    """Whether no lone level can beat the cuts of the order."""
    target = task.target
    if task.rules.restricts_cuts or len(target.y) > 1 or uses_medians(target):
        return False
    return not isinstance(target, Classes) or target.n_classes == (2,)
