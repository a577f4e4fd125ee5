"""The draws of `rules.draws`, for one node."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.state import Record, Work
from arraywood._cart.rules.draws import CUT, CUT_PLACE, FIRST_MIX, SECOND_MIX, STRIDE


@small_kernel
def random_bits(seed: int, counter: int) -> int:
    """Return output number `counter` of the SplitMix64 generator with this seed, as an int64."""
    bits = np.uint64(seed) + np.uint64(counter) * STRIDE
    bits = (bits ^ (bits >> np.uint64(30))) * FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * SECOND_MIX
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@small_kernel
def uniform(seed: int, counter: int) -> float:
    """Return a float in [0, 1)."""
    return ((random_bits(seed, counter) >> 11) & (2**53 - 1)) * 2.0**-53


@small_kernel
def sorting_key(seed: int, feature: int) -> int:
    """Return a feature's turn in a draw by sorting: a random number of 63 bits."""
    return (random_bits(seed, feature + 1) >> 1) & (2**63 - 1)


@kernel
def draw_features(fit: Record, seed: int, work: Work) -> None:
    """Write `max_features` features to `work.feature`, and their order to `work.turn`."""
    feature, turn, n_features, n_drawn = work.feature, work.turn, fit.n_features, fit.max_features
    if fit.draws_by_sorting:
        for each in range(n_features):
            turn[each] = sorting_key(seed, each)
        last_turn = nth_smallest(turn, n_features, n_drawn - 1)
        slot = 0
        for each in range(n_features):
            feature[slot], turn[slot] = each, turn[each]
            slot += turn[each] <= last_turn
        return
    for slot in range(n_drawn):
        feature[slot] = int(uniform(seed, slot + 1) * (n_features - slot))
        turn[slot] = slot
    for removed in range(n_drawn - 2, -1, -1):
        place = feature[removed]
        for later in range(removed + 1, n_drawn):
            feature[later] += feature[later] >= place


@kernel
def nth_smallest(numbers: Array, size: int, n: int) -> int:
    """Return the number that has n smaller ones among distinct numbers that are not negative.

    Its bits are decided from the highest down, until a bound has exactly n numbers below it.
    """
    bound, n_below, bit = 0, 0, 1 << 62
    while n_below != n and bit:
        count = 0
        for index in range(size):
            count += numbers[index] < bound + bit
        if count <= n:
            bound, n_below = bound + bit, count
        bit >>= 1
    smallest = 2**63 - 1
    for index in range(size):
        smallest = min(smallest, numbers[index] if numbers[index] >= bound else smallest)
    return smallest


@small_kernel
def cut_seed(node: Record, feature: int) -> int:
    """See `rules.draws.cut_seeds`."""
    return random_bits(random_bits(node.seed, CUT), feature)


@small_kernel
def random_threshold(seed: int, low: float, high: float) -> float:
    """See `rules.thresholds.random_thresholds`."""
    share = uniform(seed, CUT_PLACE)
    threshold = low * (1 - share) + high * share
    return threshold if low <= threshold < high else low
