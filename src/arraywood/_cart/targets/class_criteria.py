"""Criteria for classes.

A criterion maps class weights of shape (classes, n) to n costs: total weight times impurity. The
weights are integers where their products fit, and float64 otherwise. An empty column may give
NaN. A criterion should add only positive terms, class after class. Its rounding error is then
small beside the cost itself, so that ties can be recognised, and is the same in any batch.
"""

from collections.abc import Callable

import numpy as np

from arraywood._arrays import Array, running_sums
from arraywood._cart.targets.logarithm import LN_2, log1p


def gini(counts: Array) -> Array:
    """Return the (n,) Gini costs of (classes, n) weights.

    Gini impurity is the chance that two draws differ in class, so it is a sum over pairs of
    classes. Each class pairs with the total of those before it: weights of 2, 1 and 3 make
    1 * 2 + 3 * 3 = 11 unlike pairs, and a cost of 2 * 11 / 6.
    """
    if len(counts) == 1:
        return 0 / counts[0]
    if len(counts) > counts.shape[1]:
        # The same sums in the same order, without a step of Python for each of many classes.
        before = running_sums(counts)
        return 2 * running_sums(counts[1:] * before[:-1])[-1] / before[-1]
    pairs = counts[0] * counts[1]
    total = counts[0] + counts[1]
    for weights in counts[2:]:
        pairs += weights * total
        total += weights
    pairs += pairs
    return pairs / total


def entropy(counts: Array) -> Array:
    """Return the (n,) entropy costs, in bits, of (classes, n) weights.

    A class adds ``own * log(1 + others / own)``. The others are added up, not subtracted from the
    total, which would lose a weight of 100 beside one of 2**60.
    """
    others = np.zeros_like(counts)
    others[1:] = running_sums(counts[:-1])
    others[:-1] += running_sums(counts[:0:-1])[::-1]
    present = counts > 0
    own, terms = counts[present], np.zeros(counts.shape)
    terms[present] = own * log1p(others[present] / own)
    return running_sums(terms)[-1] / LN_2


CLASS_CRITERIA: dict[str, Callable[[Array], Array]] = {"gini": gini, "entropy": entropy}


def class_costs(criterion: str, counts: Array, outputs: list[slice]) -> Array:
    """Return the (n,) costs of (stacked classes, n) weights, averaged over the outputs."""
    cost = CLASS_CRITERIA[criterion]
    if len(outputs) == 1:
        return cost(counts)
    costs = [cost(counts[classes]) for classes in outputs]
    return sum(costs[1:], start=costs[0]) / len(costs)
