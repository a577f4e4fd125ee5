"""What single trees and forests share: their parameters of growth, and explaining a model."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, overload

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from arraywood._cart.criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from arraywood._cart.node_values import LeafTable
from arraywood._cart.predict import path_contributions, shapley_values
from arraywood._columns.targets import as_numbers, target_array
from arraywood._estimator.base import Estimator
from arraywood._estimator.parameters import (
    FRACTION,
    NOT_NEGATIVE,
    at_least,
    choice,
    one_of,
    parameter,
    with_parameters,
)
from arraywood._interop.sklearn_private import Interval, PartialDependenceHook, RealNotInt
from arraywood._interop.to_onnx import trees_graph
from arraywood._interop.to_shap import explanation
from arraywood._models import Contributions, checked_method
from arraywood._models.trees import TreeModel
from arraywood._utils.arrays import Array, dense
from arraywood._utils.threads import uses_n_jobs


class TreeKind:
    """The types of what the classifiers and the regressors each declare or fit in their own way."""

    criterion: str
    class_weight: Any
    n_outputs_: int
    classes_: Any
    n_classes_: Any


@with_parameters
class TreeEstimator(TreeKind, MultiOutputMixin, Estimator):
    """Base of all trees and forests."""

    _attributes = """
        n_outputs_ : int
            Number of targets.
    """

    max_depth: int | None = parameter(None, [at_least(1), None], "Most splits on a path.")
    min_samples_split: float = parameter(
        2,
        [at_least(2), FRACTION],
        "Fewest distinct rows in a node that may split. A float is a fraction, rounded up.",
    )
    min_samples_leaf: float = parameter(
        1,
        [at_least(1), Interval(RealNotInt, 0, 1, closed="neither")],
        "Fewest distinct rows in a leaf. A float is a fraction of the rows, rounded up.",
    )
    min_weight_fraction_leaf: float = parameter(
        0.0, [Interval(Real, 0, 0.5, closed="both")], "Least share of the weight in a leaf."
    )
    max_features: float | str | None = parameter(
        None,
        [at_least(1), FRACTION, one_of("sqrt", "log2"), None],
        "Features drawn for each node. Drawing goes on until one of them is not constant.",
    )
    max_leaf_nodes: int | None = parameter(
        None, [at_least(2), None], "Most leaves; the splits that gain most are made first."
    )
    min_impurity_decrease: float = parameter(
        0.0,
        [NOT_NEGATIVE],
        "Least decrease for a split, weighted by the node's share of the total weight.",
    )
    ccp_alpha: float = parameter(0.0, [NOT_NEGATIVE], "Cost of a leaf in cost-complexity pruning.")
    monotonic_cst: Any = parameter(
        None,
        ["array-like", None],
        "1, -1 or 0 for each feature: the predicted number, or the probability of the second of "
        "two classes, must rise with it, must fall, or is free.",
    )
    categorical_split: str = choice(
        ["guarded", "best"],
        "In a column of more than 8 levels, pool those with a single row, discount the gain that "
        "chance explains, and grow leaves for unseen levels; or take the best subset as it is, "
        "which overfits such columns.",
    )
    date_parts: str | None = parameter(
        "auto",
        [one_of("auto", "all"), None],
        "Besides a date's order, split on its time of day, its weekday and its day of the year: on "
        "those that the target follows, on all three, or on none.",
    )
    random_state: Any = parameter(None, ["random_state"], "Seeds every draw.")

    @overload
    def predict_contributions(
        self, X: Any, method: str | None = None, *, as_explanation: Literal[False] = False
    ) -> tuple[Any, Array]: ...

    @overload
    def predict_contributions(
        self, X: Any, method: str | None = None, *, as_explanation: bool
    ) -> Any: ...

    @uses_n_jobs
    def predict_contributions(
        self, X: Any, method: str | None = None, *, as_explanation: bool = False
    ) -> Any:
        """Split each prediction into a baseline and a part for each feature.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        method : {"path", "shapley"}, optional
            With "path", every split on a row's path changes the prediction, and that change goes
            to the split's feature; the parts depend on the order of the splits. "shapley" takes
            longer, and gives the exact path-dependent Shapley values, as shap's ``TreeExplainer``
            does. The default is "path", or for an explanation "shapley".
        as_explanation : bool, default=False
            Return a ``shap.Explanation`` instead, with the names of the columns and classes, and
            the rows' data. Needs shap.

        Returns
        -------
        baseline : ndarray of shape (n_classes,), or float
        contributions : ndarray of shape (n_samples, n_features[, n_classes])
            ``baseline + contributions.sum(axis=1)`` equals `predict_proba`, or a regressor's
            `predict`. With several outputs a classifier gives lists, and a regressor one more axis.
            In a calibrated forest, the parts of the trees' mean are rescaled to add up so too.

        Raises
        ------
        ValueError
            For a forest with ``voting="hard"``.
        """
        method, model = checked_method(method, as_explanation), self._fitted()
        if self._counts_votes:
            raise ValueError("predict_contributions needs voting='soft': a vote has no parts.")
        explain = shapley_values if method == "shapley" else path_contributions
        codes = self._read(model, X)
        baseline, values = explain(model.trees, codes, model.schema.column_of_feature)
        if model.calibration is not None:
            baseline, values = model.calibration.rescale(baseline, values)
        columns = slice(model.schema.n_columns)
        parts = Contributions(model.by_output(baseline), model.by_output(values[:, columns]))
        if not as_explanation:
            return parts
        classes = model.attributes().get("classes_")
        return explanation(parts, model.schema, X, dense(codes)[:, columns], classes)

    def to_onnx(self) -> Any:
        """Return this model as an ONNX graph. Needs the ``onnx`` extra.

        Returns
        -------
        onnx.ModelProto
            A model of numbers alone has the float64 input ``X``. Any other has an input of shape
            (rows,) for each column, under its name. The outputs are ``label`` and
            ``probabilities``, or a regressor's ``prediction``.

        Raises
        ------
        ValueError
            If ONNX cannot represent the model; the message says why.
        """
        model = self._fitted()
        return trees_graph(model, self._table(model), type(self).__name__, self.handle_unknown)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the impurity that the splits remove, of shape (n_features,)."""
        return self._fitted().importances.copy()

    @property
    def date_parts_(self) -> dict[str, list[str]]:
        """For each date column that has any, the parts that the trees could split on."""
        schema, found = self._fitted().schema, dict[str, list[str]]()
        for part in schema.date_parts:
            found.setdefault(schema.feature_names[part.column], []).append(part.name)
        return found

    @property
    def _counts_votes(self) -> bool:
        """Whether each tree gives its whole vote to one class."""
        return False

    def _table(self, model: TreeModel) -> LeafTable:
        """Return what each leaf adds to a row's prediction."""
        return model.hard_votes if self._counts_votes else model.trees.table

    def _fitted(self) -> TreeModel:
        """Return the fitted model, or raise NotFittedError."""
        if "_model" not in vars(self):
            check_is_fitted(self)
        return vars(self)["_model"]

    def _stored_model(self) -> TreeModel | None:
        return self._fitted() if self.__sklearn_is_fitted__() else None

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class FittedClasses:
    """The types of what a classifier has besides its parameters."""

    classes_: Any
    n_classes_: Any
    predict_proba: Callable[..., Any]


@with_parameters
class TreeClassifierMixin(FittedClasses, ClassifierMixin):
    """What the trees and forests that predict classes share."""

    _attributes = """
        classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
            The labels, sorted.
        n_classes_ : int, or ndarray of shape (n_outputs,)
            Their number.
    """

    criterion: str = choice(
        [*CLASS_CRITERIA, "log_loss"], "The impurity to reduce. 'log_loss' is entropy."
    )
    tie_break: str = choice(
        ["lowest", "first_seen"],
        "Tied classes go to the first of `classes_`. With 'first_seen', a leaf takes the tied "
        "label that comes first among its training rows, and a forest its earliest tree's.",
    )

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
        proba = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, proba)) if isinstance(proba, list) else np.log(proba)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.classifier_tags.multi_label = True
        return tags


@with_parameters
class TreeRegressorMixin(RegressorMixin, PartialDependenceHook):
    """What the trees and forests that predict numbers share."""

    class_weight = None

    criterion: str = choice(
        [*NUMBER_CRITERIA, "friedman_mse"],
        "The loss to reduce. Leaves predict their mean, or under 'absolute_error' their median. "
        "'poisson' takes no negative targets. 'friedman_mse' is squared error.",
    )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R squared: 1 less the squared error, as a share of that of a constant.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        return RegressorMixin.score(
            self, X, as_numbers(target_array(y, type(self).__name__)), sample_weight
        )
