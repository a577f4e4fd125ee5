"""The one builder of labels: what a tree's nodes predict and its branches ask, in any output."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import floor, inf, isnan, nextafter
from numbers import Integral
from typing import Any, Self, TypeGuard

import numpy as np
import pandas as pd

from arraywood._cart.criteria import output_slices
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.thresholds import Printable, as_in_sklearn
from arraywood._cart.trees import RARE
from arraywood._columns.calendar import TIME_OF_DAY
from arraywood._estimator.trees import TreeEstimator
from arraywood._models.trees import TreeModel
from arraywood._utils.output import printable

#: What would make a level look like several, like none, or like part of the sentence.
_MISLEADING = re.compile(r"""^$|^\s|\s$|^['"]|[,{}]|\.\.\.|\b(and|or|missing)\b""")
_LONGEST_LEVEL = 40
#: What a time is rounded to, from coarse to fine: NumPy's unit, its seconds, and so many of it.
_TIME_STEPS = (
    *(("D", 86_400, 1), ("m", 60, 30), ("m", 60, 1)),
    *(("s", 1, 1), ("ms", 1e-3, 1), ("us", 1e-6, 1)),
)
_BOX_LEVELS = 8


@dataclass(frozen=True)
class Condition:
    """What one or more splits on a path ask of a column."""

    column: str
    #: Whether a missing value passes.
    takes_missing: bool
    #: Whether training rows had missing values here; otherwise they go unmentioned.
    saw_missing: bool
    #: Whether any other value can pass.
    takes_values: bool = True
    #: Thresholds, as printed.
    above: str | None = None
    at_most: str | None = None
    #: The levels that pass, as printed; with `excludes`, the only ones that do not.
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
        if n_hidden > 1:
            cut.append(f"... {n_hidden:,} more")
        return replace(self, levels=tuple(cut))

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


class TreeLabels:
    """A fitted tree with printable names. Nodes are numbered as in the engine.

    `numbered`, such as "x[{}]", names columns of numbers as scikit-learn does.
    """

    def __init__(
        self,
        tree: object,
        feature_names: Sequence[Any] | None,
        class_names: Sequence[Any] | None,
        decimals: int = 4,
        numbered: str | None = None,
    ) -> None:
        if not is_our_tree(tree):
            raise TypeError(
                f"Expected one of arraywood's trees, not {type(tree).__module__}."
                f"{type(tree).__name__}. For a forest, pass one of its estimators_."
            )
        model = tree._fitted()
        self.trees, self.values, self.numbers = model.trees, model.trees.values, model.node_numbers
        self._schema, self._decimals = model.schema, decimals
        self._has_mixed_levels = [
            each.levels is not None and len({isinstance(level, str) for level in each.levels}) > 1
            for each in model.schema.encoded or ()
        ]
        n_columns = model.schema.n_columns
        if feature_names is None and numbered and model.schema.has_only_numbers:
            feature_names = [numbered.format(column) for column in range(n_columns)]
        elif feature_names is None:
            # A forest's tree is shown with the forest's names.
            feature_names = model.whole.schema.feature_names
        if len(columns := list(map(printable, feature_names))) != n_columns:
            raise ValueError(f"feature_names must have {n_columns} names.")
        self._names = model.schema.names_with_parts(columns)
        #: By feature.
        self._parts = dict(enumerate(model.schema.date_parts, n_columns))
        #: Each output's classes; empty for regression.
        self.classes: list[Any] = model.whole.classes or []
        if class_names is not None and self.classes:
            if self.values.widths != (len(class_names),):
                raise ValueError(
                    "class_names must have one name for each class of a single output."
                )
            self.classes = [list(class_names)]
        every_node = np.arange(self.trees.n_nodes)
        predictions = self.values.predictions(every_node)
        #: For each output, the (classes, nodes) shares, or the (1, nodes) values.
        self.outputs = [predictions[part] for part in output_slices(self.values.widths)]
        self.impurities = self.values.impurities()
        if isinstance(self.values, ClassCounts):
            self._choices = self.values.choices(every_node)
        else:
            self._ranges = [float(np.ptp(value) or abs(value[0])) for value in predictions]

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
            return ", ".join(printable(label) for label, _ in self.prediction(node))
        # Enough digits to tell apart values that differ by a thousandth of their range.
        pairs = zip(self.prediction(node), self._ranges, strict=True)
        return ", ".join(
            number_text(Printable.within(value, span / 1000), self._decimals)
            for (value,), span in pairs
        )

    def question(self, node: int) -> str:
        """Return what sends a row to a split's left, short enough for a box in a picture."""
        return str(self.condition(node, self.trees.left[node]).shortened(_BOX_LEVELS))

    def sklearn_threshold(self, node: int) -> tuple[str, float] | None:
        """Return a split's column and rounded threshold, if scikit-learn has words for it."""
        trees, feature = self.trees, self.trees.feature[node]
        if self._kind(feature) != "number" or trees.threshold[node] == inf:
            return None
        # Halfway, as 2.085 is for two decimals, go the way of ``tree_``.
        held = as_in_sklearn(trees.threshold[[node]], trees.margin_power[[node]]).item()
        threshold = nextafter(self._threshold(node).value, held)
        return self._names[feature], round(threshold, self._decimals)

    def _kind(self, feature: int) -> str:
        if feature in self._parts:
            return self._parts[feature].name
        return self._schema.encoded[feature].kind if self._schema.encoded else "number"

    def condition(self, parent: int, child: int) -> Condition:
        """Return what a row must satisfy to go from `parent` to `child`."""
        trees = self.trees
        is_left = bool(child == self.trees.left[parent])
        threshold = float(trees.threshold[parent])
        condition = Condition(
            self._names[trees.feature[parent]],
            takes_missing=bool(trees.missing_left[parent]) == is_left,
            saw_missing=bool(trees.saw_missing[parent]),
        )
        if isnan(threshold):
            return self._on_levels(condition, parent, is_left)
        if threshold == inf:
            return replace(condition, takes_values=is_left)
        bound = self._bound(parent)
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
        """Print a level, in quotes if it could be misread or is text among others that are not."""
        level = np.asarray(self._schema.columns[feature].levels)[code]
        is_odd_one = self._has_mixed_levels[feature] and isinstance(level, str)
        text = str(level)
        is_plain = printable(text) == text and not _MISLEADING.search(text)
        return text if is_plain and not is_odd_one else repr(text)

    def _threshold(self, node: int) -> Printable:
        trees = self.trees
        return Printable.of_threshold(float(trees.threshold[node]), int(trees.margin_power[node]))

    def _bound(self, node: int) -> str:
        feature = self.trees.feature[node]
        kind = self._kind(feature)
        if kind == "number":
            return number_text(self._threshold(node), self._decimals)
        if kind == "ordered":
            return self._level(feature, floor(self.trees.threshold[node]))
        if feature in self._parts and kind != TIME_OF_DAY:
            return self._parts[feature].text(floor(self.trees.threshold[node]))
        return time_text(self._threshold(node), kind)


def check_depth(max_depth: int | None) -> None:
    """Refuse a negative limit on the depth that is shown."""
    if max_depth is not None and max_depth < 0:
        raise ValueError(f"max_depth must be at least 0, not {max_depth}.")


def check_box_options(label: str, precision: int) -> None:
    """Refuse a wrong value of the options that a plot and a graph share."""
    if label not in ("all", "root", "none"):
        raise ValueError(f"label must be 'all', 'root' or 'none', not {label!r}.")
    if not isinstance(precision, Integral) or precision < 0:
        raise ValueError(f"precision must be a whole number of at least 0, not {precision!r}.")


def number_text(number: Printable, decimals: int) -> str:
    """Print a number with `decimals`, or as many more as it needs."""
    is_ordinary = number.value == 0 or 1e-12 <= abs(number.value) < 1e15
    for digits in range(decimals, decimals + 30):
        text = f"{number.value:z.{digits}{'f' if is_ordinary else 'e'}}"
        if number.allows(float(text)):
            break
    return text


def time_text(seconds: Printable, kind: str) -> str:
    """Print seconds as a date or a time, as coarsely as they may be rounded."""
    for unit, unit_seconds, step in _TIME_STEPS:  # noqa: B007
        count = round(seconds.value / (unit_seconds * step)) * step
        if seconds.allows(count * unit_seconds):
            break
    if kind == "duration":
        return str(pd.Timedelta(count, "min" if unit == "m" else unit))
    date, _, time = str(np.datetime64(count, unit)).partition("T")  # type: ignore[call-overload]
    if kind == "time of day":
        return time or "00:00"
    return f"{date} {time}".strip() + " UTC" * (kind == "zoned date")


def is_our_tree(tree: object) -> TypeGuard[TreeEstimator]:
    """Whether something is one of our single trees, fitted or not."""
    return isinstance(tree, TreeEstimator) and tree._model_class is TreeModel
