"""Ruling out most of a feature's cuts without sorting.

The samples are counted in bins of ranks. That gives the gain of the cut after each bin, and an
upper bound on the gain of any cut inside it. Only the bins whose bound reaches the best gain of any
feature need sorting. The idea is that of CLOUDS (Alsabti, Ranka and Singh, 1998).
"""

from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.monotonic import keeps_direction, trusts_estimates
from arraywood._cart.compiled.state import RANK_SHIFT, Histogram, Node
from arraywood._cart.compiled.thresholds import scan_window
from arraywood._jit.intrinsics import (
    count_bits,
    fastmath,
    inline,
    load,
    lowest_bit,
    mask_bits,
    select,
    sqrt,
)
from arraywood._jit.structs import Buffer, Struct

NO_GAIN = -1e300


class Estimate(Struct):
    """What the first pass over a drawn feature has found."""

    #: No cut gains more than this, give or take `Node.margin`.
    gain_bound: float
    #: The node's lowest and highest rank, and its missing values.
    lowest: int
    highest: int
    n_missing: int
    #: The window in which the bound could be met: the ranks after one and up to the other.
    rank_below: int
    last_rank: int


def estimate_by_bins(
    grower: Grower, bins: Histogram, draw: int, rank: Buffer[int], estimate: Estimate
) -> None:
    """Fill the histogram for a drawn feature, and keep its highest bound in the estimate."""
    settings, size = grower.settings, grower.node.size
    lowest, highest, n_missing = estimate.lowest, estimate.highest, 0
    missing_rank = grower.draws.missing_rank[grower.draws.feature[draw]]
    if highest == missing_rank:
        highest = lowest
        for i in range(size):
            n_missing += rank[i] == missing_rank
            highest = max(highest, rank[i] if rank[i] != missing_rank else lowest)
    shift = 0
    sums_per_output = max(grower.node.n_sums / grower.criterion.n_outputs, 2.0)
    n_wanted = min(bins.max_bins, 1 + int(bins.bins_per_root * sqrt(size * 2 / sums_per_output)))
    while (highest - lowest) >> shift >= n_wanted:
        shift += 1
    # The lowest rank gets a bin of its own, since in many columns it is most of the rows.
    bins.base, bins.shift, bins.last_rank = lowest - (1 << shift) + 1, shift, highest
    bins.n_bins = ((highest - bins.base) >> shift) + 1
    if n_missing:
        after_all = bins.base + (bins.n_bins << shift)
        for i in range(size):
            bins.binned_rank[i] = after_all if rank[i] == missing_rank else rank[i]
        rank = bins.binned_rank
    grower.criterion.fill_histogram(grower, bins, rank)
    if settings.min_samples_leaf > 1:
        _count_rows(bins, rank, size)

    estimate.gain_bound, estimate.n_missing = NO_GAIN, n_missing
    for missing_left in range(1 + (n_missing > 0)):
        grower.criterion.bound_bins(grower.node, bins, missing_left)
        first_cut, last_cut = 1, bins.n_bins
        if settings.restricts_cuts:
            first_cut, last_cut = _allowed_cuts(grower, bins, missing_left, n_missing)
        after, bound = _bound_allowed_cuts(bins, missing_left, first_cut, last_cut)
        estimate.gain_bound = max(estimate.gain_bound, bound)
        if after > grower.node.best_gain and not trusts_estimates(grower, draw):
            after = _exact_gain(grower, bins, draw, missing_left, first_cut, last_cut)
        grower.node.best_gain = max(grower.node.best_gain, after)


def _exact_gain(
    grower: Grower, bins: Histogram, draw: int, missing_left: int, first_cut: int, last_cut: int
) -> float:
    """Return the gain of the cut between bins that has the highest estimate, if it is allowed."""
    criterion, best = grower.criterion, first_cut
    for cut in range(first_cut, last_cut + 1):
        best = select(bins.gain_after[cut - 1] > bins.gain_after[best - 1], cut, best)
    for k in range(grower.node.n_sums):
        missing = criterion.total[k] - bins.sum_before(bins.n_bins, k)
        criterion.left[k] = bins.sum_before(best, k) + missing_left * missing
    if criterion.weight_of(grower.node, criterion.left) == grower.node.weight:
        return NO_GAIN
    is_allowed = keeps_direction(grower, draw)
    return grower.node.cost - criterion.split_cost(grower) if is_allowed else NO_GAIN


def keep_window(grower: Grower, bins: Histogram, estimate: Estimate, sums: Buffer[int]) -> None:
    """Keep the window from the first bin that could win to the last. There must be such a bin.

    `sums` gets the sums below the window, and then those of the missing values.
    """
    node, n_bins = grower.node, bins.n_bins
    first, last = 0, n_bins - 1
    while bins.gain_bound[first] < node.min_gain():
        first += 1
    while bins.gain_bound[last] < node.min_gain():
        last -= 1
    # A bin of one rank has no cuts inside, and goes below the window.
    first += bins.shift == 0 or first == 0
    estimate.rank_below = min(bins.base + (first << bins.shift) - 1, bins.last_rank)
    estimate.last_rank = min(bins.base + ((last + 1) << bins.shift) - 1, bins.last_rank)
    for k in range(node.n_sums):
        sums[k] = bins.sum_before(first, k)
        sums[node.n_sums + k] = grower.criterion.total[k] - bins.sum_before(n_bins, k)


def scan_kept_window(
    grower: Grower, draw: int, rank: Buffer[int], estimate: Estimate, sums: Buffer[int]
) -> None:
    """List the samples in the window that `keep_window` has kept, and scan them."""
    node, rank_below = grower.node, estimate.rank_below
    for k in range(node.n_sums):
        grower.scan.below[k], grower.scan.missing[k] = sums[k], sums[node.n_sums + k]
    n_keys = n_below = 0
    for first in range(0, node.size, 16):
        ranks = load(rank, first)
        in_node = (1 << min(node.size - first, 16)) - 1
        n_below += count_bits(mask_bits(ranks <= rank_below) & in_node)
        inside = mask_bits((ranks > rank_below) & (ranks <= estimate.last_rank)) & in_node
        while inside:
            i = first + lowest_bit(inside)
            inside &= inside - 1
            grower.sorter.keys[n_keys] = rank[i] << RANK_SHIFT | i
            n_keys += 1
    scan_window(grower, draw, n_keys, rank_below, n_below, estimate.n_missing)


@fastmath
def residuals_to_gains(node: Node, bins: Histogram, weight_moved: int) -> None:
    """Turn the squared residual sums in `gain_after` and `gain_inside` into gains.

    Under squared error, and so under Gini, a cut whose left side has the residual sum r gains
    ``r**2 * weight / (left weight * right weight)``. Inside a bin, r is furthest from zero if all
    rows that push it one way come first, and the divisor is least at one of the ends. Say r is 10
    after a bin whose rows added 2 and took away 1: inside, it is between 8 and 11.
    """
    weight, total, lightest = bins.weight, node.weight, node.lightest
    for b in range(bins.n_bins):
        left = weight[b + 1] + weight_moved
        bins.gain_after[b] *= total / (float(left) * max(total - left, lightest))
    for b in range(bins.n_bins if bins.shift else 0):
        least_left = min(weight[b] + weight_moved + lightest, total - lightest)
        least_right = max(total - weight[b + 1] - weight_moved, lightest)
        divisor = min(
            float(least_left) * (total - least_left), float(least_right) * (total - least_right)
        )
        bins.gain_inside[b] *= total / divisor


@inline
def _count_rows(bins: Histogram, rank: Buffer[int], size: int) -> None:
    """Fill in the number of rows before each bin."""
    for b in range(bins.n_bins + 2):
        bins.rows[b] = 0
    for i in range(size):
        bins.rows[((rank[i] - bins.base) >> bins.shift) + 1] += 1
    for b in range(bins.n_bins):
        bins.rows[b + 1] += bins.rows[b]


@inline
def _allowed_cuts(
    grower: Grower, bins: Histogram, missing_left: int, n_missing: int
) -> tuple[int, int]:
    """Return the first bin with enough before it, and the last with enough from it on."""
    node, min_rows = grower.node, grower.settings.min_samples_leaf
    first, last = 1, 0
    for cut in range(1, bins.n_bins + 1):
        weight = bins.weight[cut] + missing_left * (node.weight - bins.weight[bins.n_bins])
        has_left = weight >= node.min_weight
        has_right = node.weight - weight >= node.min_weight
        if min_rows > 1:
            n_left = bins.rows[cut] + missing_left * n_missing
            has_left &= n_left >= min_rows
            has_right &= node.size - n_left >= min_rows
        first, last = first + (not has_left), last + has_right
    return first, last


@fastmath
def _bound_allowed_cuts(
    bins: Histogram, missing_left: int, first_cut: int, last_cut: int
) -> tuple[float, float]:
    """Find the most that a cut in or just after each bin can gain.

    The cuts before the bins from `first_cut` to `last_cut` are allowed. Return the highest gain of
    those, and the highest bound.
    """
    has_insides = bins.shift > 0
    reached = highest = NO_GAIN
    for b in range(bins.n_bins):
        is_past_first = b + 1 >= first_cut
        after = bins.gain_after[b] if is_past_first & (b < last_cut) else NO_GAIN
        is_open = has_insides & (b > 0) & is_past_first & (b <= last_cut)
        best = max(bins.gain_inside[b], after) if is_open else after
        best = best if bins.weight[b + 1] > bins.weight[b] else NO_GAIN
        bins.gain_bound[b] = max(best, bins.gain_bound[b]) if missing_left else best
        reached, highest = max(reached, after), max(highest, best)
    return reached, highest
