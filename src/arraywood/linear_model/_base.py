"""What both logistic regressions share: their common parameters, and all that follows a fit."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from arraywood._estimator.base import Estimator
from arraywood._estimator.parameters import (
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    choice,
    one_of,
    parameter,
    with_parameters,
)
from arraywood._interop.sklearn_private import Hidden
from arraywood._interop.to_onnx import logistic_graph
from arraywood._interop.to_shap import explanation
from arraywood._interop.to_sklearn import logistic_to_sklearn
from arraywood._interop.tree_view import preferred_sparse_type
from arraywood._logistic.newton import Solution
from arraywood._models import checked_method
from arraywood._models.logistic import LogisticModel
from arraywood._utils.arrays import Array, Matrix, dense
from arraywood._utils.output import warn
from arraywood.linear_model._fitting import THEIR_SOLVERS, LogisticRows, Problem, read_labels
from arraywood.linear_model._summary import check_summary, coefficient_table
from arraywood.linear_model._warnings import outcome_text

if TYPE_CHECKING:
    from arraywood.linear_model import LogisticRegression

# The default of some parameters in scikit-learn 1.10, whose get_params() may be passed to ours.
UNSET = Hidden(one_of("deprecated"))


class FittedCoefficients:
    """The types of what a fit adds. In `LogisticEstimator`, they would be parameters."""

    classes_: Array
    coef_: Matrix
    intercept_: Array
    n_iter_: Array
    separable_: bool
    loss_curve_: list[float]


@with_parameters
class LogisticEstimator(FittedCoefficients, ClassifierMixin, Estimator):
    """A classifier whose model is a `LogisticModel`."""

    _model_class = LogisticModel
    _attributes = """
        classes_ : ndarray of shape (n_classes,)
            The labels, sorted.
        coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
            One coefficient for each of `terms_`.
        intercept_ : ndarray of shape (1,) or (n_classes,)
            Zeros without `fit_intercept`.
        solver_ : {"lbfgs", "newton", "gd", "firth"}
            The solver that ran.
        separable_ : bool
            Whether the fit has no penalty, and the data gives it no finite optimum. For a fit of
            over 200 coefficients that was cut short, False means only that no separation was found.
    """

    fit_intercept: bool = parameter(True, ["boolean"], "Add a constant to the scores.")
    standardize: bool = parameter(
        False,
        ["boolean"],
        "Put the penalty on columns of unit variance, as glmnet does, so that the fit does not "
        "depend on any column's unit. The terms of levels and of missing cells stay 0 or 1. "
        "`coef_` stays in the given units, and sparse input sparse.",
    )
    penalty_factor: Any = parameter(
        None,
        ["array-like", dict, None],
        "Multiplies each column's penalty: a number for each column, or a dict by name or by "
        "position, in which any other column has 1. A column with 0 always stays in the model.",
    )
    class_weight: Any = parameter(
        None, [dict, one_of("balanced"), None], "Multiplies the sample weights."
    )
    solver: str = choice(
        ["auto", *THEIR_SOLVERS],
        "'auto' picks one of our second-order solvers. So does each of scikit-learn's names, which "
        "accepts the penalties that it accepts there.",
    )
    tol: float = parameter(
        1e-4,
        [NOT_NEGATIVE],
        "A fit ends once it is proven within ``tol**2`` of the optimum, relative to the objective.",
    )
    max_iter: int = parameter(100, [at_least(0)], "Most iterations of a fit.")
    intercept_scaling: float = parameter(
        1,
        [POSITIVE, UNSET],
        "Under ``solver='liblinear'``, the intercept is penalised as the weight of a column of "
        "this value. Otherwise it is free, and this has no bearing.",
    )
    dual: bool = parameter(
        False,
        ["boolean", UNSET],
        "Only with ``solver='liblinear'``. It has no bearing on the optimum.",
    )
    random_state: Any = parameter(None, ["random_state"], "Has no bearing: no solver is random.")

    @abstractmethod
    def _plain(self) -> "LogisticRegression":
        """Return an estimator whose parameters state the objective of the fitted model."""

    def _install_solution(self, problem: Problem, solution: Solution, **reports: Any) -> None:
        """Take on a solution, and warn if it is no optimum."""
        model = problem.model_at(solution.W)
        if message := outcome_text(model, problem, solution):
            warn(message, ConvergenceWarning)
        is_separable = solution.separating is not None
        self._install(model, solver_=solution.method, separable_=is_separable, **reports)

    def decision_function(self, X: Any) -> Array:
        """Return the scores: each row's terms times `coef_`, plus `intercept_`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        model = self._fitted()
        return model.scores(self._read(model, X))

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        model = self._fitted()
        scores = model.scores(self._read(model, X))
        return model.classes.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return special.expit(np.column_stack([-scores, scores]))
        return special.softmax(scores, axis=1)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, finite even where that underflows to 0.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return special.log_expit(np.column_stack([-scores, scores]))
        return special.log_softmax(scores, axis=1)

    @overload
    def predict_contributions(
        self, X: Any, method: str | None = None, *, as_explanation: Literal[False] = False
    ) -> tuple[Any, Array]: ...

    @overload
    def predict_contributions(
        self, X: Any, method: str | None = None, *, as_explanation: bool
    ) -> Any: ...

    def predict_contributions(
        self, X: Any, method: str | None = None, *, as_explanation: bool = False
    ) -> Any:
        """Split each score, which for two classes is the log-odds, into a part for each column.

        A column's part is how far it moves the score from that of the mean training row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        method : {"path", "shapley"}, optional
            Both give the same: in a linear model, these parts are the Shapley values. A model from
            `from_sklearn` has no mean row: "path" measures it from zero, and "shapley" is refused.
        as_explanation : bool, default=False
            Return a ``shap.Explanation`` instead, with the names of the columns and classes, and
            the rows' data. Needs shap.

        Returns
        -------
        baseline : float, or ndarray of shape (n_classes,)
        contributions : ndarray of shape (n_samples, n_features[, n_classes])
            ``baseline + contributions.sum(axis=1)`` equals `decision_function`.
        """
        model, method = self._fitted(), checked_method(method, as_explanation)
        if method == "shapley" and model.term_means is None:
            raise ValueError(
                "Shapley values need the means of the training rows, which this model did not "
                "keep. Fit it again; method='path' measures from zero instead."
            )
        codes = self._read(model, X)
        parts, classes = model.contributions(codes), model.classes
        if not as_explanation:
            return parts
        return explanation(parts, model.schema, X, codes, classes if len(classes) > 2 else None)

    @property
    def terms_(self) -> Array:
        """What each coefficient is for: a column of numbers, or a level such as ``home[RENT]``.

        Missing cells have a term such as ``income[missing]``; those of numbers come after all
        columns. Without a penalty, a column's first level is its reference and has no term.
        """
        return np.array(self._fitted().term_names, dtype=object)

    @property
    def column_importances_(self) -> Array:
        """How much each column moves the scores, of shape (n_features,).

        It is the standard deviation of the column's `predict_contributions` over the training rows,
        so it has no unit, and takes a column's levels together. Several classes add in squares.
        It needs a fit on a data frame, or with `standardize`.
        """
        model = self._fitted()
        if model.term_deviations is None:
            raise AttributeError(
                "column_importances_ needs a fit of ours on a data frame, or standardize=True. "
                "After any other fit, coef_ has an entry for each column."
            )
        return model.importances()

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        alpha: float = 0.05,
        cov_type: str = "auto",
        groups: Any = None,
    ) -> pd.DataFrame:
        """Return standard errors, Wald tests and odds ratios for an unpenalised fit.

        After ``firth=True``, the tests and the intervals come from the penalised profile
        likelihood instead, and ``z`` is the signed root of the likelihood ratio's statistic.

        Parameters
        ----------
        X, y, sample_weight
            The training data, with the weights that the fit had.
        alpha : float, default=0.05
            The confidence intervals cover ``1 - alpha``.
        cov_type : {"auto", "nonrobust", "robust", "cluster"}, default="auto"
            "nonrobust" trusts the model, and takes weights as counts of rows. "robust" is the
            sandwich estimate (HC0), in which a row is one observation whatever its weight.
            "cluster" allows any dependence within `groups`. "auto" is "cluster" if those are given,
            "robust" if a weight is not whole, and otherwise "nonrobust". Choose "robust" for survey
            weights that happen to be whole.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its person or its site.

        Returns
        -------
        DataFrame
            ``coef``, ``std_err``, ``z``, ``p_value``, ``ci_lower``, ``ci_upper``, ``odds_ratio``,
            ``odds_ratio_lower`` and ``odds_ratio_upper`` for each term. The odds are those of the
            second of two classes. With more, the index is (class, term), and each class is compared
            with the first of `classes_`. A date's term names its unit, as in ``sold[per year]``.

            Under a sandwich, ``df`` has the degrees of freedom of Student's t for the p-value and
            the interval: one less than the groups, or infinity for "robust". They are lowered for a
            term that rests on a few groups or rows, so that a test at 5% keeps its level.

            A term is NaN if missing cells leave it open, as when two columns are missing in the
            same rows. Its error is NaN, with a warning, if it rests on one group.

            ``attrs`` holds ``cov_type``, ``n_observations``, ``log_likelihood``,
            ``null_log_likelihood``, ``aic`` and ``bic``. Under a sandwich, those are for weights
            that average 1.

        Raises
        ------
        ValueError
            If the fit is penalised, class-weighted, separated or rank-deficient, or is not the
            optimum for this data; or if the groups can give no error at all. Terms that only
            missing cells separate are NaN instead.
        """
        model, plain = self._fitted(), self._plain()
        check_summary(model, plain, alpha)
        values = model.term_values(self._read(model, X))
        labels, weight = read_labels(type(self).__name__, values, y, sample_weight, None)
        factors = np.ones(values.shape[1])
        rows = LogisticRows(model.schema, model.terms, values, labels, weight, factors)
        return coefficient_table(model, rows, plain, alpha, cov_type, groups)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, and return the estimator."""
        self.coef_ = preferred_sparse_type(sparse.csr_array(self._fitted().coef))
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, and return the estimator."""
        self.coef_ = dense(self._fitted().coef)
        return self

    def to_sklearn(self) -> Any:
        """Return this model as scikit-learn's fitted class of the same name.

        Raises
        ------
        ValueError
            For categorical or date columns, or if the training rows had missing numbers.
        """
        return logistic_to_sklearn(self, self._fitted())

    def to_onnx(self) -> Any:
        """Return this model as an ONNX graph. Needs the ``onnx`` extra.

        Returns
        -------
        onnx.ModelProto
            A model of numbers alone has the float64 input ``X``. Any other has an input of shape
            (rows,) for each column, under its name. The outputs are ``label`` and
            ``probabilities``.

        Raises
        ------
        ValueError
            If ONNX cannot represent the model; the message says why.
        """
        return logistic_graph(self._fitted(), type(self).__name__, self.handle_unknown)

    def _fitted(self) -> LogisticModel:
        """Return the fitted model, or raise NotFittedError."""
        if (model := self._stored_model()) is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return model

    def _stored_model(self) -> LogisticModel | None:
        attributes = vars(self)
        if "_model" in attributes or "coef_" not in attributes:
            return attributes.get("_model")
        # The coefficients were set by hand.
        return LogisticModel.of_attributes(attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags
