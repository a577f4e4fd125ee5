"""Which engine does a job. Both give the same result, so this bears only on time.

Under "auto", a kernel is used once NumPy's time on its kind of job, in this process, would pass
what loading it takes. So a small job never imports Numba.
"""

import os
from collections import defaultdict
from functools import cache
from importlib import import_module
from typing import Any

ENGINES = ("auto", "numpy", "numba")
VARIABLE = "ARRAYWOOD_ENGINE"
#: Seconds of NumPy's work that repay importing Numba and loading a kernel.
REPAYING_SECONDS = 1.0
ROUTING = "routing"

#: For each kind of job, the seconds that NumPy has spent on it.
seconds_spent: dict[str, float] = defaultdict(float)
#: The kinds of job that kernels have done in this process.
switched: set[str] = set()


def configured() -> str:
    """Return the engine that the user has asked for."""
    engine = os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if engine not in ENGINES:
        raise ValueError(f"{VARIABLE} must be one of {', '.join(ENGINES)}, not {engine!r}.")
    return engine


@cache
def numba_problem() -> str | None:
    """Import Numba, and return why that fails, if it does."""
    try:
        import_module("numba")
    except ImportError as error:
        return str(error)
    return None


def require_numba() -> None:
    """Raise ImportError, with advice, unless Numba can be used."""
    if problem := numba_problem():
        raise ImportError(
            f"The engine 'numba' needs Numba, which cannot be imported ({problem}). Install "
            'arraywood with its extra: python -m pip install ".[fast]"'
        )


def uses_kernels(job: str, estimated_seconds: float) -> bool:
    """Whether kernels should do a job that would take NumPy about this long."""
    engine = configured()
    if engine == "numpy":
        return False
    if engine == "numba":
        require_numba()
    elif job not in switched and (
        seconds_spent[job] + estimated_seconds < REPAYING_SECONDS or numba_problem()
    ):
        return False
    switched.add(job)
    return True


@cache
def kernels(module: str) -> Any:
    """Import a module of the compiled engine."""
    require_numba()
    return import_module(f"arraywood._cart.compiled.{module}")
