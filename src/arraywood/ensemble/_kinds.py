"""What the forests for classes share, and those for numbers: their ways of predicting."""

from typing import Any

import numpy as np

from arraywood._cart.predict import predicted_classes
from arraywood._cart.quantiles import predict_quantiles
from arraywood._estimator.parameters import choice, one_of, parameter, with_parameters
from arraywood._estimator.trees import TreeClassifierMixin, TreeRegressorMixin
from arraywood._utils.arrays import Array, by_row
from arraywood._utils.threads import uses_n_jobs
from arraywood.ensemble._forest import Forest
from arraywood.ensemble._quantiles import warn_of_too_few_rows


@with_parameters
class ForestClassifier(TreeClassifierMixin, Forest):
    """Base of the forests that predict classes."""

    _attributes = """
        oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
            NaN for a row that every tree drew.
    """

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
        return model.labels_of(
            predicted_classes(model.trees, self._table(model), X, model.calibrated)
        )

    def predict_proba(self, X: Any) -> Any:
        """Return the mean of the trees' class shares, or with hard voting the share of votes.

        A tuned forest calibrates that mean, unless it was fitted with ``calibrate=False``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
        """
        return self._predict_means(X)

    @property
    def _counts_votes(self) -> bool:
        return self.voting == "hard"


@with_parameters
class ForestRegressor(TreeRegressorMixin, Forest):
    """Base of the forests that predict numbers."""

    _attributes = """
        oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            NaN for a row that every tree drew.
    """

    max_features: float | str | None = 1.0
    keep_targets: bool = parameter(
        False,
        ["boolean"],
        "Keep the training targets, also in a saved model, as `predict_quantiles` needs.",
    )

    def predict(self, X: Any) -> Array:
        """Return the mean of the trees' values, which a tuned forest calibrates by default.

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
            warn_of_too_few_rows(model.kept_targets, shares, model.sampler.groups)
        result = predict_quantiles(
            model.trees, model.kept_targets, by_row(X), shares, calibrated=calibrated
        )
        return result[:, 0] if model.n_outputs == 1 else result
