"""Why two exhaustive trees differ: by the nodes at which they part."""

from typing import Any

import numpy as np
from sklearn.base import clone

from arraywood.parity._data import Data
from arraywood.parity._nodes import Judge, Side
from arraywood.parity._report import Evidence, Verdict
from arraywood.parity._walk import Parting, partings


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
        if (
            abs(side.gain(node) - model.min_impurity_decrease)
            <= 1e-14
            < model.min_impurity_decrease
        ):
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
