"""The best cut for each node of one block: sort, group, score, choose."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array, ranges
from arraywood._cart import chance, cuts, many_classes, tuning
from arraywood._cart.categories import RARE, LevelSets, order_levels
from arraywood._cart.columns import Columns
from arraywood._cart.criteria import gini, mean_cost
from arraywood._cart.grouping import Groups, add_up_classes, group_keys
from arraywood._cart.keys import KeyFormat
from arraywood._cart.level import Level
from arraywood._cart.random_cuts import draw_cuts
from arraywood._cart.rules import TIE_TOLERANCE, Rules
from arraywood._cart.splits import Splits, midpoints

_HIGHEST_COST = 1e300
_NO_CANDIDATE = 2**62


class Winners(NamedTuple):
    """The chosen candidate of each node that has one, as arrays of shape (n,)."""

    node: Array
    segment: Array
    group: Array
    in_second_family: Array
    cost: Array


def scan_block(columns: Columns, block: Level, features: Array, rules: Rules) -> Splits:
    """Return each node's best split among its (slots, nodes or 1) features."""
    splits = Splits.none(len(block))
    form = KeyFormat.for_level(block, rules.n_classes)
    entries = columns.sorted_keys(block, features, form)
    if not len(entries.keys):
        return splits
    is_plain = _is_plain(columns, rules)
    groups = group_keys(entries, form, block, merge=is_plain)
    if (
        is_plain
        and rules.criterion is gini
        and block.exponent is None
        and tuning.sorts_by_class(rules.n_classes[0], len(groups.first), len(entries.keys))
    ):
        cost = np.fmin(many_classes.gini_costs(groups, block), np.inf)
        _describe(splits, _choose([cost], groups, len(block)), groups, columns, None)
        splits.varies = splits.cost < np.inf
    else:
        add_up_classes(groups, block, count_rows=rules.min_samples_leaf > 1)
        _scan_counts(splits, groups, columns, block, rules)
    return splits


def _scan_counts(
    splits: Splits, groups: Groups, columns: Columns, block: Level, rules: Rules
) -> None:
    """Fill `splits` from the class weights on both sides of every candidate."""
    has_missing = is_categorical = np.zeros(len(groups.node), dtype=bool)
    begins_pool = by_chance = None
    if rules.guarded is not None:
        is_guarded = rules.guarded.take(groups.feature)
        missing = cuts.missing_segments(groups, columns)
        begins_pool, by_chance = chance.guard(groups, is_guarded, missing, block, rules.n_classes)
    if columns.is_categorical is not None:
        is_categorical = columns.is_categorical.take(groups.feature)
        order_levels(groups, is_categorical, block, rules)
    if columns.has_missing:
        has_missing = cuts.missing_segments(groups, columns) & ~is_categorical

    sides = cuts.ordered_sides(groups, block, columns)
    divides = cuts.dividing(groups, sides)
    varies = (groups.sizes > 1) | divides.take(groups.bounds[:-1])
    splits.varies[groups.node[varies if by_chance is None else varies & (by_chance < 1)]] = True
    costs = [_allowed_costs(sides, divides, slice(None), groups, block, rules)]
    # With two classes and no restriction, no lone level can beat the ordered cuts.
    lone_levels = is_categorical & (rules.n_classes != (2,) or rules.restricts_cuts)
    if has_missing.any() or lone_levels.any():
        group, sides = cuts.second_family(groups, sides, has_missing, lone_levels)
        both_sides = sides.left.any(axis=0) & sides.right.any(axis=0)
        # Missing values alone on the left would have no threshold; they go alone to the right.
        both_sides &= (divides | groups.spread(lone_levels)).take(group)
        costs.append(np.full(len(divides), np.inf))
        costs[1][group] = _allowed_costs(sides, both_sides, group, groups, block, rules)

    if rules.random_cuts:
        drawn = draw_cuts(groups, divides, has_missing, is_categorical, block, columns)
        for family, cost in enumerate(costs):
            is_drawn = np.zeros(len(cost), dtype=bool)
            is_drawn[drawn.group] = drawn.in_second_family == family
            cost[~is_drawn] = np.inf

    if by_chance is not None:
        # A random cut has not searched the subsets, so it keeps its whole gain.
        by_chance = np.floor(by_chance) if rules.random_cuts else by_chance
        _discount(costs, by_chance, groups, block, rules)

    winners = _choose(costs, groups, len(block))
    thresholds = drawn.threshold.take(winners.segment) if rules.random_cuts else None
    _describe(splits, winners, groups, columns, thresholds)
    splits.saw_missing[winners.node] = has_missing.take(winners.segment)
    if columns.is_categorical is not None:
        on_levels = is_categorical.take(winners.segment)
        subsets = Winners(*(part[on_levels] for part in winners))
        _describe_subsets(splits, subsets, groups, columns, begins_pool)
    if by_chance is not None:
        splits.chance[winners.node] = by_chance.take(winners.segment)


def _discount(
    costs: list[Array], by_chance: Array, groups: Groups, block: Level, rules: Rules
) -> None:
    """Give back to (groups,) costs the share of their gain that is (segments,) chance."""
    segment = by_chance.nonzero()[0]
    sizes = groups.sizes.take(segment)
    group, share = ranges(groups.bounds.take(segment), sizes), by_chance[segment].repeat(sizes)
    node_cost = mean_cost(rules.criterion, block.totals.astype(np.float64), rules.n_classes)
    node_cost = node_cost.take(groups.node.take(segment)).repeat(sizes)
    for cost in costs:
        gain = np.maximum(node_cost - cost.take(group), 0)
        cost[group] += np.where(share < 1, share * gain, np.inf)


def _is_plain(columns: Columns, rules: Rules) -> bool:
    """Whether the candidates are all cuts between numbers, and no others, for one output."""
    return (
        not rules.restricts_cuts
        and len(rules.n_classes) == 1
        and columns.implied_is_lowest
        and not columns.has_missing
        and columns.is_categorical is None
    )


def _allowed_costs(
    sides: cuts.Sides,
    divides: Array,
    group: Array | slice,
    groups: Groups,
    block: Level,
    rules: Rules,
) -> Array:
    """Return the (n,) costs of the candidates at `group`; infinity where there is no cut."""
    cost = cuts.cut_costs(sides, block, rules)
    if rules.restricts_cuts:
        node, feature = groups.spread(groups.node)[group], groups.spread(groups.feature)[group]
        divides = divides & cuts.allowed_cuts(sides, node, feature, block, rules)
    cost[(~divides).nonzero()[0]] = np.inf
    return cost


def _choose(costs: list[Array], groups: Groups, n_nodes: int) -> Winners:
    """Pick each node's cheapest candidate from one (groups,) array of costs for each family.

    Among ties the earliest slot wins, then the first family, then the lowest cut.
    """
    cheapest = costs[0] if len(costs) == 1 else np.minimum(*costs)
    limit = np.full(n_nodes, _HIGHEST_COST)
    np.minimum.at(limit, groups.node, np.minimum.reduceat(cheapest, groups.bounds[:-1]))
    limit *= 1 + TIE_TOLERANCE
    limit = groups.spread(limit.take(groups.node))

    # The ties are numbered by (segment, family, group), and each node takes its lowest number.
    group_bits = len(cheapest).bit_length()
    earliest = np.full(n_nodes, _NO_CANDIDATE)
    for family, cost in enumerate(costs):
        group = (cost <= limit).nonzero()[0]
        segment = groups.bounds[1:].searchsorted(group, "right")
        number = (2 * segment + family) << group_bits | group
        np.minimum.at(earliest, groups.node.take(segment), number)
    node = (earliest < _NO_CANDIDATE).nonzero()[0]
    number = earliest.take(node)
    group = number & ((1 << group_bits) - 1)
    number >>= group_bits
    return Winners(node, number >> 1, group, (number & 1).astype(bool), cheapest.take(group))


def _describe(
    splits: Splits, winners: Winners, groups: Groups, columns: Columns, drawn: Array | None
) -> None:
    """Write the winners into `splits` as cuts between two values, or at (n,) `drawn` ones."""
    feature = groups.feature.take(winners.segment)
    below = np.where(
        winners.group == groups.bounds.take(winners.segment),
        columns.implied_rank.take(feature),
        groups.rank(winners.group, winners.segment, -1),
    )
    if columns.is_categorical is not None:
        below[columns.is_categorical.take(feature)] = 0
    splits.cost[winners.node] = winners.cost
    splits.feature[winners.node] = feature
    splits.rank[winners.node] = below
    above = groups.rank(winners.group, winners.segment)
    low, high = columns.value_at(feature, np.array([below, above]))
    threshold = midpoints(low, high)
    if drawn is not None:
        threshold = np.where(threshold < np.inf, drawn, threshold)
    splits.threshold[winners.node] = threshold
    splits.margin[winners.node] = 2 * np.minimum(threshold / 2 - low / 2, high / 2 - threshold / 2)
    splits.missing_left[winners.node] = winners.in_second_family


def _describe_subsets(
    splits: Splits, winners: Winners, groups: Groups, columns: Columns, begins_pool: Array | None
) -> None:
    """Rewrite the winners on categorical features as sets of levels."""
    sizes = groups.sizes.take(winners.segment)
    group = ranges(groups.bounds.take(winners.segment), sizes)
    node, cut = winners.node.repeat(sizes), winners.group.repeat(sizes)
    goes_left = np.where(winners.in_second_family.repeat(sizes), group != cut, group < cut)
    level = groups.rank(group, winners.segment.repeat(sizes))
    missing = np.isnan(columns.value_at(splits.feature.take(node), level))
    if begins_pool is not None:
        level = np.where(begins_pool.take(groups.first.take(group)), np.int64(RARE), level)
    splits.threshold[winners.node] = np.nan
    splits.saw_missing[node[missing]] = True
    splits.missing_left[winners.node] = False
    splits.missing_left[node[missing]] = goes_left[missing]
    seen = LevelSets.of(node[~missing], level[~missing], goes_left[~missing])
    splits.levels = LevelSets.join([seen])
