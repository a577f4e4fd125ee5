"""Running the growing kernels on a batch of trees, and collecting what they made."""

from collections.abc import Callable

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled import allocation, state
from arraywood._cart.compiled.jit import run
from arraywood._cart.compiled.layout import lay_out
from arraywood._cart.compiled.nodes import grow_nodes
from arraywood._cart.data.columns import Columns
from arraywood._cart.model.level_sets import LevelSets
from arraywood._cart.model.node_values import ClassCounts, Estimates, NodeValues
from arraywood._cart.model.ranked_splits import RankedSplits, build_trees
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
    record = allocation.fit_record(columns, target, weights, rules)
    fit, n_samples = record[0], int(np.count_nonzero(weights, axis=1).max())
    width = max(2, int(fit["n_classes"]))
    ranks, targets = (
        allocation.columns_of(columns),
        allocation.target_of(target, n_samples, fit["n_logs"]),
    )
    levels = allocation.levels_for(columns, rules, width)
    search = (
        *(root_seeds(seeds).view(np.int64), allocation.shape_of(columns, rules), ranks, targets),
        allocation.work_for(weights, n_samples, columns.n_features, width),
        allocation.buckets_for(columns.n_features if isinstance(ranks, state.Dense) else 0, width),
        *(allocation.offers_for(), levels),
    )
    variant = f"{type(targets).__name__}_{type(ranks).__name__}_{type(levels).__name__}"

    n_nodes = len(seeds) * (min(n_samples // 2, 1 << 17) + 4)
    nodes, current = np.empty(n_nodes, state.NODE), np.zeros(1, state.CURRENT)
    output = state.Output(
        value_place=np.empty(3 * n_nodes + width, np.int32),
        value=np.empty(3 * n_nodes + width),
        set_keys=np.empty(0 if levels is None else 2 * columns.n_rows + n_nodes, np.int64),
        pending=np.empty(n_samples + 1, np.int32),
        bottleneck=np.empty(n_samples + 1),
    )
    while True:
        run(grow_nodes, variant, record, current, nodes, *search, output)
        if fit["tree"] == len(seeds):
            break
        check_in()
        nodes = _with_room(nodes, fit["n_nodes"], 2)
        output = output._replace(
            value_place=_with_room(output.value_place, fit["n_values"], width + 3),
            value=_with_room(output.value, fit["n_values"], width + 3),
            set_keys=_with_room(output.set_keys, fit["n_set_keys"], columns.n_rows * bool(levels)),
        )
    del search, ranks, targets
    return _collect(nodes[: fit["n_nodes"]], output, fit, columns, target, rules)


def _with_room(array: Array, n_used: int, n_more: int) -> Array:
    """Return an array that has the first `n_used` elements of this one, and room for more."""
    if n_used + n_more <= len(array):
        return array
    larger = np.empty(3 * (n_used + n_more), array.dtype)
    # As bytes, records are copied in one go.
    larger[:n_used].view(np.uint8)[:] = array[:n_used].view(np.uint8)
    return larger


def _collect(
    nodes: Array,
    output: state.Output,
    fit: state.Record,
    columns: Columns,
    target: Target,
    rules: Rules,
) -> Trees:
    n_nodes, n_trees, has_classes = len(nodes), int(fit["n_trees"]), isinstance(target, Classes)
    order, n_rows = np.empty((2, n_nodes), np.int32)
    offsets = np.empty(n_trees + 1, np.intp)
    dtype = np.dtype(np.int32 if has_classes and fit["is_whole"] else np.float64)
    table = np.zeros((fit["n_classes"] or 3, n_nodes), dtype)
    splits = RankedSplits(*(np.empty((n_nodes - n_trees) // 2, each) for each in "ppiid??f"))
    run(lay_out, dtype.name, nodes, output, has_classes, order, offsets, n_rows, table, splits)

    values: NodeValues
    if isinstance(target, Classes):
        values = ClassCounts(target.criterion, target.n_classes, table)
    else:
        values = Estimates(target.criterion, table[0], table[1:2], table[2])
    keys = output.set_keys[: fit["n_set_keys"]]
    sets = LevelSets(keys >> 1, (keys & 1).astype(bool))
    if len(keys):
        position = np.empty(n_nodes, np.int64)
        position[order] = np.arange(n_nodes)
        sets = LevelSets.join([sets.renumber(position)])
    return build_trees(offsets, values, n_rows, splits, sets, columns, rules)
