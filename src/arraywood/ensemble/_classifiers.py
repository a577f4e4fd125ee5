"""Forests that predict classes."""

from typing import Any, ClassVar

import numpy as np
import sklearn.ensemble
from sklearn.metrics import accuracy_score

from arraywood._arrays import Array, Matrix
from arraywood._base import Contributions
from arraywood._cart import LeafTable, elected_classes, mean_predictions
from arraywood.ensemble._forest import Forest
from arraywood.ensemble._threads import for_chunks
from arraywood.tree import DecisionTreeClassifier, ExtraTreeClassifier
from arraywood.tree._parameters import with_parameters
from arraywood.tree._targets import PredictsClasses


@with_parameters()
class ForestClassifier(PredictsClasses, Forest):
    """Base of the two."""

    _attributes = """
        oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
            NaN for a row that every tree drew.
    """
    _default_score: ClassVar[Any] = accuracy_score

    voting: str = "soft"
    tie_break: str = "lowest"

    def predict_proba(self, X: Any) -> Any:
        """Return the mean of the trees' class shares, or with hard voting the share of votes.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
        """
        return self._by_output(self._mean_predictions(self._checked(X)))

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        X = self._checked(X)
        trees, table = self._model.trees, self._table()
        elected = np.empty(
            (self.n_outputs_, X.shape[0]), np.min_scalar_type(max(trees.values.widths))
        )

        def elect(rows: slice) -> None:
            part = X[rows]
            elected[:, rows] = elected_classes(
                trees, table, part, mean_predictions(trees, table, part)
            )

        for_chunks(elect, X.shape[0], trees.n_trees, self.n_jobs)
        return self._labels_of(elected)

    def predict_contributions(self, X: Any, method: str = "path") -> Contributions:
        """Split each probability into a baseline and a part for each feature.

        The mean over the trees of `DecisionTreeClassifier.predict_contributions`, which has the
        details. Only for soft voting.
        """
        if self.voting == "hard":
            raise ValueError("predict_contributions needs voting='soft': a vote has no parts.")
        return super().predict_contributions(X, method)

    def to_sklearn(self) -> Any:
        """Return this forest as scikit-learn's fitted class of the same name.

        It gives the same probabilities on float32 input.

        Raises
        ------
        ValueError
            For hard voting, ``tie_break="first_seen"``, or columns that it cannot represent.
        """
        if self.voting == "hard":
            raise ValueError("scikit-learn's forest cannot represent voting='hard': it averages.")
        if getattr(self._fitted().trees.values, "first_seen", None) is not None:
            raise ValueError(
                "scikit-learn's forest cannot represent tie_break='first_seen': "
                "it gives every tie to the lowest class."
            )
        return super().to_sklearn()

    def _table(self) -> LeafTable:
        return self._model.hard_votes if self.voting == "hard" else self._model.table

    def _keep_out_of_bag(self, means: Array) -> None:
        self.oob_decision_function_ = means
        if self.n_outputs_ > 1:
            self.oob_decision_function_ = np.zeros(
                (len(means), max(self.n_classes_), self.n_outputs_)
            )
            for output, part in enumerate(self._by_output(means)):
                self.oob_decision_function_[:, : part.shape[1], output] = part
            self.oob_decision_function_[np.isnan(means[:, 0])] = np.nan

    def _out_of_bag_predictions(self, X: Matrix, means: Array, is_out: Array) -> Array:
        return elected_classes(self._model.trees, self._table(), X, means, may_vote=is_out)


@with_parameters("arraywood.ensemble")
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

    _their_class = sklearn.ensemble.RandomForestClassifier
    _tree_class = DecisionTreeClassifier


@with_parameters("arraywood.ensemble")
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees: a forest that tries one random cut in each drawn feature.

    {sections}
    """

    _their_class = sklearn.ensemble.ExtraTreesClassifier
    _tree_class = ExtraTreeClassifier
    _cuts_at_random = True

    bootstrap: bool = False
