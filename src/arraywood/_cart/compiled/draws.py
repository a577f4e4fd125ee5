"""Which features a node searches, by the rules of `draws`."""

from arraywood._cart.compiled.arithmetic import random_bits, uniform
from arraywood._cart.compiled.grower import EVERY_FEATURE, Grower
from arraywood._cart.compiled.state import ABOVE_ALL_KEYS
from arraywood._cart.draws import REDRAW
from arraywood._jit.intrinsics import inline, shift_right
from arraywood._jit.structs import Buffer


def draw_features(grower: Grower) -> int:
    """Fill `Draws.feature` and `Draws.tie_order`, and return the number of draws."""
    settings, draws, seed = grower.settings, grower.draws, grower.node.seed
    if settings.max_features < settings.n_features or (
        settings.draws_for_node and not settings.draws_by_sorting
    ):
        if settings.draws_for_tree:
            seed = grower.root_seed()
        if settings.draws_by_sorting:
            _draw_by_sorting(grower, seed)
        else:
            _draw_one_by_one(grower, seed)
        for draw in range(settings.max_features if settings.draws_for_tree else 0):
            draws.tie_order[draw] = draws.feature[draw]
        return settings.max_features
    if grower.splitter.lists_features:
        return EVERY_FEATURE
    for draw in range(len(draws.not_constant)):
        draws.feature[draw] = draws.not_constant[draw]
        draws.tie_order[draw] = tie_order_among_all(grower, draws.feature[draw])
    return len(draws.not_constant)


@inline
def tie_order_among_all(grower: Grower, feature: int) -> int:
    """Return a feature's tie order in a node that searches every feature."""
    return _random_key(grower.node.seed, feature) if grower.settings.draws_for_node else feature


def redraw(grower: Grower) -> int:
    """Draw one feature among those that vary; or failing that, list the guarded ones."""
    draws = grower.draws
    n_unguarded = n_guarded = 0
    for index in range(grower.splitter.list_varying(grower)):
        feature = draws.varying[index]
        draws.varying[n_unguarded] = draws.feature[n_guarded] = feature
        n_unguarded += not grower.levels.is_guarded[feature]
        n_guarded += grower.levels.is_guarded[feature]
    n_draws = n_guarded
    if n_unguarded:
        pick = int(uniform(grower.node.seed, REDRAW) * n_unguarded)
        if grower.splitter.lists_features:
            draws.feature[0] = _nth_smallest(draws.varying, n_unguarded, pick)
        else:
            draws.feature[0] = draws.varying[pick]
        n_draws = 1
    for draw in range(n_draws):
        draws.tie_order[draw] = draw
    return n_draws


@inline
def _random_key(seed: int, feature: int) -> int:
    return shift_right(random_bits(seed, feature + 1), 1)


def _draw_by_sorting(grower: Grower, seed: int) -> None:
    """Give every feature a random key, and keep those with the lowest."""
    draws, n_features = grower.draws, grower.settings.n_features
    for feature in range(n_features):
        draws.tie_order[feature] = _random_key(seed, feature)
    last_key = _nth_smallest(draws.tie_order, n_features, grower.settings.max_features - 1)
    draw = 0
    for feature in range(n_features):
        key = draws.tie_order[feature]
        draws.feature[draw], draws.tie_order[draw] = feature, key
        draw += key <= last_key


def _draw_one_by_one(grower: Grower, seed: int) -> None:
    """Draw places among the features that are left, then turn each place into a feature."""
    draws, n_draws = grower.draws, grower.settings.max_features
    for draw in range(n_draws):
        draws.feature[draw] = int(uniform(seed, draw + 1) * (grower.settings.n_features - draw))
        draws.tie_order[draw] = draw
    for removed in range(n_draws - 2, -1, -1):
        place = draws.feature[removed]
        for later in range(removed + 1, n_draws):
            draws.feature[later] += draws.feature[later] >= place


def _nth_smallest(numbers: Buffer[int], size: int, n: int) -> int:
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
    smallest = ABOVE_ALL_KEYS
    for index in range(size):
        smallest = min(smallest, numbers[index] if numbers[index] >= bound else ABOVE_ALL_KEYS)
    return smallest
