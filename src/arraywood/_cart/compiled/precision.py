"""A threshold that holds at either precision. `_cart.thresholds` has the rule and its reasons."""

from math import inf

from arraywood._cart.compiled.arithmetic import exponent_of
from arraywood._cart.thresholds import BELOW_ALL_FLOATS
from arraywood._jit.intrinsics import (
    float32_bits,
    float32_from_bits,
    float_bits,
    float_from_bits,
    inline,
    nearest_float32,
    rint,
    select,
)
from arraywood._jit.structs import Buffer


@inline
def midpoint(low: float, high: float, decimal_scales: Buffer[float]) -> float:
    """Do as `thresholds.midpoints`."""
    middle = _as_decimal(low, decimal_scales) / 2 + _as_decimal(high, decimal_scales) / 2
    return select((middle >= high) | (middle < low), low, middle)


@inline
def _as_decimal(value: float, decimal_scales: Buffer[float]) -> float:
    scale = decimal_scales[float32_bits(value) >> 23 & 255]
    decimal = rint(value * scale) / scale
    return select(nearest_float32(decimal) == value, decimal, value)


@inline
def for_either_precision(low: float, threshold: float, high: float) -> tuple[float, int]:
    """Do as `thresholds.for_either_precision`."""
    moved, narrow_high = threshold, nearest_float32(high)
    if -inf < nearest_float32(low) < narrow_high < inf:
        # Adding zero turns -0.0 into 0.0.
        last_left = float32_bits(nearest_float32(threshold) + 0.0)
        if float32_from_bits(last_left) == narrow_high:
            last_left = _next_below(last_left)
        moved = _highest_rounding_to(last_left)
    margin = 2 * min(moved / 2 - low / 2, high / 2 - threshold / 2)
    # No margin is known above a missing value; `frexp` gives an endless one the exponent 0.
    if not (margin > 0 and high == high):
        return moved, BELOW_ALL_FLOATS
    return moved, select(margin < inf, exponent_of(margin), 0) - 1


@inline
def _next_below(bits: int) -> int:
    """Return the bits of the next lower float32."""
    return bits - (bits >> 63 | 1) if bits else 1 - 2**31


@inline
def _highest_rounding_to(bits: int) -> float:
    step_up = bits >> 63 | 1
    halfway = (float32_from_bits(bits) + float32_from_bits(bits + step_up)) / 2
    return float_from_bits(float_bits(halfway) - (bits & 1) * step_up)
