"""The math functions and their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from ._reference import Array, golden, wide


@golden()
def rsqrt(x: Any) -> Array:
    return 1 / np.sqrt(*wide(x))


@golden()
def asinh(x: Any) -> Array:
    return np.arcsinh(*wide(x))


@golden()
def acosh(x: Any) -> Array:
    return np.arccosh(*wide(x))


@golden()
def atanh(x: Any) -> Array:
    return np.arctanh(*wide(x))


@golden()
def atan(x: Any) -> Array:
    return np.arctan(*wide(x))


@golden()
def atan2(x1: Any, x2: Any) -> Array:
    return np.arctan2(*wide(x1, x2))


@golden()
def bessel_i0e(x: Any) -> Array:
    return special.i0e(*wide(x))


@golden()
def bessel_i1e(x: Any) -> Array:
    return np.copysign(special.i1e(*wide(x)), *wide(x))


@golden()
def asin_grad(y: Any, dy: Any) -> Array:
    y, dy = wide(y, dy)
    return dy / np.sqrt((1 - y) * (1 + y))


@golden()
def acos_grad(y: Any, dy: Any) -> Array:
    return -asin_grad(y, dy)


@golden()
def atan_grad(y: Any, dy: Any) -> Array:
    y, dy = wide(y, dy)
    return dy / (1 + y * y)


@golden()
def asinh_grad(y: Any, dy: Any) -> Array:
    y, dy = wide(y, dy)
    return _quotient(dy, np.cosh(y))


@golden()
def acosh_grad(y: Any, dy: Any) -> Array:
    y, dy = wide(y, dy)
    return _quotient(dy, np.sinh(y))


def _quotient(dy: Array, divisor: Array) -> Array:
    """An infinite dy stays infinite, also where the divisor has overflowed: a large y never gives NaN."""
    return dy / np.where(np.isinf(dy), np.clip(divisor, -1, 1), divisor)
