"""A tree as text in scikit-learn's layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn.tree

from arraywood.tree._lone import LoneTree
from arraywood.tree._named import NamedTree, check_depth


def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Return a tree's rules as ``sklearn.tree.export_text`` lays them out.

    It also takes splits on levels, dates and missing values, which it words as `format_tree` does.

    Parameters
    ----------
    decision_tree : tree
        One of ours, or one of scikit-learn's.
    feature_names, class_names : sequence, optional
        By default the columns are "feature_0" and so on, unless some are not numbers.
    max_depth : int, default=10
        Splits below this depth, counted from 0, are left out.
    spacing : int, default=3
        Width of one step of indentation.
    decimals : int, default=2
    show_weights : bool, default=False
        Also show the class weights of each leaf.

    Returns
    -------
    str
    """
    if not isinstance(decision_tree, LoneTree):
        options = {"max_depth": max_depth, "spacing": spacing, "decimals": decimals}
        names = {"feature_names": feature_names, "class_names": class_names}
        return sklearn.tree.export_text(
            decision_tree, show_weights=show_weights, **names, **options
        )
    check_depth(max_depth)
    if spacing < 1 or decimals < 0:
        raise ValueError(
            f"spacing must be at least 1 and decimals 0, not {spacing} and {decimals}."
        )
    tree = named_tree(decision_tree, feature_names, class_names, "feature_{}")
    trees = tree.trees
    last_depth = None if max_depth is None else max_depth + 1
    height = np.ones(trees.n_nodes, dtype=np.intp)
    for splits in reversed(trees.splits_by_depth):
        height[splits] += np.maximum(height[trees.left[splits]], height[trees.left[splits] + 1])
    weight = tree.values.weight

    def listed(numbers: Any) -> str:
        return "[" + ", ".join(f"{number:.{decimals}f}" for number in numbers) + "]"

    def end_text(node: int) -> str:
        if trees.is_split[node]:
            return f"truncated branch of depth {height[node]}"
        values = np.concatenate([output[:, node] for output in tree.outputs])
        if not tree.classes:
            return f"value: {listed(values)}"
        return (
            f"weights: {listed(values * weight[node])} " * show_weights
            + f"class: {tree.label(node)}"
        )

    def condition_text(parent: int, node: int) -> str:
        if not tree.is_numeric(parent):
            return str(tree.condition(parent, node))
        sign = "<=" if node == trees.left[parent] else "> "
        return (
            f"{tree.columns[trees.feature[parent]]} {sign} {trees.threshold[parent]:.{decimals}f}"
        )

    indent = "|" + " " * spacing
    branch = "|" + "-" * spacing
    lines = []
    for node, parent, depth in tree.walk(last_depth):
        if parent >= 0:
            lines.append(f"{indent * (depth - 1)}{branch} {condition_text(parent, node)}\n")
        if depth == last_depth or not trees.is_split[node]:
            lines.append(f"{indent * depth}{branch} {end_text(node)}\n")
    return "".join(lines)


def named_tree(model: LoneTree, feature_names: Any, class_names: Any, numbered: str) -> NamedTree:
    """Name the columns by the pattern `numbered`, as scikit-learn does, if all are numeric."""
    model._fitted()
    if feature_names is None and model.feature_kinds_ is None:
        feature_names = list(map(numbered.format, range(model.n_features_in_)))
    return NamedTree(model, feature_names, class_names)
