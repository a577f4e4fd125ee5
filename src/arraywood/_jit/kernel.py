"""Compiling a kernel, loading its machine code, and calling that."""

import ctypes
from collections.abc import Callable
from functools import cached_property, partial
from inspect import get_annotations
from pathlib import Path
from typing import Any, Generic, TypeVar

from arraywood._jit import cache
from arraywood._jit.structs import Struct

State = TypeVar("State", bound=Struct)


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
        self._struct = next(iter(get_annotations(function).values()))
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
            from arraywood._jit.processors import processors, require_executable_memory

            require_executable_memory()
            stored = (cache.read(self.key, processor) for processor in processors())
            if code := next(filter(None, stored), None):
                self.link(code)
        return self._entry is not None

    def compile(self, processors: list[str]) -> dict[str, bytes]:
        """Return the object code for some processors, as yet unchecked."""
        from arraywood._jit.compiler import program
        from arraywood._jit.processors import target_machine

        code = program.intermediate_code(self._function, self._struct, self._parts)
        return {each: program.object_code(code, target_machine(each)) for each in processors}

    def store(self, folder: Path, objects: dict[str, bytes]) -> None:
        """Write what `compile` returned to one of the cache's folders."""
        for processor, code in objects.items():
            cache.write(folder, self.key, processor, code)

    def link(self, code: bytes) -> None:
        """Make calls run this object code."""
        from llvmlite import binding

        from arraywood._jit.processors import target_machine

        # The engine owns the memory that the code is in.
        empty = binding.parse_assembly("")
        engine = binding.create_mcjit_compiler(empty, target_machine("generic"))
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        if not (address := engine.get_function_address("entry")):
            raise RuntimeError(f"The kernel {self.name} cannot be loaded")
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(address)
        self._engine = engine

    def link_uncompiled(self) -> None:
        """Make calls run the function as plain Python."""
        from arraywood._jit import uncompiled

        self._entry = partial(uncompiled.run, self._function, self._struct, self._parts)

    def unlink(self) -> None:
        """Forget the code that is loaded."""
        self._entry = None


AnyKernel = Kernel[Any]
