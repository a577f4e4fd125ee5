"""What the boxes in a picture of a tree say."""

import textwrap
from dataclasses import dataclass

import numpy as np

from arraywood._names import printable
from arraywood.tree._named import NamedTree

_LISTED_CLASSES, _LISTED_LEVELS = 3, 8


@dataclass(frozen=True)
class Captions:
    """The options of `plot_tree` that bear on the text."""

    label: str = "all"
    impurity: bool = False
    node_ids: bool = False
    proportion: bool = False
    precision: int = 4

    def text(self, tree: NamedTree, node: int, is_end: bool) -> str:
        """Return the lines of one box."""
        if is_end:
            title = "\N{RIGHTWARDS ARROW} " + tree.label(node)
        else:
            title = f"{tree.condition(node, tree.trees.left[node]).shortened(_LISTED_LEVELS)}?"
        lines = textwrap.wrap(title, 32, break_long_words=False, break_on_hyphens=False)
        is_labelled = self.label == "all" or (self.label == "root" and node == 0)
        if self.node_ids:
            lines.insert(0, f"{'node ' * is_labelled}#{tree.numbers[node]}")
        if self.impurity:
            impurity = tree.values.impurities()[node]
            lines.append(
                f"{tree.values.criterion} " * is_labelled + f"{impurity:.{self.precision}f}"
            )
        n_rows = int(tree.trees.n_rows[node])
        if self.proportion:
            lines.append(f"{n_rows / tree.trees.n_rows[0]:.1%}" + " of rows" * is_labelled)
        else:
            lines.append(f"{n_rows:,}" + f" row{'s' * (n_rows != 1)}" * is_labelled)
        if tree.classes:
            lines += _class_mix(tree, node)
        elif not is_end:
            lines.append("value " * is_labelled + tree.label(node))
        if is_end and tree.trees.is_split[node]:
            lines.append("(splits further)")
        return "\n".join(lines)


def _class_mix(tree: NamedTree, node: int) -> list[str]:
    shares = tree.outputs[0][:, node]
    largest = [index for index in np.argsort(-shares, kind="stable") if shares[index] > 0]
    mix = [(printable(tree.classes[0][index]), shares[index]) for index in largest]
    if len(mix) > _LISTED_CLASSES + 1:
        mix[_LISTED_CLASSES:] = [("others", shares[largest[_LISTED_CLASSES:]].sum())]
    return [f"{name} {share:.0%}" if share >= 0.01 else f"{name} <1%" for name, share in mix]
