"""Saving and loading estimators, and checking that a file holds a whole one."""

import io
import os
import zlib
from typing import Any, BinaryIO, TypeGuard

import numpy as np
from sklearn.utils.validation import check_is_fitted

from arraywood._cart.trees import MAX_LEVELS
from arraywood._columns.parsing import CATEGORICAL_KINDS, KINDS
from arraywood._columns.schema import Schema
from arraywood._interop import container
from arraywood._interop.container import UnstorableError, from_json, to_json
from arraywood._interop.formats import FORMAT_VERSION, State
from arraywood._interop.sklearn_private import validate_parameters
from arraywood._interop.stored import Stored, require
from arraywood._interop.to_sklearn import estimator_class, is_ours
from arraywood._models.cv_results import CvResults
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import named_as_dict
from arraywood._models.trees import TreeModel
from arraywood._utils.arrays import Array, dense
from arraywood._utils.output import write_atomically

MAX_COLUMNS = 1 << 28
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
    if not is_ours(model):
        raise UnstorableError(
            f"save takes one of arraywood's estimators first, and then the path, but got "
            f"{type(model).__module__}.{type(model).__name__}. Pickle a pipeline or a subclass."
        )
    check_is_fitted(model)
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
    estimator, packed = kind(), from_json(content["packed"], arrays)
    others = attributes.keys() - estimator.get_params().keys()
    taken = sorted(name for name in others if name.startswith("_") or hasattr(kind, name))
    require(not taken, f"the attributes {taken} have names that the model itself uses")
    estimator.__setstate__({"format": version, "attributes": attributes, "packed": packed})
    validate_parameters(estimator)
    # A pickle keeps whatever the user has made of the public attributes. A file is held to more.
    model = estimator._fitted()
    _check_columns(model.schema)
    if isinstance(model, LogisticModel):
        _check_coefficients(model, attributes)
    if isinstance(model, TreeModel):
        require(all(map(_is_distinct, model.classes or ())), "classes_ must be distinct")
    return estimator


def _why(error: BaseException) -> str:
    return f"{error} is absent or unknown" if isinstance(error, KeyError) else str(error)


def _binary(file: Any) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise TypeError(
            f"Expected a path or a file opened in binary mode, not {type(file).__name__}."
        )
    return file


def _is_distinct(values: Any) -> TypeGuard[Array]:
    return isinstance(values, np.ndarray) and values.shape == (len(set(values.tolist())),)


def _check_columns(schema: Schema) -> None:
    n_columns, names = schema.n_columns, schema.names
    require(type(n_columns) is int and 0 < n_columns <= MAX_COLUMNS, "bad n_features_in_")
    if names is not None:
        are_names = names.shape == (n_columns,) and all(isinstance(each, str) for each in names)
        require(are_names, "feature_names_in_ must hold a text for each column")
    for column in schema.encoded or ():
        if column.kind in CATEGORICAL_KINDS:
            is_valid = _is_distinct(column.levels) and len(column.levels) <= MAX_LEVELS
        else:
            is_valid = column.kind in KINDS and column.levels is None
        require(is_valid, f"column {column.name!r} has an impossible kind or levels")


def _check_coefficients(model: LogisticModel, attributes: State) -> None:
    require(_is_distinct(model.classes) and len(model.classes) > 1, "classes_ must be distinct")
    n_scores = 1 if len(model.classes) == 2 else len(model.classes)
    n_terms = len(model.terms.feature) if model.terms else model.schema.n_columns
    stored = Stored(coef_=dense(model.coef), intercept_=model.intercept)
    stored.array("coef_", "f", (n_scores, n_terms))
    stored.array("intercept_", "f", (n_scores,))
    if "coefs_paths_" in attributes:
        results = CvResults.of_attributes(attributes)
        shape = len(results.scores), len(attributes["l1_ratios_"]), len(attributes["alphas_"])
        # An intercept may follow the terms.
        paths = [(*shape, n_scores, n_terms), (*shape, n_scores, n_terms + 1)]
        is_valid = results.scores.shape == shape and results.coefs.shape in paths
        require(is_valid, "scores_ or coefs_paths_ has the wrong shape")
