"""From a kernel to an object file. All use of Numba is here, its private API included.

Numba's own `njit` optimises and assembles every function separately, and again inside each caller.
Here it only infers types and writes LLVM's intermediate code. All functions are then linked
and optimised together, once. The result needs nothing of Numba in order to run.
"""

import ctypes
import operator
from collections.abc import Callable, Mapping
from functools import cache, partial
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from arraywood._jit import intrinsics
from arraywood._jit.structs import Struct

_BYTE_POINTER, _INT32, _INT64 = cgutils.voidptr_t, ir.IntType(32), ir.IntType(64)


def intermediate_code(
    function: Callable[..., None], struct: type[Struct], parts: Mapping[str, type[Struct]]
) -> str:
    """Return LLVM's code for ``int32 entry(struct *)``, which returns 0 unless an index is bad.

    `parts` names the subclass in each field that can hold several.
    """
    if numba.config.DISABLE_JIT:
        raise RuntimeError("Numba's compiler is switched off by NUMBA_DISABLE_JIT")
    kind = _StructType(struct, parts)
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        _Program.current = program = _Program(cpu_target.target_context.codegen(), "kernel")
        compiled = program.compile(function, (kind,))
        module = binding.parse_assembly(str(_entry_module(program, compiled, kind)))
        for each in program.modules:
            module.link_in(binding.parse_assembly(cgutils.normalize_ir_text(str(each))))
        for library in program.linked:
            module.link_in(library._get_module_for_linking(), preserve=True)
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != "entry":
            each.linkage = "internal"
    return str(module)


def _entry_module(program: "_Program", compiled: Any, kind: Any) -> Any:
    """Wrap a compiled function in one that follows C's calling convention."""
    context, module = compiled.target_context, program.create_ir_module("entry")
    entry = ir.Function(module, ir.FunctionType(_INT32, [_BYTE_POINTER]), "entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    callee = context.declare_function(module, compiled.fndesc)
    status, _ = context.call_conv.call_function(builder, callee, types.none, [kind], entry.args)
    builder.ret(builder.zext(status.is_error, _INT32))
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
    called = {each.name for each in module.functions if each.is_declaration} - {"sqrt", "log2"}
    if foreign := [name for name in called if not name.startswith("llvm.")]:
        raise RuntimeError(f"A kernel calls {foreign}, which only Numba provides")
    return bytes(machine.emit_object(module))


# Functions


class _Program(codegen.JITCodeLibrary):
    """Collects the functions of one kernel, and leaves them unoptimised."""

    current: "_Program"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.modules: list[Any] = []
        #: The libraries of Numba's own functions, such as `max`.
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
            self._compiled[function, kinds] = compiler.compile_extra(
                *contexts, function, kinds, None, flags, {}, library=self
            )
        return self._compiled[function, kinds]

    def add_linking_library(self, library: Any) -> None:
        if library is not self:
            self.linked[library] = None

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(module)

    def finalize(self) -> None:
        pass


def _define(key: Any, result: Callable[..., Any], generate: Callable[..., Any], *first: Any) -> Any:
    """Teach Numba a call: its `result` type, or None, and how to `generate` it.

    `first` are the types of its first arguments, where `key` has other meanings too.
    """

    class Template(templates.AbstractTemplate):
        def generic(self, given: Any, _: Any) -> Any:
            if not all(map(isinstance, given, first)):
                return None
            receiver = getattr(self, "this", None)
            kinds = tuple(map(types.unliteral, given))
            returned = result(*[receiver] * (receiver is not None), *kinds)
            return returned and templates.signature(returned, *kinds, recvr=receiver)

    Template.key = staticmethod(key)
    templates.builtin_registry.register_global(key, types.Function(Template))
    lower_builtin(key, *first, types.VarArg(types.Any))(
        lambda context, builder, signature, values: generate(
            _Code(context, builder, signature), *values
        )
    )
    return Template


@cache
def _call_template(function: FunctionType) -> Any:
    """Let kernels call a function. Each set of argument types is compiled once."""

    def result(*kinds: Any) -> Any:
        return _Program.current.compile(function, kinds).signature.return_type

    def generate(code: _Code, *values: Any) -> Any:
        compiled = _Program.current.compile(function, code.kinds)
        return code.context.call_internal(code.builder, compiled.fndesc, compiled.signature, values)

    return _define(function, result, generate)


# Types


class _StructType(types.Type):
    def __init__(self, struct: type[Struct], parts: Mapping[str, type[Struct]] | None = None):
        self.struct, self.parts = struct, parts or {}
        names = (f"{each.__module__}.{each.__name__}" for each in (struct, *self.parts.values()))
        super().__init__(" ".join(names))

    def stored(self, name: str) -> Any:
        """Return the type that a field has in memory."""
        kind, dtype = self.struct.fields[name]
        kind = self.parts.get(name, kind)
        element = (
            _StructType(kind) if issubclass(kind, Struct) else numba.from_dtype(np.dtype(kind))
        )
        return element if dtype is None else _BufferType(element)


class _BufferType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Buffer[{element}]")


class _VectorType(types.Type):
    def __init__(self, element: Any, n_lanes: int | None = None) -> None:
        self.element, self.n_lanes = element, n_lanes or 512 // element.bitwidth
        super().__init__(f"{element}x{self.n_lanes}")


register_model(_StructType)(models.OpaqueModel)


@register_model(_BufferType)
class _BufferModel(models.StructModel):
    def __init__(self, manager: Any, kind: _BufferType) -> None:
        super().__init__(manager, kind, [("address", types.voidptr), ("length", types.int64)])


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.n_lanes))


def _widened(kind: Any) -> Any:
    if isinstance(kind, types.Integer):
        return types.int64
    return types.float64 if isinstance(kind, types.Float) else kind


# Memory


class _Code:
    """Writes the instructions of one operation."""

    def __init__(self, context: Any, builder: Any, signature: Any = None) -> None:
        self.context, self.builder = context, builder
        if signature is not None:
            self.kinds, self.result = signature.args, signature.return_type

    def cast(self, value: Any, given: Any, wanted: Any) -> Any:
        """Convert a value. A number becomes a vector by being repeated."""
        if not isinstance(wanted, _VectorType) or given == wanted:
            return self.context.cast(self.builder, value, given, wanted)
        empty = ir.Constant(self.context.get_value_type(wanted), None)
        vector = self.builder.insert_element(
            empty, self.cast(value, given, wanted.element), _INT32(0)
        )
        return self.shuffle(vector, [0] * wanted.n_lanes)

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        order = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
        return self.builder.shuffle_vector(vector, vector, order)

    def element(self, kind: _BufferType, buffer: Any, index: Any, count: int = 1) -> Any:
        """Return the address of `count` elements of a buffer."""
        address, length = (self.builder.extract_value(buffer, part) for part in (0, 1))
        if numba.config.BOUNDSCHECK and count:
            for each in index, self.builder.add(index, _INT64(count - 1)):
                cgutils.do_boundscheck(self.context, self.builder, each, length)
        if isinstance(kind.element, _StructType):
            element = ir.ArrayType(ir.IntType(8), ctypes.sizeof(kind.element.struct.layout))
        else:
            element = self.context.get_data_type(kind.element)
        first = self.builder.bitcast(address, element.as_pointer())
        return self.builder.bitcast(self.builder.gep(first, [index], inbounds=True), _BYTE_POINTER)

    def field(self, kind: _StructType, struct: Any, name: str) -> Any:
        """Return the address of a field."""
        offset = getattr(kind.struct.layout, name).offset
        return self.builder.gep(struct, [_INT64(offset)], inbounds=True)

    def read(self, address: Any, stored: Any, region: str) -> Any:
        """Load a value and widen it. Memory in different regions never overlaps."""
        model = self.context.data_model_manager[stored]
        pointer = self.builder.bitcast(address, model.get_data_type().as_pointer())
        value = self._in_region(self.builder.load(pointer, align=1), region)
        if isinstance(stored, _StructType | _BufferType):
            # A kernel never changes an address, so a loop need read it only once.
            value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return self.cast(model.from_data(self.builder, value), stored, _widened(stored))

    def write(self, address: Any, stored: Any, region: str, value: Any, given: Any) -> None:
        """Convert a value, and store it."""
        model = self.context.data_model_manager[stored]
        data = model.as_data(self.builder, self.cast(value, given, stored))
        pointer = self.builder.bitcast(address, data.type.as_pointer())
        self._in_region(self.builder.store(data, pointer, align=1), region)

    def _in_region(self, instruction: Any, region: str) -> Any:
        # With LLVM's type-based alias analysis, fields stay in registers while buffers change.
        metadata = self.builder.module.add_metadata
        node = metadata([region, metadata(["arraywood"]), _INT64(0)])
        instruction.set_metadata("tbaa", metadata([node, node, _INT64(0)]))
        return instruction


@infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> Any:
        if name in kind.struct.fields:
            return _widened(kind.stored(name))
        member = getattr(kind.struct, name, None)
        if isinstance(member, FunctionType):
            return types.BoundFunction(_call_template(member), kind)
        return None if member is None else numba.typeof(member)


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, kind: _StructType, struct: Any, name: str) -> Any:
    if name not in kind.struct.fields:
        constant = getattr(kind.struct, name)
        return context.get_constant(numba.typeof(constant), constant)
    code = _Code(context, builder)
    return code.read(code.field(kind, struct, name), kind.stored(name), f"{kind}.{name}")


@lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    code, (kind, given) = _Code(context, builder), signature.args
    address = code.field(kind, values[0], name)
    code.write(address, kind.stored(name), f"{kind}.{name}", values[1], given)


def _item_type(buffer: _BufferType, index: Any) -> Any:
    return buffer if isinstance(index, types.SliceType) else _widened(buffer.element)


def _get_item(code: _Code, buffer: Any, index: Any) -> Any:
    (kind, given), builder = code.kinds, code.builder
    if isinstance(given, types.SliceType):
        start = builder.extract_value(index, 0)
        length = builder.sub(builder.extract_value(buffer, 1), start)
        rest = builder.insert_value(buffer, code.element(kind, buffer, start, 0), 0)
        return builder.insert_value(rest, length, 1)
    address = code.element(kind, buffer, code.cast(index, given, types.int64))
    if isinstance(kind.element, _StructType):
        return address
    return code.read(address, kind.element, kind.name)


def _set_item(code: _Code, buffer: Any, index: Any, value: Any) -> None:
    kind, given_index, given = code.kinds
    address = code.element(kind, buffer, code.cast(index, given_index, types.int64))
    code.write(address, kind.element, kind.name, value, given)


def _load(code: _Code, buffer: Any, start: Any) -> Any:
    address = code.element(code.kinds[0], buffer, start, code.result.n_lanes)
    return code.read(address, code.result, code.kinds[0].name)


def _store(code: _Code, buffer: Any, start: Any, value: Any) -> None:
    kind, _, given = code.kinds
    vector = _VectorType(kind.element)
    code.write(code.element(kind, buffer, start, vector.n_lanes), vector, kind.name, value, given)


def _always(kind: Any) -> Callable[..., Any]:
    return lambda *_: kind


_define(operator.getitem, _item_type, _get_item, _BufferType)
_define(operator.setitem, _always(types.none), _set_item, _BufferType)
_define(len, _always(types.int64), lambda code, it: code.builder.extract_value(it, 1), _BufferType)
_define(intrinsics.load, lambda buffer, _: _VectorType(buffer.element), _load)
_define(intrinsics.load_eight, lambda buffer, _: _VectorType(buffer.element, 8), _load)
_define(intrinsics.store, _always(types.none), _store)


# Vectors


def _lane_by_lane(instruction: str, code: _Code, vector: Any, other: Any) -> Any:
    (kind, given), builder = code.kinds, code.builder
    other, is_float = code.cast(other, given, kind), isinstance(kind.element, types.Float)
    if instruction.isidentifier():
        return getattr(builder, "f" * is_float + instruction)(vector, other)
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(instruction, vector, other)


def _where_type(mask: _VectorType, *choices: Any) -> Any:
    for choice in choices:
        if isinstance(choice, _VectorType):
            return choice
    family = "float" if isinstance(choices[0], types.Float) else "int"
    return _VectorType(getattr(types, f"{family}{512 // mask.n_lanes}"))


def _select(code: _Code, condition: Any, *choices: Any) -> Any:
    selected = code.builder.select(
        condition, *map(partial(code.cast, wanted=code.result), choices, code.kinds[1:])
    )
    selected.set_metadata("unpredictable", code.builder.module.add_metadata([]))
    return selected


def _extreme(comparison: str, code: _Code, vector: Any, other: Any) -> Any:
    builder, is_float = code.builder, isinstance(code.kinds[0].element, types.Float)
    compare = builder.fcmp_ordered if is_float else builder.icmp_signed
    return builder.select(compare(comparison, vector, other), vector, other)


def _to_floats(code: _Code, vector: Any) -> Any:
    is_float = isinstance(code.kinds[0].element, types.Float)
    convert = code.builder.fpext if is_float else code.builder.sitofp
    return convert(vector, code.context.get_value_type(code.result))


def _to_float32s(code: _Code, vector: Any) -> Any:
    narrow = code.builder.fptrunc(vector, ir.VectorType(ir.FloatType(), 8))
    return code.shuffle(narrow, [*range(8)] * 2)


def _to_integers(code: _Code, vector: Any) -> Any:
    kind = ir.FunctionType(vector.type, [vector.type])
    rint = cgutils.get_or_insert_function(code.builder.module, kind, "llvm.rint.v8f64")
    rounded = code.builder.call(rint, [vector])
    return code.builder.fptosi(rounded, code.context.get_value_type(code.result))


def _reduce(instruction: str, code: _Code, vector: Any) -> Any:
    (kind,), builder = code.kinds, code.builder
    is_float = isinstance(kind.element, types.Float)
    # Each step joins every lane with a partner, and so halves the lanes that matter.
    for step in (8, 4, 2, 1)[kind.n_lanes == 8 :]:
        other = code.shuffle(vector, [lane ^ step for lane in range(kind.n_lanes)])
        if instruction == "add":
            vector = (builder.fadd if is_float else builder.add)(vector, other)
        else:
            vector = _extreme(instruction, code, other, vector)
    return code.cast(builder.extract_element(vector, _INT32(0)), kind.element, code.result)


def _first_lanes(code: _Code, count: Any) -> Any:
    counts = code.cast(count, types.int64, _VectorType(types.int64))
    return code.builder.icmp_signed("<", ir.Constant(counts.type, list(range(8))), counts)


def _mask_bits(code: _Code, mask: Any) -> Any:
    return code.builder.zext(code.builder.bitcast(mask, ir.IntType(code.kinds[0].n_lanes)), _INT64)


def _convert(code: _Code, value: Any) -> Any:
    return code.cast(value, code.kinds[0], code.result)


def _reinterpret(code: _Code, value: Any) -> Any:
    return code.builder.bitcast(value, code.context.get_value_type(code.result))


def _rint(code: _Code, value: Any) -> Any:
    rint = code.builder.module.declare_intrinsic("llvm.rint", [value.type])
    return code.builder.call(rint, [value])


def _mask_type(vector: _VectorType, _: Any) -> Any:
    return _VectorType(types.boolean, vector.n_lanes)


def _lane_type(vector: _VectorType) -> Any:
    return _widened(vector.element)


_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "rshift": "ashr"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}
for _name, _instruction in (_ARITHMETIC | {"and_": "and_", "or_": "or_"} | _COMPARISONS).items():
    _result = _mask_type if _name in _COMPARISONS else lambda vector, _: vector
    _define(getattr(operator, _name), _result, partial(_lane_by_lane, _instruction), _VectorType)
for _name in ("add", "sub", "mul", "truediv"):
    _operate = partial(_lane_by_lane, _ARITHMETIC[_name])
    _define(getattr(operator, f"i{_name}"), lambda vector, _: vector, _operate, _VectorType)
_define(intrinsics.minimum, lambda vector, _: vector, partial(_extreme, "<"))
_define(intrinsics.maximum, lambda vector, _: vector, partial(_extreme, ">"))
_define(intrinsics.to_floats, _always(_VectorType(types.float64)), _to_floats)
_define(intrinsics.to_float32s, _always(_VectorType(types.float32)), _to_float32s)
_define(intrinsics.to_integers, _always(_VectorType(types.int64)), _to_integers)
_define(intrinsics.max_lane, _lane_type, partial(_reduce, ">"))
_define(intrinsics.min_lane, _lane_type, partial(_reduce, "<"))
_define(intrinsics.sum_lanes, _lane_type, partial(_reduce, "add"))
_define(intrinsics.int32s, _always(_VectorType(types.int32)), _convert)
_define(intrinsics.int64s, _always(_VectorType(types.int64)), _convert)
_define(intrinsics.float32s, _always(_VectorType(types.float32)), _convert)
_define(intrinsics.float64s, _always(_VectorType(types.float64)), _convert)
_define(intrinsics.first_lanes, _always(_VectorType(types.boolean, 8)), _first_lanes)
_define(intrinsics.where, _where_type, _select)
_define(intrinsics.mask_bits, _always(types.int64), _mask_bits)


# Single numbers

_define(intrinsics.select, lambda _, if_true, __: _widened(if_true), _select)
_define(intrinsics.count_bits, _always(types.int64), lambda code, it: code.builder.ctpop(it))
_define(
    intrinsics.lowest_bit,
    _always(types.int64),
    lambda code, integer: code.builder.cttz(integer, cgutils.true_bit),
)
_define(intrinsics.shift_right, _always(types.int64), lambda code, *both: code.builder.lshr(*both))
_define(intrinsics.float_bits, _always(types.int64), _reinterpret)
_define(intrinsics.float_from_bits, _always(types.float64), _reinterpret)
_define(intrinsics.rint, _always(types.float64), _rint)
