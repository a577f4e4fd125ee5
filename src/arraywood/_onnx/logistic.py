"""Logistic regression as an ONNX graph."""

from typing import Any

import numpy as np

from arraywood._arrays import bounds_of, dense
from arraywood._onnx.graph import Graph
from arraywood._onnx.inputs import encoded_input


def logistic_graph(model: Any) -> Any:
    """Return the ``onnx.ModelProto`` of a fitted model."""
    graph = Graph()
    coef = dense(model.coef_).astype(np.float64)
    intercept = model.intercept_.astype(np.float64)
    if len(coef) == 1:
        coef = np.vstack([0 * coef, coef])
        intercept = np.append(0, intercept)
    x = encoded_input(graph, model)
    scores = (
        graph.add("MatMul", x, coef.T)
        if model._terms is None
        else _by_column(graph, model, x, coef)
    )
    scores = graph.add("Add", scores, intercept)
    scores = graph.refusing(scores, graph.add("IsNaN", scores), "a number is missing")
    graph.label_output("label", model.classes_, graph.add("ArgMax", scores, axis=1, keepdims=0))
    graph.output("probabilities", graph.add("Softmax", scores, axis=1), np.float64, (len(coef),))
    return graph.finished(type(model).__name__)


def _by_column(graph: Graph, model: Any, x: str, coef: Any) -> str:
    """Return the (rows, classes) sum of the columns' parts; a level's part is looked up."""
    starts, parts = bounds_of(model._terms.sizes), []
    for feature, (levels, size, first) in enumerate(
        zip(model.categories_, *model._terms[:2], strict=True)
    ):
        own = coef[:, starts[feature] : starts[feature + 1]].T
        if levels is None:
            parts.append(graph.add("Mul", graph.add("Gather", x, [feature], axis=1), own))
            continue
        # After the levels come the rows for a missing cell and for an unseen level.
        table = np.zeros((len(levels) + 2, len(coef)))
        if (if_unseen := model._terms.if_unseen) is not None:
            table[len(levels) :] = if_unseen[starts[feature] : starts[feature + 1]] @ own
        table[int(first) :][:size] = own
        code = graph.add("Gather", x, feature, axis=1)
        code = graph.add("Where", graph.add("IsNaN", code), float(len(levels)), code)
        row = graph.cast(graph.add("Min", code, len(levels) + 1.0), np.int64)
        parts.append(graph.add("Gather", table, row))
    return graph.add("Sum", *parts)
