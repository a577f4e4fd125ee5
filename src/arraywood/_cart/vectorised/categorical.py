"""Subsets of the levels of categorical features: pool, reorder, and cut as `levels` says.

A class is treated as an output that is 0 or 1. Each is a *component* of the target, and a *cell*
is one component in one group.
"""

import numpy as np

from arraywood._cart import draws
from arraywood._cart.criteria import Classes
from arraywood._cart.levels import ORDER_BITS, expected_spread
from arraywood._cart.rules import TIE_TOLERANCE
from arraywood._cart.trees import RARE, LevelSets
from arraywood._cart.vectorised.candidates import best_cuts, uses_medians
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.segments import Entries, Segments, SortedSegments
from arraywood._cart.vectorised.state import FAMILY_SHIFT, Candidates, Frontier, Splits, Task
from arraywood._utils.arrays import Array, bounds_of, ranges, run_bounds, running_sums


def search_subsets(ordered: SortedSegments, block: Frontier, task: Task) -> Candidates:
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
        if chance is not None:
            mean = np.where(is_guarded.take(segment), statistics.ordering_means(), mean)
            # A random cut has not searched the subsets, so it keeps its whole gain.
            chance = np.floor(chance)
    else:
        mean = statistics.ordering_means()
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

    def describe(splits: Splits, node: Array, chosen: Array) -> None:
        won = best.segment.take(chosen)
        sizes = bounds.take(won + 1) - bounds.take(won)
        group = ranges(bounds.take(won), sizes)
        cut = best.group.take(chosen).repeat(sizes)
        is_apart = (group != cut) & (group >= (bounds[:-1] + n_zero_groups).take(won).repeat(sizes))
        goes_left = np.where(best.family.take(chosen).repeat(sizes), is_apart, group < cut)
        missing = level.take(group) == task.columns.missing_rank.take(feature[chosen]).repeat(sizes)
        owner = node.repeat(sizes)
        splits.missing_left[owner[missing]] = goes_left[missing]
        splits.subsets.append(
            LevelSets.of(owner[~missing], level.take(group[~missing]), goes_left[~missing])
        )
        if chance is not None:
            splits.chance[node] = chance.take(won)

    node, draw = segments.node.take(best.segment), segments.draw.take(best.segment)
    cut_order = best.family << FAMILY_SHIFT | best.group
    return Candidates(
        node, feature, draw, cut_order, best.cost, segments.node[is_dividable], describe
    )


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
    """Whether no single level can beat the cuts of the order."""
    target = task.target
    if task.rules.restricts_cuts or len(target.y) > 1 or uses_medians(target):
        return False
    return not isinstance(target, Classes) or target.n_classes == (2,)


class LevelStatistics:
    """Sums over (entries,) groups, which belong to (groups,) segments.

    Floats are added in the order of the entries, cells and groups, as the compiled engine does.
    """

    def __init__(
        self,
        entries: Entries,
        group: Array,
        segment: Array,
        segments: Segments,
        block: Frontier,
        task: Task,
    ) -> None:
        self._entries, self._group, self._segment = entries, group, segment
        self._node, self._block, self._target = segments.node, block, task.target
        self._width = len(block.sums.totals)
        component = entries.target
        if not isinstance(self._target, Classes):
            component = np.arange(self._width)[:, None]
        self._cell = (group * self._width + component).ravel()
        cells = np.arange(min(len(segment) * self._width, 4 * len(self._cell) + 1))
        if len(cells) < len(segment) * self._width:
            # With many classes, most cells are empty.
            cells, self._cell = np.unique(self._cell, return_inverse=True)
        self._cell_group = cells // self._width
        self._cell_component = cells - self._cell_group * self._width
        self._cell_total = segment.take(self._cell_group) * self._width + self._cell_component

    def ordering_means(self) -> Array:
        """Return the (groups,) mean, from 0 to 1, of each segment's most varying component."""
        entries, sums, segment = self._entries, self._block.sums, self._segment
        is_classes = isinstance(self._target, Classes)
        weighted_y = np.tile(entries.weight, len(entries.target)) if is_classes else entries.target
        cell_sum = _integer_sums(self._cell, weighted_y.ravel(), len(self._cell_group))
        weight = _integer_sums(self._group, entries.weight, len(segment))
        scale = np.ones(len(self._node)) if is_classes else sums.y_scale().take(self._node)

        ordering = np.full(len(self._node), self._width - 1)
        if self._width > (2 if is_classes else 1):
            squares = cell_sum * cell_sum / weight.take(self._cell_group)
            between = np.bincount(self._cell_total, squares, len(self._node) * self._width)
            node_weight = sums.weight.take(self._node)
            mean = sums.totals.take(self._node, axis=1) / node_weight
            spread = between.reshape(-1, self._width).T / node_weight - mean * mean
            if is_classes:
                spread[mean == 0] = -np.inf
            ordering = (spread >= spread.max(axis=0) - TIE_TOLERANCE * scale**2).argmax(axis=0)
        is_ordering = self._cell_component == ordering.take(segment.take(self._cell_group))
        total = np.bincount(self._cell_group, cell_sum * is_ordering, len(segment))
        return total / weight / scale.take(segment)

    def chance_shares(self, is_pool: Array) -> Array:
        """Return the (segments,) share of a gain that is chance, or 1 for no split.

        `is_pool` is (groups,). Every row counts once here, whatever its weight.
        """
        group, segment, cell_group = self._group, self._segment, self._cell_group
        if isinstance(self._target, Classes):
            value = np.ones(self._entries.target.shape)
        else:
            value = self._block.shifted_y(self._target.y).take(np.asarray(self._entries.sample), 1)
        cell_sum = np.bincount(self._cell, value.ravel(), len(cell_group))
        total = np.bincount(self._cell_total, cell_sum, len(self._node) * self._width)
        squared_totals = np.bincount(np.arange(len(total)) // self._width, total * total)
        squares = np.bincount(group, running_sums(value * value)[-1])
        n_rows = np.bincount(group)
        node_rows = self._block.size.take(self._node)

        spread: Array = np.bincount(segment, np.bincount(cell_group, cell_sum * cell_sum) / n_rows)
        spread = spread - squared_totals / node_rows
        noise = (np.bincount(segment, squares) - squared_totals / node_rows) / node_rows
        # Each group's mean squared distance from the node's mean, multiplied out.
        cross = np.bincount(cell_group, cell_sum * total.take(self._cell_total))
        own_noise = (squares - 2 * cross / node_rows.take(segment)) / n_rows
        own_noise += (squared_totals / node_rows / node_rows).take(segment)
        summed_noise = np.bincount(segment, np.where(is_pool, noise.take(segment), own_noise))

        expected = np.array(expected_spread(np.bincount(segment), noise, summed_noise))
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            # In single precision, the order of the rows leaves no trace.
            share, doubt = (expected / spread).astype(np.float32)
        return np.where((doubt > 0) & (doubt < 1), share, 1)


def _integer_sums(place: Array, addend: Array, size: int) -> Array:
    """Add up (n,) integers exactly, and return the (size,) sums as floats."""
    sums = np.zeros(size, dtype=np.int64)
    np.add.at(sums, place, addend.astype(np.int64, copy=False))
    return sums.astype(np.float64)
