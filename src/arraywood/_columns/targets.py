"""Targets and weights: checked, and encoded as class indices or numbers."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets

from arraywood._cart.draws import balancing_weights
from arraywood._columns.parsing import AmbiguousColumnsError, read_table
from arraywood._utils.arrays import Array

#: Larger targets could overflow when the trees of a forest are added up.
MAX_TARGET = 1e300


def target_array(y: Any, owner: str) -> Array:
    """Return `y` as a (rows,) or (rows, outputs) array, for the estimator named `owner`."""
    if y is None:
        raise ValueError(
            f"This {owner} estimator requires y to be passed, but the target y is None."
        )
    if sparse.issparse(y):
        raise TypeError(
            "Sparse data was passed for y, but dense data is required: use y.toarray()."
        )
    target = np.asarray(y)
    for column in getattr(y, "columns", [y]) if type(y).__module__.startswith("pyarrow") else []:
        # NumPy would read a null in a dictionary column as one of its values.
        _refuse_missing(np.where(np.asarray(column.is_null()), np.nan, 0))
    if target.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy would have turned a NaN among strings into the label "nan".
        _refuse_missing(np.asarray(y, dtype=object))
    if target.ndim not in (1, 2) or 0 in target.shape[1:]:
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {target.shape}.")
    return target


def check_rows(y: Array, n_rows: int) -> None:
    """Refuse a target that has another length than X, or missing cells."""
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]. "
            f"Number of labels={len(y)} does not match number of samples={n_rows}."
        )
    _refuse_missing(y)


def _refuse_missing(y: Array) -> None:
    missing = pd.isna(y)
    if missing.any():
        raise ValueError(f"Input y contains NaN: row {missing.nonzero()[0][0]} has no label.")


def numeric_targets(y: Array, n_rows: int, *, are_counts: bool) -> Array:
    """Return a (rows,) or (rows, outputs) target as (outputs, rows) finite float64 numbers."""
    check_rows(y, n_rows)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold real numbers.")
    if y.dtype.kind in "Mm":
        raise ValueError(
            f"y has the type {y.dtype}. Convert it to numbers, in a unit of your choice."
        )
    numbers = np.array(as_numbers(y).reshape(n_rows, -1).T, dtype=np.float64, order="C")
    if not (is_usable := np.abs(numbers) <= MAX_TARGET).all():
        row = (~is_usable.all(axis=0)).argmax()
        raise ValueError(
            f"Input y contains infinity or a value too large (above {MAX_TARGET}), in row {row}."
        )
    if are_counts and numbers.min() < 0:
        row = numbers.min(axis=0).argmin()
        raise ValueError(
            f"Some value(s) of y are negative, as in row {row}, which Poisson cannot take."
        )
    if are_counts and not numbers.any(axis=1).all():
        raise ValueError("Sum of y is not positive, which Poisson needs: every target is zero.")
    return numbers


def as_numbers(y: Array) -> Array:
    """Return a (rows,) or (rows, outputs) target of a regressor, with text read as in X."""
    if y.dtype.kind not in "OSTU":
        return y
    cells = (y.astype(str) if y.dtype.kind == "S" else y).astype(object).reshape(len(y), -1)
    columns = [pd.Series(each, name="y", dtype=object) for each in cells.T]
    try:
        readings = read_table(columns)
    except AmbiguousColumnsError as error:
        problem, remedy = error.args[0]
        raise ValueError(f"{problem}\n    " + remedy.replace("X['y']", "y")) from None
    # Few numbers that repeat, such as 3.1 and 3.10, could be levels in X. Here they cannot.
    numbers = [
        pd.to_numeric(column, errors="coerce") if each.kind != "number" else each.values
        for column, each in zip(columns, readings, strict=True)
    ]
    if (is_unread := np.isnan(table := np.array(numbers, dtype=np.float64).T)).any():
        row, output = np.argwhere(is_unread)[0]
        raise ValueError(
            f"A regressor needs numbers in y, but row {row} holds {cells[row, output]!r}. "
            "For classes, use a classifier."
        )
    return table.reshape(y.shape)


class Labels(NamedTuple):
    """The sorted classes of each output, and each row's (outputs, rows) index into them."""

    classes: list[Array]
    codes: Array

    @property
    def n_classes(self) -> tuple[int, ...]:
        """Number of classes of each output."""
        return tuple(len(classes) for classes in self.classes)


def encode_labels(y: Array, n_rows: int) -> Labels:
    """Check a (rows,) or (rows, outputs) target against X's length, and encode it."""
    check_rows(y, n_rows)
    classes, codes = zip(*map(_encode_output, y.reshape(n_rows, -1).T), strict=True)
    return Labels(list(classes), np.stack(codes))


def _encode_output(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes of (rows,) labels, and each row's index into them."""
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if y.dtype.kind == "T":
        y = y.astype(object)
    if y.dtype == object:
        kind = pd.api.types.infer_dtype(y)
        if kind in ("integer", "boolean", "floating", "mixed-integer-float"):
            y = np.array(y.tolist())
        elif kind.startswith("mixed"):
            types = ", ".join(sorted({type(label).__name__ for label in y}))
            raise ValueError(f"Unknown label type: y holds labels of type {types}; use one type.")
    if y.dtype == object:
        codes, classes = pd.factorize(y, sort=True)
    elif y.dtype.kind == "i" and y.min() >= 0 and y.max() < len(y):
        is_class = np.bincount(y) > 0
        classes = is_class.nonzero()[0].astype(y.dtype)
        codes = (is_class.cumsum() - 1).take(y)
    else:
        classes = np.unique(y)
        codes = classes.searchsorted(y)
    if y.dtype.kind == "f":
        if np.isinf(classes).any():
            raise ValueError("Input y contains infinity, which is not a class label.")
        if (classes != np.rint(classes)).any():
            check_classification_targets(y)
    if 2 * len(classes) > len(y):
        # scikit-learn warns here that the target may not be meant as classes.
        check_classification_targets(codes)
    return classes, codes


def read_groups(groups: Any, repeats: Array) -> Array:
    """Number the groups of (rows,) that stand so many times each, in order of appearance."""
    n_rows = len(repeats)
    labels = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must have one label for each of the {n_rows:,} rows, not the shape "
            f"{labels.shape}. To group by several columns, pass X.groupby(columns).ngroup()."
        )
    numbers = pd.factorize(labels.ravel())[0]
    if (is_missing := numbers < 0).any():
        raise ValueError(
            f"groups is missing in {is_missing.sum():,} rows, such as row {is_missing.argmax()}. "
            "Give those rows one label if they belong together, or else a label each."
        )
    return pd.factorize(numbers.repeat(repeats))[0]


def row_weights(
    by_sample: Array | None,
    class_weight: Any = None,
    classes: list[Array] | None = None,
    codes: Array | None = None,
    *,
    balance_rows: bool = False,
) -> Array | None:
    """Return the (rows,) product of checked sample weights and class weights, if there are any.

    `codes` is (outputs, rows), indexing `classes`. "balanced" evens out the classes' sums of
    sample weight, or with `balance_rows` their numbers of rows.
    """
    weight = by_sample
    with np.errstate(over="ignore"):
        if class_weight is not None and classes is not None and codes is not None:
            counted = None if balance_rows else by_sample
            by_class = _class_weights(class_weight, Labels(classes, codes), counted)
            weight = by_class if by_sample is None else by_sample * by_class
        total = 1 if weight is None else weight.sum()
    if total == 0:
        raise ValueError(
            "All weights are zero: sample_weight and class_weight leave no row to fit."
        )
    if not np.isfinite(total):
        raise ValueError("The weights add up to infinity; divide them by a common factor.")
    return weight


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
