"""A tree as text: indented rules, a table of leaves, scikit-learn's layout, and Graphviz's DOT."""

import colorsys
import html
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn.tree
from sklearn.base import BaseEstimator

from arraywood._estimator.trees import TreeEstimator
from arraywood._utils.output import require_matplotlib, write_atomically
from arraywood.tree._labels import (
    Condition,
    TreeLabels,
    check_box_options,
    check_depth,
    is_our_tree,
)

_LISTED_LEVELS = 10


def format_tree(
    model: TreeEstimator,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
) -> str:
    """Return a fitted tree's rules as indented text.

    Thresholds have four decimals, or more where four would send a training row the wrong way.
    A side that training rows with missing values took says "or missing". A long set of levels is
    cut short; `tree_rules` has it whole. A level that could be misread is quoted, as in
    ``{'a, b', c}``.

    Parameters
    ----------
    model : tree
        A fitted tree, or one of a forest, such as ``forest[0]``.
    max_depth : int, optional
        The depth to show. By default all.
    feature_names, class_names : sequence, optional
        By default the model's own.

    Returns
    -------
    str
        One line for each side of a split and for each leaf, indented two spaces for each depth.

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
    tree = TreeLabels(model, feature_names, class_names)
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
    model: TreeEstimator,
    *,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
) -> pd.DataFrame:
    """Return one row for each leaf of a fitted tree, from left to right.

    Parameters
    ----------
    model : tree
        A fitted tree, or one of a forest, such as ``forest[0]``.
    feature_names, class_names : sequence, optional
        By default the model's own.

    Returns
    -------
    DataFrame
        Indexed by the leaf numbers that ``apply`` returns. ``conditions`` has one clause for each
        column on the path; ``class`` and ``probability``, or a regressor's ``value``, are tuples if
        there are several outputs; ``rows`` counts training rows.
    """
    tree = TreeLabels(model, feature_names, class_names)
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


def export_text(
    decision_tree: BaseEstimator,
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
    if not is_our_tree(decision_tree):
        return sklearn.tree.export_text(**locals())
    check_depth(max_depth)
    if spacing < 1 or decimals < 0:
        raise ValueError(
            f"spacing must be at least 1 and decimals 0, not {spacing} and {decimals}."
        )
    tree = TreeLabels(decision_tree, feature_names, class_names, decimals, "feature_{}")
    trees = tree.trees
    last_depth = None if max_depth is None else max_depth + 1
    height = np.ones(trees.n_nodes, dtype=np.intp)
    for splits in reversed(trees.splits_by_depth):
        height[splits] += np.maximum(height[trees.left[splits]], height[trees.left[splits] + 1])

    def listed(numbers: Any) -> str:
        return "[" + ", ".join(f"{number:.{decimals}f}" for number in numbers) + "]"

    def end_text(node: int) -> str:
        if trees.is_split[node]:
            return f"truncated branch of depth {height[node]}"
        values = np.concatenate([output[:, node] for output in tree.outputs])
        if not tree.classes:
            return f"value: {listed(values)}"
        weights = f"weights: {listed(values * tree.values.weight[node])} "
        return weights * show_weights + f"class: {tree.label(node)}"

    def branch_text(parent: int, child: int) -> str:
        if not (plain := tree.sklearn_threshold(parent)):
            return str(tree.condition(parent, child))
        name, threshold = plain
        return f"{name} {'<=' if child == trees.left[parent] else '> '} {threshold:.{decimals}f}"

    indent = "|" + " " * spacing
    branch = "|" + "-" * spacing
    lines = []
    for node, parent, depth in tree.walk(last_depth):
        if parent >= 0:
            lines.append(f"{indent * (depth - 1)}{branch} {branch_text(parent, node)}\n")
        if depth == last_depth or not trees.is_split[node]:
            lines.append(f"{indent * depth}{branch} {end_text(node)}\n")
    return "".join(lines)


def export_graphviz(
    decision_tree: BaseEstimator,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[Any] | None = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Sequence[Any] | None = None,
) -> str | None:
    """Describe a tree for Graphviz, as ``sklearn.tree.export_graphviz`` does.

    It also takes trees of any depth, and splits on levels, dates and missing values.

    Parameters
    ----------
    decision_tree : tree
        One of ours, or one of scikit-learn's.
    out_file : str, path-like or text file, optional
    max_depth, label, filled, impurity, node_ids, proportion, rounded, precision, fill_colors
        They mean what they do for `plot_tree`, but have scikit-learn's defaults.
    feature_names : sequence, optional
    class_names : sequence or True, optional
        Name each node's class; with True, by its index.
    leaves_parallel, rotate : bool, default=False
        Put all leaves at the bottom; draw from left to right.
    special_characters : bool, default=False
        Use subscripts and the sign for "at most".
    fontname : str, default="helvetica"

    Returns
    -------
    str, or None if `out_file` is given
    """
    if not is_our_tree(decision_tree):
        options = {name: value for name, value in locals().items() if value is not None}
        return sklearn.tree.export_graphviz(**options)
    check_depth(max_depth)
    check_box_options(label, precision)
    if class_names is False or decision_tree.n_outputs_ > 1:
        class_names = None
    elif class_names is True:
        class_names = [f"y[{index}]" for index in range(getattr(decision_tree, "n_classes_", 0))]
    tree = TreeLabels(decision_tree, feature_names, class_names, precision, "x[{}]")
    trees, colours = tree.trees, _node_colours(tree, fill_colors)

    def box(node: int) -> list[str]:
        has_words = label == "all" or (label == "root" and node == 0)
        lines = [f"{'node ' * has_words}#{tree.numbers[node]}"] * node_ids
        if trees.is_split[node]:
            plain = tree.sklearn_threshold(node)
            lines.append("{} <= {}".format(*plain) if plain else tree.question(node))
        figures = (
            {decision_tree.criterion: round(tree.impurities[node], precision)} if impurity else {}
        )
        n_rows = trees.n_rows[node]
        figures["samples"] = f"{n_rows / trees.n_rows[0]:.1%}" if proportion else n_rows
        figures["value"] = _value_text(tree, node, proportion, precision)
        if class_names is not None and tree.classes:
            figures["class"] = tree.label(node)
        texts = (f"{name} = " * has_words + str(figure) for name, figure in figures.items())
        return lines + "\n".join(texts).split("\n")

    styles = ", ".join(["filled"] * filled + ["rounded"] * rounded)
    style = f', style="{styles}", color="black"' * bool(styles)
    font = f'fontname="{_quoted(fontname)}"'
    lines = ["digraph Tree {", f"node [shape=box{style}, {font}] ;"]
    if leaves_parallel:
        lines.append("graph [ranksep=equally, splines=polyline] ;")
    lines.append(f"edge [{font}] ;")
    if rotate:
        lines.append("rankdir=LR ;")
    ranks: dict[float, list[str]] = {}
    last_depth = None if max_depth is None else max_depth + 1
    for node, parent, depth in tree.walk(last_depth):
        number = tree.numbers[node]
        is_hidden = depth == last_depth
        text = '"(...)"' if is_hidden else _dot_label(box(node), is_html=special_characters)
        fill = f', fillcolor="{"#C0C0C0" if is_hidden else colours[node]}"' if filled else ""
        lines.append(f"{number} [label={text}{fill}] ;")
        if parent >= 0:
            is_left = bool(node == trees.left[parent])
            angle = 45 if is_left != rotate else -45
            answer = f' [labeldistance=2.5, labelangle={angle}, headlabel="{is_left}"]'
            lines.append(
                f"{tree.numbers[parent]} -> {number}{answer * (parent == 0 and not is_hidden)} ;"
            )
        is_end = is_hidden or not trees.is_split[node]
        ranks.setdefault(np.inf if is_end else depth, []).append(str(number))
    if leaves_parallel:
        lines += [f"{{rank=same ; {'; '.join(ranks[depth])}}} ;" for depth in sorted(ranks)]
    graph = "\n".join([*lines, "}"])
    if out_file is None:
        return graph
    if hasattr(out_file, "write"):
        out_file.write(graph)
    else:
        write_atomically(out_file, [graph.encode()])
    return None


def _quoted(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _dot_label(lines: list[str], *, is_html: bool) -> str:
    """Return a label, with its quotes or brackets."""
    if not is_html:
        return '"' + "\\n".join(map(_quoted, lines)) + '"'
    text = "<br/>".join(html.escape(line, quote=False) for line in lines)
    text = re.sub(r"\b([xy])\[(\d+)\]", r"\1<SUB>\2</SUB>", text)
    return f"<{text.replace('&lt;=', '&le;')}>"


def _value_text(tree: TreeLabels, node: int, proportion: bool, precision: int) -> str:
    """Return a node's class weights, shares or values, with a line for each output."""
    values = [output[:, node] for output in tree.outputs]
    if tree.classes and not proportion:
        values = [shares * tree.values.weight[node] for shares in values]
        if all((abs(each - each.round()) < 1e-9).all() for each in values):
            values = [each.round().astype(np.int64) for each in values]
    rows = [str(each.round(precision).tolist()) for each in values]
    if len(rows) > 1:
        return "[" + "\n".join(rows) + "]"
    return rows[0].strip("[]") if len(values[0]) == 1 else rows[0]


def _node_colours(tree: TreeLabels, fill_colors: Sequence[Any] | None) -> list[str]:
    """Return each node's colour in hexadecimal. By default hues are evenly spaced from orange."""
    first, is_single = tree.outputs[0], len(tree.outputs) == 1
    if fill_colors is None:
        hues = 25 + np.arange(len(first)) * 360 // len(first)
        palette = np.floor(
            [np.multiply(colorsys.hsv_to_rgb(h / 360, 0.75, 0.9), 255) for h in hues]
        )
    else:
        palette = require_matplotlib().colors.to_rgba_array(fill_colors)[:, :3] * 255
    # The depth of colour shows the leading class's margin, the value, or the purity.
    if is_single and len(first) > 1:
        second_largest, largest = np.sort(first, axis=0)[-2:]
        strength = (largest - second_largest) / (1 - second_largest)
    else:
        measure = first[0] if is_single else -tree.impurities
        strength = (measure - measure.min()) / (np.ptp(measure) or 1)
    pure = palette[first.argmax(axis=0) * is_single]
    mixed = np.rint(strength[:, None] * pure + (1 - strength[:, None]) * 255).astype(np.uint8)
    return ["#" + colour.tobytes().hex() for colour in mixed]
