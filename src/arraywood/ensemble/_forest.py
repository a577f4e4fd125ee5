"""The random forest estimator: its parameters, and fitting."""

import warnings
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state

from arraywood._arrays import Array, Matrix
from arraywood._base import all_or_nothing
from arraywood._cart.batches import Training
from arraywood._cart.draws import tree_features
from arraywood._cart.sampling import RowSampler, seeded
from arraywood._cart.trees import Trees
from arraywood._inputs import weights
from arraywood._inputs.features import training_matrix
from arraywood._inputs.labels import Labels, encode_labels, target_array
from arraywood._progress import Progress
from arraywood._sklearn_private import Interval, RealNotInt, StrOptions
from arraywood.ensemble._base import FittedForest
from arraywood.ensemble._out_of_bag import out_of_bag_votes
from arraywood.ensemble._workers import grow_batches
from arraywood.tree._model import TreeModel
from arraywood.tree._parameters import TREE_CONSTRAINTS

_SEEDS = 2**31 - 1


class RandomForestClassifier(CallbackSupportMixin, FittedForest):
    """A random forest of exact CART trees, with the interface of scikit-learn's.

    The same `random_state` gives the same bootstrap rows as scikit-learn. Among equally good
    splits the feature drawn first wins, so duplicate columns share their importance. The forest
    is bit-identical for any `n_jobs`, and whether grown at once or by `warm_start`.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As for `DecisionTreeClassifier`. A row drawn several times counts as one row.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        Features drawn for each node, or for each tree; see `feature_sampling`.
    max_leaf_nodes, min_impurity_decrease
        As for `DecisionTreeClassifier`.
    bootstrap : bool, default=True
        Grow each tree on rows drawn with replacement. Weights are the chances of the draw.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by a function of the
        true and the predicted class indices.
    n_jobs : int, default=None
        Workers, as joblib counts them.
    random_state : int, RandomState or None, default=None
        Seeds the draws of rows and features.
    verbose : int, default=0
        Print a line for each finished batch of trees.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add to them.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        Multiplies the sample weights. The last balances each tree's own sample.
    ccp_alpha : float, default=0.0
        As for `DecisionTreeClassifier`.
    max_samples : int or float, default=None
        Rows drawn for each tree. A float is a fraction of the total weight.
    monotonic_cst : array-like of shape (n_features,), default=None
        As for `DecisionTreeClassifier`.
    feature_sampling : {"node", "tree"}, default="node"
        Draw `max_features` columns anew for each node, or once for each tree.
    voting : {"soft", "hard"}, default="soft"
        Average the trees' class shares, or count their votes.
    tie_break : {"lowest", "first_seen"}, default="lowest"
        Tied classes go to the first of `classes_`, or to the one that the earliest tree chose.
        The trees break their own ties as `DecisionTreeClassifier` does.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As for `DecisionTreeClassifier`.
    categorical_split : {"guarded", "best"}, default="guarded"
        As for `DecisionTreeClassifier`.

    Attributes
    ----------
    classes_, n_classes_, n_outputs_, n_features_in_, feature_names_in_
        As for `DecisionTreeClassifier`.
    feature_kinds_, is_categorical_, categories_
        As for `DecisionTreeClassifier`.
    estimators_ : list of DecisionTreeClassifier
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the columns of each tree.
    feature_importances_ : ndarray of shape (n_features,)
        Normalised in each tree, then averaged.
    oob_score_ : float
        Over the rows of positive weight that were out of bag at least once.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        NaN for the other rows.

    Examples
    --------
    >>> forest = RandomForestClassifier(random_state=0).fit([[1], [2], [8], [9]], [0, 0, 1, 1])
    >>> forest.predict([[0], [10]]).tolist()
    [0, 1]
    """

    _parameter_constraints: ClassVar = {
        **TREE_CONSTRAINTS,
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
        "max_samples": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, None, closed="neither"),
            None,
        ],
        "feature_sampling": [StrOptions({"node", "tree"})],
        "voting": [StrOptions({"soft", "hard"})],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        feature_sampling: str = "node",
        voting: str = "soft",
        tie_break: str = "lowest",
        categorical_features: Any = "from_dtype",
        categorical_split: str = "guarded",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.feature_sampling = feature_sampling
        self.voting = voting
        self.tie_break = tie_break
        self.categorical_features = categorical_features
        self.categorical_split = categorical_split

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Dense input may have missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative. With `bootstrap`, the relative chance of drawing each row.

        Returns
        -------
        self
        """
        n_kept = len(self) if self.warm_start and self.__sklearn_is_fitted__() else 0
        self._check_settings(n_kept)
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported: use y.toarray().")
        target = target_array(y, self)
        if target.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
        matrix = training_matrix(self, X, extend=n_kept > 0)
        labels = encode_labels(target, matrix.shape[0])
        if n_kept and not self._has_classes_of(labels):
            raise ValueError(f"warm_start needs the classes of the last fit: {self.classes_}.")
        if self.oob_score and len(labels.classes) > 1 and max(labels.n_classes) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: "
                "with several outputs, each must have at most two classes."
            )
        self._set_classes(labels)
        self._sampler = self._row_sampler(labels, weights.sample_weights(sample_weight, matrix))
        training = self._training(matrix, labels, self._sampler)

        n_new = self.n_estimators - n_kept
        progress = Progress(self, "tree", n_new, X=X, y=y, sample_weight=sample_weight)
        if n_new:
            self._grow(training, n_kept, progress)
        for stale in ("oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(matrix, labels)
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

    def _row_sampler(self, labels: Labels, sample_weight: Array | None) -> RowSampler:
        n_rows = labels.codes.shape[1]
        class_weight = None if self._balances_each_tree else self.class_weight
        by_class = weights.class_weights(class_weight, labels, sample_weight)
        weight = weights.combined(sample_weight, by_class)
        n_draws = _draw_count(self.max_samples, n_rows, weight) if self.bootstrap else None
        return RowSampler(n_rows, n_draws, None if weight is None else weight.copy())

    def _grow(self, training: Training, n_kept: int, progress: Progress) -> None:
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
                tree_features(seeds, training.rules.max_features, self.n_features_in_).T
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
                "_model": TreeModel(trees, self.criterion, self.max_leaf_nodes is not None),
                "_seeds": known_seeds[:n_trees],
                "_features": features and features[:n_trees],
            }

        n_trees, stopped = n_kept, False
        for batch in grow_batches(training, seeds, self.n_jobs):
            parts.append(batch)
            n_grown = n_trees + batch.n_trees
            while n_trees < n_grown and not stopped:
                n_trees += 1
                stopped = progress.step(partial(first_trees, n_trees))
            progress.say(f"{n_trees} of {self.n_estimators} trees")
            if stopped:
                break
        self.__dict__.update(first_trees(n_trees))

    def _score_out_of_bag(self, X: Matrix, labels: Labels) -> None:
        trees = self._model.trees
        proba, choice = out_of_bag_votes(trees, self._ballots(), X, self._sampler, self._seeds)
        weight, has_votes = self._sampler.weight, ~np.isnan(proba[:, 0])
        scored = has_votes if weight is None else has_votes & (weight > 0)
        if not has_votes.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: {np.count_nonzero(~has_votes)} rows were "
                "drawn by every tree, and are left out of oob_score_. Grow more trees.",
                stacklevel=5,
            )
        self.oob_decision_function_ = proba
        truth, predicted = labels.codes.T[scored], choice.T[scored]
        if self.n_outputs_ == 1:
            truth, predicted = truth[:, 0], predicted[:, 0]
        else:
            self.oob_decision_function_ = np.zeros((len(proba), max(trees.n_classes), len(choice)))
            for output, part in enumerate(self._by_output(proba)):
                self.oob_decision_function_[:, : part.shape[1], output] = part
            self.oob_decision_function_[~has_votes] = np.nan
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        self.oob_score_ = score(truth, predicted) if scored.any() else np.nan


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


# Pickles then name the public class.
RandomForestClassifier.__module__ = "arraywood.ensemble"
