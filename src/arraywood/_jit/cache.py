"""Where compiled kernels are kept, and under which names."""

import hashlib
import os
import sys
import uuid
from contextlib import suppress
from functools import cache
from importlib import metadata, resources
from pathlib import Path

from arraywood._utils.output import write_atomically

#: The packages whose code goes into kernels.
_SOURCES = ("_jit", "_cart", "_logistic/compiled")
_CHECKSUM_BYTES = 32


@cache
def source_digest() -> str | None:
    """Identify the code of all kernels, in a folder or a zip. None if an application hides it."""
    package = resources.files("arraywood")
    folders = [package / name for name in _SOURCES if (package / name / "__init__.py").is_file()]
    if len(folders) < len(_SOURCES):
        return None
    digest = hashlib.sha256()
    for folder in folders:
        for each in sorted(folder.iterdir(), key=lambda each: each.name):
            if each.name.endswith(".py"):
                digest.update(each.read_bytes())
            elif each.is_dir() and each.name != "__pycache__":
                folders.append(each)
    return digest.hexdigest()


def checks_bounds() -> bool:
    """Whether kernels are compiled to check every index."""
    return os.environ.get("NUMBA_BOUNDSCHECK", "").strip() not in ("", "0")


@cache
def build_key() -> str:
    """Identify all that decides the kernels' machine code, besides the kind of processor.

    Numba's other settings are not among that, since the compiler overrules them.
    """
    from llvmlite import __version__, binding

    # Numba compiles bytecode, which differs between versions of Python.
    compilers = sys.implementation.cache_tag, metadata.version("numba"), __version__
    target = binding.llvm_version_info, binding.get_process_triple(), checks_bounds()
    return _digest((source_digest(), compilers, target))[:14]


def key_of(name: str) -> str:
    """Return the stem of the files of a kernel or a job."""
    return build_key() + _digest(name)[:10]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def folders() -> list[Path]:
    """Return the folders that are searched for kernels, in order."""
    from platformdirs import user_cache_path

    if source_digest() is None:
        return []
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "arraywood").absolute()]
    found = [Path(__file__).parent / "__pycache__"]
    # For a user without a home, platformdirs raises, or gives a path in the working folder.
    with suppress(RuntimeError, OSError):
        found.append(user_cache_path("arraywood", appauthor=False))
    return [folder for folder in found if folder.is_absolute()]


def writable_folder() -> Path | None:
    """Return the first of the `folders` that takes new files."""
    for folder in folders():
        # On Windows, `tempfile` takes a refusal for a name that is in use, and tries for hours.
        probe = folder / f".{uuid.uuid4().hex}.tmp"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            probe.touch(exist_ok=False)
            probe.unlink()
            return folder
    return None


def read(key: str, processor: str) -> bytes | None:
    """Return a kernel's object code, unless it is missing or damaged."""
    for folder in folders():
        with suppress(OSError):
            stored = (folder / f"{key}.{processor}").read_bytes()
            code = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == _checksum(key, processor, code):
                return code
    return None


def write(folder: Path, key: str, processor: str, code: bytes) -> None:
    """Store a kernel's object code, in place of whatever is there."""
    path = folder / f"{key}.{processor}"
    path.unlink(missing_ok=True)
    write_atomically(path, [_checksum(key, processor, code), code])


def _checksum(key: str, processor: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{key}.{processor}".encode() + code).digest()
