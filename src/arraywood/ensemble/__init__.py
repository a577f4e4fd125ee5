"""Random forests and extra trees."""

from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Literal, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state

from arraywood._cart import draws
from arraywood._cart.draws import RowSampler, seeded
from arraywood._cart.grow import Training
from arraywood._cart.joining import GrowingForest
from arraywood._cart.node_values import LeafTable
from arraywood._cart.predict import decision_paths, leaves, mean_predictions, predicted_classes
from arraywood._cart.quantiles import predict_quantiles
from arraywood._cart.trees import Trees
from arraywood._columns.targets import row_weights, target_array
from arraywood._estimator.base import Progress, checks_parameters
from arraywood._estimator.parameters import at_least, choice, one_of, parameter, with_parameters
from arraywood._estimator.training import (
    TrainingRows,
    feature_count,
    plan_training,
    read_rows,
    read_target,
)
from arraywood._estimator.trees import (
    CLASS_ATTRIBUTES,
    TreeClassifierMixin,
    TreeEstimator,
    TreeRegressorMixin,
    class_criterion,
    class_tie_break,
    logarithms,
    number_criterion,
)
from arraywood._interop.sklearn_private import Interval, RealNotInt
from arraywood._interop.to_sklearn import forest_to_sklearn, pass_for_sklearns
from arraywood._interop.tree_view import Misreading, preferred_sparse_type
from arraywood._models.trees import ForestModel, TreeModel, seeds_of
from arraywood._utils.arrays import Array, Matrix, by_row
from arraywood._utils.output import warn
from arraywood._utils.threads import uses_n_jobs
from arraywood.ensemble import _out_of_bag
from arraywood.ensemble._groups import check_group_count, read_groups
from arraywood.ensemble._parallel import grow_batches
from arraywood.ensemble._quantiles import keep_targets, warn_of_too_few_rows
from arraywood.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    SingleTree,
)

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

_SEEDS = 2**31 - 1


class _Members(NamedTuple):
    """The list that ``estimators_`` handed out, and the models that its trees had then."""

    trees: list[SingleTree]
    models: list[TreeModel | None]

    @classmethod
    def of(cls, trees: list[SingleTree]) -> "_Members":
        return cls(trees, [getattr(tree, "_model", None) for tree in trees])


@with_parameters
class Forest(CallbackSupportMixin, TreeEstimator):
    """Base of the four forests."""

    _model_class = ForestModel
    _tree_class: ClassVar[type[SingleTree]]
    # Under metadata routing, groups that are meant for a splitter must not stop a search.
    __metadata_request__fit: ClassVar = {"groups": False}
    _attributes = """
        oob_score_ : float
            Over the rows of positive weight that were out of bag at least once.
    """

    n_estimators: int = parameter(100, [at_least(1)], "Number of trees.", positional=True)
    bootstrap: bool = parameter(
        True,
        ["boolean"],
        "Grow each tree on rows drawn with replacement. Weights are the chances of the draw.",
    )
    max_samples: float | None = parameter(
        None,
        [at_least(1), Interval(RealNotInt, 0, None, closed="neither"), None],
        "Rows drawn for each tree. A float is a fraction of the total weight. With `groups`, the "
        "same share of the groups is drawn.",
    )
    feature_sampling: Literal["node", "tree"] = choice(
        ["node", "tree"], "Draw `max_features` columns anew for each node, or once for each tree."
    )
    oob_score: Any = parameter(
        False,
        ["boolean", callable],
        "Score each row by the trees that did not draw it: by accuracy or R squared, or by a "
        "function of the true and the predicted class indices or numbers.",
    )
    n_jobs: int | None = parameter(None, [Integral, None], "Workers, as joblib counts them.")
    verbose: int = parameter(0, ["verbose"], "Print a line for each finished batch of trees.")
    warm_start: bool = parameter(False, ["boolean"], "Keep the last fit's trees, and add to them.")

    @checks_parameters
    @uses_n_jobs
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Dense input may have missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative. With `bootstrap`, the relative chance of drawing each row, unless
            groups are drawn.
        groups : array-like of shape (n_samples,), default=None
            Each row's patient, firm or month. Each tree then draws whole groups, whose rows keep
            their weights. Out-of-bag scores, importances and intervals then speak of new groups.
        **params
            Metadata for callbacks, under the metadata routing of scikit-learn 1.10 or later.

        Returns
        -------
        self
        """
        last = self._fitted() if self.warm_start and self.__sklearn_is_fitted__() else None
        n_new = self.n_estimators - (last.trees.n_trees if last else 0)
        self._check_settings(self.n_estimators - n_new)
        rows = self._read_rows(X, y, sample_weight, last)
        sampler = self._row_sampler(rows, groups)
        if last and not _have_same_groups(last.sampler, sampler):
            raise ValueError("warm_start needs the groups of the last fit, or none in both fits.")
        progress = Progress(self, "tree", n_new, X, y, sample_weight, params)
        if last and not n_new:
            model = replace(last, schema=rows.schema, sampler=sampler, repeats=rows.repeats)
        else:
            model = self._grow(rows, sampler, last, progress)
        kept = None
        if getattr(self, "keep_targets", False):
            kept = keep_targets(model, rows, partial(self._training, rows, sampler), self.n_jobs)
        reports = {}
        if self.oob_score:
            reports = _out_of_bag.scores(model, self._table(model), rows, self.oob_score)
        self._install(replace(model, kept_targets=kept), **reports)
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
            warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
            )
        if self.warm_start and isinstance(self.class_weight, str):
            warn(
                f"With warm_start, class_weight={self.class_weight!r} balances each fit's own "
                "data. If the data changes between fits, pass a dict of weights instead.",
            )

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any, last: ForestModel | None
    ) -> TrainingRows:
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported: use y.toarray().")
        y = target_array(y, type(self).__name__)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warn(message, DataConversionWarning)
        rows = read_rows(self, X, y, sample_weight, last.schema if last else None)
        classes = rows.classes or []
        if last and not last.has_outputs(len(rows.target.y), classes):
            if classes:
                raise ValueError(f"warm_start needs the classes of the last fit: {self.classes_}.")
            raise ValueError("warm_start needs as many outputs as the last fit.")
        if self.oob_score and len(classes) > 1 and max(map(len, classes)) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: "
                "with several outputs, each must have at most two classes."
            )
        return rows

    @property
    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _row_sampler(self, rows: TrainingRows, groups: Any) -> RowSampler:
        n_rows = rows.X.shape[0]
        class_weight = None if self._balances_each_tree else self.class_weight
        weight = row_weights(rows.weight, class_weight, rows.classes, rows.target.y)
        sampler = RowSampler(n_rows, None, None if weight is None else weight.copy())
        if groups is None:
            n_draws = _draw_count(self.max_samples, n_rows, weight) if self.bootstrap else None
            return replace(sampler, n_draws=n_draws)
        repeats = np.ones(n_rows, np.intp) if rows.repeats is None else rows.repeats
        sampler = replace(sampler, groups=read_groups(groups, repeats))
        check_group_count(n_groups := int(np.count_nonzero(sampler.group_weights)))
        size = self.max_samples or 1.0
        share = int(size) / n_rows if isinstance(size, Integral) else size
        return replace(sampler, n_draws=max(1, round(share * n_groups)) if self.bootstrap else None)

    def _training(self, rows: TrainingRows, sampler: RowSampler) -> Training:
        return plan_training(
            self,
            rows,
            sampler,
            self.feature_sampling,
            random_cuts=self._tree_class.splitter == "random",
            n_trees=self.n_estimators,
            balance_each_tree=self._balances_each_tree,
        )

    def _grow(
        self, rows: TrainingRows, sampler: RowSampler, last: ForestModel | None, progress: Progress
    ) -> ForestModel:
        """Add trees to those of `last` until there are enough, or a callback says stop."""
        training, n_kept = self._training(rows, sampler), last.trees.n_trees if last else 0
        seeds, schema, features = self._new_seeds(n_kept), rows.schema, None
        if self.feature_sampling == "tree":
            drawn = draws.tree_features(seeds, training.rules.max_features, rows.X.shape[1])
            features = list(map(np.unique, schema.columns_of(drawn.T)))
        if last and (features or last.features):
            every = np.arange(schema.n_features)
            features = last.features_of_trees + (features or [every] * len(seeds))
        grown = GrowingForest(len(seeds))

        def model_of(n_trees: int) -> ForestModel:
            new = grown.trees(n_trees - n_kept)
            return ForestModel(
                rows.schema,
                trees=Trees.concatenate([last.trees, new]) if last else new,
                classes=rows.classes,
                best_first=self.max_leaf_nodes is not None,
                hiding=training.hiding,
                repeats=rows.repeats,
                seeds=(np.append(last.seeds, seeds) if last else seeds)[:n_trees],
                sampler=sampler,
                features=features and features[:n_trees],
            )

        with closing(grow_batches(training, seeds, self.n_jobs, grown)) as batches:
            for n_grown in batches:
                sizes = range(n_kept + progress.n_steps + 1, n_kept + n_grown + 1)
                is_stopped = any(progress.step(partial(model_of, size)) for size in sizes)
                progress.say(f"{n_kept + progress.n_steps} of {self.n_estimators} trees")
                if is_stopped:
                    break
        return model_of(n_kept + progress.n_steps)

    def _new_seeds(self, n_kept: int) -> Array:
        """Return the seeds of the trees after the first `n_kept`, as scikit-learn draws them."""
        if isinstance(self.random_state, Integral):
            return seeded(int(self.random_state)).randint(_SEEDS, size=self.n_estimators)[n_kept:]
        # A generator of the user's has already moved past the kept trees' seeds.
        generator = check_random_state(self.random_state)
        return generator.randint(_SEEDS, size=self.n_estimators - n_kept)

    @uses_n_jobs
    def _predict_means(self, X: Any) -> Any:
        model = self._fitted()
        X = self._read(model, X)
        return model.by_output(mean_predictions(model.trees, self._table(model), X))

    @uses_n_jobs
    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf in each tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
        """
        model = self._fitted()
        return leaves(model.trees, self._read(model, X), model.node_numbers).T

    @uses_n_jobs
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
        model = self._fitted()
        trees = model.trees
        column = model.node_numbers + trees.offsets.take(trees.tree_of_node())
        passed = decision_paths(trees, self._read(model, X), column)
        return preferred_sparse_type(passed), trees.offsets.copy()

    @uses_n_jobs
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
        model = self._fitted()
        X = by_row(self._read(model, X))
        target, classes = read_target(self, target_array(y, type(self).__name__), X.shape[0])
        rows = TrainingRows(model.schema, X, target, classes, None)
        if model.repeats is not None and len(model.repeats) == X.shape[0]:
            rows = rows.repeated(model.repeats)
        _out_of_bag.check_training_rows(model, rows, is_clipped=self.monotonic_cst is not None)
        training = partial(self._training, rows, model.sampler)
        generator = check_random_state(random_state)
        return _out_of_bag.permutation_importance(model, rows, training, scoring, generator)

    def to_sklearn(self) -> Any:
        """Return this forest as scikit-learn's fitted class of the same name.

        It gives the same predictions, unless a split parts values that float32 takes for one.

        Raises
        ------
        ValueError
            For date columns; and for levels, before scikit-learn 1.10 or above 254 in a column.
            Also for ``voting="hard"`` and ``tie_break="first_seen"``.
        """
        return forest_to_sklearn(self, self._fitted(), self.estimators_)

    @property
    def estimator(self) -> SingleTree:
        """The kind of tree that the forest is made of."""
        return self._tree_class()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands on to its trees."""
        names = (each.name for each in fields(self._tree_class))
        return tuple(name for name in names if name not in ("splitter", "class_weight"))

    @property
    def estimator_(self) -> SingleTree:
        """As `estimator`, once the forest is fitted."""
        self._fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[SingleTree]:
        """The trees. They take all columns of X, and predict numbers or indices into `classes_`.

        Removing trees from this list, or adding those of a like forest, changes the forest.
        """
        model = self._fitted()
        if "_members" not in vars(self):
            trees = [self._member(model, index) for index in range(model.trees.n_trees)]
            self._members = _Members.of(trees)
        misreading = Misreading.of(model, getattr(self, "voting", None) == "hard")
        for tree in self._members.trees:
            tree._forest_misreading = misreading
        return self._members.trees

    @estimators_.setter
    def estimators_(self, trees: list[SingleTree]) -> None:
        model: ForestModel = self._model
        trees = trees if isinstance(trees, list) else list(trees)
        models = [tree._fitted() for tree in trees if isinstance(tree, SingleTree)]
        if not (0 < len(models) == len(trees) and all(map(model.takes_member, models))):
            raise ValueError(
                "estimators_ must hold at least one tree, each one of arraywood's with the "
                "same columns, levels, parts of dates, and outputs or classes."
            )
        edited = model.with_members(models, seeds_of(trees))
        self.__dict__.update(_model=edited, _members=_Members.of(trees))

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, with repeats."""
        model = self._fitted()
        drawn = [rows.astype(np.int32) for rows in model.sampler.rows(model.seeds)]
        if model.repeats is None:
            return drawn
        given = np.arange(len(model.repeats), dtype=np.int32).repeat(model.repeats)
        return [given.take(rows) for rows in drawn]

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each tree could split on, in column order."""
        return [each.copy() for each in self._fitted().features_of_trees]

    def __len__(self) -> int:
        return self._fitted().trees.n_trees

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def _member(self, model: ForestModel, index: int) -> SingleTree:
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        parameters["random_state"] = int(model.seeds[index])
        tree = self._tree_class(**parameters)
        max_features = feature_count(tree.max_features, model.schema.n_features)
        tree._install(model.member(index), max_features_=max_features)
        return tree

    def _fitted(self) -> ForestModel:
        members = vars(self).get("_members")
        # The caller may have edited the list that `estimators_` handed out, or refitted a tree.
        if members and members.models != _Members.of(members.trees).models:
            self.estimators_ = members.trees
        return cast(ForestModel, super()._fitted())


def _have_same_groups(last: RowSampler, new: RowSampler) -> bool:
    """Whether the last fit's draws can be made again, if its rows are still the same."""
    if last.groups is None or new.groups is None:
        return last.groups is new.groups
    return last.n_rows != new.n_rows or np.array_equal(last.groups, new.groups)


def _draw_count(max_samples: Any, n_rows: int, weight: Array | None) -> int:
    """Return the size of a bootstrap sample. A fraction is one of the total weight."""
    if max_samples is None:
        return n_rows
    if isinstance(max_samples, Integral):
        return int(max_samples)
    n_draws = max(1, int(max_samples * (n_rows if weight is None else weight.sum())))
    if n_draws < max(10, n_rows ** (1 / 3)):
        warn(
            f"Using the fractional value max_samples={max_samples!r} results in a low number "
            f"({n_draws}) of bootstrap samples. Pass max_samples as an integer instead.",
        )
    return n_draws


@with_parameters
class ForestClassifier(TreeClassifierMixin, Forest):
    """Base of the two forests that predict classes."""

    _attributes = f"""{CLASS_ATTRIBUTES}\
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        NaN for a row that every tree drew.
    """

    criterion: str = class_criterion()
    max_features: float | str | None = "sqrt"
    class_weight: Any = parameter(
        None,
        [dict, list, one_of("balanced", "balanced_subsample"), None],
        "Multiplies the sample weights. A list has one dict for each output. 'balanced_subsample' "
        "balances each tree's own sample.",
    )
    voting: str = choice(
        ["soft", "hard"],
        "Average the trees' class shares, or count their votes. `predict_proba` is then the "
        "share of votes.",
    )
    tie_break: str = class_tie_break()

    @uses_n_jobs
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        model = self._fitted()
        X = self._read(model, X)
        return model.labels_of(predicted_classes(model.trees, self._table(model), X))

    def predict_proba(self, X: Any) -> Any:
        """Return the mean of the trees' class shares, or with hard voting the share of votes.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
        """
        return self._predict_means(X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
            Minus infinity where the probability is exactly 0.
        """
        return logarithms(self.predict_proba(X))

    def _table(self, model: TreeModel) -> LeafTable:
        return model.hard_votes if self.voting == "hard" else model.trees.table


@with_parameters
class ForestRegressor(TreeRegressorMixin, Forest):
    """Base of the two forests that predict numbers."""

    _attributes = """
        oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            NaN for a row that every tree drew.
    """
    class_weight = None

    criterion: str = number_criterion()
    max_features: float | str | None = 1.0
    keep_targets: bool = parameter(
        False,
        ["boolean"],
        "Keep the training targets, also in a saved model, as `predict_quantiles` needs.",
    )

    def predict(self, X: Any) -> Array:
        """Return the mean of the trees' values.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._predict_means(X)

    @uses_n_jobs
    def predict_quantiles(self, X: Any, quantiles: Any, *, calibrated: bool = True) -> Array:
        """Return quantiles of the target for each row. Needs ``keep_targets=True``.

        They are those of the training targets that share a leaf with the row, calibrated on rows
        that trees have not seen. They never cross, and stay within the training targets' range.

        An interval then covers its share of new rows on average, if those are like the training
        rows; or after a fit with `groups`, its share of new groups' rows. Copies of a training row
        count as one. `monotonic_cst` constrains only the mean.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        quantiles : float or array-like of shape (n_quantiles,)
            From 0 to 1; ``[0.05, 0.95]`` gives a 90% prediction interval.
        calibrated : bool, default=True
            With False, each training target is simply weighted by how often it shares a leaf with
            the row (Meinshausen, 2006). With small leaves, those intervals cover too little.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_outputs, n_quantiles)
        """
        model = self._fitted()
        X = self._read(model, X)
        if model.kept_targets is None:
            raise ValueError(
                "predict_quantiles needs a forest that was fitted with keep_targets=True, and "
                "whose estimators_ have not been edited since."
            )
        shares = np.atleast_1d(np.asarray(quantiles, dtype=np.float64))
        if shares.ndim != 1 or not shares.size or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
        if calibrated:
            has_groups = model.sampler.groups is not None
            warn_of_too_few_rows(model.kept_targets, shares, has_groups=has_groups)
        result = predict_quantiles(
            model.trees, model.kept_targets, by_row(X), shares, calibrated=calibrated
        )
        return result[:, 0] if model.n_outputs == 1 else result


@with_parameters
class RandomForestClassifier(ForestClassifier):
    """A random forest of exact CART trees, with the interface of scikit-learn's.

    The same `random_state` gives the same bootstrap rows as scikit-learn. Among equally good
    splits the feature drawn first wins, so duplicate columns share their importance. The forest
    is bit-identical for any `n_jobs`, and whether grown at once or by `warm_start`.

    {sections}

    Examples
    --------
    >>> forest = RandomForestClassifier(random_state=0).fit([[1], [2], [8], [9]], [0, 0, 1, 1])
    >>> forest.predict([[0], [10]]).tolist()
    [0, 1]
    """

    _tree_class = DecisionTreeClassifier


@with_parameters
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees: a forest that tries one random cut in each drawn feature.

    {sections}
    """

    _tree_class = ExtraTreeClassifier

    bootstrap: bool = False


@with_parameters
class RandomForestRegressor(ForestRegressor):
    """A random forest of exact regression trees, with the interface of scikit-learn's.

    Rows and features are drawn as in `RandomForestClassifier`.

    {sections}

    Examples
    --------
    >>> forest = RandomForestRegressor(max_depth=1, keep_targets=True, random_state=0)
    >>> forest = forest.fit([[0], [1]] * 50, [1, 10, 2, 20, 3, 30] * 16 + [1, 10, 2, 20])
    >>> forest.predict_quantiles([[0], [1]], [0.1, 0.5, 0.9]).tolist()
    [[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]
    """

    _tree_class = DecisionTreeRegressor


@with_parameters
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees: one random cut is tried in each drawn feature.

    {sections}
    """

    _tree_class = ExtraTreeRegressor

    bootstrap: bool = False


pass_for_sklearns(RandomForestClassifier, RandomForestRegressor)
pass_for_sklearns(ExtraTreesClassifier, ExtraTreesRegressor)
