"""Which features a node searches."""

import numpy as np

from arraywood._cart.compiled.columns import list_varying
from arraywood._cart.compiled.draws import draw_features, nth_smallest, sorting_key, uniform
from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.sparse import EVERY_FEATURE
from arraywood._cart.compiled.state import Grower
from arraywood._cart.compiled.subsets import is_guarded_feature
from arraywood._cart.rules.draws import RESCUE


@kernel
def begin_search(grower: Grower, root_seed: int) -> int:
    """Fill `work.feature` and `work.turn`, and return the number of features."""
    fit, node, work = grower.fit, grower.node, grower.work
    node.n_offers = 0
    node.can_divide = False
    node.settled_turn = 2**63 - 1
    # Any allowed cut gains at least nothing.
    node.best_gain, node.lowest_cost = 0.0, np.inf
    if fit.max_features < fit.n_features or (fit.draws_for_node and not fit.draws_by_sorting):
        draw_features(fit, root_seed if fit.draws_for_tree else node.seed, work)
        for slot in range(fit.max_features if fit.draws_for_tree else 0):
            work.turn[slot] = work.feature[slot]
        return fit.max_features
    if fit.n_stored:
        return EVERY_FEATURE
    for slot in range(fit.n_varying):
        feature = work.feature[slot] = grower.shape.varying[slot]
        work.turn[slot] = sorting_key(node.seed, feature) if fit.draws_for_node else feature
    return fit.n_varying


@kernel
def rescue(grower: Grower) -> int:
    """Draw one feature among those that vary; or failing that, list the guarded ones."""
    work = grower.work
    n_varying = list_varying(grower)
    n_plain = 0
    n_guarded = 0
    for index in range(n_varying):
        feature = work.turn[index]
        is_guarded = is_guarded_feature(grower.levels, feature)
        work.turn[n_plain] = work.feature[n_guarded] = feature
        n_plain = n_plain + (not is_guarded)
        n_guarded = n_guarded + is_guarded
    n_drawn = n_guarded
    if n_plain:
        pick = int(uniform(grower.node.seed, RESCUE) * n_plain)
        work.feature[0] = nth_smallest(work.turn, n_plain, pick)
        n_drawn = 1
    for slot in range(n_drawn):
        work.turn[slot] = slot
    return n_drawn
