"""A job: a kind of work, with the kernels that do it and their check against NumPy."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from arraywood._utils.arrays import Array

if TYPE_CHECKING:
    from arraywood._jit.kernel import AnyKernel


@dataclass(frozen=True)
class Job:
    """Base of the kinds of work that have kernels. Its text is what users are told."""

    #: About how long its kernels take to compile.
    compile_seconds: ClassVar[float] = 1.0
    #: How far the engines' results may be apart.
    tolerance: ClassVar[float] = 0.0

    def kernels(self) -> "list[AnyKernel]":
        """Import and return the kernels."""
        raise NotImplementedError

    def trial(self, on_kernels: bool) -> list[Array]:
        """Do a small fixed piece of this work with one engine, and return all its results."""
        raise NotImplementedError

    def load(self) -> "list[AnyKernel]":
        """Load the kernels that are in the cache, and return the others."""
        with paused_collector():
            return [kernel for kernel in self.kernels() if not kernel.load()]

    def check(self) -> None:
        """Raise RuntimeError unless the kernels, which must be loaded, give NumPy's results."""
        for found, expected in zip(self.trial(True), self.trial(False), strict=True):
            are_alike = found.shape == expected.shape
            if not (are_alike and np.allclose(found, expected, 0, self.tolerance, equal_nan=True)):
                raise RuntimeError(f"The machine code for {self} does not give NumPy's result")

    def build(
        self, missing: "list[AnyKernel]", processors: list[str]
    ) -> "dict[AnyKernel, dict[str, bytes]]":
        """Compile and check the `missing` kernels, and return their code for each processor.

        The job's other kernels must be loaded, and this machine must run all the processors' code.
        That of the first stays loaded.
        """
        with paused_collector():
            objects = {kernel: kernel.compile(processors) for kernel in missing}
        try:
            for processor in reversed(processors):
                for kernel in missing:
                    kernel.link(objects[kernel][processor])
                self.check()
        except BaseException:
            for kernel in missing:
                kernel.unlink()
            raise
        return objects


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
