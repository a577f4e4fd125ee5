"""Saving and loading estimators, and checking that a file holds a whole one."""

import io
import os
import zlib
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from arraywood._cart.trees import MAX_LEVELS
from arraywood._columns.parsing import CATEGORICAL_KINDS, KINDS
from arraywood._interop import container
from arraywood._interop.container import UnstorableError, from_json, to_json
from arraywood._interop.sklearn_private import validate_parameters
from arraywood._interop.state import FORMAT_VERSION, estimator_class, migrated
from arraywood._interop.to_sklearn import is_tuned_forest
from arraywood._models.cv_results import CV_RESULTS, CvResults
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import named_as_dict
from arraywood._models.trees import ForestModel, TreeSettings
from arraywood._utils.arrays import Array
from arraywood._utils.output import write_atomically

MAX_FEATURES = 1 << 28
MAX_ROWS = (1 << 31) - 1
_SIGNS_OF_DAMAGE = (
    *(ArithmeticError, AttributeError, LookupError, RecursionError),
    *(TypeError, ValueError, zlib.error),
)


def save(model: Any, path: str | os.PathLike[str] | BinaryIO) -> None:
    """Write a fitted model to a file that holds no code and opens in every later release.

    An existing file is replaced only once the new one is complete, and a read-only one never.
    Plain attributes of your own, such as ``model.threshold = 0.3``, are stored too. Callbacks and
    metadata requests, which concern fitting, are not.

    Parameters
    ----------
    model : estimator
        Any of arraywood's.
    path : str, path-like or open binary file

    Raises
    ------
    TypeError, ValueError
        For another kind of model, or a value that cannot be stored, such as a callable.
    """
    if type(model) is not estimator_class(type(model).__name__):
        raise UnstorableError(
            f"save takes one of arraywood's estimators first, and then the path, but got "
            f"{type(model).__module__}.{type(model).__name__}. Pickle a pipeline or a subclass."
        )
    check_is_fitted(model)
    validate_parameters(model)
    state = model.__getstate__()
    attributes = {name: each for name, each in state["attributes"].items() if name[0] != "_"}
    if "penalty_factor" in attributes:
        attributes["penalty_factor"] = named_as_dict(attributes["penalty_factor"])
    arrays: list[Array] = []
    stored: dict[str, Any] = {}
    for name, value in attributes.items():
        try:
            stored[name] = to_json(value, arrays)
        except UnstorableError as error:
            raise UnstorableError(f"Cannot save {name}: it holds {error}.") from None
    packed = to_json(state["packed"], arrays)
    content = {"class": type(model).__name__, "attributes": stored, "packed": packed}
    try:
        _restored(FORMAT_VERSION, content, arrays)
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(
            f"Cannot save this model, since it would not load: {_why(error)}"
        ) from None
    pieces = container.encode(content, arrays)
    if isinstance(path, str | os.PathLike):
        write_atomically(path, pieces)
    else:
        _binary(path).write(b"".join(pieces))


def load(path: str | os.PathLike[str] | BinaryIO) -> Any:
    """Read a model that `save` wrote, checking all of it first.

    Parameters
    ----------
    path : str, path-like or open binary file

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is truncated, altered, not a model file, too large, or of a newer format.
    """
    if isinstance(path, str | os.PathLike):
        with open(path, "rb") as file:
            version, header, blobs = container.read_checked(file)
    else:
        version, header, blobs = container.read_checked(_binary(path))
    try:
        return _restored(version, *container.decode(header, blobs))
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(f"The model file is altered or invalid: {_why(error)}") from error


def _restored(version: int, content: dict[str, Any], arrays: list[Array]) -> Any:
    """Return the estimator that a file's header and arrays describe, after checking all of it."""
    if (kind := estimator_class(content["class"])) is None:
        raise KeyError(content["class"])
    attributes = {name: from_json(each, arrays) for name, each in content["attributes"].items()}
    packed = from_json(content["packed"], arrays)
    state = migrated({"format": version, "attributes": attributes, "packed": packed}, kind)
    _check_state(kind, state["attributes"], state["packed"])
    model = kind()
    model.__setstate__(state)
    validate_parameters(model)
    return model


def _why(error: BaseException) -> str:
    return f"{error} is absent or unknown" if isinstance(error, KeyError) else str(error)


def _binary(file: Any) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise TypeError(
            f"Expected a path or a file opened in binary mode, not {type(file).__name__}."
        )
    return file


def _fitted_attributes(kind: Any) -> tuple[set[str], set[str]]:
    """Return the fitted attributes that an estimator always has, and those that it may have."""
    always = {"n_features_in_", "categories_", "is_categorical_", "feature_kinds_"}
    sometimes = {"feature_names_in_"}
    if kind._model_class is LogisticModel:
        always |= {"classes_", "intercept_", "n_iter_", "separable_", "solver_"}
        if hasattr(kind, "cv"):
            always |= set(CV_RESULTS)
        return always, sometimes | {"loss_curve_"}
    always |= {"n_outputs_"}
    if has_classes := issubclass(kind, ClassifierMixin):
        always |= {"classes_", "n_classes_"}
    if kind._model_class is not ForestModel:
        return always | {"max_features_"}, sometimes
    if is_tuned_forest(kind):
        always |= {"cv_results_"}
    return always, sometimes | {
        "oob_score_",
        "oob_decision_function_" if has_classes else "oob_prediction_",
    }


def _check_state(kind: Any, attributes: dict[str, Any], packed: dict[str, Any]) -> None:
    """Raise ValueError unless this is the state of a fitted estimator of class `kind`."""
    always, sometimes = _fitted_attributes(kind)
    required = always | set(kind().get_params())
    if absent := required - set(attributes):
        raise ValueError(f"the attributes {sorted(absent)} are absent")
    # Any others are the user's own, and must not stand in for what the class defines.
    own = set(attributes) - required - sometimes
    if taken := [
        name for name in own if name.startswith("_") or name == "coef_" or hasattr(kind, name)
    ]:
        raise ValueError(f"the attributes {sorted(taken)} have names that the model itself uses")
    n_features = attributes["n_features_in_"]
    _require(_is_count(n_features, MAX_FEATURES), "n_features_in_")
    if "feature_names_in_" in attributes:
        names = attributes["feature_names_in_"]
        is_valid = _is_array(names, "O", (n_features,)) and all(isinstance(n, str) for n in names)
        _require(is_valid, "feature_names_in_")
    _check_columns(attributes)
    if kind._model_class is LogisticModel:
        _check_logistic(attributes, packed)
        return
    _require(_is_count(attributes["n_outputs_"], MAX_FEATURES), "n_outputs_")
    if "classes_" in always:
        _check_classes(attributes)
    if kind._model_class is ForestModel:
        _check_forest(packed, n_features)
        is_tuned = is_tuned_forest(kind)
        _require((packed["settings"] is not None) == is_tuned, "settings")
        _require(is_tuned or packed["calibration"] is None, "calibration")
        _require(not is_tuned or _is_table(attributes["cv_results_"]), "cv_results_")


def _require(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"{name} has an impossible type, shape or value")


def _is_count(value: Any, limit: int) -> bool:
    return type(value) is int and 1 <= value <= limit


def _is_array(value: Any, kinds: str, shape: tuple[int, ...]) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.shape == shape


def _is_table(columns: Any) -> bool:
    """Whether a value is a tuned forest's ``cv_results_``."""
    kinds = dict.fromkeys(TreeSettings._fields, "O") | {"error": "f", "n_trees": "i"}
    return isinstance(columns, dict) and all(
        _is_array(columns[name], kind, np.shape(columns["error"])) for name, kind in kinds.items()
    )


def _is_distinct(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.shape == (len(set(values.tolist())),)


def _check_logistic(attributes: dict[str, Any], packed: dict[str, Any]) -> None:
    classes = attributes["classes_"]
    _require(_is_distinct(classes) and len(classes) >= 2, "classes_")
    n_scores = 1 if len(classes) == 2 else len(classes)
    n_terms = _checked_term_count(attributes, packed["terms"], packed["fills_missing"])
    means, total = packed["term_means"], packed["total_weight"]
    _require(means is None or _is_array(means, "f", (n_terms,)), "term_means")
    _require(total is None or type(total) is float, "total_weight")
    for name, value, shape in (
        ("coef_", packed["coef"], (n_scores, n_terms)),
        ("intercept_", attributes["intercept_"], (n_scores,)),
    ):
        _require(_is_array(value, "f", shape) and np.isfinite(value).all(), name)
    if "coefs_paths_" in attributes:
        _check_cv_results(attributes, n_scores, n_terms)
    else:
        _require(_is_array(attributes["n_iter_"], "i", (1,)), "n_iter_")
    fills_missing = packed["fills_missing"]
    _require(
        fills_missing is False or (fills_missing is True and means is not None), "fills_missing"
    )
    _require(type(packed["sparse"]) is type(attributes["separable_"]) is bool, "a flag")
    if (deviations := packed["term_deviations"]) is not None:
        _require(means is not None and _is_array(deviations, "f", (n_terms,)), "term_deviations")


def _check_cv_results(attributes: dict[str, Any], n_scores: int, n_terms: int) -> None:
    results = CvResults.of_attributes(attributes)
    shape = len(results.scores), len(attributes["l1_ratios_"]), len(attributes["alphas_"])
    _require(_is_array(results.scores, "f", shape), "scores_")
    _require(_is_array(results.n_iter, "i", shape), "n_iter_")
    widths = n_terms, n_terms + 1
    is_valid = any(_is_array(results.coefs, "f", (*shape, n_scores, each)) for each in widths)
    _require(is_valid, "coefs_paths_")
    _require(results.alpha >= 0 and 0 <= results.l1_ratio <= 1, "the chosen penalty")


def _checked_term_count(attributes: dict[str, Any], terms: Any, fills_missing: Any) -> int:
    n_features, categories = attributes["n_features_in_"], attributes["categories_"]
    _require(terms is not None or categories is None, "terms")
    if terms is None:
        return int(n_features)
    sizes, has_reference, had_missing = terms["sizes"], terms["has_reference"], terms["had_missing"]
    _require(_is_array(sizes, "i", (n_features,)), "terms")
    _require(
        all(_is_array(each, "b", (n_features,)) for each in (has_reference, had_missing)), "terms"
    )
    for levels, size, first, is_filled in zip(
        categories or [None] * n_features, sizes, has_reference, had_missing, strict=True
    ):
        if levels is None:
            is_valid = size == 1 and not first and (fills_missing or not is_filled)
        else:
            is_valid = size + first - len(levels) in (0, 1) and not is_filled
        _require(is_valid and size >= 0, "terms")
    if_unseen, shape = terms["if_unseen"], (int(sizes.sum() + had_missing.sum()),)
    is_valid = if_unseen is None or (
        _is_array(if_unseen, "f", shape) and np.isfinite(if_unseen).all()
    )
    _require(is_valid, "terms")
    return shape[0]


def _check_classes(attributes: dict[str, Any]) -> None:
    n_outputs, classes = attributes["n_outputs_"], attributes["classes_"]
    classes = [classes] if n_outputs == 1 else classes
    is_valid = isinstance(classes, list) and len(classes) == n_outputs
    _require(is_valid and all(_is_distinct(each) and len(each) for each in classes), "classes_")
    _require(np.ravel(attributes["n_classes_"]).tolist() == list(map(len, classes)), "n_classes_")


def _check_columns(attributes: dict[str, Any]) -> None:
    categories, mask = attributes["categories_"], attributes["is_categorical_"]
    kinds = attributes["feature_kinds_"]
    if kinds is not None:
        is_valid = isinstance(kinds, list) and len(kinds) == attributes["n_features_in_"]
        _require(is_valid and set(kinds) <= set(KINDS), "feature_kinds_")
    has_levels = [kind in CATEGORICAL_KINDS for kind in kinds or []]
    if categories is None:
        _require(mask is None and not any(has_levels), "is_categorical_")
        return
    _require(isinstance(categories, list), "categories_")
    _require(_is_array(mask, "b", (attributes["n_features_in_"],)), "is_categorical_")
    _require(mask.tolist() == has_levels, "feature_kinds_")
    _require(mask.tolist() == [levels is not None for levels in categories], "is_categorical_")
    for levels in categories:
        _require(levels is None or (_is_distinct(levels) and len(levels) <= MAX_LEVELS), "a level")


def _check_forest(packed: dict[str, Any], n_features: int) -> None:
    n_trees = len(packed["trees"]["tree_sizes"])
    n_rows = packed["n_rows"]
    seeds, weight, features = packed["seeds"], packed["row_weight"], packed["features"]
    _require(_is_array(seeds, "i", (n_trees,)) and ((seeds >= 0) & (seeds < 2**32)).all(), "seeds")
    _require(_is_count(n_rows, MAX_ROWS), "n_rows")
    _require(packed["repeats"] is None or np.sum(packed["repeats"]) == n_rows, "repeats")
    _require(packed["n_draws"] is None or _is_count(packed["n_draws"], MAX_ROWS), "n_draws")
    if weight is not None:
        is_valid = _is_array(weight, "f", (n_rows,)) and ((weight >= 0) & (weight < np.inf)).all()
        _require(is_valid and weight.any(), "row_weight")
    if features is not None:
        _require(isinstance(features, list) and len(features) == n_trees, "features")
        for drawn in features:
            is_valid = _is_array(drawn, "i", (len(drawn),))
            _require(is_valid and ((drawn >= 0) & (drawn < n_features)).all(), "features")
