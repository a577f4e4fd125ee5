"""Combine the leaves that rows reach into probabilities and classes."""

from typing import NamedTuple, Self

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart.criteria import output_slices
from arraywood._cart.routing import leaf_blocks
from arraywood._cart.trees import Trees


class Ballots(NamedTuple):
    """What each leaf adds to a row's total.

    Most leaves are pure, and those of one class share a line of the table, which keeps it small
    enough for the cache.

    Attributes
    ----------
    line : ndarray of shape (nodes,)
    shares : ndarray of shape (lines, stacked classes)
    choice : ndarray of shape (outputs, lines)
        The class that the leaf predicts.
    """

    line: Array
    shares: Array
    choice: Array

    @classmethod
    def of(cls, trees: Trees) -> "Ballots":
        """Tabulate the leaves of `trees`."""
        present = trees.counts > 0
        n_classes = len(present)
        line = np.zeros(trees.n_nodes, dtype=np.int32)
        own_line = ~trees.is_split
        shared = np.empty(0, dtype=np.intp)
        if len(trees.n_classes) == 1 and trees.clipped is None:
            classes = np.arange(n_classes, dtype=np.min_scalar_type(n_classes))
            line[:] = (present * classes[:, None]).max(axis=0)
            own_line &= present.sum(axis=0, dtype=classes.dtype) > 1
            # One pure leaf stands for all of its class.
            pure = (~trees.is_split & ~own_line).nonzero()[0]
            shared = np.zeros(n_classes, dtype=np.intp)
            shared[line.take(pure)] = pure
        leaf = own_line.nonzero()[0]
        line[leaf] = len(shared) + np.arange(len(leaf))
        listed = np.concatenate([shared, leaf])
        return cls(line, np.ascontiguousarray(trees.shares(listed).T), trees.predictions(listed))

    def hardened(self, n_classes: tuple[int, ...]) -> Self:
        """Return ballots that give each leaf's whole vote to the class that it predicts."""
        shares = np.zeros_like(self.shares)
        for classes, choice in zip(output_slices(n_classes), self.choice, strict=True):
            shares[np.arange(len(shares)), classes.start + choice] = 1
        return self._replace(shares=shares)


def add_shares(trees: Trees, ballots: Ballots, X: Matrix, total: Array) -> None:
    """Add every tree's shares for the rows of X to (rows, stacked classes) `total`.

    Trees are added strictly in order, so a row's result does not depend on the block it is in.
    """
    for rows, _, leaf in leaf_blocks(trees, X):
        shares = ballots.shares.take(ballots.line.take(leaf), axis=0)
        shares[0] += total[rows]
        np.add.reduce(shares, axis=0, out=total[rows])


def earliest_choice(trees: Trees, ballots: Ballots, X: Matrix, tied: Array, output: int) -> Array:
    """Return the (rows,) class, among (rows, classes) `tied`, of the first tree to choose one.

    Where no tree does, the lowest tied class is returned.
    """
    winner = tied.argmax(axis=1)
    undecided = np.ones(len(tied), dtype=bool)
    for rows, _, leaf in leaf_blocks(trees, X):
        choice = ballots.choice[output].take(ballots.line.take(leaf))
        each_row = np.arange(leaf.shape[1])
        counts = tied[rows][each_row, choice] & undecided[rows]
        decided = counts.any(axis=0)
        winner[rows][decided] = choice[counts.argmax(axis=0), each_row][decided]
        undecided[rows] &= ~decided
    return winner
