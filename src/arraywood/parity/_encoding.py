"""Putting a table of text, categories and dates into the numbers that both sides can take."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from arraywood._arrays import Array
from arraywood._inputs.features import prediction_matrix
from arraywood._names import feature_names
from arraywood.linear_model import LogisticRegression
from arraywood.linear_model._terms import prediction_terms


def encoder_of(model: Any) -> FunctionTransformer:
    """Return the step that gives what a fitted model works on: its terms, or codes and seconds."""
    return FunctionTransformer(partial(_encoded, model))


def _encoded(model: Any, X: Any) -> Any:
    if isinstance(model, LogisticRegression):
        return prediction_terms(model, X)
    codes = prediction_matrix(model, X)
    return codes if sparse.issparse(codes) else pd.DataFrame(codes, columns=feature_names(model))


def level_columns(model: Any) -> Array | None:
    """Flag the (features,) columns that are still unordered levels once encoded, if any are."""
    kinds = [] if isinstance(model, LogisticRegression) else model.feature_kinds_ or []
    return np.array(kinds) == "levels" if "levels" in kinds else None
