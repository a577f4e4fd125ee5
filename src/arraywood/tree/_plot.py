"""A picture of a tree. All lengths are in points."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rich.cells import cell_len

from arraywood._drawing import PALETTE, literal_text, require_matplotlib
from arraywood._names import printable
from arraywood.tree._conditions import NamedTree

_FONT_SIZE = 9
_PADDING, _BAR, _GAP_ACROSS, _GAP_DOWN, _KEY = 5, 7, 10, 34, 26
_DEFAULT_LEAVES, _MAX_LEAVES = 20, 256
_LISTED_CLASSES, _LISTED_LEVELS = 3, 8


@dataclass
class _Box:
    """One drawn node: `x` is its centre, and `y` the distance of its top from the root's."""

    node: int
    parent: int
    depth: int
    is_end: bool
    text: Any
    width: float
    height: float
    x: float = 0.0
    y: float = 0.0


def plot_tree(
    model: Any,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
    ax: Any = None,
) -> Any:
    """Draw a fitted tree, with each node's question, number of rows and mix of classes.

    Needs Matplotlib. With several outputs, the mix shown is the first one's.

    Parameters
    ----------
    model : DecisionTreeClassifier
    max_depth : int, optional
        Levels of splits to draw. By default as many as give at most 20 end boxes; the limit is
        256 of them.
    feature_names, class_names : sequence, optional
        By default the model's own.
    ax : matplotlib.axes.Axes, optional
        Where to draw, with the text scaled to fit. By default a new figure of the right size.

    Returns
    -------
    matplotlib.axes.Axes
    """
    tree = NamedTree(model, feature_names, class_names)
    max_depth = _drawn_depth(tree, max_depth)
    if ax is not None:
        _draw(tree, ax, *_lay_out(tree, max_depth, ax))
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return fill_figure(pyplot.figure(), tree, max_depth)


def fill_figure(figure: Any, tree: NamedTree, max_depth: int) -> Any:
    """Draw a tree on an empty figure, which is resized to suit it, and return the axes."""
    ax = figure.add_axes((0, 0, 1, 1))
    width, height, boxes = _lay_out(tree, max_depth, ax)
    figure.set_size_inches(width / 72, height / 72)
    _draw(tree, ax, width, height, boxes)
    return ax


def _drawn_depth(tree: NamedTree, max_depth: int | None) -> int:
    n_ends = 1 + np.cumsum([0, *map(len, tree.trees.splits_by_depth)])
    if max_depth is None:
        return int((n_ends <= _DEFAULT_LEAVES).sum()) - 1
    if max_depth < 0:
        raise ValueError(f"max_depth must be at least 0, not {max_depth}.")
    if n_ends[: max_depth + 1][-1] > _MAX_LEAVES:
        raise ValueError(
            f"max_depth={max_depth} would draw more than {_MAX_LEAVES} leaves. Lower it, or read "
            "the whole tree with tree_rules."
        )
    return max_depth


def _caption(tree: NamedTree, node: int, is_end: bool) -> str:
    if is_end:
        title = "\N{RIGHTWARDS ARROW} " + tree.label(node)
    else:
        condition = tree.condition(node, tree.trees.left[node])
        if condition.levels and (hidden := len(condition.levels) - _LISTED_LEVELS) > 1:
            condition = replace(condition, levels=(*condition.levels[:-hidden], f"{hidden} more"))
        title = f"{condition}?"
    n_rows, shares = int(tree.trees.n_rows[node]), tree.shares[0][:, node]
    lines = textwrap.wrap(title, 32, break_long_words=False, break_on_hyphens=False)
    lines.append(f"{n_rows:,} row{'s' * (n_rows != 1)}")
    largest = [index for index in np.argsort(-shares, kind="stable") if shares[index] > 0]
    mix = [(printable(tree.classes[0][index]), shares[index]) for index in largest]
    if len(mix) > _LISTED_CLASSES + 1:
        mix[_LISTED_CLASSES:] = [("others", shares[largest[_LISTED_CLASSES:]].sum())]
    lines += [f"{name} {share:.0%}" if share >= 0.01 else f"{name} <1%" for name, share in mix]
    if is_end and tree.trees.is_split[node]:
        lines.append("(splits further)")
    return "\n".join(lines)


def _lay_out(tree: NamedTree, max_depth: int, ax: Any) -> tuple[float, float, list[_Box]]:
    """Put the captions on `ax`, place their boxes, and return the picture's size and the boxes."""
    style = {"ha": "center", "va": "top", "fontsize": _FONT_SIZE, **literal_text()}
    boxes = {}
    for node, parent, depth in tree.walk(max_depth):
        is_end = depth == max_depth or not tree.trees.is_split[node]
        caption = _caption(tree, node, is_end)
        text = ax.text(0, 0, caption, color="#1a1a1a", zorder=3, **style)
        width, height = text.get_window_extent().size * 72 / ax.figure.dpi
        # Wide letters are measured too narrow when only a browser has their font.
        width = max(width, max(map(cell_len, caption.split("\n"))) * _FONT_SIZE * 0.52)
        size = 1.06 * width + 2 * _PADDING, 1.04 * height + 2 * _PADDING + _BAR
        boxes[node] = _Box(node, parent, depth, is_end, text, *size)

    # From the bottom up, push sibling subtrees as close as their outlines allow. An outline is
    # the (depths, 2) left and right edges, relative to the subtree's root.
    outlines: dict[int, Any] = {}
    for box in reversed(boxes.values()):
        outline = [(-box.width / 2, box.width / 2)]
        if not box.is_end:
            left = int(tree.trees.left[box.node])
            first, second = outlines.pop(left), outlines.pop(left + 1)
            half = (max(a[1] - b[0] for a, b in zip(first, second, strict=False)) + _GAP_ACROSS) / 2
            boxes[left].x, boxes[left + 1].x = -half, half
            for depth in range(max(len(first), len(second))):
                edges = np.concatenate([*(first - half)[depth:][:1], *(second + half)[depth:][:1]])
                outline.append((edges.min(), edges.max()))
        outlines[box.node] = np.array(outline)

    heights = np.zeros(len(outlines[0]))
    for box in boxes.values():
        heights[box.depth] = max(heights[box.depth], box.height)
    tops = _KEY + np.append(0, np.cumsum(heights + _GAP_DOWN))
    key_width = sum(width for _, width in _key_entries(tree))
    width = max(np.ptp(outlines[0]), key_width) + 2 * _GAP_ACROSS
    root_x = (width - outlines[0].min() - outlines[0].max()) / 2
    for box in boxes.values():
        box.x += boxes[box.parent].x if box.parent >= 0 else root_x
        box.y = tops[box.depth]
    return width, tops[-1] - _GAP_DOWN + _GAP_ACROSS, list(boxes.values())


def _key_entries(tree: NamedTree) -> list[tuple[str, float]]:
    """Return each class's name and width in the key, unless they outnumber the colours."""
    names = [printable(name) for name in tree.classes[0]]
    if len(names) > len(PALETTE):
        return []
    return [(name, 24 + cell_len(name) * _FONT_SIZE * 0.65) for name in names]


def _draw(tree: NamedTree, ax: Any, width: float, height: float, boxes: list[_Box]) -> None:
    """Draw laid-out boxes on `ax`, scaled so that a picture of this size fits."""
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Rectangle

    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    room = ax.get_window_extent().size * 72 / ax.figure.dpi
    size = _FONT_SIZE * min(room[0] / width, room[1] / height, 1.5)
    by_node = {box.node: box for box in boxes}
    for box in boxes:
        left, shares = box.x - box.width / 2, tree.shares[0][:, box.node]
        colour = np.array(to_rgb(PALETTE[shares.argmax() % len(PALETTE)]))
        fill = 0.84 + 0.16 * colour if box.is_end else "white"
        ax.add_patch(Rectangle((left, box.y), box.width, box.height, fc=fill, ec="#888", lw=0.7))
        edges = left + box.width * np.append(0, shares.cumsum())
        for index in shares.nonzero()[0]:
            corner = edges[index], box.y + box.height - _BAR
            part = Rectangle(corner, box.width * shares[index], _BAR, lw=0)
            ax.add_patch(part).set_facecolor(PALETTE[index % len(PALETTE)])
        box.text.set(position=(box.x, box.y + _PADDING), fontsize=size)
        if box.parent >= 0:
            above = by_node[box.parent]
            bend = box.y - _GAP_DOWN * 0.6
            path = [above.x, above.x, box.x, box.x], [above.y + above.height, bend, bend, box.y]
            ax.plot(*path, color="#888", lw=0.8, zorder=0)
            answer = "yes" if box.x < above.x else "no"
            ax.text(box.x + 3, box.y - 5, answer, fontsize=size * 0.9, color="#555")
    x = float(_GAP_ACROSS)
    for class_colour, (name, entry_width) in zip(PALETTE, _key_entries(tree), strict=False):
        ax.add_patch(Rectangle((x, 8), 9, 9, fc=class_colour, lw=0))
        ax.text(x + 13, 13, name, va="center", fontsize=size, **literal_text())
        x += entry_width
