"""Declarations of the math operators. Each compute function sees the storage dtype, and picks its method by it."""

from __future__ import annotations

from typing import Callable

from .declaration import FLOATS, Bound, Operator, Port, offered
from .vector import Vec

#: float16 and bfloat16: the one rounding takes 0.5, and the method may use the rest.
HALF_ULP = 0.7


def function(type: str, entry: str, compute: Callable[..., Vec], *inputs: Port, ulp: float, ulp_310: float) -> Operator:
    """y = f(inputs), on every SoC. `ulp` and `ulp_310` bound the float32 error."""
    dtypes = offered(*FLOATS, on_ieee=["bfloat16"], ascend310=True)
    error = Bound(ulp, HALF_ULP, ascend310=Bound(ulp_310, HALF_ULP))
    return Operator(type, entry, inputs, (Port("y"),), dtypes, compute, error=error, widen=False)


def gradient(type: str, entry: str, compute: Callable[..., Vec], y: Port, *, ulp: float) -> Operator:
    """z = dy f(y), on every SoC but Ascend310. `ulp` bounds the float32 error for any dy."""
    dtypes = offered(*FLOATS, on_ieee=["bfloat16"])
    return Operator(
        type, entry, (y, Port("dy")), (Port("z"),), dtypes, compute, error=Bound(ulp, HALF_ULP), widen=False
    )
