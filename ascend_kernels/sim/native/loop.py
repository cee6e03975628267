"""Compiles the steps of a pass into one vectorised loop."""

from __future__ import annotations

import functools

from tvm import tirx

from ..graph import BITS
from ..numerics import Numerics
from .arithmetic import Arithmetic, Value
from .emit import WORD, Compiled, Expr, Function, cast, host_has, word
from .formats import register_type
from .passes import Step

#: The most elements for one turn of a loop. A turn fills several registers, which hides the latency of long formulas.
LANES = 64


def element_bits(dtype: str) -> int:
    return 64 if dtype == "float64" else BITS[dtype]


@functools.lru_cache(maxsize=512)
def compile_loop(steps: tuple[Step, ...], numerics: Numerics) -> Compiled:
    """`loop(pointers, constants, count)`: a pointer to each operand's first element, and a word for each constant.

    It works on `count` elements, rounded up to whole vectors.
    """
    f = Function(3)
    pointers, constants, count = f.parameters
    lanes = LANES if host_has("avx512f") else 16
    arithmetic = Arithmetic(f, numerics, lanes)
    values: dict[int, Value] = {}
    addresses = {step.number: f.field(pointers, step.number) for step in steps if step.instruction in ("load", "store")}

    def emit(place: int, step: Step, vector: Expr) -> None:
        sources = [values[source] for source in step.sources]
        if step.instruction == "constant":
            values[place] = arithmetic.load_one(step.dtype, constants + step.number * WORD)
        elif step.instruction == "load":
            address = addresses[step.number] + vector * (element_bits(step.detail) * lanes // 8)
            value = (arithmetic.load_one if step.uniform else arithmetic.load)(step.detail, address)
            values[place] = _as_dtype(arithmetic, value, step.dtype)
        elif step.instruction == "store":
            address = addresses[step.number] + vector * (element_bits(step.dtype) * lanes // 8)
            arithmetic.store(address, Value(cast(register_type(step.dtype), sources[0].expr), step.dtype))
        else:
            values[place] = arithmetic.apply(step.instruction, sources, step.dtype, step.detail)

    for place, step in enumerate(steps):
        if step.uniform:
            emit(place, step, word(0))
    with f.loop(0, tirx.Div(count + (lanes - 1), word(lanes))) as vector:
        for place, step in enumerate(steps):
            if not step.uniform:
                emit(place, step, vector)
    return f.compile()


def _as_dtype(arithmetic: Arithmetic, value: Value, dtype: str) -> Value:
    """Rounds a reduction's wide accumulator; any other value has the dtype already."""
    if value.dtype == "float64":
        return Value(arithmetic.round(value.expr, dtype), dtype)
    return Value(cast(register_type(dtype), value.expr), dtype)
