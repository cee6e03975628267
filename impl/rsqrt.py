"""Rsqrt.

vrsqrt is an 8-bit estimate, so this divides by the root. Ascend310 has neither, and refines the estimate.

Worst simulated float32 error: 1.49 ULP at x = 1.10631308e12.
"""

from __future__ import annotations

from .common.cann import soc_family
from .common.declaration import ASCEND_310, Port
from .common.elementary import refined_rsqrt, widened
from .common.entry import entry
from .common.math_operator import function
from .common.vector import Vec, sqrt


def rsqrt_compute(x: Vec) -> Vec:
    """y = 1 / sqrt(x)"""
    if soc_family() == ASCEND_310:
        return refined_rsqrt(widened(x), steps=2 if x.dtype == "float32" else 1)
    return 1 / sqrt(widened(x))


RSQRT = function("Rsqrt", "rsqrt", rsqrt_compute, Port("x", typical=(0.01, 9.0)), ulp=1.5, ulp_310=1.5)
rsqrt = entry(RSQRT)
