"""A tree as text: indented rules, a table of leaves, scikit-learn's layout, and Graphviz's DOT."""

import colorsys
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sklearn.tree

from arraywood._utils.arrays import Array
from arraywood._utils.output import require_matplotlib, write_atomically
from arraywood.tree._labels import Condition, Options, TreeLabels, check_depth, is_our_tree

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
    tree = TreeLabels.of(model, Options(feature_names, class_names))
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
    tree = TreeLabels.of(model, Options(feature_names, class_names))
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
    if not is_our_tree(decision_tree):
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
    shown = Options(feature_names, class_names, numbered="feature_{}")
    tree = TreeLabels.of(decision_tree, shown)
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
        return (
            f"weights: {listed(values * tree.weights[node])} " * show_weights
            + f"class: {tree.label(node)}"
        )

    indent = "|" + " " * spacing
    branch = "|" + "-" * spacing
    lines = []
    for node, parent, depth in tree.walk(last_depth):
        if parent >= 0:
            lines.append(f"{indent * (depth - 1)}{branch} {tree.branch(parent, node, decimals)}\n")
        if depth == last_depth or not trees.is_split[node]:
            lines.append(f"{indent * depth}{branch} {end_text(node)}\n")
    return "".join(lines)


def export_graphviz(
    decision_tree: Any,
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
    if label not in ("all", "root", "none") or precision < 0:
        raise ValueError("label must be 'all', 'root' or 'none', and precision at least 0.")
    has_class_line = (
        class_names is not None and class_names is not False and decision_tree.n_outputs_ == 1
    )
    if class_names is True:
        class_names = [f"y[{index}]" for index in range(getattr(decision_tree, "n_classes_", 0))]
    class_names = class_names if has_class_line else None
    shown = precision, label, impurity, node_ids, proportion, "x[{}]", decision_tree.criterion
    tree = TreeLabels.of(decision_tree, Options(feature_names, class_names, *shown))
    colours = _Colours(tree, fill_colors)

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
        text = '"(...)"' if is_hidden else _dot_label(tree.box(node), is_html=special_characters)
        fill = f', fillcolor="{"#C0C0C0" if is_hidden else colours.colour(node)}"' if filled else ""
        lines.append(f"{number} [label={text}{fill}] ;")
        if parent >= 0:
            is_left = bool(node == tree.trees.left[parent])
            angle = 45 if is_left != rotate else -45
            answer = f' [labeldistance=2.5, labelangle={angle}, headlabel="{is_left}"]'
            lines.append(
                f"{tree.numbers[parent]} -> {number}{answer * (parent == 0 and not is_hidden)} ;"
            )
        is_end = is_hidden or not tree.trees.is_split[node]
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


@dataclass
class _Colours:
    """The colour of each node."""

    tree: TreeLabels
    fill_colors: Sequence[Any] | None

    @cached_property
    def _palette(self) -> Array:
        """The (classes, 3) colours from 0 to 255; by default of evenly spaced hues from orange."""
        if self.fill_colors is not None:
            to_rgb = require_matplotlib().colors.to_rgb
            return np.array([to_rgb(colour) for colour in self.fill_colors]) * 255
        hues = 25 + np.arange(len(self.tree.outputs[0])) * 360 // len(self.tree.outputs[0])
        return np.floor(
            [np.multiply(colorsys.hsv_to_rgb(hue / 360, 0.75, 0.9), 255) for hue in hues]
        )

    @cached_property
    def _strengths(self) -> Array:
        """The (nodes,) depth of colour: by the leading class's margin, the value, or the purity."""
        first = self.tree.outputs[0]
        if len(self.tree.outputs) == 1 and len(first) > 1:
            second_largest, largest = np.sort(first, axis=0)[-2:]
            return (largest - second_largest) / (1 - second_largest)
        measure = first[0] if len(self.tree.outputs) == 1 else -self.tree.impurities
        return (measure - measure.min()) / (np.ptp(measure) or 1)

    def colour(self, node: int) -> str:
        """Return a node's colour in hexadecimal."""
        leading = self.tree.outputs[0][:, node].argmax() if len(self.tree.outputs) == 1 else 0
        strength = self._strengths[node]
        mixed = np.rint(strength * self._palette[leading] + (1 - strength) * 255)
        return "#" + mixed.astype(np.uint8).tobytes().hex()
