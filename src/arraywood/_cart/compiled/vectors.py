"""Short vectors for the kernels: 64 bytes of numbers that one instruction works on together.

A vector has 16 *lanes* of 32 bits, or 8 of 64. Operators work lane by lane, as in NumPy, and repeat
a single number for every lane. Comparing gives a vector of flags. LLVM uses whatever registers the
processor has. Numba's own loops need dozens of elements to repay their set-up, and most nodes are
smaller than that.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

_ARITHMETIC = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.rshift: "ashr",
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
}


class _Vector(types.Type):
    def __init__(self, dtype: Any, n_lanes: int) -> None:
        self.dtype, self.n_lanes = dtype, n_lanes
        super().__init__(f"{dtype}x{n_lanes}")

    @classmethod
    def of(cls, dtype: Any) -> "_Vector":
        return cls(dtype, 512 // dtype.bitwidth)


@register_model(_Vector)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.n_lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, kind: _Vector) -> Any:
    if given == kind:
        return value
    empty = ir.Constant(context.get_value_type(kind), None)
    number = context.cast(builder, value, given, kind.dtype)
    first_lane = ir.Constant(ir.VectorType(cgutils.int32_t, kind.n_lanes), None)
    filled = builder.insert_element(empty, number, cgutils.int32_t(0))
    return builder.shuffle_vector(filled, empty, first_lane)


def _define(operation: Any) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, given: Any, _: Any) -> Any:
            if not isinstance(given[0], _Vector):
                return None
            flags = _Vector(types.boolean, given[0].n_lanes)
            return (flags if operation in _COMPARISONS else given[0])(*given)

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, _Vector, types.Number)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, given = signature.args
        both = values[0], _as_vector(context, builder, values[1], given, kind)
        is_float = isinstance(kind.dtype, types.Float)
        if operation in _ARITHMETIC:
            return getattr(builder, "f" * is_float + _ARITHMETIC[operation])(*both)
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        return compare(_COMPARISONS[operation], *both)


for _operation in _ARITHMETIC | _COMPARISONS:
    _define(_operation)


def _address(context: Any, builder: Any, given: Any, values: Any, n_lanes: int) -> Any:
    array, start = values[:2]
    if isinstance(given, types.Array):  # See `primitives`: its bounds are to be checked.
        array = context.make_array(given)(context, builder, array)
        for index in start, builder.add(start, start.type(n_lanes - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
        array = array.data
    vector = ir.VectorType(array.type.pointee, n_lanes)
    return builder.bitcast(builder.gep(array, [start]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return the vector that begins at ``array[start]``."""
    kind = _Vector.of(array.dtype)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, kind.n_lanes), align=1)

    return kind(array, types.int64), generate


@intrinsic
def load_eight(_: Any, array: Any, start: Any) -> Any:
    """Do as `load` for only eight numbers of 32 bits, to go with those of 64."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, 8), align=1)

    return _Vector(array.dtype, 8)(array, types.int64), generate


@intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """Flag the first `count` of eight lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        counts = _as_vector(context, builder, values[0], types.int64, _Vector.of(types.int64))
        return builder.icmp_signed("<", ir.Constant(counts.type, list(range(8))), counts)

    return _Vector(types.boolean, 8)(types.int64), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector, or as many copies of a number, from ``array[start]`` on."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        kind = _Vector.of(array.dtype)
        value = _as_vector(context, builder, values[2], vector, kind)
        builder.store(value, _address(context, builder, array, values, kind.n_lanes), align=1)

    return types.void(array, types.int64, vector), generate


@intrinsic
def filled(_: Any, number: Any) -> Any:
    """Return a vector of copies of a number."""
    kind = _Vector.of(number)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], number, kind)

    return kind(number), generate


@intrinsic
def where(_: Any, flags: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, as `numpy.where` does. The result has the type of `if_true`."""
    kind = _Vector(getattr(if_true, "dtype", if_true), flags.n_lanes)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = _as_vector(context, builder, values[1], if_true, kind)
        return builder.select(
            values[0], first, _as_vector(context, builder, values[2], if_false, kind)
        )

    return kind(flags, if_true, if_false), generate


@intrinsic
def bits(_: Any, flags: Any) -> Any:
    """Return flags as the bits of an integer, the first lane lowest."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(flags.n_lanes)), ir.IntType(64))

    return types.int64(flags), generate


@intrinsic
def count_bits(_: Any, integer: Any) -> Any:
    """Return how many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, integer: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def _reduction(sign: str) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            is_float = isinstance(vector.dtype, types.Float)
            (own,) = values
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            # Each step joins every lane with a partner, and so halves those that matter.
            for step in (8, 4, 2, 1)[vector.n_lanes == 8 :]:
                partners = [lane ^ step for lane in range(vector.n_lanes)]
                order = ir.Constant(ir.VectorType(cgutils.int32_t, vector.n_lanes), partners)
                other = builder.shuffle_vector(own, own, order)
                if sign == "+":
                    own = builder.add(own, other)
                else:
                    own = builder.select(compare(sign, other, own), other, own)
            return builder.extract_element(own, cgutils.int32_t(0))

        return vector.dtype(vector), generate

    return intrinsic(reduce)


#: The highest and the lowest of a vector's lanes, and the sum of integer ones.
highest_lane, lowest_lane, sum_lanes = map(_reduction, "><+")
