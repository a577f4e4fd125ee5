"""A picture of a tree. All lengths are in points."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len

from arraywood._estimator.trees import TreeEstimator
from arraywood._utils.arrays import Array
from arraywood._utils.output import PALETTE, literal_text, printable, require_matplotlib
from arraywood.tree._labels import TreeLabels, check_box_options, check_depth

_FONT_SIZE = 9
_PADDING, _BAR, _GAP_ACROSS, _GAP_DOWN, _KEY = 5, 7, 10, 34, 26
_DEFAULT_LEAVES, _MAX_LEAVES = 20, 256
_BOX_CLASSES = 3


@dataclass
class _Box:
    """One drawn node: `x` is its centre, and `y` the distance of its top from the picture's."""

    parent: int
    depth: int
    text: Any
    width: float
    height: float
    x: float = 0.0
    y: float = 0.0


def plot_tree(
    decision_tree: TreeEstimator,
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
    check_box_options(label, precision)
    class_names = None if isinstance(class_names, bool) else class_names
    tree = TreeLabels(decision_tree, feature_names, class_names, precision)
    if fill_colors is not None and tree.classes and len(fill_colors) != len(tree.classes[0]):
        raise ValueError(f"fill_colors must have {len(tree.classes[0])} colours, one a class.")
    colours = PALETTE if fill_colors is None else list(fill_colors)
    max_depth, trees = _drawn_depth(tree, max_depth), tree.trees
    if is_new := ax is None:
        require_matplotlib()
        from matplotlib import pyplot

        ax = pyplot.figure().add_axes((0, 0, 1, 1))

    def caption(node: int, is_end: bool) -> list[str]:
        has_words = label == "all" or (label == "root" and node == 0)
        lines = [f"{'node ' * has_words}#{tree.numbers[node]}"] * node_ids
        title = f"\N{RIGHTWARDS ARROW} {tree.label(node)}" if is_end else f"{tree.question(node)}?"
        lines += textwrap.wrap(title, 32, break_long_words=False, break_on_hyphens=False)
        if impurity:
            name = f"{tree.values.criterion} " * has_words
            lines.append(f"{name}{tree.impurities[node]:.{precision}f}")
        n_rows = trees.n_rows[node]
        if proportion:
            lines.append(f"{n_rows / trees.n_rows[0]:.1%}" + " of rows" * has_words)
        else:
            lines.append(f"{n_rows:,}" + (" row" if n_rows == 1 else " rows") * has_words)
        if tree.classes:
            lines += _class_mix(tree, node)
        elif not is_end:
            lines.append("value " * has_words + tree.label(node))
        return lines + ["(splits further)"] * bool(is_end and trees.is_split[node])

    boxes = {
        node: _box(ax, parent, depth, caption(node, depth == max_depth or not trees.is_split[node]))
        for node, parent, depth in tree.walk(max_depth)
    }
    key = _key_entries(tree, colours)
    size = _lay_out(boxes, trees.left, sum(width for *_, width in key))
    ax.set(xlim=(0, size[0]), ylim=(size[1], 0))
    ax.set_axis_off()
    if is_new:
        ax.figure.set_size_inches(size * (fontsize or _FONT_SIZE) / _FONT_SIZE / 72)
    room = ax.get_window_extent().size * 72 / ax.figure.dpi
    fontsize = fontsize or _FONT_SIZE * min(*room / size, 1.5)
    _draw_boxes(ax, boxes, tree, colours, filled=filled, rounded=rounded)
    _draw_words(ax, boxes, key, fontsize)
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


def _class_mix(tree: TreeLabels, node: int) -> list[str]:
    shares = tree.outputs[0][:, node]
    largest = [index for index in np.argsort(-shares, kind="stable") if shares[index] > 0]
    mix = [(printable(tree.classes[0][index]), shares[index]) for index in largest]
    if len(mix) > _BOX_CLASSES + 1:
        mix[_BOX_CLASSES:] = [("others", shares[largest[_BOX_CLASSES:]].sum())]
    return [f"{name} {share:.0%}" if share >= 0.01 else f"{name} <1%" for name, share in mix]


def _box(ax: Any, parent: int, depth: int, lines: list[str]) -> _Box:
    """Put a caption on `ax`, and return the box that holds it, which has no place yet."""
    font = {"ha": "center", "va": "top", "fontsize": _FONT_SIZE, **literal_text()}
    text = ax.text(0, 0, "\n".join(lines), color="#1a1a1a", zorder=3, **font)
    width, height = text.get_window_extent().size * 72 / ax.figure.dpi
    # Wide letters are measured too narrow when only a browser has their font.
    width = max(width, max(map(cell_len, lines)) * _FONT_SIZE * 0.52)
    size = 1.06 * width + 2 * _PADDING, 1.04 * height + 2 * _PADDING + _BAR
    return _Box(parent, depth, text, *size)


def _lay_out(boxes: dict[int, _Box], left_child: Array, key_width: float) -> Array:
    """Place the boxes, which are by node and in preorder. Return the picture's (2,) size."""
    # From the bottom up, push sibling subtrees as close as their outlines allow. An outline is
    # the (depths, 2) left and right edges, relative to the subtree's root.
    outlines: dict[int, Array] = {}
    for node, box in reversed(boxes.items()):
        outline = [(-box.width / 2, box.width / 2)]
        if (left := left_child[node]) in outlines:
            first = outlines.pop(left)
            second = outlines.pop(left + 1)
            half = (max(a[1] - b[0] for a, b in zip(first, second, strict=False)) + _GAP_ACROSS) / 2
            boxes[left].x, boxes[left + 1].x = -half, half
            for depth in range(max(len(first), len(second))):
                edges = np.concatenate([*(first - half)[depth:][:1], *(second + half)[depth:][:1]])
                outline.append((edges.min(), edges.max()))
        outlines[node] = np.array(outline)

    heights = np.zeros(len(outlines[0]))
    for box in boxes.values():
        heights[box.depth] = max(heights[box.depth], box.height)
    tops = _KEY + np.append(0, np.cumsum(heights + _GAP_DOWN))
    width = max(np.ptp(outlines[0]), key_width) + 2 * _GAP_ACROSS
    root_x = (width - outlines[0].min() - outlines[0].max()) / 2
    for box in boxes.values():
        box.x += boxes[box.parent].x if box.parent >= 0 else root_x
        box.y = tops[box.depth]
    return np.array([width, tops[-1] - _GAP_DOWN + _GAP_ACROSS])


def _key_entries(tree: TreeLabels, colours: Sequence[Any]) -> list[tuple[str, Any, float]]:
    """Return each entry's text, colour and width. Classes that outnumber the colours have none."""
    classes = tree.classes[0] if tree.classes and len(tree.classes[0]) <= len(colours) else []
    entries = list(zip(map(printable, classes), colours, strict=False))
    if not np.allclose(tree.values.weight, tree.trees.n_rows, rtol=1e-9, atol=0):
        entries.append(
            (f"{'Shares' if tree.classes else 'Values'} are weighted; rows are not.", "none")
        )
    return [(text, colour, 24 + cell_len(text) * _FONT_SIZE * 0.65) for text, colour in entries]


def _draw_boxes(
    ax: Any,
    boxes: dict[int, _Box],
    tree: TreeLabels,
    colours: Sequence[Any],
    *,
    filled: bool,
    rounded: bool,
) -> None:
    """Draw each box's frame, and the bar of its classes or its value."""
    from matplotlib.colors import to_rgb
    from matplotlib.patches import FancyBboxPatch, Rectangle

    bars = tree.outputs[0]
    if not tree.classes:
        # The bar is as long as the value is high.
        bars = (bars - bars.min()) / (np.ptp(bars) or 1)
    shape = "round,pad=0,rounding_size=6" if rounded else "square,pad=0"
    for node, box in boxes.items():
        left, shares = box.x - box.width / 2, bars[:, node]
        colour = np.array(to_rgb(colours[int(shares.argmax()) % len(colours)]))
        tint = 0.2 * shares.max() ** 2 * filled
        frame = FancyBboxPatch((left, box.y), box.width, box.height, shape, ec="#888", lw=0.7)
        ax.add_patch(frame).set_facecolor(1 - tint * (1 - colour))
        edges = left + box.width * np.append(0, shares.cumsum())
        for index in shares.nonzero()[0].tolist():
            corner = edges[index], box.y + box.height - _BAR
            part = Rectangle(corner, box.width * shares[index], _BAR, lw=0)
            ax.add_patch(part).set(facecolor=colours[index % len(colours)], clip_path=frame)


def _draw_words(
    ax: Any, boxes: dict[int, _Box], key: list[tuple[str, Any, float]], size: float
) -> None:
    """Move the captions into their boxes, and draw the branches and the key."""
    from matplotlib.patches import Rectangle

    for box in boxes.values():
        box.text.set(position=(box.x, box.y + _PADDING), fontsize=size)
        if above := boxes.get(box.parent):
            bend = box.y - _GAP_DOWN * 0.6
            path = [above.x, above.x, box.x, box.x], [above.y + above.height, bend, bend, box.y]
            ax.plot(*path, color="#888", lw=0.8, zorder=0)
            answer = "yes" if box.x < above.x else "no"
            ax.text(box.x + 3, box.y - 5, answer, fontsize=size * 0.9, color="#555")
    x = float(_GAP_ACROSS)
    for name, colour, width in key:
        ax.add_patch(Rectangle((x, 8), 9, 9, fc=colour, lw=0))
        ax.text(x + 13, 13, name, va="center", fontsize=size, **literal_text())
        x += width
