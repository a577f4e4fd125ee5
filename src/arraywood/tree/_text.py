"""A tree as indented rules, or as a table of its leaves."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from arraywood.tree._conditions import Condition
from arraywood.tree._named import NamedTree, check_depth

_LISTED_LEVELS = 10


def format_tree(
    model: Any,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
) -> str:
    """Return a fitted tree's rules as indented text.

    Thresholds have four decimals, or more where four would send a training row the wrong way.
    A side that training rows with missing values took says "or missing". A long set of levels is
    cut short; `tree_rules` has it whole.

    Parameters
    ----------
    model : tree
    max_depth : int, optional
        Levels of splits to show. By default all.
    feature_names, class_names : sequence, optional
        By default the model's own.

    Returns
    -------
    str
        One line for each side of a split and for each leaf, indented two spaces a level.

    Examples
    --------
    >>> from arraywood import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2]], ["a", "b"])
    >>> print(format_tree(tree, feature_names=["size"]), end="")
    size <= 1.5000
      a
    size > 1.5000
      b
    """
    tree = NamedTree(model, feature_names, class_names)
    check_depth(max_depth)
    lines = []
    for node, parent, depth in tree.walk(max_depth):
        if parent >= 0:
            condition = tree.condition(parent, node).shortened(_LISTED_LEVELS)
            lines.append(f"{'  ' * (depth - 1)}{condition}\n")
        if not tree.trees.is_split[node]:
            lines.append(f"{'  ' * depth}{tree.label(node)}\n")
        elif depth == max_depth:
            lines.append(f"{'  ' * depth}{tree.label(node)} (splits further)\n")
    return "".join(lines)


def tree_rules(
    model: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
) -> pd.DataFrame:
    """Return one row for each leaf of a fitted tree, from left to right.

    Parameters
    ----------
    model : tree
    feature_names, class_names : sequence, optional
        By default the model's own.

    Returns
    -------
    DataFrame
        Indexed by the leaf numbers that ``apply`` returns. ``conditions`` has one clause for each
        column on the path; ``class`` and ``probability``, or a regressor's ``value``, are tuples if
        there are several outputs; ``rows`` counts training rows.
    """
    tree = NamedTree(model, feature_names, class_names)
    on_path: list[dict[int, Condition]] = []
    records = {}
    for node, parent, depth in tree.walk():
        del on_path[depth:]
        merged = dict(on_path[-1]) if on_path else {}
        if parent >= 0:
            feature = tree.trees.feature[parent]
            condition = tree.condition(parent, node)
            merged[feature] = (
                merged[feature].narrowed(condition) if feature in merged else condition
            )
        on_path.append(merged)
        if not tree.trees.is_split[node]:
            clauses = (
                f"({each})" if each.has_alternative and len(merged) > 1 else str(each)
                for each in merged.values()
            )
            outputs = tree.prediction(node)
            predicted = outputs[0] if len(outputs) == 1 else zip(*outputs, strict=True)
            n_rows = int(tree.trees.n_rows[node])
            records[int(tree.numbers[node])] = (" and ".join(clauses), *predicted, n_rows)
    columns = ["conditions", *(["class", "probability"] if tree.classes else ["value"]), "rows"]
    return pd.DataFrame(records.values(), pd.Index(records, name="leaf"), columns)
