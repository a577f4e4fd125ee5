"""Why two exhaustive trees differ: walk them side by side, and judge the nodes where they part."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from arraywood._utils.arrays import Array
from arraywood.parity._data import Data
from arraywood.parity._nodes import ROUNDING, Judge, Side, are_merged
from arraywood.parity._report import Evidence, Verdict


@dataclass(eq=False)
class Parting:
    """A pair of nodes with the same training rows, at which the trees do different things.

    Attributes
    ----------
    train, test : ndarray of shape (n,)
        The training rows of the nodes, and the test rows that part there.
    verdict : Verdict or None
        None where one tree stops and the other splits, which the whole tree may explain.
    ends_walk : bool
        False if the training rows are divided alike, so that only test rows part.
    """

    ours: int
    theirs: int
    train: Array
    test: Array
    verdict: Verdict | None
    ends_walk: bool = True


def explain(our_model: Any, their_model: Any, data: Data) -> Evidence:
    """Give each row with other probabilities or labels the verdict of the node where it parts."""
    ours, theirs = Side(our_model, rounds=False), Side(their_model, rounds=True)
    judge = Judge(data, our_model)
    rows = data.differing_rows(our_model, their_model)
    rows = np.union1d(rows, (data.gaps(our_model, their_model) > 1e-9).nonzero()[0])
    found = list(partings(ours, theirs, judge, rows))
    stops = _Stops(ours, theirs, judge, found)
    evidence = Evidence(checks=["each node at which the two trees part"])
    for parting in found:
        verdict = parting.verdict or stops.judge(parting)
        evidence.verdicts |= dict.fromkeys(parting.test.tolist(), verdict)
        if verdict.cause == "unexplained":
            evidence.faults.append(verdict.detail)
    follows = data.predicts_its_best(our_model) & data.predicts_its_best(their_model)
    for row in rows[~follows[rows]].tolist():
        evidence.verdicts[row] = Verdict("unexplained", "A prediction is not its leaf's class.")
    return evidence


class _Stops:
    """Explains nodes where one tree stops and the other splits, by the rules on a tree's size."""

    def __init__(self, ours: Side, theirs: Side, judge: Judge, found: list[Parting]) -> None:
        self._ours, self._theirs, self._judge, self._found = ours, theirs, judge, found
        self._unpruned: list[Parting] | None = None

    def _longer(self, parting: Parting) -> tuple[Side, int]:
        if self._ours.splits(parting.ours):
            return self._ours, parting.ours
        return self._theirs, parting.theirs

    def judge(self, parting: Parting) -> Verdict:
        """Return the verdict on one such node."""
        model = self._ours.model
        side, node = self._longer(parting)
        who = "ours" if side is self._ours else "scikit-learn"
        fact = f"At node {parting.ours} only {who} splits, on {side.rule(node)}"
        weight = self._judge.weight
        rounding = self._judge.rounding(parting.train) * weight[parting.train].sum() / weight.sum()
        if abs(side.gain(node) - model.min_impurity_decrease) <= rounding:
            return Verdict("tie", f"{fact}, which gains exactly min_impurity_decrease.")
        if model.ccp_alpha and np.isclose(side.link_strength(node), model.ccp_alpha, 1e-9, 0):
            return Verdict("tie", f"{fact}; at this ccp_alpha the branch and a leaf cost the same.")
        if model.ccp_alpha:
            for below in self._unpruned_partings():
                if (
                    below.verdict
                    and below.verdict.cause != "unexplained"
                    and below.train[0] in parting.train
                ):
                    detail = f"{fact}. Before pruning they parted below it: {below.verdict.detail}"
                    return Verdict(below.verdict.cause, detail)
        shorter = self._theirs if side is self._ours else self._ours
        if shorter.has_spent_its_leaves and (verdict := self._spent_elsewhere(parting, fact)):
            return verdict
        return Verdict("unexplained", f"{fact}.")

    def _unpruned_partings(self) -> list[Parting]:
        if self._unpruned is None:
            ours, theirs = (
                Side(self._judge.data.fit(clone(side.model).set_params(ccp_alpha=0)), rounds=rounds)
                for side, rounds in ((self._ours, False), (self._theirs, True))
            )
            self._unpruned = list(partings(ours, theirs, self._judge, np.empty(0, dtype=np.intp)))
        return self._unpruned

    def _spent_elsewhere(self, parting: Parting, fact: str) -> Verdict | None:
        """Look for the tie on which the other tree spent its share of ``max_leaf_nodes``."""
        stops = [self._longer(other) for other in self._found if other.verdict is None]
        our_gains, their_gains = (
            np.array([side.gain(node) for side, node in stops if side is each])
            for each in (self._ours, self._theirs)
        )
        if np.isclose(our_gains[:, None], their_gains, rtol=1e-6, atol=1e-15).any():
            return Verdict("tie", f"{fact}; equal gains competed for the last of max_leaf_nodes.")
        for other in self._found:
            splits = self._ours.splits(other.ours) or self._theirs.splits(other.theirs)
            if (
                other.verdict
                and other.verdict.cause != "unexplained"
                and other.ends_walk
                and splits
            ):
                detail = f"{fact}; max_leaf_nodes was spent differently. {other.verdict.detail}"
                return Verdict(other.verdict.cause, detail)
        return None


def partings(ours: Side, theirs: Side, judge: Judge, test_rows: Array) -> Iterator[Parting]:
    """Yield every parting, and every pair of leaves that one of (n,) `test_rows` reaches."""
    stack = [(0, 0, judge.weight.nonzero()[0], test_rows)]
    while stack:
        mine, other, train, test = stack.pop()
        if not (ours.splits(mine) and theirs.splits(other)):
            if len(test) or ours.splits(mine) or theirs.splits(other):
                verdict = _judge_stop(ours, theirs, mine, other, train, judge)
                yield Parting(mine, other, train, test, verdict)
            continue
        our_left = ours.sends_left(mine, judge.train, train)
        their_left = theirs.sends_left(other, judge.train, train)
        is_mirrored = bool((our_left != their_left).all())
        if not is_mirrored and (our_left != their_left).any():
            verdict = _judge_splits(ours, theirs, mine, other, train, judge)
            yield Parting(mine, other, train, test, verdict)
            continue
        test_left = np.zeros(0, dtype=bool)
        if len(test):
            test_left = ours.sends_left(mine, judge.test, test)
            apart = test_left != (theirs.sends_left(other, judge.test, test) ^ is_mirrored)
            if apart.any():
                verdict = _judge_routing(ours, theirs, mine, other, train, test[apart], judge)
                yield Parting(mine, other, train, test[apart], verdict, ends_walk=False)
                test, test_left = test[~apart], test_left[~apart]
        first, second = (theirs.left[other], theirs.right[other])[:: -1 if is_mirrored else 1]
        stack.append((ours.right[mine], second, train[~our_left], test[~test_left]))
        stack.append((ours.left[mine], first, train[our_left], test[test_left]))


def _both_rules(ours: Side, theirs: Side, mine: int, other: int, n_rows: int) -> str:
    return (
        f"At node {mine} ({n_rows:,} rows) ours chose {ours.rule(mine)} "
        f"and scikit-learn {theirs.rule(other)}"
    )


def _out_of_reach(ours: Side, mine: int, train: Array, judge: Judge, rules: str) -> Verdict | None:
    """Say why rounding keeps scikit-learn from making our split, if it does."""
    goes_left = ours.sends_left(mine, judge.train, train)
    low, high = judge.neighbours(train, ours.feature[mine], goes_left)
    if are_merged(low, high) and not ours.splits_levels(mine):
        return Verdict("float32", f"{rules}, which takes {low!r} and {high!r} for one value.")
    lighter = min(judge.weight[side].sum() for side in (train[goes_left], train[~goes_left]))
    limit = ours.model.min_weight_fraction_leaf * judge.weight.sum()
    if abs(lighter - limit) <= ROUNDING * limit:
        return Verdict("tie", f"{rules}; a side of ours weighs exactly min_weight_fraction_leaf.")
    if ours.is_at_monotonic_limit(mine):
        return Verdict("tie", f"{rules}; a side of ours lies exactly at a monotonic limit.")
    return None


def _judge_splits(
    ours: Side, theirs: Side, mine: int, other: int, train: Array, judge: Judge
) -> Verdict:
    """Judge two splits that divide the training rows differently."""
    rules = _both_rules(ours, theirs, mine, other, len(train))
    our_cost = judge.cost(train, ours.sends_left(mine, judge.train, train))
    their_cost = judge.cost(train, theirs.sends_left(other, judge.train, train))
    if abs(our_cost - their_cost) <= judge.rounding(train):
        return Verdict("tie", f"{rules}; both leave an impurity of {our_cost:.6g}.")
    if our_cost < their_cost and (verdict := _out_of_reach(ours, mine, train, judge, rules)):
        return verdict
    return Verdict("unexplained", f"{rules}, leaving {our_cost:.6g} against {their_cost:.6g}.")


def _judge_routing(
    ours: Side, theirs: Side, mine: int, other: int, train: Array, test: Array, judge: Judge
) -> Verdict:
    """Judge two splits that divide the training rows alike, but not the (n,) test rows."""
    rules = _both_rules(ours, theirs, mine, other, len(train))
    feature = ours.feature[mine]
    if ours.splits_levels(mine):
        is_seen = np.isin(judge.test(test, feature), judge.train(train, feature))
        if feature != theirs.feature[other]:
            return Verdict("tie", f"{rules}; both divide the training rows alike.")
        if is_seen.any():
            return Verdict("unexplained", f"{rules}, and the row goes different ways.")
        return Verdict("tie", f"{rules}; no training row there has this row's level.")
    low, high = judge.neighbours(train, feature, ours.sends_left(mine, judge.train, train))
    # Both libraries round a threshold, or a row, to float32.
    reach = 2.0**-22 * max(abs(low), abs(high))
    if abs(ours.threshold[mine] - (low / 2 + high / 2)) > reach:
        return Verdict("unexplained", f"{rules}; ours is not midway from {low!r} to {high!r}.")
    if feature != theirs.feature[other]:
        return Verdict("tie", f"{rules}; both divide the training rows alike.")
    if (np.abs(judge.test(test, feature) - ours.threshold[mine]) <= reach).all():
        return Verdict("float32", f"{rules}; rounding to float32 moves the row across it.")
    return Verdict("unexplained", f"{rules}, and the row goes different ways.")


def _judge_stop(
    ours: Side, theirs: Side, mine: int, other: int, train: Array, judge: Judge
) -> Verdict | None:
    """Judge a pair of nodes of which at least one is a leaf."""
    rules = _both_rules(ours, theirs, mine, other, len(train))
    if not (ours.splits(mine) or theirs.splits(other)):
        if judge.data.is_regression:
            # The audit checks our value. Between two middle rows, any value is a median.
            return Verdict("tie", f"Leaf {mine} has the same rows, and an equally good value.")
        if np.allclose(ours.value[mine], theirs.value[other], rtol=0, atol=ROUNDING):
            return Verdict("tie", f"The classes tied in leaf {mine} ({len(train):,} rows).")
        return Verdict("unexplained", f"Leaf {mine} has the same rows but other probabilities.")
    if ours.splits(mine) and (verdict := _out_of_reach(ours, mine, train, judge, rules)):
        return verdict
    if judge.impurity(train) <= judge.rounding(train):
        return Verdict("tie", f"{rules}; the node is pure up to rounding.")
    return None
