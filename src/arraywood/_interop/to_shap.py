"""Contributions as shap's ``Explanation``, which its plots take."""

from typing import Any, Self

import numpy as np

from arraywood._cart.trees import RARE
from arraywood._columns.schema import Schema
from arraywood._columns.spellings import TIME_KINDS
from arraywood._columns.tables import as_fitted_table, split_columns
from arraywood._models import Contributions
from arraywood._utils.arrays import Array, Matrix, dense

#: On an axis, dates are in years and other times in hours. These are their seconds.
_YEAR, _HOUR = 365.2425 * 86_400, 3600


def explanation(parts: Contributions, schema: Schema, X: Any, codes: Matrix, classes: Any) -> Any:
    """Return an ``Explanation`` of some rows, or a list of them for a classifier's outputs.

    `X` is the rows as given, and `codes` the (rows, features) numbers that the model read.
    `classes` has the labels along the parts' last axis, or a list of them, or is None.
    """
    try:
        from shap import Explanation
    except ImportError:
        raise ImportError(
            "as_explanation=True needs shap. Install it with: python -m pip install shap"
        ) from None
    # shap's plots place and colour rows by `data`, and label them by `display_data`.
    data = np.array(dense(codes), dtype=np.float64)
    data[(data == RARE) & (schema.n_levels >= 0)] = np.nan
    shown = None
    if not schema.has_only_numbers:
        for feature, column in enumerate(schema.columns):
            if column.kind in TIME_KINDS:
                is_date = "date" in column.kind
                data[:, feature] = 1970 * is_date + data[:, feature] / (_YEAR if is_date else _HOUR)
        shown = _shown_cells(schema, X, data)

    def of_output(baseline: Any, values: Array, labels: Array | None) -> Any:
        return Explanation(
            values,
            base_values=np.repeat([baseline], len(values), axis=0),
            data=data,
            display_data=shown,
            feature_names=schema.feature_names,
            output_names=None if labels is None else list(map(str, labels)),
        )

    if isinstance(parts.contributions, list):
        return list(map(of_output, *parts, classes))
    return of_output(*parts, classes)


def _shown_cells(schema: Schema, X: Any, data: Array) -> Array:
    """Return (rows, features) data as objects, with levels and dates as the text they came in."""
    shown = data.astype(object)
    for feature, cells in enumerate(split_columns(as_fitted_table(X, schema.names))):
        if (kind := schema.columns[feature].kind) != "number":
            texts = np.where(cells.isna(), "missing", cells.astype(str))
            is_time = kind in TIME_KINDS
            shown[:, feature] = list(map(_Time, data[:, feature], texts)) if is_time else texts
    return shown


class _Time(float):
    """A number that prints as its date or time. As text, each would get a tick of its own."""

    text: str

    def __new__(cls, number: float, text: str = "") -> Self:
        time = super().__new__(cls, number)
        time.text = str(text)
        return time

    def __str__(self) -> str:
        return self.text
