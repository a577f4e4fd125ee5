"""Judging each tree on the rows that its bootstrap sample left out."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from arraywood._cart import tuning
from arraywood._cart.criteria import Classes, Target
from arraywood._cart.draws import RowSampler
from arraywood._cart.node_values import ClassCounts, LeafTable
from arraywood._cart.predict import add_predictions, elected_classes, in_row_chunks, training_leaves
from arraywood._cart.trees import Trees
from arraywood._estimator.training import TrainingRows
from arraywood._models.trees import ForestModel
from arraywood._utils.arrays import Array, Matrix, by_row, rows_at
from arraywood._utils.output import warn
from arraywood._utils.threads import in_chunks


class OutOfBag:
    """Each training row, as predicted by the trees that left it out.

    `means` is (rows, stacked classes or outputs), and NaN for a row that every tree drew.
    """

    def __init__(self, model: ForestModel, table: LeafTable, rows: TrainingRows) -> None:
        self._table, self._X, self._y = table, by_row(rows.X), rows.target.y
        self._is_out = left_out(model.sampler, model.seeds)
        self.means = np.zeros((self._X.shape[0], table.predictions.shape[1]))

        def predict(some: slice) -> None:
            may_vote = self._is_out[:, some]
            add_predictions(model.trees, table, rows_at(self._X, some), self.means[some], may_vote)
            with np.errstate(invalid="ignore"):
                self.means[some] /= may_vote.sum(axis=0, dtype=np.int32)[:, None]

        in_row_chunks(predict, model.trees, self._X)

    def attributes(self, model: ForestModel, scorer: Any) -> dict[str, Any]:
        """Return ``oob_score_``, and the finished model's predictions. `scorer` may be True."""
        means = model.calibrated(self.means)
        if not (scored := ~np.isnan(means[:, 0])).all():
            warn(
                f"Some inputs do not have OOB scores: {np.count_nonzero(~scored)} rows were drawn "
                "by every tree, and are left out of oob_score_. Grow more trees."
            )
        shown = model.by_output(_by_given_row(means, model.repeats))
        if model.classes is None:
            predicted, attributes = means.T, {"oob_prediction_": shown}
        else:
            predicted = elected_classes(model.trees, self._table, self._X, means, self._is_out)
            attributes = {"oob_decision_function_": _stacked(shown)}
        scored &= model.sampler.row_weights > 0
        pair = (each if scored.all() else each[:, scored] for each in (self._y, predicted))
        truth, predicted = (each[0] if len(each) == 1 else each.T for each in pair)
        if not callable(scorer):
            scorer = r2_score if model.classes is None else _accuracy
        return attributes | {"oob_score_": scorer(truth, predicted) if scored.any() else np.nan}


def left_out(sampler: RowSampler, seeds: Array) -> Array:
    """Flag the (trees, rows) that the trees with these (trees,) seeds have not drawn."""
    is_out = np.empty((len(seeds), sampler.n_rows), dtype=bool)

    def flag(some: slice) -> None:
        for tree_is_out, drawn in zip(is_out[some], sampler.rows(seeds[some]), strict=True):
            tree_is_out[:] = True
            tree_is_out[drawn] = False

    in_chunks(flag, len(seeds), tuning.KERNEL_THREAD_PAIRS // sampler.n_rows, len(seeds))
    return is_out


def _accuracy(truth: Array, predicted: Array) -> float:
    """Return the share of (rows,) or (rows, outputs) class indices whose whole row is right."""
    return float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean())


def _stacked(proba: Array | list[Array]) -> Array:
    """Put several outputs' (rows, classes) probabilities into (rows, classes, outputs)."""
    if not isinstance(proba, list):
        return proba
    stacked = np.zeros((len(proba[0]), max(each.shape[1] for each in proba), len(proba)))
    for output, part in enumerate(proba):
        stacked[:, : part.shape[1], output] = part
    stacked[np.isnan(proba[0][:, 0])] = np.nan
    return stacked


def check_training_rows(model: ForestModel, rows: TrainingRows, *, is_clipped: bool) -> None:
    """Raise ValueError unless the forest has out-of-bag rows among these very rows."""
    if model.sampler.n_draws is None:
        raise ValueError("Out-of-bag importance needs a forest fitted with bootstrap=True.")
    if not (
        rows.X.shape[0] == model.sampler.n_rows
        and model.has_outputs(len(rows.target.y), rows.classes)
        and _was_grown_on(model, rows.X, rows.target, is_clipped=is_clipped)
    ):
        raise ValueError(
            "X and y must be the training data, in the order that fit saw it, and all trees "
            "must have been drawn from it with the same weights and max_samples."
        )


def _by_given_row(means: Array, repeats: Array | None) -> Array:
    """Average (rows, width) means over each given row's repeats; NaN where none has one."""
    if repeats is None:
        return means
    given = np.arange(len(repeats))
    return (
        pd.DataFrame(means).groupby(given.repeat(repeats)).mean().reindex(given).to_numpy(copy=True)
    )


def _was_grown_on(model: ForestModel, X: Matrix, target: Target, *, is_clipped: bool) -> bool:
    """Whether the rows that the end trees drew from X reach leaves of their sizes and targets.

    With `is_clipped`, monotonic constraints may have moved a leaf's value away from its rows.
    """
    sampler, seeds = model.sampler, model.seeds
    for index in {0, model.trees.n_trees - 1}:
        tree = model.trees.select(index, index + 1)
        is_drawn = sampler.counts(seeds[index : index + 1])[0] > 0
        rows = is_drawn.nonzero()[0]
        # Trees that were stored before a warm start may have hidden no rows.
        for hiding in model.hiding, None:
            leaf = training_leaves(tree, X, seeds[index], hiding, is_drawn)[rows]
            if (np.bincount(leaf, minlength=tree.n_nodes) == tree.n_rows)[~tree.is_split].all():
                break
        else:
            return False
        if isinstance(tree.values, ClassCounts) and isinstance(target, Classes):
            for classes, codes in zip(target.outputs, target.y, strict=True):
                if not tree.values.counts[classes.start + codes[rows], leaf].all():
                    return False
        elif not (is_clipped or _lie_among_targets(tree, leaf, target.y[:, rows])):
            return False
    return True


def _lie_among_targets(tree: Trees, leaf: Array, y: Array) -> bool:
    """Whether the mean or median of each of (n,) leaves lies among its (outputs, n) targets."""
    by_leaf = pd.DataFrame(y.T).groupby(leaf)
    lowest, highest = by_leaf.min().to_numpy(), by_leaf.max().to_numpy()
    value, slack = tree.values.predictions(np.unique(leaf)).T, 1e-9 * (highest - lowest)
    return bool(((lowest - slack <= value) & (value <= highest + slack)).all())
