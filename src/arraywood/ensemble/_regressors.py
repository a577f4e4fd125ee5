"""Forests that predict numbers."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import sklearn.ensemble
from sklearn.metrics import r2_score

from arraywood._arrays import Array, Matrix, by_row
from arraywood._cart import (
    Target,
    pack_kept_targets,
    predict_quantiles,
    unpack_kept_targets,
)
from arraywood.ensemble._forest import Forest
from arraywood.ensemble._quantiles import keep_targets
from arraywood.tree import DecisionTreeRegressor, ExtraTreeRegressor
from arraywood.tree._parameters import with_parameters
from arraywood.tree._targets import PredictsNumbers


@with_parameters()
class ForestRegressor(PredictsNumbers, Forest):
    """Base of the two."""

    _attributes = """
        oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            NaN for a row that every tree drew.
    """
    _default_score: ClassVar[Any] = r2_score

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0
    class_weight: ClassVar[None] = None  # type: ignore[misc]
    keep_targets: bool = False

    def predict(self, X: Any) -> Array:
        """Return the mean of the trees' values.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._by_output(self._mean_predictions(self._checked(X)))

    def predict_quantiles(self, X: Any, quantiles: Any, *, calibrated: bool = True) -> Array:
        """Return quantiles of the target for each row. Needs ``keep_targets=True``.

        They are those of the training targets that share a leaf with the row, calibrated on rows
        that trees have not seen. They never cross, and stay within the training targets' range.

        An interval then covers its share of new rows on average, if those are like the training
        rows. New groups or later dates may not be. `monotonic_cst` constrains only the mean.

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
        X, model = self._checked(X), self._model
        if model.kept_targets is None:
            raise ValueError(
                "predict_quantiles needs a forest that was fitted with keep_targets=True, and "
                "whose estimators_ have not been edited since."
            )
        shares = np.atleast_1d(np.asarray(quantiles, dtype=np.float64))
        if shares.ndim != 1 or not shares.size or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
        result = predict_quantiles(
            model.trees, model.kept_targets, by_row(X), shares, calibrated=calibrated
        )
        return result[:, 0] if self.n_outputs_ == 1 else result

    def _keep_out_of_bag(self, means: Array) -> None:
        self.oob_prediction_ = self._by_output(means)

    def _finish_fit(self, X: Matrix, target: Target) -> None:
        kept = None
        if self.keep_targets:
            training = partial(self._training, X, target, self._sampler)
            rows = by_row(X), target.y, self._sampler, self._seeds
            kept = keep_targets(self._model, *rows, training, self.n_jobs)
        self._model.kept_targets = kept

    def _pack(self) -> dict[str, Any]:
        if not (packed := super()._pack()):
            return packed
        kept = self._model.kept_targets
        return packed | {"kept_targets": kept and pack_kept_targets(kept)}

    def _unpack(self, packed: dict[str, Any]) -> None:
        super()._unpack(packed)
        if packed["kept_targets"] is not None:
            self._model.kept_targets = unpack_kept_targets(
                packed["kept_targets"], self._model.trees
            )


@with_parameters("arraywood.ensemble")
class RandomForestRegressor(ForestRegressor):
    """A random forest of exact regression trees, with the interface of scikit-learn's.

    Rows and features are drawn as in `RandomForestClassifier`.

    {sections}

    Examples
    --------
    >>> forest = RandomForestRegressor(max_depth=1, keep_targets=True, random_state=0)
    >>> forest = forest.fit([[0], [1]] * 30, [1, 10, 2, 20, 3, 30] * 10)
    >>> forest.predict_quantiles([[0], [1]], [0.1, 0.5, 0.9]).tolist()
    [[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]
    """

    _their_class = sklearn.ensemble.RandomForestRegressor
    _tree_class = DecisionTreeRegressor


@with_parameters("arraywood.ensemble")
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees: one random cut is tried in each drawn feature.

    {sections}
    """

    _their_class = sklearn.ensemble.ExtraTreesRegressor
    _tree_class = ExtraTreeRegressor
    _cuts_at_random = True

    bootstrap: bool = False


# scikit-learn's partial_dependence then takes the method that it takes for its own forest.
sklearn.ensemble.RandomForestRegressor.register(RandomForestRegressor)
