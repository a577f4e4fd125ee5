"""Compiling a kernel's function with all that it calls, and optimising the whole."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import infer_getattr

from arraywood._jit import intrinsics
from arraywood._jit.compiler import subset
from arraywood._jit.compiler.memory import INT32, Code, StructType, define, widened
from arraywood._jit.compiler.operations import BUILTINS
from arraywood._jit.structs import Struct

#: Numba's settings that would change the code, with the values that every kernel is compiled under.
_SETTINGS = dict.fromkeys(
    ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DEBUG_JIT", "EXTEND_VARIABLE_LIFETIMES", "USING_SVML"), 0
)


def intermediate_code(
    function: Callable[..., None], struct: type[Struct], parts: Mapping[str, type[Struct]]
) -> str:
    """Return LLVM's code for ``int32 entry(struct *)``, which returns 0 unless an index is bad.

    `parts` names the subclass in each field that can hold several.
    """
    if numba.config.DISABLE_JIT:
        raise RuntimeError("Numba's compiler is switched off by NUMBA_DISABLE_JIT")
    kind = StructType(struct, parts)
    with global_compiler_lock, _fixed_settings():
        cpu_target.target_context.refresh()
        _Program.current = program = _Program(cpu_target.target_context.codegen(), "kernel")
        compiled = program.compile(function, (kind,))
        module = binding.parse_assembly(str(_entry_module(program, compiled, kind)))
        for each in program.modules:
            module.link_in(binding.parse_assembly(cgutils.normalize_ir_text(str(each))))
        for library in program.linked:
            module.link_in(library._get_module_for_linking(), preserve=True)
    for each in (*module.functions, *module.global_variables):
        # Names that begin so are LLVM's own, and their linkage is part of their meaning.
        if not (each.is_declaration or each.name == "entry" or each.name.startswith("llvm.")):
            each.linkage = "internal"
    return str(module)


@contextmanager
def _fixed_settings() -> Iterator[None]:
    """Overrule the user's settings, which can come from a file that no cache key sees."""
    before = {name: getattr(numba.config, name) for name in _SETTINGS}
    vars(numba.config).update(_SETTINGS)
    try:
        yield
    finally:
        vars(numba.config).update(before)


def _entry_module(program: "_Program", compiled: Any, kind: Any) -> Any:
    """Wrap a compiled function in one that follows C's calling convention."""
    context, module = compiled.target_context, program.create_ir_module("entry")
    entry = ir.Function(module, ir.FunctionType(INT32, [cgutils.voidptr_t]), "entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    callee = context.declare_function(module, compiled.fndesc)
    status, _ = context.call_conv.call_function(builder, callee, types.none, [kind], entry.args)
    builder.ret(builder.zext(status.is_error, INT32))
    return module


def object_code(code: str, machine: Any) -> bytes:
    """Optimise the result of `intermediate_code`, and assemble it for an LLVM target machine."""
    module = binding.parse_assembly(code)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = True
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    # LLVM ends the whole process if it loads code that calls a function which it cannot find.
    declared = {each.name for each in module.functions if each.is_declaration} - {"sqrt", "log2"}
    called = declared.intersection(re.findall(r"call .*?@([\w.]+)\(", str(module)))
    if foreign := [name for name in called if not name.startswith("llvm.")]:
        raise RuntimeError(f"A kernel calls {foreign}, which only Numba provides")
    return bytes(machine.emit_object(module))


class _Program(codegen.JITCodeLibrary):
    """Collects the functions of one kernel, and leaves them unoptimised."""

    current: "_Program"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.modules: list[Any] = []
        #: The libraries of Numba's own functions.
        self.linked: dict[Any, None] = {}
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def compile(self, function: Any, kinds: tuple[Any, ...]) -> Any:
        """Add a function for these types of arguments, with all that it calls."""
        if (function, kinds) not in self._compiled:
            for name in function.__code__.co_names:
                callee = function.__globals__.get(name)
                if isinstance(callee, FunctionType) and callee.__module__ != intrinsics.__name__:
                    _call_template(callee)
            flags = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            flags.nrt = False
            # Division by zero gives infinity or NaN, as in NumPy.
            flags.error_model = "numpy"
            flags.fastmath = vars(function).get("fastmath", False)
            flags.forceinline = vars(function).get("forceinline", False)
            contexts = cpu_target.typing_context, cpu_target.target_context
            with_builtins = FunctionType(function.__code__, BUILTINS | function.__globals__)
            compiled = compiler.compile_extra(
                *contexts, with_builtins, kinds, None, flags, {}, library=self
            )
            subset.check(compiled.type_annotation.blocks, compiled.type_annotation.typemap)
            self._compiled[function, kinds] = compiled
        return self._compiled[function, kinds]

    def add_linking_library(self, library: Any) -> None:
        if library is not self:
            self.linked[library] = None

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(module)

    def finalize(self) -> None:
        pass


@cache
def _call_template(function: FunctionType) -> Any:
    """Let kernels call a function. Each set of argument types is compiled once."""

    def result(*kinds: Any) -> Any:
        return _Program.current.compile(function, kinds).signature.return_type

    def generate(code: Code, *values: Any) -> Any:
        compiled = _Program.current.compile(function, code.kinds)
        return code.context.call_internal(code.builder, compiled.fndesc, compiled.signature, values)

    return define(function, result, generate)


@infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        if name in kind.struct.fields:
            return widened(kind.stored(name))
        member = getattr(kind.struct, name, None)
        if isinstance(member, FunctionType):
            return types.BoundFunction(_call_template(member), kind)
        return None if member is None else numba.typeof(member)
