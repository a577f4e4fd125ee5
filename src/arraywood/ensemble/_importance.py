"""How much worse each tree predicts its out-of-bag rows when a column is shuffled."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from arraywood._cart.criteria import output_slices
from arraywood._cart.draws import RowSampler, balancing_weights
from arraywood._cart.grow import Plan, grow_batch
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.predict import leaves, steps_up
from arraywood._cart.trees import Trees
from arraywood._columns.schema import Schema
from arraywood._estimator.training import TrainingRows
from arraywood._models.trees import ForestModel
from arraywood._utils.arrays import Array, Matrix, inner, run_bounds, run_openings
from arraywood._utils.threads import shared_out
from arraywood.ensemble._drawing import without_rows
from arraywood.ensemble._out_of_bag import left_out

_ROWS_FOR_FULL_SHARE = 20
#: Scores the (n,) leaves that a tree's out-of-bag rows reach; higher is better.
Score: TypeAlias = Callable[[Array], float]


def permutation_importance(
    model: ForestModel,
    data: TrainingRows,
    plans: Callable[[], list[Plan]],
    scoring: str | None,
    generator: np.random.RandomState,
) -> pd.DataFrame:
    """Return the mean and deviation of the score that a tree loses when a column is shuffled.

    `plans` are for growing the trees again, if weights put a class into nearly every bag. A tree is
    skipped if its unseen rows cannot be scored.
    """
    if not isinstance(scoring, str | None):
        raise TypeError(f"scoring must be the name of a scorer, or None, not {scoring!r}.")
    sampler, y = model.sampler, data.target.y
    regrows = data.classes and _hides_a_class(sampler, y)
    trainings = [training for training, seeds in plans() for _ in seeds] if regrows else None
    weight = sampler.row_weights
    default_score = _brier_score if data.classes else _squared_error
    if scoring is None and data.classes:
        weight = _evened(weight, y)
    # Each tree has a seed of its own, so their order does not matter.
    shuffle_seeds = generator.randint(2**31 - 1, size=model.trees.n_trees)

    def losses_of(index: int) -> Array | None:
        own, seed = np.random.default_rng(shuffle_seeds[index]), model.seeds[index : index + 1]
        if trainings:
            weighted = sampler.row_weights.nonzero()[0]
            rows = np.sort(own.permutation(weighted)[: len(weighted) // 3])
            tree = grow_batch(replace(trainings[index], sampler=without_rows(sampler, rows)), seed)
        else:
            tree, rows = model.trees.select(index, index + 1), left_out(sampler, seed).nonzero()[1]
        if not len(rows := rows[weight[rows] > 0]):
            return None
        truth = tree, y[:, rows], weight[rows]
        score = default_score(*truth) if scoring is None else _named_score(scoring, *truth)
        return _tree_losses(tree, data.X[rows], data.schema, score, own)

    # The filters belong to the whole process, so threads cannot each set their own.
    with warnings.catch_warnings(action="ignore"):
        found = shared_out(losses_of, range(model.trees.n_trees))
    if not len(losses := np.array([each for each in found if each is not None])):
        raise ValueError(
            "Nothing can be measured: no tree left out of bag any rows that can be scored. "
            "Lower max_samples; or use the default scoring, which needs no row of each class."
        )
    index = pd.Index(model.schema.feature_names, name="feature")
    return pd.DataFrame({"mean": losses.mean(axis=0), "std": losses.std(axis=0)}, index=index)


def _hides_a_class(sampler: RowSampler, labels: Array) -> bool:
    """Whether weights put nearly all of some class of (outputs, rows) labels into every bag."""
    weight = sampler.row_weights
    out_of_bag = weight * np.exp(-(sampler.n_draws or 0) * weight / weight.sum())
    return sampler.draws_by_weight and any(
        (np.bincount(codes, out_of_bag) < 0.05 * np.bincount(codes, weight)).any()
        for codes in labels
    )


def _tree_losses(
    tree: Trees, X: Matrix, schema: Schema, score: Score, generator: np.random.Generator
) -> Array | None:
    """Return one tree's (columns,) losses on the rows of X; None if they have no score.

    Only rows whose path reads a column can change leaves, so only they are routed again.
    """
    leaf = leaves(tree, X)[0]
    if np.isnan(unshuffled := score(leaf)):
        return None
    parts = list(enumerate(schema.date_parts, schema.n_columns))
    loss, donor = np.zeros(schema.n_columns), generator.permutation(len(leaf))
    for column, readers in _readers(tree, leaf, schema):
        features = np.array([column, *(at for at, part in parts if part.column == column)])
        moved = leaf.copy()
        moved[readers] = leaves(tree, _with_cells_from(X, features, readers, donor[readers]))[0]
        loss[column] = unshuffled - score(moved)
    return loss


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
    shares = tree.values.predictions(np.arange(tree.n_nodes))
    outputs = output_slices(tree.values.widths)
    share_of_weight = weight / weight.sum()
    squares = [(shares[classes] ** 2).sum(axis=0) for classes in outputs]

    def score(leaf: Array) -> float:
        total = 0.0
        for classes, square, codes in zip(outputs, squares, labels, strict=True):
            error = square[leaf] - 2 * shares[classes.start + codes, leaf] + 1
            # By convention, two classes count their one degree of freedom once.
            total -= inner(share_of_weight, error) / (2 if classes.stop - classes.start == 2 else 1)
        return total / len(outputs)

    return score


def _squared_error(tree: Trees, y: Array, weight: Array) -> Score:
    """Return minus the mean squared error, for (outputs, n) targets and (n,) weights."""
    share_of_weight = weight / weight.sum()

    def score(leaf: Array) -> float:
        errors = ((tree.values.predictions(leaf) - y) ** 2).sum(axis=0)
        return -float(inner(errors, share_of_weight)) / len(y)

    return score


class _ValueReader(RegressorMixin, BaseEstimator):
    """One output of a regression tree, as `_ClassReader` is one of a classifier."""

    def __init__(self, value: Array) -> None:
        self.value = value

    def predict(self, leaf: Array) -> Array:
        return self.value[leaf]


class _ClassReader(ClassifierMixin, BaseEstimator):
    """One output of a tree, for scikit-learn's scorers. Its input is the leaves themselves."""

    def __init__(self, shares: Array, predicted: Array) -> None:
        self.shares = shares
        self.predicted = predicted
        self.classes_ = np.arange(len(shares))

    def predict(self, leaf: Array) -> Array:
        return self.predicted[leaf]

    def predict_proba(self, leaf: Array) -> Array:
        return self.shares[:, leaf].T


def _named_score(scoring: str, tree: Trees, labels: Array, weight: Array) -> Score:
    """Return one of scikit-learn's scores, averaged over the outputs; NaN where it has none."""
    scorer: Any = get_scorer(scoring)
    every_node = np.arange(tree.n_nodes)
    predictions = tree.values.predictions(every_node)
    readers: list[Any] = list(map(_ValueReader, predictions))
    if isinstance(tree.values, ClassCounts):
        outputs = zip(
            output_slices(tree.values.widths), tree.values.choices(every_node), strict=True
        )
        readers = [_ClassReader(predictions[classes], choice) for classes, choice in outputs]

    def score(leaf: Array) -> float:
        scores = []
        for reader, codes in zip(readers, labels, strict=True):
            try:
                scores.append(scorer(reader, leaf, codes, sample_weight=weight))
            except ValueError:
                # Most scores of probabilities need every class among the rows.
                if len(np.unique(codes)) >= len(getattr(reader, "classes_", [])):
                    raise
                return np.nan
        return float(np.mean(scores))

    return score


def _readers(tree: Trees, leaf: Array, schema: Schema) -> Iterator[tuple[int, Array]]:
    """Yield each column on the paths to (rows,) leaves, with the rows whose path reads it."""
    steps = [
        schema.columns_of(tree.feature[parent]) * np.int64(len(leaf)) + row
        for row, _, parent in steps_up(tree.parents, leaf)
    ]
    if steps:
        pairs = np.sort(np.concatenate(steps))
        column, row = np.divmod(pairs[run_openings(pairs)[:-1]], len(leaf))
        starts = run_bounds(column)[:-1]
        yield from zip(column[starts].tolist(), np.split(row, starts[1:]), strict=True)


def _with_cells_from(X: Matrix, features: Array, rows: Array, donors: Array) -> Matrix:
    """Return (n,) `rows` of X, with one column's (k,) features taken from the (n,) `donors`."""
    if sparse.issparse(X):
        parts = [X[rows][:, : features[0]], X[donors][:, features], X[rows][:, features[0] + 1 :]]
        return sparse.hstack(parts, format="csr")
    changed = X.take(rows, axis=0)
    changed[:, features] = X[donors[:, None], features]
    return changed
