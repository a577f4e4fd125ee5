"""Where compiled kernels are kept, and for which processors."""

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

from arraywood._utils.output import write_atomically

#: The levels of x86-64, from the best, with the features that each adds to the next.
_X86_LEVELS = {
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
}
#: The packages whose code goes into kernels.
_SOURCES = ("_jit", "_cart")
_CHECKSUM_BYTES = 32


def all_processors() -> list[str]:
    """Return LLVM's names for the kinds of processor that this platform has, the best first."""
    from llvmlite import binding

    return [*_X86_LEVELS] if binding.get_process_triple().startswith("x86_64") else ["generic"]


@cache
def processors() -> list[str]:
    """Return those of `all_processors` whose code runs on this machine."""
    from llvmlite import binding

    kinds = all_processors()
    if len(kinds) > 1:
        features = binding.get_host_cpu_features()
        for index, needed in enumerate(_X86_LEVELS.values()):
            if not all(map(features.get, needed.split())):
                kinds = all_processors()[index + 1 :]
    return kinds or ["generic"]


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


def key_of(name: str) -> str:
    """Return a short stem for a kernel's files, which changes whenever its machine code could."""
    from llvmlite import __version__, binding

    checks_bounds = os.environ.get("NUMBA_BOUNDSCHECK")
    parts = name, source_digest(), __version__, binding.get_process_triple(), checks_bounds
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def folders() -> list[Path]:
    """Return the folders that are searched for kernels, in order."""
    from platformdirs import user_cache_path

    if source_digest() is None:
        return []
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "arraywood").absolute()]
    return [Path(__file__).parent / "__pycache__", user_cache_path("arraywood", appauthor=False)]


def writable_folder() -> Path | None:
    """Return the first of the `folders` that takes new files."""
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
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
