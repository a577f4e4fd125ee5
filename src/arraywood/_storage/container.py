"""The bytes of a model file: a preamble, a JSON header, compressed arrays and a checksum."""

import hashlib
import json
import re
import struct
import zlib
from math import prod
from typing import Any, BinaryIO

import numpy as np

from arraywood._arrays import Array
from arraywood._migrations import FORMAT_VERSION, check_format_version

MAGIC = b"\x89arraywood\r\n"
#: Magic, format version, bytes of the header, bytes of the compressed arrays.
PREAMBLE = struct.Struct("<12sIQQ")
MAX_HEADER_BYTES = 256 << 20
MAX_ARRAY_BYTES = 4 << 30
_DIGEST_BYTES = hashlib.sha256().digest_size
_PIECE_BYTES = 1 << 20
#: Deflate cannot shrink data by more than this.
_MAX_RATIO = 1032
_DTYPE = re.compile(r"\|[biu]1|<[iu][248]|<f[248]|(<U|\|S)[1-9]\d{0,5}|<[Mm]8\[[A-Za-z]{1,2}\]")


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether arrays of this type can be stored as their bytes."""
    return _DTYPE.fullmatch(dtype.newbyteorder("<").str) is not None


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
    if len(sizes) > 4 or not all(type(size) is int and size >= 0 for size in sizes):
        raise ValueError("an array has an impossible shape")
    return prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize


def _inflate(blob: memoryview, entry: dict[str, Any]) -> Array:
    dtype = np.dtype(entry["dtype"])
    n_bytes = _declared_bytes(entry)
    inflater = zlib.decompressobj()
    raw = inflater.decompress(blob, n_bytes + 1) if n_bytes <= _MAX_RATIO * len(blob) else b""
    if len(raw) != n_bytes or not inflater.eof or inflater.unused_data:
        raise ValueError("an array does not have its declared size")
    planes = np.frombuffer(raw, dtype=np.uint8).reshape(dtype.itemsize, -1)
    flat = planes.T.copy().reshape(-1)
    if dtype.kind == "b" and flat.max(initial=0) > 1:
        raise ValueError("a boolean array holds other values")
    if dtype.kind == "U" and flat.view("<u4").max(initial=0) > 0x10FFFF:
        raise ValueError("a text array holds invalid characters")
    return flat.view(dtype).astype(dtype.newbyteorder("="), copy=False).reshape(entry["shape"])
