"""Saving and loading fitted estimators."""

import io
import os
import zlib
from typing import Any, BinaryIO

from sklearn.utils.validation import check_is_fitted

from arraywood._arrays import Array
from arraywood._files import write_atomically
from arraywood._migrations import migrated
from arraywood._sklearn_private import validate_parameters
from arraywood._storage import container, schema
from arraywood._storage.values import UnstorableError, from_json, to_json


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
    if type(model) not in schema.ESTIMATORS.values():
        raise UnstorableError(
            f"save takes one of arraywood's estimators, not {type(model).__module__}."
            f"{type(model).__name__}. Pickle a pipeline or a subclass instead."
        )
    check_is_fitted(model)
    validate_parameters(model)
    state = model.__getstate__()
    attributes = {name: each for name, each in state["attributes"].items() if name[0] != "_"}
    arrays: list[Array] = []
    stored: dict[str, Any] = {}
    for name, value in attributes.items():
        try:
            stored[name] = to_json(value, arrays)
        except UnstorableError as error:
            raise UnstorableError(f"Cannot save {name}: it holds {error}.") from None
    try:
        schema.check_state(type(model), attributes, state["packed"])
    except ValueError as error:
        raise ValueError(f"Cannot save this model: {error}.") from None
    packed = to_json(state["packed"], arrays)
    content = {"class": type(model).__name__, "attributes": stored, "packed": packed}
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
        content, arrays = container.decode(header, blobs)
        kind = schema.ESTIMATORS[content["class"]]
        attributes = {name: from_json(each, arrays) for name, each in content["attributes"].items()}
        packed = from_json(content["packed"], arrays)
        model = kind()
        stored = {"format": version, "attributes": attributes, "packed": packed}
        state = migrated(stored, model._family)
        schema.check_state(kind, state["attributes"], state["packed"])
        model.__setstate__(state)
        validate_parameters(model)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        reason = f"{error} is absent or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"The model file is altered or invalid: {reason}") from error
    return model


def _binary(file: Any) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise TypeError(
            f"Expected a path or a file opened in binary mode, not {type(file).__name__}."
        )
    return file
