"""Choosing the engine, and saying what is in use."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata

from arraywood import __version__
from arraywood._cart import engines

_PACKAGES = ("numpy", "scipy", "scikit-learn", "pandas", "narwhals", "joblib", "numba")


def get_config() -> dict[str, str]:
    """Return the settings that `set_config` takes, as a dict."""
    return {"engine": engines.configured()}


def set_config(*, engine: str | None = None) -> None:
    """Choose what computes trees and their predictions. The results are the same to the bit.

    The choice holds for all threads, and for the workers that grow a forest. It is kept in the
    environment variable ``ARRAYWOOD_ENGINE``, so processes that start later inherit it too.

    Parameters
    ----------
    engine : {"auto", "numpy", "numba"}, optional
        "auto", the default, takes Numba's kernels if they are installed, once there is enough work
        to repay loading them. None changes nothing.

    Raises
    ------
    ImportError
        If "numba" is asked for without the ``fast`` extra.
    """
    if engine is None:
        return
    if engine not in engines.ENGINES:
        raise ValueError(f"engine must be one of {', '.join(engines.ENGINES)}, not {engine!r}.")
    if engine == "numba":
        engines.require_numba()
    os.environ[engines.VARIABLE] = engine


@contextmanager
def config_context(*, engine: str | None = None) -> Iterator[None]:
    """Do as `set_config` for the length of a ``with`` block.

    Parameters
    ----------
    engine : {"auto", "numpy", "numba"}, optional

    Examples
    --------
    >>> from arraywood import get_config
    >>> with config_context(engine="numpy"):
    ...     get_config()
    {'engine': 'numpy'}
    """
    before = os.environ.get(engines.VARIABLE)
    set_config(engine=engine)
    try:
        yield
    finally:
        os.environ.pop(engines.VARIABLE, None)
        if before is not None:
            os.environ[engines.VARIABLE] = before


def show_versions() -> None:
    """Print the engine that is in use, and the versions of Python and of the packages."""
    engine, problem = engines.configured(), engines.numba_problem()
    if engine == "auto" and problem:
        engine = f"auto, which is numpy, since Numba cannot be imported ({problem})"
    elif engine == "auto":
        engine += (
            ", now on numba"
            if engines.switched
            else ", on numpy until there is enough work for numba"
        )
    lines = {"arraywood": __version__, "engine": engine, "python": platform.python_version()}
    for package in _PACKAGES:
        try:
            lines[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            lines[package] = "not installed"
    lines["platform"] = platform.platform()
    print("\n".join(f"{name:>12}: {value}" for name, value in lines.items()))
