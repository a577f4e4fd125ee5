"""Which engine does a job. Both give the same result, so this bears only on time.

A *job* is a kind of work with kernels of its own, such as "gini trees with best cuts". Under
"auto", NumPy does a job until its kernels are worth loading and are in the cache. If they are not
there, a child process compiles them meanwhile. Whatever goes wrong with them, NumPy carries on.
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
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter
from typing import TYPE_CHECKING, Any

from arraywood._cart import tuning

if TYPE_CHECKING:
    from arraywood._jit.kernel import Kernel

ENGINES = ("auto", "numpy", "numba")
VARIABLE = "ARRAYWOOD_ENGINE"

#: The engine of the innermost ``config_context`` in this thread or task.
local_engine: ContextVar[str | None] = ContextVar("arraywood_engine", default=None)
#: For each job, the seconds that NumPy has spent on it in this process.
seconds_spent: dict[str, float] = defaultdict(float)
#: The jobs whose kernels are loaded; and those that a child process was asked for.
loaded: set[str] = set()
requested: set[str] = set()
#: Why this process has stopped preparing kernels, if it has.
failure: str | None = None

_last_look: dict[str, float] = defaultdict(float)
_preparing = threading.Lock()


def configured() -> str:
    """Return the engine that the user has asked for."""
    engine = local_engine.get() or os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if engine not in ENGINES:
        raise ValueError(f"{VARIABLE} must be one of {', '.join(ENGINES)}, not {engine!r}.")
    return engine


def why_unavailable() -> str | None:
    """Return why there can be no kernels at all, if so. This does not import Numba."""
    if not (find_spec("numba") and find_spec("llvmlite")):
        return "Numba is not installed"
    if os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0"):
        return "NUMBA_DISABLE_JIT is set"
    return None


def require_numba() -> None:
    """Raise ImportError, with advice, unless Numba is there to be used."""
    if reason := why_unavailable():
        raise ImportError(
            f"The engine 'numba' needs Numba, but {reason}. It comes with arraywood's extra: "
            'python -m pip install ".[fast]"'
        )


@cache
def module(engine: str, name: str) -> Any:
    """Import a module of "compiled" or "vectorised". A short script needs only one of the two."""
    return import_module(f"arraywood._cart.{engine}.{name}")


def jobs() -> "dict[str, list[Kernel[Any]]]":
    """Return the kernels of every job."""
    return import_module("arraywood._cart.compiled").JOBS


def growing_job(criterion: str, has_several_outputs: bool, splitter: str) -> str:
    """Name the job of growing one kind of trees."""
    return f"{'multi-output ' * has_several_outputs}{criterion} trees with {splitter}"


def uses_kernels(job: str, seconds: float, engine: str | None = None) -> bool:
    """Whether kernels do work that would take NumPy about this long. If so, they are loaded."""
    engine = engine or configured()
    if engine == "numpy" or job in loaded:
        return engine != "numpy"
    if engine == "numba":
        require_numba()
        with _preparing:
            _wait_for(job)
        return True
    is_due = seconds_spent[job] - _last_look[job] + seconds >= tuning.LOAD_SECONDS
    if is_due and failure is None and _preparing.acquire(blocking=False):
        try:
            _last_look[job] = seconds_spent[job]
            if not why_unavailable():
                _prepare(job, seconds)
        except Exception as error:
            _give_up(f"{type(error).__name__}: {error}")
        finally:
            _preparing.release()
    return job in loaded


@contextmanager
def numpy_works_on(job: str) -> Iterator[None]:
    """Count the time of a block towards what kernels for a job could save."""
    start = perf_counter()
    yield
    seconds_spent[job] += perf_counter() - start


def _load(job: str) -> "list[Kernel[Any]]":
    """Load those of a job's kernels that are in the cache, and return the others."""
    from arraywood._jit.kernel import paused_collector

    with paused_collector():
        return [kernel for kernel in jobs()[job] if not kernel.load()]


def _prepare(job: str, seconds: float) -> None:
    """Load a job's kernels; or ask a child process for them; or compile them, if that pays."""
    if not (missing := _load(job)):
        loaded.add(job)
        return
    from arraywood._jit import background

    if reason := next(filter(None, map(background.recent_failure, missing)), None):
        _give_up(reason)
        return
    cost = tuning.COMPILE_SECONDS if "trees" in job else tuning.SHORT_COMPILE_SECONDS
    if background.request(missing, "arraywood._cart.compiled:KERNELS"):
        requested.add(job)
        # The child has had its chance by now, unless other work leaves it no core.
        if seconds_spent[job] < 3 * cost:
            return
    # Kernels save well over half of the work in hand, whose estimate may be twice too high. For
    # work yet to come, a wait may add an eighth to the time that is already spent.
    if seconds / 4 + seconds_spent[job] / 8 >= cost:
        _wait_for(job)


def _wait_for(job: str) -> None:
    """Load a job's kernels, and compile in this process those that are not in the cache."""
    from arraywood._jit import cache

    missing = _load(job)
    folder = cache.writable_folder() if missing else None
    if missing and sys.stderr:
        note = "later runs will reuse them" if folder else "no folder can keep them for later runs"
        with suppress(OSError, ValueError):
            print(f"arraywood: compiling the kernels for {job}; {note}.", file=sys.stderr)
    for kernel in missing:
        objects = kernel.compile()
        if folder:
            # On a full disk, this process still has its kernel.
            with suppress(OSError):
                kernel.store(folder, objects)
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
