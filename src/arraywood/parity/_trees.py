"""Why two exhaustive trees differ: walk them side by side, and judge the nodes where they part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import clone

from arraywood._utils.arrays import Array
from arraywood.parity._data import Fit
from arraywood.parity._nodes import ROUNDING, Node, RoutedTree
from arraywood.parity._report import Evidence, Verdict

#: scikit-learn takes float32 values this close for equal.
_MERGE_DISTANCE = np.float32(1e-7)


def explain(ours: Fit, theirs: Fit) -> Evidence:
    """Give each row with other probabilities or labels the verdict of the node where it parts."""
    differs = ours.differs_from(theirs) | (ours.gaps(theirs.outcomes) > 1e-9)
    partings = _partings(ours, theirs, differs.nonzero()[0])
    forks = [pair for pair in partings if pair.is_fork]
    unpruned = []
    if ours.model.ccp_alpha and not all(pair.verdict for pair in forks):
        grown = (
            each.data.fit(clone(each.model).set_params(ccp_alpha=0)) for each in (ours, theirs)
        )
        unpruned = _partings(next(grown), next(grown), np.empty(0, np.intp))
    evidence = Evidence(checks=["each node at which the two trees part"])
    for pair in partings:
        verdict = pair.verdict or _judge_size(pair, forks, unpruned)
        evidence.verdicts |= dict.fromkeys(pair.parting_rows.tolist(), verdict)
        if verdict.cause == "unexplained":
            evidence.faults.append(verdict.detail)
    return evidence


def _partings(ours: Fit, theirs: Fit, test_rows: Array) -> list["Pair"]:
    """Return the pairs at which the trees fork, or at which one of (n,) test rows parts."""
    roots = (Node(RoutedTree(each, test_rows), 0) for each in (ours, theirs))
    waiting, found = [Pair(*roots)], []
    while waiting:
        pair = waiting.pop()
        waiting += reversed(pair.below)
        if pair.is_fork or len(pair.parting_rows):
            found.append(pair)
    return found


@dataclass(eq=False)
class Pair:
    """A node of each tree, with the same training rows."""

    ours: Node
    theirs: Node

    @cached_property
    def below(self) -> list["Pair"]:
        """The pairs of children, if both nodes divide the training rows alike, or mirrored."""
        if self.ours.is_constrained != self.theirs.is_constrained:
            # Only one of the splits puts monotonic limits on the nodes below it.
            return []
        return [
            Pair(mine, other)
            for mine in self.ours.children
            for other in self.theirs.children
            if np.array_equal(mine.train, other.train)
        ]

    @property
    def is_fork(self) -> bool:
        """Whether the trees grow apart here."""
        return not self.below and (self.ours.splits or self.theirs.splits)

    @property
    def longer(self) -> Node:
        """The node that splits, where only one does."""
        return self.ours if self.ours.splits else self.theirs

    @cached_property
    def test(self) -> Array:
        """The (n,) test rows that pass both nodes."""
        return np.intersect1d(self.ours.test, self.theirs.test, assume_unique=True)

    @property
    def parting_rows(self) -> Array:
        """The (n,) test rows that get this far in both trees, and no further."""
        if not self.below or not len(self.test):
            return self.test
        return np.setdiff1d(self.test, np.concatenate([pair.test for pair in self.below]))

    @cached_property
    def verdict(self) -> Verdict | None:
        """Why the trees part here; None if one stops and only the whole tree can tell why."""
        if self.below:
            return self._judge_routing()
        if self.ours.splits and self.theirs.splits:
            return self._judge_splits()
        if not self.is_fork:
            return self._judge_leaves()
        if self.ours.splits and (verdict := self._out_of_reach()):
            return verdict
        if self.ours.impurity <= self.ours.rounding:
            return self._said("tie", "; the node is pure up to rounding")
        return None

    def _said(self, cause: str, ending: str) -> Verdict:
        return Verdict(
            cause,
            f"At node {self.ours.number} ({len(self.ours.train):,} rows) ours chose {self.ours} "
            f"and scikit-learn {self.theirs}{ending}.",
        )

    def _judge_routing(self) -> Verdict:
        """Judge two splits that divide the training rows alike, but not the test rows."""
        ours, data = self.ours, self.ours.tree.data
        low, high = ours.neighbours()
        # Both libraries round a threshold, or a row, to float32.
        reach = 2.0**-22 * max(abs(low), abs(high))
        if not ours.splits_levels and abs(ours.threshold - (low / 2 + high / 2)) > reach:
            return self._said("unexplained", f"; ours is not midway from {low!r} to {high!r}")
        if ours.feature != self.theirs.feature:
            return self._said("tie", "; both divide the training rows alike")
        x = ours.values(data.test, self.parting_rows)
        if ours.splits_levels and not np.isin(x, ours.values(data.train, ours.train)).any():
            return self._said("tie", "; no training row there has this row's level")
        if not ours.splits_levels and (np.abs(x - ours.threshold) <= reach).all():
            return self._said("float32", "; rounding to float32 moves the row across it")
        return self._said("unexplained", ", and the row goes different ways")

    def _judge_splits(self) -> Verdict:
        """Judge two splits at which the trees fork."""
        mine, other = self.ours.impurity_left, self.theirs.impurity_left
        if abs(mine - other) <= self.ours.rounding:
            return self._said("tie", f"; both leave an impurity of {mine:.6g}")
        if mine < other and (verdict := self._out_of_reach()):
            return verdict
        return self._said("unexplained", f", leaving {mine:.6g} against {other:.6g}")

    def _judge_leaves(self) -> Verdict:
        """Judge two leaves that predict differently."""
        leaf, n_rows = self.ours.number, len(self.ours.train)
        if self.ours.tree.data.is_regression:
            # The audit checks our value. Between two middle rows, any value is a median.
            return Verdict("tie", f"Leaf {leaf} has the same rows, and an equally good value.")
        mine, other = (each.tree.nodes.value[each.number] for each in (self.ours, self.theirs))
        if np.allclose(mine, other, rtol=0, atol=ROUNDING):
            return Verdict("tie", f"The classes tied in leaf {leaf} ({n_rows:,} rows).")
        return Verdict("unexplained", f"Leaf {leaf} has the same rows but other probabilities.")

    def _out_of_reach(self) -> Verdict | None:
        """Say why rounding keeps scikit-learn from making our split, if it does."""
        ours = self.ours
        low, high = ours.neighbours()
        if np.float32(high) <= np.float32(low) + _MERGE_DISTANCE and not ours.splits_levels:
            return self._said("float32", f", which takes {low!r} and {high!r} for one value")
        limit = ours.tree.model.min_weight_fraction_leaf * ours.tree.weight.sum()
        if abs(min(each.weight for each in ours.children) - limit) <= ROUNDING * limit:
            return self._said("tie", "; a side of ours weighs exactly min_weight_fraction_leaf")
        if ours.is_constrained and ours.is_at_monotonic_limit():
            return self._said("tie", "; a side of ours lies exactly at a monotonic limit")
        return None


def _judge_size(pair: Pair, forks: list[Pair], unpruned: list[Pair]) -> Verdict:
    """Judge a pair of which only one node splits, by the rules on a tree's size.

    `forks` are all those of the two trees, and `unpruned` those that they had before pruning.
    """
    node, model = pair.longer, pair.ours.tree.model
    who, shorter = ("ours", pair.theirs) if pair.ours.splits else ("scikit-learn", pair.ours)
    fact = f"At node {pair.ours.number} only {who} splits, on {node}"
    rounding = node.rounding * node.weight / node.tree.weight.sum()
    if abs(node.gain - model.min_impurity_decrease) <= rounding:
        return Verdict("tie", f"{fact}, which gains exactly min_impurity_decrease.")
    if model.ccp_alpha and np.isclose(node.link_strength, model.ccp_alpha, 1e-9, 0):
        return Verdict("tie", f"{fact}; at this ccp_alpha the branch and a leaf cost the same.")
    if found := _explained([each for each in unpruned if each.ours.train[0] in node.train]):
        return Verdict(found.cause, f"{fact}. Before pruning they parted below it: {found.detail}")
    # Pruning hides how many leaves were grown.
    if model.max_leaf_nodes == shorter.tree.nodes.n_leaves or (
        model.max_leaf_nodes and model.ccp_alpha
    ):
        stops = [each for each in forks if each.verdict is None]
        our_gains = [each.ours.gain for each in stops if each.ours.splits]
        their_gains = [each.theirs.gain for each in stops if each.theirs.splits]
        if np.isclose(np.c_[our_gains], their_gains, rtol=1e-6, atol=1e-15).any():
            return Verdict("tie", f"{fact}; equal gains competed for the last of max_leaf_nodes.")
        if found := _explained(forks):
            detail = f"{fact}; max_leaf_nodes was spent differently. {found.detail}"
            return Verdict(found.cause, detail)
    return Verdict("unexplained", f"{fact}.")


def _explained(forks: list[Pair]) -> Verdict | None:
    """Return the verdict of the first fork that has a cause of its own."""
    verdicts = (each.verdict for each in forks)
    return next((each for each in verdicts if each and each.cause != "unexplained"), None)
