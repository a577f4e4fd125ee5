"""One drawn cut between a feature's extremes; see `vectorised.random_cuts`."""

from typing import Any

from arraywood._cart.compiled.draws import random_bits, uniform
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.offers import SECOND_FAMILY, is_allowed, offer
from arraywood._cart.compiled.state import Offers, Record, Shape, Work
from arraywood._cart.compiled.target import add_sample, exact_cost
from arraywood._cart.rules.draws import CUT, CUT_MISSING_SIDE, CUT_PLACE


@small_kernel
def cut_seed(node: Record, feature: int) -> int:
    """See `rules.draws.cut_seeds`."""
    return random_bits(random_bits(node.seed, CUT), feature)


@kernel
def offer_random_cut(
    fit: Record,
    node: Record,
    shape: Shape,
    target: Any,
    work: Work,
    offers: Offers,
    slot: int,
    lowest: int,
    highest: int,
) -> None:
    """Offer a cut of the ranks in `work.rank`, which run from `lowest` to `highest`."""
    feature, rank, size = work.feature[slot], work.rank, node.size
    missing_rank, first_value = shape.missing_rank[feature], shape.offsets[feature]
    has_missing = highest == missing_rank
    if has_missing:
        highest = lowest
        for i in range(size):
            highest = max(highest, rank[i] if rank[i] != missing_rank else lowest)
    seed = cut_seed(node, feature)
    low, high = shape.values[first_value + lowest], shape.values[first_value + highest]
    share = uniform(seed, CUT_PLACE)
    threshold = low * (1 - share) + high * share
    threshold = threshold if low <= threshold < high else low
    missing_left = has_missing and low < high and uniform(seed, CUT_MISSING_SIDE) < 0.5

    # Find a rank that parts the samples as the threshold does: among the samples' own ranks if
    # they are few, or else by halving the range.
    cut, n_ranks = lowest, highest - lowest
    if size < 24:
        for i in range(size):
            cut = max(cut, rank[i] if shape.values[first_value + rank[i]] <= threshold else cut)
    else:
        while n_ranks > 1:
            half = n_ranks >> 1
            cut += half * (shape.values[first_value + cut + half] <= threshold)
            n_ranks -= half

    for k in range(node.width):
        work.left[k] = 0
    n_left, moved_rank = 0, missing_rank if missing_left else -1
    for i in range(size):
        goes_left = (rank[i] <= cut) | (rank[i] == moved_rank)
        add_sample(target, work.left, 0, i, goes_left)
        n_left += goes_left
    if is_allowed(fit, node, target, work, n_left):
        cost, place = exact_cost(target, fit, node, work), missing_left * SECOND_FAMILY + cut
        offer(node, offers, cost, work.turn[slot], feature, place, threshold, fit.criterion)
