"""Exact floating point in every format and rounding mode, which LLVM does not give.

Narrower formats are computed in double. A sum that is inexact there is rounded to odd, which keeps
all that the second rounding needs to know.
"""

from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import (
    as_double,
    double_bits,
    from_single,
    leading_zeros,
    single_bits,
)

NEAREST = 0
TOWARD_ZERO = 1
DOWN = 2
UP = 3
NEAREST_AWAY = 4
# Added to a mode: overflow gives the largest finite value.
STAY_FINITE = 8

# A format is its bits of exponent, and below them its bits of fraction.
SINGLE = 8 << 8 | 23
HALF = 5 << 8 | 10
BFLOAT = 8 << 8 | 7
TENSOR_FLOAT = 8 << 8 | 10
E4M3 = 4 << 8 | 3
E5M2 = 5 << 8 | 2

_SIGN = 1 << 63
_INFINITY = 0x7FF << 52


@inline
def widen(bits: int, form: int) -> float:
    """The value of a number in a narrower format."""
    fraction_bits = form & 255
    exponent_bits = form >> 8
    if exponent_bits == 8:
        return from_single(bits << 23 - fraction_bits)
    width = fraction_bits + exponent_bits
    sign = (bits >> width & 1) << 63
    magnitude = bits & (1 << width) - 1
    infinity = (1 << exponent_bits) - 1 << fraction_bits
    if magnitude == 127 if form == E4M3 else magnitude >= infinity:
        return as_double(sign | _INFINITY | magnitude << 52 - fraction_bits)
    bias = (1 << exponent_bits - 1) - 1
    if magnitude >> fraction_bits:
        return as_double(sign | (magnitude << 52 - fraction_bits) + (1023 - bias << 52))
    return float(magnitude) * as_double(sign | 1024 - bias - fraction_bits << 52)


@inline
def rounds_away(mode: int, is_negative: int, is_odd: int, rest: int, half: int) -> bool:
    if mode == NEAREST:
        return rest + is_odd > half
    if mode == NEAREST_AWAY:
        return rest >= half
    return rest != 0 and mode == (DOWN if is_negative else UP)


@inline
def narrow(value: float, form: int, mode: int) -> int:
    """The bits of `value` in a narrower format. NaN becomes CUDA's: all ones but the sign."""
    fraction_bits = form & 255
    exponent_bits = form >> 8
    width = fraction_bits + exponent_bits
    is_negative = double_bits(value) >> 63
    magnitude = double_bits(value) & ~_SIGN
    if magnitude > _INFINITY:
        return (1 << width) - 1
    if form == SINGLE and mode == NEAREST:
        return single_bits(value)
    lowest_normal = 1025 - (1 << exponent_bits - 1)
    exponent = max(magnitude >> 52, 1)
    significand = magnitude - (exponent - 1 << 52)
    dropped = min(52 - fraction_bits + lowest_normal - min(exponent, lowest_normal), 62)
    result = (significand >> dropped) + (exponent - min(exponent, lowest_normal) << fraction_bits)
    rest = significand & (1 << dropped) - 1
    result += rounds_away(mode & 7, is_negative, result & 1, rest, 1 << dropped - 1)
    infinity = 127 if form == E4M3 else (1 << exponent_bits) - 1 << fraction_bits
    if result >= infinity:
        overflows = magnitude == _INFINITY or rounds_away(mode & 7, is_negative, 0, 2, 1)
        result = infinity if overflows and not mode & STAY_FINITE else infinity - 1
    return is_negative << width | result


@inline
def sum_to_odd(first: float, second: float, mode: int) -> float:
    total = first + second
    if total == 0.0 and mode == DOWN:
        return as_double((double_bits(first) | double_bits(second)) & _SIGN)
    from_second = total - first
    error = (first - (total - from_second)) + (second - from_second)
    bits = double_bits(total)
    if error == 0.0 or bits & 1 or bits & _INFINITY == _INFINITY:
        return total
    return as_double(bits - 1 if (double_bits(error) ^ bits) & _SIGN else bits + 1)


@native
def integer_to_double(magnitude: int, is_negative: int, mode: int, to_odd: int) -> float:
    dropped = 11 - min(leading_zeros(magnitude), 11)
    kept = magnitude >> dropped
    rest = magnitude & (1 << dropped) - 1
    if to_odd:
        kept |= rest != 0
    elif rest:
        kept += rounds_away(mode, is_negative, kept & 1, rest, 1 << dropped - 1)
    return float(kept) * as_double(is_negative << 63 | 1023 + dropped << 52)
