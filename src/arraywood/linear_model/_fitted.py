"""What a fitted logistic regression can do: predict, explain itself, and be converted."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from arraywood._arrays import Array, Matrix, dense
from arraywood._base import Contributions, Estimator, check_method
from arraywood._conversion import fitted_twin, preferred_sparse_type, refuse_encoded_columns
from arraywood._inputs.encoding import Encoding
from arraywood._onnx import logistic_graph
from arraywood.linear_model._summary import coefficient_table
from arraywood.linear_model._terms import Terms, prediction_terms, term_names
from arraywood.linear_model._twin import logistic_twin


class FittedLogistic(ClassifierMixin, Estimator):
    """The methods that read a finished fit."""

    _family = "logistic"
    _packed_attributes: ClassVar = ("coef_", "_encoding", "_terms", "_term_means", "_total_weight")
    coef_: Matrix
    # A model whose coefficients were set by hand has none of these.
    _encoding: Encoding | None = None
    _terms: Terms | None = None
    _term_means: Array | None = None
    _total_weight: float | None = None

    def decision_function(self, X: Any) -> Array:
        """Return the scores ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        check_is_fitted(self)
        scores = prediction_terms(self, X) @ self.coef_.T
        scores = dense(scores) + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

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
        check_is_fitted(self)
        check_method(method)
        if method == "shapley" and self._term_means is None:
            raise ValueError(
                "Shapley values need the means of the training rows, which this model did not "
                "keep. Fit it again; method='path' measures from zero instead."
            )
        values = prediction_terms(self, X)
        coef = dense(self.coef_).astype(np.float64)
        means = np.zeros(coef.shape[1]) if self._term_means is None else self._term_means
        sizes = np.ones(len(means), np.intp) if self._terms is None else self._terms.sizes
        # For each score, a (terms, features) matrix that adds up each column's terms.
        layout = np.arange(len(sizes)).repeat(sizes), np.arange(len(means) + 1)
        adders = [sparse.csr_array((each, *layout), (len(means), len(sizes))) for each in coef]
        parts = np.stack([dense(values @ adder) - means @ adder for adder in adders], axis=2)
        baseline = coef @ means + self.intercept_
        if len(coef) == 1:
            return Contributions(float(baseline[0]), parts[:, :, 0])
        return Contributions(baseline, parts)

    @property
    def terms_(self) -> Array:
        """The name of what each coefficient is for, of shape (n_terms,)."""
        check_is_fitted(self)
        return np.array(term_names(self), dtype=object)

    def summary(
        self, X: Any, y: Any, sample_weight: Any = None, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return standard errors, Wald tests and odds ratios for an unpenalised fit.

        Parameters
        ----------
        X, y, sample_weight
            The training data. Weights are taken as counts of rows.
        alpha : float, default=0.05
            The confidence intervals cover ``1 - alpha``.

        Returns
        -------
        DataFrame
            ``coef``, ``std_err``, ``z``, ``p_value``, ``ci_lower``, ``ci_upper``, ``odds_ratio``,
            ``odds_ratio_lower`` and ``odds_ratio_upper`` for each term. With more than two classes
            the index is (class, term), and each class is compared with the first of `classes_`.

        Raises
        ------
        ValueError
            If the fit is penalised, class-weighted, separated or rank-deficient, or is not the
            optimum for this data.
        """
        check_is_fitted(self)
        return coefficient_table(self, X, y, sample_weight, alpha)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, and return the estimator."""
        check_is_fitted(self)
        self.coef_ = preferred_sparse_type(sparse.csr_array(self.coef_))
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, and return the estimator."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def to_sklearn(self) -> Any:
        """Return this model as a fitted ``sklearn.linear_model.LogisticRegression``.

        Raises
        ------
        ValueError
            For categorical or date columns.
        """
        check_is_fitted(self)
        refuse_encoded_columns(self, "logistic regression")
        return fitted_twin(self, logistic_twin(self))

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
        check_is_fitted(self)
        return logistic_graph(self)

    def _pack(self) -> dict[str, Any]:
        if not hasattr(self, "coef_"):
            return {}
        return {
            "coef": dense(self.coef_),
            "sparse": sparse.issparse(self.coef_),
            "terms": None if self._terms is None else self._terms._asdict(),
            "term_means": self._term_means,
            "total_weight": self._total_weight,
        }

    def _unpack(self, packed: dict[str, Any]) -> None:
        self.coef_ = packed["coef"]
        self._terms = None if packed["terms"] is None else Terms(**packed["terms"])
        self._term_means, self._total_weight = packed["term_means"], packed["total_weight"]
        kinds = vars(self).get("feature_kinds_")
        self._encoding = None if kinds is None else Encoding(kinds, vars(self)["categories_"])
        if packed["sparse"]:
            self.sparsify()
