"""How much worse each tree predicts its out-of-bag rows when a column is shuffled."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from arraywood._arrays import Array, Matrix
from arraywood._cart.criteria import output_slices
from arraywood._cart.routing import leaves, paths
from arraywood._cart.sampling import balancing_weights
from arraywood._cart.trees import Trees

_ROWS_FOR_FULL_SHARE = 20
#: Scores the (n,) leaves that a tree's out-of-bag rows reach; higher is better.
Score: TypeAlias = Callable[[Array], float]


def permutation_losses(
    judged_trees: Iterable[tuple[Trees, Array]],
    X: Matrix,
    labels: Array,
    weight: Array,
    scoring: str | None,
    generator: np.random.RandomState,
) -> Array:
    """Return the (trees, features) score that a tree loses when a feature is shuffled.

    Each tree comes with the (n,) rows that it has not seen, and is skipped if they cannot be
    scored. Only rows whose path reads a feature can change leaves, so only they are routed again.
    """
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    weight = _evened(weight, labels) if scoring is None else weight
    losses = []
    for tree, rows in judged_trees:
        rows = rows[weight[rows] > 0]
        if not len(rows):
            continue
        judged = tree, labels[:, rows], weight[rows]
        score = _brier_score(*judged) if scoring is None else _named_score(scoring, *judged)
        leaf = leaves(tree, X[rows])[0]
        if np.isnan(unshuffled := score(leaf)):
            continue
        loss = np.zeros(X.shape[1])
        for feature, readers in _readers(tree, leaf):
            donors, moved = generator.permutation(rows)[readers], leaf.copy()
            moved[readers] = leaves(tree, _with_column_from(X, feature, rows[readers], donors))[0]
            loss[feature] = unshuffled - score(moved)
        losses.append(loss)
    return np.array(losses)


def _evened(weight: Array, labels: Array) -> Array:
    """Scale (rows,) weights so that the classes in (outputs, rows) labels weigh the same.

    Otherwise chance false alarms among a common class drown what is lost on a rare one. A class
    of very few rows says little, and gets only its rows' part of a full share.
    """
    for codes in labels:
        share = np.minimum(np.bincount(codes, weight > 0) / _ROWS_FOR_FULL_SHARE, 1)
        weight = weight * (balancing_weights(codes, weight) * share).take(codes)
    return weight


def _brier_score(tree: Trees, labels: Array, weight: Array) -> Score:
    """Return minus the Brier score, for (outputs, n) labels and (n,) weights."""
    shares = tree.shares(np.arange(tree.n_nodes))
    outputs, share_of_weight = output_slices(tree.n_classes), weight / weight.sum()
    squares = [(shares[classes] ** 2).sum(axis=0) for classes in outputs]

    def score(leaf: Array) -> float:
        total = 0.0
        for classes, square, codes in zip(outputs, squares, labels, strict=True):
            error = square[leaf] - 2 * shares[classes.start + codes, leaf] + 1
            # By convention, two classes count their one degree of freedom once.
            total -= share_of_weight @ error / (2 if classes.stop - classes.start == 2 else 1)
        return total / len(outputs)

    return score


class _LeafReader(ClassifierMixin, BaseEstimator):
    """One output of a tree, for scikit-learn's scorers. Its input is the leaves themselves."""

    def __init__(self, shares: Array, predicted: Array) -> None:
        self.shares, self.predicted, self.classes_ = shares, predicted, np.arange(len(shares))

    def predict(self, leaf: Array) -> Array:
        return self.predicted[leaf]

    def predict_proba(self, leaf: Array) -> Array:
        return self.shares[:, leaf].T


def _named_score(scoring: str, tree: Trees, labels: Array, weight: Array) -> Score:
    """Return one of scikit-learn's scores, averaged over the outputs; NaN where it has none."""
    scorer: Any = get_scorer(scoring)
    every_node = np.arange(tree.n_nodes)
    shares, predicted = tree.shares(every_node), tree.predictions(every_node)
    outputs = zip(output_slices(tree.n_classes), predicted, strict=True)
    readers = [_LeafReader(shares[classes], choice) for classes, choice in outputs]

    def score(leaf: Array) -> float:
        scores = []
        for reader, codes in zip(readers, labels, strict=True):
            try:
                with warnings.catch_warnings(action="ignore"):
                    scores.append(scorer(reader, leaf, codes, sample_weight=weight))
            except ValueError:
                # Most scores of probabilities need every class among the rows.
                if len(np.unique(codes)) == len(reader.classes_):
                    raise
                return np.nan
        return float(np.mean(scores))

    return score


def _readers(tree: Trees, leaf: Array) -> Iterator[tuple[int, Array]]:
    """Yield each feature on the paths to (rows,) leaves, with the rows whose path reads it."""
    steps = [
        tree.feature[parent] * np.int64(len(leaf)) + row
        for row, _, parent in paths(tree.parents(), leaf)
    ]
    if steps:
        feature, row = np.divmod(np.unique(np.concatenate(steps)), len(leaf))
        features, starts = np.unique(feature, return_index=True)
        yield from zip(features.tolist(), np.split(row, starts[1:]), strict=True)


def _with_column_from(X: Matrix, feature: int, rows: Array, donors: Array) -> Matrix:
    """Return (n,) `rows` of X with one feature taken from the (n,) `donors` instead."""
    if sparse.issparse(X):
        parts = [X[rows][:, :feature], X[donors][:, [feature]], X[rows][:, feature + 1 :]]
        return sparse.hstack(parts, format="csr")
    changed = X[rows]
    changed[:, feature] = X[donors, feature]
    return changed
