"""Checking that a tree's nodes hold what the user's own rows put there."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from arraywood._arrays import Array
from arraywood._cart import ClassCounts, Trees, output_slices
from arraywood.parity._data import Data


def tree_weights(model: Any, data: Data, seed: int) -> Array:
    """Return the (rows,) weights that the parameters give the tree with this seed."""
    if not hasattr(model, "n_estimators"):
        return data.weight(getattr(model, "class_weight", None), balance_by_weight=False)
    is_balanced_later = model.bootstrap and model.class_weight == "balanced_subsample"
    class_weight = None if is_balanced_later else model.class_weight
    weight = data.weight(class_weight, balance_by_weight=True)
    if not model.bootstrap:
        return weight
    n_rows, size = len(weight), model.max_samples
    if not isinstance(size, Integral):
        size = n_rows if size is None else max(1, int(size * weight.sum()))
    generator = np.random.RandomState(seed)
    if data.sample_weight is None and class_weight is None:
        drawn = generator.randint(0, n_rows, size)
    else:
        drawn = generator.choice(n_rows, size, p=weight / weight.sum())
    counts = np.bincount(drawn, minlength=n_rows) * 1.0
    return (
        counts * compute_sample_weight("balanced", data.target.T, indices=drawn)
        if is_balanced_later
        else counts
    )


def count_fault(
    tree: Trees, leaf: Array, y: Array, weight: Array, *, is_confined: bool
) -> tuple[int, str] | None:
    """Return a node that does not match the (n,) rows' leaves, and how; y is (outputs, n).

    With `is_confined`, monotonic constraints may have moved a value away from its rows' mean.
    """

    def totals(addend: Array) -> Array:
        total = np.bincount(leaf, addend, tree.n_nodes)
        tree.add_up(total)
        return total

    values = tree.values
    n_rows = totals(np.ones(len(leaf)))
    total = totals(weight)
    if (is_wrong := n_rows != tree.n_rows).any():
        node = int(is_wrong.argmax())
        return (
            node,
            f"counts {tree.n_rows[node]:,} rows, but {n_rows[node]:,.0f} given ones reach it",
        )
    checks = {"the weight": np.abs(values.weight - total) > 1e-6 * total}
    if isinstance(values, ClassCounts):
        for codes, classes in zip(y, output_slices(values.widths), strict=True):
            for label, counts in enumerate(values.counts[classes]):
                is_wrong = np.abs(counts - totals(weight * (codes == label))) > 1e-6 * total
                checks["the class weights"] = is_wrong | checks.get("the class weights", False)
    elif not is_confined:
        for output, (target, value) in enumerate(zip(y, values.value, strict=True)):
            slack = 1e-9 * np.ptp(target) + 4 * np.spacing(np.abs(target).max())
            if values.criterion == "absolute_error":
                sides = target < value[leaf] - slack, target > value[leaf] + slack
                heavier = np.maximum(
                    *(np.bincount(leaf, weight * each, tree.n_nodes) for each in sides)
                )
                checks[f"the median, for output {output},"] = heavier > total * (0.5 + 1e-6)
            else:
                mean = totals(weight * (target - target[0])) / total
                checks[f"the mean, for output {output},"] = np.abs(value - target[0] - mean) > slack
    wrong = [(int(flags.argmax()), what) for what, flags in checks.items() if flags.any()]
    return (
        (wrong[0][0], f"does not hold {wrong[0][1]} of the rows that reach it") if wrong else None
    )
