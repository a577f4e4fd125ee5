"""Judging each tree on the rows that its bootstrap sample left out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix
from arraywood._cart.batches import Training, grow_batch
from arraywood._cart.criteria import output_slices
from arraywood._cart.routing import leaves
from arraywood._cart.sampling import RowSampler
from arraywood._cart.trees import Trees
from arraywood._cart.voting import Ballots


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


def out_of_bag_votes(
    trees: Trees, ballots: Ballots, X: Matrix, sampler: RowSampler, seeds: Array
) -> tuple[Array, Array]:
    """Return (rows, stacked classes) probabilities and (outputs, rows) class indices.

    The probabilities are NaN for a row that every tree drew.
    """
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    outputs = output_slices(trees.n_classes)
    total = np.zeros((sampler.n_rows, sum(trees.n_classes)))
    n_votes = np.zeros(sampler.n_rows)
    first_voter = np.full(total.shape, trees.n_trees, dtype=np.int32)
    for index, (tree, rows) in enumerate(left_out(trees, sampler, seeds)):
        line = ballots.line.take(leaves(tree, X[rows])[0] + trees.offsets[index])
        total[rows] += ballots.shares.take(line, axis=0)
        n_votes[rows] += 1
        if trees.first_seen is not None:
            for classes, choice in zip(outputs, ballots.choice, strict=True):
                np.minimum.at(first_voter, (rows, classes.start + choice.take(line)), index)
    with np.errstate(invalid="ignore"):
        proba = total / n_votes[:, None]
    choices = []
    for classes in outputs:
        tied = proba[:, classes] == proba[:, classes].max(axis=1, keepdims=True)
        choices.append(np.where(tied, first_voter[:, classes], trees.n_trees + 1).argmin(axis=1))
    return proba, np.stack(choices)


def was_grown_on(trees: Trees, X: Matrix, labels: Array, sampler: RowSampler, seeds: Array) -> bool:
    """Whether the rows that the end trees drew from X reach leaves of their sizes and classes."""
    for index in {0, trees.n_trees - 1}:
        tree = trees.select(index, index + 1)
        rows = sampler.counts(seeds[index : index + 1])[0].nonzero()[0]
        leaf = leaves(tree, X[rows])[0]
        sizes = np.bincount(leaf, minlength=tree.n_nodes)
        if (sizes != tree.n_rows)[~tree.is_split].any():
            return False
        for classes, codes in zip(output_slices(trees.n_classes), labels, strict=True):
            if not tree.counts[classes.start + codes[rows], leaf].all():
                return False
    return True
