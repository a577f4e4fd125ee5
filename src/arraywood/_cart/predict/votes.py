"""The mean of the trees' predictions, and the class that it elects."""

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart.model.leaf_table import LeafTable
from arraywood._cart.model.trees import Trees
from arraywood._cart.predict.routing import add_predictions, leaf_blocks
from arraywood._cart.targets.kinds import output_slices


def mean_predictions(trees: Trees, table: LeafTable, X: Matrix, out: Array | None = None) -> Array:
    """Return the (rows, stacked classes or outputs) mean over the trees; `out` must be zeros."""
    total = np.zeros((X.shape[0], table.predictions.shape[1])) if out is None else out
    add_predictions(trees, table, X, total)
    total /= trees.n_trees
    return total


def elected_classes(
    trees: Trees, table: LeafTable, X: Matrix, proba: Array, may_vote: Array | None = None
) -> Array:
    """Return the (outputs, rows) most probable classes, given (rows, stacked classes) `proba`.

    A tie goes to the lowest class; or if the trees record first-seen classes, to the tied class
    of the earliest tree that chose one. `may_vote` is (trees, rows).
    """
    elected = []
    for classes, choices in zip(output_slices(trees.values.widths), table.choices, strict=True):
        shares = proba[:, classes]
        winner = shares.argmax(axis=1)
        if getattr(trees.values, "first_seen", None) is not None:
            tied = shares == shares.max(axis=1, keepdims=True)
            torn = (tied.sum(axis=1) > 1).nonzero()[0]
            undecided = np.ones(len(torn), dtype=bool)
            for rows, some_trees, leaf in leaf_blocks(trees, X[torn]):
                choice = choices.take(table.entry.take(leaf))
                counts = tied[torn[rows], choice] & undecided[rows]
                if may_vote is not None:
                    counts &= may_vote[some_trees, torn[rows]]
                decided = counts.any(axis=0).nonzero()[0]
                winner[torn[rows][decided]] = choice[counts.argmax(axis=0)[decided], decided]
                undecided[rows][decided] = False
        elected.append(winner)
    return np.stack(elected)
