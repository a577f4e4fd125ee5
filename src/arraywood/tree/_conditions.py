"""A fitted tree in the user's words: conditions on named columns, and named classes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import floor, inf, isnan, ldexp
from typing import Any, Self

import numpy as np

from arraywood import _names
from arraywood._cart.categories import RARE
from arraywood._cart.criteria import output_slices
from arraywood._inputs.times import time_text
from arraywood.tree._classifier import DecisionTreeClassifier

#: What would make a level look like several, like none, or like part of the sentence.
_MISLEADING = re.compile(r"""^$|^\s|\s$|^['"]|[,{}]|\.\.\.|\b(and|or|missing)\b""")
_LONGEST_LEVEL = 40


@dataclass(frozen=True)
class Condition:
    """What one or more splits on a path ask of a column.

    Attributes
    ----------
    above, at_most : str or None
        Thresholds, as printed.
    levels : tuple of str or None
        The levels that pass, as printed; with `excludes`, the only ones that do not.
    takes_values, takes_missing : bool
        Whether any value can pass, and whether a missing one does.
    saw_missing : bool
        Whether training rows had missing values here; otherwise they go unmentioned.
    """

    column: str
    takes_missing: bool
    saw_missing: bool
    takes_values: bool = True
    above: str | None = None
    at_most: str | None = None
    levels: tuple[str, ...] | None = None
    excludes: bool = False

    def narrowed(self, deeper: Self) -> Self:
        """Merge with a condition further down the path, whose limits lie inside these."""
        levels = deeper.levels
        if deeper.excludes and self.levels is not None:
            ruled_out = set(deeper.levels or ())
            kept = tuple(level for level in self.levels if level not in ruled_out)
            levels = kept + (deeper.levels or ()) if self.excludes else kept
        return replace(
            deeper,
            levels=levels,
            excludes=self.excludes and deeper.excludes,
            takes_missing=self.takes_missing and deeper.takes_missing,
            saw_missing=self.saw_missing or deeper.saw_missing,
            above=deeper.above or self.above,
            at_most=deeper.at_most or self.at_most,
        )

    def shortened(self, n_listed: int) -> Self:
        """Return the condition with a long set of levels, and long levels, cut short."""
        if self.levels is None:
            return self
        n_hidden = len(self.levels) - n_listed
        listed = self.levels if n_hidden <= 1 else self.levels[:n_listed]
        cut = [s if len(s) <= _LONGEST_LEVEL else s[: _LONGEST_LEVEL - 3] + "..." for s in listed]
        return replace(self, levels=(*cut, *[f"... {n_hidden:,} more"] * (n_hidden > 1)))

    @property
    def has_alternative(self) -> bool:
        """Whether the text ends in "or missing"."""
        return self.takes_values and self.takes_missing and self.saw_missing

    def __str__(self) -> str:
        if not self.takes_values:
            return f"{self.column} is missing"
        if self.levels:
            text = (
                f"{self.column} {'not in' if self.excludes else 'in'} {{{', '.join(self.levels)}}}"
            )
        elif self.above and self.at_most:
            text = f"{self.above} < {self.column} <= {self.at_most}"
        elif self.above:
            text = f"{self.column} > {self.above}"
        elif self.at_most:
            text = f"{self.column} <= {self.at_most}"
        else:
            text = f"{self.column} is not missing"
        return text + " or missing" * self.has_alternative


def level_text(level: Any, *, among_others: bool) -> str:
    """Print a level, in quotes if it could be misread or is text `among_others` that are not."""
    text = str(level)
    is_plain = _names.printable(text) == text and not _MISLEADING.search(text)
    return text if is_plain and not (among_others and isinstance(level, str)) else repr(text)


def threshold_text(threshold: float, margin: float, decimals: int) -> str:
    """Print a threshold with `decimals`, or as many more as keep it within `margin` of itself."""
    is_ordinary = threshold == 0 or 1e-12 <= abs(threshold) < 1e15
    for digits in range(decimals, decimals + 30):
        text = f"{threshold:z.{digits}{'f' if is_ordinary else 'e'}}"
        if float(text) == threshold or abs(float(text) - threshold) < margin:
            break
    return text


class NamedTree:
    """A fitted tree with printable names. Nodes are numbered as in the engine."""

    def __init__(
        self,
        model: Any,
        feature_names: Sequence[Any] | None,
        class_names: Sequence[Any] | None,
        decimals: int = 4,
    ) -> None:
        if not isinstance(model, DecisionTreeClassifier):
            raise TypeError(
                f"Expected arraywood's DecisionTreeClassifier, not {type(model).__module__}."
                f"{type(model).__name__}. For a forest, pass one of its estimators_."
            )
        self.trees = model._fitted().trees
        self.numbers = model._fitted().node_numbers
        self.criterion = model._fitted().criterion
        self._categories, self._kinds = model.categories_, model.feature_kinds_
        self._decimals = decimals
        self._has_mixed_levels = [
            levels is not None and len({isinstance(level, str) for level in levels}) > 1
            for levels in self._categories or []
        ]
        # A forest's tree is shown with the forest's names.
        columns, classes = model._fitted().views.get("names", (None, model._class_lists()))
        if feature_names is not None or columns is None:
            columns = _names.feature_names(model) if feature_names is None else feature_names
        self.columns = [_names.printable(name) for name in columns]
        if len(self.columns) != model.n_features_in_:
            raise ValueError(f"feature_names must have {model.n_features_in_} names.")
        self.classes: list[Any] = classes
        if class_names is not None:
            if self.trees.n_classes != (len(class_names),):
                raise ValueError(
                    "class_names must have one name for each class of a single output."
                )
            self.classes = [list(class_names)]
        every_node = np.arange(self.trees.n_nodes)
        self._predicted = self.trees.predictions(every_node)
        shares = self.trees.shares(every_node)
        #: For each output, the (classes, nodes) shares.
        self.shares = [shares[part] for part in output_slices(self.trees.n_classes)]

    def walk(self, max_depth: int | None = None) -> Iterator[tuple[int, int, int]]:
        """Yield (node, parent, depth), depth first and left first; the root's parent is -1."""
        stack = [(0, -1, 0)]
        while stack:
            yield stack[-1]
            node, _, depth = stack.pop()
            if self.trees.is_split[node] and depth != max_depth:
                left = int(self.trees.left[node])
                stack += [(left + 1, node, depth + 1), (left, node, depth + 1)]

    def prediction(self, node: int) -> list[tuple[Any, float]]:
        """Return the class that a node predicts, and its probability, for each output."""
        outputs = zip(self.classes, self.shares, self._predicted[:, node], strict=True)
        return [(classes[index], float(shares[index, node])) for classes, shares, index in outputs]

    def label(self, node: int) -> str:
        """Return what a node predicts, as text."""
        return ", ".join(_names.printable(label) for label, _ in self.prediction(node))

    def condition(self, parent: int, child: int) -> Condition:
        """Return what a row must satisfy to go from `parent` to `child`."""
        trees, is_left = self.trees, bool(child == self.trees.left[parent])
        feature, threshold = trees.feature[parent], float(trees.threshold[parent])
        condition = Condition(
            self.columns[feature],
            takes_missing=bool(trees.missing_left[parent]) == is_left,
            saw_missing=bool(trees.saw_missing[parent]),
        )
        if isnan(threshold):
            return self._on_levels(condition, parent, is_left)
        if threshold == inf:
            return replace(condition, takes_values=is_left)
        bound = self._bound(feature, threshold, ldexp(1, int(trees.margin_power[parent])))
        return replace(condition, at_most=bound) if is_left else replace(condition, above=bound)

    def _on_levels(self, condition: Condition, node: int, is_left: bool) -> Condition:
        """List one side's levels; or, for the side with the rare ones, the other side's."""
        seen = self.trees.levels.at_nodes(node, node + 1)
        on_this_side = seen.goes_left == is_left
        takes_rare = bool((on_this_side & (seen.level == RARE)).any())
        codes = seen.level[on_this_side != takes_rare]
        levels = tuple(self._level(self.trees.feature[node], code) for code in codes)
        takes_values = takes_rare or bool(levels)
        return replace(condition, levels=levels, excludes=takes_rare, takes_values=takes_values)

    def _level(self, feature: int, code: int) -> str:
        level = self._categories[feature][code]  # type: ignore[index]
        return level_text(level, among_others=self._has_mixed_levels[feature])

    def _bound(self, feature: int, threshold: float, margin: float) -> str:
        kind = self._kinds[feature] if self._kinds else "number"
        if kind == "number":
            return threshold_text(threshold, margin, self._decimals)
        if kind == "ordered":
            return self._level(feature, floor(threshold))
        return time_text(threshold, kind, margin)


def check_depth(max_depth: int | None) -> None:
    """Refuse a negative limit on the depth that is shown."""
    if max_depth is not None and max_depth < 0:
        raise ValueError(f"max_depth must be at least 0, not {max_depth}.")
