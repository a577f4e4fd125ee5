"""The kinds of processor that code is compiled for, under LLVM's names."""

import os
from functools import cache
from typing import Any

from llvmlite import binding

#: The levels of x86-64, from the best, with the features that each adds to the next.
_X86_LEVELS = {
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
}


@cache
def processors() -> list[str]:
    """Return the kinds whose code may run on this machine, the best first."""
    if not binding.get_process_triple().startswith("x86_64"):
        return ["generic"]
    features, levels = _allowed_features(), list[str]()
    for level, needed in reversed(_X86_LEVELS.items()):
        if not features.issuperset(needed.split()):
            break
        levels.insert(0, level)
        if level == os.environ.get("NUMBA_CPU_NAME"):
            break
    return levels or ["generic"]


def _allowed_features() -> set[str]:
    """Return this processor's features, less those that Numba's variables rule out."""
    features = {name for name, is_there in binding.get_host_cpu_features().items() if is_there}
    is_generic = os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic"
    listed = os.environ.get("NUMBA_CPU_FEATURES", "" if is_generic else None)
    if listed is not None:
        features = {name for name in features if f"+{name}" in listed.split(",")}
    if os.environ.get("NUMBA_ENABLE_AVX", "").strip() == "0":
        features = {name for name in features if not name.startswith("avx")}
    return features


def require_executable_memory() -> None:
    """Raise OSError where a process may not run code that it has loaded, as under some services.

    LLVM would load it all the same, and the first call would end the process.
    """
    binding.check_jit_execution()


def target_machine(processor: str) -> Any:
    """Return LLVM's description of a kind of processor, with the options that Numba gives it."""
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
