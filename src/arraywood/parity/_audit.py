"""Checking our tree alone, where the other has different rows and cannot vouch for it."""

from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import sklearn.tree

from arraywood._arrays import Array
from arraywood.parity._nodes import ROUNDING, Judge, Side
from arraywood.parity._report import Evidence, Verdict
from arraywood.parity._twins import set_level_columns
from arraywood.parity._walk import Parting


def audit(ours: Side, judge: Judge, parting: Parting, evidence: Evidence) -> None:
    """Check our nodes on the differing rows' paths below a parting.

    Each is compared with the best split that scikit-learn finds on that node's rows.
    """
    if ours.model.monotonic_cst is not None:
        # The limits that a node inherits cannot be given to a lone split.
        return
    stack = [(parting.ours, parting.train, parting.test)]
    while stack:
        node, train, test = stack.pop()
        fault = (_split_fault if ours.splits(node) else _leaf_fault)(ours, node, train, judge)
        if fault:
            evidence.faults.append(fault)
            evidence.verdicts |= dict.fromkeys(test.tolist(), Verdict("unexplained", fault))
        elif ours.splits(node):
            train_left = ours.sends_left(node, judge.train, train)
            test_left = ours.sends_left(node, judge.test, test)
            if test_left.any():
                stack.append((ours.left[node], train[train_left], test[test_left]))
            if not test_left.all():
                stack.append((ours.right[node], train[~train_left], test[~test_left]))


def _split_fault(ours: Side, node: int, train: Array, judge: Judge) -> str | None:
    cost = judge.cost(train, ours.sends_left(node, judge.train, train))
    if cost > 0 and (best := _best_cost(ours.model, judge, train)) < cost - ROUNDING:
        return f"Node {node} ({ours.rule(node)}) leaves {cost:.6g}; {best:.6g} is possible."
    return None


def _leaf_fault(ours: Side, node: int, train: Array, judge: Judge) -> str | None:
    outputs = zip(judge.shares(train), ours.value[node], strict=True)
    if not all(np.allclose(shares, value[: len(shares)]) for shares, value in outputs):
        return f"Leaf {node} does not hold the class shares of its rows."
    model, impurity = ours.model, judge.impurity(train)
    may_stop = (
        impurity <= ROUNDING
        or ours.depth[node] == model.max_depth
        or len(train) < _row_count(model.min_samples_split, judge)
        or ours.has_spent_its_leaves
        or model.ccp_alpha
    )
    if may_stop:
        return None
    gain = (impurity - _best_cost(model, judge, train)) * judge.weight[train].sum()
    if gain / judge.weight.sum() >= model.min_impurity_decrease * (1 + ROUNDING) - 1e-15:
        return f"Leaf {node} is impure, and no setting keeps it from splitting."
    return None


def _row_count(setting: Any, judge: Judge) -> int:
    return int(setting) if isinstance(setting, Integral) else ceil(setting * len(judge.weight))


def _best_cost(model: Any, judge: Judge, train: Array) -> float:
    """Return the cost of scikit-learn's best allowed split of the (n,) training rows."""
    data, weight = judge.data, judge.weight[train]
    weight_in_leaf = model.min_weight_fraction_leaf * judge.weight.sum() / weight.sum()
    if weight_in_leaf > 0.5:
        return np.inf
    stump = sklearn.tree.DecisionTreeClassifier(
        criterion=model.criterion,
        max_depth=1,
        min_samples_leaf=_row_count(model.min_samples_leaf, judge),
        min_weight_fraction_leaf=weight_in_leaf,
        random_state=0,
    )
    set_level_columns(stump, model)
    stump.fit(data.train[train], data.labels.codes.T[train], weight)
    if stump.tree_.node_count == 1:
        return np.inf
    return judge.cost(train, Side(stump, rounds=True).sends_left(0, judge.train, train))
