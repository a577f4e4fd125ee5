"""Whether NumPy or the kernels do a job. Both give the same result, to within `Job.tolerance`.

Under "auto", NumPy does a job until its kernels are worth loading and are in the cache. If they are
not there, a child process builds them meanwhile. Whatever goes wrong with them, NumPy carries on.
"""

import logging
import multiprocessing
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.util import find_spec
from time import perf_counter

from arraywood._jit.jobs import Job

ENGINES = ("auto", "numpy", "numba")
VARIABLE = "ARRAYWOOD_ENGINE"
#: Seconds of NumPy's work that repay loading kernels, or looking for them once more.
LOAD_SECONDS = 0.05

#: The engine of the innermost ``config_context`` in this thread or task.
local_engine: ContextVar[str | None] = ContextVar("arraywood_engine", default=None)
#: For each job, the seconds that NumPy has spent on it in this process.
seconds_spent: dict[Job, float] = defaultdict(float)
#: The jobs whose kernels are loaded; and those that a child process was asked for.
loaded: set[Job] = set()
requested: set[Job] = set()
#: Why this process has stopped preparing kernels, if it has.
failure: str | None = None

_last_look: dict[Job, float] = defaultdict(float)
#: Held while kernels are loaded, compiled or checked.
preparing = threading.RLock()
if sys.platform != "win32":
    # A fork waits for that. The new process would inherit this lock, and those of Numba and LLVM,
    # without the thread that holds them.
    os.register_at_fork(before=preparing.acquire, after_in_parent=preparing.release)
    os.register_at_fork(after_in_child=preparing.release)


def configured() -> str:
    """Return the engine that the user has asked for."""
    engine = local_engine.get() or os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if engine not in ENGINES:
        raise ValueError(f"{VARIABLE} must be one of {', '.join(ENGINES)}, not {engine!r}.")
    return engine


def is_jit_disabled() -> bool:
    """Whether Numba's switch is set. The engine "numba" then runs its kernels as plain Python."""
    return os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0")


def why_unavailable() -> str | None:
    """Return why there can be no machine code at all, if so. This does not import Numba."""
    if not (find_spec("numba") and find_spec("llvmlite")):
        return "Numba is not installed"
    return "NUMBA_DISABLE_JIT is set" if is_jit_disabled() else None


def require_numba() -> None:
    """Raise ImportError, with advice, unless Numba is there to be used."""
    if reason := why_unavailable():
        raise ImportError(
            f"The engine 'numba' needs Numba, but {reason}. It comes with arraywood's extra: "
            'python -m pip install ".[fast]"'
        )


def uses_kernels(job: Job, seconds: float, engine: str | None = None) -> bool:
    """Whether kernels do work that would take NumPy about this long. If so, they are loaded."""
    engine = engine or configured()
    if engine == "numpy" or job in loaded:
        return engine != "numpy"
    if engine == "numba":
        with preparing:
            _wait_for(job)
        return True
    is_due = seconds_spent[job] - _last_look[job] + seconds >= LOAD_SECONDS
    if is_due and failure is None and preparing.acquire(blocking=False):
        try:
            _last_look[job] = seconds_spent[job]
            if not why_unavailable():
                _prepare(job, seconds)
        except Exception as error:
            _give_up(f"{type(error).__name__}: {error}")
        finally:
            preparing.release()
    return job in loaded


@contextmanager
def working_on(job: Job, on_kernels: bool) -> Iterator[None]:
    """Count the time of a block, if NumPy does it, towards what a job's kernels could save."""
    start = perf_counter()
    yield
    if not on_kernels:
        seconds_spent[job] += perf_counter() - start


def _prepare(job: Job, seconds: float) -> None:
    """Load a job's kernels; or ask a child process for them; or compile them, if that pays."""
    if not job.load():
        loaded.add(job)
        return
    from arraywood._jit import background

    if reason := background.recent_failure(job):
        _give_up(reason)
        return
    if background.request(job):
        requested.add(job)
        # The child has had its chance by now, unless other work leaves it no core.
        if seconds_spent[job] < 3 * job.compile_seconds:
            return
    # Kernels save well over half of the work in hand, whose estimate may be twice too high. For
    # work yet to come, a wait may add an eighth to the time that is already spent.
    if seconds / 4 + seconds_spent[job] / 8 >= job.compile_seconds:
        _wait_for(job)


def _wait_for(job: Job) -> None:
    """Load a job's kernels, and build in this process those that are not in the cache."""
    if is_jit_disabled():
        for kernel in job.kernels():
            kernel.link_uncompiled()
    else:
        require_numba()
    if missing := job.load():
        from arraywood._jit import background, cache
        from arraywood._jit.processors import processors

        folder = cache.writable_folder()
        note = "later runs will reuse them" if folder else "no folder can keep them for later runs"
        if sys.stderr:
            with suppress(OSError, ValueError):
                print(f"arraywood: compiling the kernels for {job}; {note}.", file=sys.stderr)
        objects = job.build(missing, processors()[:1])
        if folder:
            # On a full disk, this process still has its kernels.
            with suppress(OSError):
                background.store(job, objects, folder)
    loaded.add(job)


def _give_up(reason: str) -> None:
    """Leave all further jobs to NumPy, and say so once."""
    global failure
    failure = reason.strip().partition("\n")[0]
    # A log record, unlike a warning, cannot be turned into an error. Workers stay silent.
    if multiprocessing.current_process().name == "MainProcess":
        logging.getLogger("arraywood").warning(
            "arraywood cannot use its Numba kernels (%s). NumPy gives the same results, more "
            "slowly. `arraywood compile` tries again.",
            failure,
        )
