"""The versions of a stored state, and what turns an earlier one into today's.

A format that only added an optional part needs no step here, since an absent part reads as None.
"""

from typing import Any, TypeAlias

import numpy as np

#: The version of the state that this release stores.
FORMAT_VERSION = 4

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


def migrated(state: State) -> State:
    """Return a state in the current format."""
    check_format_version(state.get("format"))
    attributes, packed = dict(state["attributes"]), dict(state["packed"])
    if state["format"] < 4 and attributes.get("C") == 1 and "solver" in attributes:
        # It may have been the default, which a state now leaves out.
        del attributes["C"]
    if packed:
        for step in (_from_1, _from_2, _from_3)[state["format"] - 1 :]:
            step(attributes, packed)
    return {"format": FORMAT_VERSION, "attributes": attributes, "packed": packed}


def _from_1(attributes: State, packed: State) -> None:
    """Format 1's trees had only numbers and unordered levels, and pooled no rare levels."""
    if "trees" not in packed:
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


def _from_2(attributes: State, packed: State) -> None:
    """Format 2 kept no spellings, and so matched levels exactly."""
    packed["spellings"] = []


def _from_3(attributes: State, packed: State) -> None:
    """Format 3 read text in ways of its own, and chose a penalty by accuracy."""
    packed["spellings"] = list(map(_spelling_from_3, packed["spellings"]))
    if "coef" in packed and attributes.get("scoring") == "warn":
        attributes["scoring"] = None
    if packed.get("terms") is not None:
        _terms_from_3(attributes, packed)


def _spelling_from_3(stored: State | None) -> State | None:
    """It had one century for all short years, took "MW" for "mW", and "$ -" for a missing cell."""
    if stored is None or stored["unit"] == "#":
        return stored and stored | {"first_year": 1940}
    markers = (*stored["markers"], stored["unit"].replace("#", "-"))
    return stored | {"ignores_case": True, "markers": markers}


def _terms_from_3(attributes: State, packed: State) -> None:
    """It put a term for missing numbers right after its column, and not after all columns."""
    terms = packed["terms"]
    sizes = terms["sizes"]
    is_number = [each is None for each in attributes["categories_"] or [None] * len(sizes)]
    had_missing = is_number & (sizes == 2)
    moved = sizes.cumsum()[had_missing] - 1
    order = np.append(np.delete(np.arange(packed["coef"].shape[1]), moved), moved)

    def reordered(array: Any) -> Any:
        if array is None:
            return None
        if isinstance(array, dict):
            return {label: reordered(each) for label, each in array.items()}
        # In a path, an intercept follows the terms.
        return np.concatenate([array[..., order], array[..., len(order) :]], axis=-1)

    for name in "coef", "term_means", "term_deviations":
        packed[name] = reordered(packed.get(name))
    added = {"sizes": sizes - had_missing, "had_missing": had_missing}
    packed["terms"] = terms | added | {"if_unseen": reordered(terms.get("if_unseen"))}
    if "coefs_paths_" in attributes:
        attributes["coefs_paths_"] = reordered(attributes["coefs_paths_"])
