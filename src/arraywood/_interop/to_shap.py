"""Contributions as shap's ``Explanation``, which its plots take."""

from typing import Any

import numpy as np

from arraywood._cart.trees import RARE
from arraywood._columns.schema import Schema
from arraywood._columns.tables import as_fitted_table, split_columns
from arraywood._models import Contributions
from arraywood._utils.arrays import Array, Matrix, dense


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
    shown = None if schema.has_only_numbers else _shown_cells(schema, X, data)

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
        if schema.columns[feature].kind != "number":
            shown[:, feature] = np.where(cells.isna(), "missing", cells.astype(str))
    return shown
