"""Targets: from labels of any ordinary type to class indices."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets

from arraywood._arrays import Array
from arraywood._inputs.targets import check_rows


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
