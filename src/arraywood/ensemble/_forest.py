"""What every forest shares: its parameters, fitting, and being judged out of bag."""

import warnings
from abc import abstractmethod
from contextlib import closing
from dataclasses import field
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state

from arraywood._arrays import Array, Matrix, by_row
from arraywood._base import all_or_nothing
from arraywood._cart import RowSampler, Target, Training, Trees, draws, seeded
from arraywood._inputs.features import training_matrix
from arraywood._inputs.targets import target_array
from arraywood._inputs.weights import row_weights
from arraywood._names import feature_names
from arraywood._progress import Progress
from arraywood.ensemble import _importance, _out_of_bag
from arraywood.ensemble._fitted import FittedForest
from arraywood.ensemble._parameters import FOREST_PARAMETERS
from arraywood.ensemble._workers import grow_batches
from arraywood.tree._model import TreeModel
from arraywood.tree._parameters import with_parameters
from arraywood.tree._rules import plan_training, read_ordered_categories, repeat_counts, repeated

_SEEDS = 2**31 - 1


@with_parameters()
class Forest(CallbackSupportMixin, FittedForest):
    """Base of the four forests."""

    _parameters = FOREST_PARAMETERS
    _attributes = """
        oob_score_ : float
            Over the rows of positive weight that were out of bag at least once.
    """
    _cuts_at_random: ClassVar[bool] = False
    _default_score: ClassVar[Any]

    n_estimators: int = field(default=100, kw_only=False)
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    class_weight: Any = None
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    feature_sampling: str = "node"
    categorical_features: Any = "from_dtype"
    categorical_split: str = "guarded"
    handle_unknown: str = "ignore"

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Dense input may have missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative. With `bootstrap`, the relative chance of drawing each row.
        **params
            Metadata for callbacks, under the metadata routing of scikit-learn 1.10 or later.

        Returns
        -------
        self
        """
        n_kept = len(self) if self.warm_start and self.__sklearn_is_fitted__() else 0
        self._check_settings(n_kept)
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported: use y.toarray().")
        y_array = target_array(y, self)
        if y_array.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
        matrix = training_matrix(self, X, extend=n_kept > 0)
        target, classes = self._read_target(y_array, matrix.shape[0])
        if n_kept and not self._has_outputs(target, classes):
            known = (
                f"the classes of the last fit: {self.classes_}"
                if classes
                else "as many outputs as the last fit"
            )
            raise ValueError(f"warm_start needs {known}.")
        if self.oob_score and classes and len(classes) > 1 and max(map(len, classes)) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: "
                "with several outputs, each must have at most two classes."
            )
        self._set_outputs(len(target.y), classes)
        if not n_kept:
            read_ordered_categories(self, matrix, target, sample_weight)
        matrix, target, weight, repeats = repeat_counts(self, matrix, target, sample_weight)
        class_weight = None if self._balances_each_tree else self.class_weight
        weight = row_weights(matrix, weight, class_weight, classes, target.y)
        n_draws = _draw_count(self.max_samples, matrix.shape[0], weight) if self.bootstrap else None
        self._sampler = RowSampler(
            matrix.shape[0], n_draws, None if weight is None else weight.copy()
        )

        n_new = self.n_estimators - n_kept
        progress = Progress(self, "tree", n_new, X, y, sample_weight, params)
        if n_new:
            self._grow(self._training(matrix, target, self._sampler), n_kept, progress, repeats)
        for stale in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(by_row(matrix), target)
        self._finish_fit(matrix, target)
        progress.finish()
        return self

    def _check_settings(self, n_kept: int) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples cannot be set if bootstrap=False: no rows are drawn.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_kept} when warm_start==True"
            )
        if self.n_estimators == n_kept:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=5,
            )
        if self.warm_start and isinstance(self.class_weight, str):
            warnings.warn(
                f"With warm_start, class_weight={self.class_weight!r} balances each fit's own "
                "data. If the data changes between fits, pass a dict of weights instead.",
                stacklevel=5,
            )

    @property
    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _training(self, X: Matrix, target: Target, sampler: RowSampler) -> Training:
        draw: Any = self.feature_sampling
        options = {"n_trees": self.n_estimators, "n_threads": joblib.effective_n_jobs(self.n_jobs)}
        return plan_training(
            self, X, target, sampler, draw, balance_each_tree=self._balances_each_tree, **options
        )

    def _finish_fit(self, X: Matrix, target: Target) -> None:
        """Keep what else the estimator needs of its training data."""

    def _grow(
        self, training: Training, n_kept: int, progress: Progress, repeats: Array | None
    ) -> None:
        """Add trees to the first `n_kept` until there are enough, or a callback says stop."""
        if isinstance(self.random_state, Integral):
            seeds = seeded(int(self.random_state)).randint(_SEEDS, size=self.n_estimators)[n_kept:]
        else:
            # A generator of the user's has already moved past the kept trees' seeds.
            generator = check_random_state(self.random_state)
            seeds = generator.randint(_SEEDS, size=self.n_estimators - n_kept)
        features = None
        if self.feature_sampling == "tree":
            features = list(
                draws.tree_features(seeds, training.rules.max_features, self.n_features_in_).T
            )
        parts = []
        if n_kept:
            parts.append(self._model.trees)
            if features or self._features:
                every = [np.arange(self.n_features_in_)] * len(seeds)
                features = self.estimators_features_ + (features or every)
        known_seeds = np.append(self._seeds, seeds) if n_kept else seeds

        def first_trees(n_trees: int) -> dict[str, Any]:
            trees = Trees.concatenate(parts).select(0, n_trees)
            return {
                "_model": TreeModel(
                    trees, self.max_leaf_nodes is not None, hiding=training.hiding, repeats=repeats
                ),
                "_seeds": known_seeds[:n_trees],
                "_features": features and features[:n_trees],
            }

        stopped = False
        with closing(grow_batches(training, seeds, self.n_jobs)) as batches:
            for batch in batches:
                parts.append(batch)
                for _ in range(batch.n_trees):
                    if stopped := progress.step(
                        partial(first_trees, n_kept + progress.n_steps + 1)
                    ):
                        break
                progress.say(f"{n_kept + progress.n_steps} of {self.n_estimators} trees")
                if stopped:
                    break
        self.__dict__.update(first_trees(n_kept + progress.n_steps))

    def _score_out_of_bag(self, X: Matrix, target: Target) -> None:
        trees, weight = self._model.trees, self._sampler.weight
        means, is_out = _out_of_bag.out_of_bag_means(
            trees, self._table(), X, self._sampler, self._seeds
        )
        scored = is_out.any(axis=0)
        if not scored.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: {np.count_nonzero(~scored)} rows were drawn "
                "by every tree, and are left out of oob_score_. Grow more trees.",
                stacklevel=5,
            )
        predicted = self._out_of_bag_predictions(X, means, is_out)
        self._keep_out_of_bag(_out_of_bag.by_given_row(means, self._model.repeats))
        scored = scored if weight is None else scored & (weight > 0)
        truth, predicted = (
            each[0] if len(each) == 1 else each.T
            for each in (target.y[:, scored], predicted[:, scored])
        )
        score = self.oob_score if callable(self.oob_score) else type(self)._default_score
        self.oob_score_ = score(truth, predicted) if scored.any() else np.nan

    @abstractmethod
    def _keep_out_of_bag(self, means: Array) -> None:
        """Store (rows, width) out-of-bag means."""

    def _out_of_bag_predictions(self, X: Matrix, means: Array, is_out: Array) -> Array:
        """Return the (outputs, rows) predictions that (rows, width) out-of-bag means make."""
        return means.T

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
            default the squared error; for classes that of the probabilities (the Brier score),
            with rare classes counting as much as common ones.
        random_state : int, RandomState or None, default=0
            Seeds the shuffles.

        Returns
        -------
        DataFrame
            One row for each feature, with the ``mean`` loss and its ``std`` over the trees.
        """
        X = by_row(self._checked(X))
        trees, sampler = self._model.trees, self._sampler
        if sampler.n_draws is None:
            raise ValueError("Out-of-bag importance needs a forest fitted with bootstrap=True.")
        if not isinstance(scoring, str | None):
            raise TypeError(f"scoring must be the name of a scorer, or None, not {scoring!r}.")
        target, classes = self._read_target(target_array(y, self), X.shape[0])
        repeats = self._model.repeats
        if repeats is not None and len(repeats) == X.shape[0]:
            X, target = repeated(X, target, repeats)
        is_confined = self.monotonic_cst is not None
        if not (
            X.shape[0] == sampler.n_rows
            and self._has_outputs(target, classes)
            and _out_of_bag.was_grown_on(
                self._model, X, target, sampler, self._seeds, is_confined=is_confined
            )
        ):
            raise ValueError(
                "X and y must be the training data, in the order that fit saw it, and all trees "
                "must have been drawn from it with the same weights and max_samples."
            )
        generator = check_random_state(random_state)
        judged_trees = _out_of_bag.left_out(trees, sampler, self._seeds)
        if classes and _out_of_bag.hides_a_class(sampler, target.y):
            training = self._training(X, target, sampler)
            judged_trees = _out_of_bag.regrown(training, self._seeds, generator)
        weight = np.ones(sampler.n_rows) if sampler.weight is None else sampler.weight
        losses = _importance.permutation_losses(judged_trees, X, target, weight, scoring, generator)
        if not len(losses):
            raise ValueError(
                "Nothing can be measured: no tree left out of bag any rows that can be scored. "
                "Lower max_samples; or use the default scoring, which needs no row of each class."
            )
        index = pd.Index(feature_names(self), name="feature")
        return pd.DataFrame({"mean": losses.mean(axis=0), "std": losses.std(axis=0)}, index=index)


def _draw_count(max_samples: Any, n_rows: int, weight: Array | None) -> int:
    """Return the size of a bootstrap sample. A fraction is one of the total weight."""
    if max_samples is None:
        return n_rows
    if isinstance(max_samples, Integral):
        return int(max_samples)
    n_draws = max(1, int(max_samples * (n_rows if weight is None else weight.sum())))
    if n_draws < max(10, n_rows ** (1 / 3)):
        warnings.warn(
            f"Using the fractional value max_samples={max_samples!r} results in a low number "
            f"({n_draws}) of bootstrap samples. Pass max_samples as an integer instead.",
            stacklevel=6,
        )
    return n_draws
