"""The child process that compiles kernels while NumPy does the work.

A process that wants a job's kernels leaves a request in the cache's folder, and starts the child
unless one is running. The child builds all that is requested, whoever asked, and then ends. A
thread would not do: half of compiling holds the interpreter lock, and a crash would take the user's
program with it.

The child has the lowest priority, so on a busy machine it may get no turn. It then ends itself, and
the next child for that request is *urgent*: it has the priority of the process that starts it.
"""

import faulthandler
import os
import pickle
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from arraywood._jit import cache
from arraywood._jit.jobs import Job
from arraywood._utils.output import write_atomically

#: The seconds that a child of the lowest priority waits for a turn; and that any may work on a job.
_PATIENCE, _URGENT_PATIENCE = 60, 900
#: A child that gets less than this share of a core counts as getting no turn.
_LEAST_SHARE = 0.1
#: After a job's kernels have failed, no child tries them again for this many seconds.
_RETRY_SECONDS = 3600
_PROGRAM = (
    "import faulthandler, sys; folder, patience, *sys.path[:] = sys.argv[1:]; "
    "faulthandler.dump_traceback_later(int(patience), exit=True); "
    "from arraywood._jit.background import serve; serve(folder, int(patience))"
)

#: How many of this process's children have ended before their work was done.
_n_cut_short = 0


def request(job: Job) -> bool:
    """Ask for a job's kernels, and return whether a child process can provide them."""
    if not _runs_in_python() or _n_cut_short > 1 or not (folder := cache.writable_folder()):
        return False
    try:
        wanted = _file(folder, job, "wanted")
        if not wanted.exists():
            write_atomically(wanted, [pickle.dumps(job)])
        if lock := _lock(folder / "compiler.lock"):
            with lock:
                _start(folder, lock, is_urgent=_n_cut_short > 0 or _age(wanted) > _PATIENCE)
    except FileNotFoundError:
        pass  # A child has just met the request.
    except OSError:
        return False
    return True


def recent_failure(job: Job) -> str | None:
    """Return why a child could not build a job's kernels, if that happened lately."""
    for folder in cache.folders():
        note = _file(folder, job, "failed")
        with suppress(OSError):
            if _age(note) < _RETRY_SECONDS and (text := note.read_text("utf-8", "replace").strip()):
                return text.partition("\n")[0]
    return None


def store(job: Job, objects: dict[Any, dict[str, bytes]], folder: Path) -> None:
    """Keep what `Job.build` returned, and forget that the job has failed before."""
    for kernel, code in objects.items():
        kernel.store(folder, code)
    _file(folder, job, "failed").unlink(missing_ok=True)


def serve(folder_name: str, patience: int) -> None:
    """Be the child: build the requested jobs, the oldest first, until there are none."""
    folder = Path(folder_name)
    if patience < _URGENT_PATIENCE:
        threading.Thread(target=_stay_while_working, args=[patience], daemon=True).start()
    while wanted := max(folder.glob(f"{cache.build_key()}*.wanted"), key=_age, default=None):
        try:
            job = pickle.loads(wanted.read_bytes())
            if not recent_failure(job):
                _build(job, folder, patience)
        finally:
            wanted.unlink(missing_ok=True)


def _stay_while_working(patience: int) -> None:
    """Put off the child's end for as long as it gets turns, since a slow machine needs minutes."""
    while (used := time.process_time()) < _URGENT_PATIENCE:
        start = time.monotonic()
        time.sleep(patience / 6)
        if time.process_time() - used > _LEAST_SHARE * (time.monotonic() - start):
            faulthandler.dump_traceback_later(patience, exit=True)


def _build(job: Job, folder: Path, patience: int) -> None:
    """Build a job's kernels. If that fails, be it by a crash, a note in the folder says why."""
    from arraywood._jit.processors import processors

    with _file(folder, job, "failed").open("w", encoding="utf-8") as note:
        faulthandler.enable(note)
        # Only an urgent child's delay is the job's fault.
        report = note if patience == _URGENT_PATIENCE else sys.stderr
        faulthandler.dump_traceback_later(patience, exit=True, file=report)
        try:
            objects = job.build(missing, processors()[:1]) if (missing := job.load()) else {}
        except Exception as error:
            note.write(describe(error))
            return
        finally:
            faulthandler.disable()
            faulthandler.dump_traceback_later(patience, exit=True)
    store(job, objects, folder)


def _file(folder: Path, job: Job, suffix: str) -> Path:
    return folder / f"{cache.key_of(repr(job))}.{suffix}"


def _age(path: Path) -> float:
    return abs(time.time() - path.stat().st_mtime)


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

    # On NFS, only a file that is open for writing can be locked.
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            return None
        raise
    return file


def _start(folder: Path, lock: IO[bytes], is_urgent: bool) -> subprocess.Popen[bytes]:
    """Start a child that holds the lock as its standard input, and nothing else of ours."""
    # A script that is named like a module, such as numba.py, must not be imported in its place.
    script = getattr(sys.modules.get("__main__"), "__file__", None) or "."
    own_folders = {os.path.realpath(""), os.path.dirname(os.path.realpath(script))}
    path = [os.path.abspath(each) for each in sys.path if os.path.realpath(each) not in own_folders]
    path.append(str(Path(__file__).parents[2]))
    # In a process group of its own, the child outlives a Ctrl-C that was meant for the script.
    options: dict[str, Any] = {"process_group": 0}
    if sys.platform == "win32":
        priority = 0 if is_urgent else subprocess.IDLE_PRIORITY_CLASS
        options = {"creationflags": priority | subprocess.CREATE_NO_WINDOW}
    if os.environ.get("NUMBA_CACHE_DIR"):
        # It may be relative to our working folder, which the child does not share.
        options["env"] = os.environ | {"NUMBA_CACHE_DIR": str(folder.parent)}
    patience = _URGENT_PATIENCE if is_urgent else _PATIENCE
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, folder, str(patience), *path],
        stdin=lock,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=folder.anchor,
        **options,
    )
    if sys.platform != "win32" and not is_urgent:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    threading.Thread(target=_await, args=[child], name="arraywood compiler", daemon=True).start()
    return child


def _await(child: subprocess.Popen[bytes]) -> None:
    """Collect a child when it ends, so that it does not stay as a zombie."""
    global _n_cut_short
    if child.wait():
        _n_cut_short += 1
