"""The bytes of a model file: a preamble, a JSON header of tagged values, arrays and a checksum."""

import datetime
import hashlib
import json
import re
import struct
import zlib
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from inspect import signature
from math import isfinite, prod
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from sklearn import model_selection

from arraywood._interop.formats import FORMAT_VERSION, check_format_version
from arraywood._utils.arrays import Array

MAGIC = b"\x89arraywood\r\n"
#: Magic, format version, bytes of the header, bytes of the compressed arrays.
PREAMBLE = struct.Struct("<12sIQQ")
MAX_HEADER_BYTES = 256 << 20
MAX_ARRAY_BYTES = 4 << 30
_MOST_AXES = 5
_DIGEST_BYTES = hashlib.sha256().digest_size
_PIECE_BYTES = 1 << 20
_DTYPE = re.compile(r"\|[biu]1|<[iu][248]|<f[248]|(<U|\|S)[1-9]\d{0,5}|<[Mm]8\[[A-Za-z]{1,2}\]")


def encode(model: Any, arrays: list[Array]) -> list[bytes]:
    """Return the pieces of a file that holds a JSON value and the arrays that it refers to."""
    _check_limit("arrays", sum(array.nbytes for array in arrays), MAX_ARRAY_BYTES)
    table, blobs = [], []
    for array in arrays:
        dtype = array.dtype.newbyteorder("<")
        flat = np.ascontiguousarray(array, dtype=dtype).reshape(-1)
        # All first bytes, then all second bytes, and so on: high bytes repeat, and compress well.
        planes = flat.view(np.uint8).reshape(-1, dtype.itemsize).T
        blobs.append(zlib.compress(planes.tobytes(), level=4))
        table.append({"dtype": dtype.str, "shape": list(array.shape), "bytes": len(blobs[-1])})
    content = {"arrays": table, "model": model}
    header = json.dumps(content, separators=(",", ":"), allow_nan=False).encode()
    _check_limit("header", len(header), MAX_HEADER_BYTES)
    pieces = [
        PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(header), sum(map(len, blobs))),
        header,
        *blobs,
    ]
    return [*pieces, hashlib.sha256(b"".join(pieces)).digest()]


def read_checked(file: BinaryIO) -> tuple[int, bytes, bytes]:
    """Return the format version, header and compressed arrays of a whole, unaltered file."""
    preamble = file.read(PREAMBLE.size)
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        raise ValueError("This is not an arraywood model file: it does not begin like one.")
    if len(preamble) < PREAMBLE.size:
        raise ValueError(f"The model file is truncated: it has only {len(preamble)} bytes.")
    _, version, header_bytes, array_bytes = PREAMBLE.unpack(preamble)
    check_format_version(version)
    _check_limit("header", header_bytes, MAX_HEADER_BYTES)
    _check_limit("arrays", array_bytes, MAX_ARRAY_BYTES)
    declared = PREAMBLE.size + header_bytes + array_bytes + _DIGEST_BYTES
    rest = bytearray()
    # In pieces, so that neither a false length nor a long tail takes more memory than the model.
    while len(rest) + PREAMBLE.size <= declared and (piece := file.read(_PIECE_BYTES)):
        rest += piece
    if (actual := PREAMBLE.size + len(rest)) < declared:
        raise ValueError(f"The model file is truncated: it has {actual:,} bytes, not {declared:,}.")
    if actual > declared:
        raise ValueError(f"The model file is altered: it goes on after its {declared:,} bytes.")
    digest = hashlib.sha256(preamble)
    digest.update(memoryview(rest)[:-_DIGEST_BYTES])
    if digest.digest() != rest[-_DIGEST_BYTES:]:
        raise ValueError("The model file is altered or damaged: its checksum does not match.")
    view = memoryview(rest)
    return version, bytes(view[:header_bytes]), bytes(view[header_bytes:-_DIGEST_BYTES])


def decode(header: bytes, blobs: bytes) -> tuple[Any, list[Array]]:
    """Undo `encode`, checking all declared sizes before anything is unpacked."""
    content = json.loads(header)
    table = content["arrays"]
    _check_limit("arrays", sum(map(_declared_bytes, table)), MAX_ARRAY_BYTES)
    arrays, end = [], 0
    for entry in table:
        start, end = end, end + entry["bytes"]
        arrays.append(_inflate(memoryview(blobs)[start:end], entry))
    if end != len(blobs):
        raise ValueError("the arrays do not fill their part of the file")
    return content["model"], arrays


def _check_limit(part: str, n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise ValueError(
            f"The model's {part} would take {n_bytes:,} bytes; the limit is {limit:,}."
        )


def _declared_bytes(entry: dict[str, Any]) -> int:
    if not _DTYPE.fullmatch(entry["dtype"]):
        raise ValueError(f"an array has the unsupported dtype {entry['dtype']!r}")
    sizes = [*entry["shape"], entry["bytes"]]
    if len(sizes) > _MOST_AXES + 1 or not all(type(size) is int and size >= 0 for size in sizes):
        raise ValueError("an array has an impossible shape")
    return prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize


def _inflate(blob: memoryview, entry: dict[str, Any]) -> Array:
    dtype = np.dtype(entry["dtype"])
    n_bytes = _declared_bytes(entry)
    inflater = zlib.decompressobj()
    raw = inflater.decompress(blob, n_bytes + 1)
    if len(raw) != n_bytes or not inflater.eof or inflater.unused_data:
        raise ValueError("an array does not have its declared size")
    planes = np.frombuffer(raw, dtype=np.uint8).reshape(dtype.itemsize, -1)
    flat = planes.T.copy().reshape(-1)
    if dtype.kind == "b" and flat.max(initial=0) > 1:
        raise ValueError("a boolean array holds other values")
    if dtype.kind == "U" and flat.view("<u4").max(initial=0) > 0x10FFFF:
        raise ValueError("a text array holds invalid characters")
    return flat.view(dtype).astype(dtype.newbyteorder("="), copy=False).reshape(entry["shape"])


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


def _settings_of(splitter: Any) -> list[Any]:
    given = vars(splitter) | getattr(splitter, "cvargs", {})
    return [{name: given[name] for name in signature(type(splitter)).parameters}]


def _splitter(kind: type, settings: dict[str, Any]) -> Any:
    return kind(**settings)


#: The values of ``cv`` that are stored, by their settings.
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("RepeatedKFold", "RepeatedStratifiedKFold", "PredefinedSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
)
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
for _kind in map(vars(model_selection).__getitem__, _SPLITTERS):
    _TAGS[_kind.__name__] = _kind, _settings_of, partial(_splitter, _kind)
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
        if _DTYPE.fullmatch(array.dtype.newbyteorder("<").str) and array.ndim <= _MOST_AXES:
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
        return arrays[parts][()]
    parts = from_json(parts, arrays)
    return np.fromiter(parts, dtype=object) if tag == "objects" else _TAGS[tag][2](*parts)
