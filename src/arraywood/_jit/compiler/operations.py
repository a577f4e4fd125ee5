"""The instructions of each intrinsic, and the types that it takes."""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from arraywood._jit import intrinsics
from arraywood._jit.compiler.memory import (
    INT32,
    INT64,
    Code,
    VectorType,
    define,
    fits,
    require,
    takes,
    widened,
)

# Vectors


def _lane_by_lane(instruction: str, code: Code, vector: Any, other: Any) -> Any:
    (kind, given), builder = code.kinds, code.builder
    other, is_float = code.cast(other, given, kind), isinstance(kind.element, types.Float)
    if instruction.isidentifier():
        return getattr(builder, "f" * is_float + instruction)(vector, other)
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(instruction, vector, other)


def _operator_type(name: str, vector: VectorType, other: Any) -> Any:
    require(fits(other, vector), f"A {vector} does not go with a {other}")
    require(isinstance(vector.element, _OPERATORS[name][1]), f"A {vector} has no {name}")
    is_comparison = not _OPERATORS[name][0].isidentifier()
    return VectorType(types.boolean, vector.n_lanes) if is_comparison else vector


def _extreme_type(vector: VectorType, other: Any) -> Any:
    require(vector == other, "Both must be vectors of one type")
    return _operator_type("add", vector, other)


def _where_type(mask: VectorType, *choices: Any) -> Any:
    family = "float" if isinstance(choices[0], types.Float) else "int"
    vectors = [each for each in choices if isinstance(each, VectorType)]
    result = vectors[0] if vectors else VectorType(getattr(types, f"{family}{512 // mask.n_lanes}"))
    require(all(fits(each, result) for each in choices), f"Both choices must fit a {result}")
    require(mask == VectorType(types.boolean, result.n_lanes), f"The mask must fit a {result}")
    return result


def _select(code: Code, condition: Any, *choices: Any) -> Any:
    selected = code.builder.select(
        condition, *map(partial(code.cast, wanted=code.result), choices, code.kinds[1:])
    )
    selected.set_metadata("unpredictable", code.builder.module.add_metadata([]))
    return selected


def _extreme(comparison: str, code: Code, one: Any, other: Any) -> Any:
    """Take one number or vector where it compares so with the other, and else the other."""
    builder, kind = code.builder, getattr(code.kinds[0], "element", code.kinds[0])
    compare = builder.fcmp_ordered if isinstance(kind, types.Float) else builder.icmp_signed
    return builder.select(compare(comparison, one, other), one, other)


def _to_floats(code: Code, vector: Any) -> Any:
    is_float = isinstance(code.kinds[0].element, types.Float)
    convert = code.builder.fpext if is_float else code.builder.sitofp
    return convert(vector, code.context.get_value_type(code.result))


def _to_float32s(code: Code, vector: Any) -> Any:
    narrow = code.builder.fptrunc(vector, ir.VectorType(ir.FloatType(), 8))
    return code.shuffle(narrow, [*range(8)] * 2)


def _to_integers(code: Code, vector: Any) -> Any:
    kind = ir.FunctionType(vector.type, [vector.type])
    rint = cgutils.get_or_insert_function(code.builder.module, kind, "llvm.rint.v8f64")
    rounded = code.builder.call(rint, [vector])
    return code.builder.fptosi(rounded, code.context.get_value_type(code.result))


def _reduce(instruction: str, code: Code, vector: Any) -> Any:
    (kind,), builder = code.kinds, code.builder
    is_float = isinstance(kind.element, types.Float)
    # Each step joins every lane with a partner, and so halves the lanes that matter.
    for step in (8, 4, 2, 1)[kind.n_lanes == 8 :]:
        other = code.shuffle(vector, [lane ^ step for lane in range(kind.n_lanes)])
        if instruction == "add":
            vector = (builder.fadd if is_float else builder.add)(vector, other)
        else:
            vector = _extreme(instruction, code, other, vector)
    return code.cast(builder.extract_element(vector, INT32(0)), kind.element, code.result)


def _first_lanes(code: Code, count: Any) -> Any:
    counts = code.cast(count, types.int64, VectorType(types.int64))
    return code.builder.icmp_signed("<", ir.Constant(counts.type, list(range(8))), counts)


def _mask_bits(code: Code, mask: Any) -> Any:
    return code.builder.zext(code.builder.bitcast(mask, ir.IntType(code.kinds[0].n_lanes)), INT64)


def _convert(code: Code, value: Any) -> Any:
    return code.cast(value, code.kinds[0], code.result)


def _reinterpret(code: Code, value: Any) -> Any:
    return code.builder.bitcast(value, code.context.get_value_type(code.result))


def _mask_bits_type(mask: VectorType) -> Any:
    require(mask.element == types.boolean, "It takes a mask")
    return types.int64


def _lane_type(vector: VectorType) -> Any:
    return widened(_extreme_type(vector, vector).element)


def _to_floats_type(vector: VectorType) -> Any:
    require(_extreme_type(vector, vector).n_lanes == 8, "It takes eight numbers")
    return _FLOAT64S


#: For each operator of vectors: its instruction or comparison, and the lanes that it takes.
_OPERATORS: dict[str, tuple[str, Any]] = {
    **{name: (name, types.Number) for name in ("add", "sub", "mul")},
    **{name: (name, types.Integer | types.Boolean) for name in ("and_", "or_")},
    "truediv": ("div", types.Float),
    "rshift": ("ashr", types.Integer),
    **{"lt": ("<", types.Number), "le": ("<=", types.Number), "eq": ("==", types.Number)},
    **{"gt": (">", types.Number), "ge": (">=", types.Number)},
}
_INT, _FLOAT = types.int64, types.float64
_INT32S, _INT64S, _FLOAT32S, _FLOAT64S = map(VectorType, (types.int32, _INT, types.float32, _FLOAT))
for _name, (_instruction, _) in _OPERATORS.items():
    _typed, _generated = partial(_operator_type, _name), partial(_lane_by_lane, _instruction)
    define(getattr(operator, _name), _typed, _generated, VectorType)
    if _in_place := getattr(operator, f"i{_name.rstrip('_')}", None):
        define(_in_place, _typed, _generated, VectorType)
define(intrinsics.minimum, _extreme_type, partial(_extreme, "<"))
define(intrinsics.maximum, _extreme_type, partial(_extreme, ">"))
define(intrinsics.to_floats, _to_floats_type, _to_floats)
define(intrinsics.to_float32s, takes(_FLOAT64S, gives=_FLOAT32S), _to_float32s)
define(intrinsics.to_integers, takes(_FLOAT64S, gives=_INT64S), _to_integers)
define(intrinsics.max_lane, _lane_type, partial(_reduce, ">"))
define(intrinsics.min_lane, _lane_type, partial(_reduce, "<"))
define(intrinsics.sum_lanes, _lane_type, partial(_reduce, "add"))
define(intrinsics.int32s, takes(_INT, gives=_INT32S), _convert)
define(intrinsics.int64s, takes(_INT, gives=_INT64S), _convert)
define(intrinsics.float32s, takes(_FLOAT, gives=_FLOAT32S), _convert)
define(intrinsics.float64s, takes(_FLOAT, gives=_FLOAT64S), _convert)
define(intrinsics.first_lanes, takes(_INT, gives=VectorType(types.boolean, 8)), _first_lanes)
define(intrinsics.where, _where_type, _select)
define(intrinsics.mask_bits, _mask_bits_type, _mask_bits)


# Single numbers


def _shared_type(one: Any, other: Any) -> Any:
    require(one == other and one in (_INT, _FLOAT), "Both must be int, or both float")
    return one


def _select_type(condition: Any, *choices: Any) -> Any:
    require(condition == types.boolean, "The condition must be a bool")
    return _shared_type(*choices)


def _call(name: str, code: Code, number: Any) -> Any:
    """Call a function of one float: LLVM's, or the C library's."""
    kind = ir.FunctionType(number.type, [number.type])
    function = cgutils.get_or_insert_function(code.builder.module, kind, name)
    if not name.startswith("llvm."):
        # Or LLVM might put the vector version of Intel's SVML in its place.
        function.attributes |= {"nobuiltin", "nounwind", "readnone"}
    return code.builder.call(function, [number])


def _rounded(code: Code, number: Any) -> Any:
    return code.builder.fpext(code.builder.fptrunc(number, ir.FloatType()), number.type)


def _float32_bits(code: Code, number: Any) -> Any:
    narrow = code.builder.fptrunc(number, ir.FloatType())
    return code.builder.sext(code.builder.bitcast(narrow, INT32), INT64)


def _float32_from_bits(code: Code, integer: Any) -> Any:
    narrow = code.builder.bitcast(code.builder.trunc(integer, INT32), ir.FloatType())
    return code.builder.fpext(narrow, ir.DoubleType())


_OF_INT, _OF_INTS = takes(_INT, gives=_INT), takes(_INT, _INT, gives=_INT)
_OF_FLOAT = takes(_FLOAT, gives=_FLOAT)
define(intrinsics.select, _select_type, _select)
define(intrinsics.count_bits, _OF_INT, lambda code, it: code.builder.ctpop(it))
define(intrinsics.lowest_bit, _OF_INT, lambda code, it: code.builder.cttz(it, cgutils.true_bit))
define(intrinsics.shift_right, _OF_INTS, lambda code, *both: code.builder.lshr(*both))
define(intrinsics.wrapping_product, _OF_INTS, lambda code, *both: code.builder.mul(*both))
define(intrinsics.float_bits, takes(_FLOAT, gives=_INT), _reinterpret)
define(intrinsics.float_from_bits, takes(_INT, gives=_FLOAT), _reinterpret)
define(intrinsics.float32_bits, takes(_FLOAT, gives=_INT), _float32_bits)
define(intrinsics.float32_from_bits, takes(_INT, gives=_FLOAT), _float32_from_bits)
define(intrinsics.nearest_float32, _OF_FLOAT, _rounded)
define(intrinsics.square, _OF_FLOAT, lambda code, it: code.builder.fmul(it, it))
define(intrinsics.rint, _OF_FLOAT, partial(_call, "llvm.rint.f64"))
define(intrinsics.sqrt, _OF_FLOAT, partial(_call, "llvm.sqrt.f64"))
define(intrinsics.log2, _OF_FLOAT, partial(_call, "log2"))

#: What a kernel gets in place of these builtins. Numba would compile and optimise each of its own
#: apart, under the user's settings.
BUILTINS: dict[str, Any] = {name: lambda *_: None for name in ("min", "max", "int", "float")}
define(BUILTINS["min"], _shared_type, lambda code, one, other: _extreme("<", code, other, one))
define(BUILTINS["max"], _shared_type, lambda code, one, other: _extreme(">", code, other, one))
define(BUILTINS["int"], lambda _: _INT, _convert)
define(BUILTINS["float"], lambda _: _FLOAT, _convert)
