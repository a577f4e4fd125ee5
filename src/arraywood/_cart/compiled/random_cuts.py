"""One drawn cut between a feature's extremes; see `vectorised.random_cuts`."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.draws import random_bits, uniform
from arraywood._cart.compiled.jit import kernel, rough_kernel, small_kernel
from arraywood._cart.compiled.primitives import either, tail
from arraywood._cart.compiled.scan import offer_cut
from arraywood._cart.compiled.state import ROW_SHIFT, Offers, Record, Shape, Work
from arraywood._cart.rules.draws import CUT, CUT_MISSING_SIDE, CUT_PLACE

_LARGEST = float(np.finfo(np.float64).max)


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
    rank: Array,
    has_missing: bool,
) -> None:
    """Offer a cut of the samples, which have these ranks in the feature drawn at `slot`."""
    feature, size, value = np.int64(work.feature[slot]), node.size, work.gain
    if fit.has_values_by_row:
        values, samples, n_features = (
            tail(shape.values, feature),
            tail(work.samples, node.start),
            fit.n_features,
        )
        for i in range(size):
            value[i] = values[(samples[i] >> ROW_SHIFT) * n_features]
    else:
        values = tail(shape.values, shape.offsets[feature])
        for i in range(size):
            value[i] = values[rank[i]]
    low, high = _extremes(value, rank, size, shape.missing_rank[feature])

    seed = cut_seed(node, feature)
    share = uniform(seed, CUT_PLACE)
    threshold = low * (1 - share) + high * share
    threshold = threshold if low <= threshold < high else low
    cut = np.int32(0)
    for i in range(size):
        cut = max(cut, rank[i] if value[i] <= threshold else np.int32(0))
    missing_left = has_missing and low < high and uniform(seed, CUT_MISSING_SIDE) < 0.5
    moved_rank = shape.missing_rank[feature] if missing_left else -1
    offer_cut(fit, node, target, work, offers, slot, rank, np.int64(cut), moved_rank, threshold)


@rough_kernel
def _extremes(value: Array, rank: Array, size: int, missing_rank: int) -> tuple[float, float]:
    """Return the lowest and the highest value. Comparing them in any order is exact."""
    low, high = _LARGEST, -_LARGEST
    for i in range(size):
        low = min(low, either(rank[i] != missing_rank, value[i], _LARGEST))
        high = max(high, either(rank[i] != missing_rank, value[i], -_LARGEST))
    return low, high
