"""A picture of a tree. All lengths are in points."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from rich.cells import cell_len

from arraywood._utils.output import PALETTE, literal_text, printable, require_matplotlib
from arraywood.tree._labels import Options, TreeLabels, check_depth

_FONT_SIZE = 9
_PADDING, _BAR, _GAP_ACROSS, _GAP_DOWN, _KEY = 5, 7, 10, 34, 26
_DEFAULT_LEAVES, _MAX_LEAVES = 20, 256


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


@dataclass(frozen=True)
class Style:
    """The options of `plot_tree` that say how the picture looks."""

    colours: Sequence[Any] = PALETTE
    filled: bool = True
    rounded: bool = False
    fontsize: float | None = None


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[Any] | None = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 4,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Sequence[Any] | None = None,
) -> Any:
    """Draw a fitted tree, with each node's question, number of rows, and mix of classes or value.

    Needs Matplotlib. With several outputs, the mix shown is the first one's. The picture says
    so if its shares are weighted, as they are for a tree of a forest.

    Parameters
    ----------
    decision_tree : tree
        A fitted tree, or one of a forest, such as ``forest[0]``.
    max_depth : int, optional
        The depth to draw. By default the greatest that gives at most 20 end boxes; the limit is
        256 of them.
    feature_names, class_names : sequence, optional
        By default the model's own, as for ``class_names=True``.
    label : {"all", "root", "none"}, default="all"
        The boxes in which figures have a word beside them, such as "rows".
    filled : bool, default=True
        Tint each box with the colour of its largest class, or by its value.
    impurity, node_ids : bool, default=False
        Also show each node's impurity, and its number in ``tree_``.
    proportion : bool, default=False
        Show rows as a percentage of the root's.
    rounded : bool, default=False
        Round the corners of the boxes.
    precision : int, default=4
        Decimals. A threshold gets more where these would misplace a training row.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure of the right size.
    fontsize : float, optional
        By default 9 on a new figure, and whatever fits on `ax`.
    fill_colors : sequence of colours, optional
        One for each class.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if label not in ("all", "root", "none"):
        raise ValueError(f"label must be 'all', 'root' or 'none', not {label!r}.")
    if not isinstance(precision, Integral) or precision < 0:
        raise ValueError(f"precision must be a whole number of at least 0, not {precision!r}.")
    class_names = None if isinstance(class_names, bool) else class_names
    shown = precision, label, impurity, node_ids, proportion
    tree = TreeLabels.of(decision_tree, Options(feature_names, class_names, *shown))
    if fill_colors is not None and tree.classes and len(fill_colors) != len(tree.classes[0]):
        raise ValueError(f"fill_colors must have {len(tree.classes[0])} colours, one a class.")
    colours = PALETTE if fill_colors is None else list(fill_colors)
    style = Style(colours, filled, rounded, fontsize)
    max_depth = _drawn_depth(tree, max_depth)
    if ax is not None:
        _draw(tree, ax, style, *_lay_out(tree, max_depth, ax, style))
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return fill_figure(pyplot.figure(), tree, max_depth, style)


def fill_figure(figure: Any, tree: TreeLabels, max_depth: int, style: Style) -> Any:
    """Draw a tree on an empty figure, which is resized to suit it, and return the axes."""
    ax = figure.add_axes((0, 0, 1, 1))
    width, height, boxes = _lay_out(tree, max_depth, ax, style)
    inches_per_point = (style.fontsize or _FONT_SIZE) / _FONT_SIZE / 72
    figure.set_size_inches(width * inches_per_point, height * inches_per_point)
    _draw(tree, ax, style, width, height, boxes)
    return ax


def _drawn_depth(tree: TreeLabels, max_depth: int | None) -> int:
    n_ends = 1 + np.cumsum([0, *map(len, tree.trees.splits_by_depth)])
    if max_depth is None:
        return int((n_ends <= _DEFAULT_LEAVES).sum()) - 1
    check_depth(max_depth)
    if n_ends[: max_depth + 1][-1] > _MAX_LEAVES:
        raise ValueError(
            f"max_depth={max_depth} would draw more than {_MAX_LEAVES} leaves. Lower it, or read "
            "the whole tree with tree_rules."
        )
    return max_depth


def _lay_out(
    tree: TreeLabels, max_depth: int, ax: Any, style: Style
) -> tuple[float, float, list[_Box]]:
    """Put the captions on `ax`, place their boxes, and return the picture's size and the boxes."""
    font = {"ha": "center", "va": "top", "fontsize": _FONT_SIZE, **literal_text()}
    boxes = {}
    for node, parent, depth in tree.walk(max_depth):
        is_end = depth == max_depth or not tree.trees.is_split[node]
        caption = "\n".join(tree.box(node, is_end=is_end))
        text = ax.text(0, 0, caption, color="#1a1a1a", zorder=3, **font)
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
            first = outlines.pop(left)
            second = outlines.pop(left + 1)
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
    key_width = sum(width for *_, width in _key_entries(tree, style))
    width = max(np.ptp(outlines[0]), key_width) + 2 * _GAP_ACROSS
    root_x = (width - outlines[0].min() - outlines[0].max()) / 2
    for box in boxes.values():
        box.x += boxes[box.parent].x if box.parent >= 0 else root_x
        box.y = tops[box.depth]
    return width, tops[-1] - _GAP_DOWN + _GAP_ACROSS, list(boxes.values())


def _key_entries(tree: TreeLabels, style: Style) -> list[tuple[str, Any, float]]:
    """Return each entry's text, colour and width. Classes that outnumber the colours have none."""
    classes = tree.classes[0] if tree.classes else []
    entries = list(zip(map(printable, classes), style.colours, strict=False))
    if len(entries) < len(classes):
        entries = []
    if not np.allclose(tree.values.weight, tree.trees.n_rows, rtol=1e-9, atol=0):
        entries.append(
            (f"{'Shares' if tree.classes else 'Values'} are weighted; rows are not.", "none")
        )
    return [(text, colour, 24 + cell_len(text) * _FONT_SIZE * 0.65) for text, colour in entries]


def _draw(
    tree: TreeLabels, ax: Any, style: Style, width: float, height: float, boxes: list[_Box]
) -> None:
    """Draw laid-out boxes on `ax`, scaled so that a picture of this size fits."""
    from matplotlib.colors import to_rgb
    from matplotlib.patches import FancyBboxPatch, Rectangle

    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    room = ax.get_window_extent().size * 72 / ax.figure.dpi
    size = style.fontsize or _FONT_SIZE * min(room[0] / width, room[1] / height, 1.5)
    by_node = {box.node: box for box in boxes}
    colours = style.colours
    for box in boxes:
        left = box.x - box.width / 2
        shares = tree.outputs[0][:, box.node]
        if not tree.classes:
            # The bar is as long as the value is high.
            shares = (shares - tree.outputs[0].min()) / (np.ptp(tree.outputs[0]) or 1)
        colour = np.array(to_rgb(colours[int(shares.argmax()) % len(colours)]))
        tint = 0.2 * shares.max() ** 2 * style.filled
        shape = "round,pad=0,rounding_size=6" if style.rounded else "square,pad=0"
        frame = FancyBboxPatch((left, box.y), box.width, box.height, shape, ec="#888", lw=0.7)
        ax.add_patch(frame).set_facecolor(1 - tint * (1 - colour))
        edges = left + box.width * np.append(0, shares.cumsum())
        for index in shares.nonzero()[0].tolist():
            corner = edges[index], box.y + box.height - _BAR
            part = Rectangle(corner, box.width * shares[index], _BAR, lw=0)
            ax.add_patch(part).set(facecolor=colours[index % len(colours)], clip_path=frame)
        box.text.set(position=(box.x, box.y + _PADDING), fontsize=size)
        if box.parent >= 0:
            above = by_node[box.parent]
            bend = box.y - _GAP_DOWN * 0.6
            path = [above.x, above.x, box.x, box.x], [above.y + above.height, bend, bend, box.y]
            ax.plot(*path, color="#888", lw=0.8, zorder=0)
            answer = "yes" if box.x < above.x else "no"
            ax.text(box.x + 3, box.y - 5, answer, fontsize=size * 0.9, color="#555")
    x = float(_GAP_ACROSS)
    for name, entry_colour, entry_width in _key_entries(tree, style):
        ax.add_patch(Rectangle((x, 8), 9, 9, fc=entry_colour, lw=0))
        ax.text(x + 13, 13, name, va="center", fontsize=size, **literal_text())
        x += entry_width
