"""Logistic regression."""

from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import NotFittedError

from arraywood._estimator.base import Estimator, Progress, checks_parameters
from arraywood._estimator.parameters import (
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    choice,
    one_of,
    parameter,
    with_parameters,
)
from arraywood._interop.sklearn_private import Hidden, Interval
from arraywood._interop.to_onnx import logistic_graph
from arraywood._interop.to_sklearn import logistic_to_sklearn
from arraywood._interop.tree_view import preferred_sparse_type
from arraywood._models import Contributions, check_method
from arraywood._models.logistic import DEFAULT_C, LogisticModel
from arraywood._utils.arrays import Array, dense
from arraywood.linear_model import _fitting
from arraywood.linear_model._summary import check_summary, coefficient_table
from arraywood.linear_model._warnings import warn_of_outcome

__all__ = ["LogisticRegression"]

# The default of some parameters in scikit-learn 1.10, whose get_params() may be passed to ours.
_UNSET = Hidden(one_of("deprecated"))


@with_parameters
class LogisticRegression(CallbackSupportMixin, ClassifierMixin, Estimator):
    """Logistic regression that reaches its optimum, with the interface of scikit-learn's.

    It minimises ``sum(weight * loss) + ((1 - l1_ratio) / 2 * ||W||**2 + l1_ratio * ||W||_1) / C``
    with a sigmoid for two classes and a softmax for more. The solver needs no scaling, but a
    penalty depends on units unless `standardize` is set. Text and categorical columns get a
    coefficient for each level.

    {sections}

    Examples
    --------
    >>> model = LogisticRegression().fit([[1], [2], [8], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[3], [7]]).tolist()
    ['a', 'b']
    """

    _model_class = LogisticModel
    _attributes = """
        classes_ : ndarray of shape (n_classes,)
            The labels, sorted.
        coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
            One coefficient for each of `terms_`.
        intercept_ : ndarray of shape (1,) or (n_classes,)
            Zeros without `fit_intercept`.
        n_iter_ : ndarray of shape (1,)
            Iterations that the solver took.
        solver_ : {"lbfgs", "newton", "gd"}
            The solver that ran.
        separable_ : bool
            Whether the fit has no penalty, and the data gives it no finite optimum.
        loss_curve_ : list of float
            For ``solver="gd"``: the mean loss, with any penalty, before each step.
    """

    penalty: str | None = parameter(
        "deprecated",
        [one_of("l1", "l2", "elasticnet"), _UNSET, None],
        "If given, it decides the kind of penalty instead of `l1_ratio` and `C`.",
        positional=True,
    )
    C: float = parameter(
        DEFAULT_C,
        [Interval(Real, 0, None, closed="right"), _UNSET],
        "Inverse strength of the penalty; ``np.inf`` for none.",
    )
    alpha: float = parameter(
        1.0,
        [NOT_NEGATIVE],
        "``1 / C``, as scikit-learn has it from 1.10; 0 for no penalty. Set only one of the two.",
    )
    l1_ratio: float | None = parameter(
        0.0,
        [Interval(Real, 0, 1, closed="both"), None],
        "0 for ridge, 1 for lasso, between for the elastic net.",
    )
    fit_intercept: bool = parameter(True, ["boolean"], "Add a constant to the scores.")
    standardize: bool = parameter(
        False,
        ["boolean"],
        "Put the penalty on columns of unit variance, as glmnet does, so that the fit does not "
        "depend on any column's unit. `coef_` stays in the given units, and sparse input sparse.",
    )
    class_weight: Any = parameter(
        None, [dict, one_of("balanced"), None], "Multiplies the sample weights."
    )
    solver: str = choice(
        ["auto", "gd", *_fitting.THEIR_SOLVERS],
        "'auto' picks one of our second-order solvers. So does each of scikit-learn's names, which "
        "accepts the penalties that it accepts there. 'gd' is full-batch gradient descent.",
    )
    tol: float = parameter(
        1e-4,
        [NOT_NEGATIVE],
        "The fit ends once it is proven within ``tol**2`` of the optimum, relative to the "
        "objective. With a numeric `learning_rate` it ends when no gradient exceeds `tol`.",
    )
    max_iter: int = parameter(100, [at_least(0)], "Most iterations, or epochs.")
    learning_rate: float | str = parameter(
        "auto",
        [one_of("auto"), POSITIVE],
        "For ``solver='gd'``: the step on the mean loss and the data as given, or with 'auto' a "
        "preconditioned step that never raises the loss.",
    )
    warm_start: bool = parameter(
        False,
        ["boolean"],
        "Start from the last fit's coefficients, unless they fit worse than none.",
    )
    verbose: int = parameter(0, ["verbose"], "Print the objective after each iteration.")
    intercept_scaling: float = parameter(
        1,
        [POSITIVE, _UNSET],
        "Under ``solver='liblinear'``, the intercept is penalised as the weight of a column of "
        "this value. Otherwise it is free, and this has no bearing.",
    )
    dual: bool = parameter(
        False,
        ["boolean", _UNSET],
        "Only with ``solver='liblinear'``. It has no bearing on the optimum.",
    )
    random_state: Any = parameter(None, ["random_state"], "Has no bearing: no solver is random.")
    n_jobs: int | None = parameter(
        None, [Integral, None], "Has no bearing: BLAS chooses its own threads."
    )

    @checks_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative.
        **params
            Metadata for callbacks, under the metadata routing of scikit-learn 1.10 or later.

        Returns
        -------
        self
        """
        _fitting.check_parameters(vars(self))
        settings = _fitting.Settings.of(vars(self))
        rows = _fitting.read_rows(self, settings, X, y, sample_weight)
        problem = _fitting.Problem.of(rows, settings)
        start = problem.starting_weights(self._stored_model() if self.warm_start else None)
        progress = Progress(self, "iteration", self.max_iter, X, y, sample_weight, params)
        progress.start_from(partial(problem.model_at, start))

        def report(value: float, W: Array) -> bool:
            progress.say(f"step {progress.n_steps + 1}: objective {value:.10g}")
            return progress.step(partial(problem.model_at, W))

        solution = problem.solve(start, report)
        model = problem.model_at(solution.W)
        warn_of_outcome(model, problem, solution)
        self._install(
            model,
            n_iter_=np.array([solution.n_iter], dtype=np.int32),
            solver_=solution.method,
            separable_=solution.separating is not None,
            **({} if solution.losses is None else {"loss_curve_": solution.losses}),
        )
        progress.finish()
        return self

    def decision_function(self, X: Any) -> Array:
        """Return the scores ``X @ coef_.T + intercept_``.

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

    def predict_contributions(self, X: Any, method: str = "path") -> Contributions:
        """Split each score, which for two classes is the log-odds, into a part for each column.

        A column's part is how far it moves the score from that of the mean training row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        method : {"path", "shapley"}, default="path"
            Both give the same: in a linear model, these parts are the Shapley values.

        Returns
        -------
        baseline : float, or ndarray of shape (n_classes,)
        contributions : ndarray of shape (n_samples, n_features[, n_classes])
            ``baseline + contributions.sum(axis=1)`` equals `decision_function`.
        """
        model = self._fitted()
        check_method(method)
        if method == "shapley" and model.term_means is None:
            raise ValueError(
                "Shapley values need the means of the training rows, which this model did not "
                "keep. Fit it again; method='path' measures from zero instead."
            )
        return model.contributions(self._read(model, X))

    @property
    def terms_(self) -> Array:
        """What each coefficient is for: a column of numbers, or a level such as ``home[RENT]``.

        Missing cells have a term such as ``income[missing]``. Without a penalty, a column's first
        level is its reference and has no term.
        """
        return np.array(self._fitted().term_names, dtype=object)

    @property
    def column_importances_(self) -> Array:
        """How much each column moves the scores, of shape (n_features,). Only for data frames.

        It is the standard deviation of the column's `predict_contributions` over the training rows,
        so it has no unit, and takes a column's levels together. Several classes add in squares.
        """
        model = self._fitted()
        if model.term_deviations is None:
            raise AttributeError(
                "column_importances_ needs a fit on a data frame. After one on an array, coef_ has "
                "an entry for each column."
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

        Parameters
        ----------
        X, y, sample_weight
            The training data.
        alpha : float, default=0.05
            The confidence intervals cover ``1 - alpha``.
        cov_type : {"auto", "nonrobust", "robust", "cluster"}, default="auto"
            "nonrobust" trusts the model, and takes weights as counts of rows. "robust" is the
            sandwich estimate (HC0), in which a row is one observation whatever its weight.
            "cluster" allows any dependence within `groups`. "auto" is "cluster" if those are given,
            "robust" if a weight is not whole, and otherwise "nonrobust".
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its person or its site.

        Returns
        -------
        DataFrame
            ``coef``, ``std_err``, ``z``, ``p_value``, ``ci_lower``, ``ci_upper``, ``odds_ratio``,
            ``odds_ratio_lower`` and ``odds_ratio_upper`` for each term. With more than two classes
            the index is (class, term), and each class is compared with the first of `classes_`.
            Its ``attrs`` hold ``cov_type``, ``n_observations``, ``log_likelihood``,
            ``null_log_likelihood``, ``aic`` and ``bic``. Under a sandwich, those are for weights
            that average 1.

        Raises
        ------
        ValueError
            If the fit is penalised, class-weighted, separated or rank-deficient, or is not the
            optimum for this data.
        """
        model, settings = self._fitted(), _fitting.Settings.of(vars(self))
        check_summary(model, settings, alpha)
        values = model.term_values(self._read(model, X))
        labels, weight = _fitting.read_labels(self, settings, values, y, sample_weight)
        rows = _fitting.LogisticRows(model.schema, model.terms, values, labels, weight)
        return coefficient_table(model, rows, settings, alpha, cov_type, groups)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, and return the estimator."""
        self.coef_ = preferred_sparse_type(sparse.csr_array(self._fitted().coef))
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, and return the estimator."""
        self.coef_ = dense(self._fitted().coef)
        return self

    def to_sklearn(self) -> Any:
        """Return this model as a fitted ``sklearn.linear_model.LogisticRegression``.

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if type(self.C) is float and self.C == 1:
            self.C = DEFAULT_C

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags
