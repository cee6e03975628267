"""exp, ln and the 8-bit estimates, as straight-line vector code. Each takes float32 and returns float64.

exp and ln are good to 2^-46, so that their rounding to float32 is correct except within 2^-22 ULP of a tie.
They use fused multiply-adds explicitly, and so give the same bits on every host.
"""

from __future__ import annotations

import math

from tvm import tirx

from .emit import Expr, Function, bitcast, cast, like, llvm, select

_SQRT_HALF_BITS = 0x3F3504F3
#: Adding this leaves a float64's nearest integer in its low bits, with an exponent's bias.
_SHIFT = 1.5 * 2.0**52 + 1023


def exp(f: Function, x: Expr) -> Expr:
    """2^k * exp(r) with |r| <= ln(2)/2, by Taylor's series."""
    x = f.let(select(x < like(x, -110), -110, x))
    x = f.let(cast("float64", select(x > like(x, 90), 90, x)))
    shifted = f.let(llvm("fma", x, like(x, 1 / math.log(2)), like(x, _SHIFT)))
    r = f.let(llvm("fma", shifted - like(x, _SHIFT), like(x, -math.log(2)), x))
    power = bitcast("float64", bitcast("int64", shifted) << 52)
    return f.let(_horner(f, r, [1 / math.factorial(n) for n in range(12)]) * power)


def ln(f: Function, x: Expr) -> Expr:
    """e*ln(2) + 2*atanh((m-1)/(m+1)) for x = m * 2^e, with m within a factor of sqrt(2) of 1."""
    subnormal = f.let(x < like(x, 2.0**-126))
    bits = f.let(bitcast("int32", llvm("fabs", select(subnormal, x * like(x, 2.0**24), x))))
    exponent = f.let((bits - _SQRT_HALF_BITS) >> 23)
    m = f.let(cast("float64", bitcast("float32", bits - (exponent << 23))))
    s = f.let(tirx.Div(m - like(m, 1), m + like(m, 1)))
    series = _horner(f, f.let(s * s), [2 / n for n in range(1, 18, 2)])
    # An infinite or NaN exponent carries the special cases through the last sum.
    e = select(x < like(x, math.inf), cast("float32", select(subnormal, exponent - 24, exponent)), x)
    e = select(x > like(x, 0), e, select(tirx.EQ(x, like(x, 0)), like(x, -math.inf), math.nan))
    return f.let(llvm("fma", series, s, cast("float64", e) * like(s, math.log(2))))


def reciprocal_estimate(f: Function, x: Expr) -> Expr:
    """Arm's FRECPE, which the device's published outputs match."""
    x = f.let(cast("float64", x))
    m, e = _split(f, x)
    a = _floor(m, 512) * like(m, 2) + like(m, 1)
    steps = _floor(_floor(tirx.Div(like(m, 2.0**19), a), 1) + like(m, 1), 0.5)
    estimate = llvm("copysign", steps * _power_of_two(e * -1 - 8), x)
    return f.let(select(_is_ordinary(llvm("fabs", x)), estimate, tirx.Div(like(x, 1), x)))


def rsqrt_estimate(f: Function, x: Expr) -> Expr:
    """Arm's FRSQRTE, likewise."""
    x = f.let(cast("float64", x))
    m, e = _split(f, x)
    odd = f.let((e & 1) > 0)
    a = select(odd, _floor(m, 256) * like(m, 2) + like(m, 1), _floor(m, 256) * like(m, 4) + like(m, 2))
    steps = _floor(llvm("ceil", llvm("sqrt", tirx.Div(like(m, 2.0**28), a))), 0.5)
    estimate = steps * _power_of_two(((e + 1) >> 1) * -1 - 8)
    return f.let(select(_is_ordinary(x), estimate, tirx.Div(like(x, 1), llvm("sqrt", x))))


def _horner(f: Function, x: Expr, coefficients: list[float]) -> Expr:
    total = like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = f.let(llvm("fma", total, x, like(x, coefficient)))
    return total


def _split(f: Function, x: Expr) -> tuple[Expr, Expr]:
    """m in [0.5, 1) and e, with |x| = m * 2^e."""
    bits = f.let(bitcast("int64", llvm("fabs", x)))
    e = f.let((bits >> 52) - 1022)
    return f.let(bitcast("float64", bits - (e << 52))), e


def _floor(x: Expr, factor: float) -> Expr:
    return llvm("floor", x * like(x, factor))


def _power_of_two(exponent: Expr) -> Expr:
    return bitcast("float64", (exponent + 1023) << 52)


def _is_ordinary(x: Expr) -> Expr:
    return tirx.And(x > like(x, 0), x < like(x, math.inf))
