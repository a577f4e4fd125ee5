"""A tree in Graphviz's DOT language, laid out as scikit-learn's."""

import colorsys
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sklearn.tree

from arraywood._arrays import Array
from arraywood._drawing import require_matplotlib
from arraywood._files import write_atomically
from arraywood.tree._export import named_tree
from arraywood.tree._lone import LoneTree
from arraywood.tree._named import NamedTree, check_depth

_LISTED_LEVELS = 8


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
        As for `plot_tree`.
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
    if not isinstance(decision_tree, LoneTree):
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
    tree = named_tree(
        decision_tree, feature_names, class_names if has_class_line else None, "x[{}]"
    )
    shown = label, impurity, node_ids, proportion, has_class_line
    boxes = _Boxes(
        tree, decision_tree.criterion, *shown, special_characters, precision, fill_colors
    )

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
        text = '"(...)"' if is_hidden else boxes.label(node)
        fill = f', fillcolor="{"#C0C0C0" if is_hidden else boxes.colour(node)}"' if filled else ""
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


@dataclass
class _Boxes:
    """The text and the colour of each node."""

    tree: NamedTree
    criterion: str
    labelled: str
    impurity: bool
    node_ids: bool
    proportion: bool
    has_class_line: bool
    is_html: bool
    precision: int
    fill_colors: Sequence[Any] | None

    @cached_property
    def _impurities(self) -> Array:
        return self.tree.values.impurities()

    @cached_property
    def _weights(self) -> Array:
        return self.tree.values.weight

    def label(self, node: int) -> str:
        """Return a node's label, with its quotes or brackets."""
        tree, trees = self.tree, self.tree.trees
        is_labelled = self.labelled == "all" or (self.labelled == "root" and node == 0)
        lines = [f"{'node ' * is_labelled}#{tree.numbers[node]}"] if self.node_ids else []
        if trees.is_split[node] and tree.is_numeric(node):
            threshold = round(trees.threshold[node], self.precision)
            lines.append(f"{tree.columns[trees.feature[node]]} <= {threshold}")
        elif trees.is_split[node]:
            lines.append(str(tree.condition(node, trees.left[node]).shortened(_LISTED_LEVELS)))
        n_rows = trees.n_rows[node]
        figures = {
            self.criterion: round(self._impurities[node], self.precision)
            if self.impurity
            else None,
            "samples": f"{100 * n_rows / trees.n_rows[0]:.1f}%" if self.proportion else n_rows,
            "value": self._value_text(node),
            "class": tree.label(node) if self.has_class_line and tree.classes else None,
        }
        for name, figure in figures.items():
            if figure is not None:
                lines += (f"{name} = {figure}" if is_labelled else str(figure)).split("\n")
        if not self.is_html:
            return '"' + "\\n".join(map(_quoted, lines)) + '"'
        text = "<br/>".join(html.escape(line, quote=False) for line in lines)
        text = re.sub(r"\b([xy])\[(\d+)\]", r"\1<SUB>\2</SUB>", text)
        return f"<{text.replace('&lt;=', '&le;')}>"

    def _value_text(self, node: int) -> str:
        values = [output[:, node] for output in self.tree.outputs]
        if self.tree.classes and not self.proportion:
            values = [shares * self._weights[node] for shares in values]
            if all((abs(each - each.round()) < 1e-9).all() for each in values):
                values = [each.round().astype(np.int64) for each in values]
        rows = [str(each.round(self.precision).tolist()) for each in values]
        if len(rows) > 1:
            return "[" + "\n".join(rows) + "]"
        return rows[0].strip("[]") if len(values[0]) == 1 else rows[0]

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
        measure = first[0] if len(self.tree.outputs) == 1 else -self._impurities
        return (measure - measure.min()) / (np.ptp(measure) or 1)

    def colour(self, node: int) -> str:
        """Return a node's colour in hexadecimal."""
        leading = self.tree.outputs[0][:, node].argmax() if len(self.tree.outputs) == 1 else 0
        strength = self._strengths[node]
        mixed = np.rint(strength * self._palette[leading] + (1 - strength) * 255)
        return "#" + mixed.astype(np.uint8).tobytes().hex()
