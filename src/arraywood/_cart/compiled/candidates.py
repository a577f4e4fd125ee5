"""The exact costs of the cuts that could win, and the rule of `rules` that picks one."""

from math import inf

from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.monotonic import keeps_direction
from arraywood._cart.compiled.state import MAX_CANDIDATES, Candidate
from arraywood._cart.rules import TIE_TOLERANCE, tie_limit
from arraywood._jit.intrinsics import inline
from arraywood._jit.structs import Buffer

#: Added to `Candidate.cut` where missing values go left, or one level goes right alone. Such cuts
#: lose a tie with any plain cut of their feature.
MISSING_LEFT = LEVEL_ALONE = 1 << 32


@inline
def cost_if_allowed(grower: Grower, draw: int, n_left: int) -> float:
    """Return the cost of the cut with `Criterion.left`, in `n_left` rows; or else infinity."""
    node, criterion = grower.node, grower.criterion
    if min(n_left, node.size - n_left) < grower.settings.min_samples_leaf:
        return inf
    if node.min_weight > 0:
        weight = criterion.weight_of(node, criterion.left)
        if min(weight, node.weight - weight) < node.min_weight:
            return inf
    criterion.note_left(grower)
    return criterion.split_cost(grower) if keeps_direction(grower, draw) else inf


def try_cut(grower: Grower, draw: int, rank: Buffer[int], cut: int, missing_left: int) -> None:
    """Score the one cut that sends left the ranks up to `cut`, and perhaps the missing values."""
    moved_rank = grower.draws.missing_rank[grower.draws.feature[draw]] if missing_left else -1
    cost = cost_if_allowed(grower, draw, grower.criterion.sum_left(grower, rank, cut, moved_rank))
    consider(grower, cost, draw, missing_left * MISSING_LEFT + cut, 0.0, 0.0)


@inline
def consider(
    grower: Grower, cost: float, draw: int, cut: int, threshold: float, chance: float
) -> None:
    """Keep a split as a candidate if it is cheaper than the best so far, or ties with it."""
    if cost < inf and cost <= _tie_limit(grower):
        _add_candidate(grower, cost, draw, cut, threshold, chance)


@inline
def _tie_limit(grower: Grower) -> float:
    costs_cancel = grower.criterion.costs_cancel and grower.node.cost > 0
    return float(tie_limit(grower.candidates.lowest_cost, grower.node.cost, costs_cancel))


def _add_candidate(
    grower: Grower, cost: float, draw: int, cut: int, threshold: float, chance: float
) -> None:
    """Add a split, unless an earlier one is as cheap; drop those that can no longer win."""
    node, candidates, tie_order = grower.node, grower.candidates, grower.draws.tie_order
    candidates.lowest_cost = min(candidates.lowest_cost, cost)
    node.best_gain = max(node.best_gain, node.cost - cost)
    limit = _tie_limit(grower)
    is_needed, n_kept = True, 0
    for index in range(candidates.count):
        old = candidates.items[index]
        is_earlier = (tie_order[old.draw], old.cut) < (tie_order[draw], cut)
        is_needed &= not (is_earlier and old.cost <= cost)
        if old.cost <= limit and (is_earlier or old.cost < cost):
            _fill(candidates.items[n_kept], old.cost, old.draw, old.cut, old.threshold, old.chance)
            n_kept += 1
    if is_needed and n_kept < MAX_CANDIDATES:
        _fill(candidates.items[n_kept], cost, draw, cut, threshold, chance)
        n_kept += 1
    candidates.count = n_kept
    rounding = node.cost * TIE_TOLERANCE / 2 if grower.criterion.costs_cancel else 0.0
    if cost <= rounding:
        # Nothing costs less than nothing, so no later feature needs to be searched.
        node.last_tie_order = min(node.last_tie_order, tie_order[draw])


@inline
def _fill(
    candidate: Candidate, cost: float, draw: int, cut: int, threshold: float, chance: float
) -> None:
    candidate.cost, candidate.draw, candidate.cut = cost, draw, cut
    candidate.threshold, candidate.chance = threshold, chance


@inline
def winner(grower: Grower) -> Candidate:
    """Return the earliest candidate. Each has been kept for costing less than all before it."""
    items, earliest = grower.candidates.items, 0
    for other in range(1, grower.candidates.count):
        if items[other].cost > items[earliest].cost:
            earliest = other
    return items[earliest]
