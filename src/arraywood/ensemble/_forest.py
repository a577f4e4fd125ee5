"""What all forests share: the steps of a fit, and their trees."""

from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from itertools import groupby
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
from arraywood._cart.grow import Plan, Training
from arraywood._cart.joining import GrowingForest
from arraywood._cart.predict import decision_paths, leaves, mean_predictions
from arraywood._cart.trees import Trees
from arraywood._columns.targets import read_groups, row_weights, target_array
from arraywood._estimator.base import Progress, checks_parameters
from arraywood._estimator.parameters import at_least, choice, parameter, with_parameters
from arraywood._estimator.training import (
    TrainingRows,
    feature_count,
    plan_training,
    read_rows,
    read_target,
    with_settings,
)
from arraywood._estimator.trees import TreeEstimator
from arraywood._interop.sklearn_private import Interval, RealNotInt
from arraywood._interop.to_sklearn import forest_to_sklearn
from arraywood._interop.tree_view import preferred_sparse_type
from arraywood._models.trees import ForestModel, TreeModel, TreeSettings, seeds_of
from arraywood._utils.arrays import Array, Matrix, by_row
from arraywood._utils.output import warn
from arraywood._utils.threads import uses_n_jobs
from arraywood.ensemble._calibration import fit_calibration
from arraywood.ensemble._drawing import draw_count, drawing_groups, have_same_groups
from arraywood.ensemble._importance import permutation_importance
from arraywood.ensemble._out_of_bag import OutOfBag, check_training_rows
from arraywood.ensemble._parallel import grow_batches
from arraywood.ensemble._quantiles import keep_targets
from arraywood.tree import SingleTree

_SEEDS = 2**31 - 1
#: With two groups, a tree has either all the data or no second group to compare with.
_MIN_GROUPS = 3


class _Members(NamedTuple):
    """The list that ``estimators_`` handed out, and the models that its trees had then."""

    trees: list[SingleTree]
    models: list[TreeModel | None]

    @classmethod
    def of(cls, trees: list[SingleTree]) -> "_Members":
        return cls(trees, [getattr(tree, "_model", None) for tree in trees])


@with_parameters
class Forest(CallbackSupportMixin, TreeEstimator):
    """Base of all forests."""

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
        n_kept = last.trees.n_trees if last else 0
        self._check_settings(n_kept)
        rows = self._read_rows(X, y, sample_weight, last)
        sampler = self._row_sampler(rows, groups)
        if last and not have_same_groups(last.sampler, sampler):
            raise ValueError("warm_start needs the groups of the last fit, or none in both fits.")
        progress = Progress(self, "tree", self.n_estimators - n_kept, X, y, sample_weight, params)
        reports: dict[str, Any] = {}
        if last and n_kept == self.n_estimators:
            model = replace(last, schema=rows.schema, sampler=sampler, repeats=rows.repeats)
        else:
            seeds = self._new_seeds(n_kept)
            settings, reports = self._chosen_settings(rows, sampler, seeds, progress)
            model = self._grow(rows, sampler, seeds, settings, last, progress)
        kept = None
        if getattr(self, "keep_targets", False):
            kept = keep_targets(model, rows, partial(self._plans_of, model, rows), self.n_jobs)
        model, scores = self._judged(replace(model, kept_targets=kept), rows)
        self._install(model, **reports, **scores)
        progress.finish()
        return self

    def _chosen_settings(
        self, rows: TrainingRows, sampler: RowSampler, seeds: Array, progress: Progress
    ) -> tuple[list[TreeSettings] | None, dict[str, Any]]:
        """Return each tree's settings, if the forest chooses them, and attributes that say why."""
        return None, {}

    def _judged(self, model: ForestModel, rows: TrainingRows) -> tuple[ForestModel, dict[str, Any]]:
        """Return the finished model, and the attributes that come from its out-of-bag rows."""
        calibrates = getattr(self, "calibrate", False)
        if not (calibrates or self.oob_score):
            return model, {}
        unseen = OutOfBag(model, self._table(model), rows)
        if calibrates:
            calibration = fit_calibration(unseen.means, rows.target, model.sampler)
            model = replace(model, calibration=calibration)
        return model, unseen.attributes(model, self.oob_score) if self.oob_score else {}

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
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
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
        self._check_outputs(classes)
        return rows

    def _check_outputs(self, classes: list[Array]) -> None:
        if self.oob_score and len(classes) > 1 and max(map(len, classes)) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: "
                "with several outputs, each must have at most two classes."
            )

    @property
    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _row_sampler(self, rows: TrainingRows, groups: Any) -> RowSampler:
        n_rows, weight = rows.X.shape[0], self._row_weights(rows)
        if groups is None:
            n_draws = draw_count(self.max_samples, n_rows, weight) if self.bootstrap else None
            return RowSampler(n_rows, n_draws, weight)
        repeats = np.ones(n_rows, np.intp) if rows.repeats is None else rows.repeats
        sampler = RowSampler(n_rows, None, weight, read_groups(groups, repeats))
        if sampler.n_units < _MIN_GROUPS:
            raise ValueError(
                f"There are too few groups: {sampler.n_units}, where each tree draws among at "
                f"least {_MIN_GROUPS}. Use finer groups, such as months for years, or leave groups "
                "out."
            )
        return drawing_groups(sampler, self.max_samples) if self.bootstrap else sampler

    def _row_weights(self, rows: TrainingRows) -> Array | None:
        class_weight = None if self._balances_each_tree else self.class_weight
        weight = row_weights(rows.weight, class_weight, rows.classes, rows.target.y)
        return None if weight is None else weight.copy()

    def _training(
        self, rows: TrainingRows, sampler: RowSampler, settings: TreeSettings
    ) -> Training:
        return plan_training(
            self,
            rows,
            sampler,
            self.feature_sampling,
            settings,
            n_trees=self.n_estimators,
            balance_each_tree=self._balances_each_tree,
        )

    def _plans(
        self,
        rows: TrainingRows,
        sampler: RowSampler,
        seeds: Array,
        settings: list[TreeSettings] | None,
    ) -> list[Plan]:
        """Plan the trees with these (trees,) seeds and settings; by default the forest's own."""
        if settings is None:
            own = TreeSettings(self._tree_class.splitter, self.max_features, self.min_samples_split)
            return [Plan(self._training(rows, sampler, own), seeds)]
        first, plans = self._training(rows, sampler, settings[0]), []
        # As text, 1 feature differs from 1.0 of them.
        for _, alike in groupby(range(len(seeds)), lambda tree: repr(settings[tree])):
            trees = list(alike)
            rules = with_settings(first.rules, settings[trees[0]], rows)
            plans.append(Plan(first.under(rules), seeds[trees]))
        return plans

    def _plans_of(self, model: ForestModel, rows: TrainingRows) -> list[Plan]:
        """Plan a model's trees again."""
        return self._plans(rows, model.sampler, model.seeds, model.settings)

    def _grow(
        self,
        rows: TrainingRows,
        sampler: RowSampler,
        seeds: Array,
        settings: list[TreeSettings] | None,
        last: ForestModel | None,
        progress: Progress,
    ) -> ForestModel:
        """Add trees to those of `last` until there are enough, or a callback says stop."""
        plans = self._plans(rows, sampler, seeds, settings)
        training, n_kept = plans[0].training, last.trees.n_trees if last else 0
        schema, features = rows.schema, None
        if self.feature_sampling == "tree":
            drawn = draws.tree_features(seeds, training.rules.max_features, rows.X.shape[1])
            features = list(map(np.unique, schema.columns_of(drawn.T)))
        if last and (features or last.features):
            every = np.arange(schema.n_columns)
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
                settings=settings and settings[:n_trees],
            )

        with closing(grow_batches(plans, self.n_jobs, grown)) as batches:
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
        return model.by_output(
            model.calibrated(mean_predictions(model.trees, self._table(model), X))
        )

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
        check_training_rows(model, rows, is_clipped=self.monotonic_cst is not None)
        plans, generator = partial(self._plans_of, model, rows), check_random_state(random_state)
        return permutation_importance(model, rows, plans, scoring, generator)

    def to_sklearn(self) -> Any:
        """Return this forest as scikit-learn's fitted class of the same name, without any "CV".

        It gives the same predictions, unless a split parts values that float32 takes for one.

        Raises
        ------
        ValueError
            For date columns; and for levels, before scikit-learn 1.10 or above 254 in a column.
            Also for ``voting="hard"``, ``tie_break="first_seen"`` and ``calibrate=True``.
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
        models = self._members.models if "_members" in vars(self) else []
        # The trees tell shap how their forest votes, so a change of `voting` calls for new ones.
        if not models or any(each and each.is_voter for each in models) != self._counts_votes:
            trees = [self._member(model, index) for index in range(model.trees.n_trees)]
            self._members: _Members = _Members.of(trees)
        return self._members.trees

    @estimators_.setter
    def estimators_(self, trees: list[SingleTree]) -> None:
        model = cast(ForestModel, super()._fitted())
        trees = trees if isinstance(trees, list) else list(trees)
        models = [tree._fitted() for tree in trees if isinstance(tree, SingleTree)]
        if not (0 < len(models) == len(trees) and all(map(model.takes_member, models))):
            raise ValueError(
                "estimators_ must hold at least one tree, each one of arraywood's with the "
                "same columns, levels, parts of dates, and outputs or classes."
            )
        edited = model.with_members(models, seeds_of(trees))
        if model.settings is not None:
            edited = replace(edited, settings=list(map(TreeSettings.of, trees)))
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
        if model.settings is not None:
            parameters |= model.settings[index]._asdict()
        tree = self._tree_class(**parameters)
        max_features = feature_count(tree.max_features, model.schema.n_columns)
        tree._install(
            model.member(index, counts_votes=self._counts_votes), max_features_=max_features
        )
        return tree

    def _fitted(self) -> ForestModel:
        members = vars(self).get("_members")
        # The caller may have edited the list that `estimators_` handed out, or refitted a tree.
        if members and members.models != _Members.of(members.trees).models:
            self.estimators_ = members.trees
        return cast(ForestModel, super()._fitted())
