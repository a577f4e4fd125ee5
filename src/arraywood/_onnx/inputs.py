"""The inputs of a graph, and their encoding as numbers and codes."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart import RARE
from arraywood._inputs.levels import MISSING_TEXTS
from arraywood._names import feature_names
from arraywood._onnx.graph import ML, Graph

#: The year 10,000. A date beyond it has been given in a finer unit than seconds.
_LAST_SECOND = 2.6e11
_SECONDS = {
    "date": "seconds since 1970",
    "zoned date": "seconds since 1970 in UTC",
    "duration": "seconds",
    "time of day": "seconds since midnight",
}


def encoded_input(graph: Graph, model: Any) -> str:
    """Declare a model's inputs, and return them as (rows, features) numbers and codes."""
    if model._encoding is None:
        x = graph.input("X", np.float64, (model.n_features_in_,), "numbers; NaN is missing")
        return graph.refusing(x, graph.add("IsInf", x), "a number is infinite")
    columns = []
    encoding = model._encoding
    for name, kind, levels in zip(
        feature_names(model), encoding.kinds, encoding.categories, strict=True
    ):
        if not name:
            raise ValueError("An ONNX input needs a name, but a column has none.")
        if levels is None:
            column = graph.input(
                name, np.float64, (), f"{_SECONDS.get(kind, 'numbers')}; NaN is missing"
            )
            if kind in ("date", "zoned date"):
                is_beyond = graph.add("Greater", graph.add("Abs", column), _LAST_SECOND)
                column = graph.refusing(column, is_beyond, f"column {name} must be in seconds")
        else:
            column = _codes(graph, name, levels, kind, model.handle_unknown)
        columns.append(graph.add("Unsqueeze", column, [1]))
    x = graph.add("Concat", *columns, axis=1)
    return graph.refusing(x, graph.add("IsInf", x), "a number is infinite")


def _codes(graph: Graph, name: str, levels: Array, kind: str, handle_unknown: str) -> str:
    """Declare a categorical column, and return its (rows,) codes; see `Levels.codes`."""
    values = levels.tolist()
    codes = np.arange(len(levels), dtype=np.float64)
    lookup = {"default_tensor": np.array([RARE], np.float64), "domain": ML}
    if values and all(isinstance(each, int | float) for each in values):
        if kind == "ordered" or any(float(each) != each for each in values):
            raise ValueError(
                f"ONNX cannot represent the column {name!r}: its levels are numbers "
                + ("in an order of their own." if kind == "ordered" else "too large for float64.")
                + " Convert them to text."
            )
        column = graph.input(name, np.float64, (), "levels; NaN is missing")
        keys = np.array(values, np.float64)
        found = graph.add("LabelEncoder", column, keys_tensor=keys, values_tensor=codes, **lookup)
        found = graph.add("Where", graph.add("IsNaN", column), np.nan, found)
    else:
        texts = list(map(str, values))
        if len(set(texts)) < len(texts):
            raise ValueError(
                f"ONNX cannot represent the column {name!r}: two levels are the same text."
            )
        # A text tensor has no null.
        missing = [each for each in MISSING_TEXTS if each not in texts]
        column = graph.input(name, object, (), f"levels; any of {missing} is missing")
        codes = np.append(codes, [np.nan] * len(missing))
        found = graph.add(
            "LabelEncoder", column, keys_strings=texts + missing, values_tensor=codes, **lookup
        )
    is_unseen = graph.add("Equal", found, float(RARE))
    if handle_unknown == "error":
        return graph.refusing(found, is_unseen, f"column {name} holds an unseen level")
    return graph.add("Where", is_unseen, np.nan, found) if kind == "ordered" else found
