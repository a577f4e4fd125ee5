"""A fitted tree in the user's words: named columns, levels and classes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import floor, inf, isnan, ldexp
from typing import Any

import numpy as np

from arraywood import _names
from arraywood._cart import RARE, ClassCounts, output_slices
from arraywood._inputs.times import time_text
from arraywood.tree._conditions import Condition, level_text, threshold_text
from arraywood.tree._lone import LoneTree


class NamedTree:
    """A fitted tree with printable names. Nodes are numbered as in the engine."""

    def __init__(
        self,
        model: Any,
        feature_names: Sequence[Any] | None,
        class_names: Sequence[Any] | None,
        decimals: int = 4,
    ) -> None:
        if not isinstance(model, LoneTree):
            raise TypeError(
                f"Expected one of arraywood's trees, not {type(model).__module__}."
                f"{type(model).__name__}. For a forest, pass one of its estimators_."
            )
        fitted = model._fitted()
        self.trees = fitted.trees
        self.numbers = fitted.node_numbers
        self.values = fitted.trees.values
        self._categories, self._kinds = model.categories_, model.feature_kinds_
        self._decimals = decimals
        self._has_mixed_levels = [
            levels is not None and len({isinstance(level, str) for level in levels}) > 1
            for levels in self._categories or []
        ]
        # A forest's tree is shown with the forest's names.
        columns, classes, _ = fitted.membership or (None, model._class_lists(), None)
        if feature_names is not None or columns is None:
            columns = _names.feature_names(model) if feature_names is None else feature_names  # type: ignore[assignment]
        self.columns = [_names.printable(name) for name in columns]  # type: ignore[union-attr]
        if len(self.columns) != model.n_features_in_:
            raise ValueError(f"feature_names must have {model.n_features_in_} names.")
        #: Each output's classes; empty for regression.
        self.classes: list[Any] = classes or []
        if class_names is not None and classes:
            if self.values.widths != (len(class_names),):
                raise ValueError(
                    "class_names must have one name for each class of a single output."
                )
            self.classes = [list(class_names)]
        every_node = np.arange(self.trees.n_nodes)
        predictions = self.values.predictions(every_node)
        #: For each output, the (classes, nodes) shares, or the (1, nodes) values.
        self.outputs = [predictions[part] for part in output_slices(self.values.widths)]
        if isinstance(self.values, ClassCounts):
            self._choices = self.values.choices(every_node)

    def walk(self, max_depth: int | None = None) -> Iterator[tuple[int, int, int]]:
        """Yield (node, parent, depth), depth first and left first; the root's parent is -1."""
        stack = [(0, -1, 0)]
        while stack:
            yield stack[-1]
            node, _, depth = stack.pop()
            if self.trees.is_split[node] and depth != max_depth:
                left = int(self.trees.left[node])
                stack += [(left + 1, node, depth + 1), (left, node, depth + 1)]

    def prediction(self, node: int) -> list[tuple[Any, ...]]:
        """Return, for each output, a node's class and its probability; or just its value."""
        if not self.classes:
            return [(float(value[0, node]),) for value in self.outputs]
        outputs = zip(self.classes, self.outputs, self._choices[:, node], strict=True)
        return [(classes[index], float(shares[index, node])) for classes, shares, index in outputs]

    def label(self, node: int) -> str:
        """Return what a node predicts, as text."""
        if self.classes:
            return ", ".join(_names.printable(label) for label, _ in self.prediction(node))
        # Enough digits to tell apart values that differ by a thousandth of their range.
        pairs = zip(self.prediction(node), self._value_ranges, strict=True)
        return ", ".join(
            threshold_text(value, span / 1000, self._decimals) for (value,), span in pairs
        )

    @cached_property
    def _value_ranges(self) -> list[float]:
        return [float(np.ptp(value) or abs(value[0, 0])) for value in self.outputs]

    def is_numeric(self, node: int) -> bool:
        """Whether a split is a threshold between two plain numbers."""
        kind = self._kinds[self.trees.feature[node]] if self._kinds else "number"
        return kind == "number" and bool(self.trees.threshold[node] < inf)

    def condition(self, parent: int, child: int) -> Condition:
        """Return what a row must satisfy to go from `parent` to `child`."""
        trees = self.trees
        is_left = bool(child == self.trees.left[parent])
        feature = trees.feature[parent]
        threshold = float(trees.threshold[parent])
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
