"""A fitted tree, and a fitted forest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from arraywood._cart.criteria import output_slices
from arraywood._cart.draws import RowSampler
from arraywood._cart.gains import best_first_order, importances, preorder
from arraywood._cart.levels import Hiding
from arraywood._cart.node_values import LeafTable
from arraywood._cart.predict import partial_dependence
from arraywood._cart.quantiles import KeptTargets
from arraywood._cart.thresholds import rows_astray_in_float32
from arraywood._cart.trees import Trees
from arraywood._columns.schema import Schema
from arraywood._models import Model
from arraywood._models.calibration import ForestCalibration
from arraywood._utils.arrays import Array

#: scikit-learn's second names for a criterion.
SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}
_RARE_SHARE = 1e-3


class Tree(Protocol):
    """The estimator of a single tree, ours or scikit-learn's."""

    splitter: str
    max_features: float | str | None
    min_samples_split: float
    random_state: Any


class TreeSettings(NamedTuple):
    """The parameters in which the trees of a tuned forest can differ."""

    splitter: str
    max_features: float | str | None
    min_samples_split: float

    @classmethod
    def of(cls, tree: Tree) -> "TreeSettings":
        """Return those of a tree's estimator."""
        return cls(tree.splitter, tree.max_features, tree.min_samples_split)


class Membership(NamedTuple):
    """The forest that a tree was taken from, its own columns there, and how the forest voted."""

    forest: "ForestModel"
    features: Array | None
    counts_votes: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeModel(Model):
    """One or more trees."""

    trees: Trees
    #: Each output's labels; None for a regressor.
    classes: list[Array] | None
    #: Whether ``max_leaf_nodes`` was set, which changes how nodes are numbered for users.
    best_first: bool
    #: The levels that the trees took for unseen ones while they grew.
    hiding: Hiding | None = None
    #: For a table of counts, how often each of the (given rows,) was repeated.
    repeats: Array | None = None
    membership: Membership | None = None
    #: What turns the trees' mean into the prediction, if that is not the mean itself.
    calibration: ForestCalibration | None = None

    def __post_init__(self) -> None:
        # Build now what prediction reads, so that predicting needs only a fixed memory.
        _ = self.trees.table, self.trees.links

    @property
    def n_outputs(self) -> int:
        """Number of targets."""
        return len(self.trees.values.widths)

    @property
    def whole(self) -> "TreeModel":
        """The forest that this tree was taken from, or else the model itself."""
        return self.membership.forest if self.membership else self

    @property
    def is_voter(self) -> bool:
        """Whether this tree was taken from a forest that counts votes."""
        return self.membership is not None and self.membership.counts_votes

    @cached_property
    def node_numbers(self) -> Array:
        """The (nodes,) number that scikit-learn gives each node within its tree."""
        return self.trees.by_node(best_first_order if self.best_first else preorder)

    @cached_property
    def importances(self) -> Array:
        """Each column's (columns,) share of the gains."""
        return importances(self.trees, self.schema.column_of_feature)

    @cached_property
    def needs_float64(self) -> bool:
        """Whether rounding to float32 would send more than a rare row to another leaf.

        Any large forest on unrounded numbers has a split or two that float32 cannot make.
        """
        trees, split = self.trees, self.trees.is_split.nonzero()[0]
        astray = rows_astray_in_float32(trees.threshold[split], trees.margin_power[split])
        smaller_side = np.minimum(
            trees.n_rows[trees.left[split]], trees.n_rows[trees.left[split] + 1]
        )
        n_rows = trees.n_rows[trees.offsets[:-1]].sum()
        return bool(np.minimum(astray, smaller_side).sum() > _RARE_SHARE * n_rows)

    @cached_property
    def hard_votes(self) -> LeafTable:
        """The table in which each leaf gives its whole vote to one class."""
        return self.trees.table.hardened(self.trees.values.widths)

    def attributes(self) -> dict[str, Any]:
        """Return the attributes that describe the columns and the target."""
        attributes = super().attributes() | {"n_outputs_": self.n_outputs}
        if self.classes is None:
            return attributes
        if self.n_outputs == 1:
            return attributes | {"classes_": self.classes[0], "n_classes_": len(self.classes[0])}
        n_classes = np.array(self.trees.values.widths)
        return attributes | {"classes_": self.classes, "n_classes_": n_classes}

    def edited(self, attribute: str, value: Any) -> Self:
        """Also follow new labels in ``classes_``."""
        if attribute == "classes_" and value is not None:
            labels = [value] if self.n_outputs == 1 else value
            return replace(self, classes=list(map(np.asarray, labels)))
        return super().edited(attribute, value)

    def calibrated(self, means: Array) -> Array:
        """Return the predictions for the trees' (rows, stacked classes or outputs) means."""
        return means if self.calibration is None else self.calibration.apply(means)

    def by_output(self, stacked: Array) -> Any:
        """Shape a (..., stacked classes or outputs) array as users get it."""
        if self.classes is None:
            return stacked[..., 0][()] if self.n_outputs == 1 else stacked
        if self.n_outputs == 1:
            return stacked
        return [stacked[..., classes] for classes in output_slices(self.trees.values.widths)]

    def labels_of(self, choice: Array) -> Array:
        """Turn (outputs, rows) class indices into what ``predict`` returns."""
        assert self.classes is not None
        if len(self.classes) == 1:
            return self.classes[0].take(choice[0])
        return np.stack(list(map(np.take, self.classes, choice)), axis=1)

    def has_outputs(self, n_outputs: int, classes: list[Array] | None) -> bool:
        """Whether a target has the outputs and classes of this model."""
        same_classes = map(np.array_equal, self.classes or [], classes or [])
        return n_outputs == self.n_outputs and all(same_classes)

    def partial_dependence(self, grid: Array, features: Array) -> Array:
        """Return the (points,) mean prediction at (points, n) raw values of (n,) features."""
        if columns := self.schema.encoded:
            pairs = zip(features, grid.T, strict=True)
            grid = np.column_stack([columns[at].encode(pd.Series(list(x))) for at, x in pairs])
        if self.schema.date_parts:
            rows = np.full((len(grid), self.schema.n_columns), np.nan)
            rows[:, features] = grid
            features = np.isin(self.schema.column_of_feature, features).nonzero()[0]
            grid = self.schema.with_date_parts(rows)[:, features]
        return partial_dependence(self.trees, grid.astype(np.float64), features)


@dataclass(frozen=True, eq=False, kw_only=True)
class ForestModel(TreeModel):
    """Trees, and what it takes to draw their rows and columns again."""

    #: The (trees,) seeds.
    seeds: Array
    sampler: RowSampler
    #: Each tree's columns, if they were drawn once for each tree.
    features: list[Array] | None = None
    #: What quantiles are read from.
    kept_targets: KeptTargets | None = None
    #: Each tree's, if the forest has chosen them.
    settings: list[TreeSettings] | None = None

    @property
    def features_of_trees(self) -> list[Array]:
        """The columns that each tree could split on."""
        return self.features or [np.arange(self.schema.n_columns)] * self.trees.n_trees

    def member(self, index: int, *, counts_votes: bool) -> TreeModel:
        """Return one of the trees. As in scikit-learn, it predicts indices into the classes."""
        schema, features = self.schema, self.features[index] if self.features else None
        return TreeModel(
            # It takes plain arrays, unless only a data frame can hold the columns.
            Schema(schema.n_columns) if schema.has_only_numbers else schema,
            trees=self.trees.select(index, index + 1),
            classes=self.classes and [np.arange(len(each), dtype=float) for each in self.classes],
            best_first=self.best_first,
            membership=Membership(self, features, counts_votes),
        )

    def takes_member(self, tree: TreeModel) -> bool:
        """Whether a tree has this forest's columns, levels, and outputs or classes."""
        ours = () if self.schema.has_only_numbers else self.schema.columns
        parts = [part[:2] for part in self.schema.date_parts]
        pairs = zip(tree.schema.encoded or (), ours, strict=False)
        return (
            type(tree.trees.values) is type(self.trees.values)
            and tree.trees.values.widths == self.trees.values.widths
            and tree.schema.n_columns == self.schema.n_columns
            and [part[:2] for part in tree.schema.date_parts] == parts
            and tree.schema.has_only_numbers == self.schema.has_only_numbers
            and all(a.kind == b.kind and np.array_equal(a.levels, b.levels) for a, b in pairs)  # type: ignore[arg-type]
        )

    def with_members(self, members: list[TreeModel], seeds: Array) -> Self:
        """Return the forest of other trees, which have (trees,) seeds."""
        every = np.arange(self.schema.n_columns)
        own = (each.membership.features if each.membership else None for each in members)
        features = self.features and [every if each is None else each for each in own]
        trees = Trees.concatenate([each.trees for each in members])
        return replace(self, trees=trees, seeds=seeds, features=features, kept_targets=None)


def seeds_of(trees: Iterable[Tree]) -> Array:
    """Return the (trees,) seeds of our trees or scikit-learn's; 0 for one without a whole seed."""
    seeds = (tree.random_state for tree in trees)
    return np.array([seed if isinstance(seed, Integral) else 0 for seed in seeds], np.int64)
