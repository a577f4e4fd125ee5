"""Names of columns and classes, as they are shown to people."""

import re
from typing import Any

# Control characters, line separators, and the overrides of text direction.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def feature_names(estimator: Any) -> list[str]:
    """Return the column names of a fitted estimator, or x0, x1, ... if it has none."""
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    return [f"x{index}" for index in range(estimator.n_features_in_)]


def printable(value: Any) -> str:
    """Return `value` as text that can neither start a new line nor command a terminal."""
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))
