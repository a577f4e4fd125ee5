"""A fitted model as plain values and arrays, and the checked way back.

Pickles and model files both hold a *state*: ``{"format": ..., "attributes": ..., "packed": ...}``.
The attributes are the estimator's public ones, and `packed` describes its model. No private class
is named, so those can change freely. ``docs/model-format.md`` has the details.
"""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from arraywood._cart.draws import RowSampler
from arraywood._cart.levels import Hiding
from arraywood._cart.node_values import ClassCounts, NodeValues
from arraywood._cart.quantiles import LEVELS, Calibration, KeptTargets
from arraywood._cart.trees import Trees
from arraywood._columns.calendar import DAY, PART_NAMES, Clock, DatePart
from arraywood._columns.schema import Schema
from arraywood._columns.spellings import DATE_ORDERS, Spelling
from arraywood._interop.formats import FORMAT_VERSION, State
from arraywood._interop.packing import pack_trees, unpack_trees
from arraywood._interop.stored import NOT_NEGATIVE, POSITIVE, SHARE, Stored, narrowed, require
from arraywood._interop.tree_view import preferred_sparse_type
from arraywood._models import Model
from arraywood._models.calibration import ClassCalibration, ForestCalibration, NumberCalibration
from arraywood._models.logistic import LogisticModel, Terms
from arraywood._models.trees import ForestModel, TreeModel, TreeSettings
from arraywood._utils.arrays import dense

MAX_ROWS = 2**31 - 1


def state_of(attributes: State, model: Model | None) -> State:
    """Return the state of an estimator with these public attributes and this model."""
    packed: State = {}
    if model is not None:
        columns = model.schema.encoded or ()
        packed["spellings"] = [each.spelling and each.spelling._asdict() for each in columns]
    if isinstance(model, LogisticModel):
        packed |= {
            "coef": dense(model.coef),
            "sparse": sparse.issparse(model.coef),
            "terms": model.terms and model.terms._asdict(),
            "term_means": model.term_means,
            "total_weight": model.total_weight,
            "term_deviations": model.term_deviations,
            "fills_missing": model.fills_missing,
        }
    if isinstance(model, TreeModel):
        packed |= {
            "criterion": model.trees.values.criterion,
            "best_first": model.best_first,
            "hidden_columns": model.hiding and model.hiding.columns,
            "repeats": model.repeats,
            "trees": pack_trees(model.trees),
            "date_parts": [
                {"column": column, "name": name, **clock._asdict()}
                for column, name, clock in model.schema.date_parts
            ],
        }
    if isinstance(model, ForestModel):
        sampler = model.sampler
        packed |= {
            "seeds": model.seeds,
            "features": model.features,
            "n_rows": sampler.n_rows,
            "n_draws": sampler.n_draws,
            "row_weight": sampler.weight,
            "groups": None if sampler.groups is None else narrowed(sampler.groups),
            "settings": [tuple(each) for each in model.settings] if model.settings else None,
            "calibration": model.calibration and _packed_calibration(model.calibration),
            "kept_targets": model.kept_targets and _packed_targets(model.kept_targets),
        }
    return {"format": FORMAT_VERSION, "attributes": attributes, "packed": packed}


def _packed_calibration(calibration: ForestCalibration) -> State:
    return {name: each for name, each in calibration._asdict().items() if name != "widths"}


def _packed_targets(kept: KeptTargets) -> State:
    calibration = kept.calibration and kept.calibration._asdict()
    rows = {"y": kept.y, "weight": kept.weight, "leaf": kept.leaf}
    return rows | {"calibration": calibration, "n_judged": kept.n_judged}


def model_of(state: State, kind: type[Model], *, has_classes: bool) -> Model:
    """Undo `state_of`, raising ValueError unless the parts of the model suit each other."""
    attributes, packed = state["attributes"], Stored(state["packed"])
    if kind is LogisticModel:
        return _logistic(attributes, packed)
    schema, classes = _schema(attributes, packed), None
    if has_classes:
        labels = attributes["classes_"]
        classes = list(map(np.asarray, [labels] if attributes["n_outputs_"] == 1 else labels))
    tree = _trees(schema, classes, packed)
    return tree if kind is TreeModel else _forest(tree, packed)


def _schema(attributes: State, packed: Stored) -> Schema:
    spellings = [None if each is None else Spelling(**each) for each in packed["spellings"]]
    for each in filter(None, spellings):
        is_known = each.decimal in (".", ",", "") and each.date_order in (*DATE_ORDERS, "")
        is_known &= isinstance(each.markers, tuple) and each.first_year in (
            None,
            *range(1901, 2000),
        )
        is_text = is_known and all(isinstance(text, str) for text in (each.unit, *each.markers))
        require(is_text, "a column's spelling is unknown")
    schema = Schema.of_attributes(attributes, spellings)
    require(len(schema.encoded or ()) in (0, schema.n_columns), "the columns do not add up")
    parts = (_date_part(Stored(each), schema) for each in packed["date_parts"] or ())
    return replace(schema, date_parts=tuple(parts))


def _date_part(stored: Stored, schema: Schema) -> DatePart:
    column, name = stored["column"], stored["name"]
    is_date = schema.encoded and column >= 0 and "date" in schema.encoded[column].kind
    require(is_date and name in PART_NAMES, "a part of a date is impossible")
    changes = stored.array("changes", "f", (None,))
    require((np.diff(changes) > 0).all(), "a clock's changes are not in order")
    offsets = stored.array("offsets", "f", (len(changes) + 1,), (-DAY, DAY))
    return DatePart(int(column), name, Clock(changes, offsets))


def _logistic(attributes: State, packed: Stored) -> LogisticModel:
    coef = packed["coef"]
    schema = _schema({"n_features_in_": coef.shape[1]} | attributes, packed)
    coef = preferred_sparse_type(sparse.csr_array(coef)) if packed["sparse"] else coef
    terms = _terms(packed.part("terms"), schema)
    shape = (len(terms.feature) if terms else schema.n_columns,)
    means = packed.optional("term_means", "f", shape, None)
    needs_means = packed["fills_missing"] or packed["term_deviations"] is not None
    require(means is not None or not needs_means, "term_means is absent")
    return replace(
        LogisticModel.of_attributes(attributes | {"coef_": coef}),
        schema=schema,
        terms=terms,
        term_means=means,
        total_weight=None if packed["total_weight"] is None else float(packed["total_weight"]),
        term_deviations=packed.optional("term_deviations", "f", shape, None),
        fills_missing=bool(packed["fills_missing"]),
    )


def _terms(stored: Stored, schema: Schema) -> Terms | None:
    if not stored:
        require(schema.has_kind("levels") is None, "the levels have no terms")
        return None
    sizes = stored.array("sizes", "i", (schema.n_columns,), NOT_NEGATIVE)
    has_reference = stored.array("has_reference", "b", sizes.shape)
    had_missing = stored.array("had_missing", "b", sizes.shape)
    suits_levels = np.isin(sizes + has_reference - schema.n_levels, (0, 1)) & ~had_missing
    suits = np.where(schema.n_levels >= 0, suits_levels, (sizes == 1) & ~has_reference)
    require(suits.all(), "the terms do not suit their columns")
    if_unseen = stored.optional("if_unseen", "f", (sizes.sum() + had_missing.sum(),))
    return Terms(sizes, has_reference, had_missing, if_unseen)


def _trees(schema: Schema, classes: list[Any] | None, packed: Stored) -> TreeModel:
    n_levels = schema.n_levels[schema.column_of_feature] if schema.date_parts else schema.n_levels
    n_classes = None if classes is None else tuple(map(len, classes))
    hidden = packed.optional("hidden_columns", "b", n_levels.shape)
    repeats = packed.optional("repeats", "i", (None,), (0, MAX_ROWS))
    require(repeats is None or 0 < repeats.sum() <= MAX_ROWS, "the repeats are impossible")
    return TreeModel(
        schema,
        trees=unpack_trees(packed.part("trees"), packed["criterion"], n_classes, n_levels),
        classes=classes,
        best_first=bool(packed["best_first"]),
        hiding=None if hidden is None else Hiding(hidden),
        repeats=repeats,
    )


def _forest(model: TreeModel, packed: Stored) -> ForestModel:
    trees, sampler, features = model.trees, _sampler(packed), packed["features"]
    require(model.repeats is None or model.repeats.sum() == sampler.n_rows, "repeats do not add up")
    for name in "features", "settings":
        require(packed[name] is None or len(packed[name]) == trees.n_trees, f"{name} do not add up")
    for drawn in features or ():
        Stored(features=drawn).array("features", "i", (None,), (0, model.schema.n_columns - 1))
    return ForestModel(
        model.schema,
        trees=trees,
        classes=model.classes,
        best_first=model.best_first,
        hiding=model.hiding,
        repeats=model.repeats,
        calibration=_calibration(packed.part("calibration"), trees.values),
        seeds=packed.array("seeds", "i", (trees.n_trees,), (0, 2**32 - 1)),
        sampler=sampler,
        features=features and list(features),
        kept_targets=_kept_targets(packed.part("kept_targets"), trees),
        settings=packed["settings"] and [_settings(*each) for each in packed["settings"]],
    )


def _sampler(packed: Stored) -> RowSampler:
    n_rows, n_draws = packed["n_rows"], packed["n_draws"]
    for count in n_rows, n_rows if n_draws is None else n_draws:
        require(isinstance(count, Integral) and 0 < int(count) <= MAX_ROWS, "bad counts of rows")
    weight = packed.optional("row_weight", "f", (n_rows,), NOT_NEGATIVE)
    require(weight is None or weight.any(), "no row has any weight")
    groups = packed.optional("groups", "u", (n_rows,), (0, n_rows - 1))
    return RowSampler(n_rows, n_draws, weight, None if groups is None else groups.astype(np.intp))


def _settings(splitter: Any, max_features: Any, least_rows: Any) -> TreeSettings:
    sizes = [least_rows] if max_features in (None, "sqrt", "log2") else [least_rows, max_features]
    are_sizes = all(isinstance(each, Real) and 0 < float(each) < np.inf for each in sizes)
    require(splitter in ("best", "random") and are_sizes, "a tree's settings are impossible")
    return TreeSettings(splitter, max_features, least_rows)


def _calibration(stored: Stored, values: NodeValues) -> ForestCalibration | None:
    if not stored:
        return None
    shape = (sum(values.widths),)
    if isinstance(values, ClassCounts):
        power, floor = (stored.array(n, "f", shape, (POSITIVE[0], 100)) for n in ("power", "floor"))
        offset = stored.array("offset", "f", shape, (-100, 100))
        return ClassCalibration(values.widths, power, floor, offset)
    line = NumberCalibration(*(stored.array(n, "f", shape) for n in NumberCalibration._fields))
    require(((line.slope > 0) & (line.lowest <= line.highest)).all(), "bad calibration")
    return line


def _kept_targets(stored: Stored, trees: Trees) -> KeptTargets | None:
    if not stored:
        return None
    y = stored.array("y", "f", (len(trees.values.widths), None))
    weight = stored.array("weight", "f", y.shape[1:], POSITIVE)
    leaf = stored.array("leaf", "u", (trees.n_trees, len(weight)))
    require(y.size and (leaf.max(axis=1) < np.diff(trees.offsets)).all(), "a target has no leaf")
    calibration, shape = None, (len(y), len(LEVELS))
    if part := stored.part("calibration"):
        levels, shifts = part.array("levels", "f", shape, SHARE), part.array("shifts", "f", shape)
        calibration = Calibration(levels, shifts)
        require((np.diff(calibration) >= 0).all(), "the calibrated quantiles cross")
    require(isinstance(stored["n_judged"], int | None), "n_judged is no number")
    return KeptTargets(y, weight, leaf, trees.offsets, calibration, stored["n_judged"])
