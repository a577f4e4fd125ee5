"""A fitted tree in the user's words: conditions on named columns, and named classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan, ldexp
from typing import Any, Self

import numpy as np

from arraywood import _names
from arraywood._cart.criteria import output_slices
from arraywood.tree._classifier import DecisionTreeClassifier


@dataclass(frozen=True)
class Condition:
    """What one or more splits on a path ask of a column.

    Attributes
    ----------
    above, at_most : str or None
        Thresholds, as printed.
    levels : tuple of str or None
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

    def narrowed(self, deeper: Self) -> Self:
        """Merge with a condition further down the path, whose limits lie inside these."""
        return replace(
            deeper,
            takes_missing=self.takes_missing and deeper.takes_missing,
            saw_missing=self.saw_missing or deeper.saw_missing,
            above=deeper.above or self.above,
            at_most=deeper.at_most or self.at_most,
        )

    @property
    def has_alternative(self) -> bool:
        """Whether the text ends in "or missing"."""
        return self.takes_values and self.takes_missing and self.saw_missing

    def __str__(self) -> str:
        if not self.takes_values:
            return f"{self.column} is missing"
        if self.levels is not None:
            text = f"{self.column} in {{{', '.join(self.levels)}}}"
        elif self.above and self.at_most:
            text = f"{self.above} < {self.column} <= {self.at_most}"
        elif self.above:
            text = f"{self.column} > {self.above}"
        elif self.at_most:
            text = f"{self.column} <= {self.at_most}"
        else:
            text = f"{self.column} is not missing"
        return text + " or missing" * self.has_alternative


def threshold_text(threshold: float, margin: float) -> str:
    """Print a threshold with four decimals, or as many as keep it within `margin` of itself."""
    is_ordinary = threshold == 0 or 1e-12 <= abs(threshold) < 1e15
    for digits in range(4, 30):
        text = f"{threshold:z.{digits}{'f' if is_ordinary else 'e'}}"
        if float(text) == threshold or abs(float(text) - threshold) < margin:
            break
    return text


class NamedTree:
    """A fitted tree with printable names. Nodes are numbered as in the engine."""

    def __init__(
        self, model: Any, feature_names: Sequence[Any] | None, class_names: Sequence[Any] | None
    ) -> None:
        if not isinstance(model, DecisionTreeClassifier):
            raise TypeError(
                f"Expected arraywood's DecisionTreeClassifier, not {type(model).__module__}."
                f"{type(model).__name__}. For a forest, pass one of its estimators_."
            )
        self.trees = model._fitted().trees
        self.numbers = model._fitted().node_numbers
        self._categories = model.categories_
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
        if isnan(threshold) and self._categories is not None:
            seen = trees.levels.at_nodes(parent, parent + 1)
            codes = seen.level[seen.goes_left == is_left]
            levels = tuple(map(_names.printable, np.take(self._categories[feature], codes)))
            return replace(condition, levels=levels, takes_values=bool(levels))
        if threshold == inf:
            return replace(condition, takes_values=is_left)
        bound = threshold_text(threshold, ldexp(1, int(trees.margin_power[parent])))
        return replace(condition, at_most=bound) if is_left else replace(condition, above=bound)
