"""Growing a batch of trees: set up the kernel of `nodes`, run it, and collect what it made."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled import state, tuning
from arraywood._cart.compiled.classes import Entropy, Gini
from arraywood._cart.compiled.nodes import grow_nodes
from arraywood._cart.compiled.numbers import Poisson, SquaredError
from arraywood._cart.compiled.random_cuts import RandomSplitter
from arraywood._cart.compiled.search import BestSplitter
from arraywood._cart.compiled.sparse import SparseSplitter
from arraywood._cart.data.columns import Columns
from arraywood._cart.data.sparse import SparseColumns
from arraywood._cart.model.found_splits import FoundSplits, build_trees
from arraywood._cart.model.level_sets import LevelSets
from arraywood._cart.model.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules.draws import draws_by_sorting, root_seeds
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Classes, Target
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Float32, Int32, Struct, sized

_CRITERIA: dict[str, Any] = {
    "gini": Gini,
    "entropy": Entropy,
    "squared_error": SquaredError,
    "poisson": Poisson,
}
_SPLITTERS: dict[str, Any] = {
    "best cuts": BestSplitter,
    "random cuts": RandomSplitter,
    "sparse input": SparseSplitter,
}
GROW = {
    (criterion, splitter): Kernel(
        grow_nodes, criterion=_CRITERIA[criterion], splitter=_SPLITTERS[splitter]
    )
    for criterion in _CRITERIA
    for splitter in _SPLITTERS
}


def grow(
    columns: Columns,
    target: Target,
    weights: Array,
    seeds: Array,
    rules: Rules,
    check_in: Callable[[], None],
) -> Trees:
    """Grow one unpruned tree for each seed. `check_in` is called now and then, and may raise."""
    splitter = rules.splitter(is_sparse=isinstance(columns, SparseColumns))
    sizes = _sizes(columns, target, weights, rules)
    grower = _grower(columns, target, weights, seeds, rules, splitter, sizes).allocate(sizes)
    output = grower.output
    while grower.node.tree < len(seeds):
        check_in()
        output.nodes = _with_room(output.nodes, output.n_nodes, 2)
        output.value = _with_room(output.value, output.n_values, output.values_per_node)
        output.value_index = _with_room(output.value_index, output.n_values, output.values_per_node)
        output.level_keys = _with_room(output.level_keys, output.n_level_keys, sizes.levels)
        GROW[target.criterion, splitter](grower)
    del grower
    values, offsets, n_rows, splits, sets = _collect(output, target, weights)
    del output
    if _SPLITTERS[splitter] is not RandomSplitter:
        low, high = (columns.value_at(splits.feature, rank.astype(np.intp)) for rank in splits[2:4])
        splits = splits._replace(low=low, high=high)
    return build_trees(offsets, values, n_rows, splits, sets, columns, rules)


def _sizes(columns: Columns, target: Target, weights: Array, rules: Rules) -> state.Sizes:
    n_samples = int(np.count_nonzero(weights, axis=1).max())
    n_sums = max(2, target.n_classes[0]) if isinstance(target, Classes) else 2
    n_guarded = 0 if rules.guarded is None else int(np.count_nonzero(rules.guarded))
    n_draws = max(rules.max_features, n_guarded)
    return state.Sizes(
        rows=columns.n_rows,
        features=columns.n_features,
        stored=len(columns.by_row.rank) if isinstance(columns, SparseColumns) else 0,
        samples=n_samples,
        draws=n_draws,
        kept_ranks=min(tuning.KEPT_RANKS, (n_samples + 16) * n_draws),
        sums=n_sums,
        bins=tuning.MAX_BINS + 4,
        bin_sums=min(n_sums, tuning.MAX_HISTOGRAM_CLASSES),
        levels=0 if rules.has_levels is None else columns.n_distinct[rules.has_levels].max() + 1,
    )


def _grower(
    columns: Columns,
    target: Target,
    weights: Array,
    seeds: Array,
    rules: Rules,
    splitter: str,
    sizes: state.Sizes,
) -> state.Grower:
    """Return the state before the first of the trees with these (trees, rows) weights."""
    are_whole, no_features = weights.dtype.kind == "i", np.zeros(columns.n_features, bool)
    # Memory that is never touched costs nothing, and copying into a larger array does.
    n_nodes = len(seeds) * (min(2 * sizes.samples, tuning.FIRST_NODES) + 2)
    return state.Grower(
        root_seeds=root_seeds(seeds).view(np.int64),
        settings=_settings(columns, target, len(seeds), rules),
        node=state.Node(),
        samples=state.Samples(
            row_weight=weights.astype(np.float64, copy=False),
            are_whole=are_whole,
            hold_weights=are_whole and bool(weights.max() <= state.LOW_16),
        ),
        draws=state.Draws(
            missing_rank=columns.missing_rank, not_constant=(columns.n_distinct > 1).nonzero()[0]
        ),
        criterion=_CRITERIA[target.criterion].of(target, weights),
        splitter=_SPLITTERS[splitter].of(columns),
        sorter=state.Sorter(few_keys=tuning.FEW_KEYS),
        scan=state.Scan(),
        candidates=state.Candidates(),
        levels=state.Levels(
            is_categorical=no_features if rules.has_levels is None else rules.has_levels,
            is_guarded=no_features if rules.guarded is None else rules.guarded,
            hidden_rows=np.empty(0, bool) if rules.hidden_rows is None else rules.hidden_rows,
            hidden_rank=columns.n_distinct,
        ),
        queue=state.Queue(),
        output=state.Output(
            n_nodes=len(seeds),
            nodes=np.empty(n_nodes, state.GrownNode.layout),
            value=np.empty(3 * n_nodes),
            value_index=np.empty(3 * n_nodes, np.int32),
            level_keys=np.empty(0, np.int64),
            values_per_node=sizes.sums + 1,
            keys_per_node=sizes.levels,
        ),
    )


def _settings(columns: Columns, target: Target, n_trees: int, rules: Rules) -> state.Settings:
    with np.errstate(over="ignore"):
        min_gain = np.ldexp(rules.min_impurity_decrease, -target.gain_exponent)
    return state.Settings(
        n_rows=columns.n_rows,
        n_features=columns.n_features,
        n_trees=n_trees,
        max_features=rules.max_features,
        draws_for_node=rules.feature_draw == "node",
        draws_for_tree=rules.feature_draw == "tree",
        draws_by_sorting=draws_by_sorting(rules.max_features, columns.n_features),
        random_cuts=rules.random_cuts,
        restricts_cuts=rules.restricts_cuts,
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


def _with_room(array: Any, n_used: int, n_more: int) -> Array:
    """Return an array that has the first `n_used` elements of this one, and room for more."""
    if n_used + n_more <= len(array):
        return array
    larger = np.empty(3 * (n_used + n_more), array.dtype)
    # As bytes, records are copied in one go.
    larger[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)
    return larger


class _Layout(Struct):
    """The grown nodes, and the arrays of `Trees` and of `FoundSplits` that they are to fill."""

    output: state.Output
    offsets: Buffer[int]
    n_rows: Buffer[Int32]
    #: The (classes or 3, nodes) values, at first all zero. One of these two is empty.
    whole_values: Buffer[Int32]
    values: Buffer[float]
    node: Buffer[int]
    feature: Buffer[int]
    low: Buffer[float]
    high: Buffer[float]
    drawn: Buffer[float]
    saw_missing: Buffer[bool]
    missing_left: Buffer[bool]
    chance: Buffer[Float32]
    #: For each grown node: its left child, its place in `Trees`, and its place among the splits.
    left: Buffer[Int32] = sized(lambda n_nodes: n_nodes)
    place: Buffer[Int32]
    split: Buffer[Int32] = sized(lambda n_nodes: n_nodes)
    #: The grown nodes in breadth-first order.
    queue: Buffer[Int32] = sized(lambda n_nodes: n_nodes)


def _collect(
    output: state.Output, target: Target, weights: Array
) -> tuple[NodeValues, Array, Array, FoundSplits, LevelSets]:
    """Put the nodes into the order of `Trees`."""
    n_nodes, n_trees = output.n_nodes, len(weights)
    are_whole = isinstance(target, Classes) and weights.dtype.kind == "i"
    shape = target.n_classes[0] if isinstance(target, Classes) else 3, n_nodes
    table = np.zeros(shape, np.int32 if are_whole else np.float64)
    offsets = np.empty(n_trees + 1, np.intp)
    n_rows, place = np.empty(n_nodes, np.int32), np.empty(n_nodes, np.int32)
    splits = FoundSplits(*(np.empty((n_nodes - n_trees) // 2, each) for each in "ppddd??f"))
    layout = _Layout(
        output=output,
        offsets=offsets,
        n_rows=n_rows,
        whole_values=table if are_whole else np.empty(0, np.int32),
        values=np.empty(0) if are_whole else table,
        place=place,
        **splits._asdict(),
    )
    LAY_OUT(layout.allocate(n_nodes))

    values: NodeValues
    if isinstance(target, Classes):
        values = ClassCounts(target.criterion, target.n_classes, table)
    else:
        values = NumberSummaries(target.criterion, table[0], table[1:2], table[2])
    keys = np.asarray(output.level_keys)[: output.n_level_keys]
    sets = LevelSets(keys >> 1, (keys & 1).astype(bool))
    if len(keys):
        sets = LevelSets.join([sets.renumber(place.astype(np.int64))])
    return values, offsets, n_rows, splits, sets


def _lay_out(layout: _Layout) -> None:
    """Fill the arrays. Grown nodes are large, so they are only ever read in order."""
    output, n_nodes = layout.output, layout.output.n_nodes
    for number in range(n_nodes):
        layout.left[number] = output.nodes[number].left
    place = n_queued = n_splits = 0
    for tree in range(len(layout.offsets) - 1):
        layout.offsets[tree], layout.queue[place] = place, tree
        n_queued += 1
        while place < n_queued:
            number = layout.queue[place]
            left = layout.left[number]
            # A leaf's children are written too, but not counted, which spares a branch.
            layout.queue[n_queued], layout.queue[n_queued + 1] = left, left + 1
            layout.place[number], layout.split[number] = place, n_splits
            n_queued += 2 * (left > 0)
            n_splits += left > 0
            place += 1
        layout.offsets[tree + 1] = place

    for number in range(n_nodes):
        grown, place, split = output.nodes[number], layout.place[number], layout.split[number]
        layout.n_rows[place] = grown.size
        for index in range(grown.first_value, grown.first_value + grown.n_values):
            cell = output.value_index[index] * n_nodes + place
            if len(layout.values):
                layout.values[cell] = output.value[index]
            else:
                layout.whole_values[cell] = int(output.value[index])
        if grown.left:
            layout.node[split], layout.feature[split] = place, grown.feature
            layout.low[split], layout.high[split] = grown.low, grown.high
            layout.drawn[split], layout.chance[split] = grown.threshold, grown.chance
            layout.saw_missing[split] = grown.saw_missing
            layout.missing_left[split] = grown.missing_left


LAY_OUT = Kernel(_lay_out)
