"""BesselI1e.

i1e(x) / x falls from 1/2 to 1/sqrt(2 pi |x|^3). As in BesselI0e, each form combines powers of |x| + const with one
decaying exponential, and the constants are a minimax fit. The factor x restores the sign. It is capped, together with
one factor |x| of the divisor, so that nothing overflows and an infinite x gives 0.
"""

from __future__ import annotations

from typing import Sequence

from .common.cann import soc_family
from .common.declaration import ASCEND_310, Port
from .common.elementary import widened
from .common.entry import entry
from .common.math_operator import function
from .common.vector import Vec, axpy, clamp, exp, log, minimum, sqrt

FLOAT32 = (
    -0.52225333,
    0.28941002,
    5.2611084,
    -0.066837825,
    1.5798365,
    -0.4227448,
    -0.4546211,
    -0.1614161,
    0.010460985,
    0.8192798,
    0.53805286,
    0.06515962,
    0.61269337,
    1.3778135,
)
FLOAT16 = (0.36466113, -1.1062907, 0.7413761, 0.7924803, 0.44676527, 0.39892325)
BFLOAT16 = (-0.9907383, 0.5506979, 1.1895999, 2.5070922, 0.6418247)
#: From here on, adding a constant of the forms does not change |x|.
CAP = 2.0**30


def float32_form(capped: Vec, size: Vec, c: Sequence[float] = FLOAT32) -> Vec:
    decay = exp(size * c[0])
    bend = sqrt(decay + c[1])
    inner = axpy(c[3], sqrt(decay), axpy(c[2], decay, size) + c[4])
    root = axpy(c[6], decay, sqrt(inner) + c[5])
    outer = axpy(c[9], root, axpy(c[7], bend, minimum(size, 3.4028234e38) / root) + c[8])
    return capped / ((outer * axpy(c[10], bend, abs(capped) + c[11]) + c[12]) * c[13])


def float16_form(capped: Vec, size: Vec, c: Sequence[float] = FLOAT16) -> Vec:
    shifted = size + c[0]
    quadratic = axpy(c[3], log(exp(size * c[1]) + c[2]), shifted) * shifted + c[4]
    return capped * (exp(log(quadratic) * -0.75) * c[5])


def bfloat16_form(capped: Vec, size: Vec, c: Sequence[float] = BFLOAT16) -> Vec:
    decay = exp(size * c[0])
    return capped / (axpy(c[3], abs(capped), decay) * sqrt(axpy(c[2], decay + c[1], size)) + c[4])


def bessel_i1e_compute(x: Vec) -> Vec:
    """y = exp(-|x|) * I1(x), where I1 is the modified Bessel function of order 1"""
    dtype = "float32" if soc_family() == ASCEND_310 else x.dtype
    if dtype == "float16":
        return float16_form(widened(clamp(x, -65504, 65504)), widened(abs(x)))
    x = widened(x)
    return (float32_form if dtype == "float32" else bfloat16_form)(clamp(x, -CAP, CAP), abs(x))


BESSEL_I1E = function("BesselI1e", "bessel_i1e", bessel_i1e_compute, Port("x"), ulp=6, ulp_310=10)
bessel_i1e = entry(BESSEL_I1E)
