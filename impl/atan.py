"""Atan.

atan x = x / g(x^2), where g is smooth, 1 at 0, and grows like (2/pi) |x|. Square roots of x^2 + const grow in the same
way, so that one short formula covers the whole line, with no range reduction, no select and no sign to restore. Each
form is a minimax fit of the relative error; float32's has the shape of two steps of Borchardt's mean.
"""

from __future__ import annotations

from typing import Sequence

from .common.declaration import Port
from .common.elementary import widened
from .common.entry import entry
from .common.math_operator import function
from .common.vector import Vec, axpy, clamp, sqrt

FLOAT32 = (1.0014437, 0.19970587, 0.20809275, 0.20087776, 0.18044794, 0.18639125)
FLOAT16 = (0.8417486, 95.282814, 6.1861615, 0.06522388)
BFLOAT16 = (0.40571228, 0.36234862, 0.3975196)
#: From here on atan x rounds to pi/2.
FLAT = {"float32": 2.0**26, "float16": 2.0**15, "bfloat16": 2.0**15}


def float32_form(x: Vec, c: Sequence[float] = FLOAT32) -> Vec:
    square = x * x
    root = sqrt(square + c[0])
    return x / (root * c[4] + c[5] + sqrt(axpy(c[2], square, root * c[1]) + c[3]))


def float16_form(x: Vec, c: Sequence[float] = FLOAT16) -> Vec:
    """The 8-bit reciprocal is about a hundredth of the sum, so its error does not show."""
    radicand = (x * x + c[0]) * c[1]
    return x / axpy(c[3], sqrt(radicand) + c[2], radicand.apply("vrec"))


def bfloat16_form(x: Vec, c: Sequence[float] = BFLOAT16) -> Vec:
    return x / (sqrt(x * x * c[0] + c[1]) + c[2])


#: By the result's dtype: the arctangent of a float32 of magnitude up to FLAT.
FORMS = {"float32": float32_form, "float16": float16_form, "bfloat16": bfloat16_form}


def atan_compute(x: Vec) -> Vec:
    """y = atan(x)"""
    dtype = x.dtype
    if dtype == "bfloat16":  # which has no instructions of its own
        x = widened(x)
    return FORMS[dtype](widened(clamp(x, -FLAT[dtype], FLAT[dtype])))


ATAN = function("Atan", "atan", atan_compute, Port("x"), ulp=3, ulp_310=4)
atan = entry(ATAN)
