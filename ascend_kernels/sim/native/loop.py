"""Compiles the steps of a pass into one vectorised loop."""

from __future__ import annotations

import functools

from tvm import tirx

from ..graph import BITS
from ..numerics import Numerics
from .arithmetic import Arithmetic, Value
from .emit import WORD, Compiled, Expr, Function, cast, host_has, splat, word
from .formats import register_type
from .passes import Step

#: The most elements for one turn of a loop. A turn fills several registers, which hides the latency of long formulas.
LANES = 64
#: A select's place among the steps and one of its operands; None for the loop's own body.
Arm = tuple[int, int] | None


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

    arms = _arms(steps)

    def emit_all(arm: Arm, vector: Expr) -> None:
        for place, step in enumerate(steps):
            if not step.uniform and arms[place] == arm:
                (branch if _is_branch(steps, step) else emit)(place, step, vector)

    def branch(place: int, step: Step, vector: Expr) -> None:
        result = f.variable(splat(tirx.const(0, register_type(step.dtype)), lanes))
        condition = cast("int32", values[step.sources[0]].expr)
        for operand, block in ((1, lambda: f.if_(tirx.Shuffle([condition], [0]) > 0)), (2, f.else_)):
            with block():
                emit_all((place, operand), vector)
                result.set(values[step.sources[operand]].expr)
        values[place] = Value(result.get(), step.dtype)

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
        emit_all(None, vector)
    return f.compile()


def _is_branch(steps: tuple[Step, ...], step: Step) -> bool:
    """A select that all elements decide alike, as by a hyper-parameter, computes only the operand that it takes."""
    return step.instruction == "vsel" and steps[step.sources[0]].uniform and steps[step.sources[0]].dtype == "uint1"


def _arms(steps: tuple[Step, ...]) -> dict[int, Arm]:
    """For each step, the operand of a branch that alone needs it."""
    arms: dict[int, Arm] = {}
    for place, step in reversed(list(enumerate(steps))):
        own = arms.setdefault(place, None)
        for operand, source in enumerate(step.sources):
            arm = (place, operand) if operand and _is_branch(steps, step) else own
            arms[source] = arm if arms.get(source, arm) == arm else None
    return arms


def _as_dtype(arithmetic: Arithmetic, value: Value, dtype: str) -> Value:
    """Rounds a reduction's wide accumulator; any other value has the dtype already."""
    if value.dtype == "float64":
        return Value(arithmetic.round(value.expr, dtype), dtype)
    return Value(cast(register_type(dtype), value.expr), dtype)
