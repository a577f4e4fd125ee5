"""What leaves the program: users' text kept as text, pictures, and files written whole."""

import os
import re
import shutil
import sys
import uuid
import warnings
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from typing import Any

_WRAPPERS = ("arraywood.", "sklearn.base")
# Control characters, line separators, and the overrides of text direction.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
#: Okabe and Ito's colours, which stay apart for colour-blind readers, then three more.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#8c564b", "#6a51a3", "#999999"),
)
_EAST_ASIAN_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans JP", "Hiragino Sans", "Yu Gothic", "Meiryo"),
    *("Microsoft YaHei", "Malgun Gothic", "IPAexGothic", "Arial Unicode MS"),
)


def printable(value: Any) -> str:
    """Return `value` as text that can neither start a new line nor command a terminal."""
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def require_matplotlib() -> Any:
    """Return the ``matplotlib`` module, or say how to get it."""
    try:
        import matplotlib
        import matplotlib.font_manager
    except ImportError:
        raise ImportError(
            "Drawing needs Matplotlib. Install it with: python -m pip install matplotlib"
        ) from None
    return matplotlib


def literal_text() -> dict[str, Any]:
    """Return the properties under which Matplotlib shows a user's text as it was typed."""
    matplotlib = require_matplotlib()
    installed = {font.name for font in matplotlib.font_manager.fontManager.ttflist}
    fallbacks = [name for name in _EAST_ASIAN_FONTS if name in installed]
    family = [*matplotlib.rcParams["font.family"], *fallbacks]
    return {"parse_math": False, "usetex": False, "fontfamily": family}


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Write beside `path`, then put the result in its place in one step."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device, not a file.")
    # Replacing needs only the folder's permission, and an administrator has every permission.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"Cannot write {path}: the file is read-only.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, and point at the user's own call."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    n_inside = len(list(takewhile(lambda name: name.startswith(_WRAPPERS), modules)))
    warnings.warn(message, category, stacklevel=n_inside + 1)
