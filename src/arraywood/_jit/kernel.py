"""Compiling a kernel, loading its machine code, and calling that."""

import ctypes
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from inspect import get_annotations
from pathlib import Path
from typing import Any, Generic, TypeVar

from arraywood._jit import cache
from arraywood._jit.structs import Struct

State = TypeVar("State", bound=Struct)


@contextmanager
def paused_collector() -> Iterator[None]:
    """Pause the garbage collector while LLVM is imported, or a kernel compiled.

    Their many objects set off full collections that free little. In a short script, one of those
    takes as long as the fit.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Kernel(Generic[State]):
    """A function of one struct, to be run as machine code and without the interpreter lock.

    Parameters
    ----------
    function : callable
        Its one parameter is annotated with the struct's class.
    **parts : type
        For each field of the struct that can hold several subclasses, the one to compile for.
    """

    def __init__(self, function: Callable[[State], None], **parts: type[Struct]) -> None:
        self._function, self._parts = function, parts
        self.name = " ".join([function.__name__, *(each.__name__ for each in parts.values())])
        self._entry: Any = None

    def __call__(self, state: State) -> None:
        """Run the kernel, which must be loaded."""
        for name, part in self._parts.items():
            if type(getattr(state, name)) is not part:
                raise TypeError(f"The kernel {self.name} needs a {part.__name__} as its {name}.")
        if self._entry(state.address):
            raise IndexError(f"The kernel {self.name} used an index that is out of bounds.")

    @cached_property
    def key(self) -> str:
        """The stem of the kernel's files in the cache."""
        return cache.key_of(f"{self._function.__module__}.{self.name}")

    def load(self) -> bool:
        """Load the best stored code that this machine can run; return whether there is any."""
        if self._entry is None:
            stored = (cache.read(self.key, processor) for processor in cache.processors())
            if code := next(filter(None, stored), None):
                self._link(code)
        return self._entry is not None

    def compile(self, processors: list[str] | None = None) -> dict[str, bytes]:
        """Return the object code for some processors, by default this one, and load this one's."""
        with paused_collector():
            from arraywood._jit import compiler

            struct = next(iter(get_annotations(self._function).values()))
            code = compiler.intermediate_code(self._function, struct, self._parts)
        own = cache.processors()[0]
        objects = {each: compiler.object_code(code, _machine(each)) for each in processors or [own]}
        if own in objects and self._entry is None:
            self._link(objects[own])
        return objects

    def store(self, folder: Path, objects: dict[str, bytes]) -> None:
        """Write what `compile` returned to one of the cache's folders."""
        for processor, code in objects.items():
            cache.write(folder, self.key, processor, code)
        (folder / f"{self.key}.failed").unlink(missing_ok=True)

    def _link(self, code: bytes) -> None:
        from llvmlite import binding

        # The engine owns the memory that the code is in.
        self._engine = binding.create_mcjit_compiler(
            binding.parse_assembly(""), _machine("generic")
        )
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        if not (address := self._engine.get_function_address("entry")):
            raise RuntimeError(f"The kernel {self.name} cannot be loaded")
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(address)


def _machine(processor: str) -> Any:
    """Return LLVM's description of a kind of processor, with the options that Numba gives it."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    # LLVM overrates the instructions that load and store scattered lanes. LLVM 15, which Numba 0.61
    # has, cannot be told so, and would complain on standard error.
    can_be_told = target.name.startswith("x86") and binding.llvm_version_info[0] > 15
    features = "+prefer-no-gather,+prefer-no-scatter" if can_be_told else ""
    return target.create_target_machine(
        processor, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )
