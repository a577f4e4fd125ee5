"""Refusing what would mean one thing in Python, and another when compiled.

Numba accepts far more than a kernel may use. ``x[2:5]`` would lose its end, ``~flag`` would be
``not flag``, and a float32 would widen in other places than NumPy's does. So each statement is held
against a short list of what is known to agree. The intrinsics check their own arguments.
"""

import operator
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.errors import TypingError

from arraywood._jit.compiler.memory import BufferType, StructType, VectorType, fits

_STATEMENTS = ir.Assign, ir.SetAttr, ir.SetItem, ir.StaticSetItem, ir.Del
_JUMPS = ir.Jump, ir.Branch, ir.Return
_NUMBERS = types.int64, types.float64, types.boolean
_OTHER_VALUES = (
    *(StructType, BufferType, VectorType, types.BaseTuple, types.NoneType, types.SliceType),
    *(types.RangeType, types.IteratorType, types.Pair, types.Callable, types.Module),
)
#: Besides Python functions, and the builtins that `operations.BUILTINS` replaces.
_CALLABLE = abs, bool, enumerate, len, range, slice, np.maximum, np.sqrt
_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "lshift", "rshift"
_LOGIC = "and_", "or_", "xor", "lt", "le", "gt", "ge", "eq", "ne"


def check(blocks: Mapping[int, Any], typemap: Mapping[str, Any]) -> None:
    """Raise TypingError, with its line, for the first statement of a function that is refused."""
    for statement in (each for block in blocks.values() for each in block.body):
        for reason in _objections(statement, typemap):
            raise TypingError(f"A kernel cannot use {reason}.", statement.loc)


def _objections(statement: Any, typemap: Mapping[str, Any]) -> Iterator[str]:
    def kind_of(variable: Any) -> Any:
        return types.unliteral(typemap[variable.name])

    value = getattr(statement, "value", None)
    if not isinstance(statement, _STATEMENTS + _JUMPS):
        yield "such a statement"
    elif isinstance(statement, ir.SetAttr):
        stored = kind_of(statement.target).stored(statement.attr)
        if not fits(kind_of(value), stored):
            yield f"a {kind_of(value)} to set a field that holds a {stored}"
    elif isinstance(statement, ir.StaticSetItem) and statement.index < 0:
        yield "a negative index"
    elif isinstance(statement, ir.Assign):
        kind = kind_of(statement.target)
        if kind not in _NUMBERS and not isinstance(kind, _OTHER_VALUES):
            yield f"a {kind}"
        elif isinstance(value, ir.Var) and (kind, kind_of(value)) == (types.float64, types.int64):
            yield "an int in one case and a float in another"
        elif isinstance(kind, types.SliceType) and getattr(value, "op", None) != "call":
            yield "a slice with an end or a step"
        elif isinstance(value, ir.Expr):
            yield from _in_expression(value, typemap)


def _in_expression(expression: Any, typemap: Mapping[str, Any]) -> Iterator[str]:
    operands = [typemap[each.name] for each in expression.list_vars()]
    are_flags = all(isinstance(each, types.Boolean) for each in operands)
    if expression.op == "call":
        function = typemap[expression.func.name]
        function = getattr(function, "typing_key", function)
        if not isinstance(function, FunctionType) and function not in _CALLABLE:
            yield getattr(function, "__name__", str(function))
        if function is bool and types.unliteral(typemap[expression.args[0].name]) not in _NUMBERS:
            yield "anything but a number as a condition"
        if function is slice:
            start, *rest = (typemap[each.name] for each in expression.args)
            if rest != [types.none] or not fits(start, types.int64):
                yield "a slice with an end or a step, or without a start"
            if getattr(start, "literal_value", 0) < 0:
                yield "a negative index"
    elif expression.op == "static_getitem" and isinstance(operands[0], BufferType):
        if isinstance(expression.index, int) and expression.index < 0:
            yield "a negative index"
    elif expression.op == "unary" and are_flags and expression.fn is not operator.not_:
        yield "arithmetic on a bool alone"
    elif expression.op in ("binop", "inplace_binop"):
        name = (expression.fn if expression.op == "binop" else expression.immutable_fn).__name__
        if name not in _ARITHMETIC + _LOGIC:
            yield f"the operator {name}"
        elif are_flags and name in _ARITHMETIC:
            yield "arithmetic on two bools"
