"""A few operations that the kernels need and Numba lacks.

Inside the kernels an array is a bare pointer. Indexing it needs no test for negative indices, so
loops become vector instructions. Nothing checks those indices, unless Numba's
``NUMBA_BOUNDSCHECK=1`` is set; the arrays then stay arrays.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Pointers(types.Type):
    """A named tuple of pointers that is itself passed on as one pointer, however long it is."""

    def __init__(self, arrays: Any) -> None:
        self.instance_class = arrays.instance_class
        # A boolean is stored as a byte, and a pointer to it would not convert that.
        elements = [types.uint8 if each.dtype == types.boolean else each.dtype for each in arrays]
        self.fields = dict(zip(arrays.fields, map(types.CPointer, elements), strict=True))
        super().__init__(f"{self.instance_class.__name__}{elements}")


register_model(_Pointers)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Pointers

    def generic_resolve(self, kind: _Pointers, name: str) -> Any:
        return kind.fields.get(name)


@lower_getattr_generic(_Pointers)
def _load_field(context: Any, builder: Any, kind: _Pointers, table: Any, name: str) -> Any:
    table = builder.bitcast(table, context.get_value_type(kind.fields[name]).as_pointer())
    field = builder.load(cgutils.gep(builder, table, list(kind.fields).index(name)))
    # The table never changes, so a loop need read a pointer only once.
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


@intrinsic
def pointers(_: Any, arrays: Any) -> Any:
    """Turn a named tuple of arrays into one of pointers, good until the calling function ends."""

    def unchanged(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, signature.return_type, arguments[0])
        return arguments[0]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = cgutils.voidptr_t
        table = cgutils.alloca_once(builder, address, len(arrays))
        for index, kind in enumerate(arrays):
            array = context.make_array(kind)(
                context, builder, builder.extract_value(arguments[0], index)
            )
            builder.store(builder.bitcast(array.data, address), cgutils.gep(builder, table, index))
        # An empty instruction hands the table on, so no read can move ahead of its filling.
        barrier = ir.FunctionType(address, [address])
        return builder.asm(barrier, "", "=r,0,~{memory}", [builder.bitcast(table, address)], True)

    if numba.config.BOUNDSCHECK or not isinstance(arrays, types.BaseNamedTuple):
        return arrays(arrays), unchanged
    return _Pointers(arrays)(arrays), generate


@intrinsic
def tail(_: Any, array: Any, start: Any) -> Any:
    """Return ``array[start:]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(array, types.CPointer):
            return builder.gep(values[0], [values[1]])
        return context.compile_internal(builder, lambda own, at: own[at:], signature, values)

    return array(array, types.int64), generate


@intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return one of two numbers without a branch, for a condition that cannot be predicted."""
    kind = types.float64 if isinstance(if_true, types.Float) else types.int64

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        selected = builder.select(*arguments)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return kind(types.boolean, kind, kind), generate
