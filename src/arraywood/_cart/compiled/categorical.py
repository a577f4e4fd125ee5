"""Subsets of a feature's levels, by the rules of `levels`.

Floats are added in the same order as in the NumPy engine.
"""

from math import inf

from arraywood._cart.compiled.arithmetic import cut_seed, exponent_of, ldexp, uniform
from arraywood._cart.compiled.candidates import LEVEL_ALONE, consider, cost_if_allowed
from arraywood._cart.compiled.dense import Values
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.state import NODE_SHIFT, GrownNode, LevelWorkspace, Node
from arraywood._cart.compiled.thresholds import sort_keys
from arraywood._cart.draws import CUT_FIRST_LEVEL, CUT_PLACE
from arraywood._cart.levels import ORDER_BITS, expected_spread
from arraywood._cart.rules import SUM_BITS, TIE_TOLERANCE
from arraywood._cart.trees import LEVEL_BITS, LEVEL_MASK, RARE
from arraywood._jit.intrinsics import inline, nearest_float32, rint
from arraywood._jit.structs import Buffer


def search_subsets(grower: Grower, draw: int, rank: Buffer[int]) -> None:
    """Score the subsets of the levels that the samples have, given their ranks."""
    settings, node = grower.settings, grower.node
    criterion, levels = grower.criterion, grower.levels
    feature, n_sums = grower.draws.feature[draw], node.n_sums
    n_groups = _group_levels(grower, feature, rank)
    chance = _chance_share(node, levels, n_groups) if levels.is_guarded[feature] else 0.0
    if chance == 1:
        return
    node.can_divide = True
    _order_groups(grower, feature, n_groups)
    drawn_cut = 0
    tries_each_alone = (
        settings.restricts_cuts or not criterion.order_holds_the_best() or levels.n_zero_groups > 0
    )
    if settings.random_cuts:
        drawn_cut = 1 + int(uniform(cut_seed(node.seed, feature), CUT_PLACE) * (n_groups - 1))
        chance, tries_each_alone = 0.0, False
    node_cost = criterion.node_cost(grower) if chance else 0.0

    for is_alone in range(1 + tries_each_alone):
        n_before = 0
        for k in range(n_sums):
            levels.sums_before[k] = 0
        for cut in range(n_groups):
            group = levels.order[cut]
            n_left = (
                node.size - levels.group_rows[group] - levels.zero_rows if is_alone else n_before
            )
            n_before += levels.group_rows[group]
            for k in range(n_sums):
                own = levels.group_sums[group * n_sums + k]
                criterion.left[k] = criterion.total[k] - own if is_alone else levels.sums_before[k]
                levels.sums_before[k] += own
            criterion.left[0] -= is_alone * levels.zero_weight
            is_tried = (
                cut >= levels.n_zero_groups if is_alone else cut == drawn_cut or not drawn_cut
            )
            if is_tried:
                cost = cost_if_allowed(grower, draw, n_left)
                cost += chance * max(node_cost - cost, 0.0)
                consider(grower, cost, draw, is_alone * LEVEL_ALONE + cut, 0.0, chance)


def mark_subset(
    grower: Grower, values: Values, grown: GrownNode, number: int, rank: Buffer[int], cut: int
) -> None:
    """Record the winning subset of the node with this number, and fill `Samples.goes_left`."""
    levels, output = grower.levels, grower.output
    n_groups = _group_levels(grower, grown.feature, rank)
    _order_groups(grower, grown.feature, n_groups)
    grown.low, grown.high, grown.saw_missing = 0, 0, False
    for place in range(n_groups):
        group = levels.order[place]
        is_left = place < cut
        if cut >= LEVEL_ALONE:
            is_left = place != cut - LEVEL_ALONE and place >= levels.n_zero_groups
        levels.group_goes_left[group] = is_left
        if levels.group_level[group] == grower.draws.missing_rank[grown.feature]:
            grown.saw_missing, grown.missing_left = True, is_left
        else:
            code = level = levels.group_level[group]
            if level != RARE:
                code = int(values.at(grower.row_of(levels.level_sample[level]), grown.feature))
            output.level_keys[output.n_level_keys] = number << NODE_SHIFT | code << 1 | is_left
            output.n_level_keys += 1
    for i in range(grower.node.size):
        grower.samples.goes_left[i] = levels.group_goes_left[levels.level_group[rank[i]]]


def _group_levels(grower: Grower, feature: int, rank: Buffer[int]) -> int:
    """Add up the samples in groups, in the order of their levels, with the pool last."""
    node, levels, sorter = grower.node, grower.levels, grower.sorter
    is_guarded, hidden_rank = levels.is_guarded[feature], levels.hidden_rank[feature]
    rows, n_present = levels.level_rows, 0
    for i in range(node.size):
        sorter.keys[n_present] = rank[i]
        n_present += rows[rank[i]] == 0
        rows[rank[i]] += 1
        levels.level_sample[rank[i]] = i
    sort_keys(sorter, n_present, 0)
    n_rare = 0
    for index in range(n_present):
        n_rare += _is_rare(grower, feature, sorter.sorted_keys[index])

    pool, n_groups = n_present - n_rare, 0
    for group in range(pool + 1):
        levels.group_level[group], levels.group_rows[group] = RARE, 0
        levels.unweighted_squares[group] = 0.0
    for cell in range((pool + 1) * node.n_sums):
        levels.group_sums[cell], levels.unweighted_sums[cell] = 0, 0.0
    for index in range(n_present):
        level = sorter.sorted_keys[index]
        if _is_rare(grower, feature, level):
            levels.level_group[level] = pool
            if level != hidden_rank:
                _add_to_group(grower, pool, levels.level_sample[level], is_guarded)
        else:
            levels.level_group[level], levels.group_level[n_groups] = n_groups, level
            n_groups += 1
        rows[level] = 0
    for i in range(node.size):
        group = levels.level_group[rank[i]]
        if group != pool or rank[i] == hidden_rank:
            _add_to_group(grower, group, i, is_guarded)
    return pool + (n_rare > 0)


@inline
def _is_rare(grower: Grower, feature: int, level: int) -> bool:
    """Whether a level, whose rows have just been counted, belongs in the pool."""
    levels = grower.levels
    is_single = levels.level_rows[level] == 1 and level != grower.draws.missing_rank[feature]
    return levels.is_guarded[feature] and (is_single or level == levels.hidden_rank[feature])


@inline
def _add_to_group(grower: Grower, group: int, i: int, is_guarded: bool) -> None:
    levels, first = grower.levels, group * grower.node.n_sums
    grower.criterion.add_sample(grower, levels.group_sums[first:], i)
    levels.group_rows[group] += 1
    if is_guarded:
        squares = grower.criterion.add_unweighted(grower, levels.unweighted_sums[first:], i)
        levels.unweighted_squares[group] += squares


def _chance_share(node: Node, levels: LevelWorkspace, n_groups: int) -> float:
    """Return the share of a gain that is chance, or 1 for no split."""
    sums, totals = levels.unweighted_sums, levels.unweighted_totals
    n_sums, size = node.n_sums, node.size
    squared_totals = squares = 0.0
    for k in range(n_sums):
        totals[k] = 0.0
        for group in range(n_groups):
            totals[k] += sums[group * n_sums + k]
        squared_totals += totals[k] * totals[k]
    for group in range(n_groups):
        squares += levels.unweighted_squares[group]
    noise = (squares - squared_totals / size) / size
    spread = own_noise = 0.0
    for group in range(n_groups):
        within = cross = 0.0
        for k in range(n_sums):
            within += sums[group * n_sums + k] * sums[group * n_sums + k]
            cross += sums[group * n_sums + k] * totals[k]
        spread += within / levels.group_rows[group]
        own = (levels.unweighted_squares[group] - 2 * cross / size) / levels.group_rows[group]
        is_pool = levels.group_level[group] == RARE
        own_noise += noise if is_pool else own + squared_totals / size / size
    spread -= squared_totals / size
    expected, with_deviation = expected_spread(n_groups, noise, own_noise)
    is_clear = 0 < nearest_float32(with_deviation / spread) < 1
    return nearest_float32(expected / spread) if is_clear else 1.0


def _order_groups(grower: Grower, feature: int, n_groups: int) -> None:
    """Fill `LevelWorkspace.order` with the groups by their mean, or shuffled; see `levels`."""
    node, criterion, levels, sorter = grower.node, grower.criterion, grower.levels, grower.sorter
    for group in range(n_groups):
        sums = levels.group_sums[group * node.n_sums :]
        levels.group_weight[group] = criterion.weight_of(node, sums)
    # The second sum is the second of two classes' weight, or the sum of the targets.
    k, scale = 1, 1.0
    if criterion.n_classes == 0:
        scale = ldexp(1.0, SUM_BITS - exponent_of(float(node.weight)))
        if criterion.n_outputs > 1:
            k = _most_varying_sum(grower, n_groups, 1, 1 + criterion.n_outputs, scale)
    elif criterion.n_classes > 2:
        k = _most_varying_sum(grower, n_groups, 0, node.n_sums, scale)
    for group in range(n_groups):
        mean = levels.group_sums[group * node.n_sums + k] / levels.group_weight[group] / scale
        if grower.settings.random_cuts and not levels.is_guarded[feature]:
            seed = cut_seed(node.seed, feature)
            mean = uniform(seed, CUT_FIRST_LEVEL + levels.group_level[group])
        sorter.keys[group] = int(rint(mean * (1 << ORDER_BITS))) << LEVEL_BITS | group
    sort_keys(sorter, n_groups, LEVEL_BITS)
    for place in range(n_groups):
        levels.order[place] = sorter.sorted_keys[place] & LEVEL_MASK
    levels.n_zero_groups = levels.zero_rows = levels.zero_weight = 0
    while criterion.refuses_zeros() and not grower.settings.random_cuts:
        group = levels.order[levels.n_zero_groups]
        if levels.group_sums[2 * group + 1] or levels.n_zero_groups == n_groups - 1:
            break
        levels.n_zero_groups += 1
        levels.zero_rows += levels.group_rows[group]
        levels.zero_weight += levels.group_sums[2 * group]


def _most_varying_sum(grower: Grower, n_groups: int, first: int, end: int, scale: float) -> int:
    """Return the first of some classes or outputs whose mean varies most between the groups."""
    node, levels, highest = grower.node, grower.levels, -inf
    for k in range(first, end):
        between = 0.0
        for group in range(n_groups):
            own = levels.group_sums[group * node.n_sums + k]
            between += float(own) * own / levels.group_weight[group]
        mean = grower.criterion.total[k] / node.weight
        levels.variance[k] = between / node.weight - mean * mean
        highest = max(highest, levels.variance[k])
    k = first
    while levels.variance[k] < highest - TIE_TOLERANCE * (scale * scale):
        k += 1
    return k
