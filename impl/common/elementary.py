"""Division, roots, logarithm and exponential in float32 for Ascend310, which has an instruction for none of them.

The math kernels write `/`, `sqrt`, `log` and `exp` on every SoC. On Ascend310, `widened` hands them a value whose unit
builds these from the 8-bit vrec and vrsqrt, to within about 2 ULP. The DSL's own substitutes keep 16 bits or fewer.
"""

from __future__ import annotations

import math
from typing import Any, Callable

from .cann import soc_family
from .declaration import ASCEND_310
from .vector import DslUnit, Vec, axpy, log, maximum

LN_2 = math.log(2)


def widened(x: Vec) -> Vec:
    """`x` in float32, with an accurate `/`, `sqrt`, `log` and `exp` whatever the SoC."""
    x = x.astype("float32")
    return Vec(x.tensor, x.size, _Ascend310Unit()) if soc_family() == ASCEND_310 else x


def refined_rsqrt(x: Vec, steps: int) -> Vec:
    """1/sqrt(x) by Newton's method; each step doubles the 8 bits of the estimate."""
    root = x.apply("vrsqrt")
    for _ in range(steps):
        root = axpy(-0.5, root * (x * root * root - 1), root)
    return root


def _divide(x: Vec, y: Vec) -> Vec:
    """For 2^-126 <= |y| <= 2^104: two Newton steps on the reciprocal."""
    reciprocal = y.apply("vrec")
    for _ in range(2):
        reciprocal = reciprocal - reciprocal * (y * reciprocal - 1)
    return x * reciprocal


def _sqrt(x: Vec) -> Vec:
    """For 0 and for normal x."""
    reciprocal = refined_rsqrt(maximum(x, 2.0**-126), steps=1)
    root = x * reciprocal
    return axpy(0.5, (x - root * root) * reciprocal, root)


def _log(x: Vec) -> Vec:
    """For x >= 2^-90. With 2^n the power of two nearest to x, ln x = n ln 2 + 2 atanh((x - 2^n) / (x + 2^n))."""
    shift = 26  # keeps the product in _leading_bit finite
    x = maximum(x, 2.0**-90) * 2.0**-shift
    power = _leading_bit(x * math.sqrt(2))
    ratio = _divide(x - power, x + power)
    square = ratio * ratio
    series = (((square * (2 / 9) + 2 / 7) * square + 2 / 5) * square + 2 / 3) * square
    return axpy(LN_2, _exponent(power) + shift, axpy(2, ratio, ratio * series))


def _leading_bit(x: Vec) -> Vec:
    """The largest power of two up to x: the spacing of the floats just below x (2^23 + 1)."""
    scaled = x * (2.0**23 + 1)
    return scaled - scaled * (1 - 2.0**-24)


def _exponent(power: Vec) -> Vec:
    """n from 2^n. The 16th root fits float16, which has a logarithm, and all the errors on the way stay under 0.4."""
    for _ in range(4):
        power = power.apply("vrsqrt")
    estimate = log(power.astype("float16")).astype("float32") * (16 / LN_2)
    return estimate + 1.5 * 2**23 - 1.5 * 2**23  # the sum has no fraction bits


def _exp(x: Vec) -> Vec:
    """For x <= 0, to 3e-7 of 1: exp(x/256), squared eight times. Squaring exp - 1 at first keeps the small bits."""
    t = maximum(x, -128) * (1 / 256)
    less_one = ((t * (1 / 6) + 0.5) * t + 1) * t
    for _ in range(6):
        less_one = less_one * (less_one + 2)
    result = less_one + 1
    for _ in range(2):
        result = result * result
    return result


_ROUTINES: dict[str, Callable[..., Vec]] = {"vdiv": _divide, "vsqrt": _sqrt, "vlog": _log, "vexp": _exp}


class _Ascend310Unit(DslUnit):
    def issue(self, name: str, *operands: Any) -> Any:
        if name in _ROUTINES:
            return _ROUTINES[name](*map(Vec, operands)).tensor
        return super().issue(name, *operands)
