"""Searching a small node without sorting it, for Gini, squared error and Poisson.

Each sample's rank is a cut, and the samples whose ranks are no higher are its left side. Comparing
all pairs finds those sides for 16 cuts at a time, with no branch to mispredict. With ranks 7 2 5
and weights 1 2 4, the three cuts have weights of 7, 2 and 6 on their left.

Gains are estimated from the residual sum on the left, as `histogram.residuals_to_gains` explains,
in float32.
"""

from arraywood._cart.compiled.candidates import try_cut
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.histogram import Estimate
from arraywood._cart.compiled.monotonic import direction_of, trusts_estimates
from arraywood._cart.compiled.state import ABOVE_ALL_RANKS, MAX_PAIRED_COLUMNS, Node, Pairs
from arraywood._jit.intrinsics import (
    Mask,
    Vector,
    float32s,
    inline,
    int32s,
    load,
    max_lane,
    maximum,
    min_lane,
    minimum,
    store,
    where,
)
from arraywood._jit.structs import Buffer

#: A few times the rounding of one float32 operation.
_ROUNDING = 2.0**-21
#: Estimates that may be off by more than this share of the node's cost rule out too little.
_MAX_ERROR = 0.05


def begin_pairs(grower: Grower, pairs: Pairs) -> bool:
    """Prepare a node for this search, if it suits it."""
    node = grower.node
    # The right side's weight comes by subtraction, so the lightest side has the largest error.
    error = _ROUNDING * (node.size + 8) * node.weight / node.lightest
    if not grower.criterion.compares_pairs or node.min_weight > 0 or error > _MAX_ERROR:
        return False
    pairs.n_columns = (grower.criterion.n_paired_columns(node) + 3) & ~3
    if pairs.n_columns * ((node.size + 15) >> 4) > MAX_PAIRED_COLUMNS:
        return False
    for i in range(node.size):
        pairs.share[i] = grower.samples.weight[i] * (1 / node.weight)
    grower.criterion.prepare_pairs(grower, pairs)
    node.margin += error * pairs.gain_unit * pairs.most_gain
    return True


@inline
def estimate_by_pairs(
    grower: Grower, pairs: Pairs, draw: int, rank: Buffer[int], estimate: Estimate
) -> None:
    """Keep the gain of the cut at each sample's rank, and the highest in the estimate."""
    node, min_rows, highest = grower.node, grower.settings.min_samples_leaf, estimate.highest
    has_missing = highest == grower.draws.missing_rank[grower.draws.feature[draw]]
    direction, best = direction_of(grower, draw), float32s(-1.0)
    for missing_left in range(1 + has_missing):
        gain = _gains_of(node, pairs, draw, missing_left)
        if missing_left:
            highest = _put_missing_first(node, pairs, rank, highest)
        order = pairs.missing_first if missing_left else rank
        for first in range(0, node.size, 16):
            cuts = load(order, first)
            left, residual, gains = grower.criterion.pair_gains(node, pairs, order, cuts)
            is_allowed = (cuts >= 0) & (cuts < highest)
            if min_rows > 1:
                n_left = int32s(0)
                for i in range(node.size):
                    n_left = where(cuts >= order[i], n_left + 1, n_left)
                is_allowed = is_allowed & (n_left >= min_rows) & (n_left <= node.size - min_rows)
            if direction:
                is_allowed = is_allowed & _may_keep_direction(
                    node, pairs, direction, left, residual
                )
            gains = where(is_allowed, gains, -1.0)
            store(gain, first, gains)
            best = maximum(gains, best)
    estimate.gain_bound = max_lane(best) * pairs.gain_unit
    estimate.n_missing = has_missing
    if trusts_estimates(grower, draw):
        node.best_gain = max(node.best_gain, estimate.gain_bound)
    elif estimate.gain_bound > node.best_gain + node.margin:
        try_pairs(grower, pairs, draw, rank, estimate, max_lane(best))


@inline
def _may_keep_direction(
    node: Node, pairs: Pairs, direction: int, left: Vector[float], residual: Vector[float]
) -> Mask:
    """Flag the cuts that a monotonic constraint allows, or that only rounding may rule out."""
    low = (node.low_bound - pairs.mean) / pairs.value_unit
    high = (node.high_bound - pairs.mean) / pairs.value_unit
    error, right = _ROUNDING * (node.size + 8), float32s(1.0) - left
    is_above = minimum(residual - left * low, right * -low - residual) >= -error * (1 + abs(low))
    is_below = minimum(left * high - residual, right * high + residual) >= -error * (1 + abs(high))
    return is_above & is_below & (residual * direction <= error)


@inline
def add_up_pairs(
    node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
) -> tuple[Vector[float], Vector[float]]:
    """For 16 cuts, return the left side's share of the weight, and its residual sum."""
    left = residual = float32s(0.0)
    for i in range(node.size):
        goes_left = cuts >= rank[i]
        left = where(goes_left, left + pairs.share[i], left)
        residual = where(goes_left, residual + pairs.residual[i], residual)
    return left, residual


@inline
def gains_of_columns(
    node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
) -> tuple[Vector[float], Vector[float], Vector[float]]:
    """Do `Criterion.pair_gains` for several outputs: the gains of all columns add up."""
    left, squares = add_up_pairs(node, pairs, rank, cuts)[0], float32s(0.0)
    for column in range(0, pairs.n_columns, 4):
        a = b = c = d = float32s(0.0)
        for i in range(node.size):
            goes_left, own = cuts >= rank[i], pairs.residuals[i * pairs.n_columns + column :]
            a, b = where(goes_left, a + own[0], a), where(goes_left, b + own[1], b)
            c, d = where(goes_left, c + own[2], c), where(goes_left, d + own[3], d)
        squares += (a * a + b * b) + (c * c + d * d)
    return left, float32s(0.0), squares / (left - left * left)


def try_pairs(
    grower: Grower, pairs: Pairs, draw: int, rank: Buffer[int], estimate: Estimate, least: float
) -> None:
    """Score the cuts of one feature whose estimates are at least so many `Pairs.gain_unit`."""
    node = grower.node
    # Cuts that are not allowed have an estimate of -1.
    min_gain = max(least, -0.5)
    for missing_left in range(1 + estimate.n_missing):
        gain = _gains_of(node, pairs, draw, missing_left)
        cut = _next_cut(rank, gain, node.size, -1, min_gain)
        while cut < ABOVE_ALL_RANKS:
            try_cut(grower, draw, rank, cut, missing_left)
            cut = _next_cut(rank, gain, node.size, cut, min_gain)


@inline
def _gains_of(node: Node, pairs: Pairs, draw: int, missing_left: int) -> Buffer[float]:
    return pairs.gain[(2 * draw + missing_left) * ((node.size + 15) & ~15) :]


def _put_missing_first(node: Node, pairs: Pairs, rank: Buffer[int], missing_rank: int) -> int:
    """Fill `Pairs.missing_first`, and return its highest rank."""
    highest = int32s(-1)
    for first in range(0, node.size, 16):
        ranks = where(load(rank, first) < missing_rank, load(rank, first), -1)
        store(pairs.missing_first, first, ranks)
        highest = where(ranks > highest, ranks, highest)
    return max_lane(highest)


@inline
def _next_cut(
    rank: Buffer[int], gain: Buffer[float], size: int, last_cut: int, min_gain: float
) -> int:
    """Return the lowest rank above `last_cut` whose cut gains at least so much."""
    lowest = int32s(ABOVE_ALL_RANKS)
    for first in range(0, size, 16):
        cuts = load(rank, first)
        is_lower = (load(gain, first) >= min_gain) & (cuts > last_cut) & (cuts < lowest)
        lowest = where(is_lower, cuts, lowest)
    return min_lane(lowest)
