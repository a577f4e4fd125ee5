"""What any fitted forest can do: route rows, show its trees, and be stored."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import RowSampler, Target, Trees, decision_paths, leaves, mean_predictions
from arraywood._conversion import preferred_sparse_type
from arraywood._inputs.features import set_encoding
from arraywood._sklearn_private import set_bootstrap_state
from arraywood.ensemble._threads import for_chunks
from arraywood.tree._base import TreeBased
from arraywood.tree._lone import LoneTree
from arraywood.tree._model import Membership, TreeModel
from arraywood.tree._rules import feature_count
from arraywood.tree._twin import tree_twin, twin_with_columns


class _Shown(NamedTuple):
    """The list that ``estimators_`` handed out, and the models that its trees had then."""

    members: list[LoneTree]
    models: list[TreeModel | None]


class FittedForest(TreeBased):
    """The methods that read a finished fit."""

    _packed_attributes: ClassVar[tuple[str, ...]] = (
        *TreeBased._packed_attributes,
        *("_seeds", "_sampler", "_features"),
    )
    _attributes = """
        estimators_ : list of trees
        estimators_samples_, estimators_features_ : list of ndarray
            The rows and the columns of each tree.
    """
    _tree_class: ClassVar[type[LoneTree]]

    _seeds: Array
    _sampler: RowSampler
    #: Each tree's columns, if they were drawn once for each tree.
    _features: list[Array] | None

    def _mean_predictions(self, X: Matrix) -> Array:
        """Return the (rows, stacked classes or outputs) mean over the trees, for a checked X."""
        trees, table = self._model.trees, self._table()
        means = np.zeros((X.shape[0], table.predictions.shape[1]))

        def predict(rows: slice) -> None:
            mean_predictions(trees, table, X[rows], out=means[rows])

        for_chunks(predict, X.shape[0], trees.n_trees, self.n_jobs)
        return means

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf in each tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
        """
        X = self._checked(X)
        return self._model.node_numbers.take(leaves(self._model.trees, X)).T

    def decision_path(self, X: Any) -> tuple[Matrix, Array]:
        """Return the nodes that each row passes in each tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Where each tree's columns begin.
        """
        X = self._checked(X)
        trees = self._model.trees
        column = self._model.node_numbers + trees.offsets.take(trees.tree_of_node())
        return preferred_sparse_type(decision_paths(trees, X, column)), trees.offsets.copy()

    def to_sklearn(self) -> Any:
        """Return this forest as scikit-learn's fitted class of the same name.

        It gives the same predictions on float32 input.

        Raises
        ------
        ValueError
            For date columns; and for levels, before scikit-learn 1.10 or above 254 in a column.
        """
        self._fitted()
        twin = twin_with_columns(self)
        twin.estimator_ = twin.estimator
        twin.estimators_ = [tree_twin(tree, encodes=False) for tree in self.estimators_]
        set_bootstrap_state(twin, self._sampler.n_rows, self._sampler.n_draws, self._sampler.weight)
        return twin

    @property
    def estimator(self) -> LoneTree:
        """The kind of tree that the forest is made of."""
        return self._tree_class()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands on to its trees."""
        names = (each.name for each in fields(self._tree_class))
        return tuple(name for name in names if name not in ("splitter", "class_weight"))

    @property
    def estimator_(self) -> LoneTree:
        """As `estimator`, once the forest is fitted."""
        self._fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[LoneTree]:
        """The trees. They take all columns of X, and predict numbers or indices into `classes_`.

        Removing trees from this list, or adding those of a like forest, changes the forest.
        """
        model = self._fitted()
        if model.shown is None:
            self._show([self._member(index) for index in range(model.trees.n_trees)])
        return model.shown.members

    @estimators_.setter
    def estimators_(self, members: list[LoneTree]) -> None:
        model = self._model
        members = members if isinstance(members, list) else list(members)
        if not members or not all(map(self._could_be_member, members)):
            raise ValueError(
                "estimators_ must hold at least one tree, each one of arraywood's with the "
                "same columns, levels, and outputs or classes."
            )
        trees = Trees.concatenate([member._model.trees for member in members])
        if self._features is not None:
            every = np.arange(self.n_features_in_)
            self._features = [_features_of(member, every) for member in members]
        self._seeds = seeds_of(members)
        self._model = replace(model, trees=trees)
        self._show(members)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, with repeats."""
        repeats, given = self._fitted().repeats, np.arange(self._sampler.n_rows, dtype=np.int32)
        given = (
            given if repeats is None else np.arange(len(repeats), dtype=np.int32).repeat(repeats)
        )
        return [given.take(rows) for rows in self._sampler.rows(self._seeds)]

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each tree could split on, in column order."""
        n_trees = self._fitted().trees.n_trees
        return [
            each.copy() for each in self._features or [np.arange(self.n_features_in_)] * n_trees
        ]

    def __len__(self) -> int:
        return self._fitted().trees.n_trees

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def _fitted(self) -> TreeModel:
        shown = super()._fitted().shown
        # The caller may have edited the list that `estimators_` handed out, or refitted a tree.
        if shown is not None and _models_of(shown.members) != shown.models:
            self.estimators_ = shown.members
        return self._model

    def _show(self, members: list[LoneTree]) -> None:
        self._model.shown = _Shown(members, _models_of(members))

    def _member(self, index: int) -> LoneTree:
        """Return one of the trees as an estimator."""
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        parameters["random_state"] = int(self._seeds[index])
        tree = self._tree_class(**parameters)
        names = getattr(self, "feature_names_in_", None)
        classes = self._class_lists()
        membership = Membership(names, classes, self._features[index] if self._features else None)
        trees = self._model.trees.select(index, index + 1)
        tree._model = TreeModel(trees, self._model.best_first, membership)
        indices = classes and [np.arange(len(each), dtype=np.float64) for each in classes]
        tree._set_outputs(self.n_outputs_, indices)
        tree.n_features_in_ = self.n_features_in_
        tree.max_features_ = feature_count(tree.max_features, self.n_features_in_)
        set_encoding(tree, self._encoding)
        # As in scikit-learn the trees take plain arrays, unless only a frame can hold the data.
        if self._encoding is not None and names is not None:
            tree.feature_names_in_ = names
        return tree

    def _could_be_member(self, tree: Any) -> bool:
        return (
            isinstance(tree, LoneTree)
            and tree._criteria == self._criteria
            and tree._fitted().trees.values.widths == self._model.trees.values.widths
            and tree.n_features_in_ == self.n_features_in_
            and tree.feature_kinds_ == self.feature_kinds_
            and all(map(np.array_equal, tree.categories_ or [], self.categories_ or []))  # type: ignore[arg-type]
        )

    def _has_outputs(self, target: Target, classes: list[Array] | None) -> bool:
        """Whether a target has the outputs and classes of the last fit."""
        ours = self._class_lists() or []
        return len(target.y) == self.n_outputs_ and all(map(np.array_equal, ours, classes or []))

    def _pack(self) -> dict[str, Any]:
        if not (packed := super()._pack()):
            return packed
        sampler = self._sampler
        return packed | {
            "seeds": self._seeds,
            "features": self._features,
            "n_rows": sampler.n_rows,
            "n_draws": sampler.n_draws,
            "row_weight": sampler.weight,
        }

    def _unpack(self, packed: dict[str, Any]) -> None:
        super()._unpack(packed)
        self._seeds, self._features = packed["seeds"], packed["features"]
        self._sampler = RowSampler(packed["n_rows"], packed["n_draws"], packed["row_weight"])


def seeds_of(members: list[Any]) -> Array:
    """Return the (trees,) seeds of our trees or scikit-learn's; 0 for one without a whole seed."""
    seeds = (member.random_state for member in members)
    return np.array([seed if isinstance(seed, Integral) else 0 for seed in seeds], np.int64)


def _models_of(members: list[Any]) -> list[TreeModel | None]:
    return [getattr(member, "_model", None) for member in members]


def _features_of(member: LoneTree, every: Array) -> Array:
    membership = member._model.membership
    return every if membership is None or membership.features is None else membership.features
