"""Running the growing kernels on a batch of trees, and collecting what they made."""

from collections.abc import Callable

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled import allocation, state
from arraywood._cart.compiled.jit import run
from arraywood._cart.compiled.layout import Layout, lay_out
from arraywood._cart.compiled.nodes import grow_nodes
from arraywood._cart.data.columns import Columns
from arraywood._cart.model.found_splits import FoundSplits, build_trees
from arraywood._cart.model.level_sets import LevelSets
from arraywood._cart.model.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules.draws import root_seeds
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Classes, Target


def grow(
    columns: Columns,
    target: Target,
    weights: Array,
    seeds: Array,
    rules: Rules,
    check_in: Callable[[], None],
) -> Trees:
    """Grow one unpruned tree for each seed. `check_in` is called now and then, and may raise."""
    grower = allocation.grower_for(columns, target, weights, rules)
    node_seeds = root_seeds(seeds)
    fit, output = grower.fit[0], grower.output
    variant = "_".join(type(each).__name__ for each in (grower.target, grower.room, grower.levels))
    nodes = np.empty(allocation.expected_nodes(len(seeds), len(output.pending)), state.NODE)
    while fit["tree"] < len(seeds):
        check_in()
        nodes = _with_room(nodes, fit["n_nodes"], 2)
        n_more = fit["n_classes"] + 3
        output = output._replace(
            value_place=_with_room(output.value_place, fit["n_values"], n_more),
            value=_with_room(output.value, fit["n_values"], n_more),
            set_keys=_with_room(output.set_keys, fit["n_set_keys"], fit["most_levels"]),
        )
        grower = grower._replace(output=output)
        run(grow_nodes, variant, nodes, node_seeds.view(np.int64), grower)
    has_values = isinstance(grower.room, state.Block)
    del grower
    values, offsets, n_rows, splits, sets = _collect(nodes[: fit["n_nodes"]], output, fit, target)
    del nodes, output
    if not has_values:
        low, high = (columns.value_at(splits.feature, rank.astype(np.intp)) for rank in splits[2:4])
        splits = splits._replace(low=low, high=high)
    return build_trees(offsets, values, n_rows, splits, sets, columns, rules)


def _with_room(array: Array, n_used: int, n_more: int) -> Array:
    """Return an array that has the first `n_used` elements of this one, and room for more."""
    if n_used + n_more <= len(array):
        return array
    larger = np.empty(3 * (n_used + n_more), array.dtype)
    # As bytes, records are copied in one go.
    larger[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)
    return larger


def _collect(
    nodes: Array, output: state.Output, fit: state.Record, target: Target
) -> tuple[NodeValues, Array, Array, FoundSplits, LevelSets]:
    n_nodes = len(nodes)
    n_trees = int(fit["n_trees"])
    has_classes = isinstance(target, Classes)
    offsets = np.empty(n_trees + 1, np.intp)
    n_rows = np.empty(n_nodes, np.int32)
    dtype = np.dtype(np.int32 if has_classes and fit["is_whole"] else np.float64)
    table = np.zeros((fit["n_classes"] or 3, n_nodes), dtype)
    place, left, queue = np.empty((3, n_nodes + 2), np.int32)
    splits = FoundSplits(*(np.empty((n_nodes - n_trees) // 2, each) for each in "ppddd??f"))
    layout = Layout(offsets, n_rows, table.ravel(), place, left, queue)
    run(lay_out, dtype.name, nodes, output, has_classes, layout, splits)

    values: NodeValues
    if isinstance(target, Classes):
        values = ClassCounts(target.criterion, target.n_classes, table)
    else:
        values = NumberSummaries(target.criterion, table[0], table[1:2], table[2])
    keys = output.set_keys[: fit["n_set_keys"]]
    sets = LevelSets(keys >> 1, (keys & 1).astype(bool))
    if len(keys):
        sets = LevelSets.join([sets.renumber(place.astype(np.int64))])
    return values, offsets, n_rows, splits, sets
