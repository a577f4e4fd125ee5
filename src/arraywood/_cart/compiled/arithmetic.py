"""Powers of two, the logarithm and random numbers, one at a time and to the bit as in NumPy."""

from arraywood._cart.criteria import LN_2, ROOT_2, log1p_near_zero
from arraywood._cart.draws import CUT, CUT_PLACE, FIRST_MIX, SECOND_MIX, STRIDE
from arraywood._cart.rules import SUM_BITS
from arraywood._jit.intrinsics import (
    float_bits,
    float_from_bits,
    inline,
    select,
    shift_right,
    wrapping_product,
)

# In a kernel, products of int64 wrap around as those of uint64 do.
_STRIDE, _FIRST_MIX, _SECOND_MIX = (
    int(each.view("i8")) for each in (STRIDE, FIRST_MIX, SECOND_MIX)
)


@inline
def ldexp(x: float, exponent: int) -> float:
    """Return ``x * 2**exponent``, rounded once."""
    while exponent > 1023:
        x, exponent = x * 2.0**1023, exponent - 1023
    while exponent < -1022:
        # This step can round only a number that the last one turns into zero.
        x, exponent = x * 2.0**-969, exponent + 969
    return x * float_from_bits((exponent + 1023) << 52)


@inline
def exponent_of(x: float) -> int:
    """Return ``frexp(x)[1]`` for a finite x: the power of two just above its size, or 0 for 0."""
    stored = float_bits(x) >> 52 & 0x7FF
    if stored:
        return stored - 1022
    return (float_bits(x * 2.0**64) >> 52 & 0x7FF) - 1022 - 64 if x else 0


@inline
def exponent_for(largest: float, multiplier: int) -> int:
    """Return the power of two that keeps ``largest * multiplier`` within `SUM_BITS`."""
    return SUM_BITS - exponent_of(largest) - exponent_of(float(multiplier))


@inline
def two_factors(exponent: int) -> tuple[float, float]:
    """Return two floats whose product is 2 to a power that one float might not hold."""
    return ldexp(1.0, exponent >> 1), ldexp(1.0, exponent - (exponent >> 1))


@inline
def log1p(x: float) -> float:
    """Return ``log(1 + x)``, by the steps of `criteria.log1p`, and without a branch."""
    power = (float_bits((1 + x) * ROOT_2) >> 52) - 1023
    reduced = (1 + x) * float_from_bits((1023 - power) << 52) - 1
    return power * LN_2 + log1p_near_zero(select(power != 0, reduced, x))


@inline
def random_bits(seed: int, counter: int) -> int:
    """Return output number `counter` of the SplitMix64 generator with this seed."""
    bits = seed + wrapping_product(counter, _STRIDE)
    bits = wrapping_product(bits ^ shift_right(bits, 30), _FIRST_MIX)
    bits = wrapping_product(bits ^ shift_right(bits, 27), _SECOND_MIX)
    return bits ^ shift_right(bits, 31)


@inline
def uniform(seed: int, counter: int) -> float:
    """Return a float in [0, 1)."""
    return shift_right(random_bits(seed, counter), 11) * 2.0**-53


@inline
def cut_seed(node_seed: int, feature: int) -> int:
    """Return the seed of a node's random cut in a feature."""
    return random_bits(random_bits(node_seed, CUT), feature)


@inline
def random_threshold(seed: int, low: float, high: float) -> float:
    """Draw a threshold from `low` up to just below `high`."""
    share = uniform(seed, CUT_PLACE)
    threshold = low * (1 - share) + high * share
    return threshold if low <= threshold < high else low
