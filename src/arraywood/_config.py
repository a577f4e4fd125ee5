"""The user's choice of engine, and the report of what is in use."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from arraywood import __version__
from arraywood._cart.jobs import TREE_JOBS
from arraywood._jit import engines
from arraywood._logistic.jobs import DESCENDING

#: All that has kernels.
JOBS = [*TREE_JOBS, DESCENDING]
_PACKAGES = ("numpy", "scipy", "scikit-learn", "pandas", "narwhals", "joblib", "numba", "llvmlite")


def get_config() -> dict[str, str]:
    """Return the settings that `set_config` takes, as a dict."""
    return {"engine": engines.configured()}


def set_config(*, engine: str | None = None) -> None:
    """Choose what computes trees and their predictions. The models are the same.

    The choice holds for all threads, and for the workers that grow a forest. It is kept in the
    environment variable ``ARRAYWOOD_ENGINE``, so processes that start later inherit it too. Inside
    a `config_context`, it changes only that block's choice.

    Parameters
    ----------
    engine : {"auto", "numpy", "numba"}, optional
        "auto", the default, takes the kernels of the ``fast`` extra once they are compiled. Until
        then NumPy works, while a child process of low priority compiles them. "numba" waits for
        the compiler instead, and "numpy" never uses it. None changes nothing.

    Raises
    ------
    ImportError
        If "numba" is asked for without the ``fast`` extra.
    """
    if engine is None:
        return
    _check(engine)
    if engines.local_engine.get():
        engines.local_engine.set(engine)
    else:
        os.environ[engines.VARIABLE] = engine


@contextmanager
def config_context(*, engine: str | None = None) -> Iterator[None]:
    """Choose the engine for a ``with`` block, in this thread or task alone.

    The choice also reaches a forest's own workers. For those of another tool, such as
    ``GridSearchCV(n_jobs=2)``, call `set_config` before they start.

    Parameters
    ----------
    engine : {"auto", "numpy", "numba"}, optional
        As for `set_config`.

    Examples
    --------
    >>> from arraywood import get_config
    >>> with config_context(engine="numpy"):
    ...     get_config()
    {'engine': 'numpy'}
    """
    if engine is not None:
        _check(engine)
    token = engines.local_engine.set(engine or engines.configured())
    try:
        yield
    finally:
        engines.local_engine.reset(token)


def _check(engine: str) -> None:
    if engine not in engines.ENGINES:
        raise ValueError(f"engine must be one of {', '.join(engines.ENGINES)}, not {engine!r}.")
    if engine == "numba" and not engines.is_jit_disabled():
        engines.require_numba()


def show_versions() -> None:
    """Print the engine, why its kernels are not in use if they are not, and all versions."""
    from importlib import metadata

    lines = {"arraywood": __version__, "engine": engines.configured(), **_kernel_status()}
    lines["python"] = platform.python_version()
    for package in _PACKAGES:
        try:
            lines[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            lines[package] = "not installed"
    lines["platform"] = platform.platform()
    print("\n".join(f"{name:>12}: {value}" for name, value in lines.items()))


def _kernel_status() -> dict[str, str]:
    """Describe the kernels of this process, and the cache."""
    from arraywood._jit import background, cache

    if engines.configured() == "numpy":
        return {"kernels": "not in use, since the engine is numpy"}
    if engines.configured() == "numba" and engines.is_jit_disabled():
        return {"kernels": "run as plain Python, since NUMBA_DISABLE_JIT is set"}
    if reason := engines.why_unavailable():
        return {"kernels": f"not in use, since {reason}"}
    try:
        with engines.preparing:
            missing = [job for job in JOBS if job.load()]
        failures = [engines.failure, *map(background.recent_failure, missing)]
        if missing:
            import_module("arraywood._jit.compiler.program")
        folder = cache.writable_folder()
    except Exception as error:
        return {"kernels": f"not in use, since they failed with {background.describe(error)}"}
    states = []
    if engines.loaded:
        states.append(f"in use for {', '.join(sorted(map(str, engines.loaded)))}")
    if reason := next(filter(None, failures), None):
        states.append(f"not in use where compiling failed with {reason}")
    elif waiting := sorted(map(str, engines.requested.intersection(missing))):
        states.append(f"being compiled in the background for {', '.join(waiting)}")
    place = f"new ones go to {folder}" if folder else "no folder can take new ones"
    return {
        "kernels": "; ".join(states) or "not in use yet, since no work so far would have gained",
        "cache": f"kernels for {len(JOBS) - len(missing)} of {len(JOBS)} kinds of job; {place}",
    }
