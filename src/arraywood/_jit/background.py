"""The child process that compiles kernels while NumPy does the work.

A process that wants a kernel leaves a request in the cache's folder, and starts the child unless
one is running. The child compiles all that is requested, whoever asked, and then ends. A thread
would not do: half of compiling holds the interpreter lock, and a crash would take the user's
program with it.
"""

import atexit
import faulthandler
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

from arraywood._jit import cache
from arraywood._jit.kernel import Kernel

#: A child that is still there after this many seconds ends itself.
_LONGEST_LIFE = 3600
#: After a kernel has failed to compile, no child tries it again for this many seconds.
_RETRY_SECONDS = 3600
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from arraywood._jit.background import serve; serve(*sys.argv[1:3])"
)

_child: subprocess.Popen[bytes] | None = None


def request(kernels: Iterable[Kernel[Any]], catalogue: str) -> bool:
    """Ask for kernels, and return whether a child process can provide them.

    `catalogue` names a list of all kernels, as ``module:name``.
    """
    global _child
    if not _runs_in_python() or (_child and _child.poll()):
        return False
    if not (folder := cache.writable_folder()):
        return False
    try:
        for kernel in kernels:
            (folder / f"{kernel.key}.wanted").write_text(kernel.name)
        if lock := _lock(folder / "compiler.lock"):
            with lock:
                _child = _start(folder, catalogue, lock)
    except OSError:
        return False
    return True


def recent_failure(kernel: Kernel[Any]) -> str | None:
    """Return why a child could not compile a kernel, if that happened lately."""
    for folder in cache.folders():
        note = folder / f"{kernel.key}.failed"
        with suppress(OSError):
            if abs(time.time() - note.stat().st_mtime) < _RETRY_SECONDS:
                return note.read_text("utf-8", "replace")
    return None


def serve(folder_name: str, catalogue: str) -> None:
    """Be the child: compile the requested kernels until there are none."""
    faulthandler.dump_traceback_later(_LONGEST_LIFE, exit=True)
    folder = Path(folder_name)
    requests = {kernel: folder / f"{kernel.key}.wanted" for kernel in resolve_name(catalogue)}
    while kernel := next((each for each in requests if requests[each].exists()), None):
        if not (kernel.load() or recent_failure(kernel)):
            try:
                objects = kernel.compile()
            except Exception as error:
                (folder / f"{kernel.key}.failed").write_text(describe(error), "utf-8")
            else:
                kernel.store(folder, objects)
        requests[kernel].unlink(missing_ok=True)


def describe(error: BaseException) -> str:
    """Return an error's type and the first line of its message."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def _runs_in_python() -> bool:
    """Whether `sys.executable` is an interpreter, and not a program that would start again."""
    name = os.path.basename(sys.executable or "").lower()
    is_frozen = hasattr(sys, "frozen") or "__compiled__" in globals()
    return not is_frozen and bool(re.fullmatch(r"python[\d.]*[dtw]?(\.exe)?", name))


def _lock(path: Path) -> IO[bytes] | None:
    """Return an open file that is a lock until every process has closed it; None if it is taken."""
    if sys.platform == "win32":
        try:
            path.unlink(missing_ok=True)  # Windows refuses this while the file is open.
            return path.open("xb")
        except (PermissionError, FileExistsError):
            return None
    import fcntl

    file = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), "rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        return None
    return file


def _start(folder: Path, catalogue: str, lock: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start a child that holds the lock as its standard input, and nothing else of ours."""
    # A script that is named like a module, such as numba.py, must not be imported in its place.
    script = getattr(sys.modules.get("__main__"), "__file__", None) or "."
    own_folders = {os.path.realpath(""), os.path.dirname(os.path.realpath(script))}
    path = [os.path.abspath(each) for each in sys.path if os.path.realpath(each) not in own_folders]
    path.append(str(Path(__file__).parents[2]))
    # In a process group of its own, the child outlives a Ctrl-C that was meant for the script.
    options: dict[str, Any] = {"process_group": 0}
    if sys.platform == "win32":
        options = {"creationflags": subprocess.IDLE_PRIORITY_CLASS | subprocess.CREATE_NO_WINDOW}
    if os.environ.get("NUMBA_CACHE_DIR"):
        # It may be relative to our working folder, which the child does not share.
        options["env"] = os.environ | {"NUMBA_CACHE_DIR": str(folder.parent)}
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, folder, catalogue, *path],
        stdin=lock,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=folder.anchor,
        **options,
    )
    if sys.platform != "win32":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    return child


@atexit.register
def _let_go() -> None:
    """Leave a running child to finish, without Python's warning that it was forgotten."""
    if _child is not None and _child.poll() is None:
        _child.returncode = 0
