"""Atanh.

atanh x = (ln(1 + x) - ln(1 - x)) / 2. Near 0 the two sums lose the low bits of x. Their half difference is the x that
the logarithms saw, so adding x less that puts the bits back. For float16 one logarithm does.

Worst simulated float32 error: 1.97 ULP at x = 0.758544028.
"""

from __future__ import annotations

from .common.declaration import Port
from .common.elementary import widened
from .common.entry import entry
from .common.math_operator import function
from .common.vector import Vec, axpy, log


def atanh_compute(x: Vec) -> Vec:
    """y = atanh(x)"""
    wide = widened(x)
    if x.dtype == "float16":
        # 1 + x, rounded as numbers above 1 are. 1 - x then takes the same error exactly, and the quotient drops it.
        above = wide + 1.5 - 0.5
        result = log(axpy(-2, wide, above) / above).astype(x.dtype) * -0.5
        # The result is -0 for both zeros. This adds too little to change any other, and gives a zero the sign of x.
        return axpy(2.0**-14, x, result)
    above, below = wide + 1, 1 - wide
    return axpy(-0.5, log(below) - log(above), axpy(-0.5, above - below, wide))


ATANH = function("Atanh", "atanh", atanh_compute, Port("x", typical=(-0.99, 0.99)), ulp=2, ulp_310=4)
atanh = entry(ATANH)
