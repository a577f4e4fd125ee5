"""A fitted model as plain values and arrays, in any format that a release has stored.

Pickles and model files both hold a *state*: ``{"format": ..., "attributes": ..., "packed": ...}``.
The attributes are the estimator's public ones, and `packed` describes its model. No private class
is named, so those can change freely. ``docs/model-format.md`` has the details.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

import arraywood
from arraywood._cart.criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from arraywood._cart.draws import RowSampler
from arraywood._cart.levels import Hiding
from arraywood._columns.schema import Schema
from arraywood._columns.spellings import DATE_ORDERS, Spelling
from arraywood._interop.packing import (
    narrowed,
    pack_calibration,
    pack_date_part,
    pack_kept_targets,
    pack_trees,
    require,
    stored_array,
    unpack_calibration,
    unpack_date_part,
    unpack_kept_targets,
    unpack_settings,
    unpack_trees,
)
from arraywood._interop.tree_view import preferred_sparse_type
from arraywood._models import Model
from arraywood._models.logistic import LogisticModel, Terms
from arraywood._models.trees import ForestModel, TreeModel
from arraywood._utils.arrays import dense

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


def state_of(attributes: State, model: Model | None) -> State:
    """Return the state of an estimator with these public attributes and this model."""
    packed: State = {}
    if isinstance(model, LogisticModel):
        packed = {
            "coef": dense(model.coef),
            "sparse": sparse.issparse(model.coef),
            "terms": model.terms and model.terms._asdict(),
            "term_means": model.term_means,
            "total_weight": model.total_weight,
            "term_deviations": model.term_deviations,
            "fills_missing": model.fills_missing,
        }
    if isinstance(model, TreeModel):
        packed = {
            "criterion": model.trees.values.criterion,
            "best_first": model.best_first,
            "hidden_columns": model.hiding and model.hiding.columns,
            "repeats": model.repeats,
            "trees": pack_trees(model.trees),
            "date_parts": list(map(pack_date_part, model.schema.date_parts)),
        }
    if isinstance(model, ForestModel):
        packed |= {"seeds": model.seeds, "features": model.features}
        sampler = model.sampler
        packed |= {
            "n_rows": sampler.n_rows,
            "n_draws": sampler.n_draws,
            "row_weight": sampler.weight,
            "groups": None if sampler.groups is None else narrowed(sampler.groups),
            "settings": None if model.settings is None else list(map(tuple, model.settings)),
            "calibration": model.calibration and pack_calibration(model.calibration),
        }
        if model.classes is None:
            packed["kept_targets"] = model.kept_targets and pack_kept_targets(model.kept_targets)
    if model is not None:
        columns = model.schema.encoded or ()
        packed["spellings"] = [each.spelling and each.spelling._asdict() for each in columns]
    return {"format": FORMAT_VERSION, "attributes": attributes, "packed": packed}


def unpacked(kind: type[Model], attributes: State, packed: State) -> State:
    """Undo `state_of`: return the model as ``_model``, with any attribute that was packed in it."""
    if kind is not LogisticModel:
        return {"_model": _unpacked_trees(kind, attributes, packed)}
    coef = packed["coef"]
    coef = preferred_sparse_type(sparse.csr_array(coef)) if packed["sparse"] else coef
    model = replace(
        LogisticModel.of_attributes(attributes | {"coef_": coef}),
        schema=_unpacked_schema({"n_features_in_": coef.shape[1]} | attributes, packed),
        terms=packed["terms"] and Terms(**packed["terms"]),
        term_means=packed["term_means"],
        total_weight=packed["total_weight"],
        term_deviations=packed["term_deviations"],
        fills_missing=packed["fills_missing"],
    )
    return {"_model": model, "coef_": coef}


def _unpacked_schema(attributes: State, packed: State) -> Schema:
    spellings = [None if each is None else Spelling(**each) for each in packed["spellings"]]
    for each in filter(None, spellings):
        is_known = each.decimal in (".", ",", "") and each.date_order in (*DATE_ORDERS, "")
        is_known &= isinstance(each.markers, tuple)
        is_text = is_known and all(isinstance(text, str) for text in (each.unit, *each.markers))
        require(is_text, "a column's spelling is unknown")
    require(len(spellings) in (0, attributes["n_features_in_"]), "the spellings do not add up")
    return Schema.of_attributes(attributes, spellings)


def _unpacked_trees(kind: type[Model], attributes: State, packed: State) -> TreeModel:
    schema, n_outputs = _unpacked_schema(attributes, packed), attributes["n_outputs_"]
    require(isinstance(packed["date_parts"], list), "the parts of their dates are unknown")
    date_parts = tuple(unpack_date_part(each, schema) for each in packed["date_parts"])
    schema = replace(schema, date_parts=date_parts)
    n_levels = schema.n_levels[schema.column_of_feature] if date_parts else schema.n_levels
    classes = attributes.get("classes_") if "n_classes_" in attributes else None
    classes = [classes] if classes is not None and n_outputs == 1 else classes
    criteria = NUMBER_CRITERIA if classes is None else CLASS_CRITERIA
    require(packed["criterion"] in criteria, "their criterion is unknown")
    require(isinstance(packed["best_first"], bool), "their order is unknown")
    if classes is None:
        stored_array(packed["trees"], "value", "f", (n_outputs, None))
    widths = (1,) * n_outputs if classes is None else tuple(map(len, classes))
    trees = unpack_trees(packed["trees"], packed["criterion"], widths, n_levels)
    parts = {"trees": trees, "classes": classes, "best_first": packed["best_first"]}
    if packed["hidden_columns"] is not None:
        parts["hiding"] = Hiding(stored_array(packed, "hidden_columns", "b", n_levels.shape))
    if packed["repeats"] is not None:
        repeats = parts["repeats"] = stored_array(packed, "repeats", "i", (None,))
        is_possible = len(repeats) and repeats.min() >= 0 and repeats.sum(dtype=float) < 2**31
        require(is_possible, "their repeats are impossible")
    if kind is TreeModel:
        return TreeModel(schema, **parts)
    kept = packed["kept_targets"] if classes is None else None
    groups = None
    if packed["groups"] is not None:
        groups = stored_array(packed, "groups", "u", (packed["n_rows"],)).astype(np.intp)
        require(len(groups) and 0 <= groups.min() <= groups.max() < len(groups), "bad groups")
    if packed["settings"] is not None:
        parts["settings"] = unpack_settings(packed["settings"], trees.n_trees)
    if packed["calibration"] is not None:
        parts["calibration"] = unpack_calibration(packed["calibration"], trees.values)
    return ForestModel(
        schema,
        **parts,
        seeds=packed["seeds"],
        sampler=RowSampler(packed["n_rows"], packed["n_draws"], packed["row_weight"], groups),
        features=packed["features"],
        kept_targets=None if kept is None else unpack_kept_targets(kept, trees),
    )


def migrated(state: State, kind: Any) -> State:
    """Return a state in the current format. A parameter that it lacks gets its default."""
    check_format_version(state.get("format"))
    attributes, packed = dict(state["attributes"]), dict(state["packed"])
    family = "logistic" if kind._model_class is LogisticModel else "trees"
    for version in range(state["format"], FORMAT_VERSION):
        _STEPS[version][family](attributes, packed)
    defaults = {each.name: each.default for each in fields(kind)}
    return {"format": FORMAT_VERSION, "attributes": defaults | attributes, "packed": packed}


def _trees_from_1(attributes: State, packed: State) -> None:
    """Format 1 had only numbers and unordered levels, and pooled no rare levels."""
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
    if packed:
        attributes |= dict.fromkeys(["categories_", "feature_kinds_", "is_categorical_"])
        packed |= dict.fromkeys(["terms", "term_means", "total_weight"])


def _trees_from_2(attributes: State, packed: State) -> None:
    """Format 2 hid no levels, repeated no rows, and did not calibrate its quantiles."""
    if packed:
        packed |= {"hidden_columns": None, "repeats": None, "spellings": []}
    if packed.get("kept_targets") is not None:
        packed["kept_targets"] = packed["kept_targets"] | {"calibration": None}


def _logistic_from_2(attributes: State, packed: State) -> None:
    """Format 2 gave an unseen level no terms, and refused missing numbers."""
    if packed:
        packed |= {"spellings": [], "term_deviations": None, "fills_missing": False}
    if packed.get("terms") is not None:
        packed["terms"] = packed["terms"] | {"if_unseen": None}


def _spellings_from_3(attributes: State, packed: State) -> None:
    """Format 3 took "MW" for "mW", and a spreadsheet's "$ -" for a missing cell."""
    packed |= {"spellings": list(map(_spelling_from_3, packed["spellings"]))} if packed else {}


def _trees_from_3(attributes: State, packed: State) -> None:
    """Format 3 had no groups, parts of dates or tuned forests, nor counted a calibration's rows."""
    _spellings_from_3(attributes, packed)
    if packed:
        packed |= {"groups": None, "date_parts": [], "settings": None, "calibration": None}
    if packed.get("kept_targets") is not None:
        packed["kept_targets"] = packed["kept_targets"] | {"n_judged": None}


def _spelling_from_3(stored: State | None) -> State | None:
    if stored is None or stored["unit"] == "#":
        return stored
    markers = (*stored["markers"], stored["unit"].replace("#", "-"))
    return stored | {"ignores_case": True, "markers": markers}


def _logistic_from_3(attributes: State, packed: State) -> None:
    """Format 3 chose a penalty by accuracy, and put a term for missing numbers after its column."""
    _spellings_from_3(attributes, packed)
    if attributes.get("C") == 1:
        # It may have been the default, which a state now leaves out.
        del attributes["C"]
    if packed and attributes.get("scoring") == "warn":
        attributes["scoring"] = None
    if (terms := packed.get("terms")) is None:
        return
    sizes = terms["sizes"]
    is_number = [each is None for each in attributes["categories_"] or [None] * len(sizes)]
    had_missing = is_number & (sizes == 2)
    moved = sizes.cumsum()[had_missing] - 1
    order = np.append(np.delete(np.arange(packed["coef"].shape[1]), moved), moved)

    def reordered(array: Any) -> Any:
        if isinstance(array, dict):
            return {label: reordered(each) for label, each in array.items()}
        # In a path, an intercept follows the terms.
        return (
            None
            if array is None
            else np.concatenate([array[..., order], array[..., len(order) :]], axis=-1)
        )

    packed |= {name: reordered(packed[name]) for name in ("coef", "term_means", "term_deviations")}
    added = {"sizes": sizes - had_missing, "had_missing": had_missing}
    packed["terms"] = terms | added | {"if_unseen": reordered(terms["if_unseen"])}
    if "coefs_paths_" in attributes:
        attributes["coefs_paths_"] = reordered(attributes["coefs_paths_"])


#: For each old format and family, what changes a state in place into one of the next format.
_STEPS: dict[int, dict[str, Callable[[State, State], None]]] = {
    1: {"trees": _trees_from_1, "logistic": _logistic_from_1},
    2: {"trees": _trees_from_2, "logistic": _logistic_from_2},
    3: {"trees": _trees_from_3, "logistic": _logistic_from_3},
}


def estimator_class(name: str) -> Any:
    """Return our public estimator of this name, or None."""
    kind = getattr(arraywood, name) if name in arraywood.__all__ else None
    return kind if isinstance(kind, type) else None
