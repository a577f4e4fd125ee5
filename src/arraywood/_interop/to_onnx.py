"""Fitted models as ONNX graphs, which compute in float64 as the models do.

ONNX's tree operator answers in float32. So it only finds each tree's leaf, and the leaves' values
are looked up and added in float64, in the model's own order. Tied votes then stay tied.
"""

from typing import Any

import numpy as np

from arraywood._cart.criteria import output_slices
from arraywood._cart.node_values import LeafTable
from arraywood._cart.trees import RARE, Trees
from arraywood._columns.calendar import DatePart, part_of
from arraywood._columns.schema import Schema
from arraywood._interop.onnx_graph import ML, Graph, Number
from arraywood._interop.onnx_inputs import encoded_input
from arraywood._models.calibration import LEAST_PROBABILITY, ClassCalibration, NumberCalibration
from arraywood._models.logistic import LogisticModel, Terms
from arraywood._models.trees import ForestModel, TreeModel
from arraywood._utils.arrays import Array, bounds_of, dense

#: float32 counts exactly up to here.
_MAX_TREE_NODES = 1 << 24
#: ONNX Runtime recurses once for each test on a path.
_MAX_PATH_TESTS = 10_000
#: Added to the codes of levels. ONNX Runtime merges tests for equality with whole numbers up to
#: 64: 1.21 and 1.22 do it wrongly, and releases up to 1.24.1 take quadratic time over it.
_CODE_OFFSET = 100.0


def trees_graph(model: TreeModel, table: LeafTable, name: str, handle_unknown: str) -> Any:
    """Return the ``onnx.ModelProto`` of a fitted tree or forest whose leaves predict `table`."""
    graph = Graph()
    trees, classes, is_forest = model.trees, model.classes, isinstance(model, ForestModel)
    x = encoded_input(graph, model.schema, handle_unknown)
    has_levels = model.schema.n_levels >= 0
    if has_levels.any():
        x = graph.add("Add", x, has_levels * _CODE_OFFSET)
    if model.schema.date_parts:
        parts = (_date_part(graph, x, part) for part in model.schema.date_parts)
        x = graph.add("Concat", x, *parts, axis=1)
    place = graph.add("TreeEnsembleRegressor", x, domain=ML, **_ensemble(trees))
    leaf = graph.add("Add", graph.cast(place, np.int64), trees.offsets[:-1])
    entry = graph.add("Gather", table.entry, leaf) if len(table.entry) else leaf

    def sum_over_trees(of_one_class: str) -> str:
        # A running sum, unlike a reduction, has a fixed order.
        sums = graph.add("CumSum", graph.add("Gather", of_one_class, entry), 1)
        return graph.add("Gather", sums, -1, axis=1)

    # One class at a time, so that no array holds rows * trees * classes numbers.
    sums = graph.for_each_column(table.predictions, sum_over_trees)
    means = graph.add("Div", sums, float(trees.n_trees))
    if isinstance(line := model.calibration, NumberCalibration):
        moved = (Number(graph, means) - line.mean_centre) * line.slope + line.target_centre
        means = graph.add("Min", graph.add("Max", moved.name, line.lowest), line.highest)
    if classes is None:
        shape = (model.n_outputs,) * (model.n_outputs > 1)
        values = means if shape else graph.add("Gather", means, 0, axis=1)
        graph.output("prediction", values, np.float64, shape)
        return graph.finished(name)
    for output, part in enumerate(output_slices(trees.values.widths)):
        suffix = f"_{output}" * (len(classes) > 1)
        proba = graph.add("Slice", means, [part.start], [part.stop], [1])
        if isinstance(model.calibration, ClassCalibration):
            proba = _calibrated(graph, proba, model.calibration, part)
        choices = (
            graph.add("Gather", table.choices[output].astype(np.int64), entry)
            if not is_forest or getattr(trees.values, "first_seen", None) is not None
            else ""
        )
        choice = (
            _elected(graph, proba, choices)
            if is_forest
            else graph.add("Gather", choices, 0, axis=1)
        )
        graph.label_output("label" + suffix, classes[output], choice)
        graph.output("probabilities" + suffix, proba, np.float64, (len(classes[output]),))
    return graph.finished(name)


def _calibrated(graph: Graph, shares: str, calibration: ClassCalibration, classes: slice) -> str:
    """Return one output's (rows, classes) probabilities, as `ClassCalibration.apply` does."""
    logs = Number(graph, graph.add("Log", graph.add("Add", shares, calibration.floor[classes])))
    scores = logs * calibration.power[classes] + calibration.offset[classes]
    proba = Number(graph, graph.add("Softmax", scores.name, axis=1))
    return str((proba * calibration.room[classes] + LEAST_PROBABILITY).name)


def _date_part(graph: Graph, x: str, part: DatePart) -> str:
    """Return the (rows, 1) part of a date, as `DatePart.values` does."""
    seconds, (changes, offsets) = graph.add("Gather", x, [part.column], axis=1), part.clock
    local = Number(graph, seconds) + offsets[0]
    if len(changes):
        has_changed = graph.cast(graph.add("GreaterOrEqual", seconds, changes), np.float64)
        local += Number(graph, graph.add("MatMul", has_changed, np.diff(offsets)[:, None]))
    return str(part_of(local, part.name, Number.floor).name)


def _elected(graph: Graph, proba: str, choices: str) -> str:
    """Return the most probable class. The trees' (rows, trees) `choices`, if given, break ties."""
    lowest = graph.add("ArgMax", proba, axis=1)
    if choices:
        highest = graph.add("GatherElements", proba, lowest, axis=1)
        # If no tree chose a tied class, the lowest is taken.
        choices = graph.add("Concat", choices, lowest, axis=1)
        is_tied = graph.add("Equal", graph.add("GatherElements", proba, choices, axis=1), highest)
        first = graph.add("ArgMax", graph.cast(is_tied, np.int32), axis=1)
        lowest = graph.add("GatherElements", choices, first, axis=1)
    return graph.add("Squeeze", lowest, [1])


def _ensemble(trees: Trees) -> dict[str, Any]:
    """Return the attributes of an operator whose output t is the place of the leaf in tree t.

    The operator has no sets. A split on levels becomes a chain of tests, "is it this level?", for
    the levels that go the other way from an unseen one.
    """
    sets, node = trees.levels, np.arange(trees.n_nodes)
    on_levels = np.isnan(trees.threshold)
    # The side that a test's "yes" leads to.
    yes_right = on_levels & ~trees.sends_right(node, np.full(trees.n_nodes, float(RARE)))
    is_listed = sets.goes_left != yes_right.take(sets.node)
    n_listed = np.bincount(sets.node[is_listed], minlength=trees.n_nodes)
    n_tests = np.maximum(n_listed, 1)
    _check_size(trees, n_tests)
    first_test = bounds_of(n_tests)
    owner = node.repeat(n_tests)
    value = np.where(on_levels, -1, trees.threshold).take(owner)
    value[n_listed.take(owner) > 0] = sets.level[is_listed] + _CODE_OFFSET

    test = np.arange(len(owner))
    tree = trees.tree_of_node()
    root = first_test.take(trees.offsets.take(tree.take(owner)))
    is_split = trees.is_split.take(owner)
    yes = first_test.take(trees.left + yes_right).take(owner)
    no = first_test.take(trees.left + (trees.is_split & ~yes_right)).take(owner)
    no = np.where(test + 1 < first_test.take(owner + 1), test + 1, no)
    missing_is_yes = (trees.missing_left != yes_right).take(owner) & (
        test == first_test.take(owner)
    )
    leaf = (~trees.is_split).nonzero()[0]
    modes = np.array(["LEAF", "BRANCH_LEQ", "BRANCH_EQ"])
    lists = {
        "nodes_treeids": tree.take(owner),
        "nodes_nodeids": test - root,
        "nodes_featureids": trees.feature.take(owner),
        "nodes_modes": modes.take(is_split * (1 + on_levels.take(owner))),
        "nodes_truenodeids": (yes - root) * is_split,
        "nodes_falsenodeids": (no - root) * is_split,
        "nodes_missing_value_tracks_true": (missing_is_yes & is_split) * 1,
        "target_treeids": tree.take(leaf),
        "target_ids": tree.take(leaf),
        "target_nodeids": (test - root).take(first_test.take(leaf)),
        "target_weights": (leaf - trees.offsets.take(tree.take(leaf))) * 1.0,
    }
    attributes: dict[str, Any] = {name: each.tolist() for name, each in lists.items()}
    return attributes | {"nodes_values_as_tensor": value, "n_targets": trees.n_trees}


def _check_size(trees: Trees, n_tests: Array) -> None:
    """Refuse trees, with (nodes,) tests for each node, that ONNX could not run."""
    if np.diff(trees.offsets).max() > _MAX_TREE_NODES:
        raise ValueError(
            f"ONNX cannot number the leaves of a tree of over {_MAX_TREE_NODES:,} nodes."
        )
    on_path = n_tests.copy()
    for split in trees.splits_by_depth:
        for child in trees.left.take(split), trees.left.take(split) + 1:
            on_path[child] += on_path.take(split)
    if on_path.max() > _MAX_PATH_TESTS:
        raise ValueError(
            f"In ONNX a split tests its levels one by one, and a path of this model would take "
            f"{on_path.max():,} tests; the limit is {_MAX_PATH_TESTS:,}. Group rare levels, or "
            "limit max_depth."
        )


def logistic_graph(model: LogisticModel, name: str, handle_unknown: str) -> Any:
    """Return the ``onnx.ModelProto`` of a fitted model."""
    graph = Graph()
    coef = dense(model.coef).astype(np.float64)
    intercept = model.intercept.astype(np.float64)
    if len(coef) == 1:
        coef = np.vstack([0 * coef, coef])
        intercept = np.append(0, intercept)
    x = encoded_input(graph, model.schema, handle_unknown)
    was_missing = graph.add("IsNaN", x) if model.fills_missing else ""
    if was_missing:
        fills = np.where(model.schema.n_levels < 0, model.column_means, np.nan)
        x = graph.add("Where", was_missing, fills, x)
    scores = (
        graph.add("MatMul", x, coef.T)
        if model.terms is None
        else _by_column(graph, model.schema, model.terms, x, was_missing, coef)
    )
    scores = graph.add("Add", scores, intercept)
    scores = graph.refusing(scores, graph.add("IsNaN", scores), "a number is missing")
    graph.label_output("label", model.classes, graph.add("ArgMax", scores, axis=1, keepdims=0))
    graph.output("probabilities", graph.add("Softmax", scores, axis=1), np.float64, (len(coef),))
    return graph.finished(name)


def _by_column(
    graph: Graph, schema: Schema, terms: Terms, x: str, was_missing: str, coef: Array
) -> str:
    """Return the (rows, classes) sum of the columns' parts; a level's part is looked up."""
    starts, parts = bounds_of(terms.sizes), []
    for feature, (column, size, first) in enumerate(zip(schema.columns, *terms[:2], strict=True)):
        own = coef[:, starts[feature] : starts[feature + 1]].T
        if (levels := column.levels) is None:
            parts.append(graph.add("Mul", graph.add("Gather", x, [feature], axis=1), own))
            continue
        # After the levels come the rows for a missing cell and for an unseen level.
        table = np.zeros((len(levels) + 2, len(coef)))
        if (if_unseen := terms.if_unseen) is not None:
            table[len(levels) :] = if_unseen[starts[feature] : starts[feature + 1]] @ own
        table[int(first) :][:size] = own
        code = graph.add("Gather", x, feature, axis=1)
        code = graph.add("Where", graph.add("IsNaN", code), float(len(levels)), code)
        row = graph.cast(graph.add("Min", code, len(levels) + 1.0), np.int64)
        parts.append(graph.add("Gather", table, row))
    if len(filled := terms.had_missing.nonzero()[0]):
        flags = graph.cast(graph.add("Gather", was_missing, filled, axis=1), np.float64)
        parts.append(graph.add("MatMul", flags, coef[:, starts[-1] :].T))
    return graph.add("Sum", *parts)
