"""Subsets of levels, by `rules.levels`. Floats are added as in `vectorised.level_statistics`."""

import math
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.draws import uniform
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, is_allowed, offer
from arraywood._cart.compiled.random_cuts import cut_seed
from arraywood._cart.compiled.sorting import sort_keys
from arraywood._cart.compiled.state import Levels, Offers, Output, Record, Work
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


@kernel
def offer_subsets(
    fit: Record,
    node: Record,
    target: Any,
    work: Work,
    offers: Offers,
    levels: Levels | None,
    slot: int,
    rank: Array,
    missing_rank: int,
) -> None:
    """Offer the subsets of the levels that the samples have, given their ranks."""
    if levels is None:
        return
    feature, width = work.feature[slot], node.width
    n_groups = _group_levels(node, target, work, levels, feature, rank, missing_rank)
    chance = _chance_share(node, levels, n_groups) if levels.guarded[feature] else 0.0
    if chance == 1:
        return
    node.can_divide = True
    _order_groups(fit, node, target, work, levels, feature, n_groups)
    drawn_cut, n_families = 0, 1 + (fit.restricts_cuts or fit.n_classes > 2)
    if fit.random_cuts:
        drawn_cut = 1 + int(uniform(cut_seed(node, feature), CUT_PLACE) * (n_groups - 1))
        chance, n_families = 0.0, 1
    unsplit_cost = node_cost(target, fit, node) if chance else 0.0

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
                work.left[k] = target.total[k] - own if is_alone else work.sums_below[k]
                work.sums_below[k] += own
            if (cut == drawn_cut or not drawn_cut) and is_allowed(fit, node, target, work, n_left):
                cost = exact_cost(target, fit, node, work)
                cost += chance * max(unsplit_cost - cost, 0.0)
                place = is_alone * SECOND_FAMILY + cut
                offer(node, offers, cost, work.turn[slot], slot, place, chance, fit.criterion)


@kernel
def apply_subset(
    fit: Record,
    node: Record,
    target: Any,
    work: Work,
    levels: Levels,
    output: Output,
    number: int,
    feature: int,
    place: int,
    rank: Array,
    missing_rank: int,
) -> bool:
    """Record the winning subset, and turn `rank` into 0 for left and 1 for right.

    Returns whether missing values go left.
    """
    n_groups = _group_levels(node, target, work, levels, feature, rank, missing_rank)
    _order_groups(fit, node, target, work, levels, feature, n_groups)
    missing_left = False
    goes_right = levels.group_rows
    for cut in range(n_groups):
        group = levels.order[cut]
        is_left = cut != place - SECOND_FAMILY if place >= SECOND_FAMILY else cut < place
        goes_right[group] = not is_left
        if levels.group_level[group] == missing_rank:
            missing_left = is_left
        else:
            key = number << LEVEL_BITS | levels.group_level[group]
            output.set_keys[fit.n_set_keys] = key << 1 | is_left
            fit.n_set_keys += 1
    for i in range(node.size):
        rank[i] = goes_right[levels.level_group[rank[i]]]
    return missing_left


@kernel
def _group_levels(
    node: Record,
    target: Any,
    work: Work,
    levels: Levels,
    feature: int,
    rank: Array,
    missing_rank: int,
) -> int:
    """Add up the samples in groups, in the order of their levels, with the pool last."""
    is_guarded = levels.guarded[feature] != 0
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
        levels.group_level[group], levels.group_rows[group], levels.plain_squares[group] = (
            RARE,
            0,
            0.0,
        )
    for cell in range((pool + 1) * width):
        levels.group_sums[cell], levels.plain_sums[cell] = 0, 0.0
    for index in range(n_present):
        level = work.sorted_keys[index]
        if is_guarded and rows[level] == 1 and level != missing_rank:
            levels.level_group[level] = pool
            _add_to_group(target, levels, pool, width, levels.level_sample[level], is_guarded)
        else:
            levels.level_group[level], levels.group_level[n_groups] = n_groups, level
            n_groups += 1
        rows[level] = 0
    for i in range(node.size):
        group = levels.level_group[rank[i]]
        if group != pool:
            _add_to_group(target, levels, group, width, i, is_guarded)
    return pool + (n_rare > 0)


@small_kernel
def _add_to_group(
    target: Any, levels: Levels, group: int, width: int, i: int, is_guarded: bool
) -> None:
    add_sample(target, levels.group_sums, group * width, i)
    levels.group_rows[group] += 1
    if is_guarded:
        component, value = plain_value(target, i)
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
def _order_groups(
    fit: Record, node: Record, target: Any, work: Work, levels: Levels, feature: int, n_groups: int
) -> None:
    """Fill `levels.order` with the groups by their mean; or for a random cut, shuffled."""
    sums, width, weight = levels.group_sums, node.width, work.gain
    for group in range(n_groups):
        weight[group] = weight_of(target, node, sums, group * width)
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
            spread[k] = between / node.weight - (target.total[k] / node.weight) ** 2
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
