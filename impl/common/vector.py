"""Arithmetic operators over the DSL, so that a compute function reads like its formula.

Each operator is one instruction, or two where noted. Work stays at the size of its operands: a one-element value
reaches a full tensor as a scalar operand where the scheduler takes one, and is spread over it otherwise.
The unified scheduler lifts one-element work out of the tile loop while there are fewer than 32 such tensors, an
input counting twice: keep it short.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any, Union

from .accumulators import accumulate
from .cann import cce, dsl, is_unified, shape_util, tvm
from .declaration import FLOATS

#: The largest float32. The saturating chips give it in place of inf.
LARGEST = (2 - 2.0**-23) * 2.0**127


class Size(IntEnum):
    SCALAR = 0
    CHANNELS = 1
    FULL = 2


class DslUnit:
    """Issues instructions through the DSL. A TIK tile offers the same methods, and so runs the same formulas."""

    def issue(self, name: str, *operands: Any) -> Any:
        """Call the DSL function `name`."""
        dtype = operands[0].dtype
        if name == "vcmpsel" and any(type(n) is int and n == 0 for n in shape_util.shape_to_list(operands[0].shape)):
            return operands[0]  # nothing to select, and static mode would refuse
        # te.lang.cce would cast integers to floats in classic mode, and add Newton steps to vrec.
        result = getattr(cce if dtype in FLOATS and name != "vrec" else dsl, name)(*operands)
        if result.dtype != dtype:
            raise RuntimeError(f"this SoC has no {name} for {dtype}")
        return result

    def with_element(self, name: str, tensor: Any, one_element: Any) -> Any:
        """`name` with a one-element tensor as its scalar operand, or None where that form is not to be used."""
        return getattr(dsl, name)(tensor, one_element[0]) if is_unified() else None

    def constant(self, value: float, dtype: str) -> Any:
        return tvm.const(value, dtype)

    def spread(self, value: Any, like: Any) -> Any:
        """A constant or a smaller tensor, at the shape of `like`."""
        return cce.broadcast(value, like.shape)

    def convert(self, tensor: Any, dtype: str) -> Any:
        return dsl.round(tensor, dtype) if dtype == "bfloat16" else cce.cast_to(tensor, dtype)


DSL = DslUnit()


class Vec:
    """A tensor, with the size class that decides how it meets others."""

    def __init__(self, tensor: Any, size: Size = Size.FULL, unit: Any = DSL) -> None:
        self.tensor, self.size, self.unit = tensor, size, unit
        #: For an input that the builder has widened, its dtype in memory.
        self.stored_as: str = tensor.dtype
        self._spread: dict[Size, Vec] = {size: self}

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    def holding(self, tensor: Any) -> Vec:
        """A Vec of this size around another tensor."""
        return Vec(tensor, self.size, self.unit)

    def apply(self, name: str, *others: Any) -> Vec:
        """The DSL function `name`, on this value and on tensors of its size or constants."""
        operands = [other.tensor if isinstance(other, Vec) else self._constant(other) for other in others]
        return self.holding(self.unit.issue(name, self.tensor, *operands))

    def astype(self, dtype: str) -> Vec:
        return self if dtype == self.dtype else self.holding(self.unit.convert(self.tensor, dtype))

    def matching(self, other: Operand) -> Vec:
        """`other` at this value's size."""
        if not isinstance(other, Vec):
            return self.holding(self.unit.spread(self._constant(other), self.tensor))
        if self.size not in other._spread:
            other._spread[self.size] = self.holding(self.unit.spread(other.tensor, self.tensor))
        return other._spread[self.size]

    def _constant(self, value: Any) -> Any:
        return value if isinstance(value, str) else self.unit.constant(value, self.dtype)

    def _commutative(self, name: str, other: Operand) -> Vec:
        if not isinstance(other, Vec):
            # Not every SoC has the scalar forms for integers.
            return self.apply(name + "s", other) if self.dtype in FLOATS else self.apply(name, self.matching(other))
        small, large = (self, other) if self.size < other.size else (other, self)
        if small.size is Size.SCALAR and large.size is Size.FULL:
            result = large.unit.with_element(name + "s", large.tensor, small.tensor)
            if result is not None:
                return large.holding(result)
        return large.apply(name, large.matching(small))

    def _ordered(self, name: str, left: Operand, right: Operand) -> Vec:
        large = _largest(left, right)
        return large.matching(left).apply(name, large.matching(right))

    def __add__(self, other: Operand) -> Vec:
        return self._commutative("vadd", other)

    def __mul__(self, other: Operand) -> Vec:
        return self._commutative("vmul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Vec:
        return self * -1

    def __sub__(self, other: Operand) -> Vec:
        if not isinstance(other, Vec) or (other.size < self.size and self.size not in other._spread):
            return self + -other
        return -other + self if self.size < other.size else self.apply("vsub", self.matching(other))

    def __rsub__(self, other: float) -> Vec:
        """Two instructions."""
        return -self + other

    def __truediv__(self, other: Operand) -> Vec:
        """A true division: an operand that is smaller, or a constant, is first spread."""
        return self._ordered("vdiv", self, other)

    def __rtruediv__(self, other: float) -> Vec:
        return self._ordered("vdiv", other, self)

    def __abs__(self) -> Vec:
        return self.apply("vabs")


Operand = Union[Vec, float]


def _largest(*operands: Operand) -> Vec:
    return max((operand for operand in operands if isinstance(operand, Vec)), key=lambda vec: vec.size)


def sqrt(x: Vec) -> Vec:
    return x.apply("vsqrt")


def exp(x: Vec) -> Vec:
    return x.apply("vexp")


def log(x: Vec) -> Vec:
    return x.apply("vlog")


def maximum(x: Vec, y: Operand) -> Vec:
    """NaN if either is NaN; +0 is greater than -0."""
    return x._commutative("vmax", y)


def minimum(x: Vec, y: Operand) -> Vec:
    return x._commutative("vmin", y)


def clamp(x: Vec, low: Operand, high: Operand) -> Vec:
    return minimum(maximum(x, low), high)


def axpy(factor: float, x: Vec, y: Vec) -> Vec:
    """factor * x + y, rounded twice. For floats it is one instruction, unless y is still needed afterwards."""
    if x.dtype not in FLOATS:
        return factor * x + y
    return accumulate(y, lambda: x.apply("vaxpy", y, factor), lambda: factor * x + y)


def amplified(x: Vec) -> Vec:
    """A float32 of the sign of x whose magnitude, unless it is 0, is at least 1. It may overflow."""
    return x * 2.0**127 * 2.0**22


def sign(x: Vec) -> Vec:
    """-1, 0 or 1, for float32. It needs no compare, which Ascend310 lacks."""
    return clamp(amplified(x), -1, 1)


def is_positive(x: Vec) -> Vec:
    """1 where the float32 x > 0, elsewhere 0."""
    return clamp(amplified(x), 0, 1)


def where(left: Vec, comparison: str, right: Operand, if_true: Operand, if_false: Operand) -> Vec:
    """A compare and a select. `comparison` is lt, le, gt, ge, eq or ne; each is false for NaN, ne included."""
    large = _largest(left, right, if_true, if_false)
    sized = [large.matching(value) if isinstance(value, Vec) else value for value in (right, if_true, if_false)]
    return large.matching(left).apply("vcmpsel", sized[0], comparison, sized[1], sized[2])
