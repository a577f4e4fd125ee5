"""Judging each tree on the rows that its bootstrap sample left out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from arraywood._arrays import Array, Matrix, run_bounds
from arraywood._cart import (
    ClassCounts,
    Classes,
    LeafTable,
    RowSampler,
    Target,
    Training,
    Trees,
    add_predictions,
    grow_batch,
    training_leaves,
)
from arraywood.tree._model import TreeModel


def left_out(trees: Trees, sampler: RowSampler, seeds: Array) -> Iterator[tuple[Trees, Array]]:
    """Yield each tree with the (n,) rows that it did not draw."""
    for index, drawn in enumerate(sampler.rows(seeds)):
        rows = (np.bincount(drawn, minlength=sampler.n_rows) == 0).nonzero()[0]
        yield trees.select(index, index + 1), rows


def hides_a_class(sampler: RowSampler, labels: Array) -> bool:
    """Whether weights put nearly all of some class of (outputs, rows) labels into every bag."""
    if sampler.weight is None or sampler.n_draws is None:
        return False
    out_of_bag = sampler.weight * np.exp(-sampler.n_draws * sampler.weight / sampler.weight.sum())
    return any(
        (np.bincount(codes, out_of_bag) < 0.05 * np.bincount(codes, sampler.weight)).any()
        for codes in labels
    )


def regrown(
    training: Training, seeds: Array, generator: np.random.RandomState
) -> Iterator[tuple[Trees, Array]]:
    """Yield trees like the forest's, each with the (n,) rows that were kept from it.

    A third of the rows is kept from each tree, whatever their weights.
    """
    sampler = training.sampler
    all_weights = np.asarray(sampler.weight)
    weighted = all_weights.nonzero()[0]
    for seed in seeds:
        rows = np.sort(generator.permutation(weighted)[: len(weighted) // 3])
        weight = all_weights.copy()
        weight[rows] = 0
        without_rows = replace(training, sampler=replace(sampler, weight=weight))
        yield grow_batch(without_rows, np.array([seed])), rows


def out_of_bag_means(
    trees: Trees, table: LeafTable, X: Matrix, sampler: RowSampler, seeds: Array
) -> tuple[Array, Array]:
    """Return (rows, width) mean predictions, and (trees, rows) flags of who was out of bag.

    The means are NaN for a row that every tree drew.
    """
    total = np.zeros((sampler.n_rows, table.predictions.shape[1]))
    is_out = np.ones((trees.n_trees, sampler.n_rows), dtype=bool)
    for tree_is_out, drawn in zip(is_out, sampler.rows(seeds), strict=True):
        tree_is_out[drawn] = False
    add_predictions(trees, table, X, total, may_vote=is_out)
    with np.errstate(invalid="ignore"):
        return total / is_out.sum(axis=0)[:, None], is_out


def by_given_row(means: Array, repeats: Array | None) -> Array:
    """Average (rows, width) means over each given row's repeats; NaN where none has one."""
    if repeats is None:
        return means
    is_scored = ~np.isnan(means[:, 0])
    row = np.arange(len(repeats)).repeat(repeats)[is_scored]
    totals = np.zeros((len(repeats), means.shape[1]))
    np.add.at(totals, row, means[is_scored])
    with np.errstate(invalid="ignore"):
        return totals / np.bincount(row, minlength=len(repeats))[:, None]


def was_grown_on(
    model: TreeModel,
    X: Matrix,
    target: Target,
    sampler: RowSampler,
    seeds: Array,
    *,
    is_confined: bool,
) -> bool:
    """Whether the rows that the end trees drew from X reach leaves of their sizes and targets.

    With `is_confined`, monotonic constraints may have moved a leaf's value away from its rows.
    """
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
        elif not (is_confined or _lie_among_targets(tree, leaf, target.y[:, rows])):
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
