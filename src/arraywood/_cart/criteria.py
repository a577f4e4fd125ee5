"""Impurity criteria.

A criterion maps class weights of shape (classes, n) to n costs: total weight times impurity.
The weights are int32 where their products fit, and float64 otherwise. An empty column may give
NaN. A criterion must be concave in the weights, and should add only positive terms, so that its
rounding error is relative to the cost itself and ties can be recognised.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from arraywood._arrays import Array

Criterion: TypeAlias = Callable[[Array], Array]


def gini(counts: Array) -> Array:
    """Return the (n,) Gini costs of (classes, n) weights.

    Gini impurity is the chance that two draws differ in class, so it is a sum over pairs of
    classes. Each class pairs with the running total of those before it.
    """
    if len(counts) == 1:
        return 0 / counts[0]
    pairs = counts[0] * counts[1]
    total = counts[0] + counts[1]
    for weights in counts[2:]:
        pairs += weights * total
        total += weights
    pairs += pairs
    return pairs / total


def entropy(counts: Array) -> Array:
    """Return the (n,) entropy costs, in bits, of (classes, n) weights.

    ``log1p(others / own)`` keeps its digits for a class that nearly fills the node.
    """
    total = counts.sum(axis=0, dtype=counts.dtype)
    terms = (total - counts) / (counts + (counts == 0))
    np.log1p(terms, out=terms)
    terms *= counts
    return terms.sum(axis=0) / np.log(2)


CRITERIA: dict[str, Criterion] = {"gini": gini, "entropy": entropy, "log_loss": entropy}


def output_slices(n_classes: tuple[int, ...]) -> list[slice]:
    """Return where each output's classes lie on the stacked class axis."""
    ends = accumulate(n_classes)
    return [slice(end - size, end) for size, end in zip(n_classes, ends, strict=True)]


def mean_cost(criterion: Criterion, counts: Array, n_classes: tuple[int, ...]) -> Array:
    """Return the (n,) costs of (stacked classes, n) weights, averaged over the outputs."""
    if len(n_classes) == 1:
        return criterion(counts[: n_classes[0]])
    costs = [criterion(counts[classes]) for classes in output_slices(n_classes)]
    return sum(costs[1:], start=costs[0]) / len(costs)
