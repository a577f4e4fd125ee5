"""Grow a batch of trees, a node at a time: take it from the queue, add it up, search, and part."""

from concurrent.futures import CancelledError
from functools import partial
from math import inf
from typing import Any

import numpy as np

from arraywood._cart.compiled import state, tuning
from arraywood._cart.compiled.arithmetic import exponent_for, ldexp, random_bits, two_factors
from arraywood._cart.compiled.candidates import MISSING_LEFT, winner
from arraywood._cart.compiled.classes import Entropy, Gini
from arraywood._cart.compiled.draws import draw_features, redraw
from arraywood._cart.compiled.grower import Criterion, Grower
from arraywood._cart.compiled.medians import AbsoluteError
from arraywood._cart.compiled.monotonic import hand_down_bounds, read_bounds
from arraywood._cart.compiled.numbers import Poisson, SquaredError
from arraywood._cart.compiled.output import collect, empty_output, make_room
from arraywood._cart.compiled.random_cuts import RandomSplitter
from arraywood._cart.compiled.search import BestSplitter
from arraywood._cart.compiled.several_classes import SeveralEntropies, SeveralGinis
from arraywood._cart.compiled.several_numbers import (
    SeveralPoissons,
    SeveralSquaredErrors,
)
from arraywood._cart.compiled.sparse import SparseSplitter
from arraywood._cart.compiled.state import (
    ABOVE_ALL_KEYS,
    CLASS_SHIFT,
    LOW_16,
    ROW_SHIFT,
    Candidate,
    GrownNode,
    Output,
)
from arraywood._cart.criteria import Target
from arraywood._cart.draws import LEFT_CHILD, RIGHT_CHILD, draws_by_sorting
from arraywood._cart.ranks import RankedColumns, SparseRanks
from arraywood._cart.rules import TIE_TOLERANCE, Cuts, Rules
from arraywood._cart.trees import Trees
from arraywood._jit.intrinsics import (
    first_lanes,
    inline,
    int64s,
    is_raised,
    load,
    rint,
    store,
    sum_lanes,
    where,
)
from arraywood._jit.kernel import Kernel
from arraywood._utils.arrays import Array
from arraywood._utils.threads import in_threads

#: For each name: the criterion for one output, and that for several.
_CRITERIA: dict[str, tuple[type[Criterion], type[Criterion]]] = {
    "gini": (Gini, SeveralGinis),
    "entropy": (Entropy, SeveralEntropies),
    "squared_error": (SquaredError, SeveralSquaredErrors),
    "poisson": (Poisson, SeveralPoissons),
    "absolute_error": (AbsoluteError, AbsoluteError),
}
_SPLITTERS: dict[Cuts, Any] = {
    Cuts.BEST: BestSplitter,
    Cuts.RANDOM: RandomSplitter,
    Cuts.SPARSE: SparseSplitter,
}


def grow(
    columns: RankedColumns,
    target: Target,
    weights: Array,
    seeds: Array,
    rules: Rules,
    stop: Array | None,
    spare: list[Grower] | None,
) -> Trees:
    """Grow one unpruned tree for each seed, or raise CancelledError once (1,) `stop` is set.

    `spare` holds the growers that earlier batches of the same fit have left, and gets this one's.
    Building a grower holds the interpreter lock, which would keep many threads waiting.
    """
    cuts = rules.cuts(is_sparse=isinstance(columns, SparseRanks))
    grower = _take_one(spare or []) or _new_grower(columns, target, weights, rules, cuts)
    _begin_batch(grower, weights, seeds, rules)
    output, kernel = grower.output, kernel_for(target.criterion, len(target.y) > 1, cuts)
    # Python notices Ctrl-C between two calls, but a large node alone can take seconds.
    is_long = stop is None and target.y.size * rules.max_features > tuning.LARGE_NODE
    grower.stop = stop = np.zeros(1, bool) if stop is None else stop
    if is_long:
        list(in_threads(partial(_run, kernel), [grower], 1, stop))
    else:
        _run(kernel, grower)
    if spare is None:
        del grower  # Its memory can then hold the trees.
    trees = collect(output, columns, target, weights, rules)
    if spare is not None:
        spare.append(grower)
    return trees


def _take_one(spare: list[Grower]) -> Grower | None:
    try:
        return spare.pop()
    except IndexError:  # There is none yet, or other threads have them.
        return None


def _begin_batch(grower: Grower, weights: Array, seeds: Array, rules: Rules) -> None:
    """Set a grower before the first of the trees with these (trees, rows) weights."""
    output, samples = grower.output, grower.samples
    grower.seeds, grower.node.tree = seeds.astype(np.int64), -1
    output.n_nodes = output.n_values = output.n_level_keys = 0
    make_room(output, len(seeds))
    grower.settings.n_trees = output.n_nodes = len(seeds)
    if samples.are_whole:
        samples.whole_row_weight = weights
    else:
        samples.row_weight = weights
    if rules.hidden_rows is not None:
        grower.levels.hidden_rows = rules.hidden_rows


def _run(kernel: Kernel[Grower], grower: Grower) -> None:
    while grower.node.tree < grower.settings.n_trees:
        make_room(grower.output, 2)
        kernel(grower)
        if grower.stop[0]:
            raise CancelledError


def _sizes(
    columns: RankedColumns, target: Target, rules: Rules, criterion: type[Criterion]
) -> state.Sizes:
    n_samples = min(columns.n_rows, rules.most_samples or columns.n_rows)
    n_sums = criterion.most_sums(target, n_samples)
    n_guarded = 0 if rules.guarded is None else int(np.count_nonzero(rules.guarded))
    n_draws = max(rules.max_features, n_guarded)
    return state.Sizes(
        rows=columns.n_rows,
        features=columns.n_features,
        stored=len(columns.by_row.rank) if isinstance(columns, SparseRanks) else 0,
        samples=n_samples,
        draws=n_draws,
        kept_ranks=min(tuning.KEPT_RANKS, (n_samples + 16) * n_draws),
        outputs=len(target.y),
        sums=n_sums,
        bins=tuning.MAX_BINS + 4,
        bin_sums=min(
            n_sums, tuning.MAX_HISTOGRAM_CLASSES * min(len(target.y), tuning.MAX_HISTOGRAM_OUTPUTS)
        ),
        levels=0 if rules.has_levels is None else columns.n_distinct[rules.has_levels].max() + 1,
    )


def _new_grower(
    columns: RankedColumns, target: Target, weights: Array, rules: Rules, cuts: Cuts
) -> Grower:
    """Return a grower for (trees, rows) weights like these."""
    criterion = _CRITERIA[target.criterion][len(target.y) > 1]
    sizes = _sizes(columns, target, rules, criterion)
    no_features = np.zeros(columns.n_features, bool)
    grower = Grower(
        settings=_settings(columns, target, rules),
        node=state.Node(),
        samples=state.Samples(are_whole=weights.dtype.kind == "i"),
        draws=state.Draws(
            missing_rank=columns.missing_rank,
            direction=(no_features if rules.monotonic is None else rules.monotonic).astype(
                np.int64
            ),
            not_constant=(columns.n_distinct > 1).nonzero()[0],
        ),
        criterion=criterion.of(target, weights),
        splitter=_SPLITTERS[cuts].of(columns, sizes),
        sorter=state.Sorter(few_keys=tuning.FEW_KEYS),
        scan=state.Scan(),
        candidates=state.Candidates(),
        levels=state.LevelWorkspace(
            is_categorical=no_features if rules.has_levels is None else rules.has_levels,
            is_guarded=no_features if rules.guarded is None else rules.guarded,
            hidden_rank=columns.n_distinct,
        ),
        queue=state.Queue(),
        output=empty_output(len(weights), target, rules, sizes),
    )
    return grower.allocate(sizes)


def _settings(columns: RankedColumns, target: Target, rules: Rules) -> state.Settings:
    with np.errstate(over="ignore"):
        min_gain = np.ldexp(rules.min_impurity_decrease, -target.gain_exponent)
    return state.Settings(
        n_rows=columns.n_rows,
        n_features=columns.n_features,
        max_features=rules.max_features,
        draws_for_node=rules.feature_draw == "node",
        draws_for_tree=rules.feature_draw == "tree",
        draws_by_sorting=draws_by_sorting(rules.max_features, columns.n_features),
        random_cuts=rules.random_cuts,
        restricts_cuts=rules.restricts_cuts,
        is_monotonic=rules.monotonic is not None,
        has_levels=rules.has_levels is not None,
        first_seen=rules.first_seen,
        max_depth=rules.deepest,
        min_samples_split=min(rules.min_samples_split, 2**31),
        min_samples_leaf=min(rules.min_samples_leaf, 2**30),
        min_weight_fraction_leaf=rules.min_weight_fraction_leaf,
        max_splits=(rules.max_leaf_nodes or 1) - 1,
        compares_gains=rules.min_impurity_decrease > 0 or rules.max_leaf_nodes is not None,
        min_gain=min_gain,
        gain_exponent=target.gain_exponent,
        cells_per_call=tuning.CELLS_PER_CALL,
        few_classes=tuning.FEW_CLASSES,
    )


def grow_nodes(grower: Grower) -> None:
    """Grow until all trees are done, the output is nearly full, or some time has passed.

    The next call goes on from there, unless `Grower.stop` has cut a search short.
    """
    settings, node, n_cells = grower.settings, grower.node, 0
    while n_cells < settings.cells_per_call and _has_room(grower.output):
        if not grower.queue.count:
            node.tree += 1
            if node.tree == settings.n_trees:
                return
            _begin_tree(grower)
        number, path_gain = _pop(grower)
        _grow_node(grower, number, path_gain)
        if is_raised(grower.stop):
            return
        n_cells += node.size * min(settings.max_features, 1024) + 64


def _grow_node(grower: Grower, number: int, path_gain: float) -> None:
    """Record a node's values; and if it splits, queue its children."""
    settings, node, output = grower.settings, grower.node, grower.output
    grown = output.nodes[number]
    grown.first_value = output.n_values
    is_impure = _sum_node(grower, grown)
    grown.n_values = output.n_values - grown.first_value
    if settings.is_monotonic:
        read_bounds(grower, number)
    may_split = grown.depth < settings.max_depth and node.size >= settings.min_samples_split
    if not (_is_within_leaf_limit(grower, number, path_gain) and is_impure and may_split):
        return

    _search(grower, grown.depth == 0)
    if not grower.candidates.count:
        return
    best = winner(grower)
    if settings.compares_gains:
        gain = grower.criterion.node_cost(grower) * (1 + TIE_TOLERANCE) - best.cost
        gain = ldexp(gain, -node.weight_exponent) / node.tree_weight
        gain = grower.criterion.in_shared_units(grower, gain)
        if max(gain, 0.0) < settings.min_gain:
            return
        path_gain = min(path_gain, gain)

    n_left = _partition(grower, grown, number, best)
    left = grown.left = output.n_nodes
    output.n_nodes += 2
    n_right, depth = node.size - n_left, grown.depth + 1
    _set_up(output.nodes[left], node.start, n_left, depth, random_bits(node.seed, LEFT_CHILD))
    right_seed = random_bits(node.seed, RIGHT_CHILD)
    _set_up(output.nodes[left + 1], node.start + n_left, n_right, depth, right_seed)
    if settings.is_monotonic:
        _bound_children(grower, number, left)
    _push(grower, left + 1, path_gain)
    _push(grower, left, path_gain)


def _sum_node(grower: Grower, grown: GrownNode) -> bool:
    """Make a node the current one, and append its values. Return whether it is impure."""
    node = grower.node
    node.start, node.size, node.seed = grown.start, grown.size, grown.seed
    _weigh_samples(grower)
    return grower.criterion.sum_node(grower)


def _bound_children(grower: Grower, parent: int, left: int) -> None:
    """Hand bounds down. Under a constraint, that takes the children's values before their turn."""
    output, n_values, total = grower.output, grower.output.n_values, 0.0
    direction = grower.draws.direction[output.nodes[parent].feature]
    for child in range(left, left + 2 if direction else left):
        _sum_node(grower, output.nodes[child])
        total, output.n_values = total + grower.criterion.first_value(grower), n_values
    hand_down_bounds(grower, parent, direction, total / 2)


def _search(grower: Grower, is_root: bool) -> None:
    """Find the node's candidates. If no drawn feature can divide it, draw one that can."""
    settings, node = grower.settings, grower.node
    if is_root:
        node.tree_weight = ldexp(float(node.weight), -node.weight_exponent)
    if settings.min_weight_fraction_leaf > 0:
        least = node.tree_weight * settings.min_weight_fraction_leaf * (1 - TIE_TOLERANCE)
        node.min_weight = ldexp(least, node.weight_exponent)
    grower.candidates.count, grower.candidates.lowest_cost = 0, inf
    # Any allowed cut gains at least nothing.
    node.best_gain, node.can_divide, node.last_tie_order = 0.0, False, ABOVE_ALL_KEYS
    may_redraw = settings.draws_for_node and settings.max_features < settings.n_features
    for is_redraw in range(1 + may_redraw):
        grower.splitter.search(grower, redraw(grower) if is_redraw else draw_features(grower))
        if node.can_divide:
            break


def _begin_tree(grower: Grower) -> None:
    """List the rows that have weight in the next tree, as the samples of its root."""
    samples, tree, n_rows = grower.samples, grower.node.tree, grower.settings.n_rows
    n_samples = heaviest = 0
    for row in range(n_rows):
        weight = samples.weight_at(tree * n_rows + row)
        whole = int(min(weight, float(LOW_16)))
        low_bits = grower.criterion.class_of(row) << CLASS_SHIFT | whole
        samples.packed[n_samples] = row << ROW_SHIFT | low_bits
        n_samples, heaviest = n_samples + (weight > 0), max(heaviest, whole)
    samples.hold_weights = samples.are_whole and heaviest < LOW_16
    grower.splitter.begin_tree(grower, n_samples)
    _set_up(grower.output.nodes[tree], 0, n_samples, 0, grower.root_seed())
    grower.queue.n_splits, grower.queue.min_path_gain = 0, -inf
    _push(grower, tree, inf)


@inline
def _set_up(grown: GrownNode, start: int, size: int, depth: int, seed: int) -> None:
    grown.start, grown.size, grown.depth, grown.seed, grown.left = start, size, depth, seed, 0


@inline
def _has_room(output: Output) -> bool:
    """Whether the output can take what one more node adds."""
    return (
        output.n_nodes + 2 <= len(output.nodes)
        and output.n_values + output.values_per_node <= len(output.value)
        and output.n_level_keys + output.keys_per_node <= len(output.level_keys)
    )


@inline
def _weigh_samples(grower: Grower) -> None:
    """Write the integer weight of each of the node's samples, and set the node's own."""
    node, samples = grower.node, grower.samples
    packed, weight, size = samples.packed[node.start :], samples.weight, node.size
    node.weight_exponent, node.lightest = 0, 1
    if samples.hold_weights:
        totals = int64s(0)
        for first in range(0, size, 8):
            weights = where(first_lanes(size - first), load(packed, first) & LOW_16, 0)
            store(weight, first, weights)
            totals = totals + weights
        node.weight = sum_lanes(totals)
        return
    first_cell, largest = node.tree * grower.settings.n_rows, 0.0
    for i in range(size):
        samples.given_weight[i] = samples.weight_at(first_cell + (packed[i] >> ROW_SHIFT))
        largest = max(largest, samples.given_weight[i])
    if not samples.are_whole:
        node.weight_exponent = exponent_for(largest, size)
    factor, other_factor = two_factors(node.weight_exponent)
    total, lightest = 0, ABOVE_ALL_KEYS
    for i in range(size):
        weight[i] = max(int(rint(samples.given_weight[i] * factor * other_factor)), 1)
        total, lightest = total + weight[i], min(lightest, weight[i])
    store(weight, size, 0)
    node.weight, node.lightest = total, lightest


def _partition(grower: Grower, grown: GrownNode, number: int, best: Candidate) -> int:
    """Record a candidate as the node's split, move its left samples first, and return how many."""
    samples, size = grower.samples, grower.node.size
    grown.feature, grown.missing_left = grower.draws.feature[best.draw], best.cut >= MISSING_LEFT
    grown.drawn, grown.chance = best.threshold, best.chance
    grower.splitter.mark_sides(grower, grown, number, best)

    packed, n_left = samples.packed[grower.node.start :], 0
    for i in range(size):
        # Both places get the sample and only one count moves, which spares a branch.
        packed[n_left] = samples.moving_right[i - n_left] = packed[i]
        n_left += samples.goes_left[i]
    for first in range(n_left, size, 8):
        moved = load(samples.moving_right, first - n_left)
        store(packed, first, where(first_lanes(size - first), moved, load(packed, first)))
    grower.splitter.note_partition(grower)
    if not grown.saw_missing:
        grown.missing_left = 2 * n_left > size
    return n_left


@inline
def _is_within_leaf_limit(grower: Grower, number: int, path_gain: float) -> bool:
    """Whether best-first growth could reach a node within ``max_leaf_nodes``.

    Nodes then come in order of their path gain, and each left child stands for its parent's split.
    """
    settings, queue = grower.settings, grower.queue
    if settings.max_splits and number >= settings.n_trees and (number - settings.n_trees) % 2 == 0:
        queue.n_splits += 1
        if queue.n_splits == settings.max_splits:
            queue.min_path_gain = path_gain * (1 - 1e-6) - 2 * TIE_TOLERANCE
    return path_gain >= queue.min_path_gain


def _push(grower: Grower, number: int, path_gain: float) -> None:
    """Queue a node.

    The queue is a stack, so that a subtree is finished while its rows are in the cache. Under
    ``max_leaf_nodes`` it is a heap by path gain instead.
    """
    queue = grower.queue
    node, key, place = queue.node, queue.path_gain, queue.count
    queue.count += 1
    while grower.settings.max_splits and place and key[(place - 1) >> 1] < path_gain:
        above = (place - 1) >> 1
        node[place], key[place], place = node[above], key[above], above
    node[place], key[place] = number, path_gain


def _pop(grower: Grower) -> tuple[int, float]:
    """Remove the next node from the queue, and return it with its path gain."""
    node, key = grower.queue.node, grower.queue.path_gain
    last = grower.queue.count = grower.queue.count - 1
    if not grower.settings.max_splits:
        return node[last], key[last]
    number, path_gain, place = node[0], key[0], 0
    while 2 * place + 1 < last:
        below = 2 * place + 1
        below += below + 1 < last and key[below + 1] > key[below]
        if key[below] <= key[last]:
            break
        node[place], key[place], place = node[below], key[below], below
    node[place], key[place] = node[last], key[last]
    return number, path_gain


def kernel_for(criterion: str, has_several_outputs: bool, cuts: Cuts) -> Kernel[Grower]:
    """Return the kernel that grows one kind of trees."""
    return _KERNELS[_CRITERIA[criterion][has_several_outputs], cuts]


_KERNELS = {
    (criterion, cuts): Kernel(grow_nodes, criterion=criterion, splitter=splitter)
    for pair in _CRITERIA.values()
    for criterion in pair
    for cuts, splitter in _SPLITTERS.items()
}
