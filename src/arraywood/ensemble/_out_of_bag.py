"""Judging each tree on the rows that its bootstrap sample left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from arraywood._cart import tuning
from arraywood._cart.criteria import Classes, Target
from arraywood._cart.draws import RowSampler
from arraywood._cart.grow import Plan, Training, grow_batch
from arraywood._cart.node_values import ClassCounts, LeafTable
from arraywood._cart.predict import add_predictions, elected_classes, in_row_chunks, training_leaves
from arraywood._cart.trees import Trees
from arraywood._estimator.training import TrainingRows
from arraywood._models.trees import ForestModel
from arraywood._utils.arrays import Array, Matrix, rows_at, run_bounds
from arraywood._utils.output import warn
from arraywood._utils.threads import in_chunks
from arraywood.ensemble._importance import permutation_losses


def scores(
    model: ForestModel, rows: TrainingRows, means: Array, elected: Array, scorer: Any
) -> dict[str, Any]:
    """Return ``oob_score_``, and the `predictions` as users get them. `scorer` may be True."""
    sampler = model.sampler
    if not (scored := ~np.isnan(means[:, 0])).all():
        warn(
            f"Some inputs do not have OOB scores: {np.count_nonzero(~scored)} rows were drawn "
            "by every tree, and are left out of oob_score_. Grow more trees."
        )
    shown = model.by_output(_by_given_row(means, model.repeats))
    if model.classes is None:
        predicted, attributes = means.T, {"oob_prediction_": shown}
    else:
        predicted, attributes = elected, {"oob_decision_function_": _stacked(shown)}
    scored = scored if sampler.weight is None else scored & (sampler.weight > 0)
    pair = (each if scored.all() else each[:, scored] for each in (rows.target.y, predicted))
    truth, predicted = (each[0] if len(each) == 1 else each.T for each in pair)
    if not callable(scorer):
        scorer = r2_score if model.classes is None else _accuracy
    return attributes | {"oob_score_": scorer(truth, predicted) if scored.any() else np.nan}


def predictions(model: ForestModel, table: LeafTable, X: Matrix) -> tuple[Array, Array]:
    """Return the (rows, width) mean of the trees that left each row out; NaN if there are none.

    Also return the (outputs, rows) classes that those trees elect, if there are classes.
    """
    trees, is_out = model.trees, left_out(model.sampler, model.seeds)
    means = np.empty((X.shape[0], table.predictions.shape[1]))
    elected = np.empty((len(model.classes or []), X.shape[0]), np.intp)

    def predict(rows: slice) -> None:
        part, may_vote = rows_at(X, rows), is_out[:, rows]
        means[rows] = 0
        add_predictions(trees, table, part, means[rows], may_vote)
        with np.errstate(invalid="ignore"):
            means[rows] /= may_vote.sum(axis=0, dtype=np.int32)[:, None]
        if model.classes:
            elected[:, rows] = elected_classes(trees, table, part, means[rows], may_vote)

    in_row_chunks(predict, trees, X)
    return means, elected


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


def permutation_importance(
    model: ForestModel,
    rows: TrainingRows,
    plans: Callable[[], list[Plan]],
    scoring: str | None,
    generator: np.random.RandomState,
) -> pd.DataFrame:
    """Return the mean and deviation of what shuffling each column costs the trees.

    `plans` are for growing the trees again, if weights put a class into nearly every bag.
    """
    if not isinstance(scoring, str | None):
        raise TypeError(f"scoring must be the name of a scorer, or None, not {scoring!r}.")
    sampler = model.sampler
    regrows = rows.classes and _hides_a_class(sampler, rows.target.y)
    trainings = [training for training, seeds in plans() for _ in seeds] if regrows else None

    def judged(index: int, own: np.random.Generator) -> tuple[Trees, Array]:
        seed = model.seeds[index : index + 1]
        if trainings:
            return _regrown(trainings[index], seed, own)
        return model.trees.select(index, index + 1), left_out(sampler, seed)[0].nonzero()[0]

    weight = np.ones(sampler.n_rows) if sampler.weight is None else sampler.weight
    seeds = generator.randint(2**31 - 1, size=model.trees.n_trees)
    losses = permutation_losses(judged, rows._replace(weight=weight), scoring, seeds)
    if not len(losses):
        raise ValueError(
            "Nothing can be measured: no tree left out of bag any rows that can be scored. "
            "Lower max_samples; or use the default scoring, which needs no row of each class."
        )
    index = pd.Index(model.schema.feature_names, name="feature")
    return pd.DataFrame({"mean": losses.mean(axis=0), "std": losses.std(axis=0)}, index=index)


def _by_given_row(means: Array, repeats: Array | None) -> Array:
    """Average (rows, width) means over each given row's repeats; NaN where none has one."""
    if repeats is None:
        return means
    is_scored = ~np.isnan(means[:, 0])
    row = np.arange(len(repeats)).repeat(repeats)[is_scored]
    totals = np.zeros((len(repeats), means.shape[1]))
    np.add.at(totals, row, means[is_scored])
    with np.errstate(invalid="ignore"):
        return totals / np.bincount(row, minlength=len(repeats))[:, None]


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
    order = leaf.argsort()
    starts = run_bounds(leaf.take(order))[:-1]
    value = tree.values.predictions(leaf.take(order.take(starts)))
    y = y.take(order, axis=1)
    lowest, highest = (extreme.reduceat(y, starts, axis=1) for extreme in (np.minimum, np.maximum))
    slack = 1e-9 * (highest - lowest)
    return bool(((lowest - slack <= value) & (value <= highest + slack)).all())


def _hides_a_class(sampler: RowSampler, labels: Array) -> bool:
    """Whether weights put nearly all of some class of (outputs, rows) labels into every bag."""
    if not sampler.draws_by_weight:
        return False
    weight = np.asarray(sampler.weight)
    out_of_bag = weight * np.exp(-(sampler.n_draws or 0) * weight / weight.sum())
    return any(
        (np.bincount(codes, out_of_bag) < 0.05 * np.bincount(codes, weight)).any()
        for codes in labels
    )


def _regrown(
    training: Training, seed: Array, generator: np.random.Generator
) -> tuple[Trees, Array]:
    """Return the tree of a (1,) seed, grown without a third of the rows, and those (n,) rows."""
    weight = np.array(training.sampler.weight)
    weighted = weight.nonzero()[0]
    rows = np.sort(generator.permutation(weighted)[: len(weighted) // 3])
    weight[rows] = 0
    without_rows = replace(training, sampler=replace(training.sampler, weight=weight))
    return grow_batch(without_rows, seed), rows
