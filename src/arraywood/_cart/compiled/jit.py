"""How kernels are compiled and cached."""

import hashlib
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives infinity or NaN, as in NumPy.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Let other kernels call a function."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def small_kernel(function: Function) -> Function:
    """Do as `kernel` for a function that is so short, or so hot, that it should be inlined."""
    return cast(Function, register_jitable(**_OPTIONS, forceinline=True)(function))


def rough_kernel(function: Function) -> Function:
    """Do as `kernel`, but let arithmetic be reordered. Only for estimates that have a margin."""
    return cast(Function, register_jitable(**_OPTIONS | {"fastmath": True})(function))


def by_type(
    part: str, modules: Mapping[type, Any], **options: bool
) -> Callable[[Function], Function]:
    """Make a function stand for its namesake in the module for one part of its first argument."""

    def decorate(stub: Function) -> Function:
        @wraps(stub)
        def choose(first: Any, *_: Any) -> Any:
            kind = first[first.fields.index(part)].instance_class
            return getattr(modules[kind], stub.__name__)

        overload(stub, jit_options=_OPTIONS | options, strict=False)(choose)
        return stub

    return decorate


class _Announcer(event.Listener):
    """Says, once in a process, why the user has to wait."""

    has_spoken = False

    def on_start(self, _: Any) -> None:
        if not _Announcer.has_spoken:
            _Announcer.has_spoken = True
            print("arraywood: compiling its kernels; later runs will reuse them.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


@cache
def _source_digest() -> str:
    """Identify the code of all kernels. Numba's cache would notice changes in only one file."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for part in ("_cart/compiled", "_cart/rules", "_cart/targets", "_cart/model"):
        for path in sorted((package / part).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


_compiled: dict[tuple[Any, str], Any] = {}
_compiling = threading.Lock()


def run(function: Any, variant: str, *arguments: Any, n_inputs: int = 0) -> Any:
    """Call a function as compiled code, without the interpreter lock.

    `variant` names the types of the arguments, which must be the same whenever it is. The first
    `n_inputs` of them are arrays, or tuples of arrays, that may be read-only.
    """
    if (function, variant) not in _compiled:
        with _compiling:
            if (function, variant) not in _compiled:
                _compiled[function, variant] = _compile(function, variant, arguments, n_inputs)
    return _compiled[function, variant](*arguments)


def _compile(function: Any, variant: str, arguments: tuple[Any, ...], n_inputs: int) -> Any:
    # Each variant gets a name, and so a cache file, of its own. Two processes that add different
    # variants to one file at once can overwrite each other's.
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{variant}_{_source_digest()}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(named)
    with suppress(RuntimeError):  # No folder is writable.
        compiled.enable_caching()
    kinds = list(map(numba.typeof, arguments))
    signature = *map(_read_only, kinds[:n_inputs]), *kinds[n_inputs:]
    with event.install_listener("numba:compile", _Announcer()):
        compiled.compile(signature)
    compiled.disable_compile()
    return compiled


def _read_only(kind: Any) -> Any:
    if isinstance(kind, numba.types.Array):
        return kind.copy(readonly=True)
    return numba.types.Tuple([each.copy(readonly=True) for each in kind])
