"""Structs, buffers and vectors: their types, and the instructions that read and write them."""

import ctypes
import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from arraywood._jit import intrinsics
from arraywood._jit.cache import checks_bounds
from arraywood._jit.structs import Struct

INT32, INT64 = ir.IntType(32), ir.IntType(64)


def require(condition: object, reason: str) -> None:
    """Refuse an operation while types are inferred. Numba adds the line."""
    if not condition:
        raise TypingError(reason)


def define(key: Any, result: Callable[..., Any], generate: Callable[..., Any], *first: Any) -> Any:
    """Teach Numba a call: its `result` type, and how to `generate` it.

    `first` are the types of its first arguments, where `key` has other meanings too.
    """

    class Template(templates.AbstractTemplate):
        def generic(self, given: Any, keywords: Any) -> Any:
            if not all(map(isinstance, given, first)):
                return None
            require(not keywords, "Arguments are passed by position")
            receiver = getattr(self, "this", None)
            kinds = tuple(map(types.unliteral, given))
            returned = result(*kinds) if receiver is None else result(receiver, *kinds)
            return templates.signature(returned, *kinds, recvr=receiver)

    Template.key = staticmethod(key)
    templates.builtin_registry.register_global(key, types.Function(Template))
    lower_builtin(key, *first, types.VarArg(types.Any))(
        lambda context, builder, signature, values: generate(
            Code(context, builder, signature), *values
        )
    )
    return Template


class StructType(types.Type):
    """The address of a struct."""

    def __init__(self, struct: type[Struct], parts: Mapping[str, type[Struct]] | None = None):
        self.struct, self.parts = struct, parts or {}
        names = (f"{each.__module__}.{each.__name__}" for each in (struct, *self.parts.values()))
        super().__init__(" ".join(names))

    @property
    def key(self) -> Any:
        """What tells types apart. Numba would take the name, which two classes can share."""
        return self.struct, *self.parts.items()

    def stored(self, name: str) -> Any:
        """Return the type that a field has in memory."""
        kind, dtype = self.struct.fields[name]
        is_open = issubclass(kind, Struct) and kind.__subclasses__() and name not in self.parts
        require(not is_open, f"The kernel must be told which subclass the field {name} holds")
        kind = self.parts.get(name, kind)
        element = StructType(kind) if issubclass(kind, Struct) else numba.from_dtype(np.dtype(kind))
        return element if dtype is None else BufferType(element)


class BufferType(types.Type):
    """An address and a length."""

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Buffer[{element}]")


class VectorType(types.Type):
    """Lanes of one type; by default as many as fill 64 bytes."""

    def __init__(self, element: Any, n_lanes: int | None = None) -> None:
        self.element, self.n_lanes = element, n_lanes or 512 // element.bitwidth
        super().__init__(f"{element}x{self.n_lanes}")


register_model(StructType)(models.OpaqueModel)


@register_model(BufferType)
class _BufferModel(models.StructModel):
    def __init__(self, manager: Any, kind: BufferType) -> None:
        super().__init__(manager, kind, [("address", types.voidptr), ("length", types.int64)])


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.n_lanes))


def widened(kind: Any) -> Any:
    """Return the type that a stored value has once it is read."""
    if isinstance(kind, types.Integer):
        return types.int64
    return types.float64 if isinstance(kind, types.Float) else kind


def fits(given: Any, wanted: Any) -> bool:
    """Whether a number or a vector can stand for another, without losing a fraction."""
    if isinstance(wanted, VectorType):
        return given == wanted or fits(given, wanted.element)
    if isinstance(given, types.Float):
        return isinstance(wanted, types.Float)
    numbers = types.Integer, types.Float, types.Boolean
    return isinstance(given, numbers) and isinstance(wanted, numbers)


class Code:
    """Writes the instructions of one operation."""

    def __init__(self, context: Any, builder: Any, signature: Any = None) -> None:
        self.context, self.builder = context, builder
        if signature is not None:
            self.kinds, self.result = signature.args, signature.return_type

    def cast(self, value: Any, given: Any, wanted: Any) -> Any:
        """Convert a value. A number becomes a vector by being repeated."""
        if not isinstance(wanted, VectorType) or given == wanted:
            return self.context.cast(self.builder, value, given, wanted)
        empty = ir.Constant(self.context.get_value_type(wanted), None)
        vector = self.builder.insert_element(
            empty, self.cast(value, given, wanted.element), INT32(0)
        )
        return self.shuffle(vector, [0] * wanted.n_lanes)

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        """Return the listed lanes of a vector."""
        order = ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)
        return self.builder.shuffle_vector(vector, vector, order)

    def element(self, kind: BufferType, buffer: Any, index: Any, count: int = 1) -> Any:
        """Return the address of `count` elements of a buffer."""
        address, length = (self.builder.extract_value(buffer, part) for part in (0, 1))
        if checks_bounds() and count:
            for each in index, self.builder.add(index, INT64(count - 1)):
                cgutils.do_boundscheck(self.context, self.builder, each, length)
        if isinstance(kind.element, StructType):
            element = ir.ArrayType(ir.IntType(8), ctypes.sizeof(kind.element.struct.layout))
        else:
            element = self.context.get_data_type(kind.element)
        first = self.builder.bitcast(address, element.as_pointer())
        wanted = self.builder.gep(first, [index], inbounds=True)
        return self.builder.bitcast(wanted, cgutils.voidptr_t)

    def field(self, kind: StructType, struct: Any, name: str) -> Any:
        """Return the address of a field."""
        offset = getattr(kind.struct.layout, name).offset
        return self.builder.gep(struct, [INT64(offset)], inbounds=True)

    def read(self, address: Any, stored: Any, region: str) -> Any:
        """Load a value and widen it. Memory in different regions never overlaps."""
        model = self.context.data_model_manager[stored]
        pointer = self.builder.bitcast(address, model.get_data_type().as_pointer())
        value = self._in_region(self.builder.load(pointer, align=1), region)
        if isinstance(stored, StructType | BufferType):
            # A kernel never changes an address, so a loop need read it only once.
            value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return self.cast(model.from_data(self.builder, value), stored, widened(stored))

    def write(self, address: Any, stored: Any, region: str, value: Any, given: Any) -> None:
        """Convert a value, and store it."""
        model = self.context.data_model_manager[stored]
        data = model.as_data(self.builder, self.cast(value, given, stored))
        pointer = self.builder.bitcast(address, data.type.as_pointer())
        self._in_region(self.builder.store(data, pointer, align=1), region)

    def _in_region(self, instruction: Any, region: str) -> Any:
        # With LLVM's type-based alias analysis, fields stay in registers while buffers change.
        metadata = self.builder.module.add_metadata
        node = metadata([region, metadata(["arraywood"]), INT64(0)])
        instruction.set_metadata("tbaa", metadata([node, node, INT64(0)]))
        return instruction


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    if name not in kind.struct.fields:
        constant = getattr(kind.struct, name)
        return context.get_constant(numba.typeof(constant), constant)
    code = Code(context, builder)
    return code.read(code.field(kind, struct, name), kind.stored(name), f"{kind}.{name}")


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    code, (kind, given) = Code(context, builder), signature.args
    address = code.field(kind, values[0], name)
    code.write(address, kind.stored(name), f"{kind}.{name}", values[1], given)


def _item_type(buffer: BufferType, index: Any) -> Any:
    if isinstance(index, types.SliceType):
        return buffer
    require(fits(index, types.int64), "An index is a whole number")
    return widened(buffer.element)


def _set_item_type(buffer: BufferType, index: Any, value: Any) -> Any:
    require(fits(index, types.int64), "An index is a whole number")
    require(fits(value, buffer.element), f"A {buffer} cannot take a {value}")
    return types.none


def _load_type(n_lanes: int | None, buffer: BufferType, start: Any) -> Any:
    is_signed = buffer.element in types.signed_domain | types.real_domain
    require(is_signed and start == types.int64, "A vector has signed numbers, from a whole index")
    return VectorType(buffer.element, n_lanes)


def _store_type(buffer: BufferType, start: Any, value: Any) -> Any:
    require(fits(value, _load_type(None, buffer, start)), f"A {buffer} cannot take a {value}")
    return types.none


def _get_item(code: Code, buffer: Any, index: Any) -> Any:
    (kind, given), builder = code.kinds, code.builder
    if isinstance(given, types.SliceType):
        start = builder.extract_value(index, 0)
        length = builder.sub(builder.extract_value(buffer, 1), start)
        rest = builder.insert_value(buffer, code.element(kind, buffer, start, 0), 0)
        return builder.insert_value(rest, length, 1)
    address = code.element(kind, buffer, code.cast(index, given, types.int64))
    if isinstance(kind.element, StructType):
        return address
    return code.read(address, kind.element, kind.name)


def _set_item(code: Code, buffer: Any, index: Any, value: Any) -> None:
    kind, given_index, given = code.kinds
    address = code.element(kind, buffer, code.cast(index, given_index, types.int64))
    code.write(address, kind.element, kind.name, value, given)


def _load(code: Code, buffer: Any, start: Any) -> Any:
    address = code.element(code.kinds[0], buffer, start, code.result.n_lanes)
    return code.read(address, code.result, code.kinds[0].name)


def _store(code: Code, buffer: Any, start: Any, value: Any) -> None:
    kind, _, given = code.kinds
    vector = VectorType(kind.element)
    code.write(code.element(kind, buffer, start, vector.n_lanes), vector, kind.name, value, given)


def _is_raised(code: Code, flag: Any) -> Any:
    address = code.element(code.kinds[0], flag, INT64(0))
    return code.builder.trunc(code.builder.load_atomic(address, "monotonic", 1), cgutils.bool_t)


def takes(*wanted: Any, gives: Any) -> Callable[..., Any]:
    """Return the `result` of an operation that has one signature."""

    def result(*kinds: Any) -> Any:
        require(kinds == wanted, f"The arguments must be {wanted}")
        return gives

    return result


define(operator.getitem, _item_type, _get_item, BufferType)
define(operator.setitem, _set_item_type, _set_item, BufferType)
define(len, lambda _: types.int64, lambda code, it: code.builder.extract_value(it, 1), BufferType)
define(intrinsics.load, partial(_load_type, None), _load)
define(intrinsics.load_eight, partial(_load_type, 8), _load)
define(intrinsics.store, _store_type, _store)
define(intrinsics.is_raised, takes(BufferType(types.boolean), gives=types.boolean), _is_raised)
