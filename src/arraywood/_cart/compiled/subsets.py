"""Subsets of levels, by `rules.levels`. Floats are added as in `vectorised.level_statistics`."""

import math

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.draws import cut_seed, uniform
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, is_allowed, offer
from arraywood._cart.compiled.sorting import sort_keys
from arraywood._cart.compiled.state import Grower, Levels, Record
from arraywood._cart.compiled.target import (
    add_sample,
    exact_cost,
    node_cost,
    plain_value,
    weight_of,
)
from arraywood._cart.model.level_sets import LEVEL_BITS, LEVEL_MASK, RARE
from arraywood._cart.rules.draws import CUT_FIRST_LEVEL, CUT_PLACE
from arraywood._cart.rules.fixed_point import SUM_BITS
from arraywood._cart.rules.levels import ORDER_BITS, expected_spread
from arraywood._cart.rules.ties import TIE_TOLERANCE

small_kernel(expected_spread)


@small_kernel
def holds_levels(levels: Levels | None, feature: int) -> bool:
    """Whether a feature is categorical. For `levels` of None, the code below is never compiled."""
    if levels is None:
        return False
    return bool(levels.has_levels[feature])


@small_kernel
def is_guarded_feature(levels: Levels | None, feature: int) -> bool:
    """Whether a feature has so many levels that `rules.levels` guards its splits."""
    if levels is None:
        return False
    return bool(levels.guarded[feature])


@kernel
def offer_subsets(grower: Grower, levels: Levels | None, slot: int, rank: Array) -> None:
    """Offer the subsets of the levels that the samples have, given their ranks."""
    fit, node, work = grower.fit, grower.node, grower.work
    if levels is None:
        return
    feature, width = work.feature[slot], node.width
    n_groups = _group_levels(grower, levels, feature, rank)
    chance = _chance_share(node, levels, n_groups) if levels.guarded[feature] else 0.0
    if chance == 1:
        return
    node.can_divide = True
    _order_groups(grower, levels, feature, n_groups)
    drawn_cut = 0
    n_families = 1 + (fit.restricts_cuts or fit.n_classes > 2)
    if fit.random_cuts:
        drawn_cut = 1 + int(uniform(cut_seed(node, feature), CUT_PLACE) * (n_groups - 1))
        chance, n_families = 0.0, 1
    unsplit_cost = node_cost(grower) if chance else 0.0

    for is_alone in range(n_families):
        n_before = 0
        for k in range(width):
            work.sums_below[k] = 0
        for cut in range(n_groups):
            group = levels.order[cut]
            n_left = node.size - levels.group_rows[group] if is_alone else n_before
            n_before += levels.group_rows[group]
            for k in range(width):
                own = levels.group_sums[group * width + k]
                work.left[k] = grower.target.total[k] - own if is_alone else work.sums_below[k]
                work.sums_below[k] += own
            if (cut == drawn_cut or not drawn_cut) and is_allowed(grower, n_left):
                cost = exact_cost(grower)
                cost += chance * max(unsplit_cost - cost, 0.0)
                place = is_alone * SECOND_FAMILY + cut
                offer(grower, cost, slot, place, chance)


@kernel
def mark_subset(
    grower: Grower, levels: Levels | None, record: Record, number: int, place: int, rank: Array
) -> None:
    """Record the winning subset of the node with this number, and fill `work.goes_left`."""
    if levels is None:
        return
    fit = grower.fit
    feature = int(np.int64(record.feature))
    n_groups = _group_levels(grower, levels, feature, rank)
    _order_groups(grower, levels, feature, n_groups)
    record.low, record.high, record.saw_missing = 0, 0, False
    group_goes_left = levels.group_rows
    for cut in range(n_groups):
        group = levels.order[cut]
        is_left = cut != place - SECOND_FAMILY if place >= SECOND_FAMILY else cut < place
        group_goes_left[group] = is_left
        if levels.group_level[group] == grower.shape.missing_rank[feature]:
            record.saw_missing, record.missing_left = True, is_left
        else:
            key = number << LEVEL_BITS | levels.group_level[group]
            grower.output.set_keys[fit.n_set_keys] = key << 1 | is_left
            fit.n_set_keys += 1
    for i in range(grower.node.size):
        grower.work.goes_left[i] = group_goes_left[levels.level_group[rank[i]]]


@kernel
def _group_levels(grower: Grower, levels: Levels, feature: int, rank: Array) -> int:
    """Add up the samples in groups, in the order of their levels, with the pool last."""
    node, work = grower.node, grower.work
    is_guarded = levels.guarded[feature] != 0
    missing_rank = grower.shape.missing_rank[feature]
    rows, width, n_present = levels.level_rows, node.width, 0
    for i in range(node.size):
        work.keys[n_present] = rank[i]
        n_present += rows[rank[i]] == 0
        rows[rank[i]] += 1
        levels.level_sample[rank[i]] = i
    sort_keys(work, n_present, 0)

    n_rare = 0
    for index in range(n_present):
        level = work.sorted_keys[index]
        n_rare += is_guarded and rows[level] == 1 and level != missing_rank
    pool, n_groups = n_present - n_rare, 0
    for group in range(pool + 1):
        levels.group_level[group], levels.group_rows[group] = RARE, 0
        levels.plain_squares[group] = 0.0
    for cell in range((pool + 1) * width):
        levels.group_sums[cell], levels.plain_sums[cell] = 0, 0.0
    for index in range(n_present):
        level = work.sorted_keys[index]
        if is_guarded and rows[level] == 1 and level != missing_rank:
            levels.level_group[level] = pool
            _add_to_group(grower, levels, pool, width, levels.level_sample[level], is_guarded)
        else:
            levels.level_group[level], levels.group_level[n_groups] = n_groups, level
            n_groups += 1
        rows[level] = 0
    for i in range(node.size):
        group = levels.level_group[rank[i]]
        if group != pool:
            _add_to_group(grower, levels, group, width, i, is_guarded)
    return pool + (n_rare > 0)


@small_kernel
def _add_to_group(
    grower: Grower, levels: Levels, group: int, width: int, i: int, is_guarded: bool
) -> None:
    add_sample(grower, levels.group_sums, group * width, i)
    levels.group_rows[group] += 1
    if is_guarded:
        component, value = plain_value(grower, i)
        levels.plain_sums[group * width + component] += value
        levels.plain_squares[group] += value * value


@kernel
def _chance_share(node: Record, levels: Levels, n_groups: int) -> float:
    """Return the share of a gain that is chance, or 1 for no split."""
    sums, totals, width, size = levels.plain_sums, levels.plain_totals, node.width, node.size
    squared_totals = squares = 0.0
    for k in range(width):
        totals[k] = 0.0
        for group in range(n_groups):
            totals[k] += sums[group * width + k]
        squared_totals += totals[k] * totals[k]
    for group in range(n_groups):
        squares += levels.plain_squares[group]
    noise = (squares - squared_totals / size) / size

    spread = own_noise = 0.0
    for group in range(n_groups):
        within = cross = 0.0
        for k in range(width):
            within += sums[group * width + k] * sums[group * width + k]
            cross += sums[group * width + k] * totals[k]
        spread += within / levels.group_rows[group]
        own = (levels.plain_squares[group] - 2 * cross / size) / levels.group_rows[group]
        is_pool = levels.group_level[group] == RARE
        own_noise += noise if is_pool else own + squared_totals / size / size
    spread -= squared_totals / size
    expected, with_deviation = expected_spread(n_groups, noise, own_noise)
    return (
        float(np.float32(expected / spread)) if 0 < np.float32(with_deviation / spread) < 1 else 1.0
    )


@kernel
def _order_groups(grower: Grower, levels: Levels, feature: int, n_groups: int) -> None:
    """Fill `levels.order` with the groups by their mean; or for a random cut, shuffled."""
    fit, node, work = grower.fit, grower.node, grower.work
    sums, width, weight = levels.group_sums, node.width, work.gain
    for group in range(n_groups):
        weight[group] = weight_of(grower, sums, group * width)
    # The second sum is the second of two classes' weight, or the sum of the heights.
    telling, scale = 1, 1.0
    if fit.n_classes == 0:
        scale = math.ldexp(1.0, SUM_BITS - math.frexp(float(node.weight))[1])
    elif fit.n_classes > 2:
        spread, widest = levels.plain_totals, -np.inf
        for k in range(width):
            between = 0.0
            for group in range(n_groups):
                between += float(sums[group * width + k]) * sums[group * width + k] / weight[group]
            spread[k] = between / node.weight - (grower.target.total[k] / node.weight) ** 2
            widest = max(widest, spread[k])
        telling = 0
        while spread[telling] < widest - TIE_TOLERANCE:
            telling += 1
    for group in range(n_groups):
        mean = sums[group * width + telling] / weight[group] / scale
        if fit.random_cuts:
            mean = uniform(cut_seed(node, feature), CUT_FIRST_LEVEL + levels.group_level[group])
        work.keys[group] = np.int64(np.rint(mean * 2.0**ORDER_BITS)) << LEVEL_BITS | group
    sort_keys(work, n_groups, LEVEL_BITS)
    for cut in range(n_groups):
        levels.order[cut] = work.sorted_keys[cut] & LEVEL_MASK
