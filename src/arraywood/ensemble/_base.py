"""What a fitted forest can do: predict, show its trees, and be judged out of bag."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import sklearn.ensemble
from sklearn.utils import check_random_state

from arraywood._arrays import Array, Matrix
from arraywood._cart.batches import Training
from arraywood._cart.explaining import decision_paths
from arraywood._cart.routing import leaves
from arraywood._cart.sampling import RowSampler
from arraywood._cart.trees import Trees
from arraywood._cart.voting import Ballots
from arraywood._conversion import fitted_twin, refuse_categories, unfitted_twin
from arraywood._inputs.features import set_encoding
from arraywood._inputs.labels import Labels, encode_labels, target_array
from arraywood._names import feature_names
from arraywood._sklearn_private import preferred_sparse_type, set_bootstrap_state
from arraywood.ensemble import _importance, _out_of_bag, _voting
from arraywood.tree._base import Contributions, TreeBasedClassifier
from arraywood.tree._classifier import DecisionTreeClassifier
from arraywood.tree._model import TreeModel
from arraywood.tree._parameters import TREE_CONSTRAINTS, feature_count, growth_rules


class FittedForest(TreeBasedClassifier):
    """The methods of `RandomForestClassifier` that read a finished fit."""

    _packed_attributes: ClassVar[tuple[str, ...]] = (
        *TreeBasedClassifier._packed_attributes,
        *("_seeds", "_sampler", "_features"),
    )
    #: The parameters that the forest hands on to its trees.
    estimator_params = tuple(TREE_CONSTRAINTS)

    _seeds: Array
    _sampler: RowSampler
    #: Each tree's columns, if they were drawn once for each tree.
    _features: list[Array] | None
    voting: str
    n_jobs: int | None
    max_features: Any
    feature_sampling: Any
    bootstrap: bool
    class_weight: Any

    def predict_proba(self, X: Any) -> Any:
        """Return the mean of the trees' class shares, or with hard voting the share of votes.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
        """
        X = self._checked(X)
        proba = _voting.probabilities(self._model.trees, self._ballots(), X, self.n_jobs)
        return self._by_output(proba)

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        X = self._checked(X)
        return self._labels_of(_voting.choices(self._model.trees, self._ballots(), X, self.n_jobs))

    def predict_contributions(self, X: Any) -> Contributions:
        """Split each probability into a baseline and a part for each feature.

        The mean over the trees of `DecisionTreeClassifier.predict_contributions`, which has the
        details. Only for soft voting.
        """
        if self.voting == "hard":
            raise ValueError("predict_contributions needs voting='soft': a vote has no parts.")
        return super().predict_contributions(X)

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

    def oob_permutation_importance(
        self, X: Any, y: Any, *, scoring: str | None = None, random_state: Any = 0
    ) -> pd.DataFrame:
        """Measure how much worse each tree predicts out of bag when a column is shuffled.

        Unlike `feature_importances_`, this does not favour columns with many distinct values.
        Rows count by the weights that the forest was fitted with. If those put a class into
        nearly every bag, each tree is grown again for the purpose, without a third of the rows.

        Parameters
        ----------
        X, y
            The training data, in the order that `fit` saw it.
        scoring : str, optional
            The name of one of scikit-learn's scorers, such as "accuracy" or "roc_auc". By
            default the Brier score: the squared error of the probabilities, with rare classes
            counting as much as common ones.
        random_state : int, RandomState or None, default=0
            Seeds the shuffles.

        Returns
        -------
        DataFrame
            One row for each feature, with the ``mean`` loss and its ``std`` over the trees.
        """
        X = self._checked(X)
        trees, sampler = self._model.trees, self._sampler
        if sampler.n_draws is None:
            raise ValueError("Out-of-bag importance needs a forest fitted with bootstrap=True.")
        if not isinstance(scoring, str | None):
            raise TypeError(f"scoring must be the name of a scorer, or None, not {scoring!r}.")
        labels = encode_labels(target_array(y, self), X.shape[0])
        if not (
            X.shape[0] == sampler.n_rows
            and self._has_classes_of(labels)
            and _out_of_bag.was_grown_on(trees, X, labels.codes, sampler, self._seeds)
        ):
            raise ValueError(
                "X and y must be the training data, in the order that fit saw it, and all trees "
                "must have been drawn from it with the same weights and max_samples."
            )
        generator = check_random_state(random_state)
        judged_trees = _out_of_bag.left_out(trees, sampler, self._seeds)
        if _out_of_bag.hides_a_class(sampler, labels.codes):
            training = self._training(X, labels, sampler)
            judged_trees = _out_of_bag.regrown(training, self._seeds, generator)
        weight = np.ones(sampler.n_rows) if sampler.weight is None else sampler.weight
        losses = _importance.permutation_losses(
            judged_trees, X, labels.codes, weight, scoring, generator
        )
        if not len(losses):
            raise ValueError(
                "Nothing can be measured: no tree left out of bag any rows that can be scored. "
                "Lower max_samples; or use the default scoring, which needs no row of each class."
            )
        index = pd.Index(feature_names(self), name="feature")
        return pd.DataFrame({"mean": losses.mean(axis=0), "std": losses.std(axis=0)}, index=index)

    def to_sklearn(self) -> Any:
        """Return this forest as a fitted ``sklearn.ensemble.RandomForestClassifier``.

        It gives the same probabilities on float32 input.

        Raises
        ------
        ValueError
            For categorical columns, hard voting, or ``tie_break="first_seen"``.
        """
        trees = self._fitted().trees
        refuse_categories(self)
        if self.voting == "hard":
            raise ValueError("scikit-learn's forest cannot represent voting='hard': it averages.")
        if trees.first_seen is not None:
            raise ValueError(
                "scikit-learn's forest cannot represent tie_break='first_seen': "
                "it gives every tie to the lowest class."
            )
        twin = fitted_twin(self, unfitted_twin(self, sklearn.ensemble.RandomForestClassifier))
        twin.estimator_ = twin.estimator
        twin.estimators_ = [tree.to_sklearn() for tree in self.estimators_]
        set_bootstrap_state(twin, self._sampler.n_rows, self._sampler.n_draws, self._sampler.weight)
        return twin

    @property
    def estimator(self) -> DecisionTreeClassifier:
        """The kind of tree that the forest is made of."""
        return DecisionTreeClassifier()

    @property
    def estimator_(self) -> DecisionTreeClassifier:
        """As `estimator`, once the forest is fitted."""
        self._fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """The trees. They take all columns of X, and predict indices into `classes_`.

        Removing trees from this list, or adding those of a like forest, changes the forest.
        """
        model = self._fitted()
        if "estimators_" not in model.views:
            self._show([self._member(index) for index in range(model.trees.n_trees)])
        return model.views["estimators_"]

    @estimators_.setter
    def estimators_(self, members: list[DecisionTreeClassifier]) -> None:
        model = self._model
        members = members if isinstance(members, list) else list(members)
        if not members or not all(map(self._could_be_member, members)):
            raise ValueError(
                "estimators_ must hold at least one tree, each one of arraywood's with the "
                "same columns, levels and number of classes."
            )
        trees = Trees.concatenate([member._model.trees for member in members])
        if self._features is not None:
            every = np.arange(self.n_features_in_)
            self._features = [member._model.views.get("features", every) for member in members]
        seeds = [member.random_state for member in members]
        self._seeds = np.array(
            [seed if isinstance(seed, Integral) else 0 for seed in seeds], np.int64
        )
        self._model = replace(model, trees=trees, views={})
        self._show(members)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, with repeats."""
        self._fitted()
        return [rows.astype(np.int32) for rows in self._sampler.rows(self._seeds)]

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
        views = super()._fitted().views
        # The caller may have edited the list that `estimators_` handed out, or refitted a tree.
        members = views.get("estimators_")
        if members is not None and _models_of(members) != views["models as shown"]:
            self.estimators_ = members
        return self._model

    def _training(self, X: Matrix, labels: Labels, sampler: RowSampler) -> Training:
        """Work out what all trees of a fit share."""
        rules = growth_rules(self, X, sampler.weight, labels.n_classes, self.feature_sampling)
        return Training(self._ranked(X), labels.codes, sampler, self._balances_each_tree, rules)

    @property
    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _show(self, members: list[DecisionTreeClassifier]) -> None:
        self._model.views.update({"estimators_": members, "models as shown": _models_of(members)})

    def _member(self, index: int) -> DecisionTreeClassifier:
        """Return one of the trees as an estimator."""
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        parameters["random_state"] = int(self._seeds[index])
        tree = DecisionTreeClassifier(**parameters)
        tree._model = self._model.select(index, index + 1)
        indices = [np.arange(n, dtype=np.float64) for n in self._model.trees.n_classes]
        tree._set_classes(Labels(indices, np.empty(0)))
        tree.n_features_in_ = self.n_features_in_
        tree.max_features_ = feature_count(self.max_features, self.n_features_in_)
        set_encoding(tree, self._encoding)
        # As in scikit-learn the trees take plain arrays, unless only a frame can hold the data.
        if self._encoding is not None and hasattr(self, "feature_names_in_"):
            tree.feature_names_in_ = self.feature_names_in_
        tree._model.views["names"] = getattr(self, "feature_names_in_", None), self._class_lists()
        if self._features is not None:
            tree._model.views["features"] = self._features[index]
        return tree

    def _could_be_member(self, tree: Any) -> bool:
        return (
            isinstance(tree, DecisionTreeClassifier)
            and tree._fitted().trees.n_classes == self._model.trees.n_classes
            and tree.n_features_in_ == self.n_features_in_
            and tree.feature_kinds_ == self.feature_kinds_
            and all(map(np.array_equal, tree.categories_ or [], self.categories_ or []))  # type: ignore[arg-type]
        )

    def _has_classes_of(self, labels: Labels) -> bool:
        ours = self._class_lists()
        return len(ours) == len(labels.classes) and all(map(np.array_equal, ours, labels.classes))

    def _ballots(self) -> Ballots:
        return self._model.votes if self.voting == "hard" else self._model.ballots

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


def _models_of(members: list[Any]) -> list[TreeModel | None]:
    return [getattr(member, "_model", None) for member in members]
