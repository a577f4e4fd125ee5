"""Python values as JSON: null, booleans, numbers, text and lists as they are, the rest tagged."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from arraywood._arrays import Array
from arraywood._storage.container import is_plain


class UnstorableError(TypeError, ValueError):
    """A value has no form in a model file."""


def _timestamp(moment: Any, zone: str | None) -> Any:
    stamp = pd.Timestamp(moment)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _random_state(state: Any) -> np.random.RandomState:
    if state["bit_generator"] != "MT19937" or not 0 <= state["state"]["pos"] <= 624:
        raise ValueError("a random state is not a Mersenne Twister's")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _objects(items: list[Any]) -> Array:
    return np.fromiter(items, dtype=object, count=len(items))


#: For each tag: the exact type, its parts, and how to put them together again.
_TAGS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "float": (float, lambda value: [repr(value)], float),
    "tuple": (tuple, list, lambda *items: items),
    "dict": (
        dict,
        lambda value: [list(item) for item in value.items()],
        lambda *items: dict(items),
    ),
    "bytes": (bytes, lambda value: [value.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda value: [str(value)], Decimal),
    "date": (datetime.date, lambda value: [value.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda value: [value.isoformat()], datetime.time.fromisoformat),
    "datetime": (datetime.datetime, lambda v: [v.isoformat()], datetime.datetime.fromisoformat),
    "timestamp": (pd.Timestamp, lambda v: [v.to_datetime64(), v.tz and str(v.tz)], _timestamp),
    "timedelta": (pd.Timedelta, lambda value: [value.to_timedelta64()], pd.Timedelta),
    "period": (pd.Period, lambda value: [str(value), value.freqstr], pd.Period),
    "interval": (pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    "random_state": (
        np.random.RandomState,
        lambda value: [value.get_state(legacy=False)],
        _random_state,
    ),
}
_TAG_OF_TYPE = {kind: tag for tag, (kind, _, _) in _TAGS.items()}


def to_json(value: Any, arrays: list[Array]) -> Any:
    """Return `value` as JSON, adding its arrays to `arrays` and referring to them by index."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and isfinite(value)):
        return value
    if kind is list:
        return [to_json(item, arrays) for item in value]
    if kind in _TAG_OF_TYPE:
        tag = _TAG_OF_TYPE[kind]
        _, parts_of, rebuild = _TAGS[tag]
        parts = parts_of(value)
        try:
            rebuild(*parts)
        except (LookupError, TypeError, ValueError):
            raise UnstorableError(f"{value!r}, which could not be read back") from None
        return {tag: to_json(parts, arrays)}
    if isinstance(value, np.ndarray | np.generic | pd.Index | pd.Series | range):
        array = np.asarray(value)
        if array.dtype == object and array.ndim == 1:
            return {"objects": to_json(array.tolist(), arrays)}
        if is_plain(array.dtype) and array.ndim <= 3:
            arrays.append(array)
            return {"array": len(arrays) - 1}
    raise UnstorableError(f"a value of type {kind.__name__}")


def from_json(value: Any, arrays: list[Array]) -> Any:
    """Undo `to_json`. A 0-dimensional array comes back as a NumPy scalar."""
    if isinstance(value, list):
        return [from_json(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, parts),) = value.items()
    if tag == "array":
        if type(parts) is not int or parts < 0:
            raise ValueError("an array reference is not an index")
        return arrays[parts][()]
    if not isinstance(parts, list):
        raise ValueError(f"a value tagged {tag!r} is not a list")
    parts = from_json(parts, arrays)
    return _objects(parts) if tag == "objects" else _TAGS[tag][2](*parts)
