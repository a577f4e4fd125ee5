"""Sample weights and class weights."""

from numbers import Real
from typing import Any

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import balancing_weights
from arraywood._inputs.labels import Labels
from arraywood._sklearn_private import check_sample_weight


def row_weights(
    X: Matrix,
    sample_weight: Any,
    class_weight: Any = None,
    classes: list[Array] | None = None,
    codes: Array | None = None,
    *,
    balance_rows: bool = False,
) -> Array | None:
    """Return the (rows,) product of sample and class weights, or None if there are neither.

    `codes` is (outputs, rows), indexing `classes`. "balanced" evens out the classes' sums of
    sample weight, or with `balance_rows` their numbers of rows.
    """
    by_sample = by_class = None
    if sample_weight is not None:
        by_sample = check_sample_weight(sample_weight, X)
    if class_weight is not None and classes is not None and codes is not None:
        counted = None if balance_rows else by_sample
        by_class = _class_weights(class_weight, Labels(classes, codes), counted)
    return _combined(by_sample, by_class)


def _class_weights(class_weight: Any, labels: Labels, counted: Array | None) -> Array:
    """Return the (rows,) weight that `class_weight` gives each row. Several outputs multiply."""
    n_outputs = len(labels.classes)
    if isinstance(class_weight, str):
        tables = [balancing_weights(codes, counted) for codes in labels.codes]
    else:
        given = class_weight if isinstance(class_weight, list) else [class_weight]
        if isinstance(class_weight, dict) and n_outputs > 1:
            raise ValueError(
                "For multi-output, class_weight should be a list of dicts, "
                "or the string 'balanced'."
            )
        if len(given) != n_outputs:
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of "
                f"outputs. Got {len(given)} element(s) while having {n_outputs} outputs."
            )
        tables = list(map(_looked_up, given, labels.classes))
    return np.prod(list(map(np.take, tables, labels.codes)), axis=0)


def _looked_up(weight_of: Any, classes: Array) -> Array:
    """Return the (classes,) weights in a dict; a class that it leaves out weighs 1."""
    if not isinstance(weight_of, dict):
        raise ValueError(f"Each element of class_weight must be a dict, not {weight_of!r}.")
    labels = list(classes) if classes.dtype.kind == "M" else classes.tolist()
    # scikit-learn code has to write the key 10 for the label "10".
    spelled = {str(key): key for key in weight_of}
    keys = [label if label in weight_of else spelled.get(label, label) for label in labels]
    absent = [label for label, key in zip(labels, keys, strict=True) if key not in weight_of]
    if absent and len(labels) - len(absent) != len(weight_of):
        raise ValueError(f"The classes, {absent}, are not in class_weight")
    for key, weight in weight_of.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise ValueError(f"class_weight for {key!r} must be finite and >= 0, not {weight!r}.")
    return np.array([weight_of.get(key, 1) for key in keys], dtype=np.float64)


def _combined(by_sample: Array | None, by_class: Array | None) -> Array | None:
    """Return the product of two optional (rows,) weights, refusing one that is unusable."""
    with np.errstate(over="ignore"):
        if by_sample is None or by_class is None:
            weight = by_class if by_sample is None else by_sample
        else:
            weight = by_sample * by_class
        total = 1 if weight is None else weight.sum()
    if total == 0:
        raise ValueError(
            "All weights are zero: sample_weight and class_weight leave no row to fit."
        )
    if not np.isfinite(total):
        raise ValueError("The weights add up to infinity; divide them by a common factor.")
    return weight
