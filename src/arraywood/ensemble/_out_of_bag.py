"""Judging each tree on the rows that its bootstrap sample left out."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix
from arraywood._cart.criteria import output_slices
from arraywood._cart.routing import leaves, paths
from arraywood._cart.sampling import RowSampler
from arraywood._cart.trees import Trees
from arraywood._cart.voting import Ballots


def _left_out(trees: Trees, sampler: RowSampler, seeds: Array) -> Iterator[tuple[Trees, Array]]:
    """Yield each tree with the (n,) rows that it did not draw."""
    for index, drawn in enumerate(sampler.rows(seeds)):
        rows = (np.bincount(drawn, minlength=sampler.n_rows) == 0).nonzero()[0]
        yield trees.select(index, index + 1), rows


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
    for index, (tree, rows) in enumerate(_left_out(trees, sampler, seeds)):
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


def permutation_losses(
    trees: Trees,
    X: Matrix,
    labels: Array,
    sampler: RowSampler,
    seeds: Array,
    generator: np.random.RandomState,
) -> Array:
    """Return the (trees, features) accuracy that a tree loses when a feature is shuffled.

    Rows count by their weight, and trees that left no weight out of bag are skipped. Only rows
    whose path reads a feature can change leaves, so only they are routed again.
    """
    weight = np.ones(sampler.n_rows) if sampler.weight is None else sampler.weight
    losses = []
    for tree, rows in _left_out(trees, sampler, seeds):
        rows = rows[weight[rows] > 0]
        if not len(rows):
            continue
        part, share = X[rows], weight[rows] / weight[rows].sum()
        predicted = tree.predictions(np.arange(tree.n_nodes))
        leaf = leaves(tree, part)[0]
        correct = (predicted[:, leaf] == labels[:, rows]).mean(axis=0)
        loss = np.zeros(X.shape[1])
        for feature, readers in _readers(tree, leaf):
            donors = generator.permutation(len(rows))[readers]
            moved = leaves(tree, _with_column_from(part, feature, readers, donors))[0]
            still_correct = (predicted[:, moved] == labels[:, rows[readers]]).mean(axis=0)
            loss[feature] = share[readers] @ (correct[readers] - still_correct)
        losses.append(loss)
    return np.array(losses)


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
