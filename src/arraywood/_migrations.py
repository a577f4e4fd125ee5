"""Bringing what an earlier release stored up to date. Files and pickles both come through here.

A state is ``{"format": ..., "attributes": ..., "packed": ...}``; see ``docs/model-format.md``.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

#: The version of the state that this release stores.
FORMAT_VERSION = 3

State: TypeAlias = dict[str, Any]


def check_format_version(version: Any) -> None:
    """Refuse a stored state that this release cannot read."""
    if type(version) is not int or version < 1:
        raise ValueError(f"This is not an arraywood model: its format is {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model has format {version}, which is newer than format {FORMAT_VERSION}, the "
            "latest that this arraywood reads. Upgrade arraywood."
        )


def migrated(state: State, family: str) -> State:
    """Return a state in the current format. `family` is "trees" or "logistic"."""
    check_format_version(state.get("format"))
    attributes, packed = dict(state["attributes"]), dict(state["packed"])
    for version in range(state["format"], FORMAT_VERSION):
        if step := _STEPS[version].get(family):
            step(attributes, packed)
    return {"format": FORMAT_VERSION, "attributes": attributes, "packed": packed}


def _trees_from_1(attributes: State, packed: State) -> None:
    """Format 1 had only numbers and unordered levels, and pooled no rare levels."""
    # `categorical_split` bears only on the next fit, which should get the safe default.
    attributes |= {"categorical_split": "guarded", "handle_unknown": "ignore"}
    if not packed:
        return
    if packed["criterion"] == "log_loss":
        packed["criterion"] = "entropy"
    categories = attributes["categories_"]
    attributes["feature_kinds_"] = categories and [
        "number" if levels is None else "levels" for levels in categories
    ]
    no_sets = np.zeros(len(packed["trees"]["set_sizes"]), dtype=bool)
    added = {"saw_rare": no_sets, "rare_left": no_sets, "chance": no_sets.astype(np.float32)}
    packed["trees"] = packed["trees"] | added


def _logistic_from_1(attributes: State, packed: State) -> None:
    """Format 1 had only numbers, and kept nothing about the training rows."""
    attributes |= {"alpha": 1.0, "categorical_features": "from_dtype", "handle_unknown": "ignore"}
    if packed:
        attributes |= dict.fromkeys(["categories_", "feature_kinds_", "is_categorical_"])
        packed |= dict.fromkeys(["terms", "term_means", "total_weight"])


def _trees_from_2(attributes: State, packed: State) -> None:
    """Format 2 hid no levels, repeated no rows, and did not calibrate its quantiles."""
    if packed:
        packed |= {"hidden_columns": None, "repeats": None}
    if packed.get("kept_targets") is not None:
        packed["kept_targets"] = packed["kept_targets"] | {"calibration": None}


def _logistic_from_2(attributes: State, packed: State) -> None:
    """Format 2 gave an unseen level no terms, with or without a penalty."""
    if packed.get("terms") is not None:
        packed["terms"] = packed["terms"] | {"if_unseen": None}


#: For each old format and family, what changes a state in place into one of the next format.
_STEPS: dict[int, dict[str, Callable[[State, State], None]]] = {
    1: {"trees": _trees_from_1, "logistic": _logistic_from_1},
    2: {"trees": _trees_from_2, "logistic": _logistic_from_2},
}
